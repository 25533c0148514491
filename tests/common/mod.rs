//! What every end-to-end test needs: the program, a scratch folder, and the optional tools.
#![allow(dead_code, reason = "each test program uses its own part")]

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_pulsefold");

/// A folder that is removed afterwards, in which the program runs with a cache of its own.
pub struct Scratch(tempfile::TempDir);

/// How a run of a program ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    /// The program, with `line` split at white space as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(PROGRAM);
        command
            .args(line.split_whitespace())
            .current_dir(self.dir())
            .env("PULSEFOLD_CACHE_DIR", self.path("cache"));
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::from(&mut self.command(line))
    }

    /// Runs `line` with one more argument, which may hold spaces.
    pub fn run_on(&self, line: &str, last: impl AsRef<OsStr>) -> Ran {
        Ran::from(self.command(line).arg(last))
    }
}

impl Ran {
    pub fn from(command: &mut Command) -> Ran {
        let output = command
            .output()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Ran {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn ok(self) -> Ran {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts the exit code, and that the message names `cause`.
    #[track_caller]
    pub fn fails(self, code: i32, cause: &str) -> Ran {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self.says(cause)
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Ran {
        assert!(
            self.stderr.contains(words),
            "no {words:?} in:\n{}",
            self.stderr
        );
        self
    }
}

/// Says that a test cannot run for want of `what`. In CI that is a failure.
pub fn skip(what: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI lacks {what}");
    // Straight to the descriptor, because the harness hides what a passing test prints.
    let test = std::thread::current();
    let _ = writeln!(
        std::io::stderr(),
        "SKIPPED {}: needs {what}",
        test.name().unwrap_or("a test")
    );
}

fn or_skip(found: Option<PathBuf>, what: &str) -> Option<PathBuf> {
    if found.is_none() {
        skip(what);
    }
    found
}

/// A file of the test data, such as `pulsar/real/28.fil`.
pub fn data(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PULSEFOLD_TEST_DATA").map(|dir| Path::new(&dir).join(name));
    or_skip(
        path.filter(|path| path.exists()),
        &format!("{name} under PULSEFOLD_TEST_DATA"),
    )
}

/// A program on the PATH.
pub fn tool(name: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let mut paths = std::env::split_paths(&folders).map(|folder| folder.join(name));
    or_skip(paths.find(|path| path.is_file()), name)
}

/// Something that tests/run.sh installs, such as `venv/bin/python`, which has riptide.
pub fn installed(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PULSEFOLD_TEST_TOOLS").map(|dir| Path::new(&dir).join(name));
    or_skip(
        path.filter(|path| path.exists()),
        &format!("{name}, which tests/run.sh installs"),
    )
}
