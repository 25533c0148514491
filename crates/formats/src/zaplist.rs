//! PRESTO's lists of interfering frequencies: `.zaplist` and `.birds`.
//!
//! A line of a `.zaplist`, `frequency width`, is also a valid line of a `.birds` file for a birdie
//! without harmonics, so one reader serves both.

use anyhow::{Context, Result, bail, ensure};
use pulsefold_support::text;

/// The most bands that a list may expand to, which bounds the memory that one line can ask for.
pub const MAX_BANDS: usize = 100_000;

/// A range of fluctuation frequencies to remove.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Band {
    /// The lower edge in Hz.
    pub low: f64,
    /// The upper edge in Hz.
    pub high: f64,
}

/// The contents of a list.
#[derive(Debug, Default, PartialEq)]
pub struct ZapList {
    /// One band for each harmonic of each birdie, in the order of the file.
    pub bands: Vec<Band>,
    /// The quoted names of catalogue pulsars. The list gives no frequency for them, so they cannot
    /// be removed.
    pub pulsars: Vec<String>,
}

/// Reads the [`text::plain`] text of a list.
pub fn parse(list: &str) -> Result<ZapList> {
    let mut found = ZapList::default();
    for (index, line) in list.lines().enumerate() {
        let entry = line.split('#').next().unwrap_or_default().trim();
        add(entry, &mut found).with_context(|| format!("line {}", index + 1))?;
    }
    Ok(found)
}

/// Adds one line, without its comment, to `found`. A leading `B` marks a barycentric frequency, and
/// is ignored like the `bary` column.
fn add(entry: &str, found: &mut ZapList) -> Result<()> {
    let words: Vec<&str> = entry
        .trim_start_matches(['B', 'b'])
        .split_whitespace()
        .collect();
    let (frequency, width, rest) = match words[..] {
        [] if entry.is_empty() => return Ok(()),
        ["P" | "p", name, ..] => {
            found.pulsars.push(text::quoted(name));
            return Ok(());
        }
        _ if entry.contains(text::STRAY) => return text::refuse_stray_bytes(entry),
        [frequency, width, ref rest @ ..] if rest.len() <= 3 => (frequency, width, rest),
        _ => bail!(
            "expected `frequency width [harmonics [grow [bary]]]`, separated by spaces, but found {}",
            text::quoted(entry)
        ),
    };
    let (frequency, width) = (text::number(frequency)?, text::number(width)?);
    ensure!(
        (0.0..=1e9).contains(&frequency),
        "a frequency of {frequency:?} Hz is impossible"
    );
    ensure!(
        (0.0..=1e9).contains(&width),
        "a width of {width:?} Hz is impossible"
    );
    let rest: Vec<usize> = rest
        .iter()
        .map(|word| text::count(word))
        .collect::<Result<_>>()?;
    let harmonics = rest.first().copied().unwrap_or(1);
    ensure!(harmonics > 0, "the number of harmonics must be 1 or more");
    ensure!(
        rest.iter().skip(1).all(|&flag| flag <= 1),
        "`grow` and `bary` must be 0 or 1"
    );
    ensure!(
        found.bands.len() + harmonics <= MAX_BANDS,
        "the list passes the limit of {MAX_BANDS} frequencies, harmonics included"
    );
    found.bands.extend((1..=harmonics).map(|harmonic| {
        let centre = frequency * harmonic as f64;
        let growth = if rest.get(1) == Some(&1) {
            harmonic as f64
        } else {
            1.0
        };
        let half = width * growth / 2.0;
        Band {
            low: (centre - half).max(0.0),
            high: centre + half,
        }
    }));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn harmonics_grow_only_when_asked() {
        let list = parse("#f w\n50 1 2\n60 2 2 1 0 # mains\nB 7 0.5\nP 0531+21 4\n").unwrap();
        let bands: Vec<_> = list
            .bands
            .iter()
            .map(|band| (band.low, band.high))
            .collect();
        assert_eq!(
            bands,
            [
                (49.5, 50.5),
                (99.5, 100.5),
                (59.0, 61.0),
                (118.0, 122.0),
                (6.75, 7.25)
            ]
        );
        assert_eq!(list.pulsars.len(), 1);
    }

    #[test]
    fn a_bad_line_is_named() {
        for bad in [
            "50,0 0,1", "50", "50 -1", "50 1 1e9", "nan 1", "50 1 2 7", "50 1 0",
        ] {
            let error = parse(&format!("1 1\n{bad}")).unwrap_err();
            assert_eq!(error.to_string(), "line 2", "{bad}");
        }
    }
}
