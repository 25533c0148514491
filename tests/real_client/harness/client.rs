//! One computer: a data directory and the client that runs in it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{Project, Report, Work, account, eventually};
use crate::common::{Ran, Scratch};

/// An application for [`Client::install`].
pub struct App {
    pub name: String,
    pub program: PathBuf,
    pub api_version: Option<&'static str>,
    /// The coprocessor's type and the plan class.
    pub gpu: Option<(&'static str, &'static str)>,
}

impl App {
    pub fn new(name: &str, program: impl Into<PathBuf>) -> App {
        App {
            name: name.into(),
            program: program.into(),
            api_version: Some(boinc_api::API_VERSION),
            gpu: None,
        }
    }

    /// For example `("NVIDIA", "opencl_nvidia")`. The client needs [`Client::detect_gpus`].
    pub fn on_gpu(self, coprocessor: &'static str, plan_class: &'static str) -> App {
        App {
            gpu: Some((coprocessor, plan_class)),
            ..self
        }
    }
}

/// Dropping it ends the client and everything that the client started.
pub struct Client {
    project: Project,
    host: usize,
    scratch: Scratch,
    environment: BTreeMap<OsString, OsString>,
    preferences: BTreeMap<String, String>,
    options: String,
    detect_gpus: bool,
    user: Option<(u32, u32)>,
    /// Every client process so far. The last may be running.
    processes: Vec<Child>,
}

const PASSWORD: &str = "test";

fn elements<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> String {
    pairs
        .into_iter()
        .map(|(name, value)| format!("<{0}>{1}</{0}>\n", name.as_ref(), value.as_ref()))
        .collect()
}

impl Client {
    pub(super) fn new(project: Project, host: usize) -> Client {
        let preferences = [
            ("suspend_cpu_usage", "0"),
            ("run_if_user_active", "1"),
            ("run_gpu_if_user_active", "1"),
            ("run_on_batteries", "1"),
            ("leave_apps_in_memory", "1"),
            ("disk_interval", "1"),
            ("disk_max_used_pct", "100"),
            ("disk_min_free_gb", "0.01"),
        ];
        let client = Client {
            project,
            host,
            scratch: Scratch::new(),
            environment: BTreeMap::new(),
            preferences: preferences
                .map(|(name, value)| (name.into(), value.into()))
                .into(),
            options: String::new(),
            detect_gpus: false,
            user: None,
            processes: Vec::new(),
        };
        fs::set_permissions(client.dir(), Permissions::from_mode(0o755)).unwrap();
        fs::create_dir_all(client.project_dir()).unwrap();
        client.attach();
        client
    }

    fn attach(&self) {
        let url = self.project.url();
        self.scratch.write("gui_rpc_auth.cfg", PASSWORD);
        let account = elements([
            ("master_url", &url),
            ("authenticator", &self.authenticator()),
        ]);
        let name = format!("account_{}.xml", self.project.escaped_url());
        self.scratch
            .write(&name, format!("<account>\n{account}</account>\n"));

        // Naming the scheduler, and this version of the client, saves fetching the master page.
        let version = Ran::from(Command::new("boinc").arg("--version"))
            .ok()
            .stdout;
        let names = [
            "core_client_major_version",
            "core_client_minor_version",
            "core_client_release",
        ];
        let version = elements(names.into_iter().zip(version.split(['.', ' '])));
        let scheduler = format!("{url}scheduler");
        let project = elements([
            ("master_url", &*url),
            ("scheduler_url", &scheduler),
            ("sched_rpc_pending", "1"),
        ]);
        let state =
            format!("<client_state>\n<project>\n{project}</project>\n{version}</client_state>\n");
        self.scratch.write("client_state.xml", state);
    }

    /// The account's key, which no task may log.
    pub fn authenticator(&self) -> String {
        format!("secret_key_{}", self.host)
    }

    /// The data directory.
    pub fn dir(&self) -> &Path {
        self.scratch.dir()
    }

    pub fn project_dir(&self) -> PathBuf {
        self.dir().join("projects").join(self.project.escaped_url())
    }

    pub fn slot(&self, number: usize) -> PathBuf {
        self.dir().join(format!("slots/{number}"))
    }

    /// Copies the program into the project directory, and writes an `app_info.xml` for it alone.
    pub fn install(&mut self, app: &App) -> &mut Client {
        let name = &app.name;
        fs::copy(&app.program, self.project_dir().join(name)).unwrap();
        let api = elements(app.api_version.map(|version| ("api_version", version)));
        let gpu = app.gpu.map_or(String::new(), |(coprocessor, class)| {
            let coprocessor = elements([("type", coprocessor), ("count", "1")]);
            elements([
                ("plan_class", class),
                ("avg_ncpus", "0.2"),
                ("coproc", &format!("\n{coprocessor}")),
            ])
        });
        let info = format!(
            "<app_info>\n<app>\n<name>{name}</name>\n</app>\n\
             <file_info>\n<name>{name}</name>\n<executable/>\n</file_info>\n\
             <app_version>\n<app_name>{name}</app_name>\n<version_num>100</version_num>\n{api}{gpu}\
             <file_ref>\n<file_name>{name}</file_name>\n<main_program/>\n</file_ref>\n\
             </app_version>\n</app_info>\n"
        );
        fs::write(self.project_dir().join("app_info.xml"), info).unwrap();
        self
    }

    /// Sets a variable for the client and its tasks, which otherwise get only `PATH` and `HOME`.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Client {
        self.environment
            .insert(name.as_ref().into(), value.as_ref().into());
        self
    }

    /// Lets the client look for GPUs, with these variables, which make a test driver pose as one.
    pub fn detect_gpus<K: AsRef<OsStr>, V: AsRef<OsStr>>(
        &mut self,
        variables: impl IntoIterator<Item = (K, V)>,
    ) -> &mut Client {
        self.detect_gpus = true;
        variables
            .into_iter()
            .fold(self, |client, (name, value)| client.env(name, value))
    }

    /// Sets a computing preference, such as `cpu_usage_limit`, for the next start.
    pub fn preference(&mut self, name: &str, value: &str) -> &mut Client {
        self.preferences.insert(name.into(), value.into());
        self
    }

    /// Sets an option of `cc_config.xml`, such as `ignore_ati_dev`, for the next start.
    pub fn option(&mut self, name: &str, value: &str) -> &mut Client {
        self.options += &elements([(name, value)]);
        self
    }

    /// Gives the data directory, as it is now, to the account `boinc`, and runs the client as that
    /// account, as Debian's service does. Check [`is_root`](super::is_root) first.
    pub fn run_as_boinc(&mut self) -> &mut Client {
        let (uid, gid) = account("boinc");
        self.user = Some((uid, gid));
        Ran::from(
            Command::new("chown")
                .args(["-R", &format!("{uid}:{gid}")])
                .arg(self.dir()),
        )
        .ok();
        self
    }

    /// Queues work for this client. One that is already running gets it after [`Client::update`].
    pub fn send(&mut self, work: Work) -> &mut Client {
        self.project.records().unsent.push((self.host, work));
        self
    }

    fn configure(&self) {
        let on = |names: &str| elements(names.split_whitespace().map(|name| (name, "1")));
        let options = on(
            "no_info_fetch dont_contact_ref_site suppress_net_info skip_cpu_benchmarks \
            report_results_immediately allow_multiple_clients dont_use_vbox no_alt_platform \
            no_priority_change use_all_gpus",
        );
        let flags = on("task_debug app_msg_send checkpoint_debug trickle_debug");
        let config = format!(
            "<options>\n{options}{}</options>\n<log_flags>\n{flags}</log_flags>\n",
            self.options
        );
        self.scratch.write(
            "cc_config.xml",
            format!("<cc_config>\n{config}</cc_config>\n"),
        );
        let preferences = format!(
            "<global_preferences>\n{}</global_preferences>\n",
            elements(&self.preferences)
        );
        self.scratch.write("global_prefs_override.xml", preferences);
    }

    /// Starts the client, or starts it again.
    pub fn start(&mut self) -> &mut Client {
        self.configure();
        let log = File::options()
            .append(true)
            .create(true)
            .open(self.scratch.path("client.log"))
            .unwrap();
        let mut command = Command::new("boinc");
        command
            .arg("--dir")
            .arg(self.dir())
            .arg("--gui_rpc_unix_domain");
        command.args((!self.detect_gpus).then_some("--no_gpus"));
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.dir());
        command.envs(&self.environment).current_dir(self.dir());
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        if let Some((uid, gid)) = self.user {
            command.uid(uid).gid(gid);
        }
        // SAFETY: `prctl` is safe between fork and exec. It ends the client if the test is killed.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
        self.processes.push(command.spawn().unwrap());
        self
    }

    /// The client's process.
    pub fn pid(&self) -> u32 {
        self.processes.last().unwrap().id()
    }

    /// Runs `boinccmd` with these arguments, once the client answers.
    #[track_caller]
    pub fn command(&self, arguments: &[&str]) -> String {
        let mut command = Command::new("boinccmd");
        command
            .args(["--passwd", PASSWORD, "--unix_domain"])
            .args(arguments)
            .current_dir(self.dir());
        let attempt = || Some(Ran::from(&mut command)).filter(|ran| ran.code == Some(0));
        self.wait_for(&format!("boinccmd {arguments:?}"), attempt)
            .stdout
    }

    /// Does to a task what a volunteer can: `suspend`, `resume` or `abort`.
    #[track_caller]
    pub fn task(&self, work: &str, operation: &str) {
        self.command(&[
            "--task",
            &self.project.url(),
            &self.result_name(work),
            operation,
        ]);
    }

    /// Makes the client contact the scheduler.
    pub fn update(&self) {
        self.command(&["--project", &self.project.url(), "update"]);
    }

    /// Asks the client to close, and waits until it has.
    pub fn quit(&mut self) {
        self.command(&["--quit"]);
        let process = self.processes.last_mut().unwrap();
        let closed = eventually(|| process.try_wait().unwrap());
        assert!(
            closed.is_some(),
            "the client did not close:\n{}",
            self.log()
        );
    }

    /// Kills the client, and leaves its tasks running.
    pub fn kill(&mut self) {
        let process = self.processes.last_mut().unwrap();
        process.kill().unwrap();
        process.wait().unwrap();
    }

    /// All that the client has logged.
    pub fn log(&self) -> String {
        read(&self.scratch.path("client.log"))
    }

    /// The log of the task that is in this slot now.
    pub fn task_log(&self, slot: usize) -> String {
        read(&self.slot(slot).join("stderr.txt"))
    }

    /// Waits until `look` finds something, and fails with the logs if it never does.
    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, look: impl FnMut() -> Option<T>) -> T {
        match eventually(look) {
            Some(found) => found,
            None => panic!(
                "waited in vain for {what}:\n{}\n{}",
                self.log(),
                self.task_log(0)
            ),
        }
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str) {
        self.wait_for(&format!("{words:?} in the log"), || {
            self.log().contains(words).then_some(())
        });
    }

    pub fn result_name(&self, work: &str) -> String {
        format!("{work}_{}", self.host)
    }

    /// An output that has reached the server, whether or not its task has ended.
    pub fn uploaded(&self, work: &str, open_name: &str) -> Option<Vec<u8>> {
        self.project
            .records()
            .uploads
            .get(&format!("{}.{open_name}", self.result_name(work)))
            .cloned()
    }

    /// Waits until the client has reported its copy of a work unit.
    #[track_caller]
    pub fn report(&self, work: &str) -> Report {
        let name = self.result_name(work);
        let mut urged = false;
        let report = self.wait_for(&format!("the report of {name}"), || {
            // After a failure the client backs off for minutes.
            if !urged && self.log().contains(&format!("COMPUTE_ERROR for {name} ")) {
                self.update();
                urged = true;
            }
            self.project.records().reports.get(&name).cloned()
        });
        assert!(
            !report.stderr.contains(&self.authenticator()),
            "{}",
            report.stderr
        );
        report
    }

    /// The live processes that this client has started, directly or not, and their parents.
    pub fn task_processes(&self) -> Vec<(u32, u32)> {
        let slots = fs::canonicalize(self.dir()).unwrap().join("slots");
        let in_a_slot = |entry: fs::DirEntry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            fs::read_link(entry.path().join("cwd"))
                .ok()
                .filter(|folder| folder.starts_with(&slots))?;
            let status = fs::read_to_string(entry.path().join("stat")).ok()?;
            Some((
                pid,
                status
                    .rsplit_once(") ")?
                    .1
                    .split(' ')
                    .nth(1)?
                    .parse()
                    .ok()?,
            ))
        };
        fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(in_a_slot)
            .collect()
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

impl Drop for Client {
    fn drop(&mut self) {
        for process in &mut self.processes {
            let _ = process.kill();
            let _ = process.wait();
        }
        for (pid, _) in self.task_processes() {
            // SAFETY: takes no pointers. The process is a task of this client's.
            unsafe { libc::kill(pid as libc::pid_t, libc::SIGKILL) };
        }
    }
}
