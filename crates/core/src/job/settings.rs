//! The search settings, under the names that riptide gives them. T is the duration of a series.

use serde::{Deserialize, Serialize};

/// The running median that is subtracted from each series to remove red noise.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dereddening {
    /// The width of the running median, in seconds.
    pub rmed_width: f64,
    /// The fewest points in the median's window. A wider window is averaged down towards this many,
    /// to save time.
    pub rmed_minpts: usize,
}

impl Default for Dereddening {
    /// The defaults of riptide's `rseek`.
    fn default() -> Dereddening {
        Dereddening {
            rmed_width: 4.0,
            rmed_minpts: 101,
        }
    }
}

/// One range of periods, with the settings that apply to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SearchRange {
    /// What messages and tables call the range.
    pub name: String,
    pub ffa: FfaSearch,
    pub peaks: FindPeaks,
    pub fold: Folding,
}

impl SearchRange {
    /// A range with `rseek`'s defaults for the rest.
    pub fn new(period_min: f64, period_max: f64, bins_min: usize, bins_max: usize) -> SearchRange {
        SearchRange {
            name: "search".to_owned(),
            ffa: FfaSearch {
                period_min,
                period_max,
                bins_min,
                bins_max,
                wtsp: 1.5,
                ducy_max: 0.3,
            },
            peaks: FindPeaks {
                smin: 7.0,
                segwidth: 5.0,
                nstd: 6.0,
                minseg: 10,
                polydeg: 2,
                clrad: 0.2,
            },
            fold: Folding {
                bins: bins_min,
                subints: Some(32),
            },
        }
    }
}

/// Which periods and pulse widths the Fast Folding Algorithm tries.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FfaSearch {
    /// The shortest trial period, in seconds.
    pub period_min: f64,
    /// The longest trial period, in seconds.
    pub period_max: f64,
    /// The fewest bins in a folded profile.
    pub bins_min: usize,
    /// The most bins in a folded profile. Beyond it the series is downsampled further.
    pub bins_max: usize,
    /// The ratio between successive boxcar widths.
    pub wtsp: f64,
    /// The widest boxcar, as a fraction of `bins_min`.
    pub ducy_max: f64,
}

/// How peaks are picked from a periodogram. A peak must pass both `smin` and a threshold that
/// follows the periodogram's own level.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindPeaks {
    /// The lowest S/N of a peak.
    pub smin: f64,
    /// The width in frequency, times T, of the segments in which the level is measured.
    pub segwidth: f64,
    /// The height of the threshold above a segment's median, in robust standard deviations.
    pub nstd: f64,
    /// With fewer segments than this, `smin` is the only threshold.
    pub minseg: usize,
    /// The degree of the polynomial in log frequency that is fitted to the segments' thresholds.
    pub polydeg: usize,
    /// Points above the threshold that are closer in frequency than this over T form one peak.
    pub clrad: f64,
}

/// How a candidate in this range is folded for its plot and file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Folding {
    /// The number of bins in the profile.
    pub bins: usize,
    /// The number of sub-integrations. `None` asks for one for each period.
    pub subints: Option<usize>,
}

/// How peaks become candidates.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sifting {
    /// Peaks closer in frequency than this over T form one cluster.
    pub radius: f64,
    /// The largest denominator in the frequency ratio of a harmonic to its fundamental.
    pub denom_max: u32,
    /// How far a harmonic may drift from that exact ratio during T, in pulse widths.
    pub phase_distance_max: f64,
    /// How far a harmonic's DM may differ, as a delay across the band in pulse widths.
    pub dm_distance_max: f64,
    /// How far a harmonic's S/N may differ from the one that its ratio predicts.
    pub snr_distance_max: f64,
    /// Candidates of a lower DM are left out.
    pub dm_min: Option<f64>,
    /// Candidates of a lower S/N are left out.
    pub snr_min: Option<f64>,
    /// The most candidates that are kept.
    pub max_number: Option<usize>,
    /// Whether harmonics are left out, or listed as candidates of their own.
    pub remove_harmonics: bool,
    /// In science 2, candidates that noise would give more often than this in the whole search are
    /// left out.
    pub false_alarms: Option<f64>,
    /// In science 2, the number of candidates that get a plot and a file, if it is not the usual.
    pub fold: Option<usize>,
}

impl Sifting {
    /// A list ends where noise would give this many entries, unless the user says otherwise.
    pub const USUAL_FALSE_ALARMS: f64 = 0.1;
}

impl Default for Sifting {
    /// Removes harmonics, so that each pulsar gives one candidate. The tolerances are `rffa`'s.
    fn default() -> Sifting {
        Sifting {
            radius: 0.2,
            denom_max: 100,
            phase_distance_max: 1.0,
            dm_distance_max: 3.0,
            snr_distance_max: 3.0,
            dm_min: None,
            snr_min: None,
            max_number: None,
            remove_harmonics: true,
            false_alarms: None,
            fold: None,
        }
    }
}
