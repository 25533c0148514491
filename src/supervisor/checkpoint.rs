//! The checkpoint file, whose format `docs/tasks.md` gives.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::engine::TrialState;
use crate::job::{Hash, SCIENCE_VERSION};
use crate::result::TrialResult;

const MAGIC: &str = "pulsefold-checkpoint ";
const FORMAT_VERSION: u32 = 1;

/// All that a run has achieved. Nothing in it depends on the device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub finished: BTreeMap<usize, TrialResult>,
    pub begun: BTreeMap<usize, TrialState>,
    /// Device failures since the last progress, counted across the episodes of a BOINC task.
    pub failures: u32,
}

/// The state of a trial in progress is the engine's own affair, so only this version may read it.
fn versions() -> String {
    let program = env!("CARGO_PKG_VERSION");
    format!("{MAGIC}{FORMAT_VERSION} science {SCIENCE_VERSION} program {program}")
}

fn owner(work_unit: &Hash) -> String {
    format!("workunit {}", blake3::Hash::from(*work_unit))
}

fn seal(body: &str) -> String {
    format!("{body}\nchecksum {}\n", blake3::hash(body.as_bytes()))
}

impl Checkpoint {
    pub fn to_text(&self, work_unit: &Hash) -> Result<String> {
        let state = serde_json::to_string(self)?;
        Ok(seal(&[versions(), owner(work_unit), state].join("\n")))
    }

    /// Reads a checkpoint of `work_unit`. An error completes the sentence "The checkpoint ...".
    pub fn from_bytes(bytes: &[u8], work_unit: &Hash) -> Result<Checkpoint> {
        let text = str::from_utf8(bytes).unwrap_or_default();
        let (body, _) = text.rsplit_once("\nchecksum ").unwrap_or_default();
        ensure!(text.starts_with(MAGIC) && seal(body) == text, "is damaged");
        let mut lines = body.splitn(3, '\n');
        ensure!(
            lines.next() == Some(&versions()),
            "is from another version of pulsefold"
        );
        ensure!(
            lines.next() == Some(&owner(work_unit)),
            "belongs to another search"
        );
        let state = serde_json::from_str(lines.next().unwrap_or_default());
        state.ok().context("is damaged")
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
        let good = sample().to_text(&[1; 32]).unwrap().into_bytes();
        assert_eq!(Checkpoint::from_bytes(&good, &[1; 32]).unwrap(), sample());
        for bit in 0..good.len() * 8 {
            let mut bad = good.clone();
            bad[bit / 8] ^= 1 << (bit % 8);
            assert!(Checkpoint::from_bytes(&bad, &[1; 32]).is_err());
            assert!(Checkpoint::from_bytes(&good[..bit / 8], &[1; 32]).is_err());
        }
    }

    #[test]
    fn it_is_tied_to_its_work_unit_and_version() {
        let text = sample().to_text(&[1; 32]).unwrap();
        let refusal = |text: &str, unit| Checkpoint::from_bytes(text.as_bytes(), unit).unwrap_err();
        assert!(
            refusal(&text, &[2; 32])
                .to_string()
                .contains("another search")
        );
        let (body, _) = text.rsplit_once("\nchecksum").unwrap();
        let newer = seal(&body.replace("checkpoint 1", "checkpoint 2"));
        assert!(
            refusal(&newer, &[1; 32])
                .to_string()
                .contains("another version")
        );
    }
}
