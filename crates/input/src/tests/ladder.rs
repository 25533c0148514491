//! Science 2's periods, for any sampling, length and flags.

use proptest::option::weighted;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulsefold_core::job::{Encoding, FfaSearch, Input, Job, Series, Shape};
use pulsefold_core::{CheckedJob, Science};

use crate::{Flags, ladder};

/// The ranges of the job that `flags` give for a series of `shape`.
fn ranges(flags: Flags, shape: Shape) -> Result<Vec<FfaSearch>, String> {
    let job = || {
        let ranges = ladder::ranges(&flags, shape.tsamp, shape.duration())?;
        let input = Input::Series(vec![Series::unread(None, shape, Encoding::F32)]);
        CheckedJob::new(Job {
            science: Science::Two,
            ..Job::new(input, ranges)
        })
    };
    let job = job().map_err(|error| format!("{error:#}"))?;
    Ok(job.ranges.iter().map(|range| range.ffa).collect())
}

/// The start and the fewest bins of each range, and the end of the last.
fn rungs(flags: Flags, nsamples: usize, tsamp: f64) -> (Vec<(f64, usize)>, f64) {
    let ranges = ranges(flags, Shape { nsamples, tsamp }).unwrap();
    let starts = ranges.iter().map(|ffa| (ffa.period_min, ffa.bins_min));
    (starts.collect(), ranges.last().unwrap().period_max)
}

fn between(period_min: Option<f64>, period_max: Option<f64>) -> Flags {
    Flags {
        period_min,
        period_max,
        ..Flags::default()
    }
}

#[test]
fn the_default_runs_from_a_tenth_of_a_second_to_a_fifth_of_the_data() {
    let survey = vec![(0.1, 120), (0.4, 240), (1.6, 480), (6.4, 960)];
    assert_eq!(rungs(Flags::default(), 1 << 23, 64e-6), (survey, 107.0));
    let held = vec![(0.1, 50), (0.2, 100), (0.4, 200), (1.6, 480), (6.4, 960)];
    assert_eq!(rungs(Flags::default(), 1 << 16, 2e-3), (held, 26.2));
    let coarse = vec![(2.0, 4), (4.0, 8), (8.0, 16)];
    assert_eq!(rungs(Flags::default(), 160, 0.5), (coarse, 16.0));
}

#[test]
fn pmin_and_pmax_move_the_ends_and_leave_the_bins() {
    let survey = |flags| rungs(flags, 1 << 23, 64e-6);
    let longer = vec![(0.01, 30), (0.025, 60), (0.1, 120), (0.4, 240)];
    assert_eq!(survey(between(Some(0.01), Some(1.0))), (longer, 1.0));
    let shorter = vec![(3.0, 480), (6.4, 960)];
    assert_eq!(survey(between(Some(3.0), None)), (shorter, 107.0));
    let fast = vec![(0.002, 30)];
    assert_eq!(survey(between(None, Some(0.02))), (fast, 0.02));
}

#[test]
fn bmin_gives_one_range_and_bmax_ends_the_climb() {
    let survey = |bins_min, bins_max| {
        let flags = Flags {
            bins_min,
            bins_max,
            ..Flags::default()
        };
        rungs(flags, 1 << 23, 64e-6).0
    };
    assert_eq!(survey(Some(64), None), [(0.1, 64)]);
    assert_eq!(survey(None, Some(260)), [(0.1, 120), (0.4, 240)]);
}

fn log_uniform(low: f64, high: f64) -> impl Strategy<Value = f64> {
    (libm::log(low)..libm::log(high)).prop_map(libm::exp)
}

fn any_shape(samples: (f64, f64)) -> impl Strategy<Value = Shape> {
    let shape = |(nsamples, tsamp): (f64, f64)| Shape {
        nsamples: nsamples as usize,
        tsamp,
    };
    (log_uniform(samples.0, samples.1), log_uniform(1e-6, 30.0)).prop_map(shape)
}

fn any_flags() -> impl Strategy<Value = Flags> {
    let period = || {
        weighted(
            0.5,
            prop_oneof![9 => log_uniform(1e-4, 1e5), 1 => -1.0..1e-9],
        )
    };
    let bins = || weighted(0.25, log_uniform(1.0, 3000.0).prop_map(|x| x as usize));
    (period(), period(), bins(), bins()).prop_map(|(low, high, bins_min, bins_max)| Flags {
        bins_min,
        bins_max,
        ..between(low, high)
    })
}

#[track_caller]
fn assert_is_a_ladder(ranges: &[FfaSearch]) {
    assert!((1..=20).contains(&ranges.len()), "{ranges:?}");
    for pair in ranges.windows(2) {
        assert_eq!(pair[0].period_max, pair[1].period_min);
        assert!(pair[0].bins_min <= pair[1].bins_min, "{pair:?}");
        assert!(pair[0].bins_max <= pair[1].bins_max, "{pair:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_series_of_ten_samples_or_more_can_be_searched(shape in any_shape((10.0, 1e8))) {
        let ranges = ranges(Flags::default(), shape).unwrap();
        assert_is_a_ladder(&ranges);
        let (low, high) = (ranges[0].period_min, ranges.last().unwrap().period_max);
        assert!(low <= (4.05 * shape.tsamp).max(0.1), "{ranges:?}");
        assert!((0.198..=0.5).contains(&(high / shape.duration())), "{ranges:?}");
    }

    #[test]
    fn flags_are_obeyed_or_refused_by_name(shape in any_shape((2.0, 1e7)), flags in any_flags()) {
        match ranges(flags, shape) {
            Ok(ranges) => {
                assert_is_a_ladder(&ranges);
                let (first, last) = (ranges[0], ranges[ranges.len() - 1]);
                assert!(flags.period_min.is_none_or(|low| low == first.period_min));
                assert!(flags.period_max.is_none_or(|high| high == last.period_max));
                assert!(flags.bins_min.is_none_or(|bins| bins == first.bins_min && first == last));
                assert!(flags.bins_max.is_none_or(|bins| bins >= last.bins_max));
            }
            Err(error) => {
                let causes = ["Pmin", "Pmax", "bmin", "bmax", "too short", "too large"];
                assert!(causes.iter().any(|cause| error.contains(cause)), "{error}");
                // Periods that the data can hold are never refused, unless bins are given too.
                let fits = |low: f64| (2.0 * shape.tsamp..shape.duration() / 4.0).contains(&low);
                let is_sound = flags.period_min.is_some_and(fits)
                    && (flags.period_max.is_none() || flags.period_max > flags.period_min)
                    && flags.bins_min.or(flags.bins_max).is_none();
                assert!(!is_sound, "{error}");
            }
        }
    }
}
