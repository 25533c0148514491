//! A command queue that keeps launches short and waits without spinning.

#[cfg(test)]
mod tests;
mod transfer;
mod wait;

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::ptr::null;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use opencl3::command_queue::CL_QUEUE_PROFILING_ENABLE;
use opencl3::error_codes::*;
use opencl3::memory::CL_MEM_READ_WRITE;

use crate::api::{self, Failed, Handle};
use crate::buffer::Buffer;
use crate::context::Context;
use crate::fault::Fault;
use crate::lock::lock;
use crate::pace::Pace;
use crate::program::{Kernel, KernelState};
use crate::staging::Staging;
use crate::watch::InDriver;

/// The most commands that may be pending. Drivers have queues of their own, and block or spin
/// inside a call when those are full.
const MOST_PENDING: usize = 256;
/// Queued commands are flushed to the device as soon as they add up to this many seconds of work.
const FLUSH_SECONDS: f64 = 2e-4;

/// An argument of a kernel, after the two that the queue supplies.
#[derive(Clone, Copy)]
pub enum Arg<'a> {
    /// A `global` pointer.
    Buffer(&'a Buffer),
    /// A `uint`.
    U32(u32),
    /// A `ulong`.
    U64(u64),
}

/// A kernel's work, which the queue may cut between any two groups.
#[derive(Clone, Debug)]
pub struct Work {
    /// The numbers of the work-groups to run. In the kernel, a group's number is `first_group +
    /// get_group_id(0)`.
    pub groups: Range<u32>,
    /// The work-items in each group.
    pub group_size: usize,
    /// The number of operations in all the groups together, which should be spread about evenly
    /// among them.
    pub cost: f64,
    /// How many elements one group computes, as the caps in [`Settings`](crate::Settings) count
    /// them. With 0, no cap applies.
    pub elements_per_group: u32,
    /// Whether the work mainly fetches input, so that its cap is `fetch_launch_cap` and not
    /// `launch_cap`.
    pub fetch: bool,
    /// The name under which [`Timings`] counts this work.
    pub stage: &'static str,
}

/// The device's own times for the commands that have ended.
#[derive(Clone, Debug, Default)]
pub struct Timings {
    /// Seconds by stage. Transfers are the stages "upload" and "download".
    pub stages: Vec<(&'static str, f64)>,
    /// How many launches have ended.
    pub launches: u64,
    /// The seconds that the longest of them took.
    pub longest_launch: f64,
}

/// A command that has not been seen to end.
struct Pending {
    event: Handle,
    stage: &'static str,
    queued: Instant,
    /// The seconds that it is expected to take.
    expected: f64,
    /// For a launch, its kernel's pace and its cost.
    launch: Option<(Arc<Mutex<Pace>>, f64)>,
}

/// Commands that run in order. One thread uses it at a time.
pub struct Queue<'a> {
    context: Arc<Context>,
    handle: Handle,
    /// One word on the device, to which every launch adds 1.
    launch_counter: Buffer,
    expected_launch_count: u32,
    pending: VecDeque<Pending>,
    /// Expected seconds of the commands since the last flush, if there are any.
    unflushed: Option<f64>,
    /// The latest time at which the oldest pending command became free to start.
    front_since: Instant,
    /// When a command was last seen not to have ended.
    last_busy: Instant,
    staging: Staging,
    /// Words of `staging` that pending transfers may be using.
    staged: usize,
    pause: Option<&'a (dyn Fn() + Sync)>,
    timings: Timings,
    /// The seconds spent waiting for the device. They are counted only if they will be logged.
    waited: f64,
    /// The processor time that those waits used.
    busy_waiting: f64,
}

impl<'a> Queue<'a> {
    pub(crate) fn new(context: &Arc<Context>) -> Result<Queue<'a>, Fault> {
        let launch_counter = Buffer::new(context, 1, CL_MEM_READ_WRITE)?;
        let call = context.api.clCreateCommandQueue;
        // SAFETY: the context was made for this device.
        let handle = api::create("clCreateCommandQueue", |code| unsafe {
            let _inside = InDriver::slow();
            call(
                context.handle,
                context.device,
                CL_QUEUE_PROFILING_ENABLE,
                code,
            )
        })?;
        context.queues.fetch_add(1, Relaxed);
        // The counter starts at random, so that neither wiped memory nor an earlier task's count
        // can pass for it.
        let start = RandomState::new().hash_one(launch_counter.serial) as u32;
        let mut queue = Queue {
            context: Arc::clone(context),
            handle,
            launch_counter,
            expected_launch_count: start,
            pending: VecDeque::new(),
            unflushed: None,
            front_since: Instant::now(),
            last_busy: Instant::now(),
            staging: Staging::empty(),
            staged: 0,
            pause: None,
            timings: Timings::default(),
            waited: 0.0,
            busy_waiting: 0.0,
        };
        queue.upload(queue.launch_counter.handle, 0, 1, |words| words[0] = start)?;
        Ok(queue)
    }

    /// Sets what is called between launches and while waiting. It may block.
    pub fn set_pause(&mut self, pause: &'a (dyn Fn() + Sync)) {
        self.pause = Some(pause);
    }

    /// What the launch counter holds once everything queued so far has run. A kernel can copy the
    /// counter into its results: any other value there shows that the driver dropped a launch or
    /// wiped the memory.
    pub fn expected_launch_count(&self) -> u32 {
        self.expected_launch_count
    }

    /// The times of the commands that have ended. After `finish` or `read`, that is all of them.
    pub fn timings(&self) -> &Timings {
        &self.timings
    }

    /// Queues `work`, cut into as many launches as the launch budget and the user's caps require.
    /// It waits whenever the queue already holds as much as the budget allows.
    pub fn launch(&mut self, kernel: &Kernel, args: &[Arg], work: Work) -> Result<(), Fault> {
        let (items, local) = (kernel.max_work_group(), self.context.info.local_memory);
        if work.group_size > items || kernel.local_memory() > local {
            return Err(Fault::Refused(format!(
                "{} needs {} work-items and {} bytes of local memory, and may have {items} and {local}",
                kernel.name(),
                work.group_size,
                kernel.local_memory(),
            )));
        }
        let budget = self.context.budget;
        let most = self.most_groups(&work);
        let each = (work.cost / work.groups.len() as f64).max(1.0);
        let mut first = work.groups.start;
        while first < work.groups.end {
            self.pause();
            let left = work.groups.end - first;
            let (groups, expected) = loop {
                let pace = *lock(&kernel.pace);
                let allowed = ((pace.allowance(budget) / each) as u32).clamp(1, most);
                // The rest is cut into even parts, so that the last is not too small to fill the
                // device.
                let groups = left.div_ceil(left.div_ceil(allowed));
                let cost = each * f64::from(groups);
                // Until a launch of about this size has been measured, it may take any time at all.
                // So while one such launch is pending, it is waited for before more work is sized.
                let expected = pace.seconds(cost);
                let unproven = budget.watched && pace.is_beyond_reach(cost);
                let queued: f64 = self.pending.iter().map(|pending| pending.expected).sum();
                let fits = queued + expected <= budget.seconds && self.pending.len() < MOST_PENDING;
                let untried = |pending: &Pending| {
                    let launch = pending.launch.as_ref();
                    launch.is_some_and(|(pace, cost)| lock(pace).is_beyond_reach(*cost))
                };
                let learning = (unproven || groups < left) && self.pending.iter().any(untried);
                if self.pending.is_empty() || fits && !learning {
                    break (groups, expected);
                }
                self.wait_for(1)?;
            };
            let queued = Instant::now();
            let event = self.enqueue(kernel, args, first..first + groups, work.group_size)?;
            self.expected_launch_count = self.expected_launch_count.wrapping_add(1);
            let launch = Some((Arc::clone(&kernel.pace), each * f64::from(groups)));
            self.push(Pending {
                event,
                stage: work.stage,
                queued,
                expected,
                launch,
            })?;
            first += groups;
        }
        Ok(())
    }

    /// The most groups in one launch, whatever their speed.
    fn most_groups(&self, work: &Work) -> u32 {
        let Context { settings, info, .. } = &*self.context;
        let cap = if work.fetch {
            settings.fetch_launch_cap
        } else {
            settings.launch_cap
        };
        let capped = cap.and_then(|elements| elements.checked_div(work.elements_per_group));
        // NVIDIA's grids were 16 bits wide before Kepler, and many drivers count items in 31.
        let old =
            info.opencl < (1, 2) || info.compute_capability.is_some_and(|(major, _)| major < 3);
        let grid = if old {
            65_535
        } else {
            (i32::MAX as usize / work.group_size.max(1)) as u32
        };
        capped.unwrap_or(grid).clamp(1, grid)
    }

    /// Sets the arguments and enqueues one launch. Returns its event.
    fn enqueue(
        &self,
        kernel: &Kernel,
        args: &[Arg],
        groups: Range<u32>,
        group_size: usize,
    ) -> Result<Handle, Fault> {
        let mut state = lock(&kernel.state);
        let _inside = InDriver::quick();
        let (items, mut event) = (groups.len() * group_size, Handle::NULL);
        let ours = [Arg::Buffer(&self.launch_counter), Arg::U32(groups.start)];
        let mut all = ours.iter().chain(args).enumerate();
        let set = all.try_for_each(|(index, arg)| self.set(kernel, &mut state, index, *arg));
        let call = self.context.api.clEnqueueNDRangeKernel;
        let launched = set.and_then(|()| {
            // SAFETY: one dimension with both its sizes, and the lock keeps the arguments ours.
            let code = unsafe {
                call(
                    self.handle,
                    kernel.handle,
                    1,
                    null(),
                    &items,
                    &group_size,
                    0,
                    null(),
                    &mut event,
                )
            };
            api::check("clEnqueueNDRangeKernel", code)
        });
        let Err(failed) = launched else {
            state.has_launched = true;
            return Ok(event);
        };
        let refused = match failed.code {
            CL_INVALID_GLOBAL_OFFSET..=CL_INVALID_PROGRAM_EXECUTABLE => true,
            // For a kernel that has never run, this means that it needs too many registers. For one
            // that has run before, it means a driver reset.
            CL_OUT_OF_RESOURCES => !state.has_launched,
            code => code == CL_INVALID_GLOBAL_WORK_SIZE,
        };
        let refusal = || Fault::Refused(format!("{}: {failed}", kernel.name()));
        Err(self
            .context
            .note(if refused { refusal() } else { failed.into() }))
    }

    /// Sets one argument, unless it already has this value.
    fn set(
        &self,
        kernel: &Kernel,
        state: &mut KernelState,
        index: usize,
        arg: Arg,
    ) -> Result<(), Failed> {
        let (value, size, address) = match &arg {
            Arg::Buffer(buffer) => (
                buffer.serial,
                size_of::<Handle>(),
                (&raw const buffer.handle).cast(),
            ),
            Arg::U32(value) => (u64::from(*value), 4, std::ptr::from_ref(value).cast()),
            Arg::U64(value) => (*value, 8, std::ptr::from_ref(value).cast()),
        };
        if state.arguments.len() <= index {
            state.arguments.resize(index + 1, None);
        }
        if state.arguments[index].take() != Some(value) {
            // SAFETY: `address` points to `size` bytes, which the driver copies.
            let code = unsafe {
                (self.context.api.clSetKernelArg)(kernel.handle, index as u32, size, address)
            };
            api::check("clSetKernelArg", code)?;
        }
        state.arguments[index] = Some(value);
        Ok(())
    }

    /// Adds a command that was just enqueued to the pending ones, and flushes if enough work has
    /// gathered.
    fn push(&mut self, pending: Pending) -> Result<(), Fault> {
        if self.pending.is_empty() {
            self.front_since = Instant::now();
        }
        let unflushed = self.unflushed.unwrap_or(0.0) + pending.expected;
        self.unflushed = Some(unflushed);
        self.pending.push_back(pending);
        if unflushed >= FLUSH_SECONDS {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn pause(&self) {
        if let Some(pause) = &self.pause {
            pause();
        }
    }

    /// Waits for everything that is queued.
    pub fn finish(&mut self) -> Result<(), Fault> {
        self.wait_for(self.pending.len())?;
        self.context.save_paces(Duration::from_secs(60));
        Ok(())
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        self.pause = None;
        let last = self.context.queues.fetch_sub(1, Relaxed) == 1;
        // If work may still be running, its staging memory must stay.
        if self.context.is_lost() || self.wait_for(self.pending.len()).is_err() {
            return;
        }
        let staging = std::mem::replace(&mut self.staging, Staging::empty());
        // SAFETY: the queue is idle.
        unsafe { staging.free(&self.context, self.handle) };
        self.context
            .release(self.context.api.clReleaseCommandQueue, self.handle);
        let Timings {
            launches,
            longest_launch,
            ..
        } = self.timings;
        log::debug!(
            "{launches} launches, the longest {:.2} ms; waited {:.4} s using {:.4} s of a core",
            longest_launch * 1e3,
            self.waited,
            self.busy_waiting
        );
        if last {
            self.context.save_paces(Duration::ZERO);
        }
    }
}
