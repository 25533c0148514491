//! The `result` file. Each outcome can be written in exactly one way, so that results from
//! different computers can be compared byte for byte.
//!
//! It is written and read a trial at a time, so its size takes no memory.

use std::fmt::Write as _;
use std::io::{self, BufRead, BufWriter, Write};

use anyhow::{Context, Result, anyhow, ensure};

use super::lines::{Lines, NOT_CANONICAL, number, write_trial};
use super::{Heading, TrialResult, TrialResults};
use crate::job::Hash;

const MAGIC: &str = "pulsefold-result ";
const FORMAT_VERSION: u32 = 1;
const CHECKSUM: &str = "checksum ";
const CHECKSUM_LINE_BYTES: usize = CHECKSUM.len() + 64 + 1;
/// Text is hashed in pieces of this size, which is much faster than a line at a time.
const PIECE: usize = 1 << 16;

/// No larger file is read as a result, unless its work unit is known and can give one.
pub const MAX_RESULT_BYTES: u64 = 1 << 30;

/// Writes the `result` file of `trials`, which `heading` describes. Returns the number of peaks.
pub fn write(
    out: &mut dyn Write,
    heading: &Heading,
    trials: &(impl TrialResults + ?Sized),
) -> Result<u64> {
    let mut text = format!(
        "{MAGIC}{FORMAT_VERSION}\nscience {}\nworkunit {}\ntrials {} {}\n",
        heading.science_version,
        blake3::Hash::from(heading.work_unit),
        heading.first_trial,
        heading.trials
    );
    let mut hasher = blake3::Hasher::new();
    let (mut count, mut peaks) = (0, 0);
    trials.for_each(&mut |trial| {
        write_trial(&mut text, heading.first_trial + count, trial);
        (count, peaks) = (count + 1, peaks + trial.peaks.len() as u64);
        if text.len() >= PIECE {
            hasher.update(text.as_bytes());
            out.write_all(text.as_bytes())?;
            text.clear();
        }
        Ok(())
    })?;
    ensure!(
        count == heading.trials,
        "internal error: there are results for {count} of {} trials",
        heading.trials
    );
    let checksum = hasher.update(text.as_bytes()).finalize();
    writeln!(text, "{CHECKSUM}{checksum}")?;
    out.write_all(text.as_bytes())?;
    Ok(peaks)
}

/// Reads an untrusted `result` file. What it has given counts only once [`Reader::finish`] has
/// passed. An error never quotes the file, and holds an [`io::Error`] only if reading failed.
pub struct Reader<R> {
    heading: Heading,
    lines: HashedLines<R>,
    /// The number of trials that have been read.
    count: usize,
}

type HashedLines<R> = Lines<R, BufWriter<blake3::Hasher>>;

impl<R: BufRead> Reader<R> {
    /// Reads the heading.
    pub fn new(input: R) -> Result<Reader<R>> {
        let mut lines = Lines::new(input, BufWriter::with_capacity(PIECE, Default::default()));
        ensure!(lines.advance()?, "the file is empty");
        let version = lines.line.strip_prefix(MAGIC.as_bytes());
        let version = version.context("not a pulsefold result")?.iter().take(9);
        let version = (version.take_while(|byte| byte.is_ascii_digit()))
            .fold(0, |number, digit| number * 10 + u32::from(digit - b'0'));
        ensure!(
            version == FORMAT_VERSION,
            "the result has format version {version}, and this program reads version {FORMAT_VERSION}"
        );
        Ok(Reader {
            heading: heading(&mut lines).map_err(|error| explain(&mut lines, error))?,
            lines,
            count: 0,
        })
    }

    /// What the first lines say.
    pub fn heading(&self) -> Heading {
        self.heading
    }

    /// The next trial, or `None` after the last.
    pub fn next_trial(&mut self) -> Result<Option<TrialResult>> {
        if self.count == self.heading.trials {
            return Ok(None);
        }
        let trial = self.lines.trial(self.heading.first_trial + self.count);
        self.count += 1;
        Ok(Some(
            trial.map_err(|error| explain(&mut self.lines, error))?,
        ))
    }

    /// Reads the rest of the file, and returns its checksum if it is whole.
    pub fn finish(mut self) -> Result<Hash> {
        while self.next_trial()?.is_some() {}
        if self.lines.advance()? && !self.lines.is_at_end()? {
            return Err(explain(&mut self.lines, anyhow!(NOT_CANONICAL)));
        }
        checksum(&mut self.lines)
    }
}

/// Parses the rest of the heading, once the first line has been read.
fn heading(lines: &mut HashedLines<impl BufRead>) -> Result<Heading> {
    lines.is_spelled(|text| writeln!(text, "{MAGIC}{FORMAT_VERSION}"))?;
    let [science] = lines.fields("science")?;
    let science_version = number(science)?;
    lines.is_spelled(|text| writeln!(text, "science {science_version}"))?;
    let [hash] = lines.fields("workunit")?;
    let hash = (blake3::Hash::from_hex(hash).ok()).context("expected a hash")?;
    lines.is_spelled(|text| writeln!(text, "workunit {hash}"))?;
    let [first, count] = lines.fields("trials")?;
    let (first_trial, trials): (usize, usize) = (number(first)?, number(count)?);
    first_trial.checked_add(trials).context("too many trials")?;
    lines.is_spelled(|text| writeln!(text, "trials {first_trial} {trials}"))?;
    Ok(Heading {
        science_version,
        work_unit: hash.into(),
        first_trial,
        trials,
    })
}

/// The cause of a line that does not parse. Damage is likelier than a faulty writer, so the
/// checksum has the first word.
fn explain(lines: &mut HashedLines<impl BufRead>, error: anyhow::Error) -> anyhow::Error {
    let place = format!("the result is malformed at line {}", lines.number);
    match error.is::<io::Error>() {
        true => error,
        false => checksum(lines).err().unwrap_or(error.context(place)),
    }
}

/// Reads on to the last line, which must be the checksum of all the others.
fn checksum(lines: &mut HashedLines<impl BufRead>) -> Result<Hash> {
    while lines.advance()? {}
    let last = &lines.line[..];
    ensure!(
        !last.ends_with(b"\r\n"),
        "the result's line endings were changed; copy it as a binary file"
    );
    ensure!(
        last.len() == CHECKSUM_LINE_BYTES && last.starts_with(CHECKSUM.as_bytes()),
        "the result is cut short or damaged: it does not end with a checksum"
    );
    lines.copy.flush()?;
    let hash = lines.copy.get_ref().finalize();
    ensure!(
        last == format!("{CHECKSUM}{hash}\n").as_bytes(),
        "the result is damaged: its checksum does not match"
    );
    Ok(hash.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::result::Peak;

    /// A whole result in memory.
    #[derive(Debug, PartialEq)]
    struct SearchResult(Heading, Vec<TrialResult>);

    impl SearchResult {
        fn to_bytes(&self) -> Vec<u8> {
            let mut bytes = Vec::new();
            write(&mut bytes, &self.0, &self.1).unwrap();
            bytes
        }

        fn from_bytes(bytes: &[u8]) -> Result<SearchResult> {
            let mut reader = Reader::new(bytes)?;
            let trials = std::iter::from_fn(|| reader.next_trial().transpose());
            let trials = trials.collect::<Result<_>>()?;
            let heading = reader.heading();
            reader.finish().map(|_| SearchResult(heading, trials))
        }
    }

    fn sample(period: f64, digest: u64, score: i32) -> SearchResult {
        let peak = |row| Peak {
            range: 0,
            row,
            width: 3,
            bins: 240,
            period,
            score,
            template: None,
        };
        let found = TrialResult {
            digest,
            peaks: vec![peak(7), peak(90)],
            dropped: 2,
            ..TrialResult::default()
        };
        let heading = Heading {
            science_version: 1,
            work_unit: [0xab; 32],
            first_trial: 10,
            trials: 2,
        };
        SearchResult(heading, vec![found, TrialResult::default()])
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
    fn a_result_of_many_pieces_has_the_checksum_of_its_text() {
        let SearchResult(heading, two) = sample(0.5, 255, 131_072);
        let trials = 2000;
        let many = two.into_iter().cycle().take(trials).collect();
        let result = SearchResult(Heading { trials, ..heading }, many);
        let bytes = result.to_bytes();
        assert!(bytes.len() > 2 * PIECE);
        assert!(with_checksum(&bytes[..bytes.len() - CHECKSUM_LINE_BYTES]) == bytes);
        assert!(SearchResult::from_bytes(&bytes).unwrap() == result);
    }

    #[test]
    fn damage_is_named_before_the_line_that_it_spoils() {
        let good = String::from_utf8(with_checksum(body().as_bytes())).unwrap();
        for (bad, cause) in [
            (good.replace('\n', "\r\n"), "line endings"),
            (good.replace("peak 0 3 7", "pear 0 3 7"), "does not match"),
            (good.repeat(2), "does not match"),
            (body(), "cut short"),
        ] {
            let error = SearchResult::from_bytes(bad.as_bytes()).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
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
