//! `kill -9` at any moment costs time, never the answer, and leaves nothing behind.

use std::ffi::CString;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::processes::{Running, signal, workers_of};
use crate::{Fixture, SCIENCE_2, names};

const TASK: &str = "task --backend cpu --threads 2 --checkpoint-period 0";
const RUNS: u64 = 200;

/// Has the kernel kill `pid` the moment that it writes to a file in `folder`.
fn kill_on_write(pid: u32, folder: &Path) -> OwnedFd {
    const F_SETSIG: libc::c_int = 10;
    let folder = CString::new(folder.as_os_str().as_bytes()).unwrap();
    // SAFETY: the descriptor is new and checked, and the path ends with a NUL.
    unsafe {
        let watch = libc::inotify_init1(libc::IN_CLOEXEC);
        assert!(watch >= 0, "{}", std::io::Error::last_os_error());
        let owned = OwnedFd::from_raw_fd(watch);
        assert_eq!(libc::fcntl(watch, libc::F_SETOWN, pid), 0);
        assert_eq!(libc::fcntl(watch, F_SETSIG, libc::SIGKILL), 0);
        assert_eq!(libc::fcntl(watch, libc::F_SETFL, libc::O_ASYNC), 0);
        assert!(libc::inotify_add_watch(owned.as_raw_fd(), folder.as_ptr(), libc::IN_MODIFY) >= 0);
        owned
    }
}

/// A number from 0 to 1 that depends on `seed` alone.
fn uniform(seed: u64) -> f64 {
    let hash = blake3::hash(&seed.to_le_bytes());
    f64::from(u16::from_le_bytes([hash.as_bytes()[0], hash.as_bytes()[1]])) / 65536.0
}

#[derive(Debug, Default)]
struct Tally {
    supervisors: u64,
    workers: u64,
    in_checkpoint: u64,
    in_result: u64,
    resumed: u64,
}

/// Starts the task until one kill has landed, then lets it finish. `span` follows the length of a
/// run on this machine as it is loaded now.
fn one_run(job: &Fixture, seed: u64, span: &mut Duration, tally: &mut Tally) {
    for attempt in 0.. {
        assert!(attempt < 50, "seed {seed}: no kill lands");
        let scratch = job.task_folder();
        std::fs::create_dir(scratch.path("out")).unwrap();
        scratch.write("result", "<soft_link>out/result</soft_link>\n");
        let running = Running::start(&mut scratch.command(TASK));
        let delay = span.mul_f64(uniform(seed * 100 + attempt));
        if !seed.is_multiple_of(8) {
            std::thread::sleep(delay);
        }
        let mut watch = None;
        match seed % 8 {
            0 => watch = Some(kill_on_write(running.pid(), &scratch.path("out"))),
            1 | 2 => watch = Some(kill_on_write(running.pid(), scratch.dir())),
            3 => (workers_of(running.pid()).into_iter()).for_each(|pid| signal(pid, libc::SIGKILL)),
            4 => running.signal_all(libc::SIGKILL),
            _ => signal(running.pid(), libc::SIGKILL),
        }
        let first = running.finish();
        drop(watch);

        let killed = first.code.is_none();
        let lost_worker = first.stderr.contains("the worker ended unexpectedly");
        if scratch.path("out/result").exists() {
            job.check(scratch.path("out/result"));
        }
        if killed {
            tally.supervisors += 1;
            tally.in_checkpoint += u64::from(scratch.path(".checkpoint.0.tmp").exists());
            tally.in_result += u64::from(scratch.path("out/.result.0.tmp").exists());
            let again = Running::start(&mut scratch.command(TASK)).finish().ok();
            assert!(
                !again.stderr.contains("warning"),
                "seed {seed}: {}",
                again.stderr
            );
            tally.resumed += u64::from(again.stderr.contains("resuming"));
        } else {
            tally.workers += u64::from(lost_worker);
            first.ok();
        }
        job.check(scratch.path("out/result"));
        assert_eq!(names(scratch.path("out")), ["result"]);
        assert_eq!(
            names(scratch.dir()),
            ["data", "out", "result", "workunit.xml"]
        );
        if killed || lost_worker {
            *span = span.mul_f64(1.02);
            return;
        }
        *span = span.mul_f64(0.8);
    }
}

#[test]
fn two_hundred_killed_runs_end_with_the_undisturbed_result() {
    let mut tally = Tally::default();
    for (version, seeds) in [("--science 1", 0..RUNS / 2), (SCIENCE_2, RUNS / 2..RUNS)] {
        let job = Fixture::new(&format!("{version} --acc -50:50:10")).solved();
        let scratch = job.task_folder();
        let start = Instant::now();
        scratch.run(TASK).ok();
        let mut span = start.elapsed();
        for seed in seeds {
            one_run(&job, seed, &mut span, &mut tally);
        }
    }
    println!("{tally:?}");
    assert_eq!(tally.supervisors + tally.workers, RUNS);
    let kinds = [
        tally.workers,
        tally.in_checkpoint,
        tally.in_result,
        tally.resumed,
    ];
    assert!(kinds.iter().all(|&count| count >= 5), "{tally:?}");
}
