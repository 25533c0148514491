//! The element of `workunit.xml` that describes the search for single pulses.

use anyhow::{Result, bail};

use super::element::Element;
use super::xml_series::{hash, hex, read_list, read_series, write_list, write_series};
use crate::job::{Blank, PulseFilterbank, PulseInput, PulseSearch, Shape, Tier};

pub fn write_pulses(search: &PulseSearch) -> Element {
    let element = Element::new("single_pulses")
        .with("max_width", search.max_width)
        .with("smin", search.smin);
    match &search.input {
        PulseInput::Series(all) => element.holding(all.iter().map(write_series)),
        PulseInput::Filterbank(filterbank) => element.holding([write_filterbank(filterbank)]),
    }
}

pub fn read_pulses(e: &mut Element) -> Result<PulseSearch> {
    let series = e.each("series", read_series)?;
    let mut filterbanks = e.each("filterbank", read_filterbank)?;
    Ok(PulseSearch {
        max_width: e.number("max_width")?,
        smin: e.number("smin")?,
        input: match (series.len(), filterbanks.len()) {
            (1.., 0) => PulseInput::Series(series),
            (0, 1) => PulseInput::Filterbank(filterbanks.remove(0)),
            _ => bail!("expected either <series> elements or one <filterbank>"),
        },
    })
}

fn write_filterbank(filterbank: &PulseFilterbank) -> Element {
    let tier = |tier: &Tier| {
        write_list("tier", &tier.dms)
            .with("factor", tier.factor)
            .with("narrowest", tier.widths.start())
            .with("widest", tier.widths.end())
            .with("group", tier.group)
    };
    let blank = |blank: &Blank| {
        Element::new("blank")
            .with("start", blank.samples.start)
            .with("end", blank.samples.end)
            .with("snr", blank.snr)
    };
    Element::new("filterbank")
        .with("tsamp", filterbank.shape.tsamp)
        .with("nsamples", filterbank.shape.nsamples)
        .with("spectra", filterbank.spectra)
        .with("top", filterbank.top)
        .with("channel_width", filterbank.channel_width)
        .text("hash", hex(filterbank.hash))
        .holding([write_list("frequencies", &filterbank.freqs)])
        .holding(filterbank.tiers.iter().map(tier))
        .holding(filterbank.blanks.iter().map(blank))
}

fn read_filterbank(e: &mut Element) -> Result<PulseFilterbank> {
    Ok(PulseFilterbank {
        freqs: e.one("frequencies", read_list)?,
        top: e.number("top")?,
        channel_width: e.number("channel_width")?,
        shape: Shape {
            nsamples: e.count("nsamples")?,
            tsamp: e.number("tsamp")?,
        },
        spectra: e.count("spectra")?,
        hash: e.need("hash", hash)?,
        tiers: e.each("tier", |e| {
            Ok(Tier {
                factor: e.count("factor")?,
                widths: e.count("narrowest")?..=e.count("widest")?,
                group: e.count("group")?,
                dms: read_list(e)?,
            })
        })?,
        blanks: e.each("blank", |e| {
            Ok(Blank {
                samples: e.count("start")?..e.count("end")?,
                snr: e.number("snr")?,
            })
        })?,
    })
}
