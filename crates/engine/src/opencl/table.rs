//! The tables that tell each work-group its work. `find_piece` in `kernels/common.cl` reads them.

use super::records::{Groups, HINTED, PIECE, Record};

/// The pieces of work of one launch, as they are gathered.
#[derive(Default)]
pub struct Pieces {
    words: Vec<u32>,
    /// For every `HINTED` groups, the number of the piece that the first of them belongs to.
    hints: Vec<u32>,
    groups: usize,
    cost: f64,
}

/// Where a launch's pieces and hints start in a table, and how large the launch is.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub pieces: usize,
    pub hints: usize,
    pub groups: usize,
    pub cost: f64,
}

impl Pieces {
    /// Adds work for `groups` groups that costs `cost` operations. `piece` holds its records, all
    /// but the `Groups`.
    pub fn push(&mut self, groups: usize, cost: f64, piece: [u32; PIECE]) {
        let start = self.words.len();
        let (first, end) = (self.groups as u32, (self.groups + groups) as u32);
        self.words.extend(Groups { first, end }.onto(piece));
        self.groups += groups;
        self.hints
            .resize(self.groups.div_ceil(HINTED), (start / PIECE) as u32);
        self.cost += cost;
    }

    /// Appends the pieces and then their hints to `table`.
    pub fn append_to(self, table: &mut Vec<u32>) -> Entry {
        let pieces = table.len();
        table.extend(&self.words);
        table.extend(&self.hints);
        table.resize(table.len().next_multiple_of(PIECE), 0);
        Entry {
            pieces,
            hints: pieces + self.words.len(),
            groups: self.groups,
            cost: self.cost,
        }
    }
}
