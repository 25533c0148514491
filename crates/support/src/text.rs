//! Reading text as people save and type it, and wording the messages about it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::UTF_8;

/// The text in `bytes`, with `\n` for every line end.
///
/// The bytes are UTF-8 unless a byte-order mark says UTF-16. A byte that fits neither, such as an
/// accented letter of Windows-1252, becomes [`STRAY`].
pub fn decode(bytes: &[u8]) -> String {
    let (text, ..) = UTF_8.decode(bytes);
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// What [`decode`] puts in place of a byte that it cannot read.
pub const STRAY: char = char::REPLACEMENT_CHARACTER;

/// Refuses text that holds a [`STRAY`]. That does no harm in a comment or a name, but in a value
/// it may stand for a minus sign.
pub fn refuse_stray_bytes(text: &str) -> Result<()> {
    ensure!(
        !text.contains(STRAY),
        "{} holds a character that is not UTF-8, perhaps a typographic dash, quote or space; retype it, or save the file as UTF-8",
        quoted(text)
    );
    Ok(())
}

/// Replaces the typographic dashes, quotes and spaces of word processors and web pages with their
/// ASCII forms, and drops invisible characters.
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

/// Reads a whole file, but refuses one of more than `limit` bytes without reading further.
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

/// Reads a settings file of at most 4 MiB, and returns its [`plain`] text.
pub fn read(path: &Path) -> Result<String> {
    read_within(path, 4 << 20)
}

/// The same for a file of at most `limit` bytes.
pub fn read_within(path: &Path, limit: u64) -> Result<String> {
    let text = decode(&read_bounded(path, limit)?);
    ensure!(
        !text.contains('\0'),
        "this is not a text file, or it is UTF-16 with no byte-order mark; save it as UTF-8"
    );
    Ok(plain(&text))
}

/// Parses a finite number. The error quotes the word and, where it can, says how to mend it.
pub fn number(word: &str) -> Result<f64> {
    let word = plain(word);
    let word = word.trim();
    refuse_stray_bytes(word)?;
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
pub const MAX_COUNT: usize = match usize::BITS {
    32 => usize::MAX,
    _ => 8_999_999_999_999_999_u64 as usize,
};

/// Parses a whole number from 0 up, which may also be written as `16.0` or `1e3`.
pub fn count(word: &str) -> Result<usize> {
    let value = number(word)?;
    ensure!(
        value.fract() == 0.0 && (0.0..=MAX_COUNT as f64).contains(&value),
        "{} is not a whole number from 0 up",
        quoted(word.trim())
    );
    Ok(value as usize)
}

/// Tidies a name from a header into one line of at most 200 characters. Returns `None` if it is
/// blank. Control characters, U+FFFE and U+FFFF count as spaces, since XML cannot hold them.
pub fn label(text: &str) -> Option<String> {
    let text = text.split('\0').next().unwrap_or_default();
    let words = text.split(|letter: char| {
        letter.is_whitespace() || letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}')
    });
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let name: String = words.join(" ").chars().take(200).collect();
    (!name.is_empty()).then(|| name.trim_end().to_owned())
}

/// The first 60 characters of `text`, quoted and escaped so that they are safe in a message.
pub fn quoted(text: &str) -> String {
    let start: String = text.chars().take(60).collect();
    format!("{start:?}")
}

/// `count` followed by the singular or the plural noun, such as "3 channels".
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Advice about the unknown name `name`: the most similar of the `known` names, or all of them if
/// none is close.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_decides_the_encoding() {
        let units = || "\u{feff}é\r\n1\r".encode_utf16();
        let little: Vec<u8> = units().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = units().flat_map(u16::to_be_bytes).collect();
        for bytes in [
            &little[..],
            &big,
            "\u{feff}é\n1\n".as_bytes(),
            "é\n1\n".as_bytes(),
        ] {
            assert_eq!(decode(bytes), "é\n1\n");
        }
    }

    #[test]
    fn a_stray_byte_spoils_only_itself_and_is_no_part_of_a_number() {
        assert_eq!(decode(b"\xc3\xa9 \xe9\n5"), "é \u{fffd}\n5");
        for word in [&b"\x965"[..], b"1e\x963", b"\xa05"] {
            let error = number(&decode(word)).unwrap_err().to_string();
            assert!(error.contains("save the file as UTF-8"), "{error}");
        }
    }
}
