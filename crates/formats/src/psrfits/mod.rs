//! Search-mode PSRFITS: its headers, and where in the file and in time each spectrum lies.

mod rows;
mod table;
mod times;

use std::io::{Read, Seek};

use anyhow::{Context, Result, bail, ensure};
use pulsefold_support::text;

use crate::fits::Header;
use crate::sky;
use crate::spectra::{Layout, Packing, Run, Start};
use rows::Rows;
pub use table::{Calibration, Table};

/// What the headers and the time stamps of a file say.
#[derive(Debug)]
pub struct Psrfits {
    pub source_name: Option<String>,
    pub telescope: Option<String>,
    /// J2000 right ascension and declination, in degrees.
    pub position: Option<(f64, f64)>,
    /// The MJD of the first spectrum.
    pub mjd: Option<f64>,
    /// The beam's number in a receiver of several (IBEAM).
    pub beam: Option<u32>,
    pub start: Start,
    /// The DM that was removed within each channel (CHAN_DM), or 0.
    pub chan_dm: f64,
    /// The time between spectra, in seconds.
    pub tsamp: f64,
    /// The centre of each channel in MHz, in the file's order.
    pub freqs: Vec<f64>,
    pub layout: Layout,
    /// Whether the samples are wider than the bytes that their column claims to hold. FITS then
    /// sets no byte order.
    pub is_column_of_bytes: bool,
    /// The value of POL_TYPE in upper case, such as `AABB` or `IQUV`.
    pub pol_type: String,
    pub table: Table,
    /// The number of whole rows in the file.
    pub rows: usize,
    /// The stretches of spectra that have no gap in time. There is at least one.
    pub runs: Vec<Run>,
    /// What was odd about the file, for the user to see.
    pub warnings: Vec<String>,
}

/// Steps over the extensions of a file of `size` bytes until it finds the SUBINT table's header.
fn find_subint(file: &mut (impl Read + Seek), size: u64, primary: &Header) -> Result<Header> {
    let mut at = primary.next_hdu()?;
    while at < size {
        let header = Header::read(file, at)?;
        if header.text("EXTNAME") == Some("SUBINT") {
            return Ok(header);
        }
        at = header.next_hdu()?;
    }
    bail!("there is no SUBINT table: the file is cut short, or is FITS but not PSRFITS")
}

/// How the samples are stored in a DATA column whose TFORM has this `letter`.
fn packing(primary: &Header, subint: &Header, letter: char) -> Result<Packing> {
    let says = |keyword, word: &str| {
        (primary.text(keyword)).is_some_and(|found| found.eq_ignore_ascii_case(word))
    };
    let bits = subint.need("NBITS", text::count)?;
    let signed = bits == 16 || subint.get("SIGNINT", text::number)? == Some(1.0);
    let big_endian = match bits {
        1 => !(says("TELESCOP", "Parkes") && says("BACKEND", "FB_1BIT")),
        16 => letter != 'B',
        32 if letter == 'J' => return Ok(Packing::I32Big),
        _ => true,
    };
    Packing::new(bits, signed, big_endian)
        .with_context(|| format!("NBITS is {bits}, but must be 1, 2, 4, 8, 16 or 32"))
}

/// The J2000 position in the primary header. One that cannot be read counts as absent.
fn position(primary: &Header, warnings: &mut Vec<String>) -> Option<(f64, f64)> {
    let mut angle = |keyword, read: fn(&str) -> Result<f64>| {
        let warn = |error| warnings.push(format!("the keyword {keyword}: {error}"));
        read(primary.text(keyword)?).map_err(warn).ok()
    };
    sky::position(angle("RA", sky::hours), angle("DEC", sky::degrees))
}

/// Reads the headers of a file of `size` bytes, and the times of its rows.
pub fn parse(file: &mut (impl Read + Seek), size: u64) -> Result<Psrfits> {
    let primary = Header::read(file, 0)?;
    if let Some(mode) = primary
        .text("OBS_MODE")
        .filter(|mode| !["SEARCH", "SRCH"].contains(mode))
    {
        bail!(
            "OBS_MODE is {}, which is folded data; only SEARCH mode can be searched",
            text::quoted(mode)
        );
    }
    let subint = find_subint(file, size, &primary)?;
    let count = |keyword| subint.need(keyword, text::count);
    let tsamp = subint.need("TBIN", text::number)?;
    ensure!(
        tsamp > 0.0,
        "the sample time TBIN is {tsamp:?}, but must be above 0"
    );
    let columns = subint.columns()?;
    let column = |name: &str| {
        columns
            .iter()
            .find(|(found, _)| found == name)
            .map(|&(_, column)| column)
    };
    let floats = |name: &str, counts: &[usize]| {
        let Some(column) = column(name) else {
            return Ok(None);
        };
        let fits = counts
            .iter()
            .any(|&count| column.floats() == Some(count as u64));
        ensure!(
            fits,
            "the column {name} must hold {} floats in each row",
            counts[0]
        );
        Ok(Some(column))
    };
    let data = column("DATA").context("the SUBINT table has no DATA column")?;
    let packing = packing(&primary, &subint, data.letter)?;
    let layout = Layout::new(packing, count("NCHAN")?, count("NPOL")?)?;
    let (channels, cells) = (layout.nchans, layout.nchans * layout.nifs);
    let table = Table {
        start: subint.data_start,
        row_bytes: count("NAXIS1")? as u64,
        row_spectra: count("NSBLK")?,
        data_offset: data.offset,
        zero_off: subint.get("ZERO_OFF", text::number)?.unwrap_or(0.0).abs(),
        weights: floats("DAT_WTS", &[channels, cells])?,
        scales: floats("DAT_SCL", &[cells, channels])?,
        offsets: floats("DAT_OFFS", &[cells, channels])?,
    };
    ensure!(
        table.row_spectra > 0
            && (table.row_spectra as u64).checked_mul(layout.bytes() as u64) == Some(data.length),
        "NSBLK, NCHAN, NPOL and NBITS disagree with the {} bytes of the DATA column",
        data.length
    );

    let mut warnings = Vec::new();
    let mut reader = Rows {
        file,
        size,
        table: &table,
    };
    let freqs =
        floats("DAT_FREQ", &[channels])?.context("the SUBINT table has no DAT_FREQ column")?;
    let promised = subint.get("NAXIS2", text::count)?.unwrap_or(0);
    let rows = reader.count(promised, freqs, &mut warnings)?;
    let freqs = reader.values(freqs, 0, channels)?;

    let (stored, row_seconds) = (rows * table.row_spectra, tsamp * table.row_spectra as f64);
    let optional = |name| column(name).filter(|column| column.floats() == Some(1));
    let clocks = [
        floats("OFFS_SUB", &[1])?,
        optional("INDEXVAL"),
        optional("TSUBINT"),
    ];
    let stamps = reader.stamps(rows, row_seconds, clocks)?;
    let mut runs = vec![Run::whole(stored)];
    if let Some(stamps) = &stamps {
        let placed = times::place(stamps, table.row_spectra, tsamp)?;
        runs = placed.runs;
        if placed.repeated > 0 {
            warnings.push(format!(
                "OFFS_SUB makes rows overlap in time, so {} of the {stored} spectra are left out",
                placed.repeated
            ));
        }
    }
    // The last row is often padded. NSTOT counts the real spectra, if the writer set it sensibly.
    let unused = match subint.get("NSTOT", text::count)? {
        Some(valid) if valid > stored - table.row_spectra && valid < stored => stored - valid,
        _ => reader.trailing_zeros(rows - 1, layout.bytes())?,
    };
    if let Some(last) = runs.last_mut().filter(|_| unused > 0) {
        let real = (stored - unused).saturating_sub(last.first);
        last.spectra.end = last.spectra.end.min(last.spectra.start + real);
        warnings.push(format!(
            "the last {unused} spectra are padding, and are left out"
        ));
    }

    // A later file of an observation has the same STT_* start time as the first, and an offset.
    let earlier = subint.get("NSUBOFFS", text::number);
    let (lead_in, uncounted) = match stamps.and_then(|stamps| stamps.centres[0]) {
        Some(centre) => {
            let earlier = earlier.ok().flatten().unwrap_or(0.0) * row_seconds;
            let has_restarted = earlier > centre + row_seconds / 4.0;
            let uncounted = if has_restarted { earlier } else { 0.0 };
            (centre - row_seconds / 2.0, uncounted)
        }
        None => (earlier?.unwrap_or(0.0) * row_seconds, 0.0),
    };
    let time = |keyword| primary.get(keyword, text::number);
    let day = time("STT_IMJD")?;
    let seconds = time("STT_SMJD")?.unwrap_or(0.0) + time("STT_OFFS")?.unwrap_or(0.0);
    let chan_dm = primary.get("CHAN_DM", text::number);
    let chan_dm = chan_dm.map_err(|error| warnings.push(format!("{error:#}, so it is ignored")));
    Ok(Psrfits {
        source_name: primary.text("SRC_NAME").and_then(text::label),
        telescope: primary.text("TELESCOP").and_then(text::label),
        position: position(&primary, &mut warnings),
        mjd: (day.map(|day| day + (seconds + lead_in) / 86400.0)).filter(|mjd| mjd.is_finite()),
        beam: primary.text("IBEAM").and_then(|beam| beam.parse().ok()),
        start: Start {
            day: day.unwrap_or(0.0),
            seconds,
            lead_in,
            uncounted,
        },
        chan_dm: chan_dm.ok().flatten().unwrap_or(0.0),
        tsamp,
        freqs,
        layout,
        is_column_of_bytes: data.letter == 'B' && packing.bits() > 8,
        pol_type: subint.text("POL_TYPE").unwrap_or_default().to_uppercase(),
        table,
        rows,
        runs,
        warnings,
    })
}
