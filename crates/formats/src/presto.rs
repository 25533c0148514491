//! PRESTO's `.inf` file, which describes the bare samples in a `.dat`.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use pulsefold_support::text;

use super::sky;

/// The parts of an `.inf` that a search uses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inf {
    pub source_name: Option<String>,
    pub telescope: Option<String>,
    /// J2000 right ascension and declination, in degrees.
    pub position: Option<(f64, f64)>,
    /// The MJD of the first sample.
    pub mjd: Option<f64>,
    /// Whether the times are those at the Solar System's barycentre, if the file says.
    pub is_barycentric: Option<bool>,
    /// The number of samples in the `.dat`, padding included.
    pub nsamples: usize,
    /// The time between samples, in seconds.
    pub tsamp: f64,
    /// The stretches of real samples, in order; the rest is padding.
    pub real: Vec<Range<usize>>,
    /// The DM at which the series was dedispersed. Only radio data have one.
    pub dm: Option<f64>,
    /// The edges of the band in MHz.
    pub band: Option<(f64, f64)>,
    /// What was odd about the file, for the user to see.
    pub warnings: Vec<String>,
}

/// The `label = value` lines that come before the free notes. Each has its line number, its label
/// in lower case, and its value.
struct Lines<'a>(Vec<(usize, String, &'a str)>);

impl<'a> Lines<'a> {
    fn new(text: &'a str) -> Lines<'a> {
        let mut lines = Vec::new();
        for (index, line) in text.lines().enumerate() {
            // A label may hold `=` inside brackets, and a value may hold it anywhere.
            let mut bracketed = false;
            let sign = line.find(|letter| {
                bracketed = letter == '(' || (bracketed && letter != ')');
                letter == '=' && !bracketed
            });
            // No label has a letter outside ASCII, so a stray byte in one is a no-break space.
            let label = line[..sign.unwrap_or(line.len())].replace(text::STRAY, " ");
            let words: Vec<&str> = label.split_whitespace().collect();
            let label = words.join(" ").to_lowercase();
            if label.starts_with("any additional notes") {
                break;
            }
            if let Some(sign) = sign {
                lines.push((index + 1, label, line[sign + 1..].trim()));
            }
        }
        Lines(lines)
    }

    /// The number and the value of each line whose label begins with `start`.
    fn all(&self, start: &str) -> impl Iterator<Item = (usize, &'a str)> {
        let matching = self
            .0
            .iter()
            .filter(move |(_, label, _)| label.starts_with(start));
        matching.map(|&(number, _, value)| (number, value))
    }

    /// The value on the line whose label begins with `start`, unless it is blank.
    fn get<T>(&self, start: &str, read: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let mut lines = self.all(start);
        let Some((number, value)) = lines.next() else {
            return Ok(None);
        };
        if let Some((again, _)) = lines.find(|&(_, other)| other != value) {
            anyhow::bail!("lines {number} and {again} give different values for \"{start}\"");
        }
        let value = (!value.is_empty()).then(|| read(value)).transpose();
        value.with_context(|| format!("line {number} ({start})"))
    }

    /// Like [`Lines::get`], but the value must be there.
    fn need<T>(&self, start: &str, read: impl Fn(&str) -> Result<T>) -> Result<T> {
        self.get(start, read)?.with_context(|| {
            format!("no line gives the \"{start}\": the file is cut short, or is not a PRESTO .inf")
        })
    }
}

/// Reads a 1 or a 0. It has no sign, so a stray byte beside it is a no-break space.
fn flag(value: &str) -> Result<bool> {
    Ok(text::number(value.replace(text::STRAY, " ").trim())? != 0.0)
}

/// Reads the [`text::plain`] text of an `.inf`.
pub fn parse(inf: &str) -> Result<Inf> {
    ensure!(!inf.trim().is_empty(), "the file is empty");
    let lines = Lines::new(inf);
    let name = |start| {
        lines
            .get(start, |value| Ok(text::label(value)))
            .map(Option::flatten)
    };
    // A position that makes no sense counts as absent, but not one that may have lost its sign.
    let mut warnings = Vec::new();
    let mut angle = |start, read: fn(&str) -> Result<f64>| -> Result<Option<f64>> {
        lines.get(start, text::refuse_stray_bytes)?;
        let warn = |error| warnings.push(format!("in the .inf: {error:#}"));
        Ok(lines.get(start, read).map_err(warn).ok().flatten())
    };
    let number = |start| lines.get(start, text::number);

    let nsamples = lines.need("number of bins in the time series", text::count)?;
    let tsamp = lines.need("width of each time series bin", text::number)?;
    let real = match lines.need("any breaks in the data", text::count)? {
        0 => std::iter::once(0..nsamples).collect(),
        _ => real_stretches(&lines, nsamples)?,
    };
    // Every version of the format ends with this line. A file without it was cut short, perhaps in
    // the middle of a number that would otherwise be accepted.
    ensure!(
        lines.all("data analy").next().is_some(),
        "the file ends before its \"Data analyzed by\" line: it is cut short"
    );
    let low_edge = number("central freq of low channel")?
        .zip(number("channel bandwidth")?)
        .map(|(centre, width)| centre - width.abs() / 2.0);
    let band = low_edge
        .zip(number("total bandwidth")?)
        .map(|(low, width)| (low, low + width.abs()));
    Ok(Inf {
        source_name: name("object being observed")?,
        telescope: name("telescope used")?,
        position: sky::position(
            angle("j2000 right ascension", sky::hours)?,
            angle("j2000 declination", sky::degrees)?,
        ),
        mjd: number("epoch of observation")?,
        is_barycentric: lines.get("barycent", flag).ok().flatten(),
        nsamples,
        tsamp,
        real,
        dm: number("dispersion measure")?,
        band: band.filter(|&(low, high)| low > 0.0 && high > low && high.is_finite()),
        warnings,
    })
}

/// Reads the on/off pairs, each of which gives the first and the last sample of some real data.
fn real_stretches(lines: &Lines, nsamples: usize) -> Result<Vec<Range<usize>>> {
    let mut real: Vec<Range<usize>> = Vec::new();
    for (number, pair) in lines.all("on/off bin pair") {
        let stretch = (|| {
            let (first, last) = pair.split_once(',').context("expected `first , last`")?;
            let (first, last) = (text::count(first)?, text::count(last)?);
            ensure!(
                first <= last && last <= nsamples && real.last().is_none_or(|r| r.end <= first + 1),
                "samples {first} to {last} are out of order, or outside the {nsamples} of the series"
            );
            Ok(first..nsamples.min(last + 1))
        })()
        .with_context(|| format!("line {number} (on/off bin pair)"))?;
        // PRESTO marks the end of a padded tail with a pair that holds only the last sample.
        if stretch.start + 1 < nsamples {
            real.push(stretch);
        }
    }
    ensure!(
        !real.is_empty(),
        "the data are said to have breaks, but no on/off pair holds real samples"
    );
    Ok(real)
}

/// The `.inf` of a radio series without breaks, to be written.
pub struct NewInf<'a> {
    /// The name of the files, without the extension.
    pub stem: &'a str,
    pub telescope: &'a str,
    pub instrument: &'a str,
    pub source: &'a str,
    /// J2000 right ascension and declination, in degrees.
    pub position: (f64, f64),
    pub mjd: f64,
    pub is_barycentric: bool,
    pub nsamples: usize,
    pub tsamp: f64,
    pub dm: f64,
    /// The edges of the band in MHz.
    pub band: (f64, f64),
    pub nchans: usize,
    pub note: &'a str,
}

impl NewInf<'_> {
    /// The text of the file.
    pub fn text(&self) -> String {
        let (low, high) = self.band;
        let width = (high - low) / self.nchans as f64;
        let (ra, dec) = sky::sexagesimal(self.position);
        let lines: [(&str, &dyn std::fmt::Display); 20] = [
            ("Data file name without suffix", &self.stem),
            ("Telescope used", &self.telescope),
            ("Instrument used", &self.instrument),
            ("Object being observed", &self.source),
            ("J2000 Right Ascension (hh:mm:ss.ssss)", &ra),
            (
                "J2000 Declination     (dd:mm:ss.ssss)",
                &dec.trim_start_matches('+'),
            ),
            ("Data observed by", &"Unknown"),
            ("Epoch of observation (MJD)", &format!("{:.15}", self.mjd)),
            (
                "Barycentered?           (1 yes, 0 no)",
                &u8::from(self.is_barycentric),
            ),
            ("Number of bins in the time series", &self.nsamples),
            ("Width of each time series bin (sec)", &self.tsamp),
            ("Any breaks in the data? (1 yes, 0 no)", &0),
            ("Type of observation (EM band)", &"Radio"),
            ("Beam diameter (arcsec)", &900),
            ("Dispersion measure (cm-3 pc)", &self.dm),
            ("Central freq of low channel (MHz)", &(low + width / 2.0)),
            ("Total bandwidth (MHz)", &(high - low)),
            ("Number of channels", &self.nchans),
            ("Channel bandwidth (MHz)", &width),
            ("Data analyzed by", &"pulsefold"),
        ];
        let body = lines.map(|(label, value)| format!(" {label:39}=  {value}\n"));
        format!(
            "{} Any additional notes:\n    {}\n",
            body.concat(),
            self.note
        )
    }
}

/// Writes the `.inf` of a simulated series. `band` has its edges in MHz.
pub fn simulated_inf(
    name: &str,
    nsamples: usize,
    tsamp: f64,
    dm: f64,
    band: (f64, f64),
    nchans: usize,
) -> String {
    let inf = NewInf {
        stem: "simulated",
        telescope: "Unknown",
        instrument: "Simulation",
        source: name,
        position: (0.0, 0.0),
        mjd: 60_000.0,
        is_barycentric: true,
        nsamples,
        tsamp,
        dm,
        band,
        nchans,
        note: "Simulated by pulsefold.",
    };
    inf.text()
}
