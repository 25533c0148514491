//! Changes to a project's folder: listed first, then shown or made, each one whole.

use std::fmt::Write as _;
use std::fs::{self, File, Metadata};
use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use pulsefold_support::files::write_atomic_with;

/// No file that we edit is anywhere near this size.
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// Who owns a new file, and who may use it.
#[derive(Clone, Debug)]
pub enum Access {
    /// The folder's owner; anyone may read it.
    Text,
    /// The folder's owner; anyone may run it.
    Program,
    /// As this other file has them.
    Like(String),
}

impl Access {
    /// The file or folder whose owner a new file gets.
    #[cfg_attr(
        windows,
        expect(dead_code, reason = "there a file inherits its access list")
    )]
    fn model(&self, folder: &Path) -> PathBuf {
        match self {
            Access::Like(name) => folder.join(name),
            Access::Text | Access::Program => folder.to_owned(),
        }
    }
}

enum Change {
    Write {
        bytes: Vec<u8>,
        access: Access,
        purpose: Purpose,
    },
    Remove,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Create,
    Update,
    BackUp,
}

pub struct Changes {
    folder: PathBuf,
    list: Vec<(String, Change)>,
}

impl Changes {
    pub fn new(folder: &Path) -> Changes {
        Changes {
            folder: folder.to_owned(),
            list: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn exists(&self, name: &str) -> bool {
        self.folder.join(name).symlink_metadata().is_ok()
    }

    /// A small file as it is now, or nothing if there is none.
    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.read_up_to(name, MAX_TEXT_BYTES)
    }

    /// A small file as it will be after the changes.
    pub fn will_hold(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match self.list.iter().rfind(|(listed, _)| listed == name) {
            Some((_, Change::Write { bytes, .. })) => Ok(Some(bytes.clone())),
            Some((_, Change::Remove)) => Ok(None),
            None => self.read(name),
        }
    }

    fn read_up_to(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let path = self.folder.join(name);
        let attempt = || {
            let entry = match path.symlink_metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                other => other?,
            };
            let file = path.metadata()?;
            ensure!(file.is_file(), "it is not a plain file");
            ensure!(file.len() <= limit, "it is larger than {} MiB", limit >> 20);
            ensure!(
                may_follow(&entry, &file),
                "it is a link to a file of another user"
            );
            Ok(Some(fs::read(&path)?))
        };
        attempt().with_context(|| format!("cannot read {}", path.display()))
    }

    /// Makes `name` hold `bytes`, unless it does and the client can use it.
    pub fn write(&mut self, name: &str, bytes: Vec<u8>, access: Access) -> Result<()> {
        let old = self.read_up_to(name, MAX_TEXT_BYTES.max(2 * bytes.len() as u64))?;
        if old.as_ref() != Some(&bytes) || !is_usable(&self.folder, name, &access) {
            let purpose = if old.is_some() {
                Purpose::Update
            } else {
                Purpose::Create
            };
            self.list.push((
                name.into(),
                Change::Write {
                    bytes,
                    access,
                    purpose,
                },
            ));
        }
        Ok(())
    }

    /// Keeps `bytes`, which `name` holds, under a name that is free, and returns that name.
    pub fn back_up(&mut self, name: &str, bytes: &[u8]) -> String {
        let mut backup = format!("{name}.bak");
        for number in 2.. {
            if !self.exists(&backup) {
                break;
            }
            backup = format!("{name}.bak{number}");
        }
        let (bytes, access) = (bytes.to_vec(), Access::Like(name.into()));
        self.list.push((
            backup.clone(),
            Change::Write {
                bytes,
                access,
                purpose: Purpose::BackUp,
            },
        ));
        backup
    }

    pub fn remove(&mut self, name: &str) {
        if self.exists(name) {
            self.list.push((name.into(), Change::Remove));
        }
    }

    /// A line for each change; with `detail`, the changed lines of each XML file too.
    pub fn describe(&self, detail: bool) -> Result<String> {
        let mut text = String::new();
        for (name, change) in &self.list {
            let (verb, new) = match change {
                Change::Write {
                    purpose: Purpose::BackUp,
                    ..
                } => ("back up", None),
                Change::Write {
                    purpose: Purpose::Create,
                    bytes,
                    ..
                } => ("create", Some(bytes)),
                Change::Write {
                    purpose: Purpose::Update,
                    bytes,
                    ..
                } => ("update", Some(bytes)),
                Change::Remove => ("remove", None),
            };
            writeln!(text, "  {verb:<8} {name}")?;
            if let Some(new) = new.filter(|_| detail && name.ends_with(".xml")) {
                let old = self.read(name)?.unwrap_or_default();
                let [old, new] = [&old, new].map(|bytes| {
                    let unprintable =
                        |letter: char| letter.is_control() && !"\n\t".contains(letter);
                    String::from_utf8_lossy(bytes).replace(unprintable, "")
                });
                write!(
                    text,
                    "{}",
                    similar::TextDiff::from_lines(&old, &new).unified_diff()
                )?;
            }
        }
        Ok(text)
    }

    /// Makes the changes in the order in which they were listed.
    pub fn apply(&self) -> Result<()> {
        for (name, change) in &self.list {
            let path = self.folder.join(name);
            match change {
                Change::Write { bytes, access, .. } => write_atomic_with(&path, |out| {
                    grant(out.get_ref(), &self.folder, access)?;
                    Ok(out.write_all(bytes)?)
                })?,
                Change::Remove => {
                    fs::remove_file(&path)
                        .with_context(|| format!("cannot remove {}", path.display()))?;
                }
            }
        }
        Ok(())
    }
}

/// Root must not be led to one account's file by a link that another account made.
#[cfg(unix)]
fn may_follow(entry: &Metadata, target: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;

    entry.uid() == 0 || entry.uid() == target.uid()
}

/// The bits that `access` needs in a folder with `folder_mode`. Where the group may write the
/// folder, as on macOS, it may write the files.
#[cfg(unix)]
fn mode_for(access: &Access, folder_mode: u32) -> u32 {
    folder_mode & 0o020
        | if matches!(access, Access::Program) {
            0o755
        } else {
            0o644
        }
}

#[cfg(unix)]
fn is_usable(folder: &Path, name: &str, access: &Access) -> bool {
    use std::os::unix::fs::MetadataExt;

    let (Ok(folder), Ok(file)) = (folder.metadata(), folder.join(name).metadata()) else {
        return false;
    };
    let needed = mode_for(access, 0)
        & if file.uid() == folder.uid() {
            0o500
        } else {
            0o005
        };
    file.mode() & needed == needed
}

#[cfg(unix)]
fn grant(file: &File, folder: &Path, access: &Access) -> std::io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let model = access.model(folder).metadata()?;
    let mode = match access {
        Access::Like(_) => model.mode() & 0o777,
        _ => mode_for(access, model.mode()),
    };
    // Only root may give a file away. For anyone else, the modes let the client use it.
    if fchown(file, Some(model.uid()), Some(model.gid())).is_err() {
        let _ = fchown(file, None, Some(model.gid()));
    }
    file.set_permissions(fs::Permissions::from_mode(mode))
}

#[cfg(windows)]
fn may_follow(_entry: &Metadata, _target: &Metadata) -> bool {
    true
}

#[cfg(windows)]
fn is_usable(_folder: &Path, _name: &str, _access: &Access) -> bool {
    true
}

/// A new file inherits the folder's access list, which BOINC's installer set up for its accounts.
#[cfg(windows)]
fn grant(_file: &File, _folder: &Path, _access: &Access) -> std::io::Result<()> {
    Ok(())
}
