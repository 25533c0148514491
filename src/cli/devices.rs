//! `pulsefold devices`.

use anyhow::Result;

use super::output::print;
use pulsefold_opencl::process::Launcher;
use pulsefold_opencl::{Depth, discover, report};

/// List every OpenCL platform and device, and say why any cannot be used
#[derive(clap::Args, Debug)]
pub struct Args {
    #[arg(long, value_enum, default_value_t = Format::Text, help = "The form of the list")]
    format: Format,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Format {
    /// For people
    Text,
    /// For scripts
    Json,
    /// The ClassAd of `condor_gpu_discovery -opencl -extra`
    Htcondor,
}

pub fn run(args: Args) -> Result<()> {
    let inventory = discover(Depth::Thorough, &Launcher::ThisProgram);
    print(&match args.format {
        Format::Text => report::text(&inventory),
        Format::Json => format!("{:#}\n", report::json(&inventory)),
        Format::Htcondor => pulsefold_opencl::htcondor::class_ad(&inventory),
    })
}
