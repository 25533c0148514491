//! The progress, CPU time and other news that the client is sent.

use std::time::Duration;

use crate::InitData;
use crate::channel::Channel;
use crate::sys::Segment;

/// What the client has yet to be told.
pub(crate) struct Report {
    /// The CPU time of earlier runs and of worker processes.
    pub other_cpu_time: Duration,
    /// The task's CPU time at its last checkpoint.
    pub checkpoint_cpu_time: Duration,
    /// The `checkpoint_cpu_time` in the last status that was sent.
    checkpoint_sent: Duration,
    /// The `checkpoint_cpu_time` in the status before that, which the client must have read.
    checkpoint_read: Duration,
    pub fraction_done: f64,
    pub want_network: bool,
    /// Cumulative floating-point and integer operations.
    pub operations: Option<(f64, f64)>,
    /// Cumulative bytes sent and received.
    pub traffic: Option<(u64, u64)>,
    /// A process that the client should count as the task's.
    pub other_pid: Option<u32>,
    /// The bytes of memory in use, or 0 to leave the measuring to the client.
    pub memory_used: u64,
    /// Whether a sporadic application wants to compute, once it has said.
    pub wants_turn: Option<bool>,
    /// Whether to send a status at once, without waiting for the next regular one.
    pub urgent: bool,
    /// Whether the client has yet to be told of a trickle message.
    pub new_trickle: bool,
    /// Whether the client has yet to be told of a request for an upload.
    pub new_upload: bool,
    /// Messages that wait for the graphics channel.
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
            other_pid: None,
            memory_used: 0,
            wants_turn: None,
            urgent: false,
            new_trickle: false,
            new_upload: false,
            graphics: Vec::new(),
        }
    }

    /// The task's whole CPU time, which is never less than that of its last checkpoint.
    pub fn cpu_time(&self) -> Duration {
        self.other_cpu_time
            .saturating_add(crate::sys::cpu_time())
            .max(self.checkpoint_cpu_time)
    }

    /// Records a checkpoint. The client sees one only as a change in `checkpoint_cpu_time`, so that
    /// number is raised even if the CPU clock has not moved.
    pub fn note_checkpoint(&mut self) {
        let least = self
            .checkpoint_cpu_time
            .saturating_add(Duration::from_micros(2));
        self.checkpoint_cpu_time = self.cpu_time().max(least);
        self.urgent = true;
    }

    /// Sends the status and returns true, unless the client has not read the last one yet.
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
        if let Some(pid) = self.other_pid {
            line("other_pid", pid.to_string());
        }
        if self.memory_used > 0 {
            line("wss", self.memory_used.to_string());
        }
        if let Some(is_wanted) = self.wants_turn {
            line("sporadic_ac", if is_wanted { "2" } else { "1" }.into());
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

    /// Sends the news of graphics, trickles and uploads, as far as their channels have room.
    /// Returns true if no news of a trickle or an upload is still waiting.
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
