//! Building programs for a device.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pulsefold_opencl::{Fault, Gpu, Kernel};

use super::kernels::{Call, Program};
use super::records;
use crate::lock::lock;

/// A program with the sizes that it is compiled for, which suit the device and the job.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub program: Program,
    /// Work-items in a group.
    pub group: usize,
    /// The `#define` lines of the sizes.
    pub defines: String,
    options: String,
}

impl Source {
    /// `options` go to the driver's compiler, and each of `sizes` becomes a macro.
    pub fn new(program: Program, group: usize, options: &str, sizes: &[(&str, usize)]) -> Source {
        let sizes = [("GROUP", group)].into_iter().chain(sizes.iter().copied());
        Source {
            program,
            group,
            defines: sizes
                .map(|(name, size)| format!("#define {name} {size}\n"))
                .collect(),
            // Warnings are off because some drivers print them straight into the task's report.
            options: format!("-w {options}"),
        }
    }

    /// The names of its kernels, for a message.
    pub fn name(&self) -> String {
        match self.program.kernels() {
            [first, others @ ..] if others.len() > 1 => {
                format!("{first} and {} other kernels", others.len())
            }
            few => few.join(" and "),
        }
    }

    /// All that the compiler is given.
    pub fn text(&self) -> String {
        records::definitions() + &self.defines + self.program.text()
    }
}

/// The kernels of one program, ready to launch.
pub struct Built {
    pub program: Program,
    /// Work-items in a group.
    pub group: usize,
    kernels: Vec<Kernel>,
}

impl Built {
    /// The kernel that takes the arguments `C`.
    pub fn kernel<C: Call>(&self) -> &Kernel {
        let found = self.kernels.iter().find(|kernel| kernel.name() == C::NAME);
        found.expect("a kernel is launched from its own program")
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
        let program = (self.gpu).program(&source.name(), &source.text(), &source.options)?;
        let kernels = source
            .program
            .kernels()
            .iter()
            .map(|name| program.kernel(name));
        let kernels = Arc::new(Built {
            program: source.program,
            group: source.group,
            kernels: kernels.collect::<Result<_, _>>()?,
        });
        built.insert(source.clone(), kernels.clone());
        Ok(kernels)
    }

    /// Everything that has been built.
    #[cfg(test)]
    pub fn sources(&self) -> std::collections::HashSet<Source> {
        lock(&self.built).keys().cloned().collect()
    }
}
