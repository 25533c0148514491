//! An open device: where a caller gets its programs, buffers and queues.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use opencl3::memory::CL_MEM_READ_WRITE;

use crate::api;
use crate::buffer::Buffer;
use crate::context::Context;
use crate::fault::Fault;
use crate::host;
use crate::info::{Info, Query};
use crate::inventory::DeviceId;
use crate::lock::lock;
use crate::program::Program;
use crate::queue::Queue;
use crate::route::Route;
use crate::settings::Settings;
use crate::watch::InDriver;

/// An OpenCL device with a context on it. Any thread may use it.
pub struct Gpu(Arc<Context>);

impl Gpu {
    /// Loads the device's driver into this process and makes a context.
    ///
    /// For an `id` from [`discover`](crate::discover), this process should be a worker that
    /// [`DeviceId::confine`] has set up. An `id` from
    /// [`discover_in_this_process`](crate::discover_in_this_process) needs no preparation.
    pub fn open(id: &DeviceId, settings: Settings) -> Result<Gpu, Fault> {
        Gpu::open_limited(id, settings, |_| {})
    }

    /// Like [`Gpu::open`], but `limit` may first lower what the device claims. Launches and
    /// buffers are then held to those limits, so that one device can stand in for a weaker one.
    pub fn open_limited(
        id: &DeviceId,
        settings: Settings,
        limit: impl FnOnce(&mut Info),
    ) -> Result<Gpu, Fault> {
        let _turn = lock(&api::STARTING);
        let _inside = InDriver::slow();
        if id.route != Route::InProcess {
            host::no_error_dialogs();
        }
        let attempt = || -> anyhow::Result<_> {
            let platform = id.route.platforms()?.into_iter().nth(id.platform_index);
            let platform = platform.ok_or_else(|| anyhow::anyhow!("its platform is gone"))?;
            let device = platform.devices()?.into_iter().nth(id.device_index);
            let device = device.ok_or_else(|| anyhow::anyhow!("its driver no longer lists it"))?;
            let mut info = Info::query(Query(&platform.api, device))?;
            anyhow::ensure!(info.name == id.name, "{} has taken its place", info.name);
            limit(&mut info);
            let context = Context::new(platform, device, id.clone(), info, settings)?;
            Ok(Gpu(Arc::new(context)))
        };
        attempt().map_err(|error| Fault::Unavailable(format!("{error:#}")))
    }

    /// Records that this tier of kernels has passed its known-answer test.
    pub fn note_passed(&self, tier: usize) {
        self.0.passed.fetch_or(1 << tier, Relaxed);
    }

    /// Whether this tier of kernels has passed its known-answer test since the device was opened.
    pub fn has_passed(&self, tier: usize) -> bool {
        self.0.passed.load(Relaxed) >> tier & 1 == 1
    }

    /// The device's names and limits.
    pub fn info(&self) -> &Info {
        &self.0.info
    }

    /// The settings that it was opened with.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The bytes that all buffers together should stay within. It shrinks when memory runs out.
    pub fn memory_budget(&self) -> u64 {
        self.0.memory_budget.load(Relaxed)
    }

    /// The bytes that one buffer should stay within. This is advice: [`Gpu::buffer`] enforces only
    /// the device's own limit, so that a volunteer's low cap cannot fail a task.
    pub fn max_buffer(&self) -> u64 {
        let cap = self
            .0
            .settings
            .max_buffer_mib
            .map_or(u64::MAX, |mib| mib.saturating_mul(1 << 20));
        cap.min(self.0.info.max_allocation)
            .min(self.memory_budget())
    }

    /// Whether launches must be short, because a watchdog or a display may be present. Each queue
    /// takes the whole launch budget, so use only one queue on such a device.
    pub fn has_watchdog(&self) -> bool {
        self.0.budget.watched
    }

    /// Builds `source`, or loads it from the cache. `name` is what messages call it.
    pub fn program(&self, name: &str, source: &str, options: &str) -> Result<Program, Fault> {
        Program::new(&self.0, name, source, options)
    }

    /// Fails if the device could never hold buffers with these lengths, in words, at the same time.
    pub fn could_hold(&self, buffers: &[usize]) -> Result<(), Fault> {
        self.0.could_hold(buffers)
    }

    /// Allocates `words` of uninitialised memory. Some drivers report a lack of memory only when
    /// the buffer is first used.
    pub fn buffer(&self, words: usize) -> Result<Buffer, Fault> {
        Buffer::new(&self.0, words, CL_MEM_READ_WRITE).map_err(|fault| self.0.note(fault))
    }

    /// A new command queue.
    pub fn queue<'a>(&self) -> Result<Queue<'a>, Fault> {
        Queue::new(&self.0).map_err(|fault| self.0.note(fault))
    }

    /// What `remember` stored for this device and driver, in this run or an earlier one.
    pub fn recall(&self, key: &str) -> Option<String> {
        self.0.profile.recall(key)
    }

    /// Stores a note in this device's [`Profile`](crate::Profile).
    pub fn remember(&self, key: &str, value: &str) {
        self.0.profile.remember(key, value);
    }
}
