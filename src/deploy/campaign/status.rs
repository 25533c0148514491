//! How far a campaign is.

use std::fs;

use anyhow::Result;
use serde::Serialize;

use super::beam::State;
use super::folder::Campaign;
use super::{disk, tally};
use crate::deploy::server::database::now;

const DAY: f64 = 86_400.0;
/// The rate is that of the last week, in seconds.
const RATE_WINDOW: u64 = 7 * 86_400;

/// What `campaign status` prints. Its fields are the keys of the JSON.
#[derive(Serialize)]
pub struct Status {
    version: u32,
    pub beams: Counts,
    pub tasks: Counts,
    /// `None` until a task is done.
    pub tasks_per_day: Option<f64>,
    /// How long the waiting and running tasks take at that rate.
    pub seconds_left: Option<f64>,
    /// The rows of the joint table, and its path.
    pub candidates: usize,
    pub table: String,
    /// The size of the running beams' data.
    pub disk_bytes: u64,
    pub daemon_running: bool,
    /// What kept the daemon from its work in its last pass.
    pub problems: Vec<String>,
    pub failures: Vec<Failure>,
}

/// How many beams or tasks are in each state.
#[derive(Default, Serialize)]
pub struct Counts {
    pub waiting: usize,
    pub running: usize,
    pub failed: usize,
    pub done: usize,
}

/// A beam that has failed.
#[derive(Serialize)]
pub struct Failure {
    pub beam: usize,
    pub file: String,
    pub why: String,
}

impl Status {
    /// Reads the journal, the database and the results. It changes nothing and waits for no lock.
    pub fn of(campaign: &Campaign) -> Result<Status> {
        let record = campaign.journal()?.record;
        let problems = fs::read_to_string(campaign.problems()).unwrap_or_default();
        let mut status = Status {
            version: 1,
            beams: Counts::default(),
            tasks: Counts::default(),
            tasks_per_day: None,
            seconds_left: None,
            candidates: 0,
            table: campaign.table().display().to_string(),
            disk_bytes: 0,
            daemon_running: campaign.has_daemon(),
            problems: problems.lines().map(str::to_owned).collect(),
            failures: Vec::new(),
        };
        let (beams, tasks) = (&mut status.beams, &mut status.tasks);
        // On a full disk the daemon cannot write down its problems.
        if disk::spare(campaign)? == 0 {
            status
                .problems
                .push("the disk is full, or down to its reserve".into());
        }
        let tallies = tally::of_running(campaign, &record.beams).unwrap_or_else(|error| {
            status.problems.push(format!(
                "the running beams' tasks are not counted: {error:#}"
            ));
            Vec::new()
        });
        let is_counted =
            (record.beams.iter()).all(|beam| beam.state != State::Running) || !tallies.is_empty();
        for (_, tally) in tallies {
            tasks.waiting += tally.waiting();
            tasks.running += tally.running;
            tasks.failed += tally.failed;
            tasks.done += tally.done;
        }
        let start = (record.busy_since).map(|since| since.max(now().saturating_sub(RATE_WINDOW)));
        let (mut recent, mut last_merge) = (tasks.done, 0);
        for beam in &record.beams {
            match &beam.state {
                State::Waiting => {
                    beams.waiting += 1;
                    tasks.waiting += beam.size.tasks;
                }
                State::Running => {
                    beams.running += 1;
                    status.disk_bytes += beam.size.bytes;
                }
                State::Failed { why, results } => {
                    beams.failed += 1;
                    tasks.failed += beam.size.tasks.saturating_sub(*results);
                    tasks.done += results;
                    status.failures.push(Failure {
                        beam: beam.number,
                        file: beam.file().to_owned(),
                        why: why.clone(),
                    });
                }
                State::Dropped => {}
                &State::Done {
                    time, candidates, ..
                } => {
                    beams.done += 1;
                    tasks.done += beam.size.tasks;
                    status.candidates += candidates;
                    if start.is_some_and(|start| time >= start) {
                        (recent, last_merge) = (recent + beam.size.tasks, last_merge.max(time));
                    }
                }
            }
        }

        let is_over = beams.waiting + beams.running == 0;
        let end = if is_over { last_merge } else { now() };
        let seconds = start.map(|start| end.saturating_sub(start).max(1) as f64);
        let rate = seconds
            .filter(|_| recent > 0)
            .map(|time| recent as f64 / time);
        status.tasks_per_day = rate.map(|rate| rate * DAY);
        status.seconds_left = match tasks.waiting + tasks.running {
            _ if !is_counted => None,
            0 => Some(0.0),
            left => rate.map(|rate| left as f64 / rate),
        };
        Ok(status)
    }
}
