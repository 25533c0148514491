//! The search settings, under the names that riptide gives them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dereddening {
    /// Width of the running median in seconds.
    pub rmed_width: f64,
    pub rmed_minpts: usize,
}

/// One range of periods.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SearchRange {
    pub name: String,
    pub ffa: FfaSearch,
    pub peaks: FindPeaks,
    pub fold: Folding,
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
