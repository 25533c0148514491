//! Where the packed series of a search lie while it runs.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pulsefold_core::CheckedJob;
use pulsefold_core::job::{Hash, Job};
use pulsefold_support::files::CannotWrite;

use crate::data::Data;
use crate::store::{PIECE, PieceHasher, Place};

/// The file that holds the packed series, if `spool` is that of the filterbank.
pub fn packed_spool(spool: &Path) -> PathBuf {
    spool.with_added_extension("packed")
}

/// That file while it is being written. [`remove_spools`](crate::remove_spools) removes it.
pub struct PackedSpool {
    path: PathBuf,
    file: File,
    /// The size and the hash of each series so far.
    extents: Vec<(u64, Hash)>,
}

impl PackedSpool {
    /// Starts the file that belongs to `spool`.
    pub fn create(spool: &Path) -> Result<PackedSpool> {
        let (path, extents) = (packed_spool(spool), Vec::new());
        let file = File::create(&path).with_context(|| CannotWrite(path.clone()))?;
        Ok(PackedSpool {
            path,
            file,
            extents,
        })
    }

    /// Adds the next series.
    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        let mut hasher = PieceHasher::default();
        bytes.chunks(PIECE).for_each(|piece| hasher.add(piece));
        self.extents.push((bytes.len() as u64, hasher.finish()));
        (self.file.write_all(bytes)).with_context(|| CannotWrite(self.path.clone()))
    }

    /// `job` with the hashes of the series, and its `data` with their places.
    pub fn finish(self, job: &Job, mut data: Data) -> Result<(CheckedJob, Data)> {
        drop(self.file);
        let (mut job, mut offset) = (job.clone(), 0);
        let packing = job.packing.as_mut().context("the job packs no series")?;
        for (length, hash) in self.extents {
            packing.hashes.push(hash);
            data.packed.push(Place::in_file(&self.path, offset));
            offset += length;
        }
        Ok((CheckedJob::new(job)?, data))
    }
}
