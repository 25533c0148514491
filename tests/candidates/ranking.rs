//! What science 2 lists, flags and puts first, in simulated data.

use crate::common::Scratch;
use crate::{Row, csv_rows, table};

const SERIES: &str = "a.tim --nsamples 32768 --tsamp 0.004";
const BEAM: &str = "a.fil --beam small --nchans 32 --nsamples 32768";
const PERIODS: &str = "--science 2 --Pmin 0.5 --Pmax 5 --bmin 60";

/// Simulates `data` and searches them.
fn search_in(scratch: &Scratch, data: &str, options: &str) -> Vec<Row> {
    scratch.run(&format!("simulate {data}")).ok();
    let file = data.split(' ').next().unwrap();
    let line = format!("search {file} --backend cpu {options}");
    table(&scratch.run(&line).ok())
}

fn search(data: &str, options: &str) -> Vec<Row> {
    search_in(&Scratch::new(), data, options)
}

#[track_caller]
fn assert_first(found: &[Row], period: f64) -> &Row {
    let row = found.first().expect("a candidate");
    assert_eq!(row.flag(), None, "{found:?}");
    row.near("period", period, 1e-3 * period)
}

#[test]
fn a_slow_narrow_pulsar_comes_first_with_no_options() {
    let data = "a.tim --nsamples 150000 --tsamp 0.004 --period 7.77 --width 0.02 --snr 14";
    assert_first(&search(data, ""), 7.77);
}

#[test]
#[ignore = "slow tier: an hour of data"]
fn slow_a_pulsar_of_76_seconds_comes_first_whether_narrow_or_wide() {
    for pulse in ["--width 0.05 --snr 15", "--width 7.6 --snr 25"] {
        let data = format!("a.tim --nsamples 3600000 --tsamp 0.001 --period 76 {pulse}");
        assert_first(&search(&data, ""), 76.0);
    }
}

#[test]
fn a_faint_pulsar_is_listed_beside_a_flood_of_harmonics() {
    for (seed, bright) in [100, 300, 1000].into_iter().enumerate() {
        let data = format!("{SERIES} --period 0.7069,1.2345 --snr {bright},13 --seed {seed}");
        let found = search(&data, PERIODS);
        assert_first(&found, 0.7069);
        assert_first(&found[1..], 1.2345);
        assert!(found.len() <= 3, "{found:?}");
    }
}

#[test]
fn a_bright_pulsar_has_its_true_snr_and_dm_though_its_pulses_were_limited() {
    for (snr, dm) in [(100.0, 20.0), (600.0, 5.0), (600.0, 60.0)] {
        let data = format!("{BEAM} --period 1.2345 --snr {snr} --dm {dm}");
        let found = search(&data, &format!("{PERIODS} --dm 0:100"));
        assert_first(&found, 1.2345)
            .near("snr", snr, 0.15 * snr)
            .near("dm_fit", dm, 2.0);
        assert!(
            found[0].get("snr_search") < 0.8 * snr && found.len() <= 2,
            "{found:?}"
        );
    }
}

#[test]
fn nulling_scintillating_scattered_and_nearby_pulsars_come_before_rfi() {
    let kinds = [
        "--dm 60 --nulling 0.7 --null-cycle 30",
        "--dm 60 --modulation 1.5",
        "--dm 60 --scint-time 40 --scint-band 60",
        "--dm 60 --scattering 0.05",
        "--dm 8 --width 0.012",
    ];
    for (seed, kind) in kinds.into_iter().enumerate() {
        let data = format!("{BEAM} --period 1.2345 --rfi hum,ticks,bursts {kind} --seed {seed}");
        assert_first(&search(&data, &format!("{PERIODS} --dm 0:100")), 1.2345);
    }
}

#[test]
fn an_undispersed_signal_is_flagged_only_where_several_dms_were_searched() {
    let data = format!("{BEAM} --period 0.8,1.2345 --snr 60,14 --dm 0,80 --ducy 0.02");
    let found = search(&data, &format!("{PERIODS} --dm 0:100"));
    assert_first(&found, 1.2345);
    let last = found.last().unwrap().near("period", 0.8, 1e-3);
    assert_eq!(last.flag(), Some("undispersed"));
    assert_first(&search(&data, &format!("{PERIODS} --dm 0")), 0.8);
}

#[test]
fn a_signal_that_is_on_for_a_moment_is_flagged_and_kept() {
    let found = search(
        &format!("{SERIES} --period 0.8 --nulling 0.95 --null-cycle 131 --snr 20"),
        PERIODS,
    );
    found[0].near("period", 0.8, 0.01);
    assert!(
        found.iter().all(|row| row.flag() == Some("transient")),
        "{found:?}"
    );
}

#[test]
fn the_list_ends_at_the_false_alarms_asked_for_and_fold_counts_the_plots() {
    let scratch = Scratch::new();
    let options = format!("{PERIODS} --false-alarms 30 --fold 2 --out run");
    let found = search_in(&scratch, &format!("{SERIES} --snr 0"), &options);
    assert!((10..=60).contains(&found.len()), "{}", found.len());
    let rows = csv_rows(&scratch.text("run/candidates.csv"));
    assert!(rows.iter().all(|row| row.get("false_alarms") <= 30.0));
    let has_plot = |index: usize| {
        scratch
            .path(&format!("run/candidate_{index:04}.png"))
            .exists()
    };
    assert_eq!([0, 1, 2].map(has_plot), [true, true, false]);
}

#[test]
fn the_candidates_are_the_same_on_any_number_of_threads() {
    let scratch = Scratch::new();
    let data = format!("{BEAM} --rfi usual --snr 80");
    let [one, three] = [1, 3].map(|threads| {
        let options = format!("{PERIODS} --dm 0:100 --threads {threads} --out {threads}");
        search_in(&scratch, &data, &options);
        ["result", "candidates.csv", "report.html"]
            .map(|name| scratch.read(&format!("{threads}/{name}")))
    });
    assert!(one == three);
}

#[test]
fn red_noise_is_not_reported_as_a_bright_pulsar_s_snr_or_width() {
    let data = "a.tim --nsamples 32768 --tsamp 0.002 --red-knee 3 --red-index 3 --snr 40 --seed 5";
    assert_first(&search(data, ""), 1.2345).near("snr", 30.0, 5.0);
}

#[test]
fn a_pulsar_under_a_harmonic_of_rfi_has_its_own_period() {
    let data = "a.fil --nsamples 32768 --tsamp 0.002 --nchans 16 --rfi ticks";
    assert_first(&search(data, "--dm 0:100 --Pmin 0.5"), 1.2345);
}

#[test]
fn a_faint_pulsar_in_red_noise_is_not_listed_at_half_its_period() {
    let data = "a.tim --beam small --seed 418 --red-knee 2 --period 1.6314 --ducy 0.0253 --snr 14";
    assert_first(&search(data, PERIODS), 1.6314);
}

#[test]
fn hum_is_not_aliased_where_high_dms_are_searched_coarsely() {
    let band = "a.fil --nchans 32 --fch1 170 --foff=-0.25 --nsamples 60000 --tsamp 0.001";
    let data = format!("{band} --snr 0 --hum 50 --hum-snr 400");
    let found = search(&data, "--dm 600:700 --Pmin 0.15 --Pmax 2");
    assert!(
        found.iter().all(|row| row.get("false_alarms") > 0.01),
        "{found:?}"
    );
}

#[test]
#[ignore = "slow"]
fn slow_an_accelerated_pulsar_has_one_period_in_stretches_of_every_length() {
    // A stretch ends at the pulsar's DM.
    let band = "a.fil --nchans 512 --fch1 170 --foff=-0.04 --nsamples 120000 --tsamp 0.001";
    let pulsar = "--dm 38.4 --snr 300 --period 0.05 --ducy 0.1 --acc 30000";
    let options = "--Pmin 0.04 --Pmax 0.2 --bmin 16 --bmax 18 --acc 30000:30000 --dm 0:70:0.1";
    let found = search(&format!("{band} {pulsar}"), options);
    found[0].near("period", 0.05, 1e-4);
    assert_eq!(found.len(), 1, "{found:?}");
}
