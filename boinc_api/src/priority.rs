//! Scheduling priority.

use crate::Error;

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
    /// The priority that a value of `process_priority` in `cc_config.xml` stands for.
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
        os::set_process_priority(self).map_err(Error::system("set the process's priority"))
    }

    /// Gives this priority to the calling thread. On Windows it is relative to the process's class.
    /// Among Unix systems only Linux can do this; the others return an error.
    pub fn apply_to_thread(self) -> Result<(), Error> {
        os::set_thread_priority(self).map_err(Error::system("set the thread's priority"))
    }
}

#[cfg(unix)]
mod os {
    use std::io;

    use super::Priority;
    use crate::sys::check;

    fn set_nice(id: libc::id_t, priority: Priority) -> io::Result<()> {
        let nice = match priority {
            Priority::Idle => 19,
            Priority::BelowNormal => 10,
            Priority::Normal => 0,
            Priority::AboveNormal => -10,
            Priority::High => -15,
        };
        // SAFETY: takes no pointers.
        check(unsafe { libc::setpriority(libc::PRIO_PROCESS, id, nice) }).map(drop)
    }

    pub fn set_process_priority(priority: Priority) -> io::Result<()> {
        set_nice(0, priority)?;
        // On Linux that reached only the calling thread.
        if cfg!(target_os = "linux") {
            for thread in std::fs::read_dir("/proc/self/task")
                .into_iter()
                .flatten()
                .flatten()
            {
                if let Some(id) = thread.file_name().to_str().and_then(|id| id.parse().ok()) {
                    // It may have ended since it was listed.
                    let _ = set_nice(id, priority);
                }
            }
        }
        Ok(())
    }

    pub fn set_thread_priority(priority: Priority) -> io::Result<()> {
        match cfg!(target_os = "linux") {
            true => set_nice(0, priority),
            false => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}

#[cfg(windows)]
mod os {
    use std::io;

    use windows_sys::Win32::System::Threading;

    use super::Priority;
    use crate::sys::check;

    pub fn set_process_priority(priority: Priority) -> io::Result<()> {
        let class = match priority {
            Priority::Idle => Threading::IDLE_PRIORITY_CLASS,
            Priority::BelowNormal => Threading::BELOW_NORMAL_PRIORITY_CLASS,
            Priority::Normal => Threading::NORMAL_PRIORITY_CLASS,
            Priority::AboveNormal => Threading::ABOVE_NORMAL_PRIORITY_CLASS,
            Priority::High => Threading::HIGH_PRIORITY_CLASS,
        };
        // SAFETY: takes no pointers.
        check(unsafe { Threading::SetPriorityClass(Threading::GetCurrentProcess(), class) })
    }

    pub fn set_thread_priority(priority: Priority) -> io::Result<()> {
        let level = match priority {
            Priority::Idle => Threading::THREAD_PRIORITY_IDLE,
            Priority::BelowNormal => Threading::THREAD_PRIORITY_BELOW_NORMAL,
            Priority::Normal => Threading::THREAD_PRIORITY_NORMAL,
            Priority::AboveNormal => Threading::THREAD_PRIORITY_ABOVE_NORMAL,
            Priority::High => Threading::THREAD_PRIORITY_HIGHEST,
        };
        // SAFETY: takes no pointers.
        check(unsafe { Threading::SetThreadPriority(Threading::GetCurrentThread(), level) })
    }
}
