//! Simulated pulsars, whose parameters are known.

use std::process::Command;

use crate::common::{PROGRAM, Ran, Scratch, tool};
use crate::{csv_rows, table};

const SHORT: &str = "--nsamples 32768 --tsamp 0.004";
const SEARCH: &str = "search --backend cpu --Pmin 0.26 --Pmax 4 --bmin 64 --bmax 70";

/// rffa's settings for the periods of `SEARCH`, with these candidate filters.
fn config(filters: &str) -> String {
    format!(
        "processes: 1\ndata: {{format: sigproc}}\ndmselect: {{}}\ndereddening: {{}}\nranges:\n\
         - name: all\n  ffa_search: {{period_min: 0.26, period_max: 4, bins_min: 64, bins_max: 70}}\n  \
         candidates: {{bins: 48, subints: 10}}\ncandidate_filters: {{{filters}}}\n"
    )
}

#[test]
fn seeded_injections_come_first() {
    let Some(python) = tool("python3") else {
        return;
    };
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/injections.py");
    let options = "--cases 3 --curve 0 --noise 1 --jobs 2".split(' ');
    let ran = Ran::from(Command::new(python).args([script, PROGRAM]).args(options)).ok();
    assert!(
        ran.stdout.contains("pure noise: 0 candidates"),
        "{}",
        ran.stdout
    );
}

#[test]
fn two_unrelated_pulsars_are_both_kept() {
    // Each entry has two periods and two S/Ns. In the second pair one pulsar is much fainter. The
    // periods of the third are nearly as 3:2, and those of the last nearly equal.
    let pairs = [
        (0.7131, 1.913, 20, 15),
        (0.4513, 1.237, 150, 18),
        (0.8, 1.207, 60, 14),
        (0.5, 0.509, 60, 14),
    ];
    for (seed, (first, second, bright, faint)) in pairs.into_iter().enumerate() {
        let scratch = Scratch::new();
        let pulsars = format!("--period {first},{second} --snr {bright},{faint} --ducy 0.04");
        scratch
            .run(&format!("simulate two.tim {SHORT} {pulsars} --seed {seed}"))
            .ok();
        let found = table(&scratch.run(&format!("{SEARCH} two.tim")).ok());
        assert_eq!(found.len(), 2, "{found:?}");
        found[0].near("period", first, 5e-4);
        found[1].near("period", second, 2e-3);
    }
}

#[test]
fn pulsars_in_a_simple_ratio_at_different_dms_are_both_kept() {
    let scratch = Scratch::new();
    let pulsars = "--period 0.6,0.9 --snr 40,20 --ducy 0.03 --dm 20,400";
    scratch
        .run(&format!("simulate two.fil {SHORT} --nchans 64 {pulsars}"))
        .ok();
    let found = table(&scratch.run(&format!("{SEARCH} two.fil --dm 0:450:10")).ok());
    assert_eq!(found.len(), 2, "{found:?}");
    found[0].near("period", 0.6, 2e-4).near("dm_fit", 20.0, 3.0);
    found[1]
        .near("period", 0.9, 1e-3)
        .near("dm_fit", 400.0, 15.0);
}

#[test]
fn harmonics_name_their_fundamental_and_the_filters_hold() {
    let scratch = Scratch::new();
    scratch
        .run(&format!(
            "simulate one.tim {SHORT} --period 1.1 --ducy 0.03 --snr 40 --dm 12"
        ))
        .ok();
    let search = |filters: &str| {
        scratch.write("search.yml", config(filters));
        scratch
            .run("search --backend cpu --config search.yml one.tim --out run")
            .ok()
    };
    assert_eq!(
        table(&search("remove_harmonics: true, snr_min: 7")).len(),
        1
    );
    let clusters = csv_rows(&scratch.text("run/clusters.csv"));
    for (numerator, denominator) in [(2.0, 1.0), (3.0, 1.0), (1.0, 2.0), (1.0, 3.0), (3.0, 2.0)] {
        let period = 1.1 * denominator / numerator;
        let cluster = clusters
            .iter()
            .find(|row| (row.get("period") / period - 1.0).abs() < 1e-3);
        let cluster = cluster.unwrap().near("fundamental_rank", 0.0, 0.0);
        cluster
            .near("hfrac_num", numerator, 0.0)
            .near("hfrac_denom", denominator, 0.0);
    }
    let strong = clusters.iter().filter(|row| row.get("snr") >= 15.0).count();
    assert!(strong > 3);
    assert_eq!(table(&search("snr_min: 15")).len(), strong);
    assert_eq!(table(&search("max_number: 3")).len(), 3);
    assert_eq!(
        search("dm_min: 13").stdout,
        "No peaks found above S/N = 6.00\n"
    );
    assert_eq!(
        search("snr_min: 99").stdout,
        "No peaks found above S/N = 99.00\n"
    );
}

#[test]
fn a_bright_pulsar_in_a_set_of_series_is_placed_by_its_off_pulse_snr() {
    // Dispersion widens the pulse and keeps its area. The search S/N hardly changes.
    let scratch = Scratch::new();
    let mut files = String::new();
    for dm in (0..=60).step_by(5) {
        let widening = (1.0 + (f64::from(dm - 35) / 12.0).powi(2)).sqrt();
        let (ducy, snr) = (0.03 * widening, 2000.0 / widening.sqrt());
        let pulsar = format!("--period 0.9 --ducy {ducy} --snr {snr} --dm {dm}");
        scratch
            .run(&format!(
                "simulate dm{dm}.tim --nsamples 8192 --tsamp 0.004 {pulsar}"
            ))
            .ok();
        files += &format!(" dm{dm}.tim");
    }
    let found = table(&scratch.run(&format!("{SEARCH}{files}")).ok());
    assert_eq!(found.len(), 1, "{found:?}");
    found[0]
        .near("dm", 35.0, 0.0)
        .near("dm_fit", 35.0, 2.0)
        .near("snr_off", 2000.0, 400.0);
}

#[test]
fn two_accelerated_pulsars_are_both_kept() {
    let scratch = Scratch::new();
    let pulsars = "--period 0.31,0.47 --snr 60,16 --ducy 0.03 --acc=9000,-6000";
    scratch
        .run(&format!("simulate two.tim {SHORT} {pulsars}"))
        .ok();
    let found = table(
        &scratch
            .run(&format!("{SEARCH} two.tim --acc=-10000:10000:500"))
            .ok(),
    );
    assert_eq!(found.len(), 2, "{found:?}");
    found[0]
        .near("period_fit", 0.31, 3e-6)
        .near("acc", 9000.0, 500.0);
    found[1]
        .near("period_fit", 0.47, 3e-5)
        .near("acc", -6000.0, 1000.0);
}

#[test]
fn a_pulsar_under_a_harmonic_of_a_bright_one_is_kept() {
    // 1.931 s is within a fifth of a Fourier bin of 19/7 of 0.7123 s.
    for snrs in ["400,30", "150,14"] {
        let scratch = Scratch::new();
        let pulsars = format!("--period 0.7123,1.931 --snr {snrs}");
        scratch
            .run(&format!(
                "simulate b.tim --nsamples 60000 --tsamp 0.002 {pulsars}"
            ))
            .ok();
        let found = table(
            &scratch
                .run("search --backend cpu --Pmin 0.5 --Pmax 3 b.tim")
                .ok(),
        );
        assert_eq!(found.len(), 2, "{found:?}");
        found[0].near("period", 0.7123, 2e-4);
        found[1].near("period", 1.931, 1e-3);
    }
}

#[test]
fn pulsars_of_one_period_or_an_octave_apart_are_told_apart_by_dm() {
    for second in [0.7129, 1.4246] {
        let scratch = Scratch::new();
        let pulsars = format!("--period 0.7123,{second} --snr 30,20 --dm 20,300");
        let size = "--nsamples 30000 --tsamp 0.002 --nchans 32";
        scratch
            .run(&format!("simulate two.fil {size} {pulsars}"))
            .ok();
        let periods = "--Pmin 0.5 --Pmax 1.6 --bmin 120 --bmax 130";
        let search = format!("search --backend cpu {periods} --dm 0:400:20 two.fil");
        let found = table(&scratch.run(&search).ok());
        assert_eq!(found.len(), 2, "{found:?}");
        found[0].near("period", 0.7123, 3e-4).near("dm", 20.0, 0.0);
        found[1]
            .near("period", second, 1e-3)
            .near("dm", 300.0, 20.0);
    }
}

#[test]
fn a_period_shorter_than_any_searched_is_pointed_out() {
    let scratch = Scratch::new();
    for (period, hint) in [
        (0.2055, "may be 0.205"),
        (0.0615, "may be 0.061"),
        (0.3, ""),
    ] {
        scratch
            .run(&format!(
                "simulate a.tim {SHORT} --period {period} --ducy 0.1 --snr 50"
            ))
            .ok();
        let ran = scratch.run(&format!("{SEARCH} a.tim")).ok();
        assert_eq!(
            ran.stderr.contains("lower --Pmin"),
            !hint.is_empty(),
            "{}",
            ran.stderr
        );
        ran.says(hint);
    }
}
