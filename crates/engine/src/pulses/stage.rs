//! What an engine does in a search for single pulses.

use std::ops::Range;

use anyhow::Result;
use pulsefold_core::plan::pulses::Scan;

use super::block::Block;
use crate::arithmetic::digest;
use crate::stages::{Point, Summary};
use crate::timings::Timings;

/// Dedisperses and scans blocks. The summary of a series has one list of points: each cell whose key
/// is above `floor`, with that key. Its digest covers the keys of all the cells.
pub trait PulseEngine: Send {
    /// Takes in the channels of `block`, in place of the last.
    fn load(&mut self, block: &Block) -> Result<()>;

    /// Searches the block that was loaded at its tier's DMs `dms`.
    fn search(&mut self, block: &Block, dms: Range<usize>, floor: i32) -> Result<Vec<Summary>>;

    /// Scans `samples`, which hold one span after another.
    fn scan(&mut self, scan: &Scan, samples: &[i32], floor: i32) -> Result<Vec<Summary>>;

    /// The time spent so far.
    fn timings(&mut self) -> Result<Timings>;
}

/// The summary of a series whose cells have `keys`.
pub fn summary_of(keys: &[i32], floor: i32) -> Summary {
    let points = || (0..).zip(keys).map(|(cell, &key)| Point(cell, key));
    Summary {
        digest: points().fold(0, |sum, Point(cell, key)| {
            sum.wrapping_add(digest(cell, 0, key))
        }),
        points: vec![points().filter(|point| point.1 > floor).collect()],
    }
}

/// `cells` in segments or runs of `size`, of which the last also has the rest.
pub fn pieces<T>(cells: &[T], size: usize) -> impl Iterator<Item = &[T]> {
    let (whole, last) = cells.split_at((cells.len() / size).saturating_sub(1) * size);
    whole.chunks(size).chain([last])
}
