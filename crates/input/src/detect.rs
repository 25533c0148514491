//! Telling the format of a file, and reading its header.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pulsefold_formats::sigproc;

use crate::filterbank::SpectraFile;
use crate::request::{Format, Request};
use crate::series::SeriesFile;
use crate::sigproc_file::SigprocFile;
use crate::store::peek;

/// A file whose header has been read.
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

/// The other file of a PRESTO pair, whose extension may be in either case.
fn sibling(path: &Path, extension: &str) -> PathBuf {
    let spellings =
        [extension.to_owned(), extension.to_uppercase()].map(|end| path.with_extension(end));
    spellings
        .iter()
        .find(|path| path.exists())
        .unwrap_or(&spellings[0])
        .clone()
}

/// Reads the header of `path`. The first bytes decide the format, except for PRESTO's files, which
/// only their names identify. Whatever had to be assumed is added to `warnings`.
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
    } else if size < 16
        && [b"\x0c\0\0\0HEADER_START", b"\0\0\0\x0cHEADER_START"]
            .iter()
            .any(|whole| whole.starts_with(&start))
    {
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
            SeriesFile::presto(&inf, &dat, request, warnings).map(Opened::Series)
        }
        Format::Psrfits => SpectraFile::psrfits(path, size, request, warnings).map(Opened::Spectra),
        Format::Sigproc => {
            // Only a header with a long table of frequencies needs the second, larger read.
            let header = sigproc::parse(&start)
                .or_else(|_| sigproc::parse(&peek(path, 0, sigproc::MAX_HEADER_BYTES)?))?;
            let file = SigprocFile {
                path,
                size,
                header,
                request,
            };
            open_sigproc(&file, warnings)
        }
    }
}

/// Tells a SIGPROC time series from a filterbank, and describes the file as that.
fn open_sigproc(file: &SigprocFile, warnings: &mut Vec<String>) -> Result<Opened> {
    let header = &file.header;
    let private = header.unknown.iter().take(5);
    warnings
        .extend(private.map(|keyword| format!("skipped the unknown header keyword {keyword:?}")));
    warnings.extend(header.bad_position.map(|(ra, dec)| {
        format!("src_raj {ra:?} and src_dej {dec:?} are no position, so they are left out")
    }));
    ensure!(
        header.data_type != Some(3),
        "the file holds folded profiles, which cannot be searched"
    );
    match (header.data_type, header.nchans) {
        (Some(2), Some(nchans @ 2..)) => warnings.push(format!(
            "data_type says that this is a time series, so its nchans of {nchans} is ignored"
        )),
        (_, Some(1)) | (Some(2), _) => {}
        _ => return SpectraFile::sigproc(file, warnings).map(Opened::Spectra),
    }
    SeriesFile::sigproc(file, warnings).map(Opened::Series)
}
