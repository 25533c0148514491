//! The one way from a checked job to its result and candidates.
//!
//! [`Pipeline::run`] loads the samples, chooses where to compute, resumes from the checkpoint and
//! runs the trials. It gives a [`Finished`] search, which can be sifted and written. `search` and the
//! library take both halves, `task` takes the first, and `merge` and `sift` take the second.

mod advice;
mod again;
mod earlier;
mod finished;
mod packing;
mod run;
mod store;
mod turn;
mod workspace;

pub use advice::suggest_science_2;
pub use again::{Kept, fold};
pub use earlier::EarlierResult;
pub use finished::{Finished, Found};
pub use packing::packed;
pub use run::{ForeignCheckpoint, Input, Pipeline, Processes};
pub use store::Store;
pub use workspace::{Workspace, saved_science, spool};
