//! Packing a job's series before they are searched or split.

use std::path::Path;

use anyhow::Result;
use pulsefold_core::CheckedJob;
use pulsefold_input::{Data, PackedSpool};
use pulsefold_support::cancel::CancelFlag;

/// A job that has just been loaded into `spool`, with its series packed if it asks for that. Uses the
/// current rayon pool.
pub fn packed(
    (job, data): (CheckedJob, Data),
    spool: &Path,
    cancel: &CancelFlag,
) -> Result<(CheckedJob, Data)> {
    let Some(packing) = &job.packing else {
        return Ok((job, data));
    };
    let mut file = PackedSpool::create(spool)?;
    pulsefold_engine::pack_series(&job, packing, &data, &mut |bytes| {
        cancel.check()?;
        file.add(bytes)
    })?;
    file.finish(&job, data)
}
