//! Supplies the time series and sub-bands that candidates are folded from, in bounded memory.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use pulsefold_core::job::{DISPERSION_CONSTANT, Filterbank, Job};
use pulsefold_core::plan::searched_shape;
use pulsefold_input::Data;
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::share::share;
use rayon::prelude::*;

use super::fold::{Folder, Rows, Series, Spin, running_sum};

/// The cache of series holds at most this many bytes. A series that does not fit is made again each
/// time it is needed.
const CACHE_BYTES: usize = 192 << 20;
/// The series that are worked on in parallel have at most this many samples together, unless a
/// single one has more.
const SAMPLES_AT_ONCE: usize = 1 << 25;
/// A filterbank is folded in at most this many sub-bands.
const SUBBANDS: usize = 32;
/// This many samples of a channel are read at a time.
const PIECE: usize = 1 << 16;

/// Time series that are ready to fold, by their index in the job.
pub type SeriesCache = BTreeMap<usize, Arc<Series>>;

/// A job's data, with a cache of the time series that have been made from them.
pub struct Samples<'a> {
    pub job: &'a Job,
    /// Every method that reads or maps fails once this flag is raised.
    pub cancel: &'a CancelFlag,
    pub data: &'a Data,
    cache: Mutex<SeriesCache>,
}

/// A filterbank folded in sub-bands, with the highest frequency first.
#[derive(Clone, Debug, PartialEq)]
pub struct Subbands {
    /// The DM at which the channels were aligned.
    pub dm: f64,
    /// One profile for each sub-band, with its mean subtracted.
    pub rows: Rows,
    /// For each row, its mean dispersion delay less that of the whole band, in seconds at a DM of
    /// 1.
    pub delays: Vec<f64>,
    /// For each channel, from the highest down, its centre in MHz and the row that it was added to.
    pub channels: Vec<(f64, usize)>,
}

impl Subbands {
    /// `rows` has a profile for each of the [`channel_groups`] of `filterbank`, aligned at `dm`.
    pub fn new(filterbank: &Filterbank, dm: f64, rows: Rows) -> Subbands {
        let groups = channel_groups(filterbank);
        let delay = |freqs: &[f64]| {
            let delays = freqs.iter().map(|mhz| DISPERSION_CONSTANT / (mhz * mhz));
            delays.sum::<f64>() / freqs.len() as f64
        };
        let freqs = || groups.iter().map(|group| &filterbank.freqs[group.clone()]);
        let middle = delay(&filterbank.freqs);
        let in_row =
            |(row, freqs): (usize, &[f64])| freqs.iter().map(|&mhz| (mhz, row)).collect::<Vec<_>>();
        Subbands {
            dm,
            rows,
            delays: freqs().map(|freqs| delay(freqs) - middle).collect(),
            channels: freqs().enumerate().flat_map(in_row).collect(),
        }
    }
}

/// The channels of each sub-band of `filterbank`.
pub fn channel_groups(filterbank: &Filterbank) -> Vec<Range<usize>> {
    let count = filterbank.freqs.len();
    let parts = SUBBANDS.min(count);
    (0..parts)
        .map(|i| share(count, i, parts)..share(count, i + 1, parts))
        .collect()
}

impl<'a> Samples<'a> {
    /// Starts with the series in `cache`, which must come from the same job and data.
    pub fn new(
        job: &'a Job,
        data: &'a Data,
        cache: SeriesCache,
        cancel: &'a CancelFlag,
    ) -> Samples<'a> {
        Samples {
            job,
            cancel,
            data,
            cache: Mutex::new(cache),
        }
    }

    /// Gives up the cached series, for a later [`Samples::new`].
    pub fn into_cache(self) -> SeriesCache {
        self.cache
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` on each of `items`, and returns the results in order. Each call may hold a
    /// series in memory, so the longer the series are, the fewer calls run in parallel.
    pub fn map<T: Sync, U: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<U> + Sync,
    ) -> Result<Vec<U>> {
        let lengths = (0..self.job.series_count()).map(|series| self.job.shape(series).nsamples);
        let at_once = (SAMPLES_AT_ONCE / lengths.fold(1, usize::max)).max(1);
        let unless_cancelled = |item| {
            self.cancel.check()?;
            work(item)
        };
        items
            .chunks(at_once)
            .flat_map(|group| group.par_iter().map(unless_cancelled).collect::<Vec<_>>())
            .collect()
    }

    /// The job's series `index` as the search saw it, before resampling for any acceleration. To
    /// make folding quick, it is downsampled as far as leaves at least two samples in the shortest
    /// phase bin that the job uses.
    pub fn series(&self, index: usize) -> Result<Arc<Series>> {
        self.cancel.check()?;
        let cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(series) = cache().get(&index) {
            return Ok(Arc::clone(series));
        }
        let tsamp = searched_shape(self.job, self.job.shape(index)).tsamp;
        let ranges = self.job.ranges.iter();
        let bins = ranges.map(|r| r.ffa.period_min / r.ffa.bins_min.max(r.fold.bins) as f64);
        let factor = (bins.fold(f64::INFINITY, f64::min) / tsamp / 2.0).max(1.0) as usize;
        let samples = pulsefold_engine::conditioned_series(self.job, self.data, index)?;
        let series = Arc::new(Series::new(&samples, tsamp, factor));
        let mut cache = cache();
        let held: usize = cache.values().map(|series| series.running.len()).sum();
        if (held + series.running.len()) * size_of::<f64>() <= CACHE_BYTES {
            cache.insert(index, Arc::clone(&series));
        }
        Ok(series)
    }

    /// Folds the job's `filterbank` in sub-bands, at the DM of `series`. It reads the data once.
    pub fn subbands(
        &self,
        filterbank: &Filterbank,
        series: usize,
        spin: Spin,
        bins: usize,
    ) -> Result<Subbands> {
        let channels = self.data.channels(self.job)?;
        let (dm, groups) = (filterbank.dms[series], channel_groups(filterbank));
        let fold = |group: &Range<usize>| -> Result<Vec<f64>> {
            let mut folder = Folder::new(spin, filterbank.tsamp, 1, bins);
            let mut bytes = vec![0u8; PIECE];
            let mut sums = vec![0u32; PIECE];
            let mut level = None;
            for first in (0..filterbank.series_len).step_by(PIECE) {
                self.cancel.check()?;
                let len = PIECE.min(filterbank.series_len - first);
                let (bytes, sums) = (&mut bytes[..len], &mut sums[..len]);
                sums.fill(0);
                for channel in group.clone() {
                    channels.read(channel, first + filterbank.delay(dm, channel), bytes)?;
                    sums.iter_mut()
                        .zip(&*bytes)
                        .for_each(|(sum, &x)| *sum += u32::from(x));
                }
                // The mean level is subtracted, or a last bin that the data only partly fill would
                // show as a dip in the profile.
                let values = || sums.iter().map(|&sum| f64::from(sum));
                let level = *level.get_or_insert_with(|| values().sum::<f64>() / len as f64);
                folder.take(&running_sum(values().map(|x| x - level)));
            }
            let profile = folder.finish().cells;
            let mean = profile.iter().sum::<f64>() / bins as f64;
            Ok(profile.iter().map(|x| x - mean).collect())
        };
        let profiles: Vec<Result<Vec<f64>>> = groups.par_iter().map(fold).collect();
        let cells = profiles.into_iter().collect::<Result<Vec<_>>>()?.concat();
        Ok(Subbands::new(filterbank, dm, Rows { bins, cells }))
    }
}
