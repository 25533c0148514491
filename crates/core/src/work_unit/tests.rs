//! Writing and reading `workunit.xml`.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::WorkUnit;
use crate::job::{
    Encoding, Filterbank, Grid, Input, Job, Observation, Orbit, Packing, SearchRange, Series,
    Shape, ZapBand,
};

/// A job of three series, or three DMs, at four accelerations.
fn job(filterbank: bool) -> Job {
    let shape = Shape {
        nsamples: 1000,
        tsamp: 1e-3,
    };
    let series = |(dm, padding)| Series {
        hash: [0xab; 32],
        levels: (7e-40, 0.1),
        padding,
        ..Series::unread(Some(dm), shape, Encoding::F32)
    };
    let input = if filterbank {
        Input::Filterbank(Filterbank {
            freqs: vec![1500.1, 1400.0],
            tsamp: 1e-3,
            nsamples: 1000,
            nbits: 8,
            hash: [0xab; 32],
            cleaning: None,
            dms: vec![0.0, 0.1, 30.0],
            series_len: 992,
            stretches: Vec::new(),
        })
    } else {
        Input::Series(
            [(0.0, vec![]), (1.0, vec![3..9, 20..21]), (2.0, vec![])]
                .map(series)
                .into(),
        )
    };
    Job {
        observation: Observation {
            source_name: Some("<a href=\"x\">&'é\u{2013}\u{1f52d}  ]]>".to_owned()),
            telescope: None,
            mjd: Some(60000.1),
            position: Some((1.0 / 3.0, -0.0)),
            band: Some((1.0, 2.0)),
        },
        accelerations: Grid {
            first: -0.3,
            step: 0.1,
            count: 4,
        },
        zap: vec![ZapBand {
            low: 49.9,
            high: 50.1,
        }],
        ..Job::new(input, vec![SearchRange::new(0.05, 0.1, 20, 22)])
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_part_reads_back_exactly_and_means_the_same_trials(
        filterbank: bool,
        start in 0..12_usize,
        length in 1..12_usize,
        mjd in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL | prop::num::f64::ZERO,
    ) {
        let (mut job, trials) = (job(filterbank), start..12.min(start + length));
        (job.observation.mjd, job.sifting.snr_min) = (Some(mjd), Some(-mjd));
        let part = WorkUnit::part(&job.clone().try_into().unwrap(), trials.clone());
        let read = WorkUnit::from_xml(part.to_xml().as_bytes()).unwrap();
        prop_assert_eq!((&read, read.hash()), (&part, part.hash()));
        prop_assert_eq!(part.job.series_count(), (trials.end - 1) / 4 - start / 4 + 1);
        prop_assert_eq!(part.trials.len(), trials.len());
        let meaning = |job: &Job, trial| (job.dm(job.series_of(trial)), job.acceleration(job.templates_of(trial).start, 1.0));
        for (own, whole) in part.trials.clone().zip(trials) {
            prop_assert_eq!((part.whole_job_trial(own), meaning(&part.job, own)), (whole, meaning(&job, whole)));
        }
    }
}

/// A packed job of three DMs with 100 orbits, which makes seven trials of each.
fn in_orbits() -> Job {
    let orbit = |number: u32| Orbit {
        period: 1e3 + f64::from(number) / 3.0,
        radius: f64::from(number) * 1e-5,
        phase: 0.25,
    };
    Job {
        science: crate::Science::Two,
        accelerations: Grid::ZERO,
        orbits: Some(Vec::from_iter((0..100).map(orbit)).into()),
        packing: Some(Packing {
            bits: 4,
            hashes: vec![[1; 32], [2; 32], [3; 32]],
        }),
        ..job(true)
    }
}

#[test]
fn a_part_holds_just_the_orbits_and_the_series_of_its_trials() {
    let job = in_orbits().try_into().unwrap();
    for (trials, held) in [(0..21, 100), (7..8, 14), (9..14, 72), (6..8, 100)] {
        let part = WorkUnit::part(&job, trials.clone());
        assert_eq!(WorkUnit::from_xml(part.to_xml().as_bytes()).unwrap(), part);
        assert_eq!(part.job.orbits.as_ref().unwrap().held.len(), held);
        let meaning = |job: &Job, trial| {
            let orbits = job
                .pieces_of(trial)
                .into_iter()
                .flatten()
                .map(|own| job.orbit(own));
            (
                job.packing.as_ref().unwrap().hashes[job.series_of(trial)],
                Vec::from_iter(orbits),
            )
        };
        for (own, whole) in part.trials.clone().zip(trials) {
            assert_eq!(part.whole_job_trial(own), whole);
            assert_eq!(meaning(&part.job, own), meaning(&job, whole));
        }
    }
    let xml = WorkUnit::part(&job, 8..9).to_xml();
    for (old, new, cause) in [
        ("end=\"2\"", "end=\"3\"", "orbits that the work unit lacks"),
        ("count=\"100\"", "count=\"20\"", "the orbits held"),
        (" 0.25\"/>", "\"/>", "three values"),
        (" 0.25\"/>", " 7\"/>", "the orbital phase"),
        ("bits=\"4\"", "bits=\"3\"", "2, 4 or 8"),
        (&"02".repeat(32), "", "no hashes"),
        (
            "science_version=\"2\"",
            "science_version=\"1\"",
            "only science 2",
        ),
    ] {
        let error = WorkUnit::from_xml(xml.replace(old, new).as_bytes()).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{error:#}");
    }
}

#[test]
fn saving_it_again_changes_nothing() {
    let unit = WorkUnit::whole(job(true).try_into().unwrap());
    let xml = unit.to_xml();
    let copies: [Vec<u8>; 6] = [
        format!("\u{feff}{}", xml.replace('\n', "\r\n")).into(),
        format!("\u{feff}{xml}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        xml.replace('\n', "").replace('"', "'").into(),
        xml.replace("  <", "\t<!-- note --><")
            .replace("/>", " />")
            .into(),
        xml.replace("&#60;", "&lt;")
            .replace("&#233;", "é")
            .replace("\"0.05\"", "\"5.0E-2\"")
            .into(),
        xml.replace("50.1\"/>", "50.1\"></zap>").into(),
    ];
    for (index, copy) in copies.iter().enumerate() {
        assert_eq!(WorkUnit::from_xml(copy).unwrap(), unit, "copy {index}");
    }
}

#[test]
fn a_hostile_value_is_refused_by_name() {
    let cases = [
        (
            false,
            " version=\"1\"",
            " version=\"2\"",
            "asks for version 2",
        ),
        (
            false,
            "science_version=\"1\"",
            "science_version=\"9\"",
            "science version 9",
        ),
        (false, "end=\"12\"", "end=\"13\"", "trials 0 to 13"),
        (false, "count=\"4\"", "count=\"0\"", "accelerations"),
        (
            false,
            "nsamples=\"1000\"",
            "nsamples=\"1e15\"",
            "number of samples",
        ),
        (false, "tsamp=\"0.001\"", "tsamp=\"NaN\"", "tsamp"),
        (false, "end=\"21\"", "end=\"1001\"", "padding"),
        (
            false,
            "wtsp=",
            "speed=\"1\" wtsp=",
            "unknown attribute \"speed\"",
        ),
        (false, "<zap ", "<zip ", "unknown element \"zip\""),
        (false, "</pulsefold_workunit>", "", "cut short"),
        (false, "&#233;", "&#27;", "control character"),
        (true, "0.1 30.0", "0.1 3000.0", "reaches past"),
        (true, "1500.1 1400.0", "1400.0 1500.1", "highest down"),
        (true, "nbits=\"8\"", "nbits=\"3\"", "bits"),
    ];
    for (filterbank, good, bad, cause) in cases {
        let xml = WorkUnit::whole(job(filterbank).try_into().unwrap())
            .to_xml()
            .replace(good, bad);
        let error = format!("{:#}", WorkUnit::from_xml(xml.as_bytes()).expect_err(bad));
        assert!(error.contains(cause), "{bad}: {error}");
    }
}

#[test]
fn a_windows_1252_byte_is_harmless_in_a_comment_and_refused_by_line_elsewhere() {
    let unit = WorkUnit::whole(job(true).try_into().unwrap());
    let xml = unit.to_xml();
    let read = |at: usize, removed: usize, bytes: &[u8]| {
        let (before, after) = xml.as_bytes().split_at(at);
        WorkUnit::from_xml(&[before, bytes, &after[removed..]].concat())
    };
    let element = xml.find("<accelerations").unwrap();
    assert_eq!(read(element, 0, b"<!-- \xe9t\xe9 -->").unwrap(), unit);
    let (minus, step) = (xml.find("-0.3").unwrap(), xml.find(" step=").unwrap());
    for (at, byte) in [
        (minus, 0x96),
        (minus - 1, 0x93),
        (step, 0xa0),
        (element - 1, 0xa0),
    ] {
        let error = format!("{:#}", read(at, 1, &[byte]).unwrap_err());
        assert!(error.contains("line 5:"), "{error}");
    }
}
