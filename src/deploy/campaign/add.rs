//! Giving a campaign more to do: new beams, and failed ones again.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pulsefold_support::files::{CannotWrite, make_folder, update};
use pulsefold_support::text::read_bounded;

pub use super::beam::Size;
use super::beam::State;
use super::folder::Campaign;
use super::journal::Event;
use crate::deploy::server::sticky::MAX_BEAMS;

/// More than any configuration, zap list or mask that can be read.
const MAX_OPTION_FILE_BYTES: u64 = 1 << 30;

/// Copies a file that an option names into the campaign, so that later changes to it reach no
/// beam. Returns the copy's path, which is the same for the same name and contents.
pub fn keep_option_file(campaign: &Campaign, file: &Path) -> Result<String> {
    let bytes = read_bounded(file, MAX_OPTION_FILE_BYTES).context(file.display().to_string())?;
    let folder = campaign
        .path("options")
        .join(&blake3::hash(&bytes).to_hex()[..16]);
    make_folder(&folder).with_context(|| CannotWrite(folder.clone()))?;
    let copy = folder.join(file.file_name().unwrap_or_default());
    update(&copy, &bytes)?;
    text_of(&copy)
}

/// Adds the observations that the campaign does not have with these `options` yet, and returns
/// their sizes. `options` are words of `split`'s command line.
pub fn add(
    campaign: &Campaign,
    options: &[String],
    observations: Vec<(Vec<String>, Size)>,
) -> Result<Vec<Size>> {
    let mut sizes = Vec::new();
    campaign.journal()?.write_with(|record| {
        let alike = record.beams.iter().filter(|beam| *beam.options == *options);
        let mut known: HashSet<_> = alike.map(|beam| beam.files.clone()).collect();
        let mut events = vec![Event::Options(options.to_vec())];
        for (files, size) in observations {
            if known.insert(files.clone()) {
                sizes.push(size);
                events.push(Event::Added { files, size });
            }
        }
        ensure!(
            record.beams.len() + sizes.len() <= MAX_BEAMS,
            "a campaign holds {MAX_BEAMS} beams at most; nothing was added"
        );
        Ok(if sizes.is_empty() { Vec::new() } else { events })
    })?;
    Ok(sizes)
}

/// Lets the failed beams with these numbers wait again, or all if none is given. Returns how many.
pub fn retry(campaign: &Campaign, numbers: &[usize]) -> Result<usize> {
    // The daemon must not be clearing a beam away meanwhile.
    let _lock = campaign.project.lock()?;
    let mut count = 0;
    campaign.journal()?.write_with(|record| {
        let failed =
            (record.beams.iter()).filter(|beam| matches!(beam.state, State::Failed { .. }));
        let mut chosen: Vec<usize> = failed.map(|beam| beam.number).collect();
        if let Some(number) = numbers.iter().find(|number| !chosen.contains(number)) {
            bail!("no failed beam has the number {number}; `campaign status` lists them");
        }
        chosen.retain(|number| numbers.is_empty() || numbers.contains(number));
        count = chosen.len();
        Ok(chosen
            .into_iter()
            .map(|beam| Event::Retried { beam })
            .collect())
    })?;
    Ok(count)
}

/// The paths of an observation's files, as the journal holds them.
pub fn texts_of(files: &[PathBuf]) -> Result<Vec<String>> {
    files.iter().map(|file| text_of(file)).collect()
}

fn text_of(path: &Path) -> Result<String> {
    let text = path.to_str().map(str::to_owned);
    text.with_context(|| format!("the path {} is not UTF-8; rename it", path.display()))
}
