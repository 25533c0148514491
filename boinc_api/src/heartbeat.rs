//! The message that a live client sends each second.

use crate::{Section, Turn};

/// What the client says with each heartbeat.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Heartbeat {
    /// Bytes of memory that the task uses, as the client measures it.
    pub memory_used: f64,
    /// Bytes of memory above which the client will suspend or abort the task.
    pub memory_allowed: f64,
    /// Whether the volunteer has forbidden use of the network for now.
    pub network_suspended: bool,
    /// Whether a sporadic application may compute.
    pub turn: Turn,
}

impl Heartbeat {
    pub(crate) fn parse(message: &Section) -> Heartbeat {
        Heartbeat {
            memory_used: message.number("wss").unwrap_or(0.0),
            memory_allowed: message.number("max_wss").unwrap_or(0.0),
            network_suspended: message.flag("network_suspended").unwrap_or(false),
            turn: Turn::from_number(message.number("sporadic_ca")),
        }
    }
}
