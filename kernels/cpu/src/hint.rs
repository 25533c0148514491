//! Hints to x86-64 processors and to the compiler. Elsewhere they do nothing.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};

/// Asks for a cache line to be brought into the first-level cache. The address need not be valid.
#[inline(always)]
pub fn prefetch(address: *const i32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe {
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    let _ = address;
}

/// Asks for a cache line to be brought into the second-level cache. The address need not be valid.
#[inline(always)]
pub fn prefetch_far(address: *const i32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe {
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    let _ = address;
}

/// Returns `values`, but makes the compiler keep its address in a register of its own. Otherwise
/// each load would add a base and an index, which costs an extra operation on Intel's processors.
#[inline(always)]
pub fn unindexed(values: &[i32]) -> &[i32] {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the assembly is empty, so the slice is `values` again.
    unsafe {
        let mut start = values.as_ptr();
        std::arch::asm!(
            "/* {} */",
            inout(reg) start,
            options(pure, readonly, nostack, preserves_flags),
        );
        std::hint::assert_unchecked(!start.is_null());
        std::slice::from_raw_parts(start, values.len())
    }
    #[cfg(not(target_arch = "x86_64"))]
    values
}
