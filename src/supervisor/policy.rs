//! What to do when a device fails: plain data and pure functions.
//!
//! A driver reset can show as an error, a crash, a hang or a wrong answer, so all four count alike.

use serde::{Deserialize, Serialize};

/// A device is given up after this many failures with no progress between them.
pub const MAX_FAILURES: u32 = 10;

/// The most GPU failures that are risked in a minute. Windows stops the whole computer at the sixth
/// driver reset within a minute.
const FAILURES_PER_WINDOW: usize = 3;

/// How long to wait after a failure, and who does the waiting.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Seconds of the first temporary exit. Every other pause is in proportion to it.
    pub delay: f64,
    /// Whether a BOINC client is there to start the program again.
    pub can_postpone: bool,
}

/// What to do about one failure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Response {
    /// Start a new worker after this many seconds.
    Retry(f64),
    /// Leave, and have the client start the task again after this many seconds.
    Postpone(f64),
    GiveUp,
}

impl Policy {
    /// The response to failure number `failures` in a row, on a device or on the CPU engine.
    pub fn respond(&self, failures: u32, on_device: bool) -> Response {
        let failures_so_far = f64::from(failures);
        if failures >= MAX_FAILURES {
            Response::GiveUp
        } else if !on_device {
            Response::Retry(self.delay / 300.0 * (failures_so_far - 1.0))
        } else if self.can_postpone {
            Response::Postpone(self.delay * f64::from((1u32 << (failures - 1)).min(20)))
        } else {
            Response::Retry(self.delay / 15.0)
        }
    }

    /// Seconds to keep off every GPU, given how many seconds ago this computer's failures were.
    ///
    /// This counts the failures of all tasks. Pausing only the task that failed would not slow the
    /// resets, because the client starts the next task in its queue meanwhile.
    pub fn cooling_time(&self, mut ages: Vec<f64>) -> f64 {
        let window = 2.0 * self.delay;
        ages.sort_by(f64::total_cmp);
        let oldest_that_counts = ages.get(FAILURES_PER_WINDOW - 1);
        oldest_that_counts.map_or(0.0, |age| (window - age).clamp(0.0, window))
    }
}

/// How gently a device is driven after failures. Each level shortens its launches, and every second
/// level uses simpler kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Caution {
    pub level: u32,
    /// Seconds of faultless work towards the next lower level.
    credit: f64,
}

impl Caution {
    const SECONDS_PER_LEVEL: f64 = 3600.0;
    /// A run counts for at least this long, so that a device which only runs short searches recovers.
    const LEAST_CREDIT_PER_RUN: f64 = 300.0;

    pub fn after_failure(self) -> Caution {
        Caution {
            level: self.level.saturating_add(1).min(MAX_FAILURES),
            credit: 0.0,
        }
    }

    /// After a run that ended with `seconds` of faultless work.
    pub fn after_success(self, seconds: f64) -> Caution {
        let credit = self.credit + seconds.max(Self::LEAST_CREDIT_PER_RUN);
        if self.level > 0 && credit < Self::SECONDS_PER_LEVEL {
            return Caution { credit, ..self };
        }
        Caution {
            level: self.level.saturating_sub(1),
            credit: 0.0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STANDALONE: Policy = Policy {
        delay: 30.0,
        can_postpone: false,
    };

    #[test]
    fn temporary_exits_grow_from_30_seconds_until_the_tenth_failure() {
        let policy = Policy {
            can_postpone: true,
            ..STANDALONE
        };
        let responses: Vec<_> = (1..=10).map(|n| policy.respond(n, true)).collect();
        let delays = [30.0, 60.0, 120.0, 240.0, 480.0, 600.0, 600.0, 600.0, 600.0];
        assert_eq!(responses[..9], delays.map(Response::Postpone));
        assert_eq!(responses[9], Response::GiveUp);
        assert_eq!(policy.respond(1, false), Response::Retry(0.0));
    }

    #[test]
    fn an_endless_queue_of_failing_tasks_causes_three_resets_a_minute_at_most() {
        for seconds_to_fail in [0.01, 2.0, 7.0, 19.0] {
            let (mut now, mut resets) = (0.0, Vec::<f64>::new());
            for _ in 0..50 {
                now += STANDALONE.cooling_time(resets.iter().map(|then| now - then).collect());
                now += seconds_to_fail;
                resets.push(now);
            }
            assert!(resets.windows(4).all(|four| four[3] - four[0] > 60.0));
        }
    }

    #[test]
    fn a_clock_that_was_set_back_costs_one_window() {
        assert_eq!(STANDALONE.cooling_time(vec![-1e9; 5]), 60.0);
        assert_eq!(STANDALONE.cooling_time(vec![0.0, 0.0, 61.0]), 0.0);
    }

    #[test]
    fn caution_rises_at_once_and_falls_slowly() {
        let mut caution = Caution::default().after_failure().after_failure();
        assert_eq!(caution.after_success(1e6).level, 1);
        for _ in 0..11 {
            caution = caution.after_success(1.0);
            assert_eq!(caution.level, 2);
        }
        assert_eq!(caution.after_success(1.0).level, 1);
        assert_eq!(Caution::default().after_success(1.0), Caution::default());
    }
}
