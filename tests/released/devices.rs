//! `devices --format json` keeps every released key and its type.

use crate::common::{Ran, Scratch};
use crate::json;
use crate::opencl_double::{Card, Vendors};
use crate::stored::releases;

fn assert_list_keeps(vendors: &Vendors, stored: &str) {
    let scratch = Scratch::new();
    let mut command = scratch.command("devices --format json");
    // A busy machine must not pass for a hung driver.
    command.env("PULSEFOLD_PROBE_SECONDS", "600");
    let list = Ran::from(command.envs(vendors.env())).ok().stdout;
    let list = serde_json::from_str(&list).unwrap();
    for release in releases() {
        json::assert_keeps_types(&list, &release.join("devices").join(stored));
    }
}

#[test]
fn a_computer_without_a_driver_is_listed_as_before() {
    let Some(vendors) = Vendors::new() else {
        return;
    };
    assert_list_keeps(&vendors, "none.json");
}

/// These are the cards of `make_fixtures.sh`. The last three give a device, a platform and a driver
/// a problem each.
#[test]
fn sound_and_broken_cards_are_listed_as_before() {
    let Some(vendors) = Vendors::new() else {
        return;
    };
    let broken = |how| Card::radeon_tahiti().with("broken", how);
    vendors.add("a", Card::geforce_9400_gt());
    vendors.add("b", Card::radeon_tahiti());
    vendors.add("c", broken("says_unavailable"));
    vendors.add("d", broken("no_devices"));
    vendors.list("e", "libabsent.so\n");
    assert_list_keeps(&vendors, "cards.json");
}
