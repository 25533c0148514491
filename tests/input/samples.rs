//! Samples whose sign or byte order is not what the header says.

use crate::common::{Ran, Scratch};
use crate::example::{self, NCHANS, NSAMPLES, SEARCH, TSAMP, WHOLE, assert_found, search, snr};
use crate::fixtures::{Sigproc, floats, inf, packed};
use crate::work_unit;

fn swapped(bytes: &[u8], size: usize) -> Vec<u8> {
    let samples = bytes.chunks(size);
    samples.flat_map(|x| x.iter().rev()).copied().collect()
}

/// Little-endian integers of `size` bytes with this level and noise. Negative ones wrap.
fn integers(values: &[f32], size: usize, level: f32, noise: f32) -> Vec<u8> {
    let bytes = |x: &f32| ((level + noise * x).round() as i32).to_le_bytes();
    let samples = values.iter().map(bytes);
    samples.flat_map(|x| x.into_iter().take(size)).collect()
}

fn tim(nbits: i32) -> Sigproc {
    let header = Sigproc::tim(TSAMP).real("refdm", example::DM);
    header.int("nbits", nbits)
}

fn fil(nbits: i32) -> Sigproc {
    example::fil(NCHANS, 0).int("nbits", nbits)
}

/// PSRFITS whose DATA column has the TFORM `form`.
fn fits(nbits: usize, form: &'static str, data: &[u8]) -> Vec<u8> {
    let mut fits = example::fits(nbits, data);
    fits.cards.push(("TFORM6", form));
    fits.file()
}

/// Asserts that the run gave this warning, or none if it is empty.
#[track_caller]
fn warns(ran: Ran, warning: &str) -> Ran {
    let warned = ran.stderr.contains("warning");
    assert_eq!(warned, !warning.is_empty(), "{}", ran.stderr);
    ran.says(warning)
}

/// Asserts that each file gives the pulsar of `undamaged` in both versions, with its warning.
#[track_caller]
fn assert_all_found(undamaged: &[u8], cases: &[(Vec<u8>, &str)]) {
    let scratch = Scratch::new();
    for science in [1, 2] {
        scratch.write("a", undamaged);
        let expected = snr(&search(&scratch, science, "a"));
        for (file, warning) in cases {
            scratch.write("a", file);
            let ran = warns(search(&scratch, science, "a"), warning);
            assert_found(&ran, expected, WHOLE);
        }
    }
}

const SIGNED: &str = "plainly are signed and are read so; --unsigned overrides";
const UNSIGNED: &str = "plainly are unsigned and are read so; --signed overrides";
const BIG: &str = "plainly are big-endian and are read so; --byte-order little overrides";
const LITTLE: &str = "plainly are little-endian and are read so; --byte-order big overrides";

#[test]
fn a_series_is_read_whatever_its_sign_and_byte_order() {
    let series = example::series();
    let (around_zero, high) = (
        integers(&series, 2, 0.0, 300.0),
        integers(&series, 2, 32_768.0, 300.0),
    );
    let marked = |nbits| tim(nbits).raw("signed", &[255]);
    let cases = [
        (tim(16).file(&around_zero), SIGNED),
        (tim(16).file(&integers(&series, 2, 900.0, 300.0)), SIGNED),
        (tim(8).file(&integers(&series, 1, 0.0, 20.0)), SIGNED),
        (marked(16).file(&around_zero), ""),
        (tim(16).file(&high), ""),
        (marked(16).file(&high), UNSIGNED),
        (tim(16).file(&swapped(&around_zero, 2)), BIG),
        (tim(32).file(&swapped(&floats(&series), 4)), BIG),
        (tim(16).big_endian_file(&swapped(&high, 2)), ""),
        (tim(32).big_endian_file(&floats(&series)), LITTLE),
    ];
    assert_all_found(&tim(32).file(&floats(&series)), &cases);
}

#[test]
fn a_sigproc_filterbank_is_read_whatever_its_sign_and_byte_order() {
    let spectra = example::spectra();
    let around_zero = integers(&spectra, 2, 0.0, 300.0);
    let cases = [
        (fil(16).raw("signed", &[255]).file(&around_zero), ""),
        (fil(16).file(&around_zero), SIGNED),
        (fil(8).file(&integers(&spectra, 1, 0.0, 20.0)), SIGNED),
        (fil(16).file(&swapped(&around_zero, 2)), BIG),
        (fil(32).file(&swapped(&floats(&spectra), 4)), BIG),
        (fil(32).big_endian_file(&swapped(&floats(&spectra), 4)), ""),
    ];
    assert_all_found(&fil(8).file(&example::bytes(&spectra)), &cases);
}

#[test]
fn psrfits_is_read_whatever_its_sign_and_byte_order() {
    let spectra = example::spectra();
    let little = integers(&spectra, 2, 1000.0, 300.0);
    let high = swapped(&integers(&spectra, 2, 32_768.0, 300.0), 2);
    let wide = swapped(&integers(&spectra, 4, 0.0, 1e5), 4);
    let nibbles = integers(&spectra, 1, 0.0, 2.0).into_iter();
    let nibbles: Vec<u8> = nibbles.map(|x| (x as i8).clamp(-8, 7) as u8 & 15).collect();
    let signed = integers(&spectra, 1, 0.0, 20.0);
    let cases = [
        (fits(16, "'4096B'", &little), ""),
        (fits(16, "'4096B'", &swapped(&little, 2)), BIG),
        (fits(16, "'2048I'", &little), LITTLE),
        (fits(16, "'2048I'", &high), UNSIGNED),
        (fits(8, "'2048B'", &signed), SIGNED),
        (fits(4, "'1024B'", &packed(&nibbles, 4, true)), SIGNED),
        (fits(32, "'2048E'", &floats(&spectra)), LITTLE),
        (fits(32, "'2048J'", &wide), ""),
    ];
    assert_all_found(&fil(8).file(&example::bytes(&spectra)), &cases);
}

#[test]
fn parkes_one_bit_data_start_in_the_lowest_bit() {
    let scratch = Scratch::new();
    let bits: Vec<u8> = (example::spectra().iter().map(|&x| u8::from(x > 0.0))).collect();
    let mut parkes = example::fits(1, &packed(&bits, 1, false));
    scratch.write("unnamed", parkes.file());
    parkes.primary = vec![("TELESCOP", "'PARKES  '"), ("BACKEND", "'FB_1BIT '")];
    scratch.write("parkes", parkes.file());
    scratch.write("usual", example::fits(1, &packed(&bits, 1, true)).file());
    for science in [1, 2] {
        let expected = snr(&search(&scratch, science, "usual"));
        for arguments in ["parkes", "unnamed --byte-order little"] {
            assert_found(&search(&scratch, science, arguments), expected, 0.0);
        }
    }
}

#[test]
fn a_big_endian_series_makes_the_same_task() {
    let (scratch, samples) = (Scratch::new(), floats(&example::series()));
    scratch.write("a.inf", inf(NSAMPLES, TSAMP, &[]));
    scratch.write("a.dat", &samples);
    let expected = work_unit(&scratch, "a.inf");
    scratch.write("a.dat", swapped(&samples, 4));
    assert_eq!(work_unit(&scratch, "a.inf"), expected);
    scratch.run("split a.inf --tasks 1 --out s").ok().says(BIG);
    let task = std::fs::read_dir(scratch.path("s/tasks")).unwrap().next();
    let data = std::fs::read(task.unwrap().unwrap().path().join("data")).unwrap();
    assert!(data.ends_with(&samples));
    let told = scratch.run(&format!("{SEARCH} a.inf --byte-order big"));
    warns(told.ok(), "");
}

#[test]
fn the_options_overrule_the_samples() {
    let (scratch, series) = (Scratch::new(), example::series());
    scratch.write("a", tim(16).file(&integers(&series, 2, 0.0, 300.0)));
    assert!(work_unit(&scratch, "a").contains("\"i16\""));
    assert!(work_unit(&scratch, "a --unsigned").contains("\"u16\""));
    assert_ne!(
        work_unit(&scratch, "a --byte-order big"),
        work_unit(&scratch, "a")
    );
}

#[test]
fn what_is_not_plain_is_read_as_the_header_says_with_a_warning() {
    let (scratch, spectra) = (Scratch::new(), example::spectra());
    let two_bits = spectra
        .iter()
        .map(|x| x.floor().clamp(-2.0, 1.0) as i8 as u8 & 3);
    let two_bits = packed(&two_bits.collect::<Vec<_>>(), 2, false);
    let line = format!("{SEARCH} a --dm 60 --dry-run");
    scratch.write("a", fil(2).file(&two_bits));
    scratch.run(&line).ok().says("try --signed");
    // Bytes that were scaled by 256 are the same data in either order.
    let scaled: Vec<u8> = (example::bytes(&spectra).iter().flat_map(|&x| [0, x])).collect();
    scratch.write("a", fil(16).file(&scaled));
    assert!(!scratch.run(&line).ok().stderr.contains("--byte-order"));
}
