//! Filterbanks from which some dispersion has already been removed.

use crate::common::Scratch;
use crate::example::{self, DM, NCHANS, SEARCH, TSAMP, WHOLE, assert_found, search, snr};
use crate::fixtures::Sigproc;
use crate::{assert_first, work_unit};

fn header() -> Sigproc {
    example::fil(NCHANS, 0)
}

fn data() -> Vec<u8> {
    example::bytes(&example::spectra())
}

/// The example with each channel rolled forward by its delay at `dm`.
fn aligned_at(dm: f64) -> Vec<u8> {
    let raw = data();
    let sample = |index: usize| {
        let freq = 1500.0 - 8.0 * (index % NCHANS) as f64;
        let delay = 4148.808 * dm * (freq.powi(-2) - 1500_f64.powi(-2)) / TSAMP;
        raw[(index + delay.round() as usize * NCHANS) % raw.len()]
    };
    (0..raw.len()).map(sample).collect()
}

#[test]
fn the_pulsar_is_listed_at_its_whole_dm() {
    let scratch = Scratch::new();
    let refdm = |dm| header().real("refdm", dm);
    let (raw, aligned) = (data(), aligned_at(DM));
    let rising = aligned.chunks(NCHANS).flat_map(|x| x.iter().rev());
    let rising: Vec<u8> = rising.copied().collect();
    let mut fits = example::fits(8, &raw);
    fits.primary.push(("CHAN_DM", "60.0"));
    let cases = [
        (refdm(DM).file(&aligned), "give --refdm within"),
        (
            refdm(DM)
                .real("fch1", 1252.0)
                .real("foff", 8.0)
                .file(&rising),
            "give --refdm within",
        ),
        (refdm(100.0).file(&aligned_at(100.0)), "give --refdm within"),
        (refdm(DM).file(&raw), "still show that DM's delays"),
        (refdm(DM).int("data_type", 6).file(&raw), "sub-bands"),
        (fits.file(), "CHAN_DM says that DM 60 has been removed"),
    ];
    scratch.write("whole", header().file(&raw));
    for science in [1, 2] {
        let undamaged = snr(&search(&scratch, science, "whole"));
        for (file, words) in &cases {
            scratch.write("a", file);
            let ran = search(&scratch, science, "a").says(words);
            assert_found(&ran, undamaged, WHOLE);
        }
    }
}

#[test]
fn the_option_decides_where_refdm_was_removed() {
    let scratch = Scratch::new();
    scratch.write("a", header().real("refdm", DM).file(&data()));
    for (reach, dm) in [("within", DM), ("between", 2.0 * DM)] {
        let ran = scratch.run(&format!("{SEARCH} a --dm 0:180 --refdm {reach}"));
        assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
        assert_first(&ran.ok(), "dm", dm, 10.0);
    }
}

#[test]
fn a_placeholder_is_no_dm() {
    let (scratch, raw) = (Scratch::new(), data());
    let unit = |header: Sigproc| {
        scratch.write("a", header.file(&raw));
        work_unit(&scratch, "a --dm 0:100 --science 1")
    };
    let expected = unit(header());
    for refdm in [0.0, -1.0, f64::NAN] {
        assert_eq!(unit(header().real("refdm", refdm)), expected);
    }
}

#[test]
fn trial_dms_lie_closest_where_pulses_are_sharpest() {
    let scratch = Scratch::new();
    let mut fits = example::fits(8, &data());
    let mut dms = |chan_dm, range: &str| {
        fits.primary = vec![("CHAN_DM", chan_dm)];
        scratch.write("a", fits.file());
        let xml = work_unit(&scratch, &format!("a --science 1 --dm {range}"));
        let line = xml.lines().find(|line| line.contains("<dms")).unwrap();
        line.split_whitespace().count() - 1
    };
    let (near_zero, smeared) = (dms("0", "0:100"), dms("0", "900:1000"));
    assert!(near_zero > 3 * smeared, "{near_zero} {smeared}");
    assert_eq!(dms("900", "900:1000"), near_zero);
    assert_eq!(dms("'*'", "900:1000"), smeared);
}

#[test]
fn files_with_different_dms_removed_are_not_joined() {
    let (scratch, raw) = (Scratch::new(), data());
    let (early, late) = raw.split_at(8192 * NCHANS);
    scratch.write("a", header().file(early));
    scratch.write("b", example::fil(NCHANS, 8192).real("refdm", DM).file(late));
    let ran = scratch.run(&format!("{SEARCH} a b"));
    ran.fails(1, "DM 0 has been removed from one and DM 60 from the other");
}
