//! The folder that volunteers download from.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::project::{CONFIG, Project, remove};

/// The project's download folder, whose files are spread over numbered folders.
pub struct Downloads {
    pub folder: PathBuf,
    /// The number of those folders. With 0, the files lie in the download folder itself.
    fanout: u32,
}

impl Downloads {
    /// The folder that `config.xml` names.
    pub fn of(project: &Project) -> Result<Downloads> {
        let name = project.setting("download_dir");
        let folder = project.path(&name);
        ensure!(
            !name.is_empty() && folder.is_dir(),
            "<download_dir> in {CONFIG} is not a folder: {name:?}"
        );
        let fanout = match project.setting("uldl_dir_fanout").as_str() {
            "" => 0,
            text => (text.parse().ok())
                .with_context(|| format!("<uldl_dir_fanout> in {CONFIG} is not a number"))?,
        };
        Ok(Downloads { folder, fanout })
    }

    /// Where BOINC's tools look for the file `name`: hexadecimal digits 1 to 7 of the name's MD5
    /// choose its folder.
    fn path(&self, name: &str) -> PathBuf {
        let [a, b, c, d, ..] = md5::compute(name).0;
        match (u32::from_be_bytes([a, b, c, d]) & 0x0fff_ffff).checked_rem(self.fanout) {
            Some(number) => self.folder.join(format!("{number:x}")).join(name),
            None => self.folder.join(name),
        }
    }

    /// Offers `source` for download as `name`. That takes a hard link where it can, and replaces
    /// whatever an interrupted run left under the name.
    pub fn stage(&self, source: &Path, name: &str) -> Result<()> {
        let target = self.path(name);
        let attempt = || -> Result<()> {
            // `create_work` keeps the checksum in this file, and fails if it is cut short.
            remove(&target.with_added_extension("md5"))?;
            let original = source.metadata()?;
            let is_whole = |staged: fs::Metadata| {
                staged.len() == original.len() && staged.mtime() >= original.mtime()
            };
            if target.metadata().is_ok_and(is_whole) {
                return Ok(());
            }
            if let Some(folder) = target.parent().filter(|folder| !folder.exists()) {
                fs::create_dir_all(folder)?;
                open_to_all(folder, 0o555)?;
            }
            let draft = target.with_added_extension("part");
            remove(&draft)?;
            if fs::hard_link(source, &draft).is_err() || open_to_all(&draft, 0o444).is_err() {
                remove(&draft)?;
                let copied = fs::copy(source, &draft).and_then(|_| File::open(&draft)?.sync_all());
                copied.inspect_err(|_| drop(fs::remove_file(&draft)))?;
                open_to_all(&draft, 0o444)?;
            }
            Ok(fs::rename(&draft, &target)?)
        };
        attempt().with_context(|| {
            let (source, target) = (source.display(), target.display());
            format!("cannot stage {source} as {target}")
        })
    }

    /// Removes the file `name`, with its checksum and any draft.
    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.path(name);
        remove(&path.with_added_extension("md5"))?;
        remove(&path.with_added_extension("part"))?;
        remove(&path)
    }
}

/// Adds the permissions in `bits`, since the web server runs as another user.
fn open_to_all(path: &Path, bits: u32) -> std::io::Result<()> {
    match path.metadata()?.mode() {
        mode if mode & bits == bits => Ok(()),
        mode => fs::set_permissions(path, Permissions::from_mode(mode | bits)),
    }
}
