//! The steps that take a beam from waiting to done. Each can be interrupted and repeated.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use pulsefold_support::files::{CannotWrite, write_atomic};
use pulsefold_support::text::counted;

use super::beam::{Batch, Beam, Size, State};
use super::child::{self, Ending};
use super::folder::{Campaign, out_of};
use super::journal::{Event, Journal};
use super::tally::{ATTEMPTS, Tally, is_given_up};
use crate::deploy::joint_table::{self, Pointing, Rows};
use crate::deploy::manifest::Manifest;
use crate::deploy::server::database::{BatchState, Database, now};
use crate::deploy::server::history::History;
use crate::deploy::server::project::remove;
use crate::deploy::server::store::Store;
use crate::deploy::server::submit;
use crate::deploy::split::Split;
use crate::exit::Exit;

/// How often a beam's `split` or `merge` may be killed before that counts as the beam's fault.
const KILLS: usize = 3;

/// What the steps work with. The caller holds the project's lock.
pub struct Steps<'a> {
    pub campaign: &'a Campaign,
    pub journal: &'a mut Journal,
    /// How often a child has been killed, by beam.
    pub kills: &'a mut HashMap<usize, usize>,
}

impl Steps<'_> {
    /// Splits a waiting beam, which is then running, or has failed.
    pub fn split(&mut self, beam: &Beam) -> Result<()> {
        // An earlier split may be of a file that has since been mended.
        let folder = self.campaign.split_of(beam);
        self.remove_split(beam)?;
        let mut words: Vec<OsString> = vec!["split".into(), "--out".into(), folder.clone().into()];
        words.push(format!("--name={}", beam.name()).into());
        words.extend(beam.options.iter().map(Into::into));
        words.push("--".into());
        words.extend(beam.files.iter().map(Into::into));
        match child::run(self.campaign, beam, &words)? {
            Ending::Success => {}
            Ending::Refused { why, .. } => return self.fail(beam, why),
            Ending::Killed { why } => return self.count_kill(beam, why),
        }

        let split = Split::read(&folder)?;
        let (name, tasks) = (split.manifest.name, split.demands.len());
        let database = Database(&self.campaign.project);
        let app = database.app(&self.campaign.settings.policy.app)?;
        let batch = Batch {
            id: database.open_batch(&app, &name, tasks)?,
            after: History::of(&database, &name)?.last_id(),
            name,
        };
        let bytes = split.other_bytes + split.data_files.iter().map(|file| file.bytes).sum::<u64>();
        self.journal.write(Event::Split {
            beam: beam.number,
            time: now(),
            size: Size { tasks, bytes },
            batch,
        })
    }

    /// Sends the tasks of a running beam that have no result and no open work unit, unless they
    /// have been given up.
    pub fn send(&mut self, beam: &Beam) -> Result<()> {
        let (project, batch) = (&self.campaign.project, batch_of(beam)?);
        let history = History::of(&Database(project), &batch.name)?;
        let done = Store::of(project, &batch.name).done()?;
        let is_wanted = |task: &str| {
            !done.contains(task) && !history.is_open(task) && !is_given_up(&history, batch, task)
        };
        let (policy, folder) = (&self.campaign.settings.policy, self.campaign.split_of(beam));
        let split = match Split::read(&folder) {
            Ok(split) => split,
            Err(error) => {
                say(beam, format!("will be split again: {error:#}"));
                return self.journal.write(Event::Retried { beam: beam.number });
            }
        };
        let count = submit::submit(project, policy, &split, &folder, &history, is_wanted)?;
        say(beam, format!("sent {}", counted(count, "task", "tasks")));
        Ok(())
    }

    /// Merges a beam that has all its results, and adds its candidates to the joint table.
    pub fn merge(&mut self, beam: &Beam) -> Result<()> {
        let campaign = self.campaign;
        joint_table::check(&campaign.table())?;
        let store = Store::of(&campaign.project, &batch_of(beam)?.name);
        let (folder, out) = (campaign.split_of(beam), out_of(beam));
        let words: [OsString; 5] = [
            "merge".into(),
            folder.clone().into(),
            store.results().into(),
            "--out".into(),
            campaign.path(&out).into(),
        ];
        let lists_tasks = |code| [Exit::Invalid as i32, Exit::Incomplete as i32].contains(&code);
        match child::run(campaign, beam, &words)? {
            Ending::Success => {}
            // These results were damaged after they were validated. Without them, their tasks are
            // sent again.
            Ending::Refused { code, listed, .. }
                if lists_tasks(code) && listed.lines().any(|task| store.result(task).exists()) =>
            {
                say(beam, "has damaged results, which will be computed again");
                return (listed.lines()).try_for_each(|task| remove(&store.result(task)));
            }
            Ending::Refused { why, .. } => return self.fail(beam, why),
            Ending::Killed { why } => return self.count_kill(beam, why),
        }

        let manifest = Manifest::read(&folder)?;
        let pointing = Pointing::of(&manifest.read_job(&folder)?.job, manifest.labels.beam);
        let rows = Rows::read(&campaign.path(""), &out, beam.file(), pointing)?;
        self.repair_table()?;
        write_atomic(&self.unmarked(), b"")?;
        let size = rows.make_room(&campaign.table())?;
        self.journal.write(Event::TableBytes(Some(size)))?;
        rows.append_to(&campaign.table())?;
        self.journal.write(Event::Merged {
            beam: beam.number,
            time: now(),
            candidates: rows.len(),
            pointing,
        })?;
        let candidates = counted(rows.len(), "candidate", "candidates");
        say(beam, format!("is merged, with {candidates}"));
        Ok(())
    }

    /// Takes back the rows of a beam whose merge was interrupted, since they will be added again.
    /// Makes the table anew from the finished beams if it is missing.
    pub fn repair_table(&mut self) -> Result<()> {
        let (base, table) = (self.campaign.path(""), self.campaign.table());
        if let Some(size) = self.journal.record.table_bytes {
            joint_table::cut_back(&table, size)?;
            self.journal.write(Event::TableBytes(None))?;
        }
        if table.exists() {
            return Ok(());
        }
        let draft = table.with_added_extension("part");
        remove(&draft)?;
        for beam in &self.journal.record.beams {
            if let State::Done { pointing, .. } = beam.state
                && base.join(out_of(beam)).exists()
            {
                let rows = Rows::read(&base, &out_of(beam), beam.file(), pointing)?;
                rows.make_room(&draft)?;
                rows.append_to(&draft)?;
            }
        }
        if draft.exists() {
            write_atomic(&self.unmarked(), b"")?;
            std::fs::rename(&draft, &table).context(CannotWrite(table))?;
        }
        Ok(())
    }

    /// The file whose presence says that the table has rows which have not been compared with the rest.
    fn unmarked(&self) -> PathBuf {
        self.campaign.path(".unmarked")
    }

    /// Marks the interference in the table and sorts it, if it has new rows.
    pub fn mark_table(&mut self) -> Result<()> {
        if !self.unmarked().exists() {
            return Ok(());
        }
        self.repair_table()?;
        let done = |beam: &Beam| match beam.state {
            State::Done { pointing, .. } => Some((out_of(beam), pointing)),
            _ => None,
        };
        let observations = Vec::from_iter(self.journal.record.beams.iter().filter_map(done));
        if self.campaign.table().exists() {
            joint_table::mark(&self.campaign.table(), &observations)?;
        }
        remove(&self.unmarked())
    }

    /// Ends a beam that has nothing left but tasks that were given up.
    pub fn give_up(&mut self, beam: &Beam, tally: &Tally) -> Result<()> {
        let tasks = counted(tally.failed, "task was", "tasks were");
        self.fail(
            beam,
            format!("{tasks} cancelled, or failed {ATTEMPTS} times"),
        )
    }

    /// Removes the data of a beam that has ended. A failed beam keeps its results for a retry.
    pub fn free(&mut self, beam: &Beam) -> Result<()> {
        let (project, database) = (&self.campaign.project, Database(&self.campaign.project));
        if let Some(batch) = &beam.batch {
            if let State::Done { .. } = beam.state {
                database.set_batch(&batch.name, BatchState::Retired)?;
            } else {
                // Without the split, a first result could no longer be recomputed.
                database.cancel(batch.id)?;
                database.set_batch(&batch.name, BatchState::Aborted)?;
            }
            let store = Store::of(project, &batch.name);
            store.finish()?;
            if !matches!(beam.state, State::Failed { .. }) {
                remove(&store.results())?;
            }
        }
        self.remove_split(beam)?;
        self.journal.write(Event::Freed { beam: beam.number })
    }

    fn remove_split(&self, beam: &Beam) -> Result<()> {
        if let Some(batch) = &beam.batch {
            submit::remove_data(&self.campaign.project, &batch.name, beam.size.tasks)?;
        }
        remove(&self.campaign.split_of(beam))
    }

    fn count_kill(&mut self, beam: &Beam, why: String) -> Result<()> {
        let kills = self.kills.entry(beam.number).or_default();
        *kills += 1;
        if *kills < KILLS {
            bail!(why);
        }
        self.kills.remove(&beam.number);
        self.fail(beam, format!("{why}, {KILLS} times"))
    }

    fn fail(&mut self, beam: &Beam, why: String) -> Result<()> {
        let store =
            (beam.batch.as_ref()).map(|batch| Store::of(&self.campaign.project, &batch.name));
        let results = store.map_or(Ok(0), |store| store.done().map(|done| done.len()))?;
        say(beam, format!("has failed: {why}"));
        self.journal.write(Event::Failed {
            beam: beam.number,
            why,
            results: results.min(beam.size.tasks),
        })
    }
}

fn batch_of(beam: &Beam) -> Result<&Batch> {
    beam.batch.as_ref().context("the beam has not been split")
}

/// The time of day, for the daemon's log.
pub fn timestamp() -> impl std::fmt::Display {
    humantime::format_rfc3339_seconds(std::time::SystemTime::now())
}

fn say(beam: &Beam, news: impl std::fmt::Display) {
    log::info!("{} {} {news}", timestamp(), beam.name());
}
