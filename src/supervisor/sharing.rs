//! Sharing trials among devices whose speeds are not known in advance.

/// How many of the `waiting` trials one of `targets` targets takes next, given how many it has
/// `done` and how many all have done together.
///
/// An assignment has a cost of its own and is never taken back, so they start small, grow with the
/// speed that a target has shown, and shrink again towards the end.
pub fn assignment_size(waiting: usize, targets: usize, done: usize, done_by_all: usize) -> usize {
    match (targets, done) {
        (1, _) => waiting,
        (_, 0) => waiting.div_ceil(256 * targets),
        _ => (waiting.saturating_mul(done))
            .div_ceil(2 * done_by_all)
            .min(8 * done),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time that `trials` take on devices with these seconds a trial, and the assignments made.
    fn simulate(trials: usize, paces: &[f64]) -> (f64, usize) {
        // When each target will be free, and the trials that it has been given.
        let mut targets = vec![(0.0, 0); paces.len()];
        let (mut waiting, mut assignments) = (trials, 0);
        while waiting > 0 {
            let next =
                (0..targets.len()).min_by(|&a, &b| f64::total_cmp(&targets[a].0, &targets[b].0));
            let next = next.unwrap();
            let (now, done) = targets[next];
            let done_by =
                |i: usize| targets[i].1 - ((targets[i].0 - now) / paces[i]).ceil() as usize;
            let all = (0..targets.len()).map(done_by).sum();
            let count = assignment_size(waiting, targets.len(), done, all);
            targets[next] = (now + count as f64 * paces[next], done + count);
            waiting -= count;
            assignments += 1;
        }
        (
            targets.iter().map(|target| target.0).fold(0.0, f64::max),
            assignments,
        )
    }

    #[test]
    fn unequal_devices_finish_together_in_few_assignments() {
        for paces in [&[1.0][..], &[1.0; 8], &[1.0, 3.0], &[200.0, 1.0, 1.0]] {
            let (time, assignments) = simulate(5000, paces);
            let ideal = 5000.0 / paces.iter().map(|pace| 1.0 / pace).sum::<f64>();
            assert!(time < 1.1 * ideal, "{paces:?}: {time} against {ideal}");
            assert!(assignments <= 20 * paces.len(), "{paces:?}: {assignments}");
        }
    }
}
