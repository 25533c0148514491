use pulsefold_kernels::tree::{Term, levels};

#[test]
fn halving_is_the_rounding_of_the_definition() {
    for m in (2..600).chain([4097, 65_536, 1_000_003]) {
        let round = |s: usize, part: usize| {
            let [s, part, m] = [s, part, m].map(|count| count as u64);
            ((2 * s * (part - 1) + m - 1) / (2 * (m - 1))) as usize
        };
        for s in 0..m {
            let [head, tail] = Term::root(m, s).split();
            let t = round(s, m - m / 2);
            assert_eq!(
                (head.row, tail.row, tail.shift),
                (round(s, m / 2), t, s - t)
            );
        }
    }
}

#[test]
fn the_last_row_drifts_by_one_bin_a_row() {
    for m in 1..200 {
        let mut terms = vec![Term::root(m, m - 1)];
        for _ in 0..levels(m) {
            terms = terms.into_iter().flat_map(Term::split).collect();
        }
        let shifts: Vec<usize> = terms
            .iter()
            .filter(|t| t.rows == 1)
            .map(|t| t.shift)
            .collect();
        assert_eq!(shifts, (0..m).collect::<Vec<_>>());
    }
}
