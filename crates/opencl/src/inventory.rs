//! What discovery found, and the choice of a device from it.

use std::cmp::Reverse;
use std::process::Command;

use boinc_api::{DeviceKind, GpuAssignment, GpuDriver, GpuVendor, Message, OpenClDevice};
use serde::{Deserialize, Serialize};

use crate::cache::name_for;
use crate::info::Info;
use crate::problem::Problem;
use crate::route::Route;

/// What a worker needs to find a device again. It can be serialised and sent to another process.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceId {
    pub(crate) route: Route,
    /// The position of the device's platform among those of the route.
    pub(crate) platform_index: usize,
    /// The position of the device among its platform's.
    pub(crate) device_index: usize,
    pub(crate) name: String,
    fingerprint: String,
    driver: String,
}

impl DeviceId {
    pub(crate) fn new(
        route: Route,
        place: (usize, usize),
        platform: &str,
        info: &Info,
    ) -> DeviceId {
        // One chip's name can cover several cards, which their compute units tell apart. A binary
        // also depends on the width of the host's pointers.
        let size = format!("{} units, {} bits", info.compute_units, usize::BITS);
        let parts = [
            platform,
            &info.vendor,
            &info.name,
            &info.version,
            &info.driver,
            &size,
        ];
        DeviceId {
            route,
            platform_index: place.0,
            device_index: place.1,
            name: info.name.clone(),
            fingerprint: name_for(&parts),
            driver: format!("{platform} {}", info.driver),
        }
    }

    /// Sets up a worker's command so that it loads this device's vendor and no other.
    pub fn confine(&self, command: &mut Command) {
        self.route.confine(command);
    }

    /// The name and version of the device's driver, such as `rusticl 22.3.6`.
    pub fn driver(&self) -> &str {
        &self.driver
    }

    /// A name for the device in the cache. Cards of one model under one driver share it.
    pub(crate) fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }
}

/// An OpenCL device that discovery found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// Its position among all devices, as `devices` shows it and `--device` takes it.
    pub number: usize,
    /// What [`Gpu::open`](crate::Gpu::open) takes.
    pub id: DeviceId,
    /// Its names and limits.
    pub info: Info,
    /// Why it cannot be used, if it cannot.
    pub problem: Option<Problem>,
}

impl Device {
    /// BOINC's name for the vendor, such as `ATI`. A CPU has none.
    pub fn gpu_type(&self) -> Option<String> {
        (!self.info.is_cpu).then(|| {
            GpuVendor::from_name(&self.info.vendor)
                .gpu_type()
                .to_owned()
        })
    }

    fn usable(&self) -> Result<&Device, String> {
        self.problem
            .as_ref()
            .map_or(Ok(self), |problem| Err(problem.to_string()))
    }
}

/// An OpenCL platform: the devices that a driver groups together.
#[derive(Clone, Debug)]
pub struct Platform {
    /// The driver's name for it.
    pub name: String,
    /// The OpenCL version text.
    pub version: String,
    /// Its devices, usable or not.
    pub devices: Vec<Device>,
    /// Why it has no devices, if it has none.
    pub problem: Option<Problem>,
}

/// One vendor's library.
#[derive(Clone, Debug)]
pub struct Driver {
    /// The file, variable or registry key that lists it.
    pub source: String,
    /// The library's name or path.
    pub library: String,
    /// Its place in the order in which a loader comes upon the drivers.
    pub turn: usize,
    /// Whether it is reached through the system's loader and not opened directly.
    pub through_loader: bool,
    /// The platforms that it listed.
    pub platforms: Vec<Platform>,
    /// What is wrong with the driver as a whole.
    pub problems: Vec<Problem>,
}

/// This computer's OpenCL drivers and devices, and what is wrong with them.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// The loader's file, if one was loaded.
    pub loader: Option<String>,
    /// The drivers, in the order in which their devices are numbered.
    pub drivers: Vec<Driver>,
    /// The problems that belong to no one driver.
    pub problems: Vec<Problem>,
}

impl Inventory {
    fn platforms(&self) -> impl Iterator<Item = &Platform> {
        self.drivers.iter().flat_map(|driver| &driver.platforms)
    }

    /// Every device, usable or not, by number.
    pub fn devices(&self) -> Vec<&Device> {
        self.platforms()
            .flat_map(|platform| &platform.devices)
            .collect()
    }

    pub(crate) fn devices_mut(&mut self) -> impl Iterator<Item = &mut Device> {
        let platforms = self
            .drivers
            .iter_mut()
            .flat_map(|driver| &mut driver.platforms);
        platforms.flat_map(|platform| &mut platform.devices)
    }

    /// The usable GPUs and accelerators, the best first. An emulator is neither.
    pub fn gpus(&self) -> Vec<&Device> {
        let mut usable = self.ranked();
        usable.retain(|device| !device.info.is_cpu && !device.info.is_emulator());
        usable
    }

    /// The best GPU, else any usable device.
    pub fn best(&self) -> Option<&Device> {
        self.ranked().first().copied()
    }

    /// The usable devices: GPUs, then accelerators, then CPUs, then emulators, and the fastest first
    /// within each kind.
    fn ranked(&self) -> Vec<&Device> {
        let mut usable = self.devices();
        usable.retain(|device| device.problem.is_none());
        usable.sort_by_key(|Device { info, .. }| {
            (
                info.is_emulator(),
                info.is_cpu,
                info.is_accelerator,
                Reverse(info.peak_operations() as u64),
            )
        });
        usable
    }

    /// The device that `--device` names, or why not.
    pub fn numbered(&self, number: usize) -> Result<&Device, String> {
        let devices = self.devices();
        match (devices.get(number), devices.len()) {
            (Some(device), _) => device.usable(),
            (None, 0) => Err(format!(
                "there is no OpenCL device {number}. {}",
                self.explain()
            )),
            (None, count) => Err(format!(
                "there is no OpenCL device {number}: `pulsefold devices` lists {count}, numbered from 0"
            )),
        }
    }

    /// The platforms in the order in which the loader gives them to BOINC and HTCondor. ocl-icd
    /// sorts them by their GPUs, then their CPUs, then all their devices, with the most first.
    pub(crate) fn in_loader_order(&self) -> Vec<&Platform> {
        let mut drivers: Vec<_> = self.drivers.iter().collect();
        drivers.sort_by_key(|driver| driver.turn);
        let mut platforms: Vec<_> = drivers
            .into_iter()
            .flat_map(|driver| &driver.platforms)
            .collect();
        if cfg!(unix) && std::env::var_os("OCL_ICD_PLATFORM_SORT").is_none_or(|sort| sort != "none")
        {
            platforms.sort_by_key(|platform| {
                let infos = || platform.devices.iter().map(|device| &device.info);
                let gpus = infos().filter(|info| info.is_gpu()).count();
                Reverse((
                    gpus,
                    infos().filter(|info| info.is_cpu).count(),
                    infos().count(),
                ))
            });
        }
        platforms
    }

    /// Exactly the device that BOINC assigned, or why not, in few enough words for a notice. `only`
    /// is the driver of the one GPU of its vendor that the client uses, if it uses just one.
    pub fn assigned(
        &self,
        assignment: &GpuAssignment,
        only: Option<&GpuDriver>,
    ) -> Result<&Device, String> {
        let (mut devices, mut described) = (Vec::new(), Vec::new());
        for (platform, listed) in self.in_loader_order().into_iter().enumerate() {
            for device in &listed.devices {
                let kind = match &device.info {
                    Info { is_cpu: true, .. } => DeviceKind::Other,
                    Info {
                        is_accelerator: true,
                        ..
                    } => DeviceKind::Accelerator,
                    _ => DeviceKind::Gpu,
                };
                described.push(OpenClDevice {
                    platform,
                    vendor: &device.info.vendor,
                    kind,
                });
                devices.push(device);
            }
        }
        let has_driver = |at: usize| {
            let info = &devices[at].info;
            only.is_some_and(|only| only.is(&info.version, &info.driver))
        };
        let (start, problem) = match assignment.pick_preferring(&described, has_driver) {
            Some(at) if devices[at].problem.is_none() => return Ok(devices[at]),
            Some(at) => (String::new(), devices[at].problem.as_ref()),
            None => (
                format!("{assignment}, which BOINC assigned, is missing. "),
                self.all_problems().next(),
            ),
        };
        log::info!("{}", self.explain());
        let room = Message::MOST_BYTES.saturating_sub(start.len());
        Err(start + &problem.map_or_else(|| self.explain(), |problem| problem.within(room)))
    }

    /// Every problem, starting with those that are likeliest to explain a missing GPU.
    pub(crate) fn all_problems(&self) -> impl Iterator<Item = &Problem> {
        let of_drivers = self.drivers.iter().flat_map(|driver| &driver.problems);
        let of_platforms = self.platforms().flat_map(|platform| &platform.problem);
        let of_devices = self
            .devices()
            .into_iter()
            .flat_map(|device| &device.problem);
        self.problems
            .iter()
            .chain(of_devices)
            .chain(of_drivers)
            .chain(of_platforms)
    }

    /// In one line, the likeliest causes of a missing GPU, each with its cure.
    pub fn explain(&self) -> String {
        let mut told: Vec<_> = self
            .all_problems()
            .take(3)
            .map(Problem::to_string)
            .collect();
        if told.is_empty() {
            told.push("Check that the card and its OpenCL driver are installed.".into());
        }
        told.join(" ") + " `pulsefold devices` shows more."
    }

    /// Adds a problem of the whole computer, unless another probe has met one of its kind.
    pub(crate) fn add_once(&mut self, problem: Problem) {
        if self.problems.iter().all(|old| old.kind != problem.kind) {
            self.problems.push(problem);
        }
    }

    pub(crate) fn unfit_loader(&self, how: &str) -> Problem {
        Problem::unfit_loader(self.loader.as_deref().unwrap_or("The OpenCL loader"), how)
    }
}
