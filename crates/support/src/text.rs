//! Text as people save and type it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::{UTF_8, WINDOWS_1252};

/// The text in `bytes`, with `\n` for every line end. A byte-order mark decides the encoding;
/// without one it is UTF-8 or, failing that, Windows-1252.
pub fn decode(bytes: &[u8]) -> String {
    let encoding = match str::from_utf8(bytes) {
        Ok(_) => UTF_8,
        Err(_) => WINDOWS_1252,
    };
    let (text, ..) = encoding.decode(bytes);
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Undoes what word processors and web pages do to dashes, quotes and spaces.
pub fn plain(text: &str) -> String {
    text.chars()
        .filter_map(|letter| match letter {
            '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
            '\u{2018}' | '\u{2019}' => Some('\''),
            '\u{201c}' | '\u{201d}' => Some('"'),
            '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}' | '\u{3000}' => Some(' '),
            '\u{1a}' | '\u{200b}' | '\u{feff}' => None,
            other => Some(other),
        })
        .collect()
}

/// The whole of a file that has no reason to be longer than `limit` bytes.
pub fn read_bounded(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .context("cannot read the file")?;
    ensure!(
        bytes.len() as u64 <= limit,
        "the file is larger than the limit of {} MiB for its kind",
        limit >> 20
    );
    Ok(bytes)
}

/// The [`plain`] text of a settings file.
pub fn read(path: &Path) -> Result<String> {
    let text = decode(&read_bounded(path, 4 << 20)?);
    ensure!(
        !text.contains('\0'),
        "this is not a text file, or it is UTF-16 with no byte-order mark; save it as UTF-8"
    );
    Ok(plain(&text))
}

/// A finite number.
pub fn number(word: &str) -> Result<f64> {
    let word = plain(word);
    let word = word.trim();
    let value = word.parse().ok().filter(|value: &f64| value.is_finite());
    value.with_context(|| {
        let hint = match word.contains(',') {
            true => " (write decimals with a point, and no separator between thousands)",
            false => "",
        };
        format!("{} is not a number{hint}", quoted(word))
    })
}

/// The largest number that [`count`] accepts. Every whole number up to it is exact as an `f64`.
pub const MAX_COUNT: usize = 8_999_999_999_999_999;

/// A whole number from 0 up, which may be written as `16.0` or `1e3`.
pub fn count(word: &str) -> Result<usize> {
    let value = number(word)?;
    ensure!(
        value.fract() == 0.0 && (0.0..=MAX_COUNT as f64).contains(&value),
        "{} is not a whole number from 0 up",
        quoted(word.trim())
    );
    Ok(value as usize)
}

/// A name from a header, on one line and of bounded length; `None` if it is blank.
pub fn label(text: &str) -> Option<String> {
    let text = text.split('\0').next().unwrap_or_default();
    let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let name: String = words.join(" ").chars().take(200).collect();
    (!name.is_empty()).then(|| name.trim_end().to_owned())
}

/// The start of `text`, fit for a message.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{start:?}")
}

/// `count` with the noun that suits it.
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// The end of a message about the unknown name `name`.
pub fn suggestion(name: &str, known: &[&str]) -> String {
    let name: String = name.chars().take(60).collect::<String>().to_lowercase();
    let likeness = |other: &str| strsim::normalized_damerau_levenshtein(&name, other);
    match known
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    {
        Some(best) if likeness(best) >= 0.5 => format!("did you mean `{best}`?"),
        _ => format!("the choices are {}", known.join(", ")),
    }
}
