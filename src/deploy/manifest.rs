//! The files of a split folder. `split.json` and `job.xml` record all that `merge` needs.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::{Hash, Job};
use pulsefold_core::{MAX_WORK_UNIT_BYTES, WorkUnit};
use pulsefold_support::text::{self, quoted};
use serde::{Deserialize, Serialize};

/// The list of tasks, in the split folder.
pub const MANIFEST: &str = "split.json";
/// The work unit that holds every trial, in the split folder.
pub const JOB: &str = "job.xml";
/// The record of how a filterbank was cleaned, in the split folder. Only `merge` reads it.
pub const CLEANING: &str = "cleaning";
/// The filterbank or the time series of a split whose tasks have packed series, in the split folder. Only
/// `merge` reads it.
pub const SAMPLES: &str = "samples";
/// The folder that has a folder for each task.
pub const TASKS: &str = "tasks";
/// A task's work unit, in its folder.
pub const WORK_UNIT: &str = "workunit.xml";
/// A task's samples, in its folder.
pub const DATA: &str = "data";
/// What a task writes into its folder.
pub const RESULT: &str = "result";

const VERSION: u32 = 1;
/// Several times the size of a manifest with the most tasks that a split may have.
const MAX_MANIFEST_BYTES: u64 = 1 << 30;

/// The contents of `split.json`. People can edit that file, so its fields are not to be trusted
/// until [`Manifest::read_job`] has passed.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    version: u32,
    /// The split's name. A task's name is this, an underscore and the task's number.
    pub name: String,
    /// The hash of the work unit in `job.xml`.
    job: String,
    /// In the order of their trials.
    pub tasks: Vec<Task>,
    #[serde(flatten)]
    pub labels: Labels,
}

/// What only labels the candidates, and so is not in the job. A split of an earlier release has none.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Labels {
    /// Whether the header says that the samples have been barycentred.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub barycentric: Option<bool>,
    /// The beam's number in a receiver of several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub beam: Option<u32>,
    /// The options for `merge` that `split` was given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub follow_up: Vec<String>,
}

/// One task of a split.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// The name of its folder, and of its work unit on a BOINC server.
    pub name: String,
    /// Its trials, as the whole job numbers them.
    pub trials: Range<usize>,
    /// The series in its data file. Those of the search for single pulses are numbered after the rest.
    pub series: Range<usize>,
    /// The hash of its work unit, by which a result says which task it answers.
    pub work_unit: String,
}

impl Task {
    /// The task's folder within the split folder `split`.
    pub fn folder(&self, split: &Path) -> PathBuf {
        split.join(TASKS).join(&self.name)
    }
}

/// The name of task `number` of the `count` tasks of `split`.
pub fn task_name(split: &str, number: usize, count: usize) -> String {
    let digits = (count - 1).to_string().len().max(4);
    format!("{split}_{number:0digits$}")
}

/// A hash as the manifest spells it.
pub fn hex(hash: &Hash) -> String {
    blake3::Hash::from(*hash).to_string()
}

impl Manifest {
    /// The manifest that cuts `whole` into `runs` of trials, which are consecutive, not empty, and
    /// cover the job. The names start with `label`, or else with the name of the source.
    pub fn new(whole: &WorkUnit, runs: &[Range<usize>], label: Option<&str>) -> Manifest {
        let job = &whole.job;
        let name = split_name(whole, runs.len(), label);
        let task = |(number, trials): (usize, &Range<usize>)| Task {
            name: task_name(&name, number, runs.len()),
            trials: trials.clone(),
            series: match job.to_dedisperse() {
                Some(_) if trials.start < job.periodic_trials() => 0..job.series_count(),
                _ => job.stored_for(trials),
            },
            work_unit: hex(&WorkUnit::part(job, trials.clone()).hash()),
        };
        Manifest {
            version: VERSION,
            job: hex(&whole.hash()),
            tasks: runs.iter().enumerate().map(task).collect(),
            name,
            labels: Labels::default(),
        }
    }

    /// Whether the samples of its `job` have been barycentred. If the split does not say, a filterbank's
    /// have not, and time series may have been.
    pub fn is_barycentric(&self, job: &Job) -> Option<bool> {
        (self.labels.barycentric).or(job.is_of_filterbank().then_some(false))
    }

    /// Whether `other` has the same tasks, however it labels their candidates.
    pub fn is_same_split(&self, other: &Manifest) -> bool {
        (&self.name, &self.job, &self.tasks) == (&other.name, &other.job, &other.tasks)
    }

    /// Reads `split.json` in the folder `split`.
    pub fn read(split: &Path) -> Result<Manifest> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let path = split.join(MANIFEST);
        let bytes = text::read_bounded(&path, MAX_MANIFEST_BYTES).with_context(|| {
            let split = split.display();
            format!("{split} is not a folder that `split` wrote: {MANIFEST}")
        })?;
        let json = text::decode(&bytes);
        let damaged = || format!("{} is damaged", path.display());
        let Versioned { version } = serde_json::from_str(&json).with_context(damaged)?;
        ensure!(
            version == VERSION,
            "{} has format {version}, and this pulsefold reads format {VERSION}",
            path.display()
        );
        serde_json::from_str(&json).with_context(damaged)
    }

    /// The tasks, in runs that have the same data file.
    pub fn sharing_data(&self) -> impl Iterator<Item = &[Task]> {
        self.tasks.chunk_by(|one, next| one.series == next.series)
    }

    /// Reads the whole job from the folder `split`, and checks every field of the manifest against
    /// it.
    pub fn read_job(&self, split: &Path) -> Result<WorkUnit> {
        let whole = read_work_unit(&split.join(JOB))?;
        self.check(&whole).with_context(|| {
            format!(
                "{JOB} and {MANIFEST} in {} do not belong together; restore them, or run `split` \
                 again",
                split.display()
            )
        })?;
        Ok(whole)
    }

    /// Checks that the tasks' trials cover the job. All else follows from those trials, so it is
    /// worked out again and compared.
    fn check(&self, whole: &WorkUnit) -> Result<()> {
        let count = whole.job.trial_count();
        ensure!(
            hex(&whole.hash()) == self.job && whole.trials == (0..count) && whole.first_series == 0,
            "{JOB} is not the job that was split"
        );
        let mut next = 0;
        for (number, task) in self.tasks.iter().enumerate() {
            let Range { start, end } = task.trials;
            ensure!(
                start == next && start < end && end <= count,
                "task {number} has the `trials` {start} to {end}, but they must start at {next}, \
                 not be empty, and end by {count}"
            );
            ensure!(
                !(start + 1..end).contains(&whole.job.periodic_trials()),
                "task {number} has `trials` both for periods and for single pulses"
            );
            next = end;
        }
        ensure!(
            next == count,
            "the `tasks` hold {next} of the job's {count} trials"
        );

        let runs: Vec<_> = self.tasks.iter().map(|task| task.trials.clone()).collect();
        let label = self.name.rsplit_once('_').map(|(label, _)| label);
        let expected = Manifest::new(whole, &runs, label);
        let mismatch = |field: &str, found: &str, right: &str| {
            format!(
                "`{field}` is {}, where the job gives {right:?}",
                quoted(found)
            )
        };
        ensure!(
            self.name == expected.name,
            mismatch("name", &self.name, &expected.name)
        );
        let fields = |task: &Task| {
            let series = format!("{} to {}", task.series.start, task.series.end);
            [
                ("name", task.name.clone()),
                ("series", series),
                ("work_unit", task.work_unit.clone()),
            ]
        };
        for (number, (task, right)) in self.tasks.iter().zip(&expected.tasks).enumerate() {
            for ((field, found), (_, right)) in fields(task).into_iter().zip(fields(right)) {
                ensure!(
                    found == right,
                    "in task {number}, {}",
                    mismatch(field, &found, &right)
                );
            }
        }
        Ok(())
    }
}

/// A name that is safe in a shell, a URL and a submit file. It differs for each job and for each
/// number of tasks.
fn split_name(whole: &WorkUnit, count: usize, label: Option<&str>) -> String {
    let source = label
        .or(whole.job.observation.source_name.as_deref())
        .unwrap_or("");
    let safe = |letter: char| match letter {
        '+' => 'p',
        _ if letter.is_ascii_alphanumeric() => letter,
        _ => '-',
    };
    let plain: String = source.chars().map(safe).take(32).collect();
    let stem = Some(plain.trim_matches('-')).filter(|stem| !stem.is_empty());
    let mut hasher = blake3::Hasher::new();
    hasher
        .update(&whole.hash())
        .update(&(count as u64).to_le_bytes());
    format!(
        "{}_{}",
        stem.unwrap_or("obs"),
        &hasher.finalize().to_hex()[..10]
    )
}

/// Reads and checks a work unit's file. A file past the limit on its size is not read to its end.
pub fn read_work_unit(path: &Path) -> Result<WorkUnit> {
    let attempt = || WorkUnit::from_xml(&text::read_bounded(path, MAX_WORK_UNIT_BYTES)?);
    attempt().with_context(|| format!("cannot read the work unit {}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use pulsefold_core::job::Input;

    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;
    use pulsefold_core::job::{Encoding, Grid, Job, SearchRange, Series, Shape};
    use serde_json::{Value, json};
    use tempfile::TempDir;

    use super::*;

    /// A folder with the `job.xml` of three series at two accelerations, and its manifest.
    fn split(label: &str) -> (TempDir, Value) {
        let shape = Shape {
            nsamples: 4096,
            tsamp: 1e-3,
        };
        let series = [1.0, 2.0, 3.0].map(|dm| Series::unread(Some(dm), shape, Encoding::U8));
        let range = SearchRange::new(0.03, 0.1, 24, 27);
        let mut job = Job::new(Input::Series(series.into()), vec![range]);
        job.accelerations = Grid {
            first: 0.0,
            step: 5.0,
            count: 2,
        };
        let whole = WorkUnit::whole(job.try_into().unwrap());
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(JOB), whole.to_xml()).unwrap();
        let manifest = Manifest::new(&whole, &[0..1, 1..2, 2..6], Some(label));
        (folder, serde_json::to_value(manifest).unwrap())
    }

    fn open(folder: &TempDir, manifest: impl AsRef<[u8]>) -> Result<WorkUnit> {
        fs::write(folder.path().join(MANIFEST), manifest).unwrap();
        Manifest::read(folder.path())?.read_job(folder.path())
    }

    /// The JSON pointer of every value within `value`.
    fn places(value: &Value, prefix: &str) -> Vec<String> {
        let children: Vec<(String, &Value)> = match value {
            Value::Object(fields) => fields.iter().map(|(name, v)| (name.clone(), v)).collect(),
            Value::Array(items) => (0..).map(|i: usize| i.to_string()).zip(items).collect(),
            _ => Vec::new(),
        };
        let within = |(name, child): (String, &Value)| places(child, &format!("{prefix}/{name}"));
        children
            .into_iter()
            .flat_map(within)
            .chain([prefix.to_owned()])
            .collect()
    }

    #[test]
    fn an_edited_series_is_refused_with_its_right_value() {
        let (folder, mut manifest) = split("a");
        manifest["tasks"][2]["series"]["end"] = json!(99);
        let error = format!("{:#}", open(&folder, manifest.to_string()).unwrap_err());
        let cause = r#"in task 2, `series` is "1 to 99", where the job gives "1 to 3""#;
        assert!(error.ends_with(cause), "{error}");
    }

    #[test]
    fn saving_it_from_an_editor_does_no_harm() {
        let (folder, manifest) = split("a");
        let saved = format!("\u{feff}{manifest:#}").replace('\n', "\r\n");
        open(&folder, &saved).unwrap();
        let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        open(&folder, utf16).unwrap();
    }

    #[test]
    fn a_work_unit_past_the_limit_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(MAX_WORK_UNIT_BYTES + 1).unwrap();
        let error = format!("{:#}", read_work_unit(file.path()).unwrap_err());
        assert!(error.contains("larger than the limit"), "{error}");
    }

    fn strange_value() -> impl Strategy<Value = Value> {
        let names = ["", "..", "../a_0000", "/a", "a\\b", "a\n", "_", "é"];
        prop_oneof![
            (-1..8_i64).prop_map(Value::from),
            select(names.to_vec()).prop_map(Value::from),
            select(vec![
                json!(u64::MAX),
                json!(0.5),
                json!(null),
                json!([]),
                json!({})
            ]),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 400,
            rng_seed: RngSeed::Fixed(6),
            failure_persistence: None,
            ..Default::default()
        })]

        /// A value is replaced by a strange one, or by another value of the same manifest.
        #[test]
        fn a_manifest_is_accepted_only_as_it_was_written(
            label in select(vec!["a", "", "-J0534+2200 (Crab)_", "long name "]),
            place: Index,
            other: Index,
            strange in prop::option::of(strange_value()),
        ) {
            let (folder, good) = split(&label.repeat(4));
            prop_assert!(open(&folder, good.to_string()).is_ok());
            let (places, mut edited) = (places(&good, ""), good.clone());
            let copy = || good.pointer(other.get::<String>(&places)).unwrap().clone();
            let value = strange.unwrap_or_else(copy);
            *edited.pointer_mut(place.get::<String>(&places)).unwrap() = value;
            match open(&folder, edited.to_string()) {
                Ok(_) => prop_assert_eq!(edited, good),
                Err(error) => prop_assert!(error.to_string().contains(MANIFEST), "{error}"),
            }
        }
    }
}
