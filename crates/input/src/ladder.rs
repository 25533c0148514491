//! The periods that science 2 searches without a configuration file: a ladder of ranges, whose bins
//! grow with the period as pulses grow narrower.

use anyhow::{Result, ensure};
use pulsefold_core::job::SearchRange;
use pulsefold_support::text::counted;

use crate::request::Flags;
use crate::rounding::{round, round_down, samples_in};

/// The shortest period that is searched unless the user or the data say otherwise, in seconds.
const SHORTEST: f64 = 0.1;
/// The period in seconds at which each rung starts, and its fewest bins. A pulsar's duty cycle falls
/// about as the root of its period, so the bins double when the period grows fourfold. Every rung
/// then costs about the same.
const RUNGS: [(f64, usize); 6] = [
    (0.0, 30),
    (0.025, 60),
    (0.1, 120),
    (0.4, 240),
    (1.6, 480),
    (6.4, 960),
];
/// A range is not worth having for less than this ratio, in its periods or in the bins that it adds.
const NARROWEST: f64 = 1.25;
/// The default number of bins is never lowered below this. The shortest period is raised instead.
pub const FEWEST_BINS: usize = 4;

/// The shortest time of three significant digits that holds `count` samples.
pub fn span_of(count: usize, tsamp: f64) -> f64 {
    let exact = count as f64 * tsamp;
    round(exact, 3, f64::ceil).max(exact)
}

/// The most bins that go with `bins_min`, in about the ratio of the defaults, 260 to 240.
pub fn bins_max_for(bins_min: usize) -> usize {
    bins_min.saturating_add(((bins_min / 6).div_ceil(2)).max(1))
}

/// The ranges that `flags` ask for, in data whose coarsest sampling is `tsamp` and whose shortest
/// length is `duration`. With `--bmin` there is only one. A note says what was chosen.
pub fn ranges(flags: &Flags, tsamp: f64, duration: f64) -> Result<Vec<SearchRange>> {
    let (low, high) = ends(flags, tsamp, duration)?;
    ensure!(
        flags.bins_min.is_some() || low <= 0.0 || samples_in(low, tsamp) >= 2,
        "--Pmin {low} is shorter than two samples; give at least {}",
        span_of(2, tsamp)
    );
    let ranges = match flags.bins_min {
        Some(bins_min) => {
            let bins_max = flags.bins_max.unwrap_or(bins_max_for(bins_min));
            vec![SearchRange::new(low, high, bins_min, bins_max)]
        }
        None => climb(low, high, flags.bins_max, tsamp, duration),
    };
    let is_all_given = flags.period_min.and(flags.period_max).and(flags.bins_min);
    if is_all_given.is_none() && 0.0 < low && low < high {
        log::info!(
            "periods from {low} to {high} s in {}, with {} to {} bins",
            counted(ranges.len(), "range", "ranges"),
            ranges[0].ffa.bins_min,
            ranges[ranges.len() - 1].ffa.bins_max
        );
    }
    Ok(ranges)
}

/// Adjoining ranges from the period `low` to `high`, none of which has more than `bins_max` bins.
pub fn climb(
    low: f64,
    high: f64,
    bins_max: Option<usize>,
    tsamp: f64,
    duration: f64,
) -> Vec<SearchRange> {
    let most = bins_max.unwrap_or(usize::MAX);
    let allowed = (most.saturating_mul(12) / 13).max(2);
    let mut ranges = Vec::new();
    let mut start = low;
    loop {
        let rung = RUNGS.iter().rposition(|rung| rung.0 < NARROWEST * start);
        let rung = rung.unwrap_or(0);
        let wanted = RUNGS[rung].1.min(allowed);
        let held = samples_in(start, tsamp);
        let bins = wanted.min(held.max(2));
        let end = match RUNGS.get(rung + 1) {
            // No profile can be made of this period. The job's check says so, of one range.
            _ if held < 2 => high,
            // Where the sampling holds the bins down, they double with the period.
            _ if NARROWEST * (bins as f64) < wanted as f64 => 2.0 * start,
            Some(next) if wanted < allowed => next.0,
            _ => high,
        };
        // A period that does not fit into the data twice is never tried.
        let goes_on = start < end && end < high && NARROWEST * end <= high.min(duration / 2.0);
        let end = if goes_on { end } else { high };
        ranges.push(SearchRange {
            name: format!("{start} to {end} s"),
            ..SearchRange::new(start, end, bins, bins_max_for(bins).min(most))
        });
        if !goes_on {
            return ranges;
        }
        start = end;
    }
}

/// The shortest and the longest period: 0.1 s and a fifth of the data, where those fit.
fn ends(flags: &Flags, tsamp: f64, duration: f64) -> Result<(f64, f64)> {
    let least = span_of(flags.bins_min.unwrap_or(FEWEST_BINS), tsamp);
    let low = flags.period_min.unwrap_or(least.max(SHORTEST));
    let [fifth, half] = [5.0, 2.0].map(|parts| round_down(duration / parts, 3));
    // Folding needs only two whole periods, so that many are searched before giving up.
    let floor = flags.period_min.unwrap_or(least);
    let high = (flags.period_max).unwrap_or(if fifth >= NARROWEST * floor {
        fifth
    } else {
        half
    });
    let low = match flags.period_min {
        None if NARROWEST * low > high => least.max(round_down(high.max(1e-9) / 10.0, 3)),
        _ => low,
    };
    ensure!(
        low < high || flags.period_max.is_some(),
        "the data are too short to search: {duration:.6} s do not hold two periods of {low} s"
    );
    Ok((low, high))
}
