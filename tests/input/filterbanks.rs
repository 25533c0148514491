//! Searching filterbanks.

use crate::common::Scratch;
use crate::fixtures::{Dice, Fits, Sigproc, floats, mask};
use crate::{SEARCH, assert_first, column};

const SIMULATE: &str =
    "simulate a.fil --nsamples 20000 --tsamp 0.001 --nchans 32 --period 0.371 --dm 120 --snr 40";

#[test]
fn no_option_is_needed() {
    let scratch = Scratch::new();
    scratch
        .run("simulate a.fil --nsamples 4096 --tsamp 0.004 --nchans 16 --dm 300 --snr 40")
        .ok();
    let ran = scratch.run("search a.fil --backend cpu").ok();
    assert_first(&ran, "period", 1.2345, 3e-3);
    assert_first(&ran, "dm", 300.0, 20.0);
}

#[test]
fn science_1_needs_no_other_option() {
    let scratch = Scratch::new();
    scratch
        .run("simulate a.fil --nsamples 40000 --tsamp 0.0005 --nchans 16 --dm 300 --snr 40")
        .ok();
    let ran = scratch
        .run("search a.fil --backend cpu --science 1")
        .ok()
        .says("no --dm was given")
        .says("(4 x 0.5000 ms)");
    assert_first(&ran, "period", 1.2345, 2e-3);
    assert_first(&ran, "dm", 300.0, 15.0);
}

#[test]
fn fewer_bits_samples_or_channels_cost_what_they_should() {
    let scratch = Scratch::new();
    let snr = |simulate: &str, search: &str| {
        scratch.run(&format!("{SIMULATE} {simulate}")).ok();
        let ran = scratch
            .run(&format!("{SEARCH} a.fil --science 1 --dm 60:180 {search}"))
            .ok();
        assert_first(&ran, "period", 0.371, 4e-4);
        assert_first(&ran, "dm", 120.0, 15.0);
        column(&ran, "snr")[0]
    };
    let full = snr("--nbits 32", "");
    assert!((31.0..40.0).contains(&full), "{full}");
    let cases = [
        ("--nbits 1", "", 0.8),
        ("--nbits 2", "", 0.94),
        ("--nbits 4", "", 0.99),
        ("--nbits 16", "--data-bits 2", 0.94),
        ("--fch1 1252 --foff 8", "", 1.0),
        // Sub-bands smear the 11 ms pulse by 6 ms.
        ("", "--downsample 2 --subbands 16", 0.96),
    ];
    for (simulate, search, share) in cases {
        let found = snr(simulate, search) / full;
        assert!((found - share).abs() < 0.08, "{simulate} {search}: {found}");
    }
}

#[test]
fn the_masked_share_is_reported() {
    let scratch = Scratch::new();
    scratch.run(SIMULATE).ok();
    scratch.write(
        "a.mask",
        mask(32, 5000, &[0], &[1], &[vec![], vec![], vec![], vec![]]),
    );
    let line = format!("{SEARCH} a.fil --dm 120 --mask a.mask --mask-channels 0:5,9");
    assert_first(&scratch.run(&line).ok(), "period", 0.371, 4e-4);
    let line = format!("{line} --science 1");
    let ran = scratch
        .run(&line)
        .ok()
        .says("masked 43.75% of the data: 8 of the 32 channels by request, 25.000%");
    assert_first(&ran, "period", 0.371, 4e-4);
    scratch.write("a.mask", mask(16, 5000, &[], &[], &[vec![]]));
    scratch.run(&line).fails(1, "the mask has 16 channels");
    scratch
        .run("search a.fil --mask-channels 30:32")
        .fails(2, "0 to 31");
    scratch
        .run("search a.fil --mask-freqs 1000:2000")
        .fails(1, "every channel is masked");
    scratch
        .run("search a.fil --dm 0:50000")
        .fails(1, "lower --dm");
}

#[test]
fn unusable_filterbanks_are_refused_with_the_cause() {
    let (scratch, mut dice) = (Scratch::new(), Dice(1));
    let bytes: Vec<u8> = (0..8 * 4096).map(|_| dice.below(100) as u8).collect();
    let header = || Sigproc::fil(8);
    let later = |seconds: f64| header().real("tstart", 60000.0 + seconds / 86400.0);
    let fits = Fits::new(8, (1, "AA+BB"), 8, &bytes).file();
    let folded = String::from_utf8_lossy(&fits[..2880]).replace("'SEARCH'", "'PSR'   ");
    let cases = [
        (header().file(&[7; 8 * 4096]), "", "constant"),
        (header().int("nifs", 4).file(&bytes), "", "--ifs"),
        (header().real("foff", 0.0).file(&bytes), "", "foff"),
        (
            header().without("fch1").file(&bytes),
            "",
            "no channel frequencies",
        ),
        (
            header().table(&[900.0, 800.0]).file(&bytes),
            "",
            "2 entries",
        ),
        (header().int("nchans", i32::MAX).file(&bytes), "", "nchans"),
        (later(1.0).file(&bytes), "good.fil", "overlap"),
        (later(500.0).file(&bytes), "good.fil", "not one observation"),
        (
            later(4.096).real("fch1", 1400.0).file(&bytes),
            "good.fil",
            "channels differ",
        ),
        (
            Sigproc::tim(1e-3).file(&floats(&[1.0, 2.0])),
            "good.fil",
            "search them separately",
        ),
        (fits[..4000].to_vec(), "", "cut short"),
        (fits[..6000].to_vec(), "", "no whole row"),
        ([folded.as_bytes(), &fits[2880..]].concat(), "", "folded"),
    ];
    scratch.write("good.fil", header().file(&bytes));
    for (file, other, cause) in cases {
        scratch.write("a.fil", file);
        scratch
            .run(&format!("{SEARCH} --dm 0 a.fil {other}"))
            .fails(1, cause);
    }
    scratch.write("a.fits", &fits[..30_000]);
    scratch
        .run(&format!("{SEARCH} --dm 0 a.fits"))
        .ok()
        .says("whole rows of its 64");
}
