//! Telling the user of science 1 that the data call for science 2.

use pulsefold_core::Science;
use pulsefold_core::job::{Input, Job, SearchRange, Shape};
use pulsefold_core::plan::Reduction;
use pulsefold_engine::{PowerSpectrum, raw_series, whiten};
use pulsefold_input::Data;

/// The fewest and the most samples that are looked at, once they are reduced. The limit keeps the
/// look far cheaper than a trial, in time and in memory.
const FEWEST: usize = 512;
const MOST: usize = 1 << 18;
/// A train of lines may be a pulsar down to this period in seconds, even where none is searched for.
const PULSARS: f64 = 0.1;
/// The longest bin in seconds, which leaves the mains and its first overtones below Nyquist.
const LONGEST_BIN: f64 = 0.004;
/// Noise is red if its power falls by this factor over a decade of frequency.
const RED: f64 = 4.0;
/// The lower quartile of the noise's power, over its mean.
const LOWER_QUARTILE: f64 = 0.29;
/// Beside a line with this many times their power, the other bins show only its skirts.
const LINE: f64 = 500.0;
/// A birdie this far above the continuum gives science 1 false candidates.
const HUM: f64 = 50.0;

/// Logs a note if `job` is of science 1 and its first series shows red noise or hum. Uses the
/// current rayon pool.
pub fn suggest_science_2(job: &Job, data: &Data) {
    if job.science != Science::One || !log::log_enabled!(log::Level::Info) {
        return;
    }
    let Some((spectrum, seconds)) = spectrum(job, data) else {
        return;
    };
    let red = is_red(job, &spectrum, seconds).then(|| "red noise".to_owned());
    let hum = hum(job, &spectrum).map(|hz| format!("hum near {hz:.0} Hz"));
    let found: Vec<String> = red.into_iter().chain(hum).collect();
    if !found.is_empty() {
        let found = found.join(" and ");
        log::info!("the data show {found}, which --science 2 would remove");
    }
}

/// The spectrum of the start of the first series, and the seconds that it covers. A series that
/// cannot be read gives none, and is left for the search to report.
fn spectrum(job: &Job, data: &Data) -> Option<(PowerSpectrum, f64)> {
    let ranges = || job.ranges.iter().map(|range| range.ffa);
    let period = ranges().map(|ffa| ffa.period_min).fold(PULSARS, f64::min);
    let bins = ranges().map(|ffa| ffa.period_min / ffa.bins_min as f64);
    let bins = (period / bins.fold(LONGEST_BIN, f64::min)).ceil() as usize;
    let range = SearchRange::new(period, 2.0 * period, bins, bins);
    let mut look = Job::new(job.input.clone(), vec![range]);

    let whole = job.shape(0);
    let factor = Reduction::new(&look.ranges, whole).factor;
    let shape = Shape {
        nsamples: whole.nsamples.min(factor.saturating_mul(MOST)),
        ..whole
    };
    if shape.nsamples / factor < FEWEST {
        return None;
    }
    if let Input::Filterbank(filterbank) = &mut look.input {
        filterbank.series_len = shape.nsamples;
    }
    let mut samples = raw_series(&look, data, 0).ok()?;
    let samples = &mut samples[..shape.nsamples];
    taper(samples);
    Some((whiten(&look, shape, samples).spectrum, shape.duration()))
}

/// Fades the series in and out. Otherwise the skirts of a bright pulsar's harmonics would pass for
/// red noise. The samples are halved, so that they stay in range once their mean is gone.
fn taper(samples: &mut [i32]) {
    let len = samples.len() as f64;
    let mean = samples.iter().map(|&x| i64::from(x)).sum::<i64>() as f64 / len;
    let step = 1.0 / len;
    for (index, sample) in samples.iter_mut().enumerate() {
        let time = (index as f64 + 0.5) * step;
        let arch = 4.0 * time * (1.0 - time);
        *sample = ((f64::from(*sample) - mean) * arch * arch / 2.0) as i32;
    }
}

/// Whether the noise is red at the lowest frequency that is searched and that the running median
/// lets through.
fn is_red(job: &Job, spectrum: &PowerSpectrum, seconds: f64) -> bool {
    let periods = job.ranges.iter().map(|range| range.ffa.period_max);
    // The first few Fourier bins are too few to measure a level in.
    let longest = (periods.fold(0.0, f64::max))
        .min(job.dereddening.rmed_width)
        .min(seconds / 12.0);
    // A bright pulsar's lines can lift the continuum, but leave the bins between them low.
    let near = (spectrum.powers()).filter(|&(hz, _)| (0.5..1.5).contains(&(hz * longest)));
    let mut near: Vec<f64> = near.map(|(_, power)| power).collect();
    near.sort_by(f64::total_cmp);
    let between = near
        .get(near.len() / 4)
        .map_or(0.0, |low| low / LOWER_QUARTILE);
    let is_skirt = near.last().is_some_and(|&line| line > LINE * between);
    !is_skirt
        && spectrum.continuum(1.0 / longest).min(2.0 * between)
            > RED * spectrum.continuum(10.0 / longest).max(1.0)
}

/// The frequency of the strongest birdie that the user has not zapped, in Hz.
fn hum(job: &Job, spectrum: &PowerSpectrum) -> Option<f64> {
    let notched = &spectrum.notched;
    let is_left = |hz: f64| {
        let band = notched.get(notched.partition_point(|band| band.end <= hz));
        band.is_some_and(|band| {
            let mut zapped = job.zap.iter();
            band.start <= hz && !zapped.any(|zap| zap.low <= band.end && band.start <= zap.high)
        })
    };
    let birdies = (spectrum.powers())
        .filter(|&(hz, power)| power > HUM * spectrum.continuum(hz) && is_left(hz));
    birdies.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(hz, _)| hz)
}
