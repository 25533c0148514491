//! Where a worker computes, and how its process is set up for that.

use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use pulsefold_engine::Backend;
use pulsefold_opencl::{DeviceId, Settings};
use pulsefold_support::text::counted;

/// The CPU engine or one OpenCL device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    /// For messages.
    pub name: String,
    /// The name, and what a report should say besides.
    pub description: String,
    pub threads: usize,
    /// `None` is the CPU engine.
    pub device: Option<(DeviceId, Settings)>,
    /// The logical processor to stay on.
    pub pinned_to: Option<usize>,
    pub high_priority: bool,
}

impl Target {
    pub fn cpu(threads: usize) -> Target {
        let name = format!("the CPU ({})", counted(threads, "thread", "threads"));
        Target {
            description: name.clone(),
            name,
            threads,
            device: None,
            pinned_to: None,
            high_priority: false,
        }
    }

    /// Keeps other vendors' drivers out of the process that `command` will start.
    pub fn confine(&self, command: &mut Command) {
        if let Some((id, _)) = &self.device {
            id.confine(command);
        }
    }

    /// Sets this process up and opens the engine. Only a child may call this: it loads the driver.
    pub fn open(&self) -> Result<Backend> {
        if let Some(processor) = self.pinned_to.filter(|&processor| !os::pin(processor)) {
            log::warn!("cannot keep to processor {processor}; going on without");
        }
        if self.high_priority && !os::raise_priority() {
            log::info!("-hp has no effect: this account may not raise its priority");
        }
        use_threads(self.threads)?;
        Ok(match &self.device {
            None => Backend::Cpu(pulsefold_engine::Isa::best()),
            Some((id, settings)) => Backend::OpenCl(
                pulsefold_opencl::Gpu::open(id, settings.clone())?.into(),
                Default::default(),
            ),
        })
    }
}

/// Sizes this process's thread pool. Call it once, before any parallel work.
pub fn use_threads(threads: usize) -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
    (pool.build_global())
        .map_err(|error| anyhow::anyhow!("cannot start {threads} threads: {error}"))
}

/// Both settings pass to the threads that are started afterwards.
#[cfg(unix)]
mod os {
    #[cfg(target_os = "linux")]
    pub fn pin(processor: usize) -> bool {
        // SAFETY: all zeros is an empty set, the index is within it, and its true size is passed.
        processor < libc::CPU_SETSIZE as usize
            && unsafe {
                let mut set: libc::cpu_set_t = std::mem::zeroed();
                libc::CPU_SET(processor, &mut set);
                libc::sched_setaffinity(0, size_of_val(&set), &set) == 0
            }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn pin(_: usize) -> bool {
        false
    }

    pub fn raise_priority() -> bool {
        // SAFETY: the call takes no pointer.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, 0) == 0 }
    }
}

#[cfg(windows)]
mod os {
    use windows_sys::Win32::System::Threading::{
        GetCurrentProcess, NORMAL_PRIORITY_CLASS, SetPriorityClass, SetProcessAffinityMask,
    };

    pub fn pin(processor: usize) -> bool {
        // SAFETY: the handle of the current process is always valid.
        processor < usize::BITS as usize
            && unsafe { SetProcessAffinityMask(GetCurrentProcess(), 1 << processor) != 0 }
    }

    pub fn raise_priority() -> bool {
        // SAFETY: the handle of the current process is always valid.
        unsafe { SetPriorityClass(GetCurrentProcess(), NORMAL_PRIORITY_CLASS) != 0 }
    }
}
