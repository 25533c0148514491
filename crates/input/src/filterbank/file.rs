//! One file of spectra, whatever its format.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pulsefold_core::job::{FREQUENCIES, MAX_CHANNELS, Observation, check_tsamp};
use pulsefold_formats::psrfits::{self, Table};
use pulsefold_formats::spectra::{self, Layout, Packing, Unpacker};
use pulsefold_support::bounds::within;

use crate::memory::MemoryFilterbank;
use crate::request::{Ifs, Request};
use crate::sigproc_file::SigprocFile;
use crate::store::{Memory, Place};

// The readers must refuse exactly the numbers of channels that a job cannot hold.
const _: () = assert!(spectra::MAX_CHANNELS == MAX_CHANNELS);

/// A file of spectra whose header has been read and checked.
#[derive(Debug)]
pub struct SpectraFile {
    /// What messages call the file.
    pub name: String,
    /// The start of the file.
    pub place: Place,
    pub observation: Observation,
    /// The time of the first spectrum: an MJD and seconds after it.
    pub start: Option<(f64, f64)>,
    /// The time between spectra, in seconds.
    pub tsamp: f64,
    /// The centre of each channel in MHz, in the file's order.
    pub freqs: Vec<f64>,
    pub layout: Layout,
    pub unpacker: Unpacker,
    /// The number of IFs, from the first on, that are summed into the total intensity.
    pub summed: usize,
    pub body: Body,
    /// The stretches of spectra that have no gap in time. Each has its first row, and the numbers
    /// of its spectra in a count that includes the lost ones.
    pub runs: Vec<(usize, Range<usize>)>,
}

/// How the spectra are arranged in the file.
#[derive(Debug)]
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
            start: None,
            tsamp: given.tsamp,
            freqs: evenly_spaced(given.fch1, given.foff, nchans),
            layout,
            unpacker: Unpacker::new(layout.packing),
            summed: 1,
            body: Body::Plain(0),
            runs: vec![(0, 0..length / nchans)],
        }
        .checked()
    }

    /// Describes a SIGPROC `.fil` file.
    pub fn sigproc(
        file: &SigprocFile,
        ifs: Option<Ifs>,
        warnings: &mut Vec<String>,
    ) -> Result<SpectraFile> {
        let header = &file.header;
        let tsamp = file.tsamp()?;
        let nchans = header.nchans.context("the header has no nchans")?;
        within("nchans", nchans, 1..=MAX_CHANNELS as i32)?;
        // Some writers leave nifs at 0.
        let nifs = header.nifs.filter(|&nifs| nifs != 0).unwrap_or(1);
        within("nifs", nifs, 1..=8)?;
        let (nchans, nifs) = (nchans as usize, nifs as usize);
        let packing = match header.nbits.context("the header has no nbits")? {
            bits @ (1 | 2 | 4) => Packing::Packed {
                bits: bits as usize,
                high_first: false,
                signed: file.signed == Some(true) && bits > 1,
            },
            8 if file.is_signed(nchans * nifs, warnings)? => Packing::I8,
            8 => Packing::U8,
            16 if file.signed == Some(true) => Packing::I16Little,
            16 => Packing::U16Little,
            32 => Packing::F32Little,
            other => bail!("nbits is {other}, but must be 1, 2, 4, 8, 16 or 32"),
        };
        let layout = Layout::new(packing, nchans, nifs)?;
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
        if header.data_type == Some(6) {
            warnings.push(
                "these are dedispersed sub-bands, which are searched as if they were raw channels"
                    .to_owned(),
            );
        }
        if nifs == 2 && ifs.is_none() {
            warnings.push(
                "the two IFs are taken to be polarisations, and are summed; --ifs overrides this"
                    .to_owned(),
            );
        }
        SpectraFile {
            name: file.path.display().to_string(),
            place: Place::in_file(file.path, 0),
            observation: file.observation(),
            start: header.tstart.map(|mjd| (mjd, 0.0)),
            tsamp,
            freqs,
            layout,
            unpacker: Unpacker::new(packing),
            summed: summed(nifs, ifs, None)?,
            body: Body::Plain(header.length as u64),
            runs: vec![(0, 0..file.count(layout.bytes(), warnings)?)],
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
        let fits = psrfits::parse(&mut File::open(path)?, size, request.signed)?;
        check_tsamp(fits.tsamp)?;
        warnings.extend(fits.warnings);
        let usual = match fits.pol_type.as_str() {
            "IQUV" | "STOKE" | "STOKES" => Some(1),
            other => other.starts_with("AABB").then_some(2),
        };
        let mjd = fits.start.map(|(day, seconds)| day + seconds / 86400.0);
        SpectraFile {
            name: path.display().to_string(),
            place: Place::in_file(path, 0),
            observation: Observation {
                mjd: mjd.filter(|mjd| mjd.is_finite()),
                source_name: fits.source_name,
                telescope: fits.telescope,
                position: fits.position,
                band: None,
            },
            start: fits.start,
            tsamp: fits.tsamp,
            freqs: fits.freqs,
            layout: fits.layout,
            unpacker: Unpacker::new(fits.layout.packing),
            summed: summed(fits.layout.nifs, request.preparation.ifs, usual)?,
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
