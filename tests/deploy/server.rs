//! A project's root folder with the kit installed as the manual says, stand-ins for the two tools
//! that it calls, and the daemons' way of calling its scripts.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{PROGRAM, Ran};

/// Like the real one, it refuses a second file of the same name.
const STAGE_FILE: &str = r#"#!/bin/sh
[ $# = 2 ] && [ "$1" = --copy ] && [ -f config.xml ] || exit 1
name=download/$(basename "$2")
if [ -e "$name" ]; then cmp "$2" "$name"; else cp "$2" "$name"; fi
"#;

/// Like the real one, it refuses a second work unit of the same name.
const CREATE_WORK: &str = r#"#!/bin/sh
[ ! -e database_down ] || [ "$(wc -l < jobs)" = 0 ] || exit 1
! grep -qF -- "$3 $4 " jobs && echo "$@" >> jobs
"#;

/// The options of BOINC's `create_work` that a job must state.
const OPTIONS: [&str; 14] = [
    "appname",
    "delay_bound",
    "max_error_results",
    "max_success_results",
    "max_total_results",
    "min_quorum",
    "result_template",
    "rsc_disk_bound",
    "rsc_fpops_bound",
    "rsc_fpops_est",
    "rsc_memory_bound",
    "target_nresults",
    "wu_name",
    "wu_template",
];

pub struct Server {
    pub root: PathBuf,
    kit: PathBuf,
}

/// A call of `create_work`.
pub struct Job {
    pub options: BTreeMap<String, String>,
    pub files: Vec<String>,
}

impl Job {
    pub fn number(&self, option: &str) -> f64 {
        self.options[option].parse().unwrap()
    }
}

/// The contents of each element called `name`.
pub fn all<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    let (open, close) = (format!("<{name}>"), format!("</{name}>"));
    text.split(&open)
        .skip(1)
        .map(|rest| rest.split(&close).next().unwrap())
        .collect()
}

impl Server {
    pub fn new(root: PathBuf, split: &Path) -> Server {
        for folder in ["bin", "download", "upload", "tmp_host"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        fs::write(root.join("config.xml"), "").unwrap();
        fs::write(root.join("jobs"), "").unwrap();
        symlink(PROGRAM, root.join("bin/pulsefold")).unwrap();
        let server = Server {
            root,
            kit: split.join("boinc"),
        };
        // Another process writes the scripts: one that a thread here had open could not be run.
        for (name, text) in [("stage_file", STAGE_FILE), ("create_work", CREATE_WORK)] {
            fs::write(server.root.join(name), text).unwrap();
            fs::set_permissions(server.root.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        server
            .shell("cp stage_file create_work \"$KIT\"/bin/* bin/")
            .ok();
        server
    }

    /// Runs `line` in the root, with the kit's folder in `KIT`.
    pub fn shell(&self, line: &str) -> Ran {
        Ran::from(
            Command::new("sh")
                .args(["-c", line])
                .current_dir(&self.root)
                .env("KIT", &self.kit),
        )
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    pub fn jobs(&self) -> Vec<Job> {
        let job = |line: &str| {
            let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
            let (options, files) = words.split_at(2 * OPTIONS.len());
            let options: BTreeMap<_, _> = options
                .chunks(2)
                .map(|pair| (pair[0][2..].to_owned(), pair[1].clone()))
                .collect();
            assert!(options.keys().eq(OPTIONS), "{line}");
            Job {
                options,
                files: files.to_vec(),
            }
        };
        self.text("jobs").lines().map(job).collect()
    }

    /// Stores an output under the name that the server gave it.
    pub fn upload(&self, job: &Job, replica: usize, bytes: &[u8]) -> String {
        let name = format!("upload/{}_{replica}_r1804289383_0", job.options["wu_name"]);
        fs::write(self.root.join(&name), bytes).unwrap();
        format!("../{name}")
    }

    /// Calls the script that `option` names in daemons.xml as its daemon would: from a folder
    /// beside bin/, through the shell. A script that is named alone gets `defaults`. A current
    /// server drops any tokens after the name, and then passes no arguments at all.
    fn call(&self, option: &str, defaults: &str) -> Ran {
        let daemons = fs::read_to_string(self.kit.join("daemons.xml")).unwrap();
        let (_, rest) = daemons.split_once(&format!(" {option} ")).unwrap();
        let value = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next().unwrap(),
            None => rest.split([' ', '<']).next().unwrap(),
        };
        let (script, arguments) = match value.split_once(' ') {
            Some((script, _tokens)) => (script, ""),
            None => (value, defaults),
        };
        self.shell(&format!("cd tmp_host && ../bin/{script} {arguments}"))
    }

    pub fn init(&self, file: &str) -> Ran {
        self.call("--init_script", file)
    }

    pub fn compare(&self, file: &str, other: &str) -> Ran {
        self.call("--compare_script", &format!("{file} {other}"))
    }

    /// The work unit's id comes before the file.
    pub fn assimilate(&self, file: &str) -> Ran {
        self.call("--script", &format!("12 {file}"))
    }
}
