//! The header of a SIGPROC filterbank or time series.

use anyhow::{Context, Result, ensure};
use pulsefold_support::text;

use super::sky;

/// The longest header that is read. It has room for a frequency table of the most channels that can
/// be searched.
pub const MAX_HEADER_BYTES: usize = 2 << 20;

/// The keywords that a search uses, under SIGPROC's names. Any can be absent, and none is checked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Header {
    /// The size of the header in bytes, and so the offset of the first sample.
    pub length: usize,
    /// Whether the header's numbers have their highest byte first.
    pub big_endian: bool,
    pub source_name: Option<String>,
    pub telescope: Option<String>,
    /// J2000 right ascension and declination, in degrees.
    pub position: Option<(f64, f64)>,
    /// 1 is a filterbank, 2 a time series, 3 folded profiles and 6 dedispersed sub-bands.
    pub data_type: Option<i32>,
    pub barycentric: Option<i32>,
    /// The beam's number in a receiver of several.
    pub ibeam: Option<i32>,
    pub nbits: Option<i32>,
    pub nchans: Option<i32>,
    pub nifs: Option<i32>,
    pub nsamples: Option<i32>,
    /// Whether integer samples are signed. Programs disagree about what the value 1 means.
    pub signed: Option<i8>,
    /// The MJD of the first sample.
    pub tstart: Option<f64>,
    /// The time between samples, in seconds.
    pub tsamp: Option<f64>,
    /// The centre of the first channel, in MHz.
    pub fch1: Option<f64>,
    /// The step from one channel to the next, in MHz.
    pub foff: Option<f64>,
    /// The DM at which a time series, or a filterbank, was dedispersed.
    pub refdm: Option<f64>,
    /// The centre of each channel in MHz, if the header lists them in place of `fch1` and `foff`.
    pub fchannel: Vec<f64>,
    /// The keywords that this reader does not know, and stepped over.
    pub unknown: Vec<String>,
    /// The values of `src_raj` and `src_dej`, if they are no position.
    pub bad_position: Option<(f64, f64)>,
}

/// The value of a keyword.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    Int(i32),
    Real(f64),
    Byte(i8),
    None,
}

/// An empty value of the type that `keyword` takes, or `None` for an unknown keyword.
fn type_of(keyword: &[u8]) -> Option<Value> {
    Some(match keyword {
        b"source_name" | b"rawdatafile" | b"filename" | b"telescope" | b"obs_date"
        | b"obs_time" => Value::Text(String::new()),
        b"telescope_id" | b"machine_id" | b"data_type" | b"barycentric" | b"pulsarcentric"
        | b"nbits" | b"nchans" | b"nifs" | b"nsamples" | b"nbeams" | b"ibeam" | b"nbins"
        | b"hdrlen" | b"orig_hdrlen" | b"new_hdrlen" | b"sampsize" | b"npuls" => Value::Int(0),
        b"tstart" | b"tsamp" | b"fch1" | b"foff" | b"fchannel" | b"refdm" | b"period"
        | b"src_raj" | b"src_dej" | b"az_start" | b"za_start" | b"flux" | b"pb" | b"ecc"
        | b"asini" | b"accel" | b"bandwidth" | b"fbottom" | b"ftop" => Value::Real(0.0),
        b"signed" => Value::Byte(0),
        b"FREQUENCY_START" | b"FREQUENCY_END" | b"HEADER_END" => Value::None,
        _ => return None,
    })
}

fn telescope_name(id: i32) -> Option<&'static str> {
    Some(match id {
        1 => "Arecibo",
        2 => "Ooty",
        3 => "Nancay",
        4 => "Parkes",
        5 => "Jodrell",
        6 => "GBT",
        7 => "GMRT",
        8 => "Effelsberg",
        10 => "SRT",
        11 => "LOFAR",
        12 => "VLA",
        20 => "CHIME",
        21 => "FAST",
        30 => "MWA",
        64 => "MeerKAT",
        65 => "KAT-7",
        _ => return None,
    })
}

/// Whether a file that starts with `bytes` is SIGPROC's, in either byte order.
pub fn recognises(bytes: &[u8]) -> bool {
    bytes.get(4..16) == Some(b"HEADER_START")
}

/// Reads the values of a header in its byte order.
#[derive(Clone, Copy)]
struct Splitter {
    big_endian: bool,
}

impl Splitter {
    /// Splits off a number of `N` bytes, and returns it with its lowest byte first.
    fn number<const N: usize>(self, bytes: &[u8]) -> Option<([u8; N], &[u8])> {
        let (&(mut number), rest) = bytes.split_first_chunk()?;
        if self.big_endian {
            number.reverse();
        }
        Some((number, rest))
    }

    /// Splits off a string, which is stored as its length and its letters.
    fn string(self, bytes: &[u8]) -> Option<(&[u8], &[u8])> {
        let (length, rest) = self.number(bytes)?;
        rest.split_at_checked(u32::from_le_bytes(length) as usize)
    }

    /// Splits off a value of the same type as `kind`.
    fn value<'a>(self, kind: &Value, bytes: &'a [u8]) -> Option<(Value, &'a [u8])> {
        match kind {
            Value::Text(_) => {
                (self.string(bytes)).map(|(v, rest)| (Value::Text(text::decode(v)), rest))
            }
            Value::Int(_) => {
                (self.number(bytes)).map(|(v, rest)| (Value::Int(i32::from_le_bytes(v)), rest))
            }
            Value::Real(_) => {
                (self.number(bytes)).map(|(v, rest)| (Value::Real(f64::from_le_bytes(v)), rest))
            }
            Value::Byte(_) => {
                (self.number(bytes)).map(|(v, rest)| (Value::Byte(i8::from_le_bytes(v)), rest))
            }
            Value::None => Some((Value::None, bytes)),
        }
    }

    /// Skips to the next known keyword. The header does not store the size of a value, so there is
    /// no other way past a keyword whose type is unknown.
    fn next_known(self, bytes: &[u8]) -> Option<&[u8]> {
        (0..bytes.len())
            .map(|skip| &bytes[skip..])
            .find(|rest| (self.string(rest)).is_some_and(|(word, _)| type_of(word).is_some()))
    }
}

/// Reads the header at the start of `bytes`.
pub fn parse(bytes: &[u8]) -> Result<Header> {
    parse_showing(bytes, &mut |_, _| ())
}

/// The same, and shows each known keyword and its value to `visit`.
pub fn parse_showing(bytes: &[u8], visit: &mut dyn FnMut(&[u8], &Value)) -> Result<Header> {
    const CUT: &str = "the header has no HEADER_END: the file is cut short or damaged";
    ensure!(
        recognises(bytes),
        "the file does not start with a SIGPROC header"
    );
    let big_endian = bytes[..4] == 12_u32.to_be_bytes();
    let split = Splitter { big_endian };
    let mut header = Header {
        big_endian,
        ..Header::default()
    };
    let (mut hours, mut degrees) = (None, None);
    let mut rest = &bytes[16..];
    loop {
        let (keyword, after) = split.string(rest).context(CUT)?;
        let Some(kind) = type_of(keyword) else {
            ensure!(
                (1..=80).contains(&keyword.len()) && keyword.iter().all(u8::is_ascii_graphic),
                "the header is damaged at byte {}, where a keyword should be",
                bytes.len() - rest.len()
            );
            header.unknown.push(text::decode(keyword));
            rest = split.next_known(after).context(CUT)?;
            continue;
        };
        let value;
        (value, rest) = split.value(&kind, after).context(CUT)?;
        visit(keyword, &value);
        match (keyword, value) {
            (b"HEADER_END", _) => break,
            // This is a C `long`, which has 4 or 8 bytes depending on the computer that wrote it.
            (b"npuls", _) => rest = split.next_known(rest).context(CUT)?,
            (b"source_name", Value::Text(name)) => header.source_name = text::label(&name),
            (b"telescope", Value::Text(name)) => header.telescope = text::label(&name),
            (b"telescope_id", Value::Int(id)) if header.telescope.is_none() => {
                header.telescope = telescope_name(id).map(str::to_owned);
            }
            (b"data_type", Value::Int(value)) => header.data_type = Some(value),
            (b"barycentric", Value::Int(value)) => header.barycentric = Some(value),
            (b"ibeam", Value::Int(value)) => header.ibeam = Some(value),
            (b"nbits", Value::Int(value)) => header.nbits = Some(value),
            (b"nchans", Value::Int(value)) => header.nchans = Some(value),
            (b"nifs", Value::Int(value)) => header.nifs = Some(value),
            (b"nsamples", Value::Int(value)) => header.nsamples = Some(value),
            (b"signed", Value::Byte(value)) => header.signed = Some(value),
            (b"tstart", Value::Real(value)) => {
                header.tstart = Some(value).filter(|v| v.is_finite())
            }
            (b"tsamp", Value::Real(value)) => header.tsamp = Some(value),
            (b"fch1", Value::Real(value)) => header.fch1 = Some(value),
            (b"foff", Value::Real(value)) => header.foff = Some(value),
            (b"refdm", Value::Real(value)) => header.refdm = Some(value),
            (b"fchannel", Value::Real(value)) => header.fchannel.push(value),
            (b"src_raj", Value::Real(value)) => hours = Some(value),
            (b"src_dej", Value::Real(value)) => degrees = Some(value),
            _ => {}
        }
    }
    header.length = bytes.len() - rest.len();
    header.position = sky::position(hours.map(sky::from_packed), degrees.map(sky::from_packed));
    header.bad_position = hours.zip(degrees).filter(|_| header.position.is_none());
    Ok(header)
}

/// Writes a header with these keywords, in this order.
pub fn header_bytes(keywords: &[(&str, Value)]) -> Vec<u8> {
    let string = |word: &str| [&(word.len() as u32).to_le_bytes(), word.as_bytes()].concat();
    let mut bytes = string("HEADER_START");
    for (keyword, value) in keywords {
        bytes.extend(string(keyword));
        match value {
            Value::Text(word) => bytes.extend(string(word)),
            Value::Int(value) => bytes.extend(value.to_le_bytes()),
            Value::Real(value) => bytes.extend(value.to_le_bytes()),
            Value::Byte(value) => bytes.extend(value.to_le_bytes()),
            Value::None => {}
        }
    }
    bytes.extend(string("HEADER_END"));
    bytes
}
