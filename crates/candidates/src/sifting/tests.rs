//! Sifting of made-up peaks.

use proptest::prelude::*;
use pulsefold_core::job::{Input, Job, SearchRange};
use pulsefold_core::result::{Peak, SCORE_ONE, TrialResult};

use super::*;
use crate::cluster::HarmonicRelation;
use crate::testing::Random;

/// A job of `count` series, each with the same 100 s of noise, at DMs 0, 1, 2 and so on.
fn noise_job(count: usize) -> (Job, Data) {
    let mut random = Random(1);
    let samples: Vec<f32> = (0..10_000).map(|_| random.normal() as f32).collect();
    let (input, data) = Data::series_in_memory(&vec![&samples[..]; count], 0.01).unwrap();
    let mut job = Job::new(input, vec![SearchRange::new(0.2, 10.0, 20, 22)]);
    if let Input::Series(all) = &mut job.input {
        for (index, series) in all.iter_mut().enumerate() {
            series.dm = Some(index as f64);
        }
    }
    (job, data)
}

fn peak(freq: f64, snr: f64, series: usize) -> Detection {
    Detection {
        orbit: None,
        period: 1.0 / freq,
        snr,
        acc: 0.0,
        series,
        range: 0,
        width: 6,
        bins: 200,
    }
}

/// The steps of sifting that need no data.
fn clusters_with(job: &Job, settings: &Sifting, mut peaks: Vec<Detection>) -> Vec<Cluster> {
    let cancel = CancelFlag::default();
    peaks.sort_by(|a, b| a.period.total_cmp(&b.period));
    let mut clusters = clustering::clusters(job, settings, &peaks, &cancel).unwrap();
    harmonics::mark(job, settings, &mut clusters, &cancel).unwrap();
    clusters
}

fn clusters_of(job: &Job, peaks: Vec<Detection>) -> Vec<Cluster> {
    clusters_with(job, &Sifting::default(), peaks)
}

#[test]
fn a_chain_of_rfi_peaks_does_not_swallow_a_pulsar() {
    let (job, _) = noise_job(1);
    let mut peaks: Vec<_> = (0..1000)
        .map(|i| peak(1.0 + 0.001 * f64::from(i), 7.0, 0))
        .collect();
    peaks.extend([peak(1.1005, 30.0, 0), peak(1.7305, 20.0, 0)]);
    let clusters = clusters_of(&job, peaks);
    assert_eq!(
        (clusters[1].best.snr, clusters[1].harmonic_of),
        (20.0, None)
    );
}

#[test]
fn one_frequency_at_distant_dms_is_two_signals() {
    let (job, _) = noise_job(40);
    let peaks = [0, 1, 3, 30, 31].map(|series| peak(2.0, 9.0 + series as f64, series));
    let clusters = clusters_of(&job, peaks.to_vec());
    let spans: Vec<_> = clusters
        .iter()
        .map(|c| (c.series_span(), c.harmonic_of))
        .collect();
    assert_eq!(spans, [((30, 31), None), ((0, 3), None)]);
}

#[test]
fn a_deep_valley_in_dm_parts_two_signals_and_a_shallow_one_does_not() {
    let (job, _) = noise_job(7);
    let spans = |snrs: [f64; 7]| {
        let peaks = snrs
            .iter()
            .enumerate()
            .map(|(series, &snr)| peak(2.0, snr, series));
        let clusters = clusters_of(&job, peaks.collect());
        clusters
            .iter()
            .map(Cluster::series_span)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        spans([30.0, 20.0, 12.0, 8.0, 11.0, 19.0, 12.0]),
        [(0, 3), (4, 6)]
    );
    assert_eq!(spans([56.0, 53.0, 49.0, 45.0, 50.0, 52.0, 52.0]), [(0, 6)]);
}

#[test]
fn a_harmonic_is_only_what_the_fundamental_can_account_for() {
    let (job, _) = noise_job(1);
    let mut settings = Sifting::default();
    let ratio = |settings: &Sifting, freq, snr| {
        let clusters = clusters_with(&job, settings, vec![peak(1.0, 60.0, 0), peak(freq, snr, 0)]);
        clusters[1].harmonic_of.map(|relation| relation.ratio)
    };
    assert_eq!(ratio(&settings, 2.0, 42.0), Some((2, 1)));
    assert_eq!(ratio(&settings, 0.6, 15.0), Some((3, 5)));
    assert_eq!(ratio(&settings, 1.003, 12.0), Some((1, 1)));
    assert_eq!(ratio(&settings, 0.6, 35.0), None);
    assert_eq!(ratio(&settings, 1.2, 30.0), None);
    assert_eq!(ratio(&settings, 1.618, 9.0), None);
    settings.denom_max = 2;
    assert_eq!(ratio(&settings, 0.6, 15.0), None);
}

#[test]
fn a_flood_is_sifted_with_the_folding_capped_and_the_cut_reported() {
    let (job, data) = noise_job(100);
    let job = CheckedJob::new(job).unwrap();
    let mut random = Random(2);
    let mut trial = || {
        let peaks = (0..2000).map(|row| Peak {
            template: None,
            range: 0,
            row,
            width: 1 + row % 4,
            bins: 21,
            period: 0.2 / (0.02 + 0.98 * random.uniform()),
            score: (7.0 / libm::cbrt(1.0 - random.uniform()) * f64::from(SCORE_ONE)) as i32,
        });
        TrialResult {
            pieces: Vec::new(),
            detections: Vec::new(),
            digest: 0,
            peaks: peaks.collect(),
            dropped: 3,
        }
    };
    let trials: Vec<TrialResult> = (0..100).map(|_| trial()).collect();
    let settings = Sifting {
        remove_harmonics: false,
        ..Sifting::default()
    };
    let sifted = sift(
        &job,
        &data,
        &trials,
        (&settings, &Default::default()),
        &CancelFlag::default(),
    )
    .unwrap();
    let table = crate::table(&job, &sifted);
    let is_folded = |line: &&str| line.split_whitespace().nth_back(1) != Some("None");
    let folded = table.lines().skip(1).filter(is_folded);
    assert!(table.lines().count() > 1000 && folded.count() <= select::MAX_FOLDED);
    let (folded, candidates) = (select::MAX_FOLDED, sifted.candidates.len());
    assert_eq!(sifted.notes[1], Note::NotAllFolded { folded, candidates });
    assert_eq!(sifted.notes[1].level(), log::Level::Warn);
    let note = sifted.notes[0].to_string();
    assert!(
        note.starts_with("100 of 100 trials") && note.contains("300 weaker"),
        "{note}"
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_peak_is_in_one_cluster_and_every_harmonic_has_a_stronger_fundamental(
        raw in prop::collection::vec((100..1000u32, 6.0..200.0f64, 0..12usize), 0..200),
    ) {
        let (job, _) = noise_job(12);
        let peaks = raw.iter().map(|&(millihertz, snr, series)| {
            peak(f64::from(millihertz) / 1000.0, snr, series)
        });
        let clusters = clusters_of(&job, peaks.collect());
        prop_assert_eq!(clusters.iter().map(|c| c.members.len()).sum::<usize>(), raw.len());
        prop_assert!(clusters.is_sorted_by(|a, b| a.best.snr >= b.best.snr));
        for (rank, cluster) in clusters.iter().enumerate() {
            let belongs = |member: &Detection| {
                let distance = (member.freq() - cluster.best.freq()).abs();
                member.snr <= cluster.best.snr && distance < 0.00201
            };
            prop_assert!(cluster.members.iter().all(belongs));
            let sound = |relation: HarmonicRelation| {
                relation.fundamental < rank && clusters[relation.fundamental].harmonic_of.is_none()
            };
            prop_assert!(cluster.harmonic_of.is_none_or(sound));
        }
    }
}
