//! Every engine gives the reference's integers, however its work is cut up.

mod oclgrind;
mod padded;
mod pulses;
mod templates;
mod whitening;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use proptest::prelude::*;
use pulsefold_core::job::{DmStretch, Grid, Input, Job, SearchRange, ZapBand};
use pulsefold_core::result::TrialResult;
use pulsefold_core::{CheckedJob, Science};
use pulsefold_input::Data;
use pulsefold_input::simulate::{Pulsar, Random, Simulation};
use pulsefold_opencl::{Gpu, Info, Settings};
use pulsefold_support::cancel::Cancelled;

use super::cpu::Cpu;
use super::observer::Collector;
use super::opencl::{Demands, Session};
use super::reference::Reference;
use super::self_test::{agrees, dedisperses, random_case};
use super::*;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: prop::test_runner::RngSeed::Fixed(2),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..ProptestConfig::default()
    }
}

fn bins() -> impl Strategy<Value = (usize, usize)> {
    let fewest = prop_oneof![2..20_usize, 20..140_usize, 120..600_usize];
    (fewest, 0..12_usize).prop_map(|(fewest, more)| (fewest, fewest + more))
}

fn pool(threads: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new()
        .num_threads(threads)
        .build()
        .unwrap()
}

fn run(
    backend: &Backend,
    job: &Job,
    data: &Data,
    trials: Vec<(usize, TrialState)>,
    seconds: f64,
    observer: &dyn Observer,
) -> Result<Timings> {
    let (job, threads) = (
        &CheckedJob::new(job.clone())?,
        &Arc::new(pool(rayon::current_num_threads())),
    );
    Search {
        backend,
        job,
        samples: data,
        threads,
    }
    .run(trials, seconds, observer)
}

fn run_trial(job: &Job, data: &Data, trial: usize) -> Result<TrialResult> {
    let (job, threads) = (&CheckedJob::new(job.clone())?, &Arc::new(pool(2)));
    Search {
        backend: &Backend::Cpu(Isa::best()),
        job,
        samples: data,
        threads,
    }
    .trial(trial)
}

/// The first GPU, or else the first device.
fn open(settings: Settings, limit: impl FnOnce(&mut Info)) -> Option<Arc<Gpu>> {
    let inventory = pulsefold_opencl::discover_in_this_process();
    let devices = inventory.devices();
    let card = (devices.iter()).find(|device| !device.info.is_cpu && !device.info.is_accelerator);
    let Some(device) = card.or(devices.first()) else {
        assert!(
            std::env::var_os("CI").is_none(),
            "CI lacks an OpenCL device"
        );
        let skipped = b"SKIPPED a test: needs an OpenCL device\n";
        let _ = std::io::Write::write_all(&mut std::io::stderr(), skipped);
        return None;
    };
    Some(Arc::new(
        Gpu::open_limited(&device.id, settings, limit).unwrap(),
    ))
}

fn launches_of(periods: Option<u32>) -> Settings {
    Settings {
        launch_cap: periods,
        fetch_launch_cap: periods,
        ..Settings::default()
    }
}

/// The variant called `name`, as a GPU with these limits would have it.
fn variant(name: &str, kib: u64, items: usize, wave: u32) -> Variant {
    let info = Info {
        local_memory: kib << 10,
        max_work_group: items,
        wave_width: wave,
        ..Info::default()
    };
    let found = Variant::tiers(&info)
        .into_iter()
        .flatten()
        .find(|variant| variant.name == name);
    found.unwrap()
}

/// Runs cases on a device that is held to the local memory that the variant was made for.
fn check_variant(
    variant: &Variant,
    settings: Settings,
    cases: impl IntoIterator<Item = known_answer::Case>,
) {
    let limit = |info: &mut Info| info.local_memory = variant.local as u64 + 256;
    let Some(gpu) = open(settings, limit) else {
        return;
    };
    let session = Session::new(&gpu, &Arc::new(pool(2)), &|| ()).with(variant);
    for case in cases {
        let device = session.device_for(&case.plan);
        agrees(&mut session.engine(&device, true).unwrap(), &case).unwrap();
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn each_vector_set_gives_the_reference(bins in bins(), seed: u64, threads in 1..6_usize) {
        let (case, threads) = (random_case(bins, 60_000, seed), Arc::new(pool(threads)));
        let expected = case.answer(&mut Reference).unwrap();
        for isa in Isa::all() {
            let found = case.answer(&mut Cpu::new(isa, Some(threads.clone()), &|| ())).unwrap();
            prop_assert!(found == expected, "{}", isa.name);
        }
    }
}

#[test]
fn plain_kernels_give_the_reference_in_launches_of_any_size() {
    let mut random = Random::new(3, 0);
    for periods in [None, Some(1), Some(37), Some(1000)] {
        let cases = (0..10).map(|seed| {
            let fewest = [2, 13, 100][seed % 3] + random.bits() as usize % [1, 8, 400][seed % 3];
            random_case((fewest, fewest + seed % 4), 30_000, random.bits())
        });
        check_variant(&variant("plain", 16, 64, 32), launches_of(periods), cases);
    }
}

fn tile_cases(bins: (usize, usize), samples: usize) -> impl Iterator<Item = known_answer::Case> {
    (0..8).map(move |seed| random_case(bins, samples, seed))
}

#[test]
fn tiles_for_16_kib_and_64_work_items_give_the_reference() {
    let cases = tile_cases((20, 22), 50_000).chain(tile_cases((240, 260), 100_000));
    check_variant(
        &variant("portable tiles", 16, 64, 32),
        launches_of(Some(100)),
        cases,
    );
}

#[test]
fn tiles_for_32_kib_and_waves_of_64_give_the_reference() {
    let cases = tile_cases((240, 260), 600_000);
    check_variant(&variant("tiles", 32, 256, 64), Settings::default(), cases);
}

#[test]
fn deep_tiles_for_48_kib_give_the_reference() {
    let cases = tile_cases((32, 36), 200_000);
    check_variant(
        &variant("deep tiles", 48, 1024, 32),
        Settings::default(),
        cases,
    );
}

#[test]
fn dedispersion_gives_the_reference() {
    for isa in Isa::all() {
        dedisperses(&mut Cpu::new(isa, None, &|| ())).unwrap();
    }
    let Some(gpu) = open(Settings::default(), |_| ()) else {
        return;
    };
    let session =
        Session::new(&gpu, &Arc::new(pool(2)), &|| ()).with(&variant("plain", 16, 64, 32));
    let device = session.device_for(&random_case((4, 4), 100, 0).plan);
    dedisperses(&mut session.engine(&device, false).unwrap()).unwrap();
}

/// Two ranges, a bright pulsar, a birdie and accelerations, on three series.
fn series_job() -> (Job, Data) {
    let simulate = |seed| {
        let pulsars = vec![Pulsar {
            period: 0.0713,
            snr: 40.0,
            ..Pulsar::default()
        }];
        let birdies = vec![(50.0, 30.0)];
        Simulation {
            nsamples: 20_011,
            tsamp: 1e-3,
            seed,
            pulsars,
            birdies,
            ..Simulation::default()
        }
        .series()
        .unwrap()
    };
    let series = [simulate(1), simulate(2), simulate(3)];
    let (input, data) = Data::series_in_memory(&series.each_ref().map(|s| &s[..]), 1e-3).unwrap();
    let mut job = Job::new(
        input,
        vec![
            SearchRange::new(0.03, 0.1, 24, 27),
            SearchRange::new(0.1, 0.4, 50, 52),
        ],
    );
    job.accelerations = Grid {
        first: -9000.0,
        step: 9000.0,
        count: 2,
    };
    job.zap = vec![ZapBand {
        low: 49.8,
        high: 50.2,
    }];
    (job, data)
}

/// Long enough for several blocks, and with more DMs than a DM group holds.
fn filterbank_job() -> (Job, Data) {
    let mut random = Random::new(5, 0);
    let samples = (0..37 * 40_000).map(|_| random.bits() as u8).collect();
    let freqs = (0..37)
        .map(|channel| 400.0 - 2.0 * f64::from(channel))
        .collect();
    let dms = (0..35).map(|step| 2.5 * f64::from(step)).collect();
    let (input, data) = Data::filterbank_in_memory(freqs, 1e-3, samples, dms).unwrap();
    (
        Job::new(input, vec![SearchRange::new(0.2, 0.22, 24, 25)]),
        data,
    )
}

/// Enough short series for batches, each with peaks, at two accelerations.
fn batch_job() -> (Job, Data) {
    let pulsars = vec![Pulsar {
        period: 0.0713,
        snr: 60.0,
        ..Pulsar::default()
    }];
    let long = Simulation {
        nsamples: 60_000,
        tsamp: 1e-3,
        pulsars,
        ..Simulation::default()
    }
    .series()
    .unwrap();
    let series: Vec<&[f32]> = long.windows(5003).step_by(1900).collect();
    let (input, data) = Data::series_in_memory(&series, 1e-3).unwrap();
    let mut job = Job::new(input, vec![SearchRange::new(0.03, 0.1, 24, 27)]);
    job.accelerations = Grid {
        first: 0.0,
        step: 1e6,
        count: 2,
    };
    (job, data)
}

fn science_2((mut job, data): (Job, Data)) -> (Job, Data) {
    if let Input::Filterbank(filterbank) = &mut job.input {
        // The last stretch has too few samples for the bins of the shortest periods.
        let stretch = |(first, last, factor): (usize, usize, usize)| DmStretch {
            from: filterbank.dms[first],
            len: filterbank.nsamples - filterbank.delay(filterbank.dms[last], 36),
            factor,
        };
        filterbank.stretches = [(0, 2, 1), (3, 29, 2), (30, 34, 25)].map(stretch).into();
    }
    let job = Job {
        science: Science::Two,
        max_peaks: Science::Two.default_max_peaks(),
        ..job
    };
    (job, data)
}

#[test]
fn whole_jobs_agree_on_every_backend_and_thread_count() {
    let jobs = [series_job(), filterbank_job(), batch_job()];
    for (job, data) in jobs.clone().into_iter().chain(jobs.map(science_2)) {
        let trials = || {
            (0..job.periodic_trials())
                .map(|trial| (trial, TrialState::default()))
                .collect()
        };
        let results = |backend| {
            let collector = Collector::default();
            run(&backend, &job, &data, trials(), f64::INFINITY, &collector).unwrap();
            collector.into_results()
        };
        let collector = Collector::default();
        let work = schedule::Work {
            job: &job,
            samples: &data,
            threads: &Arc::new(pool(2)),
            chunk_seconds: f64::INFINITY,
            observer: &collector,
        };
        work.run(vec![Reference], trials(), None).unwrap();
        let expected = collector.into_results();
        assert!(
            expected
                .windows(2)
                .all(|pair| pair[0].digest != pair[1].digest)
        );
        for threads in [1, 2, 7] {
            assert_eq!(
                pool(threads).install(|| results(Backend::Cpu(Isa::best()))),
                expected
            );
        }
        // The smaller memory cuts up the downsampled series, the scores and the filterbank. In the
        // larger, the filterbank stays on the device.
        for mib in [4, 1 << 14] {
            let Some(gpu) = open(Settings::default(), |info| info.global_memory = mib << 20) else {
                return;
            };
            assert_eq!(
                results(Backend::OpenCl(gpu, Overrides::default())),
                expected
            );
        }
    }
}

#[test]
fn what_tuning_chooses_takes_the_known_answer_test() {
    let Some(gpu) = open(Settings::default(), |_| ()) else {
        return;
    };
    let (job, _) = batch_job();
    let mut session =
        Session::new(&gpu, &Arc::new(pool(2)), &|| ()).with(&variant("plain", 16, 64, 32));
    let spoil = |session: &mut Session| {
        session.variants[0].options = "-Dbegin=0".into();
        Ok(())
    };
    let error = opencl::test_around(&mut session, spoil, &Demands::new(&job, [0])).unwrap_err();
    assert!(error.to_string().contains("did not build"), "{error}");
}

/// Series of 300 lengths, of which the first is too short for the second range and too coarsely
/// sampled to have anything to zap.
fn job_of_many_shapes() -> (Job, Data) {
    let mut random = Random::new(7, 0);
    let noise: Vec<f32> = (0..3000).map(|_| random.uniform() as f32).collect();
    let lengths = [70].into_iter().chain(2701..3000);
    let series: Vec<&[f32]> = lengths.map(|len| &noise[..len]).collect();
    let (mut input, data) = Data::series_in_memory(&series, 1e-3).unwrap();
    if let Input::Series(all) = &mut input {
        all[0].shape.tsamp = 2e-3;
    }
    let ranges = vec![
        SearchRange::new(0.05, 0.06, 24, 27),
        SearchRange::new(0.2, 0.22, 8, 9),
    ];
    let mut job = Job::new(input, ranges);
    job.zap = vec![ZapBand {
        low: 300.0,
        high: 301.0,
    }];
    (job, data)
}

/// A program is built when it is first launched, so one that the test has built it has launched.
#[test]
fn the_known_answer_test_covers_every_shape() {
    let Some(gpu) = open(Settings::default(), |_| ()) else {
        return;
    };
    let ((job, data), threads) = (job_of_many_shapes(), Arc::new(pool(2)));
    let plan = planning::plan_on(&threads, &job, job.shape(0));
    let tested = |trials| {
        let (mut session, demands) = (
            Session::new(&gpu, &threads, &|| ()),
            Demands::new(&job, trials),
        );
        opencl::choose_kernels(&mut session, &Overrides::default(), &demands, &plan).unwrap();
        session
    };
    let session = tested(0..job.periodic_trials());
    let programs = session.programs.sources();
    assert!(programs.len() > tested(0..1).programs.sources().len());

    let work = schedule::Work {
        job: &job,
        samples: &data,
        threads: &threads,
        chunk_seconds: f64::INFINITY,
        observer: &Collector::default(),
    };
    let device = session.device_for(&plan);
    let trials = [0, 1, 299].map(|trial| (trial, TrialState::default()));
    work.run(
        vec![session.engine(&device, true).unwrap()],
        trials.into(),
        None,
    )
    .unwrap();
    assert_eq!(session.programs.sources(), programs);
}

#[test]
fn memory_and_audits_allow_for_every_shape() {
    let (job, _) = job_of_many_shapes();
    for trials in [[0, 299], [299, 0]] {
        let demands = Demands::new(&job, trials);
        assert_eq!((demands.longest, demands.zaps), (2999, true));
        assert!(demands.conditioner_words() > 2 * 2999 + 3 * 4096);
        assert_eq!(Vec::from_iter(demands.sometimes_empty()), [1]);
        let busiest = demands.ranges[1].busiest.as_ref().unwrap();
        assert_eq!(busiest.shape.nsamples, 2999);
    }
}

/// Counts chunks, and cancels the run at the third.
#[derive(Default)]
struct Impatient(AtomicUsize);

impl Observer for Impatient {
    fn pause_point(&self) {}

    fn advanced(&self, _: usize, _: &TrialState) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn finished(&self, trial: usize, _: TrialResult) {
        panic!("trial {trial} was finished");
    }

    fn failed(&self, error: &anyhow::Error) {
        panic!("{error} was reported as a failure");
    }

    fn cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed) >= 3
    }
}

/// The CPU, and a device if there is one.
fn backends() -> impl Iterator<Item = Backend> {
    let device =
        open(Settings::default(), |_| ()).map(|gpu| Backend::OpenCl(gpu, Overrides::default()));
    [Backend::Cpu(Isa::best())].into_iter().chain(device)
}

#[test]
fn a_cancelled_run_ends_after_the_chunk_in_hand() {
    let (job, data) = series_job();
    for backend in backends() {
        let (observer, trials) = (Impatient::default(), vec![(0, TrialState::default())]);
        let error = run(&backend, &job, &data, trials, 0.0, &observer).unwrap_err();
        assert!(error.is::<Cancelled>(), "{error}");
        assert_eq!(observer.0.into_inner(), 3);
    }
}

/// What `the_global_pool_is_never_started` runs in a process of its own.
#[test]
#[ignore = "needs a process of its own"]
fn searches_on_one_thread_of_the_caller() {
    let threads = &Arc::new(pool(1));
    for make in [series_job, filterbank_job] {
        let (job, data) = threads.install(make);
        let job = &CheckedJob::new(job).unwrap();
        let outcomes = backends().map(|backend| {
            let search = Search {
                backend: &backend,
                job,
                samples: &data,
                threads,
            };
            let result = search.trial(1).unwrap();
            // A caller inside the pool must not starve it.
            assert_eq!(threads.install(|| search.trial(1)).unwrap(), result);
            let range = job.ranges.len() - 1;
            let Periodogram {
                periods,
                widths,
                scores,
                ..
            } = search.periodogram(1, range).unwrap();
            for peak in result
                .peaks
                .iter()
                .filter(|peak| peak.range as usize == range)
            {
                let (row, width) = (
                    peak.row as usize,
                    widths.binary_search(&peak.width).unwrap(),
                );
                assert_eq!(
                    (periods[row], scores[row * widths.len() + width]),
                    (peak.period, peak.score)
                );
            }
            (result, scores)
        });
        assert!(
            Vec::from_iter(outcomes)
                .windows(2)
                .all(|pair| pair[0] == pair[1])
        );
    }
    let backend = Backend::Cpu(Isa::best());
    for path in crate::code_paths(&backend) {
        self_test(&backend, threads, 1, &path).unwrap();
    }
    rayon::ThreadPoolBuilder::new().build_global().unwrap();
}

#[test]
fn the_global_pool_is_never_started() {
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "searches_on_one_thread_of_the_caller"])
        .stderr(std::process::Stdio::inherit())
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(stdout.contains("1 passed"), "{stdout}");
}

#[derive(Default)]
struct Recorder {
    states: Mutex<Vec<TrialState>>,
    results: Collector,
}

impl Observer for Recorder {
    fn pause_point(&self) {}

    fn advanced(&self, _: usize, state: &TrialState) {
        let stored = serde_json::to_string(state).unwrap();
        self.states
            .lock()
            .unwrap()
            .push(serde_json::from_str(&stored).unwrap());
    }

    fn finished(&self, trial: usize, result: TrialResult) {
        self.results.finished(trial, result);
    }
}

#[test]
fn a_trial_resumes_from_any_chunk_on_any_backend() {
    resumes_from_any_chunk(series_job());
    resumes_from_any_chunk(science_2(series_job()));
}

fn resumes_from_any_chunk((job, data): (Job, Data)) {
    let expected = run_trial(&job, &data, 1).unwrap();
    assert!(
        expected
            .peaks
            .iter()
            .any(|peak| (peak.period - 0.0713).abs() < 1e-4 && peak.snr() > 25.0)
    );
    let resume = |backend: &Backend, state: &TrialState, chunk_seconds: f64| {
        let recorder = Recorder::default();
        run(
            backend,
            &job,
            &data,
            vec![(1, state.clone())],
            chunk_seconds,
            &recorder,
        )
        .unwrap();
        assert_eq!(
            recorder.results.into_results(),
            std::slice::from_ref(&expected)
        );
        recorder.states.into_inner().unwrap()
    };
    let states = resume(&Backend::Cpu(Isa::best()), &TrialState::default(), 0.0);
    assert!(states.len() > 20, "{} chunks", states.len());
    assert!(
        states
            .windows(2)
            .all(|pair| pair[0].fraction_done() < pair[1].fraction_done())
    );
    for state in &states {
        resume(&Backend::Cpu(Isa::best()), state, f64::INFINITY);
    }
    let Some(gpu) = open(Settings::default(), |_| ()) else {
        return;
    };
    let middle = states.len() / 2;
    assert_eq!(
        resume(
            &Backend::OpenCl(gpu, Overrides::default()),
            &states[middle],
            0.0
        ),
        states[middle + 1..]
    );
}

#[test]
fn a_flood_of_peaks_is_cut_and_counted() {
    let (mut job, data) = series_job();
    let all = run_trial(&job, &data, 1).unwrap();
    job.max_peaks = 5;
    let cut = run_trial(&job, &data, 1).unwrap();
    assert_eq!(
        (cut.peaks.len(), cut.dropped as usize, cut.digest),
        (5, all.peaks.len() - 5, all.digest)
    );
    let weakest = cut.peaks.iter().map(|peak| peak.score).min().unwrap();
    assert!(
        all.peaks
            .iter()
            .all(|peak| peak.score <= weakest || cut.peaks.contains(peak))
    );
}
