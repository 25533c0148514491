//! A task of the worked campaign in docs/orbits.md, on a GPU.

use std::fs;
use std::path::PathBuf;

use crate::common::{PROGRAM, Scratch};
use crate::harness::{App, Project, Work};
use crate::opencl_double::{Card, Vendors};

/// The orbits that the task is cut down to, which make three trials.
const ORBITS: usize = 48;

/// A task's folder. `PULSEFOLD_TEST_TASK` may name one of the real campaign, whose beam takes 8 GiB.
fn whole_task(scratch: &Scratch) -> PathBuf {
    std::env::var_os("PULSEFOLD_TEST_TASK")
        .map(PathBuf::from)
        .unwrap_or_else(|| {
            scratch
                .run("simulate beam.fil --beam whole --nchans 16")
                .ok();
            scratch
                .run("split beam.fil --dm 0 --orbit-min 1200 --tasks 1 --out split")
                .ok();
            crate::only_task(scratch)
        })
}

/// The text of a work unit with only its first series and its first orbits.
fn cut_down(xml: &str) -> String {
    let cut = |line: &str| {
        let value = |name: &str| {
            line.split(&format!(" {name}=\""))
                .nth(1)
                .unwrap()
                .split('"')
                .next()
                .unwrap()
        };
        match line.split_whitespace().next() {
            Some("<orbits") => {
                let values = Vec::from_iter(value("values").split(' ').take(3 * ORBITS)).join(" ");
                format!("<orbits count=\"{ORBITS}\" first=\"0\" values=\"{values}\"/>")
            }
            Some("<trials") => {
                format!(
                    "<trials first_series=\"0\" start=\"0\" end=\"3\" max_peaks=\"{}\"/>",
                    value("max_peaks")
                )
            }
            _ => line.to_owned(),
        }
    };
    xml.lines().map(cut).collect()
}

#[test]
#[ignore = "slow: searches nine minutes of data on PoCL"]
fn slow_a_small_task_is_suspended_and_restarted_and_validates_against_the_cpus() {
    let (Some(project), Some(vendors)) = (Project::start(), Vendors::new()) else {
        return;
    };
    let scratch = Scratch::new();
    let task = whole_task(&scratch);
    scratch.write(
        "workunit.xml",
        cut_down(&fs::read_to_string(task.join("workunit.xml")).unwrap()),
    );
    scratch.write("data", fs::read(task.join("data")).unwrap());
    scratch.run("task --backend cpu").ok();

    let _card = vendors.add("amd", Card::radeon_rv770());
    let mut client = project.client();
    client.install(&App::new("pulsefold", PROGRAM).on_gpu("ATI", "opencl_ati"));
    let work = Work::pulsefold("wu", scratch.dir()).on_gpu();
    client.detect_gpus(vendors.env()).send(work).start();
    client.wait_for_log("wu_1 checkpointed");
    client.task("wu", "suspend");
    client.wait_for("the task to leave the GPU", || {
        client.task_processes().is_empty().then_some(())
    });
    assert_eq!(client.uploaded("wu", "result"), None);
    client.quit();
    client.start().task("wu", "resume");
    let report = client
        .report("wu")
        .ok()
        .says("ATI RV770")
        .says("resuming at");
    assert!(!report.stderr.contains("the CPU"), "{}", report.stderr);
    scratch.write("uploaded", report.output("result"));
    let verdict = scratch
        .run("validate uploaded result --workunit .")
        .ok()
        .stdout;
    assert!(
        verdict.contains("the two agree; fits the work unit; a piece"),
        "{verdict}"
    );
}
