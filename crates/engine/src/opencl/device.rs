//! What the lanes on one device share: built kernels, the choice among them, and memory limits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::audit::Schedule;
use super::layout::Layout;
use crate::schedule::lock;
use pulsefold_opencl::{Fault, Gpu, Kernel};

/// A program: one stage's file, with sizes to suit the device and the job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub name: &'static str,
    pub group: usize,
    pub defines: String,
    options: String,
}

macro_rules! files {
    ($($name:literal),*) => {
        concat!($(include_str!(concat!("../../../../kernels/", $name, ".cl"))),*)
    };
}

impl Source {
    pub fn new(name: &'static str, group: usize, options: &str, sizes: &[(&str, usize)]) -> Source {
        let sizes = [("GROUP", group)].into_iter().chain(sizes.iter().copied());
        let defines = sizes
            .map(|(name, size)| format!("#define {name} {size}\n"))
            .collect();
        Source {
            name,
            group,
            defines, // Some drivers print warnings straight to the task's report.
            options: format!("-w {options}"),
        }
    }

    /// The text, and its kernels if the one kernel is not named as the program is.
    fn contents(&self) -> (&'static str, &'static [&'static str]) {
        match self.name {
            "search" => (
                files!("common", "condition", "downsample", "peaks", "seal"),
                &[
                    "block_means",
                    "running_median",
                    "remove_baseline",
                    "moments",
                    "running_sum",
                    "downsample",
                    "summarise",
                    "collect",
                    "quartiles",
                    "seal",
                    "add_up",
                    "confirm",
                ],
            ),
            "notch" => (
                files!("common", "notch"),
                &[
                    "notch_load",
                    "notch_forward",
                    "notch_inverse",
                    "notch_subtract",
                ],
            ),
            "dedisperse" => (files!("common", "dedisperse"), &[]),
            "fold_plain" => (files!("common", "tree", "fold_plain"), &[]),
            "fold_tiles" => (files!("common", "tree", "fold_tiles"), &[]),
            "score_plain" => (files!("common", "tree", "score_plain"), &[]),
            "score_tiles" => (files!("common", "tree", "score_tiles"), &[]),
            name => unreachable!("there is no program {name}"),
        }
    }
}

/// The kernels of one program.
pub struct Built(Vec<Kernel>);

impl Built {
    pub fn kernel(&self, name: &str) -> &Kernel {
        self.0
            .iter()
            .find(|kernel| kernel.name() == name)
            .expect("the program lists its kernels")
    }
}

/// Builds each program once, when it is first needed.
pub struct Programs {
    pub gpu: Arc<Gpu>,
    built: Mutex<HashMap<Source, Arc<Built>>>,
}

impl Programs {
    pub fn new(gpu: Arc<Gpu>) -> Programs {
        Programs {
            gpu,
            built: Mutex::default(),
        }
    }

    pub fn get(&self, source: &Source) -> Result<Arc<Built>, Fault> {
        let mut built = lock(&self.built);
        if let Some(kernels) = built.get(source) {
            return Ok(kernels.clone());
        }
        let (text, names) = source.contents();
        let program = self
            .gpu
            .program(&format!("{}{text}", source.defines), &source.options)?;
        let names = if names.is_empty() {
            &[source.name]
        } else {
            names
        };
        let kernels = Built(
            names
                .iter()
                .map(|name| program.kernel(name))
                .collect::<Result<_, _>>()?,
        );
        Ok(built
            .entry(source.clone())
            .or_insert(Arc::new(kernels))
            .clone())
    }
}

pub struct Device {
    pub threads: Arc<rayon::ThreadPool>,
    pub programs: Arc<Programs>,
    /// Work-items in a group of the kernels that neither fold nor score.
    pub group: usize,
    /// For each range.
    pub layouts: Vec<Layout>,
    /// Words that a lane's scores should stay within, and each of its other working buffers.
    pub score_words: usize,
    pub work_words: usize,
    /// Words that a batch of dedispersed series should stay within.
    pub batch_words: usize,
    pub audits: Mutex<Schedule>,
    pub turn: Mutex<()>,
}

impl Device {
    /// Where launches must be short, lanes take turns on the device, and overlap only their work
    /// on the host. Otherwise their queues together could hold more than the watchdog allows.
    pub fn turn(&self) -> Option<MutexGuard<'_, ()>> {
        self.programs.gpu.has_watchdog().then(|| lock(&self.turn))
    }

    /// A program that has no sizes but the group's.
    pub fn program(&self, name: &'static str) -> Result<Arc<Built>, Fault> {
        self.programs.get(&Source::new(name, self.group, "", &[]))
    }
}
