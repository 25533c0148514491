//! Compilers that crash, and drivers that are always wrong.

use boinc_api::stand_in::Verdict;

use super::client::assigned;
use super::*;

fn crashing_on(text: &str) -> Option<(Computer, Driver)> {
    Computer::with(Card::radeon_rv770().with("compiler_crashes_on", text))
}

#[test]
fn a_crash_in_the_compiler_is_no_reset_and_is_remembered() {
    let Some((computer, driver)) = crashing_on("KERNEL score_tiles") else {
        return;
    };
    let ran = computer
        .right_at_once("-v")
        .says("compiler crashed on score_tiles");
    assert!(!ran.stderr.contains("to settle") && !ran.stderr.contains("caution 1"));
    let crashes = driver.count("compiler crash");
    computer.right_at_once("").says("stepping down");
    assert_eq!(driver.count("compiler crash"), crashes);

    computer.forget();
    assert!(assigned(&computer, 0) == (Verdict::Success, Some(computer.task.result.clone())));
}

#[test]
fn selftest_names_the_kernel_and_goes_on() {
    let Some((computer, driver)) = crashing_on("KERNEL fold_tiles") else {
        return;
    };
    let selftest = || computer.run("selftest --rounds 1").fails(4, "").stdout;
    let verdicts =
        "  portable tiles: FAILED: the driver's compiler crashes on fold_tiles\n  plain: ok\n";
    let said = selftest();
    assert!(
        said.starts_with(&format!("device 0 (ATI RV770)\n{verdicts}")),
        "{said}"
    );

    driver.change(Card::radeon_rv770().fault("crash", 1, 2));
    let said = selftest();
    assert_eq!(
        said.matches("FAILED: the driver crashed").count(),
        2,
        "{said}"
    );
    assert!(said.ends_with("plain, small groups: ok\n"), "{said}");
}

#[test]
fn a_driver_that_never_works_is_given_up_at_once_and_named() {
    let named = "the OpenCL driver AMD Accelerated Parallel Processing CAL 1.4.1734 does not work";
    for (science, setting, value, cause) in [
        (1, "miscompile", "1", "wrong answer"),
        (2, "miscompile", "1", "wrong answer"),
        (1, "compiler_crashes_on", "KERNEL", "compiler crashes"),
    ] {
        let card = Card::radeon_rv770().with(setting, value);
        let Some((computer, _)) = Computer::in_science_with(science, card) else {
            return;
        };
        let ran = computer
            .task("--backend opencl")
            .fails(4, named)
            .says(cause);
        assert!(!ran.stderr.contains("failure") && !ran.stderr.contains("to settle"));
        assert!(!computer.scratch.path("result").exists());
        assert!(assigned(&computer, 0) == (Verdict::Failed(4), None));
        computer
            .task("")
            .ok()
            .says(named)
            .says("going on with the CPU");
        assert!(computer.scratch.read("result") == computer.task.result);
    }
}

#[test]
fn a_compiler_that_has_stopped_crashing_is_used_again() {
    let Some((computer, driver)) = crashing_on("KERNEL") else {
        return;
    };
    computer.task("--backend opencl").fails(4, "does not work");
    driver.change(Card::radeon_rv770());
    assert!(!computer.right_at_once("").stderr.contains("stepping down"));
}

#[test]
fn wrong_answers_from_a_driver_that_has_worked_are_a_failure_to_recover_from() {
    let Some((computer, driver)) = Computer::with(Card::radeon_rv770()) else {
        return;
    };
    computer.right_at_once("");
    std::fs::remove_file(computer.scratch.path("result")).unwrap();
    driver.change(Card::radeon_rv770().with("miscompile", "1"));
    let (verdict, _) = assigned(&computer, 0);
    assert!(
        matches!(verdict, Verdict::TemporaryExit { .. }),
        "{verdict:?}"
    );
}
