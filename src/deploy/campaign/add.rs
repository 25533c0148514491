//! Changing what a campaign has to do: adding beams, retrying them and dropping them.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pulsefold_support::files::{CannotWrite, make_folder, update};
use pulsefold_support::text::read_bounded;

pub use super::beam::Size;
use super::beam::{Beam, State};
use super::folder::{Campaign, folder};
use super::journal::Event;
use crate::deploy::server::sticky::MAX_BEAMS;

/// More than any configuration, zap list or mask that can be read.
const MAX_OPTION_FILE_BYTES: u64 = 1 << 30;

/// Copies a file that an option names into the campaign, so that later changes to it reach no
/// beam. Returns the copy's path from the project's root, which is the same for the same name and
/// contents.
pub fn keep_option_file(campaign: &Campaign, file: &Path) -> Result<String> {
    let bytes = read_bounded(file, MAX_OPTION_FILE_BYTES).context(file.display().to_string())?;
    let folder = folder()
        .join("options")
        .join(&blake3::hash(&bytes).to_hex()[..16]);
    let copy = folder.join(file.file_name().unwrap_or_default());
    make_folder(&campaign.project.path(&folder)).context(CannotWrite(folder))?;
    update(&campaign.project.path(&copy), &bytes)?;
    text_of(&copy)
}

/// Adds the observations that the campaign does not have with these `options` yet, and returns
/// the first one's number and their sizes. `options` are words of `split`'s command line.
pub fn add(
    campaign: &Campaign,
    options: &[String],
    observations: Vec<(Vec<String>, Size)>,
) -> Result<(usize, Vec<Size>)> {
    let (mut first, mut sizes) = (0, Vec::new());
    campaign.journal()?.write_with(|record| {
        first = record.beams.len() + 1;
        let is_alike = |beam: &&Beam| *beam.options == *options && beam.state != State::Dropped;
        let mut known: HashSet<_> = (record.beams.iter().filter(is_alike))
            .map(|beam| whereabouts(&beam.files))
            .collect();
        let mut events = vec![Event::Options(options.to_vec())];
        for (files, size) in observations {
            if known.insert(whereabouts(&files)) {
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
    Ok((first, sizes))
}

/// Where the files are now, if their folder has moved and left a link.
fn whereabouts(files: &[String]) -> Vec<PathBuf> {
    let real = |file: &String| {
        Path::new(file)
            .canonicalize()
            .unwrap_or_else(|_| file.into())
    };
    files.iter().map(real).collect()
}

/// Lets the failed beams among `numbers` wait again. Returns how many there were.
pub fn retry(campaign: &Campaign, numbers: &[RangeInclusive<usize>]) -> Result<usize> {
    change(campaign, numbers, |beam| {
        matches!(beam.state, State::Failed { .. }).then_some(Event::Retried { beam: beam.number })
    })
}

/// Drops the beams among `numbers` that are not done. Returns how many there were.
pub fn drop_beams(campaign: &Campaign, numbers: &[RangeInclusive<usize>]) -> Result<usize> {
    change(campaign, numbers, |beam| {
        let is_left = matches!(beam.state, State::Done { .. } | State::Dropped);
        (!is_left).then_some(Event::Dropped { beam: beam.number })
    })
}

/// Records the event, if any, of each beam among `numbers`, or of all if there are none.
fn change(
    campaign: &Campaign,
    numbers: &[RangeInclusive<usize>],
    event: impl Fn(&Beam) -> Option<Event>,
) -> Result<usize> {
    // The daemon must not be in the middle of a step with one of them.
    let _lock = campaign.project.lock()?;
    let mut count = 0;
    campaign.journal()?.write_with(|record| {
        let last = record.beams.len();
        if let Some(beyond) = numbers.iter().find(|range| *range.end() > last) {
            bail!("there is no beam {}; the campaign has {last}", beyond.end());
        }
        let is_named = |beam: &&Beam| {
            numbers.is_empty() || numbers.iter().any(|range| range.contains(&beam.number))
        };
        let events: Vec<Event> = record
            .beams
            .iter()
            .filter(is_named)
            .filter_map(event)
            .collect();
        count = events.len();
        Ok(events)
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
