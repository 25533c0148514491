//! Progress, CPU time, checkpoints, trickles and uploads.

use std::time::Duration;

use boinc_api::{Error, Event, UploadStatus};

use crate::{Served, client};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn progress_is_mapped_and_never_goes_back() {
    let (_folder, mut client) = client();
    let mut served = Served::by(
        client
            .set("fraction_done_start", 0.5)
            .set("fraction_done_end", 0.9),
    );
    for fraction in [0.25, 0.1, f64::NAN, -1.0] {
        served.task.set_progress(fraction);
    }
    assert_eq!(
        served
            .run
            .wait_until(|seen| seen.fraction_done > 0.5)
            .unwrap()
            .fraction_done,
        0.6
    );
    served.task.set_progress(f64::INFINITY);
    assert_eq!(
        served
            .run
            .wait_until(|seen| seen.fraction_done > 0.6)
            .unwrap()
            .fraction_done,
        0.9
    );
}

#[test]
fn cpu_time_includes_workers_and_earlier_runs_up_to_their_checkpoint() {
    let (_folder, client) = client();
    let mut first = Served::by(&client);
    first.task.add_worker_cpu_time(HOUR);
    first.task.checkpoint(|| Ok::<_, ()>(())).unwrap();
    first.task.add_worker_cpu_time(10 * HOUR);
    first
        .run
        .wait_until(|seen| seen.cpu_time >= 11.0 * 3600.0)
        .unwrap();
    drop(first);

    let mut second = Served::by(&client);
    assert!((HOUR..2 * HOUR).contains(&second.task.cpu_time()));
    let seen = second
        .run
        .wait_until(|seen| seen.cpu_time >= 3600.0)
        .unwrap();
    assert_eq!(seen.checkpoints, 0);
}

#[test]
fn the_client_sees_each_checkpoint_that_succeeds_even_while_suspended() {
    let (_folder, client) = client();
    let mut served = Served::by(&client);
    served.run.suspend();
    assert_eq!(served.event(), Event::Suspend);
    for count in 1..=3 {
        assert_eq!(served.task.checkpoint(|| Ok::<_, ()>(count)), Ok(count));
        served
            .run
            .wait_until(|seen| seen.checkpoints == count)
            .unwrap();
    }
    assert_eq!(served.task.checkpoint(|| Err::<(), _>("full")), Err("full"));
    served.task.set_progress(0.5);
    served.run.resume();
    assert_eq!(
        served
            .run
            .wait_until(|seen| seen.fraction_done == 0.5)
            .unwrap()
            .checkpoints,
        3
    );
}

#[test]
fn checkpoints_fall_due_by_the_volunteers_period() {
    let (_folder, mut client) = client();
    let mut served = Served::by(client.set("checkpoint_period", 3600));
    assert!(!served.task.checkpoint_due());
    served.run.change("checkpoint_period", 0.05).unwrap();
    served
        .run
        .wait_until(|_| served.task.checkpoint_due())
        .unwrap();
    served.task.set_least_checkpoint_period(HOUR);
    assert!((HOUR / 2..HOUR).contains(&served.task.until_checkpoint()));
}

#[test]
fn the_optional_figures_and_the_heartbeat_pass() {
    let (_folder, client) = client();
    let Served { task, mut run, .. } = Served::by(&client);
    task.set_operations(1.5e12, 2e9);
    task.set_want_network(true);
    task.set_web_graphics_url("http://localhost:1/?a&b");
    task.set_remote_desktop_address("localhost:2");
    task.set_network_traffic(10, 20);
    let seen = run.wait_until(|seen| {
        seen.graphics.len() == 2
            && seen
                .statuses
                .iter()
                .any(|status| status.child("bytes_sent").is_some())
    });
    let seen = seen.unwrap();
    let names = [
        "fpops_cumulative",
        "intops_cumulative",
        "want_network",
        "bytes_sent",
        "bytes_received",
    ];
    assert_eq!(
        names.map(|name| seen.statuses.last().unwrap().number(name).unwrap()),
        [1.5e12, 2e9, 1.0, 10.0, 20.0]
    );
    assert_eq!(
        seen.graphics[0],
        "<web_graphics_url>http://localhost:1/?a&amp;b</web_graphics_url>"
    );
    run.wait_until(|_| {
        task.heartbeat()
            .is_some_and(|beat| beat.memory_allowed == 4e9)
    })
    .unwrap();
}

#[test]
fn a_trickle_is_never_overwritten() {
    let (_folder, client) = client();
    let mut served = Served::by(&client);
    served.task.trickle_up("credit", "<n>1</n>").unwrap();
    let seen = served
        .run
        .wait_until(|seen| !seen.trickles.is_empty())
        .unwrap();
    assert_eq!(seen.trickles, ["<variety>credit</variety>\n<n>1</n>\n"]);

    served.run.fall_silent();
    served.task.trickle_up("credit", "2").unwrap();
    assert!(matches!(
        served.task.trickle_up("credit", "3"),
        Err(Error::TricklePending)
    ));
    assert!(matches!(
        served.task.trickle_up("a<b", ""),
        Err(Error::Name(_))
    ));
}

#[test]
fn trickles_come_down_oldest_first() {
    let (_folder, client) = client();
    let served = Served::by(&client);
    let sent: Vec<_> = (1..=11).map(|number| number.to_string()).collect();
    for message in &sent {
        served.run.trickle_down(message).unwrap();
    }
    assert_eq!(served.event(), Event::TrickleDown);
    assert_eq!(
        std::iter::from_fn(|| served.task.trickle_down().unwrap()).collect::<Vec<_>>(),
        sent
    );
}

#[test]
fn an_output_that_exists_is_uploaded_early() {
    let (_folder, mut client) = client();
    let output = client.output("early").unwrap();
    let served = Served::by(&client);
    assert!(matches!(
        served.task.upload("early"),
        Err(Error::File { .. })
    ));
    assert!(matches!(
        served.task.upload("../early"),
        Err(Error::Name(_))
    ));

    std::fs::write(output, "found").unwrap();
    let upload = served.task.upload("early").unwrap();
    assert_eq!(
        (served.event(), upload.status()),
        (Event::UploadStatus, UploadStatus::Done)
    );
    assert_eq!(served.run.seen().uploads, ["early"]);
    std::fs::write(
        client.slot().join("boinc_ufs_early"),
        "<status>-131</status>\n",
    )
    .unwrap();
    assert_eq!(upload.status(), UploadStatus::Failed(-131));
}

/// The elements are those that the client reads in client/app_control.cpp, `get_app_status_msg`.
#[test]
fn another_process_and_the_memory_in_use_are_reported() {
    let (_folder, client) = client();
    let Served { task, run, .. } = &mut Served::by(&client);
    let seen = run.wait_until(|seen| !seen.statuses.is_empty()).unwrap();
    assert_eq!((seen.other_pid, seen.memory_used), (None, None));
    for pid in [4321, 0, u32::MAX] {
        task.set_other_pid(pid);
    }
    task.set_memory_used(5 << 30);
    let seen = run.wait_until(|seen| seen.memory_used.is_some()).unwrap();
    assert_eq!(
        (seen.other_pid, seen.memory_used),
        (Some(4321), Some(5 << 30))
    );
}
