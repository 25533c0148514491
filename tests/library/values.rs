//! What a search gives as values, against what the command line writes.

use pulsefold::Runner;

use super::common::{PROGRAM, Scratch};
use super::fixtures::{Sigproc, floats};
use super::*;

#[test]
fn files_give_the_command_lines_files_on_every_runner() {
    let scratch = Scratch::new();
    (scratch.run("simulate a.fil --nsamples 16384 --tsamp 0.001 --nchans 16 --period 0.1371")).ok();
    let table = scratch.run(&format!(
        "search a.fil {FLAGS} --dm 0:100 --backend cpu --out cli"
    ));
    let table = table.ok().stdout;
    let mut options = options();
    options.dm = Some((0.0..=100.0).into());
    let plan = Source::files([scratch.path("a.fil")])
        .plan(&options)
        .unwrap();
    for runner in [
        Runner::cpu().threads(1),
        Runner::cpu().threads(3),
        Runner::workers(PROGRAM),
    ] {
        let findings = plan.search(&runner).unwrap();
        let candidates = findings.write(scratch.path("ours"), &findings.sifting(), go_on);
        assert_eq!(candidates.unwrap().to_string(), table);
        assert!(findings.result_file() == scratch.read("cli/result"));
        for name in [
            "result",
            "peaks.csv",
            "candidates.csv",
            "candidate_0000.png",
            "report.html",
        ] {
            let [ours, theirs] = ["ours", "cli"].map(|out| scratch.read(&format!("{out}/{name}")));
            assert!(ours == theirs, "{name} differs");
        }
    }
}

#[test]
fn a_series_in_memory_reaches_workers_too() {
    let here = plan(2).search(&Runner::cpu()).unwrap();
    let there = plan(2).search(&Runner::workers(PROGRAM)).unwrap();
    assert_eq!(here.result_file(), there.result_file());
    assert_eq!(here.candidates().unwrap(), there.candidates().unwrap());
}

#[test]
fn a_filterbank_in_memory_is_searched_as_its_file_is() {
    let scratch = Scratch::new();
    scratch.write(
        "a.fil",
        Sigproc::fil(16).int("nbits", 32).file(&floats(&spectra())),
    );
    (scratch.run(&format!(
        "search a.fil {FLAGS} --dm 0:200 --backend cpu --out out"
    )))
    .ok();
    let mut options = options();
    options.dm = Some((0.0..=200.0).into());
    let source = Source::filterbank(spectra(), TSAMP, 16, 1500.0, -8.0);
    let findings = source
        .plan(&options)
        .unwrap()
        .search(&Runner::cpu())
        .unwrap();
    assert_eq!(
        trials_in(&findings.result_file()),
        trials_in(&scratch.read("out/result"))
    );

    let best = &findings.candidates().unwrap()[0];
    let fold = best.fold.as_ref().unwrap();
    assert!((fold.period.value - PERIOD).abs() < 1e-4, "{best:?}");
    assert!((fold.dm.unwrap().value - 100.0).abs() < 25.0, "{best:?}");
    // The pulse fills 6% of the period.
    let top = fold.profile.iter().copied().fold(0.0, f32::max);
    let on = fold.profile.iter().filter(|&&bin| bin > top / 2.0).count();
    assert!(
        (3..=9).contains(&(100 * on / fold.profile.len())),
        "{best:?}"
    );
}

#[test]
fn peaks_name_their_trial_dm_and_acceleration() {
    let mut options = options();
    options.acceleration = Some(Span::stepped(0.0..=50.0, 50.0));
    let source = Source::dedispersed([(30.0, series()), (10.0, series())], TSAMP);
    let plan = source.plan(&options).unwrap();
    assert_eq!(plan.dms(), [Some(10.0), Some(30.0)]);
    assert_eq!((plan.trials(), plan.accelerations()), (4, vec![0.0, 50.0]));
    let peaks = plan.search(&Runner::cpu()).unwrap().peaks();
    let mut trials: Vec<_> = peaks
        .iter()
        .map(|p| (p.trial, p.dm.unwrap(), p.acceleration))
        .collect();
    trials.dedup();
    assert_eq!(
        trials,
        [
            (0, 10.0, 0.0),
            (1, 10.0, 50.0),
            (2, 30.0, 0.0),
            (3, 30.0, 50.0)
        ]
    );
}

#[test]
fn every_peak_is_a_point_of_its_trials_periodogram() {
    let plan = plan(2);
    let periodogram = plan.periodogram(1, 0, &Runner::cpu()).unwrap();
    let widths = &periodogram.widths;
    assert_eq!(
        periodogram.snrs.len(),
        periodogram.periods.len() * widths.len()
    );
    let mut peaks = plan.search(&Runner::cpu()).unwrap().peaks();
    peaks.retain(|peak| peak.trial == 1);
    assert!(!peaks.is_empty());
    for peak in peaks {
        let row = periodogram
            .periods
            .iter()
            .position(|&p| p == peak.period)
            .unwrap();
        let column = widths
            .iter()
            .position(|&width| width == peak.width)
            .unwrap();
        assert_eq!(
            periodogram.snrs[row * widths.len() + column],
            peak.snr as f32
        );
        assert_eq!(periodogram.bins[row], peak.bins);
    }
}

#[test]
fn a_finished_search_is_sifted_again_by_other_settings() {
    let findings = plan(1).search(&Runner::cpu()).unwrap();
    let usual = findings.candidates().unwrap();
    assert_eq!(usual.len(), 1);
    assert!((usual[0].period - PERIOD).abs() < 1e-4 && usual[0].harmonics > 0);
    let mut settings = findings.sifting();
    settings.keep_harmonics = true;
    assert_eq!(
        findings.sift(&settings, go_on).unwrap().len(),
        1 + usual[0].harmonics
    );
    settings.max_candidates = Some(1);
    assert_eq!(findings.sift(&settings, go_on).unwrap()[..], usual[..]);
    settings.snr_min = Some(usual[0].snr + 1.0);
    assert!(findings.sift(&settings, go_on).unwrap().is_empty());
}

/// No test in this program uses rayon's global pool, so only the library could have started it.
#[test]
fn the_global_thread_pool_is_left_to_the_caller() {
    let scratch = Scratch::new();
    scratch.write(
        "a.fil",
        Sigproc::fil(16).int("nbits", 32).file(&floats(&spectra())),
    );
    let mut options = options();
    options.dm = Some((90.0..=110.0).into());
    for plan in [
        plan(1),
        Source::files([scratch.path("a.fil")])
            .plan(&options)
            .unwrap(),
    ] {
        plan.periodogram(0, 0, &Runner::cpu()).unwrap();
        let findings = plan.search(&Runner::cpu()).unwrap();
        findings
            .write(scratch.path("out"), &findings.sifting(), go_on)
            .unwrap();
    }
    rayon::ThreadPoolBuilder::new().build_global().unwrap();
}

#[test]
fn every_type_can_cross_threads() {
    fn shared<T: Send + Sync + std::fmt::Debug>() {}
    shared::<(Source, Options, Plan, Runner, pulsefold::Error)>();
    shared::<(
        pulsefold::Findings,
        pulsefold::Candidates,
        pulsefold::Periodogram,
    )>();
    // The findings outlive the thread that searched.
    let findings = std::thread::spawn(|| plan(1).search(&Runner::workers(PROGRAM)));
    assert_eq!(
        findings
            .join()
            .unwrap()
            .unwrap()
            .candidates()
            .unwrap()
            .len(),
        1
    );
}
