//! Awkward and faulty time series. Each gives the right search, or a message that names the cause.

use crate::common::{Ran, Scratch};
use crate::fixtures::{Sigproc, floats, inf};
use crate::{PERIOD, SEARCH, TSAMP, assert_first, column, pulsar, work_unit};

fn header() -> Sigproc {
    Sigproc::tim(TSAMP)
}

fn search(file: &[u8], options: &str) -> Ran {
    let scratch = Scratch::new();
    scratch.write("a.tim", file);
    scratch.run(&format!("{SEARCH} a.tim {options}"))
}

fn mapped(change: impl Fn(usize, f32) -> f32) -> Vec<u8> {
    floats(
        &pulsar()
            .into_iter()
            .enumerate()
            .map(|(i, x)| change(i, x))
            .collect::<Vec<_>>(),
    )
}

fn clean_snr() -> f64 {
    let ran = search(&header().file(&floats(&pulsar())), "").ok();
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    assert_first(&ran, "snr", 30.0, 4.0);
    column(&ran, "snr")[0]
}

#[test]
fn awkward_files_give_the_clean_files_pulsar() {
    let (clean, snr) = (floats(&pulsar()), clean_snr());
    let bytes = |mean: f32| {
        pulsar()
            .iter()
            .map(|x| (mean + 15.0 * x).round() as i32 as u8)
            .collect::<Vec<_>>()
    };
    let eight = || header().int("nbits", 8);
    let holes = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
    let cases = [
        (
            eight().raw("signed", &[1]).file(&bytes(128.0)),
            "vary less as unsigned",
        ),
        (
            eight().raw("signed", &[1]).file(&bytes(0.0)),
            "vary less as signed",
        ),
        (eight().file(&bytes(128.0)), "read as unsigned"),
        (eight().raw("signed", &[255]).file(&bytes(0.0)), ""),
        (
            header().raw("private_key", b"\x05\0\0\0abcde").file(&clean),
            "private_key",
        ),
        (
            header()
                .raw("npuls", &[9; 8])
                .raw("flag", &[1])
                .file(&clean),
            "flag",
        ),
        (
            header()
                .raw("npuls", &[9; 4])
                .int("nsamples", 0)
                .file(&clean),
            "",
        ),
        (header().int("nsamples", 5).file(&clean), "stale"),
        (header().int("nsamples", 30_000).file(&clean), "cut short"),
        (header().file(&clean[..clean.len() - 1]), "cut short"),
        (
            header().without("src_raj").without("src_dej").file(&clean),
            "no sky position",
        ),
        (
            header().file(&mapped(|i, x| if i % 2000 == 7 { holes[i % 3] } else { x })),
            "NaN or infinity in 10 of",
        ),
        (header().file(&mapped(|_, x| x + 1e5)), ""),
        (header().file(&mapped(|_, x| x * 1e-25)), ""),
    ];
    for (file, warning) in cases {
        let ran = search(&file, "").ok().says(warning);
        assert_eq!(
            ran.stderr.contains("warning"),
            !warning.is_empty(),
            "{}",
            ran.stderr
        );
        assert_first(&ran, "period", PERIOD, 3e-4);
        assert_first(&ran, "snr", snr, 0.25);
    }
    let wide: Vec<u8> = pulsar()
        .iter()
        .flat_map(|x| ((x * 999.0) as i16).to_le_bytes())
        .collect();
    assert_first(
        &search(&header().int("nbits", 16).file(&wide), "--signed").ok(),
        "snr",
        snr,
        0.25,
    );
    let unmarked = eight().file(&bytes(0.0));
    search(&unmarked, "").ok().says("plainly are signed");
    assert_first(&search(&unmarked, "--signed").ok(), "snr", snr, 0.25);
}

#[test]
fn a_wild_outlier_is_reported_and_can_be_clipped() {
    let file = header().file(&mapped(|i, x| if i == 9999 { 1e30 } else { x }));
    search(&file, "").ok().says("swamps the series");
    assert_first(
        &search(&file, "--clip 10").ok().says("clipped 1 of"),
        "snr",
        clean_snr(),
        0.25,
    );
}

#[test]
fn padding_does_not_hide_the_pulsar() {
    let scratch = Scratch::new();
    let mut samples: Vec<f32> = pulsar().iter().map(|x| x + 1000.0).collect();
    samples[5000..5500].fill(0.0);
    samples.resize(32_768, 0.0);
    scratch.write("a.dat", floats(&samples));
    scratch.write(
        "a.inf",
        inf(
            32_768,
            TSAMP,
            &[(0, 4999), (5500, 19_999), (32_767, 32_767)],
        ),
    );
    let ran = scratch
        .run(&format!("{SEARCH} a.dat"))
        .ok()
        .says("last 12768 of")
        .says("500 of the inner");
    assert_first(&ran, "period", PERIOD, 3e-4);
    assert_first(&ran, "snr", clean_snr(), 1.0);
    assert_eq!(ran.stderr.matches("warning").count(), 2, "{}", ran.stderr);

    let unmarked = search(&header().file(&floats(&samples)), "")
        .ok()
        .says("13268 samples lie in long runs");
    assert_first(&unmarked, "period", PERIOD, 3e-4);
    assert_first(&unmarked, "snr", clean_snr(), 1.5);
    let saturated = header().file(&mapped(|i, x| if i % 5000 < 300 { 9.0 } else { x }));
    search(&saturated, "").ok().says("searched as they are");
}

#[test]
fn coarse_samples_lower_the_default_bins_and_keep_the_periods() {
    let scratch = Scratch::new();
    scratch.write("a.tim", Sigproc::tim(0.01).file(&floats(&pulsar())));
    let ran = scratch
        .run("search --backend cpu --science 1 a.tim")
        .ok()
        .says("--bmin 100 --bmax 108");
    assert_first(&ran, "period", 10.0 * PERIOD, 3e-3);
    scratch
        .run("search a.tim --bmin 240 --Pmin 1")
        .fails(1, "bins_min");
}

#[test]
fn unusable_files_are_refused_with_the_cause() {
    let clean = floats(&pulsar());
    let good = header().file(&clean);
    let mut cases = vec![
        (header().file(&mapped(|_, _| 3.5)), "constant"),
        (header().file(&mapped(|_, _| f32::NAN)), "NaN"),
        (Vec::new(), "empty"),
        (good[..10].to_vec(), "cut short"),
        (good[..100].to_vec(), "cut short"),
        (header().file(&[]), "no samples"),
        (header().without("tsamp").file(&clean), "no tsamp"),
        (header().int("nbits", 12).file(&clean), "nbits is 12"),
        (header().int("data_type", 3).file(&clean), "folded"),
        (b"period,snr\n1,2\n3,4\n".to_vec(), "unknown format"),
    ];
    for tsamp in [0.0, -1e-3, 1e-30, 1e30, f64::NAN] {
        cases.push((Sigproc::tim(tsamp).file(&clean), "tsamp"));
    }
    for (file, cause) in cases {
        search(&file, "").fails(1, cause).says("a.tim");
    }
    search(&good, "-f presto").fails(1, "is SIGPROC");
    search(&good, "missing.tim").fails(1, "missing.tim");
}

#[test]
fn a_presto_pair_must_be_whole_and_agree() {
    let scratch = Scratch::new();
    let run = |name| scratch.run(&format!("{SEARCH} {name}"));
    scratch.write("a.dat", floats(&pulsar()));
    run("a.dat").fails(1, "no a.inf");
    for nsamples in [19_999, 20_001] {
        scratch.write("a.inf", inf(nsamples, TSAMP, &[]));
        run("a.inf").fails(1, "disagree");
    }
    let text = inf(20_000, TSAMP, &[]);
    scratch.write("a.inf", &text[..text.find("Central freq").unwrap() - 3]);
    run("a.inf").fails(1, "cut short");
    scratch.write("b.inf", &text);
    run("b.inf").fails(1, "b.dat");
}

#[test]
fn names_order_and_the_way_text_was_saved_do_not_change_the_job() {
    let scratch = Scratch::new();
    let (text, mut samples) = (inf(20_000, TSAMP, &[]), pulsar());
    let typed = format!(
        "\u{feff}{}",
        text.replace('\n', "\r\n")
            .replace("-00", "\u{2212}00")
            .replace("=  ", "=\t")
    );
    for (first, second) in [("a", "z"), ("b", "y")] {
        samples.reverse();
        scratch.write(&format!("{first}.dat"), floats(&samples));
        scratch.write(&format!("{first}.inf"), &text);
        scratch.write(&format!("{second}.DAT"), floats(&samples));
        scratch.write(
            &format!("{second}.INF"),
            typed
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<_>>(),
        );
    }
    assert_eq!(
        work_unit(&scratch, "a.inf b.inf"),
        work_unit(&scratch, "y.DAT z.INF y.INF ./z.INF")
    );
}

#[test]
fn a_warning_about_many_files_is_given_once() {
    let scratch = Scratch::new();
    for dm in 0..5 {
        let header = header().real("refdm", dm.into()).int("nsamples", 9 + dm);
        scratch.write(&format!("{dm}.tim"), header.file(&floats(&pulsar())));
    }
    let ran = scratch
        .run(&format!("{SEARCH} 0.tim 1.tim 2.tim 3.tim 4.tim --dm 1:3"))
        .ok();
    assert_eq!(ran.stderr.matches("stale").count(), 1);
    ran.says("likewise in 4 more").says("left out 2 of the 5");
}

#[cfg(unix)]
#[test]
fn a_series_past_the_limit_is_refused_unread() {
    let scratch = Scratch::new();
    scratch.write("a.tim", header().file(&[]));
    let file = std::fs::File::options()
        .write(true)
        .open(scratch.path("a.tim"))
        .unwrap();
    file.set_len(1 << 40).unwrap();
    scratch.run("search a.tim").fails(1, "268435456");
}
