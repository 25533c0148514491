//! Puts the observation, the search and a candidate into words, for the plots and the report.

use pulsefold_core::job::Job;
use pulsefold_core::plan::Significance;
use pulsefold_support::text::counted;

use super::table;
use crate::cluster::Cluster;
use crate::folding::{Estimate, Folded};
use crate::sifting::Candidate;

/// Makes text from a file's header safe to show on one line, by replacing control characters with
/// spaces.
pub fn printable(text: &str) -> String {
    // The two ranges hold the Unicode line separators and the marks that change the direction of
    // the text around them.
    let hidden =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(hidden, " ").trim().to_owned()
}

/// The name of the source, or a placeholder if the input gave none.
pub fn source(job: &Job) -> String {
    let name = printable(job.observation.source_name.as_deref().unwrap_or(""));
    if name.is_empty() {
        "unnamed source".into()
    } else {
        name
    }
}

/// What is known of where, when and how the data were taken, as a list of phrases.
pub fn observation(job: &Job) -> Vec<String> {
    let observed = &job.observation;
    let alone = job.pulses.as_ref().filter(|_| !job.is_periodic());
    let shape = alone.map_or_else(|| job.shape(0), |search| search.shape(0));
    let position = |(ra, dec): (f64, f64)| {
        let sign = if dec < 0.0 { '−' } else { '+' };
        format!(
            "RA {}  Dec {sign}{}",
            sexagesimal(ra / 15.0),
            sexagesimal(dec.abs())
        )
    };
    let facts = [
        observed
            .telescope
            .as_deref()
            .map(printable)
            .filter(|name| !name.is_empty()),
        observed.position.map(position),
        observed.mjd.map(|mjd| format!("MJD {mjd:.6}")),
        observed
            .band
            .map(|(low, high)| format!("{low:.1} to {high:.1} MHz")),
        Some(format!(
            "{:.1} s in samples of {} ms",
            shape.duration(),
            (shape.tsamp * 1e9).round() / 1e6
        )),
    ];
    facts.into_iter().flatten().collect()
}

/// The shortest and the longest period that the job searches, in seconds.
pub fn period_range(job: &Job) -> (f64, f64) {
    job.ranges
        .iter()
        .fold((f64::MAX, 0.0), |(shortest, longest), range| {
            (
                shortest.min(range.ffa.period_min),
                longest.max(range.ffa.period_max),
            )
        })
}

/// The DMs of the job's first and last series, if both are known.
pub fn dm_range(job: &Job) -> Option<(f64, f64)> {
    job.dm(0).zip(job.dm(job.series_count() - 1))
}

/// What was searched and how much was found, as a list of phrases.
pub fn search(job: &Job, clusters: &[Cluster]) -> Vec<String> {
    let (shortest, longest) = period_range(job);
    let dms = dm_range(job).map(|(first, last)| match job.series_count() {
        1 => format!("DM {first:.2}"),
        count => format!("{count} DMs from {first:.2} to {last:.2}"),
    });
    let (count, first) = (job.accelerations.count, job.accelerations.first);
    let last = job.accelerations.value(count - 1);
    let peaks = clusters.iter().map(|cluster| cluster.members.len()).sum();
    let harmonics = clusters.iter().filter(|c| c.harmonic_of.is_some()).count();
    let facts = [
        Some(format!("Periods from {shortest} to {longest} s")),
        dms,
        (count > 1).then(|| format!("{count} accelerations from {first:.2} to {last:.2} m/s²")),
        (job.orbits.as_ref()).map(|bank| counted(bank.count, "orbit", "orbits")),
        Some(format!(
            "{} in {}, {harmonics} of them harmonics or side lobes",
            counted(peaks, "peak", "peaks"),
            counted(clusters.len(), "cluster", "clusters")
        )),
    ];
    facts.into_iter().flatten().collect()
}

/// Where the list of a science 2 search ends, as an S/N and as false alarms.
pub fn threshold(job: &Job, snr: f64) -> String {
    listed_down_to(snr, Significance::new(job).false_alarms(snr))
}

/// The same for any list that ends at `snr`, where noise would give `false_alarms`.
pub fn listed_down_to(snr: f64, false_alarms: f64) -> String {
    let expected = match false_alarms {
        few @ ..0.0095 => table::false_alarms(few, 1),
        some @ ..9.5 => format!("{some:.2}"),
        many => format!("{many:.0}"),
    };
    format!("Listed down to S/N {snr:.2}, where noise alone would give {expected} false alarms")
}

/// The name of candidate `number`, with its flag if it has one.
pub fn title(number: usize, candidate: &Candidate) -> String {
    match candidate.flag {
        Some(flag) => format!("Candidate {number} ({flag})"),
        None => format!("Candidate {number}"),
    }
}

/// Candidate `number` in one line.
pub fn summary(number: usize, candidate: &Candidate) -> String {
    let (period, snr) = (candidate.period, candidate.snr);
    let dm = candidate
        .dm
        .map_or(String::new(), |dm| format!(", DM {dm:.2}"));
    let title = title(number, candidate);
    format!("{title}: period {period:.6} s{dm}, S/N {snr:.1}")
}

/// Hours or degrees as `08:47:43.7`.
fn sexagesimal(value: f64) -> String {
    let tenths = (value * 36000.0).round() as u64;
    format!(
        "{:02}:{:02}:{:02}.{}",
        tenths / 36000,
        tenths / 600 % 60,
        tenths / 10 % 60,
        tenths % 10
    )
}

/// Formats `estimate` times `scale`, with enough decimals to show two digits of the error.
fn with_error(estimate: Estimate, scale: f64, symbol: &str) -> String {
    let (value, error) = (estimate.value * scale, estimate.error * scale);
    let places = (1.0 - libm::floor(libm::log10(error))).clamp(0.0, 9.0) as usize;
    format!("{value:.places$} ± {error:.places$} {symbol}")
}

/// The names and values that are listed beside a candidate's plot.
pub fn parameters(
    job: &Job,
    candidate: &Candidate,
    cluster: &Cluster,
    folded: &Folded,
) -> Vec<(&'static str, String)> {
    let ducy = folded.off_pulse.pulse.width as f64 / folded.subints.bins as f64;
    let searched_dm = candidate.dm.map(|dm| format!("{dm:.2} pc cm⁻³"));
    let is_accelerated = job.accelerations.count > 1 || candidate.acceleration != 0.0;
    let orbit = candidate.orbit;
    let searched_acc =
        (is_accelerated && orbit.is_none()).then(|| format!("{:.2} m/s²", candidate.acceleration));
    let harmonic = cluster.harmonic_of.map(|relation| {
        format!(
            "{}/{} of cluster {}",
            relation.ratio.0, relation.ratio.1, relation.fundamental
        )
    });
    let lines = [
        (
            "Known pulsar",
            candidate.known.as_ref().map(ToString::to_string),
        ),
        ("Period", Some(with_error(folded.period, 1e3, "ms"))),
        ("at MJD", candidate.epoch.map(|mjd| format!("{mjd:.6}"))),
        (
            "Barycentric period",
            candidate.barycentric.map(|timing| {
                let value = timing.period;
                with_error(
                    Estimate {
                        value,
                        ..folded.period
                    },
                    1e3,
                    "ms",
                )
            }),
        ),
        (
            "Frequency",
            Some(format!("{:.6} Hz", 1.0 / folded.period.value)),
        ),
        (
            "DM",
            folded
                .dm
                .map(|dm| with_error(dm, 1.0, "pc cm⁻³"))
                .or(searched_dm),
        ),
        (
            "Acceleration",
            folded
                .acceleration
                .map(|acc| with_error(acc, 1.0, "m/s²"))
                .or(searched_acc),
        ),
        (
            "Orbital period",
            orbit.map(|orbit| format!("{:.1} s", orbit.period)),
        ),
        (
            "Radius, phase",
            orbit.map(|orbit| format!("{:.4} lt-s, {:.3}", orbit.radius, orbit.phase)),
        ),
        (
            "Pulse width",
            Some(format!(
                "{:.2} ms, {:.1}%",
                1e3 * ducy * folded.period.value,
                100.0 * ducy
            )),
        ),
        ("Off-pulse S/N", Some(format!("{:.1}", folded.snr))),
    ];
    let searched = [
        ("Search S/N", Some(format!("{:.1}", candidate.snr_search))),
        (
            "False alarms",
            candidate.false_alarms.map(|n| table::false_alarms(n, 1)),
        ),
        (
            "Persistence",
            candidate.persistence.map(|share| format!("{share:.2}")),
        ),
        (
            "Search period",
            Some(format!("{:.6} ms", 1e3 * candidate.period)),
        ),
        (
            "Search width",
            Some(format!("{} of {} bins", candidate.width, candidate.bins)),
        ),
        ("Peaks in cluster", Some(cluster.members.len().to_string())),
        (
            "Harmonics and side lobes",
            harmonic.is_none().then(|| candidate.harmonics.to_string()),
        ),
        ("Harmonic", harmonic),
    ];
    let given = [(
        "Given period",
        Some(format!("{:.6} ms", 1e3 * candidate.period)),
    )];
    let last = if candidate.is_given {
        &given[..]
    } else {
        &searched
    };
    [&lines, last]
        .concat()
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_and_follows_the_error() {
        assert_eq!(sexagesimal(8.0 + 47.0 / 60.0 + 43.7 / 3600.0), "08:47:43.7");
        assert_eq!(sexagesimal(1.999_999_9), "02:00:00.0");
        let period = Estimate {
            value: 0.714_520_31,
            error: 0.000_012_3,
        };
        assert_eq!(with_error(period, 1e3, "ms"), "714.520 ± 0.012 ms");
    }
}
