//! The outcome of `install` or `uninstall` before anything has been changed.

use anyhow::Result;

use super::changes::Changes;

/// What is to be done to a project's folder.
pub struct Plan {
    /// The report's text before the list of changes.
    pub(super) heading: String,
    pub(super) changes: Changes,
    /// What the volunteer should do once the changes are made.
    pub(super) next: String,
}

impl Plan {
    /// Makes the changes, or only shows them, and returns the report.
    pub fn carry_out(self, dry_run: bool) -> Result<String> {
        let Plan {
            heading,
            changes,
            next,
        } = self;
        if changes.is_empty() {
            return Ok(format!("{heading}Nothing to change.\n"));
        }
        let list = changes.describe(dry_run)?;
        if dry_run {
            return Ok(format!(
                "{heading}Would change:\n{list}This was a dry run: nothing was changed.\n"
            ));
        }
        changes.apply()?;
        Ok(format!("{heading}Changed:\n{list}{next}"))
    }
}
