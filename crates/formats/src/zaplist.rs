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
        if !(found.bands.is_empty() && is_heading(entry)) {
            add(entry, &mut found).with_context(|| format!("line {}", index + 1))?;
        }
    }
    Ok(found)
}

/// Whether `entry` is what a spreadsheet puts above its rows: the separator, or the names of the
/// columns in their usual order.
fn is_heading(entry: &str) -> bool {
    let entry = entry.trim_start_matches(is_punctuation).to_lowercase();
    let names_columns = entry.split_once("width").is_some_and(|(before, _)| {
        before.starts_with("freq")
            && before.matches(SEPARATORS).count() <= 1
            && !before.contains("harm")
    });
    names_columns || entry.starts_with("sep=")
}

const QUOTES: [char; 2] = ['"', '\''];
const SEPARATORS: [char; 2] = [',', ';'];

fn is_punctuation(letter: char) -> bool {
    letter.is_whitespace() || QUOTES.contains(&letter) || SEPARATORS.contains(&letter)
}

/// The cells of a line whose cells are separated by spaces, commas or semicolons, and may be quoted.
///
/// A comma between two digits separates cells only in a line that has nothing else to do so. A
/// program that writes decimal commas puts quotes, semicolons or spaces around its numbers.
fn cells(entry: &str) -> Result<Vec<&str>> {
    let inner = entry.trim_matches(is_punctuation);
    let up_to_last = entry.trim_end_matches(is_punctuation);
    ensure!(
        inner.is_empty()
            || !(up_to_last.split(SEPARATORS)).any(|cell| cell.chars().all(is_punctuation)),
        "a cell is empty, but one after it is not"
    );
    let words = inner.split(|letter| letter != ',' && is_punctuation(letter));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let is_quoted = (entry.split_once(inner)).is_some_and(|(_, after)| after.starts_with(QUOTES));
    let is_alone = words.len() == 1 && !is_quoted && !entry.contains(';');
    for word in words {
        let word = word.trim_end_matches(',');
        let is_thousands =
            |part: &str| part.split('.').next().is_some_and(|whole| whole.len() == 3);
        let mark = if word.split(',').skip(1).all(is_thousands) {
            ""
        } else {
            "."
        };
        let is_number = !word.starts_with(',') && word.replace(',', mark).parse::<f64>().is_ok();
        // No number of its own starts like the `05` of `50,05`, or the `000` of `1,000`.
        let is_tail = |part: &str| {
            matches!(part.as_bytes(), [b'0', b'0'..=b'9', ..]) && part.parse::<f64>().is_ok()
        };
        ensure!(
            !(word.contains(',') && is_number && !is_alone || word.split(',').skip(1).any(is_tail)),
            "the comma in {} could be a decimal mark; write decimals with a point, and no separator between thousands",
            text::quoted(word)
        );
    }
    let cells = inner.split(is_punctuation);
    Ok(cells.filter(|cell| !cell.is_empty()).collect())
}

/// Adds one line, without its comment, to `found`. A leading `B` marks a barycentric frequency, and
/// is ignored like the `bary` column.
fn add(entry: &str, found: &mut ZapList) -> Result<()> {
    let marked = (entry.trim_start_matches(is_punctuation)).strip_prefix(['B', 'b']);
    // The `B` may have a cell to itself.
    let is_filler = |letter: char| letter.is_whitespace() || QUOTES.contains(&letter);
    let numbers = marked.map_or(entry, |rest| {
        let rest = rest.trim_start_matches(is_filler);
        rest.strip_prefix(SEPARATORS).unwrap_or(rest)
    });
    let words = cells(numbers)?;
    let (frequency, width, rest) = match words[..] {
        [] if marked.is_none() => return Ok(()),
        ["P" | "p", name, ..] => {
            found.pulsars.push(text::quoted(name));
            return Ok(());
        }
        _ if entry.contains(text::STRAY) => return text::refuse_stray_bytes(entry),
        [frequency, width, ref rest @ ..] if rest.len() <= 3 => (frequency, width, rest),
        _ => bail!(
            "expected `frequency width [harmonics [grow [bary]]]`, but found {}",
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
    fn a_spreadsheets_list_is_the_same_list() {
        let expected = parse("50 1\n60.5 0.25 2 1\nB 7 2\nP 0531+21 4").unwrap();
        for saved in [
            "50,1\n60.5,0.25,2,1\nB,7,2\nP,0531+21,4",
            "sep=,\n\"# f, w\",,,\nFrequency (Hz),Width\n50,1,,\n,,,\n60.5, 0.25, 2, 1\nB 7,2\nP,0531+21,4",
            "\"50\",\"1\",\"\"\n\"60.5\",0.25,2,1\n\"B\",7,2\n\"P\",\"0531+21\",4",
            "50;1;;\n60.5;0.25;2;1\nB;7;2\nP;0531+21;4",
            "\"50 1\"\n\"60.5 0.25 2 1\"\n\"B 7 2\"\n\"P 0531+21 4\"",
        ] {
            assert_eq!(parse(saved).unwrap(), expected, "{saved}");
        }
    }

    #[test]
    fn a_comma_that_could_be_a_decimal_mark_is_refused() {
        for bad in [
            "50,0 0,1",
            "50,5 1",
            "50\t0,1",
            "50,5;1",
            "50,5;",
            "\"50,5\",1",
            "50,\"0,1\"",
            "\"50,5\"",
            "50,5, 1",
            "50,05",
            "\"1,200.25\",2",
            "1,000.5,1",
        ] {
            let error = format!("{:#}", parse(bad).unwrap_err());
            assert!(error.contains("decimal mark"), "{bad}: {error}");
        }
    }

    #[test]
    fn a_bad_line_is_named() {
        for bad in [
            "50,0 0,1",
            "50",
            "50 -1",
            "50 1 1e9",
            "nan 1",
            "50 1 2 7",
            "50 1 0",
            "50,,2",
            ",0.5,2",
            "B",
            "freq,width",
        ] {
            let error = parse(&format!("1 1\n{bad}")).unwrap_err();
            assert_eq!(error.to_string(), "line 2", "{bad}");
        }
        assert!(parse("frequency,harmonics,width\n50,2,1").is_err());
    }
}
