//! Which OpenCL device the client has assigned. This is plain data: the crate does not load OpenCL.

use std::fmt;

/// The GPU that the client assigned to this run of the task.
#[derive(Clone, Debug, PartialEq)]
pub struct GpuAssignment {
    /// The GPU's maker.
    pub vendor: GpuVendor,
    /// The client's number for it among that vendor's devices. For NVIDIA, the CUDA ordinal.
    pub device_num: u32,
    /// Its position among its platform's GPUs and accelerators. Clients before 7.0.12 give none.
    pub opencl_index: Option<u32>,
    /// The share of it that this task has: 0.5 if two tasks run on it.
    pub usage: f64,
}

/// The driver through which the client saw a GPU. See [`InitData::only_gpu`](crate::InitData::only_gpu).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuDriver {
    pub(crate) device_version: String,
    pub(crate) driver_version: String,
}

impl GpuDriver {
    /// Whether a device with this `CL_DEVICE_VERSION` and `CL_DRIVER_VERSION` has that driver. The
    /// client keeps only the start of each.
    pub fn is(&self, device_version: &str, driver_version: &str) -> bool {
        device_version.trim().starts_with(&self.device_version)
            && driver_version.trim().starts_with(&self.driver_version)
    }
}

/// A GPU's maker, as the client groups them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum GpuVendor {
    /// `NVIDIA`.
    Nvidia,
    /// `ATI`.
    Amd,
    /// `intel_gpu`.
    Intel,
    /// `apple_gpu`, or `Apple` in older clients.
    Apple,
    /// Any other, by its `CL_DEVICE_VENDOR`. Empty for a type declared in `cc_config.xml`.
    Other(String),
}

/// An OpenCL device's `CL_DEVICE_TYPE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceKind {
    /// `CL_DEVICE_TYPE_GPU`.
    Gpu,
    /// `CL_DEVICE_TYPE_ACCELERATOR`, which the client counts with the GPUs.
    Accelerator,
    /// A CPU or anything else, which the client never assigns.
    Other,
}

/// What [`GpuAssignment::pick`] needs to know of an OpenCL device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenClDevice<'a> {
    /// Any number that is the same for the devices of one platform and differs between platforms.
    pub platform: usize,
    /// `CL_DEVICE_VENDOR`.
    pub vendor: &'a str,
    /// `CL_DEVICE_TYPE`.
    pub kind: DeviceKind,
}

impl GpuVendor {
    /// The vendor that a `CL_DEVICE_VENDOR`, or the client's `gpu_type`, names.
    pub fn from_name(name: &str) -> GpuVendor {
        let lower = name.to_ascii_lowercase();
        if name.contains("NVIDIA") {
            GpuVendor::Nvidia
        } else if ["ATI", "AMD", "Advanced Micro Devices"]
            .iter()
            .any(|amd| name.contains(amd))
        {
            GpuVendor::Amd
        } else if lower.contains("intel") {
            GpuVendor::Intel
        } else if lower.contains("apple") {
            GpuVendor::Apple
        } else {
            GpuVendor::Other(name.trim().to_owned())
        }
    }

    /// The client's name for the vendor, as in `gpu_type`.
    pub fn gpu_type(&self) -> &str {
        match self {
            GpuVendor::Nvidia => "NVIDIA",
            GpuVendor::Amd => "ATI",
            GpuVendor::Intel => "intel_gpu",
            GpuVendor::Apple => "apple_gpu",
            GpuVendor::Other(name) => name,
        }
    }
}

impl GpuAssignment {
    /// The position in `devices` of the assigned device, or `None` if it is not there, in which
    /// case the task should [try again later](crate::Halt::retry).
    ///
    /// List the devices of every platform in the order that OpenCL gives them, unusable ones
    /// included. CPUs may be listed or left out.
    ///
    /// ```
    /// use boinc_api::{DeviceKind, GpuAssignment, GpuVendor, OpenClDevice};
    ///
    /// let gpu = |platform, vendor| OpenClDevice { platform, vendor, kind: DeviceKind::Gpu };
    /// // Two drivers serve AMD, and each has a device 0.
    /// let devices = [gpu(0, "Intel(R) Corporation"), gpu(1, "AMD"), gpu(2, "Advanced Micro Devices, Inc.")];
    /// let assigned = GpuAssignment { vendor: GpuVendor::Amd, device_num: 1, opencl_index: Some(0), usage: 1.0 };
    /// assert_eq!(assigned.pick(&devices), Some(2));
    /// ```
    pub fn pick(&self, devices: &[OpenClDevice<'_>]) -> Option<usize> {
        self.pick_preferring(devices, |_| false)
    }

    /// The same, but where two platforms have a device of that vendor and index, as ROCm and Mesa
    /// may, one at a position for which `is_meant` holds is taken first. That does not depend on the
    /// order of the platforms. [`InitData::only_gpu`](crate::InitData::only_gpu) helps to tell.
    pub fn pick_preferring(
        &self,
        devices: &[OpenClDevice<'_>],
        is_meant: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let counted = || (0..devices.len()).filter(|&at| devices[at].kind != DeviceKind::Other);
        let number = self.device_num as usize;
        if self.vendor.gpu_type().is_empty() {
            return counted().nth(number);
        }
        let of_vendor: Vec<usize> = counted()
            .filter(|&at| GpuVendor::from_name(devices[at].vendor) == self.vendor)
            .collect();
        let by_number = of_vendor.get(number).copied();
        let Some(index) = self.opencl_index.map(|index| index as usize) else {
            return by_number;
        };
        if let GpuVendor::Other(_) = self.vendor {
            return of_vendor.get(index).copied();
        }
        let has_index = |&at: &usize| {
            let earlier = counted().take_while(|&other| other < at);
            earlier
                .filter(|&other| devices[other].platform == devices[at].platform)
                .count()
                == index
        };
        // A client that does not know Apple numbers its devices as it does any other vendor's.
        let old_apple = (self.vendor == GpuVendor::Apple).then(|| of_vendor.get(index).copied());
        let fitting = || (by_number.into_iter().chain(of_vendor.iter().copied())).filter(has_index);
        (fitting().find(|&at| is_meant(at)))
            .or_else(|| fitting().next())
            .or(old_apple.flatten())
    }
}

/// Names the GPU as the client's log does: `ATI GPU 1`.
impl fmt::Display for GpuAssignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.vendor.gpu_type() {
            "" => write!(f, "GPU {}", self.device_num),
            name => write!(f, "{name} GPU {}", self.device_num),
        }
    }
}
