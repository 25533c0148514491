//! The stored bytes of a recording's spectra, with the dropouts among them.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use fearless_simd::{Level, dispatch};

use super::dropouts::Dropouts;
use super::file::Body;
use super::recording::{Recording, Run};
use crate::store::{PIECE, Store};

/// The number of spectra that are read at a time if a piece holds fewer, so that the margins add
/// little, and the most bytes that this may take.
const ENOUGH: usize = 64;
const MOST_BYTES: usize = 4 << 20;

/// Fills `out` with the bytes of `spectra`, which belong to `run`. `store` is its file.
fn read(
    recording: &Recording,
    (run, store): (&Run, &Store),
    spectra: Range<usize>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let file = &recording.files[run.file];
    let bytes = file.layout.bytes();
    out.resize(spectra.len() * bytes, 0);
    let mut done = 0;
    while done < spectra.len() {
        let index = run.first + (spectra.start + done - run.spectra.start);
        let (at, contiguous) = match &file.body {
            Body::Plain(start) => (start + index as u64 * bytes as u64, usize::MAX),
            Body::Table(table) => table.locate(index, bytes),
        };
        let count = contiguous.min(spectra.len() - done);
        store.read(at, &mut out[done * bytes..][..count * bytes])?;
        done += count;
    }
    Ok(())
}

/// Measures how dropouts can be told from noise, once for each layout that the files have.
/// `cleans` says whether the search may remove what is only likely to be one.
pub fn measure_dropouts(recording: &Recording, cleans: bool) -> Result<Arc<[Dropouts]>> {
    let mut all: Vec<Dropouts> = Vec::new();
    for layout in recording.files.iter().map(|file| file.layout) {
        if all.iter().any(|dropouts| dropouts.layout == layout) {
            continue;
        }
        let probe = |wanted: Range<usize>| {
            let mut raw = Vec::new();
            if let Some(run) = recording.run_of(wanted.start)
                && recording.files[run.file].layout == layout
            {
                let store = recording.files[run.file].place.open()?;
                let spectra = wanted.start..wanted.end.min(run.spectra.end);
                read(recording, (run, &store), spectra, &mut raw)?;
            }
            Ok(raw)
        };
        all.push(Dropouts::measure(
            layout,
            (recording.nspectra, cleans),
            probe,
        )?);
    }
    Ok(all.into())
}

/// The bytes of some spectra in memory.
#[derive(Default)]
pub struct Stored {
    /// The spectra, and a margin on each side.
    raw: Vec<u8>,
    /// Either empty, or like `raw` with just the bits of dropouts set.
    lost: Vec<u8>,
    /// The number of the first spectrum in `raw`, and the size of one.
    first: usize,
    bytes: usize,
    /// Room for the samples of one spectrum of `lost`.
    flags: Vec<f32>,
}

impl Stored {
    /// Reads the first of `wanted`, which belong to `run`, and returns the numbers of those that it
    /// now holds. `store` is their file.
    pub fn fetch(
        &mut self,
        recording: &Recording,
        (run, store): (&Run, &Store),
        wanted: Range<usize>,
    ) -> Result<Range<usize>> {
        let layout = recording.files[run.file].layout;
        self.bytes = layout.bytes();
        let most = (PIECE / self.bytes).max(ENOUGH.min(MOST_BYTES / self.bytes));
        let held = wanted.start..wanted.start + wanted.len().min(most).max(1);
        let dropouts = recording.dropouts.iter().find(|one| one.layout == layout);
        self.lost.clear();
        for margin in dropouts.map_or([0; 2], Dropouts::margins) {
            self.first = held.start.saturating_sub(margin).max(run.spectra.start);
            let end = run.spectra.end.min(held.end + margin);
            read(recording, (run, store), self.first..end, &mut self.raw)?;
            let own = held.start - self.first..held.end - self.first;
            let (raw, lost) = (&self.raw, &mut self.lost);
            if dropouts.is_none_or(|all| dispatch!(Level::new(), _simd => all.find(raw, own, lost)))
            {
                break;
            }
        }
        Ok(held)
    }

    /// The bytes of spectrum `number`.
    #[inline(always)]
    pub fn spectrum(&self, number: usize) -> &[u8] {
        &self.raw[(number - self.first) * self.bytes..][..self.bytes]
    }

    /// Sets those `values` of spectrum `number` to NaN that are dropouts. `unpack` is what made
    /// them from its bytes.
    #[inline(always)]
    pub fn blank(&mut self, number: usize, values: &mut [f32], unpack: impl Fn(&[u8], &mut [f32])) {
        let start = (number - self.first) * self.bytes;
        if let Some(lost) = self.lost.get(start..start + self.bytes) {
            self.flags.resize(values.len(), 0.0);
            unpack(lost, &mut self.flags);
            for (value, &flag) in values.iter_mut().zip(&self.flags) {
                *value = if flag == 0.0 { *value } else { f32::NAN };
            }
        }
    }
}
