//! The time that each stage takes.

use std::time::Instant;

/// Seconds spent in each stage of a run, by the stage's name.
pub type Timings = Vec<(String, f64)>;

/// Adds up seconds by stage.
#[derive(Default)]
pub struct Stopwatch(pub Timings);

impl Stopwatch {
    pub fn add(&mut self, stage: &str, seconds: f64) {
        match self.0.iter_mut().find(|(name, _)| name == stage) {
            Some((_, total)) => *total += seconds,
            None => self.0.push((stage.to_owned(), seconds)),
        }
    }

    pub fn add_all(&mut self, timings: Timings) {
        for (stage, seconds) in timings {
            self.add(&stage, seconds);
        }
    }

    pub fn time<T>(&mut self, stage: &str, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = work();
        self.add(stage, start.elapsed().as_secs_f64());
        outcome
    }
}
