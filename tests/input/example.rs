//! One observation that tests store in many ways, or damage, and then search: 33 s at 2 ms, with
//! channels from 1500 MHz down and a pulsar of 1.2345 s, DM 60 and S/N 30.
#![allow(dead_code, reason = "each test uses its own part")]

use crate::common::{Ran, Scratch};
use crate::fixtures::{Dice, Fits, Sigproc};
use crate::{assert_first, column};

pub const NSAMPLES: usize = 16_384;
pub const NCHANS: usize = 32;
pub const TSAMP: f64 = 2e-3;
pub const PERIOD: f64 = 1.2345;
pub const DM: f64 = 60.0;
const SNR: f64 = 30.0;
/// The share of a turn for which the pulsar is on.
const DUTY: f64 = 0.02;
/// The width of the whole band in MHz, however many channels it has.
const BAND: f64 = 256.0;

/// A quick search around the pulsar's period. A filterbank also needs [`DMS`].
pub const SEARCH: &str = "search --backend cpu --Pmin 1 --Pmax 1.5 --bmin 120 --bmax 130";
pub const DMS: &str = "--dm 0:120";

/// The share of its S/N by which the pulsar may differ from that in the undamaged file.
pub const WHOLE: f64 = 0.05;
/// The same where data are missing.
pub const MISSING: f64 = 0.10;

/// Spectrum after spectrum of unit noise around zero, with the pulsar at `dm`.
pub fn spectra_at(nchans: usize, dm: f64) -> Vec<f32> {
    let mut dice = Dice(13);
    let height = SNR / (DUTY * (NSAMPLES * nchans) as f64).sqrt();
    let delay = |channel: usize| {
        let freq = 1500.0 - BAND * channel as f64 / nchans as f64;
        4148.808 * dm * (freq.powi(-2) - 1500_f64.powi(-2))
    };
    let delays: Vec<f64> = (0..nchans).map(delay).collect();
    let value = |index: usize| {
        let time = (index / nchans) as f64 * TSAMP - delays[index % nchans];
        let is_on = (time / PERIOD + 0.7).fract() < DUTY;
        dice.noise() + if is_on { height as f32 } else { 0.0 }
    };
    (0..NSAMPLES * nchans).map(value).collect()
}

/// The example's spectra, of [`NCHANS`] channels.
pub fn spectra() -> Vec<f32> {
    spectra_at(NCHANS, DM)
}

/// The example as a dedispersed series of unit noise around zero.
pub fn series() -> Vec<f32> {
    spectra_at(1, 0.0)
}

/// 8-bit samples with a level of 100 and a standard deviation of 10.
pub fn bytes(values: &[f32]) -> Vec<u8> {
    let byte = |x: &f32| (100.0 + 10.0 * x).round() as u8;
    values.iter().map(byte).collect()
}

/// The header of an 8-bit filterbank whose first spectrum is number `first` of the observation.
pub fn fil(nchans: usize, first: usize) -> Sigproc {
    Sigproc::fil(nchans)
        .real("tsamp", TSAMP)
        .real("foff", -BAND / nchans as f64)
        .real("tstart", 60000.0 + first as f64 * TSAMP / 86400.0)
}

/// PSRFITS of [`NCHANS`] channels, in rows of 64 spectra.
pub fn fits(nbits: usize, data: &[u8]) -> Fits {
    Fits {
        tbin: TSAMP,
        ..Fits::new(NCHANS, (1, "AA+BB"), nbits, data)
    }
}

/// Searches filterbanks. `arguments` names the files and any further options.
#[track_caller]
pub fn search(scratch: &Scratch, science: u32, arguments: &str) -> Ran {
    let line = format!("{SEARCH} {DMS} --science {science} {arguments}");
    scratch.run(&line).ok()
}

/// The S/N of the first candidate, which must be the pulsar.
#[track_caller]
pub fn snr(ran: &Ran) -> f64 {
    assert_first(ran, "period", PERIOD, 2e-3);
    assert_first(ran, "dm", DM, 20.0);
    column(ran, "snr")[0]
}

/// Asserts that the pulsar is first, with an S/N within the share `tolerance` of `undamaged`.
#[track_caller]
pub fn assert_found(ran: &Ran, undamaged: f64, tolerance: f64) {
    snr(ran);
    assert_first(ran, "snr", undamaged, tolerance * undamaged);
}

#[test]
fn the_undamaged_example_gives_its_pulsar() {
    let (scratch, data) = (Scratch::new(), bytes(&spectra()));
    scratch.write("a.fil", fil(NCHANS, 0).file(&data));
    scratch.write("a.fits", fits(8, &data).file());
    for science in [1, 2] {
        let undamaged = snr(&search(&scratch, science, "a.fil"));
        assert!((24.0..33.0).contains(&undamaged), "{undamaged}");
        assert_found(&search(&scratch, science, "a.fits"), undamaged, 0.001);
    }
}
