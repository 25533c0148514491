//! The parts of `workunit.xml` that a search over orbits has: its bank, and its packed series.

use std::fmt::Write;

use anyhow::{Result, ensure};

use super::element::Element;
use super::xml_series::{hash, hex, read_list};
use crate::job::{Bank, Orbit, Packing};

pub fn write_bank(bank: &Bank) -> Element {
    let mut values = String::new();
    for Orbit {
        period,
        radius,
        phase,
    } in &bank.held
    {
        let _ = write!(values, " {period} {radius} {phase}");
    }
    Element::new("orbits")
        .with("count", bank.count)
        .with("first", bank.first)
        .text("values", Some(values.trim_start()))
}

pub fn read_bank(e: &mut Element) -> Result<Bank> {
    let values = read_list(e)?;
    let (orbits, rest) = values.as_chunks();
    ensure!(rest.is_empty(), "each orbit takes three values");
    let orbit = |&[period, radius, phase]: &[f64; 3]| Orbit {
        period,
        radius,
        phase,
    };
    Ok(Bank {
        count: e.count("count")?,
        first: e.count("first")?,
        held: orbits.iter().map(orbit).collect(),
    })
}

pub fn write_packing(packing: &Packing) -> Element {
    let hashes: Vec<String> = packing.hashes.iter().copied().filter_map(hex).collect();
    Element::new("packing")
        .with("bits", packing.bits)
        .text("hashes", Some(hashes.join(" ")))
}

pub fn read_packing(e: &mut Element) -> Result<Packing> {
    Ok(Packing {
        bits: Packing::check_bits(e.count("bits")?)?,
        hashes: e.need("hashes", |all| all.split_whitespace().map(hash).collect())?,
    })
}
