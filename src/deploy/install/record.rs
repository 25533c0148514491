//! `pulsefold_install.json`: what `install` did to a project's folder, so that it can be undone.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use pulsefold_support::text::{self, quoted};
use serde::{Deserialize, Serialize};

use super::changes::Changes;
use super::entries::files_of;
use super::names::{APP_CONFIG, APP_INFO, RECORD};
use crate::deploy::markup::Document;

const VERSION: u32 = 1;

/// The contents of the record, gathered over all installations since the first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// What the project calls our app, as of the last installation.
    pub app: Option<String>,
    /// The apps that have entries from us: ours, and those carried over from the project.
    pub apps: BTreeSet<String>,
    /// The file names of our copies of the program.
    pub programs: BTreeSet<String>,
    /// The plan classes that we chose, as opposed to those that we found and kept.
    pub plan_classes: BTreeSet<String>,
    /// Whether `install` created the option file.
    pub made_option_file: bool,
    /// `app_config.xml` and `app_info.xml`, by name.
    pub files: BTreeMap<String, Replaced>,
}

/// A file that `install` wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replaced {
    /// The name of the backup of what was there before the first installation, if anything was.
    pub original: Option<String>,
    /// The hash of what was written last. Empty if that is not known.
    pub written: String,
    /// Whether someone else changed it between two installations.
    pub edited: bool,
}

/// The hash of a file, as the record spells it.
pub fn fingerprint(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_string()
}

/// Whether `name` has the form that `install` gives the program: `pulsefold_VERSION_PLATFORM_HASH`.
fn is_our_program(name: &str) -> bool {
    let stem = name.strip_suffix(".exe").unwrap_or(name);
    let is_hash = |hash: &str| hash.len() == 8 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    stem.starts_with("pulsefold_")
        && stem
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && stem.rsplit('_').next().is_some_and(is_hash)
}

/// Whether [`Changes::back_up`] gives this name to a backup of the file `name`.
fn is_backup_of(name: &str, backup: &str) -> bool {
    let number = backup
        .strip_prefix(name)
        .and_then(|rest| rest.strip_prefix(".bak"));
    number.is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Whether `name` can be written into an XML element and read back, at one byte for each `char`.
fn is_app_name(name: &str) -> bool {
    let fits = |letter: char| letter != '<' && (' '..='\u{ff}').contains(&letter);
    !name.is_empty() && name.trim_ascii() == name && name.chars().all(fits)
}

impl Record {
    /// Reads the folder's record. `None` if there is no sign of an installation.
    pub fn read(changes: &Changes) -> Result<Option<Record>> {
        let Some(bytes) = changes.read(RECORD)? else {
            return Record::recover(changes);
        };
        Record::parse(&bytes)
            .map(Some)
            .with_context(|| format!("{RECORD} is damaged; delete it and try again"))
    }

    /// Accepts only what `install` can have written. BOINC's account can edit the record, while
    /// the files that it names are read and removed by whoever runs `install`, who may be root.
    fn parse(bytes: &[u8]) -> Result<Record> {
        let record: Record = serde_json::from_str(&text::decode(bytes))?;
        ensure!(
            record.version == VERSION,
            "it has format {}, not {VERSION}",
            record.version
        );
        let app = record.app.as_deref().unwrap_or_default();
        ensure!(
            is_app_name(app) && record.apps.contains(app),
            "its `app`, {}, is not the name of one of its `apps`",
            quoted(app)
        );
        ensure!(
            !record.programs.is_empty() && !record.plan_classes.is_empty(),
            "it lists no `programs` or no `plan_classes`"
        );
        for name in &record.programs {
            ensure!(
                is_our_program(name),
                "it names the program {}",
                quoted(name)
            );
        }
        ensure!(
            record.files.keys().eq([APP_CONFIG, APP_INFO]),
            "its `files` are not {APP_CONFIG} and {APP_INFO}"
        );
        for (name, file) in &record.files {
            if let Some(backup) = &file.original {
                ensure!(
                    is_backup_of(name, backup),
                    "it names the backup {}",
                    quoted(backup)
                );
            }
            ensure!(
                file.written.is_empty() || blake3::Hash::from_hex(&file.written).is_ok(),
                "it has {} as the hash of {name}",
                quoted(&file.written)
            );
        }
        Ok(record)
    }

    /// Makes up for a lost record. Our entries in `app_info.xml` can still be recognised by the
    /// program that they name. What they replaced is unknown, so both files count as edited.
    fn recover(changes: &Changes) -> Result<Option<Record>> {
        let document = Document::open(APP_INFO, changes.read(APP_INFO)?.as_deref());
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
                record.app = Some(app).filter(|app| is_app_name(app));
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
        Ok((!record.programs.is_empty()).then_some(record))
    }

    /// The record as it is stored.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        Ok(serde_json::to_vec_pretty(&Record {
            version: VERSION,
            ..self.clone()
        })?)
    }

    /// Notes that the file `name` changes from `old` to `new`. Backs up `old` unless we wrote it.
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn good() -> Value {
        json!({
            "version": 1,
            "app": "pulsars",
            "apps": ["other", "pulsars"],
            "programs": ["pulsefold_0.1.0_windows_x86_64_a5c8eeb6.exe"],
            "plan_classes": ["mt"],
            "made_option_file": true,
            "files": {
                APP_CONFIG: {"original": null, "written": "", "edited": true},
                APP_INFO: {
                    "original": "app_info.xml.bak2",
                    "written": fingerprint(b""),
                    "edited": false,
                },
            },
        })
    }

    #[test]
    fn a_byte_order_mark_does_no_harm() {
        Record::parse(format!("\u{feff}{:#}", good()).as_bytes()).unwrap();
    }

    #[test]
    fn a_value_that_install_cannot_have_written_is_refused() {
        let file = &good()["files"][APP_INFO];
        let backup = "/files/app_info.xml/original";
        for (place, value, cause) in [
            ("/version", json!(2), "format 2"),
            ("/app", json!(null), "`app`"),
            ("/app", json!("unlisted"), "`app`"),
            ("/apps", json!([]), "`app`"),
            ("/programs", json!([]), "no `programs`"),
            ("/programs/0", json!("app_info.xml.bak"), "the program"),
            (
                "/programs/0",
                json!("pulsefold_/../a_a5c8eeb6"),
                "the program",
            ),
            ("/plan_classes", json!([]), "no `plan_classes`"),
            ("/files", json!({}), "`files`"),
            (
                "/files",
                json!({APP_INFO: file, "../private": file}),
                "`files`",
            ),
            (backup, json!("app_config.xml.bak"), "the backup"),
            (
                backup,
                json!("app_info.xml.bak/../../private"),
                "the backup",
            ),
            (backup, json!("app_info.xml"), "the backup"),
            ("/files/app_info.xml/written", json!("abc"), "the hash"),
        ] {
            let mut record = good();
            *record.pointer_mut(place).unwrap() = value;
            let error = Record::parse(record.to_string().as_bytes()).unwrap_err();
            assert!(error.to_string().contains(cause), "{place}: {error}");
        }
        for app in ["", " a", "a</name>", "a\nb", "\u{13c}"] {
            let mut record = good();
            (record["app"], record["apps"]) = (json!(app), json!([app]));
            assert!(
                Record::parse(record.to_string().as_bytes()).is_err(),
                "{app:?}"
            );
        }
    }
}
