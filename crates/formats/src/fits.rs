//! As much of FITS as PSRFITS needs: headers, and the columns of a binary table.

use std::io::{Read, Seek, SeekFrom};

use anyhow::{Context, Result, bail, ensure};
use pulsefold_support::text;

/// Headers and data both take whole blocks of this many bytes.
pub const BLOCK: usize = 2880;
const MAX_HEADER_BLOCKS: usize = 200;

/// The header of one HDU, which is FITS's name for a header with its data.
pub struct Header {
    /// Each keyword and its value, without quotes or comment.
    cards: Vec<(String, String)>,
    /// The offset in the file at which the data start.
    pub data_start: u64,
}

/// A column of a binary table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Column {
    /// The offset of the column within a row, in bytes.
    pub offset: u64,
    /// The number of bytes that the column takes in each row.
    pub length: u64,
    /// The letter by which TFORM gives its type.
    pub letter: char,
}

/// The value in the part of a card after `=`, without its quotes or its comment.
fn card_value(field: &str) -> &str {
    let field = field.trim_start();
    match field.strip_prefix('\'') {
        Some(quoted) => {
            // A quote inside a string is written twice, and does not end the string.
            let end = quoted.replace("''", "  ").find('\'');
            quoted[..end.unwrap_or(quoted.len())].trim()
        }
        None => field.split('/').next().unwrap_or_default().trim(),
    }
}

impl Header {
    /// Reads the header that starts at byte `at`.
    pub fn read(file: &mut (impl Read + Seek), at: u64) -> Result<Header> {
        file.seek(SeekFrom::Start(at))?;
        let (mut cards, mut block) = (Vec::new(), [0; BLOCK]);
        for blocks in 1..=MAX_HEADER_BLOCKS {
            file.read_exact(&mut block)
                .ok()
                .context("the file is cut short inside a header")?;
            for card in block.chunks_exact(80) {
                let keyword = text::decode(&card[..8]).trim().to_owned();
                if keyword == "END" {
                    return Ok(Header {
                        cards,
                        data_start: at + (blocks * BLOCK) as u64,
                    });
                }
                if card[8] == b'=' {
                    let field = text::decode(&card[9..]);
                    cards.push((keyword, card_value(&field).replace("''", "'")));
                }
            }
        }
        bail!("a header has no END card: the file is damaged")
    }

    /// The value of `keyword`, unless it is blank or `*`, which mean unset.
    pub fn text(&self, keyword: &str) -> Option<&str> {
        let (_, value) = self.cards.iter().find(|(name, _)| name == keyword)?;
        Some(value.as_str()).filter(|value| !["", "*"].contains(value))
    }

    /// The numeric value of `keyword` as `read` parses it, or `None` if it is unset.
    pub fn get<T>(&self, keyword: &str, read: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        // Fortran writes an exponent with D.
        let value = self
            .text(keyword)
            .map(|value| read(&value.replace(['D', 'd'], "E")));
        value
            .transpose()
            .with_context(|| format!("the keyword {keyword}"))
    }

    /// Like [`Header::get`], but the keyword must be set.
    pub fn need<T>(&self, keyword: &str, read: impl Fn(&str) -> Result<T>) -> Result<T> {
        self.get(keyword, read)?
            .with_context(|| format!("the header has no {keyword}"))
    }

    /// The offset in the file at which the next HDU starts.
    pub fn next_hdu(&self) -> Result<u64> {
        let axes = self.need("NAXIS", text::count)?;
        let mut values = if axes == 0 { 0.0 } else { 1.0 };
        for axis in 1..=axes {
            values *= self.need(&format!("NAXIS{axis}"), text::count)? as f64;
        }
        let heap = self.get("PCOUNT", text::count)?.unwrap_or(0) as f64;
        let bytes = (values + heap) * self.need("BITPIX", text::number)?.abs() / 8.0;
        ensure!(
            bytes < 1e15,
            "a header describes an impossible amount of data"
        );
        Ok(self.data_start + (bytes as u64).next_multiple_of(BLOCK as u64))
    }

    /// The columns of a binary table, by name.
    pub fn columns(&self) -> Result<Vec<(String, Column)>> {
        let (mut columns, mut offset) = (Vec::new(), 0);
        for number in 1..=self.need("TFIELDS", text::count)?.min(999) {
            let form = self.text(&format!("TFORM{number}")).unwrap_or_default();
            let rest = form.trim_start_matches(|letter: char| letter.is_ascii_digit());
            let digits = &form[..form.len() - rest.len()];
            let repeat = if digits.is_empty() {
                Some(1)
            } else {
                digits.parse::<u32>().ok()
            };
            let letter = rest.chars().next().unwrap_or(' ');
            let bits = match letter {
                'X' => Some(1),
                'L' | 'A' | 'B' => Some(8),
                'I' => Some(16),
                'J' | 'E' => Some(32),
                'K' | 'D' | 'C' | 'P' => Some(64),
                'M' | 'Q' => Some(128),
                _ => None,
            };
            let (repeat, bits) = repeat.zip(bits).with_context(|| {
                format!(
                    "TFORM{number} is {}, which is no column type",
                    text::quoted(form)
                )
            })?;
            let length = (u64::from(repeat) * bits).div_ceil(8);
            let name = self.text(&format!("TTYPE{number}")).unwrap_or_default();
            columns.push((
                name.to_uppercase(),
                Column {
                    offset,
                    length,
                    letter,
                },
            ));
            offset += length;
        }
        let width = self.need("NAXIS1", text::count)? as u64;
        ensure!(
            offset == width,
            "the columns take {offset} bytes, but NAXIS1 says that a row has {width}"
        );
        Ok(columns)
    }
}

impl Column {
    /// The number of values in each row, or `None` if they are not floats.
    pub fn floats(self) -> Option<u64> {
        match self.letter {
            'E' => Some(self.length / 4),
            'D' => Some(self.length / 8),
            _ => None,
        }
    }

    /// The first `count` floats of the column, or all if it has fewer. `read` fills a buffer from
    /// an offset into the row.
    pub fn read(
        self,
        count: usize,
        read: impl FnOnce(u64, &mut [u8]) -> Result<()>,
    ) -> Result<Vec<f64>> {
        let size = if self.letter == 'E' { 4 } else { 8 };
        let mut bytes = vec![0; self.length.min((count * size) as u64) as usize];
        read(self.offset, &mut bytes)?;
        Ok(match size {
            4 => bytes
                .as_chunks()
                .0
                .iter()
                .map(|&x| f32::from_be_bytes(x).into())
                .collect(),
            _ => bytes
                .as_chunks()
                .0
                .iter()
                .map(|&x| f64::from_be_bytes(x))
                .collect(),
        })
    }
}
