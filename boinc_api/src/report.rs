//! The progress, CPU time and other news that the client is sent.

use std::time::Duration;

use crate::InitData;
use crate::channel::Channel;
use crate::sys::Segment;

/// What the client has yet to be told.
pub(crate) struct Report {
    /// Of earlier runs and of workers.
    pub other_cpu_time: Duration,
    pub checkpoint_cpu_time: Duration,
    /// That number in the last status sent, and in the one before, which the client has read.
    checkpoint_sent: Duration,
    checkpoint_read: Duration,
    pub fraction_done: f64,
    pub want_network: bool,
    /// Cumulative floating-point and integer operations.
    pub operations: Option<(f64, f64)>,
    /// Cumulative bytes sent and received.
    pub traffic: Option<(u64, u64)>,
    /// Whether a status is due whatever the time.
    pub urgent: bool,
    pub new_trickle: bool,
    pub new_upload: bool,
    pub graphics: Vec<String>,
}

impl Report {
    pub fn new(init: &InitData) -> Report {
        Report {
            other_cpu_time: init.wu_cpu_time,
            checkpoint_cpu_time: init.wu_cpu_time,
            checkpoint_sent: init.wu_cpu_time,
            checkpoint_read: init.wu_cpu_time,
            fraction_done: init.fraction_done_range.0,
            want_network: false,
            operations: None,
            traffic: None,
            urgent: false,
            new_trickle: false,
            new_upload: false,
            graphics: Vec::new(),
        }
    }

    pub fn cpu_time(&self) -> Duration {
        self.other_cpu_time
            .saturating_add(crate::sys::cpu_time())
            .max(self.checkpoint_cpu_time)
    }

    /// The client sees a checkpoint only as a change in this number, so it changes even if the CPU
    /// clock has not.
    pub fn note_checkpoint(&mut self) {
        let least = self
            .checkpoint_cpu_time
            .saturating_add(Duration::from_micros(2));
        self.checkpoint_cpu_time = self.cpu_time().max(least);
        self.urgent = true;
    }

    pub fn send_status(&mut self, segment: &Segment) -> bool {
        let mut status = String::new();
        let mut line = |name: &str, value: String| status += &format!("<{name}>{value}</{name}>\n");
        line(
            "current_cpu_time",
            format!("{:.6}", self.cpu_time().as_secs_f64()),
        );
        line(
            "checkpoint_cpu_time",
            format!("{:.6}", self.checkpoint_cpu_time.as_secs_f64()),
        );
        line("fraction_done", format!("{:.9}", self.fraction_done));
        if self.want_network {
            line("want_network", "1".into());
        }
        if let Some((floating, integer)) = self.operations {
            line("fpops_cumulative", format!("{floating:e}"));
            line("intops_cumulative", format!("{integer:e}"));
        }
        if let Some((sent, received)) = self.traffic {
            line("bytes_sent", sent.to_string());
            line("bytes_received", received.to_string());
        }
        let sent = segment.send(Channel::Status, &status);
        if sent {
            self.urgent = false;
            self.checkpoint_read = self.checkpoint_sent;
            self.checkpoint_sent = self.checkpoint_cpu_time;
        }
        sent
    }

    /// Whether the client has yet to read of the last checkpoint.
    pub fn has_unread_checkpoint(&self, segment: &Segment) -> bool {
        let read = match segment.is_full(Channel::Status) {
            true => self.checkpoint_read,
            false => self.checkpoint_sent,
        };
        read != self.checkpoint_cpu_time
    }

    /// Sends what there is room for of the other news, and says whether all has gone.
    pub fn send_notes(&mut self, segment: &Segment) -> bool {
        if self
            .graphics
            .first()
            .is_some_and(|note| segment.send(Channel::Graphics, note))
        {
            self.graphics.remove(0);
        }
        let note = match (self.new_trickle, self.new_upload) {
            (false, false) => return true,
            (true, false) => "<have_new_trickle_up/>\n",
            (false, true) => "<have_new_upload_file/>\n",
            (true, true) => "<have_new_trickle_up/>\n<have_new_upload_file/>\n",
        };
        let sent = segment.send(Channel::TrickleUp, note);
        if sent {
            (self.new_trickle, self.new_upload) = (false, false);
        }
        sent
    }
}
