//! The CSV files. Their first columns are those of riptide's `rffa`, in its order.

use std::path::Path;

use anyhow::Result;
use pulsefold_core::Science;
use pulsefold_core::job::{Job, Orbit};
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::files::update_with;

use super::{describe, table};
use crate::cluster::{Cluster, Detection};
use crate::sifting::Sifted;

/// The columns of `peaks.csv`, with which `candidates.csv` also begins.
const PEAK_COLUMNS: &str = "period,freq,dm,width,ducy,snr,acc";
/// The last columns of each table, where there are orbits.
const ORBIT_COLUMNS: &str = ",orbit_period,orbit_radius,orbit_phase";

/// `columns`, and after them those of an orbit if they are `wanted`.
fn with_orbit_columns(columns: &str, wanted: bool) -> String {
    [columns, if wanted { ORBIT_COLUMNS } else { "" }].concat()
}

/// The same for the cells of a `row`. A signal at rest leaves them empty.
fn with_orbit(mut row: Vec<String>, orbit: Option<Orbit>, wanted: bool) -> Vec<String> {
    if wanted {
        let values = orbit.map(|orbit| [orbit.period, orbit.radius, orbit.phase].map(number));
        row.extend(values.unwrap_or_default());
    }
    row
}

/// Writes `peaks.csv`, with a row for every peak that was sifted.
pub fn write_peaks(out: &Path, job: &Job, peaks: &[Detection], cancel: &CancelFlag) -> Result<()> {
    let has_orbits = job.orbits.is_some();
    let rows = peaks.iter().map(|peak| {
        let row = vec![
            number(peak.period),
            number(peak.freq()),
            optional(job.dm(peak.series)),
            peak.width.to_string(),
            number(peak.ducy()),
            number(peak.snr),
            number(peak.acc),
        ];
        with_orbit(row, peak.orbit, has_orbits)
    });
    let header = with_orbit_columns(PEAK_COLUMNS, has_orbits);
    write_csv(&out.join("peaks.csv"), &header, rows, cancel)
}

/// Writes `clusters.csv`. As in `rffa`, a cluster that is not a harmonic has the ratio 0/0 and is
/// its own fundamental.
pub fn write_clusters(
    out: &Path,
    job: &Job,
    clusters: &[Cluster],
    cancel: &CancelFlag,
) -> Result<()> {
    let header = "rank,period,dm,snr,ducy,freq,npeaks,hfrac_num,hfrac_denom,fundamental_rank,acc";
    let rows = clusters.iter().enumerate().map(|(rank, cluster)| {
        let (best, relation) = (&cluster.best, cluster.harmonic_of);
        let (numerator, denominator) = relation.map_or((0, 0), |relation| relation.ratio);
        let row = vec![
            rank.to_string(),
            number(best.period),
            optional(job.dm(best.series)),
            number(best.snr),
            number(best.ducy()),
            number(best.freq()),
            cluster.members.len().to_string(),
            numerator.to_string(),
            denominator.to_string(),
            relation
                .map_or(rank, |relation| relation.fundamental)
                .to_string(),
            number(best.acc),
        ];
        with_orbit(row, best.orbit, job.orbits.is_some())
    });
    let header = with_orbit_columns(header, job.orbits.is_some());
    write_csv(&out.join("clusters.csv"), &header, rows, cancel)
}

/// Writes `candidates.csv`. A value that was not measured leaves its cell empty.
pub fn write_candidates(out: &Path, job: &Job, sifted: &Sifted, cancel: &CancelFlag) -> Result<()> {
    let is_ranked = job.science != Science::One;
    let mut header = format!(
        "{PEAK_COLUMNS},snr_off,period_fit,period_err,dm_fit,dm_err,acc_fit,acc_err,\
         dm_peak,cluster_rank,nrelated,source"
    );
    if is_ranked {
        header.push_str(",false_alarms,flag,persistence,snr_search");
    }
    header.push_str(",frame,epoch,period_bary,epoch_bary,site,known,known_num,known_denom");
    // Science 2 always has these, so that the tables of all its searches can be joined.
    let header = with_orbit_columns(&header, is_ranked);
    let source = without_formulas(job.observation.source_name.as_deref().unwrap_or(""));
    let (frame, site) = (sifted.frame.name(), sifted.frame.assumed_site());
    let rows = sifted.candidates.iter().map(|candidate| {
        let folded = candidate.folded.as_ref();
        let mut row = vec![
            number(candidate.period),
            number(candidate.frequency()),
            optional(candidate.dm),
            candidate.width.to_string(),
            number(candidate.ducy),
            number(candidate.snr),
            number(candidate.acceleration),
        ];
        row.push(optional(folded.map(|folded| folded.snr)));
        // The fitted period gets 12 decimals, because a short period in a long observation is known
        // to better than a nanosecond.
        let period = folded.map(|folded| [folded.period.value, folded.period.error]);
        row.extend(period.map_or_else(Default::default, |pair| pair.map(|x| format!("{x:.12}"))));
        for estimate in [
            folded.and_then(|f| f.dm),
            folded.and_then(|f| f.acceleration),
        ] {
            row.push(optional(estimate.map(|e| e.value)));
            row.push(optional(estimate.map(|e| e.error)));
        }
        row.push(optional(candidate.peak_dm));
        row.push(candidate.rank.to_string());
        row.push(candidate.harmonics.to_string());
        row.push(source.clone());
        if is_ranked {
            let false_alarms = candidate.false_alarms.map(|n| table::false_alarms(n, 3));
            let flag = candidate.flag.map(|flag| flag.to_string());
            row.extend([false_alarms, flag].map(Option::unwrap_or_default));
            row.push(optional(candidate.persistence));
            row.push(number(candidate.snr_search));
        }
        let (timing, known) = (candidate.barycentric, candidate.known.as_ref());
        let labels = [
            frame.map(str::to_owned),
            candidate.epoch.map(number),
            timing.map(|timing| format!("{:.12}", timing.period)),
            timing.and_then(|timing| timing.epoch).map(number),
            site.map(|site| site.name.clone()),
            known.map(|known| without_formulas(&known.name)),
            known.map(|known| known.ratio.0.to_string()),
            known.map(|known| known.ratio.1.to_string()),
        ];
        row.extend(labels.map(Option::unwrap_or_default));
        with_orbit(row, candidate.orbit, is_ranked)
    });
    write_csv(&out.join("candidates.csv"), &header, rows, cancel)
}

pub fn number(value: f64) -> String {
    format!("{value:.9}")
}

pub fn optional(value: Option<f64>) -> String {
    value.map(number).unwrap_or_default()
}

/// Makes `text` safe as a cell, by putting an apostrophe before anything that a spreadsheet would
/// run as a formula. That includes text after a comma or semicolon, where some spreadsheets start a
/// new cell.
pub fn without_formulas(text: &str) -> String {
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

pub fn write_csv(
    path: &Path,
    header: &str,
    rows: impl Iterator<Item = Vec<String>> + Clone,
    cancel: &CancelFlag,
) -> Result<()> {
    update_with(path, |file| {
        let mut writer = csv::Writer::from_writer(file);
        writer.write_record(header.split(','))?;
        for row in rows.clone() {
            cancel.check()?;
            writer.write_record(&row)?;
        }
        Ok(writer.flush()?)
    })
}

#[cfg(test)]
mod tests {
    use super::without_formulas;

    #[test]
    fn formulas_become_text_and_names_stay() {
        for name in ["B0329+54", "J1807-0847", "<b>M 31</b>", ""] {
            assert_eq!(without_formulas(name), name);
        }
        assert_eq!(without_formulas("=1+1"), "'=1+1");
        assert_eq!(without_formulas("\t@SUM(A1)"), "'@SUM(A1)");
        assert_eq!(without_formulas("x; -2+3\r\n=4"), "x; '-2+3  =4");
    }
}
