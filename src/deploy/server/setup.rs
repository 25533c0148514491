//! Giving a project the application, its versions and plan classes, and the daemons.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use pulsefold_support::files::update;

use super::checks::{self, ONE_REPLICA_EACH, PROJECT_XML};
use super::database::{App, Database, plain};
use super::downloads::Downloads;
use super::project::{CONFIG, OUR_FOLDER, PROGRAM, Project, last_words, output_of, read_xml};
use super::submit::Policy;
use crate::deploy::kit::{SERVER_FILES, server_file};
use crate::deploy::markup::{self, Element};
use crate::deploy::release::Release;

const PLAN_CLASSES: &str = "plan_class_spec.xml";
/// BOINC starts a daemon in a folder below the root.
const CAMPAIGN_DAEMON: &str = "<daemon>
    <cmd>pulsefold campaign run --project ..</cmd>
    <output>pulsefold_campaign.log</output>
    <pid_file>pulsefold_campaign.pid</pid_file>
</daemon>";
/// The value of `app.locality_scheduling` that prefers tasks whose data a computer already has.
const PREFER_HELD_FILES: u32 = 1;

/// An unpacked release archive.
struct Archive {
    folder: PathBuf,
    release: Release,
    platform: String,
}

impl Archive {
    fn open(folder: &Path) -> Result<Archive> {
        let attempt = || {
            let folder = folder.canonicalize()?;
            ensure!(folder.is_dir(), "it is not a folder; unpack it first");
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            let parts = (name.strip_prefix("pulsefold_")).and_then(|rest| rest.split_once('_'));
            let (release, platform) = parts
                .and_then(|(release, platform)| Some((Release::parse(release)?, platform)))
                .context("it is not named pulsefold_VERSION_PLATFORM")?;
            Ok(Archive {
                platform: plain(platform)?.to_owned(),
                release,
                folder,
            })
        };
        attempt().with_context(|| format!("{} is not a release", folder.display()))
    }
}

/// Sets the project up for `policy`, with an app version for each of the unpacked `releases` and
/// each plan class. It is safe to run again. The caller holds the project's lock.
pub fn set_up(project: &Project, policy: &Policy, releases: &[PathBuf]) -> Result<()> {
    let archives = releases.iter().map(|folder| Archive::open(folder));
    let archives: Vec<Archive> = archives.collect::<Result<_>>()?;
    let downloads = Downloads::of(project)?;
    for tool in ["create_work", "script_validator", "script_assimilator"] {
        let path = project.path("bin").join(tool);
        ensure!(path.exists(), "the project lacks BOINC's bin/{tool}");
    }
    // What can be refused is worked out before anything is changed.
    let edits = [
        (PLAN_CLASSES, with_plan_classes(project)?),
        (PROJECT_XML, with_app(project, &policy.app, &archives)?),
    ];
    let config = with_daemons(project, policy)?;
    lay_out_versions(project, &policy.app, &archives)?;

    install_programs(project)?;
    for (name, text) in edits {
        replace(project, name, &text)?;
    }
    output_of(&mut project.command("bin/xadd"))?;
    let database = Database(project);
    let app = database.app(&policy.app)?;
    database.set_app(&app, "locality_scheduling", PREFER_HELD_FILES)?;
    add_versions(project, &app, &archives)?;
    checks::ask_feeder_to_reread(project)?;
    replace(project, CONFIG, &config)?;

    let changed = Project::open(&project.path(""))?;
    checks::check_settings(&changed, policy.quorum)?;
    checks::warn_of_settings(&changed, &policy.app);
    if project.path(OUR_FOLDER).metadata()?.dev() != downloads.folder.metadata()?.dev() {
        log::warn!(
            "{OUR_FOLDER}/ and {} are on different file systems, so each beam's data will be \
             copied; move {OUR_FOLDER}/ beside the downloads and leave a symbolic link",
            downloads.folder.display()
        );
    }
    Ok(())
}

/// Replaces one of the project's files, and keeps the first version that it replaces.
fn replace(project: &Project, name: &str, text: &str) -> Result<()> {
    let (path, bytes) = (project.path(name), markup::narrow(text));
    if fs::read(&path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let backup = path.with_added_extension("before_pulsefold");
    if path.exists() && !backup.exists() {
        fs::copy(&path, &backup).with_context(|| format!("cannot back {name} up"))?;
    }
    log::info!("writing {name}");
    update(&path, &bytes)
}

/// Copies this program and the daemons' scripts into `bin/`.
fn install_programs(project: &Project) -> Result<()> {
    let program = fs::read(std::env::current_exe()?).context("cannot read this program")?;
    let scripts = SERVER_FILES
        .iter()
        .filter(|file| file.0.starts_with("bin/"));
    let files = scripts.map(|(name, text)| (*name, text.as_bytes()));
    for (name, bytes) in files.chain([(PROGRAM, &program[..])]) {
        let path = project.path(name);
        update(&path, bytes)?;
        if path.metadata()?.mode() & 0o111 == 0 {
            fs::set_permissions(&path, Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}

fn name_of<'a>(element: &Element<'a>) -> &'a str {
    element.value("name")
}

/// The project's plan classes, with those of ours that it lacks.
fn with_plan_classes(project: &Project) -> Result<String> {
    let classes = |text| markup::elements(text, "plan_classes", &["plan_class"]);
    let (path, ours) = (project.path(PLAN_CLASSES), server_file(PLAN_CLASSES));
    let versions = Database(project).app_versions()?;
    if !path.exists() {
        let names: Vec<&str> = classes(ours).iter().map(name_of).collect();
        let in_use = versions.iter().map(|version| version.plan_class.as_str());
        let built_in: BTreeSet<&str> = in_use
            .filter(|class| !class.is_empty() && !names.contains(class))
            .collect();
        ensure!(
            built_in.is_empty(),
            "a {PLAN_CLASSES} replaces BOINC's built-in plan classes, and the project uses \
             {built_in:?}; define those in such a file first"
        );
        return Ok(ours.to_owned());
    }
    let old = read_xml(&path)?;
    let (theirs, mut text) = (classes(&old), old.clone());
    for class in classes(ours) {
        if theirs.iter().all(|other| name_of(other) != name_of(&class)) {
            markup::append(&mut text, "plan_classes", class.text).context(PLAN_CLASSES)?;
        }
    }
    Ok(text)
}

/// `project.xml` with the application and the releases' platforms.
fn with_app(project: &Project, app: &str, archives: &[Archive]) -> Result<String> {
    let mut text = read_xml(&project.path(PROJECT_XML))?;
    let platforms = archives.iter().map(|one| ("platform", &*one.platform));
    for (kind, name) in platforms.chain([("app", plain(app)?)]) {
        let known = markup::elements(&text, "boinc", &[kind]);
        if known.iter().all(|element| name_of(element) != name) {
            let entry = format!(
                "<{kind}>\n        <name>{name}</name>\n        \
                 <user_friendly_name>{name}</user_friendly_name>\n    </{kind}>"
            );
            markup::append(&mut text, "boinc", &entry).context(PROJECT_XML)?;
        }
    }
    Ok(text)
}

/// `config.xml` with our daemons, and with the replicas of a task kept apart. A daemon that is
/// there already keeps its other options and settings, such as its host.
fn with_daemons(project: &Project, policy: &Policy) -> Result<String> {
    let mut text = read_xml(&project.path(CONFIG))?;
    // BOINC takes two daemons with one log or pid file for the same daemon.
    let app = &policy.app;
    let kit = (server_file("daemons.xml").replace("--app pulsefold", &format!("--app {app}")))
        .replace(">pulsefold_", &format!(">{app}_"));
    let wanted = kit + CAMPAIGN_DAEMON;
    let marks = ["pulsefold_validate", "pulsefold_assimilate", "campaign run"];
    for (daemon, mark) in daemons(&wanted).iter().zip(marks) {
        let is_same = |other: &Element| {
            let theirs = other.value("cmd");
            theirs.contains(mark) && checks::app_of(theirs) == checks::app_of(daemon.value("cmd"))
        };
        let present = daemons(&text).into_iter().filter(is_same);
        let present: Vec<_> = present
            .map(|old| (mended(old.value("cmd")), old.span))
            .collect();
        if present.is_empty() {
            markup::append(&mut text, "daemons", &daemon.text.replace('\n', "\n    "))
                .context(CONFIG)?;
        }
        for (line, span) in present.into_iter().rev() {
            markup::set(&mut text, span, "cmd", &line);
        }
    }
    if checks::check_replicas(project, policy.quorum).is_err() {
        let config = markup::elements(&text, "boinc", &["config"]).pop();
        let span = config
            .with_context(|| format!("{CONFIG} has no <config>"))?
            .span;
        markup::set(&mut text, span, ONE_REPLICA_EACH, "1");
        log::info!("<{ONE_REPLICA_EACH}> will be 1, so that no volunteer checks their own result");
    }
    Ok(text)
}

fn daemons(text: &str) -> Vec<Element<'_>> {
    markup::elements(text, "boinc", &["daemon"])
}

/// A daemon's command line without tokens after our scripts' names. A validator's also grants the
/// work unit's credit.
fn mended(line: &str) -> String {
    let line = line.replace("&quot;", "\"");
    let part = |(place, part): (usize, &str)| match part.split_whitespace().next() {
        _ if place % 2 == 0 => part.to_owned(),
        Some(script) if script.starts_with("pulsefold_") => script.to_owned(),
        _ => format!("\"{part}\""),
    };
    let line: String = line.split('"').enumerate().map(part).collect();
    match line.contains("pulsefold_validate") && !line.contains("credit") {
        true => line + " --credit_from_wu",
        false => line,
    }
}

/// Runs the kit's `add_version.sh`, which fills `apps/`.
fn lay_out_versions(project: &Project, app: &str, archives: &[Archive]) -> Result<()> {
    if archives.is_empty() {
        return Ok(());
    }
    let kit = tempfile::tempdir()?;
    for name in ["add_version.sh", "version.xml"] {
        fs::write(kit.path().join(name), server_file(name))?;
    }
    output_of(
        (Command::new("sh").arg(kit.path().join("add_version.sh")))
            .args(archives.iter().map(|archive| &archive.folder))
            .env("APP", app)
            .current_dir(project.path("")),
    )
    .map(drop)
}

/// Runs `update_versions`. It exits with 0 even when it fails, so the database is asked.
fn add_versions(project: &Project, app: &App, archives: &[Archive]) -> Result<()> {
    let mut said = String::new();
    if !archives.is_empty() {
        said = output_of(project.command("bin/update_versions").arg("--noconfirm"))?;
    }
    let mut versions = Database(project).app_versions()?;
    versions.retain(|version| version.app == app.name);
    for archive in archives {
        ensure!(
            versions.iter().any(|version| {
                (version.number, &version.platform) == (archive.release.number(), &archive.platform)
            }),
            "bin/update_versions did not add {}: {}",
            archive.folder.display(),
            last_words(&said)
        );
    }
    if versions.is_empty() {
        log::warn!("`{}` has no app version; name a release to add", app.name);
    }
    Ok(())
}
