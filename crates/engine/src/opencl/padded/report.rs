//! Checking and decoding what a device reports of one transform of a pair.

use std::ops::Range;

use pulsefold_core::plan::{Requantiser, ScoredRange};
use pulsefold_opencl::Fault;

use crate::screened::{Key, Screened};

/// Where the outbox tells of one transform of a pair.
pub struct Outcome {
    /// Runs of sums, each of which adds up to one: the totals of the samples, those before and after
    /// each requantiser, and the digests and the totals of the middle rows.
    pub sums: Vec<Range<usize>>,
    pub cells: Range<usize>,
}

/// The outbox of a chunk. A sum is two pairs of words, and a cell has a key and the number of its
/// bundle for each member.
pub struct Outbox<'a> {
    pub sums: &'a [[[u32; 2]; 2]],
    pub cells: &'a [[[u32; 2]; 2]],
}

impl Outcome {
    /// What transform number `index` of `plan` found in one half of the pair.
    pub fn read(
        &self,
        outbox: &Outbox,
        plan: &ScoredRange,
        index: usize,
        half: usize,
    ) -> Result<Screened, Fault> {
        let transform = &plan.transforms[index];
        let sum = |run: &Range<usize>, pair: usize| {
            let words = outbox.sums[run.clone()].iter().map(|sum| sum[pair][half]);
            words.fold(0, u32::wrapping_add)
        };
        // A step of radix r uses each of its inputs r times, and the middle rows together use each
        // input of the last step once. So no word can go wrong between the passes unnoticed.
        let (first, last) = (&self.sums[0], &self.sums[self.sums.len() - 1]);
        let (mut total, mut left, mut holds) = (sum(first, 1), transform.bundles(), true);
        for requantised in &self.sums[1..self.sums.len() - 1] {
            holds &= sum(requantised, 0) == total.wrapping_mul(Requantiser::ROWS as u32);
            (total, left) = (sum(requantised, 1), left / Requantiser::ROWS);
        }
        if !holds || sum(last, 1) != total.wrapping_mul(left as u32) {
            return Err(Fault::wrong_answer(
                "the rows of a transform do not all have its sum",
            ));
        }

        let mut cells = Vec::new();
        for (part, cell) in outbox.cells[self.cells.clone()].iter().enumerate() {
            let (key, bundle) = (Key(cell[half][0]), cell[half][1] as usize);
            if let Some(best) = key.best(transform, bundle.min(transform.bundles())) {
                let row = best.row as usize;
                if row >= transform.first_row + transform.scored
                    || plan.cell_of(row) != plan.cell_of_bundle(transform.first_bundle) + part
                    || best.width as usize >= plan.widths_of(transform).len()
                {
                    return Err(Fault::wrong_answer("a cell's best score lies outside it"));
                }
                cells.push(best);
            }
        }
        Ok(Screened {
            digest: sum(last, 0),
            cells,
        })
    }
}
