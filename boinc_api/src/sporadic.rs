//! Sporadic applications, which run all the time but compute only when they have asked for a turn.
//! The project marks the application so, and clients from 8.0 on take part.

/// Whether a sporadic application may compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Turn {
    /// Computing is suspended, the processors are taken, or the client has not said.
    #[default]
    Withheld,
    /// The application would get a turn if it [asked](crate::Task::want_to_compute).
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
