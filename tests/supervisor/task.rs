//! `task` without a client.

use crate::common::Scratch;
use crate::{BRIEF, Fixture, MANY, SCIENCE_2, names};

/// Stops as soon as it has made any progress.
const STEP: &str = "task --backend cpu --threads 1 --checkpoint-period 0.01 --exit-after 0";

#[test]
fn a_good_task_is_brief_and_tidy() {
    let scratch = BRIEF.task_folder();
    let ran = scratch.run("task --backend cpu").ok();
    let version = "note: science 2, as the work unit asks\n";
    assert_eq!((&*ran.stdout, &*ran.stderr), ("", version));
    assert_eq!(names(scratch.dir()), ["data", "result", "workunit.xml"]);
}

#[test]
fn bad_inputs_are_named_and_give_no_result() {
    Scratch::new()
        .run("task")
        .fails(1, "workunit.xml is missing");
    let scratch = BRIEF.task_folder();
    let mut data = BRIEF.data.clone();
    *data.last_mut().unwrap() ^= 1;
    scratch.write("data", data);
    scratch.run("task --backend cpu").fails(1, "data");
    scratch.write("workunit.xml", &BRIEF.work_unit[..200]);
    scratch.run("task --backend cpu").fails(1, "workunit.xml");
    assert_eq!(names(scratch.dir()), ["data", "workunit.xml"]);
}

/// A folder in which `fixture` has made some progress.
fn begun(fixture: &Fixture) -> Scratch {
    let scratch = fixture.task_folder();
    scratch.run(STEP).fails(85, "carries on");
    assert_eq!(names(scratch.dir()), ["checkpoint", "data", "workunit.xml"]);
    scratch
}

#[test]
fn a_trial_is_resumed_from_within_on_other_threads() {
    for science in [1, 2] {
        // One trial, long enough to be interrupted.
        let options = format!("--science {science} --Pmin 0.3 --Pmax 20 --bmin 1000 --bmax 1200");
        let single = Fixture::new(&options).solved();
        let scratch = begun(&single);
        let ran = scratch.run("task --backend cpu --threads 3").ok();
        ran.says("with 0 of 1 trials done");
        single.check(scratch.path("result"));
    }
}

#[test]
fn a_batch_system_that_restarts_on_85_gets_there() {
    let scratch = MANY.task_folder();
    let codes = std::iter::repeat_with(|| scratch.run(STEP).code).take(1000);
    assert!(codes.take_while(|&code| code == Some(85)).count() > 1);
    MANY.check(scratch.path("result"));
}

#[test]
fn a_damaged_or_foreign_checkpoint_costs_only_time() {
    let older = begun(&MANY).read("checkpoint");
    let foreign = begun(&Fixture::new(&format!("{SCIENCE_2} --acc 0:500:1"))).read("checkpoint");
    let mut flipped = foreign.clone();
    flipped[100] ^= 1;
    for (checkpoint, cause) in [
        (&foreign[..], "belongs to another search"),
        (&older, "has another format or science version"),
        (&flipped, "is damaged"),
        (&foreign[..100], "is damaged"),
        (&[], "is damaged"),
    ] {
        let scratch = BRIEF.task_folder();
        scratch.write("checkpoint", checkpoint);
        scratch.run("task --backend cpu").ok().says(cause);
        BRIEF.check(scratch.path("result"));
    }
}

#[cfg(unix)]
#[test]
fn a_full_disk_loses_nothing_that_was_saved() {
    use crate::common::{PROGRAM, Ran};

    let scratch = begun(&MANY);
    let saved = scratch.read("checkpoint");
    let mut full = std::process::Command::new("sh");
    let line = "ulimit -f 0; exec \"$0\" task --backend cpu --checkpoint-period 0";
    let ran = Ran::from(full.args(["-c", line, PROGRAM]).current_dir(scratch.dir()));
    let ran = ran.fails(1, "error: cannot write result");
    assert_eq!(ran.stderr.matches("cannot write checkpoint").count(), 1);
    assert_eq!(scratch.read("checkpoint"), saved);
    assert_eq!(names(scratch.dir()), ["checkpoint", "data", "workunit.xml"]);

    scratch.run("task --backend cpu").ok().says("resuming");
    MANY.check(scratch.path("result"));
}
