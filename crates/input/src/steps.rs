//! Choosing what the user left open: the range of periods, and the steps between trials.

use anyhow::{Result, ensure};

use super::{Flags, Span};
use crate::request::UsageError;
use pulsefold_core::job::{
    Dereddening, Grid, MAX_ACCELERATIONS, SPEED_OF_LIGHT, SearchRange, Shape, Sifting,
};
use pulsefold_formats::rffa::{Config, DmSelect};
use pulsefold_support::text::counted;

/// The fewest bins to which the defaults are lowered; beyond that the shortest period is raised.
const FEWEST_BINS: usize = 4;

/// The most whole samples of `tsamp` that fit into `period`.
pub fn samples_in(period: f64, tsamp: f64) -> usize {
    let nearest = (period / tsamp).round();
    (if nearest * tsamp <= period {
        nearest
    } else {
        nearest - 1.0
    }) as usize
}

/// `value` rounded down to `digits` significant digits, for steps that people will read.
pub fn round_down(value: f64, digits: i32) -> f64 {
    round(value, digits, f64::floor)
}

/// The shortest time of three significant digits that holds `count` samples.
fn span_of(count: usize, tsamp: f64) -> f64 {
    let exact = count as f64 * tsamp;
    round(exact, 3, f64::ceil).max(exact)
}

/// A sample time as a note shows it.
fn shown(tsamp: f64) -> f64 {
    round(tsamp, 6, f64::round)
}

fn round(value: f64, digits: i32, whole: fn(f64) -> f64) -> f64 {
    let places = f64::from(digits - 1) - libm::floor(libm::log10(value));
    let power = libm::round(libm::pow(10.0, places.abs()));
    match places > 0.0 {
        true => whole(value * power) / power,
        false => whole(value / power) * power,
    }
}

/// The settings that `flags` ask for, with `rseek`'s defaults adapted to data whose coarsest
/// sampling is `tsamp` and whose shortest length is `duration`.
pub fn from_flags(flags: &Flags, tsamp: f64, duration: f64) -> Result<Config> {
    let (period_min, period_max) = periods(flags, tsamp, duration)?;
    let (mut bins_min, mut bins_max) =
        (flags.bins_min.unwrap_or(240), flags.bins_max.unwrap_or(260));
    let in_proportion =
        |bins_min: usize| bins_min.saturating_add(((bins_min / 6).div_ceil(2)).max(1));
    match (flags.bins_min, flags.bins_max) {
        (Some(261..), None) => {
            bins_max = in_proportion(bins_min);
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
        bins_max = flags.bins_max.unwrap_or(in_proportion(most));
        log::info!(
            "a period of {period_min} s spans only {most} samples of {} s, so the default bins are lowered: --bmin {bins_min} --bmax {bins_max}",
            shown(tsamp)
        );
    }
    let mut range = SearchRange::new(period_min, period_max, bins_min, bins_max);
    range.ffa.wtsp = flags.wtsp.unwrap_or(range.ffa.wtsp);
    range.peaks.smin = flags.smin.unwrap_or(range.peaks.smin);
    range.peaks.clrad = flags.clrad.unwrap_or(range.peaks.clrad);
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
    Ok(Config {
        band: None,
        dmselect: DmSelect::default(),
        dereddening: Dereddening {
            rmed_width,
            rmed_minpts: flags.rmed_minpts.unwrap_or(default.rmed_minpts),
        },
        sifting: Sifting {
            radius: range.peaks.clrad,
            ..Sifting::default()
        },
        ranges: vec![range],
    })
}

/// The range of periods: 1 to 10 s where that fits, else the nearest decade that does.
fn periods(flags: &Flags, tsamp: f64, duration: f64) -> Result<(f64, f64)> {
    let shortest = span_of(flags.bins_min.unwrap_or(FEWEST_BINS), tsamp);
    // Folding needs two turns.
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

/// Seconds: one bin of the finest profile that is searched.
pub fn narrowest_pulse(ranges: &[SearchRange]) -> f64 {
    let widths = ranges
        .iter()
        .map(|range| range.ffa.period_min / range.ffa.bins_min as f64);
    widths.fold(f64::INFINITY, f64::min)
}

/// How many values `low + i * step` are at most `high`, allowing for rounding.
pub fn count_steps(low: f64, high: f64, step: f64) -> f64 {
    ((high - low) / step + 1e-9).floor() + 1.0
}

/// The trial accelerations for series of `shape` and pulses `width` seconds wide.
///
/// Half a step from the truth, a pulse wanders by `step T^2 / 16 c`, which is held to `width`.
pub fn accelerations(span: Option<Span>, shape: Shape, width: f64) -> Result<Grid> {
    let Some(Span {
        low,
        high,
        step: given,
    }) = span
    else {
        return Ok(Grid::ZERO);
    };
    if low == high {
        return Ok(Grid {
            first: low,
            ..Grid::ZERO
        });
    }
    let around_zero = low < 0.0 && high >= 0.0;
    let step = given.unwrap_or_else(|| {
        let widest = 16.0 * SPEED_OF_LIGHT * width / (shape.duration() * shape.duration());
        let reach = if around_zero {
            high.max(-low)
        } else {
            high - low
        };
        reach / (reach / widest).ceil()
    });
    let (first, count) = if around_zero {
        // A chosen step may pass the nearer end by half a step, to leave nothing uncovered.
        let slack = if given.is_some() { 1e-9 } else { 0.5 };
        let (below, above) = ((-low / step + slack).floor(), (high / step + slack).floor());
        (0.0 - below * step, below + above + 1.0)
    } else {
        (low, count_steps(low, high, step))
    };
    ensure!(
        count <= MAX_ACCELERATIONS as f64,
        UsageError::tag(format!(
            "--acc asks for {count:.3e} accelerations, which is past the limit of {MAX_ACCELERATIONS}; narrow the range or give a larger step"
        ))
    );
    let grid = Grid {
        first,
        step,
        count: count as usize,
    };
    log::info!(
        "{} from {first:.4} to {:.4} m/s^2, {step:.4} apart",
        counted(grid.count, "acceleration", "accelerations"),
        grid.value(grid.count.max(1) - 1)
    );
    Ok(grid)
}
