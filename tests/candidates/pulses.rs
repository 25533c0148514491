//! One event for each burst, in real and simulated data.

use std::fmt::Write;

use crate::common::{Scratch, data};
use crate::{Row, csv_rows};

pub const ALONE: &str = "--single-pulse-only --backend cpu --out out";
/// The seconds by which a pulse of DM 1 crosses the band of `--beam small`.
const SWEEP: f64 = 1.281e-3;

/// The events, those that were set aside, and the sources.
pub fn tables(scratch: &Scratch) -> [Vec<Row>; 3] {
    ["pulses", "pulses_set_aside", "sources"]
        .map(|name| csv_rows(&scratch.text(&format!("out/{name}.csv"))))
}

fn real(name: &str, options: &str) -> Option<[Vec<Row>; 3]> {
    let (path, scratch) = (data(&format!("pulsar/real/{name}"))?, Scratch::new());
    scratch
        .run_on(&format!("search {options} --fold 1"), path)
        .ok();
    Some(tables(&scratch))
}

/// Simulates a small beam of 2 ms with `contents`, and searches it.
fn simulated(contents: &str, options: &str) -> [Vec<Row>; 3] {
    let scratch = Scratch::new();
    scratch
        .run(&format!(
            "simulate a.fil --beam small --tsamp 0.002 {contents}"
        ))
        .ok();
    scratch
        .run(&format!("search a.fil {ALONE} --fold 0 {options}"))
        .ok();
    tables(&scratch)
}

/// A time, a DM, a width and an S/N.
type Burst = [f64; 4];

fn flags(bursts: &[Burst]) -> String {
    let mut line = String::new();
    for (index, flag) in ["burst", "burst-dm", "burst-width", "burst-snr"]
        .iter()
        .enumerate()
    {
        let values = Vec::from_iter(bursts.iter().map(|one| one[index].to_string()));
        write!(line, " --{flag} {}", values.join(",")).unwrap();
    }
    line
}

/// The events that are within a width of `burst` in the middle of the band, and within two in DM.
fn matches<'a>(events: &'a [Row], &[time, dm, width, _]: &Burst) -> Vec<&'a Row> {
    let width = width.hypot(2e-5 * dm).hypot(0.004);
    let is_it = |event: &&Row| {
        let sweep = (event.get("dm") - dm) * SWEEP;
        (event.get("time") - time + 0.43 * sweep).abs() <= width && sweep.abs() <= 2.0 * width
    };
    events.iter().filter(is_it).collect()
}

#[track_caller]
fn each_once(events: &[Row], bursts: &[Burst]) {
    for burst in bursts {
        assert_eq!(matches(events, burst).len(), 1, "{burst:?} in {events:#?}");
    }
}

#[test]
fn frb_180417_comes_first_and_once() {
    for name in ["28.fil", "28.fits"] {
        let Some([events, ..]) = real(name, ALONE) else {
            return;
        };
        events[0].near("dm", 475.0, 3.0).near("sample", 1602.0, 2.0);
        assert!(
            events.len() == 1 && events[0].get("snr") >= 15.0,
            "{events:?}"
        );
    }
}

#[test]
fn b0329_is_one_source_of_nine_pulses_and_is_tied_to_its_candidate() {
    let both = "--single-pulse --dm 0:100 --Pmin 0.4 --Pmax 1.2 --backend cpu --out out";
    for options in [ALONE, both] {
        let Some([events, _, sources]) = real("B0329+54_6s_8bit.fil", options) else {
            return;
        };
        assert_eq!((events.len(), sources.len()), (9, 1), "{events:#?}");
        assert!(events.iter().any(|event| event.get("sample") < 20.0));
        sources[0]
            .near("pulses", 9.0, 0.0)
            .near("dm", 26.8, 0.5)
            .near("period", 0.7145, 3e-4);
        assert_eq!(
            sources[0].0["candidate"],
            if options == both { "0" } else { "" }
        );
    }
}

#[test]
fn mains_hum_gives_no_event() {
    if let Some([events, ..]) = real("parkes_8bit_1.fil", ALONE) {
        assert!(events.is_empty(), "{events:?}");
    }
}

#[test]
fn bursts_are_found_at_both_ends_and_wherever_a_block_may_end() {
    // The two blocks of each tier meet between 139 and 141 s.
    let middle = (0..8).map(|n| {
        [
            138.6 + 0.4 * f64::from(n),
            100.0 + 110.0 * f64::from(n),
            0.004,
            14.0,
        ]
    });
    let ends = [
        [0.0, 200.0, 0.002, 20.0],
        [279.73, 200.0, 0.002, 20.0],
        [60.0, 900.0, 0.4, 12.0],
    ];
    let bursts = Vec::from_iter(middle.chain(ends));
    let [events, ..] = simulated(&format!("--nsamples 140000 {}", flags(&bursts)), "");
    each_once(&events, &bursts);
    assert_eq!(events.len(), bursts.len(), "{events:#?}");
}

#[test]
fn cleaning_removes_no_dispersed_burst_however_bright_nor_does_it_hide_a_faint_one() {
    let shapes = [(10.0, 0.002), (30.0, 0.05), (300.0, 0.004), (900.0, 0.1)];
    let bright = (1..).zip(
        shapes
            .iter()
            .flat_map(|shape| [40.0, 2e3, 1e6].map(|snr| (shape, snr))),
    );
    let mut bursts = Vec::from_iter(
        bright.map(|(n, (&(dm, width), snr))| [10.0 * f64::from(n), dm, width, snr]),
    );
    // This one's sweep crosses that of a burst of S/N 200.
    bursts.extend([[126.0, 300.0, 0.004, 200.0], [125.8, 700.0, 0.004, 13.0]]);
    let [events, set_aside, _] = simulated(&flags(&bursts), "");
    each_once(&events, &bursts);
    assert_eq!(
        (events.len(), set_aside.len()),
        (bursts.len(), 0),
        "{events:#?} {set_aside:#?}"
    );
}

#[test]
fn interference_is_set_aside_with_its_reason() {
    let bursts =
        Vec::from_iter((1..9).map(|n| [14.0 * f64::from(n), 110.0 * f64::from(n), 0.008, 13.0]));
    for seed in 1..=3 {
        let contents = format!("--seed {seed} {}", flags(&bursts));
        let [events, set_aside, _] = simulated(&format!("{contents} --rfi usual"), "");
        each_once(&events, &bursts);
        // What the same noise gives without interference is no leak of interference.
        let [clean, ..] = simulated(&contents, "--false-alarms 1");
        let is_leak = |event: &&Row| {
            matches(
                &clean,
                &["time", "dm", "width_s", "snr"].map(|name| event.get(name)),
            )
            .is_empty()
        };
        assert!(events.iter().filter(is_leak).count() <= 2, "{events:#?}");
        assert!(set_aside.iter().any(|event| event.0["reason"] == "blanked"));
    }
    let [events, set_aside, _] = simulated("--snr 0 --rfi radar,bursts", "--no-clean");
    let has = |reason: &str| set_aside.iter().any(|event| event.0["reason"] == reason);
    assert!(
        events.len() <= 1 && has("narrow") && has("undispersed"),
        "{events:#?}"
    );
}

#[test]
fn a_burst_is_found_under_the_undispersed_one_that_crosses_it() {
    let bursts = [10.0, 30.0, 50.0].map(|time| [time, 300.0, 0.004, 20.0]);
    let crossing = [
        [10.17, 0.0, 0.06, 100.0],
        [30.17, 0.0, 0.6, 40.0],
        [50.1, 0.0, 0.15, 60.0],
    ];
    let contents = format!("--nsamples 32768 {}", flags(&[bursts, crossing].concat()));
    for options in ["", "--zero-dm"] {
        let [events, ..] = simulated(&contents, options);
        each_once(&events, &bursts);
        assert_eq!(events.len(), 3, "{options}: {events:#?}");
    }
}

#[test]
fn subtracting_the_mean_of_each_spectrum_makes_no_events_of_interference() {
    let [plain, ..] = simulated("--snr 0 --rfi bursts", "");
    let [events, set_aside, _] = simulated("--snr 0 --rfi bursts", "--zero-dm");
    let bright = |all: &[Row]| all.iter().filter(|event| event.get("snr") > 7.0).count();
    assert!(bright(&events) <= bright(&plain), "{events:#?}");
    assert!(set_aside.iter().any(|event| event.0["reason"] == "blanked"));
}

#[test]
fn a_burst_whose_sweep_is_mostly_outside_the_data_is_not_taken_for_a_narrow_one() {
    let bursts = [[32.69, 600.0, 0.004, 200.0]];
    let contents = format!("--nsamples 16384 {}", flags(&bursts));
    each_once(&simulated(&contents, "")[0], &bursts);
}

#[test]
fn a_scattered_pulse_in_a_series_is_one_event_and_a_trend_is_none() {
    let scratch = Scratch::new();
    scratch
        .run("simulate a.tim --tsamp 0.0005 --nsamples 100000 --snr 0")
        .ok();
    let mut bytes = std::fs::read(scratch.path("a.tim")).unwrap();
    let header = bytes.len() - 400_000;
    for (time, sample) in (0..).zip(bytes[header..].as_chunks_mut::<4>().0) {
        let since = f64::from(time - 50_000);
        let pulse = if since < 0.0 {
            0.0
        } else {
            1000.0 * (-since / 100.0).exp()
        };
        *sample = (f32::from_le_bytes(*sample) + (pulse + 1e-3 * since) as f32).to_le_bytes();
    }
    std::fs::write(scratch.path("a.tim"), bytes).unwrap();
    scratch.run(&format!("search a.tim {ALONE} --fold 0")).ok();
    let [events, ..] = tables(&scratch);
    assert_eq!(events.len(), 1, "{events:#?}");
    events[0].near("time", 25.03, 0.03);
}

#[test]
fn lovell_interference_is_neither_tied_to_the_pulsar_nor_given_a_period() {
    let options = "--single-pulse --Pmin 0.2 --Pmax 1 --backend cpu --out out";
    let Some([events, _, sources]) = real("lovell_B0626+24.tim", options) else {
        return;
    };
    let (tied, others): (Vec<_>, Vec<_>) =
        sources.iter().partition(|own| own.0["candidate"] == "0");
    assert!(tied[0].get("pulses") >= 10.0 && others.iter().all(|own| own.get("chance") > 0.01));
    let mut wide = events.iter().filter(|event| event.get("width_s") > 0.4);
    assert!(
        wide.all(|event| event.0["candidate"].is_empty()),
        "{events:#?}"
    );
}

#[test]
fn a_storm_hides_no_burst_elsewhere() {
    let storm = (0..1500).map(|n| {
        [
            20.0 + 0.02 * f64::from(n),
            f64::from(n * 37 % 400),
            0.004,
            60.0,
        ]
    });
    let faint = [[8.0, 500.0, 0.004, 11.0], [60.0, 150.0, 0.01, 11.0]];
    let [events, ..] = simulated(&flags(&Vec::from_iter(storm.chain(faint))), "");
    each_once(&events, &faint);
}

#[test]
fn a_rrat_that_folding_misses_is_reported_with_its_period() {
    let scratch = Scratch::new();
    let rrat = "--rrat 0.26213 --rrat-pulses 6 --burst-dm 120 --burst-snr 12 --burst-width 0.003";
    scratch
        .run(&format!("simulate a.fil --beam small --tsamp 0.002 {rrat}"))
        .ok();
    let search =
        "search a.fil --single-pulse --dm 90:150 --Pmin 0.2 --Pmax 0.6 --backend cpu --out out";
    let said = scratch.run(search).ok().stdout;
    assert!(
        said.starts_with("No peaks found") && said.contains("0.2621"),
        "{said}"
    );
    let [_, _, sources] = tables(&scratch);
    sources[0]
        .near("pulses", 6.0, 0.0)
        .near("period", 0.26213, 2e-5)
        .near("chance", 0.0, 1e-3);
}

#[test]
fn a_bright_pulsar_is_one_source_and_a_burst_out_of_its_phase_is_another() {
    let scratch = Scratch::new();
    let sky = "--nsamples 16384 --period 0.5 --ducy 0.02 --dm 80 --snr 120";
    let search = "search a.fil --single-pulse --dm 60:100 --Pmin 0.4 --Pmax 0.6 --fold 1 --backend cpu --out out";
    let run = |more: &str| {
        scratch
            .run(&format!(
                "simulate a.fil --beam small --tsamp 0.002 {sky} {more}"
            ))
            .ok();
        scratch.run(search).ok();
        tables(&scratch)
    };
    let [events, _, sources] = run("");
    assert!(events.len() >= 64 && sources.len() == 1, "{sources:?}");
    assert!(events.iter().all(|event| event.0["candidate"] == "0"));
    let time = events[0].get("time") % 0.5 + 10.2;
    let [events, ..] = run(&format!("--burst {time} --burst-dm 80 --burst-snr 40"));
    assert_eq!(events[0].near("time", time, 0.01).0["candidate"], "");
}

#[test]
fn time_series_give_one_event_at_the_dm_where_it_is_strongest() {
    let scratch = Scratch::new();
    for (dm, width, snr) in [(90, 0.012, 3e3), (100, 0.002, 1e4), (110, 0.012, 3e3)] {
        let bursts = format!("--burst 0,20.5,65.535 --burst-width {width} --burst-snr 25,{snr},25");
        let line = format!(
            "simulate {dm}.tim --tsamp 0.001 --nsamples 65536 --dm {dm} --seed {dm} {bursts}"
        );
        scratch.run(&line).ok();
    }
    scratch
        .run(&format!("search 90.tim 100.tim 110.tim {ALONE}"))
        .ok();
    let [events, ..] = tables(&scratch);
    assert_eq!(events.len(), 3, "{events:#?}");
    events[0].near("dm", 100.0, 0.0).near("time", 20.5, 0.001);
    assert!(events[0].get("snr") > 3000.0 && scratch.path("out/pulse_0002.png").exists());
}
