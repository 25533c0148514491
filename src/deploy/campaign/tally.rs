//! How far the tasks of the running beams are, from BOINC's database and the results on disk.

use std::collections::HashSet;

use anyhow::Result;

use super::beam::{Batch, Beam, State};
use super::folder::Campaign;
use crate::deploy::server::database::Database;
use crate::deploy::server::history::History;
use crate::deploy::server::store::Store;

/// The work units that a task gets before it is given up. Each is tried on several computers.
pub const ATTEMPTS: usize = 3;

/// The tasks of one running beam.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Those that need a work unit: their first, or one after a failure.
    pub to_send: usize,
    /// Those with a replica that no computer has taken yet.
    pub unsent: usize,
    /// Those that are with volunteers, or being validated.
    pub running: usize,
    /// Those that were cancelled, or have had all their attempts.
    pub failed: usize,
    pub done: usize,
}

impl Tally {
    /// The tasks that wait for a computer.
    pub fn waiting(&self) -> usize {
        self.to_send + self.unsent
    }
}

/// Whether a task that has no result must be given up.
pub fn is_given_up(history: &History, batch: &Batch, task: &str) -> bool {
    let attempts = || (history.work_units(task).iter()).filter(|row| row.id > batch.after);
    !history.is_open(task)
        && (attempts().count() >= ATTEMPTS || attempts().any(|row| row.is_cancelled))
}

/// The tally of each running beam, with the beam's index.
///
/// One query counts the open work units of all beams. Only the beams where those and the results
/// do not add up to the tasks are looked at task by task.
pub fn of_running(campaign: &Campaign, beams: &[Beam]) -> Result<Vec<(usize, Tally)>> {
    let running = beams.iter().filter(|beam| beam.state == State::Running);
    let running: Vec<(&Beam, &Batch)> = running
        .filter_map(|beam| Some((beam, beam.batch.as_ref()?)))
        .collect();
    if running.is_empty() {
        return Ok(Vec::new());
    }
    let database = Database(&campaign.project);
    let open_work = database.open_work(&database.app(&campaign.settings.policy.app)?)?;
    let done_of = |batch: &Batch| Store::of(&campaign.project, &batch.name).done();

    let (mut tallies, mut incomplete) = (Vec::new(), Vec::new());
    for (place, (beam, batch)) in running.iter().enumerate() {
        let open = open_work.get(&batch.id).copied().unwrap_or_default();
        let done = done_of(batch)?.len().min(beam.size.tasks);
        // A work unit is still open for a moment after its result has arrived.
        let left = open.all.min(beam.size.tasks - done);
        let unsent = open.unsent.min(left);
        let tally = Tally {
            unsent,
            running: left - unsent,
            done,
            ..Tally::default()
        };
        tallies.push((beam.number - 1, tally));
        if done + left < beam.size.tasks {
            incomplete.push(place);
        }
    }

    let names = incomplete.iter().map(|place| &*running[*place].1.name);
    let mut histories = History::of_all(&database, &names.collect::<Vec<_>>())?;
    for place in incomplete {
        let (beam, batch) = running[place];
        let history = histories.remove(&batch.name).unwrap_or_default();
        let tally = &mut tallies[place].1;
        *tally = in_detail(beam, batch, &history, &done_of(batch)?, tally.unsent);
    }
    Ok(tallies)
}

fn in_detail(
    beam: &Beam,
    batch: &Batch,
    history: &History,
    done: &HashSet<String>,
    unsent: usize,
) -> Tally {
    let lacking = || history.tasks().filter(|task| !done.contains(*task));
    let open = lacking().filter(|task| history.is_open(task)).count();
    let failed = (lacking().filter(|task| is_given_up(history, batch, task))).count();
    Tally {
        to_send: beam.size.tasks.saturating_sub(done.len() + open + failed),
        unsent: unsent.min(open),
        running: open.saturating_sub(unsent),
        failed,
        done: done.len().min(beam.size.tasks),
    }
}
