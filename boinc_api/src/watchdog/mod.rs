//! Deciding that the client is dead, and never deciding it wrongly.
//!
//! A false alarm is far worse than a late one. The client restarts the task, the alarm recurs, and
//! at the 101st exit the client fails the task with error -226.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

use crate::InitData;
use crate::sys::{self, Presence};

/// The client sends a heartbeat each second, so one this recent proves it alive.
const FRESH: Duration = Duration::from_secs(2);
/// How long heartbeats may stop before the client counts as dead, when its process cannot be seen.
const SILENCE: Duration = Duration::from_secs(30);
/// How often the client's process is looked for.
const PROBE_PERIOD: Duration = Duration::from_millis(250);
/// The most time that one step counts for. A longer gap means that this process was not running, so
/// the client may not have been either.
const LONGEST_STEP: Duration = Duration::from_millis(500);

/// Why the client was taken for dead.
///
/// A process that may not be probed counts as alive, a fresh heartbeat overrules any probe, and time
/// in which this process did not run, as when the computer sleeps, is not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Evidence {
    /// The client's process was seen alive and is gone, and heartbeats have stopped.
    ProcessGone {
        /// The client's process.
        pid: u32,
    },
    /// The client's pid now belongs to a process that started at another time, and heartbeats have
    /// stopped.
    PidReused {
        /// The client's process.
        pid: u32,
    },
    /// The client's process is gone, and a new client is starting this task again.
    Replaced {
        /// The old client's process.
        pid: u32,
    },
    /// No heartbeat came for 30 s, and the client's process is not given or cannot be seen from here.
    NoHeartbeat,
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Evidence::ProcessGone { pid } => write!(
                f,
                "its process {pid} has ended and its heartbeats have stopped"
            ),
            Evidence::PidReused { pid } => {
                write!(
                    f,
                    "its pid {pid} now belongs to another process and its heartbeats have stopped"
                )
            }
            Evidence::Replaced { pid } => write!(
                f,
                "its process {pid} has ended and a new client has the slot"
            ),
            Evidence::NoHeartbeat => {
                write!(
                    f,
                    "no heartbeat for {} s, and its process cannot be seen",
                    SILENCE.as_secs()
                )
            }
        }
    }
}

/// What the process table says of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    /// It started this many seconds before this process. Unlike its start time, which Linux derives
    /// from the clock, this stays the same when the clock is set.
    Older(i64),
    /// It has ended, but its parent has not collected it.
    Zombie,
    /// The table does not show it, or does not show when it started.
    Hidden,
}

/// The questions that the watchdog asks of the system. Tests supply simulated answers.
pub(crate) trait Probe {
    /// Whether the process exists. This is cheap to ask.
    fn presence(&mut self, pid: u32) -> Presence;
    /// The process's entry in the process table. This is slow on Windows, so it is asked for only
    /// at the start and while heartbeats are missing.
    fn entry(&mut self, pid: u32) -> Entry;
    /// The pid that `init_data.xml` names now.
    fn named_client(&mut self) -> Option<u32>;
}

/// The real system, for the task in `slot`.
pub(crate) struct Host {
    pub slot: PathBuf,
}

impl Probe for Host {
    fn presence(&mut self, pid: u32) -> Presence {
        sys::presence(pid)
    }

    fn entry(&mut self, pid: u32) -> Entry {
        let look = || {
            let (client, own) = (Pid::from_u32(pid), Pid::from_u32(std::process::id()));
            let mut system = System::new().ok()?;
            let both = [client, own];
            let wanted = ProcessesToUpdate::Some(&both[..if client == own { 1 } else { 2 }]);
            system.refresh_processes_specifics(
                wanted,
                true,
                ProcessRefreshKind::nothing().without_tasks(),
            );
            let (client, own) = (system.process(client)?, system.process(own)?);
            if client.status() == ProcessStatus::Zombie {
                return Some(Entry::Zombie);
            }
            // Zero stands for a start time that may not be read.
            let known = client.start_time() != 0 && own.start_time() != 0;
            known.then(|| Entry::Older(own.start_time() as i64 - client.start_time() as i64))
        };
        look().unwrap_or(Entry::Hidden)
    }

    fn named_client(&mut self) -> Option<u32> {
        InitData::read(&self.slot).ok()?.client_pid
    }
}

/// A process that was seen alive and is taken to be the client.
#[derive(Clone, Copy)]
struct Client {
    pid: u32,
    entry: Entry,
}

/// Judges from heartbeats and the process table whether the client has died.
pub(crate) struct Watchdog<P> {
    probe: P,
    /// The client's process, or `None` if heartbeats are all there is to go by.
    client: Option<Client>,
    /// The time since the last heartbeat.
    silence: Duration,
    since_probe: Duration,
    /// How many heartbeats have come since the client's process was first found missing.
    beats_after_death: Option<u32>,
}

impl<P: Probe> Watchdog<P> {
    pub fn new(pid: Option<u32>, mut probe: P) -> Watchdog<P> {
        let client = pid
            .filter(|&pid| probe.presence(pid) != Presence::Absent)
            .map(|pid| Client {
                pid,
                entry: probe.entry(pid),
            })
            // The client started this process, so a younger one is something else.
            .filter(|client| !matches!(client.entry, Entry::Older(..0)));
        Watchdog {
            probe,
            client,
            silence: Duration::ZERO,
            since_probe: Duration::ZERO,
            beats_after_death: None,
        }
    }

    /// Advances by `elapsed`, in which a heartbeat did or did not come. Returns the evidence once
    /// the client is known to be dead.
    pub fn step(&mut self, elapsed: Duration, heartbeat: bool) -> Option<Evidence> {
        let elapsed = elapsed.min(LONGEST_STEP);
        self.silence = if heartbeat {
            Duration::ZERO
        } else {
            self.silence + elapsed
        };
        let Some(client @ Client { pid, .. }) = self.client else {
            return (self.silence >= SILENCE).then_some(Evidence::NoHeartbeat);
        };

        if let (true, Some(beats)) = (heartbeat, &mut self.beats_after_death) {
            *beats += 1;
            if self.probe.named_client().is_some_and(|named| named != pid) {
                return Some(Evidence::Replaced { pid });
            }
            // One heartbeat may have been waiting in the channel when the client died. Several mean
            // that the client is alive in another pid namespace, and that the watched process only
            // had the same number.
            if *beats > 2 {
                self.client = None;
            }
            return None;
        }

        self.since_probe += elapsed;
        if self.since_probe < PROBE_PERIOD {
            return None;
        }
        self.since_probe = Duration::ZERO;
        let death = self.death(client);
        self.beats_after_death = death.map(|_| self.beats_after_death.unwrap_or(0));
        death.filter(|_| self.silence >= FRESH)
    }

    /// What the process table holds against the client being alive, if anything.
    fn death(&mut self, Client { pid, entry }: Client) -> Option<Evidence> {
        if self.probe.presence(pid) == Presence::Absent {
            return Some(Evidence::ProcessGone { pid });
        }
        if self.silence < FRESH {
            return None;
        }
        match (entry, self.probe.entry(pid)) {
            (_, Entry::Zombie) => Some(Evidence::ProcessGone { pid }),
            // Start times are whole seconds, so the difference of two may be off by one.
            (Entry::Older(was), Entry::Older(is)) if was.abs_diff(is) > 1 => {
                Some(Evidence::PidReused { pid })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests;
