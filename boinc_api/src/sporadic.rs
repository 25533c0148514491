//! Sporadic applications, which run all the time but compute only when they have asked for a turn.
//! The project marks the application so, and clients from 8.0 on take part.

use crate::Task;

/// Whether a sporadic application may compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Turn {
    /// Computing is suspended, the processors are taken, or the client has not said.
    #[default]
    Withheld,
    /// The application would get a turn if it [asked](Task::want_to_compute).
    Available,
    /// The application should compute. The client can take the turn back at any time.
    Granted,
}

impl Turn {
    /// Reads a heartbeat's `sporadic_ca`. The client leaves it out just after it has ended a turn.
    pub(crate) fn from_number(number: Option<f64>) -> Turn {
        match number {
            Some(2.0) => Turn::Available,
            Some(3.0) => Turn::Granted,
            _ => Turn::Withheld,
        }
    }
}

impl Task {
    /// Asks for a turn to compute, or gives it back. [`Event::Turn`](crate::Event::Turn) answers.
    pub fn want_to_compute(&self, is_wanted: bool) {
        let report = &mut self.shared.lock().report;
        report.urgent |= report.wants_turn.replace(is_wanted) != Some(is_wanted);
    }

    /// Whether a sporadic application may compute now. Standalone, it always may.
    pub fn turn(&self) -> Turn {
        match self.is_standalone() {
            true => Turn::Granted,
            false => self.heartbeat().unwrap_or_default().turn,
        }
    }
}
