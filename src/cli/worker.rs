//! `pulsefold worker`.

use anyhow::Result;

/// Compute for a supervisor, which gives its orders on the standard input
#[derive(clap::Args, Debug)]
pub struct Args {}

pub fn run(_: Args) -> Result<()> {
    crate::supervisor::serve()
}
