//! The parts of `workunit.xml` that both searches have: time series, hashes and lists of numbers.

use anyhow::{Context, Result};
use pulsefold_support::text::number;

use super::element::Element;
use crate::job::{Encoding, Hash, Part, Series, Shape};

const ENCODINGS: [(Encoding, &str); 5] = [
    (Encoding::U8, "u8"),
    (Encoding::I8, "i8"),
    (Encoding::U16, "u16"),
    (Encoding::I16, "i16"),
    (Encoding::F32, "f32"),
];

pub fn hex(hash: Hash) -> Option<String> {
    Some(blake3::Hash::from(hash).to_string())
}

pub fn hash(value: &str) -> Result<Hash> {
    Ok(blake3::Hash::from_hex(value.trim())?.into())
}

pub fn write_series(series: &Series) -> Element {
    let encoding = ENCODINGS
        .iter()
        .find(|(encoding, _)| *encoding == series.encoding);
    let padding = series.padding.iter().map(|gap| {
        Element::new("padding")
            .with("start", gap.start)
            .with("end", gap.end)
    });
    let parts = series.parts.iter().map(|part| {
        Element::new("part")
            .with("start", part.start)
            .with("level", f64::from(part.level))
            .with("gain", f64::from(part.gain))
    });
    Element::new("series")
        .maybe("dm", series.dm)
        .with("nsamples", series.shape.nsamples)
        .with("tsamp", series.shape.tsamp)
        .text("encoding", encoding.map(|&(_, name)| name))
        .with("low", f64::from(series.levels.0))
        .with("high", f64::from(series.levels.1))
        .text("hash", hex(series.hash))
        .holding(padding.chain(parts))
}

pub fn read_series(e: &mut Element) -> Result<Series> {
    Ok(Series {
        dm: e.take("dm", number)?,
        shape: Shape {
            nsamples: e.count("nsamples")?,
            tsamp: e.number("tsamp")?,
        },
        encoding: e.need("encoding", |value| {
            let found = ENCODINGS.iter().find(|(_, name)| *name == value);
            Ok(found.context("expected u8, i8, u16, i16 or f32")?.0)
        })?,
        hash: e.need("hash", hash)?,
        levels: (e.number("low")? as f32, e.number("high")? as f32),
        padding: e.each("padding", |e| Ok(e.count("start")?..e.count("end")?))?,
        parts: e.each("part", |e| {
            Ok(Part {
                start: e.count("start")?,
                level: e.number("level")? as f32,
                gain: e.number("gain")? as f32,
            })
        })?,
    })
}

pub fn write_list(name: &str, values: &[f64]) -> Element {
    let words: Vec<String> = values.iter().map(|value| format!("{value:?}")).collect();
    Element::new(name).text("values", Some(words.join(" ")))
}

pub fn read_list(e: &mut Element) -> Result<Vec<f64>> {
    e.need("values", |all| all.split_whitespace().map(number).collect())
}
