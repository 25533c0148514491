//! What science 2 removes from a filterbank, and what it must leave.

use pulsefold_core::Science;
use pulsefold_core::job::Filterbank;

use super::fixtures::{Dice, Sigproc, floats};
use super::{Folder, filterbank_of, mean_and_deviation, with_threads};
use crate::{Cleaning, Data, Request};

const NCHANS: usize = 32;
/// 64 blocks of 256 samples of 4 ms.
const SPECTRA: usize = 1 << 14;
/// The stored value of a channel's level, and the counts in a standard deviation.
const LEVEL: f32 = 88.0;
const GAIN: f32 = 4.0;

/// A filterbank of `value(time, channel, noise)`.
fn beam(nchans: usize, spectra: usize, value: impl Fn(usize, usize, f32) -> f32) -> Vec<u8> {
    let mut dice = Dice(7);
    let values: Vec<f32> = (0..spectra * nchans)
        .map(|i| 100.0 + value(i / nchans, i % nchans, dice.noise()))
        .collect();
    let header = Sigproc::fil(nchans).int("nbits", 32).real("tsamp", 0.004);
    header.file(&floats(&values))
}

/// A beam of the usual size, with `signal(time, channel)` added to its noise.
fn noise_and(signal: impl Fn(usize, usize) -> f32) -> Vec<u8> {
    beam(NCHANS, SPECTRA, |t, c, noise| noise + signal(t, c))
}

/// A prepared beam.
#[derive(PartialEq)]
struct Cleaned {
    filterbank: Filterbank,
    record: Cleaning,
    /// Each channel in stored counts, without its bursts and with them.
    stored: Vec<Vec<f32>>,
    restored: Vec<Vec<f32>>,
}

fn request(folder: &Folder, file: &[u8]) -> Request {
    let mut request = folder.request(&[file.to_vec()]);
    (request.science, request.dm) = (Some(Science::Two), Some("0".parse().unwrap()));
    (request.flags.period_min, request.flags.period_max) = (Some(0.064), Some(0.08));
    request
}

fn clean_with(file: &[u8], change: impl FnOnce(&mut Request)) -> Cleaned {
    let folder = Folder::new();
    let mut request = request(&folder, file);
    change(&mut request);
    let (job, data) = folder.load(&request).unwrap();
    let filterbank = filterbank_of(&job).clone();
    let read = |data: &Data| {
        let channels = data.restored_channels(&job).unwrap();
        let read = |channel| {
            let mut out = vec![0.0; filterbank.nsamples];
            let (start, rest) = out.split_at_mut(filterbank.nsamples / 3);
            channels.read(channel, 0, start).unwrap();
            channels.read(channel, start.len(), rest).unwrap();
            out
        };
        (0..filterbank.freqs.len()).map(read).collect()
    };
    Cleaned {
        stored: read(&Data::open_task(&job, &folder.path("spool")).unwrap()),
        restored: read(&data),
        record: data.cleaning().unwrap().clone(),
        filterbank,
    }
}

fn clean(file: &[u8]) -> Cleaned {
    clean_with(file, |_| {})
}

fn unclean(file: &[u8]) -> Cleaned {
    clean_with(file, |request| request.no_clean = true)
}

/// The sum of 8-bit `channels` in units of its white noise, with each delayed by `lag` samples more
/// than the one before.
fn summed(channels: &[Vec<f32>], lag: usize) -> Vec<f32> {
    let noise = GAIN * (channels.len() as f32).sqrt();
    let sum = |t: usize| {
        let values = channels.iter().enumerate();
        values.map(|(c, x)| x[t + c * lag] - LEVEL).sum::<f32>() / noise
    };
    let length = channels[0].len() - lag * channels.len();
    (0..length).map(sum).collect()
}

/// The highest S/N of any pulse or step up to 2 s long, undispersed or dispersed. Noise gives 4.
fn worst(channels: &[Vec<f32>]) -> f32 {
    let mut worst = 0.0_f32;
    for lag in [0, 2] {
        let mut sums = summed(channels, lag);
        for _ in 0..10 {
            let changes = sums.windows(2).map(|pair| (pair[1] - pair[0]).abs());
            worst = worst.max(changes.fold(0.0, f32::max) / 2.0_f32.sqrt());
            let pairs = sums.as_chunks::<2>().0.iter();
            sums = pairs.map(|[a, b]| (a + b) / 2.0_f32.sqrt()).collect();
        }
    }
    worst
}

/// The S/N in `series` of a signal of the shape `shape`.
fn matched(series: &[f32], shape: impl Fn(usize) -> f32) -> f32 {
    let shape: Vec<f32> = (0..series.len()).map(shape).collect();
    let (mean, deviation) = mean_and_deviation(&shape);
    let products = series.iter().zip(&shape);
    let total: f64 = products
        .map(|(&x, &y)| f64::from(x) * (f64::from(y) - mean))
        .sum();
    (total / deviation / (series.len() as f64).sqrt()) as f32
}

/// Gaussian pulses of height 1, whose period and full width at half height are in samples.
fn pulses(period: usize, width: f32) -> impl Fn(usize) -> f32 + Copy {
    move |t| {
        let offset = ((t % period) as f32 - period as f32 / 2.0) / width;
        libm::exp2f(-4.0 * offset * offset)
    }
}

#[test]
fn noise_is_left_as_it_is_with_any_number_of_channels_or_bits() {
    let digitisers: [fn(f32) -> f32; 3] = [
        |x| x,
        |x| x.floor().clamp(-2.0, 1.0),
        |x| f32::from(x > 0.0),
    ];
    for (nchans, digitise) in [2, 3, 5, 16, 64].into_iter().zip(digitisers.iter().cycle()) {
        let cleaned = clean(&beam(nchans, 9001, |_, _, noise| digitise(noise)));
        let Cleaning {
            masked_share,
            limited_share,
            ..
        } = cleaned.record;
        assert!(masked_share < 0.002 && limited_share < 0.002, "{nchans}");
        let mut dice = Dice(7);
        let spectrum = |_| (0..nchans).map(|_| digitise(dice.noise())).sum();
        let given: Vec<f32> = (0..9001).map(spectrum).collect();
        let stored = summed(&cleaned.stored, 0);
        let correlation = matched(&stored, |t| given[t]) / matched(&stored, |t| stored[t]);
        assert!(correlation > 0.99, "{nchans}: {correlation}");
        // The few values of 2-bit samples, at 2.1 and 6.3 counts, may all be rounded inwards.
        let (_, deviation) = mean_and_deviation(&stored);
        assert!((0.92..1.05).contains(&deviation), "{nchans}: {deviation}");
    }
}

#[test]
fn files_of_any_length_are_prepared() {
    for spectra in [70, 127, 511, 512, 777, 2047] {
        let file = beam(3, spectra, |t, _, noise| noise + 30.0 * f32::from(t == 50));
        for bits in [1, 8] {
            let cleaned = clean_with(&file, |request| request.preparation.bits = Some(bits));
            assert_eq!(cleaned.stored[0].len(), spectra);
            assert_eq!(cleaned.record.automatic, spectra >= 512);
            assert_eq!(
                cleaned.record.removed().any(|(t, _)| t == 50),
                spectra >= 512
            );
        }
    }
}

#[test]
fn a_radar_is_masked_only_while_it_is_on() {
    let file = noise_and(|t, c| 12.0 * f32::from(c == 9 && (100..108).contains(&(t % 2048))));
    let (cleaned, untouched) = (clean(&file), unclean(&file));
    for (block, masked) in cleaned.record.mask.masked.iter().enumerate() {
        assert_eq!(masked[9], f32::from(block % 8 == 0));
    }
    assert_eq!(cleaned.record.masked_share, 1.0 / 8.0 / NCHANS as f64);
    assert!(worst(&cleaned.stored[9..10]) < 5.0 && worst(&untouched.stored[9..10]) > 15.0);
    assert_eq!(untouched.record.masked_share, 0.0);
    let channel = untouched.record.bandpass[9];
    assert_eq!(channel.freq, 1500.0 - 9.0 * 8.0);
    assert!((channel.level - 100.0).abs() < 0.1 && (channel.noise - 1.0).abs() < 0.05);
}

#[test]
fn a_burst_in_the_same_block_does_not_hide_a_radar() {
    let burst = |t: usize, c: usize| (30.0 - 0.5 * c as f32) * f32::from((2100..2107).contains(&t));
    let radar = |t: usize, c: usize| 25.0 * f32::from(c == 5 && (2290..2293).contains(&t));
    let masked = &clean(&noise_and(|t, c| burst(t, c) + radar(t, c)))
        .record
        .mask
        .masked[8];
    assert_eq!((masked[5], masked[20]), (1.0, 0.0));
}

#[test]
fn two_bursts_of_different_spectra_in_one_window_are_both_limited() {
    let file = noise_and(|t, c| match t {
        4098..4102 => 35.0,
        4102..4110 => 18.0 * f32::from((5..14).contains(&c)),
        _ => 0.0,
    });
    let left = worst(&clean(&file).stored);
    assert!(left < 8.0, "{left}");
}

#[test]
fn a_tone_far_below_the_noise_costs_its_channel_even_within_a_sub_band() {
    let tone = |t: usize| libm::sinf(t as f32 / 20.0);
    let file = noise_and(|t, c| 0.35 * tone(t) * f32::from(c == 20));
    for subbands in [None, Some(8)] {
        let cleaned = clean_with(&file, |request| request.preparation.subbands = subbands);
        assert_eq!(cleaned.record.bandpass[20].masked_share, 1.0);
        assert!(cleaned.record.masked_share < 1.1 / NCHANS as f64);
        assert!(matched(&summed(&cleaned.stored, 0), tone).abs() < 3.0);
    }
}

#[test]
fn bursts_are_limited_at_every_dm_and_can_be_put_back() {
    let file = noise_and(|t, c| {
        let (number, since) = (t / 1500, t % 1500);
        let shape = [c as f32 / 16.0, f32::from(c > 18)][number % 2];
        9.0 * shape * f32::from((700..700 + (1 << (number % 8))).contains(&since))
    });
    let (cleaned, untouched) = (clean(&file), unclean(&file));
    assert!(worst(&cleaned.stored) < 8.0, "{}", worst(&cleaned.stored));
    assert!(worst(&untouched.stored) > 100.0);
    let [restored, original] = [&cleaned.restored, &untouched.stored].map(|x| summed(x, 2));
    let [restored, original] = [&restored, &original].map(|x| matched(x, |t| original[t]));
    assert!((restored / original - 1.0).abs() < 0.02);
}

#[test]
fn wide_or_moving_rfi_and_jumps_in_gain_leave_nothing_that_stands_out() {
    let on = |t: usize| f32::from((t + 100) % 5000 > 3333);
    let gain = |t: usize| if t > 9876 { 1.7 } else { 1.0 };
    type Change<'a> = &'a dyn Fn(usize, usize, f32) -> f32;
    let kinds: [(&str, Change); 5] = [
        ("wide", &|t, c, x| x + 3.0 * on(t) * f32::from(c < 12)),
        ("wide and loud", &|t, c, x| {
            x + (8.0 + 4.0 * x) * on(t) * f32::from((9..20).contains(&c))
        }),
        ("moving", &|t, c, x| {
            x + 9.0 * f32::from(c == t / 150 % NCHANS && on(t) > 0.0)
        }),
        ("all jump", &|t, _, x| (x + 20.0) * gain(t)),
        ("some jump", &|t, c, x| {
            (x + 20.0) * if c > 20 { gain(t) } else { 1.0 }
        }),
    ];
    for (name, value) in kinds {
        let file = beam(NCHANS, SPECTRA, value);
        let (after, before) = (worst(&clean(&file).stored), worst(&unclean(&file).stored));
        assert!(after < 8.0 && before > 15.0, "{name}: {after}, {before}");
    }
}

#[test]
fn slow_wide_scintillating_and_undispersed_pulsars_keep_their_signal() {
    let scintles = |c: usize| 8.0 * f32::from((10..14).contains(&c));
    let pulsars: [(_, &dyn Fn(usize) -> f32); 4] = [
        (pulses(SPECTRA / 5, 330.0), &|_| 0.12),
        (pulses(SPECTRA / 5, 1000.0), &|_| 1.0),
        (pulses(300, 9.0), &|_| 0.15),
        (pulses(300, 9.0), &|c| 0.1 * scintles(c)),
    ];
    for (index, (shape, spectrum)) in pulsars.into_iter().enumerate() {
        let file = noise_and(|t, c| shape(t) * spectrum(c));
        let height = (0..NCHANS).map(spectrum).sum::<f32>() / (NCHANS as f32).sqrt();
        let ideal: Vec<f32> = (0..SPECTRA).map(|t| height * shape(t)).collect();
        let ideal = matched(&ideal, shape);
        let kept = matched(&summed(&clean(&file).stored, 0), shape);
        assert!(
            ideal > 10.0 && kept > 0.95 * ideal - 2.0,
            "{index}: {kept} of {ideal}"
        );
    }
}

#[test]
fn a_drift_of_hundreds_of_standard_deviations_saturates_nothing() {
    let file = noise_and(|t, c| (200.0 + c as f32) * libm::sinf(t as f32 / 3000.0));
    for cleaned in [clean(&file), unclean(&file)] {
        let in_range = |&count: &f32| count > 0.0 && count < 255.0;
        assert!(cleaned.stored.iter().flatten().all(in_range));
    }
}

#[test]
fn the_users_options_and_gaps_add_to_the_cleaning() {
    let file = beam(NCHANS, SPECTRA, |t, c, noise| match t {
        3000..4000 => f32::NAN,
        _ if c == 3 => 0.0,
        _ => noise + t as f32 / 2000.0 + 3.0 * f32::from(t == 9000),
    });
    let cleaned = clean_with(&file, |request| {
        request.preparation.mask_channels = vec!["0:1".parse().unwrap()];
        request.clip = Some(6.0);
    });
    assert_eq!(cleaned.stored.len(), NCHANS - 3);
    let expected = 1.0 - 29.0 / 32.0 * (1.0 - 1001.0 / SPECTRA as f64);
    assert!((cleaned.record.masked_share - expected).abs() < 0.005);
    let sum = summed(&cleaned.restored, 0);
    let usual = mean_and_deviation(&sum[8950..9000]).0 as f32;
    assert!((sum[9000] - usual).abs() < 1.0, "{} {usual}", sum[9000]);

    let filtered = clean_with(&file, |request| request.preparation.zero_dm = true);
    assert!(mean_and_deviation(&summed(&filtered.restored, 0)).1 < 0.15);
}

#[test]
fn a_mask_leaves_no_mark_in_one_bit_samples() {
    let file = noise_and(|t, c| 9.0 * f32::from(c % 8 == 0 && t / 1024 % 4 == 1));
    let cleaned = clean_with(&file, |request| request.preparation.bits = Some(1));
    let widen = |bits: &Vec<f32>| {
        bits.iter()
            .map(|x| LEVEL + GAIN * (2.0 * x - 1.0))
            .collect()
    };
    let channels: Vec<Vec<f32>> = cleaned.stored.iter().map(widen).collect();
    assert!(cleaned.record.masked_share > 0.03 && worst(&channels) < 5.5);
    assert!(mean_and_deviation(&summed(&channels, 0)[1024..2048]).1 < 1.2);
}

#[test]
fn a_long_observation_is_cleaned_alike_in_every_round_and_by_any_threads() {
    // A round is 256 blocks, and there are steps and bursts on both sides of where rounds meet.
    let file = beam(4, 600 * 256, |t, c, noise| {
        noise + 5.0 * f32::from(t / 1100 % 2 == 1 && c > 1) + 20.0 * f32::from(t % 2200 == 500)
    });
    let cleaned = with_threads(1, || clean(&file));
    assert!(cleaned == with_threads(3, || clean(&file)));
    assert!(worst(&cleaned.stored) < 8.0, "{}", worst(&cleaned.stored));
    assert_eq!(cleaned.record.mask.masked.len(), 300);
}

#[test]
fn the_record_reads_back_only_if_it_is_the_jobs() {
    let folder = Folder::new();
    let file = beam(8, 2048, |t, _, noise| noise + 9.0 * f32::from(t == 999));
    let (job, data) = folder.load(&request(&folder, &file)).unwrap();
    let read = |bytes: &[u8]| {
        let samples = Data::open_task(&job, &folder.path("spool")).unwrap();
        samples.with_cleaning(&job, &folder.write("record", bytes))
    };
    let bytes = data.cleaning().unwrap().to_bytes();
    assert!(!data.cleaning().unwrap().bursts.is_empty());
    assert_eq!(read(&bytes).unwrap(), data);
    let error = read(&bytes[..bytes.len() - 1]).unwrap_err();
    assert!(format!("{error:#}").contains("damaged"));
}
