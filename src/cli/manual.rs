//! `pulsefold manual`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::ValueEnum;
use clap_complete::Shell;
use pulsefold_support::files::make_folder;

/// Write the man pages and the shell completions
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Where to write man/man1/ and completions/
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

/// Describes `command`, which is the whole command line.
pub fn run(Args { out }: Args, mut command: clap::Command) -> Result<()> {
    let mut attempt = || -> Result<()> {
        let (pages, completions) = (out.join("man/man1"), out.join("completions"));
        make_folder(&pages)?;
        make_folder(&completions)?;
        clap_mangen::generate_to(command.clone(), &pages)?;
        for shell in Shell::value_variants() {
            clap_complete::generate_to(*shell, &mut command, "pulsefold", &completions)?;
        }
        Ok(())
    };
    attempt().with_context(|| format!("cannot write to {}", out.display()))
}
