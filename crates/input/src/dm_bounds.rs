//! The range of DMs that the user allows.

use pulsefold_formats::rffa::DmSelect;
use pulsefold_formats::sky;

use crate::rounding::round_down;
use crate::span::Span;

/// The lowest and the highest DM to search. `None` leaves that end to the default.
#[derive(Clone, Copy, Debug)]
pub struct DmBounds {
    pub low: Option<f64>,
    pub high: Option<f64>,
    /// What `dmsinb_max` allows. It applies last, so that it can only lower the end.
    pub cap: Option<f64>,
}

impl DmBounds {
    /// The bounds that `--dm` gives, or else those of the configuration's `dmselect`.
    ///
    /// `usual_highest` is where the DMs end if the user sets no end. `dmsinb_max` can only lower
    /// the end, although near the Galactic plane it allows DMs of many thousands.
    pub fn new(
        given: Option<Span>,
        select: DmSelect,
        position: Option<(f64, f64)>,
        usual_highest: f64,
    ) -> DmBounds {
        if let Some(span) = given {
            return DmBounds {
                low: Some(span.low),
                high: Some(span.high),
                cap: None,
            };
        }
        let cap = select
            .dmsinb_max
            .and_then(|most| latitude_cap(most, position));
        let cap = cap.filter(|&cap| cap < select.max.unwrap_or(usual_highest));
        if let Some(cap) = cap {
            log::info!("dmsinb_max caps the DM at {cap:.2} in this direction");
        }
        DmBounds {
            low: select.min,
            high: select.max,
            cap,
        }
    }
}

/// The highest DM that `dmsinb_max` allows towards `position`.
fn latitude_cap(dmsinb_max: f64, position: Option<(f64, f64)>) -> Option<f64> {
    let Some(position) = position else {
        log::warn!("the data have no sky position, so dmsinb_max is ignored");
        return None;
    };
    let cap = dmsinb_max / sky::sin_galactic_latitude(position).abs();
    // The cap may become the last trial DM, which people will read.
    Some(if cap > 0.0 && cap < 1e9 {
        round_down(cap, 6)
    } else {
        cap
    })
}
