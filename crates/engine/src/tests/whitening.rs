//! What science 2 does to noise, birdies and pulsars, judged by physics and not by another engine.

use std::f64::consts::TAU;

use super::*;

const TSAMP: f64 = 0.004;

fn noise(len: usize, seed: u64) -> Vec<f64> {
    let mut random = Random::new(seed, 0);
    let normal = |_| (0..12).map(|_| random.uniform()).sum::<f64>() - 6.0;
    (0..len).map(normal).collect()
}

/// White noise with a random walk, whose power equals the white noise's at `knee` Hz.
fn red_noise(len: usize, knee: f64, seed: u64) -> Vec<f64> {
    let mut level = 0.0;
    let steps = noise(len, !seed).into_iter().zip(noise(len, seed));
    let walk = steps.map(|(step, white)| {
        level += TAU * knee * TSAMP * step;
        level + white
    });
    walk.collect()
}

/// Adds `shape`, a function of the time in seconds, with a matched filter's S/N of `snr`.
fn add(series: &mut [f64], snr: f64, shape: impl Fn(f64) -> f64) {
    let signal: Vec<f64> = (0..series.len()).map(|i| shape(i as f64 * TSAMP)).collect();
    let mean = signal.iter().sum::<f64>() / signal.len() as f64;
    let size = signal
        .iter()
        .map(|x| (x - mean).powi(2))
        .sum::<f64>()
        .sqrt();
    for (sample, x) in series.iter_mut().zip(signal) {
        *sample += x * snr / size;
    }
}

fn pulses(period: f64, duty: f64) -> impl Fn(f64) -> f64 {
    move |t| (-0.5 * (((t / period).fract() - 0.5) * 2.355 / duty).powi(2)).exp()
}

fn job_of(series: &[f64], period_min: f64) -> (Job, Data) {
    let floats: Vec<f32> = series.iter().map(|&x| x as f32).collect();
    let (input, data) = Data::series_in_memory(&[&floats], TSAMP).unwrap();
    let bins = (period_min / TSAMP).min(60.0) as usize;
    let mut range = SearchRange::new(period_min, 20.0, bins, bins + bins / 12);
    range.peaks.smin = 6.0;
    (
        science_2((Job::new(input, vec![range]), data.clone())).0,
        data,
    )
}

fn whitened(series: &[f64], period_min: f64) -> Whitened {
    let (job, data) = job_of(series, period_min);
    whiten(&job, job.shape(0), &raw_series(&job, &data, 0).unwrap())
}

fn search(series: &[f64]) -> TrialResult {
    let (job, data) = job_of(series, 0.5);
    run_trial(&job, &data, 0).unwrap()
}

fn snr_at(result: &TrialResult, period: f64) -> f64 {
    let near = (result.peaks.iter()).filter(|peak| (peak.period / period - 1.0).abs() < 5e-4);
    near.map(|peak| peak.snr()).fold(0.0, f64::max)
}

#[test]
fn white_noise_comes_through_unchanged() {
    for (len, least) in [(700, 0.95), (16_384, 0.995), (40_001, 0.995)] {
        let series = noise(len, len as u64);
        let out = whitened(&series, 0.1).samples;
        let product: f64 = series.iter().zip(out).map(|(x, y)| x * f64::from(y)).sum();
        let correlation = product / (len as f64 * series.iter().map(|x| x * x).sum::<f64>()).sqrt();
        assert!(correlation > least, "{len}: {correlation}");
    }
}

#[test]
fn red_noise_comes_out_white_on_every_scale() {
    for (len, knee) in [(65_536, 5.0), (70_000, 0.3), (120_000, 60.0)] {
        let out = whitened(&red_noise(len, knee, len as u64), 0.1).samples;
        for width in [1, 16, 256] {
            let sums = out.chunks_exact(width).map(|run| run.iter().sum::<f32>());
            let variance = sums.map(|sum| sum * sum).sum::<f32>() / len as f32;
            assert!(
                (0.8..1.2).contains(&variance),
                "{knee} Hz, {width}: {variance}"
            );
        }
    }
}

#[test]
fn a_huge_smooth_drift_costs_a_pulsar_nothing() {
    let mut series = noise(65_536, 1);
    add(&mut series, 14.0, pulses(0.777, 0.04));
    let plain = snr_at(&search(&series), 0.777);
    add(&mut series, 5e4, |t| (t - 80.0).powi(2));
    assert!(plain > 11.0 && snr_at(&search(&series), 0.777) > 0.9 * plain);
}

#[test]
fn hum_that_wanders_is_notched_with_its_overtones() {
    for period_min in [0.1, 0.5] {
        let mut series = red_noise(60_000, 1.0, 2);
        for (hz, snr) in [(28.76, 170.0), (50.0, 300.0), (60.0, 20.0), (100.0, 200.0)] {
            add(&mut series, snr, |t| {
                (TAU * hz * t + hz / 25.0 * (t / 20.0).sin()).sin()
            });
        }
        let notched = whitened(&series, period_min).spectrum.notched;
        let centres = notched
            .iter()
            .map(|band| ((band.start + band.end) / 2.0).round());
        assert_eq!(Vec::from_iter(centres), [29.0, 50.0, 60.0, 100.0]);
        assert!(notched.iter().all(|band| band.end - band.start < 0.5));
    }
}

#[test]
fn a_pulsar_in_the_searched_range_is_not_notched() {
    let mut random = Random::new(3, 0);
    let mut between = |low: f64, high: f64| low * (high / low).powf(random.uniform());
    for seed in 0..60 {
        let (period, duty, snr) = (between(0.1, 5.0), between(0.01, 0.2), between(15.0, 3000.0));
        let apart = [0.0, between(0.03, 0.2), 0.5][seed as usize % 3] * period;
        let (mut series, one) = (
            noise(12_000, seed),
            pulses(period, duty.max(2.0 * TSAMP / period)),
        );
        add(&mut series, snr, |t| one(t) + 0.8 * one(t + apart));
        let notched = whitened(&series, 0.1).spectrum.notched;
        assert_eq!(notched, [], "{period} s, {duty}, {snr}, {apart}");
    }
}

#[test]
fn a_bright_sine_is_capped_but_still_found() {
    for snr in [100.0, 10_000.0] {
        let mut series = noise(50_000, 4);
        add(&mut series, snr, |t| (TAU * t / 0.61).sin());
        let result = search(&series);
        let strongest = result
            .peaks
            .iter()
            .map(|peak| peak.snr())
            .fold(0.0, f64::max);
        assert!((9.0..25.0).contains(&strongest), "{snr}: {strongest}");
    }
}

#[test]
fn a_flood_does_not_hide_a_faint_pulsar() {
    // The skirts of a signal of S/N 1000 raise the continuum, which halves the faint pulsar's S/N.
    for (seed, (strong, least)) in [(100.0, 10.0), (300.0, 9.0), (1000.0, 6.0)]
        .into_iter()
        .enumerate()
    {
        let mut series = noise(65_536, seed as u64);
        add(&mut series, 13.0, pulses(1.2345, 0.04));
        add(
            &mut series,
            strong,
            pulses(0.7069 + 0.1 * seed as f64, 0.04),
        );
        let found = snr_at(&search(&series), 1.2345);
        assert!(found > least, "beside {strong}: {found}");
    }
}

#[test]
fn a_flood_leaves_a_small_state_however_it_is_cut() {
    let mut series = noise(20_000, 5);
    add(&mut series, 1000.0, pulses(0.7069, 0.03));
    let (mut job, data) = job_of(&series, 0.5);
    (job.max_peaks, job.ranges[0].peaks.smin) = (20, 0.5);
    let (recorder, trials) = (Recorder::default(), vec![(0, TrialState::default())]);
    run(
        &Backend::Cpu(Isa::best()),
        &job,
        &data,
        trials,
        0.0,
        &recorder,
    )
    .unwrap();
    let whole = run_trial(&job, &data, 0).unwrap();
    assert!(whole.dropped > 100);
    assert_eq!(recorder.results.into_results(), [whole]);
    for state in recorder.states.into_inner().unwrap() {
        assert!(serde_json::to_string(&state).unwrap().len() < 2500);
    }
}
