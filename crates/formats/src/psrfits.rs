//! Search-mode PSRFITS.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use super::fits::{Column, Header};
use super::sky;
use super::spectra::{Layout, Packing};
use pulsefold_core::job::{Observation, check_tsamp};
use pulsefold_support::text;

/// The headers of a file, and where its spectra lie in time.
#[derive(Debug)]
pub struct Psrfits {
    /// Without the date and the band.
    pub observation: Observation,
    /// The time of the first spectrum: an MJD and seconds after it.
    pub start: Option<(f64, f64)>,
    pub tsamp: f64,
    pub freqs: Vec<f64>,
    pub layout: Layout,
    pub pol_type: String,
    pub table: Table,
    /// Each run of rows without a break: its first row, and its spectra as counted in time.
    pub runs: Vec<(usize, Range<usize>)>,
    pub warnings: Vec<String>,
}

/// The SUBINT table.
#[derive(Clone, Debug)]
pub struct Table {
    /// The byte at which it starts.
    pub start: u64,
    pub row_bytes: u64,
    pub row_spectra: usize,
    /// Bytes into a row.
    pub data_offset: u64,
    zero_off: f64,
    weights: Option<Column>,
    scales: Option<Column>,
    offsets: Option<Column>,
}

/// One row's map from stored samples to values: `raw * gain + bias`, NaN where the weight is 0.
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
        // A column with one value for each channel serves every polarisation.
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

fn find_subint(file: &mut (impl Read + Seek), size: u64, primary: &Header) -> Result<Header> {
    let mut at = primary.next_unit()?;
    while at < size {
        let header = Header::read(file, at)?;
        if header.text("EXTNAME") == Some("SUBINT") {
            return Ok(header);
        }
        at = header.next_unit()?;
    }
    bail!("there is no SUBINT table: the file is cut short, or is FITS but not PSRFITS")
}

/// Reads the headers of a file of `size` bytes. `signed` overrides its word on integer samples.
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
    check_tsamp(tsamp)?;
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

    let lead_in = match first_centre {
        Some(centre) => centre - row_seconds / 2.0,
        None => subint.get("NSUBOFFS", text::number)?.unwrap_or(0.0) * row_seconds,
    };
    let time = |keyword| primary.get(keyword, text::number);
    let seconds = time("STT_SMJD")?.unwrap_or(0.0) + time("STT_OFFS")?.unwrap_or(0.0) + lead_in;
    let angle = |keyword| primary.text(keyword).and_then(sky::from_sexagesimal);
    Ok(Psrfits {
        observation: Observation {
            source_name: primary.text("SRC_NAME").and_then(text::label),
            telescope: primary.text("TELESCOP").and_then(text::label),
            position: sky::position(angle("RA"), angle("DEC")),
            ..Observation::default()
        },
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

/// Places the rows in time by OFFS_SUB. Also returns the first row's, if the column is in use.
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
            "OFFS_SUB runs backwards or leaps at row {}, so the rows cannot be placed in time",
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
