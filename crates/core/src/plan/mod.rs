//! What a job will compute, worked out before any sample is touched.
//!
//! The floating-point arithmetic that steers a search is here and in the engine's peak finder. An
//! engine is given only integers. `docs/mathematics.md` derives the formulas.
//!
//! Each science version keeps its rules in a folder of its own, and `series` chooses between them.

mod cost;
mod limits;
mod metric;
pub mod pulses;
mod resampling;
mod science1;
mod science2;
mod scored;
mod series;
mod significance;

pub use cost::{CORE_SPEED, Cost, Costs, H100_SPEED, trial_costs};
pub(crate) use limits::check;
pub use metric::Residuals;
pub use resampling::{Resampling, Wave};
pub use science1::{
    Baseline, Downsampling, Factor, MapDownsamplings, Normalisation, Notch, RangePlan, Segments,
    Transform, dedispersed_shift,
};
pub use science2::{
    BUNDLE_ROWS, Continuum, Extent, Filter, Gain, Level, Lines, Quantiser, Ramp, Reduction,
    Requantiser, Screen, Spectrum, Whitening, fourier,
};
pub use scored::ScoredRange;
pub use series::{Conditioning, SeriesPlan, coarseness, packed_bytes, range_plans, searched_shape};
pub use significance::Significance;
