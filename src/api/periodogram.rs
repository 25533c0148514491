//! Every S/N of one trial.

use pulsefold_core::result::snr_of;

/// The S/N of each trial period at each boxcar width, as riptide's `Periodogram` holds them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Periodogram {
    /// The trial periods in seconds, in increasing order.
    pub periods: Vec<f64>,
    /// The bins in the folded profile of each trial period.
    pub bins: Vec<u32>,
    /// The boxcar widths in bins.
    pub widths: Vec<u32>,
    /// The S/N of period `p` at width `w` is at `p * widths.len() + w`.
    pub snrs: Vec<f32>,
}

impl Periodogram {
    pub(super) fn new(computed: pulsefold_engine::Periodogram) -> Periodogram {
        let snrs = computed.scores.into_iter();
        Periodogram {
            periods: computed.periods,
            bins: computed.foldbins,
            widths: computed.widths,
            snrs: snrs.map(|score| snr_of(score) as f32).collect(),
        }
    }
}
