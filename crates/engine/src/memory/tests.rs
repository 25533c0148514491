//! The forecast against the peaks that `benches/memory.py` measured.

use pulsefold_core::Science;
use pulsefold_core::job::{Encoding, Filterbank, Input, Job, SearchRange, Series, Shape, ZapBand};
use pulsefold_core::plan::RangePlan;

use super::{MIB, Usage, host_memory};

const BEAM: usize = 1 << 23;
const TSAMP: f64 = 64e-6;
const TASK: Usage = Usage {
    threads: 4,
    gpus: 0,
    periodogram: false,
    sifting: false,
    flood: false,
    preparing: 0,
};
const SEARCH: Usage = Usage {
    sifting: true,
    ..TASK
};
const WIDE_SEARCH: Usage = Usage {
    threads: 16,
    ..SEARCH
};

fn series(count: usize, nsamples: usize) -> Input {
    let shape = Shape {
        nsamples,
        tsamp: TSAMP,
    };
    Input::Series(vec![Series::unread(None, shape, Encoding::U8); count])
}

fn filterbank() -> Input {
    Input::Filterbank(Filterbank {
        freqs: (0..128).map(|i| 1500.0 - 2.0 * f64::from(i)).collect(),
        tsamp: TSAMP,
        nsamples: BEAM,
        nbits: 8,
        hash: [0; 32],
        cleaning: None,
        dms: (0..40).map(f64::from).collect(),
        series_len: BEAM - 500,
        stretches: Vec::new(),
    })
}

/// The ranges of `benches/survey.yml`.
fn survey(input: Input) -> Job {
    let range = |(shortest, longest, bins): (f64, f64, usize)| {
        let mut range = SearchRange::new(shortest, longest, bins, bins * 13 / 12);
        range.ffa.ducy_max = 0.2;
        range.peaks.smin = 6.0;
        range
    };
    let ranges = [(0.2, 0.5, 240), (0.5, 2.0, 480), (2.0, 120.0, 960)];
    Job::new(input, ranges.map(range).into())
}

fn zapped(mut job: Job) -> Job {
    job.zap.push(ZapBand {
        low: 49.95,
        high: 50.05,
    });
    job
}

/// A search of `count` series over a factor of ten in period.
fn decade(count: usize, shortest: f64, bins: (usize, usize), smin: f64) -> Job {
    let mut range = SearchRange::new(shortest, 10.0 * shortest, bins.0, bins.1);
    range.peaks.smin = smin;
    Job::new(series(count, BEAM), vec![range])
}

/// Asserts that the forecast is at least the peak in MiB that was measured on each engine, and less
/// than three times that, since it allows for every audit and checkpoint falling at the worst moment.
/// The GPU was an H100 or an H200, whichever gave more, with an empty kernel cache.
#[track_caller]
fn assert_covers(job: &Job, usage: Usage, on_cpu: Option<u64>, on_gpu: Option<u64>) {
    for (gpus, peak) in [(0, on_cpu), (1, on_gpu)] {
        let forecast = host_memory(job, Usage { gpus, ..usage }) / MIB;
        if let Some(peak) = peak {
            assert!(
                (peak..3 * peak).contains(&forecast),
                "with {gpus} GPUs the forecast is {forecast} MiB, and the peak was {peak} MiB"
            );
        }
    }
}

#[test]
fn long_series_are_covered_on_both_engines() {
    let long = |count| survey(series(count, 10 * BEAM));
    // The peak depends on how the audits overlap. This is the highest seen, on an H100.
    assert_covers(&long(20), TASK, None, Some(2366));
    assert_covers(&long(2), TASK, Some(876), Some(1819));
    assert_covers(&zapped(long(4)), TASK, None, Some(3433));
    assert_covers(&zapped(long(1)), SEARCH, Some(1883), Some(2605));
}

#[test]
fn ordinary_searches_are_covered_on_both_engines() {
    let beam = |count| survey(series(count, BEAM));
    assert_covers(&beam(1), TASK, Some(139), Some(314));
    assert_covers(&beam(20), TASK, Some(472), Some(488));
    assert_covers(&zapped(beam(20)), TASK, Some(717), Some(596));
    assert_covers(&beam(20), WIDE_SEARCH, Some(598), Some(508));
    let short = Job::new(
        series(200, BEAM / 32),
        vec![SearchRange::new(0.1, 2.0, 240, 260)],
    );
    assert_covers(&short, TASK, Some(50), Some(283));
    assert_covers(&survey(filterbank()), TASK, Some(1031), Some(483));
    assert_covers(&survey(filterbank()), WIDE_SEARCH, Some(1109), Some(523));
}

#[test]
fn science_2_is_covered_on_both_engines() {
    let job = |input| Job {
        science: Science::Two,
        max_peaks: Science::Two.default_max_peaks(),
        ..survey(input)
    };
    assert_covers(&job(series(20, 10 * BEAM)), TASK, None, Some(1299));
    assert_covers(&job(series(2, 10 * BEAM)), TASK, Some(873), Some(910));
    assert_covers(
        &zapped(job(series(1, 10 * BEAM))),
        SEARCH,
        Some(1052),
        Some(1030),
    );
    assert_covers(&job(series(1, BEAM)), TASK, Some(90), Some(312));
    assert_covers(&job(series(20, BEAM)), TASK, Some(238), Some(440));
    assert_covers(&job(series(20, BEAM)), WIDE_SEARCH, Some(786), Some(472));
    assert_covers(&job(filterbank()), TASK, Some(461), Some(508));
    assert_covers(&job(filterbank()), WIDE_SEARCH, Some(1427), Some(576));
}

/// A forecast that is too high costs threads, or gets the search refused.
#[test]
fn ordinary_searches_on_the_cpu_are_forecast_within_a_fifth() {
    for (input, peak) in [(series(20, BEAM), 598), (filterbank(), 1109)] {
        assert!(host_memory(&survey(input), WIDE_SEARCH) / MIB < peak + peak / 5);
    }
    // Noise has so few peaks that their number hardly adds to a long job.
    let [few, many] = [200, 2000].map(|count| host_memory(&survey(series(count, BEAM)), TASK));
    assert!(many < few + 8 * MIB);
}

#[test]
fn a_periodogram_is_covered() {
    let job = decade(1, 0.005, (60, 66), 7.0);
    assert_covers(&job, SEARCH, Some(317), Some(315));
    assert_covers(
        &job,
        Usage {
            periodogram: true,
            ..SEARCH
        },
        Some(621),
        Some(623),
    );
}

#[test]
fn a_low_smin_is_covered() {
    let job = |smin| decade(8, 0.2, (240, 260), smin);
    assert_covers(&job(4.0), SEARCH, Some(499), Some(558));
    assert_covers(&job(3.0), SEARCH, Some(613), Some(701));
    // These two peaks came while checkpoints were written.
    assert_covers(&job(1.0), SEARCH, Some(1993), Some(2162));
    assert_covers(
        &decade(4, 0.005, (60, 66), 3.0),
        SEARCH,
        Some(993),
        Some(973),
    );
}

#[test]
fn trials_that_keep_all_the_peaks_they_may_are_covered() {
    let job = |count| {
        let mut range = SearchRange::new(0.02, 0.2, 240, 260);
        (range.ffa.ducy_max, range.peaks.smin, range.peaks.nstd) = (0.2, 3.0, 1.0);
        Job::new(series(count, BEAM / 32), vec![range])
    };
    assert_covers(&job(200), TASK, Some(179), Some(1035));
    assert_covers(&job(100), SEARCH, Some(182), None);
}

#[test]
fn each_gpu_has_a_worker_of_its_own() {
    let job = survey(series(200, BEAM));
    let [one, two] = [1, 2].map(|gpus| host_memory(&job, Usage { gpus, ..TASK }));
    assert!(two - one > 400 * MIB);
}

#[test]
fn a_thread_has_room_for_every_transform() {
    let shape = Shape {
        nsamples: 1 << 25,
        tsamp: TSAMP,
    };
    // The most room is needed just past the fewest bins, where a row takes another cache line.
    for (fewest, most) in [(8, 16), (120, 260)] {
        let period = TSAMP * fewest as f64;
        let range = SearchRange::new(period, 2.5 * period, fewest, most);
        let plan = RangePlan::new(&range, shape);
        let job = Job::new(series(1, shape.nsamples), vec![range]);
        let [one, two] = [1, 2].map(|threads| host_memory(&job, Usage { threads, ..TASK }));
        for t in &plan.transforms {
            assert!(two - one >= 4 * pulsefold_kernels::room(t.bins, t.rows, &plan.widths) as u64);
        }
    }
}
