//! How much work goes into one launch: plain arithmetic on measured times.

use serde::{Deserialize, Serialize};

use crate::info::Info;
use crate::settings::Settings;

/// The seconds of work that may be queued at once where a watchdog or a display may be present.
const WATCHED_BUDGET: f64 = 0.030;
/// The same where there is known to be neither.
const UNWATCHED_BUDGET: f64 = 0.200;
/// A launch may be this many times larger than the largest that was measured.
const GROWTH: f64 = 16.0;

/// The limit on the work that is queued at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub seconds: f64,
    /// Whether a launch that overruns could cause a driver reset or freeze the display.
    pub watched: bool,
}

impl Budget {
    /// The budget for a device. `display` tells whether a monitor may be attached to this computer.
    pub fn of(info: &Info, settings: &Settings, display: bool) -> Budget {
        let free = info.is_cpu || info.launch_timeout == Some(false) && !display;
        let given = settings.launch_ms.filter(|ms| *ms > 0.0).map(|ms| ms / 1e3);
        let free = free && settings.caution == 0;
        // Tasks that share a watched device queue behind each other, so they share its budget.
        let default = if free {
            UNWATCHED_BUDGET
        } else {
            WATCHED_BUDGET * settings.part()
        };
        let seconds = given.unwrap_or(default) / f64::from(1 << settings.caution.min(6));
        Budget {
            seconds,
            watched: !free || seconds < UNWATCHED_BUDGET / 2.0,
        }
    }

    /// The seconds that one launch should take: half the budget, so that one launch can wait in the
    /// queue while another runs.
    pub fn launch(self) -> f64 {
        self.seconds / 2.0
    }
}

/// What is known of one kernel's speed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    seconds_per_operation: f64,
    /// Operations in the largest launch that was measured.
    reach: f64,
    measured: bool,
}

impl Pace {
    /// The pace to assume before any measurement: one operation a cycle on each compute unit, with
    /// a first launch of 1 ms at that speed. Even a card a thousand times slower than it claims
    /// then stays within a 2 s watchdog.
    pub fn guess(info: &Info, settings: &Settings) -> Pace {
        let claimed = f64::from(info.compute_units) * f64::from(info.clock_mhz.clamp(100, 3000));
        let per_second = 1e6 * if settings.no_scaling { 100.0 } else { claimed };
        let first = 1e-3 / f64::from(1 << settings.caution.min(6));
        Pace {
            seconds_per_operation: 1.0 / per_second,
            reach: per_second * first / GROWTH,
            measured: false,
        }
    }

    /// The pace to start from, given this one from an earlier run, or `None` if its numbers make no
    /// sense. The card may be hotter or busier today, so the first launch is at most half of that
    /// run's largest.
    pub fn recalled(self) -> Option<Pace> {
        let sound = self.seconds_per_operation.is_normal() && self.seconds_per_operation > 0.0;
        let reach = self.reach / GROWTH / 2.0;
        (self.measured && sound && reach.is_normal() && reach > 0.0)
            .then_some(Pace { reach, ..self })
    }

    /// The expected time of a launch.
    pub fn seconds(self, operations: f64) -> f64 {
        operations * self.seconds_per_operation
    }

    /// Whether a launch is much larger than any that has been measured.
    pub fn is_beyond_reach(self, operations: f64) -> bool {
        !self.measured || operations > self.reach * 2.0
    }

    /// The most operations that the next launch may have.
    pub fn allowance(self, budget: Budget) -> f64 {
        (budget.launch() / self.seconds_per_operation).min(self.reach * GROWTH)
    }

    /// Updates the pace from a measured launch. A slower time is believed at once, since it could
    /// lead to a reset. A faster time is believed by steps.
    pub fn observe(&mut self, operations: f64, seconds: f64, budget: Budget) {
        let measured = seconds.max(1e-7) / operations.max(1.0);
        let known = &mut self.seconds_per_operation;
        if operations > self.reach || !self.measured {
            *known = measured.max(*known / GROWTH);
        } else if measured < *known {
            *known = measured.max(*known * 0.8);
        } else if operations > self.reach / 4.0 || seconds > budget.launch() / 2.0 {
            // Below these sizes a launch's time is mostly overhead, and says nothing of speed.
            *known = measured;
        }
        self.reach = if self.measured {
            self.reach.max(operations)
        } else {
            operations
        };
        self.measured = true;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const BUDGET: Budget = Budget {
        seconds: WATCHED_BUDGET,
        watched: true,
    };

    fn card(compute_units: u32) -> Info {
        Info {
            compute_units,
            clock_mhz: 1000,
            ..Info::default()
        }
    }

    /// The times of `count` launches, each as large as allowed, on a device of the given speed.
    fn run(pace: &mut Pace, per_second: f64, count: usize) -> Vec<f64> {
        let launch = |_| {
            let operations = pace.allowance(BUDGET);
            let seconds = 1e-5 + operations / per_second;
            pace.observe(operations, seconds, BUDGET);
            seconds
        };
        (0..count).map(launch).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_card_settles_on_the_target(compute_units in 1u32..150, exponent in -3.0..2.5f64) {
            let mut pace = Pace::guess(&card(compute_units), &Settings::default());
            let times = run(&mut pace, f64::from(compute_units) * 1e9 * 10f64.powf(exponent), 12);
            prop_assert!(times[0] < 1.1, "{times:?}");
            prop_assert!(times[1..].iter().all(|&t| t < BUDGET.launch() * 1.01), "{times:?}");
            prop_assert!(times[11] > BUDGET.launch() * 0.95, "{times:?}");
        }
    }

    #[test]
    fn one_stalled_launch_is_forgotten_and_tiny_ones_are_ignored() {
        let mut pace = Pace::guess(&card(8), &Settings::default());
        run(&mut pace, 1e11, 10);
        let settled = pace;
        pace.observe(100.0, 1e-5, BUDGET);
        assert_eq!(pace, settled);
        pace.observe(pace.allowance(BUDGET), 1.0, BUDGET);
        let times = run(&mut pace, 1e11, 25);
        assert!(
            times[0] < 1e-3 && times[24] > BUDGET.launch() * 0.95,
            "{times:?}"
        );
    }

    #[test]
    fn the_budget_is_long_only_where_no_watchdog_can_be() {
        let headless = Info {
            launch_timeout: Some(false),
            ..card(8)
        };
        let usual = Settings::default();
        let ms = |info, settings, display| Budget::of(info, settings, display).seconds * 1e3;
        let unknown = card(8);
        let shared = Settings {
            share: 0.5,
            ..Settings::default()
        };
        let cautious = Settings {
            caution: 1,
            ..Settings::default()
        };
        let forced = Settings {
            launch_ms: Some(30.0),
            ..Settings::default()
        };
        assert_eq!(ms(&headless, &usual, false), 200.0);
        assert_eq!(ms(&headless, &usual, true), 30.0);
        assert_eq!(ms(&unknown, &usual, false), 30.0);
        assert_eq!(ms(&unknown, &shared, false), 15.0);
        assert_eq!(ms(&headless, &cautious, false), 15.0);
        assert!(Budget::of(&headless, &forced, false).watched);
    }
}
