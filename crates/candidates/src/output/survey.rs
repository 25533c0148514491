//! The report and the terminal's table of a survey, which are made from its joint tables.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use askama::Template;
use csv::StringRecord;
use pulsefold_core::job::Observation;
use pulsefold_support::files::update;
use pulsefold_support::text::counted;

use super::chart::{Axis, Chart, Circle, Mark, height_names};
use super::plot::{self, Plot};
use super::report::{Figure, List, MAX_ROWS, Row, document};
use super::table::{Column, aligned};
use super::{describe, names};

/// The report has the plots of this many rows, and the terminal this many rows.
const PLOTS: usize = 100;
const IN_TERMINAL: usize = 20;

/// Each column that is shown, if any row has a value: its name, its caption, and its decimals if it
/// is rounded. The terminal has those up to `rank`.
const COLUMNS: [(&str, &str, Option<usize>); 21] = [
    ("period", "s", Some(9)),
    ("time", "s", Some(4)),
    ("dm", "pc cm⁻³", Some(2)),
    ("snr", "in its beam", Some(1)),
    ("flag", "in its beam", None),
    ("interference", "in many", None),
    ("beams", "at once", None),
    ("pointings", "at any time", None),
    ("known", "pulsar", None),
    ("beam", "number", None),
    ("folder", "of its files", None),
    ("rank", "in its beam", None),
    ("ducy", "of a turn", Some(4)),
    ("width_s", "s", Some(5)),
    ("acc", "m/s²", Some(2)),
    ("false_alarms", "in its beam", None),
    ("period_bary", "s", Some(9)),
    ("mjd", "start", Some(6)),
    ("ra", "degrees", Some(4)),
    ("dec", "degrees", Some(4)),
    ("file", "searched", None),
];

#[derive(Template)]
#[template(
    source = "{% for list in lists %}{{ list|safe }}\n{% endfor %}",
    ext = "html"
)]
struct Body {
    lists: Vec<List>,
}

/// The first rows of a joint table, and the number of all.
struct Joint {
    header: StringRecord,
    rows: Vec<StringRecord>,
    count: usize,
}

impl Joint {
    fn read(path: &Path) -> Result<Joint> {
        let mut reader = csv::Reader::from_path(path)?;
        let (header, mut records) = (reader.headers()?.clone(), reader.records());
        let rows: Vec<_> = records.by_ref().take(MAX_ROWS).collect::<Result<_, _>>()?;
        let count = rows.len() + records.count();
        Ok(Joint {
            header,
            rows,
            count,
        })
    }

    fn cell(&self, row: usize, name: &str) -> &str {
        let place = self.header.iter().position(|own| own == name);
        place.map_or("", |place| &self.rows[row][place])
    }

    fn number(&self, row: usize, name: &str) -> Option<f64> {
        self.cell(row, name).parse().ok()
    }

    /// The columns of the first `count` rows.
    fn columns(&self, count: usize) -> Vec<Column> {
        let rows = || 0..count.min(self.rows.len());
        let column = |&(name, caption, decimals): &(&'static str, &'static str, Option<usize>)| {
            let cell =
                |row: usize| match (self.number(row, name).zip(decimals), self.cell(row, name)) {
                    (Some((value, decimals)), _) => format!("{value:.decimals$}"),
                    (None, "") => "-".to_owned(),
                    (None, text) => describe::printable(text),
                };
            let cells = rows().map(cell).collect();
            (rows().any(|row| !self.cell(row, name).is_empty())).then_some(Column {
                name,
                caption,
                cells,
            })
        };
        COLUMNS.iter().filter_map(column).collect()
    }

    fn summary(&self, row: usize) -> String {
        format!(
            "Number {} of {}",
            self.cell(row, "rank"),
            self.cell(row, "folder")
        )
    }

    /// Period against DM, if the rows have periods.
    fn chart(&self) -> Option<Chart> {
        let rows = || 0..self.rows.len();
        let periods: Vec<f64> = rows()
            .map(|row| self.number(row, "period"))
            .collect::<Option<_>>()?;
        let value = |row: usize, name: &str| self.number(row, name).unwrap_or(0.0);
        let shortest = 0.9 * periods.iter().copied().reduce(f64::min)?;
        let longest = 1.1 * periods.iter().copied().reduce(f64::max)?;
        let highest = rows().map(|row| value(row, "dm")).fold(1.0, f64::max);
        let x =
            |period: f64| Chart::x(libm::log(period / shortest) / libm::log(longest / shortest));
        let y = |dm: f64| Chart::y(dm.max(0.0) / highest);
        let mark = |row: usize| Mark {
            circle: Circle::new(x(periods[row]), y(value(row, "dm")), value(row, "snr")),
            span: None,
            summary: self.summary(row),
        };
        Some(Chart {
            title: "Period against DM".to_owned(),
            caption:
                "Blue: candidates. Red rings: flagged, or marked as interference. Size follows S/N."
                    .to_owned(),
            x: Axis::new("Period (s)", plot::log_ticks((shortest, longest), 10.0), &x),
            y: Axis::new(height_names(true).1, plot::ticks((0.0, highest), 9.0), &y),
            others: Vec::new(),
            marks: rows().map(mark).collect(),
        })
    }

    /// The list of the rows, whose plots are the files of this `kind` under `out`.
    fn list(
        &self,
        out: &Path,
        (id, noun, kind): (&'static str, &'static str, &names::Kind),
    ) -> List {
        let row = |row: usize| {
            let observation = Observation {
                source_name: Some(self.cell(row, "folder").to_owned()),
                mjd: self.number(row, "mjd"),
                ..Observation::default()
            };
            let identity = ["period", "time", "dm_peak", "acc"]
                .map(|name| self.number(row, name).unwrap_or(0.0));
            let is_flagged = ["flag", "interference"]
                .iter()
                .any(|name| !self.cell(row, name).is_empty());
            Row::new(&observation, &identity, is_flagged)
        };
        // A candidate that was not folded has no plot.
        let figure = |row: usize| {
            let stem = kind.stem(self.cell(row, "rank").parse().ok()?);
            let file = format!("{}/{stem}.png", self.cell(row, "folder"));
            let (png, commands) = (std::fs::read(out.join(&file)).ok()?, Vec::new());
            let figure = Figure::new(
                kind.stem(row),
                file,
                self.summary(row),
                &Plot { png, commands },
            );
            Some((row, figure.ok()?))
        };
        List {
            id,
            noun,
            heading: counted(self.count, noun, id),
            nothing_found: format!("No observation has a {noun}."),
            columns: self.columns(MAX_ROWS),
            rows: (0..self.rows.len()).map(row).collect(),
            rows_left_out: self.rows.len() < self.count,
            chart: self.chart(),
            figures: BTreeMap::from_iter((0..self.rows.len()).filter_map(figure).take(PLOTS)),
        }
    }

    /// The first rows for the terminal. `id` names the table's file.
    fn table(&self, id: &str) -> String {
        let mut columns = self.columns(IN_TERMINAL);
        let Some(last) = columns.iter().position(|column| column.name == "rank") else {
            return format!("No {id} found\n");
        };
        columns.truncate(last + 1);
        match self.count.saturating_sub(IN_TERMINAL) {
            0 => aligned(columns),
            more => format!("{}{more} more are in {id}.csv\n", aligned(columns)),
        }
    }
}

/// Writes `report.html` for the joint tables in the folder `out`, which cover this many `observations`.
/// Returns their first rows as tables for the terminal.
///
/// # Errors
///
/// It fails if a table cannot be read or the report cannot be written.
pub fn survey_report(out: &Path, observations: usize) -> Result<String> {
    let (mut lists, mut tables) = (Vec::new(), Vec::new());
    for kind in [
        ("candidates", "candidate", &names::CANDIDATE),
        ("pulses", "pulse", &names::PULSE),
    ] {
        let path = out.join(kind.0).with_extension("csv");
        if path.exists() {
            let joint =
                Joint::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            lists.push(joint.list(out, kind));
            tables.push(joint.table(kind.0));
        }
    }
    let facts = [counted(observations, "observation", "observations")];
    update(
        &out.join("report.html"),
        document("Survey", &facts, &Body { lists })?.as_bytes(),
    )?;
    Ok(tables.join("\n"))
}
