//! Writing the folder of a split.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::manifest::{DATA, JOB, MANIFEST, Manifest, TASKS, Task, WORK_UNIT, hex};
use super::partition::Trials;
use pulsefold_core::WorkUnit;
use pulsefold_core::job::{Input, Job};
use pulsefold_core::plan;
use pulsefold_engine::memory::{Usage, host_memory};
use pulsefold_input::Data;

pub const MAX_TASKS: usize = 1_000_000;

/// The threads that a task's memory bound allows for, and the most that the `mt` plan class gives.
const MAX_THREADS: usize = 4;

/// A split as written, with what a scheduler wants to know of it.
pub struct Split {
    pub manifest: Manifest,
    /// One for each task.
    pub demands: Vec<Demand>,
    pub data_files: Vec<DataFile>,
    /// Bytes of host memory that the engine needs for the largest task.
    pub memory: u64,
    pub max_peaks: usize,
}

pub struct Demand {
    pub operations: f64,
    pub work_unit_bytes: u64,
    /// Index into the split's data files.
    pub data_file: usize,
}

pub struct DataFile {
    /// Made from the content, because BOINC's file names are project-wide and immutable.
    pub name: String,
    pub bytes: u64,
    /// How many tasks read it.
    pub tasks: usize,
}

/// A hidden folder in the output folder. Nothing of a split shows until all of it is written.
pub struct Staging {
    out: PathBuf,
    made_out: bool,
    folder: PathBuf,
    /// Held while the folder is in use, so that one which a killed run left can be told apart.
    lock: Option<File>,
}

const STAGING: &str = ".splitting";

impl Staging {
    pub fn new(out: &Path) -> Result<Staging> {
        let (made_out, hidden) = (!out.exists(), out.join(STAGING));
        let attempt = || {
            fs::create_dir_all(&hidden)?;
            let lock = File::create(hidden.join("lock"))?;
            let busy = matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock));
            ensure!(!busy, "another `split` is writing there");
            let folder = hidden.join("new");
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::create_dir(&folder)?;
            Ok(Staging {
                out: out.to_owned(),
                made_out,
                folder,
                lock: Some(lock),
            })
        };
        attempt().with_context(|| format!("cannot write to {}", out.display()))
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// Where to prepare a filterbank.
    pub fn spool(&self) -> PathBuf {
        self.path().join("spool")
    }

    /// Moves the split into place. Over the same split it renews the files and keeps any results.
    pub fn commit(self, manifest: &Manifest) -> Result<()> {
        let out = self.out.display();
        let taken = |name: &&str| self.out.join(name).exists();
        if taken(&MANIFEST) {
            if Manifest::read(&self.out)? != *manifest {
                bail!("{out} holds another split; remove it, or give another --out");
            }
        } else if let Some(name) = [JOB, TASKS].into_iter().find(taken) {
            bail!("{out} already has `{name}`; remove it, or give another --out");
        }
        pulsefold_support::files::write_atomic_with(&self.out.join(MANIFEST), |file| {
            Ok(serde_json::to_writer_pretty(file, manifest)?)
        })?;
        move_into(self.path(), &self.out).with_context(|| format!("cannot write to {out}"))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
        // Windows and NFS keep a folder while a file in it is open.
        self.lock = None;
        let _ = fs::remove_dir_all(self.out.join(STAGING));
        if self.made_out {
            // This fails unless it is empty.
            let _ = fs::remove_dir(&self.out);
        }
    }
}

fn move_into(from: &Path, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)?.collect::<io::Result<Vec<_>>>()? {
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() && target.is_dir() {
            move_into(&entry.path(), &target)?;
        } else {
            fs::rename(entry.path(), target)?;
        }
    }
    Ok(())
}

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

/// Writes the job and `count` tasks. `label` starts their names.
pub fn write(
    staging: &Staging,
    whole: &WorkUnit,
    data: &Data,
    trials: &Trials,
    count: usize,
    label: Option<&str>,
) -> Result<Split> {
    let job = &whole.job;
    let name = split_name(whole, count, label);
    fs::write(staging.path().join(JOB), whole.to_xml())?;
    let mut tasks: Vec<Task> = Vec::with_capacity(count);
    let mut demands = Vec::with_capacity(count);
    let mut data_files: Vec<DataFile> = Vec::new();
    let mut links = Links::default();
    let digits = (count - 1).to_string().len().max(4);
    for (number, range) in trials.cut(count).into_iter().enumerate() {
        let unit = WorkUnit::part(job, range.clone());
        let task = Task {
            name: format!("{name}_{number:0digits$}"),
            series: if trials.stored_apart {
                trials.series(&range)
            } else {
                0..job.series_count()
            },
            trials: range,
            work_unit: hex(&unit.hash()),
        };
        let folder = task.folder(staging.path());
        let xml = unit.to_xml();
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(WORK_UNIT), &xml)?;
        let path = folder.join(DATA);
        let same_data = tasks.last().is_some_and(|last| last.series == task.series);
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
        tasks.push(task);
    }
    if links.copies > count / 100 {
        log::warn!("this file system has no hard links, so each task holds a copy of its data");
    }
    Ok(Split {
        memory: largest_memory(job, trials, &tasks),
        max_peaks: job.max_peaks,
        manifest: Manifest::new(name, whole, tasks),
        demands,
        data_files,
    })
}

/// Memory grows with the length of a series and with the trials that run side by side.
fn largest_memory(job: &pulsefold_core::CheckedJob, trials: &Trials, tasks: &[Task]) -> u64 {
    let ranges = || tasks.iter().map(|task| &task.trials);
    let length = |range: &&Range<usize>| {
        let lengths = trials
            .series(range)
            .map(|series| job.shape(series).nsamples);
        (lengths.max(), range.len())
    };
    [
        ranges().max_by_key(length),
        ranges().max_by_key(|range| range.len()),
    ]
    .into_iter()
    .flatten()
    .flat_map(|range| {
        let job = WorkUnit::part(job, range.clone()).job;
        [0, 1].map(|gpus| {
            host_memory(
                &job,
                Usage {
                    threads: MAX_THREADS,
                    gpus,
                    periodogram: false,
                    sifting: false,
                },
            )
        })
    })
    .fold(0, u64::max)
}

/// Safe in a shell, a URL and a submit file, and different for each job and each way to cut it.
fn split_name(whole: &WorkUnit, count: usize, label: Option<&str>) -> String {
    let source = label
        .or(whole.job.observation.source_name.as_deref())
        .unwrap_or("");
    let safe = |letter: char| match letter {
        '+' => 'p',
        _ if letter.is_ascii_alphanumeric() => letter,
        _ => '-',
    };
    let plain: String = source.chars().map(safe).take(32).collect();
    let stem = Some(plain.trim_matches('-')).filter(|stem| !stem.is_empty());
    let mut hasher = blake3::Hasher::new();
    hasher
        .update(&whole.hash())
        .update(&(count as u64).to_le_bytes());
    format!(
        "{}_{}",
        stem.unwrap_or("obs"),
        &hasher.finalize().to_hex()[..10]
    )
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

/// Gives one file many names.
#[derive(Default)]
struct Links {
    original: PathBuf,
    copies: usize,
}

impl Links {
    /// NTFS allows a file 1024 names and ext4 65,000. Past that a copy becomes the original.
    fn add(&mut self, path: &Path) -> io::Result<()> {
        if fs::hard_link(&self.original, path).is_err() {
            fs::copy(&self.original, path)?;
            self.original = path.to_owned();
            self.copies += 1;
        }
        Ok(())
    }
}
