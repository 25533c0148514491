//! `split.json` and `job.xml`: what a split folder records so that `merge` needs nothing else.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use pulsefold_core::WorkUnit;
use pulsefold_core::job::Hash;

pub const MANIFEST: &str = "split.json";
pub const JOB: &str = "job.xml";
pub const TASKS: &str = "tasks";
pub const WORK_UNIT: &str = "workunit.xml";
pub const DATA: &str = "data";
pub const RESULT: &str = "result";

const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    /// A task's name is this, an underscore and its number.
    pub name: String,
    /// The hash of the work unit in `job.xml`, which holds every trial.
    job: String,
    pub tasks: Vec<Task>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub name: String,
    /// As the whole job numbers them.
    pub trials: Range<usize>,
    /// The series in its data file.
    pub series: Range<usize>,
    /// The hash of its work unit, by which a result names it.
    pub work_unit: String,
}

impl Task {
    pub fn folder(&self, split: &Path) -> PathBuf {
        split.join(TASKS).join(&self.name)
    }
}

pub fn hex(hash: &Hash) -> String {
    blake3::Hash::from(*hash).to_string()
}

impl Manifest {
    pub fn new(name: String, whole: &WorkUnit, tasks: Vec<Task>) -> Manifest {
        Manifest {
            version: VERSION,
            name,
            job: hex(&whole.hash()),
            tasks,
        }
    }

    pub fn read(split: &Path) -> Result<Manifest> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let path = split.join(MANIFEST);
        let bytes = fs::read(&path).with_context(|| {
            let split = split.display();
            format!("{split} is not a folder that `split` wrote: cannot read its {MANIFEST}")
        })?;
        let damaged = || format!("{} is damaged", path.display());
        let Versioned { version } = serde_json::from_slice(&bytes).with_context(damaged)?;
        ensure!(
            version == VERSION,
            "{} has format {version}, and this pulsefold reads format {VERSION}",
            path.display()
        );
        serde_json::from_slice(&bytes).with_context(damaged)
    }

    /// The whole job, checked against this list of its tasks.
    pub fn read_job(&self, split: &Path) -> Result<WorkUnit> {
        let whole = read_work_unit(&split.join(JOB))?;
        let tiled = self.tasks.iter().try_fold(0, |next, task| {
            (task.trials.start == next && !task.trials.is_empty()).then_some(task.trials.end)
        });
        ensure!(
            hex(&whole.hash()) == self.job && tiled == Some(whole.job.trial_count()),
            "{JOB} and {MANIFEST} in {} do not belong together; run `split` again",
            split.display()
        );
        Ok(whole)
    }
}

pub fn read_work_unit(path: &Path) -> Result<WorkUnit> {
    let attempt = || WorkUnit::from_xml(&fs::read(path)?);
    attempt().with_context(|| format!("cannot read the work unit {}", path.display()))
}
