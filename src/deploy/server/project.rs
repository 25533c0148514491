//! A project's root folder and its `config.xml`.

use std::fs::{self, File, TryLockError};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use pulsefold_support::files::{CannotWrite, make_folder};
use pulsefold_support::text;

use crate::deploy::markup::{self, Element};

/// The project's settings and daemons, in its root.
pub const CONFIG: &str = "config.xml";
/// The folder in the root that holds all that pulsefold keeps on the server.
pub const OUR_FOLDER: &str = "pulsefold";
/// The copy of the program that the daemons run.
pub const PROGRAM: &str = "bin/pulsefold";

const MAX_XML_BYTES: u64 = 4 << 20;

/// A BOINC project, with its settings as they were when it was opened.
pub struct Project {
    root: PathBuf,
    config: String,
}

impl Project {
    /// Reads the settings of the project whose root is `root`.
    pub fn open(root: &Path) -> Result<Project> {
        ensure!(
            root.join(CONFIG).exists(),
            "{} has no {CONFIG}; run this in the root of the BOINC project, or give --project",
            root.display()
        );
        let root = root.canonicalize()?;
        let config = read_xml(&root.join(CONFIG))?;
        Ok(Project { root, config })
    }

    /// The absolute path of something in the root.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    /// The value of a setting. Empty if there is none.
    pub fn setting(&self, name: &str) -> String {
        let config = self.settings();
        markup::readable(config.map_or("", |config| config.value(name)))
    }

    /// Whether a setting is switched on.
    pub fn has(&self, name: &str) -> bool {
        self.settings().is_some_and(|config| config.flag(name))
    }

    fn settings(&self) -> Option<Element<'_>> {
        markup::elements(&self.config, "boinc", &["config"]).pop()
    }

    /// The command lines of the daemons that are not disabled.
    pub fn daemons(&self) -> Vec<String> {
        let daemons = markup::elements(&self.config, "boinc", &["daemon"]);
        let enabled = daemons.iter().filter(|daemon| !daemon.flag("disabled"));
        (enabled.map(|daemon| markup::readable(daemon.value("cmd")))).collect()
    }

    /// Whether `bin/stop` has asked the daemons to stop.
    pub fn is_stopped(&self) -> bool {
        self.path("stop_daemons").exists()
    }

    /// A command that runs a program of the project, such as `bin/xadd`, in its root.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.path(program));
        command.current_dir(&self.root);
        command
    }

    /// Waits until no other pulsefold is changing the project, and keeps others out until the file
    /// is dropped. Child processes inherit the lock, so one that outlives a killed parent is waited
    /// for too.
    pub fn lock(&self) -> Result<File> {
        let path = self.path(OUR_FOLDER).join("lock");
        let attempt = || -> Result<File> {
            make_folder(&self.path(OUR_FOLDER))?;
            let file = File::options().append(true).create(true).open(&path)?;
            if let Err(TryLockError::WouldBlock) = file.try_lock() {
                log::info!("waiting for another pulsefold to finish with the project");
            }
            file.lock()?;
            // SAFETY: the descriptor is open, and this only clears its close-on-exec flag.
            unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFD, 0) };
            Ok(file)
        };
        attempt().with_context(|| CannotWrite(path.clone()))
    }
}

/// Reads one of the project's XML files for [`markup`].
pub fn read_xml(path: &Path) -> Result<String> {
    let attempt = || {
        let bytes = text::read_bounded(path, MAX_XML_BYTES)?;
        ensure!(
            !bytes.contains(&0),
            "it is UTF-16 or damaged, and BOINC cannot read it either; save it as UTF-8"
        );
        Ok(markup::widen(&bytes))
    };
    attempt().with_context(|| path.display().to_string())
}

/// Runs a tool and returns its standard output. If it fails, the error quotes its last words.
pub fn output_of(command: &mut Command) -> Result<String> {
    let name = Path::new(command.get_program()).display().to_string();
    let output = command
        .output()
        .with_context(|| format!("cannot run {name}"))?;
    let said = text::decode(&output.stdout);
    ensure!(
        output.status.success(),
        "{name} failed ({}): {}",
        output.status,
        last_words(&(said + "\n" + &text::decode(&output.stderr)))
    );
    Ok(said)
}

/// The last few lines of what a tool printed, as one line.
pub fn last_words(said: &str) -> String {
    let lines: Vec<&str> = (said.lines().map(str::trim))
        .filter(|line| !line.is_empty())
        .collect();
    lines[lines.len().saturating_sub(3)..].join(" ")
}

/// Removes a file, or a folder with all that is in it. That it does not exist is no error.
pub fn remove(path: &Path) -> Result<()> {
    let outcome = match path.symlink_metadata() {
        Ok(entry) if entry.is_dir() => fs::remove_dir_all(path),
        _ => fs::remove_file(path),
    };
    match outcome {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("cannot remove {}", path.display())),
    }
}
