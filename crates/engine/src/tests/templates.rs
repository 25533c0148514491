//! Trials of packed series, on every engine and from every state that they pass through.

use pulsefold_core::job::{Orbit, Packing};
use pulsefold_input::PackedSpool;

use super::*;

/// Two series with a pulsar, at 35 orbits or accelerations, packed into `folder`.
fn packed_job(has_orbits: bool, folder: &std::path::Path) -> (Job, Data) {
    let (mut job, data) = science_2(batch_job());
    if let Input::Series(all) = &mut job.input {
        all.truncate(2);
    }
    let orbit = |number: u32| Orbit {
        period: 4.0 + f64::from(number),
        radius: 2e-4 * f64::from(number),
        phase: f64::from(number % 7) / 7.0,
    };
    match has_orbits {
        true => {
            (job.accelerations, job.orbits) =
                (Grid::ZERO, Some(Vec::from_iter((0..35).map(orbit)).into()))
        }
        false => (job.accelerations.step, job.accelerations.count) = (2e4, 35),
    }
    let (bits, hashes) = (if has_orbits { 4 } else { 2 }, Vec::new());
    let packing = Packing { bits, hashes };
    let mut spool = PackedSpool::create(&folder.join("spool")).unwrap();
    pool(2)
        .install(|| pack_series(&job, &packing, &data, &mut |bytes| spool.add(bytes)))
        .unwrap();
    (job.packing, job.max_peaks) = (Some(packing), 1);
    let (job, data) = spool.finish(&job, data).unwrap();
    (Job::clone(&job), data)
}

/// Keeps every state, and every result.
#[derive(Default)]
struct Recorder(Mutex<Vec<(usize, TrialState)>>, Collector);

impl Observer for Recorder {
    fn pause_point(&self) {}

    fn advanced(&self, trial: usize, state: &TrialState) {
        self.0.lock().unwrap().push((trial, state.clone()));
    }

    fn finished(&self, trial: usize, result: TrialResult) {
        self.1.finished(trial, result);
    }
}

#[test]
fn every_engine_gives_the_references_results_from_any_state() {
    for has_orbits in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let (job, data) = packed_job(has_orbits, folder.path());
        let trials = || Vec::from_iter((0..6).map(|trial| (trial, TrialState::default())));
        let recorder = Recorder::default();
        let work = schedule::Work {
            job: &job,
            samples: &data,
            threads: &Arc::new(pool(2)),
            chunk_seconds: f64::INFINITY,
            observer: &recorder,
        };
        work.run(vec![Reference], trials(), None).unwrap();
        let (states, expected) = (recorder.0.into_inner().unwrap(), recorder.1.into_results());
        assert!(expected.iter().all(|one| one.pieces.len() >= 11));
        assert!(expected.iter().any(|one| one.dropped > 0), "{expected:?}");
        assert!(expected[0].pieces.windows(2).all(|pair| pair[0] != pair[1]));
        // Each trial carries on after another number of its templates.
        let midway = |trial: usize| {
            states
                .iter()
                .filter(|state| state.0 == trial)
                .nth(trial)
                .unwrap()
                .clone()
        };
        // In the smaller memory a batch has only a pair of templates.
        let gpus = [4, 1 << 14]
            .map(|mib| open(Settings::default(), |info| info.global_memory = mib << 20));
        let gpus = gpus
            .into_iter()
            .flatten()
            .map(|gpu| Backend::OpenCl(gpu, Overrides::default()));
        for backend in gpus.chain([Backend::Cpu(Isa::best())]) {
            for start in [trials(), Vec::from_iter((0..6).map(midway))] {
                let collector = Collector::default();
                run(&backend, &job, &data, start, f64::INFINITY, &collector).unwrap();
                assert_eq!(collector.into_results(), expected);
            }
        }
    }
}
