//! Giving the caller a chance to pause at regular steps of work.

/// Counts the values that have been processed, and calls `pause` after every 2^18 of them.
pub struct Pace<'a> {
    pub pause: &'a dyn Fn(),
    pub work: usize,
}

impl Pace<'_> {
    #[inline(always)]
    pub fn count(&mut self, values: usize) {
        self.work += values;
        if self.work > 1 << 18 {
            self.work = 0;
            (self.pause)();
        }
    }
}
