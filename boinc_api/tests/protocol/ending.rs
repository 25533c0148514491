//! What each way of ending leaves in the slot.

use std::time::Duration;

use boinc_api::{Error, Event, Halt, Message, Options, Stop};

use crate::{Served, client};

/// The exit code, the finish file and the temporary-exit file.
fn after(outcome: Result<(), Halt>) -> (u8, Option<String>, Option<String>) {
    let (_folder, client) = client();
    let Served {
        task, run: _run, ..
    } = Served::by(&client);
    let code = task.end(outcome).code();
    assert!(!client.slot().join("boinc_lockfile").exists());
    let file = |name| std::fs::read_to_string(client.slot().join(name)).ok();
    (
        code,
        file("boinc_finish_called"),
        file("boinc_temporary_exit"),
    )
}

#[test]
fn each_outcome_has_its_code_and_file() {
    let text = |text: &str| Some(text.to_owned());
    assert_eq!(after(Ok(())), (0, text("0\n"), None));
    assert_eq!(after(Err(Stop::Quit.into())), (0, None, None));
    assert_eq!(after(Err(Stop::Abort.into())), (194, None, None));
    assert_eq!(
        after(Err(Halt::fail(7, "bad\ninput"))),
        (7, text("7\nbad input\n\n"), None)
    );
    assert_eq!(
        after(Err(Halt::fail(0, Message::notice("x")))),
        (1, text("1\nx\nnotice\n"), None)
    );
    assert_eq!(
        after(Err(std::io::Error::other("disk").into())),
        (1, text("1\ndisk\n\n"), None)
    );
    let retry =
        |seconds, message: Message| after(Err(Halt::retry(Duration::from_secs(seconds), message)));
    assert_eq!(
        retry(30, Message::notice("no GPU")),
        (0, None, text("30\nno GPU\nnotice\n"))
    );
    assert_eq!(
        retry(1 << 40, "\n".into()),
        (0, None, text("86400\nno reason given\n\n"))
    );
    assert_eq!(
        retry(1, "€".repeat(200).into()).2,
        text(&format!("1\n{}\n\n", "€".repeat(83)))
    );
}

#[test]
fn the_last_status_has_all_the_progress_and_cpu_time() {
    let (_folder, client) = client();
    let Served { task, run, .. } = Served::by(&client);
    task.add_worker_cpu_time(Duration::from_secs(5000));
    assert_eq!(task.finish_with("well done").code(), 0);
    assert!(
        run.seen().fraction_done == 1.0 && run.seen().cpu_time >= 5000.0,
        "{:?}",
        run.seen()
    );
    assert_eq!(
        std::fs::read(client.slot().join("boinc_finish_called")).unwrap(),
        b"0\nwell done\n\n"
    );
}

#[test]
fn the_client_reads_of_a_checkpoint_before_a_temporary_exit() {
    for _ in 0..5 {
        let (_folder, client) = client();
        let Served { task, run, .. } = Served::by(&client);
        task.checkpoint(|| Ok::<_, ()>(())).unwrap();
        let exit = task.end(Err(Halt::retry(Duration::ZERO, "later")));
        // What the real client reads after the exit does not count.
        run.fall_silent();
        assert_eq!((exit.code(), run.seen().checkpoints), (0, 1));
    }
}

#[test]
fn an_error_on_the_way_out_does_not_fail_the_task() {
    let (_folder, client) = client();
    let mut served = Served::by(&client);
    served.run.quit();
    assert_eq!(served.event(), Event::Stop(Stop::Quit));
    assert_eq!(served.task.end(Err("the worker has gone".into())).code(), 0);
    assert!(!client.slot().join("boinc_finish_called").exists());
    assert_eq!(
        *served.log.lock().unwrap(),
        "stopping: the client asked the task to quit"
    );
}

#[test]
fn a_finish_file_from_a_killed_run_is_removed() {
    let (_folder, client) = client();
    let stale = client.slot().join("boinc_finish_called");
    std::fs::write(&stale, "0\n").unwrap();
    let _served = Served::by(&client);
    assert!(!stale.exists());
}

/// Windows would take the folders for files in use, and wait for them.
#[cfg(unix)]
#[test]
fn a_file_that_is_in_the_way_at_the_start_only_postpones_a_clients_task() {
    let start_in = |slot: &std::path::Path, obstacle| {
        std::fs::create_dir(slot.join(obstacle)).unwrap();
        let options = Options::new().slot(slot).keep_stderr().log(|_| {});
        let options = options.lock_wait(Duration::ZERO);
        options.run(|_| panic!("it started")).code()
    };
    let (_folder, client) = client();
    let _run = client.serve().unwrap();
    assert_eq!(start_in(&client.slot(), "boinc_finish_called"), 0);
    let file = std::fs::read_to_string(client.slot().join("boinc_temporary_exit")).unwrap();
    assert!(file.starts_with("600\ncannot remove"), "{file}");

    let folder = tempfile::tempdir().unwrap();
    assert_eq!(start_in(folder.path(), "boinc_lockfile"), 1);
    assert!(!folder.path().join("boinc_temporary_exit").exists());
}

#[test]
fn standalone_needs_nothing_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let options = || Options::new().slot(folder.path()).log(|_| {});
    let exit = options().run(|task| {
        assert!(
            task.is_standalone() && task.project_dir().is_none() && task.init_data().gpu.is_none()
        );
        assert_eq!(task.resolve("in")?, folder.path().join("in"));
        assert!(matches!(task.trickle_up("a", "b"), Err(Error::Standalone)));
        Ok(task.poll()?)
    });
    assert_eq!(exit.code(), 0);
    assert_eq!(
        options()
            .run(|_| Err(Halt::retry(Duration::ZERO, "later")))
            .code(),
        75
    );
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn without_shared_memory_the_task_still_knows_itself_and_finishes() {
    let (_folder, client) = client();
    let init = "<app_init_data><wu_name>w</wu_name><shm_key>-1</shm_key></app_init_data>";
    std::fs::write(client.slot().join("init_data.xml"), init).unwrap();
    let task = Options::new()
        .slot(client.slot())
        .keep_stderr()
        .log(|_| {})
        .start()
        .unwrap();
    assert!(task.is_standalone() && task.init_data().wu_name == "w");
    assert_eq!(task.end(Ok(())).code(), 0);
    assert!(client.slot().join("boinc_finish_called").exists());
    assert!(!client.slot().join("boinc_mmap_file").exists());
}
