//! `pulsefold fold`.

use crate::common::{Scratch, data};
use crate::{assert_same_files, candidates, table};

/// A folder with `a.fil`, which holds two pulsars.
fn observed() -> Scratch {
    let scratch = Scratch::new();
    let pulsars = "--period 0.7,0.113 --snr 40,20 --dm 30,170 --ducy 0.03,0.08";
    let line = format!("simulate a.fil --nsamples 32768 --tsamp 0.002 --nchans 16 {pulsars}");
    scratch.run(&line).ok();
    scratch
}

#[test]
fn a_rough_period_and_dm_are_refined_and_noise_stays_noise() {
    let scratch = observed();
    let found = table(&scratch.run("fold a.fil --period 0.701 --dm 33").ok());
    assert_eq!(found.len(), 1);
    found[0]
        .near("period", 0.701, 0.0)
        .near("snr", 37.0, 5.0)
        .near("period_fit", 0.7, 4.0 * found[0].get("period_err"))
        .near("dm_fit", 30.0, 4.0 * found[0].get("dm_err"));
    let nothing = table(&scratch.run("fold a.fil --period 0.531 --dm 30").ok());
    assert!(nothing[0].get("snr") < 5.5, "{nothing:?}");
}

#[test]
fn an_acceleration_is_followed() {
    let scratch = Scratch::new();
    let pulsar = "--period 0.1 --snr 40 --acc 20000";
    let line = format!("simulate a.tim --nsamples 65536 --tsamp 0.001 {pulsar}");
    scratch.run(&line).ok();
    let snr = |acc: i32| {
        let line = format!("fold a.tim --period 0.1 --acc {acc}");
        table(&scratch.run(&line).ok())[0].get("snr")
    };
    assert!(snr(20_000) > 32.0 && snr(-20_000) < 22.0);
}

#[test]
fn a_table_is_folded_in_its_order_on_any_number_of_threads() {
    let scratch = observed();
    scratch.write("list.csv", "period,dm\n0.113,170\n500,10\n0.7,30\n");
    for threads in [1, 3] {
        let line = format!("fold a.fil --candidates list.csv --threads {threads} --out {threads}");
        scratch.run(&line).ok().says("500.000000 s is left out");
    }
    assert_same_files(&scratch, "1", "3");
    assert!(
        scratch.path("1/candidate_0001.png").exists() && scratch.path("1/report.html").exists()
    );
    let found = candidates(&scratch, "1");
    assert_eq!(found.len(), 2);
    found[0].near("snr", 18.0, 4.0).near("dm_fit", 170.0, 8.0);
    found[1].near("snr", 37.0, 5.0).near("dm_fit", 30.0, 8.0);

    // A table of its own is one that it reads, but never one that it overwrites.
    let again = table(&scratch.run("fold a.fil --candidates 1/candidates.csv").ok());
    again[1]
        .near("period", found[1].get("period_fit"), 1e-9)
        .near("snr", 37.0, 5.0);
    let over = scratch.run("fold a.fil --candidates 1/candidates.csv --out 1");
    over.fails(1, "would replace 1/candidates.csv");
    scratch.run("sift 1").fails(1, "holds a fold");
}

#[test]
fn a_par_file_is_brought_to_the_telescope_and_the_date() {
    let Some(file) = data("pulsar/real/lovell_B0626+24.tim") else {
        return;
    };
    let scratch = Scratch::new();
    let par = "PSRJ J0629+2415\nRAJ 06:29:05.7273\nDECJ +24:15:41.546\nF0 2.098095022707 1 2e-12\n\
               F1 -8.78519D-15\nPEPOCH 49438\nDM 84.176\n";
    scratch.write("b.par", par);
    let found = &table(&scratch.run_on("fold --par b.par", file).ok())[0];
    // At the barycentre the period is 0.476623 s.
    found.near("period", 0.476_591, 1e-6).near(
        "period_fit",
        found.get("period"),
        3.0 * found.get("period_err"),
    );
    assert!(found.get("snr") > 50.0, "{found:?}");
}

#[test]
fn written_series_hold_the_pulsar_and_the_header() {
    let scratch = observed();
    let labels = "--position 244,-21.3 --telescope Parkes";
    let line = format!("fold a.fil --period 0.7 --dm 30 {labels} --write-series --out run");
    scratch.run(&line).ok();
    let line = "search run/series/DM30.00.inf --Pmin 0.5 --Pmax 1 --backend cpu --out back";
    scratch.run(line).ok();
    let (own, back) = (
        &candidates(&scratch, "run")[0],
        &candidates(&scratch, "back")[0],
    );
    assert_eq!(
        [back.text("frame"), back.text("site")],
        ["topocentric", "Parkes"]
    );
    back.near("dm", 30.0, 0.0)
        .near("snr_off", own.get("snr_off"), 4.0)
        .near("epoch", own.get("epoch"), 1e-7)
        .near("period_bary", own.get("period_bary"), own.get("period_err"));
}

#[test]
fn what_cannot_be_folded_is_named_and_leaves_no_file() {
    let scratch = observed();
    scratch.write("bad.par", "PSRJ J1\nDM 3\n");
    scratch.write("bad.csv", "period,dm\n0.7,30\nfast,30\n");
    for (options, code, cause) in [
        ("--dm 30", 2, "--period"),
        ("--period 0.7", 2, "folded at a DM"),
        ("--period -1 --dm 30", 2, "--period"),
        ("--period 700 --dm 30", 1, "periods are in seconds"),
        ("--period 0.001 --dm 30", 1, "spans under 4 samples"),
        ("--period 0.7 --par bad.par", 2, "cannot be used with"),
        ("--par bad.par", 1, "bad.par: no line gives F0"),
        ("--candidates bad.csv", 1, "bad.csv: line 3: period"),
        (
            "--period 0.7 --dm 30 --candidate-files par",
            2,
            "give --position",
        ),
    ] {
        let line = format!("fold a.fil --out run {options}");
        scratch.run(&line).fails(code, cause);
        assert!(!scratch.path("run").exists(), "{options}");
    }
    let fold = "fold a.fil --period 0.7 --dm 30";
    scratch
        .run(&format!("{fold} --write-series"))
        .fails(2, "need --out");
    scratch
        .run("search a.fil --dm 30 --Pmin 1 --Pmax 1.1 --backend cpu --out run")
        .ok();
    scratch
        .run(&format!("{fold} --out run"))
        .fails(1, "holds a search");
}
