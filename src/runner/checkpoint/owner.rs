//! The first lines of a checkpoint, which say whose it is.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use pulsefold_core::Science;
use pulsefold_core::job::Hash;

const MAGIC: &str = "pulsefold-checkpoint ";
/// The version of the layout, of the JSON's fields, and of what they mean.
const FORMAT_VERSION: u32 = 2;
/// The first two lines are shorter than this together.
const LONGEST: u64 = 1024;

/// The first two lines of the checkpoint of the work unit with this hash. The program's version is
/// for people to read, and is ignored, so that an upgrade costs a volunteer no work.
pub fn first_lines(science: Science, work_unit: &Hash) -> String {
    format!(
        "{MAGIC}{FORMAT_VERSION} science {science} program {}\n{}\n",
        env!("CARGO_PKG_VERSION"),
        naming(work_unit)
    )
}

fn naming(work_unit: &Hash) -> String {
    format!("workunit {}", blake3::Hash::from(*work_unit))
}

/// The line that follows `text` in a checkpoint.
pub fn checksum_line(text: &blake3::Hasher) -> String {
    format!("checksum {}\n", text.finalize())
}

/// Whose checkpoint a file is.
pub struct Owner {
    /// `None` if the format or the science version is not one that this program has.
    pub science: Option<Science>,
    /// The line that names the work unit.
    line: String,
    /// The JSON of format 1, which held everything on its third line.
    pub(super) whole: Option<String>,
}

impl Owner {
    /// The owner of the file at `path`, if that is a checkpoint with an intact start.
    pub fn of(path: &Path) -> Option<Owner> {
        let file = boinc_api::fs::retry(|| File::open(path)).ok()?;
        let owner = Owner::read(BufReader::new(file)).ok()??;
        Some(Owner {
            whole: None,
            ..owner
        })
    }

    /// Reads a checkpoint up to its first checksum. Returns `None` if it is damaged.
    pub(super) fn read(mut input: impl BufRead) -> io::Result<Option<Owner>> {
        let mut line = |limit: u64| {
            let mut line = Vec::new();
            input.by_ref().take(limit).read_until(b'\n', &mut line)?;
            io::Result::Ok(String::from_utf8(line).unwrap_or_default())
        };
        let (first, second) = (line(LONGEST)?, line(LONGEST)?);
        let words = first.strip_prefix(MAGIC).and_then(|w| w.split_once(' '));
        let Some((Ok(format), rest)) = words.map(|(format, rest)| (format.parse(), rest)) else {
            return Ok(None);
        };
        let mut owner = Owner {
            science: None,
            line: second.trim_end().to_owned(),
            whole: None,
        };
        let mut text = blake3::Hasher::new();
        text.update(first.as_bytes()).update(second.as_bytes());
        match format {
            1 => {
                let json = owner.whole.insert(line(u64::MAX)?);
                text.update(json.strip_suffix('\n').unwrap_or_default().as_bytes());
            }
            FORMAT_VERSION => {}
            // Nothing is known of a later format but its first word.
            _ => return Ok(Some(owner)),
        }
        let is_named = |science: &Science| rest.starts_with(&format!("science {science} program "));
        owner.science = Science::ALL.into_iter().find(is_named);
        Ok((line(LONGEST)? == checksum_line(&text)).then_some(owner))
    }

    /// Whether the owner is the work unit with this hash.
    pub fn is(&self, work_unit: &Hash) -> bool {
        self.science.is_some() && self.line == naming(work_unit)
    }
}
