//! Scheduling priority.

use crate::{Error, sys};

/// How much of a busy processor a process or thread gets.
///
/// The client has already set the process's priority, which children inherit, so most applications
/// need none of this. Unlike the C++ library, this crate never lowers a thread unasked: one that
/// feeds a GPU must not wait behind CPU tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// Nice 19, or the idle class: what a CPU task gets.
    Idle,
    /// Nice 10, or the below-normal class: what a GPU task gets.
    BelowNormal,
    /// Nice 0, or the normal class.
    Normal,
    /// Nice -10, or the above-normal class.
    AboveNormal,
    /// Nice -15, or the high class.
    High,
}

impl Priority {
    /// From `process_priority` in `cc_config.xml`.
    pub(crate) fn from_setting(setting: u32) -> Priority {
        match setting {
            0 => Priority::Idle,
            1 => Priority::BelowNormal,
            2 => Priority::Normal,
            3 => Priority::AboveNormal,
            _ => Priority::High,
        }
    }

    /// Gives this priority to the whole process. On Unix, raising it takes privileges.
    pub fn apply_to_process(self) -> Result<(), Error> {
        sys::set_process_priority(self).map_err(Error::system("set the process's priority"))
    }

    /// Gives this priority to the calling thread. On Windows it is relative to the process's class.
    /// Among Unix systems only Linux can do this; the others return an error.
    pub fn apply_to_thread(self) -> Result<(), Error> {
        sys::set_thread_priority(self).map_err(Error::system("set the thread's priority"))
    }
}
