//! pulsefold under the stand-in BOINC client.

use std::path::PathBuf;
use std::time::Duration;

use boinc_api::stand_in::{Run, StandIn, Verdict};
use boinc_api::{GpuAssignment, GpuVendor};

use crate::common::Scratch;
use crate::processes::{is_alive, is_asleep, signal, ticks, worker_of};
use crate::{BRIEF, ENDLESS, Fixture, MANY, wait_for};

struct Slot {
    client: StandIn,
    result: PathBuf,
    scratch: Scratch,
}

impl Slot {
    fn new(fixture: &Fixture) -> Slot {
        let scratch = Scratch::new();
        let mut client = StandIn::new(scratch.dir()).unwrap();
        client.input("workunit.xml", &fixture.work_unit).unwrap();
        client.input("data", &fixture.data).unwrap();
        Slot {
            result: client.output("result").unwrap(),
            client,
            scratch,
        }
    }

    /// Starts the task on a computer with no OpenCL driver.
    fn launch(&self, options: &str) -> Run {
        let mut command = self.scratch.command(options);
        command.env("OCL_ICD_VENDORS", self.client.slot());
        self.client.launch(&mut command).unwrap()
    }

    #[track_caller]
    fn expect(&self, mut run: Run, verdict: Verdict) {
        assert_eq!(run.wait().unwrap(), verdict, "{}", self.client.stderr());
    }

    #[track_caller]
    fn says(&self, words: &str) {
        let report = self.client.stderr();
        assert!(report.contains(words), "no {words:?} in:\n{report}");
    }

    fn checkpoint(&self) -> PathBuf {
        self.client.slot().join("checkpoint")
    }
}

/// Suspends the task, and waits until its worker has stopped computing.
fn suspend(run: &Run, worker: u32) {
    run.suspend();
    wait_for("the worker to rest", || {
        let before = ticks(worker);
        std::thread::sleep(Duration::from_millis(400));
        is_asleep(worker) && ticks(worker) == before
    });
}

#[test]
fn a_task_runs_with_no_command_and_writes_a_short_report() {
    let slot = Slot::new(&BRIEF);
    slot.expect(slot.launch("--device 0 --nthreads 2"), Verdict::Success);
    BRIEF.check(&slot.result);
    slot.says("3 trials on the CPU (2 threads)");
    let report = slot.client.stderr();
    assert_eq!(report.lines().count(), 3, "{report}");
    assert!(report.starts_with("science 2, as the work unit asks; pulsefold "));
    assert!(!report.contains("authenticator"));
}

#[test]
fn other_commands_still_work_in_a_slot() {
    let scratch = Scratch::new();
    scratch.write("init_data.xml", "<app_init_data></app_init_data>");
    assert!(
        scratch
            .run("--version")
            .ok()
            .stdout
            .starts_with("pulsefold ")
    );
    assert!(
        scratch
            .run("task --help")
            .ok()
            .stdout
            .contains("--ffa-block")
    );
    scratch.run("search").fails(2, "FILE");
}

#[test]
fn suspension_stops_the_worker_and_a_quit_then_saves() {
    let slot = Slot::new(&ENDLESS);
    let mut run = slot.launch("task");
    let worker = worker_of(run.pid().unwrap());
    run.wait_until(|seen| seen.fraction_done > 1e-4).unwrap();
    suspend(&run, worker);
    let rested = ticks(worker);
    run.resume();
    wait_for("the worker to go on", || ticks(worker) > rested + 5);
    suspend(&run, worker);
    assert!(!slot.checkpoint().exists());
    run.quit();
    assert_eq!(run.wait().unwrap(), Verdict::Quit);
    assert!(!is_alive(worker));
    let seen = run.seen();
    assert!(
        seen.cpu_time > 0.01 * rested as f64,
        "the worker's time counts"
    );

    let mut run = slot.launch("");
    run.wait_until(|later| later.fraction_done > 0.0).unwrap();
    assert!(run.seen().fraction_done >= seen.fraction_done);
    slot.says("resuming at");
}

#[test]
fn an_abort_works_while_suspended() {
    let slot = Slot::new(&ENDLESS);
    let mut run = slot.launch("");
    let worker = worker_of(run.pid().unwrap());
    suspend(&run, worker);
    run.abort();
    slot.expect(run, Verdict::Aborted);
    assert!(!is_alive(worker) && !slot.result.exists());
}

#[test]
fn checkpoints_are_announced_and_progress_never_falls() {
    let mut slot = Slot::new(&ENDLESS);
    slot.client.set("checkpoint_period", 0.1);
    let mut run = slot.launch("");
    run.wait_until(|seen| seen.checkpoints >= 2).unwrap();
    assert!(slot.checkpoint().exists());
    let statuses = run.seen().statuses;
    let fractions = statuses.iter().filter_map(|s| s.number("fraction_done"));
    assert!(fractions.is_sorted());
}

#[test]
fn a_terminated_task_saves_and_is_started_again() {
    let mut slot = Slot::new(&MANY);
    slot.client.set("checkpoint_period", 0.01);
    let run = slot.launch("");
    wait_for("a checkpoint", || slot.checkpoint().exists());
    signal(run.pid().unwrap(), libc::SIGTERM);
    slot.expect(run, Verdict::Killed);
    slot.expect(slot.launch(""), Verdict::Success);
    slot.says("resuming at");
    MANY.check(&slot.result);
}

#[test]
fn mistakes_in_options_are_warnings() {
    let slot = Slot::new(&BRIEF);
    let text = "\u{feff}\u{2013}ffa_blok 2048 -unroll 10\r\n[cpu]\r\n-threads 3\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(slot.client.project_dir().join("ap_cmdline_win.txt"), utf16).unwrap();
    slot.expect(
        slot.launch("stray -h -tt x --nthreads 2 ]]>"),
        Verdict::Success,
    );
    BRIEF.check(&slot.result);
    slot.says("ap_cmdline_win.txt: ignoring -ffa_blok: no such option (did you mean -ffa_block?)");
    slot.says("command line: ignoring -tt: bad value x");
    slot.says("the CPU (3 threads)");
    assert!(slot.client.stderr().starts_with("science 2, "));
    assert!(!slot.client.stderr().contains("]]>"));
}

#[test]
fn a_missing_gpu_is_waited_for_unless_the_volunteer_allows_the_cpu() {
    let mut slot = Slot::new(&BRIEF);
    slot.client.assign_gpu(&GpuAssignment {
        vendor: GpuVendor::from_name("NVIDIA"),
        device_num: 0,
        opencl_index: Some(0),
        usage: 1.0,
    });
    let Verdict::TemporaryExit { delay, message } = slot.launch("").wait().unwrap() else {
        panic!("{}", slot.client.stderr());
    };
    assert_eq!(delay.as_secs(), 600);
    assert!(message.is_notice() && message.text().contains("is missing"));
    assert!(!slot.result.exists());

    let file = slot.client.project_dir().join("pulsefold_cmdline.txt");
    std::fs::write(file, "-cpu_fallback").unwrap();
    slot.expect(slot.launch(""), Verdict::Success);
    slot.says("warning: using the CPU (1 thread)");
    BRIEF.check(&slot.result);
}

#[test]
fn a_result_that_cannot_be_written_waits_in_the_checkpoint() {
    let slot = Slot::new(&BRIEF);
    std::fs::create_dir(&slot.result).unwrap();
    let verdict = slot.launch("").wait().unwrap();
    assert!(
        matches!(verdict, Verdict::TemporaryExit { .. }),
        "{verdict:?}"
    );
    std::fs::remove_dir(&slot.result).unwrap();
    slot.expect(slot.launch(""), Verdict::Success);
    slot.says("with 3 of 3 trials done");
    BRIEF.check(&slot.result);
}

#[test]
fn damaged_data_fails_the_task_with_its_cause() {
    let mut slot = Slot::new(&BRIEF);
    slot.client.input("data", &BRIEF.data[..1000]).unwrap();
    slot.expect(slot.launch(""), Verdict::Failed(1));
    slot.says("error: ");
    assert!(!slot.result.exists());
}
