//! Files that each hold one dedispersed time series.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::{Encoding, Observation, Series, Shape};
use pulsefold_formats::presto;
use pulsefold_formats::spectra::{Layout, Packing};
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::text;
use rayon::prelude::*;

use crate::memory::MemorySeries;
use crate::provenance::Provenance;
use crate::reading::{self, Claim, Silence};
use crate::request::Request;
use crate::scan;
use crate::sigproc_file::SigprocFile;
use crate::store::{Memory, Place};
use crate::warnings::Warnings;

/// One time series and where its samples lie, whatever the format.
#[derive(Clone, Debug)]
pub struct SeriesFile {
    /// What messages call the series: usually the path of the file that holds the samples.
    pub name: String,
    pub place: Place,
    pub series: Series,
    pub observation: Observation,
    pub provenance: Provenance,
}

impl SeriesFile {
    /// The caller's series number `index`, as if it were a file of floats.
    pub fn in_memory(index: usize, given: MemorySeries) -> Result<SeriesFile> {
        let name = format!("time series {index}");
        let shape = Shape {
            nsamples: given.samples.len(),
            tsamp: given.tsamp,
        };
        let series = Series::unread(given.dm, shape, Encoding::F32);
        series.check().with_context(|| name.clone())?;
        Ok(SeriesFile {
            name,
            place: Place::Memory(Memory::Floats(given.samples)),
            series,
            observation: Observation::default(),
            provenance: Provenance::TOPOCENTRIC,
        })
    }

    /// Describes a SIGPROC `.tim` file.
    pub fn sigproc(file: &SigprocFile, warnings: &mut Vec<String>) -> Result<SeriesFile> {
        let header = &file.header;
        ensure!(
            header.nifs.unwrap_or(1) <= 1,
            "a time series with several IFs cannot be searched; sum them first"
        );
        let tsamp = file.tsamp()?;
        let bits = header.nbits.context("the header has no nbits")?;
        ensure!(
            [8, 16, 32].contains(&bits),
            "nbits is {bits}, but a time series must have 8, 16 or 32"
        );
        let layout = Layout::new(file.claimed_packing()?, 1, 1)?;
        let nsamples = file.count(layout.bytes(), warnings)?;
        let packing = file.packing(layout, 1, nsamples, warnings)?;
        let (encoding, place) = as_stored(packing, Place::in_file(file.path, header.length as u64));
        let series = Series::unread(header.refdm, Shape { nsamples, tsamp }, encoding);
        series.check()?;
        Ok(SeriesFile {
            name: file.path.display().to_string(),
            place,
            series,
            observation: file.observation(),
            provenance: file.provenance(),
        })
    }

    /// Describes a PRESTO pair of files. Padding at the end is left out, and padding inside is
    /// marked to be filled in.
    pub fn presto(
        inf_path: &Path,
        dat: &Path,
        request: &Request,
        warnings: &mut Vec<String>,
    ) -> Result<SeriesFile> {
        ensure!(
            inf_path.exists(),
            "a .dat needs its .inf, but there is no {}",
            inf_path.display()
        );
        let inf = text::read(inf_path)
            .and_then(|inf| presto::parse(&inf))
            .context("in the .inf")?;
        let metadata = dat
            .metadata()
            .with_context(|| format!("cannot read the samples in {}", dat.display()))?;
        let size = metadata.len();
        ensure!(metadata.is_file() && size > 0, "{} is empty", dat.display());
        ensure!(
            size == inf.nsamples as u64 * 4,
            "the .inf and the .dat disagree: the .inf says {} samples, which is {} bytes, but {} has {size} bytes",
            inf.nsamples,
            inf.nsamples as u64 * 4,
            dat.display()
        );
        warnings.extend(inf.warnings);
        let (mut padding, mut reached) = (Vec::new(), 0);
        for stretch in &inf.real {
            if stretch.start > reached {
                padding.push(reached..stretch.start);
            }
            reached = stretch.end;
        }
        if reached < inf.nsamples {
            warnings.push(format!(
                "the on/off pairs mark the last {} of the {} samples as padding, which is left out",
                inf.nsamples - reached,
                inf.nsamples
            ));
        }
        if !padding.is_empty() {
            let count: usize = padding.iter().map(|gap| gap.len()).sum();
            warnings.push(format!("the on/off pairs mark {count} of the inner samples as padding, which is filled in from its neighbours"));
        }
        let shape = Shape {
            nsamples: reached,
            tsamp: inf.tsamp,
        };
        let series = Series {
            padding,
            ..Series::unread(inf.dm, shape, Encoding::F32)
        };
        series.check()?;
        let claim = Claim {
            layout: Layout::new(Packing::F32Little, 1, 1)?,
            summed: 1,
            count: reached,
            silence: Silence::ByteOrder,
        };
        let place = Place::in_file(dat, 0);
        let store = place.open()?;
        let read = |first, out: &mut [u8]| store.read(4 * first as u64, out);
        let (_, place) = as_stored(reading::choose(&claim, request, read, warnings)?, place);
        let observation = Observation {
            source_name: inf.source_name,
            telescope: inf.telescope,
            mjd: inf.mjd,
            position: inf.position,
            band: inf.band,
        };
        Ok(SeriesFile {
            name: dat.display().to_string(),
            place,
            series,
            observation,
            provenance: Provenance {
                is_barycentric: inf.is_barycentric,
                beam: None,
            },
        })
    }
}

/// The encoding of samples at `place` that are packed as `packing` says. A job's samples are
/// little-endian, so the place that is returned swaps the bytes of any others.
fn as_stored(packing: Packing, place: Place) -> (Encoding, Place) {
    let encoding = match (packing.bits(), packing.is_signed()) {
        (8, false) => Encoding::U8,
        (8, true) => Encoding::I8,
        (16, false) => Encoding::U16,
        (16, true) => Encoding::I16,
        _ => Encoding::F32,
    };
    match packing.is_big_endian() {
        true => (encoding, place.big_endian(encoding.size())),
        false => (encoding, place),
    }
}

/// Sorts by DM, and then by contents, so that the job depends neither on the files' names nor on
/// the order in which they were given.
pub fn sort(files: &mut [SeriesFile]) {
    let dm = |file: &SeriesFile| file.series.dm.unwrap_or(f64::NEG_INFINITY);
    let contents = |file: &SeriesFile| format!("{:?}", (&file.observation, &file.series));
    files.sort_by(|a, b| {
        dm(a)
            .total_cmp(&dm(b))
            .then_with(|| contents(a).cmp(&contents(b)))
    });
}

/// Reads each series to find its hash and its levels. Returns the series in the job's order.
pub fn load(
    mut files: Vec<SeriesFile>,
    rules: scan::Rules,
    cancel: &CancelFlag,
) -> Result<(Vec<Series>, Vec<Place>, Warnings)> {
    let mut warnings = Warnings::default();
    // The files are taken in groups to bound how many are open. A rayon thread that waits inside
    // one file may start on another, and so on without limit.
    for group in files.chunks_mut(64) {
        let scan = |file: &mut SeriesFile| {
            let store = file.place.open()?;
            scan::complete(&mut file.series, &store, rules, cancel)
        };
        let outcomes: Vec<_> = group.par_iter_mut().map(scan).collect();
        for (file, outcome) in group.iter().zip(outcomes) {
            warnings.add(&file.name, outcome.with_context(|| file.name.clone())?);
        }
    }
    sort(&mut files);
    let (series, places) = files
        .into_iter()
        .map(|file| (file.series, file.place))
        .unzip();
    Ok((series, places, warnings))
}
