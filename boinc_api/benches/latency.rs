//! Times an application's reactions, from the client's message to the effect. Linux only.
//!
//! ```text
//! cargo bench -p boinc_api --features stand-in --bench latency [-- [OPEN_NAME=FILE]... PROGRAM [ARGUMENT]...]
//! ```
//!
//! Give absolute paths. With no program it times a loop around `Task::poll`. A program must compute
//! on one thread, in its own process or a child, for half a minute or more. It counts as computing
//! while the kernel shows that thread as runnable, and as gone when it and that thread have ended.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use boinc_api::stand_in::{Run, StandIn};

const RUNS: u32 = 20;

struct App {
    inputs: Vec<(String, Vec<u8>)>,
    program: PathBuf,
    arguments: Vec<String>,
}

/// The application, computing.
struct Busy {
    run: Run,
    /// The computing thread's folder in /proc.
    thread: PathBuf,
    _folder: tempfile::TempDir,
}

fn main() {
    let mut words: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    if words == ["spin"] {
        boinc_api::run(|task| {
            loop {
                task.poll()?
            }
        })
        .now();
    }
    if !cfg!(target_os = "linux") {
        return eprintln!("this benchmark needs Linux's /proc");
    }
    let named = words.iter().map_while(|word| word.split_once('='));
    let inputs: Vec<_> = named
        .map(|(name, file)| (name.to_owned(), std::fs::read(file).expect(file)))
        .collect();
    let mut command = words.split_off(inputs.len()).into_iter();
    let (program, arguments) = match command.next() {
        Some(program) => (std::path::absolute(program).unwrap(), command.collect()),
        None => (std::env::current_exe().unwrap(), vec!["spin".into()]),
    };
    let app = App {
        inputs,
        program,
        arguments,
    };

    println!(
        "{:<32}{:>6}{:>8}{:>8}{:>8}",
        "seconds", "runs", "min", "median", "max"
    );
    let (suspends, resumes) = suspend_and_resume(&app);
    show("suspend, until work stops", suspends);
    show("resume, until work continues", resumes);
    show(
        "quit, until exit",
        (0..RUNS)
            .map(|run| until_exit(app.start(run, None), Run::quit))
            .collect(),
    );
    show(
        "abort, until exit",
        (0..RUNS)
            .map(|run| until_exit(app.start(run, None), Run::abort))
            .collect(),
    );
    show(
        "quit while suspended, until exit",
        (0..RUNS)
            .map(|run| quit_while_suspended(&app, run))
            .collect(),
    );
    show(
        "client dead, until exit",
        (0..RUNS / 2).map(|run| dead_client(&app, run)).collect(),
    );
}

/// Spreads the runs evenly over a second, so that they meet every phase of any timer.
fn stagger(run: u32) {
    std::thread::sleep(Duration::from_secs_f64(
        (f64::from(run) * 0.618_034).fract(),
    ));
}

impl App {
    fn start(&self, run: u32, client_pid: Option<u32>) -> Busy {
        let folder = tempfile::tempdir().unwrap();
        let mut client = StandIn::new(folder.path()).unwrap();
        client.set("client_pid", client_pid.unwrap_or(std::process::id()));
        for (name, bytes) in &self.inputs {
            client.input(name, bytes).unwrap();
        }
        let mut launched = client
            .launch(Command::new(&self.program).args(&self.arguments))
            .unwrap();
        let process = PathBuf::from(format!("/proc/{}", launched.pid().unwrap()));
        let mut thread = None;
        let found = launched.wait_until(|_| {
            thread = threads(&process)
                .into_iter()
                .find(|thread| cpu_ticks(thread) >= 20);
            thread.is_some()
        });
        found.unwrap();
        stagger(run);
        Busy {
            run: launched,
            thread: thread.unwrap(),
            _folder: folder,
        }
    }
}

/// The threads of a process and of its descendants.
fn threads(process: &Path) -> Vec<PathBuf> {
    let own = std::fs::read_dir(process.join("task"))
        .into_iter()
        .flatten()
        .flatten();
    let mut all: Vec<_> = own.map(|entry| entry.path()).collect();
    for other in std::fs::read_dir("/proc").unwrap().flatten() {
        if stat(&other.path(), 1).is_some_and(|parent| process.ends_with(parent)) {
            all.extend(threads(&other.path()));
        }
    }
    all
}

/// A field of `stat`, counted from the state.
fn stat(thread: &Path, field: usize) -> Option<String> {
    let text = std::fs::read_to_string(thread.join("stat")).ok()?;
    Some(text.rsplit_once(") ")?.1.split(' ').nth(field)?.to_owned())
}

fn cpu_ticks(thread: &Path) -> u64 {
    stat(thread, 11)
        .and_then(|ticks| ticks.parse().ok())
        .unwrap_or(0)
}

fn is_computing(thread: &Path) -> bool {
    stat(thread, 0).is_some_and(|state| state == "R")
}

/// The time from `start` until `condition` began to hold for `lasting` without a break.
fn time_until(start: Instant, lasting: Duration, condition: impl Fn() -> bool) -> Duration {
    let mut since = None;
    loop {
        since = condition().then(|| since.unwrap_or_else(Instant::now));
        if let Some(since) = since.filter(|since: &Instant| since.elapsed() >= lasting) {
            return since - start;
        }
        assert!(
            start.elapsed() < Duration::from_secs(70),
            "the application did not react"
        );
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn suspend(busy: &Busy) -> Duration {
    let start = Instant::now();
    busy.run.suspend();
    time_until(start, Duration::from_millis(200), || {
        !is_computing(&busy.thread)
    })
}

fn suspend_and_resume(app: &App) -> (Vec<Duration>, Vec<Duration>) {
    let busy = app.start(0, None);
    let cycle = |run| {
        let stopped = suspend(&busy);
        stagger(run);
        let start = Instant::now();
        busy.run.resume();
        let resumed = time_until(start, Duration::from_millis(10), || {
            is_computing(&busy.thread)
        });
        stagger(run + RUNS);
        (stopped, resumed)
    };
    (0..RUNS).map(cycle).unzip()
}

fn until_exit(mut busy: Busy, cause: impl FnOnce(&mut Run)) -> Duration {
    let start = Instant::now();
    cause(&mut busy.run);
    busy.run.wait().unwrap();
    time_until(start, Duration::ZERO, || {
        stat(&busy.thread, 0).is_none_or(|state| state == "Z")
    })
}

fn quit_while_suspended(app: &App, run: u32) -> Duration {
    let busy = app.start(run, None);
    suspend(&busy);
    until_exit(busy, Run::quit)
}

fn dead_client(app: &App, run: u32) -> Duration {
    let mut client = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let busy = app.start(run, Some(client.id()));
    let taken = until_exit(busy, |run| {
        run.fall_silent();
        client.kill().unwrap();
    });
    client.wait().unwrap();
    taken
}

fn show(what: &str, mut times: Vec<Duration>) {
    times.sort();
    let [least, median, most] =
        [0, times.len() / 2, times.len() - 1].map(|at| times[at].as_secs_f64());
    println!(
        "{what:<32}{:>6}{least:>8.3}{median:>8.3}{most:>8.3}",
        times.len()
    );
}
