//! The checkpoint file, whose format `docs/stored-formats.md` gives.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use pulsefold_core::Science;
use pulsefold_core::job::Hash;
use pulsefold_core::result::TrialResult;
use pulsefold_engine::TrialState;
use serde::{Deserialize, Serialize};

const MAGIC: &str = "pulsefold-checkpoint ";
/// The version of the JSON: the fields of [`Checkpoint`], of all that it holds, and what they mean.
const FORMAT_VERSION: u32 = 1;

/// All that a run has achieved. Nothing in it depends on the device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The outcomes of the finished trials, by their numbers in the work unit.
    pub finished: BTreeMap<usize, TrialResult>,
    /// How far each trial that has begun has come.
    pub begun: BTreeMap<usize, TrialState>,
    /// Device failures since the last progress, counted over all the runs of a BOINC task.
    pub failures: u32,
}

/// The start of the first line, which a reader must match. The program's version follows it for
/// people to read, and is ignored, so that an upgrade costs a volunteer no work.
fn versions(science: Science) -> String {
    format!("{MAGIC}{FORMAT_VERSION} science {science} program ")
}

fn owner(work_unit: &Hash) -> String {
    format!("workunit {}", blake3::Hash::from(*work_unit))
}

fn with_checksum(body: &str) -> String {
    format!("{body}\nchecksum {}\n", blake3::hash(body.as_bytes()))
}

/// The three lines before the checksum, if the file is intact.
fn intact_lines(bytes: &[u8]) -> Option<[&str; 3]> {
    let text = str::from_utf8(bytes).ok()?;
    let (body, _) = text.rsplit_once("\nchecksum ")?;
    let mut lines = body.splitn(3, '\n');
    (text.starts_with(MAGIC) && with_checksum(body) == text)
        .then(|| std::array::from_fn(|_| lines.next().unwrap_or_default()))
}

/// Whose checkpoint a file is.
pub struct Owner {
    pub science: Science,
    /// The line that names the work unit.
    line: String,
}

impl Owner {
    /// The owner of the file at `path`, if that is an intact checkpoint that this program can read.
    pub fn of(path: &Path) -> Option<Owner> {
        let bytes = boinc_api::fs::retry(|| std::fs::read(path)).ok()?;
        let [heading, line, _] = intact_lines(&bytes)?;
        let is_named = |science: &Science| heading.starts_with(&versions(*science));
        Some(Owner {
            science: Science::ALL.into_iter().find(is_named)?,
            line: line.to_owned(),
        })
    }

    /// Whether the owner is the work unit with this hash.
    pub fn is(&self, work_unit: &Hash) -> bool {
        self.line == owner(work_unit)
    }
}

impl Checkpoint {
    /// The text of the file, for the work unit with this hash.
    pub fn to_text(&self, science: Science, work_unit: &Hash) -> Result<String> {
        let state = serde_json::to_string(self)?;
        let heading = versions(science) + env!("CARGO_PKG_VERSION");
        Ok(with_checksum(
            &[heading, owner(work_unit), state].join("\n"),
        ))
    }

    /// Reads a checkpoint of `work_unit`. An error completes the sentence "The checkpoint ...".
    pub fn from_bytes(bytes: &[u8], science: Science, work_unit: &Hash) -> Result<Checkpoint> {
        let [heading, line, state] = intact_lines(bytes).context("is damaged")?;
        ensure!(
            heading.starts_with(&versions(science)),
            "has another format or science version"
        );
        ensure!(line == owner(work_unit), "belongs to another search");
        serde_json::from_str(state).ok().context("is damaged")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Checkpoint {
        let result = TrialResult {
            digest: u64::MAX,
            ..TrialResult::default()
        };
        Checkpoint {
            finished: [(3, result)].into(),
            begun: [(4, TrialState::default())].into(),
            failures: 2,
        }
    }

    #[test]
    fn only_an_intact_checkpoint_is_read() {
        let good = sample()
            .to_text(Science::One, &[1; 32])
            .unwrap()
            .into_bytes();
        assert_eq!(
            Checkpoint::from_bytes(&good, Science::One, &[1; 32]).unwrap(),
            sample()
        );
        for bit in 0..good.len() * 8 {
            let mut bad = good.clone();
            bad[bit / 8] ^= 1 << (bit % 8);
            assert!(Checkpoint::from_bytes(&bad, Science::One, &[1; 32]).is_err());
            assert!(Checkpoint::from_bytes(&good[..bit / 8], Science::One, &[1; 32]).is_err());
        }
    }

    #[test]
    fn it_is_tied_to_its_work_unit_format_and_science_but_not_to_the_program() {
        let text = sample().to_text(Science::One, &[1; 32]).unwrap();
        let (body, _) = text.rsplit_once("\nchecksum").unwrap();
        let read = |old: &str, new: &str, unit: &Hash| {
            assert!(body.contains(old));
            let text = with_checksum(&body.replacen(old, new, 1));
            Checkpoint::from_bytes(text.as_bytes(), Science::One, unit)
                .map_err(|error| error.to_string())
        };
        let foreign = Err("belongs to another search".to_owned());
        assert_eq!(read("", "", &[2; 32]), foreign);
        let unknown = Err("has another format or science version".to_owned());
        assert_eq!(read("checkpoint 1", "checkpoint 2", &[1; 32]), unknown);
        assert_eq!(read("science 1", "science 10", &[1; 32]), unknown);
        let program = concat!("program ", env!("CARGO_PKG_VERSION"));
        assert_eq!(read(program, "program 99.0.0", &[1; 32]), Ok(sample()));
    }
}
