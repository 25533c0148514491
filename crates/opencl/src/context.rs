//! The OpenCL context of an open device, and the state that all its users share.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::api::{Api, Failed, Handle, Platform};
use crate::cache::Store;
use crate::clock::Clock;
use crate::fault::Fault;
use crate::host;
use crate::info::Info;
use crate::inventory::DeviceId;
use crate::lock::lock;
use crate::pace::{Budget, Pace};
use crate::profile::Profile;
use crate::settings::Settings;
use crate::watch::{self, InDriver};

/// The key under which the profile keeps the kernels' measured speeds.
const PACES: &str = "paces";
/// The most kernels whose speeds the profile keeps.
const MOST_PACES: usize = 256;

/// An open device. Every buffer, program and queue holds a reference, so the OpenCL context is
/// released after the last of them.
pub(crate) struct Context {
    pub api: Api,
    pub device: Handle,
    pub handle: Handle,
    pub id: DeviceId,
    pub info: Info,
    pub settings: Settings,
    pub budget: Budget,
    /// How long the device may show no progress before it counts as hung.
    pub patience: Duration,
    /// The cache of compiled kernels.
    pub binaries: Store,
    /// How many queues are open.
    pub queues: AtomicU32,
    pub profile: Profile,
    pub clock: Mutex<Clock>,
    paces: Mutex<Paces>,
    /// The bytes that all buffers together should stay within.
    pub memory_budget: AtomicU64,
    pub memory_used: AtomicU64,
    /// Whether a fatal fault has occurred. After a driver reset a release can fail, crash or block,
    /// so nothing more is released.
    lost: AtomicBool,
    /// A bit for each tier of kernels that has passed its known-answer test.
    pub passed: AtomicU32,
}

/// The speeds of kernels, by name.
struct Paces {
    /// The speeds that earlier runs left in the profile.
    stored: BTreeMap<String, Pace>,
    /// The speeds of this run's kernels, which the queues keep up to date.
    live: BTreeMap<String, Arc<Mutex<Pace>>>,
    saved: Instant,
}

impl Context {
    /// Makes a context on `device`, and sets its budgets of time and memory.
    pub fn new(
        platform: Platform,
        device: Handle,
        id: DeviceId,
        info: Info,
        settings: Settings,
    ) -> Result<Context, Failed> {
        let handle = platform.context(device)?;
        let cache_dir = settings.cache_dir.as_deref();
        let profile = Profile::of(cache_dir, &id);
        let stored = profile
            .recall(PACES)
            .filter(|_| !settings.rebuild && !settings.no_scaling);
        let stored = stored
            .and_then(|text| serde_json::from_str(&text).ok())
            .unwrap_or_default();
        let budget = Budget::of(&info, &settings, host::may_have_display());
        // Only part of the memory is used. A display and other programs need some, and the host
        // needs most of the memory that it shares with an integrated GPU.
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
        Ok(Context {
            api: platform.api,
            device,
            handle,
            id,
            budget,
            // A CPU device gets longer. No watchdog or lost interrupt can hang it, but its driver
            // may compile a kernel inside a launch.
            patience: watch::patience() * if info.is_cpu { 20 } else { 1 },
            binaries: Store::kernels(cache_dir.filter(|_| !settings.no_caching)),
            queues: AtomicU32::new(0),
            passed: AtomicU32::new(0),
            profile,
            clock: Mutex::default(),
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
        })
    }

    /// Fails if buffers of these lengths in words exceed the device's own limits.
    pub fn could_hold(&self, buffers: &[usize]) -> Result<(), Fault> {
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

    /// Records a fault on its way to the caller: a fatal one marks the device as lost, and a lack
    /// of memory shrinks the memory budget.
    pub fn note(&self, fault: Fault) -> Fault {
        if fault.is_fatal() {
            self.lost.store(true, Relaxed);
        } else if fault.is_out_of_memory() {
            let held = self.memory_used.load(Relaxed);
            let budget = self.memory_budget.load(Relaxed);
            // The budget is at least halved. It falls further if it was far above what was in use,
            // since it would otherwise take many failures to come down.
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

    /// Writes the speeds to the profile, unless they were written less than `age` ago.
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

impl Drop for Context {
    fn drop(&mut self) {
        self.release(self.api.clReleaseContext, self.handle);
    }
}
