//! Copying words to and from the device.

use std::ptr::null;
use std::time::Instant;

use super::{MOST_PENDING, Pending, Queue};
use crate::api::{self, Handle};
use crate::buffer::Buffer;
use crate::fault::Fault;
use crate::staging::Staging;
use crate::watch::InDriver;

/// Longer reads go in parts of this many words, which bounds the staging memory.
const PART: usize = 1 << 22;
/// Extra words of staging memory, so that small transfers can queue up behind a large one.
const SPARE: usize = 1 << 16;
/// The expected time of a transfer. It assumes the fastest bus, so that the host never sleeps past
/// a transfer's end.
const SECONDS_PER_WORD: f64 = 4.0 / 50e9;

impl Queue<'_> {
    /// Queues a copy of `words` words into `buffer`, from its word `offset` on.
    ///
    /// `fill` must set all of the words, and writes straight into the staging memory that the
    /// device fetches them from. The queue keeps that much memory afterwards.
    pub fn write_with(
        &mut self,
        buffer: &Buffer,
        offset: usize,
        words: usize,
        fill: impl FnOnce(&mut [u32]),
    ) -> Result<(), Fault> {
        assert!(
            offset + words <= buffer.words(),
            "a write past the end of a buffer"
        );
        if words == 0 {
            fill(&mut []);
            return Ok(());
        }
        self.upload(buffer.handle, offset, words, fill)
    }

    /// Does what `write_with` does, for a buffer that is known by its handle.
    pub(super) fn upload(
        &mut self,
        buffer: Handle,
        offset: usize,
        words: usize,
        fill: impl FnOnce(&mut [u32]),
    ) -> Result<(), Fault> {
        let first = self.reserve(words)?;
        // SAFETY: `reserve` gave words that no transfer is using.
        let place = unsafe { self.staging.part(first, words) };
        fill(place);
        let (from, call) = (place.as_ptr().cast(), self.context.api.clEnqueueWriteBuffer);
        // SAFETY: the words stay reserved until the command has been seen to end.
        let enqueue = |queue, event| unsafe {
            call(
                queue,
                buffer,
                0,
                4 * offset,
                4 * words,
                from,
                0,
                null(),
                event,
            )
        };
        self.transfer(("upload", "clEnqueueWriteBuffer"), first, words, enqueue)
    }

    /// Waits for everything that is queued, and fills `words` from the buffer's word `offset` on.
    pub fn read(&mut self, buffer: &Buffer, offset: usize, words: &mut [u32]) -> Result<(), Fault> {
        assert!(
            offset + words.len() <= buffer.words(),
            "a read past the end of a buffer"
        );
        for (index, part) in words.chunks_mut(PART).enumerate() {
            let (at, words) = (offset + index * PART, part.len());
            let first = self.reserve(words)?;
            // SAFETY: `reserve` gave words that no transfer is using.
            let place = unsafe { self.staging.part(first, words) };
            // The first word is spoilt, so that a read that the driver drops cannot leave an
            // earlier, well-formed answer in place.
            place[0] = !place[0];
            let (to, call) = (
                place.as_mut_ptr().cast(),
                self.context.api.clEnqueueReadBuffer,
            );
            // SAFETY: the words stay reserved until the command has been seen to end.
            let enqueue = |queue, event| unsafe {
                call(
                    queue,
                    buffer.handle,
                    0,
                    4 * at,
                    4 * words,
                    to,
                    0,
                    null(),
                    event,
                )
            };
            self.transfer(("download", "clEnqueueReadBuffer"), first, words, enqueue)?;
            self.finish()?;
            // SAFETY: the queue is idle.
            part.copy_from_slice(unsafe { self.staging.part(first, words) });
        }
        self.finish()
    }

    /// Finds `words` of staging memory that no transfer is using, waiting or growing it if need be.
    /// Returns the index of the first.
    fn reserve(&mut self, words: usize) -> Result<usize, Fault> {
        if self.staged + words > self.staging.words() || self.pending.len() >= MOST_PENDING {
            let transfers = self
                .pending
                .iter()
                .rposition(|pending| pending.launch.is_none());
            self.wait_for(transfers.map_or(0, |last| last + 1))?;
            self.staged = 0;
        }
        if words > self.staging.words() {
            self.finish()?;
            let wanted = (words + SPARE).max(PART.min(2 * self.staging.words()));
            // SAFETY: the queue is idle.
            unsafe {
                std::mem::replace(&mut self.staging, Staging::empty())
                    .free(&self.context, self.handle)
            };
            self.staging = Staging::new(&self.context, self.handle, wanted);
        }
        Ok(self.staged)
    }

    /// Enqueues a transfer that uses `words` of staging memory from `first` on.
    fn transfer(
        &mut self,
        (stage, call): (&'static str, &'static str),
        first: usize,
        words: usize,
        enqueue: impl FnOnce(Handle, *mut Handle) -> i32,
    ) -> Result<(), Fault> {
        // With ordinary memory the driver would spin until earlier work has ended, so sleep through
        // that first.
        if !self.staging.is_pinned() && !self.context.info.is_cpu {
            self.finish()?;
        }
        let (queued, mut event) = (Instant::now(), Handle::NULL);
        let inside = InDriver::quick();
        let code = enqueue(self.handle, &mut event);
        drop(inside);
        api::check(call, code).map_err(|failed| self.context.note(failed.into()))?;
        // The next transfer starts on a cache line.
        self.staged = (first + words).next_multiple_of(16);
        let expected = words as f64 * SECONDS_PER_WORD;
        self.push(Pending {
            event,
            stage,
            queued,
            expected,
            launch: None,
        })
    }
}
