//! Preparing filterbanks.

use std::ops::Range;

use pulsefold_core::job::Filterbank;

use super::fixtures::{Dice, Fits, Sigproc, floats, mask, packed};
use super::{Folder, filterbank_of, mean_and_deviation, with_threads};
use crate::{Ifs, Request};

const NCHANS: usize = 16;
const SPECTRA: usize = 2048;
/// The stored value of a blank.
const ZERO: u8 = 56;

/// Prepares files with these contents, once `change` has set the options. Returns the filterbank
/// and the samples of its channels.
fn prepare(
    files: &[Vec<u8>],
    change: impl FnOnce(&mut Request, &Folder),
) -> (Filterbank, Vec<Vec<u8>>) {
    let folder = Folder::new();
    let mut request = folder.request(files);
    change(&mut request, &folder);
    let (job, data) = folder.load(&request).unwrap();
    let (filterbank, channels) = (filterbank_of(&job).clone(), data.channels(&job).unwrap());
    let read = |channel| {
        // In two reads, so that the second starts inside a byte.
        let mut out = vec![0; filterbank.nsamples];
        channels.read(channel, 0, &mut out[..5]).unwrap();
        channels.read(channel, 5, &mut out[5..]).unwrap();
        out
    };
    let stored = (0..filterbank.freqs.len()).map(read).collect();
    (filterbank, stored)
}

fn plain(files: &[Vec<u8>]) -> (Filterbank, Vec<Vec<u8>>) {
    prepare(files, |_, _| {})
}

fn random(levels: usize) -> Vec<u8> {
    let mut dice = Dice(3);
    (0..NCHANS * SPECTRA)
        .map(|_| dice.below(levels) as u8)
        .collect()
}

/// A 32-bit filterbank of `value(time, channel, noise)`.
fn of_floats(spectra: usize, value: impl Fn(usize, usize, f32) -> f32) -> Vec<u8> {
    let mut dice = Dice(4);
    let values: Vec<f32> = (0..spectra * NCHANS)
        .map(|i| value(i / NCHANS, i % NCHANS, dice.noise()))
        .collect();
    Sigproc::fil(NCHANS).int("nbits", 32).file(&floats(&values))
}

fn is_blank(channel: &[u8], samples: Range<usize>) -> bool {
    channel[samples].iter().all(|&x| x == ZERO)
}

#[test]
fn every_way_of_storing_the_same_spectra_gives_the_same_channels() {
    let header = || Sigproc::fil(NCHANS);
    let fits = |pols, nbits, data: &[u8]| Fits::new(NCHANS, pols, nbits, data).file();
    for bits in [1, 2, 4] {
        let values = random(1 << bits);
        let expected = plain(&[header().file(&values)]);
        assert!(
            plain(&[header()
                .int("nbits", bits as i32)
                .file(&packed(&values, bits, false))])
                == expected
        );
        assert!(plain(&[fits((1, "AA+BB"), bits, &packed(&values, bits, true))]) == expected);
    }
    let values = random(100);
    let each =
        |store: fn(u8) -> Vec<u8>| values.iter().flat_map(|&x| store(x)).collect::<Vec<u8>>();
    let spectra =
        |store: fn(&[u8]) -> Vec<u8>| values.chunks(NCHANS).flat_map(store).collect::<Vec<u8>>();
    let reversed = spectra(|spectrum| spectrum.iter().rev().copied().collect());
    let rising: Vec<f64> = (0..NCHANS)
        .map(|channel| 1380.0 + 8.0 * channel as f64)
        .collect();
    let two = spectra(|s| {
        s.iter()
            .map(|x| x & 0x55)
            .chain(s.iter().map(|x| x & 0xaa))
            .collect()
    });
    let four: Vec<u8> = two
        .chunks(2 * NCHANS)
        .flat_map(|s| s.iter().chain(s.iter().rev()))
        .copied()
        .collect();
    let stokes = spectra(|s| {
        s.iter()
            .chain(s.iter().rev().cycle().take(3 * NCHANS))
            .copied()
            .collect()
    });
    let mut scaled = Fits::new(NCHANS, (1, "AA+BB"), 8, &values);
    scaled.cards.push(("ZERO_OFF", "7.5"));
    for (index, row) in scaled.rows.iter_mut().enumerate() {
        let gain = 1 + index as u8 % 2;
        row.data.iter_mut().for_each(|x| *x = *x * gain + 4);
        (row.scale, row.offset) = (1.0 / f32::from(gain), 3.5 / f32::from(gain));
    }
    let mut signed = Fits::new(NCHANS, (1, "AA+BB"), 8, &each(|x| vec![x.wrapping_sub(50)]));
    signed.cards.push(("SIGNINT", "1"));
    signed.rows.iter_mut().for_each(|row| row.offset = 50.0);
    let (mut early, mut late) = (
        Fits::new(NCHANS, (1, ""), 8, &values),
        Fits::new(NCHANS, (1, ""), 8, &values),
    );
    late.rows = early.rows.split_off(5);
    let later = header()
        .real("tstart", 60000.0 + 0.777 / 86400.0)
        .file(&values[777 * NCHANS..]);
    let cases = [
        (
            "16 bits",
            vec![header().int("nbits", 16).file(&each(|x| vec![0, 2 * x]))],
        ),
        (
            "32 bits",
            vec![
                header()
                    .int("nbits", 32)
                    .file(&each(|x| floats(&[x.into()]))),
            ],
        ),
        (
            "ascending",
            vec![
                header()
                    .real("fch1", 1380.0)
                    .real("foff", 8.0)
                    .file(&reversed),
            ],
        ),
        ("table", vec![header().table(&rising).file(&reversed)]),
        ("two IFs", vec![header().int("nifs", 2).file(&two)]),
        (
            "two files",
            vec![later, header().file(&values[..777 * NCHANS])],
        ),
        ("AABB", vec![fits((2, "AABB"), 8, &two)]),
        ("AABBCRCI", vec![fits((4, "AABBCRCI"), 8, &four)]),
        ("IQUV", vec![fits((4, "IQUV"), 8, &stokes)]),
        (
            "FITS 16 bits",
            vec![fits(
                (1, "AA+BB"),
                16,
                &each(|x| i16::from(x).to_be_bytes().into()),
            )],
        ),
        (
            "FITS 32 bits",
            vec![fits(
                (1, "AA+BB"),
                32,
                &each(|x| f32::from(x).to_be_bytes().into()),
            )],
        ),
        ("scales by row", vec![scaled.file()]),
        ("SIGNINT", vec![signed.file()]),
        ("two FITS files", vec![late.file(), early.file()]),
    ];
    let expected = plain(&[header().file(&values)]);
    for (name, files) in cases {
        assert!(plain(&files) == expected, "{name}");
    }
    let wide = [header()
        .int("nbits", 16)
        .file(&each(|x| (i16::from(x) - 50).to_le_bytes().into()))];
    let (_, channels) = prepare(&wide, |request, _| request.signed = Some(true));
    let mut pairs = channels.iter().flatten().zip(expected.1.iter().flatten());
    assert!(pairs.all(|(a, b)| a.abs_diff(*b) <= 1));
    let four_ifs = [header().int("nifs", 4).file(&four)];
    assert!(
        prepare(&four_ifs, |request, _| request.preparation.ifs =
            Some(Ifs::Two))
            == expected
    );
}

#[test]
fn channels_are_levelled_whatever_their_gain_and_dead_ones_are_dropped() {
    let (filterbank, channels) = plain(&[of_floats(SPECTRA, |_, channel, noise| match channel {
        0 => 3.0,
        5 => f32::NAN,
        6 => noise * 1e-25,
        7 => noise + 1e5,
        _ => (noise + 9.0) * channel as f32,
    })]);
    assert_eq!(
        (
            filterbank.freqs.len(),
            filterbank.freqs[0],
            filterbank.freqs[4]
        ),
        (14, 1492.0, 1452.0)
    );
    assert_eq!(filterbank.series_len + filterbank.delay(20.0, 13), SPECTRA);
    for channel in &channels {
        let (mean, deviation) = mean_and_deviation(channel);
        assert!(
            (mean - 56.0).abs() < 0.4 && (deviation - 4.0).abs() < 0.3,
            "{mean} {deviation}"
        );
    }
}

#[test]
fn a_drift_is_followed_and_a_pulse_of_90_sigma_is_kept() {
    let pulse = |time| if time == 20_001 { 90.0 } else { 0.0 };
    let file = of_floats(32_768, |time, _, noise| {
        noise + time as f32 / 500.0 + pulse(time)
    });
    let (_, channels) = prepare(&[file], |request, _| request.flags.rmed_width = Some(1.0));
    for channel in &channels {
        let (mean, deviation) = mean_and_deviation(&channel[2000..20_000]);
        let height = (f64::from(channel[20_001]) - mean) / deviation;
        assert!(
            (mean - 56.0).abs() < 0.5 && (height - 90.0).abs() < 6.0,
            "{mean} {height}"
        );
    }
}

#[test]
fn masks_count_channels_as_their_formats_do() {
    let file = [Sigproc::fil(NCHANS).file(&random(100))];
    let intervals = [
        vec![],
        vec![2, 3],
        (0..NCHANS).collect(),
        vec![],
        vec![],
        vec![4],
    ];
    let (filterbank, channels) = prepare(&file, |request, folder| {
        request.preparation.mask =
            Some(folder.write("a.mask", mask(NCHANS, 256, &[0], &[4], &intervals)));
        request.preparation.mask_channels = vec!["0:1".parse().unwrap()];
        request.preparation.mask_freqs = vec!["1467:1475".parse().unwrap()];
    });
    let kept = [2, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14];
    assert_eq!(
        filterbank.freqs,
        kept.map(|channel| 1500.0 - 8.0 * f64::from(channel))
    );
    for (number, channel) in kept.iter().zip(&channels) {
        let blanks: Vec<bool> = (0..8)
            .map(|i| is_blank(channel, 256 * i..256 * (i + 1)))
            .collect();
        let (second, last) = ([12, 13].contains(number), *number == 11);
        assert_eq!(
            blanks,
            [false, second, true, false, true, last, last, last],
            "channel {number}"
        );
    }
}

#[test]
fn a_mask_may_be_big_endian() {
    let file = [Sigproc::fil(NCHANS).file(&random(100))];
    let little = mask(NCHANS, 1024, &[0], &[], &[vec![], vec![2, 3]]);
    let (reals, ints) = little.split_at(48);
    let fields = reals.chunks(8).chain(ints.chunks(4));
    let big: Vec<u8> = fields.flat_map(|x| x.iter().rev()).copied().collect();
    let [little, big] = [little, big].map(|mask| {
        prepare(&file, |request, folder| {
            request.preparation.mask = Some(folder.write("a.mask", mask));
        })
    });
    assert!(little == big && is_blank(&big.1[13], 1024..2048));
}

#[test]
fn lost_rows_zero_weights_and_gaps_between_files_are_blank_and_keep_the_time() {
    let values = random(100);
    let mut fits = Fits::new(NCHANS, (1, "AA+BB"), 8, &values);
    fits.rows.drain(3..5);
    fits.rows[9].weights[2] = 0.0;
    fits.cards.push(("NSTOT", "1910"));
    let later = Sigproc::fil(NCHANS).real("tstart", 60000.0 + 0.32 / 86400.0);
    let pair = [
        Sigproc::fil(NCHANS).file(&values[..192 * NCHANS]),
        later.file(&values[320 * NCHANS..2038 * NCHANS]),
    ];
    let ((filterbank, channels), (_, joined)) = (plain(&[fits.file()]), plain(&pair));
    assert_eq!(filterbank.nsamples, 2038);
    assert!(
        channels
            .iter()
            .all(|channel| is_blank(channel, 192..320) && !is_blank(channel, 320..330))
    );
    assert!(is_blank(&channels[2], 704..768) && !is_blank(&channels[3], 704..768));
    assert_eq!(channels[3], joined[3]);
}

#[test]
fn zero_spectra_are_blank_unless_the_data_are_sparse() {
    let mut values: Vec<u8> = random(20).iter().map(|x| x + 100).collect();
    values[300 * NCHANS..1400 * NCHANS].fill(0);
    for channel in plain(&[Sigproc::fil(NCHANS).file(&values)]).1 {
        assert!(is_blank(&channel, 300..1400));
        assert!((mean_and_deviation(&channel[1400..]).1 - 4.0).abs() < 0.4);
    }
    let photons: Vec<u8> = random(50).iter().map(|&x| u8::from(x == 0)).collect();
    let (_, channels) = plain(&[Sigproc::fil(NCHANS).file(&photons)]);
    assert!(channels.iter().all(|channel| !channel.contains(&ZERO)));
}

#[test]
fn zero_dm_and_clipping_remove_an_undispersed_burst() {
    let file = [of_floats(SPECTRA, |time, _, noise| {
        noise + if time == 700 { 10.0 } else { 0.0 }
    })];
    let burst = |channels: &[Vec<u8>]| {
        mean_and_deviation(&channels.iter().map(|c| c[700]).collect::<Vec<_>>())
    };
    let (_, raw) = plain(&file);
    assert!(burst(&raw).0 > 90.0);
    let (mean, deviation) =
        burst(&prepare(&file, |request, _| request.preparation.zero_dm = true).1);
    assert!(
        (mean - 56.0).abs() < 0.4 && deviation > 2.0,
        "{mean} {deviation}"
    );
    let mut blanked = raw;
    blanked.iter_mut().for_each(|channel| channel[700] = ZERO);
    assert!(prepare(&file, |request, _| request.clip = Some(6.0)).1 == blanked);
}

#[test]
fn smaller_data_keeps_what_theory_says() {
    let file = [of_floats(8191, |_, _, noise| noise)];
    let correlation = |a: &[f64], b: &[u8]| {
        let ((mean_a, sigma_a), (mean_b, sigma_b)) = (mean_and_deviation(a), mean_and_deviation(b));
        let products = a
            .iter()
            .zip(b)
            .map(|(a, &b)| (a - mean_a) * (f64::from(b) - mean_b));
        products.sum::<f64>() / a.len() as f64 / sigma_a / sigma_b
    };
    let (_, full) = plain(&file);
    let cell = |t: usize| {
        full[12..]
            .iter()
            .map(|c| f64::from(c[2 * t]) + f64::from(c[2 * t + 1]))
            .sum()
    };
    let sums: Vec<f64> = (0..4095).map(cell).collect();
    for (bits, efficiency) in [(8, 0.995), (4, 0.99), (2, 0.937), (1, 0.796)] {
        let (filterbank, channels) = prepare(&file, |request, _| {
            let options = &mut request.preparation;
            (options.downsample, options.subbands, options.bits) = (Some(2), Some(5), Some(bits));
        });
        assert_eq!(
            (&filterbank.freqs[..], filterbank.tsamp),
            (&[1488.0, 1456.0, 1424.0, 1392.0][..], 2e-3)
        );
        assert_eq!(
            filterbank.stored_bytes(),
            4 * (4095 * u64::from(bits)).div_ceil(8)
        );
        let found = correlation(&sums, &channels[3]);
        assert!((found - efficiency).abs() < 0.012, "{bits} bits: {found}");
    }
}

#[test]
fn a_blank_stretch_of_one_bit_data_sits_at_the_mean() {
    let file = [of_floats(SPECTRA, |time, _, noise| {
        if time < 500 { f32::NAN } else { noise }
    })];
    let (_, channels) = prepare(&file, |request, _| request.preparation.bits = Some(1));
    let sums: Vec<f64> = (0..500)
        .map(|time| channels.iter().map(|c| f64::from(c[time])).sum())
        .collect();
    let (mean, deviation) = mean_and_deviation(&sums);
    assert!(
        (mean - 8.0).abs() < 0.3 && deviation < 2.5,
        "{mean} {deviation}"
    );
}

#[test]
fn the_spool_is_the_same_on_every_machine_and_number_of_threads() {
    let file = [of_floats(40_003, |time, channel, noise| {
        noise * (channel + 1) as f32 + (time % 977 / 970) as f32 * 40.0
    })];
    for threads in [1, 2, 5] {
        let (filterbank, _) = with_threads(threads, || {
            prepare(&file, |request, _| {
                (request.preparation.zero_dm, request.clip) = (true, Some(5.0))
            })
        });
        assert_eq!(
            &blake3::Hash::from(filterbank.hash).to_hex()[..16],
            "0775abbbad419ad8"
        );
    }
}
