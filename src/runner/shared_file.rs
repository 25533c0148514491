//! An open file that several readers use at once.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Mutex, PoisonError};

/// An open file. It can still be read after its name has been removed or given to another.
pub struct SharedFile(Mutex<File>);

/// A reader of a [`SharedFile`], with a position of its own.
pub struct Cursor<'a> {
    file: &'a SharedFile,
    position: u64,
}

impl SharedFile {
    pub fn new(file: File) -> SharedFile {
        SharedFile(Mutex::new(file))
    }

    /// Reads from byte `position` on.
    pub fn read_from(&self, position: u64) -> BufReader<Cursor<'_>> {
        let file = self;
        BufReader::with_capacity(1 << 16, Cursor { file, position })
    }

    /// The file itself, while nobody reads it.
    pub fn get_mut(&mut self) -> &mut File {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Read for Cursor<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.position))?;
        let len = file.read(out)?;
        self.position += len as u64;
        Ok(len)
    }
}
