//! What is kept between runs: compiled kernels, and a profile of each device.
//!
//! Every file holds a version mark, a checksum of its name and contents, and the contents. A file
//! is replaced by renaming, so tasks can share the folder without locks. No failure here is an
//! error, since a missing entry only costs the time to make it again.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const MARK: &[u8] = b"pulsefold cache 1\n";
const KERNELS: Section = Section {
    folder: "kernels",
    most_bytes: 64 << 20,
    most_files: 512,
};
const PROFILES: Section = Section {
    folder: "profiles",
    most_bytes: 4 << 20,
    most_files: 1024,
};

/// Where the cache lives: `PULSEFOLD_CACHE_DIR`, else the BOINC project's directory, else the
/// user's cache folder.
pub fn cache_dir(project_dir: Option<&Path>) -> Option<PathBuf> {
    let variable = |name| {
        std::env::var_os(name)
            .filter(|v| !v.is_empty())
            .map(PathBuf::from)
    };
    let user = || {
        if cfg!(windows) {
            variable("LOCALAPPDATA")
        } else if cfg!(target_os = "macos") {
            Some(variable("HOME")?.join("Library/Caches"))
        } else {
            variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))
        }
    };
    variable("PULSEFOLD_CACHE_DIR")
        .or_else(|| Some(project_dir?.join("pulsefold_cache")))
        .or_else(|| Some(user()?.join("pulsefold")))
}

/// A file name that is a hash of `parts`. Each part's length is hashed too, so different lists give
/// different names.
pub(crate) fn name_for(parts: &[&str]) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher
            .update(&(part.len() as u64).to_le_bytes())
            .update(part.as_bytes());
    }
    hasher.finalize().to_hex()[..32].to_owned()
}

/// A subfolder of the cache, and the limits on its size.
#[derive(Clone, Copy, Debug)]
struct Section {
    folder: &'static str,
    most_bytes: u64,
    most_files: usize,
}

/// A folder of checksummed files, of bounded size.
#[derive(Clone, Debug)]
pub(crate) struct Store {
    folder: Option<PathBuf>,
    section: Section,
}

/// What a look-up found.
#[derive(Debug, PartialEq)]
pub(crate) enum Entry {
    Missing,
    Damaged,
    Whole(Vec<u8>),
}

impl Store {
    /// The store of compiled kernels. Without a `cache_dir` it keeps nothing.
    pub fn kernels(cache_dir: Option<&Path>) -> Store {
        Store::new(cache_dir, KERNELS)
    }

    /// The store of the devices' profiles. Without a `cache_dir` it keeps nothing.
    pub fn profiles(cache_dir: Option<&Path>) -> Store {
        Store::new(cache_dir, PROFILES)
    }

    fn new(cache_dir: Option<&Path>, section: Section) -> Store {
        Store {
            folder: cache_dir.map(|dir| dir.join(section.folder)),
            section,
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.folder.is_some()
    }

    /// Reads an entry and marks it as just used.
    pub fn get(&self, name: &str) -> Entry {
        let Some(path) = self.folder.as_ref().map(|folder| folder.join(name)) else {
            return Entry::Missing;
        };
        let Ok(file) = File::open(&path) else {
            return Entry::Missing;
        };
        let mut bytes = Vec::new();
        let read = file.take(self.section.most_bytes).read_to_end(&mut bytes);
        match bytes.strip_prefix(MARK).and_then(<[u8]>::split_first_chunk) {
            Some((sum, contents)) if read.is_ok() && *sum == checksum(name, contents) => {
                // The time of last use decides what goes when the folder is full.
                let file = File::options().write(true).open(&path);
                let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
                Entry::Whole(contents.to_vec())
            }
            _ => Entry::Damaged,
        }
    }

    /// Writes an entry if it can, and then trims the folder to its limits.
    pub fn put(&self, name: &str, contents: &[u8]) {
        let Some(folder) = &self.folder else { return };
        // The file is not synced to disk. The checksum catches what a power cut leaves, and a
        // starting task should not wait for the disk.
        let attempt = || -> std::io::Result<()> {
            fs::create_dir_all(folder)?;
            let mut builder = tempfile::Builder::new();
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
            let mut file = builder.prefix(".new").tempfile_in(folder)?;
            let bytes = [MARK, &checksum(name, contents), contents].concat();
            std::io::Write::write_all(&mut file, &bytes)?;
            file.persist(folder.join(name))?;
            Ok(())
        };
        if let Err(error) = attempt() {
            log::debug!("cannot write to the cache in {}: {error}", folder.display());
        }
        self.trim(folder);
    }

    pub fn remove(&self, name: &str) {
        if let Some(folder) = &self.folder {
            let _ = fs::remove_file(folder.join(name));
        }
    }

    /// Removes the least recently used entries beyond the limits, and the temporary files of
    /// writers that were killed. The user may have named any folder, so files with other names are
    /// left alone.
    fn trim(&self, folder: &Path) {
        let mut entries = Vec::new();
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else {
                continue;
            };
            let used = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
            let name = entry.file_name().to_string_lossy().into_owned();
            let abandoned = used
                .elapsed()
                .is_ok_and(|age| age > Duration::from_secs(3600));
            if name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                entries.push((used, metadata.len(), entry.path()));
            } else if name.len() == 10 && name.starts_with(".new") && abandoned {
                let _ = fs::remove_file(entry.path());
            }
        }
        entries.sort_unstable();
        let mut total = 0;
        for (count, (_, bytes, path)) in entries.iter().rev().enumerate() {
            if count >= self.section.most_files || total + bytes > self.section.most_bytes {
                let _ = fs::remove_file(path);
            } else {
                total += bytes;
            }
        }
    }
}

fn checksum(name: &str, contents: &[u8]) -> [u8; 32] {
    *blake3::Hasher::new()
        .update(name.as_bytes())
        .update(contents)
        .finalize()
        .as_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cut_and_every_changed_byte_is_noticed() {
        let dir = tempfile::tempdir().unwrap();
        let (store, name) = (Store::kernels(Some(dir.path())), name_for(&["a"]));
        assert_eq!(store.get(&name), Entry::Missing);
        store.put(&name, b"binary");
        assert_eq!(store.get(&name), Entry::Whole(b"binary".to_vec()));
        let path = dir.path().join("kernels").join(&name);
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for bytes in [&whole[..at], &changed] {
                fs::write(&path, bytes).unwrap();
                assert_eq!(store.get(&name), Entry::Damaged);
            }
        }
        let other = name_for(&["", "a"]);
        fs::write(path.with_file_name(&other), whole).unwrap();
        assert_eq!(store.get(&other), Entry::Damaged);
    }

    #[test]
    fn the_least_used_entries_go_and_foreign_files_stay() {
        let dir = tempfile::tempdir().unwrap();
        let section = Section {
            folder: "",
            most_bytes: 3500,
            most_files: 10,
        };
        let store = Store::new(Some(dir.path()), section);
        fs::write(dir.path().join("thesis.tex"), [0; 9000]).unwrap();
        let names = ["a", "b", "c", "d"].map(|part| name_for(&[part]));
        for (age, name) in names[..3].iter().enumerate() {
            store.put(name, &[7; 1000]);
            let file = File::options()
                .write(true)
                .open(dir.path().join(name))
                .unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(age as u64))
                .unwrap();
        }
        store.get(&names[0]);
        store.put(&names[3], &[7; 1000]);
        let kept = names
            .each_ref()
            .map(|name| store.get(name) != Entry::Missing);
        assert_eq!(kept, [true, false, true, true]);
        assert!(dir.path().join("thesis.tex").exists());
    }

    #[test]
    fn readers_see_only_whole_entries_while_others_write() {
        let dir = tempfile::tempdir().unwrap();
        let (store, name) = (Store::kernels(Some(dir.path())), name_for(&["a"]));
        std::thread::scope(|scope| {
            for writer in 1..5 {
                let (store, name) = (&store, &name);
                scope.spawn(move || {
                    for _ in 0..30 {
                        store.put(name, &vec![writer; 9000 * usize::from(writer)]);
                        assert_ne!(store.get(name), Entry::Damaged);
                    }
                });
            }
        });
    }
}
