//! `pulsefold probe`.

use std::ffi::OsString;

use anyhow::Result;

/// Report on one OpenCL driver to the parent process
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The driver's library; without one, all that the loader shows
    library: Option<OsString>,
    /// Make a context even on a lone device
    #[arg(long)]
    thorough: bool,
}

pub fn run(args: Args) -> Result<()> {
    Ok(pulsefold_opencl::probe(args.library, args.thorough)?)
}
