//! Resets, crashes, hangs and wrong answers.

use super::*;

/// Strikes once at each of a few seeded points: one late in the search, and the others anywhere,
/// the known-answer test included. `PULSEFOLD_TEST_POINTS` asks for more than two.
#[track_caller]
fn recovers_from(science: usize, fault: &str, command: &str, cause: &str) {
    let Some((mut computer, driver)) = Computer::in_science_with(science, Card::radeon_rv770())
    else {
        return;
    };
    computer.right_at_once("");
    let cold = driver.count(command);
    // How launches are cut depends on the speeds that are known, and either run may have fewer.
    driver.change(Card::radeon_rv770());
    computer.right_at_once("-tt 1000");
    // So may the next, since what an audit reads back depends on the member of a pair that it draws.
    let commands = driver.count(command).min(cold) * 9 / 10;
    if cause.contains("hangs") {
        computer.set("PULSEFOLD_HANG_SECONDS", "10");
    }
    let points = std::env::var("PULSEFOLD_TEST_POINTS").map_or(2, |text| text.parse().unwrap());
    let (mut seed, mut said) = (fault.bytes().map(usize::from).sum::<usize>(), String::new());
    for part in 0..points {
        seed = seed * 48_271 % 0x7FFF_FFFF;
        let at = match part {
            0 => commands - seed % commands.div_ceil(5),
            _ => 1 + ((part - 1) * commands + seed % commands) / (points - 1),
        };
        driver.change(Card::radeon_rv770().fault(fault, at, 1).with("seed", seed));
        computer.forget();
        println!("{fault} at {command} {at} of {commands}");
        said += &computer.right_result("--retry-delay 0").stderr;
        assert_eq!(driver.count("fault"), 1);
    }
    assert!(said.contains(cause), "no {cause:?} in:\n{said}");
}

/// A test of each fault in one science version, and a slow one in the other.
macro_rules! faults {
    ($($name:ident: $science:literal, $fault:literal, $command:literal, $cause:literal;)*) => {$(
        mod $name {
            #[test]
            fn in_one_science() {
                super::recovers_from($science, $fault, $command, $cause);
            }

            #[test]
            #[ignore = "slow"]
            fn slow_in_the_other() {
                super::recovers_from(3 - $science, $fault, $command, $cause);
            }
        }
    )*};
}

faults! {
    a_reset_that_shows_at_a_later_read: 2, "reset", "launch", "clEnqueueReadBuffer gave -5";
    a_silent_reset: 1, "silent_reset", "launch", "failure 1 of 10";
    a_dropped_launch: 2, "dropped_launch", "launch", "failure 1 of 10";
    a_crash: 1, "crash", "launch", "failure 1 of 10";
    work_that_never_ends: 1, "hang", "launch", "hangs: no progress";
    a_call_that_never_returns: 1, "stuck_call", "launch", "hangs: the driver has not answered";
    a_corrupted_read: 2, "corrupt_read", "read", "wrong answer";
    a_corrupted_upload: 2, "corrupt_write", "write", "wrong answer";
    a_read_that_never_happens: 1, "dropped_read", "read", "wrong answer";
}

#[track_caller]
fn gives_up_on(card: Card, cause: &str) {
    for science in [1, 2] {
        let Some((computer, _)) = Computer::in_science_with(science, card.clone()) else {
            return;
        };
        computer
            .task("--backend opencl --retry-delay 0")
            .fails(4, "10 times in a row")
            .says(cause);
        assert!(!computer.scratch.path("result").exists());
    }
}

#[test]
fn a_card_that_always_resets_ends_in_an_error() {
    gives_up_on(
        Card::radeon_rv770().fault("reset", 3, -1),
        "its driver was reset",
    );
}

#[test]
fn a_card_that_only_audits_catch_leaves_nothing_behind() {
    only_audits_catch(
        1,
        ("wrong_above", 10_000),
        "a row's scores differ from the CPU's",
    );
    only_audits_catch(
        2,
        ("wrong_at", 16_384),
        "a transform's scores differ from the CPU's",
    );
}

fn only_audits_catch(science: usize, (setting, len): (&str, usize), cause: &str) {
    // The card has room for two engine threads, and is right on the short series of the known-answer test.
    let card = Card::radeon_rv770().with("memory_mib", 1024);
    let Some((computer, _)) = Computer::with(card.with(setting, len)) else {
        return;
    };
    computer.scratch.run(SIMULATE).ok();
    let search = format!(
        "search psr.tim --science {science} {}",
        SEARCH.replace("0:200:", "0:1400:")
    );
    computer
        .run(&format!(
            "{search} --out out --backend opencl --retry-delay 0"
        ))
        .fails(4, "10 times in a row")
        .says(cause);
    for out in ["out", "cpu"] {
        let ran = computer.run(&format!("{search} --out {out} --backend cpu"));
        assert!(!ran.ok().stderr.contains("resuming"));
    }
    assert!(computer.scratch.read("out/result") == computer.scratch.read("cpu/result"));
}

#[test]
fn a_wrong_answer_withdraws_the_trial_before_it() {
    let Some((computer, driver)) = Computer::with(Card::radeon_rv770()) else {
        return;
    };
    // The card has room for one engine thread, so the read after these is the second trial's first.
    computer.scratch.run(SIMULATE).ok();
    let first_trial = SEARCH.replace(" --acc 0:200:200", "");
    computer.run(&format!("search psr.tim {first_trial}")).ok();
    driver.change(Card::radeon_rv770().fault("dropped_read", driver.count("read") + 1, 1));
    computer
        .right_result("--retry-delay 0")
        .says("withdrawing the latest work of device 0 (ATI RV770) on 1 trial");
}

#[test]
fn auto_leaves_a_hopeless_card_for_the_cpu_with_a_warning() {
    let Some((computer, _)) = Computer::with(Card::radeon_rv770().fault("crash", 1, -1)) else {
        return;
    };
    computer
        .task("--retry-delay 0")
        .ok()
        .says("going on with the CPU");
    assert!(computer.scratch.read("result") == computer.task.result);
}

#[test]
fn a_failure_halves_the_budget_of_that_card_alone() {
    let Some(computer) = Computer::new() else {
        return;
    };
    computer
        .vendors
        .add("a", Card::radeon_rv770().fault("reset", 3, 1));
    computer
        .vendors
        .add("b", Card::radeon_rv770().with("name", "Other"));
    computer
        .right_result("--device 0 --retry-delay 0")
        .says("failure 1 of 10");
    computer
        .right_at_once("--device 0 -v")
        .says("15.0 ms of work queued at once");
    computer
        .right_at_once("--device 1 -v")
        .says("30.0 ms of work queued at once");
}
