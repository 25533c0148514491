//! The small part of XML that a work unit uses: elements and their attributes.

use std::fmt::{Debug, Write};

use anyhow::{Context, Result, bail, ensure};
use pulsefold_support::text;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

/// The most elements in a document. It bounds the memory that a file of empty elements can take.
const MAX_ELEMENTS: usize = 1 << 19;

/// An element that is being built or read. Reading an attribute or a child removes it, so that
/// whatever is left at the end is unknown and can be refused.
#[derive(Debug)]
pub struct Element {
    name: String,
    /// The line on which a parsed element starts, for messages.
    line: usize,
    attributes: Vec<(String, String)>,
    children: Vec<Element>,
}

impl Element {
    /// An element with no attributes or children.
    pub fn new(name: &str) -> Element {
        Element {
            name: name.to_owned(),
            line: 0,
            attributes: Vec::new(),
            children: Vec::new(),
        }
    }

    /// Adds the attribute `key`, if there is a `value`.
    pub fn text(mut self, key: &str, value: Option<impl Into<String>>) -> Element {
        self.attributes
            .extend(value.map(|value| (key.to_owned(), value.into())));
        self
    }

    /// Adds a number or a truth value, if there is one. It is printed with `Debug`, which gives the
    /// shortest digits that read back as the same float.
    pub fn maybe(self, key: &str, value: Option<impl Debug>) -> Element {
        self.text(key, value.map(|value| format!("{value:?}")))
    }

    /// Adds a number or a truth value.
    pub fn with(self, key: &str, value: impl Debug) -> Element {
        self.maybe(key, Some(value))
    }

    /// Adds `children` after those that the element has.
    pub fn holding(mut self, children: impl IntoIterator<Item = Element>) -> Element {
        self.children.extend(children);
        self
    }

    /// Appends the element to `out`, indented by `depth`. Only ASCII is written, because it
    /// survives being saved in another encoding.
    pub fn write(&self, depth: usize, out: &mut String) {
        let indent = "  ".repeat(depth);
        let _ = write!(out, "{indent}<{}", self.name);
        for (key, value) in &self.attributes {
            let _ = write!(out, " {key}=\"");
            for letter in value.chars() {
                if (' '..='~').contains(&letter) && !"<>&\"'".contains(letter) {
                    out.push(letter);
                } else {
                    let _ = write!(out, "&#{};", u32::from(letter));
                }
            }
            out.push('"');
        }
        if self.children.is_empty() {
            return out.push_str("/>\n");
        }
        out.push_str(">\n");
        for child in &self.children {
            child.write(depth + 1, out);
        }
        let _ = writeln!(out, "{indent}</{}>", self.name);
    }

    /// Parses a document and returns its root element, which must be called `root`.
    pub fn parse(xml: &str, root: &str) -> Result<Element> {
        let mut reader = Reader::from_str(xml);
        let mut open = vec![Element::new("")];
        let (mut elements, mut line, mut counted) = (0, 1, 0);
        loop {
            let rest = &xml.as_bytes()[reader.buffer_position() as usize..];
            let start = (xml.len() - rest.trim_ascii_start().len()).max(counted);
            line += xml.as_bytes()[counted..start]
                .iter()
                .filter(|&&byte| byte == b'\n')
                .count();
            counted = start;
            let at_line = || format!("line {line}");
            let event = reader
                .read_event()
                .context("not well-formed XML")
                .with_context(at_line)?;
            let closes = matches!(event, Event::Empty(_) | Event::End(_));
            match event {
                Event::Start(tag) | Event::Empty(tag) => {
                    elements += 1;
                    ensure!(
                        elements <= MAX_ELEMENTS && open.len() < 8,
                        "too many elements"
                    );
                    let element = Element::from_tag(&tag).with_context(at_line)?;
                    open.push(Element { line, ..element });
                }
                Event::Text(words) => {
                    let words = text::plain(&words.xml10_content());
                    text::refuse_stray_bytes(words.trim()).with_context(at_line)?;
                    ensure!(words.trim().is_empty(), "unexpected text on line {line}");
                }
                Event::CData(_) | Event::GeneralRef(_) => bail!("unexpected text on line {line}"),
                Event::Eof => break,
                _ => {}
            }
            if closes {
                let child = open.pop().context("not well-formed XML")?;
                open.last_mut()
                    .context("not well-formed XML")?
                    .children
                    .push(child);
            }
        }
        ensure!(open.len() == 1, "the file is cut short");
        match <[Element; 1]>::try_from(open.remove(0).children) {
            Ok([element]) if element.name == root => Ok(element),
            _ => bail!("expected one <{root}> element"),
        }
    }

    fn from_tag(tag: &BytesStart) -> Result<Element> {
        let mut element = Element::new(tag.name().as_ref());
        text::refuse_stray_bytes(&element.name)?;
        for attribute in tag.attributes() {
            let attribute = attribute.context("not well-formed XML")?;
            ensure!(element.attributes.len() < 32, "too many attributes");
            let value = attribute.normalized_value(XmlVersion::Explicit1_0)?;
            let key: &str = attribute.key.as_ref();
            text::refuse_stray_bytes(key)?;
            element
                .attributes
                .push((key.to_owned(), value.into_owned()));
        }
        Ok(element)
    }

    /// Removes the attribute `key` and parses it with `read`, if it is there.
    pub fn take<T>(&mut self, key: &str, read: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let found = self.attributes.iter().position(|(name, _)| name == key);
        let value = found.map(|index| read(&self.attributes.remove(index).1));
        value.transpose().with_context(|| format!("`{key}`"))
    }

    /// Like [`Element::take`], but the attribute must be there.
    pub fn need<T>(&mut self, key: &str, read: impl Fn(&str) -> Result<T>) -> Result<T> {
        self.take(key, read)?
            .with_context(|| format!("`{key}` is missing"))
    }

    /// Takes an attribute that must be a finite number.
    pub fn number(&mut self, key: &str) -> Result<f64> {
        self.need(key, text::number)
    }

    /// Takes an attribute that must be a whole number.
    pub fn count(&mut self, key: &str) -> Result<usize> {
        self.need(key, text::count)
    }

    /// Removes each child called `name` and reads it with `read`, which must leave nothing of it.
    pub fn each<T>(
        &mut self,
        name: &str,
        read: impl Fn(&mut Element) -> Result<T>,
    ) -> Result<Vec<T>> {
        let named = self.children.extract_if(.., |child| child.name == name);
        let values = named.map(|mut child| {
            let line = child.line;
            let value = read(&mut child).and_then(|value| child.finish().map(|()| value));
            value.with_context(|| format!("in <{name}> on line {line}"))
        });
        values.collect()
    }

    /// Like [`Element::each`], but there must be exactly one such child.
    pub fn one<T>(&mut self, name: &str, read: impl Fn(&mut Element) -> Result<T>) -> Result<T> {
        let mut values = self.each(name, read)?;
        ensure!(
            values.len() == 1,
            "expected one <{name}>, but found {}",
            values.len()
        );
        Ok(values.remove(0))
    }

    /// Refuses whatever has not been read.
    pub fn finish(self) -> Result<()> {
        if let Some((key, _)) = self.attributes.first() {
            bail!("unknown attribute {}", text::quoted(key));
        }
        if let Some(child) = self.children.first() {
            bail!("unknown element {}", text::quoted(&child.name));
        }
        Ok(())
    }
}
