use proptest::prelude::*;

use super::*;
use crate::job::{Encoding, Filterbank, Grid, Input, Job, SearchRange, Series, Shape, ZapBand};
use crate::plan::Significance;
use crate::science::Science;

fn shape(nsamples: usize, tsamp: f64) -> Shape {
    Shape { nsamples, tsamp }
}

fn survey() -> Vec<SearchRange> {
    vec![
        SearchRange::new(0.2, 0.5, 240, 260),
        SearchRange::new(0.5, 2.0, 480, 520),
        SearchRange::new(2.0, 120.0, 960, 1040),
    ]
}

fn job(input: Input) -> Job {
    Job {
        science: Science::Two,
        ..Job::new(input, survey())
    }
}

fn series_at(dms: &[f64]) -> Job {
    let one = |&dm| Series::unread(Some(dm), shape(1 << 20, 5e-4), Encoding::F32);
    job(Input::Series(dms.iter().map(one).collect()))
}

/// The largest magnitude in the middle half of `samples` once its ramp is out, in its own units.
fn left_by_ramp(samples: &[i32]) -> i32 {
    let range = SearchRange::new(2.0, 4.0, 2, 2);
    let reduction = Reduction::new(&[range], shape(samples.len(), 1.0));
    let extents: Vec<Extent> = samples.chunks(reduction.block).map(Extent::of).collect();
    let ramp = reduction.ramp(&extents);
    let middle = samples.len() / 4..3 * samples.len() / 4;
    let left = middle.map(|index| ramp.remove(samples[index], index).abs() >> ramp.shift);
    left.max().unwrap()
}

#[test]
fn a_series_is_reduced_to_two_samples_in_the_shortest_bin() {
    let reduction = Reduction::new(&survey(), shape(1 << 23, 64e-6));
    assert_eq!((reduction.factor, reduction.shape.nsamples), (6, 1_398_101));
    assert_eq!(Reduction::new(&survey(), reduction.shape).factor, 1);
}

#[test]
fn the_ramp_takes_out_a_slope_and_ignores_a_pulse_at_an_end() {
    let mut samples: Vec<i32> = (0..10_007).map(|index| 300 * index - 1_000_000).collect();
    assert!(left_by_ramp(&samples) <= 300);
    samples.fill(5);
    samples[..30].fill(1_000_000);
    assert_eq!(left_by_ramp(&samples), 0);
}

#[test]
fn a_zapped_band_and_bin_0_are_removed_and_nothing_else() {
    let band = |low, high| ZapBand { low, high };
    let bands = [
        band(50.0, 50.0),
        band(1.0, 2.0),
        band(1.5, 2.5),
        band(900.0, 1e6),
    ];
    let range = SearchRange::new(0.01, 0.1, 10, 12);
    let plan = Whitening::new(
        &Job {
            ranges: vec![range],
            zap: bands.into(),
            ..series_at(&[0.0])
        },
        shape(8000, 1.0 / 1024.0),
    );
    let flat = vec![Level::of(&[[3000, 4000]]); Spectrum::slots(plan.points)];
    let gains = Filter::new(&plan, Spectrum(&flat), Lines::Capped).gains;
    let is_removed =
        |&bin: &usize| gains[Spectrum::slot_of(bin)].apply([3000, 4000], bin) == [0, 0];
    let expected = [0..=0, 8..=20, 399..=401].into_iter().flatten();
    assert!((0..plan.points).filter(is_removed).eq(expected));
}

#[test]
fn the_whole_beam_has_a_threshold_near_7_4() {
    let beam = job(Input::Filterbank(Filterbank {
        freqs: vec![1582.0, 1182.0],
        tsamp: 384e-6,
        nsamples: 1_398_101,
        nbits: 8,
        hash: [0; 32],
        cleaning: None,
        dms: (0..1275).map(|step| f64::from(step) / 1.274).collect(),
        series_len: 1_394_000,
        stretches: Vec::new(),
    }));
    let significance = Significance::new(&beam);
    let threshold = significance.threshold(0.1);
    assert!((7.35..7.5).contains(&threshold), "{threshold}");
    assert!((significance.false_alarms(threshold) / 0.1 - 1.0).abs() < 1e-3);
}

#[test]
fn trials_count_by_how_far_apart_they_are() {
    let alarms = |job: &Job| Significance::new(job).false_alarms(7.0);
    let lone = alarms(&series_at(&[0.0]));
    let mut three = series_at(&[0.0, 1e-4, 2e-4]);
    assert!(
        (alarms(&three) / lone - 3.0).abs() < 1e-9,
        "the band is not known"
    );
    three.observation.band = Some((1200.0, 1500.0));
    assert!((1.0..1.01).contains(&(alarms(&three) / lone)));
    for (step, least, most) in [(1e-3, 1.0, 1.01), (1e5, 4.9, 5.0)] {
        let mut job = series_at(&[0.0]);
        job.accelerations = Grid {
            first: 0.0,
            step,
            count: 5,
        };
        assert!((least..most).contains(&(alarms(&job) / lone)), "{step}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_level_gives_the_power_within_a_500th(re in 1..1 << 30, im in -1 << 30..1 << 30, down in 0..25) {
        let bin = [(re >> down) + 32, im >> down];
        let power = bin.map(|part| f64::from(part) * f64::from(part)).iter().sum::<f64>();
        let level = Level::of(&[bin, [0, 0]]);
        prop_assert!((f64::from(level.highest()) / power - 1.0).abs() < 0.002);
        prop_assert!((f64::from(level.mean()) / power - 0.5).abs() < 0.002);
    }

    /// A faulty device may hand the host anything.
    #[test]
    fn any_summary_gives_a_ramp_and_a_filter(
        nsamples in 2..5000_usize,
        words in prop::collection::vec(any::<u32>(), 1..40),
    ) {
        let ranges = vec![SearchRange::new(20.0, 40.0, 10, 12)];
        let plan = Whitening::new(&Job { ranges, ..series_at(&[0.0]) }, shape(nsamples, 1.0));
        let mut words = words.into_iter().cycle();
        let mut next = || words.next().unwrap() as i32;
        let extents: Vec<Extent> = (0..plan.reduction.blocks())
            .map(|_| Extent { sum: i64::from(next()) << 32, low: next(), high: next() })
            .collect();
        prop_assert!(plan.reduction.ramp(&extents).shift <= 29);
        let levels: Vec<i32> = (0..Spectrum::slots(plan.points)).map(|_| next()).collect();
        let filter = Filter::new(&plan, Spectrum(bytemuck::cast_slice(&levels)), Lines::Capped);
        prop_assert_eq!(filter.gains.len(), levels.len());
        prop_assert!(filter.gains.iter().all(|gain| gain.apply([0, 0], 0) == [0, 0]));
    }
}
