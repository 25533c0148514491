//! The search settings, under the names that riptide gives them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dereddening {
    /// Width of the running median in seconds.
    pub rmed_width: f64,
    pub rmed_minpts: usize,
}

impl Default for Dereddening {
    /// As in `rseek`.
    fn default() -> Dereddening {
        Dereddening {
            rmed_width: 4.0,
            rmed_minpts: 101,
        }
    }
}

/// One range of periods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SearchRange {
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FfaSearch {
    /// Seconds.
    pub period_min: f64,
    /// Seconds.
    pub period_max: f64,
    pub bins_min: usize,
    pub bins_max: usize,
    /// Ratio between successive boxcar widths.
    pub wtsp: f64,
    /// The widest boxcar, as a fraction of `bins_min`.
    pub ducy_max: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindPeaks {
    pub smin: f64,
    /// In units of 1 / T.
    pub segwidth: f64,
    pub nstd: f64,
    pub minseg: usize,
    pub polydeg: usize,
    /// In units of 1 / T.
    pub clrad: f64,
}

/// How a candidate in this range is folded for its plot and file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Folding {
    pub bins: usize,
    /// `None` is one for each period.
    pub subints: Option<usize>,
}

/// How peaks become candidates.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sifting {
    /// Clustering radius in units of 1 / T.
    pub radius: f64,
    pub denom_max: u32,
    pub phase_distance_max: f64,
    pub dm_distance_max: f64,
    pub snr_distance_max: f64,
    pub dm_min: Option<f64>,
    pub snr_min: Option<f64>,
    pub max_number: Option<usize>,
    pub remove_harmonics: bool,
}

impl Default for Sifting {
    /// One candidate for each pulsar, with `rffa`'s tolerances.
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
        }
    }
}
