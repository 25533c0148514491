//! A run that a release left unfinished is carried on, and not begun again.
//!
//! Each stored checkpoint has finished trials and a half-done one. The right result alone proves
//! nothing, because a build that threw the checkpoint away would get it too. So the tests also mark
//! the checkpoint, by adding 1 to each trial's digest. A digest is a sum over the trial's scores,
//! so the mark reaches the result only if the saved work was used.

use std::fs;
use std::path::PathBuf;

use pulsefold::{Options, Runner, Source, Span};
use serde_json::Value;

use crate::common::Scratch;
use crate::stored::{Job, text};

/// An interrupted `task` or `search`.
struct Run {
    scratch: Scratch,
    line: String,
    /// Where the run keeps its checkpoint and writes its result.
    folder: PathBuf,
    checkpoint: String,
    /// That of a run that was never interrupted.
    result: String,
    /// The number that the checkpoint gives to the result's first trial.
    first_trial: usize,
}

impl Run {
    fn task(job: &Job) -> Run {
        let task = job.last_task();
        let scratch = task.inputs();
        let work_unit = scratch.text("workunit.xml");
        let start = work_unit.split(" start=\"").nth(1).unwrap();
        Run {
            line: "task".into(),
            folder: scratch.dir().into(),
            checkpoint: text(&job.path("task.checkpoint")),
            result: text(&task.result()),
            first_trial: start.split('"').next().unwrap().parse().unwrap(),
            scratch,
        }
    }

    fn search(job: &Job) -> Run {
        let scratch = job.inputs();
        Run {
            line: format!("{} --out out", job.released_line("search")),
            folder: scratch.path("out"),
            checkpoint: text(&job.path("search.checkpoint")),
            result: text(&job.path("merged/result")),
            first_trial: 0,
            scratch,
        }
    }

    /// Adds 1 to each digest in the checkpoint, and to the same trials' digests in the result.
    fn marked(mut self) -> Run {
        let state = self.checkpoint.lines().nth(2).unwrap();
        let state: Value = serde_json::from_str(state).unwrap();
        let lines = self.result.lines().filter(|l| l.starts_with("trial "));
        let lines: Vec<_> = lines.map(str::to_owned).collect();
        for (kind, pointer) in [("finished", "/digest"), ("begun", "/result/digest")] {
            let trials = state[kind].as_object().unwrap();
            assert!(!trials.is_empty(), "the checkpoint has no {kind} trial");
            for (number, trial) in trials {
                let saved = trial.pointer(pointer).unwrap().as_u64().unwrap();
                let [old, new] = [saved, saved.wrapping_add(1)].map(|d| format!("\"digest\":{d}"));
                self.checkpoint = edited(&self.checkpoint, &old, &new);

                let line = &lines[number.parse::<usize>().unwrap() - self.first_trial];
                let whole = u64::from_str_radix(line.split(' ').nth(2).unwrap(), 16).unwrap();
                let [old, new] = [whole, whole.wrapping_add(1)].map(|d| format!("{d:016x}"));
                self.result = edited(&self.result, &old, &new);
            }
        }
        self
    }

    fn assert_resumes(&self) {
        fs::create_dir_all(&self.folder).unwrap();
        fs::write(self.folder.join("checkpoint"), &self.checkpoint).unwrap();
        let line = format!("{} --backend cpu --threads 2", self.line);
        let log = self.scratch.run(&line).ok().stderr;
        let result = text(&self.folder.join("result"));
        assert_eq!(result, self.result, "{line}\n{log}");
    }
}

/// A checkpoint or a result with `old` replaced by `new`, and with a checksum that fits again.
fn edited(file: &str, old: &str, new: &str) -> String {
    let (body, _) = file.rsplit_once("\nchecksum ").unwrap();
    assert_eq!(body.matches(old).count(), 1, "{old}");
    let body = body.replace(old, new);
    // A result's checksum covers the line end before it, and a checkpoint's does not.
    let checksum = match file.starts_with("pulsefold-result") {
        true => blake3::hash(format!("{body}\n").as_bytes()),
        false => blake3::hash(body.as_bytes()),
    };
    format!("{body}\nchecksum {checksum}\n")
}

/// The jobs that have checkpoints.
fn jobs() -> impl Iterator<Item = Job> {
    let names = ["series-f32", "filterbank-8bit"];
    names.into_iter().flat_map(Job::named)
}

#[test]
fn a_task_carries_on_from_the_stored_work() {
    for job in jobs() {
        Run::task(&job).assert_resumes();
        Run::task(&job).marked().assert_resumes();
    }
}

#[test]
fn a_search_carries_on_from_the_stored_work() {
    for job in jobs() {
        Run::search(&job).assert_resumes();
        Run::search(&job).marked().assert_resumes();
    }
}

#[test]
fn the_library_carries_on_from_the_stored_work() {
    for job in Job::named("filterbank-8bit") {
        let run = Run::search(&job).marked();
        run.scratch.write("checkpoint", &run.checkpoint);
        let mut options = Options::default();
        options.dm = Some(Span::stepped(25.0..=75.0, 25.0));
        options.acceleration = Some(Span::stepped(-30_000.0..=30_000.0, 30_000.0));
        options.mask_channels = vec![(3.0..=3.0).into()];
        options.config = Some(run.scratch.path("ranges.yaml"));
        options.zap = vec![run.scratch.path("mains.zaplist")];
        (options.downsample, options.max_peaks) = (Some(1), Some(12));
        let plan = Source::files([run.scratch.path("wide.fil")]).plan(&options);
        let runner = Runner::cpu().folder(run.scratch.dir());
        let findings = plan.unwrap().search(&runner).unwrap();
        assert!(findings.result_file() == run.result.as_bytes());
    }
}

#[test]
fn a_checkpoint_from_any_program_version_is_resumed() {
    for job in jobs() {
        for run in [Run::task(&job), Run::search(&job)] {
            let mut run = run.marked();
            let heading = run.checkpoint.lines().next().unwrap();
            let (_, version) = heading.split_once(" program ").unwrap();
            let old = format!(" program {version}");
            run.checkpoint = edited(&run.checkpoint, &old, " program 99.0.0");
            run.assert_resumes();
        }
    }
}
