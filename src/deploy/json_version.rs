//! The version of a JSON file's format, which is checked before the rest is read.

use anyhow::{Result, ensure};

/// Refuses `json` unless its `version` is the `known` one.
pub fn check(json: &serde_json::Value, known: u32) -> Result<()> {
    let version = &json["version"];
    ensure!(
        *version == known,
        "it has format {version}, and this pulsefold reads format {known}"
    );
    Ok(())
}
