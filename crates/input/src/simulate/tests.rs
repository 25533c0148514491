//! The simulator against the physics that it imitates.

use std::f64::consts::TAU;

use super::*;

/// 131 s of noise in 16 channels, without a pulsar.
fn quiet() -> Simulation {
    Simulation {
        nsamples: 1 << 15,
        nchans: 16,
        foff: -25.0,
        pulsars: Vec::new(),
        ..Simulation::small_beam()
    }
}

/// What `simulation` has that its white noise alone has not, by spectrum, and what it says it added.
fn beyond_noise(simulation: &Simulation, filterbank: bool) -> (Vec<Vec<f64>>, Vec<Added>) {
    let noise = Simulation {
        pulsars: Vec::new(),
        red_noise: None,
        interference: Vec::new(),
        ..simulation.clone()
    };
    let source = simulation.source(filterbank);
    let added = source.added.clone();
    let pairs = source
        .values()
        .into_iter()
        .zip(noise.source(filterbank).values());
    let values: Vec<_> = pairs.map(|(all, noise)| f64::from(all - noise)).collect();
    let nchans = values.len() / simulation.nsamples;
    (values.chunks(nchans).map(<[f64]>::to_vec).collect(), added)
}

fn with(kinds: &[Interference]) -> Simulation {
    Simulation {
        interference: kinds.to_vec(),
        ..quiet()
    }
}

fn pulsar_alone(pulsar: Pulsar) -> Vec<Vec<f64>> {
    beyond_noise(
        &Simulation {
            pulsars: vec![pulsar],
            ..quiet()
        },
        true,
    )
    .0
}

/// A bright pulsar whose period is 128 samples.
fn bright() -> Pulsar {
    Pulsar {
        period: 0.512,
        snr: 1000.0,
        dm: 0.0,
        ..Pulsar::default()
    }
}

/// The sum over the band, in standard deviations of its noise.
fn band(spectra: &[Vec<f64>]) -> Vec<f64> {
    spectra
        .iter()
        .map(|s| s.iter().sum::<f64>() / (s.len() as f64).sqrt())
        .collect()
}

fn channel(spectra: &[Vec<f64>], channel: usize) -> Vec<f64> {
    spectra.iter().map(|spectrum| spectrum[channel]).collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn sigma(values: &[f64]) -> f64 {
    let mean = mean(values);
    (values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt()
}

/// The Fourier coefficient at `frequency` turns a sample, as its real and imaginary parts.
fn fourier(series: &[f64], frequency: f64) -> (f64, f64) {
    series
        .iter()
        .enumerate()
        .fold((0.0, 0.0), |(re, im), (sample, x)| {
            let (sin, cos) = (TAU * frequency * sample as f64).sin_cos();
            (re + x * cos, im - x * sin)
        })
}

/// The flux of each whole pulse of [`bright`], over the flux that its S/N implies.
fn pulse_strengths(series: &[f64], steady: &[f64]) -> Vec<f64> {
    let peak = (0..128)
        .max_by(|&a, &b| steady[a].total_cmp(&steady[b]))
        .unwrap();
    let height = |turn: &[f64]| turn[64] - turn[0];
    series[peak + 64..]
        .chunks_exact(128)
        .map(|turn| height(turn) / height(&steady[peak + 64..]))
        .collect()
}

#[track_caller]
fn assert_near(found: f64, expected: f64, share: f64) {
    assert!(
        (found / expected - 1.0).abs() <= share,
        "{found} is not within {share} of {expected}"
    );
}

#[test]
fn red_noise_has_its_knee_and_its_index() {
    for (index, filterbank) in [(1.0, false), (2.0, true), (3.0, false), (4.0, false)] {
        let red_noise = Some(RedNoise { knee: 5.0, index });
        let series = band(
            &beyond_noise(
                &Simulation {
                    red_noise,
                    ..quiet()
                },
                filterbank,
            )
            .0,
        );
        // Differences flatten the spectrum, so that its strong end does not leak into the rest.
        let steps: Vec<_> = series
            .windows(3)
            .map(|x| x[0] - 2.0 * x[1] + x[2])
            .collect();
        let length = steps.len() as f64;
        let window = |(n, x): (usize, &f64)| x * (1.0 - (TAU * n as f64 / length).cos());
        let steps: Vec<_> = steps.iter().enumerate().map(window).collect();
        for hz in [0.5, 5.0] {
            let ratio = |bin: usize| {
                let frequency = hz * 4e-3 + 1.5 * bin as f64 / length;
                let (re, im) = fourier(&steps, frequency);
                let gain = 1.5 * length * (2.0 * (TAU * frequency / 2.0).sin()).powi(4);
                (re * re + im * im) / gain / (5.0 * 4e-3 / frequency).powf(index)
            };
            assert_near(mean(&(0..120).map(ratio).collect::<Vec<_>>()), 1.0, 0.3);
        }
    }
}

#[test]
fn periodic_interference_has_the_snr_and_the_frequency_that_it_reports() {
    use Interference::{Hum, Radar, Ticks, Tone};
    for (kind, filterbank) in [Hum, Radar, Tone, Ticks]
        .into_iter()
        .flat_map(|k| [(k, true), (k, false)])
    {
        let (spectra, added) = beyond_noise(&with(&[kind]), filterbank);
        let (series, added) = (band(&spectra), &added[0]);
        let snr = sigma(&series) * (series.len() as f64).sqrt();
        assert_near(snr, added.get("snr").unwrap(), 0.001);
        // A short stretch, since the hum wanders.
        let stretch = &series[..if kind == Hum { 500 } else { series.len() }];
        let amplitude = |hz: f64| {
            let (re, im) = fourier(stretch, hz * 4e-3);
            re.hypot(im)
        };
        let hz = added
            .get("freq_hz")
            .or(added.get("period_s").map(f64::recip))
            .unwrap();
        assert!(amplitude(hz) > 5.0 * amplitude(1.37 * hz), "{added}");
    }
}

#[test]
fn narrow_interference_stays_in_its_channels() {
    use Interference::{Jumps, Radar, Sweep, Switch, Tone};
    for kind in [Radar, Switch, Tone, Sweep, Jumps] {
        let (spectra, added) = beyond_noise(&with(&[kind]), true);
        for index in 0..16 {
            let inside = |added: &Added| {
                let [first, last] =
                    ["first_channel", "last_channel"].map(|name| added.get(name).unwrap());
                (first..=last).contains(&(index as f64))
            };
            let touched = sigma(&channel(&spectra, index)) > 0.0;
            assert_eq!(
                touched,
                added.iter().any(inside),
                "{kind:?}, channel {index}"
            );
        }
    }
}

#[test]
fn a_sweep_is_in_one_channel_at_a_time() {
    let (spectra, added) = beyond_noise(&with(&[Interference::Sweep]), true);
    for spectrum in spectra {
        assert_eq!(spectrum.iter().filter(|&&x| x != 0.0).count(), 1);
        assert_near(
            spectrum.iter().sum(),
            added[0].get("channel_sigmas").unwrap(),
            1e-4,
        );
    }
}

#[test]
fn bursts_are_short_and_as_many_as_reported() {
    let (spectra, added) = beyond_noise(&with(&[Interference::Bursts]), true);
    let series = band(&spectra);
    let runs = series.split(|&x| x == 0.0).filter(|run| !run.is_empty());
    let lengths: Vec<_> = runs.map(<[f64]>::len).collect();
    assert_eq!(lengths.len() as f64, added[0].get("count").unwrap());
    assert!(lengths.iter().all(|&length| length <= 50), "{lengths:?}");
}

#[test]
fn a_gain_jump_scales_the_noise_with_the_level() {
    let clean = quiet().series().unwrap();
    let jumped = with(&[Interference::Jumps]).series().unwrap();
    let gain = |(x, y): (&f32, &f32)| f64::from((y + 10.0) / (x + 10.0));
    let gains: Vec<_> = clean.iter().zip(&jumped).map(gain).collect();
    let changes = gains
        .windows(2)
        .filter(|pair| (pair[0] - pair[1]).abs() > 1e-5);
    let (_, added) = beyond_noise(&with(&[Interference::Jumps]), false);
    assert_eq!(changes.count() as f64, added[0].get("count").unwrap());
}

#[test]
fn each_kind_is_the_same_whatever_else_is_added() {
    let mut together = beyond_noise(&with(&Interference::ALL[..8]), true)
        .0
        .concat();
    for &kind in &Interference::ALL[..8] {
        let alone = beyond_noise(&with(&[kind]), true).0.concat();
        assert!(sigma(&alone) > 0.0, "{kind:?}");
        together
            .iter_mut()
            .zip(alone)
            .for_each(|(sum, part)| *sum -= part);
    }
    assert!(together.iter().all(|left| left.abs() < 1e-3));
}

#[test]
fn the_dirty_whole_beam_follows_its_recipe() {
    let mut beam = Simulation::whole_beam(WHOLE_BEAM_NCHANS, WHOLE_BEAM_TSAMP);
    assert_eq!((beam.nsamples, beam.foff), (1 << 23, -0.390625));
    assert_eq!(
        beam.byte_levels,
        Levels {
            mean: 96.0,
            sigma: 12.0
        }
    );
    (beam.nsamples, beam.pulsars, beam.interference) =
        (1024, Vec::new(), vec![Interference::Survey]);
    let (spectra, _) = beyond_noise(&beam, true);
    for (sample, spectrum) in spectra.iter().enumerate() {
        let time = sample as f64 * 64e-6;
        let hum = 0.01 * (TAU * 50.0 * time).sin();
        for (index, value) in spectrum.iter().enumerate() {
            let narrow = match index {
                100..=129 => 1.5,
                600..=611 if time < 0.03 => 8.0,
                _ => 0.0,
            };
            assert!((value - spectra[0][0] - hum - narrow).abs() < 1e-5);
        }
    }
}

#[test]
fn a_coarse_copy_of_the_dirty_whole_beam_keeps_its_steps_and_bursts() {
    let tsamp = 1024.0 * WHOLE_BEAM_TSAMP;
    let mut beam = Simulation::whole_beam(16, tsamp);
    (beam.pulsars, beam.interference) = (Vec::new(), vec![Interference::Survey]);
    // Averaging 64 channels of 1024 spectra lowers the noise 256 times.
    let level =
        |(sample, x): (usize, f64)| x / 256.0 - 0.01 * (TAU * 50.0 * tsamp * sample as f64).sin();
    let levels: Vec<_> = channel(&beyond_noise(&beam, true).0, 15)
        .into_iter()
        .enumerate()
        .map(level)
        .collect();
    let steps = levels.windows(2).map(|pair| pair[1] - pair[0]);
    let (walk, edges): (Vec<_>, Vec<_>) = steps.partition(|step| step.abs() < 0.01);
    assert_near(sigma(&walk), 0.002, 0.05);
    assert_near(edges.len() as f64 / 2.0, 0.004 * 8192.0, 0.5);
    assert!(edges.iter().all(|edge| edge.abs() < 2.01));
}

#[test]
fn nulls_come_in_runs_and_keep_the_mean_flux() {
    let steady = band(&pulsar_alone(bright()));
    let nulling = Pulsar {
        nulling: 0.7,
        null_cycle: 10.24,
        ..bright()
    };
    let strengths = pulse_strengths(&band(&pulsar_alone(nulling)), &steady);
    let nulls: Vec<_> = strengths
        .iter()
        .map(|&strength| f64::from(strength < 0.01))
        .collect();
    assert_near(mean(&nulls), 0.7, 0.05);
    assert_near(mean(&strengths), 1.0, 0.1);
    assert!(nulls.windows(2).filter(|pair| pair[0] != pair[1]).count() <= 3 * 14);
}

#[test]
fn modulation_is_the_spread_of_the_pulses() {
    let steady = band(&pulsar_alone(bright()));
    let series = band(&pulsar_alone(Pulsar {
        modulation: 0.5,
        ..bright()
    }));
    let strengths = pulse_strengths(&series, &steady);
    assert_near(mean(&strengths), 1.0, 0.1);
    assert_near(sigma(&strengths), 0.5, 0.25);
}

#[test]
fn scintillation_is_fully_modulated_and_smooth_within_a_scintle() {
    let steady = channel(&pulsar_alone(bright()), 0);
    let spectra = pulsar_alone(Pulsar {
        scint_time: 5.0,
        scint_band: 10.0,
        ..bright()
    });
    let strengths: Vec<_> = (0..16)
        .flat_map(|index| pulse_strengths(&channel(&spectra, index), &steady))
        .collect();
    assert_near(mean(&strengths), 1.0, 0.03);
    assert_near(sigma(&strengths), 1.0, 0.2);
    let change = |lag: usize| {
        sigma(
            &strengths
                .windows(lag + 1)
                .map(|x| x[lag] - x[0])
                .collect::<Vec<_>>(),
        )
    };
    assert!(
        change(1) < 0.3 && change(40) > 1.0,
        "{} {}",
        change(1),
        change(40)
    );
}

#[test]
fn scattering_delays_a_channel_as_the_fourth_power_of_its_wavelength() {
    let steady = pulsar_alone(bright());
    let scattered = pulsar_alone(Pulsar {
        scattering: 0.04,
        ..bright()
    });
    for (index, freq) in [(0, 1582.0_f64), (15, 1207.0)] {
        let [before, after] =
            [&steady, &scattered].map(|spectra| fourier(&channel(spectra, index), 1.0 / 128.0));
        // An exponential tail divides the fundamental by 1 + 2 pi i tau / P.
        let power = after.0 * after.0 + after.1 * after.1;
        assert_near((before.0 * after.0 + before.1 * after.1) / power, 1.0, 0.01);
        let tau = (before.1 * after.0 - before.0 * after.1) / power * 0.512 / TAU;
        assert_near(tau, 0.04 * (freq / 1394.5).powi(-4), 0.03);
    }
}

#[test]
fn a_varying_pulsar_is_dispersed_like_a_steady_one() {
    let pulsar = Pulsar {
        dm: 700.0,
        acceleration: 300.0,
        ..bright()
    };
    let steady = pulsar_alone(pulsar).concat();
    let varying = pulsar_alone(Pulsar {
        modulation: 1e-9,
        ..pulsar
    })
    .concat();
    assert!(
        steady
            .iter()
            .zip(varying)
            .all(|(a, b)| (a - b).abs() < 0.05)
    );
}

#[test]
fn a_seed_gives_the_same_bytes_on_every_machine_and_any_threads() {
    let folder = tempfile::tempdir().unwrap();
    let pulsar = Pulsar {
        nulling: 0.3,
        modulation: 1.0,
        scint_time: 20.0,
        scint_band: 50.0,
        scattering: 0.01,
        ..bright()
    };
    let simulation = Simulation {
        pulsars: vec![pulsar],
        red_noise: Some(RedNoise {
            knee: 1.0,
            index: 2.5,
        }),
        interference: [&Interference::ALL[..], &[Interference::Survey]].concat(),
        nbits: Some(32),
        ..quiet()
    };
    for threads in [1, 3] {
        let path = folder.path().join("dirty.fil");
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| simulation.write(&path)).unwrap();
        let hash = blake3::hash(&std::fs::read(path).unwrap());
        assert_eq!(&hash.to_hex()[..16], "cd70be0690e69bcb");
    }
}

#[test]
fn awkward_shapes_give_finite_samples() {
    for (nsamples, tsamp, nchans) in [
        (16, 1e-6, 2),
        (17, 10.0, 3),
        (1000, 0.02, 5),
        (70, 1e-3, 4096),
    ] {
        let pulsar = Pulsar {
            period: 4.0 * tsamp,
            nulling: 0.99,
            scint_band: 1e-6,
            scattering: tsamp,
            ..bright()
        };
        let simulation = Simulation {
            nsamples,
            tsamp,
            nchans,
            foff: 0.1,
            pulsars: vec![pulsar],
            red_noise: Some(RedNoise {
                knee: 1e4,
                index: 4.0,
            }),
            interference: [&Interference::ALL[..], &[Interference::Survey]].concat(),
            ..quiet()
        };
        simulation.check_values().unwrap();
        for filterbank in [false, true] {
            assert!(
                simulation
                    .source(filterbank)
                    .values()
                    .iter()
                    .all(|x| x.is_finite())
            );
        }
    }
}
