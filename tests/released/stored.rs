//! Finds the fixtures, and copies them to where the program can work on them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::common::Scratch;

/// The folder of each release.
pub fn releases() -> Vec<PathBuf> {
    entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/fixtures"))
}

/// A search that a release split into tasks, computed and merged.
pub struct Job(PathBuf);

/// One task of a [`Job`].
pub struct Task(pub PathBuf);

impl Job {
    /// Every job of every release.
    pub fn all() -> Vec<Job> {
        let jobs_of = |release: PathBuf| entries(&release.join("jobs"));
        releases().into_iter().flat_map(jobs_of).map(Job).collect()
    }

    /// The job called `name` in every release.
    pub fn named(name: &str) -> Vec<Job> {
        let job_of = |release: PathBuf| Job(release.join("jobs").join(name));
        releases().into_iter().map(job_of).collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// The line on which the release's `command`, which is `search` or `split`, asked for this job.
    pub fn released_line(&self, command: &str) -> String {
        format!("{command} {}", text(&self.path("options")).trim())
    }

    /// The line that asks for the same job today.
    ///
    /// If a default changes, this is the place to add the flag that asks for the released
    /// behaviour. Time series with riptide's options need none, and are held to that.
    pub fn line(&self, command: &str) -> String {
        let line = self.released_line(command);
        let is_science_1 = text(&self.path("split/job.xml")).contains("science_version=\"1\"");
        let is_riptides = ["--Pmin", "--config"]
            .iter()
            .any(|flag| line.contains(flag));
        let needs_flag = line.contains(".fil") || !is_riptides;
        match is_science_1 && needs_flag && !line.contains("--science") {
            true => line + " --science 1",
            false => line,
        }
    }

    /// A folder with the files that [`Job::line`] names.
    pub fn inputs(&self) -> Scratch {
        let scratch = Scratch::new();
        copy(&self.path("../../inputs"), scratch.dir());
        scratch
    }

    pub fn tasks(&self) -> Vec<Task> {
        let folders = entries(&self.path("split/tasks"));
        folders.into_iter().map(Task).collect()
    }

    pub fn last_task(&self) -> Task {
        self.tasks().pop().unwrap()
    }
}

impl Task {
    /// Every task of every release.
    pub fn all() -> Vec<Task> {
        Job::all().iter().flat_map(Job::tasks).collect()
    }

    /// A folder with the work unit and its data, and no result.
    pub fn inputs(&self) -> Scratch {
        let scratch = Scratch::new();
        for name in ["workunit.xml", "data"] {
            scratch.write(name, bytes(&self.0.join(name)));
        }
        scratch
    }

    pub fn result(&self) -> PathBuf {
        self.0.join("result")
    }
}

/// What is in `folder`, in order. It must not be empty, or a loop over it would test nothing.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let listing = fs::read_dir(folder).unwrap_or_else(|error| panic!("{folder:?}: {error}"));
    let mut paths: Vec<_> = listing.map(|entry| entry.unwrap().path()).collect();
    assert!(!paths.is_empty(), "{folder:?} is empty");
    paths.sort();
    paths
}

pub fn name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

pub fn bytes(path: &Path) -> Vec<u8> {
    fs::read(path).unwrap_or_else(|error| panic!("{path:?}: {error}"))
}

pub fn text(path: &Path) -> String {
    String::from_utf8(bytes(path)).unwrap()
}

/// Copies a folder with all that is in it.
pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for path in entries(from) {
        match path.is_dir() {
            true => copy(&path, &to.join(name(&path))),
            false => fs::write(to.join(name(&path)), bytes(&path)).unwrap(),
        }
    }
}

/// Asserts that the file `made` has the bytes of the file `stored`.
#[track_caller]
pub fn assert_same(made: &Path, stored: &Path) {
    let (new, old) = (bytes(made), bytes(stored));
    if let (Ok(new), Ok(old)) = (str::from_utf8(&new), str::from_utf8(&old)) {
        for (new, old) in new.lines().zip(old.lines()) {
            assert_eq!(new, old, "this build differs from {stored:?}");
        }
    }
    assert!(new == old, "this build differs from {stored:?}");
}
