//! Each kind of error, with words that name its cause.

use pulsefold::{ErrorKind, Result, Runner};

use super::common::Scratch;
use super::*;

#[track_caller]
fn fails<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.to_string().contains(cause), "{error}");
    assert_eq!(error.kind(), kind, "{error}");
}

#[test]
fn wrong_options() {
    let with = |change: fn(&mut Options)| {
        let mut options = options();
        change(&mut options);
        Source::series(series(), TSAMP).plan(&options)
    };
    let kind = ErrorKind::Options;
    fails(with(|o| o.period_min = Some(f64::NAN)), kind, "Pmin");
    fails(with(|o| o.zero_dm = true), kind, "need a filterbank");
    fails(with(|o| o.dm = Some((9.0..=1.0).into())), kind, "backwards");
    fails(
        plan(1).periodogram(1, 0, &Runner::cpu()),
        kind,
        "no trial 1",
    );
    fails(
        plan(1).periodogram(0, 1, &Runner::cpu()),
        kind,
        "no range 1",
    );
    fails(plan(1).search(&Runner::cpu().threads(0)), kind, "threads");
    fails(
        plan(1).search(&Runner::cpu().devices([0])),
        kind,
        "no device",
    );
    let two = Runner::opencl_in_this_process().devices([0, 1]);
    fails(plan(1).search(&two), kind, "only workers");

    let findings = plan(1).search(&Runner::cpu()).unwrap();
    let mut settings = findings.sifting();
    settings.max_candidates = Some(0);
    fails(findings.sift(&settings, go_on), kind, "max_candidates");
}

#[test]
fn input_that_cannot_be_searched() {
    let search = |source: Source| source.plan(&options())?.search(&Runner::cpu());
    let kind = ErrorKind::Input;
    fails(search(Source::files(["absent.fil"])), kind, "absent.fil");
    fails(search(Source::series(series(), 0.0)), kind, "tsamp");
    fails(
        search(Source::series(&series()[..100], TSAMP)),
        kind,
        "too short",
    );
    fails(search(Source::series(Vec::new(), TSAMP)), kind, "samples");
}

#[test]
fn a_folder_that_cannot_be_written() {
    let scratch = Scratch::new();
    scratch.write("file", "");
    let (path, kind) = (scratch.path("file"), ErrorKind::Output);
    fails(
        plan(1).search(&Runner::cpu().folder(&path)),
        kind,
        "cannot make",
    );
    let findings = plan(1).search(&Runner::cpu()).unwrap();
    fails(
        findings.write(&path, &findings.sifting(), go_on),
        kind,
        "cannot make",
    );
}

#[test]
fn a_worker_program_that_is_not_pulsefold() {
    let search = |program: &str| plan(1).search(&Runner::workers(program));
    fails(
        search("no-such-program"),
        ErrorKind::Worker,
        "no-such-program",
    );
    fails(
        search(env!("CARGO")),
        ErrorKind::Worker,
        "is not pulsefold 0.",
    );
}
