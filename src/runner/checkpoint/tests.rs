//! The checkpoint against a plain map of trials, whatever happens to its file.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use pulsefold_core::result::Peak;
use tempfile::TempDir;

use super::*;

const UNIT: Hash = [1; 32];
type Trials = BTreeMap<usize, TrialResult>;

fn trial(digest: usize, peaks: u32) -> TrialResult {
    let peak = |row| Peak {
        template: None,
        range: 0,
        row,
        width: 2,
        bins: 30,
        period: 0.1 + f64::from(row) / 3.0,
        score: 99_999,
    };
    TrialResult {
        pieces: Vec::new(),
        detections: Vec::new(),
        digest: digest as u64,
        peaks: (0..peaks).map(peak).collect(),
        dropped: 0,
    }
}

fn state(row: usize) -> State {
    State {
        begun: [(999_999, TrialState::at(0, row))].into(),
        failures: 2,
    }
}

fn contents(checkpoint: &Checkpoint) -> Trials {
    let mut all = Vec::new();
    let mut keep = |number, result: &TrialResult| {
        all.push((number, result.clone()));
        Ok(())
    };
    checkpoint.for_each(&mut keep).unwrap();
    assert!(all.is_sorted_by(|a, b| a.0 < b.0));
    all.into_iter().collect()
}

struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("checkpoint")
    }

    fn bytes(&self) -> Vec<u8> {
        fs::read(self.path()).unwrap()
    }

    fn resume(&self) -> Result<(Checkpoint, State)> {
        let mut checkpoint = Checkpoint::new(Some(&self.path()), Science::One, UNIT);
        let state = checkpoint.resume(&(0..1_000_000))?;
        Ok((checkpoint, state))
    }

    fn resume_from(&self, bytes: &[u8]) -> Result<(Checkpoint, State)> {
        fs::write(self.path(), bytes).unwrap();
        self.resume()
    }
}

/// A file of three saves, with what it holds at the end of each entry.
fn three_saves() -> (Vec<u8>, Vec<(usize, Trials, State)>) {
    let folder = Folder::new();
    let mut checkpoint = folder.resume().unwrap().0;
    let heading = owner::first_lines(Science::One, &UNIT).len() + 74;
    let mut stages = vec![(heading, Trials::new(), State::default())];
    for (row, numbers) in [[3, 4], [0, 7], [1, 2]].into_iter().enumerate() {
        for number in numbers {
            checkpoint.add(number, trial(number, number as u32 % 2));
        }
        checkpoint.write(&state(row), true).unwrap();
        stages.push((folder.bytes().len(), contents(&checkpoint), state(row)));
    }
    (folder.bytes(), stages)
}

#[test]
fn a_cut_or_damage_at_any_byte_keeps_every_entry_before_it() {
    let (good, stages) = three_saves();
    let folder = Folder::new();
    for at in 0..good.len() {
        let (mut flipped, mut zeroed) = (good.clone(), good.clone());
        flipped[at] ^= 1 << (at % 8);
        // After a power cut, a file can have its new length without all of its new bytes.
        zeroed[at..].iter_mut().take(40).for_each(|byte| *byte = 0);
        for bad in [&good[..at], &flipped, &zeroed] {
            let found = folder.resume_from(bad).ok();
            let found = found.map(|(checkpoint, state)| (contents(&checkpoint), state));
            let sound = stages.iter().rfind(|stage| stage.0 <= at).cloned();
            assert_eq!(
                found,
                sound.map(|(_, trials, state)| (trials, state)),
                "{at}"
            );
        }
    }
}

#[test]
fn a_torn_end_is_cut_off_before_the_next_entry() {
    let (good, stages) = three_saves();
    let folder = Folder::new();
    for at in (stages[0].0..good.len()).step_by(37) {
        let mut checkpoint = folder.resume_from(&good[..at]).unwrap().0;
        checkpoint.add(9, trial(9, 0));
        checkpoint.write(&State::default(), false).unwrap();
        let (resumed, _) = folder.resume().unwrap();
        assert_eq!(contents(&resumed), contents(&checkpoint));
        assert_eq!(resumed.index.len, folder.bytes().len() as u64);
    }
}

#[test]
fn a_save_adds_to_the_file_and_outdated_states_do_not_pile_up() {
    let folder = Folder::new();
    let mut checkpoint = folder.resume().unwrap().0;
    let mut before = Vec::new();
    for number in 0..5 {
        checkpoint.add(number, trial(number, 100));
        checkpoint.write(&state(number), true).unwrap();
        assert!(folder.bytes().starts_with(&before));
        before = folder.bytes();
    }
    let large = State {
        begun: (10..3010).map(|t| (t, TrialState::at(1, t))).collect(),
        failures: 0,
    };
    for _ in 0..12 {
        checkpoint.write(&large, true).unwrap();
        assert!(folder.bytes().len() < 2 * ENTRY_BYTES);
    }
    let (resumed, state) = folder.resume().unwrap();
    assert!(contents(&resumed).len() == 5 && state == large);
}

#[test]
fn scattered_trials_do_not_make_the_index_grow() {
    let mut checkpoint = Checkpoint::new(None, Science::One, UNIT);
    for first in [0, 1] {
        for number in (first..SPARE_RUNS + 100).step_by(2) {
            checkpoint.add(number, trial(number, 0));
        }
        checkpoint.write(&State::default(), false).unwrap();
    }
    checkpoint.write(&State::default(), false).unwrap();
    assert_eq!(checkpoint.index.runs.len(), 1);
    assert_eq!(contents(&checkpoint).len(), SPARE_RUNS + 100);
}

#[test]
fn it_is_tied_to_its_work_unit_format_and_science_but_not_to_the_program() {
    let (folder, lines) = (Folder::new(), owner::first_lines(Science::One, &UNIT));
    let read = |old: &str, new: &str| {
        assert!(lines.contains(old));
        let lines = lines.replacen(old, new, 1);
        let text = format!("{lines}checksum {}\n", blake3::hash(lines.as_bytes()));
        let outcome = folder.resume_from(text.as_bytes());
        assert!(Owner::of(&folder.path()).is_some());
        outcome.map(drop).map_err(|error| error.to_string())
    };
    let foreign = Err("belongs to another search".to_owned());
    assert_eq!(read("workunit 01", "workunit 02"), foreign);
    let unknown = Err("has another format or science version".to_owned());
    assert_eq!(read("checkpoint 2", "checkpoint 3"), unknown);
    assert_eq!(read("science 1", "science 10"), unknown);
    let program = concat!("program ", env!("CARGO_PKG_VERSION"));
    assert_eq!(read(program, "program 99.0.0"), Ok(()));
}

#[test]
fn format_1_is_read_only_if_intact_and_is_saved_as_format_2() {
    let body = format!(
        "pulsefold-checkpoint 1 science 1 program 0.1.0\nworkunit {}\n\
         {{\"finished\":{{\"3\":{{\"digest\":3,\"peaks\":[],\"dropped\":0}}}},\"begun\":{{}},\"failures\":2}}",
        "01".repeat(32)
    );
    let good = format!("{body}\nchecksum {}\n", blake3::hash(body.as_bytes())).into_bytes();
    let folder = Folder::new();
    for at in 0..good.len() {
        let mut flipped = good.clone();
        flipped[at] ^= 1 << (at % 8);
        assert!(folder.resume_from(&flipped).is_err() && folder.resume_from(&good[..at]).is_err());
    }
    let (mut checkpoint, state) = folder.resume_from(&good).unwrap();
    checkpoint.write(&state, true).unwrap();
    assert!(folder.bytes().starts_with(b"pulsefold-checkpoint 2 "));
    let (resumed, state) = folder.resume().unwrap();
    assert_eq!(
        (contents(&resumed), state.failures),
        ([(3, trial(3, 0))].into(), 2)
    );
}

#[test]
fn a_file_that_is_removed_comes_back_and_one_that_is_changed_is_noticed() {
    let (good, stages) = three_saves();
    let folder = Folder::new();
    let mut checkpoint = folder.resume_from(&good).unwrap().0;
    fs::remove_file(folder.path()).unwrap();
    checkpoint.write(&State::default(), true).unwrap();
    assert_eq!(contents(&folder.resume().unwrap().0), stages[3].1);

    let text = String::from_utf8(folder.bytes()).unwrap();
    fs::write(folder.path(), text.replace("99999", "88888")).unwrap();
    let error = checkpoint.for_each(&mut |_, _| Ok(())).unwrap_err();
    assert!(format!("{error:#}").contains("changed or damaged"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: RngSeed::Fixed(13),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn it_holds_what_a_map_would(steps in prop::collection::vec((0..12_u32, 0..16_usize), 0..60)) {
        let folder = Folder::new();
        let mut checkpoint = folder.resume().unwrap().0;
        let (mut now, mut written) = (Trials::new(), Trials::new());
        for (step, (action, number)) in steps.into_iter().enumerate() {
            match action {
                0 => {
                    checkpoint = folder.resume().unwrap().0;
                    now = written.clone();
                }
                1 | 2 => {
                    checkpoint.write(&state(step), action == 1).unwrap();
                    written = now.clone();
                }
                3 => {
                    checkpoint.withdraw(number);
                    now.remove(&number);
                }
                _ if now.contains_key(&number) => {}
                _ => {
                    checkpoint.add(number, trial(step, action % 3));
                    now.insert(number, trial(step, action % 3));
                }
            }
            prop_assert_eq!(&contents(&checkpoint), &now);
        }
    }
}
