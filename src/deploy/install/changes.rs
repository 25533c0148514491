//! Changes to a project's folder. They are listed first, and then shown or made. Each file is
//! replaced atomically.

use std::fmt::Write as _;
use std::fs::{self, File, Metadata};
use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pulsefold_support::files::write_atomic_with;
use pulsefold_support::text::decode;

/// No file that we edit is anywhere near this size.
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// Who owns a new file, and who may use it.
#[derive(Clone, Debug)]
pub enum Access {
    /// It belongs to the folder's owner, and anyone may read it.
    Text,
    /// It belongs to the folder's owner, and anyone may run it.
    Program,
    /// It gets the owner and mode of the file with this name.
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

/// Why a file is written, for the report.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Create,
    Update,
    BackUp,
}

/// A folder, and the changes to its files that have been listed so far.
pub struct Changes {
    folder: PathBuf,
    list: Vec<(String, Change)>,
}

impl Changes {
    /// No changes to `folder` yet.
    pub fn new(folder: &Path) -> Changes {
        Changes {
            folder: folder.to_owned(),
            list: Vec::new(),
        }
    }

    /// Whether there is nothing to change.
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Whether the name is taken now, even if only by a symbolic link that leads nowhere.
    pub fn exists(&self, name: &str) -> bool {
        self.folder.join(name).symlink_metadata().is_ok()
    }

    /// The contents of a small file as it is now, or `None` if there is no such file.
    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.read_up_to(name, MAX_TEXT_BYTES)
    }

    /// The contents of a small file as it will be after the changes.
    pub fn will_hold(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match self.list.iter().rfind(|(listed, _)| listed == name) {
            Some((_, Change::Write { bytes, .. })) => Ok(Some(bytes.clone())),
            Some((_, Change::Remove)) => Ok(None),
            None => self.read(name),
        }
    }

    /// Reads a file, and refuses one that is not safe to read or to replace.
    fn read_up_to(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        let path = self.folder.join(name);
        let attempt = || {
            let entry = match path.symlink_metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                other => other?,
            };
            let file = match path.metadata() {
                // Writing through such a link would let one account make root create any file.
                Err(error) if error.kind() == ErrorKind::NotFound => bail!(
                    "it is a link to a file that does not exist; create that file, or remove the \
                     link"
                ),
                other => other?,
            };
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

    /// Lists the writing of `bytes` to `name`, unless the file has them already and the client can
    /// use it.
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

    /// Lists a backup of the file `name`, which holds `bytes`, and returns the name of the backup.
    /// That name is not in use.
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

    /// Lists the removal of `name`, if it exists.
    pub fn remove(&mut self, name: &str) {
        if self.exists(name) {
            self.list.push((name.into(), Change::Remove));
        }
    }

    /// Describes each change in a line. With `detail`, adds the changed lines of each XML file.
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
                    decode(bytes).replace(unprintable, "")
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

/// Whether the folder's `entry` may be followed to its `target`. A link that one account made must
/// not lead root to the file of another.
#[cfg(unix)]
fn may_follow(entry: &Metadata, target: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;

    entry.uid() == 0 || entry.uid() == target.uid()
}

/// The mode for a new file in a folder with `folder_mode`. Where the group may write the folder, as
/// on macOS, it may write the files too.
#[cfg(unix)]
fn mode_for(access: &Access, folder_mode: u32) -> u32 {
    folder_mode & 0o020
        | if matches!(access, Access::Program) {
            0o755
        } else {
            0o644
        }
}

/// Whether the folder's owner can read the file `name`, and run it if it is a program.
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

/// Gives a new file the owner and mode that `access` asks for.
#[cfg(unix)]
fn grant(file: &File, folder: &Path, access: &Access) -> std::io::Result<()> {
    use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

    let model = access.model(folder).metadata()?;
    let mode = match access {
        Access::Like(_) => model.mode() & 0o777,
        _ => mode_for(access, model.mode()),
    };
    // Only root may change a file's owner. When that fails, the mode still lets the client use it.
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
