//! Undoing an installation.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::advice::RESTART;
use super::changes::{Access, Changes};
use super::client::{Client, StateFile};
use super::entries::{app_of, files_of, runnable};
use super::locate::Project;
use super::losses::{losses, refuse_loss};
use super::names::{APP_CONFIG, APP_INFO, OPTION_FILE, RECORD};
use super::plan::Plan;
use super::record::{Record, fingerprint};
use crate::deploy::markup::Document;

/// Plans to put the project's folder back as it was before `install`. Fails if that would lose
/// queued tasks, unless `force` is set.
pub fn uninstall(project: &Project, force: bool) -> Result<Plan> {
    let folder = &project.folder;
    let mut changes = Changes::new(folder);
    let mut heading = format!("Project folder: {}\n", folder.display());
    let next = format!("Next: if BOINC is running, {RESTART}.\n");
    let Some(record) = Record::read(&changes)? else {
        heading += &format!("It has no {RECORD}, so `install` has not set it up.\n");
        return Ok(Plan {
            heading,
            changes,
            next,
        });
    };

    let info = restore(&mut changes, &record, APP_INFO)?;
    restore(&mut changes, &record, APP_CONFIG)?;
    let document = Document::open(APP_INFO, info.as_deref());
    let entries = document.entries();
    let in_use: BTreeSet<_> = entries.iter().flat_map(files_of).collect();
    let unused: Vec<_> = record
        .programs
        .iter()
        .filter(|name| !in_use.contains(name.as_str()))
        .collect();

    let client = Client::read(project)?;
    let versions = match info {
        Some(_) => runnable(&entries, |file| folder.join(file).exists()),
        None => client.stock_versions(folder),
    };
    if let Some(lost) = losses(&client, &versions, |_| false) {
        refuse_loss(
            &lost,
            "the restored files do not list their versions",
            force,
        )?;
    }
    ensure!(
        force || client.state_file != StateFile::Damaged,
        "client_state.xml is damaged, so the queued tasks cannot be protected; start BOINC once to \
         repair it, or go ahead with --force"
    );

    unused.into_iter().for_each(|name| changes.remove(name));
    // A symbolic link in place of the option file is the volunteer's own, wherever it leads.
    if record.made_option_file && !folder.join(OPTION_FILE).is_symlink() {
        match changes.read(OPTION_FILE)? {
            Some(options) if options.is_empty() => changes.remove(OPTION_FILE),
            Some(_) => log::info!("{OPTION_FILE} has your options, and stays"),
            None => {}
        }
    }
    // The backups go after the record, because a second try after a failure would need them.
    changes.remove(RECORD);
    for (name, file) in &record.files {
        if let Some(backup) = &file.original
            && changes.will_hold(name)? == changes.read(backup)?
        {
            changes.remove(backup);
        }
    }
    Ok(Plan {
        heading,
        changes,
        next,
    })
}

/// Lists the changes that put the file `name` back, and returns what it will hold. A file that
/// nobody has edited is replaced by its backup. From any other, only our entries are taken out.
fn restore(changes: &mut Changes, record: &Record, name: &'static str) -> Result<Option<Vec<u8>>> {
    let (Some(file), Some(current)) = (record.files.get(name), changes.read(name)?) else {
        // A file that the volunteer has deleted is not brought back.
        return changes.read(name);
    };
    let original = match &file.original {
        None => None,
        Some(backup) => changes
            .read(backup)?
            .map(|bytes| (bytes, Access::Like(backup.clone()))),
    };
    let backup_lost = file.original.is_some() && original.is_none();
    let untouched = !file.edited && fingerprint(&current) == file.written;
    let already = original
        .as_ref()
        .is_some_and(|(bytes, _)| *bytes == current);
    let restored = if untouched && !backup_lost || already {
        original
    } else {
        let why = if backup_lost {
            "has lost its backup"
        } else {
            "was edited after `install`, or its record was lost"
        };
        log::warn!("{name} {why}, so only pulsefold's entries are taken out");
        changes.back_up(name, &current);
        let original = original.as_ref().map(|(bytes, _)| &bytes[..]);
        without_ours(record, name, &current, original).map(|bytes| (bytes, Access::Text))
    };
    match restored {
        Some((bytes, access)) => changes.write(name, bytes, access)?,
        None => changes.remove(name),
    }
    changes.will_hold(name)
}

/// The file `current` without the entries that we wrote, and with those of `original` that we
/// replaced. `None` if we made the file and nothing else is in it.
fn without_ours(
    record: &Record,
    name: &'static str,
    current: &[u8],
    original: Option<&[u8]>,
) -> Option<Vec<u8>> {
    let is_ours = |app: &str| record.apps.contains(app);
    let before = Document::open(name, Some(current));
    let entries = before.entries();
    let (ours, others): (Vec<_>, Vec<_>) = entries
        .iter()
        .partition(|entry| app_of(entry).is_some_and(is_ours));
    let mut unused: BTreeSet<_> = ours.into_iter().flat_map(files_of).collect();
    for file in others.into_iter().flat_map(files_of) {
        unused.remove(file);
    }
    let mut document = before.clone();
    document.remove(|entry| {
        app_of(entry).map_or_else(|| unused.contains(entry.value("name")), is_ours)
    });

    let first = Document::open(name, original);
    let first = first.entries();
    let ours = first
        .iter()
        .filter(|entry| app_of(entry).is_some_and(is_ours));
    let files: BTreeSet<_> = ours.flat_map(files_of).collect();
    let replaced = first.iter().filter(|entry| {
        entry.closed && app_of(entry).map_or_else(|| files.contains(entry.value("name")), is_ours)
    });
    document.prepend(
        &replaced
            .map(|entry| entry.text.to_owned())
            .collect::<Vec<_>>(),
    );
    (original.is_some() || !document.is_empty()).then(|| document.bytes())
}
