//! `campaign setup`.

use super::server::{Server, all};
use super::*;

const RELEASE: &str = concat!("pulsefold_", env!("CARGO_PKG_VERSION"));

/// A new project, and releases for two platforms beside it.
pub fn with_releases(scratch: &Scratch) -> Server {
    for (platform, program) in [
        ("windows_x86_64", "pulsefold.exe"),
        ("x86_64-pc-linux-gnu", "pulsefold"),
    ] {
        fs::create_dir(scratch.path(&format!("{RELEASE}_{platform}"))).unwrap();
        scratch.write(&format!("{RELEASE}_{platform}/{program}"), platform);
    }
    Server::bare(scratch.path("a project"))
}

pub fn set_up(server: &Server, options: &str) -> Ran {
    server.shell(&format!(
        "pulsefold campaign setup ../{RELEASE}_*/ {options}"
    ))
}

#[test]
fn one_command_makes_the_app_its_versions_and_its_daemons() {
    let scratch = Scratch::new();
    let server = with_releases(&scratch);
    let original = server.text("config.xml");
    server
        .shell("pulsefold campaign status")
        .fails(1, "campaign setup");
    scratch
        .run("campaign setup")
        .fails(1, "root of the BOINC project");
    let ran = set_up(&server, "--app ffa --days 3").ok();
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);

    assert_eq!(
        server.sql("SELECT name, locality_scheduling FROM app"),
        "ffa\t1\n"
    );
    let classes = server.text("plan_class_spec.xml");
    let versions = server.sql("SELECT plan_class FROM app_version");
    assert_eq!(versions.lines().count(), 2 * all(&classes, "name").len());
    assert!(
        versions
            .lines()
            .all(|class| all(&classes, "name").contains(&class))
    );
    let config = server.text("config.xml");
    assert_eq!(all(&config, "one_result_per_user_per_wu"), ["1"]);
    let daemons = all(&config, "cmd");
    assert!(daemons[3].starts_with("script_validator --app ffa ") && daemons[3].ends_with("_wu"));
    assert!(daemons[4].starts_with("script_assimilator --app ffa "));
    server
        .shell(&format!("cd tmp_host && ../bin/{} --once", daemons[5]))
        .ok();
    assert_eq!(server.text("config.xml.before_pulsefold"), original);

    // A second run changes only what it is told to.
    let before = snapshot(&server.root);
    set_up(&server, "--queue 7").ok();
    let is_kept = |name: &&String| snapshot(&server.root)[*name] == before[*name];
    assert!(
        before
            .keys()
            .filter(|name| name.ends_with(".xml"))
            .all(|name| is_kept(&name))
    );
    set_up(&server, "--app other").ok();
    let config = server.text("config.xml");
    let logs = std::collections::BTreeSet::from_iter(all(&config, "output"));
    assert_eq!(logs.len(), 5, "{config}");
    server.edit("pulsefold/campaign/settings.json", "\"1\"", "1");
    server.shell("pulsefold campaign status").ok();
    let settings = server.text("pulsefold/campaign/settings.json");
    assert!(settings.contains("\"days\": 3") && settings.contains("\"queue\": 7"));
}

#[test]
fn a_project_of_the_first_release_is_mended_and_the_rest_of_it_kept() {
    let scratch = Scratch::new();
    let server = with_releases(&scratch);
    let old = "<!-- R&D <daemon><cmd>pulsefold campaign run</cmd></daemon> -->
        <daemon><host>far</host>
        <cmd>script_assimilator --app pulsefold --script \"pulsefold_assimilate wu_id files\" --mod 2 0</cmd>
        </daemon></daemons>";
    server.edit("config.xml", "</daemons>", old);
    server.edit("config.xml", "\n", "\r\n");
    let theirs = "<plan_classes><plan_class><name>mt</name><mine/></plan_class></plan_classes>";
    fs::write(server.root.join("plan_class_spec.xml"), theirs).unwrap();
    set_up(&server, "").ok();

    let config = server.text("config.xml");
    assert!(config.contains("R&D") && config.contains("<host>far</host>"));
    assert_eq!(
        config.matches("pulsefold_assimilate --mod 2 0<").count(),
        1,
        "{config}"
    );
    assert_eq!(config.matches("campaign run").count(), 2);
    assert!(!config.contains("wu_id") && !config.replace("\r\n", "").contains('\n'));
    let classes = server.text("plan_class_spec.xml");
    assert_eq!(all(&classes, "name")[..2], ["mt", "opencl_nvidia"]);
    assert!(classes.contains("<mine/>"));
}

#[test]
fn what_cannot_be_set_up_is_refused_with_its_cause() {
    let scratch = Scratch::new();
    let server = with_releases(&scratch);
    let original = server.text("config.xml");
    set_up(&server, "bin").fails(1, "not named pulsefold_VERSION_PLATFORM");
    set_up(&server, "--app \"a'b\"").fails(2, "must start with a letter");
    server.sql("INSERT INTO platform VALUES (9, 'any')");
    server.sql("INSERT INTO app (id, name) VALUES (9, 'other')");
    server.sql("INSERT INTO app_version VALUES (9, 9, 1, 9, 'cuda23', 0)");
    set_up(&server, "").fails(1, "cuda23");
    server.sql("DELETE FROM app_version");
    server.shell("rm keys/*").ok();
    set_up(&server, "").fails(1, "no .sig file");
    assert_eq!(server.text("config.xml"), original);

    let sign = format!("for program in ../{RELEASE}_*/*; do touch \"$program.sig\"; done");
    server.shell(&sign).ok();
    set_up(&server, "").ok();
    scratch.write(
        &format!("{RELEASE}_windows_x86_64/pulsefold.exe"),
        "rebuilt",
    );
    set_up(&server, "").fails(1, "another build");
}
