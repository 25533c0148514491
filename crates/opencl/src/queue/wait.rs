//! Waiting for commands by polling, with a sleep between looks. OpenCL's blocking calls are
//! avoided, because they spin on some drivers and have no deadline.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use opencl3::event::{
    CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS, CL_PROFILING_COMMAND_END,
    CL_PROFILING_COMMAND_START,
};

use super::{Pending, Queue};
use crate::api::{self, Failed};
use crate::clock::Reading;
use crate::fault::Fault;
use crate::host;
use crate::lock::lock;
use crate::settings::Sleep;
use crate::watch::InDriver;

/// Bounds on one sleep, in seconds. The system adds some tens of microseconds to the shortest.
const SHORTEST_SLEEP: f64 = 40e-6;
const LONGEST_SLEEP: f64 = 10e-3;

impl Queue<'_> {
    /// Hands the queued commands to the device, if any are new.
    pub(super) fn flush(&mut self) -> Result<(), Fault> {
        if self.unflushed.take().is_some() {
            let _inside = InDriver::quick();
            // SAFETY: the queue is alive.
            let code = unsafe { (self.context.api.clFlush)(self.handle) };
            api::check("clFlush", code).map_err(|failed| self.context.note(failed.into()))?;
        }
        Ok(())
    }

    /// Waits until the oldest `count` pending commands have ended.
    pub(super) fn wait_for(&mut self, count: usize) -> Result<(), Fault> {
        self.flush()?;
        let logged = count > 0 && log::log_enabled!(log::Level::Debug);
        let start = logged
            .then(host::thread_seconds)
            .flatten()
            .map(|busy| (Instant::now(), busy));
        self.poll(self.pending.len() - count)?;
        if let Some((since, busy)) = start {
            self.waited += since.elapsed().as_secs_f64();
            self.busy_waiting += host::thread_seconds().unwrap_or(busy) - busy;
        }
        Ok(())
    }

    /// Waits until only `keep` commands are pending.
    fn poll(&mut self, keep: usize) -> Result<(), Fault> {
        // The time slept since a command last ended. Each sleep counts for little more than was
        // asked for, so a stopped process or a sleeping computer is not taken for a hang.
        let mut idle = Duration::ZERO;
        while self.pending.len() > keep {
            if self.retire_front()? {
                idle = Duration::ZERO;
                continue;
            }
            let front = &self.pending[0];
            if idle.as_secs_f64() > self.context.patience.as_secs_f64() + 10.0 * front.expected {
                let (stage, seconds) = (front.stage, idle.as_secs());
                let hang = Fault::Hang(format!("no progress in {stage} for {seconds} s"));
                return Err(self.context.note(hang));
            }
            self.pause();
            let (nap, before) = (self.nap(self.pending.len() - keep, idle), Instant::now());
            if nap.is_zero() {
                std::thread::yield_now();
            } else {
                std::thread::sleep(nap);
            }
            idle += before.elapsed().min(nap + Duration::from_millis(50));
        }
        Ok(())
    }

    /// How long to sleep before the next look at the oldest `count` commands.
    fn nap(&self, count: usize, idle: Duration) -> Duration {
        match self.context.settings.sleep {
            Sleep::Never => Duration::ZERO,
            Sleep::Fixed(ms) => Duration::from_millis(ms.min(1000).into()),
            Sleep::Scaled => {
                let mut awaited = self
                    .pending
                    .iter()
                    .take(count)
                    .map(|pending| pending.expected);
                let front =
                    awaited.next().unwrap_or(0.0) - self.front_since.elapsed().as_secs_f64();
                let left = front.max(0.0) + awaited.sum::<f64>();
                // With several queues the others keep the device busy, and each can look less often.
                let shortest = SHORTEST_SLEEP * f64::from(self.context.queues.load(Relaxed).max(1));
                let seconds = (0.6 * left).max(shortest).max(idle.as_secs_f64() / 8.0);
                Duration::from_secs_f64(seconds.min(LONGEST_SLEEP))
            }
        }
    }

    /// If the oldest command has ended, records its time, removes it and returns true.
    fn retire_front(&mut self) -> Result<bool, Fault> {
        let (api, event) = (&self.context.api, self.pending[0].event);
        let (inside, asked) = (InDriver::quick(), Instant::now());
        // SAFETY: the event is alive, and the helper sizes the buffer.
        let status = api::number::<i32>("clGetEventInfo", |size, out, got| unsafe {
            (api.clGetEventInfo)(event, CL_EVENT_COMMAND_EXECUTION_STATUS, size, out, got)
        });
        match status {
            Ok(CL_COMPLETE) => {}
            Ok(1..) => {
                self.last_busy = asked;
                return Ok(false);
            }
            // A negative status means that the command failed. The results of everything queued
            // behind it are then undefined, so the device is lost whatever the code says.
            Ok(code) => {
                return Err(self.lose(Failed {
                    call: self.pending[0].stage,
                    code,
                }));
            }
            Err(failed) => return Err(self.lose(failed)),
        }
        let time = |name| {
            // SAFETY: the event is alive, and the helper sizes the buffer.
            api::number::<u64>("clGetEventProfilingInfo", |size, out, got| unsafe {
                (api.clGetEventProfilingInfo)(event, name, size, out, got)
            })
        };
        let end = time(CL_PROFILING_COMMAND_END).ok();
        let ticks = end.and_then(|end| end.checked_sub(time(CL_PROFILING_COMMAND_START).ok()?));
        drop(inside);
        self.context.release(api.clReleaseEvent, event);
        let Some(Pending {
            stage,
            launch,
            queued,
            ..
        }) = self.pending.pop_front()
        else {
            return Ok(true);
        };
        let now = Instant::now();
        let span = end.and_then(|end| {
            let mut clock = lock(&self.context.clock);
            clock.note(Reading {
                ticks: end,
                after: queued.max(self.last_busy),
                before: now,
            });
            clock.seconds(ticks?)
        });
        // Some drivers' profiling clocks stand still or jump. The host's clock is used when the
        // driver's time is not credible.
        let credible =
            |seconds: &f64| *seconds > 0.0 && *seconds <= 2.0 * (now - queued).as_secs_f64();
        let measured = span.filter(credible);
        let seconds = measured.unwrap_or_else(|| (now - self.front_since).as_secs_f64());
        self.front_since = now;
        let timings = &mut self.timings;
        match timings.stages.iter_mut().find(|(name, _)| *name == stage) {
            Some((_, total)) => *total += seconds,
            None => timings.stages.push((stage, seconds)),
        }
        if let Some((pace, cost)) = launch {
            timings.launches += 1;
            timings.longest_launch = timings.longest_launch.max(seconds);
            // The host may see several commands end at one look, so the only safe bound from its
            // clock is the time since the launch was queued.
            let bound = measured.unwrap_or_else(|| (now - queued).as_secs_f64());
            lock(&pace).observe(cost, bound, self.context.budget);
        }
        if self.pending.is_empty() {
            self.staged = 0;
        }
        Ok(true)
    }

    /// Marks the device as lost, and returns the fault.
    fn lose(&self, failed: Failed) -> Fault {
        self.context.note(Fault::Device(failed.to_string()))
    }
}
