//! The host of a standalone run: a person, or a batch system.

use std::io::IsTerminal;
use std::time::Instant;

use indicatif::{ProgressBar, ProgressStyle};

use super::logger;
use super::run_options::SaveOptions;
use crate::supervisor::{Host, Request, signals};

const DEFAULT_CHECKPOINT_PERIOD: f64 = 60.0;
const BAR_STEPS: u64 = 100_000;

pub struct Terminal {
    options: SaveOptions,
    start: Instant,
    wants_bar: bool,
    bar: Option<ProgressBar>,
    /// The progress first told and the progress last told, while trials are running.
    fractions: Option<(f64, f64)>,
}

impl Terminal {
    /// Catches Ctrl-C from now on.
    pub fn new(options: &SaveOptions) -> Terminal {
        signals::catch();
        Terminal {
            options: options.clone(),
            start: Instant::now(),
            wants_bar: std::io::stderr().is_terminal() && log::log_enabled!(log::Level::Info),
            bar: None,
            fractions: None,
        }
    }

    /// Says what the wait is for.
    pub fn stage(&mut self, name: &'static str) {
        self.fractions = None;
        if let Some(bar) = self.bar() {
            bar.set_style(style("{spinner} {msg}"));
            bar.set_message(name);
        }
    }

    pub fn clear(&mut self) {
        logger::set_bar(None);
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }

    fn bar(&mut self) -> Option<&ProgressBar> {
        if self.wants_bar && self.bar.is_none() {
            self.bar = Some(ProgressBar::new(BAR_STEPS));
            logger::set_bar(self.bar.clone());
        }
        self.bar.as_ref()
    }

    /// Only after some progress, or a run that is restarted for ever might never end.
    fn time_is_up(&self) -> bool {
        let late = |seconds| self.start.elapsed().as_secs_f64() >= seconds;
        self.options.exit_after.is_some_and(late) && self.fractions.is_some_and(|(a, b)| b > a)
    }
}

fn style(template: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(template).expect("a constant template");
    style
        .progress_chars("=> ")
        .tick_chars("||||////----\\\\\\\\ ")
}

impl Host for Terminal {
    fn request(&mut self) -> Request {
        if let Some(bar) = &self.bar {
            bar.tick();
        }
        match signals::caught() || self.time_is_up() {
            true => Request::Quit,
            false => Request::Run,
        }
    }

    fn progress(&mut self, fraction_done: f64, _worker_seconds: f64) {
        let first = self.fractions.map(|(first, _)| first);
        self.fractions = Some((first.unwrap_or(fraction_done), fraction_done));
        if let Some(bar) = self.bar() {
            if first.is_none() {
                bar.set_style(style("searching [{wide_bar}] {percent:>3}%, {eta} left"));
            }
            bar.set_position((fraction_done * BAR_STEPS as f64) as u64);
            // What a checkpoint brought says nothing of the speed.
            if first.is_none() {
                bar.reset_eta();
            }
        }
    }

    fn checkpoint_period(&self) -> f64 {
        (self.options.checkpoint_period).unwrap_or(DEFAULT_CHECKPOINT_PERIOD)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.clear();
    }
}
