//! Old, small and slow cards, with no option unless the test is about one.

use super::*;

#[track_caller]
fn finishes_without_a_reset(card: Card) {
    let Some((computer, driver)) = Computer::with(card) else {
        return;
    };
    computer.right_at_once("");
    assert!(driver.count("launch") > 0);
    for never in [
        "watchdog",
        "forbidden",
        "spin",
        "failed to build",
        "out of memory",
    ] {
        assert_eq!(driver.count(never), 0, "{never}");
    }
}

#[test]
fn a_geforce_9400_gt() {
    finishes_without_a_reset(Card::geforce_9400_gt());
}

#[test]
fn a_radeon_rv770() {
    finishes_without_a_reset(Card::radeon_rv770());
}
