//! A real pulsar, downloaded, searched, uploaded and reported.

use crate::common::{self, PROGRAM, Scratch};
use crate::harness::{App, Project, Work};
use crate::opencl_double::{Card, Vendors};

/// Searches the Lovell observation of B0626+24 standalone, and gives it as a task with its result.
fn b0626(scratch: &Scratch) -> Option<(Work, Vec<u8>)> {
    let observation = common::data("pulsar/real/lovell_B0626+24.tim")?;
    let options = "--Pmin 0.16 --Pmax 2 --bmin 64 --bmax 70";
    let search = scratch
        .run_on(
            &format!("search {options} --backend cpu --out alone"),
            &observation,
        )
        .ok();
    let best = search
        .stdout
        .split_whitespace()
        .find_map(|word| word.parse::<f64>().ok().filter(|_| word.contains('.')));
    assert!((best.unwrap() - 0.4766).abs() < 1e-4, "{}", search.stdout);
    scratch
        .run_on(
            &format!("split {options} --tasks 1 --out split"),
            &observation,
        )
        .ok();
    Some((
        Work::pulsefold("b0626", &crate::only_task(scratch)),
        scratch.read("alone/result"),
    ))
}

#[test]
fn a_cpu_task_uploads_the_standalone_result() {
    let scratch = Scratch::new();
    let (Some(project), Some((work, expected))) = (Project::start(), b0626(&scratch)) else {
        return;
    };
    let mut client = project.client();
    client
        .install(&App::new("pulsefold", PROGRAM))
        .send(work)
        .start();
    let report = client.report("b0626").ok().says("on the CPU");
    assert!(report.output("result") == expected);
}

#[test]
fn a_gpu_task_uploads_the_standalone_result() {
    let scratch = Scratch::new();
    let (Some(project), Some((work, expected))) = (Project::start(), b0626(&scratch)) else {
        return;
    };
    let Some(vendors) = Vendors::new() else {
        return;
    };
    let card = vendors.add("amd", Card::radeon_rv770());
    let mut client = project.client();
    client.install(&App::new("pulsefold", PROGRAM).on_gpu("ATI", "opencl_ati"));
    client
        .detect_gpus(vendors.env())
        .send(work.on_gpu())
        .start();
    let report = client.report("b0626").ok().says("ATI RV770");
    assert!(
        card.count("launch") > 0 && !report.stderr.contains("the CPU"),
        "{}",
        report.stderr
    );
    assert!(report.output("result") == expected);
}
