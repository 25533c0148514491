//! The files and the commands that take candidates on to other programs.

mod archive;
mod commands;
mod par;
mod series;

use std::path::Path;

use anyhow::{Result, bail};
use pulsefold_core::job::Job;
use pulsefold_support::files::{self, update};

pub use self::commands::commands;
use super::names::CANDIDATE;
use crate::folding::samples::Samples;
use crate::follow_up::{FollowUp, Frame, HandOver};
use crate::sifting::Sifted;

const PULSARX: &str = "candidates.candfile";

/// Refuses the files of `follow_up` that `job` cannot give.
pub fn check_hand_over(job: &Job, follow_up: &FollowUp) -> Result<()> {
    let frame = Frame::new(job, follow_up);
    let no_place =
        (frame.position.is_none()).then_some("the header has no position (give --position)");
    let no_date = frame.start.is_none().then_some("the header has no date");
    for kind in &follow_up.files {
        match (kind, frame.lack().or(no_place).or(no_date)) {
            _ if !job.is_periodic() => {
                bail!("--candidate-files and --write-series need a search for periods")
            }
            (HandOver::Par, Some(lack)) => bail!("a .par file cannot be written, since {lack}"),
            (HandOver::Series, _) if !job.is_of_filterbank() => {
                bail!("--write-series needs a filterbank, and the input is time series")
            }
            _ => {}
        }
    }
    Ok(())
}

/// Writes what `sifted` asks for into `out`. Returns the extensions of the files that each folded
/// candidate has got.
pub fn write(out: &Path, samples: &Samples, sifted: &Sifted) -> Result<Vec<&'static str>> {
    let wants = |kind| sifted.files.contains(&kind);
    let (job, frame) = (samples.job, &sifted.frame);
    for (number, candidate) in sifted.candidates.iter().enumerate() {
        let Some(folded) = &candidate.folded else {
            continue;
        };
        let path = out.join(CANDIDATE.stem(number));
        if wants(HandOver::Par) {
            let text = par::text(job, frame, candidate, folded)?;
            update(&path.with_extension("par"), text.as_bytes())?;
        }
        if wants(HandOver::Archive) {
            let bytes = archive::bytes(samples, frame, candidate, folded)?;
            update(&path.with_extension("ar"), &bytes)?;
        }
    }
    match wants(HandOver::PulsarX) {
        true => update(&out.join(PULSARX), pulsarx(sifted).as_bytes())?,
        false => files::remove(&out.join(PULSARX)),
    }
    if wants(HandOver::Series) {
        series::write(&out.join("series"), samples, sifted)?;
    }
    let numbered = [(HandOver::Par, "par"), (HandOver::Archive, "ar")].into_iter();
    Ok(numbered
        .filter_map(|(kind, extension)| wants(kind).then_some(extension))
        .collect())
}

/// PulsarX's list. It derives F1 from the acceleration, and takes the epoch on its command line.
fn pulsarx(sifted: &Sifted) -> String {
    let mut text = "#id dm acc F0 F1 S/N\n".to_owned();
    for (number, candidate) in sifted.candidates.iter().enumerate() {
        let best = candidate.best();
        let (dm, frequency) = (best.dm.unwrap_or(0.0), 1.0 / best.period);
        let (acc, snr) = (best.acceleration, candidate.snr);
        text += &format!("{number} {dm:.4} {acc:.6} {frequency:.12} 0 {snr:.2}\n");
    }
    text
}
