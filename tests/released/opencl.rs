//! The OpenCL engine gives the released results too, and carries on from released checkpoints.

use crate::common::Ran;
use crate::opencl_double::{Card, Vendors};
use crate::stored::{Job, assert_same, bytes};

/// Runs the last task of the job `name` on a posed card, from its start or from its checkpoint.
fn run_on_a_card(name: &str, resume: bool) {
    let Some(vendors) = Vendors::new() else {
        return;
    };
    for job in Job::named(name) {
        // A busy machine must not pass for a hung driver.
        let driver = vendors.add("card", Card::radeon_tahiti().with("watchdog_ms", 0));
        let patience = ["PULSEFOLD_PROBE_SECONDS", "PULSEFOLD_HANG_SECONDS"].map(|v| (v, "600"));
        let task = job.last_task();
        let scratch = task.inputs();
        if resume {
            scratch.write("checkpoint", bytes(&job.path("task.checkpoint")));
        }
        let mut command = scratch.command("task --backend opencl");
        let log = Ran::from(command.envs(vendors.env()).envs(patience))
            .ok()
            .stderr;
        assert_eq!(log.contains("resuming at"), resume, "{log}");
        assert!(!log.contains("failure"), "{log}");
        assert!(driver.count("launch") > 0, "the card was not used");
        assert_same(&scratch.path("result"), &task.result());
    }
}

#[test]
fn a_series_gives_the_stored_result() {
    run_on_a_card("series-f32", false);
}

#[test]
fn a_packed_filterbank_gives_the_stored_result() {
    run_on_a_card("filterbank-2bit", false);
}

#[test]
fn a_filterbank_is_resumed_from_the_cpu_engines_checkpoint() {
    run_on_a_card("filterbank-8bit", true);
}
