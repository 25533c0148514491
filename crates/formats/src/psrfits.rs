//! Search-mode PSRFITS: its headers, and where in the file and in time each spectrum lies.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use pulsefold_support::text;

use super::fits::{Column, Header};
use super::sky;
use super::spectra::{Layout, Packing};

/// What the headers and the time stamps of a file say.
#[derive(Debug)]
pub struct Psrfits {
    pub source_name: Option<String>,
    pub telescope: Option<String>,
    /// J2000 right ascension and declination, in degrees.
    pub position: Option<(f64, f64)>,
    /// The time of the first spectrum: an MJD and seconds after it.
    pub start: Option<(f64, f64)>,
    /// The time between spectra, in seconds.
    pub tsamp: f64,
    /// The centre of each channel in MHz, in the file's order.
    pub freqs: Vec<f64>,
    pub layout: Layout,
    /// The value of POL_TYPE in upper case, such as `AABB` or `IQUV`.
    pub pol_type: String,
    pub table: Table,
    /// The stretches of rows that have no gap in time. Each has its first row, and the numbers of
    /// its spectra in a count that includes the lost ones.
    pub runs: Vec<(usize, Range<usize>)>,
    /// What was odd about the file, for the user to see.
    pub warnings: Vec<String>,
}

/// Where the parts of the SUBINT table lie. Each row holds a block of consecutive spectra.
#[derive(Clone, Debug)]
pub struct Table {
    /// The offset of the first row in the file.
    pub start: u64,
    /// The size of a row in bytes.
    pub row_bytes: u64,
    /// The number of spectra in a row (NSBLK).
    pub row_spectra: usize,
    /// The offset of the spectra within a row.
    pub data_offset: u64,
    /// The stored value that stands for zero (ZERO_OFF).
    zero_off: f64,
    weights: Option<Column>,
    scales: Option<Column>,
    offsets: Option<Column>,
}

/// How one row's stored samples become values: `raw * gain + bias`, for each channel of each
/// polarisation. Both are NaN for a channel whose weight is 0.
#[derive(Default)]
pub struct Calibration {
    pub gain: Vec<f32>,
    pub bias: Vec<f32>,
}

impl Table {
    /// The calibration of the first `npol` polarisations of `row`. `read` fills a buffer from an
    /// offset into the file.
    pub fn calibration(
        &self,
        row: usize,
        nchans: usize,
        npol: usize,
        read: impl Fn(u64, &mut [u8]) -> Result<()>,
    ) -> Result<Calibration> {
        let start = self.start + row as u64 * self.row_bytes;
        let values = |column: Option<Column>, count, absent| match column {
            Some(column) => column.read(count, |offset, out| read(start + offset, out)),
            None => Ok(vec![absent]),
        };
        let weights = values(self.weights, nchans, 1.0)?;
        let scales = values(self.scales, nchans * npol, 1.0)?;
        let offsets = values(self.offsets, nchans * npol, 0.0)?;
        // A column may have only one value for each channel, which then serves every polarisation.
        let cells = weights
            .iter()
            .cycle()
            .zip(scales.iter().cycle())
            .zip(offsets.iter().cycle());
        let (gain, bias) = cells
            .take(nchans * npol)
            .map(|((&weight, scale), offset)| {
                let weight = if weight == 0.0 { f64::NAN } else { weight };
                (
                    (scale * weight) as f32,
                    ((offset - self.zero_off * scale) * weight) as f32,
                )
            })
            .unzip();
        Ok(Calibration { gain, bias })
    }
}

fn read_at(file: &mut (impl Read + Seek), at: u64, out: &mut [u8]) -> Result<()> {
    file.seek(SeekFrom::Start(at))?;
    file.read_exact(out).context("the file is cut short")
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

/// Reads the headers of a file of `size` bytes. `signed`, if given, overrides what they say about
/// the sign of integer samples.
pub fn parse(file: &mut (impl Read + Seek), size: u64, signed: Option<bool>) -> Result<Psrfits> {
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
    let marked_signed = subint.get("SIGNINT", text::number)? == Some(1.0);
    let packing = match count("NBITS")? {
        bits @ (1 | 2 | 4) => Packing::Packed {
            bits,
            high_first: true,
            signed: signed.unwrap_or(marked_signed) && bits > 1,
        },
        8 if signed.unwrap_or(marked_signed) => Packing::I8,
        8 => Packing::U8,
        16 if signed == Some(false) => Packing::U16Big,
        16 => Packing::I16Big,
        32 => Packing::F32Big,
        other => bail!("NBITS is {other}, but must be 1, 2, 4, 8, 16 or 32"),
    };
    let layout = Layout::new(packing, count("NCHAN")?, count("NPOL")?)?;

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
    let (channels, cells) = (layout.nchans, layout.nchans * layout.nifs);
    let data = column("DATA").context("the SUBINT table has no DATA column")?;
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
    let promised = count("NAXIS2")?;
    let rows = promised.min((size.saturating_sub(table.start) / table.row_bytes) as usize);
    ensure!(
        rows > 0,
        "the SUBINT table has no whole row: the file is empty or cut short"
    );
    if rows < promised {
        warnings.push(format!(
            "the file is cut short: searching the {rows} whole rows of its {promised}"
        ));
    }
    let freqs =
        floats("DAT_FREQ", &[channels])?.context("the SUBINT table has no DAT_FREQ column")?;
    let freqs = freqs.read(channels, |offset, out| {
        read_at(file, table.start + offset, out)
    })?;
    let row_seconds = tsamp * table.row_spectra as f64;
    let (mut runs, first_centre) =
        find_runs(file, &table, rows, floats("OFFS_SUB", &[1])?, row_seconds)?;
    let stored = rows * table.row_spectra;
    // The last row is often padded. NSTOT counts the real spectra, if the writer set it sensibly.
    let unused = match subint.get("NSTOT", text::count)? {
        Some(valid) if valid > stored - table.row_spectra && valid < stored => stored - valid,
        _ => trailing_zeros(file, &table, rows - 1, layout)?,
    };
    if let Some((_, last)) = runs.last_mut().filter(|_| unused > 0) {
        last.end -= unused;
        warnings.push(format!(
            "the last {unused} spectra are padding, and are left out"
        ));
    }

    // A later file of an observation has the same STT_* start time as the first, and an offset.
    let lead_in = match first_centre {
        Some(centre) => centre - row_seconds / 2.0,
        None => subint.get("NSUBOFFS", text::number)?.unwrap_or(0.0) * row_seconds,
    };
    let time = |keyword| primary.get(keyword, text::number);
    let seconds = time("STT_SMJD")?.unwrap_or(0.0) + time("STT_OFFS")?.unwrap_or(0.0) + lead_in;
    let angle = |keyword| primary.text(keyword).and_then(sky::from_sexagesimal);
    Ok(Psrfits {
        source_name: primary.text("SRC_NAME").and_then(text::label),
        telescope: primary.text("TELESCOP").and_then(text::label),
        position: sky::position(angle("RA"), angle("DEC")),
        start: time("STT_IMJD")?.map(|day| (day, seconds)),
        tsamp,
        freqs,
        layout,
        pol_type: subint.text("POL_TYPE").unwrap_or_default().to_uppercase(),
        table,
        runs,
        warnings,
    })
}

type Runs = Vec<(usize, Range<usize>)>;

/// Places the rows in time by their OFFS_SUB, the time of each row's centre, and so finds the gaps
/// where rows were lost. Also returns the first row's OFFS_SUB, unless the writer left the column
/// at zero.
fn find_runs(
    file: &mut (impl Read + Seek),
    table: &Table,
    rows: usize,
    offs_sub: Option<Column>,
    row_seconds: f64,
) -> Result<(Runs, Option<f64>)> {
    let mut centre = |row: usize| -> Result<f64> {
        let Some(column) = offs_sub else {
            return Ok(0.0);
        };
        let start = table.start + row as u64 * table.row_bytes;
        Ok(column.read(1, |offset, out| read_at(file, start + offset, out))?[0])
    };
    let (first, last) = (centre(0)?, centre(rows - 1)?);
    ensure!(
        first.is_finite(),
        "OFFS_SUB is not a number in the first row"
    );
    let slot_of = |centre: f64| ((centre - first) / row_seconds).round();
    let in_use = Some(first).filter(|_| last != 0.0);
    if first == last || slot_of(last) == (rows - 1) as f64 {
        return Ok((vec![(0, 0..rows * table.row_spectra)], in_use));
    }
    let (mut runs, mut expected): (Runs, f64) = (Vec::new(), 0.0);
    for row in 0..rows {
        let slot = slot_of(centre(row)?);
        ensure!(
            slot >= expected && slot <= 4.0 * rows as f64,
            "OFFS_SUB runs backwards or leaps at row {}, so the rows cannot be placed in time; it, or TBIN, is wrong",
            row + 1
        );
        let start = slot as usize * table.row_spectra;
        match runs.last_mut() {
            Some((_, run)) if slot == expected => run.end += table.row_spectra,
            _ => runs.push((row, start..start + table.row_spectra)),
        }
        expected = slot + 1.0;
    }
    Ok((runs, in_use))
}

/// The number of spectra of nothing but zero bytes at the end of `row`.
fn trailing_zeros(
    file: &mut (impl Read + Seek),
    table: &Table,
    row: usize,
    layout: Layout,
) -> Result<usize> {
    let start = table.start + row as u64 * table.row_bytes + table.data_offset;
    let mut end = table.row_spectra * layout.bytes();
    let mut buffer = vec![0; 1 << 16];
    while end > 0 {
        let piece = &mut buffer[..end.min(1 << 16)];
        end -= piece.len();
        read_at(file, start + end as u64, piece)?;
        if let Some(last) = piece.iter().rposition(|&byte| byte != 0) {
            return Ok(table.row_spectra - 1 - (end + last) / layout.bytes());
        }
    }
    Ok(table.row_spectra)
}
