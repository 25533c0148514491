//! Stored samples, in a file or in memory, which several threads can read at once.
//!
//! Every read of a file is followed by a look at its [`Stamp`], so no sample of a file that has
//! changed is ever used.

use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::Hash;
use pulsefold_support::cancel::CancelFlag;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::stamp::{KnownStamp, Stamp, changed};

/// The number of bytes that are read at a time, chosen to fit a core's cache. The hashes in a work
/// unit are defined over pieces of this size, so it must never change.
pub const PIECE: usize = 1 << 17;

/// Where some samples start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    /// A position in a file. The path is an `OsString` because, unlike a `PathBuf`, that can be
    /// serialised for a worker even if it is not UTF-8.
    File {
        path: OsString,
        offset: u64,
        stamp: KnownStamp,
        /// The size of a sample if they are big-endian. Reading makes them little-endian.
        swapped: Option<usize>,
    },
    /// Samples in this process, which cannot be sent to a worker.
    #[serde(skip)]
    Memory(Memory),
}

/// Samples that this process holds.
#[derive(Clone)]
pub enum Memory {
    Bytes(Arc<[u8]>),
    Floats(Arc<[f32]>),
}

impl Memory {
    /// The bytes that a file of these samples would hold.
    fn bytes(&self) -> &[u8] {
        const { assert!(cfg!(target_endian = "little")) };
        match self {
            Memory::Bytes(bytes) => bytes,
            Memory::Floats(floats) => bytemuck::cast_slice(floats),
        }
    }
}

impl PartialEq for Memory {
    fn eq(&self, other: &Memory) -> bool {
        self.bytes() == other.bytes()
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "[{} bytes]", self.bytes().len())
    }
}

impl Place {
    /// Byte `offset` of a file as it is now. The path is made absolute, so that it holds in any
    /// working folder.
    pub fn in_file(path: &Path, offset: u64) -> Place {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Place::File {
            stamp: Stamp::of(&path).unwrap_or_default().into(),
            path: path.into(),
            offset,
            swapped: None,
        }
    }

    /// The same place in a file whose samples are big-endian and have `size` bytes. It must be read
    /// in whole samples.
    pub fn big_endian(mut self, size: usize) -> Place {
        if let Place::File { swapped, .. } = &mut self {
            *swapped = Some(size);
        }
        self
    }

    /// The file that holds the samples, unless they are in memory.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Place::File { path, .. } => Some(Path::new(path)),
            Place::Memory(_) => None,
        }
    }

    /// Fails if the file has been written to or replaced. One that has only gone is no error.
    pub fn check_not_rewritten(&self) -> Result<()> {
        if let Place::File { path, stamp, .. } = self
            && Stamp::of(path.as_ref()).is_some_and(|now| now.is_rewritten_since(stamp.get()))
        {
            return Err(changed(path.as_ref()));
        }
        Ok(())
    }

    /// Opens the samples for reading. A read fails if their file has been written to.
    pub fn open(&self) -> Result<Store> {
        self.open_as(None)
    }

    /// Opens samples whose size in bytes and hash may be known. If they are, a read fails only if
    /// the samples themselves have changed, and not if the file was just touched or copied anew.
    pub fn open_as(&self, extent: Option<(u64, Hash)>) -> Result<Store> {
        Ok(match self {
            Place::Memory(memory) => Store::Memory(memory.clone()),
            Place::File {
                path,
                offset,
                stamp,
                swapped,
            } => {
                let path = PathBuf::from(path);
                let file =
                    File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
                Store::File(OpenFile {
                    file,
                    path,
                    offset: *offset,
                    stamp: stamp.clone(),
                    swapped: *swapped,
                    extent,
                })
            }
        })
    }
}

/// An open [`Place`].
pub enum Store {
    File(OpenFile),
    Memory(Memory),
}

/// The file of an open [`Place`].
pub struct OpenFile {
    file: File,
    path: PathBuf,
    offset: u64,
    stamp: KnownStamp,
    swapped: Option<usize>,
    /// The size and the hash of the samples, if they are known.
    extent: Option<(u64, Hash)>,
}

impl OpenFile {
    fn read(&self, at: u64, out: &mut [u8]) -> Result<()> {
        let mut before = self.stamp.get();
        loop {
            self.fill(at, out)?;
            let after = self.stamp_now()?;
            if after == before {
                return Ok(());
            }
            self.check_samples(after)?;
            before = after;
        }
    }

    fn unreadable(&self) -> String {
        format!("cannot read {}", self.path.display())
    }

    fn stamp_now(&self) -> Result<Stamp> {
        let metadata = self.file.metadata().with_context(|| self.unreadable())?;
        Ok(Stamp::new(&metadata))
    }

    fn fill(&self, at: u64, out: &mut [u8]) -> Result<()> {
        ensure!(
            fill_at(&self.file, self.offset + at, out).with_context(|| self.unreadable())?,
            "{} is cut short, or changed while it was being read",
            self.path.display()
        );
        if let Some(size) = self.swapped {
            debug_assert!(at.is_multiple_of(size as u64) && out.len().is_multiple_of(size));
            out.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        Ok(())
    }

    /// Checks that the file, which has the new stamp `now`, still holds the same samples.
    fn check_samples(&self, now: Stamp) -> Result<()> {
        let Some((length, hash)) = self.extent else {
            // A new permission or a new link changes no sample.
            ensure!(
                !now.is_rewritten_since(self.stamp.get()),
                changed(&self.path)
            );
            return Ok(());
        };
        // Other readers wait for this one's answer. It must therefore not use rayon, which might
        // start another read on this thread.
        let mut known = self.stamp.lock();
        if *known != now {
            let (mut hasher, mut buffer) = (PieceHasher::default(), vec![0; PIECE]);
            for at in (0..length).step_by(PIECE) {
                let piece = &mut buffer[..(length - at).min(PIECE as u64) as usize];
                self.fill(at, piece)?;
                hasher.add(piece);
            }
            ensure!(hasher.finish() == hash, changed(&self.path));
            *known = now;
        }
        Ok(())
    }
}

/// Makes the hash of [`Store::survey`] on one thread, from the pieces in order.
#[derive(Default)]
pub struct PieceHasher(blake3::Hasher);

impl PieceHasher {
    /// Adds the next piece. Only the last may be shorter than [`PIECE`].
    pub fn add(&mut self, piece: &[u8]) {
        self.0.update(blake3::hash(piece).as_bytes());
    }

    pub fn finish(self) -> Hash {
        self.0.finalize().into()
    }
}

impl Store {
    /// Fills `out` with the bytes that start `at` bytes into the samples.
    pub fn read(&self, at: u64, out: &mut [u8]) -> Result<()> {
        match self {
            Store::File(file) => file.read(at, out)?,
            Store::Memory(memory) => {
                let stored = memory.bytes().get(at as usize..at as usize + out.len());
                out.copy_from_slice(stored.context("a read reaches past the samples")?);
            }
        }
        Ok(())
    }

    /// Hashes the first `length` bytes, and also returns what `look` makes of each piece, in order.
    /// The hash is the BLAKE3 hash of the pieces' BLAKE3 hashes, so that threads can share the
    /// work.
    pub fn survey<T: Send>(
        &self,
        length: u64,
        cancel: &CancelFlag,
        look: impl Fn(&[u8]) -> T + Sync,
    ) -> Result<(Hash, Vec<T>)> {
        let pieces: Vec<(Hash, T)> = (0..length.div_ceil(PIECE as u64) as usize)
            .into_par_iter()
            .with_min_len(4)
            .map_init(
                || vec![0; PIECE],
                |buffer, index| {
                    cancel.check()?;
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

    /// The hash of the first `length` bytes, as [`Store::survey`] defines it.
    pub fn hash(&self, length: u64, cancel: &CancelFlag) -> Result<Hash> {
        Ok(self.survey(length, cancel, |_| ())?.0)
    }
}

/// Reads up to `limit` bytes of a file, from byte `offset` on.
pub fn peek(path: &Path, offset: u64, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit);
    let mut file = File::open(path).context("cannot read the file")?;
    file.seek(SeekFrom::Start(offset))?;
    file.take(limit as u64)
        .read_to_end(&mut bytes)
        .context("cannot read the file")?;
    Ok(bytes)
}

/// Fills `out` from byte `at` of `file`. Returns false if the file ends first.
pub fn fill_at(file: &File, mut at: u64, mut out: &mut [u8]) -> io::Result<bool> {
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

/// Writes `bytes` from byte `at` of `file`. Other threads may be writing elsewhere in it.
pub fn write_at(file: &File, at: u64, bytes: &[u8]) -> io::Result<()> {
    /// A place in a file that is not the file's own cursor, which threads share.
    struct At<'a>(&'a File, u64);
    impl Write for At<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            #[cfg(unix)]
            let written = std::os::unix::fs::FileExt::write_at(self.0, bytes, self.1)?;
            #[cfg(windows)]
            let written = std::os::windows::fs::FileExt::seek_write(self.0, bytes, self.1)?;
            self.1 += written as u64;
            Ok(written)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    At(file, at).write_all(bytes)
}
