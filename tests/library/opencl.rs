//! Searches on a posed graphics card. The OpenCL loader takes its vendors from the environment, so
//! each test runs itself again in a process that has the right one.

use std::process::Command;

use pulsefold::{ErrorKind, Runner};

use super::common::{PROGRAM, Ran, Scratch};
use super::opencl_double::{Card, Vendors};
use super::*;

const INNER: &str = "PULSEFOLD_TEST_INNER";

/// Runs `test` on a computer whose only OpenCL device is `card`, if any.
fn with(card: Option<Card>, test: fn()) {
    if std::env::var_os(INNER).is_some() {
        return test();
    }
    let Some(vendors) = Vendors::new() else {
        return;
    };
    let driver = card.map(|card| vendors.add("card", card));
    let (scratch, thread) = (Scratch::new(), std::thread::current());
    let mut again = Command::new(std::env::current_exe().unwrap());
    again.args(["--exact", thread.name().unwrap()]);
    again.envs(vendors.env()).env(INNER, "1");
    let ran = Ran::from(again.env("PULSEFOLD_CACHE_DIR", scratch.path("cache"))).ok();
    assert!(ran.stdout.contains("1 passed"), "{}", ran.stdout);
    assert!(driver.is_none_or(|driver| driver.count("launch") > 0));
}

fn has_driver() -> bool {
    std::fs::read_to_string("/proc/self/maps")
        .unwrap()
        .contains("libcard.so")
}

#[test]
fn the_driver_is_loaded_here_only_when_the_caller_opts_in() {
    with(Some(Card::radeon_rv770()), || {
        let result = |runner: Runner| plan(3).search(&runner).unwrap().result_file();
        let expected = result(Runner::cpu());
        assert!(result(Runner::workers(PROGRAM).devices([0])) == expected);
        assert!(!has_driver());
        assert!(result(Runner::opencl_in_this_process()) == expected);
        assert!(has_driver());
        rayon::ThreadPoolBuilder::new().build_global().unwrap();
    });
}

#[test]
fn a_wrong_answer_in_this_process_is_an_error_and_is_not_saved() {
    with(
        Some(Card::radeon_rv770().with("wrong_above", 10_000)),
        || {
            let scratch = Scratch::new();
            let error = plan(3).search(&Runner::opencl_in_this_process().folder(scratch.dir()));
            let error = error.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Device, "{error}");
            assert!(error.to_string().contains("wrong answer"), "{error}");
            let result = |runner: Runner| plan(3).search(&runner).unwrap().result_file();
            assert!(result(Runner::cpu().folder(scratch.dir())) == result(Runner::cpu()));
        },
    );
}

#[test]
fn without_a_device_only_workers_turn_to_the_cpu() {
    with(None, || {
        let error = plan(1).search(&Runner::opencl_in_this_process());
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Device);
        let error = plan(1).search(&Runner::workers(PROGRAM).devices([0]));
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Device);
        assert!(
            !plan(1)
                .search(&Runner::workers(PROGRAM))
                .unwrap()
                .peaks()
                .is_empty()
        );
    });
}
