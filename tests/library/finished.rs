//! Work that is done, and inputs that do not stay as they were.

use pulsefold::{ErrorKind, Runner};

use super::common::Scratch;
use super::*;

#[test]
fn written_findings_are_read_back_and_outlive_their_files() {
    let scratch = Scratch::new();
    let runner = Runner::cpu().folder(scratch.path("out"));
    let first = plan(3).search(&runner).unwrap();
    first
        .write(scratch.path("out"), &first.sifting(), go_on)
        .unwrap();
    let (peaks, result) = (first.peaks(), first.result_file());
    drop(first);

    let from_the_start = |status: Status| {
        assert!(status.stage == pulsefold::Stage::Reading || status.fraction_done == 1.0);
        go_on(status)
    };
    let again = plan(3).search_with(&runner, from_the_start).unwrap();
    std::fs::remove_file(scratch.path("out/result")).unwrap();
    assert!(again.peaks() == peaks && again.result_file() == result);
}

#[test]
fn another_searchs_checkpoint_and_lock_are_respected() {
    let scratch = Scratch::new();
    let runner = Runner::cpu().folder(scratch.dir());
    let (holder, other) = (
        plan(1).search(&runner).unwrap(),
        plan(2).search(&Runner::cpu()).unwrap(),
    );
    let locked = other.write(scratch.dir(), &other.sifting(), go_on);
    assert_eq!(locked.unwrap_err().kind(), ErrorKind::Output);
    drop(holder);
    assert_eq!(
        plan(2).search(&runner).unwrap_err().kind(),
        ErrorKind::Output
    );
    let forced = plan(2).search(&runner.force(true)).unwrap();
    assert!(forced.result_file() == other.result_file());
}

#[test]
fn a_file_that_changes_after_its_header_was_read_is_an_error() {
    for (name, channels) in [("a.tim", ""), ("a.fil", "--nchans 4")] {
        let scratch = Scratch::new();
        let line = format!("simulate {name} --nsamples 4096 --tsamp 0.001 {channels} --seed");
        scratch.run(&format!("{line} 1")).ok();
        let plan = Source::files([scratch.path(name)])
            .plan(&options())
            .unwrap();
        scratch.run(&format!("{line} 2")).ok();
        let error = plan.search(&Runner::cpu()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
        assert!(
            error.to_string().contains("rewritten or replaced"),
            "{error}"
        );
    }
}

#[test]
fn candidates_are_not_folded_from_other_samples() {
    let scratch = Scratch::new();
    let line = "simulate a.tim --nsamples 4096 --tsamp 0.001 --period 0.2 --seed";
    scratch.run(&format!("{line} 1")).ok();
    let plan = Source::files([scratch.path("a.tim")]).plan(&options());
    let findings = plan.unwrap().search(&Runner::cpu()).unwrap();
    scratch.run(&format!("{line} 1")).ok();
    assert!(!findings.candidates().unwrap().is_empty());
    scratch.run(&format!("{line} 2")).ok();
    let error = findings.candidates().unwrap_err().to_string();
    assert!(error.contains("rewritten or replaced"), "{error}");
}
