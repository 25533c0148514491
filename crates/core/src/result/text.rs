//! The `result` file. Each outcome can be written in exactly one way, so that results from
//! different computers can be compared byte for byte.

use std::fmt::Write as _;
use std::io::Read;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

use super::{Peak, SearchResult, TrialResult};

const MAGIC: &str = "pulsefold-result ";
const FORMAT_VERSION: u32 = 1;
const CHECKSUM: &str = "checksum ";
const CHECKSUM_LINE_BYTES: usize = CHECKSUM.len() + 64 + 1;

/// No larger file is read as a result.
pub const MAX_RESULT_BYTES: u64 = 1 << 30;

impl SearchResult {
    /// The bytes of the `result` file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut text = format!(
            "{MAGIC}{FORMAT_VERSION}\nscience {}\nworkunit {}\ntrials {} {}\n",
            self.science_version,
            blake3::Hash::from(self.work_unit),
            self.first_trial,
            self.trials.len()
        );
        // Writing to a string cannot fail.
        for (index, trial) in self.trials.iter().enumerate() {
            let _ = writeln!(
                text,
                "trial {} {:016x} {} {}",
                self.first_trial + index,
                trial.digest,
                trial.peaks.len(),
                trial.dropped
            );
            for peak in &trial.peaks {
                let _ = writeln!(
                    text,
                    "peak {} {} {} {} {:.16e} {}",
                    peak.range, peak.width, peak.row, peak.bins, peak.period, peak.score
                );
            }
        }
        let checksum = blake3::hash(text.as_bytes());
        let _ = writeln!(text, "{CHECKSUM}{checksum}");
        text.into_bytes()
    }

    /// Reads an untrusted file that claims to have `size` bytes. A stream that goes on for longer
    /// is read only up to [`MAX_RESULT_BYTES`].
    pub fn read(mut sent: impl Read, size: u64) -> Result<SearchResult> {
        check_size(size)?;
        let mut bytes = Vec::new();
        (sent.by_ref().take(MAGIC.len() as u64)).read_to_end(&mut bytes)?;
        if bytes == MAGIC.as_bytes() {
            sent.take(MAX_RESULT_BYTES).read_to_end(&mut bytes)?;
        }
        SearchResult::from_bytes(&bytes)
    }

    /// Parses an untrusted file, with time and memory in proportion to its size. An error never
    /// quotes the file, so it is safe to log.
    pub fn from_bytes(bytes: &[u8]) -> Result<SearchResult> {
        ensure!(!bytes.is_empty(), "the file is empty");
        ensure!(
            bytes.starts_with(MAGIC.as_bytes()),
            "not a pulsefold result"
        );
        check_size(bytes.len() as u64)?;
        let version = bytes[MAGIC.len()..].iter().take(9);
        let version = (version.take_while(|byte| byte.is_ascii_digit()))
            .fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
        ensure!(
            version == FORMAT_VERSION,
            "the result has format version {version}, and this program reads version {FORMAT_VERSION}"
        );
        let (body, last) = bytes.split_at(bytes.len().saturating_sub(CHECKSUM_LINE_BYTES));
        if !last.starts_with(CHECKSUM.as_bytes()) {
            ensure!(
                !bytes.ends_with(b"\r\n"),
                "the result's line endings were changed; copy it as a binary file"
            );
            bail!("the result is cut short or damaged: it does not end with a checksum");
        }
        ensure!(
            last == format!("{CHECKSUM}{}\n", blake3::hash(body)).as_bytes(),
            "the result is damaged: its checksum does not match"
        );

        let mut lines = Lines {
            rest: str::from_utf8(body).context("the result is malformed")?,
            number: 0,
        };
        let result = parse(&mut lines)
            .with_context(|| format!("the result is malformed at line {}", lines.number))?;
        ensure!(
            result.to_bytes() == bytes,
            "the result is malformed: it is not in canonical form"
        );
        Ok(result)
    }
}

fn check_size(bytes: u64) -> Result<()> {
    ensure!(
        bytes <= MAX_RESULT_BYTES,
        "the file is larger than a result may be ({} MiB)",
        MAX_RESULT_BYTES >> 20
    );
    Ok(())
}

/// The lines that are still to be parsed, and the number of the last one taken.
struct Lines<'a> {
    rest: &'a str,
    number: usize,
}

impl<'a> Lines<'a> {
    /// The `N` fields of the next line, which must begin with `keyword`.
    fn next<const N: usize>(&mut self, keyword: &str) -> Result<[&'a str; N]> {
        self.number += 1;
        let line;
        (line, self.rest) = self.rest.split_once('\n').unwrap_or_default();
        let mut words = line.split(' ');
        ensure!(words.next() == Some(keyword), "expected `{keyword}`");
        let fields = std::array::from_fn(|_| words.next().unwrap_or_default());
        ensure!(words.next().is_none(), "too many fields");
        Ok(fields)
    }
}

fn number<T: FromStr>(field: &str) -> Result<T> {
    field.parse().ok().context("expected a number in range")
}

/// Parses everything before the checksum. Memory is allocated as lines arrive, and never by a count
/// that the file states, which could be forged.
fn parse(lines: &mut Lines) -> Result<SearchResult> {
    let [_version] = lines.next(MAGIC.trim_end())?;
    let [science] = lines.next("science")?;
    let science_version = number(science)?;
    let [hash] = lines.next("workunit")?;
    let work_unit = blake3::Hash::from_hex(hash)
        .ok()
        .context("expected a hash")?;
    let [first, count] = lines.next("trials")?;
    let first_trial: usize = number(first)?;
    let end = (first_trial.checked_add(number(count)?)).context("too many trials")?;
    let trials = (first_trial..end).map(|index| parse_trial(lines, index));
    Ok(SearchResult {
        science_version,
        work_unit: work_unit.into(),
        first_trial,
        trials: trials.collect::<Result<_>>()?,
    })
}

fn parse_trial(lines: &mut Lines, expected: usize) -> Result<TrialResult> {
    let [index, digest, count, dropped] = lines.next("trial")?;
    ensure!(
        number::<usize>(index)? == expected,
        "expected trial {expected}"
    );
    let mut trial = TrialResult {
        digest: u64::from_str_radix(digest, 16).context("expected a digest")?,
        peaks: Vec::new(),
        dropped: number(dropped)?,
    };
    for _ in 0..number::<u64>(count)? {
        let [range, width, row, bins, period, score] = lines.next("peak")?;
        let peak = Peak {
            range: number(range)?,
            row: number(row)?,
            width: number(width)?,
            bins: number(bins)?,
            period: number(period)?,
            score: number(score)?,
        };
        ensure!(
            peak.period.is_normal() && peak.period > 0.0,
            "the period is not a positive number"
        );
        ensure!(
            (1..peak.bins).contains(&peak.width),
            "the width does not fit the profile"
        );
        let order = |peak: &Peak| (peak.range, peak.width, peak.row);
        ensure!(
            (trial.peaks.last()).is_none_or(|last| order(last) < order(&peak)),
            "the peaks are out of order"
        );
        trial.peaks.push(peak);
    }
    Ok(trial)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn sample(period: f64, digest: u64, score: i32) -> SearchResult {
        let peak = |row| Peak {
            range: 0,
            row,
            width: 3,
            bins: 240,
            period,
            score,
        };
        let found = TrialResult {
            digest,
            peaks: vec![peak(7), peak(90)],
            dropped: 2,
        };
        SearchResult {
            science_version: 1,
            work_unit: [0xab; 32],
            first_trial: 10,
            trials: vec![found, TrialResult::default()],
        }
    }

    fn body() -> String {
        let text = String::from_utf8(sample(0.5, 255, 131_072).to_bytes()).unwrap();
        text[..text.len() - CHECKSUM_LINE_BYTES].to_owned()
    }

    fn with_checksum(body: &[u8]) -> Vec<u8> {
        [
            body,
            format!("checksum {}\n", blake3::hash(body)).as_bytes(),
        ]
        .concat()
    }

    #[test]
    fn the_format_is_fixed() {
        let expected = format!(
            "pulsefold-result 1\nscience 1\nworkunit {}\ntrials 10 2\n\
             trial 10 00000000000000ff 2 2\n\
             peak 0 3 7 240 5.0000000000000000e-1 131072\n\
             peak 0 3 90 240 5.0000000000000000e-1 131072\n\
             trial 11 0000000000000000 0 0\n",
            "ab".repeat(32)
        );
        assert_eq!(body(), expected);
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_refused() {
        let good = with_checksum(body().as_bytes());
        assert!(SearchResult::from_bytes(&good).is_ok());
        for bit in 0..good.len() * 8 {
            let mut bad = good.clone();
            bad[bit / 8] ^= 1 << (bit % 8);
            assert!(SearchResult::from_bytes(&bad).is_err(), "bit {bit}");
            assert!(SearchResult::from_bytes(&good[..bit / 8]).is_err());
        }
    }

    #[test]
    fn a_malformed_result_is_refused_despite_a_good_checksum() {
        for (from, to, cause) in [
            ("result 1", "result 2", "format version 2"),
            (
                "trials 10 2",
                "trials 10 99999999999999",
                "expected `trial`",
            ),
            (
                "trials 10",
                "trials 18446744073709551615",
                "too many trials",
            ),
            ("trials 10 2", "trials 10 1", "canonical"),
            ("ff 2 2", "ff 99999999999999 2", "line 8: expected `peak`"),
            ("ff 2 2", "FF 2 2", "canonical"),
            ("trial 11", "trial 12", "expected trial 11"),
            ("3 90", "3 7", "out of order"),
            ("3 90", "240 90", "width"),
            ("5.0000000000000000e-1", "NaN", "period"),
            ("5.0000000000000000e-1", "0.5", "canonical"),
        ] {
            let bad = with_checksum(body().replace(from, to).as_bytes());
            let error = format!("{:#}", SearchResult::from_bytes(&bad).unwrap_err());
            assert!(error.contains(cause), "{to}: {error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_result_reads_back_exactly(period in 1e-6..1e6, digest: u64, score: i32) {
            let result = sample(period, digest, score);
            prop_assert_eq!(SearchResult::from_bytes(&result.to_bytes()).unwrap(), result);
        }

        #[test]
        fn a_forgery_is_canonical_or_refused_briefly(
            edits in prop::collection::vec((any::<Index>(), 0..4usize, "[0-9 \ne.+é-]{0,3}"), 1..4),
        ) {
            let mut body = body().into_bytes();
            for (at, removed, inserted) in edits {
                let at = at.index(body.len());
                body.splice(at..body.len().min(at + removed), inserted.bytes());
            }
            let forged = with_checksum(&body);
            match SearchResult::from_bytes(&forged) {
                Ok(result) => prop_assert_eq!(result.to_bytes(), forged),
                Err(error) => assert!(format!("{error:#}").len() < 200),
            }
        }
    }
}
