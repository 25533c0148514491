//! Finding runs of one value that noise would not give, in time and in the order of the file.

use std::ops::Range;

use super::fields::Width;

/// The surprise from which a run is a dropout. Noise gives one in 2 x 10^17 samples.
const SURPRISE: f64 = 40.0;

/// Finds runs of one value in time.
#[derive(Debug)]
pub struct Repeats {
    pub width: Width,
    /// Every run that counts covers this many spectra from a multiple of that number on.
    pub stretch: usize,
    /// The fewest spectra in a run of each column.
    shortest: Vec<usize>,
    /// A spectrum with the columns set that are not watched.
    ignored: Vec<u8>,
}

/// One value in one column of consecutive spectra.
#[derive(Clone)]
pub struct Run {
    pub column: usize,
    pub spectra: Range<usize>,
    pub field: u32,
}

impl Repeats {
    /// `surprises` has that of one more repeat in each column. A run may need up to `longest`.
    pub fn new(width: Width, surprises: impl Iterator<Item = f64>, longest: usize) -> Repeats {
        let stretch = if width.0 < 8 { 16 } else { 4 };
        let length =
            |surprise: f64| ((SURPRISE / surprise.max(1e-3)) as usize + 1).max(2 * stretch);
        let shortest: Vec<usize> = surprises.map(length).collect();
        Repeats {
            ignored: width.row(shortest.iter().map(|&length| length > longest)),
            width,
            stretch,
            shortest,
        }
    }

    /// Calls `visit` for each run in the spectra `raw` that is long enough. Returns false if a
    /// shorter one reaches into `held` from an end of `raw`, where it may go on.
    #[inline(always)]
    pub fn find(&self, raw: &[u8], held: &Range<usize>, mut visit: impl FnMut(Run)) -> bool {
        let bytes = self.ignored.len();
        let (count, mut is_certain) = (raw.len() / bytes, true);
        let mut changed = vec![0; bytes];
        for (index, stretch) in raw.chunks_exact(self.stretch * bytes).enumerate() {
            let (first, start) = (&stretch[..bytes], index * self.stretch);
            changed.fill(0);
            for other in stretch[bytes..].chunks_exact(bytes) {
                for ((changed, a), b) in changed.iter_mut().zip(first).zip(other) {
                    *changed |= a ^ b;
                }
            }
            self.width.each_zero(&changed, &self.ignored, |column| {
                let field = self.width.get(first, column);
                let is_same = |at: &usize| self.width.get(&raw[at * bytes..], column) == field;
                let earlier = (0..start).rev().take(self.stretch);
                let earlier = earlier.take_while(is_same).count();
                if earlier == self.stretch {
                    // The stretch before has found this run.
                    return;
                }
                let spectra = start - earlier..start + (start..count).take_while(is_same).count();
                let is_held = spectra.start < held.end && spectra.end > held.start;
                if spectra.len() >= self.shortest[column] {
                    visit(Run {
                        column,
                        spectra,
                        field,
                    });
                } else if is_held && (spectra.start == 0 || spectra.end == count) {
                    is_certain = false;
                }
            });
        }
        is_certain
    }
}

/// Finds runs of zeros in the order of the file, which may go on into the next spectrum.
#[derive(Debug)]
pub struct Zeros {
    /// That of a sample, or of a byte if that is more.
    pub width: Width,
    /// The surprise of a zero in each column, and the number of watched columns before it.
    columns: Vec<(f64, usize)>,
    watched: usize,
    /// A spectrum with the columns set that are not watched.
    ignored: Vec<u8>,
}

impl Zeros {
    /// Returns `None` unless zeros in all of `margin` spectra are enough for a run.
    pub fn new(width: Width, surprises: &[f64], margin: usize) -> Option<Zeros> {
        let mut watched = 0;
        let column = |&surprise: &f64| {
            let rank = watched;
            watched += usize::from(surprise > 0.0);
            (surprise, rank)
        };
        let columns = surprises.iter().map(column).collect();
        (surprises.iter().sum::<f64>() * margin as f64 > SURPRISE).then(|| Zeros {
            ignored: width.row(surprises.iter().map(|&surprise| surprise <= 0.0)),
            width,
            columns,
            watched,
        })
    }

    /// Calls `visit` with the spectrum and the column of each zero of a run in `raw`.
    #[inline(always)]
    pub fn find(&self, raw: &[u8], mut visit: impl FnMut(usize, usize)) {
        let (mut next, mut total, mut pending) = (0, 0.0, Vec::new());
        for (spectrum, bytes) in raw.chunks_exact(self.ignored.len()).enumerate() {
            self.width.each_zero(bytes, &self.ignored, |column| {
                let (surprise, rank) = self.columns[column];
                let place = spectrum * self.watched + rank;
                if place != next {
                    total = 0.0;
                    pending.clear();
                }
                (next, total) = (place + 1, total + surprise);
                pending.push((spectrum, column));
                if total >= SURPRISE {
                    for (spectrum, column) in pending.drain(..) {
                        visit(spectrum, column);
                    }
                }
            });
        }
    }
}
