//! BOINC's XML-like files, read as leniently as its client reads them and edited in place.
//!
//! An XML parser would refuse many files that work, and writing a tree back would change what it
//! did not understand. Decoding the text would replace bytes that are not UTF-8. So here each byte
//! is held as one `char`, and text in any 8-bit encoding passes through an edit untouched.

use std::ops::Range;

use pulsefold_support::text::decode;

/// Holds each byte as one `char`.
pub fn widen(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

/// The bytes that [`widen`] made `text` from.
pub fn narrow(text: &str) -> Vec<u8> {
    text.chars().map(|letter| letter as u8).collect()
}

/// A value from a file as ordinary text, for a message or a file name.
pub fn readable(value: &str) -> String {
    let text = decode(&narrow(value));
    quick_xml::escape::unescape(&text).map_or_else(|_| text.clone(), Into::into)
}

/// Ordinary text as a value for a file. The inverse of [`readable`].
pub fn escape(text: &str) -> String {
    widen(quick_xml::escape::partial_escape(text).as_bytes())
}

struct Tag<'a> {
    /// The name, with the slash of an end tag or of an empty element.
    name: &'a str,
    span: Range<usize>,
}

/// The tags of `text`, outside comments and CDATA sections.
fn tags(text: &str) -> impl Iterator<Item = Tag<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + text[at..].find('<')?;
            let rest = &text[start..];
            let hidden = [("<!--", "-->"), ("<![CDATA[", "]]>")];
            if let Some((open, close)) = hidden.iter().find(|(open, _)| rest.starts_with(open)) {
                at = start + open.len() + rest[open.len()..].find(close)? + close.len();
                continue;
            }
            let end = start + 1 + rest[1..].find(['<', '>'])?;
            at = end;
            if text[end..].starts_with('>')
                && let Some(name) = text[start + 1..end].split_ascii_whitespace().next()
            {
                return Some(Tag {
                    name,
                    span: start..end + 1,
                });
            }
        }
    })
}

/// An element, from its start tag to its end tag.
#[derive(Clone, Debug)]
pub struct Element<'a> {
    pub name: &'a str,
    pub text: &'a str,
    /// Where `text` lies in the text that was searched.
    pub span: Range<usize>,
    /// False if the end tag is missing. The element then ends where the next one starts.
    pub closed: bool,
}

/// The elements called one of `names`, which do not nest, up to the end tag of `root`.
pub fn elements<'a>(text: &'a str, root: &str, names: &[&str]) -> Vec<Element<'a>> {
    let mut found = Vec::new();
    let mut finish = |start: Tag<'a>, end: usize, closed: bool| {
        let own = text[start.span.start..end].trim_ascii_end();
        let span = start.span.start..start.span.start + own.len();
        found.push(Element {
            name: start.name,
            text: own,
            span,
            closed,
        });
    };
    let mut open: Option<Tag> = None;
    let mut end = text.len();
    for tag in tags(text) {
        let closes = tag.name.strip_prefix('/');
        if closes == Some(root) {
            end = tag.span.start;
            break;
        }
        if let Some(start) = open.take_if(|start| closes == Some(start.name)) {
            finish(start, tag.span.end, true);
        } else if names.contains(&tag.name) {
            let here = tag.span.start;
            if let Some(start) = open.replace(tag) {
                finish(start, here, false);
            }
        }
    }
    if let Some(start) = open {
        finish(start, end, false);
    }
    found
}

/// Where the text after the first tag called `name` lies.
fn value_span(text: &str, name: &str) -> Option<Range<usize>> {
    let start = tags(text).find(|tag| tag.name == name)?.span.end;
    Some(
        start
            ..text[start..]
                .find('<')
                .map_or(text.len(), |length| start + length),
    )
}

/// The trimmed text after the first tag called `name`. Empty if there is no such tag.
pub fn value<'a>(text: &'a str, name: &str) -> &'a str {
    value_span(text, name).map_or("", |span| text[span].trim_ascii())
}

/// Gives the element at `span` of `text` the child `name`, or a new value for it.
#[cfg(unix)]
pub fn set(text: &mut String, span: Range<usize>, name: &str, value: &str) {
    let mut document = Document::of_text(std::mem::take(text));
    document.set(span, None, name, value);
    *text = document.text;
}

/// Adds `entry` to `text` as the last child of the element `parent`.
#[cfg(unix)]
pub fn append(text: &mut String, parent: &str, entry: &str) -> anyhow::Result<()> {
    let end = tags(text).find(|tag| tag.name.strip_prefix('/') == Some(parent));
    let Some(end) = end.map(|tag| tag.span.start) else {
        anyhow::bail!("it has no </{parent}>");
    };
    let at = text[..end].trim_ascii_end().len();
    let mut document = Document::of_text(std::mem::take(text));
    document.insert(at, &format!("\n    {entry}"));
    *text = document.text;
    Ok(())
}

impl<'a> Element<'a> {
    /// The value of the child `name`. Empty if there is none.
    pub fn value(&self, name: &str) -> &'a str {
        value(self.text, name)
    }

    /// Whether the child `name` is true, which BOINC writes as `<name/>` or `<name>1</name>`.
    pub fn flag(&self, name: &str) -> bool {
        tags(self.text).any(|tag| tag.name.strip_suffix('/') == Some(name))
            || !matches!(self.value(name), "" | "0")
    }

    /// The elements called `name` within this one.
    pub fn children(&self, name: &str) -> Vec<Element<'a>> {
        elements(self.text, self.name, &[name])
    }
}

/// A file to be edited.
#[derive(Clone, Debug)]
pub struct Document {
    text: String,
    root: &'static str,
    newline: &'static str,
    /// What had to be put right for the client to read it.
    pub repairs: Vec<String>,
}

impl Document {
    /// The file called `name`, whose root element has the same name. `None` is a missing file.
    pub fn open(name: &'static str, bytes: Option<&[u8]>) -> Document {
        Document::parse(bytes.unwrap_or_default(), name.trim_end_matches(".xml"))
    }

    /// Text that needs no repairs, for edits that do not look for its root.
    #[cfg(unix)]
    fn of_text(text: String) -> Document {
        Document {
            newline: if text.contains("\r\n") { "\r\n" } else { "\n" },
            text,
            root: "",
            repairs: Vec::new(),
        }
    }

    /// Takes any bytes, and repairs what would keep the client from reading them. Only UTF-16 is
    /// converted. It is recognised without a byte-order mark too, because removing its zero bytes
    /// would otherwise destroy every letter outside Latin-1.
    fn parse(bytes: &[u8], root: &'static str) -> Document {
        let mut repairs = Vec::new();
        let encoding = match (encoding_rs::Encoding::for_bom(bytes), bytes) {
            (Some((encoding, _)), _) => Some(encoding),
            (None, [1..=127, 0, 1..=127, 0, ..]) => Some(encoding_rs::UTF_16LE),
            (None, [0, 1..=127, 0, 1..=127, ..]) => Some(encoding_rs::UTF_16BE),
            _ => None,
        };
        let mut text = match encoding {
            None => widen(bytes),
            Some(encoding) if encoding == encoding_rs::UTF_8 => {
                repairs.push("its byte order mark is removed".into());
                widen(&bytes[3..])
            }
            Some(encoding) => {
                repairs.push("it is UTF-16, which BOINC cannot read, and becomes UTF-8".into());
                widen(encoding.decode(bytes).0.as_bytes())
            }
        };
        if text.contains('\0') {
            repairs.push("zero bytes, as a power cut leaves them, are removed".into());
            text.retain(|letter| letter != '\0');
        }
        let windows = text.contains("\r\n") || (cfg!(windows) && !text.contains('\n'));
        let newline = if windows { "\r\n" } else { "\n" };
        let blank = text.trim_ascii().is_empty();
        let mut document = Document {
            text,
            root,
            newline,
            repairs,
        };
        document.complete_root(blank);
        document
    }

    /// Adds the root's start and end tags where they are missing. Unless `quietly`, that counts as
    /// a repair.
    fn complete_root(&mut self, quietly: bool) {
        let Document {
            text,
            root,
            newline,
            repairs,
        } = self;
        let end_tag = format!("/{root}");
        let mut added = |tag: &str| {
            if !quietly {
                repairs.push(format!("the missing <{tag}> is added"));
            }
        };
        let first = tags(text).find(|tag| tag.name == *root || tag.name == end_tag);
        if first.is_none_or(|tag| tag.name != *root) {
            let declaration = tags(text).next().filter(|tag| tag.name == "?xml");
            let at = declaration.map_or(0, |tag| tag.span.end);
            text.insert_str(at, &format!("<{root}>{newline}"));
            added(root);
        }
        let is_closed = |text: &str| tags(text).any(|tag| tag.name == end_tag);
        // The end tag is not added inside a comment that is never closed, where it would be hidden.
        let gap = if text.ends_with('\n') { "" } else { *newline };
        let closed = format!("{text}{gap}<{end_tag}>{newline}");
        if !is_closed(text) && is_closed(&closed) {
            *text = closed;
            added(&end_tag);
        }
    }

    /// The file as it is to be written.
    pub fn bytes(&self) -> Vec<u8> {
        narrow(&self.text)
    }

    /// The entries under the root.
    pub fn entries(&self) -> Vec<Element<'_>> {
        elements(
            &self.text,
            self.root,
            &["app", "app_version", "file", "file_info"],
        )
    }

    /// Whether the root holds no element.
    pub fn is_empty(&self) -> bool {
        tags(&self.text).all(|tag| tag.name.trim_start_matches('/') == self.root)
    }

    /// Removes the entries that `unwanted` picks, each with the line break and indent before it.
    pub fn remove(&mut self, unwanted: impl Fn(&Element) -> bool) {
        let spans: Vec<_> = self
            .entries()
            .into_iter()
            .filter(unwanted)
            .map(|entry| entry.span)
            .collect();
        for span in spans.into_iter().rev() {
            let before = self.text[..span.start].trim_end_matches([' ', '\t']);
            let start = before.strip_suffix('\n').map_or(span.start, |line| {
                line.strip_suffix('\r').unwrap_or(line).len()
            });
            self.text.replace_range(start..span.end, "");
        }
    }

    /// Adds entries at the top, where an unclosed tag or comment further down cannot hide them.
    pub fn prepend(&mut self, entries: &[String]) {
        let root = tags(&self.text).find(|tag| tag.name == self.root);
        let at = root.map_or(0, |tag| tag.span.end);
        let text: String = entries.iter().flat_map(|entry| ["\n    ", entry]).collect();
        self.insert(at, &text);
    }

    /// Gives the entry at `span` the child `name`, or a new value for it. A new child goes into
    /// the element `within`, which is added if need be.
    pub fn set(&mut self, span: Range<usize>, within: Option<&str>, name: &str, value: &str) {
        let entry = &self.text[span.clone()];
        if let Some(old) = value_span(entry, name) {
            return self
                .text
                .replace_range(span.start + old.start..span.start + old.end, value);
        }
        let child = format!("<{name}>{value}</{name}>");
        let parent = tags(entry).find(|tag| within.is_none_or(|within| tag.name == within));
        let (after, text) = match (parent, within) {
            (None, Some(within)) => (tags(entry).next(), format!("<{within}>{child}</{within}>")),
            (parent, _) => (parent, child),
        };
        let at = span.start + after.map_or(0, |tag| tag.span.end);
        self.insert(at, &format!("\n        {text}"));
    }

    /// Inserts `text` with the file's own line ends.
    fn insert(&mut self, at: usize, text: &str) {
        self.text
            .insert_str(at, &text.replace('\r', "").replace('\n', self.newline));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn comments_and_what_follows_the_root_hold_no_entries() {
        let text = "<app_info><!-- <app><name>a</name></app> -->1 < 2 <app x='1'><name> b </name>\
                    <app><name>c</name></app></app_info><app><name>d</name></app>";
        let document = Document::parse(text.as_bytes(), "app_info");
        let entries = document.entries();
        let seen: Vec<_> = entries
            .iter()
            .map(|app| (app.value("name"), app.closed))
            .collect();
        assert_eq!(seen, [("b", false), ("c", true)]);
    }

    fn soup() -> impl Strategy<Value = Vec<u8>> {
        let pieces: &[&[u8]] = &[
            b"<app_info>",
            b"</app_info>",
            b"<app>",
            b"</app>",
            b"<name>",
            b"</name>",
            b"<!--",
            b"-->",
            b"<![CDATA[",
            b"<?xml ?>",
            b"<",
            b">",
            b"&",
            b"\r\n",
            b"\n",
            b" ",
            b"\xe9\xa0",
        ];
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..25)
            .prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000,
            rng_seed: RngSeed::Fixed(6),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn an_entry_can_be_added_to_any_file_and_taken_out_again(bytes in soup()) {
            let before = Document::parse(&bytes, "app_info");
            let mut kept = before.bytes().into_iter();
            prop_assert!(bytes.iter().all(|byte| kept.any(|other| other == *byte)));

            let mut document = before.clone();
            document.prepend(&["<app><name>ours</name></app>".into()]);
            let mut document = Document::parse(&document.bytes(), "app_info");
            prop_assert!(document.repairs.is_empty());
            prop_assert!(document.entries().iter().any(|app| app.value("name") == "ours"));
            document.remove(|app| app.value("name") == "ours");
            prop_assert_eq!(document.bytes(), before.bytes());
        }
    }
}
