//! Finding dropouts: samples that a file holds, but that no telescope measured.
//!
//! A recorder writes zeros or some other constant where packets were lost or part of the band was
//! down. Such samples are known by being far too regular for the column's noise (`odds`): one value
//! repeats in time, or zeros follow each other in the file (`runs`). The stored bits are examined,
//! before any scaling (`fields`). Values that pulses or RFI also hold need more proof (`fills`).

mod fields;
mod fills;
mod odds;
mod runs;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use pulsefold_formats::spectra::{Layout, Unpacker};
use pulsefold_support::share::share;

use self::fields::Width;
use self::odds::{Column, PROBE_LEN};
use self::runs::{Repeats, Run, Zeros};

/// The most probes from which the odds are measured.
const MOST_PROBES: usize = 64;
/// A column is not watched if its noise could repeat a value this many times.
const LONGEST: usize = 160;
/// The most bytes that are read on each side of some spectra to find the ends of runs.
const MOST_MARGIN: usize = 16 << 20;
/// Data are sparse if more than this share of their live samples is zero.
const SPARSE: f64 = 0.8;

/// What tells the dropouts of one recording from its noise.
#[derive(Debug)]
pub struct Dropouts {
    /// The layout of the spectra that it is for.
    pub layout: Layout,
    unpacker: Unpacker,
    /// The odds of each sample of a spectrum.
    columns: Vec<Column>,
    repeats: Repeats,
    /// Where a byte holds several samples, a byte of zeros or of highest values is much less
    /// likely than one such sample. It then shows far shorter runs.
    whole_bytes: Option<Repeats>,
    zeros: Option<Zeros>,
    /// Whether a fill of the highest value is looked for with under 8 bits. A very bright pulse can
    /// look the same, so that counts as cleaning.
    cleans: bool,
    /// The numbers of spectra to read on each side: at first, and if that leaves a doubt.
    margins: [usize; 2],
    saturated: AtomicBool,
}

impl Dropouts {
    /// Measures the odds in a recording of `nspectra` spectra. `read` gives the stored bytes of
    /// some of them, or fewer where the recording has a gap.
    pub fn measure(
        layout: Layout,
        (nspectra, cleans): (usize, bool),
        mut read: impl FnMut(Range<usize>) -> Result<Vec<u8>>,
    ) -> Result<Dropouts> {
        let (bytes, count) = (layout.bytes(), layout.nchans * layout.nifs);
        let (width, unpacker) = (Width(8 * bytes / count), Unpacker::new(layout.packing));
        let is_packed = width.0 < 8;
        let mut columns = vec![Column::default(); count];
        let mut packed = vec![Column::default(); if is_packed { bytes } else { 0 }];
        let (wanted, mut probes) = (MOST_PROBES.min(nspectra / PROBE_LEN), 0);
        let mut values = vec![0.0; if is_packed { 0 } else { PROBE_LEN * count }];
        for start in (0..wanted).map(|probe| share(nspectra, probe, wanted)) {
            let raw = read(start..start + PROBE_LEN)?;
            if raw.len() < PROBE_LEN * bytes {
                continue;
            }
            probes += 1;
            unpacker.unpack(&raw, &mut values);
            for (index, column) in columns.iter_mut().enumerate() {
                column.add(std::array::from_fn(|at| match is_packed {
                    true => width.get(&raw[at * bytes..], index) as f32,
                    false => values[at * count + index],
                }));
            }
            for (index, column) in packed.iter_mut().enumerate() {
                column.add(std::array::from_fn(|at| raw[at * bytes + index].into()));
            }
        }
        let of = |columns: &[Column], surprise: fn(&Column) -> f64| -> Vec<f64> {
            let own = |column: &Column| match column.has_noise(probes) {
                true => surprise(column),
                false => 0.0,
            };
            columns.iter().map(own).collect()
        };
        let longest = LONGEST.min(MOST_MARGIN / bytes);
        let repeats = of(&columns, Column::repeat_surprise).into_iter();
        let repeats = Repeats::new(width, repeats, longest);
        let margin = 2 * repeats.stretch;
        let (word, zeros) = match is_packed {
            true => (Width(8), of(&packed, Column::counted_zero_surprise)),
            false => (width, of(&columns, Column::zero_surprise)),
        };
        let of_bytes = of(&packed, Column::repeat_surprise);
        Ok(Dropouts {
            whole_bytes: is_packed.then(|| Repeats::new(word, of_bytes.into_iter(), longest)),
            zeros: Zeros::new(word, &zeros, margin),
            margins: [margin, longest.max(margin)],
            saturated: AtomicBool::new(false),
            cleans,
            layout,
            unpacker,
            columns,
            repeats,
        })
    }

    /// Whether nearly all samples are zero, as where photons are counted.
    pub fn is_sparse(&self) -> bool {
        let counts = self.columns.iter().map(Column::samples_and_zeros);
        let (samples, zeros) =
            counts.fold((0, 0), |sum, (all, zeros)| (sum.0 + all, sum.1 + zeros));
        zeros as f64 > SPARSE * samples as f64
    }

    /// Whether any spectra so far had a run at the top of the range that is no dropout.
    pub fn has_seen_saturation(&self) -> bool {
        self.saturated.load(Ordering::Relaxed)
    }

    /// The numbers of spectra that [`Dropouts::find`] needs on each side: at first, and if that
    /// leaves a doubt.
    pub fn margins(&self) -> [usize; 2] {
        self.margins
    }

    /// Finds the dropouts in the spectra `held` of `raw`. If there are any, `lost` becomes a copy
    /// of `raw` in which just their bits are set, and otherwise it becomes empty. Returns false if
    /// the margins leave a doubt.
    #[inline(always)]
    pub fn find(&self, raw: &[u8], held: Range<usize>, lost: &mut Vec<u8>) -> bool {
        let bytes = self.layout.bytes();
        lost.clear();
        let mut mark = |width: Width, spectra: Range<usize>, column: usize| {
            for spectrum in spectra.start.max(held.start)..spectra.end.min(held.end) {
                lost.resize(raw.len(), 0);
                width.set(&mut lost[spectrum * bytes..], column);
            }
        };
        let (width, mut tops, mut packed_zeros) = (self.repeats.width, Vec::new(), Vec::new());
        let mut is_certain = self.repeats.find(raw, &held, |run| {
            if self.is_top(&run) {
                tops.push(run);
            } else if width.0 < 8 {
                packed_zeros.extend(Some(run).filter(|run| run.field == 0));
            } else if self.columns[run.column].is_apart(self.value(run.field)) {
                mark(width, run.spectra, run.column);
            }
        });
        // With few bits, RFI holds single channels at zero too, and one channel does little harm.
        for run in fills::wide(packed_zeros) {
            mark(width, run.spectra, run.column);
        }
        let (mut word, mut top_words) = (width, tops.clone());
        if let Some(whole_bytes) = &self.whole_bytes {
            let top = (0..=width.ones()).max_by_key(|&field| self.value(field) as i32);
            let top = top.unwrap_or(0) * (0xff / width.ones());
            (word, top_words) = (whole_bytes.width, Vec::new());
            is_certain &= whole_bytes.find(raw, &held, |run| match run.field {
                0 => mark(word, run.spectra, run.column),
                field if field == top && self.cleans => top_words.push(run),
                field if field == top => self.saturated.store(true, Ordering::Relaxed),
                _ => {}
            });
        }
        let (samples, columns) = (word.0 / width.0, 8 * bytes / word.0);
        for run in fills::saturated(top_words, samples, columns) {
            // What lies beside it a little earlier or later may yet show it to be a pulse.
            is_certain = false;
            mark(word, run.spectra, run.column);
        }
        if let Some(zeros) = &self.zeros {
            zeros.find(raw, |at, column| mark(zeros.width, at..at + 1, column));
        }
        let stays = |run: &Run| {
            let middle = run
                .spectra
                .start
                .max(held.start)
                .midpoint(run.spectra.end.min(held.end));
            let is_held = run.spectra.start < held.end && run.spectra.end > held.start;
            is_held && (lost.is_empty() || width.get(&lost[middle * bytes..], run.column) == 0)
        };
        if tops.iter().any(stays) {
            self.saturated.store(true, Ordering::Relaxed);
        }
        is_certain
    }

    /// The value of a sample whose bits are `field`.
    fn value(&self, field: u32) -> f32 {
        let mut values = [0.0; 32];
        let repeated = field * (u32::MAX / self.repeats.width.ones());
        self.unpacker.unpack(&repeated.to_le_bytes(), &mut values);
        values[0]
    }

    /// Whether the samples of `run` lie at the top of a digitiser's range.
    fn is_top(&self, run: &Run) -> bool {
        let (width, own) = (self.repeats.width, self.value(run.field));
        if width.0 < 8 {
            return (0..=width.ones()).all(|other| self.value(other) <= own);
        }
        // The samples may have had fewer bits before they were stored, or may stop one count short.
        let is_top = |bits: u32| [1.0, 2.0].contains(&((1_u32 << bits) as f32 - own));
        (2..=16).any(is_top) && self.columns[run.column].height(own) > 1.0
    }
}
