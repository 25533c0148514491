//! Working out the changes that install this program.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::advice::RESTART;
use super::app_info::Composer;
use super::changes::{Access, Changes};
use super::client::{Client, StateFile};
use super::entries::{app_of, files_of, runnable};
use super::locate::Project;
use super::losses::{losses, refuse_loss};
use super::names::{APP_CONFIG, APP_INFO, OPTION_FILE, RECORD};
use super::plan::Plan;
use super::record::{Record, fingerprint};
use super::request::{Card, Request};
use super::versions::{Processor, platform};
use super::{account, app_config};
use crate::deploy::markup::{Document, readable};

/// Plans to copy this program into the project's folder and to list it in `app_info.xml` and
/// `app_config.xml`. Fails if that would lose queued tasks, unless the request forces it.
pub fn install(project: &Project, request: &Request) -> Result<Plan> {
    let folder = &project.folder;
    let mut changes = Changes::new(folder);
    let mut record = Record::read(&changes)?.unwrap_or_default();
    record.app = request.app.clone().or(record.app);
    let app = &record.app.get_or_insert_with(|| "pulsefold".into()).clone();
    let client = Client::read(project)?;
    let executable = std::env::current_exe().and_then(std::fs::read);
    let executable = executable.context("cannot read this program's own file")?;
    // Each build gets a file name of its own, because a running task's program cannot be replaced.
    let program = format!(
        "pulsefold_{}_{}_{}{}",
        env!("CARGO_PKG_VERSION"),
        platform(),
        &fingerprint(&executable)[..8],
        std::env::consts::EXE_SUFFIX
    );

    let old_config = changes.read(APP_CONFIG)?;
    let mut config = Document::open(APP_CONFIG, old_config.as_deref());
    let tuning = app_config::update(&mut config, app, request);
    let cpu = Processor::cpu(tuning.threads, &request.vectors);
    if request.cpu && tuning.threads > 1.0 {
        log::info!(
            "CPU tasks have {} threads. From BOINC 8.2.14 on, they do not start while you allow \
             fewer CPUs than that; --threads 1 always runs",
            tuning.threads
        );
    }
    let cards: Vec<Card> = request
        .cards
        .iter()
        .map(|card| client.naming(card))
        .collect();
    let mut processors = Processor::gpus(&cards, tuning.tasks_per_gpu);
    processors.extend(request.cpu.then(|| cpu.clone()));
    ensure!(
        !processors.is_empty(),
        "there is no usable GPU, and --no-cpu leaves nothing to install"
    );

    let old_info = changes.read(APP_INFO)?;
    let before = Document::open(APP_INFO, old_info.as_deref());
    let composer = Composer {
        folder,
        client: &client,
        record: &record,
        app,
        program: &program,
        processors: &processors,
        fallback: &cpu,
    };
    let info = composer.compose(&before, old_info.is_some());
    let entries = info.document.entries();
    let versions = runnable(&entries, |file| {
        file == program || folder.join(file).exists()
    });
    // A version that the old file lists is left as it was. If it cannot run, its tasks are lost
    // with or without this installation.
    let untouched: BTreeSet<_> = before
        .entries()
        .iter()
        .map(|entry| client.key(entry))
        .collect();
    if let Some(lost) = losses(&client, &versions, |key| untouched.contains(key)) {
        refuse_loss(&lost, "their programs are not all here yet", request.force)?;
    }
    if client.state_file == StateFile::Damaged && old_info.is_none() && !request.force {
        bail!(
            "client_state.xml is damaged, so the queued tasks cannot be protected; start BOINC \
             once to repair it, or go ahead with --force"
        );
    }
    warn(
        project,
        &client,
        &cards,
        old_info.is_none(),
        [(APP_INFO, &info.document), (APP_CONFIG, &config)],
    );

    for version in &info.unwanted {
        log::warn!(
            "{version} is kept for its tasks, so that processor still gets work; to stop that, \
             choose \"No new tasks\", let them finish, stop BOINC, and repeat this command"
        );
    }

    // The order is backups, record, program, and `app_info.xml` last. A failure at any step then
    // leaves a folder that works, and that `uninstall` can restore.
    let (new_info, new_config) = (info.document.bytes(), config.bytes());
    record.replace(&mut changes, APP_INFO, old_info.as_deref(), &new_info);
    record.replace(&mut changes, APP_CONFIG, old_config.as_deref(), &new_config);
    record
        .apps
        .extend(info.carried.iter().chain([app]).cloned());
    record.plan_classes.extend(
        processors
            .iter()
            .map(|processor| processor.plan_class.clone()),
    );
    record.made_option_file |= !changes.exists(OPTION_FILE);
    record.programs.insert(program.clone());
    let in_use: BTreeSet<_> = entries.iter().flat_map(files_of).collect();
    // A running client may still start an old program, since it has not read the new files.
    let unused = |name: &String| !client.running && !in_use.contains(name.as_str());
    let unused: Vec<_> = record.programs.extract_if(.., unused).collect();
    changes.write(RECORD, record.bytes()?, Access::Text)?;
    changes.write(&program, executable, Access::Program)?;
    if !changes.exists(OPTION_FILE) {
        changes.write(OPTION_FILE, Vec::new(), Access::Text)?;
    }
    changes.write(APP_CONFIG, new_config, Access::Text)?;
    changes.write(APP_INFO, new_info, Access::Text)?;
    unused.iter().for_each(|name| changes.remove(name));

    let mut heading = format!("Project folder: {}\nVersions of {app}:\n", folder.display());
    for processor in &processors {
        heading += &format!("  {:<17} {}\n", processor.plan_class, processor.hardware);
    }
    heading.extend(info.notes.iter().map(|note| format!("  {note}\n")));
    let first = if client.running || cfg!(windows) {
        RESTART
    } else {
        "start BOINC"
    };
    let next = format!(
        "Next: {first}.\nIts event log should then say \"Found app_info.xml; using anonymous \
         platform\".\nTo go back, run `pulsefold uninstall` for the same project.\n"
    );
    Ok(Plan {
        heading,
        changes,
        next,
    })
}

/// Logs what may keep the installation from working: faults in the XML `files`, and GPUs that BOINC
/// cannot use. `is_first` is whether the folder has no `app_info.xml` yet.
fn warn(
    project: &Project,
    client: &Client,
    cards: &[Card],
    is_first: bool,
    files: [(&str, &Document); 2],
) {
    for (name, document) in files {
        for repair in &document.repairs {
            log::warn!("{name}: {repair}");
        }
        for entry in document.entries().iter().filter(|entry| !entry.closed) {
            let (tag, about) = (entry.name, app_of(entry).unwrap_or(entry.value("name")));
            log::warn!(
                "{name}: the <{tag}> of {} has no </{tag}>; it is left as it is",
                readable(about)
            );
        }
    }
    if project.data.is_none() {
        log::warn!(
            "the folder is not under a BOINC data directory's `projects`, so no queue was read"
        );
    }
    if is_first {
        log::info!(
            "while app_info.xml exists, the project sends work only for the apps that it lists"
        );
    }
    if cards.is_empty() {
        return;
    }
    for obstacle in account::obstacles(&project.folder) {
        log::warn!("{obstacle}");
    }
    for card in cards
        .iter()
        .filter(|card| client.sees(&card.coprocessor) == Some(false))
    {
        log::warn!(
            "BOINC did not find {} when it last started, and gives it no work until it does; if a \
             restart does not help, BOINC's account cannot reach the GPU",
            card.name
        );
    }
}
