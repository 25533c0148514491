//! A project's root folder with stand-ins for BOINC's tools, and the daemons' way of calling
//! pulsefold's scripts.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{PROGRAM, Ran};

const MAKE_PROJECT: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/deploy/stand_in/make_project.sh"
);

/// The options of BOINC's `create_work` that a job must state.
const OPTIONS: [&str; 16] = [
    "appname",
    "batch",
    "credit",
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

/// A work unit that `create_work` has made.
pub struct Job {
    pub options: BTreeMap<String, String>,
    /// Its downloads, relative to the root.
    pub files: Vec<String>,
}

impl Job {
    pub fn name(&self) -> &str {
        &self.options["wu_name"]
    }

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
    /// A new project, with nothing of pulsefold's.
    pub fn bare(root: PathBuf) -> Server {
        fs::create_dir_all(&root).unwrap();
        Ran::from(Command::new(MAKE_PROJECT).current_dir(&root)).ok();
        let kit = PathBuf::new();
        Server { root, kit }
    }

    /// A project with the kit of `split` installed as the manual says.
    pub fn new(root: PathBuf, split: &Path) -> Server {
        let mut server = Server::bare(root);
        server.kit = split.join("boinc");
        symlink(PROGRAM, server.root.join("bin/pulsefold")).unwrap();
        let daemons = fs::read_to_string(server.kit.join("daemons.xml")).unwrap();
        server.edit("config.xml", "</daemons>", &(daemons + "</daemons>"));
        server.edit("config.xml", "per_wu>0<", "per_wu>1<");
        server.edit(
            "project.xml",
            "</boinc>",
            "<app><name>pulsefold</name></app></boinc>",
        );
        // Another process copies the scripts: one that a thread here had open could not be run.
        server.shell("cp \"$KIT\"/bin/* bin/ && xadd").ok();
        server
    }

    /// A shell in the root. It has bin/ and the program on its `PATH`, and the kit in `KIT`.
    pub fn command(&self, line: &str) -> Command {
        let folders = [self.root.join("bin"), Path::new(PROGRAM).with_file_name("")];
        let path = std::env::var_os("PATH").unwrap();
        let path = std::env::join_paths(folders.into_iter().chain(std::env::split_paths(&path)));
        let mut shell = Command::new("sh");
        (shell.args(["-c", line]).current_dir(&self.root))
            .env("PATH", path.unwrap())
            .env("KIT", &self.kit);
        shell
    }

    pub fn shell(&self, line: &str) -> Ran {
        Ran::from(&mut self.command(line))
    }

    pub fn sql(&self, query: &str) -> String {
        let mut client = self.command("MYSQL_PWD='a&b c' mariadb --user=pf --execute=\"$0\"");
        Ran::from(client.arg(query)).ok().stdout
    }

    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.text(name);
        assert!(text.contains(old), "{text}");
        fs::write(self.root.join(name), text.replace(old, new)).unwrap();
    }

    /// The paths of the files under the root whose names match a shell pattern.
    pub fn find(&self, pattern: &str) -> Vec<String> {
        let found = self.shell(&format!("find . -name '{pattern}' ! -type d | sort"));
        found.ok().stdout.lines().map(str::to_owned).collect()
    }

    /// Whether the scheduler would tell a client to delete its sticky file `name`.
    pub fn releases(&self, name: &str) -> bool {
        let name = name.rsplit('/').next().unwrap();
        let grep = format!("echo {name} | grep -qEf file_delete_regex");
        self.shell(&grep).code == Some(0)
    }

    /// Ends a work unit as the assimilator does. An `error_mask` of 0 is a success.
    pub fn close(&self, job: &Job, error_mask: u32) {
        self.sql(&format!(
            "UPDATE workunit SET assimilate_state = 2, error_mask = {error_mask} WHERE name = '{}'",
            job.name()
        ));
    }

    pub fn open_jobs(&self) -> Vec<Job> {
        self.jobs_where("assimilate_state < 2")
    }

    pub fn jobs(&self) -> Vec<Job> {
        self.jobs_where("1")
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    fn jobs_where(&self, condition: &str) -> Vec<Job> {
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
        self.sql(&format!(
            "SELECT call FROM workunit WHERE {condition} ORDER BY name"
        ))
        .lines()
        .map(job)
        .collect()
    }

    /// Stores an output under the name that the server gave it.
    pub fn upload(&self, job: &Job, replica: usize, bytes: &[u8]) -> String {
        let name = format!("upload/1f/{}_{replica}_r1804289383_0", job.name());
        fs::create_dir_all(self.root.join("upload/1f")).unwrap();
        fs::write(self.root.join(&name), bytes).unwrap();
        format!("../{name}")
    }

    /// Calls the script that `option` names in config.xml as its daemon would: from a folder
    /// beside bin/, through the shell. A script that is named alone gets `defaults`. A current
    /// server drops any tokens after the name, and then passes no arguments at all.
    fn call(&self, option: &str, defaults: &str) -> Ran {
        let daemons = self.text("config.xml");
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
