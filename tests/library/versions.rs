//! The science version that a plan gets, and that a checkpoint keeps.

use pulsefold::{Runner, Science};

use super::common::Scratch;
use super::*;

fn of_series(options: &Options) -> Plan {
    Source::series(series(), TSAMP).plan(options).unwrap()
}

#[test]
fn the_version_follows_the_command_lines_rules() {
    assert_eq!(of_series(&Options::default()).science(), Science::Two);
    let mut options = options();
    assert_eq!(of_series(&options).science(), Science::One);
    let filterbank = Source::filterbank(spectra(), TSAMP, 16, 1500.0, -8.0);
    assert_eq!(filterbank.plan(&options).unwrap().science(), Science::Two);
    options.false_alarms = Some(1.0);
    assert_eq!(of_series(&options).science(), Science::Two);
}

#[test]
fn a_periodogram_is_of_one_rung_of_the_ladder_or_of_rseeks_range() {
    let mut options = Options::default();
    let ladder = of_series(&options);
    assert_eq!(ladder.ranges(), [0.1..=0.4, 0.4..=1.6, 1.6..=3.27]);
    let rung = ladder.periodogram(0, 1, &Runner::cpu()).unwrap();
    assert!(rung.periods.iter().all(|p| (0.399..1.61).contains(p)));
    options.periodogram = true;
    let plan = of_series(&options);
    assert_eq!(plan.science(), Science::One);
    assert_eq!(plan.ranges(), [1.0..=8.19]);
}

#[test]
fn a_runners_folder_carries_on_in_the_version_of_its_checkpoint() {
    let scratch = Scratch::new();
    let runner = Runner::cpu().folder(scratch.dir());
    let source = Source::filterbank(spectra(), TSAMP, 16, 1500.0, -8.0);
    let result = |science, dm: f64, runner: &Runner| {
        let mut options = options();
        (options.science, options.dm) = (science, Some((dm..=dm).into()));
        let findings = source.plan(&options).unwrap().search(runner).unwrap();
        findings.result_file()
    };
    let released = result(Some(Science::One), 100.0, &runner);
    assert!(result(None, 100.0, &runner) == released);
    assert!(result(None, 100.0, &Runner::cpu()) != released);
    // The checkpoint of another search has no say.
    let runner = runner.force(true);
    assert!(result(None, 90.0, &runner) == result(None, 90.0, &Runner::cpu()));
}
