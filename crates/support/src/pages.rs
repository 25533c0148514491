//! Large buffers on huge pages, which avoid most page faults and misses in address translation.

/// Bytes in a huge page.
pub const HUGE: usize = 2 << 20;

/// The first `len` items of `buffer`. If it is too short, a new one of zeros replaces it.
pub fn room<T: Clone + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    if buffer.len() < len {
        // Fresh zeros cost nothing until a thread first writes them; `resize` would write them all.
        *buffer = Vec::new();
        *buffer = vec![T::default(); len];
        prefer_huge(buffer);
    }
    &mut buffer[..len]
}

/// As `room`, but wholly on huge pages. Such memory is physically contiguous, so it also spreads
/// evenly over the sets of the second-level cache.
pub fn aligned_room<T: Clone + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    let page = HUGE / size_of::<T>();
    let buffer = room(buffer, len.next_multiple_of(page) + page);
    let skip = buffer.as_ptr().align_offset(HUGE).min(page);
    &mut buffer[skip..][..len]
}

/// Asks the system to back `buffer` with huge pages. Only Linux has a way to ask.
pub fn prefer_huge<T>(buffer: &mut [T]) {
    let bounds = buffer.as_mut_ptr_range();
    let start = bounds
        .start
        .map_addr(|address| address.next_multiple_of(HUGE));
    let len = (bounds.end.addr() / HUGE * HUGE).saturating_sub(start.addr());
    if len > 0 {
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies within `buffer`, and this advice leaves its contents alone.
        unsafe {
            libc::madvise(start.cast(), len, libc::MADV_HUGEPAGE);
        }
    }
}
