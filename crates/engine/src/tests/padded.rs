//! The transforms of science 2, from the fewest bins and rows to the most.

use pulsefold_core::job::{Dereddening, FfaSearch};

use super::*;
use crate::known_answer::Case;

/// One transform of `bins` bins and `rows` rows before padding.
pub fn case(bins: usize, rows: usize) -> Case {
    let period_min = 1.07 * bins as f64;
    Case::new(&known_answer::Settings {
        science: Science::Two,
        nsamples: (period_min * (rows as f64 + 0.5)) as usize + 1,
        ffa: FfaSearch {
            period_min,
            period_max: period_min + 1.0,
            ducy_max: 0.3,
            ..SearchRange::new(1.0, 2.0, bins, bins).ffa
        },
        dereddening: Dereddening::default(),
        zap: false,
        bend: 1.5,
        seed: (bins + rows) as u32,
    })
}

/// Bins and rows that reach every layout: the fewest and most of each, both sides of each limit of
/// a layout, and one and two requantisers.
const EXTREMES: [(usize, usize); 17] = [
    (2, 2),
    (2, 186_000),
    (3, 2901),
    (13, 500),
    (14, 2900),
    (14, 3500),
    (33, 7),
    (33, 900),
    (79, 30),
    (80, 3000),
    (95, 57),
    (96, 113),
    (260, 1800),
    (1040, 29),
    (1040, 225),
    (2100, 15),
    (1 << 16, 3),
];

fn extremes() -> impl Iterator<Item = Case> {
    EXTREMES.into_iter().map(|(bins, rows)| case(bins, rows))
}

#[test]
fn each_vector_set_gives_the_reference_at_the_extremes() {
    for case in extremes() {
        let expected = case.answer(&mut Reference).unwrap();
        for isa in Isa::all() {
            let found = case.answer(&mut Cpu::new(isa, None, &|| ())).unwrap();
            assert!(found == expected, "{}: {:?}", isa.name, case.plan.shape);
        }
    }
}

#[test]
fn plain_kernels_give_the_reference_at_the_extremes() {
    check_variant(
        &variant("plain", 16, 64, 32),
        Settings::default(),
        extremes(),
    );
}

#[test]
#[ignore = "slow"]
fn slow_tiles_give_the_reference_at_the_extremes() {
    check_variant(
        &variant("tiles", 32, 256, 32),
        launches_of(Some(500)),
        extremes(),
    );
}

#[test]
#[ignore = "slow"]
fn slow_portable_tiles_give_the_reference_at_the_extremes() {
    check_variant(
        &variant("portable tiles", 16, 64, 32),
        Settings::default(),
        extremes(),
    );
}

#[test]
fn a_pulsar_too_bright_for_16_bits_is_scored_again() {
    // A narrow pulse spreads over so many harmonics that the cap on them takes little of it.
    let pulsars = vec![Pulsar {
        period: 0.25,
        ducy: 0.001,
        snr: 150.0,
        ..Pulsar::default()
    }];
    let simulation = Simulation {
        nsamples: 700_000,
        tsamp: 1e-3,
        pulsars,
        ..Simulation::default()
    };
    let (input, data) = Data::series_in_memory(&[&simulation.series().unwrap()], 1e-3).unwrap();
    let (job, data) = science_2((
        Job::new(input, vec![SearchRange::new(0.25, 0.251, 250, 251)]),
        data,
    ));
    let (job, threads) = (&CheckedJob::new(job).unwrap(), &Arc::new(pool(2)));
    let conditioned = conditioned_series(job, &data, 0).unwrap();
    let sum = |bin: usize| {
        conditioned[bin..]
            .iter()
            .step_by(250)
            .map(|&x| f64::from(x))
            .sum::<f64>()
    };
    let exact = (0..250).map(sum).fold(0.0, f64::max) / (2800.0_f64 * 249.0 / 250.0).sqrt();
    for backend in &Vec::from_iter(backends()) {
        let search = Search {
            backend,
            job,
            samples: &data,
            threads,
        };
        let found = search
            .trial(0)
            .unwrap()
            .peaks
            .iter()
            .map(|peak| peak.snr())
            .fold(0.0, f64::max);
        let scores = search.periodogram(0, 0).unwrap().scores;
        let clamped = pulsefold_core::result::snr_of(*scores.iter().max().unwrap());
        assert!(
            clamped < 0.97 * exact && (found / exact - 1.0).abs() < 0.002,
            "{clamped} {found} {exact}"
        );
    }
}

#[test]
#[ignore = "slow"]
fn slow_every_variant_of_the_device_gives_the_reference() {
    let Some(gpu) = open(Settings::default(), |_| ()) else {
        return;
    };
    let check = |variant: &Variant| {
        check_variant(variant, Settings::default(), extremes());
        let overrides = Overrides {
            variant: Some(variant.clone()),
            ..Overrides::default()
        };
        let backends = [
            Backend::OpenCl(gpu.clone(), overrides),
            Backend::Cpu(Isa::best()),
        ];
        for (mut job, data) in [series_job(), filterbank_job(), batch_job()].map(science_2) {
            for (accelerations, count) in [(1, 1), (1, 2), (1, 3), (3, 6), (3, 7)] {
                job.accelerations = Grid {
                    first: 0.0,
                    step: 4e4,
                    count: accelerations,
                };
                let [found, expected] = backends.each_ref().map(|backend| {
                    let trials = (0..count).map(|trial| (trial, TrialState::default()));
                    let collector = Collector::default();
                    run(
                        backend,
                        &job,
                        &data,
                        trials.collect(),
                        f64::INFINITY,
                        &collector,
                    )
                    .unwrap();
                    collector.into_results()
                });
                assert!(
                    found.len() == count && found == expected,
                    "{variant}, {count} trials"
                );
            }
        }
        println!("{}: {variant} agrees", gpu.info().name);
    };
    std::thread::scope(|scope| {
        for variant in Variant::tiers(gpu.info()).into_iter().flatten() {
            scope.spawn(move || check(&variant));
        }
    });
}
