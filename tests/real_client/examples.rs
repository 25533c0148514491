//! The examples of `boinc_api`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{PROGRAM, Ran, Scratch};
use crate::harness::{App, Project, Work};

/// Builds an example, which cargo does not do for another package's tests.
fn example(name: &str) -> PathBuf {
    let profile = Path::new(PROGRAM).parent().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--offline", "--workspace", "--example", name]);
    cargo.args(profile.ends_with("release").then_some("--release"));
    Ran::from(cargo.arg("--target-dir").arg(profile.parent().unwrap())).ok();
    profile.join("examples").join(name)
}

#[test]
fn the_simple_example_finishes_one_task_and_fails_another() {
    let Some(project) = Project::start() else {
        return;
    };
    let scratch = Scratch::new();
    let mut client = project.client();
    let manual = include_str!("../../docs/boinc-api.md");
    let app_info = manual.split("```xml\n").nth(1).unwrap().split("```").next();
    std::fs::write(client.project_dir().join("app_info.xml"), app_info.unwrap()).unwrap();
    std::fs::copy(example("primes"), client.project_dir().join("primes")).unwrap();
    for (name, input) in [("good", "100000\n"), ("bad", "many\n")] {
        scratch.write(name, input);
        client.send(
            Work::new(name, "primes")
                .input("in", scratch.path(name))
                .output("out"),
        );
    }
    client.start();

    let bad = client.report("bad").says("the input is not a whole number");
    assert_eq!(bad.exit_status, 2);
    client.wait_for_log("Finished upload of good");
    client.update();
    assert_eq!(client.report("good").ok().output("out"), b"9592\n");
}

#[test]
#[ignore = "slow tier: the real client's own timers make it last over a minute"]
fn slow_a_temporary_exit_trickles_and_an_early_upload_reach_the_client() {
    let Some(project) = Project::start() else {
        return;
    };
    let mut client = project.client();
    project.answer_trickles("<do>finish</do>");
    client.install(&App::new("messages", example("messages")));
    client
        .send(Work::new("talk", "messages").output("early").output("out"))
        .start();

    client.wait_for_log("warming up");
    let notices = client.command(&["--get_notices"]);
    assert!(
        notices.contains("warming up"),
        "{notices}\n{}",
        client.log()
    );

    // The client forgets a trickle that comes while it is talking to the scheduler, until it next does so.
    client.wait_for_log("Finished upload of talk_1.early");
    client.update();
    let report = client.report("talk").ok().says("early upload: Done");
    assert!(
        String::from_utf8(report.output("out"))
            .unwrap()
            .contains("<do>finish</do>")
    );
    assert_eq!(report.output("early"), b"first findings\n");
    let log = client.log();
    let when = |words| {
        log.find(words)
            .unwrap_or_else(|| panic!("no {words:?} in:\n{log}"))
    };
    assert!(
        when("Finished upload of talk_1.early") < when("Computation for task"),
        "{log}"
    );
    let trickles = project.trickles();
    assert_eq!(trickles.len(), 1);
    assert!(
        trickles[0].contains("<variety>question</variety>\n<ask>what next?</ask>"),
        "{trickles:?}"
    );
}
