//! Quantising, filling and simulating time series.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulsefold_core::job::{Job, SPEED_OF_LIGHT, SearchRange, Shape};
use pulsefold_core::plan::Reduction;
use pulsefold_core::samples::SampleSource;

use super::fixtures::{Dice, Sigproc, floats, inf};
use super::{Folder, mean_and_deviation, samples, with_threads};
use crate::accelerations::accelerations;
use crate::simulate::{Pulsar, Simulation};
use crate::{Data, SAMPLE_LIMIT};

fn quantised(values: &[f32]) -> Vec<i32> {
    let (input, data) = Data::series_in_memory(&[values], 1e-3).unwrap();
    samples(&Job::new(input, Vec::new()), &data, 0)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_floats_keep_their_order_and_fill_half_the_range(values in prop::collection::vec(prop::num::f32::NORMAL | prop::num::f32::SUBNORMAL, 2..60)) {
        let integers = quantised(&values);
        let (low, high) = (*integers.iter().min().unwrap(), *integers.iter().max().unwrap());
        prop_assert!((SAMPLE_LIMIT / 2..=SAMPLE_LIMIT).contains(&high) && (low + high).abs() <= 1);
        for (x, q) in values.windows(2).zip(integers.windows(2)) {
            prop_assert!(q[0] == q[1] || (q[0] < q[1]) == (x[0] < x[1]));
        }
    }

    #[test]
    fn a_series_is_reduced_alike_as_it_is_read_and_afterwards(seed: u64, len in 200..80_000_usize, factor in prop_oneof![1..9_usize, 1..40_000_usize], has_holes: bool) {
        let mut dice = Dice(seed | 1);
        let mut values: Vec<f32> = (0..len).map(|_| dice.noise()).collect();
        if has_holes {
            values[seed as usize % len] = f32::NAN;
        }
        let (input, data) = Data::series_in_memory(&[&values], 1.0).unwrap();
        let job = Job::new(input, vec![SearchRange::new(4.0 * factor as f64, 1e6, 2, 2)]);
        let reduction = Reduction::new(&job.ranges, job.shape(0));
        let mut reduced = vec![0; reduction.shape.nsamples];
        data.read_reduced(&job, 0, reduction, &mut reduced).unwrap();
        let sum = |run: &[i32]| reduction.sample(run.iter().map(|&x| i64::from(x)).sum());
        prop_assert!(samples(&job, &data, 0).chunks_exact(reduction.factor).map(sum).eq(reduced));
    }

    #[test]
    fn accelerations_around_zero_hold_zero_and_cover_the_range(low in -500.0..-0.01_f64, high in 0.0..500.0_f64, seconds in 10.0..2000.0_f64) {
        let shape = Shape { nsamples: 1000, tsamp: seconds / 1000.0 };
        let grid = accelerations(Some(format!("{low}:{high}").parse().unwrap()), shape, 1e-3).unwrap();
        prop_assert!((0..grid.count).any(|index| grid.value(index).to_bits() == 0));
        prop_assert!(grid.step * seconds * seconds / (16.0 * SPEED_OF_LIGHT) <= 1.000_001e-3);
        prop_assert!((grid.first - low).abs() <= grid.step * 0.500_001);
        prop_assert!((grid.value(grid.count - 1) - high).abs() <= grid.step * 0.500_001);
    }
}

#[test]
fn neighbouring_floats_and_the_widest_range_are_told_apart() {
    let half = SAMPLE_LIMIT / 2;
    assert_eq!(quantised(&[1e5, 1e5_f32.next_up()]), [-half, half]);
    assert_eq!(quantised(&[0.0, f32::from_bits(1)]), [-half, half]);
    assert_eq!(
        quantised(&[f32::MIN, 0.0, f32::MAX]),
        [-SAMPLE_LIMIT, 0, SAMPLE_LIMIT]
    );
}

#[test]
fn holes_are_filled_from_the_level_on_either_side() {
    let mut values = [[-1.0; 50], [1.0; 50]].concat();
    values[49..52].copy_from_slice(&[f32::NAN, f32::INFINITY, f32::NEG_INFINITY]);
    (values[0], values[99]) = (f32::NAN, f32::NAN);
    let (integers, one) = (quantised(&values), SAMPLE_LIMIT / 2);
    assert_eq!(integers[48..53], [-one, -one / 2, 0, one / 2, one]);
    assert_eq!((integers[0], integers[99]), (-one, one));
}

#[test]
fn padding_is_filled_inside_and_cut_from_the_end() {
    let folder = Folder::new();
    let values = [[5.0; 100], [0.0; 100], [5.0; 100], [0.0; 100]].concat();
    folder.write("a.dat", floats(&values));
    let mut request = folder.request(&[]);
    request.files = vec![folder.write("a.inf", inf(400, 1e-3, &[(0, 99), (200, 298), (399, 399)]))];
    let (job, data) = folder.load(&request).unwrap();
    let integers = samples(&job, &data, 0);
    assert_eq!(integers.len(), 299);
    assert_eq!(integers[100..200], [integers[0]; 100]);
    assert_eq!(job.observation.source_name.as_deref(), Some("x=y"));
    assert_eq!(job.observation.position.unwrap().1, -0.5);
    assert_eq!(
        (job.observation.band, job.dm(0)),
        (Some((1200.0, 1264.0)), Some(10.0))
    );
}

#[test]
fn every_encoding_gives_the_same_integers_on_any_number_of_threads() {
    let (folder, mut dice) = (Folder::new(), Dice(1));
    let bytes: Vec<u8> = (0..700_001).map(|_| 100 + dice.below(60) as u8).collect();
    let header = || Sigproc::tim(1e-3);
    let files = [
        header().file(&floats(
            &bytes
                .iter()
                .map(|&x| f32::from(x) / 8.0 + 1e5)
                .collect::<Vec<_>>(),
        )),
        header().int("nbits", 8).file(&bytes),
        header()
            .int("nbits", 8)
            .raw("signed", &[255])
            .file(&bytes.iter().map(|x| x ^ 128).collect::<Vec<_>>()),
        header()
            .int("nbits", 16)
            .file(&bytes.iter().flat_map(|&x| [7, x]).collect::<Vec<_>>()),
    ];
    let expected: Vec<i32> = bytes
        .iter()
        .map(|&x| (2 * i32::from(x) - 259) << 17)
        .collect();
    for (threads, file) in (1..).zip(files) {
        let (job, data) = with_threads(threads, || folder.load(&folder.request(&[file])).unwrap());
        assert!(
            with_threads(threads, || samples(&job, &data, 0)) == expected,
            "encoding {threads}"
        );
    }
}

#[test]
fn a_rare_bright_pulse_in_bytes_marked_signed_does_not_wrap() {
    let (folder, mut dice) = (Folder::new(), Dice(6));
    let mut bytes: Vec<u8> = (0..400_000).map(|_| 40 + dice.below(40) as u8).collect();
    bytes[390_000] = 200;
    let file = Sigproc::tim(1e-3)
        .int("nbits", 8)
        .raw("signed", &[1])
        .file(&bytes);
    let (job, data) = folder.load(&folder.request(&[file])).unwrap();
    let integers = samples(&job, &data, 0);
    assert_eq!(integers.iter().max(), Some(&integers[390_000]));
}

#[test]
fn a_tasks_data_is_checked_against_its_hashes() {
    let (folder, mut dice) = (Folder::new(), Dice(2));
    let mut file = |dm| {
        Sigproc::tim(1e-3)
            .real("refdm", dm)
            .file(&floats(&[(); 999].map(|()| dice.noise())))
    };
    let request = folder.request(&[file(20.0), file(0.0), file(10.0)]);
    let (job, data) = folder.load(&request).unwrap();
    let path = folder.path("data");
    data.write_task(&job, 1..3, &path).unwrap();
    let part = pulsefold_core::WorkUnit::part(&job, 1..3).job;
    assert_eq!(
        samples(&part, &Data::open_task(&part, &path).unwrap(), 1),
        samples(&job, &data, 2)
    );

    let good = std::fs::read(&path).unwrap();
    let refusal = |bytes: &[u8]| {
        Data::open_task(&part, &folder.write("bad", bytes))
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(&good[..good.len() - 1]).contains("cut short"));
    for (at, cause) in [(14, "version"), (20, "hash"), (good.len() - 1, "hash")] {
        let mut bad = good.clone();
        bad[at] ^= 1;
        assert!(refusal(&bad).contains(cause), "{at}");
    }
    std::fs::write(&request.files[0], file(20.0)).unwrap();
    assert!(format!("{:#}", data.write_task(&job, 2..3, &path).unwrap_err()).contains("rewritten"));
}

#[test]
fn a_simulated_pulsar_has_the_snr_of_a_matched_filter() {
    let series = |snr| {
        let pulsars = vec![Pulsar {
            period: 0.1,
            snr,
            ..Pulsar::default()
        }];
        Simulation {
            nsamples: 100_000,
            pulsars,
            ..Simulation::default()
        }
        .series()
        .unwrap()
    };
    let noise = series(0.0);
    let (mean, deviation) = mean_and_deviation(&noise);
    assert!(
        mean.abs() < 0.01 && (deviation - 1.0).abs() < 0.01,
        "{mean} {deviation}"
    );
    let power: f32 = series(30.0)
        .iter()
        .zip(&noise)
        .map(|(x, noise)| (x - noise) * (x - noise))
        .sum();
    assert!((power.sqrt() - 30.0).abs() < 0.1, "{}", power.sqrt());
}

#[test]
fn a_receding_pulsar_slows_down() {
    let pulsar = Pulsar {
        period: 1.0,
        ducy: 0.01,
        snr: 1e7,
        acceleration: 1e5,
        ..Pulsar::default()
    };
    let simulation = Simulation {
        nsamples: 100_000,
        tsamp: 1e-3,
        pulsars: vec![pulsar],
        ..Simulation::default()
    };
    let series = simulation.series().unwrap();
    let rises: Vec<usize> = (1..series.len())
        .filter(|&i| series[i - 1] < 1e5 && series[i] >= 1e5)
        .collect();
    for pair in rises.windows(2) {
        let from_middle = (pair[0] + pair[1]) as f64 / 2e3 - 50.0;
        let expected = 1000.0 * (1.0 + 1e5 * from_middle / SPEED_OF_LIGHT);
        assert!(
            ((pair[1] - pair[0]) as f64 - expected).abs() < 1.5,
            "{pair:?}"
        );
    }
    assert!(rises.len() > 95);
}

#[test]
fn simulated_files_are_the_same_everywhere() {
    let folder = Folder::new();
    let simulation = Simulation {
        nsamples: 70_001,
        nchans: 8,
        birdies: vec![(50.0, 9.0)],
        ..Simulation::default()
    };
    let digest = |threads, name| {
        with_threads(threads, || simulation.write(&folder.path(name))).unwrap();
        blake3::hash(&std::fs::read(folder.path(name)).unwrap()).to_hex()[..16].to_owned()
    };
    for threads in [1, 3] {
        assert_eq!(
            [digest(threads, "a.tim"), digest(threads, "a.fil")],
            ["647f29783b3d66b4", "9939ad1a29aa6fa1"]
        );
    }
}

#[cfg(unix)]
#[test]
fn simulated_files_follow_links_to_nothing() {
    let folder = Folder::new();
    for name in ["a.tim", "a.inf", "a.dat"] {
        std::os::unix::fs::symlink(format!("real-{name}"), folder.path(name)).unwrap();
    }
    let simulation = Simulation {
        nsamples: 100,
        ..Simulation::default()
    };
    simulation.write(&folder.path("a.tim")).unwrap();
    simulation.write(&folder.path("a.inf")).unwrap();
    for name in ["a.tim", "a.inf", "a.dat"] {
        assert!(folder.path(name).is_symlink() && folder.path(&format!("real-{name}")).is_file());
    }
}
