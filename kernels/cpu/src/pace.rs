//! Giving the caller a chance to pause at regular steps of work.

/// Calls `pause` at even steps of work.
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
