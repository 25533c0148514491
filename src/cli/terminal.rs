//! What a person or a batch system sees of a standalone run, and how they stop it.

use std::io::IsTerminal;
use std::ops::ControlFlow;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};

use super::logger;
use crate::runner::{Stage, Status};
use crate::supervisor::signals;

/// What is said when a run stops with a checkpoint.
pub const RESUMABLE: &str = "interrupted; the same command carries on from the checkpoint";

const BAR_STEPS: u64 = 100_000;

/// Draws the progress bar, and stops the run at a signal or after `--exit-after`.
pub struct Terminal {
    exit_after: Option<f64>,
    start: Instant,
    bar: Option<ProgressBar>,
    /// The first status of the present stage.
    first: Option<Status>,
}

impl Terminal {
    /// Catches Ctrl-C from now on. `exit_after` is in seconds.
    pub fn new(exit_after: Option<f64>) -> Terminal {
        signals::catch();
        let wants_bar = std::io::stderr().is_terminal() && log::log_enabled!(log::Level::Info);
        let bar = wants_bar.then(|| ProgressBar::new(BAR_STEPS));
        logger::set_bar(bar.clone());
        Terminal {
            exit_after,
            start: Instant::now(),
            bar,
            first: None,
        }
    }

    /// Shows `status`, and says whether the run should go on.
    pub fn update(&mut self, status: Status) -> ControlFlow<()> {
        let same_stage = self.first.filter(|first| first.stage == status.stage);
        let first = *self.first.insert(same_stage.unwrap_or(status));
        if let Some(bar) = &self.bar {
            bar.set_position((status.fraction_done * BAR_STEPS as f64) as u64);
            if same_stage.is_none() {
                bar.set_style(style(status.stage));
                // The progress that a checkpoint brought says nothing of the speed.
                bar.reset_eta();
            }
            bar.tick();
        }
        // A run must make some progress before its time is up, or restarting it might never end it.
        let has_progressed = status.fraction_done > first.fraction_done;
        let is_late = |seconds| self.start.elapsed().as_secs_f64() >= seconds;
        match signals::caught() || has_progressed && self.exit_after.is_some_and(is_late) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }
}

fn style(stage: Stage) -> ProgressStyle {
    let template = match stage {
        Stage::Reading => "{spinner} reading",
        Stage::Searching => "searching [{wide_bar}] {percent:>3}%, {eta} left",
        Stage::Sifting => "{spinner} sifting and folding the candidates",
    };
    let style = ProgressStyle::with_template(template).expect("a constant template");
    style
        .progress_chars("=> ")
        .tick_chars("||||////----\\\\\\\\ ")
}

impl Drop for Terminal {
    fn drop(&mut self) {
        logger::set_bar(None);
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}
