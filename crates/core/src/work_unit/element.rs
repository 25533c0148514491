//! The little of XML that a work unit uses: elements and their attributes.

use std::fmt::{Debug, Write};

use anyhow::{Context, Result, bail, ensure};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use pulsefold_support::text;

/// Bounds the memory that a file of empty elements can take.
const MAX_ELEMENTS: usize = 1 << 19;

/// Reading takes parts out of an element, so that whatever is left over can be refused.
#[derive(Debug)]
pub struct Element {
    name: String,
    attributes: Vec<(String, String)>,
    children: Vec<Element>,
}

impl Element {
    pub fn new(name: &str) -> Element {
        Element {
            name: name.to_owned(),
            attributes: Vec::new(),
            children: Vec::new(),
        }
    }

    pub fn text(mut self, key: &str, value: Option<impl Into<String>>) -> Element {
        self.attributes
            .extend(value.map(|value| (key.to_owned(), value.into())));
        self
    }

    /// `Debug` prints the shortest digits that read back as the same float.
    pub fn maybe(self, key: &str, value: Option<impl Debug>) -> Element {
        self.text(key, value.map(|value| format!("{value:?}")))
    }

    pub fn with(self, key: &str, value: impl Debug) -> Element {
        self.maybe(key, Some(value))
    }

    pub fn holding(mut self, children: impl IntoIterator<Item = Element>) -> Element {
        self.children.extend(children);
        self
    }

    /// Appends the element in ASCII, which survives any change of encoding.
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

    /// The root of a document, which must be called `root`.
    pub fn parse(xml: &str, root: &str) -> Result<Element> {
        let mut reader = Reader::from_str(xml);
        let mut open = vec![Element::new("")];
        let mut elements = 0;
        loop {
            let event = reader.read_event().context("not well-formed XML")?;
            let closes = matches!(event, Event::Empty(_) | Event::End(_));
            match event {
                Event::Start(tag) | Event::Empty(tag) => {
                    elements += 1;
                    ensure!(
                        elements <= MAX_ELEMENTS && open.len() < 8,
                        "too many elements"
                    );
                    open.push(Element::from_tag(&tag)?);
                }
                Event::Text(words) if text::plain(&words.xml10_content()).trim().is_empty() => {}
                Event::Text(_) | Event::CData(_) | Event::GeneralRef(_) => {
                    bail!("unexpected text before byte {}", reader.buffer_position());
                }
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
        for attribute in tag.attributes() {
            let attribute = attribute.context("not well-formed XML")?;
            ensure!(element.attributes.len() < 32, "too many attributes");
            let value = attribute.normalized_value(XmlVersion::Explicit1_0)?;
            let key: &str = attribute.key.as_ref();
            element
                .attributes
                .push((key.to_owned(), value.into_owned()));
        }
        Ok(element)
    }

    pub fn take<T>(&mut self, key: &str, read: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let found = self.attributes.iter().position(|(name, _)| name == key);
        let value = found.map(|index| read(&self.attributes.remove(index).1));
        value.transpose().with_context(|| format!("`{key}`"))
    }

    pub fn need<T>(&mut self, key: &str, read: impl Fn(&str) -> Result<T>) -> Result<T> {
        self.take(key, read)?
            .with_context(|| format!("`{key}` is missing"))
    }

    pub fn number(&mut self, key: &str) -> Result<f64> {
        self.need(key, text::number)
    }

    pub fn count(&mut self, key: &str) -> Result<usize> {
        self.need(key, text::count)
    }

    /// Reads each child called `name`, wholly.
    pub fn each<T>(
        &mut self,
        name: &str,
        read: impl Fn(&mut Element) -> Result<T>,
    ) -> Result<Vec<T>> {
        let named = self.children.extract_if(.., |child| child.name == name);
        let values = named.map(|mut child| {
            let value = read(&mut child)?;
            child.finish()?;
            Ok(value)
        });
        values
            .collect::<Result<_>>()
            .with_context(|| format!("in <{name}>"))
    }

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
