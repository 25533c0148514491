//! How much host memory a job takes, and the limits that keep the CPU engine within it.
//!
//! The forecast is a sum of the large buffers that the plan implies. Finished trials go to disk,
//! so the number of trials hardly counts. The scores above `smin` are taken to be those of white
//! noise, so bright pulsars and RFI add a little. `benches/memory.py` compares the forecast with
//! measured peaks.

mod noise;
mod pulses;
#[cfg(test)]
mod tests;

use pulsefold_core::Science;
use pulsefold_core::job::{Input, Job, MAX_CLUSTERS, MAX_SIFTED_PEAKS, Shape};
use pulsefold_core::plan::{Notch, RangePlan, fourier, range_plans, searched_shape};
use pulsefold_support::pages;

pub use self::pulses::{DEVICE_PULSE_ENGINES, SERIES_BLOCKS, pulse_engines};
use crate::screened;

/// The CPU engine holds this many scores at a time, or one segment's if those are more.
pub const HOST_SCORES: usize = 1 << 24;
/// The CPU engine holds this many downsampled samples at a time, or one downsampled series if that
/// is longer.
pub const HOST_STAGE_SAMPLES: usize = 1 << 23;

/// An engine is given at most this many trials at a time, so that the rest take no memory.
pub const TRIALS_AT_ONCE: usize = 1 << 15;
/// At most this many reports wait between the engines and whoever keeps the progress.
pub const REPORTS_IN_TRANSIT: usize = 32;

/// Bytes that a scheduler is asked for beyond the forecast, which assumes noise: room for the high
/// scores of RFI and bright pulsars, and for a larger driver.
pub const MEMORY_MARGIN: u64 = 128 * MIB;

const MIB: u64 = 1 << 20;
/// Bytes in a sample or a score.
const WORD: u64 = 4;
/// The code, stacks and small allocations of the supervisor and a worker.
const PROGRAM: u64 = 64 * MIB;
/// An OpenCL driver with its compiler.
const DRIVER: u64 = 300 * MIB;
/// Bytes for each score above `smin` in a running trial. The score and its row take 8. The rest
/// are copies in the worker's reports, the supervisor's progress and the text of a checkpoint.
const POINT: f64 = 64.0;
/// Bytes for each peak of a running trial, with its copies in reports and a checkpoint's text.
const PEAK: f64 = 320.0;
/// Bytes for each peak of a report in transit.
const PEAK_IN_TRANSIT: f64 = 64.0;
/// Bytes for each trial that the CPU engine has been given. A device's trials are also remembered
/// for another attempt, and until an audit confirms them.
const TRIAL: u64 = 128;
const TRIAL_ON_GPU: u64 = 1024;
/// Bytes that describe a stored series or a DM, in all the copies of the job.
const STORED_SERIES: u64 = 2048;
const DM: u64 = 256;
/// Bytes for each orbit, in all the copies of the job and in its text.
const ORBIT: u64 = 512;
/// Bytes for each peak that is sifted, and for each cluster with its candidate and row of the table.
const SIFTED_PEAK: f64 = 208.0;
const CLUSTER: f64 = 1536.0;

/// How a job is run, as far as that decides its memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// Threads that compute on the CPU.
    pub threads: usize,
    /// GPUs that share the trials. 0 stands for the CPU engine.
    pub gpus: usize,
    /// Whether every score of the first trial is saved.
    pub periodogram: bool,
    /// Whether candidates are made too.
    pub sifting: bool,
    /// Whether to allow for sifting all the peaks that the trials may keep, and not only those of
    /// noise.
    pub flood: bool,
    /// Bytes that preparing a filterbank takes before the search.
    pub preparing: u64,
}

/// The number of trials that the CPU engine runs side by side. All `threads` work on each trial, so
/// several are needed only to fill the gaps between stages, and to occupy them with short series.
pub fn engine_threads(job: &Job, threads: usize) -> usize {
    let lengths = job
        .shapes()
        .map(|shape| searched_shape(job, shape).nsamples);
    ((1 << 25) / lengths.max().unwrap_or(1))
        .min(threads)
        .min(job.periodic_trials())
        .max(1)
}

/// The number of DMs that the CPU engine dedisperses in one reading of a filterbank, if their
/// series have `len` samples.
pub fn host_dm_batch(len: usize) -> usize {
    ((1 << 26) / len).clamp(1, 32)
}

/// The peak host memory of a checked job in bytes: the supervisor and its workers together.
///
/// A device's own buffers are not counted, even where it shares the host's memory, because the
/// OpenCL engine sizes them to what the device offers.
pub fn host_memory(job: &Job, usage: Usage) -> u64 {
    let for_shape = |shape| {
        let sizes = Sizes::new(job, shape);
        let mut searching = match usage.gpus as u64 {
            0 => cpu_engine(job, &sizes, usage.threads),
            gpus => gpus * opencl_engine(job, &sizes),
        };
        if usage.periodogram {
            searching += periodogram(&sizes);
        }
        // The engines have freed their buffers by the time that sifting begins.
        let sifting = match (usage.sifting, job.science) {
            (false, _) => 0,
            (_, Science::One) => {
                folding(job, &sizes, usage.threads) + sifting(job, &sizes, usage.flood)
            }
            (_, Science::Two) => {
                whitening(job, &sizes, usage.threads) + sifting(job, &sizes, usage.flood)
            }
        };
        // A search that sifts also packs its own series.
        let packs = usage.sifting && job.packing.is_some();
        let packing = u64::from(packs) * packing(job, &sizes, usage.threads);
        searching.max(sifting).max(packing).max(usage.preparing)
    };
    let for_pulses = |search| {
        let sifting = u64::from(usage.sifting) * pulses::sifting(search, usage.threads);
        let searching = pulses::searching(search, usage.threads, usage.gpus);
        searching.max(sifting).max(usage.preparing)
    };
    let buffers = job
        .shapes()
        .map(for_shape)
        .chain(job.pulses.as_ref().map(for_pulses));
    let buffers = buffers.max().unwrap_or(0);
    let described = match job.input {
        Input::Series(_) => STORED_SERIES,
        Input::Filterbank(_) => DM,
    };
    let orbits = job.orbits.as_ref().map_or(0, |bank| bank.held.len() as u64);
    let buffers = buffers + described * job.stored_count() as u64 + ORBIT * orbits;
    // The allocator does not hand all freed memory back to the system at once.
    PROGRAM + usage.gpus as u64 * DRIVER + buffers + buffers / 32
}

/// The plan for series of one shape, without its large tables.
struct Sizes {
    shape: Shape,
    /// Bytes in a series as it is stored, and as it is searched.
    series: u64,
    searched: u64,
    /// Bytes in its running sum, and in science 2 also in the reduced series before it is whitened.
    summed: u64,
    /// Bytes in the table of the Fourier filter.
    table: u64,
    /// Bytes that conditioning works on besides the stored series.
    working: u64,
    /// The ranges that have a trial period.
    ranges: Vec<RangePlan>,
}

impl Sizes {
    fn new(job: &Job, shape: Shape) -> Sizes {
        let ranges = range_plans(job, shape).into_iter();
        let searched = searched_shape(job, shape).nsamples;
        let (table, working) = match job.science {
            Science::One => Notch::len_for(&job.zap, shape).map_or((0, 0), |len| (len, 2 * len)),
            Science::Two => {
                // The host's work on the spectrum takes less than a word for each point.
                let points = fourier::points_for(searched);
                (4 * points, 5 * points + searched)
            }
        };
        Sizes {
            shape,
            series: WORD * shape.nsamples as u64,
            searched: WORD * searched as u64,
            summed: WORD * searched as u64 * if job.science == Science::One { 1 } else { 2 },
            table: WORD * table as u64,
            working: WORD * working as u64,
            ranges: ranges.filter(|range| range.rows > 0).collect(),
        }
    }

    /// The most that any range needs of something. A trial searches one range at a time.
    fn most(&self, need: impl Fn(&RangePlan) -> u64) -> u64 {
        self.ranges.iter().map(need).max().unwrap_or(0)
    }

    /// Bytes in the whole plan: the filter's table, and the transforms with their score factors.
    fn plan(&self) -> u64 {
        let words = |range: &RangePlan| (2 * range.widths.len() + 12) * range.transforms.len();
        self.table + WORD * self.ranges.iter().map(words).sum::<usize>() as u64
    }

    /// Bytes that a running trial keeps to find its peaks from: scores above `smin`, and quartiles.
    fn trial_state(&self) -> u64 {
        self.most(|range| {
            let segments = range.segments.map_or(0, |segments| segments.count);
            let quartiles = 6 * WORD * (range.widths.len() * segments) as u64;
            quartiles + (POINT * noise::points(range)) as u64
        })
    }

    /// The peaks that a trial of noise is expected to keep.
    fn peaks(&self, job: &Job) -> f64 {
        let found: f64 = self.ranges.iter().map(noise::peaks).sum();
        found.min(job.max_peaks as f64)
    }

    /// The most peaks that a trial can keep.
    fn most_peaks(&self, job: &Job) -> f64 {
        (self.ranges.iter().map(scores).sum::<u64>()).min(job.max_peaks as u64) as f64
    }

    /// Bytes in the peaks of `running` trials, and of those on their way to the checkpoint. A high
    /// `max_peaks` counts only as far as noise would reach it.
    fn peaks_in_hand(&self, job: &Job, running: u64) -> u64 {
        let usual = job.science.default_max_peaks() as f64;
        let each = self.most_peaks(job).min(usual).max(self.peaks(job));
        let in_transit = job.periodic_trials().min(REPORTS_IN_TRANSIT) as f64;
        (each * (PEAK * running as f64 + PEAK_IN_TRANSIT * in_transit)) as u64
    }
}

fn scores(range: &RangePlan) -> u64 {
    range.rows as u64 * range.widths.len() as u64
}

/// Bytes that the CPU engine holds.
fn cpu_engine(job: &Job, sizes: &Sizes, threads: usize) -> u64 {
    let chunk = sizes.most(|range| {
        let lengths = range.downsamplings.iter().map(|one| one.len as u64);
        let at_once = HOST_STAGE_SAMPLES.max(range.downsamplings[0].len) as u64;
        if range.cell.is_some() {
            // Science 2 holds twice as many samples of half the size, and no scores.
            return 2 * lengths.sum::<u64>().min(2 * at_once);
        }
        let segment = range.widths.len() * range.segments.map_or(0, |segments| segments.rows);
        let held = scores(range).min(HOST_SCORES.max(2 * segment) as u64);
        WORD * (lengths.sum::<u64>().min(at_once) + held)
    });
    // The series and its running sum, the filter's working space, and one chunk. Science 2 holds
    // a stored series whole only if it has holes, but that is not known until it has been read.
    let trial = sizes.series + sizes.summed + sizes.working + chunk + sizes.trial_state();
    let dm_groups = match job.to_dedisperse() {
        Some(filterbank) => {
            // One group may still be in use while the next is dedispersed.
            let group = host_dm_batch(sizes.shape.nsamples);
            let delays = WORD * (group * filterbank.freqs.len()) as u64;
            (2 * group).min(filterbank.dms.len()) as u64 * sizes.series + delays
        }
        None => 0,
    };
    let running = engine_threads(job, threads) as u64;
    running * trial
        + sizes.peaks_in_hand(job, running)
        + TRIAL * job.periodic_trials().min(TRIALS_AT_ONCE) as u64
        + threads as u64 * sizes.most(folding_scratch)
        + sizes.plan()
        + dm_groups
}

/// Bytes that a thread needs to fold any transform. Those of the longest series need the most.
fn folding_scratch(range: &RangePlan) -> u64 {
    let longest = range.transforms.iter().take_while(|t| t.downsampling == 0);
    let bytes = longest.map(|transform| {
        let (scratch, addresses) = match range.cell {
            None => {
                let words = pulsefold_kernels::room(transform.bins, transform.rows, &range.widths);
                (WORD * words as u64, 16 * transform.rows as u64)
            }
            Some(_) => (
                2 * pulsefold_kernels::padded::room(screened::size_of(transform)) as u64,
                0,
            ),
        };
        let page = pages::HUGE as u64;
        // Besides the scratch there are two addresses for each row, a page to align it, and a page
        // of the smaller scratch that it replaced.
        scratch.next_multiple_of(page) + addresses + 2 * page
    });
    bytes.max().unwrap_or(0)
}

/// Bytes that the OpenCL engine holds on the host for one device, if the device has room for all
/// the engine threads that it wants. The numbers are those of `crate::opencl` at their largest.
fn opencl_engine(job: &Job, sizes: &Sizes) -> u64 {
    // The number of engine threads follows from the longest series of a run, and a run may be given
    // only the shortest.
    let shortest = job.shapes().map(|shape| shape.nsamples).min().unwrap_or(1);
    let trials = job.periodic_trials() as u64;
    let threads = ((1 << 26) / shortest as u64).clamp(3, 6).min(trials);
    // Short series are searched in batches, which together take a quarter of the trials at most.
    let share =
        (job.packing.as_ref()).map_or(trials / (4 * threads), |_| job.template_count() as u64);
    let batch = match job.science {
        Science::One => (16 * MIB / sizes.series).min(share).clamp(1, 64),
        Science::Two => (32 * MIB / sizes.searched).min(share + 1).clamp(2, 64),
    };
    let running = threads * batch;

    // A queue's staging memory grows to its longest transfer. A filterbank goes up in blocks, and
    // an audit fetches its own copy of the dedispersed series.
    let (upload, fetched) = match &job.input {
        _ if job.packing.is_some() => (sizes.searched, threads * sizes.searched),
        Input::Series(_) if job.science == Science::One => (sizes.series, 0),
        Input::Series(_) => (batch * sizes.searched, sizes.series),
        Input::Filterbank(filterbank) => {
            let unpacked = filterbank.freqs.len() as u64 * filterbank.nsamples as u64;
            (unpacked.min(72 * MIB), sizes.series)
        }
    };
    let staging = upload.max(sizes.table).max(16 * MIB);
    // Any engine thread may hold a running sum for an audit. One at a time also conditions a
    // series again on the CPU.
    let audits = threads * sizes.searched + sizes.series + sizes.working + fetched;
    // In science 2 it folds whole transforms, and the host makes each member's filter.
    let audits = match job.science {
        Science::One => audits,
        Science::Two => audits + threads * (sizes.most(folding_scratch) + batch * sizes.searched),
    };
    // Scores come back in tiles of 1024, each of which has a score above `smin`, or one to a cell.
    let tiles = sizes.most(|range| match range.cell {
        Some(_) => 8 * noise::cells(range) as u64,
        None => scores(range).min((1024.0 * noise::points(range)) as u64),
    });
    let tiles = WORD * (running * tiles).min(threads << 27);
    // Reports are held back until the first audit has passed.
    let peaks = sizes.peaks_in_hand(job, (2 * running).min(trials));
    let given = TRIAL_ON_GPU * trials.min(TRIALS_AT_ONCE as u64);
    let states = running * sizes.trial_state() + peaks + given;
    threads * staging + audits + tiles + states + sizes.plan()
}

/// Bytes that packing holds: a group of series, of which several are conditioned side by side.
fn packing(job: &Job, sizes: &Sizes, threads: usize) -> u64 {
    let group = host_dm_batch(sizes.shape.nsamples).min(job.series_count()) as u64;
    let each = sizes.series + sizes.working + sizes.summed;
    group * sizes.series + group.min(engine_threads(job, threads) as u64) * each + sizes.table
}

/// Bytes in a periodogram: each score as an integer and as a float, and each period with its bins.
fn periodogram(sizes: &Sizes) -> u64 {
    sizes.most(|range| 2 * WORD * scores(range) + 12 * range.rows as u64)
}

/// Bytes in the peaks that are sifted, and in their clusters.
fn sifting(job: &Job, sizes: &Sizes, flood: bool) -> u64 {
    let each = match flood {
        true => sizes.most_peaks(job),
        false => sizes.peaks(job),
    };
    let each = (each * job.templates_of(0).len() as f64).min(job.max_peaks as f64);
    let peaks = (each * job.periodic_trials() as f64).min(MAX_SIFTED_PEAKS as f64);
    (SIFTED_PEAK * peaks + CLUSTER * peaks.min(MAX_CLUSTERS as f64)) as u64
}

/// Bytes in the series that science 1 folds candidates from, within the limits of the candidates crate.
fn folding(job: &Job, sizes: &Sizes, threads: usize) -> u64 {
    // They are downsampled to about two samples in the shortest bin, and summed in 64 bits.
    let bins = job.ranges.iter().map(|range| {
        range.ffa.period_min / range.ffa.bins_min.max(range.fold.bins) as f64 / sizes.shape.tsamp
    });
    let factor = (bins.fold(f64::INFINITY, f64::min) / 2.0).max(1.0) as u64;
    let summed = 2 * sizes.series / factor;
    let dedispersed = match job.input {
        Input::Filterbank(_) => sizes.series,
        Input::Series(_) => 0,
    };
    let each = sizes.series + summed.max(dedispersed + sizes.table + sizes.working);
    let at_once = (128 * MIB / sizes.series).min(threads as u64).max(1);
    let kept = (job.series_count() as u64 * summed).min(192 * MIB);
    at_once * each + kept
}

/// The same for science 2, which reads several series in a pass and whitens them side by side.
fn whitening(job: &Job, sizes: &Sizes, threads: usize) -> u64 {
    let count = job.series_count() as u64;
    let in_a_pass = (256 * MIB / sizes.series).clamp(1, 16).min(count);
    let at_once = (128 * MIB / sizes.series)
        .min(threads as u64)
        .clamp(1, in_a_pass);
    // The spectrum is measured meanwhile, and a signal is studied in several forms of its series.
    let whiteners = (at_once + 1) * (sizes.working + 2 * sizes.searched) + sizes.table;
    let folded = (4 * at_once + 7) * sizes.searched;
    let kept = (count * sizes.searched).min(128 * MIB);
    in_a_pass * (sizes.series + sizes.searched) + whiteners + folded + kept
}
