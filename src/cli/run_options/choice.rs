//! From the run options and the surroundings to the targets that a run computes on.

use std::path::PathBuf;

use anyhow::Result;

use super::files::OptionFiles;
use super::{Devices, Engine, RunOptions, Tuning};
use crate::exit::Exit;
use crate::supervisor::{Crew, Policy, Target};
use pulsefold_opencl::{self as devices, Depth, Device, Inventory, Settings, Sleep};

const DEFAULT_RETRY_DELAY: f64 = 30.0;

/// What surrounds a run, besides its command line.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// What a BOINC client has allotted, if this is its task.
    pub allotment: Option<Allotment>,
    /// The folder that holds the option files, if any.
    pub options_dir: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Allotment {
    pub project_dir: Option<PathBuf>,
    pub slot: usize,
    pub threads: usize,
    /// `None` for a CPU task.
    pub gpu: Option<boinc_api::GpuAssignment>,
}

#[derive(Debug)]
pub struct Choice {
    pub targets: Vec<Target>,
    /// The CPU engine, if it may take over.
    pub fallback: Option<Target>,
    pub retry_delay: f64,
}

impl Choice {
    pub fn into_crew(self, can_postpone: bool) -> Crew {
        let policy = Policy {
            delay: self.retry_delay,
            can_postpone,
        };
        Crew::new(self.targets, self.fallback, policy)
    }
}

fn processors() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Whether a GPU is listed but unusable.
fn hides_a_gpu(inventory: &Inventory) -> bool {
    let devices = inventory.devices();
    devices
        .iter()
        .any(|device| !device.info.is_cpu && device.problem.is_some())
}

impl Place {
    fn threads(&self, tuning: &Tuning) -> usize {
        match (tuning.threads, &self.allotment) {
            (Some(threads), _) => threads as usize,
            (None, Some(allotted)) => allotted.threads.min(processors()),
            (None, None) => processors(),
        }
    }

    fn target(&self, device: &Device, tuning: &Tuning, position: usize) -> Target {
        let allotment = self.allotment.as_ref();
        let allotted_share = allotment.and_then(|a| Some(a.gpu.as_ref()?.usage));
        let share = tuning.instances_per_device.map(|n| 1.0 / f64::from(n));
        let cache_dir = devices::cache_dir(allotment.and_then(|a| a.project_dir.as_deref()));
        let settings = Settings {
            launch_cap: tuning.ffa_block,
            fetch_launch_cap: tuning.ffa_block_fetch,
            launch_ms: tuning.launch_ms,
            share: (share.or(allotted_share).filter(|&share| share > 0.0))
                .map_or(1.0, |s| s.min(1.0)),
            max_buffer_mib: tuning.max_buffer,
            sleep: match tuning.use_sleep_ex {
                _ if tuning.no_use_sleep => Sleep::Never,
                Some(milliseconds) => Sleep::Fixed(milliseconds),
                None => Sleep::Scaled,
            },
            // The settings reach the worker as text.
            cache_dir: cache_dir.filter(|folder| folder.to_str().is_some()),
            no_caching: tuning.no_caching,
            no_scaling: tuning.no_defaults_scaling,
            ..Settings::default()
        };
        let own_processor = allotment.map_or(position, |a| a.slot) % processors();
        let info = &device.info;
        let caps = [
            ("ffa_block", tuning.ffa_block),
            ("ffa_block_fetch", tuning.ffa_block_fetch),
        ];
        let caps = caps
            .iter()
            .filter_map(|(name, cap)| Some(format!(", -{name} {}", (*cap)?)));
        let budget = tuning.launch_ms.map(|ms| format!(", -tt {ms}"));
        let overrides: String = caps.chain(budget).collect();
        let name = format!("device {} ({})", device.number, info.name);
        let (units, mib) = (info.compute_units, info.global_memory >> 20);
        Target {
            description: format!(
                "{name}: {units} compute units, {mib} MiB, driver {}{overrides}",
                info.driver
            ),
            name,
            threads: self.threads(tuning),
            device: Some((device.id.clone(), settings)),
            pinned_to: (tuning.cpu_lock_fixed_cpu).or(tuning.cpu_lock.then_some(own_processor)),
            high_priority: tuning.high_priority,
        }
    }
}

impl RunOptions {
    pub fn threads(&self, place: &Place) -> usize {
        place.threads(&self.tuning)
    }

    /// Lowers a thread count that the user left open until it `fits`, or is 1.
    pub fn fit_threads(&mut self, place: &Place, fits: impl Fn(usize) -> bool) {
        let most = self.threads(place);
        if self.tuning.threads.is_none() && most > 1 && !fits(most) {
            let threads = (1..most).rev().find(|&threads| fits(threads));
            self.tuning.threads = Some(threads.unwrap_or(1) as u32);
            log::info!(
                "using {} of {most} threads, for want of memory",
                self.threads(place)
            );
        }
    }

    /// Probes the devices, unless the CPU engine is wanted. An error has [`Exit::Device`].
    pub fn choose(&self, place: &Place) -> Result<Choice> {
        let files = place.options_dir.as_deref().map(OptionFiles::read);
        let files = files.unwrap_or_default();
        let cpu = Target::cpu(place.threads(&files.tuning(&self.tuning, None)));
        let on_cpu = || Choice {
            targets: vec![cpu.clone()],
            fallback: None,
            retry_delay: self.tuning.retry_delay.unwrap_or(DEFAULT_RETRY_DELAY),
        };
        let engine = self.backend.unwrap_or_default();
        let assigned = place.allotment.as_ref().map(|a| a.gpu.as_ref());
        if engine == Engine::Cpu || engine == Engine::Auto && matches!(assigned, Some(None)) {
            if self.device.is_some() && assigned.is_none() {
                log::warn!("--device has no effect with --backend cpu");
            }
            return Ok(on_cpu());
        }

        let inventory = devices::discover(Depth::Quick, &devices::process::Launcher::ThisProgram);
        files.warn_of_idle_headings(&inventory.devices());
        let picked = match assigned.flatten() {
            Some(gpu) => inventory.assigned(gpu).map(|device| vec![device]),
            None => self.pick(&inventory, engine),
        };
        let unbound = assigned.is_none() && self.device.is_none();
        let may_fall_back =
            |tuning: &Tuning| engine == Engine::Auto && (unbound || tuning.cpu_fallback);
        let picked = match picked {
            Ok(picked) => picked,
            Err(why) if may_fall_back(&files.tuning_of_any_gpu(&self.tuning)) => {
                // A computer that simply has no GPU is nothing to warn of.
                let level = match unbound && !hides_a_gpu(&inventory) {
                    true => log::Level::Debug,
                    false => log::Level::Warn,
                };
                log::log!(level, "using {}: {why}", cpu.name);
                return Ok(on_cpu());
            }
            Err(why) => return Err(Exit::Device.error(why)),
        };

        let mut choice = Choice {
            targets: Vec::new(),
            ..on_cpu()
        };
        for (position, device) in picked.iter().enumerate() {
            let tuning = files.tuning(&self.tuning, Some(device));
            let mut target = place.target(device, &tuning, position);
            target.threads = target.threads.div_ceil(picked.len());
            choice.targets.push(target);
            choice.fallback = may_fall_back(&tuning).then(|| cpu.clone());
            choice.retry_delay = tuning.retry_delay.unwrap_or(DEFAULT_RETRY_DELAY);
        }
        Ok(choice)
    }

    /// The devices of a run that was assigned none, or why there are none.
    fn pick<'a>(
        &self,
        inventory: &'a Inventory,
        engine: Engine,
    ) -> Result<Vec<&'a Device>, String> {
        let mut picked = match &self.device {
            Some(Devices::Numbered(numbers)) => {
                return numbers.iter().map(|&n| inventory.numbered(n)).collect();
            }
            Some(Devices::All) => inventory.gpus(),
            None => inventory.gpus().into_iter().take(1).collect(),
        };
        if picked.is_empty() && engine == Engine::Opencl {
            match self.device {
                Some(_) => {
                    picked.extend(inventory.devices().iter().filter(|d| d.problem.is_none()))
                }
                None => picked.extend(inventory.best()),
            }
        }
        if picked.is_empty() {
            let what = if engine == Engine::Opencl {
                "OpenCL device"
            } else {
                "GPU"
            };
            return Err(format!("no usable {what}. {}", inventory.explain())
                .trim_end()
                .to_owned());
        }
        Ok(picked)
    }
}
