//! What a task meets on a volunteer's computer. It must always upload the same bytes.
//!
//! To make a short task last without using the processor, a test stops its worker with a signal. The
//! supervisor, which is what the client knows, runs on.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::Duration;

use crate::common::{self, PROGRAM, Scratch};
use crate::harness::{App, Client, Project, Report, Work, account, is_root};

/// `workunit.xml`, `data` and the standalone `result` of a task of about a second.
static TASK: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    let scratch = Scratch::new();
    scratch
        .run("simulate obs.tim --nsamples 524288 --tsamp 0.00025")
        .ok();
    scratch
        .run("split obs.tim --science 2 --Pmin 0.3 --Pmax 3 --bmin 240 --acc=-35:35:5 --out split")
        .ok();
    let folder = crate::only_task(&scratch);
    common::Ran::from(
        scratch
            .command("task --backend cpu --threads 1")
            .current_dir(&folder),
    )
    .ok();
    ["workunit.xml", "data", "result"].map(|name| fs::read(folder.join(name)).unwrap())
});

fn pulsefold() -> App {
    App::new("pulsefold", PROGRAM)
}

/// The task, with its files on the server's side kept in the client's scratch folder.
fn work(client: &Client) -> Work {
    let folder = client.dir().join("server");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("workunit.xml"), &TASK[0]).unwrap();
    fs::write(folder.join("data"), &TASK[1]).unwrap();
    Work::pulsefold("wu", &folder)
}

/// A client that has `app` and the task, and is not yet running.
fn client_with(app: &App) -> Option<Client> {
    let mut client = Project::start()?.client();
    let work = work(&client);
    client.install(app).send(work);
    Some(client)
}

/// The task's worker process, stopped.
struct Held {
    supervisor: u32,
    worker: u32,
}

impl Held {
    /// Starts the client, and lets the task creep on until the client has seen a checkpoint.
    fn midway(client: &mut Client) -> Held {
        let client = &*client.start();
        let held = client.wait_for("a worker", || {
            let is_worker = |pid| {
                fs::read(format!("/proc/{pid}/cmdline"))
                    .is_ok_and(|line| line.ends_with(b"\0worker\0"))
            };
            let (worker, supervisor) = client
                .task_processes()
                .into_iter()
                .find(|&(pid, _)| is_worker(pid))?;
            Some(Held { supervisor, worker })
        });
        held.signal(libc::SIGSTOP);
        client.wait_for("the worker to begin", || {
            held.release();
            sleep(Duration::from_millis(20));
            held.signal(libc::SIGSTOP);
            let saved = client.slot(0).join("checkpoint").exists();
            // A checkpoint waits for its period, so the worker need not run until then.
            sleep(Duration::from_millis(if held.cpu_ticks() > 15 {
                1000
            } else {
                0
            }));
            saved.then_some(())
        });
        client.wait_for_log("wu_1 checkpointed");
        held
    }

    fn signal(&self, signal: libc::c_int) {
        // SAFETY: takes no pointers. The process is this test's task's.
        let status = unsafe { libc::kill(self.worker as libc::pid_t, signal) };
        assert_eq!(status, 0, "the worker has gone");
    }

    fn release(&self) {
        self.signal(libc::SIGCONT);
    }

    fn cpu_ticks(&self) -> u64 {
        let status =
            fs::read_to_string(format!("/proc/{}/stat", self.worker)).expect("the worker has gone");
        let fields = status.rsplit_once(") ").unwrap().1.split(' ');
        fields
            .skip(11)
            .take(2)
            .map(|ticks| ticks.parse::<u64>().unwrap())
            .sum()
    }

    /// Asserts that a suspension stops the worker, and resumes the task.
    fn suspend_and_resume(&self, client: &Client) {
        client.task("wu", "suspend");
        client.wait_for_log("sent <suspend/>");
        sleep(Duration::from_secs(1));
        self.release();
        client.wait_for("the worker to rest", || {
            let before = self.cpu_ticks();
            sleep(Duration::from_secs(3));
            (self.cpu_ticks() == before).then_some(())
        });
        assert_eq!(client.uploaded("wu", "result"), None);
        client.task("wu", "resume");
    }
}

fn owner(pid: u32) -> u32 {
    fs::metadata(format!("/proc/{pid}")).unwrap().uid()
}

fn wait_for_no_process(client: &Client) {
    client.wait_for("the task's processes to end", || {
        client.task_processes().is_empty().then_some(())
    });
}

/// Asserts that the task ended with the right bytes, after being started `runs` times.
#[track_caller]
fn finishes(client: &Client, runs: usize) -> Report {
    let report = client.report("wu").ok();
    assert!(report.output("result") == TASK[2]);
    assert_eq!(
        report.stderr.matches("trials on").count(),
        runs,
        "{}",
        report.stderr
    );
    assert!(!report.stderr.contains("standalone"), "{}", report.stderr);
    assert_eq!(client.task_processes(), []);
    report
}

#[test]
fn suspend_and_resume() {
    let Some(mut client) = client_with(&pulsefold()) else {
        return;
    };
    let held = Held::midway(&mut client);
    held.suspend_and_resume(&client);
    assert!(
        finishes(&client, 1).cpu_time > 0.15,
        "the worker's time is not counted"
    );
}

#[test]
fn a_client_restart_while_suspended() {
    let Some(mut client) = client_with(&pulsefold()) else {
        return;
    };
    Held::midway(&mut client);
    client.command(&["--set_run_mode", "never"]);
    client.wait_for_log("sent <suspend/>");
    client.quit();
    wait_for_no_process(&client);
    client.start().command(&["--set_run_mode", "auto"]);
    finishes(&client, 2)
        .says("asked the task to quit")
        .says("resuming at");
}

#[test]
fn a_killed_client() {
    let Some(mut client) = client_with(&pulsefold()) else {
        return;
    };
    Held::midway(&mut client);
    let evidence = format!("the client is gone: its process {} has ended", client.pid());
    client.kill();
    wait_for_no_process(&client);
    finishes(client.start(), 2)
        .says(&evidence)
        .says("resuming at");
}

#[test]
fn a_killed_client_that_is_restarted_at_once() {
    let Some(mut client) = client_with(&pulsefold()) else {
        return;
    };
    Held::midway(&mut client);
    client.kill();
    finishes(client.start(), 2)
        .says("the client is gone")
        .says("resuming at");
}

#[test]
fn the_service_account() {
    let Some(mut client) = client_with(&pulsefold()).filter(|_| is_root()) else {
        return;
    };
    let held = Held::midway(client.run_as_boinc());
    assert_eq!(
        [client.pid(), held.supervisor, held.worker].map(owner),
        [account("boinc").0; 3]
    );
    held.release();
    finishes(&client, 1);
}

#[test]
fn an_account_that_may_not_probe_the_client() {
    run_as_another_account_than_the_client(Duration::ZERO);
}

/// In this arrangement AstroPulse took its client for dead after 10 s, again and again. The task
/// here outlasts the 30 s for which BOINC's own API waits for a heartbeat.
#[test]
#[ignore = "slow tier: needs 35 s of a real client's heartbeats"]
fn slow_an_account_that_may_not_probe_the_client_outlasts_the_timeouts() {
    run_as_another_account_than_the_client(Duration::from_secs(35));
}

/// Runs the task as `boinc` under a client that is root, and holds it up midway for `delay`.
fn run_as_another_account_than_the_client(delay: Duration) {
    if !is_root() || common::tool("setpriv").is_none() {
        return;
    }
    let scratch = Scratch::new();
    let script = "#!/bin/sh\nchmod -R a+rwX ../..\n\
        exec setpriv --reuid boinc --regid boinc --clear-groups \"$(dirname \"$0\")/real\" \"$@\"\n";
    scratch.write("wrapper", script);
    fs::set_permissions(scratch.path("wrapper"), fs::Permissions::from_mode(0o755)).unwrap();
    let Some(mut client) = client_with(&App::new("pulsefold", scratch.path("wrapper"))) else {
        return;
    };
    fs::copy(PROGRAM, client.project_dir().join("real")).unwrap();

    let held = Held::midway(&mut client);
    assert_eq!(
        [client.pid(), held.supervisor].map(owner),
        [0, account("boinc").0]
    );
    sleep(delay);
    held.release();
    finishes(&client, 1);
}

#[test]
fn no_api_version() {
    let Some(mut client) = client_with(&App {
        api_version: None,
        ..pulsefold()
    }) else {
        return;
    };
    let held = Held::midway(&mut client);
    assert!(
        !client.slot(0).join("boinc_mmap_file").exists(),
        "this should be System V memory"
    );
    held.suspend_and_resume(&client);
    finishes(&client, 1);
}

#[test]
fn an_abort() {
    let Some(mut client) = client_with(&pulsefold()) else {
        return;
    };
    Held::midway(&mut client);
    client.task("wu", "abort");
    wait_for_no_process(&client);
    let report = client.report("wu");
    assert_eq!((report.exit_status, report.outputs.len()), (203, 0));
    assert!(
        !client.log().contains("abort request timed out"),
        "{}",
        client.log()
    );
}

#[test]
fn a_missing_gpu_is_a_temporary_exit_with_a_notice() {
    let Some(project) = Project::start() else {
        return;
    };
    let mut client = project.client();
    let (work, no_drivers) = (work(&client), Scratch::new());
    // A declared coprocessor gets the task scheduled although there is no such device.
    client.option(
        "coproc",
        "\n<type>ATI</type>\n<count>1</count>\n<device_nums>0</device_nums>\n",
    );
    client
        .install(&pulsefold().on_gpu("ATI", "gpu"))
        .detect_gpus([("OCL_ICD_VENDORS", no_drivers.dir())]);
    client
        .send(work.on_gpu())
        .start()
        .wait_for_log("postponed for 600 seconds");
    let notices = client.command(&["--get_notices"]);
    assert!(notices.contains("ATI GPU 0"), "{notices}\n{}", client.log());
}

#[test]
fn the_clients_figure_for_memory_counts_the_worker_once() {
    let Some(mut client) = client_with(&pulsefold()) else {
        return;
    };
    let held = Held::midway(&mut client);
    let resident = |pid: u32| {
        let pages = fs::read_to_string(format!("/proc/{pid}/statm")).unwrap();
        4096.0 * pages.split(' ').nth(1).unwrap().parse::<f64>().unwrap()
    };
    let (worker, supervisor) = (resident(held.worker), resident(held.supervisor));
    assert!(supervisor < worker * 0.75, "{supervisor} {worker}");
    // The client looks every ten seconds, and moves its figure half of the way each time.
    let figure = || {
        let tasks = client.command(&["--get_tasks"]);
        let megabytes = tasks
            .split("working set size: ")
            .nth(1)?
            .split(' ')
            .next()?;
        Some(megabytes.parse::<f64>().ok()? * f64::from(1 << 20))
    };
    let seen = client.wait_for("the worker's memory", || {
        figure().filter(|bytes| *bytes > worker * 0.8)
    });
    assert!(
        seen < (worker + supervisor) * 1.1,
        "{seen} {worker} {supervisor}"
    );
    held.release();
    assert!(client.report("wu").ok().output("result") == TASK[2]);
}
