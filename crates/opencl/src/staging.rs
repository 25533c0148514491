//! Host memory that transfers pass through.
//!
//! NVIDIA's driver copies ordinary memory inside the enqueueing call, spinning until the queue
//! gets there. From pinned memory a transfer is queued like a launch, and is faster too.

use std::ptr::{NonNull, null, null_mut};
use std::sync::Arc;

use opencl3::memory::{CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};

use crate::api::Handle;
use crate::buffer::Buffer;
use crate::context::Context;
use crate::watch::InDriver;

/// Words that the device may be reading or writing, which is why they are held by a pointer.
pub(crate) struct Staging {
    start: NonNull<u32>,
    words: usize,
    /// The buffer that is mapped here; without one the memory is a leaked box.
    pinned: Option<Buffer>,
}

// SAFETY: the memory belongs to this value alone, and to no thread.
unsafe impl Send for Staging {}

impl Staging {
    pub fn empty() -> Staging {
        Staging::plain(0)
    }

    /// `queue` must be idle, since mapping blocks.
    pub fn new(context: &Arc<Context>, queue: Handle, words: usize) -> Staging {
        // Old drivers take pinned memory out of the card's own, so a small card goes without.
        let affordable = 4 * words as u64 <= context.info.global_memory / 32;
        let pinned =
            (affordable && !context.info.is_cpu).then(|| Staging::pin(context, queue, words));
        pinned.flatten().unwrap_or_else(|| Staging::plain(words))
    }

    fn plain(words: usize) -> Staging {
        let start = NonNull::from(Box::leak(vec![0u32; words].into_boxed_slice())).cast();
        Staging {
            start,
            words,
            pinned: None,
        }
    }

    fn pin(context: &Arc<Context>, queue: Handle, words: usize) -> Option<Staging> {
        let buffer = Buffer::new(context, words, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR).ok()?;
        let _inside = InDriver::quick();
        let (call, flags, mut code) = (
            context.api.clEnqueueMapBuffer,
            CL_MAP_READ | CL_MAP_WRITE,
            0,
        );
        // SAFETY: the whole of a live buffer is mapped, and the call blocks until it is.
        let start = unsafe {
            call(
                queue,
                buffer.handle,
                1,
                flags,
                0,
                4 * words,
                0,
                null(),
                null_mut(),
                &mut code,
            )
        };
        let start = NonNull::new(start.cast()).filter(|_| code == 0)?;
        Some(Staging {
            start,
            words,
            pinned: Some(buffer),
        })
    }

    pub fn words(&self) -> usize {
        self.words
    }

    pub fn is_pinned(&self) -> bool {
        self.pinned.is_some()
    }

    /// # Safety
    /// No transfer may be using these words.
    pub unsafe fn part(&mut self, first: usize, words: usize) -> &mut [u32] {
        assert!(first + words <= self.words);
        // SAFETY: in bounds, and the caller vouches that the device is not there.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr().add(first), words) }
    }

    /// Gives the memory back. Dropping the value instead is right when the device is lost.
    ///
    /// # Safety
    /// No transfer may be using it, and `queue` must be the one that it was made for.
    pub unsafe fn free(self, context: &Context, queue: Handle) {
        let (start, _inside) = (self.start.as_ptr(), InDriver::quick());
        // SAFETY: the memory goes back the way it came, and the caller vouches that it is idle.
        unsafe {
            match &self.pinned {
                Some(buffer) => {
                    let call = context.api.clEnqueueUnmapMemObject;
                    call(queue, buffer.handle, start.cast(), 0, null(), null_mut());
                }
                None => drop(Box::from_raw(std::ptr::slice_from_raw_parts_mut(
                    start, self.words,
                ))),
            }
        }
    }
}
