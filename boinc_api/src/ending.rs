//! Ending a run so that the client understands it.

use std::time::{Duration, Instant};

use crate::channel::{Channel, TICK};
use crate::error::describe;
use crate::exit::{LONGEST_DELAY, write_retry};
use crate::{Exit, Halt, Message, Stop, Task, fs, names};

/// How long to wait for room for the last status. The client empties each channel once a second.
const LAST_STATUS_WAIT: Duration = Duration::from_millis(1500);

impl Task {
    /// Tells the client how the run ended, releases the slot, and gives the code to exit with.
    ///
    /// Close the output files and release the GPU first. After a success every output that is not
    /// optional must exist, even if it is empty.
    ///
    /// | Outcome | Exit code | The client |
    /// |---|---|---|
    /// | `Ok(())` | 0 | uploads the outputs and reports success |
    /// | [`Halt::Stopped`] | 0, or 194 after an abort | starts the task again later, unless aborted |
    /// | [`Halt::Retry`] | 0; standalone 75, as nothing will retry | starts it again after the delay |
    /// | [`Halt::Failed`] | its own | reports the failure |
    ///
    /// Once the client has asked for a stop, any `Halt` counts as that stop, so an error met on the
    /// way out does not fail the task.
    ///
    /// If no stop was asked for, this waits up to 1.5 s for room to send a last status. Before a
    /// temporary exit it waits up to 1.5 s more for the client to learn of the last checkpoint.
    pub fn end(self, outcome: Result<(), Halt>) -> Exit {
        self.end_with(outcome, None)
    }

    /// Ends in success, as [`Task::end`] does, with a message for the volunteer.
    pub fn finish_with(self, message: impl Into<Message>) -> Exit {
        self.end_with(Ok(()), Some(message.into()))
    }

    fn end_with(mut self, outcome: Result<(), Halt>, farewell: Option<Message>) -> Exit {
        self.stop_monitor();
        let stop = self.shared.lock().control.wanted_stop();
        let outcome = outcome.map_err(|halt| stop.map_or(halt, Halt::Stopped));
        if outcome.is_ok() {
            self.set_progress(1.0);
        }
        match stop {
            Some(Stop::ClientGone(_)) => {}
            Some(_) => self.send_last_status(Duration::ZERO),
            None => self.send_last_status(LAST_STATUS_WAIT),
        }
        if let Err(Halt::Retry { .. }) = outcome {
            self.wait_until_checkpoint_is_read();
        }

        let (log, launched) = (&self.shared.log, self.shared.launched);
        let finish = |code: u8, message: Option<&Message>| {
            let lines = format!(
                "{code}\n{}",
                message.map(Message::lines).unwrap_or_default()
            );
            (
                Exit(code),
                launched.then(|| fs::write_atomic(self.slot().join(names::FINISH), lines)),
            )
        };
        let (exit, written) = match outcome {
            Ok(()) => finish(0, farewell.as_ref()),
            Err(Halt::Failed { code, message }) => {
                log(message.text());
                finish(code.get(), Some(&message))
            }
            Err(Halt::Stopped(stop)) => {
                log(&format!("stopping: {stop}"));
                (Exit::after(stop), None)
            }
            Err(Halt::Retry { delay, message }) if launched => {
                log(&format!(
                    "trying again in {} s: {}",
                    delay.min(LONGEST_DELAY).as_secs(),
                    message.text()
                ));
                (Exit(0), Some(write_retry(self.slot(), delay, &message)))
            }
            Err(Halt::Retry { message, .. }) => {
                log(message.text());
                (Exit(75), None)
            }
        };
        // If the file could not be written, an exit with 0 makes the client run the task again,
        // which loses nothing.
        if let Some(Err(error)) = written {
            log(&describe(&error));
        }
        exit
    }

    /// Sends the final status, waiting up to `wait` for the channel to be empty. The client reads
    /// one more status after the exit, and reports the CPU time in it to the project.
    fn send_last_status(&self, wait: Duration) {
        let Some(segment) = &self.shared.segment else {
            return;
        };
        let report = &mut self.shared.lock().report;
        let start = Instant::now();
        let mut sent = false;
        loop {
            sent = sent || report.send_status(segment);
            if (report.send_notes(segment) && sent) || start.elapsed() >= wait {
                return;
            }
            std::thread::sleep(TICK);
        }
    }

    /// Waits until the client has read a status that announces the last checkpoint.
    ///
    /// A checkpoint resets the client's count of temporary exits, but only if the client reads of
    /// it before the exit. A quit or an abort ends the wait, because the client does not count an
    /// exit that it asked for.
    fn wait_until_checkpoint_is_read(&self) {
        let Some(segment) = &self.shared.segment else {
            return;
        };
        let report = &mut self.shared.lock().report;
        let start = Instant::now();
        while report.has_unread_checkpoint(segment) && start.elapsed() < LAST_STATUS_WAIT {
            let request = segment.receive(Channel::Control).unwrap_or_default();
            if request.contains("<quit/>") || request.contains("<abort/>") {
                return;
            }
            if report.urgent {
                report.send_status(segment);
            }
            std::thread::sleep(TICK);
        }
    }
}
