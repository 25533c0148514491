//! The option that writes single pulses for other programs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use pulsefold_core::job::Job;

use crate::api::{Candidates, Findings, PulseFile};
use crate::exit::Exit;

pub const PULSES: &str = "Single pulses";

#[derive(clap::Args, Debug)]
#[command(about = None, long_about = None)]
pub struct PulseFiles {
    /// Also write the single pulses for these programs
    #[arg(long, value_name = "PROGRAMS", value_delimiter = ',', ignore_case = true, help_heading = PULSES)]
    pulse_files: Vec<Program>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
enum Program {
    /// pulses.cand
    Heimdall,
    /// A .singlepulse file for each DM
    Presto,
    /// pulses_your.csv, for your_candmaker.py and FETCH
    #[value(alias = "fetch")]
    Your,
}

impl PulseFiles {
    pub fn is_empty(&self) -> bool {
        self.pulse_files.is_empty()
    }

    /// The files that are asked for, unless `job` cannot give them. `observation` has the files of its
    /// filterbank, and `lack` says why it may be empty.
    pub fn check(&self, job: &Job, observation: &[PathBuf], lack: &str) -> Result<Vec<PulseFile>> {
        let file = |program: &Program| match program {
            _ if job.pulses.is_none() => {
                Err("--pulse-files needs a search for single pulses".to_owned())
            }
            Program::Heimdall => Ok(PulseFile::Heimdall),
            Program::Presto => Ok(PulseFile::Presto),
            Program::Your if observation.is_empty() => Err(format!(
                "the list for `your` names a filterbank's file, {lack}"
            )),
            Program::Your => Ok(PulseFile::Your(observation.to_vec())),
        };
        let files: Result<_, _> = self.pulse_files.iter().map(file).collect();
        files.map_err(|why| Exit::Usage.error(why))
    }
}

/// Writes `files` into `out`.
pub fn write(
    files: &[PulseFile],
    out: &Path,
    findings: &Findings,
    candidates: &Candidates,
) -> Result<()> {
    for (pulses, file) in candidates.pulses().into_iter().cycle().zip(files) {
        findings.export(out, pulses, file)?;
    }
    Ok(())
}
