//! Where the samples of a job lie, and a task's `data` file, which carries them to a volunteer.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use pulsefold_core::job::{Encoding, Filterbank, Hash, Input, Job, PulseInput, Series, Shape};
use pulsefold_core::plan::{Reduction, searched_shape};
use pulsefold_core::samples::{ChannelSource, SampleSource};
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::files::write_atomic_with;
use serde::{Deserialize, Serialize};

use crate::channels::Channels;
use crate::cleaning::{Cleaning, RestoredChannels};
use crate::store::{Memory, PIECE, PieceHasher, Place, Store};
use crate::{pulse_series, quantise, scan};

/// The first bytes of a `data` file, which include its version. The stored samples follow.
pub(super) const DATA_MAGIC: &[u8; 16] = b"pulsefold data1\n";

/// Where a job's samples lie: in the user's own files, a prepared filterbank, a task's `data` file,
/// or memory. Its methods must be given the job that it was made for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Data {
    /// One place for each series, or a single one for a filterbank. Those of the search for single
    /// pulses follow in the same way.
    pub(super) places: Vec<Place>,
    /// One place for each packed series. A task that has these has no others.
    #[serde(default)]
    pub(super) packed: Vec<Place>,
    /// A worker needs only the samples, so this is not sent to it.
    #[serde(skip)]
    pub(super) cleaning: Option<Arc<Cleaning>>,
}

/// The size in bytes and the hash that `job` gives for the samples at place number `index`.
fn extent(job: &Job, index: usize) -> (u64, Hash) {
    let of_series = |series: &Series| (series.stored_bytes(), series.hash);
    match (
        index
            .checked_sub(periodic_places(job))
            .zip(job.pulses.as_ref()),
        &job.input,
    ) {
        (None, Input::Series(all)) => of_series(&all[index]),
        (None, Input::Filterbank(filterbank)) => (filterbank.stored_bytes(), filterbank.hash),
        (Some((own, search)), _) => match &search.input {
            PulseInput::Series(all) => of_series(&all[own]),
            PulseInput::Filterbank(filterbank) => (filterbank.stored_bytes(), filterbank.hash),
        },
    }
}

/// The same for packed series number `series`.
fn packed_extent(job: &Job, series: usize) -> Result<(u64, Hash)> {
    let len = searched_shape(job, job.shape(series)).nsamples;
    let packing = job.packing.as_ref();
    let extent = packing.and_then(|own| Some((own.bytes(len), *own.hashes.get(series)?)));
    extent.context("the series have not been packed")
}

/// The number of places that the periodic trials of `job` read.
fn periodic_places(job: &Job) -> usize {
    match &job.input {
        Input::Series(all) => all.len(),
        Input::Filterbank(_) => 1,
    }
}

/// The numbers of the places that hold `series`, which is a run of `Job::stored_count`.
fn places_of(job: &Job, series: Range<usize>) -> Range<usize> {
    let shared = job.series_count() - periodic_places(job);
    series.start.saturating_sub(shared)..series.end.saturating_sub(shared).max(1)
}

impl Data {
    /// Samples at `places`, with no record of cleaning.
    pub(super) fn at(places: Vec<Place>) -> Data {
        Data {
            places,
            packed: Vec::new(),
            cleaning: None,
        }
    }

    /// What science 2 measured in a filterbank and removed from it. Time series, science 1 and a
    /// task's data have no such record.
    pub fn cleaning(&self) -> Option<&Cleaning> {
        self.cleaning.as_deref()
    }

    /// The same samples with the record of their cleaning, if `job` names one. `path` is the file
    /// that holds [`Cleaning::to_bytes`].
    pub fn with_cleaning(mut self, job: &Job, path: &Path) -> Result<Data> {
        if let Input::Filterbank(filterbank) = &job.input
            && filterbank.cleaning.is_some()
        {
            let record = Cleaning::read(path, filterbank);
            self.cleaning = Some(Arc::new(
                record.with_context(|| path.display().to_string())?,
            ));
        }
        Ok(self)
    }

    /// Whether any samples lie in this process's memory. Such data cannot be serialised for a
    /// worker; write them out with [`Data::write_task`] first.
    pub fn is_in_memory(&self) -> bool {
        self.places.iter().any(|place| place.path().is_none())
    }

    /// Copies series into memory, for tests and benchmarks. If there are several, number `i` gets
    /// the DM `i`.
    pub fn series_in_memory(all: &[&[f32]], tsamp: f64) -> Result<(Input, Data)> {
        let (mut series, mut places) = (Vec::new(), Vec::new());
        for (index, samples) in all.iter().enumerate() {
            let place = Place::Memory(Memory::Floats((*samples).into()));
            let dm = (all.len() > 1).then_some(index as f64);
            let shape = Shape {
                nsamples: samples.len(),
                tsamp,
            };
            let mut one = Series::unread(dm, shape, Encoding::F32);
            scan::complete(
                &mut one,
                &place.open()?,
                scan::Rules::default(),
                &CancelFlag::default(),
            )?;
            series.push(one);
            places.push(place);
        }
        Ok((Input::Series(series), Data::at(places)))
    }

    /// Takes 8-bit channels that are already prepared, for tests and benchmarks. `samples` holds
    /// one channel after another, and `freqs` runs from the highest frequency down.
    pub fn filterbank_in_memory(
        freqs: Vec<f64>,
        tsamp: f64,
        samples: Vec<u8>,
        dms: Vec<f64>,
    ) -> Result<(Input, Data)> {
        let highest = *dms.last().context("a filterbank needs a DM")?;
        ensure!(
            !freqs.is_empty() && samples.len().is_multiple_of(freqs.len()),
            "the channels differ in length"
        );
        let (length, nsamples) = (samples.len() as u64, samples.len() / freqs.len());
        let place = Place::Memory(Memory::Bytes(samples.into()));
        let hash = place.open()?.hash(length, &CancelFlag::default())?;
        let mut filterbank = Filterbank {
            freqs,
            tsamp,
            nsamples,
            nbits: 8,
            hash,
            cleaning: None,
            dms,
            series_len: 0,
            stretches: Vec::new(),
        };
        let delay = filterbank.delay(highest, filterbank.freqs.len() - 1);
        filterbank.series_len = nsamples
            .checked_sub(delay)
            .context("the delay is longer than the data")?;
        Ok((Input::Filterbank(filterbank), Data::at(vec![place])))
    }

    /// The samples of `job` in a task's `data` file, checked against the job's hashes.
    pub fn open_task(job: &Job, path: &Path) -> Result<Data> {
        if job.packing.is_none() {
            return Data::open_tasks(job, &[(0..job.stored_count(), path.to_owned())]);
        }
        ensure!(
            job.pulses.is_none(),
            "no task has both packed series and single pulses"
        );
        let extents = (0..job.series_count()).map(|series| packed_extent(job, series));
        Ok(Data {
            packed: Data::checked_places(extents.collect::<Result<_>>()?, path)?,
            ..Data::at(Vec::new())
        })
    }

    /// The samples of `job` in several `data` files, each with the series that it was written for.
    /// Together they hold every series once, in order, and not packed.
    pub fn open_tasks(job: &Job, files: &[(Range<usize>, PathBuf)]) -> Result<Data> {
        let open = |(series, path): &(Range<usize>, PathBuf)| {
            let extents = places_of(job, series.clone()).map(|index| extent(job, index));
            Data::checked_places(extents.collect(), path)
        };
        let places = files.iter().map(open).collect::<Result<Vec<_>>>()?.concat();
        ensure!(
            places.len() == places_of(job, 0..job.stored_count()).len(),
            "the data files do not hold each series once"
        );
        Ok(Data::at(places))
    }

    /// Finds samples of these `extents` in one `data` file, and checks its size, version and hashes.
    fn checked_places(extents: Vec<(u64, Hash)>, path: &Path) -> Result<Vec<Place>> {
        let name = path.display();
        let size = path
            .metadata()
            .with_context(|| format!("cannot read {name}"))?
            .len();
        let mut offset = DATA_MAGIC.len() as u64;
        let expected = offset + extents.iter().map(|&(length, _)| length).sum::<u64>();
        ensure!(
            size == expected,
            "{name} has {size} bytes where the work unit describes {expected}: it is cut short, or is another task's data"
        );
        let mut magic = [0; DATA_MAGIC.len()];
        Place::in_file(path, 0).open()?.read(0, &mut magic)?;
        ensure!(
            magic == *DATA_MAGIC,
            "{name} is damaged, or is not a data file of this version of pulsefold"
        );
        let mut places = Vec::new();
        for (length, hash) in extents {
            let place = Place::in_file(path, offset);
            ensure!(
                place.open()?.hash(length, &CancelFlag::default())? == hash,
                "{name} does not match the work unit's hash: it is damaged, or is another task's data"
            );
            places.push(place);
            offset += length;
        }
        Ok(places)
    }

    /// Writes a task's `data` file for the series `series` of `job`. A filterbank is written whole.
    /// Fails if the samples no longer have the job's hashes.
    pub fn write_task(&self, job: &Job, series: Range<usize>, path: &Path) -> Result<()> {
        let piece = |index: usize| Ok((&self.places[index], extent(job, index)));
        Data::write(places_of(job, series).map(piece), path)
    }

    /// The same for the packed form of those series.
    pub fn write_packed(&self, job: &Job, series: Range<usize>, path: &Path) -> Result<()> {
        let piece = |index: usize| packed_extent(job, index).map(|own| (&self.packed[index], own));
        Data::write(series.map(piece), path)
    }

    fn write<'a>(
        all: impl Iterator<Item = Result<(&'a Place, (u64, Hash))>>,
        path: &Path,
    ) -> Result<()> {
        write_atomic_with(path, |out| {
            out.write_all(DATA_MAGIC)?;
            let mut buffer = vec![0; PIECE];
            for one in all {
                let (place, (length, hash)) = one?;
                let store = place.open_as(Some((length, hash)))?;
                let mut hasher = PieceHasher::default();
                for at in (0..length).step_by(PIECE) {
                    let piece = &mut buffer[..(length - at).min(PIECE as u64) as usize];
                    store.read(at, piece)?;
                    hasher.add(piece);
                    out.write_all(piece)?;
                }
                ensure!(
                    hasher.finish() == hash,
                    "an input file changed while it was being read"
                );
            }
            Ok(())
        })
    }

    fn open(&self, job: &Job, index: usize) -> Result<Store> {
        self.places[index].open_as(Some(extent(job, index)))
    }

    /// Fails if any file no longer holds the job's samples. It reads only those that were touched.
    pub fn check_unchanged(&self, job: &Job) -> Result<()> {
        (0..self.places.len()).try_for_each(|index| self.open(job, index)?.read(0, &mut []))
    }

    /// Reads a stored series as integers, with its gaps filled in. `out` must have the series'
    /// length. Uses the current rayon pool.
    pub fn read_series(&self, job: &Job, series: usize, out: &mut [i32]) -> Result<()> {
        let Input::Series(all) = &job.input else {
            bail!("a filterbank has no stored series");
        };
        assert_eq!(out.len(), all[series].shape.nsamples);
        quantise::read(&all[series], &self.open(job, series)?, out)
    }

    /// Opens the prepared filterbank.
    pub fn channels(&self, job: &Job) -> Result<Channels> {
        let Input::Filterbank(filterbank) = &job.input else {
            bail!("a time series has no channels");
        };
        Ok(Channels::new(self.open(job, 0)?, filterbank))
    }

    /// Reads time series number `series` of the search for single pulses, as the samples of a scan.
    /// `out` must have its length. Uses the current rayon pool.
    pub fn read_pulse_series(&self, job: &Job, series: usize, out: &mut [i32]) -> Result<()> {
        let Some(PulseInput::Series(all)) = job.pulses.as_ref().map(|search| &search.input) else {
            bail!("the job has no series for single pulses");
        };
        pulse_series::read(
            &all[series],
            &self.open(job, periodic_places(job) + series)?,
            out,
        )
    }

    /// Opens the filterbank of the search for single pulses.
    pub fn pulse_channels(&self, job: &Job) -> Result<Channels> {
        let Some(PulseInput::Filterbank(own)) = job.pulses.as_ref().map(|search| &search.input)
        else {
            bail!("the job has no filterbank for single pulses");
        };
        Ok(Channels::of_bytes(
            self.open(job, periodic_places(job))?,
            own.shape.nsamples,
        ))
    }

    /// Opens the prepared filterbank with what was removed from its bursts put back.
    pub fn restored_channels(&self, job: &Job) -> Result<RestoredChannels<'_>> {
        let bursts = self.cleaning().map_or(&[][..], |record| &record.bursts);
        Ok(RestoredChannels::new(self.channels(job)?, bursts))
    }
}

impl SampleSource for Data {
    fn read_series(&self, job: &Job, series: usize, out: &mut [i32]) -> Result<()> {
        Data::read_series(self, job, series, out)
    }

    fn read_reduced(
        &self,
        job: &Job,
        series: usize,
        reduction: Reduction,
        out: &mut [i32],
    ) -> Result<()> {
        let Input::Series(all) = &job.input else {
            bail!("a filterbank has no stored series");
        };
        quantise::read_reduced(&all[series], &self.open(job, series)?, reduction, out)
    }

    fn read_packed(&self, job: &Job, series: usize, out: &mut [i32]) -> Result<()> {
        let own = job.packing.as_ref().zip(self.packed.get(series));
        let ((packing, place), extent) = (
            own.context("no series is packed")?,
            packed_extent(job, series)?,
        );
        let mut bytes = vec![0; extent.0 as usize];
        place.open_as(Some(extent))?.read(0, &mut bytes)?;
        packing.unpack(&bytes, out);
        Ok(())
    }

    fn open_channels(&self, job: &Job) -> Result<Box<dyn ChannelSource + '_>> {
        Ok(Box::new(self.channels(job)?))
    }

    fn read_pulse_series(&self, job: &Job, series: usize, out: &mut [i32]) -> Result<()> {
        Data::read_pulse_series(self, job, series, out)
    }

    fn open_pulse_channels<'a>(&'a self, job: &'a Job) -> Result<Box<dyn ChannelSource + 'a>> {
        Ok(Box::new(self.pulse_channels(job)?))
    }
}
