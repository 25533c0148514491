//! The settings of a search that has no configuration file: `rseek`'s flags, with defaults that are
//! adapted where they would not fit the data.

use anyhow::{Result, ensure};
use pulsefold_core::Science;
use pulsefold_core::job::{Dereddening, SearchRange, Sifting};
use pulsefold_formats::rffa::DmSelect;

use crate::ladder::{self, FEWEST_BINS, bins_max_for, span_of};
use crate::request::{Flags, Request};
use crate::rounding::{round, round_down, samples_in};
use crate::settings::Settings;

/// A sample time, rounded for a message.
fn shown(tsamp: f64) -> f64 {
    round(tsamp, 6, f64::round)
}

/// The settings that the flags of `request` ask for, in its science version. The defaults are
/// adapted to data whose coarsest sampling is `tsamp` and whose shortest length is `duration`.
pub fn from_flags(request: &Request, tsamp: f64, duration: f64) -> Result<Settings> {
    let flags = &request.flags;
    let is_science_1 = request.science == Some(Science::One);
    let mut ranges = match is_science_1 || request.periodogram {
        true => vec![rseek_range(flags, tsamp, duration)?],
        false => ladder::ranges(flags, tsamp, duration)?,
    };
    for range in &mut ranges {
        range.ffa.wtsp = flags.wtsp.unwrap_or(range.ffa.wtsp);
        range.peaks.smin = flags.smin.unwrap_or(range.peaks.smin);
        range.peaks.clrad = flags.clrad.unwrap_or(range.peaks.clrad);
    }
    let mut sifting = Sifting {
        radius: ranges[0].peaks.clrad,
        ..Sifting::default()
    };
    let mut dereddening = Dereddening::default();
    match is_science_1 {
        true => dereddening = running_median(flags, tsamp, ranges[0].ffa.period_max),
        // Here `--smin` ends the list, and weaker peaks may be kept.
        false => sifting.snr_min = flags.smin,
    }
    Ok(Settings {
        band: None,
        dmselect: DmSelect::default(),
        dereddening,
        ranges,
        sifting,
        own_smin: Vec::new(),
    })
}

/// The one range that `rseek` would search.
fn rseek_range(flags: &Flags, tsamp: f64, duration: f64) -> Result<SearchRange> {
    let (period_min, period_max) = periods(flags, tsamp, duration)?;
    let (mut bins_min, mut bins_max) =
        (flags.bins_min.unwrap_or(240), flags.bins_max.unwrap_or(260));
    match (flags.bins_min, flags.bins_max) {
        (Some(261..), None) => {
            bins_max = bins_max_for(bins_min);
            log::info!("raised the default --bmax to {bins_max}, to suit --bmin {bins_min}");
        }
        (None, Some(3..240)) => {
            bins_min = bins_max * 12 / 13;
            log::info!("lowered the default --bmin to {bins_min}, to suit --bmax {bins_max}");
        }
        _ => {}
    }
    let most = samples_in(period_min, tsamp);
    if flags.bins_min.is_none() && (2..bins_min).contains(&most) {
        bins_min = most;
        bins_max = flags.bins_max.unwrap_or(bins_max_for(most));
        log::info!(
            "a period of {period_min} s spans only {most} samples of {} s, so the default bins are lowered: --bmin {bins_min} --bmax {bins_max}",
            shown(tsamp)
        );
    }
    Ok(SearchRange::new(period_min, period_max, bins_min, bins_max))
}

/// Science 1's running median, for periods up to `period_max`.
fn running_median(flags: &Flags, tsamp: f64, period_max: f64) -> Dereddening {
    let default = Dereddening::default();
    let mut rmed_width = flags.rmed_width.unwrap_or(default.rmed_width);
    // A median of a few samples would subtract the pulses themselves.
    if flags.rmed_width.is_none() && samples_in(rmed_width, tsamp) < 4 * FEWEST_BINS {
        rmed_width = period_max.max(span_of(4 * FEWEST_BINS, tsamp));
        log::info!(
            "raised the default --rmed_width to {rmed_width} s, to suit samples of {} s",
            shown(tsamp)
        );
    }
    Dereddening {
        rmed_width,
        rmed_minpts: flags.rmed_minpts.unwrap_or(default.rmed_minpts),
    }
}

/// The range of periods: 1 to 10 s where that fits, else the nearest decade that does.
fn periods(flags: &Flags, tsamp: f64, duration: f64) -> Result<(f64, f64)> {
    let shortest = span_of(flags.bins_min.unwrap_or(FEWEST_BINS), tsamp);
    // Folding needs at least two whole periods.
    let longest = round_down(duration / 2.0, 3);
    let low = flags.period_min.unwrap_or(shortest.max(1.0));
    let high = flags.period_max.unwrap_or(longest.min(if low < 10.0 {
        10.0
    } else {
        round(10.0 * low, 6, f64::round)
    }));
    let low = match flags.period_min {
        None if low >= high => shortest.max(round_down(high.max(1e-9) / 10.0, 3)),
        _ => low,
    };
    ensure!(
        low < high || flags.period_max.is_some(),
        "the data are too short to search: {duration:.6} s do not hold two periods of {low} s"
    );
    if low < high
        && (low, high)
            != (
                flags.period_min.unwrap_or(1.0),
                flags.period_max.unwrap_or(10.0),
            )
    {
        log::info!(
            "the default periods do not fit {duration:.3} s of {} s samples with these options, so the search uses --Pmin {low} --Pmax {high}",
            shown(tsamp)
        );
    }
    Ok((low, high))
}
