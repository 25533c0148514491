//! The best boxcars of single rows, for the few that science 2 scores.

/// Finds a row's highest circular sums from its running sum, whose memory it keeps.
#[derive(Default)]
pub struct Boxcars(Vec<i32>);

impl Boxcars {
    /// Sets `sums` to the highest sum of `row` at each of `widths`, and returns the row's total.
    #[inline(always)]
    pub fn measure<T: Copy + Into<i32>>(
        &mut self,
        row: &[T],
        widths: &[u32],
        sums: &mut [i32],
    ) -> i32 {
        let (bins, widest) = (row.len(), widths[widths.len() - 1] as usize);
        self.0.resize(1 + bins + widest, 0);
        let (first, second) = self.0[1..].split_at_mut(bins);
        let mut total = 0_i32;
        for (sum, &bin) in first.iter_mut().zip(row) {
            total = total.wrapping_add(bin.into());
            *sum = total;
        }
        for (again, sum) in second.iter_mut().zip(first) {
            *again = sum.wrapping_add(total);
        }
        for (highest, &width) in sums.iter_mut().zip(widths) {
            let mut best = i32::MIN;
            for (start, end) in self.0[..bins].iter().zip(&self.0[width as usize..]) {
                best = best.max(end.wrapping_sub(*start));
            }
            *highest = best;
        }
        total
    }
}
