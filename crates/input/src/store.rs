//! Stretches of bytes, in a file or in memory, that threads read side by side.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use pulsefold_core::job::Hash;

/// Bytes that are read at a time, to stay in a core's cache. Part of the definition of a hash.
pub const PIECE: usize = 1 << 17;

/// Where some samples start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    /// Unlike a `PathBuf`, an `OsString` can be sent to a worker whatever bytes it holds.
    File { path: OsString, offset: u64 },
    #[serde(skip)]
    Memory(Arc<[u8]>),
}

impl Place {
    pub fn in_file(path: &Path, offset: u64) -> Place {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Place::File {
            path: path.into(),
            offset,
        }
    }

    pub fn open(&self) -> Result<Store> {
        Ok(match self {
            Place::Memory(bytes) => Store::Memory(bytes.clone()),
            Place::File { path, offset } => {
                let path = PathBuf::from(path);
                let file =
                    File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
                Store::File {
                    file,
                    path,
                    offset: *offset,
                }
            }
        })
    }
}

/// An open [`Place`].
pub enum Store {
    File {
        file: File,
        path: PathBuf,
        offset: u64,
    },
    Memory(Arc<[u8]>),
}

impl Store {
    pub fn read(&self, at: u64, out: &mut [u8]) -> Result<()> {
        match self {
            Store::File { file, path, offset } => {
                let whole = fill_at(file, offset + at, out)
                    .with_context(|| format!("cannot read {}", path.display()))?;
                ensure!(
                    whole,
                    "{} is cut short, or changed while it was being read",
                    path.display()
                );
            }
            Store::Memory(bytes) => {
                let stored = bytes.get(at as usize..at as usize + out.len());
                out.copy_from_slice(stored.context("a read reaches past the samples")?);
            }
        }
        Ok(())
    }

    /// Hashes the first `length` bytes, and shows each piece to `look` on the way.
    /// The hash is BLAKE3 of the pieces' BLAKE3 hashes, so that threads can share the work.
    pub fn survey<T: Send>(
        &self,
        length: u64,
        look: impl Fn(&[u8]) -> T + Sync,
    ) -> Result<(Hash, Vec<T>)> {
        let pieces: Vec<(Hash, T)> = (0..length.div_ceil(PIECE as u64) as usize)
            .into_par_iter()
            .with_min_len(4)
            .map_init(
                || vec![0; PIECE],
                |buffer, index| {
                    let at = index as u64 * PIECE as u64;
                    let piece = &mut buffer[..(length - at).min(PIECE as u64) as usize];
                    self.read(at, piece)?;
                    Ok((blake3::hash(piece).into(), look(piece)))
                },
            )
            .collect::<Result<_>>()?;
        let (hashes, seen): (Vec<Hash>, Vec<T>) = pieces.into_iter().unzip();
        Ok((blake3::hash(hashes.as_flattened()).into(), seen))
    }

    pub fn hash(&self, length: u64) -> Result<Hash> {
        Ok(self.survey(length, |_| ())?.0)
    }
}

/// Fills `out` from byte `at` of `file`. False if the file ends first.
fn fill_at(file: &File, mut at: u64, mut out: &mut [u8]) -> io::Result<bool> {
    while !out.is_empty() {
        #[cfg(unix)]
        let read = std::os::unix::fs::FileExt::read_at(file, out, at);
        #[cfg(windows)]
        let read = std::os::windows::fs::FileExt::seek_read(file, out, at);
        match read {
            Ok(0) => return Ok(false),
            Ok(length) => (at, out) = (at + length as u64, &mut out[length..]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(true)
}

/// Writes `bytes` from byte `at` of `file`, which no other thread is writing.
pub fn write_at(mut file: &File, at: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(at))?;
    file.write_all(bytes)
}
