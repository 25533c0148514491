//! Why a driver or a device cannot be used, and what to do about it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::process::Launcher;

const NAME_THE_PROGRAM: &str = "Give the path of the pulsefold program as the worker";
const REINSTALL: &str = "Reinstall the graphics driver; if its card is gone, uninstall it";

/// Something that keeps a driver or device from being used, and that a person can put right.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// A fixed word that scripts can match, such as `no_permission`.
    pub kind: String,
    /// What is wrong, as a sentence without its full stop.
    pub cause: String,
    /// What to do about it, in the same form.
    pub cure: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}. {}.", self.cause, self.cure)
    }
}

fn problem(kind: &str, cause: impl Into<String>, cure: impl Into<String>) -> Problem {
    Problem {
        kind: kind.into(),
        cause: cause.into(),
        cure: cure.into(),
    }
}

impl Problem {
    /// The problem in `bytes` at most, unless the cure alone is longer. The middle of the cause is
    /// left out, since that is where long paths are.
    pub(crate) fn within(&self, bytes: usize) -> String {
        let Problem { cause, cure, .. } = self;
        if self.to_string().len() <= bytes {
            return self.to_string();
        }
        let half = bytes.saturating_sub(cure.len() + "... . ".len()) / 2;
        let start = &cause[..cause.floor_char_boundary(half)];
        let end = &cause[cause.ceil_char_boundary(cause.len() - half)..];
        format!("{start}...{end}. {cure}.")
    }

    pub(crate) fn no_opencl() -> Problem {
        let cure = if cfg!(windows) {
            "Install the graphics driver from the card's maker; Windows Update's may lack OpenCL"
        } else {
            "Install the OpenCL driver for the card, such as nvidia-opencl-icd, rocm-opencl-icd, \
             mesa-opencl-icd or intel-opencl-icd"
        };
        problem("no_opencl", "No OpenCL driver is installed", cure)
    }

    pub(crate) fn no_loader(error: &str) -> Problem {
        let cause =
            format!("The OpenCL loader cannot be used ({error}), so BOINC sees no OpenCL GPU");
        let cure = "Install ocl-icd-libopencl1 or ocl-icd; pulsefold itself works without";
        problem("no_loader", cause, cure)
    }

    /// Drivers are installed, but this process can reach them only through a loader.
    pub(crate) fn loader_needed(error: &str) -> Problem {
        let cause = format!("The OpenCL loader cannot be used ({error})");
        let cure = "Install the OpenCL loader (ocl-icd-libopencl1 or ocl-icd on Linux), or use a \
                    worker program, which needs none";
        problem("no_loader", cause, cure)
    }

    pub(crate) fn unfit_loader(loader: &str, how: &str) -> Problem {
        let cause =
            format!("{loader} {how}; it may be an old vendor's copy that hides the real loader");
        let cure = "Uninstall it, or take its folder off the library path; pulsefold works around \
                    it, but BOINC may miss a GPU";
        problem("unfit_loader", cause, cure)
    }

    pub(crate) fn unreadable_icd(file: &str, error: &str) -> Problem {
        let cure = "Make it a readable file that names the driver's library, or delete it";
        problem("bad_icd", format!("{file} names no driver: {error}"), cure)
    }

    pub(crate) fn untidy_icd(file: &str) -> Problem {
        let cause = format!(
            "{file} has a Windows line ending or other extra characters, so BOINC may skip this driver"
        );
        problem(
            "untidy_icd",
            cause,
            "Save it as one plain line; pulsefold itself reads it as it is",
        )
    }

    pub(crate) fn unloadable(source: &str, library: &str, error: &str) -> Problem {
        let cause = format!("{source} names {library}, which cannot be loaded: {error}");
        problem("missing_library", cause, REINSTALL)
    }

    pub(crate) fn crashed(library: &str, step: &str, how: &str) -> Problem {
        problem(
            "crash",
            format!("The driver {library} crashed in {step} ({how})"),
            REINSTALL,
        )
    }

    pub(crate) fn hung(library: &str, step: &str, seconds: f64) -> Problem {
        let cause = format!("The driver {library} did not return from {step} within {seconds} s");
        let cure = "Restart the computer, and reinstall the driver if that does not help; for one \
                    that is only slow, raise PULSEFOLD_PROBE_SECONDS";
        problem("hang", cause, cure)
    }

    pub(crate) fn driver_error(library: &str, error: &str) -> Problem {
        problem(
            "driver_error",
            format!("The driver {library} failed: {error}"),
            REINSTALL,
        )
    }

    pub(crate) fn no_devices(name: &str) -> Problem {
        let cure = "If its card is fitted, restart the computer and check that this account may \
                    use it; if not, ignore or uninstall the driver";
        problem("no_devices", format!("{name} has no devices"), cure)
    }

    pub(crate) fn unavailable(name: &str, error: &str) -> Problem {
        let cure = "Close programs that hold it exclusively, or restart the computer, as is needed \
                    after a driver update";
        problem(
            "unavailable",
            format!("{name} is listed but not available: {error}"),
            cure,
        )
    }

    pub(crate) fn unsuitable(name: &str, why: &str) -> Problem {
        problem(
            "unsuitable",
            format!("{name} cannot run pulsefold: {why}"),
            "Use another device",
        )
    }

    /// The operating system would not start the probe.
    pub(crate) fn probe_not_started(launcher: &Launcher, error: &str) -> Problem {
        match launcher {
            Launcher::ThisProgram => problem(
                "no_probe",
                format!("pulsefold cannot start a copy of itself to look for GPUs: {error}"),
                "Free some memory, or allow pulsefold in the virus scanner",
            ),
            Launcher::Program(path) => problem(
                "no_probe",
                format!(
                    "{} cannot be started to look for GPUs: {error}",
                    path.display()
                ),
                NAME_THE_PROGRAM,
            ),
        }
    }

    /// The probe started but sent no report, so it never came as far as loading a driver.
    pub(crate) fn probe_silent(launcher: &Launcher, how: &str) -> Problem {
        let (program, cure) = match launcher {
            Launcher::ThisProgram => (
                "A copy of this program".to_owned(),
                "If it is pulsefold, free some memory, allow it in the virus scanner and check \
                 PULSEFOLD_LAUNCHER; if not, name the pulsefold program as the worker",
            ),
            Launcher::Program(path) => (path.display().to_string(), NAME_THE_PROGRAM),
        };
        let cause = format!(
            "{program} was started to look for GPUs, but did not answer as pulsefold does ({how})"
        );
        problem("no_probe", cause, cure)
    }

    /// `user`, who is in `groups`, may not open the device `nodes`, which belong to the groups
    /// `owners`.
    #[cfg(unix)]
    pub(crate) fn denied_nodes(
        user: &str,
        groups: &[String],
        nodes: &[String],
        owners: &[String],
    ) -> Problem {
        let (member, listed) = (groups.join(", "), nodes.join(", "));
        let cause = format!("User {user} (in {member}) may not open {listed}");
        let lacking = owners
            .iter()
            .filter(|owner| !groups.contains(owner) && *owner != "root");
        let lacking: Vec<_> = lacking.cloned().collect();
        let cure = if lacking.is_empty() {
            "Check the files' modes, SELinux or AppArmor, and the service's DeviceAllow".to_owned()
        } else {
            let lacking = lacking.join(",");
            format!("Run `sudo usermod -aG {lacking} {user}`, then restart BOINC or log in again")
        };
        problem("no_permission", cause, cure)
    }

    #[cfg(unix)]
    pub(crate) fn hidden_nodes() -> Problem {
        let cause = "The kernel has a GPU driver, but /dev shows this process no GPU";
        let cure = "Set PrivateDevices=no for the service, or pass the GPU into the container";
        problem("hidden_gpu", cause, cure)
    }

    #[cfg(unix)]
    pub(crate) fn no_uvm_node() -> Problem {
        let cause = "/dev/nvidia-uvm is missing, and a service may not create it";
        problem(
            "hidden_gpu",
            cause,
            "Run `sudo nvidia-modprobe -u -c 0` before BOINC starts",
        )
    }

    #[cfg(windows)]
    pub(crate) fn service_session() -> Problem {
        let cause = "This process runs as a Windows service, apart from the desktop and its GPU";
        problem(
            "service",
            cause,
            "Install BOINC again without the \"Service Install\" option",
        )
    }

    #[cfg(windows)]
    pub(crate) fn remote_desktop() -> Problem {
        let cause = "This is a Remote Desktop session, in which many drivers hide the GPU";
        problem(
            "remote_desktop",
            cause,
            "Log in at the computer itself, or use a tool such as VNC",
        )
    }
}
