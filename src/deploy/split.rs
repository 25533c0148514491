//! Writing the folder of a split, and working out what its tasks need.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pulsefold_core::job::Job;
use pulsefold_core::result::MAX_RESULT_BYTES;
use pulsefold_core::{Science, WorkUnit, plan};
use pulsefold_engine::memory::{MEMORY_MARGIN, Usage, host_memory};
use pulsefold_input::{Data, pulse_spool, remove_spools};

use super::manifest::{CLEANING, DATA, JOB, Manifest, SAMPLES, Task, WORK_UNIT};
use super::partition::Trials;
pub use super::staging::Staging;
use super::validate::largest_result;

/// The most tasks in one split.
pub const MAX_TASKS: usize = 1_000_000;

/// The threads that a task's memory bound allows for. A volunteer may choose that many.
const MAX_THREADS: usize = 4;

/// Bytes for the program, the log, and the checkpointed state of the running trials.
const DISK_MARGIN: u64 = 100 << 20;

/// A split that has been written, with what a scheduler needs to know about it.
pub struct Split {
    /// The list of tasks.
    pub manifest: Manifest,
    /// The version that its tasks need.
    #[cfg_attr(not(unix), allow(dead_code, reason = "only a server needs it"))]
    pub science: Science,
    /// One for each task, in the manifest's order.
    pub demands: Vec<Demand>,
    /// The distinct data files. Several tasks may share one.
    pub data_files: Vec<DataFile>,
    /// The size of what the server holds besides those, if the series are packed: the samples that
    /// `merge` folds from, and the orbits in the work units.
    #[cfg_attr(not(unix), allow(dead_code, reason = "only a server needs it"))]
    pub other_bytes: u64,
    /// Bytes of host memory that the largest task needs, on whichever engine needs more.
    memory: u64,
    /// The size of the largest task's result if every trial keeps as many peaks as it may.
    result_bound: u64,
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
    /// The number of the first task that reads it.
    #[cfg_attr(not(unix), allow(dead_code, reason = "only a server needs it"))]
    pub first_task: usize,
    /// Its size.
    pub bytes: u64,
    /// How many tasks read it.
    pub tasks: usize,
    /// Whether a volunteer keeps it for later tasks. Packed series are too small to be worth that.
    pub is_sticky: bool,
}

/// Describes the trials of `job` for cutting it into tasks.
pub fn trials_of(job: &Job) -> Trials {
    Trials {
        costs: plan::Costs::new(job),
        stored_apart: job.to_dedisperse().is_none(),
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
    let mut links = HardLinks::default();
    for sharing in manifest.sharing_data() {
        for (place, task) in sharing.iter().enumerate() {
            let folder = task.folder(staging.path());
            let unit = WorkUnit::part(job, task.trials.clone());
            fs::create_dir_all(&folder)?;
            fs::write(folder.join(WORK_UNIT), unit.to_xml())?;
            let path = folder.join(DATA);
            if place > 0 {
                links.add(&path)?;
                continue;
            }
            if unit.job.packing.is_some() {
                data.write_packed(job, task.series.clone(), &path)?;
            } else if !job.is_of_filterbank() {
                data.write_task(job, task.series.clone(), &path)?;
            } else {
                let spool = match unit.job.is_periodic() {
                    true => staging.spool(),
                    false => pulse_spool(&staging.spool()),
                };
                fs::rename(spool, &path)?;
            }
            links.original = path;
        }
    }
    if job.packing.is_some() {
        let path = staging.path().join(SAMPLES);
        match job.is_of_filterbank() {
            true => fs::rename(staging.spool(), path)?,
            false => data.write_task(job, 0..job.series_count(), &path)?,
        }
        remove_spools(&staging.spool());
    }
    if links.copies > count / 100 {
        log::warn!("this file system has no hard links, so each task holds a copy of its data");
    }
    Split::measure(staging.path(), manifest, whole)
}

impl Split {
    /// Reads and checks the split in `folder`.
    #[cfg(unix)]
    pub fn read(folder: &Path) -> Result<Split> {
        let manifest = Manifest::read(folder)?;
        let whole = manifest.read_job(folder)?;
        Split::measure(folder, manifest, &whole)
    }

    fn measure(folder: &Path, manifest: Manifest, whole: &WorkUnit) -> Result<Split> {
        let (job, trials) = (&whole.job, trials_of(&whole.job));
        let size = |task: &Task, name: &str| {
            let path = task.folder(folder).join(name);
            let file = path.metadata();
            (file.map(|file| file.len())).with_context(|| format!("cannot read {}", path.display()))
        };
        let (mut demands, mut data_files) = (Vec::new(), Vec::new());
        let mut memory = LargestMemory::default();
        for sharing in manifest.sharing_data() {
            data_files.push(DataFile {
                first_task: demands.len(),
                bytes: size(&sharing[0], DATA)?,
                tasks: sharing.len(),
                is_sticky: sharing.len() > 1
                    && (job.packing.is_none() || sharing[0].trials.start >= job.periodic_trials()),
            });
            for task in sharing {
                memory.include(&WorkUnit::part(job, task.trials.clone()).job);
                demands.push(Demand {
                    operations: trials.operations(&task.trials),
                    work_unit_bytes: size(task, WORK_UNIT)?,
                    data_file: data_files.len() - 1,
                });
            }
        }
        let largest = manifest
            .tasks
            .iter()
            .map(|task| largest_result(job, &task.trials));
        let largest = largest.max().unwrap_or(0);
        let samples = folder.join(SAMPLES).metadata().map_or(0, |file| file.len());
        let units: u64 = demands.iter().map(|demand| demand.work_unit_bytes).sum();
        Ok(Split {
            other_bytes: job.packing.as_ref().map_or(0, |_| samples + units),
            result_bound: largest.min(MAX_RESULT_BYTES),
            memory: memory.bytes,
            science: job.science,
            manifest,
            demands,
            data_files,
        })
    }

    /// BOINC's `rsc_memory_bound` and HTCondor's `request_memory`, in bytes.
    pub fn memory_bound(&self) -> u64 {
        self.memory + MEMORY_MARGIN
    }

    /// The most bytes in a task's result.
    pub fn result_bound(&self) -> u64 {
        self.result_bound
    }

    /// Bytes of disk for a task: its inputs, its result, and its checkpoint. That can grow to twice
    /// the result's size, and stays until the one that replaces it is complete.
    pub fn disk_bound(&self, demand: &Demand) -> u64 {
        let inputs = self.data_files[demand.data_file].bytes + demand.work_unit_bytes;
        inputs + 5 * self.result_bound + DISK_MARGIN
    }
}

/// The most host memory that any of the tasks needs, on the CPU or on a GPU.
#[derive(Default)]
struct LargestMemory {
    bytes: u64,
    /// The numbers of series and of orbits, and the shapes, for each kind of task so far. Most tasks of a split
    /// are alike, and need not be planned again.
    seen: HashSet<([usize; 2], Shapes)>,
}

/// The length and the bits of the sample time of some series.
type Shapes = Vec<(usize, u64)>;

impl LargestMemory {
    fn include(&mut self, task: &Job) {
        let pulses = task.pulses.iter();
        let pulses = pulses.flat_map(|own| (0..own.stored_count()).map(|index| own.shape(index)));
        let shapes =
            (task.shapes().chain(pulses)).map(|shape| (shape.nsamples, shape.tsamp.to_bits()));
        let orbits = task.orbits.as_ref().map_or(0, |bank| bank.held.len());
        if !self
            .seen
            .insert(([task.series_count(), orbits], shapes.collect()))
        {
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
