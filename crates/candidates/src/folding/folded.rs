//! What is known of a candidate once it has been folded.

use std::fmt;

use super::estimate::Estimate;
use super::fold::{Rows, Spin};
use super::profile::OffPulse;
use super::samples::Subbands;

/// The measurements that come from folding the data at a candidate's period.
#[derive(Clone, PartialEq)]
pub struct Folded {
    /// The S/N against the noise off the pulse. Unlike the search's S/N, it does not level off for
    /// bright pulsars.
    pub snr: f64,
    /// The fitted period in seconds, at the middle of the observation.
    pub period: Estimate,
    /// The fitted DM in pc cm^-3. It is `None` if the data cannot give one, as for a single series,
    /// and in science 2 if the fit ran away.
    pub dm: Option<Estimate>,
    /// The fitted acceleration in m/s^2, positive away from the observer. It is `None` if only one
    /// acceleration was searched, or if the data do not constrain it.
    pub acceleration: Option<Estimate>,
    /// The series that was folded: the one nearest to the DM with the best off-pulse S/N.
    pub(crate) series: usize,
    /// The rotation with which the series was folded.
    pub(crate) spin: Spin,
    /// The folded series, with one row for each sub-integration.
    pub(crate) subints: Rows,
    /// The pulse and the noise in `subints`.
    pub(crate) off_pulse: OffPulse,
    /// A filterbank's folded sub-bands, aligned at the fitted DM.
    pub(crate) subbands: Option<Subbands>,
    /// Pairs of DM and off-pulse S/N, at the DMs where that was measured.
    pub(crate) dm_curve: Vec<(f64, f64)>,
    /// The fold for the JSON file, if it was made while the series was at hand.
    pub(crate) for_file: Option<Rows>,
}

impl Folded {
    /// The width in seconds of the boxcar that fits the pulse best.
    pub(crate) fn width(&self) -> f64 {
        self.off_pulse.pulse.width as f64 / self.subints.bins as f64 * self.spin.period
    }

    /// That width in whole bins, if a turn has `bins`. It is at least 1.
    pub(crate) fn width_in(&self, bins: u32) -> u32 {
        ((self.width() / self.spin.period * f64::from(bins)).round() as u32).max(1)
    }

    /// The pulse profile over one turn, with phase 0 at the start of the observation.
    ///
    /// It is scaled so that the bins off the pulse have a mean of 0 and a noise of 1. The number of
    /// bins suits the pulse's width, so it differs from one candidate to the next.
    pub fn profile(&self) -> Vec<f32> {
        let OffPulse { level, noise, .. } = self.off_pulse;
        let sums = self.subints.sum().into_iter();
        sums.map(|sum| ((sum - level) / noise) as f32).collect()
    }
}

/// Leaves out the folded data, which are thousands of numbers.
impl fmt::Debug for Folded {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Folded")
            .field("snr", &self.snr)
            .field("period", &self.period)
            .field("dm", &self.dm)
            .field("acceleration", &self.acceleration)
            .finish_non_exhaustive()
    }
}
