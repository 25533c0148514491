//! What is remembered of device failures from one run to the next, in the cache folder.
//!
//! Without a writable cache it lasts only as long as the process.

use std::path::PathBuf;
use std::time::SystemTime;

use pulsefold_opencl::Profile;
use pulsefold_support::files;

use super::policy::Caution;
use crate::runner::Target;

const CAUTION: &str = "caution";
const UNCOMPILABLE: &str = "uncompilable";
const UNCOMPILABLE_KEPT: usize = 256;
/// How long a crash counts. Its cause may have passed, as a full disk does.
const UNCOMPILABLE_MILLISECONDS: u64 = 24 * 3600 * 1000;
const HAS_WORKED: &str = "has-worked";
const FAILURES_FILE: &str = "failures-1";
const FAILURES_KEPT: usize = 8;

/// When any GPU of this computer last failed, in milliseconds of Unix time.
pub struct Failures {
    file: Option<PathBuf>,
    times: Vec<u64>,
}

impl Failures {
    /// The failures that are on record in the cache folder of these targets.
    pub fn of(targets: &[Target]) -> Failures {
        let mut devices = targets.iter().filter_map(|target| target.device.as_ref());
        let folder = devices.find_map(|(_, settings)| settings.cache_dir.as_ref());
        Failures {
            file: folder.map(|folder| folder.join(FAILURES_FILE)),
            times: Vec::new(),
        }
    }

    /// Seconds since each failure, with those that other tasks have recorded meanwhile.
    pub fn ages(&mut self) -> Vec<f64> {
        let stored = self.file.as_ref().map(std::fs::read_to_string);
        let stored = stored.and_then(Result::ok).unwrap_or_default();
        let now = now();
        (self.times).extend(stored.lines().filter_map(|line| line.parse::<u64>().ok()));
        // Entries from before the clock was set back would never age.
        self.times.retain(|&time| time <= now + 60_000);
        self.times.sort_unstable_by(|a, b| b.cmp(a));
        self.times.dedup();
        self.times.truncate(FAILURES_KEPT);
        let age = |&time: &u64| now.saturating_sub(time) as f64 / 1e3;
        self.times.iter().map(age).collect()
    }

    /// Records a failure that has just happened.
    pub fn record(&mut self) {
        self.times.push(now());
        self.ages();
        if let Some(file) = &self.file {
            let text: String = self.times.iter().map(|time| format!("{time}\n")).collect();
            let _ = file.parent().map(std::fs::create_dir_all);
            if let Err(error) = files::write_atomic(file, text.as_bytes()) {
                log::debug!("{error:#}");
            }
        }
    }
}

fn now() -> u64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_millis() as u64
}

fn profile(target: &Target) -> Option<Profile> {
    let (id, settings) = target.device.as_ref()?;
    Some(Profile::of(settings.cache_dir.as_deref(), id))
}

/// The caution that is remembered for the target's model and driver.
pub fn caution(target: &Target) -> Caution {
    let stored = profile(target).and_then(|profile| profile.recall(CAUTION));
    let caution = stored.and_then(|text| serde_json::from_str(&text).ok());
    caution.unwrap_or_default()
}

/// Changes the remembered caution. The CPU engine has none.
pub fn change_caution(target: &Target, change: impl FnOnce(Caution) -> Caution) {
    let old = caution(target);
    let new = change(old);
    if let (Some(profile), Ok(text)) = (profile(target), serde_json::to_string(&new))
        && new != old
    {
        profile.remember(CAUTION, &text);
    }
}

/// The programs that have lately crashed the compiler of the target's driver: each one's key, and
/// when it did.
fn crashes(target: &Target) -> Vec<(String, u64)> {
    let stored = profile(target).and_then(|profile| profile.recall(UNCOMPILABLE));
    let stored = stored.and_then(|text| serde_json::from_str(&text).ok());
    let mut crashes: Vec<(String, u64)> = stored.unwrap_or_default();
    crashes.retain(|(_, then)| now().abs_diff(*then) < UNCOMPILABLE_MILLISECONDS);
    crashes
}

fn remember_crashes(target: &Target, crashes: &[(String, u64)]) {
    if let (Some(profile), Ok(text)) = (profile(target), serde_json::to_string(crashes)) {
        profile.remember(UNCOMPILABLE, &text);
    }
}

/// The keys of the programs that are kept from the compiler of the target's driver.
pub fn uncompilable(target: &Target) -> Vec<String> {
    crashes(target).into_iter().map(|(key, _)| key).collect()
}

/// Remembers that the program with this key crashes the compiler.
pub fn add_uncompilable(target: &Target, key: &str) {
    let mut crashes = crashes(target);
    crashes.insert(0, (key.to_owned(), now()));
    crashes.truncate(UNCOMPILABLE_KEPT);
    remember_crashes(target, &crashes);
}

pub fn forget_uncompilable(target: &Target) {
    remember_crashes(target, &[]);
}

/// Whether the target's model and driver have ever delivered work.
pub fn has_worked(target: &Target) -> bool {
    profile(target).is_some_and(|profile| profile.recall(HAS_WORKED).is_some())
}

pub fn note_worked(target: &Target) {
    if let Some(profile) = profile(target).filter(|_| !has_worked(target)) {
        profile.remember(HAS_WORKED, "yes");
    }
}
