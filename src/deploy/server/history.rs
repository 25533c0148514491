//! What the database remembers of each task. A task's first work unit has the task's name, and
//! later ones add `_again` and a number. The database refuses a name twice, so however often a run
//! is interrupted, it cannot send a task twice by mistake.

use std::collections::HashMap;

use anyhow::Result;

use super::database::{Database, WorkUnitRow};

const AGAIN: &str = "_again";

/// The work units of each task of one split that has any.
#[derive(Default)]
pub struct History(HashMap<String, Vec<WorkUnitRow>>);

impl History {
    /// The history of each of `splits`, by its name.
    ///
    /// Read it before listing the results. A work unit that closes in between then counts as open
    /// and has a result, and is never taken for one whose result was lost.
    pub fn of_all(database: &Database, splits: &[&str]) -> Result<HashMap<String, History>> {
        let mut all: HashMap<String, History> = HashMap::new();
        for row in database.work_units(splits)? {
            let task = parts(&row.name).0.to_owned();
            let split = task.rsplit_once('_').map_or("", |(split, _)| split);
            let History(tasks) = all.entry(split.to_owned()).or_default();
            tasks.entry(task).or_default().push(row);
        }
        Ok(all)
    }

    /// The same for one split.
    pub fn of(database: &Database, split: &str) -> Result<History> {
        let mut all = History::of_all(database, &[split])?;
        Ok(all.remove(split).unwrap_or_default())
    }

    /// The tasks that have a work unit.
    pub fn tasks(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The work units of `task`.
    pub fn work_units(&self, task: &str) -> &[WorkUnitRow] {
        self.0.get(task).map_or(&[], Vec::as_slice)
    }

    /// Whether BOINC is still working on `task`.
    pub fn is_open(&self, task: &str) -> bool {
        self.work_units(task).iter().any(|row| row.is_open)
    }

    /// The highest id of any work unit, or 0.
    pub fn last_id(&self) -> u64 {
        let ids = self.0.values().flatten().map(|row| row.id);
        ids.max().unwrap_or(0)
    }

    /// The name for the next work unit of `task`.
    pub fn next_name(&self, task: &str) -> String {
        let numbers = self.work_units(task).iter().map(|row| parts(&row.name).1);
        match numbers.max() {
            None => task.to_owned(),
            Some(last) => format!("{task}{AGAIN}{}", last + 1),
        }
    }
}

/// The task in a work unit's name, and the number after `_again`, or 0.
fn parts(name: &str) -> (&str, u64) {
    let again = name.rsplit_once(AGAIN);
    (again.and_then(|(task, number)| Some((task, number.parse().ok()?)))).unwrap_or((name, 0))
}
