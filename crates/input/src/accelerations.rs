//! Choosing the trial accelerations.

use anyhow::{Result, ensure};
use pulsefold_core::job::{Grid, MAX_ACCELERATIONS, SPEED_OF_LIGHT, Shape};
use pulsefold_support::text::counted;

use crate::request::UsageError;
use crate::rounding::count_steps;
use crate::span::Span;

/// The trial accelerations in `span`, for series of `shape` and pulses `width` seconds wide. A span
/// that reaches across 0 has a trial at exactly 0.
///
/// If a trial is half a step from the true acceleration, the pulse wanders by `step T^2 / 16 c`
/// during the duration T. A step that the user left open is chosen to keep that within `width`.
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
        // A step that we chose may pass the end nearer to 0 by half a step, so that no acceleration
        // in the span is further than that from a trial.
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
