//! The OpenCL drivers that are installed, found as a loader finds them but without loading any.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::problem::Problem;

/// A driver that the system lists.
#[derive(Debug, PartialEq)]
pub struct Listing {
    /// The file, variable or registry key that lists it.
    pub source: String,
    /// Its library, or `None` if the file names none.
    pub library: Option<OsString>,
    /// What is wrong with the file.
    pub problem: Option<Problem>,
    /// Its position in the folder's unsorted listing, which is the order that a loader takes.
    pub turn: usize,
}

impl Listing {
    /// Stands for all the drivers that the system's loader finds by itself.
    pub(crate) fn of_loader() -> Listing {
        Listing {
            source: "the loader".into(),
            library: None,
            problem: None,
            turn: 0,
        }
    }

    pub(crate) fn new(source: impl Into<String>, library: impl Into<OsString>) -> Listing {
        Listing {
            source: source.into(),
            library: Some(library.into()),
            problem: None,
            turn: 0,
        }
    }
}

/// Every listed driver, each library once, in an order that stays the same from run to run.
pub fn listed() -> Vec<Listing> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let extra = variable("OCL_ICD_FILENAMES").unwrap_or_default();
    let extra = std::env::split_paths(&extra).filter(|path| !path.as_os_str().is_empty());
    let mut all: Vec<_> = extra
        .map(|path| Listing::new("OCL_ICD_FILENAMES", path))
        .collect();
    #[cfg(windows)]
    all.extend(
        crate::registry::drivers()
            .into_iter()
            .map(|(key, library)| Listing::new(key, library)),
    );
    if cfg!(target_os = "macos") {
        return Vec::new();
    } else if cfg!(unix) {
        let usual = variable("OPENCL_VENDOR_PATH").unwrap_or_else(|| "/etc/OpenCL/vendors".into());
        all.extend(in_files(
            Path::new(&usual),
            variable("OCL_ICD_VENDORS").map(PathBuf::from),
        ));
    }
    let mut seen = std::collections::HashSet::new();
    let identity = |library: &OsString| {
        let path = std::fs::canonicalize(library).unwrap_or_else(|_| library.into());
        if cfg!(windows) {
            path.as_os_str().to_ascii_lowercase()
        } else {
            path.into()
        }
    };
    all.retain(|listing| {
        listing
            .library
            .as_ref()
            .is_none_or(|library| seen.insert(identity(library)))
    });
    all
}

/// The drivers that the .icd files in the `usual` folder name. `chosen` is the value of
/// `OCL_ICD_VENDORS`, which replaces them with a folder, an .icd file (by its path or its name) or
/// a library.
fn in_files(usual: &Path, chosen: Option<PathBuf>) -> Vec<Listing> {
    let is_icd = |path: &Path| path.extension().is_some_and(|extension| extension == "icd");
    let folder = match &chosen {
        None => usual,
        Some(path) if path.is_dir() => path,
        Some(path) if is_icd(path) && usual.join(path).exists() => {
            return vec![read_icd(&usual.join(path))];
        }
        Some(path) if is_icd(path) => return vec![read_icd(path)],
        Some(path) => return vec![Listing::new("OCL_ICD_VENDORS", path)],
    };
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let files = entries
        .map(|entry| entry.path())
        .filter(|path| is_icd(path));
    let mut listings: Vec<_> = files
        .zip(1..)
        .map(|(path, turn)| Listing {
            turn,
            ..read_icd(&path)
        })
        .collect();
    listings.sort_by(|a, b| a.source.cmp(&b.source));
    listings
}

/// Reads the library's name from an .icd file, however it was saved. A loader is stricter, so
/// anything but one plain line is noted as a problem.
fn read_icd(path: &Path) -> Listing {
    let source = path.display().to_string();
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| {
        std::io::Read::read_to_end(&mut std::io::Read::take(file, 1 << 14), &mut bytes)
    });
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let line = text
        .split(['\r', '\n'])
        .map(str::trim)
        .find(|line| !line.is_empty());
    let problem = match (read, line) {
        (Err(error), _) => Some(Problem::unreadable_icd(&source, &error.to_string())),
        (_, None) => Some(Problem::unreadable_icd(&source, "it is empty")),
        (_, Some(line)) => {
            let plain = bytes.strip_suffix(b"\n").unwrap_or(&bytes) == line.as_bytes();
            (!plain).then(|| Problem::untidy_icd(&source))
        }
    };
    Listing {
        source,
        library: line.map(Into::into),
        problem,
        turn: 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_icd_file_is_read_however_it_was_saved() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("a.icd");
        let cases: [(&[u8], bool); 6] = [
            (b"a.so", true),
            (b"a.so\n", true),
            (b"a.so\r\n", false),
            (b"\xEF\xBB\xBFa.so\n", false),
            (b"\n\ta.so \n\n", false),
            (b"\xFF\xFEa\0.\0s\0o\0\r\0\n\0", false),
        ];
        for (bytes, plain) in cases {
            std::fs::write(&path, bytes).unwrap();
            for chosen in [
                None,
                Some("a.icd".into()),
                Some(path.clone()),
                Some(dir.path().into()),
            ] {
                let [listing] = &in_files(dir.path(), chosen)[..] else {
                    panic!()
                };
                assert_eq!(listing.library, Some("a.so".into()));
                assert_eq!(listing.problem.is_none(), plain);
            }
        }
        std::fs::write(&path, "\n").unwrap();
        assert!(read_icd(&path).problem.unwrap().cause.contains("empty"));
    }
}
