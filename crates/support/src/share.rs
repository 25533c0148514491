//! Cutting a length into equal parts.

/// `len * part / parts`, rounded down, for `part` up to `parts`. The product need not fit a `usize`,
/// which on a 32-bit computer it often does not.
pub fn share(len: usize, part: usize, parts: usize) -> usize {
    (len as u128 * part as u128 / parts as u128) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_rounded_down_and_does_not_overflow() {
        assert_eq!([0, 1, 2, 3].map(|part| share(10, part, 3)), [0, 3, 6, 10]);
        assert_eq!(share(usize::MAX, 500, 1000), usize::MAX / 2);
    }
}
