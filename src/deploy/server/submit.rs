//! Making BOINC's work units for the tasks of a split.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::io::{Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use pulsefold_support::files::{make_folder, update};
use serde::{Deserialize, Deserializer, Serialize};

use super::checks;
use super::database::{App, Database, plain};
use super::downloads::Downloads;
use super::history::History;
use super::project::{Project, output_of};
use super::store::Store;
use crate::deploy::kit::{self, SERVER_FILES};
use crate::deploy::manifest::{DATA, WORK_UNIT, task_name};
use crate::deploy::split::{Demand, Split};
use crate::deploy::validate::recompute_count;

/// The client aborts a task that takes this many times its estimate. The margin is wide because a
/// host's speed is only a guess until it has returned work, and an abort wastes all that was done.
const OPERATIONS_MARGIN: f64 = 100.0;
/// BOINC's unit: a day at 10^9 operations a second earns 200 credits.
const CREDIT_PER_OPERATION: f64 = 200.0 / 86_400e9;

/// The largest quorum.
pub const MAX_QUORUM: u32 = 100;
/// The longest deadline.
pub const MAX_DAYS: u32 = 3650;

/// How tasks are sent and validated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// The application's name.
    pub app: String,
    /// The results that must agree.
    pub quorum: u32,
    /// The trials of each result that the validator recomputes: a number, or `all`.
    #[serde(deserialize_with = "number_or_text")]
    pub recompute: String,
    /// The deadline.
    pub days: u32,
}

fn number_or_text<'a, D: Deserializer<'a>>(from: D) -> Result<String, D::Error> {
    let value = serde_json::Value::deserialize(from)?;
    Ok(value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned))
}

impl Default for Policy {
    fn default() -> Policy {
        Policy {
            app: "pulsefold".into(),
            quorum: 2,
            recompute: "1".into(),
            days: 7,
        }
    }
}

impl Policy {
    /// Refuses values that were edited out of bounds.
    pub fn check(&self) -> Result<()> {
        plain(&self.app).context("`app`")?;
        recompute_count(&self.recompute).context("`recompute`")?;
        for (name, value, most) in [
            ("quorum", self.quorum, MAX_QUORUM),
            ("days", self.days, MAX_DAYS),
        ] {
            ensure!(
                (1..=most).contains(&value),
                "`{name}` must be from 1 to {most}"
            );
        }
        Ok(())
    }
}

/// Makes a work unit for each task of `split`, which lies in `folder`, that `is_wanted` picks, and returns
/// their number. The caller holds the project's lock, and has read `history` under it.
pub fn submit(
    project: &Project,
    policy: &Policy,
    split: &Split,
    folder: &Path,
    history: &History,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<usize> {
    policy.check()?;
    let (database, downloads) = (Database(project), Downloads::of(project)?);
    let app = database.app(&policy.app)?;
    checks::check_settings(project, policy.quorum)?;
    checks::require_science(project, &app, split.science)?;

    let store = Store::of(project, &split.manifest.name);
    store.open(folder)?;
    store.remember("app", &policy.app)?;
    store.remember("quorum", policy.quorum)?;
    store.remember("days", policy.days)?;
    store.remember("recompute", &policy.recompute)?;

    let (mut wanted, mut staged) = (Vec::new(), BTreeSet::new());
    for (task, demand) in split.manifest.tasks.iter().zip(&split.demands) {
        let first = &split.manifest.tasks[split.data_files[demand.data_file].first_task];
        let (data, is_wanted) = (data_name(&first.name), is_wanted(&task.name));
        // An open task's data is missing if its split has just been made again.
        if (is_wanted || history.is_open(&task.name)) && staged.insert(demand.data_file) {
            downloads.stage(&first.folder(folder).join(DATA), &data)?;
        }
        wanted.extend(is_wanted.then_some((task, demand, data)));
    }
    if wanted.is_empty() {
        return Ok(0);
    }
    let batch = database.open_batch(&app, &split.manifest.name, split.demands.len())?;
    let result_template = write_templates(project, split)?;
    // One call of `create_work` makes many work units, if they have the same bounds.
    let mut calls: BTreeMap<Vec<String>, String> = BTreeMap::new();
    for (task, demand, data) in &wanted {
        let (name, own) = (history.next_name(&task.name), task.folder(folder));
        downloads.stage(&own.join(WORK_UNIT), &format!("{name}.xml"))?;
        let lines = calls.entry(bounds(split, demand)).or_default();
        writeln!(lines, "--wu_name {name} {name}.xml {data}")?;
    }
    for (bounds, lines) in calls {
        // A file, unlike a pipe, cannot end in the middle of a line if this process is killed.
        let mut input = tempfile::tempfile()?;
        input.write_all(lines.as_bytes())?;
        input.rewind()?;
        output_of(
            (project.command("bin/create_work"))
                .args(replication(policy, &app, batch))
                .args(bounds)
                .args(["--result_template", &result_template, "--stdin"])
                .stdin(input),
        )?;
    }
    Ok(wanted.len())
}

/// Removes the data files of a split of `count` tasks from the downloads. No other split has files
/// of their names.
pub fn remove_data(project: &Project, split: &str, count: usize) -> Result<()> {
    let downloads = Downloads::of(project)?;
    (0..count).try_for_each(|number| downloads.remove(&data_name(&task_name(split, number, count))))
}

/// The download name of the data file whose first task is `task`. A name must stand for the same
/// bytes for ever, and does so because a task's name holds the hash of its job.
fn data_name(task: &str) -> String {
    format!("{task}.data")
}

/// Writes the templates that `create_work` reads, and returns the path of the one for results.
fn write_templates(project: &Project, split: &Split) -> Result<String> {
    make_folder(&project.path("templates"))?;
    for (name, text) in SERVER_FILES {
        if name.starts_with("templates/") {
            update(&project.path(name), text.as_bytes())?;
        }
    }
    // The transitioner reads this one for every new replica, so it must stay as it is.
    let name = format!("templates/pulsefold_out_{}", split.result_bound());
    update(&project.path(&name), kit::output_template(split).as_bytes())?;
    Ok(name)
}

/// The options of `create_work` that are the same for every task.
fn replication(policy: &Policy, app: &App, batch: u64) -> Vec<String> {
    let quorum = policy.quorum;
    options([
        ("appname", app.name.clone()),
        ("batch", batch.to_string()),
        ("min_quorum", quorum.to_string()),
        ("target_nresults", quorum.to_string()),
        ("max_error_results", (quorum + 4).to_string()),
        ("max_success_results", (quorum + 4).to_string()),
        ("max_total_results", (quorum + 10).to_string()),
        ("delay_bound", (policy.days * 86_400).to_string()),
    ])
}

/// The options of `create_work` that depend on the task. They are rounded, so that most tasks of a
/// split share them.
fn bounds(split: &Split, demand: &Demand) -> Vec<String> {
    let template = match split.data_files[demand.data_file].is_sticky {
        false => "templates/pulsefold_in",
        true => "templates/pulsefold_sticky_in",
    };
    let operations = |times: f64| format!("{:.3e}", demand.operations * times);
    let disk = split.disk_bound(demand).next_multiple_of(1 << 20);
    options([
        ("wu_template", template.into()),
        ("rsc_fpops_est", operations(1.0)),
        ("rsc_fpops_bound", operations(OPERATIONS_MARGIN)),
        ("credit", operations(CREDIT_PER_OPERATION)),
        ("rsc_memory_bound", split.memory_bound().to_string()),
        ("rsc_disk_bound", disk.to_string()),
    ])
}

fn options<const N: usize>(pairs: [(&str, String); N]) -> Vec<String> {
    let words = |(name, value)| [format!("--{name}"), value];
    pairs.into_iter().flat_map(words).collect()
}
