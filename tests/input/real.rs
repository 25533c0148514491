//! Telescope data, against what riptide 0.3.1 finds in it.

use crate::common::{self, Scratch};

#[test]
fn five_real_pulsars_have_riptides_period_and_snr() {
    let lovell = "--Pmin 0.16 --Pmax 2 --bmin 64 --bmax 70";
    let cases = [
        (
            "GBT_J1807-0847.inf",
            "--Pmin 0.05 --Pmax 1",
            0.163716016,
            247.0,
        ),
        (
            "lovell_B1929+10.tim",
            "--Pmin 0.2 --Pmax 5 --bmin 20 --bmax 22",
            0.226532461,
            139.6,
        ),
        ("lovell_B0626+24.tim", lovell, 0.476600262, 53.6),
        ("lovell_B1508+55.tim", lovell, 0.739652811, 18.0),
        (
            "nicer_SGR1830-0645.tim",
            "--Pmin 4 --Pmax 60 --rmed_width 200",
            10.421878421,
            28.7,
        ),
    ];
    for (name, options, period, snr) in cases {
        let Some(file) = common::data(&format!("pulsar/real/{name}")) else {
            return;
        };
        let ran = Scratch::new()
            .run_on(&format!("search --backend cpu {options}"), file)
            .ok();
        let rows = crate::column(&ran, "period")
            .into_iter()
            .zip(crate::column(&ran, "snr"));
        // A birdie from the mains outranks B1508+55 unless it is zapped.
        let mut leading = rows.take(if name.contains("1508") { 4 } else { 1 });
        let matches =
            |(p, s): (f64, f64)| (p / period - 1.0).abs() < 1e-8 && (s / snr - 1.0).abs() < 0.02;
        assert!(leading.any(matches), "{name}:\n{}", ran.stdout);
    }
}

#[test]
fn the_smallest_files_are_searched_with_no_option() {
    for name in [
        "ascending_8bit.fil",
        "gbt_spectra_32bit.fil",
        "fake_presto_radio.inf",
        "fake_presto_radio_breaks.inf",
        "fake_presto_xray.inf",
        "fake_sigproc_float32.tim",
        "fake_sigproc_int8.tim",
        "fake_sigproc_uint8_nosignedkey.tim",
    ] {
        let Some(file) = common::data(&format!("pulsar/formats/{name}")) else {
            return;
        };
        let ran = Scratch::new().run_on("search --backend cpu --out out", file);
        ran.ok().says("science 2, the default");
    }
}

#[test]
fn science_1_names_the_hum_that_outranks_b1508() {
    for (name, is_told) in [
        ("lovell_B1508+55.tim", true),
        ("nicer_SGR1830-0645.tim", false),
    ] {
        let Some(file) = common::data(&format!("pulsar/real/{name}")) else {
            return;
        };
        let ran = Scratch::new()
            .run_on("split --science 1 --out work", file)
            .ok();
        assert_eq!(ran.stderr.contains("hum near"), is_told, "{}", ran.stderr);
    }
}
