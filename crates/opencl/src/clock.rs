//! Holding a device's profiling clock against the host's.
//!
//! OpenCL says that it counts nanoseconds. Apple silicon's counts ticks about 42 times as long, so
//! launches would seem short and would grow far past their budget.

use std::time::{Duration, Instant};

/// The shortest time over which the clocks are compared, and the time after which that starts anew.
const SHORTEST: Duration = Duration::from_millis(2);
const LONGEST: Duration = Duration::from_millis(500);
/// How far the clocks may disagree before the device's is corrected.
const TOLERANCE: f64 = 1.25;

/// The end of a command by both clocks. The host knows only that it lay between two of its looks.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub ticks: u64,
    pub after: Instant,
    pub before: Instant,
}

/// What is known of the length of a device's tick.
#[derive(Debug, Default)]
pub struct Clock {
    first: Option<Reading>,
    seconds_per_tick: Option<f64>,
}

impl Clock {
    /// Compares the time since an earlier reading on both clocks, if the host's is known well enough.
    pub fn note(&mut self, reading: Reading) {
        let first = self.first.get_or_insert(reading);
        let least = reading.after.saturating_duration_since(first.before);
        let most = reading.before.saturating_duration_since(first.after);
        let doubt = |one: &Reading| one.before.saturating_duration_since(one.after);
        if least < SHORTEST || most > least.mul_f64(TOLERANCE) {
            if doubt(first) > 2 * doubt(&reading) && doubt(first) > least / 8 {
                *first = reading;
            }
            return;
        }
        let ticks = reading.ticks.saturating_sub(first.ticks) as f64;
        let (least, most) = (least.as_secs_f64(), most.as_secs_f64());
        // A clock that seems fast may have jumped. To correct it would make launches seem short.
        if ticks * 1e-9 > most * TOLERANCE {
            *first = reading;
            return;
        }
        let is_true = ticks * 1e-9 >= least / TOLERANCE;
        self.seconds_per_tick = (ticks > 0.0).then(|| if is_true { 1e-9 } else { most / ticks });
        if least > LONGEST.as_secs_f64() {
            *first = reading;
        }
    }

    /// The seconds in `ticks`. `None` until the clocks have been compared, or if the device's
    /// stands still or always runs fast.
    pub fn seconds(&self, ticks: u64) -> Option<f64> {
        self.seconds_per_tick.map(|tick| tick * ticks as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A millisecond by a clock with ticks of `tick` ns. The first command is seen very late.
    fn millisecond(tick: f64) -> Option<f64> {
        let (start, mut clock) = (Instant::now(), Clock::default());
        let at = |micros: u64| start + Duration::from_micros(micros);
        for (after, end) in (1..20).map(|n| {
            (
                if n == 1 { 0 } else { 1_000_000 + 300 * n },
                1_000_050 + 300 * n,
            )
        }) {
            assert!(after > 1_002_000 || clock.seconds(1).is_none());
            clock.note(Reading {
                ticks: (end as f64 * 1e3 / tick) as u64,
                after: at(after),
                before: at(end + 50),
            });
        }
        clock.seconds((1e6 / tick) as u64)
    }

    #[test]
    fn a_true_clock_is_believed_and_a_slow_one_is_corrected() {
        assert_eq!(millisecond(1.0), Some(1e-9 * 1e6));
        for tick in [125.0 / 3.0, 1000.0] {
            let seconds = millisecond(tick).unwrap();
            assert!((1e-3..1.1e-3).contains(&seconds), "{tick}: {seconds}");
        }
        assert_eq!(millisecond(f64::INFINITY), None);
        assert_eq!(millisecond(0.1), None);
    }

    #[test]
    fn a_jump_forward_changes_nothing() {
        let (start, mut clock) = (Instant::now(), Clock::default());
        for millis in 0..40 {
            let at = start + Duration::from_millis(millis);
            clock.note(Reading {
                ticks: (millis + if millis < 20 { 0 } else { 3_600_000 }) * 1_000_000,
                after: at,
                before: at,
            });
            assert_eq!(clock.seconds(1), (millis >= 2).then_some(1e-9));
        }
    }
}
