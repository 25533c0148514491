//! A search over orbits on a small card that fails.

use super::*;

const SEARCH: &str =
    "search a.tim --orbit-min 30 --Pmin 0.5 --Pmax 0.6 --bmin 60 --fold 0 --retry-delay 0";

#[test]
fn a_small_card_gives_the_cpus_bytes_through_any_fault() {
    let Some((computer, driver)) = Computer::with(Card::radeon_rv770()) else {
        return;
    };
    let line = "simulate a.tim --nsamples 8000 --tsamp 0.004 --period 0.55 --orbit-period 40";
    computer.scratch.run(line).ok();
    computer
        .run(&format!("{SEARCH} --backend cpu --out cpu"))
        .ok();
    let same_on_the_card = |out: &str| {
        let ran = computer
            .run(&format!("{SEARCH} --backend opencl --out {out}"))
            .ok();
        let [theirs, ours] =
            [out, "cpu"].map(|out| computer.scratch.text(&format!("{out}/result")));
        assert!(
            ours.contains("\npiece ") && ours.contains("\npeak ") && theirs == ours,
            "{ran:?}"
        );
        ran.stderr
    };
    assert!(!same_on_the_card("cold").contains("failure"));
    driver.change(Card::radeon_rv770());
    same_on_the_card("warm");
    let faults = [("silent_reset", "launch"), ("corrupt_write", "write")];
    let counts = faults.map(|(_, command)| driver.count(command));
    for ((fault, _), count) in faults.into_iter().zip(counts) {
        driver.change(Card::radeon_rv770().fault(fault, count * 3 / 4, 1));
        same_on_the_card(fault);
        assert_eq!(driver.count("fault"), 1);
    }
}
