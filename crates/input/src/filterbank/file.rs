//! One file of spectra, whatever its format.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pulsefold_core::job::{FREQUENCIES, MAX_CHANNELS, MAX_DM, Observation, check_tsamp};
use pulsefold_formats::psrfits::{self, Table};
use pulsefold_formats::spectra::{self, Layout, Packing, Run, Start, Unpacker};
use pulsefold_support::bounds::within;

use crate::memory::MemoryFilterbank;
use crate::provenance::Provenance;
use crate::reading::{self, Claim, Silence};
use crate::request::{Ifs, Request};
use crate::sigproc_file::SigprocFile;
use crate::store::{Memory, Place};

// The readers must refuse exactly the numbers of channels that a job cannot hold.
const _: () = assert!(spectra::MAX_CHANNELS == MAX_CHANNELS);

/// A file of spectra whose header has been read and checked.
#[derive(Clone, Debug)]
pub struct SpectraFile {
    /// What messages call the file.
    pub name: String,
    /// The start of the file.
    pub place: Place,
    pub observation: Observation,
    pub provenance: Provenance,
    pub start: Option<Start>,
    /// A DM that the header says has been removed, and the keyword that says so.
    pub removed_dm: Option<(f64, DmKeyword)>,
    /// The time between spectra, in seconds.
    pub tsamp: f64,
    /// The centre of each channel in MHz, in the file's order.
    pub freqs: Vec<f64>,
    pub layout: Layout,
    pub unpacker: Unpacker,
    /// The number of IFs, from the first on, that are summed into the total intensity.
    pub summed: usize,
    pub body: Body,
    /// The stretches of spectra that have no gap in time.
    pub runs: Vec<Run>,
}

/// A keyword for a DM that has been removed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DmKeyword {
    /// PSRFITS's, which is removed within each channel.
    ChanDm,
    /// SIGPROC's, which does not say where.
    Refdm,
    /// The same in the sub-bands that SIGPROC's `dedisperse` writes.
    RefdmOfSubbands,
}

/// The value of `keyword`, unless it is 0 or a placeholder such as -1.
fn removed_dm(dm: f64, keyword: DmKeyword) -> Option<(f64, DmKeyword)> {
    (dm > 0.0 && dm <= MAX_DM).then_some((dm, keyword))
}

/// How the spectra are arranged in the file.
#[derive(Clone, Debug)]
pub enum Body {
    /// One spectrum after another, from this offset on.
    Plain(u64),
    /// The rows of a PSRFITS table, each with its own scales and weights.
    Table(Table),
}

/// The number of IFs to sum. `usual` is the number that the header implies, if it says what they
/// are.
fn summed(nifs: usize, asked: Option<Ifs>, usual: Option<usize>) -> Result<usize> {
    Ok(match (asked, usual) {
        (Some(Ifs::First), _) => 1,
        (Some(Ifs::Two), _) => nifs.min(2),
        (Some(Ifs::All), _) => nifs,
        (None, Some(usual)) => nifs.min(usual),
        (None, None) if nifs <= 2 => nifs,
        (None, None) => bail!(
            "the file has {nifs} IFs and does not say what they are; give --ifs two for AA, BB and cross terms, --ifs first for Stokes I, Q, U, V, or --ifs all"
        ),
    })
}

/// The frequencies of `nchans` channels, from SIGPROC's `fch1` and `foff`.
fn evenly_spaced(first: f64, step: f64, nchans: usize) -> Vec<f64> {
    (0..nchans)
        .map(|channel| first + step * channel as f64)
        .collect()
}

impl SpectraFile {
    /// The caller's spectra, as if they were a file of floats.
    pub fn in_memory(given: MemoryFilterbank) -> Result<SpectraFile> {
        let (length, nchans) = (given.spectra.len(), given.nchans);
        check_tsamp(given.tsamp)?;
        let layout = Layout::new(Packing::F32Little, nchans, 1)?;
        ensure!(length > 0, "the filterbank has no samples");
        ensure!(
            length.is_multiple_of(nchans),
            "{length} samples are not a whole number of spectra of {nchans} channels"
        );
        SpectraFile {
            name: "the filterbank".to_owned(),
            place: Place::Memory(Memory::Floats(given.spectra)),
            observation: Observation::default(),
            provenance: Provenance::TOPOCENTRIC,
            start: None,
            removed_dm: None,
            tsamp: given.tsamp,
            freqs: evenly_spaced(given.fch1, given.foff, nchans),
            layout,
            unpacker: Unpacker::new(layout.packing),
            summed: 1,
            body: Body::Plain(0),
            runs: vec![Run::whole(length / nchans)],
        }
        .checked()
    }

    /// Describes a SIGPROC `.fil` file.
    pub fn sigproc(file: &SigprocFile, warnings: &mut Vec<String>) -> Result<SpectraFile> {
        let (header, ifs) = (&file.header, file.request.preparation.ifs);
        let tsamp = file.tsamp()?;
        let nchans = header.nchans.context("the header has no nchans")?;
        within("nchans", nchans, 1..=MAX_CHANNELS as i32)?;
        // Some writers leave nifs at 0.
        let nifs = header.nifs.filter(|&nifs| nifs != 0).unwrap_or(1);
        within("nifs", nifs, 1..=8)?;
        let (nchans, nifs) = (nchans as usize, nifs as usize);
        let mut layout = Layout::new(file.claimed_packing()?, nchans, nifs)?;
        let freqs = match (header.fchannel.len(), header.fch1, header.foff) {
            (0, Some(first), Some(step)) => evenly_spaced(first, step, nchans),
            (0, ..) => bail!(
                "the header gives no channel frequencies: it needs fch1 and foff, or a frequency table"
            ),
            (listed, ..) if listed == nchans => header.fchannel.clone(),
            (listed, ..) => {
                bail!("the frequency table has {listed} entries, but nchans is {nchans}")
            }
        };
        let keyword = match header.data_type {
            Some(6) => DmKeyword::RefdmOfSubbands,
            _ => DmKeyword::Refdm,
        };
        if keyword == DmKeyword::RefdmOfSubbands && header.refdm.is_none() {
            warnings.push(
                "these are dedispersed sub-bands without a refdm, which are searched as if they were raw channels"
                    .to_owned(),
            );
        }
        if nifs == 2 && ifs.is_none() {
            warnings.push(
                "the two IFs are taken to be polarisations, and are summed; --ifs overrides this"
                    .to_owned(),
            );
        }
        let (summed, count) = (
            summed(nifs, ifs, None)?,
            file.count(layout.bytes(), warnings)?,
        );
        layout.packing = file.packing(layout, summed, count, warnings)?;
        SpectraFile {
            name: file.path.display().to_string(),
            place: Place::in_file(file.path, 0),
            observation: file.observation(),
            provenance: file.provenance(),
            start: header.tstart.map(|day| Start {
                day,
                ..Start::default()
            }),
            removed_dm: header.refdm.and_then(|dm| removed_dm(dm, keyword)),
            tsamp,
            freqs,
            layout,
            unpacker: Unpacker::new(layout.packing),
            summed,
            body: Body::Plain(header.length as u64),
            runs: vec![Run::whole(count)],
        }
        .checked()
    }

    /// Reads the headers of a PSRFITS file of `size` bytes.
    pub fn psrfits(
        path: &Path,
        size: u64,
        request: &Request,
        warnings: &mut Vec<String>,
    ) -> Result<SpectraFile> {
        let fits = psrfits::parse(&mut File::open(path)?, size)?;
        check_tsamp(fits.tsamp)?;
        warnings.extend(fits.warnings);
        let usual = match fits.pol_type.as_str() {
            "IQUV" | "STOKE" | "STOKES" => Some(1),
            other => other.starts_with("AABB").then_some(2),
        };
        let (place, mut layout) = (Place::in_file(path, 0), fits.layout);
        let claim = Claim {
            layout,
            summed: summed(layout.nifs, request.preparation.ifs, usual)?,
            count: fits.rows * fits.table.row_spectra,
            silence: match fits.is_column_of_bytes {
                true => Silence::ByteOrder,
                false => Silence::Nothing,
            },
        };
        let (store, bytes) = (place.open()?, layout.bytes());
        let read = |mut number, mut out: &mut [u8]| {
            while !out.is_empty() {
                let (at, in_row) = fits.table.locate(number, bytes);
                let piece;
                (piece, out) = out.split_at_mut(out.len().min(in_row * bytes));
                store.read(at, piece)?;
                number += in_row;
            }
            Ok(())
        };
        layout.packing = reading::choose(&claim, request, read, warnings)?;
        SpectraFile {
            name: path.display().to_string(),
            place,
            observation: Observation {
                mjd: fits.mjd,
                source_name: fits.source_name,
                telescope: fits.telescope,
                position: fits.position,
                band: None,
            },
            provenance: Provenance {
                beam: fits.beam,
                ..Provenance::TOPOCENTRIC
            },
            start: Some(fits.start),
            removed_dm: removed_dm(fits.chan_dm, DmKeyword::ChanDm),
            tsamp: fits.tsamp,
            freqs: fits.freqs,
            layout,
            unpacker: Unpacker::new(layout.packing),
            summed: claim.summed,
            body: Body::Table(fits.table),
            runs: fits.runs,
        }
        .checked()
    }

    /// Refuses frequencies at which the data cannot be dedispersed.
    fn checked(self) -> Result<SpectraFile> {
        for &freq in &self.freqs {
            within("a channel's frequency in MHz", freq, FREQUENCIES)?;
        }
        ensure!(
            self.freqs.len() == 1 || self.freqs.iter().any(|&freq| freq != self.freqs[0]),
            "every channel has the same frequency (foff is 0), so the data cannot be dedispersed"
        );
        Ok(self)
    }
}
