//! `pulsefold_install.json`: what `install` did to a project's folder, so that it can be undone.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::app_info::files_of;
use super::changes::Changes;
use super::{APP_CONFIG, APP_INFO, open};

pub const RECORD: &str = "pulsefold_install.json";

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// What the project calls our app, as of the last installation.
    pub app: Option<String>,
    /// The apps that have entries from us: ours, and those carried over from the project.
    pub apps: BTreeSet<String>,
    /// Our copies of the program.
    pub programs: BTreeSet<String>,
    /// The plan classes that we chose, as opposed to those that we found and kept.
    pub plan_classes: BTreeSet<String>,
    pub made_option_file: bool,
    pub files: BTreeMap<String, Replaced>,
}

/// A file that `install` wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replaced {
    /// The backup of what was there before the first installation, if anything was.
    pub original: Option<String>,
    /// The hash of what was written last.
    pub written: String,
    /// Someone else changed it between two installations.
    pub edited: bool,
}

pub fn fingerprint(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_string()
}

/// Whether `install` gave a file this name: `pulsefold_VERSION_PLATFORM_HASH`.
fn is_our_program(name: &str) -> bool {
    let stem = name.strip_suffix(".exe").unwrap_or(name);
    let is_hash = |hash: &str| hash.len() == 8 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    stem.starts_with("pulsefold_")
        && stem
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && stem.rsplit('_').next().is_some_and(is_hash)
}

impl Record {
    pub fn read(changes: &Changes) -> Result<Option<Record>> {
        let Some(bytes) = changes.read(RECORD)? else {
            return Record::recover(changes);
        };
        let attempt = || {
            let record: Record = serde_json::from_slice(&bytes)?;
            ensure!(
                record.version == VERSION,
                "it has format {}, not {VERSION}",
                record.version
            );
            // These files get removed, perhaps by root, and BOINC's account can write the record.
            let backups = record.files.values().flat_map(|file| &file.original);
            for name in record.programs.iter().chain(backups) {
                let ours = is_our_program(name) || name.contains(".xml.bak");
                ensure!(
                    ours && !name.contains(['/', '\\', ':']),
                    "it names {name:?}"
                );
            }
            Ok(record)
        };
        attempt()
            .map(Some)
            .with_context(|| format!("{RECORD} is damaged; delete it and try again"))
    }

    /// Without a record, our entries can still be told by the program that they name. What they
    /// replaced is unknown, so the files count as edited.
    fn recover(changes: &Changes) -> Result<Option<Record>> {
        let document = open(APP_INFO, changes.read(APP_INFO)?.as_deref());
        let mut record = Record {
            made_option_file: true,
            ..Record::default()
        };
        for version in document.entries() {
            for program in files_of(&version)
                .into_iter()
                .filter(|name| is_our_program(name))
            {
                let app = version.value("app_name").to_owned();
                record.programs.insert(program.to_owned());
                record.apps.insert(app.clone());
                record.app = Some(app);
            }
        }
        for name in [APP_INFO, APP_CONFIG] {
            let file = Replaced {
                original: None,
                written: String::new(),
                edited: true,
            };
            record.files.insert(name.into(), file);
        }
        Ok(record.app.is_some().then_some(record))
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec_pretty(&Record {
            version: VERSION,
            ..self.clone()
        })?)
    }

    /// Notes that `name` goes from `old` to `new`, and backs up what we did not write ourselves.
    pub fn replace(&mut self, changes: &mut Changes, name: &str, old: Option<&[u8]>, new: &[u8]) {
        let written = fingerprint(new);
        match self.files.get_mut(name) {
            Some(_) if old == Some(new) => {}
            Some(file) => {
                if let Some(old) = old.filter(|old| fingerprint(old) != file.written) {
                    changes.back_up(name, old);
                    file.edited = true;
                }
                file.written = written;
            }
            None => {
                let original = old.map(|old| changes.back_up(name, old));
                self.files.insert(
                    name.into(),
                    Replaced {
                        original,
                        written,
                        edited: false,
                    },
                );
            }
        }
    }
}
