//! The run options as the command line declares them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use clap::value_parser;
use rayon::ThreadPool;

use crate::runner::thread_pool;

/// The most threads that may be asked for.
pub const MAX_THREADS: u32 = 4096;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None, next_help_heading = "Run options (never change a result)")]
pub struct RunOptions {
    /// The engine to compute with [default: auto]
    #[arg(long, ignore_case = true)]
    pub backend: Option<Engine>,

    /// OpenCL device as `pulsefold devices` numbers them, a list such as 0,2, or `all` GPUs
    #[arg(long, value_name = "N", value_parser = devices)]
    pub device: Option<Devices>,

    #[command(flatten)]
    pub tuning: Tuning,
}

impl RunOptions {
    /// The default options, with this engine.
    pub fn of(engine: Engine) -> RunOptions {
        RunOptions {
            backend: Some(engine),
            ..RunOptions::default()
        }
    }
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq)]
pub enum Engine {
    /// Where BOINC put the task; otherwise the fastest GPU, or the CPU if there is none
    #[default]
    Auto,
    /// The CPU engine
    Cpu,
    /// An OpenCL device, preferably the fastest GPU; an error if there is none
    Opencl,
    /// A GPU; an error if there is none, even if OpenCL can use the CPU
    Gpu,
}

/// The devices that `--device` names.
#[derive(Clone, Debug, PartialEq)]
pub enum Devices {
    All,
    Numbered(Vec<usize>),
}

impl Devices {
    /// The devices with these numbers, each once.
    pub fn numbered(numbers: impl IntoIterator<Item = usize>) -> Devices {
        let mut numbers = Vec::from_iter(numbers);
        numbers.sort_unstable();
        numbers.dedup();
        Devices::Numbered(numbers)
    }
}

/// The options that a volunteer's files may set too, for all devices or for one.
#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(about = None, long_about = None)]
pub struct Tuning {
    /// Threads [default: all processors]
    ///
    /// Under BOINC, the default is as many as the client budgets. It may be spelt --nthreads.
    #[arg(long, alias = "nthreads", value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_THREADS)))]
    pub threads: Option<u32>,

    /// Most trial periods in one GPU launch (also -ffa_block)
    #[arg(long, value_name = "N", hide_short_help = true, value_parser = value_parser!(u32).range(1..))]
    pub ffa_block: Option<u32>,

    /// The same for the launches that fetch rows (also -ffa_block_fetch)
    #[arg(long, value_name = "N", hide_short_help = true, value_parser = value_parser!(u32).range(1..))]
    pub ffa_block_fetch: Option<u32>,

    /// Most milliseconds of work queued on a GPU at once (also -tt)
    #[arg(long, alias = "tt", value_name = "MS", hide_short_help = true, value_parser = within(0.1..=60_000.0))]
    pub launch_ms: Option<f64>,

    /// Largest single GPU buffer (also -sbs)
    #[arg(long, alias = "sbs", value_name = "MIB", hide_short_help = true, value_parser = value_parser!(u64).range(1..=1 << 24))]
    pub max_buffer: Option<u64>,

    /// Tasks that share the GPU; each takes that part of its memory and launch budget
    #[arg(long, value_name = "N", hide_short_help = true, value_parser = value_parser!(u32).range(1..=64))]
    pub instances_per_device: Option<u32>,

    /// Sleep while waiting for the GPU, which is the default
    #[arg(long, hide_short_help = true, overrides_with_all = ["use_sleep_ex", "no_use_sleep"])]
    pub use_sleep: bool,

    /// Sleep this long between two looks at the GPU
    #[arg(long, value_name = "MS", hide_short_help = true, overrides_with = "no_use_sleep", value_parser = value_parser!(u32).range(0..=100))]
    pub use_sleep_ex: Option<u32>,

    /// Wait for the GPU without sleeping, at the cost of a processor
    #[arg(long, hide_short_help = true)]
    pub no_use_sleep: bool,

    /// Keep no compiled kernels on disk
    #[arg(long, hide_short_help = true)]
    pub no_caching: bool,

    /// Size the first launches for the slowest GPU there is
    #[arg(long, hide_short_help = true)]
    pub no_defaults_scaling: bool,

    /// Feed the GPU at normal priority, where the account may (also -hp)
    #[arg(long, alias = "hp", hide_short_help = true)]
    pub high_priority: bool,

    /// Keep a GPU's worker on one processor, chosen by the task's slot
    #[arg(long, hide_short_help = true, overrides_with_all = ["cpu_lock_fixed_cpu", "no_cpu_lock"])]
    pub cpu_lock: bool,

    /// Keep a GPU's worker on this processor, counted from 0
    #[arg(
        long,
        value_name = "N",
        hide_short_help = true,
        overrides_with = "no_cpu_lock"
    )]
    pub cpu_lock_fixed_cpu: Option<usize>,

    /// Leave the choice of processor to the system, which is the default
    #[arg(long, hide_short_help = true)]
    pub no_cpu_lock: bool,

    /// Let the CPU engine take over from a GPU that is missing or keeps failing
    #[arg(long, hide_short_help = true)]
    pub cpu_fallback: bool,

    /// Pause after a GPU failure under BOINC; all other such pauses are in proportion [default: 30]
    #[arg(long, value_name = "SECONDS", hide_short_help = true, value_parser = within(0.0..=3600.0))]
    pub retry_delay: Option<f64>,

    // What `-v` or `-q` in an option file asks for. The command line has flags of its own for that.
    #[arg(skip)]
    pub verbosity: Option<i32>,
}

impl Tuning {
    /// These options, with whatever `top` sets in their place.
    pub fn under(&self, top: &Tuning) -> Tuning {
        let sleeps = top.use_sleep || top.use_sleep_ex.is_some() || top.no_use_sleep;
        let sleep = if sleeps { top } else { self };
        let locks = top.cpu_lock || top.cpu_lock_fixed_cpu.is_some() || top.no_cpu_lock;
        let lock = if locks { top } else { self };
        Tuning {
            threads: top.threads.or(self.threads),
            ffa_block: top.ffa_block.or(self.ffa_block),
            ffa_block_fetch: top.ffa_block_fetch.or(self.ffa_block_fetch),
            launch_ms: top.launch_ms.or(self.launch_ms),
            max_buffer: top.max_buffer.or(self.max_buffer),
            instances_per_device: top.instances_per_device.or(self.instances_per_device),
            use_sleep: sleep.use_sleep,
            use_sleep_ex: sleep.use_sleep_ex,
            no_use_sleep: sleep.no_use_sleep,
            no_caching: top.no_caching || self.no_caching,
            no_defaults_scaling: top.no_defaults_scaling || self.no_defaults_scaling,
            high_priority: top.high_priority || self.high_priority,
            cpu_lock: lock.cpu_lock,
            cpu_lock_fixed_cpu: lock.cpu_lock_fixed_cpu,
            no_cpu_lock: lock.no_cpu_lock,
            cpu_fallback: top.cpu_fallback || self.cpu_fallback,
            retry_delay: top.retry_delay.or(self.retry_delay),
            verbosity: top.verbosity.or(self.verbosity),
        }
    }
}

/// The logical processors that this process may use.
pub(super) fn processors() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The one run option of a command that searches nothing.
#[derive(clap::Args, Clone, Copy, Debug)]
#[command(about = None, long_about = None)]
pub struct Threads {
    /// Threads [default: all processors]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_THREADS)))]
    threads: Option<u32>,
}

impl Threads {
    pub fn pool(self) -> anyhow::Result<Arc<ThreadPool>> {
        thread_pool(self.threads.map_or_else(processors, |count| count as usize))
    }
}

/// When a run saves, and when it stops of its own accord.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None, next_help_heading = "Checkpoints")]
pub struct SaveOptions {
    /// Time between checkpoints [default: 60, or the volunteer's preference under BOINC]
    #[arg(long, value_name = "SECONDS", hide_short_help = true, value_parser = within(0.0..=1e9))]
    pub checkpoint_period: Option<f64>,

    /// After this long, save and exit with code 85; the same command carries on
    #[arg(long, value_name = "SECONDS", value_parser = within(0.0..=1e9))]
    pub exit_after: Option<f64>,
}

fn within(range: RangeInclusive<f64>) -> impl Fn(&str) -> Result<f64, String> + Clone {
    move |text| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| {
            format!(
                "expected a number from {} to {}",
                range.start(),
                range.end()
            )
        })
    }
}

fn devices(text: &str) -> Result<Devices, &'static str> {
    if text.eq_ignore_ascii_case("all") {
        return Ok(Devices::All);
    }
    let numbers = text.split(',').map(|number| number.trim().parse());
    let numbers: Result<Vec<usize>, _> = numbers.collect();
    let numbers = numbers.or(Err("expected a number, a list such as 0,2, or `all`"))?;
    Ok(Devices::numbered(numbers))
}
