//! Whether a job fits in this computer's memory.

use anyhow::Result;
use indicatif::HumanBytes;
use pulsefold_core::job::Job;
use pulsefold_engine::memory::{MEMORY_MARGIN, Usage, host_memory};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

use super::choice::{Choice, Place};
use super::options::RunOptions;
use crate::error::ErrorKind;
use crate::runner::Target;

/// What a 32-bit program can use. BOINC's scheduler sends it no task whose `rsc_memory_bound` is
/// above 2 GiB on Windows or 3 GiB on Linux, and that bound is the forecast plus the margin.
const ADDRESS_SPACE: Option<u64> = match (usize::BITS, cfg!(windows)) {
    (32, true) => Some((2 << 30) - MEMORY_MARGIN),
    (32, false) => Some((3 << 30) - MEMORY_MARGIN),
    _ => None,
};

/// What a run does besides its trials, as far as that takes memory.
#[derive(Clone, Copy, Debug)]
pub struct Extras {
    pub periodogram: bool,
    pub sifting: bool,
    /// Bytes that preparing a filterbank takes.
    pub preparing: u64,
}

impl Extras {
    /// The usage of such a run on the CPU engine.
    pub fn on_cpu(self, threads: usize) -> Usage {
        Usage {
            threads,
            gpus: 0,
            periodogram: self.periodogram,
            sifting: self.sifting,
            // A flood is too rare to refuse a search for, or to give up threads for.
            flood: false,
            preparing: self.preparing,
        }
    }
}

/// Bytes of memory, within the limits of this process and its container.
pub struct Memory {
    total: u64,
    pub free: u64,
}

impl Memory {
    /// Asks the system. What it does not tell counts as unlimited.
    pub fn of_this_computer() -> Memory {
        let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
        let system = System::new_with_specifics(ram).ok();
        // Zero stands for unknown.
        let ask = |question: fn(&System) -> u64| system.as_ref().map(question).filter(|&n| n > 0);
        let container = ask(|system| system.cgroup_limits().map_or(0, |l| l.total_memory));
        let limits = [
            ask(System::total_memory),
            container,
            process_limit(),
            ADDRESS_SPACE,
        ];
        let total = limits.into_iter().flatten().min().unwrap_or(u64::MAX);
        Memory {
            total,
            free: ask(System::available_memory).map_or(total, |free| free.min(total)),
        }
    }

    /// The threads that the CPU engine would use for a standalone search with these options.
    pub fn threads_for(&self, options: &RunOptions, job: &Job, extras: Extras) -> usize {
        let wanted = options.threads(&Place::default());
        match options.tuning.threads {
            Some(_) => wanted,
            None => self.most_threads(job, extras.on_cpu(wanted)),
        }
    }

    /// Lowers the threads of the chosen targets until the run fits the free memory, unless the user
    /// insisted on them. Refuses a run that surely cannot fit even the whole memory.
    pub fn fit(&self, choice: &mut Choice, job: &Job, extras: Extras) -> Result<()> {
        let targets = &mut choice.targets;
        let wanted = Usage {
            gpus: targets.iter().filter(|t| t.device.is_some()).count(),
            ..extras.on_cpu(targets.iter().map(|target| target.threads).sum())
        };
        let threads = match choice.threads_are_firm {
            true => wanted.threads,
            false => self.most_threads(job, wanted),
        };
        let usage = Usage { threads, ..wanted };
        if usage.gpus == 0 {
            self.check(job, usage)?;
        } else {
            // The forecast for a GPU allows for the largest card, and can be a few times too high.
            self.check(job, extras.on_cpu(1))?;
            if let Err(error) = self.check(job, usage) {
                log::warn!("on a large GPU {error}");
            }
        }
        if threads < wanted.threads {
            let most = wanted.threads;
            log::info!("using {threads} of {most} threads, for want of memory");
            match wanted.gpus {
                0 => *targets = vec![Target::cpu(threads)],
                gpus => (targets.iter_mut()).for_each(|t| t.threads = (threads / gpus).max(1)),
            }
        }
        if let Some(cpu) = choice
            .fallback
            .as_mut()
            .filter(|_| !choice.threads_are_firm)
        {
            *cpu = Target::cpu(self.most_threads(job, extras.on_cpu(cpu.threads)));
        }
        Ok(())
    }

    /// The most threads, up to those of `wanted`, with which the run fits the free memory.
    fn most_threads(&self, job: &Job, wanted: Usage) -> usize {
        let counts: Vec<usize> = (1..=wanted.threads).collect();
        let most_within = |bytes: u64| {
            let fits = |&threads: &usize| host_memory(job, Usage { threads, ..wanted }) <= bytes;
            match fits(&wanted.threads) {
                true => wanted.threads,
                false => counts.partition_point(fits),
            }
        };
        match most_within(self.free) {
            // Most of what a GPU run takes does not depend on the threads, so giving them up would
            // only slow it down.
            0 if wanted.gpus > 0 => most_within(self.total).max(1),
            threads => threads.max(1),
        }
    }

    /// Refuses a run that needs more than the whole memory, and says what would help.
    pub fn check(&self, job: &Job, usage: Usage) -> Result<()> {
        let fits = |usage: Usage| host_memory(job, usage) <= self.total;
        if fits(usage) {
            return Ok(());
        }
        let cure = if fits(Usage {
            threads: 1,
            ..usage
        }) {
            "use fewer --threads"
        } else if fits(Usage {
            periodogram: false,
            ..usage
        }) {
            "leave out --periodogram, or search fewer periods"
        } else if fits(Usage {
            threads: 1,
            gpus: 0,
            ..usage
        }) {
            "use --backend cpu"
        } else {
            "raise the shortest period or --smin, use fewer bins, or search fewer samples"
        };
        let (holder, or) = match Some(self.total) == ADDRESS_SPACE {
            true => ("a 32-bit program can use", "run the 64-bit one, or "),
            false => ("there is", ""),
        };
        Err(ErrorKind::Resources.error(format!(
            "this search needs {} of memory, and {holder} only {}; {or}{cure}",
            HumanBytes(host_memory(job, usage)),
            HumanBytes(self.total)
        )))
    }
}

/// Under `ulimit -v`, makes all the threads of this process share one heap. glibc would reserve 64
/// MiB of addresses for each, and the limit counts those although they take no memory.
pub fn share_heap_if_limited() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if process_limit().is_some() {
        // SAFETY: the call takes no pointer, and may be made at any time.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

/// The limit that `ulimit -v` or `-d` set.
#[cfg(unix)]
#[allow(
    clippy::useless_conversion,
    reason = "a limit has 32 bits on some systems"
)]
fn process_limit() -> Option<u64> {
    let limits = [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(|resource| {
        let mut limit = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the pointer is valid for writing.
        let is_known = unsafe { libc::getrlimit(resource, &mut limit) } == 0;
        (is_known && limit.rlim_cur != libc::RLIM_INFINITY).then(|| u64::from(limit.rlim_cur))
    });
    limits.into_iter().flatten().min()
}

#[cfg(not(unix))]
fn process_limit() -> Option<u64> {
    None
}

#[cfg(test)]
mod tests {
    use pulsefold_core::job::{Encoding, Input, SearchRange, Series, Shape};

    use super::*;

    const TRIALS_ONLY: Extras = Extras {
        periodogram: false,
        sifting: false,
        preparing: 0,
    };

    fn job() -> Job {
        let shape = Shape {
            nsamples: 1 << 23,
            tsamp: 64e-6,
        };
        let series = vec![Series::unread(None, shape, Encoding::F32); 4];
        Job::new(
            Input::Series(series),
            vec![SearchRange::new(0.2, 2.0, 240, 260)],
        )
    }

    /// A computer with just the memory for `threads` threads.
    fn computer(threads: usize) -> Memory {
        let total = host_memory(&job(), TRIALS_ONLY.on_cpu(threads));
        Memory { total, free: total }
    }

    fn choice_with(option_file: &str, options: &RunOptions) -> Choice {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("pulsefold_cmdline.txt"), option_file).unwrap();
        let place = Place {
            options_dir: Some(folder.path().into()),
            allotment: None,
        };
        options.choose(&place, || unreachable!()).unwrap()
    }

    #[test]
    fn threads_from_an_option_file_are_lowered_to_fit() {
        let options = RunOptions::of(crate::run_options::Engine::Cpu);
        let mut choice = choice_with("[cpu] -threads 500", &options);
        assert_eq!(choice.targets[0].threads, 500);
        computer(7).fit(&mut choice, &job(), TRIALS_ONLY).unwrap();
        assert_eq!(choice.targets[0].name, "the CPU (7 threads)");
    }

    #[test]
    fn threads_that_were_typed_are_refused_if_they_do_not_fit() {
        let mut options = RunOptions::of(crate::run_options::Engine::Cpu);
        options.tuning.threads = Some(500);
        let error = computer(7).fit(&mut choice_with("", &options), &job(), TRIALS_ONLY);
        assert!(error.unwrap_err().to_string().ends_with("fewer --threads"));
    }

    #[test]
    fn a_periodogram_that_does_not_fit_is_named() {
        let usage = Usage {
            periodogram: true,
            ..TRIALS_ONLY.on_cpu(1)
        };
        let job = Job {
            ranges: vec![SearchRange::new(0.02, 2.0, 240, 260)],
            ..job()
        };
        let total = host_memory(&job, TRIALS_ONLY.on_cpu(1));
        let error = Memory { total, free: total }
            .check(&job, usage)
            .unwrap_err();
        assert!(error.to_string().contains("--periodogram"), "{error}");
    }
}
