//! Memory on a device.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::api::{self, Handle};
use crate::context::Context;
use crate::fault::Fault;
use crate::watch::InDriver;

/// Device memory, counted in 32-bit words. Work that is already queued keeps it alive.
pub struct Buffer {
    context: Arc<Context>,
    pub(crate) handle: Handle,
    /// A number that identifies this buffer. Unlike the handle, it is never reused for another.
    pub(crate) serial: u64,
    words: usize,
}

impl Buffer {
    pub(crate) fn new(context: &Arc<Context>, words: usize, flags: u64) -> Result<Buffer, Fault> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let bytes = words.max(1).saturating_mul(4);
        context.could_hold(&[words])?;
        let _inside = InDriver::quick();
        // SAFETY: the context is alive, and no host memory is given.
        let made = api::create("clCreateBuffer", |code| unsafe {
            (context.api.clCreateBuffer)(context.handle, flags, bytes, null_mut(), code)
        });
        // Any failure counts as a lack of memory. Drivers differ in the code that they give for
        // that, and a lost device shows itself at the next call anyway.
        let handle = made.map_err(|failed| Fault::OutOfMemory(failed.to_string()))?;
        context.memory_used.fetch_add(4 * words as u64, Relaxed);
        let serial = SERIAL.fetch_add(1, Relaxed);
        Ok(Buffer {
            context: Arc::clone(context),
            handle,
            serial,
            words,
        })
    }

    /// Its length in 32-bit words.
    pub fn words(&self) -> usize {
        self.words
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.context
            .memory_used
            .fetch_sub(4 * self.words as u64, Relaxed);
        self.context
            .release(self.context.api.clReleaseMemObject, self.handle);
    }
}
