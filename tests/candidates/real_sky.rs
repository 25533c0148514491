//! Science 2 on telescope data, with no option but the backend.

use crate::common::{Scratch, data};
use crate::{Row, table};

fn search(file: &str, options: &str) -> Option<Vec<Row>> {
    let file = data(&format!("pulsar/{file}"))?;
    let line = format!("search --backend cpu {options}");
    let ran = Scratch::new().run_on(&line, file).ok().says("science 2");
    Some(table(&ran))
}

/// The first candidate of `file`, which must be at `period` and have at most one unflagged rival.
#[track_caller]
fn first(file: &str, options: &str, period: f64, tolerance: f64) -> Option<Row> {
    let mut found = search(file, options)?;
    let unflagged = found.iter().filter(|row| row.flag().is_none());
    assert!((1..=2).contains(&unflagged.count()), "{file}: {found:?}");
    found[0].near("period", period, tolerance);
    Some(found.remove(0))
}

#[track_caller]
fn assert_has_no_pulsar(file: &str) {
    for row in search(&format!("real/{file}"), "").unwrap_or_default() {
        let is_harmless = row.flag().is_some() || row.get("snr") <= 7.0;
        assert!(is_harmless, "{file}: {row:?}");
    }
}

#[test]
fn each_known_pulsar_in_a_time_series_comes_first() {
    for (file, period, tolerance, least_snr) in [
        ("GBT_J1807-0847.inf", 0.163712, 3e-5, 380.0),
        ("lovell_B0626+24.tim", 0.476591, 2e-5, 53.0),
        ("lovell_B1508+55.tim", 0.739681, 5e-5, 60.0),
        ("lovell_B1929+10.tim", 0.226537, 2e-5, 139.0),
        ("nicer_SGR1830-0645.tim", 10.416, 0.02, 28.0),
    ] {
        if let Some(row) = first(&format!("real/{file}"), "", period, tolerance) {
            assert!(row.get("snr") > least_snr, "{file}: {row:?}");
        }
    }
}

#[test]
fn b0329_has_its_dm_whatever_the_options() {
    for options in ["", "--Pmin 0.4 --Pmax 2 --dm 0:100:3"] {
        if let Some(row) = first("real/B0329+54_6s_8bit.fil", options, 0.71452, 1e-3) {
            row.near("dm", 26.75, 1.25).near("dm_fit", 26.75, 1.25);
            assert!(row.get("snr") > 1500.0, "{row:?}");
        }
    }
}

#[test]
fn hum_and_a_single_burst_are_no_pulsars() {
    for file in ["gbt_rfi_DM0.tim", "parkes_4bit.sf", "28.fil"] {
        assert_has_no_pulsar(file);
    }
}

#[test]
#[ignore = "slow tier: five whole filterbanks"]
fn slow_the_other_filterbanks_give_what_is_in_them() {
    if let Some(row) = first("simulated/tutorial.fil", "", 0.25, 2e-5) {
        row.near("dm_fit", 30.0, 3.0);
    }
    for bits in ["1bit", "2bit", "4bit", "8bit_1"] {
        assert_has_no_pulsar(&format!("parkes_{bits}.fil"));
    }
}
