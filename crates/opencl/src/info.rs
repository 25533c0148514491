//! What a device says about itself.

use opencl3::device::*;
use serde::{Deserialize, Serialize};

use crate::api::{self, Api, Failed, Handle};

/// A device's names and limits. Sizes are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Info {
    /// The driver's name for the device.
    pub name: String,
    /// The name that the card is sold under, where the driver gives one beside the chip's.
    pub board: Option<String>,
    /// The maker, as the driver spells it.
    pub vendor: String,
    /// The device's version text, such as "OpenCL 1.0 CUDA".
    pub version: String,
    /// The major and minor version in that text.
    pub opencl: (u32, u32),
    /// The driver's version.
    pub driver: String,
    /// Whether the device is the host's processor.
    pub is_cpu: bool,
    /// Whether the device is neither a GPU nor a CPU.
    pub is_accelerator: bool,
    /// The number of compute units, at least 1.
    pub compute_units: u32,
    /// The highest clock rate, or 0 if the driver does not say.
    pub clock_mhz: u32,
    /// The local memory that one work-group may use.
    pub local_memory: u64,
    /// The most work-items in a one-dimensional work-group.
    pub max_work_group: usize,
    /// All of the device's memory.
    pub global_memory: u64,
    /// The size of the largest buffer.
    pub max_allocation: u64,
    /// Whether the memory is the host's, as on an integrated GPU.
    pub unified_memory: bool,
    /// The card's unique identifier in its usual spelling, where the driver gives one.
    pub uuid: Option<String>,
    /// Whether the memory corrects errors.
    pub ecc: bool,
    /// NVIDIA's major and minor number for the chip's generation.
    pub compute_capability: Option<(u32, u32)>,
    /// The number of work-items that run in step (a warp or wavefront), or 1 if the vendor does not
    /// say.
    pub wave_width: u32,
    /// Whether launches have a time limit, where the vendor says.
    pub launch_timeout: Option<bool>,
    /// The OpenCL extensions that the device offers.
    pub extensions: Vec<String>,
}

/// The queries of one device.
#[derive(Clone, Copy)]
pub(crate) struct Query<'a>(pub &'a Api, pub Handle);

impl Query<'_> {
    pub fn number<T: bytemuck::Pod>(self, name: u32) -> Result<T, Failed> {
        // SAFETY: the device came from this API, and the helper sizes the buffer.
        api::number("clGetDeviceInfo", |size, out, got| unsafe {
            (self.0.clGetDeviceInfo)(self.1, name, size, out, got)
        })
    }

    fn bytes(self, name: u32) -> Result<Vec<u8>, Failed> {
        // SAFETY: the device came from this API, and the helper sizes the buffer.
        api::bytes("clGetDeviceInfo", |size, out, got| unsafe {
            (self.0.clGetDeviceInfo)(self.1, name, size, out, got)
        })
    }

    pub fn text(self, name: u32) -> Result<String, Failed> {
        // SAFETY: the device came from this API, and the helper sizes the buffer.
        let text = api::text("clGetDeviceInfo", |size, out, got| unsafe {
            (self.0.clGetDeviceInfo)(self.1, name, size, out, got)
        });
        Ok(text?.replace(char::is_control, " "))
    }
}

impl Info {
    /// Asks a device for all of its names and limits.
    pub(crate) fn query(ask: Query) -> Result<Info, Failed> {
        let kind: u64 = ask.number(CL_DEVICE_TYPE)?;
        let version = ask.text(CL_DEVICE_VERSION)?;
        // Launches have one dimension, whose own limit can be lower than that of a whole
        // work-group.
        let sizes = ask.bytes(CL_DEVICE_MAX_WORK_ITEM_SIZES)?;
        let along_first = sizes
            .first_chunk()
            .map_or(usize::MAX, |size| usize::from_ne_bytes(*size));
        let extensions = ask.text(CL_DEVICE_EXTENSIONS)?;
        let mut info = Info {
            name: ask.text(CL_DEVICE_NAME)?,
            vendor: ask.text(CL_DEVICE_VENDOR)?,
            opencl: version_number(&version),
            version,
            driver: ask.text(CL_DRIVER_VERSION)?,
            is_cpu: kind & CL_DEVICE_TYPE_CPU != 0,
            is_accelerator: kind & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU) == 0,
            compute_units: ask.number::<u32>(CL_DEVICE_MAX_COMPUTE_UNITS)?.max(1),
            clock_mhz: ask.number(CL_DEVICE_MAX_CLOCK_FREQUENCY).unwrap_or(0),
            local_memory: ask.number(CL_DEVICE_LOCAL_MEM_SIZE)?,
            max_work_group: along_first.min(ask.number(CL_DEVICE_MAX_WORK_GROUP_SIZE)?),
            global_memory: ask.number(CL_DEVICE_GLOBAL_MEM_SIZE)?,
            max_allocation: ask.number(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?,
            ecc: ask
                .number::<u32>(CL_DEVICE_ERROR_CORRECTION_SUPPORT)
                .unwrap_or(0)
                != 0,
            wave_width: 1,
            extensions: extensions.split_whitespace().map(str::to_owned).collect(),
            ..Info::default()
        };
        let optional = |name| ask.number::<u32>(name).ok();
        info.unified_memory = info.is_cpu
            || info.opencl >= (1, 1) && optional(CL_DEVICE_HOST_UNIFIED_MEMORY) == Some(1);
        if info.has_extension("cl_khr_device_uuid") {
            let bytes = ask.number::<[u8; 16]>(CL_DEVICE_UUID_KHR).ok();
            info.uuid = bytes.filter(|bytes| *bytes != [0; 16]).map(uuid_text);
        }
        if info.has_extension("cl_nv_device_attribute_query") {
            let major = optional(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV);
            info.compute_capability = major.zip(optional(CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
            info.wave_width = optional(CL_DEVICE_WARP_SIZE_NV).unwrap_or(32).max(1);
            info.launch_timeout = optional(CL_DEVICE_KERNEL_EXEC_TIMEOUT_NV).map(|on| on != 0);
        } else if info.has_extension("cl_amd_device_attribute_query") && !info.is_cpu {
            info.wave_width = optional(CL_DEVICE_WAVEFRONT_WIDTH_AMD).unwrap_or(64).max(1);
            // The plain name is the chip's, such as "gfx1030"; a card's owner knows the board's.
            let board = ask.text(CL_DEVICE_BOARD_NAME_AMD).unwrap_or_default();
            info.board = Some(board).filter(|board| !board.is_empty() && *board != info.name);
        }
        Ok(info)
    }

    /// Whether the device offers the extension `name`.
    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions.iter().any(|extension| extension == name)
    }

    /// Whether the device is a GPU, and neither a CPU nor an accelerator.
    pub fn is_gpu(&self) -> bool {
        !self.is_cpu && !self.is_accelerator
    }

    /// Whether it only imitates an accelerator on the CPU, as Intel's FPGA emulator does.
    pub fn is_emulator(&self) -> bool {
        self.is_accelerator && self.name.to_lowercase().contains("emulat")
    }

    /// A rough count of 32-bit operations a second, to rank devices that have not been measured.
    pub fn peak_operations(&self) -> f64 {
        // The typical number of SIMD lanes in a compute unit, by vendor and generation.
        let lanes = match self.compute_capability {
            _ if self.is_cpu => 4,
            Some((..=1, _)) => 8,
            Some((2, _)) => 32,
            Some(_) => 128,
            None if self.vendor.to_lowercase().contains("intel") => 8,
            None if self.wave_width > 1 => 64,
            None => 32,
        };
        f64::from(self.compute_units) * f64::from(self.clock_mhz.max(300)) * 1e6 * f64::from(lanes)
    }
}

fn uuid_text(bytes: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ]
    .join("-")
}

/// The number in "OpenCL 1.2 anything"; 1.0 if there is none.
fn version_number(text: &str) -> (u32, u32) {
    let word = text
        .split_whitespace()
        .nth(1)
        .and_then(|word| word.split_once('.'));
    let number = word.and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok()));
    number.unwrap_or((1, 0))
}
