//! Setting up BOINC's anonymous platform in a volunteer's project folder.
//!
//! The rule that outranks all others here: no queued task is lost, ours or another app's.

mod account;
mod app_config;
mod app_info;
mod changes;
mod client;
mod locate;
mod markup;
mod record;
mod undo;
mod versions;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};

use anyhow::{Context, Result, bail, ensure};

use app_info::{Composer, files_of, losses, runnable};
use changes::{Access, Changes};
use client::{Client, Knowledge};
pub use locate::Project;
use markup::{Document, plain};
use record::{RECORD, Record, fingerprint};
pub use undo::uninstall;
pub use versions::Card;
use versions::{PLATFORM, Usage};

const APP_INFO: &str = "app_info.xml";
const APP_CONFIG: &str = "app_config.xml";
const OPTION_FILE: &str = "pulsefold_cmdline.txt";

const ACCESS_HINT: &str = if cfg!(windows) {
    " (if access is the trouble, use a terminal opened with \"Run as administrator\")"
} else {
    " (if BOINC runs as a service, use sudo)"
};

const RESTART: &str = if cfg!(target_os = "linux") {
    "restart BOINC (as a service: sudo systemctl restart boinc-client)"
} else {
    "exit BOINC Manager with \"Stop running tasks\" ticked, and start it again"
};

/// What the volunteer asked for, and what the computer has.
pub struct Request {
    /// Without it, the name of the last installation holds.
    pub app: Option<String>,
    pub cpu: bool,
    pub cards: Vec<Card>,
    pub cores: usize,
    /// The name of the CPU's vector instructions.
    pub vectors: String,
    pub threads: Option<u32>,
    pub tasks_per_gpu: Option<u32>,
    /// Go ahead even if queued tasks would be lost.
    pub force: bool,
}

/// What is to be done to a project's folder.
pub struct Plan {
    heading: String,
    changes: Changes,
    next: String,
}

impl Plan {
    /// Makes the changes, or only shows them, and returns the report.
    pub fn carry_out(self, dry_run: bool) -> Result<String> {
        let Plan {
            heading,
            changes,
            next,
        } = self;
        if changes.is_empty() {
            return Ok(format!("{heading}Nothing to change.\n"));
        }
        let list = changes.describe(dry_run)?;
        if dry_run {
            return Ok(format!(
                "{heading}Would change:\n{list}This was a dry run: nothing was changed.\n"
            ));
        }
        changes.apply()?;
        Ok(format!("{heading}Changed:\n{list}{next}"))
    }
}

/// Adds the cure to an error that comes from a lack of rights.
pub fn with_access_hint(error: anyhow::Error) -> anyhow::Error {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    match causes.any(|cause| cause.kind() == ErrorKind::PermissionDenied) {
        true => anyhow::anyhow!("{error:#}{ACCESS_HINT}"),
        false => error,
    }
}

pub fn install(project: &Project, request: &Request) -> Result<Plan> {
    let folder = &project.folder;
    let mut changes = Changes::new(folder);
    let mut record = Record::read(&changes)?.unwrap_or_default();
    record.app = request.app.clone().or(record.app);
    let app = &record.app.get_or_insert_with(|| "pulsefold".into()).clone();
    let client = Client::read(project)?;
    let executable = std::env::current_exe().and_then(std::fs::read);
    let executable = executable.context("cannot read this program's own file")?;
    // A name of its own for each build, because a running task's program cannot be replaced.
    let program = format!(
        "pulsefold_{}_{PLATFORM}_{}{}",
        env!("CARGO_PKG_VERSION"),
        &fingerprint(&executable)[..8],
        std::env::consts::EXE_SUFFIX
    );

    let old_config = changes.read(APP_CONFIG)?;
    let mut config = open(APP_CONFIG, old_config.as_deref());
    let tuning = app_config::update(&mut config, app, request);
    let cpu = Usage::cpu(tuning.threads, &request.vectors);
    let mut usages = Usage::gpus(&request.cards, tuning.tasks_per_gpu);
    usages.extend(request.cpu.then(|| cpu.clone()));
    ensure!(
        !usages.is_empty(),
        "there is no usable GPU, and --no-cpu leaves nothing to install"
    );

    let old_info = changes.read(APP_INFO)?;
    let before = open(APP_INFO, old_info.as_deref());
    let composer = Composer {
        folder,
        client: &client,
        record: &record,
        app,
        program: &program,
        usages: &usages,
        fallback: &cpu,
    };
    let info = composer.compose(&before, old_info.is_some());
    let entries = info.document.entries();
    let versions = runnable(&entries, |file| {
        file == program || folder.join(file).exists()
    });
    // A version that the old file lists is left as it was, so we cannot be the cause of its loss.
    let untouched: BTreeSet<_> = before
        .entries()
        .iter()
        .map(|entry| client.key(entry))
        .collect();
    if let Some(lost) = losses(&client, &versions, |key| untouched.contains(key)) {
        refuse_loss(&lost, "their programs are not all here yet", request.force)?;
    }
    if client.knowledge == Knowledge::Damaged && old_info.is_none() && !request.force {
        bail!(
            "client_state.xml is damaged, so the queued tasks cannot be protected; start BOINC \
             once to repair it, or go ahead with --force"
        );
    }
    warn(
        project,
        &client,
        request,
        old_info.is_none(),
        [(APP_INFO, &info.document), (APP_CONFIG, &config)],
    );

    for version in &info.unwanted {
        log::warn!(
            "{version} is kept for its tasks, so that processor still gets work; to stop that, \
             choose \"No new tasks\", let them finish, stop BOINC, and repeat this command"
        );
    }

    // In this order a failure at any step leaves a folder that works, and that can be restored.
    let (new_info, new_config) = (info.document.bytes(), config.bytes());
    record.replace(&mut changes, APP_INFO, old_info.as_deref(), &new_info);
    record.replace(&mut changes, APP_CONFIG, old_config.as_deref(), &new_config);
    record
        .apps
        .extend(info.carried.iter().chain([app]).cloned());
    record
        .plan_classes
        .extend(usages.iter().map(|usage| usage.plan_class.clone()));
    record.made_option_file |= !changes.exists(OPTION_FILE);
    record.programs.insert(program.clone());
    let in_use: BTreeSet<_> = entries.iter().flat_map(files_of).collect();
    let spent = |name: &String| !client.running && !in_use.contains(name.as_str());
    let spent: Vec<_> = record.programs.extract_if(.., spent).collect();
    changes.write(RECORD, record.bytes()?, Access::Text)?;
    changes.write(&program, executable, Access::Program)?;
    if !changes.exists(OPTION_FILE) {
        changes.write(OPTION_FILE, Vec::new(), Access::Text)?;
    }
    changes.write(APP_CONFIG, new_config, Access::Text)?;
    changes.write(APP_INFO, new_info, Access::Text)?;
    spent.iter().for_each(|name| changes.remove(name));

    let mut heading = format!("Project folder: {}\nVersions of {app}:\n", folder.display());
    for usage in &usages {
        heading += &format!("  {:<17} {}\n", usage.plan_class, usage.hardware);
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

fn open(name: &'static str, bytes: Option<&[u8]>) -> Document {
    Document::parse(bytes.unwrap_or_default(), name.trim_end_matches(".xml"))
}

fn refuse_loss(lost: &str, why: &str, force: bool) -> Result<()> {
    ensure!(
        force,
        "BOINC would discard queued tasks ({lost}), because {why}. Nothing was changed. Choose \
         \"No new tasks\" for the project, let them finish and be reported, and try again; or give \
         them up with --force"
    );
    log::warn!("BOINC will discard queued tasks ({lost})");
    Ok(())
}

fn warn(
    project: &Project,
    client: &Client,
    request: &Request,
    is_first: bool,
    files: [(&str, &Document); 2],
) {
    for (name, document) in files {
        for repair in &document.repairs {
            log::warn!("{name}: {repair}");
        }
        for entry in document.entries().iter().filter(|entry| !entry.closed) {
            let (tag, about) = (
                entry.name,
                app_info::app_of(entry).unwrap_or(entry.value("name")),
            );
            log::warn!(
                "{name}: the <{tag}> of {} has no </{tag}>; it is left as it is",
                plain(about)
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
    if request.cards.is_empty() {
        return;
    }
    for obstacle in account::obstacles(&project.folder) {
        log::warn!("{obstacle}");
    }
    for card in request
        .cards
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
