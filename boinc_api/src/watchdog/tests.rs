//! Each way in which a live client can look dead, and a dead one alive, in simulated time.

use super::*;
use crate::channel::TICK;

const PID: u32 = 4242;
const HOUR: u32 = 3600;

struct World {
    presence: Presence,
    entry: Entry,
    named: u32,
}

impl Probe for World {
    fn presence(&mut self, _: u32) -> Presence {
        self.presence
    }

    fn entry(&mut self, _: u32) -> Entry {
        self.entry
    }

    fn named_client(&mut self) -> Option<u32> {
        Some(self.named)
    }
}

fn watch(presence: Presence, entry: Entry) -> Watchdog<World> {
    Watchdog::new(
        Some(PID),
        World {
            presence,
            entry,
            named: PID,
        },
    )
}

fn healthy() -> Watchdog<World> {
    let mut dog = watch(Presence::Present, Entry::Older(100));
    assert_eq!(pass(&mut dog, 5, true), None);
    dog
}

/// Lets time pass, with or without a heartbeat at the end of each second. Gives any verdict and
/// the seconds that it took.
fn pass(dog: &mut Watchdog<World>, seconds: u32, beating: bool) -> Option<(Evidence, f64)> {
    let per_second = (1000 / TICK.as_millis()) as u32;
    (1..=seconds * per_second).find_map(|tick| {
        let evidence = dog.step(TICK, beating && tick % per_second == 0)?;
        Some((evidence, (TICK * tick).as_secs_f64()))
    })
}

#[test]
fn a_client_that_may_not_be_probed_is_alive_even_when_it_stalls() {
    for presence in [Presence::Refused, Presence::Present] {
        let mut dog = watch(presence, Entry::Hidden);
        assert_eq!(pass(&mut dog, HOUR, true), None);
        assert_eq!(pass(&mut dog, HOUR, false), None);
    }
}

#[test]
fn a_client_that_becomes_hidden_is_alive() {
    let mut dog = healthy();
    (dog.probe.presence, dog.probe.entry) = (Presence::Refused, Entry::Hidden);
    assert_eq!(pass(&mut dog, HOUR, false), None);
}

#[test]
fn a_client_that_was_seen_and_is_gone_is_missed_in_two_seconds() {
    for mut dog in [healthy(), watch(Presence::Refused, Entry::Hidden)] {
        dog.probe.presence = Presence::Absent;
        assert_eq!(
            pass(&mut dog, HOUR, false),
            Some((Evidence::ProcessGone { pid: PID }, 2.0))
        );
    }
}

#[test]
fn a_heartbeat_left_in_the_channel_does_not_save_a_dead_client() {
    let mut dog = healthy();
    dog.probe.presence = Presence::Absent;
    assert_eq!(pass(&mut dog, 1, true), None);
    let (evidence, seconds) = pass(&mut dog, HOUR, false).unwrap();
    assert_eq!(evidence, Evidence::ProcessGone { pid: PID });
    assert!(seconds <= 2.25, "{seconds}");
}

#[test]
fn a_zombie_and_a_reused_pid_are_not_the_client() {
    for (entry, evidence) in [
        (Entry::Zombie, Evidence::ProcessGone { pid: PID }),
        (Entry::Older(-5), Evidence::PidReused { pid: PID }),
    ] {
        let mut dog = healthy();
        dog.probe.entry = entry;
        assert_eq!(pass(&mut dog, HOUR, false), Some((evidence, 2.0)));
    }
}

#[test]
fn a_pid_that_was_never_the_client_leaves_the_heartbeat_rule() {
    let no_pid = World {
        presence: Presence::Present,
        entry: Entry::Older(100),
        named: 0,
    };
    for mut dog in [
        Watchdog::new(None, no_pid),
        watch(Presence::Absent, Entry::Hidden),
        watch(Presence::Present, Entry::Older(-3)),
    ] {
        assert_eq!(pass(&mut dog, HOUR, true), None);
        assert_eq!(
            pass(&mut dog, HOUR, false),
            Some((Evidence::NoHeartbeat, 30.0))
        );
    }
}

#[test]
fn heartbeats_that_outlive_the_process_discredit_the_probe() {
    let mut dog = healthy();
    dog.probe.presence = Presence::Absent;
    assert_eq!(pass(&mut dog, 60, true), None);
    assert_eq!(
        pass(&mut dog, HOUR, false),
        Some((Evidence::NoHeartbeat, 30.0))
    );
}

#[test]
fn a_new_clients_heartbeats_do_not_keep_the_old_run_going() {
    let mut dog = healthy();
    (dog.probe.presence, dog.probe.named) = (Presence::Absent, PID + 1);
    assert_eq!(
        pass(&mut dog, HOUR, true),
        Some((Evidence::Replaced { pid: PID }, 1.0))
    );
}

#[test]
fn waking_from_sleep_is_no_death() {
    for mut dog in [healthy(), watch(Presence::Absent, Entry::Hidden)] {
        for _ in 0..100 {
            assert_eq!(dog.step(Duration::from_secs(8 * 3600), false), None);
            assert_eq!(pass(&mut dog, 20, false), None);
            assert_eq!(pass(&mut dog, 1, true), None);
        }
    }
}

#[test]
fn the_real_process_table_has_this_process() {
    let mut host = Host {
        slot: PathBuf::new(),
    };
    assert_eq!(host.presence(std::process::id()), Presence::Present);
    assert_eq!(host.entry(std::process::id()), Entry::Older(0));
    assert_eq!(host.presence(0x7fff_fff0), Presence::Absent);
    assert_eq!(host.entry(0x7fff_fff0), Entry::Hidden);
}
