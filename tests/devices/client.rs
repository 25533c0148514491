//! GPU tasks under a BOINC client.

use std::time::Duration;

use boinc_api::stand_in::{StandIn, Verdict};
use boinc_api::{GpuAssignment, GpuVendor};

use super::harness::{App, Project, Work};
use super::*;

/// The task under a stand-in client that has assigned AMD's GPU `index`.
pub fn assigned(computer: &Computer, index: u32) -> (Verdict, Option<Vec<u8>>) {
    assigned_with(computer, (index, index), "")
}

/// The same with the client's own number for it, its OpenCL index, and the client's `host_info`.
pub fn assigned_with(
    computer: &Computer,
    (device_num, index): (u32, u32),
    host_info: &str,
) -> (Verdict, Option<Vec<u8>>) {
    let folder = tempfile::tempdir().unwrap();
    let mut client = StandIn::new(folder.path()).unwrap();
    client
        .input("workunit.xml", &computer.task.workunit)
        .unwrap();
    client.input("data", &computer.task.data).unwrap();
    let result = client.output("result").unwrap();
    let (vendor, opencl_index) = (GpuVendor::Amd, Some(index));
    client.assign_gpu(&GpuAssignment {
        vendor,
        device_num,
        opencl_index,
        usage: 1.0,
    });
    client.set("host_info", host_info);
    client.set_patience(Duration::from_secs(300));
    let verdict = client
        .launch(&mut computer.command(""))
        .unwrap()
        .wait()
        .unwrap();
    (verdict, std::fs::read(result).ok())
}

#[test]
fn exactly_the_assigned_device_is_used_or_none() {
    let Some(computer) = Computer::new() else {
        return;
    };
    let nvidia = computer
        .vendors
        .add("a", Card::geforce_9400_gt().with("devices", 3));
    let amd = computer
        .vendors
        .add("b", Card::radeon_rv770().with("devices", 2));
    assert!(assigned(&computer, 1) == (Verdict::Success, Some(computer.task.result.clone())));
    assert!(amd.count("queue 1") > 0 && amd.count("queue 0") + nvidia.count("queue") == 0);

    for (card, cause) in [
        (
            Card::radeon_rv770(),
            "ATI GPU 1, which BOINC assigned, is missing",
        ),
        (
            Card::radeon_rv770().with("broken", "no_devices"),
            "has no devices",
        ),
        (
            Card::radeon_rv770()
                .with("devices", 2)
                .with("broken", "unavailable"),
            "not available",
        ),
    ] {
        amd.change(card);
        let (Verdict::TemporaryExit { message, .. }, None) = assigned(&computer, 1) else {
            panic!("no temporary exit for: {cause}");
        };
        assert!(format!("{message:?}").contains(cause), "{message:?}");
        assert_eq!(amd.count("queue") + nvidia.count("queue"), 0);
    }
}

#[test]
fn a_reset_postpones_the_task_for_30_seconds_by_default() {
    let Some((computer, _)) = Computer::with(Card::radeon_rv770().fault("reset", 3, 1)) else {
        return;
    };
    let (Verdict::TemporaryExit { delay, message }, None) = assigned(&computer, 0) else {
        panic!("no temporary exit");
    };
    assert_eq!(delay, Duration::from_secs(30));
    assert!(message.text().starts_with("the GPU failed"), "{message:?}");
}

#[test]
fn the_real_client_gets_the_right_bytes_after_a_reset() {
    let Some(project) = Project::start() else {
        return;
    };
    let Some((computer, driver)) = Computer::in_science_with(2, Card::radeon_rv770()) else {
        return;
    };
    computer.right_at_once("");
    driver.change(Card::radeon_rv770().fault("reset", driver.count("launch") * 3 / 4, 1));
    let mut client = project.client();
    client.install(&App::new("pulsefold", common::PROGRAM).on_gpu("ATI", "opencl_ati"));
    client.detect_gpus(computer.vendors.env());
    let work = Work::pulsefold("wu", computer.scratch.dir());
    client
        .send(work.on_gpu().command_line("--retry-delay 3"))
        .start();
    client.wait_for_log("postponed for 3 seconds: the GPU failed");
    // Left alone, the client looks at its tasks only once a minute.
    std::thread::sleep(Duration::from_secs(4));
    client.command(&["--read_global_prefs_override"]);
    let report = client
        .report("wu")
        .ok()
        .says("failure 1 of 10 on device 0 (ATI RV770)");
    assert!(report.output("result") == computer.task.result);
    assert_eq!(driver.count("fault"), 1);
    assert!(
        client
            .project_dir()
            .join("pulsefold_cache/kernels")
            .is_dir()
    );
}

/// The client reads a notice into 256 bytes (client/app_control.cpp, `temporary_exit_file_present`).
#[test]
fn the_notice_of_a_missing_gpu_keeps_its_cure() {
    let Some(computer) = Computer::new() else {
        return;
    };
    let library = format!("/opt/{}/libamdocl64.so", "rocm-6.2.0/".repeat(20));
    computer.vendors.list("amd", &library);
    let (Verdict::TemporaryExit { message, .. }, None) = assigned(&computer, 0) else {
        panic!("no temporary exit");
    };
    let text = message.text();
    assert!(message.is_notice() && text.starts_with("ATI GPU 0, which BOINC assigned, is missing"));
    assert!(
        text.ends_with("if its card is gone, uninstall it."),
        "{text}"
    );
}
