//! A test-only OpenCL driver that poses as a given card, behind the system's real loader.
//!
//! ```ignore
//! #[path = "opencl_double/mod.rs"]
//! mod opencl_double;
//!
//! let Some(vendors) = Vendors::new() else { return };
//! let card = vendors.add("nvidia", Card::geforce_9400_gt().fault("reset", 40, 1));
//! command.envs(vendors.env());
//! assert_eq!(card.count("fault"), 1);
//! ```
//!
//! The test program must also have `mod common` at its root. Any user can load the driver.
#![allow(dead_code, reason = "each test program uses its own part")]

use std::ffi::OsString;
use std::fmt::Display;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use crate::common;

/// A driver's settings. Beside those that the cards below show:
///
/// | Setting | Effect |
/// |---|---|
/// | `broken` | `crash` or `hang` in clGetPlatformIDs, `garbage_count`, `no_devices`, `unavailable`, `says_unavailable`, `no_compiler`, `crash_in_context` |
/// | `slowdown` | a launch lasts this many times PoCL's processor time |
/// | `free_kib`, `lazy` | the memory that is really there; a lack shows only at a buffer's first use |
/// | `real_local_kib`, `real_work_group` | limits below those that the card claims |
/// | `binaries` | cached binaries: `refuse`, `crash`, or `hollow` (they load, without kernels) |
/// | `miscompile` | `max` gives the minimum |
/// | `wrong_cells` | the noise of single pulses is too high in a block of more cells than this |
/// | `wrong_above` | every score is 1 too high in a series of more samples than this |
/// | `wrong_at` | science 2 doubles the samples of a series of this length |
/// | `stopped_clock` | profiling times are all 0 |
/// | `tick_ns` | the profiling clock counts ticks of this length, not nanoseconds |
/// | `compiler_crashes_on` | text in the programs that crash the compiler |
/// | `cpus`, `accelerator` | how many of the last devices are CPUs; the rest are accelerators |
/// | `uuid` | the first byte of each device's UUID, whose second is its number |
/// | `chatty` | the driver prints on the standard output |
/// | `seed` | picks the bit that a fault flips |
#[derive(Clone, Debug)]
pub struct Card(String);

impl Card {
    /// An OpenCL 1.0 card of 2008, with a display.
    pub fn geforce_9400_gt() -> Card {
        Card::of(
            "name=GeForce 9400 GT;vendor=NVIDIA Corporation;platform=NVIDIA CUDA;\
             version=OpenCL 1.0 CUDA;driver=340.108;units=2;clock_mhz=1400;local_kib=16;\
             work_group=512;memory_mib=512;capability=11;extensions=cl_nv_device_attribute_query",
        )
    }

    /// An OpenCL 1.0 card with little of everything, and no extensions.
    pub fn radeon_rv770() -> Card {
        Card::of(
            "name=ATI RV770;vendor=Advanced Micro Devices, Inc.;\
             platform=AMD Accelerated Parallel Processing;version=OpenCL 1.0 AMD-APP (937.2);\
             driver=CAL 1.4.1734;units=10;clock_mhz=750;local_kib=16;work_group=64;memory_mib=128",
        )
    }

    /// A card with 32 KiB of local memory and waves of 64.
    pub fn radeon_tahiti() -> Card {
        Card::of(
            "name=Tahiti;vendor=Advanced Micro Devices, Inc.;\
             platform=AMD Accelerated Parallel Processing;version=OpenCL 1.2 AMD-APP (1800.11);\
             driver=1800.11;units=32;clock_mhz=925;local_kib=32;work_group=256;memory_mib=3072;\
             extensions=cl_khr_fp64 cl_khr_global_int32_base_atomics cl_amd_device_attribute_query",
        )
    }

    fn of(settings: &str) -> Card {
        Card(format!("devices=1;watchdog_ms=2000;{settings};").replace(';', "\n"))
    }

    pub fn with(self, setting: &str, value: impl Display) -> Card {
        Card(format!("{}{setting}={value}\n", self.0))
    }

    /// Strikes at command `at` (from 1) of each process, `times` times in all, or always if -1.
    ///
    /// Counted in launches: `reset` (-5 at the next read), `silent_reset` (memory is wiped),
    /// `crash`, `hang` (no event ends), `stuck_call`, `dropped_launch`. In reads: `corrupt_read`,
    /// `dropped_read`. In writes: `corrupt_write`.
    pub fn fault(self, kind: &str, at: usize, times: i32) -> Card {
        self.with("fault", kind)
            .with("fault_at", at)
            .with("fault_times", times)
    }
}

/// A folder of .icd files, which stands in for the system's.
pub struct Vendors {
    folder: tempfile::TempDir,
    built: &'static Built,
}

struct Built {
    library: Vec<u8>,
    pocl: String,
    cache: PathBuf,
}

impl Vendors {
    /// No vendors yet. `None`, and a visible skip, without PoCL or a C compiler.
    pub fn new() -> Option<Vendors> {
        static BUILT: OnceLock<Option<Built>> = OnceLock::new();
        let Some(built) = BUILT.get_or_init(build) else {
            common::skip("PoCL, the OpenCL headers and cc");
            return None;
        };
        let folder = tempfile::tempdir().unwrap();
        allow(folder.path(), 0o755);
        Some(Vendors { folder, built })
    }

    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    /// The variable that makes a process see these vendors alone.
    pub fn env(&self) -> [(&'static str, OsString); 1] {
        [("OCL_ICD_VENDORS", self.dir().into())]
    }

    /// Installs a driver as `name`.icd. Devices are numbered in the order of these names.
    pub fn add(&self, name: &str, card: Card) -> Driver {
        let driver = self.add_unlisted(&format!("lib{name}.so"), card);
        self.list(name, &format!("{}\n", driver.library.display()));
        driver
    }

    /// Installs a driver's library without an .icd file.
    pub fn add_unlisted(&self, file: &str, card: Card) -> Driver {
        let driver = Driver {
            library: self.dir().join(file),
            built: self.built,
        };
        fs::write(&driver.library, &self.built.library).unwrap();
        allow(&driver.library, 0o755);
        driver.change(card);
        driver
    }

    /// Writes `name`.icd.
    pub fn list(&self, name: &str, text: &str) {
        let path = self.dir().join(format!("{name}.icd"));
        fs::write(&path, text).unwrap();
        allow(&path, 0o644);
    }
}

/// An installed driver.
pub struct Driver {
    pub library: PathBuf,
    built: &'static Built,
}

/// A launch, as the driver logged it.
#[derive(Debug)]
pub struct Launch {
    pub kernel: String,
    pub groups: usize,
    pub ms: f64,
    /// The work that was queued, this launch included.
    pub queued_ms: f64,
}

impl Driver {
    /// Gives later processes other settings, an empty log and a new count of faults.
    pub fn change(&self, card: Card) {
        let card = card
            .with("pocl", &self.built.pocl)
            .with("cache", self.built.cache.display());
        for (suffix, text) in [("conf", card.0.as_str()), ("log", ""), ("fired", "")] {
            fs::write(self.file(suffix), text).unwrap();
            allow(&self.file(suffix), 0o666);
        }
    }

    fn file(&self, suffix: &str) -> PathBuf {
        self.library.with_added_extension(suffix)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.file("log")).unwrap()
    }

    /// The log's lines that start with `words`, such as "launch", "read", "built source",
    /// "built binary", "queue 1" (on device 1), "fault", "watchdog", "spin" or "forbidden".
    pub fn count(&self, words: &str) -> usize {
        self.log()
            .lines()
            .filter(|line| line.starts_with(words))
            .count()
    }

    pub fn launches(&self) -> Vec<Launch> {
        let parse = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            ["launch", kernel, groups, ms, queued_ms] => Some(Launch {
                kernel: kernel.into(),
                groups: groups.parse().unwrap(),
                ms: ms.parse().unwrap(),
                queued_ms: queued_ms.parse().unwrap(),
            }),
            _ => None,
        };
        self.log().lines().filter_map(parse).collect()
    }
}

fn allow(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

fn build() -> Option<Built> {
    let pocl = fs::read_to_string("/etc/OpenCL/vendors/pocl.icd")
        .ok()?
        .trim()
        .to_owned();
    fs::metadata("/usr/include/CL/cl_icd.h").ok()?;
    let scratch = tempfile::tempdir().unwrap();
    let library = scratch.path().join("driver.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/opencl_double/driver.c");
    let mut cc = Command::new("cc");
    cc.args([
        "-shared", "-fPIC", "-pthread", "-Wall", source, "-ldl", "-o",
    ])
    .arg(&library);
    let output = cc.output().ok()?;
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    // Compiled kernels are shared by all tests, and by the user that the BOINC client runs as.
    let cache = std::env::temp_dir().join(format!("pulsefold-test-{}", pocl.replace('/', "_")));
    if fs::create_dir(&cache).is_ok() {
        allow(&cache, 0o777);
    }
    Some(Built {
        library: fs::read(library).unwrap(),
        pocl,
        cache,
    })
}
