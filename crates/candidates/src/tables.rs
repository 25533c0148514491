//! The table for the terminal, and the CSV files.

use std::path::Path;

use anyhow::Result;

use super::cluster::{Cluster, Detection};
use super::{Candidate, describe};
use pulsefold_core::job::Job;
use pulsefold_support::files::write_atomic_with;

/// One column of the table that the terminal and the report show.
pub struct Column {
    pub name: &'static str,
    /// What the report prints under the name.
    pub unit: &'static str,
    pub cells: Vec<String>,
}

/// rseek's columns in its formats, then those of ours that some candidate has a value for.
pub fn columns(job: &Job, candidates: &[Candidate]) -> Vec<Column> {
    type Cell<'a> = &'a dyn Fn(&Candidate) -> Option<String>;
    let fixed = |value: f64, decimals: usize| Some(format!("{value:.decimals$}"));
    let all: [(&str, &str, Cell); 12] = [
        ("period", "s", &|c| fixed(c.peak.period, 9)),
        ("freq", "Hz", &|c| fixed(c.peak.freq(), 9)),
        ("width", "bins", &|c| Some(c.peak.width.to_string())),
        ("ducy", "of a turn", &|c| {
            Some(format!("{:.2}%", 100.0 * c.peak.ducy()))
        }),
        ("dm", "pc cm⁻³", &|c| fixed(job.dm(c.series())?, 2)),
        ("snr", "search", &|c| fixed(c.peak.snr, 1)),
        ("acc", "m/s²", &|c| fixed(c.peak.acc, 2)),
        ("snr_off", "off-pulse", &|c| fixed(c.refined?.snr, 1)),
        ("period_fit", "s", &|c| fixed(c.refined?.period.value, 9)),
        ("period_err", "s", &|c| fixed(c.refined?.period.error, 9)),
        ("dm_fit", "pc cm⁻³", &|c| fixed(c.refined?.dm?.value, 2)),
        ("dm_err", "pc cm⁻³", &|c| fixed(c.refined?.dm?.error, 2)),
    ];
    let mut shown = Vec::new();
    for (name, unit, cell) in all {
        let cells: Vec<Option<String>> = candidates.iter().map(cell).collect();
        if name == "dm" || cells.iter().any(Option::is_some) {
            let or_none = |cell: Option<String>| cell.unwrap_or_else(|| "None".into());
            let cells = cells.into_iter().map(or_none).collect();
            shown.push(Column { name, unit, cells });
        }
    }
    shown
}

/// What is said in place of an empty table.
pub fn nothing_found(job: &Job) -> String {
    let thresholds = job.ranges.iter().map(|range| range.peaks.smin);
    let smin = thresholds.fold(f64::INFINITY, f64::min);
    let smin = smin.max(job.sifting.snr_min.unwrap_or(smin));
    format!("No peaks found above S/N = {smin:.2}")
}

/// The right-aligned table; every line of it ends in a newline.
pub fn terminal(job: &Job, candidates: &[Candidate]) -> String {
    if candidates.is_empty() {
        return nothing_found(job) + "\n";
    }
    let mut lines = vec![String::new(); candidates.len() + 1];
    for column in columns(job, candidates) {
        let cells = || std::iter::once(column.name).chain(column.cells.iter().map(String::as_str));
        let width = cells().map(str::len).max().unwrap_or(0) + 2;
        for (line, cell) in lines.iter_mut().zip(cells()) {
            line.push_str(&format!("{cell:>width$}"));
        }
    }
    lines.join("\n") + "\n"
}

pub fn write_peaks(out: &Path, job: &Job, peaks: &[Detection]) -> Result<()> {
    let rows = peaks.iter().map(|peak| peak_row(job, peak, peak.series));
    write_csv(&out.join("peaks.csv"), PEAK_COLUMNS, rows)
}

pub fn write_clusters(out: &Path, job: &Job, clusters: &[Cluster]) -> Result<()> {
    let header = "rank,period,dm,snr,ducy,freq,npeaks,hfrac_num,hfrac_denom,fundamental_rank,acc";
    let rows = clusters.iter().enumerate().map(|(rank, cluster)| {
        let (best, tie) = (&cluster.best, cluster.tie);
        let (numerator, denominator) = tie.map_or((0, 0), |tie| tie.ratio);
        vec![
            rank.to_string(),
            number(best.period),
            optional(job.dm(best.series)),
            number(best.snr),
            number(best.ducy()),
            number(best.freq()),
            cluster.members.len().to_string(),
            numerator.to_string(),
            denominator.to_string(),
            tie.map_or(rank, |tie| tie.fundamental).to_string(),
            number(best.acc),
        ]
    });
    write_csv(&out.join("clusters.csv"), header, rows)
}

pub fn write_candidates(out: &Path, job: &Job, candidates: &[Candidate]) -> Result<()> {
    let header = format!(
        "{PEAK_COLUMNS},snr_off,period_fit,period_err,dm_fit,dm_err,acc_fit,acc_err,\
         dm_peak,cluster_rank,nrelated,source"
    );
    let source = inert(job.observation.source_name.as_deref().unwrap_or(""));
    let rows = candidates.iter().map(|candidate| {
        let refined = candidate.refined;
        let mut row = peak_row(job, &candidate.peak, candidate.series());
        row.push(optional(refined.map(|refined| refined.snr)));
        // A short period in a long observation is known to better than a nanosecond.
        let period = refined.map(|refined| [refined.period.value, refined.period.error]);
        row.extend(period.map_or_else(Default::default, |pair| pair.map(|x| format!("{x:.12}"))));
        for estimate in [refined.and_then(|r| r.dm), refined.and_then(|r| r.acc)] {
            row.push(optional(estimate.map(|e| e.value)));
            row.push(optional(estimate.map(|e| e.error)));
        }
        row.push(optional(job.dm(candidate.peak.series)));
        row.push(candidate.rank.to_string());
        row.push(candidate.related.to_string());
        row.push(source.clone());
        row
    });
    write_csv(&out.join("candidates.csv"), &header, rows)
}

const PEAK_COLUMNS: &str = "period,freq,dm,width,ducy,snr,acc";

fn peak_row(job: &Job, peak: &Detection, series: usize) -> Vec<String> {
    vec![
        number(peak.period),
        number(peak.freq()),
        optional(job.dm(series)),
        peak.width.to_string(),
        number(peak.ducy()),
        number(peak.snr),
        number(peak.acc),
    ]
}

fn number(value: f64) -> String {
    format!("{value:.9}")
}

fn optional(value: Option<f64>) -> String {
    value.map(number).unwrap_or_default()
}

/// `text` as a cell that no spreadsheet takes for a formula, even one that splits at semicolons.
fn inert(text: &str) -> String {
    let mut cell = String::new();
    let mut at_start = true;
    for c in describe::printable(text).chars() {
        if at_start && "=+-@＝＋－＠".contains(c) {
            cell.push('\'');
        }
        at_start = c == ';' || c == ',' || (at_start && (c.is_whitespace() || c == '"'));
        cell.push(c);
    }
    cell
}

fn write_csv(path: &Path, header: &str, rows: impl Iterator<Item = Vec<String>>) -> Result<()> {
    write_atomic_with(path, |file| {
        let mut writer = csv::Writer::from_writer(file);
        writer.write_record(header.split(','))?;
        for row in rows {
            writer.write_record(&row)?;
        }
        Ok(writer.flush()?)
    })
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn formulas_become_text_and_names_stay() {
        for name in ["B0329+54", "J1807-0847", "<b>M 31</b>", ""] {
            assert_eq!(inert(name), name);
        }
        assert_eq!(inert("=1+1"), "'=1+1");
        assert_eq!(inert("\t@SUM(A1)"), "'@SUM(A1)");
        assert_eq!(inert("x; -2+3\r\n=4"), "x; '-2+3  =4");
    }
}
