//! Suspending, stopping and critical sections.

use std::time::Duration;

use boinc_api::stand_in::Memory;
use boinc_api::{Event, State, Stop};

use crate::{Served, client};

#[test]
fn requests_arrive_through_each_kind_of_memory() {
    for memory in [Memory::Usual, Memory::Alternative] {
        let (_folder, mut client) = client();
        let mut served = Served::by(client.use_memory(memory));
        served.run.suspend();
        assert_eq!(
            (served.event(), served.task.state()),
            (Event::Suspend, State::Suspended)
        );
        served.run.suspend();
        served.run.resume();
        assert_eq!(
            (served.event(), served.task.poll()),
            (Event::Resume, Ok(()))
        );
        served.run.quit();
        assert_eq!(
            (served.event(), served.task.poll()),
            (Event::Stop(Stop::Quit), Err(Stop::Quit))
        );
    }
}

#[test]
fn poll_holds_every_thread_until_a_resume_quit_or_abort() {
    for expected in [Ok(()), Err(Stop::Quit), Err(Stop::Abort)] {
        let (_folder, client) = client();
        let mut served = Served::by(&client);
        served.run.suspend();
        assert_eq!(served.event(), Event::Suspend);
        std::thread::scope(|scope| {
            let threads = [(); 3].map(|()| scope.spawn(|| served.task.poll()));
            std::thread::sleep(Duration::from_millis(200));
            assert!(!threads.iter().any(|thread| thread.is_finished()));
            match expected {
                Ok(()) => served.run.resume(),
                Err(Stop::Quit) => served.run.quit(),
                Err(_) => served.run.abort(),
            }
            assert_eq!(threads.map(|thread| thread.join().unwrap()), [expected; 3]);
        });
    }
}

#[test]
fn critical_sections_hold_requests_back_until_the_last_ends() {
    let (_folder, client) = client();
    let Served {
        task,
        mut run,
        events,
        ..
    } = Served::by(&client);
    let event = || events.recv_timeout(crate::PATIENCE).unwrap();

    let (outer, inner) = (task.critical_section(), task.critical_section());
    run.suspend();
    run.change("slot", 0).unwrap();
    assert_eq!(event(), Event::InitDataChanged);
    drop(outer);
    assert_eq!((task.poll(), task.state()), (Ok(()), State::Running));
    drop(inner);
    assert_eq!(event(), Event::Suspend);

    // One that begins during a suspension must be able to reach its end.
    let section = task.critical_section();
    assert_eq!(task.poll(), Ok(()));
    run.quit();
    assert!(events.recv_timeout(Duration::from_millis(300)).is_err());
    drop(section);
    assert_eq!(event(), Event::Stop(Stop::Quit));
}

#[test]
fn a_stop_is_final() {
    let (_folder, client) = client();
    let mut served = Served::by(&client);
    served.expect_no_event();
    served.run.abort();
    served.run.resume();
    assert_eq!(served.event(), Event::Stop(Stop::Abort));
    assert!(
        served
            .events
            .recv_timeout(Duration::from_millis(200))
            .is_err()
    );
    assert_eq!(served.task.poll(), Err(Stop::Abort));
}

#[test]
fn changed_preferences_are_read_and_a_half_written_file_is_not() {
    let (_folder, mut client) = client();
    let mut served = Served::by(client.set("project_preferences", "<blocks>4</blocks>"));
    let blocks = |served: &Served| served.task.init_data().project_preferences.number("blocks");
    assert_eq!(blocks(&served), Some(4.0));

    std::fs::write(
        client.slot().join("init_data.xml"),
        "<app_init_data>\n<slot>0",
    )
    .unwrap();
    assert!(served.task.reread_init_data().is_err());
    assert_eq!(blocks(&served), Some(4.0));

    served
        .run
        .change("project_preferences", "<blocks>8</blocks>")
        .unwrap();
    assert_eq!(
        (served.event(), blocks(&served)),
        (Event::InitDataChanged, Some(8.0))
    );
}

/// The client rewrites `init_data.xml` for these, and sends nothing (client/app_control.cpp,
/// `request_reread_prefs`).
#[test]
fn changed_project_preferences_are_noticed_without_a_message() {
    let (_folder, client) = client();
    let mut served = Served::by(&client);
    served
        .run
        .change_project_preferences("<colour>red</colour>")
        .unwrap();
    assert_eq!(served.event(), Event::InitDataChanged);
    let colour = served.task.init_data().project_preferences.text("colour");
    assert_eq!(colour.as_deref(), Some("red"));
    served.expect_no_event();
}
