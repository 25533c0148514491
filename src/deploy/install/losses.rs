//! Finding the queued tasks that a change would make the client discard.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

use super::client::Client;
use super::versions::VersionKey;
use crate::deploy::markup::{Element, readable};

/// Counts the queued tasks whose version is not among `versions`, in words such as "2 of
/// pulsefold". Tasks of a `spared` version are not counted. `None` means that nothing is lost.
pub fn losses(
    client: &Client,
    versions: &[Element],
    spared: impl Fn(&VersionKey) -> bool,
) -> Option<String> {
    let keys: BTreeSet<_> = versions.iter().map(|version| client.key(version)).collect();
    let mut lost = BTreeMap::new();
    for task in client
        .queue()
        .iter()
        .filter(|task| !keys.contains(&task.key) && !spared(&task.key))
    {
        *lost.entry(readable(&task.key.app)).or_insert(0) += 1;
    }
    let parts: Vec<_> = lost
        .iter()
        .map(|(app, count)| format!("{count} of {app}"))
        .collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// Refuses to lose the tasks that [`losses`] described, or with `force` only warns.
pub fn refuse_loss(lost: &str, why: &str, force: bool) -> Result<()> {
    ensure!(
        force,
        "BOINC would discard queued tasks ({lost}), because {why}. Nothing was changed. Choose \
         \"No new tasks\" for the project, let them finish and be reported, and try again; or give \
         them up with --force"
    );
    log::warn!("BOINC will discard queued tasks ({lost})");
    Ok(())
}
