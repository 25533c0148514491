//! Where trials are computed, and how a process is set up for that.

use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use pulsefold_engine::{Backend, Isa, Overrides};
use pulsefold_opencl::{Compilation, DeviceId, Gpu, Settings};
use pulsefold_support::text::counted;
use rayon::{ThreadPool, ThreadPoolBuilder};
use serde::{Deserialize, Serialize};

use crate::error::ErrorKind;

/// The CPU engine or one OpenCL device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    /// What messages call it.
    pub name: String,
    /// The name, with the size, driver and tuning that a task's published log should show.
    pub description: String,
    pub threads: usize,
    /// `None` is the CPU engine.
    pub device: Option<(DeviceId, Settings)>,
    /// The logical processor to stay on.
    pub pinned_to: Option<usize>,
    /// Whether to leave the low priority at which BOINC starts a task.
    pub high_priority: bool,
}

impl Target {
    /// The CPU engine on this many threads.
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

    /// Keeps `program` from the device's compiler, which it has crashed.
    pub fn avoid(&mut self, program: &Compilation) {
        if let Some((_, settings)) = &mut self.device {
            settings.uncompilable.push(program.key.clone());
        }
    }

    /// Keeps other vendors' drivers out of the process that `command` will start.
    pub fn confine(&self, command: &mut Command) {
        if let Some((id, _)) = &self.device {
            id.confine(command);
        }
    }

    /// Pins this process and sets its priority, if asked, and opens the engine. For a device this
    /// loads the driver, so a supervisor must leave the call to its worker.
    pub fn open(&self) -> Result<Backend> {
        if let Some(processor) = self.pinned_to.filter(|&processor| !os::pin(processor)) {
            log::warn!("cannot keep to processor {processor}; going on without");
        }
        if self.high_priority && !os::raise_priority() {
            log::info!("-hp has no effect: this account may not raise its priority");
        }
        Ok(match &self.device {
            None => Backend::Cpu(Isa::best()),
            Some((id, settings)) => {
                let gpu = Gpu::open(id, settings.clone())?;
                Backend::OpenCl(gpu.into(), Overrides::default())
            }
        })
    }
}

/// Starts `threads` threads for parallel work. rayon's global pool belongs to whatever program
/// uses the library, so the pipeline never touches it.
pub fn thread_pool(threads: usize) -> Result<Arc<ThreadPool>> {
    let pool = ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map(Arc::new).map_err(|error| {
        ErrorKind::Resources.not_started(format!("cannot start {threads} threads: {error}"))
    })
}

/// Pinning and priority. Threads that are started afterwards inherit both.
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
