//! What differs between operating systems.

#[cfg(unix)]
mod unix;
#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub(crate) use windows::*;

/// The size of the memory that is shared with the client: eight channels of 1 KiB.
pub(crate) const SEGMENT_BYTES: usize = 8 * 1024;

/// The elements of `init_data.xml` that lead to the shared memory.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SegmentName {
    /// On Unix, the key of a System V segment. Without one the client maps a file in the slot.
    pub shm_key: Option<i32>,
    /// On Windows, the name of the mapping after its `shm_`.
    pub comm_obj_name: String,
}

/// What the system says when asked whether a process exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Presence {
    Present,
    /// The system refused to say, which is no sign that the process has ended.
    Refused,
    Absent,
}
