//! The layout of `workunit.xml`. The reader of each element stands next to its writer.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use pulsefold_support::text::{self, count, number};

use super::element::Element;
use super::xml_orbits::{read_bank, read_packing, write_bank, write_packing};
use super::xml_pulses::{read_pulses, write_pulses};
use super::xml_series::{hash, hex, read_list, read_series, write_list, write_series};
use crate::job::{
    Dereddening, DmStretch, FfaSearch, Filterbank, FindPeaks, Folding, Grid, Input, Job,
    Observation, SearchRange, Sifting, ZapBand,
};
use crate::science::Science;

const ROOT: &str = "pulsefold_workunit";
/// The version of this layout, which is independent of the science version.
const VERSION: usize = 1;

/// The text of the work unit with these parts. Its hash identifies the work unit, so no byte of it
/// may change.
pub fn write(job: &Job, trials: &Range<usize>, first_series: usize) -> String {
    let (grid, dereddening) = (job.accelerations, job.dereddening);
    let zap = |band: &ZapBand| {
        Element::new("zap")
            .with("low", band.low)
            .with("high", band.high)
    };
    let root = Element::new(ROOT)
        .with("version", VERSION)
        .with("science_version", job.science.number())
        .holding([
            Element::new("trials")
                .with("first_series", first_series)
                .with("start", trials.start)
                .with("end", trials.end)
                .with("max_peaks", job.max_peaks),
            write_observation(&job.observation),
            Element::new("accelerations")
                .with("first", grid.first)
                .with("step", grid.step)
                .with("count", grid.count),
            Element::new("dereddening")
                .with("rmed_width", dereddening.rmed_width)
                .with("rmed_minpts", dereddening.rmed_minpts),
        ])
        .holding(job.ranges.iter().map(write_range))
        .holding([write_sifting(&job.sifting)])
        .holding(job.zap.iter().map(zap));
    let root = match &job.input {
        Input::Series(all) => root.holding(all.iter().map(write_series)),
        Input::Filterbank(filterbank) => root.holding([write_filterbank(filterbank)]),
    };
    let root = (root.holding(job.packing.iter().map(write_packing)))
        .holding(job.orbits.iter().map(write_bank))
        .holding(job.pulses.iter().map(write_pulses));
    let mut xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_owned();
    root.write(0, &mut xml);
    xml
}

/// The job, the trials and the first series that `bytes` describe. The values are not checked.
pub fn read(bytes: &[u8]) -> Result<(Job, Range<usize>, usize)> {
    const CURE: &str = "use the release that the project names";
    let mut root =
        Element::parse(&text::decode(bytes), ROOT).context("not a pulsefold work unit")?;
    let version = root.count("version")?;
    ensure!(
        version == VERSION,
        "the work unit asks for version {version}, but this pulsefold has {VERSION}; {CURE}"
    );
    let wanted = root.need("science_version", small_count)?;
    let science = Science::numbered(wanted).with_context(|| {
        let known = Science::ALL.map(|science| science.to_string()).join(", ");
        format!("the work unit asks for science version {wanted}, but this pulsefold has {known}; {CURE}")
    })?;
    let (first_series, trials, max_peaks) = root.one("trials", |e| {
        Ok((
            e.count("first_series")?,
            e.count("start")?..e.count("end")?,
            e.count("max_peaks")?,
        ))
    })?;
    let series = root.each("series", read_series)?;
    let mut filterbanks = root.each("filterbank", read_filterbank)?;
    let pulses = optional(&mut root, "single_pulses", read_pulses)?;
    let input = match (series.len(), filterbanks.len()) {
        (count, 0) if count > 0 || pulses.is_some() => Input::Series(series),
        (0, 1) => Input::Filterbank(filterbanks.remove(0)),
        _ => bail!("expected either <series> elements or one <filterbank>"),
    };
    let job = Job {
        science,
        observation: root.one("observation", read_observation)?,
        input,
        accelerations: root.one("accelerations", |e| {
            Ok(Grid {
                first: e.number("first")?,
                step: e.number("step")?,
                count: e.count("count")?,
            })
        })?,
        dereddening: root.one("dereddening", |e| {
            Ok(Dereddening {
                rmed_width: e.number("rmed_width")?,
                rmed_minpts: e.count("rmed_minpts")?,
            })
        })?,
        zap: root.each("zap", |e| {
            Ok(ZapBand {
                low: e.number("low")?,
                high: e.number("high")?,
            })
        })?,
        ranges: root.each("range", read_range)?,
        max_peaks,
        sifting: root.one("sifting", read_sifting)?,
        orbits: optional(&mut root, "orbits", read_bank)?,
        packing: optional(&mut root, "packing", read_packing)?,
        pulses,
    };
    root.finish()?;
    Ok((job, trials, first_series))
}

/// Reads the child `name` of `parent`, if it has one.
fn optional<T>(
    parent: &mut Element,
    name: &str,
    read: fn(&mut Element) -> Result<T>,
) -> Result<Option<T>> {
    let mut all = parent.each(name, read)?;
    ensure!(all.len() <= 1, "expected one <{name}> at most");
    Ok(all.pop())
}

/// Reads a name, and refuses one that would be unsafe to show in a terminal or a table.
fn name(value: &str) -> Result<String> {
    ensure!(value.len() <= 1000, "the name is too long");
    ensure!(
        !value.contains(char::is_control),
        "the name holds a control character"
    );
    Ok(value.to_owned())
}

fn small_count(value: &str) -> Result<u32> {
    count(value)?.try_into().context("the number is too large")
}

fn write_observation(observation: &Observation) -> Element {
    let ((ra, dec), (fmin, fmax)) = (observation.position.unzip(), observation.band.unzip());
    Element::new("observation")
        .text("source_name", observation.source_name.as_deref())
        .text("telescope", observation.telescope.as_deref())
        .maybe("mjd", observation.mjd)
        .maybe("ra", ra)
        .maybe("dec", dec)
        .maybe("fmin", fmin)
        .maybe("fmax", fmax)
}

fn read_observation(e: &mut Element) -> Result<Observation> {
    let mut pair = |first, second| -> Result<_> {
        e.take(first, number)?
            .map(|value| Ok((value, e.number(second)?)))
            .transpose()
    };
    Ok(Observation {
        position: pair("ra", "dec")?,
        band: pair("fmin", "fmax")?,
        source_name: e.take("source_name", name)?,
        telescope: e.take("telescope", name)?,
        mjd: e.take("mjd", number)?,
    })
}

fn write_range(
    SearchRange {
        name,
        ffa,
        peaks,
        fold,
    }: &SearchRange,
) -> Element {
    Element::new("range").text("name", Some(name)).holding([
        Element::new("ffa_search")
            .with("period_min", ffa.period_min)
            .with("period_max", ffa.period_max)
            .with("bins_min", ffa.bins_min)
            .with("bins_max", ffa.bins_max)
            .with("wtsp", ffa.wtsp)
            .with("ducy_max", ffa.ducy_max),
        Element::new("find_peaks")
            .with("smin", peaks.smin)
            .with("segwidth", peaks.segwidth)
            .with("nstd", peaks.nstd)
            .with("minseg", peaks.minseg)
            .with("polydeg", peaks.polydeg)
            .with("clrad", peaks.clrad),
        Element::new("candidates")
            .with("bins", fold.bins)
            .maybe("subints", fold.subints),
    ])
}

fn read_range(range: &mut Element) -> Result<SearchRange> {
    Ok(SearchRange {
        name: range.need("name", name)?,
        ffa: range.one("ffa_search", |e| {
            Ok(FfaSearch {
                period_min: e.number("period_min")?,
                period_max: e.number("period_max")?,
                bins_min: e.count("bins_min")?,
                bins_max: e.count("bins_max")?,
                wtsp: e.number("wtsp")?,
                ducy_max: e.number("ducy_max")?,
            })
        })?,
        peaks: range.one("find_peaks", |e| {
            Ok(FindPeaks {
                smin: e.number("smin")?,
                segwidth: e.number("segwidth")?,
                nstd: e.number("nstd")?,
                minseg: e.count("minseg")?,
                polydeg: e.count("polydeg")?,
                clrad: e.number("clrad")?,
            })
        })?,
        fold: range.one("candidates", |e| {
            Ok(Folding {
                bins: e.count("bins")?,
                subints: e.take("subints", count)?,
            })
        })?,
    })
}

fn write_sifting(sifting: &Sifting) -> Element {
    Element::new("sifting")
        .with("radius", sifting.radius)
        .with("denom_max", sifting.denom_max)
        .with("phase_distance_max", sifting.phase_distance_max)
        .with("dm_distance_max", sifting.dm_distance_max)
        .with("snr_distance_max", sifting.snr_distance_max)
        .maybe("dm_min", sifting.dm_min)
        .maybe("snr_min", sifting.snr_min)
        .maybe("max_number", sifting.max_number)
        .with("remove_harmonics", sifting.remove_harmonics)
        .maybe("false_alarms", sifting.false_alarms)
        .maybe("fold", sifting.fold)
}

fn read_sifting(e: &mut Element) -> Result<Sifting> {
    Ok(Sifting {
        radius: e.number("radius")?,
        denom_max: e.need("denom_max", small_count)?,
        phase_distance_max: e.number("phase_distance_max")?,
        dm_distance_max: e.number("dm_distance_max")?,
        snr_distance_max: e.number("snr_distance_max")?,
        dm_min: e.take("dm_min", number)?,
        snr_min: e.take("snr_min", number)?,
        max_number: e.take("max_number", count)?,
        remove_harmonics: e.need("remove_harmonics", |value| Ok(value.trim().parse()?))?,
        false_alarms: e.take("false_alarms", number)?,
        fold: e.take("fold", count)?,
    })
}

fn write_filterbank(filterbank: &Filterbank) -> Element {
    let lists = [
        write_list("dms", &filterbank.dms),
        write_list("frequencies", &filterbank.freqs),
    ];
    let stretches = filterbank.stretches.iter().map(|stretch| {
        Element::new("stretch")
            .with("from", stretch.from)
            .with("len", stretch.len)
            .with("factor", stretch.factor)
    });
    Element::new("filterbank")
        .with("tsamp", filterbank.tsamp)
        .with("nsamples", filterbank.nsamples)
        .with("nbits", filterbank.nbits)
        .with("series_len", filterbank.series_len)
        .text("hash", hex(filterbank.hash))
        .text("cleaning", filterbank.cleaning.and_then(hex))
        .holding(lists.into_iter().chain(stretches))
}

fn read_filterbank(e: &mut Element) -> Result<Filterbank> {
    Ok(Filterbank {
        freqs: e.one("frequencies", read_list)?,
        tsamp: e.number("tsamp")?,
        nsamples: e.count("nsamples")?,
        nbits: e.need("nbits", small_count)?,
        hash: e.need("hash", hash)?,
        cleaning: e.take("cleaning", hash)?,
        dms: e.one("dms", read_list)?,
        series_len: e.count("series_len")?,
        stretches: e.each("stretch", |e| {
            Ok(DmStretch {
                from: e.number("from")?,
                len: e.count("len")?,
                factor: e.count("factor")?,
            })
        })?,
    })
}
