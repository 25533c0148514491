//! The memory that a task shares with its graphics application, which draws the screen saver and
//! BOINC Manager's "Show graphics".

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::sys::Segment;
use crate::{Error, InitData, Task};

/// Bytes that a task and its graphics application both see. It has the name that the C++ library
/// gives it, so either program may be written with that.
///
/// Nothing keeps a reader from seeing half of a write; the two programs must agree on that.
pub struct GraphicsMemory(Segment);

impl Task {
    /// Makes `len` bytes of shared memory under `name`, which is usually the application's. They
    /// start as zeros, unless an earlier run of the task left others.
    ///
    /// # Errors
    /// [`Error::Name`] unless the name is letters, digits, `_`, `-` and `.`; [`Error::System`].
    pub fn graphics_memory(&self, name: &str, len: usize) -> Result<GraphicsMemory, Error> {
        let name = full_name(name, self.init_data().slot)?;
        (Segment::create_named(self.slot(), &name, len).map(GraphicsMemory))
            .map_err(Error::system("make the memory for graphics"))
    }
}

impl GraphicsMemory {
    /// Opens the first `len` bytes of a task's memory. The client starts a graphics application in
    /// the task's slot, so `slot` is `"."` there.
    ///
    /// # Errors
    /// [`Error::System`] until the task has made that much, so try again for each frame.
    pub fn attach(slot: impl AsRef<Path>, name: &str, len: usize) -> Result<GraphicsMemory, Error> {
        let name = full_name(name, InitData::read(&slot).map_or(0, |init| init.slot))?;
        (Segment::open_named(slot.as_ref(), &name, len).map(GraphicsMemory))
            .map_err(Error::system("attach to the memory for graphics"))
    }

    /// The memory itself.
    pub fn bytes(&self) -> &[AtomicU8] {
        self.0.bytes()
    }

    /// Copies `bytes` in at `offset`.
    ///
    /// # Panics
    /// If they do not fit.
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        for (cell, byte) in self.bytes()[offset..][..bytes.len()].iter().zip(bytes) {
            cell.store(*byte, Ordering::Release);
        }
    }

    /// Fills `bytes` from `offset` on.
    ///
    /// # Panics
    /// If the memory ends first.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        for (cell, byte) in self.bytes()[offset..][..bytes.len()].iter().zip(bytes) {
            *byte = cell.load(Ordering::Acquire);
        }
    }
}

impl fmt::Debug for GraphicsMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GraphicsMemory({} bytes)", self.bytes().len())
    }
}

fn full_name(name: &str, slot: u32) -> Result<String, Error> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    match !name.is_empty() && name.chars().all(is_plain) {
        true => Ok(format!("boinc_{name}_{slot}")),
        false => Err(Error::Name(name.to_owned())),
    }
}
