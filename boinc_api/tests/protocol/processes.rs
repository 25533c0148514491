//! What takes a process of its own: exit codes, the lock, the log and the client's death.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use boinc_api::stand_in::{Run, StandIn, Verdict};
use boinc_api::{Error, Exit, Halt, Message, Options, Priority};

use crate::{PATIENCE, client};

const ENDLESS: &str = "1000000000000";

fn example(name: &str) -> PathBuf {
    let tests = std::env::current_exe().unwrap();
    let path = tests
        .ancestors()
        .nth(2)
        .unwrap()
        .join("examples")
        .join(name);
    let path = path.with_extension(std::env::consts::EXE_EXTENSION);
    assert!(
        path.exists(),
        "build the examples first: cargo build --examples"
    );
    path
}

/// Starts the simple example, and suspends it once it has made a checkpoint.
fn suspended_primes(client: &mut StandIn) -> Run {
    client
        .set("checkpoint_period", 0.01)
        .input("in", ENDLESS)
        .unwrap();
    let mut run = client.launch(&mut Command::new(example("primes"))).unwrap();
    run.wait_until(|seen| seen.checkpoints > 0).unwrap();
    run.suspend();
    run
}

/// This test program again, playing `role` in [`actor`].
fn cast(role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", "processes::actor", "--ignored", "--nocapture"])
        .env("ROLE", role);
    command
}

#[test]
#[ignore = "other tests run this in a child process"]
fn actor() {
    match std::env::var("ROLE").as_deref() {
        Ok("client") => _ = std::io::stdin().read_line(&mut String::new()),
        Ok("deaf") => {
            let task = Options::new()
                .stop_deadline(Some(Duration::from_millis(200)))
                .start()
                .unwrap();
            task.set_progress(0.5);
            std::thread::sleep(2 * PATIENCE);
        }
        Ok("panicking") => boinc_api::run(|_| panic!("a bug")).now(),
        Ok("crashing") => boinc_api::run(|_| {
            // SAFETY: it is not, and this process is there to crash.
            unsafe { std::ptr::without_provenance_mut::<u8>(16).write_volatile(1) };
            Ok(())
        })
        .now(),
        Ok("aborting") => boinc_api::run(|_| std::process::abort()).now(),
        Ok("overflowing") => boinc_api::run(|_| Err(Halt::fail(depth(0), ""))).now(),
        Ok("lowered") => boinc_api::run(|_| {
            Priority::Idle.apply_to_process()?;
            #[cfg(target_os = "linux")]
            for thread in std::fs::read_dir("/proc/self/task")? {
                let status = std::fs::read_to_string(thread?.path().join("stat"))?;
                assert_eq!(
                    status.rsplit_once(") ").unwrap().1.split(' ').nth(16),
                    Some("19")
                );
            }
            Ok(())
        })
        .now(),
        _ => {}
    }
}

fn depth(so_far: u8) -> u8 {
    match std::hint::black_box([so_far; 999]) {
        [0, ..] => depth(so_far) + 1,
        [other, ..] => other,
    }
}

/// A process for the task to take for its client. It ends if the test does.
fn decoy() -> Child {
    cast("client")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap()
}

#[test]
fn the_example_carries_on_after_a_quit_while_suspended_and_after_a_kill() {
    let (_folder, mut client) = client();
    let output = client.output("out").unwrap();
    let mut run = suspended_primes(&mut client);
    run.quit();
    assert_eq!(run.wait().unwrap(), Verdict::Quit);
    assert_eq!(run.exit_status().unwrap().unwrap().code(), Some(0));

    let mut run = suspended_primes(&mut client);
    run.kill().unwrap();
    assert_eq!(run.wait().unwrap(), Verdict::Killed);

    // The next power of ten, however far it has come.
    let saved = std::fs::read_to_string(client.slot().join("checkpoint")).unwrap();
    let digits = saved.find(' ').unwrap();
    client
        .input("in", 10_u64.pow(digits as u32).to_string())
        .unwrap();
    assert_eq!(
        client
            .launch(&mut Command::new(example("primes")))
            .unwrap()
            .wait()
            .unwrap(),
        Verdict::Success
    );
    let count = [0, 4, 25, 168, 1229, 9592, 78_498, 664_579, 5_761_455][digits];
    assert_eq!(
        std::fs::read_to_string(output).unwrap(),
        format!("{count}\n")
    );
    let log = client.stderr();
    assert_eq!(
        (
            log.matches("counting from").count(),
            log.matches("from 2 to").count()
        ),
        (3, 1),
        "{log}"
    );
}

#[test]
fn an_abort_while_suspended_ends_the_process_with_194() {
    let (_folder, mut client) = client();
    let mut run = suspended_primes(&mut client);
    run.abort();
    assert_eq!(run.wait().unwrap(), Verdict::Aborted);
    assert_eq!(run.exit_status().unwrap().unwrap().code(), Some(194));
}

#[test]
fn a_dead_client_ends_a_suspended_task_and_the_log_says_why() {
    let (_folder, mut client) = client();
    let mut decoy = decoy();
    let mut run = suspended_primes(client.set("client_pid", decoy.id()));
    run.fall_silent();
    // Not yet collected: a zombie on Unix, and on Windows a process that can still be opened.
    decoy.kill().unwrap();
    assert_eq!(run.wait().unwrap(), Verdict::Unfinished);
    let evidence = format!("the client is gone: its process {} has ended", decoy.id());
    assert!(client.stderr().contains(&evidence), "{}", client.stderr());
    decoy.wait().unwrap();
}

#[test]
fn a_run_gives_way_to_a_new_client() {
    let (_folder, mut client) = client();
    let mut decoy = decoy();
    let mut run = suspended_primes(client.set("client_pid", decoy.id()));
    run.fall_silent();
    // On Unix its heartbeats reach the old run.
    let _successor = client
        .set("client_pid", std::process::id())
        .serve()
        .unwrap();
    decoy.kill().unwrap();
    decoy.wait().unwrap();
    assert_eq!(run.wait().unwrap(), Verdict::Unfinished);
    let evidence = format!("its process {} has ended", decoy.id());
    assert!(client.stderr().contains(&evidence), "{}", client.stderr());
}

#[test]
fn a_busy_slot_is_left_alone_until_its_holder_goes() {
    let (_folder, mut client) = client();
    let mut holder = suspended_primes(&mut client);
    let options = |wait| {
        Options::new()
            .slot(client.slot())
            .keep_stderr()
            .lock_wait(wait)
    };
    let error = options(Duration::from_millis(100)).start().unwrap_err();
    assert!(matches!(error, Error::SlotBusy { .. }), "{error}");
    assert_eq!(Exit::not_started(&error).code(), 0);
    assert!(
        std::fs::read(client.slot().join("boinc_temporary_exit"))
            .unwrap()
            .starts_with(b"600\n")
    );
    holder.quit();
    options(PATIENCE).start().unwrap();
}

#[test]
fn an_application_that_never_polls_is_ended() {
    let (_folder, client) = client();
    let mut run = client.launch(&mut cast("deaf")).unwrap();
    run.wait_until(|seen| seen.fraction_done == 0.5).unwrap();
    run.abort();
    run.wait().unwrap();
    assert_eq!(run.exit_status().unwrap().unwrap().code(), Some(194));
    assert!(
        client.stderr().contains("did not stop in time"),
        "{}",
        client.stderr()
    );
}

#[test]
fn a_panic_fails_the_task_and_reaches_the_log() {
    let (_folder, client) = client();
    assert_eq!(
        client
            .launch(&mut cast("panicking"))
            .unwrap()
            .wait()
            .unwrap(),
        Verdict::Failed(101)
    );
    assert!(client.stderr().contains("a bug"), "{}", client.stderr());
}

/// The C++ library writes the cause and the stack (lib/diagnostics.cpp, `boinc_catch_signal`).
#[test]
fn a_crash_is_reported_in_the_log_and_still_fails_the_task() {
    let cases = [
        (
            "crashing",
            "an invalid address",
            if cfg!(unix) {
                -11
            } else {
                0xc000_0005_u32 as i32
            },
        ),
        ("aborting", "SIGABRT", -6),
        ("overflowing", "overflowed its stack", -6),
    ];
    // Windows ends an aborting process without asking any handler.
    for (role, cause, code) in &cases[..if cfg!(unix) { 3 } else { 1 }] {
        let (_folder, client) = client();
        let verdict = client.launch(&mut cast(role)).unwrap().wait().unwrap();
        let log = client.stderr();
        assert_eq!(verdict, Verdict::Failed(*code), "{log}");
        assert!(
            log.contains("the program crashed: ") && log.contains(cause),
            "{log}"
        );
        assert!(log.contains("protocol-") && log.contains("(+0x"), "{log}");
    }
}

#[test]
fn a_process_can_be_lowered() {
    let (_folder, client) = client();
    let verdict = client.launch(&mut cast("lowered")).unwrap().wait().unwrap();
    assert_eq!(verdict, Verdict::Success, "{}", client.stderr());
}

#[test]
fn the_example_with_an_event_loop_talks_to_the_project() {
    let (_folder, mut client) = client();
    let [_, output] = ["early", "out"].map(|name| client.output(name).unwrap());
    let launch = || {
        client
            .launch(&mut Command::new(example("messages")))
            .unwrap()
    };
    let later = Verdict::TemporaryExit {
        delay: Duration::from_secs(2),
        message: Message::notice("warming up"),
    };
    assert_eq!(launch().wait().unwrap(), later);

    let mut run = launch();
    run.wait_until(|seen| seen.trickles.len() == 1 && seen.uploads == ["early"])
        .unwrap();
    run.trickle_down("finish").unwrap();
    assert_eq!(run.wait().unwrap(), Verdict::Success);
    assert_eq!(std::fs::read(output).unwrap(), b"finish");
}

#[test]
fn a_program_holds_the_api_version_as_a_string_of_its_own() {
    let mark = format!("\0API_VERSION_{}\0", boinc_api::API_VERSION);
    let program = std::fs::read(example("primes")).unwrap();
    assert!(
        program
            .windows(mark.len())
            .any(|window| window == mark.as_bytes())
    );
}

#[test]
fn the_readme_shows_the_example_which_is_short() {
    let example = include_str!("../../examples/primes.rs");
    assert!(example.lines().count() < 60);
    assert!(include_str!("../../README.md").contains(example));
}
