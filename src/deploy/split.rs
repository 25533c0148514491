//! Writing the folder of a split.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pulsefold_core::job::{Input, Job};
use pulsefold_core::{WorkUnit, plan};
use pulsefold_engine::memory::{Usage, host_memory};
use pulsefold_input::Data;

use super::manifest::{CLEANING, DATA, JOB, Manifest, WORK_UNIT};
use super::partition::Trials;
pub use super::staging::Staging;

/// The most tasks in one split.
pub const MAX_TASKS: usize = 1_000_000;

/// The threads that a task's memory bound allows for. The `mt` plan class gives no more.
const MAX_THREADS: usize = 4;

/// A split that has been written, with what a scheduler needs to know about it.
pub struct Split {
    /// The list of tasks.
    pub manifest: Manifest,
    /// One for each task, in the manifest's order.
    pub demands: Vec<Demand>,
    /// The distinct data files. Several tasks may share one.
    pub data_files: Vec<DataFile>,
    /// Bytes of host memory that the largest task needs, on whichever engine needs more.
    pub memory: u64,
    /// The most peaks that a trial keeps.
    pub max_peaks: usize,
}

/// What one task needs.
pub struct Demand {
    /// The plan's count of operations.
    pub operations: f64,
    /// The size of its `workunit.xml`.
    pub work_unit_bytes: u64,
    /// Index into the split's data files.
    pub data_file: usize,
}

/// The samples that one or more tasks download.
pub struct DataFile {
    /// Its name on a BOINC server. It is made from the contents, because there a name must stand
    /// for the same bytes throughout the project, for ever.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// How many tasks read it.
    pub tasks: usize,
}

/// Describes the trials of `job` for cutting it into tasks.
pub fn trials_of(job: &Job) -> Trials {
    Trials {
        costs: plan::trial_costs(job)
            .iter()
            .map(|cost| cost.operations)
            .collect(),
        per_series: job.accelerations.count,
        stored_apart: matches!(job.input, Input::Series(_)),
    }
}

/// Writes `job.xml`, any record of cleaning, and the folders of `count` tasks. Their names start
/// with `label`, or else with the name of the source.
pub fn write(
    staging: &Staging,
    whole: &WorkUnit,
    data: &Data,
    trials: &Trials,
    count: usize,
    label: Option<&str>,
) -> Result<Split> {
    let job = &whole.job;
    let manifest = Manifest::new(whole, &trials.cut(count), label);
    fs::write(staging.path().join(JOB), whole.to_xml())?;
    if let Some(cleaning) = data.cleaning() {
        fs::write(staging.path().join(CLEANING), cleaning.to_bytes())?;
    }
    let mut demands = Vec::with_capacity(count);
    let mut data_files: Vec<DataFile> = Vec::new();
    let (mut links, mut memory) = (HardLinks::default(), LargestMemory::default());
    let mut last_series = None;
    for task in &manifest.tasks {
        let unit = WorkUnit::part(job, task.trials.clone());
        memory.include(&unit.job);
        let folder = task.folder(staging.path());
        let xml = unit.to_xml();
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(WORK_UNIT), &xml)?;
        let path = folder.join(DATA);
        let same_data = last_series.replace(&task.series) == Some(&task.series);
        match data_files.last_mut() {
            Some(file) if same_data => {
                links.add(&path)?;
                file.tasks += 1;
            }
            _ => {
                if trials.stored_apart {
                    data.write_task(job, task.series.clone(), &path)?;
                } else {
                    fs::rename(staging.spool(), &path)?;
                }
                data_files.push(DataFile::describe(&path)?);
                links.original = path;
            }
        }
        demands.push(Demand {
            operations: trials.operations(&task.trials),
            work_unit_bytes: xml.len() as u64,
            data_file: data_files.len() - 1,
        });
    }
    if links.copies > count / 100 {
        log::warn!("this file system has no hard links, so each task holds a copy of its data");
    }
    Ok(Split {
        memory: memory.bytes,
        max_peaks: job.max_peaks,
        manifest,
        demands,
        data_files,
    })
}

/// The most host memory that any of the tasks needs, on the CPU or on a GPU.
#[derive(Default)]
struct LargestMemory {
    bytes: u64,
    /// The number of series and their shapes, for each kind of task so far. Most tasks of a split
    /// are alike, and need not be planned again.
    seen: HashSet<(usize, Vec<(usize, u64)>)>,
}

impl LargestMemory {
    fn include(&mut self, task: &Job) {
        let shapes = task
            .shapes()
            .map(|shape| (shape.nsamples, shape.tsamp.to_bits()));
        if !self.seen.insert((task.series_count(), shapes.collect())) {
            return;
        }
        for gpus in [0, 1] {
            let usage = Usage {
                threads: MAX_THREADS,
                gpus,
                ..Usage::default()
            };
            self.bytes = self.bytes.max(host_memory(task, usage));
        }
    }
}

impl DataFile {
    fn describe(path: &Path) -> io::Result<DataFile> {
        let mut hasher = blake3::Hasher::new();
        hasher.update_reader(File::open(path)?)?;
        Ok(DataFile {
            name: format!("pulsefold_{}.data", &hasher.finalize().to_hex()[..24]),
            bytes: hasher.count(),
            tasks: 1,
        })
    }
}

/// Gives one data file a name in the folder of each task that shares it.
#[derive(Default)]
struct HardLinks {
    original: PathBuf,
    /// How often a copy had to stand in for a link.
    copies: usize,
}

impl HardLinks {
    /// Links `path` to the original. NTFS allows a file 1024 names and ext4 65,000, so when a link
    /// fails, a copy is made, and later links go to the copy.
    fn add(&mut self, path: &Path) -> io::Result<()> {
        if fs::hard_link(&self.original, path).is_err() {
            fs::copy(&self.original, path)?;
            self.original = path.to_owned();
            self.copies += 1;
        }
        Ok(())
    }
}
