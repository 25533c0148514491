//! The crate's public interface, on two pulsars whose peaks are made up and not searched for.

use std::fs;

use pulsefold_core::job::{Job, SearchRange, Sifting};
use pulsefold_core::result::{Peak, SCORE_ONE, TrialResult};
use pulsefold_core::{CheckedJob, Science};
use pulsefold_input::Data;
use pulsefold_support::cancel::{CancelFlag, Cancelled};

use crate::testing::Random;
use crate::{Flag, Note, Sifted, sift, table, write_files};

/// The period in seconds, the height in sigmas and the search S/N of each pulsar.
const PULSARS: [(f64, f64, i32); 2] = [(0.7131, 1.0, 20), (1.913, 0.6, 12)];

/// A finished search of 100 s of data. Each pulse lasts from phase 0.5 to 0.55.
struct Search {
    job: CheckedJob,
    data: Data,
    trials: Vec<TrialResult>,
}

impl Search {
    fn new() -> Search {
        let mut random = Random(6);
        let sample = |index: u32| {
            let on =
                |period: f64| (0.5..0.55).contains(&(0.01 * f64::from(index) / period).fract());
            let pulses = PULSARS.iter().filter(|pulsar| on(pulsar.0));
            (random.normal() + pulses.map(|pulsar| pulsar.1).sum::<f64>()) as f32
        };
        let samples: Vec<f32> = (0..10_000).map(sample).collect();
        let (input, data) = Data::series_in_memory(&[&samples], 0.01).unwrap();
        let mut job = Job::new(input, vec![SearchRange::new(0.5, 3.0, 40, 44)]);
        job.observation.source_name = Some("<b>&".into());
        // Sifting must not follow the job's own settings, which would leave no candidate.
        job.sifting.snr_min = Some(1000.0);
        let peaks = PULSARS.map(|(period, _, snr)| Peak {
            template: None,
            range: 0,
            row: 0,
            width: 2,
            bins: 40,
            period,
            score: snr * SCORE_ONE,
        });
        Search {
            job: CheckedJob::new(job).unwrap(),
            data,
            trials: vec![TrialResult {
                pieces: Vec::new(),
                detections: Vec::new(),
                digest: 0,
                peaks: peaks.to_vec(),
                dropped: 0,
            }],
        }
    }

    fn in_science_2(mut self) -> Search {
        let mut job = Job::clone(&self.job);
        job.science = Science::Two;
        self.job = CheckedJob::new(job).unwrap();
        self
    }

    fn sift(&self, settings: Sifting) -> anyhow::Result<Sifted> {
        let cancel = CancelFlag::default();
        sift(
            &self.job,
            &self.data,
            &self.trials,
            (&settings, &Default::default()),
            &cancel,
        )
    }

    fn written(&self, sifted: &Sifted, file: &str) -> String {
        let (out, cancel) = (tempfile::tempdir().unwrap(), CancelFlag::default());
        write_files(
            out.path(),
            &self.job,
            &self.data,
            (Some(sifted), None),
            &cancel,
        )
        .unwrap();
        fs::read_to_string(out.path().join(file)).unwrap()
    }
}

#[test]
fn a_search_is_sifted_again_with_other_settings() {
    let search = Search::new();
    let above = |snr_min| {
        let settings = Sifting {
            snr_min,
            ..Sifting::default()
        };
        search.sift(settings).unwrap()
    };
    assert_eq!(above(None).candidates.len(), 2);
    assert_eq!(above(Some(15.0)).candidates.len(), 1);
    let (none, sentence) = (above(Some(25.0)), "No peaks found above S/N = 25.00");
    assert_eq!(table(&search.job, &none).trim_end(), sentence);
    assert!(search.written(&none, "report.html").contains(sentence));
}

#[test]
fn a_candidate_has_its_pulsars_period_and_profile_and_the_values_of_the_csv_file() {
    fn can_go_to_another_thread(_: &(impl Send + Sync + 'static)) {}
    let search = Search::new();
    let sifted = search.sift(Sifting::default()).unwrap();
    can_go_to_another_thread(&sifted);
    assert_eq!(sifted.notes, []);
    let first = &sifted.candidates[0];
    assert_eq!((first.period, first.snr, first.dm), (0.7131, 20.0, None));
    assert_eq!((first.width, first.bins, first.ducy), (2, 40, 0.05));
    let folded = first.folded.as_ref().unwrap();
    assert!((folded.period.value - 0.7131).abs() < 4.0 * folded.period.error);

    let profile = folded.profile();
    let top = (0..profile.len()).max_by(|&a, &b| profile[a].total_cmp(&profile[b]));
    let phase = top.unwrap() as f64 / profile.len() as f64;
    assert!((0.48..0.57).contains(&phase), "{phase}");
    let off_pulse = &profile[..profile.len() / 3];
    let variance = off_pulse.iter().map(|x| x * x).sum::<f32>() / off_pulse.len() as f32;
    assert!((0.3..2.0).contains(&variance), "{variance}");

    let row = format!(
        "\n0.713100000,1.402327864,,2,0.050000000,20.000000000,0.000000000,{:.9},{:.12},",
        folded.snr, folded.period.value
    );
    let csv = search.written(&sifted, "candidates.csv");
    assert!(csv.contains(&row), "{csv}");
}

#[test]
fn the_report_escapes_names_and_shows_notes_and_the_first_10000_candidates() {
    let search = Search::new();
    let mut sifted = search.sift(Sifting::default()).unwrap();
    let mut unfolded = sifted.candidates[1].clone();
    unfolded.folded = None;
    sifted.candidates.truncate(1);
    sifted.candidates.resize(10_001, unfolded);
    sifted.notes.push(Note::NotAllFolded {
        folded: 1,
        candidates: 10_001,
    });
    let page = search.written(&sifted, "report.html");
    for (text, count) in [
        ("<b>", 0),
        ("<h1>&#60;b&#62;&#38;</h1>", 1),
        (">only the first 1 of 10001 candidates were folded.<", 1),
        (">10001 candidates<", 1),
        (">The first 10000; candidates.csv has them all.<", 1),
        ("<tr data-key=", 10_000),
        ("<circle class=\"candidate\"", 10_000),
        ("<figure", 1),
        ("href=\"#candidate_", 2),
    ] {
        assert_eq!(page.matches(text).count(), count, "{text}");
    }
}

#[test]
fn science_2_tells_of_dropped_peaks_only_if_they_could_have_been_listed() {
    let mut search = Search::new().in_science_2();
    search.trials[0].dropped = 3;
    let notes = |snr_min| {
        let settings = Sifting {
            snr_min: Some(snr_min),
            ..Sifting::default()
        };
        search.sift(settings).unwrap().notes
    };
    assert_eq!(notes(13.0), []);
    let note = notes(11.0)[0].to_string();
    assert!(
        note.ends_with("below S/N 12.0, raise --max-peaks"),
        "{note}"
    );
}

#[test]
fn the_report_sets_flagged_candidates_apart() {
    let search = Search::new().in_science_2();
    let mut sifted = search.sift(Sifting::default()).unwrap();
    sifted.candidates[1].flag = Some(Flag::Transient);
    let page = search.written(&sifted, "report.html");
    for (text, count) in [
        ("<tr class=\"flagged\" ", 1),
        ("<td>transient</td>", 1),
        ("<circle class=\"candidate\"", 1),
        ("<circle class=\"candidate flagged\"", 1),
        ("Candidate 1 (transient): period 1.913", 2),
        ("Red rings", 1),
    ] {
        assert_eq!(page.matches(text).count(), count, "{text}");
    }
}

#[test]
fn bad_settings_and_missing_results_are_refused() {
    let mut search = Search::new();
    let settings = Sifting {
        radius: f64::NAN,
        ..Sifting::default()
    };
    let error = search.sift(settings).unwrap_err().to_string();
    assert!(error.contains("clustering radius"), "{error}");
    search.trials.clear();
    let error = search.sift(Sifting::default()).unwrap_err().to_string();
    assert!(error.contains("results for 0"), "{error}");
}

#[test]
fn a_raised_flag_cancels_sifting_and_writing() {
    let search = Search::new();
    let sifted = search.sift(Sifting::default()).unwrap();
    let Search { job, data, trials } = &search;
    let (out, cancel) = (tempfile::tempdir().unwrap(), CancelFlag::default());
    cancel.raise();
    let sifting = sift(
        job,
        data,
        trials,
        (&Sifting::default(), &Default::default()),
        &cancel,
    );
    assert!(sifting.unwrap_err().is::<Cancelled>());
    let writing = write_files(out.path(), job, data, (Some(&sifted), None), &cancel);
    assert!(writing.unwrap_err().is::<Cancelled>());
    assert_eq!(fs::read_dir(out.path()).unwrap().count(), 0);
}
