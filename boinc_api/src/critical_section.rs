//! Putting off a suspension or a stop.

use std::fmt;

use crate::shared::Shared;

/// A guard from [`Task::critical_section`](crate::Task::critical_section). While one exists, no
/// suspension or stop takes effect on any thread.
///
/// The client does not wait for it: it still kills the process 60 s after asking it to quit.
#[must_use = "the section ends when this is dropped"]
pub struct CriticalSection<'task>(&'task Shared);

impl CriticalSection<'_> {
    pub(crate) fn enter(shared: &Shared) -> CriticalSection<'_> {
        shared.control(|control| control.critical_sections += 1);
        CriticalSection(shared)
    }
}

impl Drop for CriticalSection<'_> {
    fn drop(&mut self) {
        self.0.control(|control| {
            control.critical_sections -= 1;
            control.settle();
        });
    }
}

impl fmt::Debug for CriticalSection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CriticalSection")
    }
}
