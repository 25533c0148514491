//! Putting off a suspension or a stop.

use std::fmt;

use crate::shared::Shared;

/// While one of these lives, no suspension or stop takes effect, on any thread.
///
/// The client's own deadline runs on: it kills the process 60 s after asking it to quit.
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
