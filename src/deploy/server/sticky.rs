//! Telling volunteers' clients to let go of data files.
//!
//! A client lists its sticky files whenever it calls the scheduler, which answers "delete" for each
//! that matches a line of `file_delete_regex`. The client removes the file once none of its tasks
//! needs it. Every line is tried on every file, so there must be few.

use std::fs;
use std::io::ErrorKind;
use std::ops::Range;

use anyhow::{Context, Result};
use pulsefold_support::files::update;

use super::project::Project;
use crate::deploy::markup::{narrow, widen};

const FILE: &str = "file_delete_regex";

/// The digits in a beam's number.
const DIGITS: u32 = 6;
/// The most beams in a campaign.
pub const MAX_BEAMS: usize = 10_usize.pow(DIGITS) - 1;
/// The endings by which our two kinds of line are known from each other and from the operator's.
const BEAMS_END: &str = r"[0-9]*(-.*)?_[0-9a-f]{10}_[0-9]+\.data$";
const SPLIT_END: &str = r"_[0-9]{4,}\.data$";
/// The lines of single splits that are kept. Files of older ones have expired by themselves.
const SPLITS_KEPT: usize = 100;

/// What the name of a beam's split, and so of its files, must start with.
pub fn beam_label(number: usize) -> String {
    format!("pf{number:0width$}", width = DIGITS as usize)
}

/// Lets go of the files of each beam `n` for which `released[n - 1]` is true, and of no other beam.
pub fn release_beams(project: &Project, released: &[bool]) -> Result<()> {
    edit(project, |lines| {
        lines.retain(|line| !line.ends_with(BEAMS_END));
        let starts = starts_of(released).into_iter();
        lines.extend(starts.map(|start| format!("^pf{start}{BEAMS_END}")));
    })
}

/// Lets go of the files of the split called `split`.
pub fn release_split(project: &Project, split: &str) -> Result<()> {
    edit(project, |lines| {
        let new = format!("^{split}{SPLIT_END}");
        lines.retain(|line| *line != new);
        lines.push(new);
        let ours = lines.iter().filter(|line| line.ends_with(SPLIT_END));
        let mut excess = ours.count().saturating_sub(SPLITS_KEPT);
        lines.retain(|line| {
            let is_dropped = excess > 0 && line.ends_with(SPLIT_END);
            excess -= usize::from(is_dropped);
            !is_dropped
        });
    })
}

fn edit(project: &Project, change: impl FnOnce(&mut Vec<String>)) -> Result<()> {
    let path = project.path(FILE);
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let mut lines: Vec<String> = widen(&bytes).lines().map(str::to_owned).collect();
    change(&mut lines);
    let text: String = lines.iter().flat_map(|line| [line, "\n"]).collect();
    update(&path, &narrow(&text))
}

/// Patterns such as `0001[0237]` for how the numbers of the released beams start.
fn starts_of(released: &[bool]) -> Vec<String> {
    let mut patterns = Vec::new();
    let mut blocks = vec![(String::new(), 0..MAX_BEAMS + 1)];
    while let Some((start, Range { start: low, end })) = blocks.pop() {
        let (mut whole, size) = (String::new(), (end - low) / 10);
        for (digit, low) in ('0'..='9').zip((low..end).step_by(size)) {
            // No beam has the number 0. Numbers past the last beam are kept for beams to come.
            let numbers = low.max(1)..low + size;
            let known = released.get(numbers.start - 1..(numbers.end - 1).min(released.len()));
            match known.unwrap_or_default().iter().filter(|is| **is).count() {
                0 => {}
                count if count == numbers.len() => whole.push(digit),
                _ => blocks.push((format!("{start}{digit}"), low..low + size)),
            }
        }
        if !whole.is_empty() {
            patterns.push(format!("{start}[{whole}]"));
        }
    }
    patterns
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn ten_thousand_finished_beams_take_a_few_lines() {
        let mut released = vec![true; 10_000];
        released[9_989] = false;
        let expected = ["01000[0]", "00[012345678]", "009[012345678]"];
        let patterns = starts_of(&released);
        assert_eq!(patterns[..3], expected);
        assert_eq!(patterns[3..], ["0099[012345678]", "00999[123456789]"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 50,
            rng_seed: RngSeed::Fixed(15),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn the_patterns_match_just_the_released_beams(
            runs in prop::collection::vec((any::<bool>(), 1..300_usize), 0..8),
        ) {
            let released: Vec<bool> = runs.iter().flat_map(|&(is, count)| vec![is; count]).collect();
            let patterns = starts_of(&released);
            for number in 1..released.len() + 200 {
                let digits = &beam_label(number)[2..];
                let matches = patterns.iter().any(|pattern| {
                    let (start, next) = pattern.split_once('[').unwrap();
                    digits.strip_prefix(start).is_some_and(|rest| next.contains(&rest[..1]))
                });
                prop_assert_eq!(matches, released.get(number - 1) == Some(&true), "{}", number);
            }
        }
    }
}
