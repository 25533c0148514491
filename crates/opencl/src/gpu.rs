//! An open device, and its memory.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use opencl3::memory::CL_MEM_READ_WRITE;

use super::api::{self, Api, Handle, Platform};
use super::cache::{Profile, Store};
use super::fault::Fault;
use super::host;
use super::info::{Info, Query};
use super::inventory::DeviceId;
use super::pace::{Budget, Pace};
use super::program::Program;
use super::queue::Queue;
use super::settings::Settings;
use super::vendors::Route;
use super::watch::{self, InDriver};

/// The profile's key for the kernels' speeds, and how many of them it holds.
const PACES: &str = "paces";
const MOST_PACES: usize = 256;

/// An OpenCL device with a context on it. Any thread may use it.
pub struct Gpu(Arc<Shared>);

/// What buffers, programs and queues keep alive.
pub(super) struct Shared {
    pub api: Api,
    pub device: Handle,
    pub context: Handle,
    pub id: DeviceId,
    pub info: Info,
    pub settings: Settings,
    pub budget: Budget,
    pub patience: Duration,
    pub binaries: Store,
    pub queues: AtomicU32,
    profile: Profile,
    paces: Mutex<Paces>,
    memory_budget: AtomicU64,
    memory_used: AtomicU64,
    /// After a reset a release can fail, crash or block, so nothing more is released.
    lost: AtomicBool,
    /// A bit for each tier of kernels that has passed its known-answer test.
    passed: AtomicU32,
}

struct Paces {
    stored: BTreeMap<String, Pace>,
    live: BTreeMap<String, Arc<Mutex<Pace>>>,
    saved: Instant,
}

/// Locks data that stays sound whatever a panicking holder did.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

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
            Gpu::on(platform, device, id.clone(), info, settings)
        };
        attempt().map_err(|error| Fault::Unavailable(format!("{error:#}")))
    }

    fn on(
        platform: Platform,
        device: Handle,
        id: DeviceId,
        info: Info,
        settings: Settings,
    ) -> anyhow::Result<Gpu> {
        let context = platform.context(device)?;
        let cache_dir = settings.cache_dir.as_deref();
        let profile = Profile::of(cache_dir, &id);
        let stored = profile
            .recall(PACES)
            .filter(|_| !settings.rebuild && !settings.no_scaling);
        let stored = stored
            .and_then(|text| serde_json::from_str(&text).ok())
            .unwrap_or_default();
        let budget = Budget::of(&info, &settings, host::may_have_display());
        // A display and other programs need some, and the host needs most of what it shares.
        let usable = match (info.unified_memory, budget.watched) {
            (true, _) => 0.5,
            (false, true) => 0.7,
            (false, false) => 0.85,
        };
        let memory = (info.global_memory as f64 * usable * settings.part()) as u64;
        log::debug!(
            "{}: {:.1} ms of work queued at once, {} MiB of memory",
            info.name,
            budget.seconds * 1e3,
            memory >> 20
        );
        Ok(Gpu(Arc::new(Shared {
            api: platform.api,
            device,
            context,
            id,
            budget,
            // No watchdog or lost interrupt can hang a CPU, but it may compile inside a launch.
            patience: watch::patience() * if info.is_cpu { 20 } else { 1 },
            binaries: Store::kernels(cache_dir.filter(|_| !settings.no_caching)),
            queues: AtomicU32::new(0),
            passed: AtomicU32::new(0),
            profile,
            paces: Mutex::new(Paces {
                stored,
                live: BTreeMap::new(),
                saved: Instant::now(),
            }),
            memory_budget: AtomicU64::new(memory),
            memory_used: AtomicU64::new(0),
            lost: AtomicBool::new(false),
            info,
            settings,
        })))
    }

    pub fn note_passed(&self, tier: usize) {
        self.0.passed.fetch_or(1 << tier, Relaxed);
    }

    /// Whether this tier of kernels has passed its known-answer test since the device was opened.
    pub fn has_passed(&self, tier: usize) -> bool {
        self.0.passed.load(Relaxed) >> tier & 1 == 1
    }

    pub fn info(&self) -> &Info {
        &self.0.info
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The bytes that all buffers together should stay within. It shrinks when memory runs out.
    pub fn memory_budget(&self) -> u64 {
        self.0.memory_budget.load(Relaxed)
    }

    /// The bytes that one buffer should stay within. `buffer` enforces the device's limit only,
    /// so that a volunteer's low cap cannot fail a task.
    pub fn max_buffer(&self) -> u64 {
        let cap = self
            .0
            .settings
            .max_buffer_mib
            .map_or(u64::MAX, |mib| mib.saturating_mul(1 << 20));
        cap.min(self.0.info.max_allocation)
            .min(self.memory_budget())
    }

    /// Whether launches must be short. Each queue has the whole budget, so use only one then.
    pub fn has_watchdog(&self) -> bool {
        self.0.budget.watched
    }

    /// Builds `source`, or loads it from the cache.
    pub fn program(&self, source: &str, options: &str) -> Result<Program, Fault> {
        Program::new(&self.0, source, options)
    }

    /// Fails if the device could never hold buffers of these many words together.
    pub fn could_hold(&self, buffers: &[usize]) -> Result<(), Fault> {
        self.0.could_hold(buffers)
    }

    /// Uninitialised memory. Some drivers report a lack of it only at its first use.
    pub fn buffer(&self, words: usize) -> Result<Buffer, Fault> {
        Buffer::new(&self.0, words, CL_MEM_READ_WRITE).map_err(|fault| self.0.note(fault))
    }

    pub fn queue<'a>(&self) -> Result<Queue<'a>, Fault> {
        Queue::new(&self.0).map_err(|fault| self.0.note(fault))
    }

    /// What `remember` stored for this device and driver, in this run or an earlier one.
    pub fn recall(&self, key: &str) -> Option<String> {
        self.0.profile.recall(key)
    }

    pub fn remember(&self, key: &str, value: &str) {
        self.0.profile.remember(key, value);
    }
}

impl Shared {
    fn could_hold(&self, buffers: &[usize]) -> Result<(), Fault> {
        let within = |bytes: u64, most: u64, how: &str| match bytes <= most {
            true => Ok(()),
            false => Err(Fault::TooLarge(format!(
                "{} MiB is needed {how}, and the device allows {} MiB",
                bytes.div_ceil(1 << 20),
                most >> 20
            ))),
        };
        let bytes = (buffers.iter()).map(|&words| (words as u64).saturating_mul(4));
        let largest = bytes.clone().max().unwrap_or(0);
        within(largest, self.info.max_allocation, "in one buffer")?;
        within(bytes.sum(), self.info.global_memory, "in all")
    }

    /// Draws the consequences of a fault on its way to the caller.
    pub fn note(&self, fault: Fault) -> Fault {
        if fault.is_fatal() {
            self.lost.store(true, Relaxed);
        } else if fault.is_out_of_memory() {
            let held = self.memory_used.load(Relaxed);
            let budget = self.memory_budget.load(Relaxed);
            // A budget far above what was in use would take many failures to come down.
            let shrunk = (budget / 2).min((held * 2).max(budget / 8));
            self.memory_budget.fetch_min(shrunk, Relaxed);
        }
        fault
    }

    pub fn is_lost(&self) -> bool {
        self.lost.load(Relaxed)
    }

    /// Releases an object that the caller owns and will not use again.
    pub fn release(&self, call: unsafe extern "system" fn(Handle) -> i32, handle: Handle) {
        if !self.is_lost() {
            let _inside = InDriver::quick();
            // SAFETY: the caller gives up its one reference. Nothing can be done about a failure.
            unsafe { call(handle) };
        }
    }

    /// The speed of the kernel called `key`, shared by all its copies.
    pub fn pace(&self, key: String) -> Arc<Mutex<Pace>> {
        let mut paces = lock(&self.paces);
        let recalled = paces.stored.get(&key).and_then(|pace| pace.recalled());
        let start = recalled.unwrap_or_else(|| Pace::guess(&self.info, &self.settings));
        Arc::clone(
            paces
                .live
                .entry(key)
                .or_insert_with(|| Arc::new(Mutex::new(start))),
        )
    }

    /// Writes the speeds to the profile, if the last time was at least `age` ago.
    pub fn save_paces(&self, age: Duration) {
        let mut paces = lock(&self.paces);
        if paces.saved.elapsed() < age || paces.live.is_empty() || self.is_lost() {
            return;
        }
        paces.saved = Instant::now();
        let room = MOST_PACES.saturating_sub(paces.live.len());
        let stored = paces
            .stored
            .iter()
            .take(room)
            .map(|(key, pace)| (key, *pace));
        let live = paces.live.iter().map(|(key, pace)| (key, *lock(pace)));
        let mut all: BTreeMap<_, _> = stored.collect();
        all.extend(live);
        if let Ok(text) = serde_json::to_string(&all) {
            self.profile.remember(PACES, &text);
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.release(self.api.clReleaseContext, self.context);
    }
}

/// Device memory, counted in 32-bit words. Work that is already queued keeps it alive.
pub struct Buffer {
    shared: Arc<Shared>,
    pub(super) handle: Handle,
    /// Unlike the handle, never used for another buffer.
    pub(super) serial: u64,
    words: usize,
}

impl Buffer {
    pub(super) fn new(shared: &Arc<Shared>, words: usize, flags: u64) -> Result<Buffer, Fault> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let bytes = words.max(1).saturating_mul(4);
        shared.could_hold(&[words])?;
        let _inside = InDriver::quick();
        // SAFETY: the context is alive, and no host memory is given.
        let made = api::create("clCreateBuffer", |code| unsafe {
            (shared.api.clCreateBuffer)(shared.context, flags, bytes, null_mut(), code)
        });
        // Drivers differ in the code for this, and a lost device shows at the next call anyway.
        let handle = made.map_err(|failed| Fault::OutOfMemory(failed.to_string()))?;
        shared.memory_used.fetch_add(4 * words as u64, Relaxed);
        let serial = SERIAL.fetch_add(1, Relaxed);
        Ok(Buffer {
            shared: Arc::clone(shared),
            handle,
            serial,
            words,
        })
    }

    pub fn words(&self) -> usize {
        self.words
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.shared
            .memory_used
            .fetch_sub(4 * self.words as u64, Relaxed);
        self.shared
            .release(self.shared.api.clReleaseMemObject, self.handle);
    }
}
