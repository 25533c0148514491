//! The options that size a split's tasks.

use anyhow::{Result, ensure};
use pulsefold_core::plan::{CORE_SPEED, H100_SPEED};

use crate::deploy::partition::Trials;
use crate::deploy::split::MAX_TASKS;

#[derive(clap::Args, Debug)]
pub struct Sizing {
    /// The number of tasks; at most one for each trial
    #[arg(long, value_name = "N", conflicts_with = "task_seconds")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=MAX_TASKS as i64))]
    pub tasks: Option<u32>,

    /// How long a task should take on the reference device
    #[arg(long, value_name = "SECONDS", default_value = "3600", value_parser = positive)]
    task_seconds: f64,

    /// The reference device: `core` (one CPU core), `h100`, or operations a second, such as 2e11
    #[arg(long, value_name = "DEVICE", default_value = "core", value_parser = reference)]
    pub reference: Reference,
}

/// The device whose speed turns operations into time.
#[derive(Clone, Debug)]
pub struct Reference {
    pub name: &'static str,
    /// Operations a second.
    pub speed: f64,
}

fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.ok_or("expected a number above 0")
}

fn reference(text: &str) -> Result<Reference, &'static str> {
    let (name, speed) = match text.to_ascii_lowercase().as_str() {
        "core" | "cpu" => ("one CPU core", CORE_SPEED),
        "h100" => ("an H100", H100_SPEED),
        number => (
            "the reference device",
            positive(number).map_err(|_| "expected `core`, `h100` or operations a second")?,
        ),
    };
    Ok(Reference { name, speed })
}

impl Sizing {
    /// The number of tasks to cut `trials` into.
    pub fn task_count(&self, trials: &Trials) -> Result<usize> {
        let seconds = trials.operations(&(0..trials.count())) / self.reference.speed;
        let by_time = (seconds / self.task_seconds).ceil() as usize;
        let count = self
            .tasks
            .map_or(by_time, |asked| asked as usize)
            .min(trials.count())
            .max(trials.fewest_tasks());
        ensure!(
            count <= MAX_TASKS,
            "that makes {count} tasks, and a split holds {MAX_TASKS} at most; raise --task-seconds"
        );
        Ok(count)
    }
}
