//! Running `split` or `merge` for a beam. They run as child processes, so that a beam that exhausts
//! the memory cannot take the daemon down.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use pulsefold_support::files::{CannotWrite, make_folder};
use pulsefold_support::text::decode;

use super::beam::Beam;
use super::folder::Campaign;
use crate::deploy::server::project::PROGRAM;

/// How a command ended.
pub enum Ending {
    Success,
    /// It refused the beam, with this exit code, this error, and this standard output.
    Refused {
        code: i32,
        why: String,
        listed: String,
    },
    /// A signal ended it. That may or may not be the beam's fault.
    Killed {
        why: String,
    },
}

/// Runs the project's copy of the program, and adds its messages to the beam's log. A full disk is
/// an error, since that is not the beam's fault.
pub fn run(campaign: &Campaign, beam: &Beam, words: &[OsString]) -> Result<Ending> {
    let mut command = campaign.project.command(PROGRAM);
    let output = command.args(words).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {PROGRAM}"))?;
    let (said, log) = (decode(&output.stderr), campaign.log_of(beam));
    make_folder(log.parent().unwrap_or(&log))
        .and_then(|()| File::options().append(true).create(true).open(&log))
        .and_then(|mut file| file.write_all(said.as_bytes()))
        .with_context(|| CannotWrite(log.clone()))?;

    let error = said
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix("error: "));
    let why = match error {
        Some(error) => error.to_owned(),
        None => format!("`{}` ended with {}", words[0].display(), output.status),
    };
    let names = |code: i32| why.contains(&io::Error::from_raw_os_error(code).to_string());
    Ok(match output.status.code() {
        Some(0) => Ending::Success,
        Some(_) if names(libc::ENOSPC) || names(libc::EDQUOT) => bail!(why),
        Some(code) => Ending::Refused {
            code,
            why,
            listed: decode(&output.stdout),
        },
        None => Ending::Killed { why },
    })
}
