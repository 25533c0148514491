//! Scratch memory, and vectors in it.

use std::marker::PhantomData;

use fearless_simd::prelude::*;

use super::task::{MARGIN, Task};
use crate::{LINE, prefetch_far};

/// The lanes in the widest vector. Every piece of scratch memory starts on a multiple of it.
pub const WIDEST: usize = 32;
/// A loop may read this many values past the piece that it works on.
pub const SLACK: usize = 8 * WIDEST;

/// Scratch memory that has not been handed out yet. A copy hands out the same memory again, which
/// is how a recursion reuses it.
#[derive(Clone, Copy)]
pub struct Room<'a> {
    start: *mut i16,
    len: usize,
    memory: PhantomData<&'a mut [i16]>,
}

impl<'a> Room<'a> {
    pub fn new(scratch: &'a mut [i16]) -> Room<'a> {
        let skip = scratch.as_ptr().align_offset(2 * WIDEST).min(WIDEST);
        let scratch = &mut scratch[skip..];
        Room {
            start: scratch.as_mut_ptr(),
            len: scratch.len(),
            memory: PhantomData,
        }
    }

    /// A piece of `len` values, which [`SLACK`] more follow.
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> *mut i16 {
        let (piece, len) = (self.start, len.next_multiple_of(WIDEST));
        assert!(len + SLACK <= self.len, "a transform lacks scratch memory");
        (self.start, self.len) = (piece.wrapping_add(len), self.len - len);
        piece
    }
}

/// A task's samples with their padding, in runs of a fixed number of rows.
pub struct Runs {
    samples: *const i16,
    bins: usize,
    /// The rows in the runs that need no padding.
    whole: usize,
    /// The run that is partly padding, and one of zeros.
    padded: [*const i16; 2],
}

impl Runs {
    /// The scratch memory that `new` takes.
    pub fn room(rows: usize, bins: usize) -> usize {
        2 * rows * bins + WIDEST
    }

    pub fn new(task: &Task, rows: usize, room: &mut Room) -> Runs {
        let (bins, filled) = (task.size.bins, task.size.filled);
        let (whole, len) = (filled / rows * rows, rows * bins);
        let start = room.take(2 * len);
        // SAFETY: `take` gave this many values, and nothing else refers to them.
        let padded = unsafe { std::slice::from_raw_parts_mut(start, 2 * len) };
        let (copy, zeros) = padded.split_at_mut((filled - whole) * bins);
        copy.copy_from_slice(&task.samples[whole * bins..filled * bins]);
        zeros.fill(0);
        const { assert!(MARGIN <= SLACK) };
        Runs {
            samples: task.samples.as_ptr(),
            bins,
            whole,
            padded: [start, start.wrapping_add(len)].map(<*mut i16>::cast_const),
        }
    }

    /// The run that starts with row `first`. At least [`MARGIN`] values follow it.
    #[inline(always)]
    pub fn at(&self, first: usize) -> *const i16 {
        match first < self.whole {
            true => self.samples.wrapping_add(first * self.bins),
            false => self.padded[usize::from(first > self.whole)],
        }
    }
}

/// # Safety
///
/// A vector's worth of values must be readable at `from`.
#[inline(always)]
pub unsafe fn load<S: Simd>(simd: S, from: *const i16) -> S::i16s {
    // SAFETY: the caller vouches for the values.
    S::i16s::from_slice(simd, unsafe {
        std::slice::from_raw_parts(from, S::i16s::LEN)
    })
}

/// # Safety
///
/// A vector's worth of values must be writable at `to`.
#[inline(always)]
pub unsafe fn store<S: Simd>(to: *mut i16, vector: S::i16s) {
    // SAFETY: the caller vouches for the values.
    vector.store_slice(unsafe { std::slice::from_raw_parts_mut(to, S::i16s::LEN) });
}

/// Asks for `len` values from `start` on to be brought near. The addresses need not be valid.
#[inline(always)]
pub fn fetch_ahead(start: *const i16, len: usize) {
    for offset in (0..len).step_by(2 * LINE) {
        prefetch_far(start.wrapping_add(offset).cast());
    }
}
