//! The table of candidates that the terminal and the report show.

use pulsefold_core::job::{Job, Sifting};

use crate::sifting::{Candidate, Sifted, threshold};

/// One column of the table, with a cell for each candidate.
pub struct Column {
    pub name: &'static str,
    /// The units or a short explanation, which the report prints under the name.
    pub caption: &'static str,
    pub cells: Vec<String>,
}

/// The columns of riptide's `rseek`, in its formats, followed by pulsefold's own. A column is left
/// out if no candidate has a value for it, except for `dm`, which `rseek` always prints.
pub fn columns(candidates: &[Candidate]) -> Vec<Column> {
    let any_known = candidates.iter().any(|c| c.known.is_some());
    let all: [(&str, &str, Cell<Candidate>); 21] = [
        ("period", "s", &|c| fixed(c.period, 9)),
        ("freq", "Hz", &|c| fixed(c.frequency(), 9)),
        ("width", "bins", &|c| Some(c.width.to_string())),
        ("ducy", "of a turn", &|c| {
            Some(format!("{:.2}%", 100.0 * c.ducy))
        }),
        ("dm", "pc cm⁻³", &|c| fixed(c.dm?, 2)),
        ("snr", "search", &|c| fixed(c.snr, 1)),
        ("acc", "m/s²", &|c| fixed(c.acceleration, 2)),
        ("snr_off", "off-pulse", &|c| {
            fixed(c.folded.as_ref()?.snr, 1)
        }),
        ("period_fit", "s", &|c| {
            fixed(c.folded.as_ref()?.period.value, 9)
        }),
        ("period_err", "s", &|c| {
            fixed(c.folded.as_ref()?.period.error, 9)
        }),
        ("dm_fit", "pc cm⁻³", &|c| {
            fixed(c.folded.as_ref()?.dm?.value, 2)
        }),
        ("dm_err", "pc cm⁻³", &|c| {
            fixed(c.folded.as_ref()?.dm?.error, 2)
        }),
        ("false_alarms", "in this search", &|c| {
            Some(false_alarms(c.false_alarms?, 1))
        }),
        ("flag", "likely RFI", &|c| {
            let none = c.false_alarms.map(|_| "-".to_owned());
            c.flag.map(|flag| flag.to_string()).or(none)
        }),
        ("persistence", "0 to 1", &|c| fixed(c.persistence?, 2)),
        ("snr_search", "capped", &|c| {
            c.false_alarms.and(fixed(c.snr_search, 1))
        }),
        ("period_bary", "s", &|c| fixed(c.barycentric?.period, 9)),
        ("orbit_period", "s", &|c| fixed(c.orbit?.period, 1)),
        ("orbit_radius", "light seconds", &|c| {
            fixed(c.orbit?.radius, 5)
        }),
        ("orbit_phase", "turns", &|c| fixed(c.orbit?.phase, 4)),
        ("known", "pulsar", &|c| {
            let none = any_known.then(|| "-".to_owned());
            c.known.as_ref().map(ToString::to_string).or(none)
        }),
    ];
    columns_of(candidates, &all)
}

/// Gives the cell of a row, if that has a value.
pub type Cell<'a, T> = &'a dyn Fn(&T) -> Option<String>;

pub fn fixed(value: f64, decimals: usize) -> Option<String> {
    Some(format!("{value:.decimals$}"))
}

/// The columns of `rows`, from the name, the caption and the cell of each.
pub fn columns_of<T>(rows: &[T], all: &[(&'static str, &'static str, Cell<T>)]) -> Vec<Column> {
    let mut shown = Vec::new();
    for &(name, caption, cell) in all {
        let cells: Vec<Option<String>> = rows.iter().map(cell).collect();
        if name == "dm" || cells.iter().any(Option::is_some) {
            let or_none = |cell: Option<String>| cell.unwrap_or_else(|| "None".into());
            let cells = cells.into_iter().map(or_none).collect();
            shown.push(Column {
                name,
                caption,
                cells,
            });
        }
    }
    shown
}

/// A number of false alarms in scientific notation. One too small to mean anything is 0.
pub fn false_alarms(number: f64, decimals: usize) -> String {
    match number < 1e-99 {
        true => "0".to_owned(),
        false => format!("{number:.decimals$e}"),
    }
}

/// The sentence that replaces an empty table.
pub fn nothing_found(job: &Job, settings: &Sifting) -> String {
    format!("No peaks found above S/N = {:.2}", threshold(job, settings))
}

/// The table for the terminal, with one right-aligned line for each candidate under a header, or a
/// sentence that says there are none. Every line ends in a newline.
pub fn table(job: &Job, sifted: &Sifted) -> String {
    let candidates = &sifted.candidates;
    if candidates.is_empty() {
        return nothing_found(job, &sifted.settings) + "\n";
    }
    let mut columns = columns(candidates);
    columns.push(Column {
        name: "rank",
        caption: "",
        cells: (0..candidates.len()).map(|rank| rank.to_string()).collect(),
    });
    aligned(columns)
}

/// The lines of a table that has `columns`, of which there is at least one.
pub fn aligned(columns: Vec<Column>) -> String {
    let mut lines = vec![String::new(); columns[0].cells.len() + 1];
    for column in columns {
        let cells = || std::iter::once(column.name).chain(column.cells.iter().map(String::as_str));
        let width = cells().map(str::len).max().unwrap_or(0) + 2;
        for (line, cell) in lines.iter_mut().zip(cells()) {
            line.push_str(&format!("{cell:>width$}"));
        }
    }
    lines.join("\n") + "\n"
}
