//! More trials than an engine is given at once, or than wait in memory.

use std::process::Command;

use pulsefold_engine::memory::TRIALS_AT_ONCE;

use crate::common::{PROGRAM, Ran, Scratch};
use crate::names;

const JOB: &str = "a.tim --science 1 --Pmin 0.008 --Pmax 0.009 --bmin 8 --bmax 8 --smin 3";

fn observed() -> Scratch {
    let scratch = Scratch::new();
    let line = "simulate a.tim --nsamples 64 --tsamp 0.001 --period 0.008 --ducy 0.1 --snr 10";
    scratch.run(line).ok();
    scratch
}

#[test]
fn trials_in_several_portions_give_the_result_of_tasks_that_have_one_each() {
    let scratch = observed();
    let job = format!("{JOB} --acc 0:{}:1", TRIALS_AT_ONCE + 100);
    let search = format!("search {job} --backend cpu --threads 2");
    let stopped = scratch.run(&format!("{search} --out out --exit-after 0"));
    stopped.fails(85, "carries on");
    let ran = scratch.run(&format!("{search} --out out")).ok();
    ran.says("resuming at");

    scratch
        .run(&format!("split {job} --tasks 2 --out split"))
        .ok();
    for name in names(scratch.path("split/tasks")) {
        let task = scratch.path("split/tasks").join(name);
        Ran::from(
            scratch
                .command("task --backend cpu --threads 1")
                .current_dir(task),
        )
        .ok();
    }
    scratch.run("merge split --out merged").ok();
    for name in ["result", "candidates.csv", "candidate_0000.json"] {
        let [searched, merged] =
            ["out", "merged"].map(|out| scratch.read(&format!("{out}/{name}")));
        assert!(searched == merged, "{name}");
    }
}

#[test]
fn a_billion_trials_start_within_their_forecast() {
    let scratch = Scratch::new();
    scratch
        .run("simulate a.fil --nsamples 128 --tsamp 0.001 --nchans 4 --snr 0")
        .ok();
    let search = format!(
        "search {} --dm 0:9.9995:0.001 --acc 0:99999:1 --backend cpu --threads 2 --out out",
        JOB.replace("a.tim", "a.fil")
    );
    let plan = scratch.run(&format!("{search} --dry-run")).ok().stdout;
    assert!(plan.contains("trials          1000000000\n"), "{plan}");
    let (_, memory) = plan.split_once("\nmemory").unwrap();
    let mebibytes: f64 = memory
        .split_once(" MiB on")
        .unwrap()
        .0
        .trim()
        .parse()
        .unwrap();
    let limit = (1024.0 * mebibytes).ceil();
    let script = format!("ulimit -v {limit}; exec \"$0\" {search} --exit-after 0");
    for words in ["carries on", "resuming at"] {
        let mut shell = Command::new("sh");
        let ran = Ran::from(
            shell
                .args(["-c", &script, PROGRAM])
                .current_dir(scratch.dir()),
        );
        assert!(!ran.fails(85, words).stderr.contains("failure"));
    }
}
