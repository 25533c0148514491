//! The lines that stand for one trial, in a result and in a checkpoint.

use std::fmt::{self, Write as _};
use std::io::{BufRead, Read, Write};
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use super::{Detection, Peak, TrialResult};
use crate::job::{MAX_PEAKS, Packing};

/// No line of a result is longer, with its line end.
pub const LINE_BYTES: u64 = 96;
/// The error for a file that has the right values in a wrong spelling.
pub(super) const NOT_CANONICAL: &str = "it is not in canonical form";

/// Adds the lines of trial number `number` to `text`.
pub fn write_trial(text: &mut String, number: usize, trial: &TrialResult) {
    // Writing to a string cannot fail.
    let count = trial.pieces.len() + trial.peaks.len() + trial.detections.len();
    let _ = trial_line(text, number, trial, count as u64);
    let _ = trial
        .pieces
        .iter()
        .try_for_each(|one| piece_line(text, *one));
    let _ = trial.peaks.iter().try_for_each(|one| peak_line(text, one));
    let _ = (trial.detections.iter()).try_for_each(|one| pulse_line(text, one));
}

fn trial_line(text: &mut String, number: usize, trial: &TrialResult, peaks: u64) -> fmt::Result {
    let (digest, dropped) = (trial.digest, trial.dropped);
    writeln!(text, "trial {number} {digest:016x} {peaks} {dropped}")
}

fn peak_line(text: &mut String, peak: &Peak) -> fmt::Result {
    write!(
        text,
        "peak {} {} {} {} {:.16e} {}",
        peak.range, peak.width, peak.row, peak.bins, peak.period, peak.score
    )?;
    match peak.template {
        Some(template) => writeln!(text, " {template}"),
        None => writeln!(text),
    }
}

fn piece_line(text: &mut String, digest: u64) -> fmt::Result {
    writeln!(text, "piece {digest:016x}")
}

fn pulse_line(text: &mut String, one: &Detection) -> fmt::Result {
    writeln!(
        text,
        "pulse {} {} {} {}",
        one.dm, one.start, one.width, one.score
    )
}

/// Reads untrusted text a line at a time. An error never quotes the text, so it is safe to log.
pub struct Lines<R, W> {
    input: R,
    /// Gets a copy of each line when the next is read, and so never of the last.
    pub(super) copy: W,
    /// The line that was read last, and its number.
    pub(super) line: Vec<u8>,
    pub(super) number: usize,
    /// The way that the last line should have been spelled.
    spelling: String,
}

impl<R: BufRead, W: Write> Lines<R, W> {
    /// The lines of `input`. All but the last that is read are copied to `copy`.
    pub fn new(input: R, copy: W) -> Self {
        Lines {
            input,
            copy,
            line: Vec::new(),
            number: 0,
            spelling: String::new(),
        }
    }

    /// Reads the next line, or the next piece of one that is too long. At the end of the text it
    /// returns false, and the last line stays.
    pub(super) fn advance(&mut self) -> Result<bool> {
        self.number += 1;
        if self.is_at_end()? {
            return Ok(false);
        }
        self.copy.write_all(&self.line)?;
        self.line.clear();
        (self.input.by_ref().take(LINE_BYTES)).read_until(b'\n', &mut self.line)?;
        Ok(true)
    }

    pub(super) fn is_at_end(&mut self) -> Result<bool> {
        Ok(self.input.fill_buf()?.is_empty())
    }

    /// The `N` fields of the next line, which must begin with `keyword`.
    pub(super) fn fields<const N: usize>(&mut self, keyword: &str) -> Result<[&str; N]> {
        ensure!(self.advance()?, "expected `{keyword}`");
        self.last_fields(keyword)
    }

    /// The same for the line that was read last.
    fn last_fields<const N: usize>(&self, keyword: &str) -> Result<[&str; N]> {
        let line = str::from_utf8(&self.line).unwrap_or_default();
        let mut words = line.strip_suffix('\n').unwrap_or_default().split(' ');
        ensure!(words.next() == Some(keyword), "expected `{keyword}`");
        let fields = std::array::from_fn(|_| words.next().unwrap_or_default());
        ensure!(words.next().is_none(), "too many fields");
        Ok(fields)
    }

    /// Checks that the last line is what `spell` writes.
    pub(super) fn is_spelled(
        &mut self,
        spell: impl FnOnce(&mut String) -> fmt::Result,
    ) -> Result<()> {
        self.spelling.clear();
        spell(&mut self.spelling)?;
        ensure!(self.spelling.as_bytes() == self.line, NOT_CANONICAL);
        Ok(())
    }

    /// Reads the lines of trial number `expected`. Memory is allocated as lines arrive, and never
    /// by a count that the text states, which could be forged.
    pub fn trial(&mut self, expected: usize) -> Result<TrialResult> {
        let [index, digest, count, dropped] = self.fields("trial")?;
        ensure!(
            number::<usize>(index)? == expected,
            "expected trial {expected}"
        );
        let count = number(count)?;
        let mut trial = TrialResult {
            digest: u64::from_str_radix(digest, 16).context("expected a digest")?,
            dropped: number(dropped)?,
            ..TrialResult::default()
        };
        self.is_spelled(|text| trial_line(text, expected, &trial, count))?;
        for line in 0..count {
            ensure!(self.advance()?, "expected `peak`");
            if trial.pieces.len() as u64 == line && self.line.starts_with(b"piece ") {
                ensure!(trial.pieces.len() < Packing::MAX_PIECES, "too many pieces");
                let [digest] = self.last_fields("piece")?;
                let digest = u64::from_str_radix(digest, 16).context("expected a digest")?;
                self.is_spelled(|text| piece_line(text, digest))?;
                trial.pieces.push(digest);
                continue;
            }
            if trial.peaks.is_empty() && self.line.starts_with(b"pulse ") {
                let one = self.detection()?;
                let all = &mut trial.detections;
                ensure!(all.last() < Some(&one), "the pulses are out of order");
                ensure!(all.len() < MAX_PEAKS, "too many pulses");
                all.push(one);
                continue;
            }
            ensure!(trial.detections.is_empty(), "expected `pulse`");
            let peak = self.peak(!trial.pieces.is_empty())?;
            let order = |peak: &Peak| (peak.range, peak.width, peak.row);
            ensure!(
                (trial.peaks.last()).is_none_or(|last| order(last) < order(&peak)),
                "the peaks are out of order"
            );
            ensure!(trial.peaks.len() < MAX_PEAKS, "too many peaks");
            trial.peaks.push(peak);
        }
        Ok(trial)
    }

    fn detection(&mut self) -> Result<Detection> {
        let [dm, start, width, score] = self.last_fields("pulse")?;
        let one = Detection {
            dm: number(dm)?,
            start: number(start)?,
            width: number(width)?,
            score: number(score)?,
        };
        self.is_spelled(|text| pulse_line(text, &one))?;
        Ok(one)
    }

    fn peak(&mut self, has_template: bool) -> Result<Peak> {
        let [range, width, row, bins, period, score, template] = self.last_fields("peak")?;
        ensure!(has_template || template.is_empty(), "too many fields");
        let peak = Peak {
            range: number(range)?,
            row: number(row)?,
            width: number(width)?,
            bins: number(bins)?,
            period: number(period)?,
            score: number(score)?,
            template: has_template.then(|| number(template)).transpose()?,
        };
        ensure!(
            peak.period.is_normal() && peak.period > 0.0,
            "the period is not a positive number"
        );
        ensure!(
            (1..peak.bins).contains(&peak.width),
            "the width does not fit the profile"
        );
        self.is_spelled(|text| peak_line(text, &peak))?;
        Ok(peak)
    }
}

pub(super) fn number<T: FromStr>(field: &str) -> Result<T> {
    field.parse().ok().context("expected a number in range")
}
