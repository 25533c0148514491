//! One observation of a survey, and the child process that searches it.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use pulsefold_opencl::process::{self, Launcher};
use pulsefold_support::files::{self, CannotWrite};
use pulsefold_support::text;

use crate::cli::run_file::{RUN_FILE, RunFile};
use crate::deploy::joint_table::TABLES;

/// The folder that has a folder for each observation.
pub const BEAMS: &str = "beams";
/// The file in an observation's folder that has its search's messages.
const LOG: &str = "log";

pub struct Beam {
    pub files: Vec<PathBuf>,
    /// Its `--out`, relative to the survey's.
    pub folder: String,
}

/// Why a search ended without its files.
pub struct Failure {
    /// Its exit code, unless a signal ended it.
    pub code: Option<i32>,
    pub why: String,
}

impl Beam {
    /// The beams with these files. Each folder is named after the first file, with a hash of its path
    /// where that name is not enough.
    pub fn all(observations: Vec<Vec<PathBuf>>) -> Vec<Beam> {
        let stem = |files: &[PathBuf]| {
            let stem = files[0].file_stem().unwrap_or_default().to_string_lossy();
            let is_unsafe = |c: char| !c.is_alphanumeric() && !"+-_.".contains(c);
            let stem: String = stem.replace(is_unsafe, "_").chars().take(60).collect();
            stem.trim_matches('.').to_owned()
        };
        let mut counts = HashMap::<String, usize>::from([(String::new(), 1)]);
        for files in &observations {
            *counts.entry(stem(files).to_lowercase()).or_default() += 1;
        }
        let beam = |files: Vec<PathBuf>| {
            let mut name = stem(&files);
            if counts[&name.to_lowercase()] > 1 {
                let hash = blake3::hash(files[0].as_os_str().as_encoded_bytes());
                name = format!("{name}_{}", &hash.to_hex()[..8]);
            }
            let folder = format!("{BEAMS}/{name}");
            Beam { files, folder }
        };
        observations.into_iter().map(beam).collect()
    }

    pub fn file(&self) -> String {
        self.files[0].display().to_string()
    }

    /// The record of its search with `options` in the survey's folder `out`, if that is finished.
    pub fn finished(&self, out: &Path, options: &[String]) -> Option<RunFile> {
        let folder = out.join(&self.folder);
        let has_table = TABLES.iter().any(|name| folder.join(name).exists());
        (RunFile::read(&folder).ok())
            .filter(|record| has_table && record.is_search_of(&self.files, options))
    }

    /// Searches it with the options `words`, in a process of its own. A beam that exhausts the memory
    /// then ends no other. Once `should_stop` says so, the search saves and stops.
    pub fn search(
        &self,
        out: &Path,
        words: &[String],
        should_stop: impl Fn() -> bool,
    ) -> Result<Option<Failure>> {
        let (folder, log) = (out.join(&self.folder), out.join(&self.folder).join(LOG));
        let messages = files::make_folder(&folder).and_then(|()| File::create(&log));
        let messages = messages.with_context(|| CannotWrite(log.clone()))?;
        files::remove(&folder.join(RUN_FILE));
        let mut command = Launcher::ThisProgram.command()?;
        command
            .arg("search")
            .args(words)
            .arg("--out")
            .arg(std::path::absolute(&folder)?);
        command.arg("--").args(&self.files);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(messages);
        let mut child = process::spawn(&mut command).context("cannot start a search")?;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if should_stop() {
                child.stdin = None;
            }
            std::thread::sleep(Duration::from_millis(5));
        };
        if status.success() {
            return Ok(None);
        }
        let said = text::decode(&std::fs::read(&log).unwrap_or_default());
        let error = said
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix("error: "));
        Ok(Some(Failure {
            code: status.code(),
            why: error.map_or_else(|| format!("the search ended with {status}"), str::to_owned),
        }))
    }
}
