//! The options of a request: which values are refused, and the range of DMs.

use pulsefold_core::WorkUnit;

use super::Folder;
use super::fixtures::{Dice, Sigproc, config, floats};
use crate::{Outline, Request, Span, UsageError};

const NAN: f64 = f64::NAN;

fn span(low: f64, high: f64, step: Option<f64>) -> Span {
    Span { low, high, step }
}

fn bytes() -> Vec<u8> {
    let mut dice = Dice(8);
    (0..8000).map(|_| dice.below(100) as u8).collect()
}

#[test]
fn every_value_that_the_command_line_refuses_is_a_usage_error() {
    let folder = Folder::new();
    let good = folder.request(&[Sigproc::fil(2).file(&bytes())]);
    Outline::new(&good).unwrap();
    type Change = fn(&mut Request);
    let cases: &[(Change, &str)] = &[
        (|r| r.files.clear(), "no input file"),
        (|r| r.config = Some("a.yml".into()), "cannot be combined"),
        (|r| r.dm = Some(span(NAN, 1.0, None)), "--dm: NaN"),
        (|r| r.dm = Some(span(5.0, 1.0, None)), "backwards"),
        (|r| r.dm = Some(span(-1.0, 1.0, None)), "--dm: a DM is -1"),
        (|r| r.dm = Some(span(0.0, 2e6, None)), "--dm: a DM"),
        (|r| r.dm = Some(span(0.0, 1.0, Some(0.0))), "step"),
        (
            |r| r.acc = Some(span(0.0, 1.0, Some(f64::INFINITY))),
            "--acc: inf",
        ),
        (|r| r.acc = Some(span(-2e6, 0.0, None)), "--acc"),
        (|r| r.clip = Some(1.9), "--clip"),
        (|r| r.clip = Some(NAN), "--clip"),
        (|r| r.max_peaks = Some(0), "--max-peaks"),
        (|r| r.no_clean = true, "only science 2"),
        (
            |r| (r.science, r.false_alarms) = (None, Some(NAN)),
            "--false-alarms",
        ),
        (|r| (r.science, r.fold) = (None, Some(1001)), "--fold"),
        (|r| (r.science, r.flags.smin) = (None, Some(-1.0)), "smin"),
        (|r| r.flags.period_min = Some(NAN), "--Pmin"),
        (|r| r.flags.period_max = Some(f64::INFINITY), "--Pmax"),
        (|r| r.flags.smin = Some(-1.0), "smin"),
        (|r| r.flags.bins_min = Some(usize::MAX), "--bmin"),
        (|r| r.preparation.bits = Some(3), "--data-bits"),
        (|r| r.preparation.downsample = Some(0), "--downsample"),
        (|r| r.preparation.subbands = Some(0), "--subbands"),
        (
            |r| r.preparation.mask_channels = vec![span(0.5, 1.0, None)],
            "whole number",
        ),
        (
            |r| r.preparation.mask_channels = vec![span(-1.0, 0.0, None)],
            "whole number",
        ),
        (
            |r| r.preparation.mask_channels = vec![span(1.0, 0.0, None)],
            "backwards",
        ),
        (
            |r| r.preparation.mask_channels = vec![span(0.0, 1e300, None)],
            "--mask-channels",
        ),
        (
            |r| r.preparation.mask_freqs = vec![span(1.0, 2.0, Some(1.0))],
            "--mask-freqs",
        ),
    ];
    for (change, cause) in cases {
        let mut request = good.clone();
        change(&mut request);
        let error = Outline::new(&request).expect_err(cause);
        assert!(
            error.is::<UsageError>() && error.to_string().contains(cause),
            "{cause}: {error:#}"
        );
    }
}

#[test]
fn negative_zero_gives_the_same_work_unit_as_zero() {
    let folder = Folder::new();
    let good = folder.request(&[Sigproc::fil(2).file(&bytes())]);
    let xml = |zero| {
        let only = Some(span(zero, zero, None));
        let request = Request {
            dm: only,
            acc: only,
            ..good.clone()
        };
        WorkUnit::whole(Outline::new(&request).unwrap().job).to_xml()
    };
    assert_eq!(xml(-0.0), xml(0.0));
}

/// The DMs that are searched in `files` with this `dmselect`, at a Galactic latitude of 0.3 degrees.
fn dms_near_the_plane(files: &[(Sigproc, Vec<u8>)], dmselect: &str) -> Vec<f64> {
    let folder = Folder::new();
    let placed = |(header, samples): &(Sigproc, Vec<u8>)| {
        // This is Galactic longitude 0 and latitude 0.3.
        header
            .clone()
            .real("src_raj", 174_427.16)
            .real("src_dej", -284_646.2)
            .file(samples)
    };
    let request = Request {
        files: folder
            .request(&files.iter().map(placed).collect::<Vec<_>>())
            .files,
        config: Some(folder.write("a.yml", config(&format!("dmselect: {{{dmselect}}}")))),
        ..Request::default()
    };
    let job = Outline::new(&request).unwrap().job;
    (0..job.series_count())
        .filter_map(|series| job.dm(series))
        .collect()
}

#[test]
fn dmsinb_max_lowers_the_dms_of_a_filterbank_and_never_raises_them() {
    let files = [(Sigproc::fil(2).real("tsamp", 5e-3), bytes())];
    let dms = |dmselect| dms_near_the_plane(&files, dmselect);
    assert_eq!(dms("dmsinb_max: 45"), dms(""));
    assert_eq!(dms("dmsinb_max: 45, min: 2000"), [2000.0]);
    assert_eq!(dms("dmsinb_max: 45, max: 3000"), dms("max: 3000"));
    // A trial lies within half a step, which is 133 here, of the highest DM.
    for (dmselect, highest) in [
        ("dmsinb_max: 45", 1000.0),
        ("dmsinb_max: 2", 382.0),
        ("dmsinb_max: 45, max: 20000", 8594.0),
    ] {
        let last = *dms(dmselect).last().unwrap();
        assert!(
            (highest * 0.65..highest * 1.001).contains(&last),
            "{dmselect}: {last}"
        );
    }
}

#[test]
fn dmsinb_max_only_leaves_time_series_out() {
    let all = [10.0, 2000.0, 8500.0, 8700.0, 20_000.0];
    let files = all.map(|dm| (Sigproc::tim(1e-3).real("refdm", dm), floats(&[0.0; 4000])));
    for (dmselect, kept) in [
        ("", 5),
        ("dmsinb_max: 45", 3),
        ("dmsinb_max: 90", 4),
        ("dmsinb_max: 45, max: 100", 1),
        ("dmsinb_max: 45, max: 30000", 3),
    ] {
        assert_eq!(
            dms_near_the_plane(&files, dmselect),
            all[..kept],
            "{dmselect}"
        );
    }
}
