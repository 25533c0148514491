//! The search for single pulses on small cards and on cards that fail.

use super::*;

const SEARCH: &str = "search burst.fil --single-pulse-only --dm 0:400 --fold 0 --retry-delay 0";

/// A computer with `card` and the CPU engine's search in the folder `cpu`.
fn prepared(card: Card) -> Option<(Computer, Driver)> {
    let (computer, driver) = Computer::with(card)?;
    let line = "simulate burst.fil --nsamples 12000 --tsamp 0.001 --nchans 24 --burst 3,9";
    computer.scratch.run(line).ok();
    computer
        .run(&format!("{SEARCH} --backend cpu --out cpu"))
        .ok();
    Some((computer, driver))
}

#[track_caller]
fn same_on_the_card(computer: &Computer, out: &str) -> String {
    let said = computer
        .run(&format!("{SEARCH} --backend opencl --out {out}"))
        .ok()
        .stderr;
    let [theirs, ours] = [out, "cpu"].map(|out| computer.scratch.text(&format!("{out}/result")));
    assert!(ours.contains("\npulse ") && theirs == ours, "{said}");
    said
}

#[test]
fn a_small_card_gives_the_cpus_bytes_through_any_fault() {
    let Some((computer, driver)) = prepared(Card::radeon_rv770()) else {
        return;
    };
    assert!(!same_on_the_card(&computer, "sound").contains("failure"));
    let faults = [
        ("silent_reset", "launch"),
        ("corrupt_read", "read"),
        ("corrupt_write", "write"),
    ];
    let counts = faults.map(|(_, command)| driver.count(command));
    for ((fault, _), count) in faults.into_iter().zip(counts) {
        driver.change(Card::radeon_rv770().fault(fault, count * 3 / 4, 1));
        same_on_the_card(&computer, fault);
        assert_eq!(driver.count("fault"), 1);
    }
}

#[test]
fn a_card_that_only_audits_catch_leaves_nothing_behind() {
    // The card is right on the short block of the known-answer test.
    let Some((computer, _)) = prepared(Card::radeon_rv770().with("wrong_cells", 100)) else {
        return;
    };
    (computer.run(&format!("{SEARCH} --backend opencl --out out")))
        .fails(4, "10 times in a row")
        .says("the boxcars of a series differ from the CPU's");
    let ran = computer
        .run(&format!("{SEARCH} --backend cpu --out out"))
        .ok();
    assert!(!ran.stderr.contains("resuming"));
}
