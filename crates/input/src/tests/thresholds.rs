//! Where science 2's peaks and candidates end.

use pulsefold_core::plan::Significance;
use pulsefold_core::{CheckedJob, Science};

use super::Folder;
use super::fixtures::{Sigproc, floats};
use crate::{Outline, Request};

/// The job for 16 s of samples, with `accelerations` independent trials.
fn job(accelerations: u32, change: impl FnOnce(&mut Request, &Folder)) -> CheckedJob {
    let folder = Folder::new();
    let file = Sigproc::tim(1e-3).file(&floats(&[0.0; 1 << 14]));
    let mut request = Request {
        files: vec![folder.write("a.tim", file)],
        science: Some(Science::Two),
        acc: Some(format!("1000:{accelerations}000:1000").parse().unwrap()),
        ..Request::default()
    };
    change(&mut request, &folder);
    Outline::new(&request).unwrap().job
}

/// The limit on false alarms, the S/N that ends the list, and that of each range's peaks.
fn limits(job: &CheckedJob) -> (Option<f64>, Option<f64>, Vec<f64>) {
    let mut peaks: Vec<f64> = job.ranges.iter().map(|range| range.peaks.smin).collect();
    peaks.dedup();
    (job.sifting.false_alarms, job.sifting.snr_min, peaks)
}

#[test]
fn peaks_are_kept_to_6_or_to_a_lower_threshold() {
    let large = job(1000, |_, _| {});
    assert!(Significance::new(&large).threshold(0.1) > 6.0);
    assert_eq!(limits(&large), (Some(0.1), None, vec![6.0]));
    for (given, limit) in [(None, 0.1), (Some(100.0), 100.0)] {
        let small = job(1, |request, _| request.false_alarms = given);
        let (false_alarms, snr_min, peaks) = limits(&small);
        assert_eq!((false_alarms, snr_min, peaks.len()), (Some(limit), None, 1));
        let threshold = Significance::new(&small).threshold(limit);
        assert!(threshold < 6.0 && (0.0..0.05).contains(&(threshold - peaks[0])));
    }
}

#[test]
fn smin_replaces_the_default_and_adds_to_a_given_limit() {
    let with = |smin, false_alarms| {
        limits(&job(1000, |request, _| {
            (request.flags.smin, request.false_alarms) = (Some(smin), false_alarms);
        }))
    };
    assert_eq!(with(9.0, None), (None, Some(9.0), vec![6.0]));
    assert_eq!(with(4.0, None), (None, Some(4.0), vec![4.0]));
    assert_eq!(with(4.0, Some(0.01)), (Some(0.01), Some(4.0), vec![6.0]));
}

#[test]
fn a_configurations_snr_counts_only_where_it_is_written() {
    let with = |find_peaks: &str, filters: &str| {
        let bins = "bins_min: 48, bins_max: 52";
        let yaml = format!(
            "ranges:\n- ffa_search: {{period_min: 0.05, period_max: 0.5, {bins}}}\n  \
             find_peaks: {{{find_peaks}}}\n- ffa_search: {{period_min: 0.5, period_max: 1, {bins}}}\n\
             candidate_filters: {{{filters}}}\n"
        );
        job(1000, |request, folder| {
            request.config = Some(folder.write("a.yml", yaml));
        })
    };
    for unset in ["", "smin: ", "nstd: 5"] {
        assert_eq!(limits(&with(unset, "")).0, Some(0.1), "{unset}");
    }
    assert_eq!(limits(&with("smin: 6", "")), (None, None, vec![6.0]));
    assert_eq!(limits(&with("smin: 8", "")), (None, None, vec![8.0, 6.0]));
    let both = with("smin: 8", "snr_min: 5");
    assert_eq!(limits(&both), (None, Some(5.0), vec![8.0, 5.0]));
    assert_eq!(
        limits(&with("", "snr_min: 7")),
        (None, Some(7.0), vec![6.0])
    );
    assert!(!with("", "").sifting.remove_harmonics);
    assert!(with("", "remove_harmonics: true").sifting.remove_harmonics);
}
