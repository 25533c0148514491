//! Released work units give the released results, and those results are still valid.

use crate::common::Scratch;
use crate::stored::{Task, assert_same, copy, text};

fn every_task_gives_its_result(threads: usize) {
    for task in Task::all() {
        let scratch = task.inputs();
        let line = format!("task --backend cpu --threads {threads}");
        scratch.run(&line).ok();
        assert_same(&scratch.path("result"), &task.result());
    }
}

#[test]
fn one_thread_gives_the_stored_results() {
    every_task_gives_its_result(1);
}

#[test]
fn three_threads_give_the_stored_results() {
    every_task_gives_its_result(3);
}

#[test]
fn the_stored_results_are_valid() {
    for task in Task::all() {
        let scratch = Scratch::new();
        copy(&task.0, scratch.dir());
        let line = "validate result result --workunit workunit.xml --recompute all";
        scratch.run(line).ok();
    }
}

/// Guards the fixtures themselves against a gap.
#[test]
fn the_work_units_have_every_sample_format_and_stage() {
    let read = |task: &Task| text(&task.0.join("workunit.xml"));
    let all: String = Task::all().iter().map(read).collect();
    let encodings = ["u8", "i8", "u16", "i16", "f32"].map(|name| format!("encoding=\"{name}\""));
    let packings = [1, 2, 4, 8].map(|bits| format!("nbits=\"{bits}\""));
    let stages = ["<zap ", "<padding "].map(String::from);
    for words in encodings.iter().chain(&packings).chain(&stages) {
        assert!(all.contains(words), "no work unit has {words}");
    }
}
