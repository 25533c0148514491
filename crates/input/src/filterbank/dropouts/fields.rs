//! Stored bytes seen as a row of fields of one width, whatever their values mean.

/// The number of bits in a field: 1, 2, 4, 8, 16 or 32. The first field of a byte is its lowest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Width(pub usize);

impl Width {
    /// A field with all its bits set.
    pub fn ones(self) -> u32 {
        u32::MAX >> (32 - self.0)
    }

    /// The bits of the field number `index`.
    #[inline(always)]
    pub fn get(self, bytes: &[u8], index: usize) -> u32 {
        let (at, shift) = (index * self.0 / 8, index * self.0 % 8);
        let own = bytes[at..at + self.0.div_ceil(8)].iter().rev();
        (own.fold(0, |field, &byte| field << 8 | u32::from(byte)) >> shift) & self.ones()
    }

    /// Sets all bits of the field number `index`.
    pub fn set(self, bytes: &mut [u8], index: usize) {
        let (at, shift) = (index * self.0 / 8, index * self.0 % 8);
        for byte in &mut bytes[at..at + self.0.div_ceil(8)] {
            *byte |= (self.ones() << shift) as u8;
        }
    }

    /// A row in which those fields are set for which `flags` is true.
    pub fn row(self, flags: impl ExactSizeIterator<Item = bool>) -> Vec<u8> {
        let mut row = vec![0; flags.len() * self.0 / 8];
        for (index, _) in flags.enumerate().filter(|&(_, flag)| flag) {
            self.set(&mut row, index);
        }
        row
    }

    /// Calls `visit`, in order, with the number of each field that is zero both in `bytes` and in
    /// `ignored`. It is quick if there are few.
    #[inline(always)]
    pub fn each_zero(self, bytes: &[u8], ignored: &[u8], mut visit: impl FnMut(usize)) {
        let tops = (u64::MAX / u64::from(self.ones())) << (self.0 - 1);
        // The sum carries into a field's top bit if any of its other bits is set.
        let zeros = |word: u64| !(((word & !tops) + !tops) | word) & tops;
        let mut examine = |start: usize, bytes: &[u8; 64], ignored: &[u8; 64]| {
            let word = |of: &[u8; 64], i: usize| u64::from_le_bytes(of.as_chunks().0[i]);
            let found: [u64; 8] = std::array::from_fn(|i| zeros(word(bytes, i) | word(ignored, i)));
            if found.iter().fold(0, |any, bits| any | bits) == 0 {
                return;
            }
            for (i, mut bits) in found.into_iter().enumerate() {
                while bits != 0 {
                    visit((8 * start + 64 * i + bits.trailing_zeros() as usize) >> self.0.ilog2());
                    bits &= bits - 1;
                }
            }
        };
        let ((lines, rest), (skips, skip)) = (bytes.as_chunks::<64>(), ignored.as_chunks::<64>());
        for (index, (line, skip)) in lines.iter().zip(skips).enumerate() {
            examine(64 * index, line, skip);
        }
        if !rest.is_empty() {
            let (mut line, mut padded) = ([0; 64], [u8::MAX; 64]);
            line[..rest.len()].copy_from_slice(rest);
            padded[..rest.len()].copy_from_slice(skip);
            examine(64 * lines.len(), &line, &padded);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_zeros_that_are_found_are_those_of_each_field(power in 0..6_u32, words in prop::collection::vec(prop::array::uniform4(prop_oneof![Just(0), Just(0), Just(128), any::<u8>()]), 1..50)) {
            let (width, bytes) = (Width(1 << power), words.concat());
            let all = 0..8 * bytes.len() / width.0;
            let ignored = width.row(all.clone().map(|index| index % 5 == 3));
            let mut found = Vec::new();
            width.each_zero(&bytes, &ignored, |index| found.push(index));
            let expected = all.filter(|&index| width.get(&bytes, index) == 0 && index % 5 != 3);
            prop_assert_eq!(found, expected.collect::<Vec<_>>());
        }
    }
}
