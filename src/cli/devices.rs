//! `pulsefold devices`.

use anyhow::Result;

#[derive(clap::Args, Debug)]
pub struct Args {}

pub fn run(args: Args) -> Result<()> {
    todo!()
}
