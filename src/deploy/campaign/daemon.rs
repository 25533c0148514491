//! The daemon, which looks at every beam in each pass and takes the steps that are due.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use pulsefold_support::files::update;

use super::beam::{Beam, State};
use super::disk;
use super::folder::Campaign;
use super::journal::Journal;
use super::steps::{Steps, timestamp};
use super::tally::{self, Tally};
use crate::deploy::server::{checks, sticky};

/// The rest between two passes.
const REST: Duration = Duration::from_secs(5);
/// Merging and splitting each stop after this long in a pass, so that neither starves the other.
const TURN: Duration = Duration::from_secs(60);

/// Runs the campaign of the project in `root` until `bin/stop` is called, or for just one pass.
pub fn run(root: &Path, once: bool) -> Result<()> {
    let campaign = Campaign::open(root)?;
    let _daemon = campaign.become_daemon()?;
    checks::warn_of_settings(&campaign.project, &campaign.settings.policy.app);
    let (mut journal, mut kills) = (campaign.journal()?, HashMap::new());
    loop {
        let mut problems = Vec::new();
        if let Err(error) = pass(root, &mut journal, &mut kills, !once, &mut problems) {
            problems.push(format!("{error:#}"));
        }
        report(&campaign, &problems, !once);
        if once {
            return match problems.is_empty() {
                true => Ok(()),
                false => bail!(problems.join("\n")),
            };
        }
        if campaign.project.is_stopped() {
            return Ok(());
        }
        std::thread::sleep(REST);
    }
}

/// Keeps the problems for `status`, and logs each when it first appears.
fn report(campaign: &Campaign, problems: &[String], is_logged: bool) {
    let lines: Vec<String> = problems.iter().map(|one| one.replace('\n', " ")).collect();
    let earlier = fs::read_to_string(campaign.problems()).unwrap_or_default();
    for line in &lines {
        if is_logged && earlier.lines().all(|old| old != line) {
            log::warn!("{} {line}", timestamp());
        }
    }
    let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
    // On a full disk they are only logged.
    let _ = update(&campaign.problems(), text.as_bytes());
}

/// One pass. Settings are read anew for each, so that a change needs no restart.
fn pass(
    root: &Path,
    journal: &mut Journal,
    kills: &mut HashMap<usize, usize>,
    obeys_stop: bool,
    problems: &mut Vec<String>,
) -> Result<()> {
    let campaign = &Campaign::open(root)?;
    let _lock = campaign.project.lock()?;
    journal.refresh()?;
    let mut pass = Pass {
        steps: Steps {
            campaign,
            journal,
            kills,
        },
        problems,
        obeys_stop,
    };
    pass.steps.repair_table()?;
    let tallies = tally::of_running(campaign, pass.beams())?;
    pass.tend(&tallies);
    pass.release_files(&tallies)?;
    pass.free_ended();
    pass.fill_queue(tallies.iter().map(|(_, tally)| tally.waiting()).sum());
    pass.steps.mark_table()
}

/// The most beams that may meet a problem in one pass. More would only repeat the same one.
const MOST_PROBLEMS: usize = 10;

struct Pass<'a> {
    steps: Steps<'a>,
    problems: &'a mut Vec<String>,
    obeys_stop: bool,
}

impl<'a> Pass<'a> {
    fn beams(&self) -> &[Beam] {
        &self.steps.journal.record.beams
    }

    /// Takes one step with a beam. Returns whether it went well; if not, it is tried again in the
    /// next pass.
    fn take(
        &mut self,
        index: usize,
        step: impl FnOnce(&mut Steps<'a>, &Beam) -> Result<()>,
    ) -> bool {
        let beam = self.beams()[index].clone();
        let Err(error) = step(&mut self.steps, &beam) else {
            return true;
        };
        if self.problems.len() < MOST_PROBLEMS {
            self.problems.push(format!("{}: {error:#}", beam.name()));
        }
        false
    }

    fn must_end(&self, began: Instant) -> bool {
        began.elapsed() > TURN || (self.obeys_stop && self.steps.campaign.project.is_stopped())
    }

    /// Merges the beams that are complete, and sends what the others lack.
    fn tend(&mut self, tallies: &[(usize, Tally)]) {
        let began = Instant::now();
        for &(index, tally) in tallies {
            if tally.to_send == 0 && tally.unsent + tally.running > 0 {
                continue;
            } else if self.must_end(began) {
                return;
            } else if tally.to_send > 0 {
                self.take(index, Steps::send);
            } else if tally.failed > 0 {
                self.take(index, |steps, beam| steps.give_up(beam, &tally));
            } else {
                self.take(index, Steps::merge);
            }
        }
    }

    /// Lets volunteers drop the data of every beam that has no more tasks to hand out.
    fn release_files(&self, tallies: &[(usize, Tally)]) -> Result<()> {
        let beams = self.beams().iter();
        let mut released: Vec<bool> = beams.map(|beam| beam.state != State::Waiting).collect();
        for (index, tally) in tallies {
            released[*index] = tally.waiting() == 0;
        }
        sticky::release_beams(&self.steps.campaign.project, &released)
    }

    fn free_ended(&mut self) {
        for index in 0..self.beams().len() {
            let beam = &self.beams()[index];
            if beam.holds_data && !beam.is_unfinished() {
                self.take(index, Steps::free);
            }
        }
    }

    /// Splits and sends waiting beams, in order, until the queue or the disk is full. `queued`
    /// tasks are waiting for a computer already.
    fn fill_queue(&mut self, mut queued: usize) {
        let (began, campaign) = (Instant::now(), self.steps.campaign);
        let running = self
            .beams()
            .iter()
            .filter(|beam| beam.state == State::Running);
        let mut held: u64 = running.map(|beam| beam.size.bytes).sum();
        for index in 0..self.beams().len() {
            let beam = &self.beams()[index];
            if beam.state != State::Waiting {
                continue;
            } else if queued >= campaign.settings.queue || self.must_end(began) {
                return;
            } else if let Err(why) = disk::check_room(campaign, beam, 0, held) {
                // It would not fit even after the running beams have ended, so others go first.
                if self.problems.len() < MOST_PROBLEMS {
                    let problem = format!("{} cannot start: {why:#}", beam.name());
                    self.problems.push(problem);
                }
                continue;
            } else if disk::check_room(campaign, beam, held, 0).is_err()
                || !self.take(index, Steps::split)
            {
                return;
            }
            let Beam { size, state, .. } = &self.beams()[index];
            if *state == State::Running {
                (queued, held) = (queued + size.tasks, held + size.bytes);
                if !self.take(index, Steps::send) {
                    return;
                }
            }
        }
    }
}
