//! From the run options and the surroundings to the targets that a run computes on.

use std::path::PathBuf;

use anyhow::Result;
use pulsefold_opencl::{Device, Inventory, Settings, Sleep, htcondor};

use super::files::OptionFiles;
use super::options::{Devices, Engine, RunOptions, Tuning, processors};
use super::words;
use crate::error::ErrorKind;
use crate::runner::Target;

const DEFAULT_RETRY_DELAY: f64 = 30.0;

/// What surrounds a run, besides its command line.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// What a BOINC client has allotted, if this is its task.
    pub allotment: Option<Allotment>,
    /// The folder that holds the option files, if any.
    pub options_dir: Option<PathBuf>,
}

/// What a BOINC client gives one task.
#[derive(Clone, Debug)]
pub struct Allotment {
    pub project_dir: Option<PathBuf>,
    pub slot: usize,
    pub threads: usize,
    /// `None` for a CPU task.
    pub gpu: Option<boinc_api::GpuAssignment>,
    /// That GPU's driver, if the client uses no other GPU of its vendor.
    pub only_gpu: Option<boinc_api::GpuDriver>,
}

/// Where a run computes.
#[derive(Debug)]
pub struct Choice {
    /// The CPU engine, or one or more devices.
    pub targets: Vec<Target>,
    /// The CPU engine, if it may take over.
    pub fallback: Option<Target>,
    /// Whether the user insisted on the number of threads, so that it may not be lowered.
    pub threads_are_firm: bool,
    /// Seconds of the first pause after a GPU failure.
    pub retry_delay: f64,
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

    /// The target for `device`, which is number `position` among those of this run.
    fn target(&self, device: &Device, tuning: &Tuning, position: usize) -> Target {
        let allotment = self.allotment.as_ref();
        let allotted_share = allotment.and_then(|a| Some(a.gpu.as_ref()?.usage));
        let share = tuning.instances_per_device.map(|n| 1.0 / f64::from(n));
        let cache_dir =
            pulsefold_opencl::cache_dir(allotment.and_then(|a| a.project_dir.as_deref()));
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
            // The settings reach the worker as JSON, which cannot hold a path that is not Unicode.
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
    /// The threads that the command line asks for, or else the default.
    pub fn threads(&self, place: &Place) -> usize {
        place.threads(&self.tuning)
    }

    /// Chooses the targets. `discover` finds the devices, and is not called if the CPU engine is
    /// wanted. An error has the kind [`ErrorKind::Device`].
    pub fn choose(&self, place: &Place, discover: impl FnOnce() -> Inventory) -> Result<Choice> {
        let files = place.options_dir.as_deref().map(OptionFiles::read);
        let files = files.unwrap_or_default();
        let cpu_tuning = files.tuning(&self.tuning, None);
        let cpu = Target::cpu(place.threads(&cpu_tuning));
        // Nothing that a volunteer has set may fail a task, so only a standalone command line is firm.
        let is_firm = |tuning: &Tuning| {
            let typed = self.tuning.threads.is_some() && tuning.threads == self.tuning.threads;
            typed && place.allotment.is_none()
        };
        let on_cpu = || {
            if let Some(verbosity) = cpu_tuning.verbosity {
                words::set_verbosity(verbosity);
            }
            Choice {
                targets: vec![cpu.clone()],
                fallback: None,
                threads_are_firm: is_firm(&cpu_tuning),
                retry_delay: cpu_tuning.retry_delay.unwrap_or(DEFAULT_RETRY_DELAY),
            }
        };
        let engine = self.backend.unwrap_or_default();
        let assigned = place.allotment.as_ref().map(|a| a.gpu.as_ref());
        if engine == Engine::Cpu || engine == Engine::Auto && matches!(assigned, Some(None)) {
            if self.device.is_some() && assigned.is_none() {
                log::warn!("--device has no effect with --backend cpu");
            }
            return Ok(on_cpu());
        }

        let inventory = discover();
        files.warn_of_idle_headings(&inventory.devices());
        let only = place.allotment.as_ref().and_then(|a| a.only_gpu.as_ref());
        let picked = match assigned.flatten() {
            Some(gpu) => inventory.assigned(gpu, only).map(|device| vec![device]),
            None => self.pick(&inventory, engine),
        };
        let unbound = assigned.is_none() && self.device.is_none();
        let may_fall_back =
            |tuning: &Tuning| engine == Engine::Auto && (unbound || tuning.cpu_fallback);
        let picked = match picked {
            Ok(picked) => picked,
            Err(why) if may_fall_back(&files.tuning_of_any_gpu(&self.tuning)) => {
                // A computer that simply has no GPU is nothing to warn of.
                let is_promised = htcondor::assigned_ids().is_some_and(|ids| !ids.is_empty());
                let level = match unbound && !is_promised && !hides_a_gpu(&inventory) {
                    true => log::Level::Debug,
                    false => log::Level::Warn,
                };
                log::log!(level, "using {}: {why}", cpu.name);
                return Ok(on_cpu());
            }
            Err(why) => return Err(ErrorKind::Device.error(why)),
        };

        let tunings: Vec<Tuning> = (picked.iter())
            .map(|device| files.tuning(&self.tuning, Some(device)))
            .collect();
        if let Some(verbosity) = tunings.iter().filter_map(|tuning| tuning.verbosity).max() {
            words::set_verbosity(verbosity);
        }
        let targets = picked.iter().zip(&tunings).enumerate();
        let targets = targets.map(|(position, (device, tuning))| {
            let mut target = place.target(device, tuning, position);
            target.threads = target.threads.div_ceil(picked.len());
            target
        });
        let delays = tunings.iter().filter_map(|tuning| tuning.retry_delay);
        Ok(Choice {
            targets: targets.collect(),
            fallback: tunings.iter().any(may_fall_back).then(|| cpu.clone()),
            threads_are_firm: tunings.iter().all(is_firm),
            retry_delay: delays.reduce(f64::max).unwrap_or(DEFAULT_RETRY_DELAY),
        })
    }

    /// The devices of a run that BOINC has assigned none, or why there are none.
    fn pick<'a>(
        &self,
        inventory: &'a Inventory,
        engine: Engine,
    ) -> Result<Vec<&'a Device>, String> {
        let mut picked = match (&self.device, htcondor::assigned_ids()) {
            (Some(Devices::Numbered(numbers)), _) => {
                let numbered = |&number: &usize| match inventory.numbered(number)? {
                    device if device.info.is_cpu && engine == Engine::Gpu => Err(format!(
                        "device {number} is a CPU, and --backend gpu asks for a GPU"
                    )),
                    device => Ok(device),
                };
                return numbers.iter().map(numbered).collect();
            }
            (_, Some(ids)) => htcondor::assigned(inventory, &ids)?,
            (_, None) => inventory.gpus(),
        };
        if self.device.is_none() {
            picked.truncate(1);
        }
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
