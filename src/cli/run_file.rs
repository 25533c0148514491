//! `run.json`: what made a folder's files, and so how `sift` and `survey` find its samples again.

use std::fs::Metadata;
use std::path::{self, Path, PathBuf};
use std::time::UNIX_EPOCH;

use anyhow::{Context, Result};
use pulsefold_support::{files, text};
use serde::{Deserialize, Serialize};

use super::typed::named_file;
use crate::deploy::joint_table::Pointing;
use crate::deploy::json_version;

pub const RUN_FILE: &str = "run.json";
const VERSION: u32 = 1;
/// Room for the paths of the most series that a search may have.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct RunFile {
    version: u32,
    /// The release of pulsefold.
    program: String,
    /// The command line, and the folder in which it ran.
    command: Vec<String>,
    directory: String,
    pub kind: Kind,
    /// The files that were read, or the folder of the split that was merged.
    pub inputs: Vec<Input>,
    /// The options that decide the files, each as one word.
    pub options: Vec<String>,
    /// The files that those name.
    option_files: Vec<Input>,
    /// Whether the search was planned for `--periodogram`.
    pub periodogram: bool,
    pub pointing: Pointing,
    /// The command line of the `sift` that made the files, if it was not the search.
    pub sifted_by: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Search,
    Merge,
    Fold,
}

/// A file as it was when it was read. A PRESTO header stands for its samples too.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub path: String,
    bytes: Option<u64>,
    /// Seconds since 1970.
    modified: Option<f64>,
}

impl Input {
    pub fn of(path: impl AsRef<Path>) -> Input {
        let path = path.as_ref();
        let is_header = (path.extension()).is_some_and(|end| end.eq_ignore_ascii_case("inf"));
        let samples = is_header.then(|| path.with_extension("dat"));
        let paths = [path].into_iter().chain(samples.as_deref());
        let files = Vec::from_iter(paths.flat_map(Path::metadata).filter(Metadata::is_file));
        let modified = |file: &Metadata| file.modified().ok()?.duration_since(UNIX_EPOCH).ok();
        Input {
            path: path::absolute(path)
                .unwrap_or_else(|_| path.to_owned())
                .display()
                .to_string(),
            bytes: files.iter().map(Metadata::len).reduce(u64::saturating_add),
            modified: (files.iter().filter_map(modified).max()).map(|since| since.as_secs_f64()),
        }
    }
}

/// The command line of this process.
pub fn command_line() -> Vec<String> {
    std::env::args_os()
        .map(|word| word.display().to_string())
        .collect()
}

/// The files that the words `options` name, which have whole paths.
fn option_files(options: &[String]) -> Vec<Input> {
    let named = options.iter().filter_map(|word| named_file(word));
    named.map(|(_, file)| Input::of(file)).collect()
}

impl RunFile {
    /// The record of this process, which is about to read `inputs`.
    pub fn new(
        kind: Kind,
        inputs: &[PathBuf],
        options: Vec<String>,
        pointing: Pointing,
    ) -> RunFile {
        RunFile {
            version: VERSION,
            program: env!("CARGO_PKG_VERSION").to_owned(),
            command: command_line(),
            directory: Input::of(".").path,
            kind,
            inputs: inputs.iter().map(Input::of).collect(),
            option_files: option_files(&options),
            options,
            periodogram: false,
            pointing,
            sifted_by: None,
        }
    }

    /// Whether it records a search of `inputs`, as they are now, with `options`.
    pub fn is_search_of(&self, inputs: &[PathBuf], options: &[String]) -> bool {
        (self.kind, &self.options[..]) == (Kind::Search, options)
            && self.inputs == Vec::from_iter(inputs.iter().map(Input::of))
            && self.option_files == option_files(options)
    }

    pub fn read(folder: &Path) -> Result<RunFile> {
        let path = folder.join(RUN_FILE);
        let read = || -> Result<RunFile> {
            let json = text::decode(&text::read_bounded(&path, MAX_BYTES)?);
            let all: serde_json::Value = serde_json::from_str(&json)?;
            json_version::check(&all, VERSION)?;
            Ok(serde_json::from_value(all)?)
        };
        read().with_context(|| path.display().to_string())
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        files::update(&folder.join(RUN_FILE), text.as_bytes())
    }
}
