//! The OpenCL context of an open device, and the state that all its users share.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::api::{Api, Failed, Handle, Platform};
use crate::cache::Store;
use crate::fault::Fault;
use crate::host;
use crate::info::Info;
use crate::inventory::DeviceId;
use crate::lock::lock;
use crate::pace::{Budget, Pace};
use crate::profile::Profile;
use crate::settings::Settings;
use crate::watch::{self, InDriver};

/// The profile's key for the kernels' speeds, and how many of them it holds.
const PACES: &str = "paces";
const MOST_PACES: usize = 256;

/// What buffers, programs and queues keep alive.
pub(crate) struct Context {
    pub api: Api,
    pub device: Handle,
    pub handle: Handle,
    pub id: DeviceId,
    pub info: Info,
    pub settings: Settings,
    pub budget: Budget,
    pub patience: Duration,
    pub binaries: Store,
    pub queues: AtomicU32,
    pub profile: Profile,
    paces: Mutex<Paces>,
    pub memory_budget: AtomicU64,
    pub memory_used: AtomicU64,
    /// After a reset a release can fail, crash or block, so nothing more is released.
    lost: AtomicBool,
    /// A bit for each tier of kernels that has passed its known-answer test.
    pub passed: AtomicU32,
}

struct Paces {
    stored: BTreeMap<String, Pace>,
    live: BTreeMap<String, Arc<Mutex<Pace>>>,
    saved: Instant,
}

impl Context {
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
        Ok(Context {
            api: platform.api,
            device,
            handle,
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
        })
    }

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

impl Drop for Context {
    fn drop(&mut self) {
        self.release(self.api.clReleaseContext, self.handle);
    }
}
