//! Reading BOINC's XML, which is often not well formed: it may be in any encoding, and has bare
//! ampersands and character references that stand for bytes.

use std::path::PathBuf;

use quick_xml::Reader;
use quick_xml::events::Event;

use crate::sys;

/// The inside of an element of `init_data.xml`, such as the project preferences.
///
/// Look-ups see direct children only, and tolerate what real files hold: bare `&` and `<`, bytes
/// that are not UTF-8, and elements that are never closed.
///
/// ```
/// let preferences = boinc_api::Section::new("<note>a & b</note><fast/><gpu><blocks>8</blocks></gpu>");
/// assert_eq!(preferences.text("note").as_deref(), Some("a & b"));
/// assert_eq!(preferences.flag("fast"), Some(true));
/// assert_eq!(preferences.number("blocks"), None);
/// assert_eq!(preferences.child("gpu").unwrap().number("blocks"), Some(8.0));
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Section {
    /// The content with each byte stored as one character, which makes any file valid text for the
    /// parser.
    inside: String,
}

impl Section {
    /// A section with this content.
    pub fn new(bytes: impl AsRef<[u8]>) -> Section {
        Section {
            inside: bytes
                .as_ref()
                .iter()
                .map(|&byte| char::from(byte))
                .collect(),
        }
    }

    /// The content as the file has it, for a parser of your own.
    pub fn raw(&self) -> Vec<u8> {
        self.inside.chars().map(|c| c as u8).collect()
    }

    /// Every child element with its name, in order.
    pub fn children(&self) -> impl Iterator<Item = (&str, Section)> {
        let mut rest = self.inside.as_str();
        std::iter::from_fn(move || {
            let (name, inside) = next_element(&mut rest)?;
            Some((
                name,
                Section {
                    inside: inside.to_owned(),
                },
            ))
        })
    }

    /// The first child called `name`.
    pub fn child(&self, name: &str) -> Option<Section> {
        self.children()
            .find_map(|(found, child)| (found == name).then_some(child))
    }

    /// A child's text, trimmed and unescaped. Bytes that are not UTF-8 are read as Latin-1.
    pub fn text(&self, name: &str) -> Option<String> {
        self.child(name).map(|child| child.as_text())
    }

    /// A child's value, if it is a finite number.
    pub fn number(&self, name: &str) -> Option<f64> {
        self.child(name)?.as_number()
    }

    /// A child's value as BOINC writes booleans: `<x/>`, `<x>1</x>` or `<x>0</x>`.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.child(name)?.as_flag()
    }

    pub(crate) fn as_text(&self) -> String {
        let mut text = String::new();
        for chunk in unescape(self.raw().trim_ascii()).utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().map(|&byte| char::from(byte)));
        }
        text
    }

    pub(crate) fn as_number(&self) -> Option<f64> {
        self.inside
            .trim()
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
    }

    pub(crate) fn as_flag(&self) -> Option<bool> {
        match self.inside.trim() {
            "" => Some(true),
            _ => self.as_number().map(|number| number != 0.0),
        }
    }

    /// The content as a path. The client does not escape paths, so `&amp;` in one stays as those
    /// five characters.
    pub(crate) fn as_path(&self) -> PathBuf {
        sys::path_from_bytes(self.raw().trim_ascii())
    }
}

/// Shows only the size: a section can name the host, and logs are published.
impl std::fmt::Debug for Section {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Section({} bytes)", self.inside.chars().count())
    }
}

/// Takes the next element off `rest`, and gives its name and content.
///
/// The content is found as raw text, up to the closing tag, so nothing ill-formed within an element
/// can spoil its neighbours.
fn next_element<'a>(rest: &mut &'a str) -> Option<(&'a str, &'a str)> {
    loop {
        let markup = &rest[rest.find('<')?..];
        *rest = &markup[1..];
        if !rest.starts_with(|c: char| c.is_ascii_alphabetic() || "_!?".contains(c)) {
            continue;
        }
        let mut reader = Reader::from_str(markup);
        let Ok(event) = reader.read_event() else {
            continue;
        };
        let Some((tag, after)) = markup.split_at_checked(reader.buffer_position() as usize) else {
            continue;
        };
        match event {
            // This was a bare `<` in text, which the parser read on into a real tag. It is skipped.
            Event::Start(_) | Event::Empty(_) if tag[1..].contains('<') => {}
            Event::Empty(empty) => {
                *rest = after;
                return Some((&tag[1..][..empty.name().0.len()], ""));
            }
            Event::Start(start) => {
                let name = &tag[1..][..start.name().0.len()];
                *rest = after;
                if let Some((inside, after)) = after.split_once(&format!("</{name}>")) {
                    *rest = after;
                    return Some((name, inside));
                }
            }
            _ => *rest = after,
        }
    }
}

/// Replaces references. `&#N;` up to 255 is a byte, as the client writes it; a bare `&` stays.
pub(crate) fn unescape(mut text: &[u8]) -> Vec<u8> {
    if let Some(literal) = text
        .strip_prefix(b"<![CDATA[")
        .and_then(|t| t.strip_suffix(b"]]>"))
    {
        return literal.to_vec();
    }
    let mut bytes = Vec::with_capacity(text.len());
    while let Some((&first, after)) = text.split_first() {
        text = after;
        match (first == b'&').then(|| reference(after)).flatten() {
            None => bytes.push(first),
            Some((character, length)) => {
                match u8::try_from(character) {
                    Ok(byte) => bytes.push(byte),
                    Err(_) => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
                }
                text = &after[length..];
            }
        }
    }
    bytes
}

/// Reads a reference whose `&` came just before `text`. Returns its character, and its length in
/// `text`.
fn reference(text: &[u8]) -> Option<(char, usize)> {
    let end = text.iter().take(10).position(|&byte| byte == b';')?;
    let name = str::from_utf8(&text[..end]).ok()?;
    let character = match name.strip_prefix('#') {
        Some(number) => char::from_u32(match number.strip_prefix('x') {
            Some(hexadecimal) => u32::from_str_radix(hexadecimal, 16).ok()?,
            None => number.parse().ok()?,
        })?,
        None => quick_xml::escape::resolve_xml_entity(name)?
            .chars()
            .next()?,
    };
    Some((character, end + 1))
}
