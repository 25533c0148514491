//! Telling what a file is, and reading its header.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::filterbank::SpectraFile;
use super::series::SeriesFile;
use super::{Format, Ifs, Request};
use pulsefold_core::job::Observation;
use pulsefold_formats::sigproc;

pub enum Opened {
    Series(SeriesFile),
    Spectra(SpectraFile),
}

impl Opened {
    /// The file that holds the samples.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Opened::Series(file) => file.place.path(),
            Opened::Spectra(file) => file.place.path(),
        }
    }
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension()
        .is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// The other file of a PRESTO pair.
fn sibling(path: &Path, extension: &str) -> PathBuf {
    let spellings =
        [extension.to_owned(), extension.to_uppercase()].map(|end| path.with_extension(end));
    spellings
        .iter()
        .find(|path| path.exists())
        .unwrap_or(&spellings[0])
        .clone()
}

/// Up to `limit` bytes of the file from byte `offset`.
pub fn peek(path: &Path, offset: u64, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit);
    let mut file = File::open(path).context("cannot read the file")?;
    std::io::Seek::seek(&mut file, std::io::SeekFrom::Start(offset))?;
    file.take(limit as u64)
        .read_to_end(&mut bytes)
        .context("cannot read the file")?;
    Ok(bytes)
}

/// Reads the header of `path`. What had to be assumed goes into `warnings`.
pub fn open(path: &Path, request: &Request, warnings: &mut Vec<String>) -> Result<Opened> {
    let metadata = path.metadata().context("cannot read the file")?;
    ensure!(!metadata.is_dir(), "this is a folder; name the files in it");
    ensure!(
        metadata.is_file(),
        "this is not a regular file; save the data to one first"
    );
    let size = metadata.len();
    ensure!(size > 0, "the file is empty");
    let start = peek(path, 0, 4096)?;
    let format = if sigproc::recognises(&start) {
        Format::Sigproc
    } else if start.starts_with(b"SIMPLE  =") {
        Format::Psrfits
    } else if has_extension(path, "inf")
        || has_extension(path, "dat")
        || request.format == Some(Format::Presto)
    {
        Format::Presto
    } else if size < 16 && b"\x0c\0\0\0HEADER_START".starts_with(&start) {
        bail!("the file is cut short inside its header");
    } else if start.starts_with(b"\x1f\x8b") {
        bail!("the file is compressed; unpack it with gunzip first");
    } else {
        bail!("unknown format: expected a SIGPROC .tim or .fil, a PRESTO .inf or .dat, or PSRFITS");
    };
    if let Some(asked) = request.format {
        let name = |format: Format| format!("{format:?}").to_uppercase();
        ensure!(
            asked == format,
            "the file is {}, not {} as -f says",
            name(format),
            name(asked)
        );
    }
    match format {
        Format::Presto => {
            let (inf, dat) = match has_extension(path, "dat") {
                true => (sibling(path, "inf"), path.to_owned()),
                false => (path.to_owned(), sibling(path, "dat")),
            };
            SeriesFile::presto(&inf, &dat, warnings).map(Opened::Series)
        }
        Format::Psrfits => SpectraFile::psrfits(path, size, request, warnings).map(Opened::Spectra),
        Format::Sigproc => {
            let header = sigproc::parse(&start)
                .or_else(|_| sigproc::parse(&peek(path, 0, sigproc::MAX_HEADER_BYTES)?))?;
            let file = Sigproc {
                path,
                size,
                header,
                signed: request.signed,
            };
            file.open(request.preparation.ifs, warnings)
        }
    }
}

/// A SIGPROC file, with what time series and filterbanks have in common.
pub struct Sigproc<'a> {
    pub path: &'a Path,
    pub size: u64,
    pub header: sigproc::Header,
    /// The user's word on integer samples.
    pub signed: Option<bool>,
}

impl Sigproc<'_> {
    fn open(&self, ifs: Option<Ifs>, warnings: &mut Vec<String>) -> Result<Opened> {
        let header = &self.header;
        let private = header.unknown.iter().take(5);
        warnings.extend(
            private.map(|keyword| format!("skipped the unknown header keyword {keyword:?}")),
        );
        ensure!(
            header.data_type != Some(3),
            "the file holds folded profiles, which cannot be searched"
        );
        match (header.data_type, header.nchans) {
            (Some(2), Some(nchans @ 2..)) => warnings.push(format!(
                "data_type says that this is a time series, so its nchans of {nchans} is ignored"
            )),
            (_, Some(1)) | (Some(2), _) => {}
            _ => return SpectraFile::sigproc(self, ifs, warnings).map(Opened::Spectra),
        }
        SeriesFile::sigproc(self, warnings).map(Opened::Series)
    }

    pub fn observation(&self) -> Observation {
        Observation {
            source_name: self.header.source_name.clone(),
            telescope: self.header.telescope.clone(),
            mjd: self.header.tstart,
            position: self.header.position,
            band: None,
        }
    }

    pub fn tsamp(&self) -> Result<f64> {
        let tsamp = self.header.tsamp.context("the header has no tsamp")?;
        pulsefold_core::job::check_tsamp(tsamp)?;
        Ok(tsamp)
    }

    /// The number of samples or spectra of `bytes` bytes each, which the file's size decides.
    pub fn count(&self, bytes: usize, warnings: &mut Vec<String>) -> Result<usize> {
        let body = self.size.saturating_sub(self.header.length as u64);
        let (count, spare) = ((body / bytes as u64) as usize, body % bytes as u64);
        ensure!(
            count > 0,
            "the file has a header but no samples: it is empty or cut short"
        );
        match self.header.nsamples.map(|said| said as u32 as usize) {
            Some(said) if said > count => warnings.push(format!(
                "the header says nsamples = {said}, but the file holds {count}: it is cut short, or the header is stale; searching what is there"
            )),
            Some(said) if said != count && said != 0 => warnings.push(format!(
                "the header's nsamples of {said} is stale; searching all {count} samples in the file"
            )),
            _ if spare > 0 => warnings.push(format!(
                "the file seems cut short: it ends inside sample {}, which is ignored", count + 1
            )),
            _ => {}
        }
        Ok(count)
    }

    /// Whether 8-bit samples are signed. `lag` is the distance between two of one channel.
    ///
    /// Programs disagree about `signed` = 1, so the data decide: the wrong reading jumps by about
    /// 256 wherever the right one crosses its seam.
    pub fn is_signed(&self, lag: usize, warnings: &mut Vec<String>) -> Result<bool> {
        match (self.signed, self.header.signed) {
            (Some(signed), _) => return Ok(signed),
            (_, Some(..0)) => return Ok(true),
            _ => {}
        }
        let length = (16 * lag).max(1 << 16);
        let body = self.size - self.header.length as u64;
        let mut scatter = [0_u64; 2];
        for part in 0..4 {
            let bytes = peek(
                self.path,
                self.header.length as u64 + body / 4 * part,
                length,
            )?;
            for (&a, &b) in bytes.iter().zip(bytes.iter().skip(lag)) {
                scatter[0] += u64::from(a.abs_diff(b)).pow(2);
                scatter[1] += u64::from((a as i8).abs_diff(b as i8)).pow(2);
            }
        }
        let [as_unsigned, as_signed] = scatter;
        let (signed, warning) = match self.header.signed {
            Some(1..) if as_unsigned < as_signed => (
                false,
                "the header says signed = 1, but the samples vary less as unsigned bytes and are read so; --signed overrides this",
            ),
            Some(1..) if as_signed < as_unsigned => (
                true,
                "signed = 1 is ambiguous; the samples vary less as signed bytes and are read so; --unsigned overrides this",
            ),
            // Signed noise would have crossed zero.
            Some(1..) => (
                false,
                "the header says signed = 1, but the samples never change sign and are read as unsigned bytes; --signed overrides this",
            ),
            _ if 4 * as_signed < as_unsigned => (
                false,
                "the samples are read as unsigned bytes, as the header implies, but they look signed; try --signed",
            ),
            None if lag == 1 => (
                false,
                "the header has no `signed` keyword, so the samples are read as unsigned bytes; --signed overrides this",
            ),
            _ => return Ok(false),
        };
        warnings.push(warning.to_owned());
        Ok(signed)
    }
}
