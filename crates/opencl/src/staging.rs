//! Host memory that transfers pass through.
//!
//! NVIDIA's driver copies ordinary memory inside the enqueueing call, and spins there until the
//! queue reaches the transfer. From pinned memory a transfer is queued like a launch, and is also
//! faster.

use std::ptr::{NonNull, null, null_mut};
use std::sync::Arc;

use opencl3::memory::{CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE};

use crate::api::Handle;
use crate::buffer::Buffer;
use crate::context::Context;
use crate::watch::InDriver;

/// Host memory for transfers. The device may be reading or writing it at any time, so it is held by
/// a pointer and not by a reference.
pub(crate) struct Staging {
    start: NonNull<u32>,
    words: usize,
    /// The pinned buffer that is mapped at `start`. Without one, the memory is a leaked box.
    pinned: Option<Buffer>,
}

// SAFETY: the memory belongs to this value alone, and to no thread.
unsafe impl Send for Staging {}

impl Staging {
    pub fn empty() -> Staging {
        Staging::plain(0)
    }

    /// Pinned memory where that helps and can be had, and otherwise ordinary memory. `queue` must
    /// be idle, since mapping blocks.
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

    /// Has the driver allocate host memory, which it pins, and maps that into this process.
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

    /// The `words` words from `first` on.
    ///
    /// # Safety
    /// No transfer may be using these words.
    pub unsafe fn part(&mut self, first: usize, words: usize) -> &mut [u32] {
        assert!(first + words <= self.words);
        // SAFETY: in bounds, and the caller vouches that the device is not there.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr().add(first), words) }
    }

    /// Frees the memory. Dropping the value leaks it instead, which is right when the device is
    /// lost and a transfer may still be running.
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
