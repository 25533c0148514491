//! Finding the observations among files and folders.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// What is searched in a folder. A PRESTO series is named by its `.inf`.
const EXTENSIONS: [&str; 5] = ["fil", "fits", "sf", "tim", "inf"];

/// The help of a command's argument that [`find`] reads.
pub const HELP: &str =
    "Observations, or folders with .fil, .fits, .sf, .tim or .inf files under them";

/// The files of each observation in `paths`, as absolute paths in the order of their names.
///
/// Each file that is named, or lies anywhere under a named folder, is an observation. With
/// `as_one`, each named folder is one instead, and the named files together are another.
pub fn find(paths: &[PathBuf], as_one: bool) -> Result<Vec<Vec<PathBuf>>> {
    let (mut groups, mut loose) = (Vec::new(), Vec::new());
    for path in paths {
        let path = absolute(path).with_context(|| format!("cannot find {}", path.display()))?;
        if !path.is_dir() {
            loose.push(path);
            continue;
        }
        let mut files = Vec::new();
        list(&path, &mut files).with_context(|| format!("cannot list {}", path.display()))?;
        ensure!(
            !files.is_empty(),
            "{} holds no file that ends in .{}",
            path.display(),
            EXTENSIONS.join(", .")
        );
        groups.push(files);
    }
    groups.extend((!loose.is_empty()).then_some(loose));
    if !as_one {
        groups = (groups.into_iter().flatten())
            .map(|file| vec![file])
            .collect();
    }
    for files in &mut groups {
        files.sort();
        files.dedup();
    }
    Ok(groups)
}

/// One spelling for every way to name a file. A link to a file is kept, since PRESTO's other file
/// lies beside the link.
fn absolute(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), path.is_dir()) else {
        return path.canonicalize();
    };
    let file = folder.canonicalize()?.join(name);
    let header = file.with_extension("inf");
    let is_series = file.extension().is_some_and(|end| end == "dat") && header.exists();
    Ok(if is_series { header } else { file })
}

/// Adds the observations' files under `folder`. Hidden ones and links to folders are left out.
fn list(folder: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    let mut entries: Vec<_> = fs::read_dir(folder)?.collect::<Result<_, _>>()?;
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        } else if entry.file_type()?.is_dir() {
            list(&path, files)?;
        } else if path.is_dir() {
            log::warn!(
                "{} is a link to a folder, and is left out unless you name it",
                path.display()
            );
        } else if EXTENSIONS
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
        {
            files.push(path);
        }
    }
    Ok(())
}
