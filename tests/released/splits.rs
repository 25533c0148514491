//! `split` still writes the released tasks, and `merge` and `search` the released findings.

use std::path::Path;

use crate::common::Scratch;
use crate::json;
use crate::stored::{Job, assert_same, copy, entries, name};

#[test]
fn split_writes_the_stored_work_units_and_data() {
    for job in Job::all() {
        let (scratch, tasks) = (job.inputs(), job.tasks());
        let line = format!("{} --tasks {} --out split", job.line("split"), tasks.len());
        scratch.run(&line).ok();
        for task in tasks {
            let made = scratch.path("split/tasks").join(name(&task.0));
            for file in ["workunit.xml", "data"] {
                assert_same(&made.join(file), &task.0.join(file));
            }
        }
        assert_same(&scratch.path("split/job.xml"), &job.path("split/job.xml"));
        let manifest = json::read(&scratch.path("split/split.json"));
        json::assert_keeps_values(&manifest, &job.path("split/split.json"));
    }
}

#[test]
fn a_stored_split_merges_to_the_stored_findings() {
    for job in Job::all() {
        let scratch = Scratch::new();
        copy(&job.path("split"), &scratch.path("split"));
        scratch.run("merge split --out out").ok();
        assert_findings(&scratch.path("out"), &job);
    }
}

#[test]
fn search_gives_the_stored_findings() {
    for job in Job::all() {
        let scratch = job.inputs();
        let line = format!("{} --backend cpu --out out", job.line("search"));
        scratch.run(&line).ok();
        assert_findings(&scratch.path("out"), &job);
    }
}

fn assert_findings(out: &Path, job: &Job) {
    for stored in entries(&job.path("merged")) {
        let made = out.join(name(&stored));
        match stored.extension().and_then(|extension| extension.to_str()) {
            Some("csv") => assert_keeps_columns(&made, &stored),
            Some("json") => json::assert_keeps_types(&json::read(&made), &stored),
            _ => assert_same(&made, &stored),
        }
    }
}

/// Scripts pick columns by number as well as by name, so a new one may only come after the rest.
fn assert_keeps_columns(made: &Path, stored: &Path) {
    let (new, old) = (rows(made), rows(stored));
    assert_eq!(new.len(), old.len(), "the number of rows of {stored:?}");
    for (new, old) in new.iter().zip(&old) {
        assert!(new.starts_with(old), "{stored:?} has {old:?}, not {new:?}");
    }
}

/// The header is the first row.
fn rows(path: &Path) -> Vec<Vec<String>> {
    let reader = csv::ReaderBuilder::new().has_headers(false).from_path(path);
    let rows = reader.unwrap().into_deserialize();
    rows.map(Result::unwrap).collect()
}
