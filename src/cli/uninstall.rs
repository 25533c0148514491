//! `pulsefold uninstall`.

use anyhow::Result;

use super::install::Target;
use super::output::print;
use crate::deploy::install;

/// Undo `install`
///
/// Puts back app_info.xml and app_config.xml as they were, and removes the program. From a file
/// that was edited since, only pulsefold's entries are taken out.
#[derive(clap::Args, Debug)]
pub struct Args {
    #[command(flatten)]
    target: Target,
}

pub fn run(Args { target }: Args) -> Result<()> {
    let attempt = || install::uninstall(&target.find()?, target.force)?.carry_out(target.dry_run);
    print(&attempt().map_err(install::with_access_hint)?)
}
