//! The child process that looks at one vendor. It reports as it goes, so that a crash or a hang
//! can be put down to a step, and what was found before it is kept.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::sync::Mutex;

use opencl3::device::*;
use opencl3::platform::platform::{CL_PLATFORM_NAME, CL_PLATFORM_VERSION};
use serde::{Deserialize, Serialize};

use crate::api::{Failed, Handle, Loaded, Platform, STARTING, Unloadable};
use crate::host;
use crate::info::{Info, Query};
use crate::lock::lock;
use crate::problem::Problem;
use crate::process;
use crate::route::loader_name;

/// One line of a probe's output.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// What the driver is about to be asked.
    Step(String),
    /// The library did not load.
    Unloadable(String),
    /// The driver loaded, and gave an error.
    Failed(String),
    /// A platform that the vendor's own library lists.
    Platform(Found),
    /// The loader, at this path, is about to be asked.
    Loader(String),
    /// There is no loader.
    NoLoader(String),
    /// The loader does not show this vendor alone.
    UnfitLoader(String),
    /// The loader is fit to use. Its platforms replace those that were reported so far.
    ThroughLoader(Vec<Found>),
    /// Contexts are about to be made. From here on, a device is usable only once it has been
    /// `Tried`.
    Trying,
    /// The attempt to make a context on a device has ended, with this error if it failed.
    Tried {
        platform: usize,
        device: usize,
        error: Option<String>,
    },
    /// The probe has nothing more to report.
    Done,
}

/// A platform and its devices, each with the reason why it cannot be used, if there is one.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Found {
    pub name: String,
    pub version: String,
    pub error: Option<String>,
    pub devices: Vec<(Info, Option<Problem>)>,
}

/// Where reports go: to the parent of a probe, or into a list in this process.
struct Reporter<'a>(&'a (dyn Fn(Report) + Sync));

impl Reporter<'_> {
    fn send(&self, report: Report) {
        (self.0)(report);
    }

    fn step(&self, step: &str) {
        self.send(Report::Step(step.into()));
    }

    fn unloadable(&self, error: Unloadable) {
        self.send(match error {
            Unloadable::Library(error) => Report::Unloadable(error),
            Unloadable::Call(failed) => Report::Failed(failed.to_string()),
        });
    }
}

/// The whole of a probe process, which [`discover`](crate::discover) starts as
/// `PROGRAM probe [--thorough] [-- VENDOR]`. It reports on `vendor`'s library, or without one on
/// everything that the loader shows, and then ends the process.
///
/// A context is slow to make, so devices are tried only if `thorough` is set or there are several.
pub fn probe(vendor: Option<OsString>, thorough: bool) -> std::io::Result<()> {
    let out = Mutex::new(process::private_stdout()?);
    host::no_error_dialogs();
    // The parent holds the other end of the input, so this read returns when the parent ends.
    std::thread::spawn(|| {
        let _ = std::io::stdin().read(&mut [0]);
        process::exit_now(1)
    });
    let write = |report: Report| {
        let line = serde_json::to_string(&report).unwrap_or_default() + "\n";
        if lock(&out).write_all(line.as_bytes()).is_err() {
            process::exit_now(1);
        }
    };
    examine(vendor, thorough, &Reporter(&write));
    process::exit_now(0)
}

/// The reports that a probe of the system's loader would send, made in the calling process.
pub(crate) fn in_this_process() -> Vec<Report> {
    let _turn = lock(&STARTING);
    let reports = Mutex::new(Vec::new());
    examine(
        None,
        false,
        &Reporter(&|report| lock(&reports).push(report)),
    );
    std::mem::take(&mut lock(&reports))
}

/// Asks the vendor's library, then the loader, and then tries contexts. It sends a report before it
/// loads anything, so a probe that sends none has met no driver.
fn examine(vendor: Option<OsString>, thorough: bool, out: &Reporter) {
    let mut platforms = Vec::new();
    if let Some(vendor) = &vendor {
        out.step("its start-up code");
        let listed = Loaded::open(vendor.as_ref()).and_then(|library| {
            out.step("clGetPlatformIDs");
            library.platforms_as_vendor()
        });
        platforms = listed
            .map_err(|error| out.unloadable(error))
            .unwrap_or_default();
        for platform in &platforms {
            out.send(Report::Platform(describe(platform, out)));
        }
    }
    if vendor.is_none() || cfg!(unix) && !platforms.is_empty() {
        let own = vendor.is_some().then_some(&platforms[..]);
        if let Some(shown) = ask_loader(own, out) {
            platforms = shown;
        }
    }
    try_contexts(&platforms, thorough, out);
    out.send(Report::Done);
}

/// The loader's platforms, if it shows the vendor's `own` and nothing else. Without `own`, whatever
/// it shows.
fn ask_loader(own: Option<&[Platform]>, out: &Reporter) -> Option<Vec<Platform>> {
    out.step("its start-up code");
    let name = loader_name();
    let loader = Loaded::open(name.as_ref());
    let loader = loader
        .map_err(|error| out.send(Report::NoLoader(error.to_string())))
        .ok()?;
    out.send(Report::Loader(
        loader.path().unwrap_or_else(|| name.display().to_string()),
    ));
    out.step("clGetPlatformIDs");
    let shown = loader.platforms_as_loader();
    let shown = shown
        .map_err(|error| out.send(Report::UnfitLoader(format!("fails: {error}"))))
        .ok()?;
    if let Some(own) = own {
        let is_own = |platform: &Platform| own.iter().any(|mine| mine.handle == platform.handle);
        // A layer may put objects of its own in place of the vendor's.
        let layered = std::env::var_os("OPENCL_LAYERS").is_some();
        // ocl-icd leaves out a platform that has no devices.
        let has_devices =
            |platform: &&Platform| platform.devices().is_ok_and(|list| !list.is_empty());
        let is_shown =
            |mine: &Platform| shown.iter().any(|platform| platform.handle == mine.handle);
        let faithful = shown.iter().all(is_own) && own.iter().filter(has_devices).all(is_shown);
        if !(faithful || layered && shown.len() == own.len()) {
            out.send(Report::UnfitLoader(
                "does not show the drivers that it is asked for".into(),
            ));
            return None;
        } else if shown.len() != own.len() {
            return None;
        }
    }
    out.send(Report::ThroughLoader(
        shown
            .iter()
            .map(|platform| describe(platform, out))
            .collect(),
    ));
    Some(shown)
}

/// Queries a platform and each of its devices.
fn describe(platform: &Platform, out: &Reporter) -> Found {
    out.step("clGetPlatformInfo");
    let text = |name| {
        platform
            .text(name)
            .unwrap_or_default()
            .replace(char::is_control, " ")
    };
    let (name, version) = (text(CL_PLATFORM_NAME), text(CL_PLATFORM_VERSION));
    out.step("clGetDeviceIDs");
    let handles = platform.devices();
    out.step("clGetDeviceInfo");
    let device = |&handle: &Handle| {
        let ask = Query(&platform.api, handle);
        let failed = |failed: Failed| {
            let info = Info {
                name: "An unknown device".into(),
                is_cpu: true,
                ..Info::default()
            };
            (
                info,
                Some(Problem::driver_error(&name, &failed.to_string())),
            )
        };
        Info::query(ask).map_or_else(failed, |info| {
            let problem = objection(ask, &info);
            (info, problem)
        })
    };
    let devices = handles.iter().flatten().map(device).collect();
    Found {
        name,
        version,
        error: handles.err().map(|failed| failed.to_string()),
        devices,
    }
}

/// The reason why the device cannot be used, going by its own answers.
fn objection(ask: Query, info: &Info) -> Option<Problem> {
    let denies = |name| matches!(ask.number::<u32>(name), Ok(0));
    let embedded = ask
        .text(CL_DEVICE_PROFILE)
        .is_ok_and(|profile| profile.contains("EMBEDDED"));
    if denies(CL_DEVICE_AVAILABLE) {
        return Some(Problem::unavailable(&info.name, "its driver says so"));
    }
    let why = if denies(CL_DEVICE_COMPILER_AVAILABLE) {
        "its driver has no compiler"
    } else if denies(CL_DEVICE_ENDIAN_LITTLE) {
        "it is big-endian"
    } else if embedded && !info.has_extension("cles_khr_int64") {
        "it has no 64-bit integers"
    } else {
        return None;
    };
    Some(Problem::unsuitable(&info.name, why))
}

/// Makes and releases a context on every device. A lone device is tried only if `thorough` is set.
fn try_contexts(platforms: &[Platform], thorough: bool, out: &Reporter) {
    out.step("clGetDeviceIDs");
    let mut all = Vec::new();
    for (index, platform) in platforms.iter().enumerate() {
        let devices = platform
            .devices()
            .unwrap_or_default()
            .into_iter()
            .enumerate();
        all.extend(devices.map(|(device, handle)| (index, device, handle)));
    }
    if !thorough && all.len() < 2 {
        return;
    }
    out.step("clCreateContext");
    out.send(Report::Trying);
    // Drivers before OpenCL 1.1 need not be safe for threads; later ones are tried side by side.
    let is_old = |platform: &Platform| {
        platform
            .text(CL_PLATFORM_VERSION)
            .is_ok_and(|version| version.starts_with("OpenCL 1.0"))
    };
    let at_once = if platforms.iter().any(is_old) { 1 } else { 16 };
    for together in all.chunks(at_once) {
        std::thread::scope(|scope| {
            for &(platform, device, handle) in together {
                scope.spawn(move || {
                    let context = platforms[platform].context(handle);
                    if let Ok(context) = context {
                        // Released before the report, in case the device allows only one.
                        // SAFETY: the context is ours, and is not used again.
                        unsafe { (platforms[platform].api.clReleaseContext)(context) };
                    }
                    let error = context.err().map(|failed| failed.to_string());
                    out.send(Report::Tried {
                        platform,
                        device,
                        error,
                    });
                });
            }
        });
    }
}
