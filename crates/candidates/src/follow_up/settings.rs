//! What the user adds to a finished search. None of it changes a result.

use pulsefold_formats::ephemeris::Ephemeris;
use pulsefold_formats::telescopes::Site;

/// How candidates are chosen, labelled and handed over, beyond what the job says.
#[derive(Clone, Debug, Default)]
pub struct FollowUp {
    /// The telescope, in place of the header's.
    pub site: Option<Site>,
    /// J2000 right ascension and declination in degrees, in place of the header's.
    pub position: Option<(f64, f64)>,
    /// Whether the samples have been barycentred, if the user or the header says.
    pub is_barycentric: Option<bool>,
    /// The known pulsars.
    pub catalogue: Vec<Ephemeris>,
    /// Ranges of periods in seconds that give no candidate. A single period has two equal ends.
    pub ignored: Vec<(f64, f64)>,
    /// The files for other programs.
    pub files: Vec<HandOver>,
}

/// A kind of file for other programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandOver {
    /// A `.par` file for each folded candidate.
    Par,
    /// A folded PSRFITS archive for each.
    Archive,
    /// PulsarX's list of all candidates.
    PulsarX,
    /// A `.dat` and an `.inf` for the DM of each folded candidate.
    Series,
}

impl FollowUp {
    /// Whether `period` is ignored in an observation of `seconds`. A single period stands for all that
    /// drift from it by under half a turn.
    pub(crate) fn ignores(&self, period: f64, seconds: f64) -> bool {
        self.ignored.iter().any(|&(low, high)| match low == high {
            true => (1.0 / period - 1.0 / low).abs() * seconds < 0.5,
            false => (low..=high).contains(&period),
        })
    }
}
