//! How a device is to be driven. Nothing here can change a result.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What the supervisor tells a worker about its use of the device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The user's cap on the elements in one launch. The caller decides what an element is, through
    /// [`Work::elements_per_group`](crate::Work::elements_per_group).
    pub launch_cap: Option<u32>,
    /// The cap that applies in its place to work that is marked as a [`fetch`](crate::Work::fetch).
    pub fetch_launch_cap: Option<u32>,
    /// The most milliseconds of work that may be queued at once, in place of the device's default.
    pub launch_ms: Option<f64>,
    /// This task's share of the device, above 0 and up to 1.
    pub share: f64,
    /// The user's cap on the size of one buffer; see [`Gpu::max_buffer`](crate::Gpu::max_buffer).
    pub max_buffer_mib: Option<u64>,
    /// How to wait for the device.
    pub sleep: Sleep,
    /// Where compiled kernels and the device's profile are kept, if anywhere.
    pub cache_dir: Option<PathBuf>,
    /// Whether to neither read nor write compiled kernels in the cache.
    pub no_caching: bool,
    /// Whether to size the first launches for the slowest card, whatever is known of this one.
    pub no_scaling: bool,
    /// A level that the supervisor raises after each fault. Each level halves the launch budget.
    pub caution: u32,
    /// Whether to ignore cached kernels and remembered speeds, which are suspect after a failure.
    pub rebuild: bool,
    /// The [keys](crate::Compilation::key) of programs that crash the driver's compiler. They fail
    /// to build, without being given to it.
    pub uncompilable: Vec<String>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            launch_cap: None,
            fetch_launch_cap: None,
            launch_ms: None,
            share: 1.0,
            max_buffer_mib: None,
            sleep: Sleep::Scaled,
            cache_dir: None,
            no_caching: false,
            no_scaling: false,
            caution: 0,
            rebuild: false,
            uncompilable: Vec::new(),
        }
    }
}

impl Settings {
    /// The share, kept between 1/64 and 1. A share that is not positive counts as 1.
    pub(crate) fn part(&self) -> f64 {
        if self.share > 0.0 {
            self.share.clamp(1.0 / 64.0, 1.0)
        } else {
            1.0
        }
    }
}

/// How the host passes the time between two looks at a busy device.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Sleep {
    /// It sleeps for a part of the time that the work is expected to take.
    Scaled,
    /// It sleeps for this many milliseconds.
    Fixed(u32),
    /// It only yields, and so uses a whole core.
    Never,
}

/// A deadline: `default` seconds, unless the environment variable gives others.
pub(crate) fn deadline(variable: &str, default: f64) -> Duration {
    let Some(text) = std::env::var_os(variable) else {
        return Duration::from_secs_f64(default);
    };
    let given = text
        .to_str()
        .and_then(|text| text.trim().parse::<f64>().ok());
    let seconds = given.filter(|seconds| (0.1..=86_400.0).contains(seconds));
    Duration::from_secs_f64(seconds.unwrap_or_else(|| {
        log::warn!("{variable} is not a number of seconds from 0.1 to 86400; using {default}");
        default
    }))
}
