//! Progress, cancellation and resuming.

use pulsefold::{ErrorKind, Runner, Stage};

use super::common::{PROGRAM, Scratch};
use super::*;

#[test]
fn progress_rises_through_the_stages_to_one() {
    for runner in [Runner::cpu(), Runner::workers(PROGRAM)] {
        let mut seen = Vec::new();
        let mut watch = |status: Status| {
            seen.push(status);
            go_on(status)
        };
        let findings = plan(20).search_with(&runner, &mut watch).unwrap();
        findings.sift(&findings.sifting(), &mut watch).unwrap();
        assert!(seen.is_sorted_by_key(|status| status.fraction_done));
        let last = seen.iter().rfind(|status| status.stage == Stage::Searching);
        assert!(last.unwrap().fraction_done > 0.999_999);
        let mut stages: Vec<Stage> = seen.iter().map(|status| status.stage).collect();
        stages.dedup();
        assert_eq!(stages, [Stage::Reading, Stage::Searching, Stage::Sifting]);
    }
}

#[test]
fn a_cancelled_search_resumes_on_another_runner() {
    let (scratch, plan) = (Scratch::new(), plan(1500));
    let mut reached = 0.0;
    for runner in [Runner::cpu(), Runner::workers(PROGRAM)] {
        let mut first = None;
        let watch = |status: Status| {
            if status.stage == Stage::Searching {
                first = first.or(Some(status.fraction_done));
            }
            match first.is_some_and(|first| status.fraction_done > first) {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        };
        let error = plan.search_with(&runner.threads(1).folder(scratch.dir()), watch);
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Cancelled);
        assert!(first.unwrap() >= reached);
        reached = first.unwrap() + 1e-9;
    }
    let findings = plan.search(&Runner::cpu().folder(scratch.dir())).unwrap();
    assert!(findings.result_file() == plan.search(&Runner::cpu()).unwrap().result_file());
}

#[test]
fn the_checkpoint_stays_until_the_findings_are_written() {
    let scratch = Scratch::new();
    let runner = Runner::cpu().folder(scratch.dir());
    let findings = plan(2).search(&runner).unwrap();
    let locked = plan(2).search(&runner).unwrap_err();
    assert_eq!(locked.kind(), ErrorKind::Output, "{locked}");
    plan(2).periodogram(0, 0, &runner).unwrap();
    let cancelled = findings.write(scratch.dir(), &findings.sifting(), |_| {
        ControlFlow::Break(())
    });
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::Cancelled);
    drop(findings);
    assert!(scratch.text("checkpoint").contains("\ntrial 1 "));

    let findings = plan(2).search(&runner).unwrap();
    findings
        .write(scratch.dir(), &findings.sifting(), go_on)
        .unwrap();
    drop(findings);
    assert!(!scratch.path("checkpoint").exists());
}

#[test]
fn cancelling_while_a_filterbank_is_read_leaves_nothing_behind() {
    let scratch = Scratch::new();
    let plan = Source::filterbank(spectra(), TSAMP, 16, 1500.0, -8.0).plan(&options());
    let runner = Runner::cpu().folder(scratch.dir());
    let error = plan
        .unwrap()
        .search_with(&runner, |_| ControlFlow::Break(()));
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(scratch.dir().read_dir().unwrap().count(), 0);
}
