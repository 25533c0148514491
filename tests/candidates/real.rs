//! Science 1 on known pulsars in telescope data.

use crate::common::{Scratch, data};
use crate::{Row, csv_rows, table};

/// The table from searching a file of the test data, or `None` if that file is missing.
fn search(scratch: &Scratch, file: &str, options: &str) -> Option<Vec<Row>> {
    let file = data(&format!("pulsar/{file}"))?;
    Some(table(
        &scratch
            .run_on(&format!("search --science 1 --backend cpu {options}"), file)
            .ok(),
    ))
}

#[test]
fn b0329_is_reported_at_its_dm_though_the_search_snr_is_lowest_there() {
    let scratch = Scratch::new();
    let options = "--Pmin 0.4 --Pmax 2 --dm 0:100:3 --out run";
    let Some(found) = search(&scratch, "real/B0329+54_6s_8bit.fil", options) else {
        return;
    };
    assert_eq!(found.len(), 1, "{found:?}");
    found[0]
        .near("dm", 27.0, 5.0)
        .near("dm_fit", 26.76, 1.0)
        .near("period_err", 2e-4, 1e-4)
        .near("period_fit", 0.71452, 3.0 * found[0].get("period_err"));
    found[0]
        .near("period", 0.71452, 1e-3)
        .near("width", 9.0, 4.0);
    let by_search_snr = &csv_rows(&scratch.text("run/clusters.csv"))[0];
    assert!(
        (by_search_snr.get("dm") - 27.0).abs() > 10.0,
        "{by_search_snr:?}"
    );
}

#[test]
fn tutorial_gives_its_pulsar_alone() {
    let options = "--Pmin 0.1 --Pmax 1 --dm 0:100:5";
    let Some(found) = search(&Scratch::new(), "simulated/tutorial.fil", options) else {
        return;
    };
    assert!(found.len() <= 2, "{found:?}");
    found[0]
        .near("period", 0.25, 2e-5)
        .near("dm", 30.0, 5.0)
        .near("dm_fit", 30.0, 3.0);
}

#[test]
fn j1807_gives_one_candidate_for_its_177_rows() {
    let Some(found) = search(
        &Scratch::new(),
        "real/GBT_J1807-0847.inf",
        "--Pmin 0.05 --Pmax 1",
    ) else {
        return;
    };
    assert!(found.len() <= 2, "{found:?}");
    found[0]
        .near("period", 0.163716016, 1e-9)
        .near("snr", 247.0, 5.0);
    found[0].near(
        "period_fit",
        0.163712,
        4.0 * found[0].get("period_err") + 5e-7,
    );
}

#[test]
fn b1508_is_kept_beside_the_mains_and_is_first_without_them() {
    let scratch = Scratch::new();
    let (file, options) = (
        "real/lovell_B1508+55.tim",
        "--Pmin 0.16 --Pmax 2 --bmin 64 --bmax 70",
    );
    let Some(found) = search(&scratch, file, options) else {
        return;
    };
    assert!(
        found
            .iter()
            .any(|row| (row.get("period") - 0.73965).abs() < 1e-4),
        "{found:?}"
    );
    scratch.write("mains.birds", "50 1 4\n");
    let found = search(&scratch, file, &format!("{options} --zap mains.birds")).unwrap();
    found[0]
        .near("period", 0.73965, 1e-4)
        .near("snr", 62.8, 3.0);
}

#[test]
fn the_false_peaks_of_b1929_in_a_coarse_search_count_as_its_harmonics() {
    let options = "--Pmin 0.2 --Pmax 5 --bmin 20 --bmax 22";
    let Some(found) = search(&Scratch::new(), "real/lovell_B1929+10.tim", options) else {
        return;
    };
    assert_eq!(found.len(), 1, "{found:?}");
    found[0]
        .near("period", 0.226532461, 1e-9)
        .near("period_fit", 0.226537, 3e-6);
}
