//! What can go wrong on a device.

use opencl3::error_codes::{
    CL_INVALID_BUFFER_SIZE, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY,
};
use serde::{Deserialize, Serialize};

use crate::api::Failed;

/// A failure of the device or its driver, as opposed to one of the input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    /// The device is gone, or will not give a context.
    #[error("the device cannot be opened: {0}")]
    Unavailable(String),
    /// A kernel did not compile. The device still works, and a simpler kernel may build.
    #[error("a kernel did not build: {reason}{}", gist(log))]
    Build {
        /// The call that failed, and its error.
        reason: String,
        /// The compiler's whole output.
        log: String,
    },
    /// The program with this name is known to crash the compiler, and was not given to it.
    #[error("the driver's compiler crashes on {0}")]
    Uncompilable(String),
    /// The driver would not launch a kernel. The device still works, and a simpler kernel may
    /// launch.
    #[error("the driver refused a launch: {0}")]
    Refused(String),
    /// Memory ran out. The device still works, and
    /// [`Gpu::memory_budget`](crate::Gpu::memory_budget) has shrunk.
    #[error("the device is out of memory: {0}")]
    OutOfMemory(String),
    /// The buffers exceed the device's limits, even if nothing else is using it. The device still
    /// works.
    #[error("{0}")]
    TooLarge(String),
    /// A call failed, usually after a driver reset. The text names the call that noticed, which is
    /// seldom the one at fault.
    #[error("the device failed or its driver was reset: {0}")]
    Device(String),
    /// Queued work or a call to the driver made no progress in time.
    #[error("the device hangs: {0}")]
    Hang(String),
    /// The device returned something that the caller's checks reject.
    #[error("the device gave a wrong answer: {0}")]
    WrongAnswer(String),
    /// Even the simplest kernels give wrong answers or crash the compiler.
    #[error("none of the kernels works: {0}")]
    NoKernels(String),
}

impl Fault {
    /// A [`Fault::WrongAnswer`] with this description.
    pub fn wrong_answer(text: impl Into<String>) -> Fault {
        Fault::WrongAnswer(text.into())
    }

    /// Whether smaller buffers would cure it.
    pub fn is_out_of_memory(&self) -> bool {
        matches!(self, Fault::OutOfMemory(_) | Fault::TooLarge(_))
    }

    /// Whether the context is lost, so that only a new process can go on.
    pub fn is_fatal(&self) -> bool {
        matches!(
            self,
            Fault::Unavailable(_) | Fault::Device(_) | Fault::Hang(_)
        )
    }
}

impl From<Failed> for Fault {
    fn from(failed: Failed) -> Fault {
        match failed.code {
            CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_HOST_MEMORY | CL_INVALID_BUFFER_SIZE => {
                Fault::OutOfMemory(failed.to_string())
            }
            _ => Fault::Device(failed.to_string()),
        }
    }
}

/// The first error in a build log, or else its first line, to end a message with. The whole log
/// would be too long for a task's report.
fn gist(log: &str) -> String {
    let mut lines = log.lines().map(str::trim).filter(|line| !line.is_empty());
    let error = lines
        .clone()
        .find(|line| line.to_lowercase().contains("error"));
    let line = error.or_else(|| lines.next());
    line.map_or(String::new(), |line| format!(": {line:.300}"))
}
