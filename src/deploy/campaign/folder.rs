//! `pulsefold/campaign/` in the project's root, and the campaign's settings there.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use pulsefold_support::files::{CannotWrite, make_folder, update};
use pulsefold_support::text;
use serde::{Deserialize, Serialize};

use super::beam::Beam;
use super::journal::Journal;
use crate::deploy::json_version;
use crate::deploy::server::project::{OUR_FOLDER, Project};
use crate::deploy::server::setup;
use crate::deploy::server::submit::Policy;

const SETTINGS: &str = "settings.json";
const JOURNAL: &str = "journal";
const DAEMON_LOCK: &str = "daemon.lock";
const VERSION: u32 = 1;

/// What `campaign setup` chooses.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    version: u32,
    pub policy: Policy,
    /// Beams are split while fewer tasks than this wait for a computer.
    pub queue: usize,
    /// The most bytes that the running beams' data may take together.
    pub max_disk: Option<u64>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            version: VERSION,
            policy: Policy::default(),
            queue: 1000,
            max_disk: None,
        }
    }
}

/// A project's campaign, with the settings as they were when it was opened.
pub struct Campaign {
    pub project: Project,
    pub settings: Settings,
}

impl Campaign {
    /// Opens the campaign of the project whose root is `root`.
    pub fn open(root: &Path) -> Result<Campaign> {
        let project = Project::open(root)?;
        let settings = read_settings(&project)?
            .context("this project has no campaign yet; `pulsefold campaign setup` makes one")?;
        Ok(Campaign { project, settings })
    }

    /// Sets the project up with the unpacked `releases`, and with the settings so far as `change`
    /// leaves them.
    pub fn set_up(
        root: &Path,
        releases: &[PathBuf],
        change: impl FnOnce(&mut Settings),
    ) -> Result<Campaign> {
        let project = Project::open(root)?;
        let _lock = project.lock()?;
        let mut settings = read_settings(&project)?.unwrap_or_default();
        let app = settings.policy.app.clone();
        change(&mut settings);
        let campaign = Campaign { project, settings };
        ensure!(
            campaign.settings.policy.app == app || campaign.journal()?.record.beams.is_empty(),
            "the campaign has beams for `{app}`, so its application cannot change"
        );
        setup::set_up(&campaign.project, &campaign.settings.policy, releases)?;
        make_folder(&campaign.path("")).with_context(|| CannotWrite(campaign.path("")))?;
        let json = serde_json::to_string_pretty(&campaign.settings)? + "\n";
        update(&campaign.path(SETTINGS), json.as_bytes())?;
        Ok(campaign)
    }

    /// The absolute path of something in the campaign's folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.project.path(folder()).join(name)
    }

    /// The joint table of candidates.
    pub fn table(&self) -> PathBuf {
        self.path("candidates.csv")
    }

    /// What kept the daemon from its work in its last pass, a line for each thing.
    pub(super) fn problems(&self) -> PathBuf {
        self.path("problems")
    }

    /// The folder of a beam's split, which exists while the beam runs.
    pub(super) fn split_of(&self, beam: &Beam) -> PathBuf {
        self.path("splits").join(beam.name())
    }

    /// What `split` and `merge` said of a beam.
    pub(super) fn log_of(&self, beam: &Beam) -> PathBuf {
        self.path(format!("logs/{}.log", beam.name()))
    }

    pub(super) fn journal(&self) -> Result<Journal> {
        Journal::read(&self.path(JOURNAL))
    }

    /// Makes this process the campaign's daemon until the file is dropped.
    pub(super) fn become_daemon(&self) -> Result<File> {
        let path = self.path(DAEMON_LOCK);
        let file = File::create(&path).with_context(|| CannotWrite(path.clone()))?;
        // `status` holds the lock for an instant.
        for _ in 0..20 {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(50)),
                outcome => return outcome.map(|()| file).context(CannotWrite(path)),
            }
        }
        bail!("the campaign's daemon is running already")
    }

    /// Whether a daemon is running.
    pub(super) fn has_daemon(&self) -> bool {
        let file = File::open(self.path(DAEMON_LOCK));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

/// The folder of a beam's candidates, relative to the campaign's.
pub(super) fn out_of(beam: &Beam) -> String {
    format!("beams/{}", beam.name())
}

/// The campaign's folder, relative to the project's root.
pub(super) fn folder() -> PathBuf {
    Path::new(OUR_FOLDER).join("campaign")
}

fn read_settings(project: &Project) -> Result<Option<Settings>> {
    let path = project.path(folder()).join(SETTINGS);
    let attempt = || {
        let text = text::read(&path)?;
        json_version::check(&serde_json::from_str(&text)?, VERSION)?;
        let settings: Settings = serde_json::from_str(&text)?;
        settings.policy.check()?;
        ensure!(settings.queue > 0, "`queue` must be 1 or more");
        Ok(settings)
    };
    let settings = path.exists().then(attempt).transpose();
    settings.with_context(|| format!("cannot use {}", path.display()))
}
