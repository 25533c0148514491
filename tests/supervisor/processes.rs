//! Watching and signalling the processes that a test has started.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use crate::common::Ran;
use crate::wait_for;

/// The fields of /proc/PID/stat from the state on, unless the process is dead.
fn stat(pid: u32) -> Option<Vec<String>> {
    let text = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields = text.rsplit_once(") ")?.1.split(' ');
    let fields: Vec<_> = fields.map(str::to_owned).collect();
    (!["Z", "X"].contains(&fields[0].as_str())).then_some(fields)
}

pub fn is_alive(pid: u32) -> bool {
    stat(pid).is_some()
}

/// The live processes whose `field` of [`stat`] is `value`.
fn find(field: usize, value: u32) -> Vec<u32> {
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let wanted = value.to_string();
    pids.filter(|&pid| stat(pid).is_some_and(|fields| fields[field] == wanted))
        .collect()
}

/// Clock ticks of processor time.
pub fn ticks(pid: u32) -> u64 {
    let fields = stat(pid).expect("the process is alive");
    fields[11].parse::<u64>().unwrap() + fields[12].parse::<u64>().unwrap()
}

/// Whether every thread of the process is waiting for something other than a processor.
pub fn is_asleep(pid: u32) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"))
        .unwrap()
        .flatten();
    let mut stats = threads.filter_map(|t| std::fs::read_to_string(t.path().join("stat")).ok());
    stats.all(|text| text.contains(") S "))
}

pub fn workers_of(supervisor: u32) -> Vec<u32> {
    let line = |pid| std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let children = find(1, supervisor).into_iter();
    children
        .filter(|&pid| line(pid).ends_with(b"\0worker\0"))
        .collect()
}

/// Waits for the supervisor to have a worker.
pub fn worker_of(supervisor: u32) -> u32 {
    let mut worker = None;
    wait_for("a worker", || {
        assert!(is_alive(supervisor), "the supervisor has ended");
        worker = workers_of(supervisor).pop();
        worker.is_some()
    });
    worker.unwrap()
}

pub fn signal(pid: u32, signal: libc::c_int) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(pid as libc::pid_t, signal) };
}

/// A run in a process group of its own. Dropping it kills the supervisor.
pub struct Running(Child);

impl Running {
    pub fn start(command: &mut Command) -> Running {
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        Running(command.process_group(0).spawn().unwrap())
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// Signals the whole group, as a terminal does.
    pub fn signal_all(&self, signal: libc::c_int) {
        // SAFETY: the call takes no pointer.
        unsafe { libc::killpg(self.pid() as libc::pid_t, signal) };
    }

    /// Waits for the supervisor to end, and then for every process that it started.
    pub fn finish(mut self) -> Ran {
        let mut stderr = String::new();
        let mut pipe = self.0.stderr.take().unwrap();
        pipe.read_to_string(&mut stderr).unwrap();
        wait_for("all its processes to end", || {
            find(2, self.pid()).is_empty()
        });
        Ran {
            code: self.0.wait().unwrap().code(),
            stdout: String::new(),
            stderr,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
