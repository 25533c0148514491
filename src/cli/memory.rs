//! Whether a job fits in this computer's memory.

use anyhow::{Result, bail};
use indicatif::HumanBytes;
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use pulsefold_core::job::Job;

/// Bytes of memory, within the limits of this process and its container.
pub struct Memory {
    total: u64,
    pub free: u64,
}

impl Memory {
    pub fn of_this_computer() -> Memory {
        let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
        let system = System::new_with_specifics(ram).ok();
        // Zero stands for unknown.
        let ask = |question: fn(&System) -> u64| system.as_ref().map(question).filter(|&n| n > 0);
        let container = ask(|system| system.cgroup_limits().map_or(0, |l| l.total_memory));
        let limits = [ask(System::total_memory), container, process_limit()];
        let total = limits.into_iter().flatten().min().unwrap_or(u64::MAX);
        Memory {
            total,
            free: ask(System::available_memory).map_or(total, |free| free.min(total)),
        }
    }

    pub fn is_free_for(&self, job: &Job, threads: usize) -> bool {
        pulsefold_engine::memory::host_memory(
            job,
            pulsefold_engine::memory::Usage {
                threads,
                gpus: 0,
                periodogram: false,
                sifting: false,
            },
        ) <= self.free
    }

    pub fn check(&self, job: &Job, threads: usize) -> Result<()> {
        let needed = pulsefold_engine::memory::host_memory(
            job,
            pulsefold_engine::memory::Usage {
                threads,
                gpus: 0,
                periodogram: false,
                sifting: false,
            },
        );
        if needed > self.total {
            let cure = match pulsefold_engine::memory::host_memory(
                job,
                pulsefold_engine::memory::Usage {
                    threads: 1,
                    gpus: 0,
                    periodogram: false,
                    sifting: false,
                },
            ) <= self.total
            {
                true => "use fewer --threads",
                false => "raise the shortest period, use fewer bins, or search fewer samples",
            };
            bail!(
                "this search needs {} of memory, and there is only {}; {cure}",
                HumanBytes(needed),
                HumanBytes(self.total)
            );
        }
        Ok(())
    }
}

/// The limit that `ulimit -v` or `-d` set.
#[cfg(unix)]
fn process_limit() -> Option<u64> {
    let limits = [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(|resource| {
        let mut limit = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the pointer is valid for writing.
        (unsafe { libc::getrlimit(resource, &mut limit) } == 0).then_some(limit.rlim_cur)
    });
    limits.into_iter().flatten().min()
}

#[cfg(not(unix))]
fn process_limit() -> Option<u64> {
    None
}
