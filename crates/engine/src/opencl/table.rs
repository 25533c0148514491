//! The tables that tell each work-group its work. `find_piece` in `kernels/common.cl` reads them.

/// `PIECE` in `kernels/common.cl`.
const PIECE: usize = 16;
/// Groups that share a hint.
const HINTED: usize = 32;

/// The pieces of work of one launch, as they are gathered.
#[derive(Default)]
pub struct Pieces {
    words: Vec<u32>,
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
    /// Adds work for `groups` groups, described by `fields`, that costs `cost` operations.
    pub fn push(&mut self, groups: usize, cost: usize, fields: &[usize]) {
        let start = self.words.len();
        let bounds = [self.groups, self.groups + groups];
        self.words
            .extend(bounds.iter().chain(fields).map(|&field| field as u32));
        self.words.resize(start + PIECE, 0);
        self.groups += groups;
        self.hints
            .resize(self.groups.div_ceil(HINTED), (start / PIECE) as u32);
        self.cost += cost as f64;
    }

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

/// A 64-bit field as its low and high words.
pub fn halves(value: u64) -> [usize; 2] {
    [value as u32 as usize, (value >> 32) as usize]
}
