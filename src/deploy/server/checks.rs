//! What must be true of a project before it is given tasks.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pulsefold_core::Science;
use pulsefold_support::files::update;

use super::database::{App, Database};
use super::project::{CONFIG, PROGRAM, Project, output_of, read_xml};
use crate::deploy::kit::SERVER_FILES;
use crate::deploy::markup;
use crate::deploy::release::Release;

/// The setting that keeps the replicas of a task away from one another.
pub const ONE_REPLICA_EACH: &str = "one_result_per_user_per_wu";
/// The project's applications and platforms, which `bin/xadd` copies into the database.
pub const PROJECT_XML: &str = "project.xml";

/// The feeder looks for this file every few seconds, reads the applications again, and removes it.
const REREAD: &str = "reread_db";
const REREAD_PATIENCE: Duration = Duration::from_secs(20);

/// Refuses settings under which a forged result could confirm itself.
pub fn check_replicas(project: &Project, quorum: u32) -> Result<()> {
    ensure!(
        quorum == 1 || project.has(ONE_REPLICA_EACH) || project.has("one_result_per_host_per_wu"),
        "one computer could get every replica of a task, and agree with itself; set \
         <{ONE_REPLICA_EACH}> to 1 in {CONFIG}"
    );
    Ok(())
}

/// Refuses those, and settings under which a good result could be lost.
pub fn check_settings(project: &Project, quorum: u32) -> Result<()> {
    check_replicas(project, quorum)?;
    let is_current = |(name, text): &(&str, &str)| {
        !name.starts_with("bin/")
            || fs::read(project.path(name)).is_ok_and(|s| s == text.as_bytes())
    };
    ensure!(
        !has_tokens(project) || SERVER_FILES.iter().all(is_current),
        "a daemon in {CONFIG} has words after a script's name. A server from 1.6.1 on then passes \
         the script nothing, and the scripts in bin/ would lose results. Copy the kit's bin/ and \
         daemons.xml again, or run `campaign setup`"
    );
    Ok(())
}

/// Warns of settings under which tasks would stall, or earn uneven credit.
pub fn warn_of_settings(project: &Project, app: &str) {
    let daemons = project.daemons();
    let with = |word: &str| daemons.iter().find(|line| line.contains(word));
    for daemon in [
        "feeder",
        "transitioner",
        "file_deleter",
        "pulsefold_validate",
        "pulsefold_assimilate",
    ] {
        if with(daemon).is_none() {
            log::warn!("no daemon in {CONFIG} runs {daemon}");
        }
    }
    if has_tokens(project) {
        log::warn!(
            "a daemon in {CONFIG} has words after a script's name; a server from 1.6.1 on then \
             validates nothing, so name the scripts alone"
        );
    }
    let validator = (daemons.iter())
        .find(|line| line.contains("pulsefold_validate") && app_of(line) == Some(app));
    if validator.is_some_and(|line| !line.contains("credit_from_wu")) {
        log::warn!("equal tasks get equal credit only if the validator has --credit_from_wu");
    }
}

/// The application that a daemon's command line names.
pub fn app_of(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace();
    words.find(|word| ["--app", "-app"].contains(word))?;
    words.next()
}

/// Whether a daemon names one of our scripts in quotes, with tokens such as `files` after it.
fn has_tokens(project: &Project) -> bool {
    project.daemons().iter().any(|line| {
        let mut quoted = line.split(['"', '\'']).skip(1).step_by(2);
        quoted.any(|part| part.contains("pulsefold_") && part.trim().contains(' '))
    })
}

/// Makes sure that tasks of `science` reach only programs that can run them.
pub fn require_science(project: &Project, app: &App, science: Science) -> Result<()> {
    let needed = Release::first_with(science);
    let too_old = format!("cannot run science {science}, which came with release {needed}");
    let said = output_of(project.command(PROGRAM).arg("--version"))?;
    let validator = said.split_whitespace().last().and_then(Release::parse);
    ensure!(
        validator.is_some_and(|release| release >= needed),
        "{PROGRAM} {too_old}"
    );
    if app.min_version < needed.number() {
        let versions = Database(project).app_versions()?;
        let ours = versions.iter().filter(|version| version.app == app.name);
        ensure!(
            (ours.map(|version| version.number).max()).is_none_or(|last| last >= needed.number()),
            "the app versions of `{}` {too_old}; add a newer one, or split with --science 1",
            app.name
        );
        raise_min_version(project, app, needed.number())?;
    }
    await_feeder(project);
    Ok(())
}

/// Changes the database last, so that an interrupted run does all of this again.
fn raise_min_version(project: &Project, app: &App, version: u32) -> Result<()> {
    // `bin/xadd` would otherwise put back the value in this file.
    let path = project.path(PROJECT_XML);
    if path.exists() {
        let mut text = read_xml(&path)?;
        let apps = markup::elements(&text, "boinc", &["app"]);
        if let Some(ours) = apps.iter().find(|one| one.value("name") == app.name) {
            let span = ours.span.clone();
            markup::set(&mut text, span, "min_version", &version.to_string());
            update(&path, &markup::narrow(&text))?;
        }
    }
    Database(project).set_app(app, "min_version", version)?;
    log::info!(
        "`{}` now sends no task to an app version below {version}",
        app.name
    );
    ask_feeder_to_reread(project)
}

/// Tells the feeder that an application has changed.
pub fn ask_feeder_to_reread(project: &Project) -> Result<()> {
    fs::write(project.path(REREAD), "").with_context(|| format!("cannot write {REREAD}"))
}

/// Waits until a running feeder has noticed a change. One that starts later reads everything anyway.
fn await_feeder(project: &Project) {
    let folders = fs::read_dir(project.path("")).into_iter().flatten();
    let has_run = (folders.flatten()).any(|folder| folder.path().join("feeder.pid").exists());
    let began = Instant::now();
    while has_run
        && project.path(REREAD).exists()
        && !project.is_stopped()
        && began.elapsed() < REREAD_PATIENCE
    {
        std::thread::sleep(Duration::from_millis(200));
    }
}
