//! Measuring one detection in the samples: its DM, width and S/N, and whether it looks like a pulse.

use std::f64::consts::SQRT_2;
use std::ops::Range;

use anyhow::Result;
use pulsefold_input::picture::{Picture, is_narrow, subbands};

use super::cutout::{Boxcar, Cutout, Profile, Reader};
use super::event::{Event, Hit, Reason};

/// A cutout has this many widths of the pulse, and 8 to 16 columns in a width that has as many samples.
const WIDTHS: usize = 32;
const COLUMNS: usize = 8;
/// The DMs on either side that a cutout is searched at. They are a quarter of a width apart.
const STEPS: i32 = 12;
/// The most cutouts that follow a pulse to its DM and width.
const ATTEMPTS: usize = 6;
/// An event whose `dispersion` is under this is undispersed.
pub const DISPERSED: f64 = 4.0;
/// A burst that lags by this many standard deviations is dispersed, whatever its S/N at DM 0.
const PLAIN_LAG: f64 = 20.0;

/// A brighter pulse is weighed over DM as if it had this S/N. The top of its curve is too rough to trust.
const SHARPEST: f64 = 15.0;
/// The S/N of a column from which a pulse shows its shape.
const RESOLVED: f64 = 30.0;

/// What measuring a detection has shown.
pub struct Measured {
    /// A new event, unless nothing was left of the detection without the known ones.
    pub event: Option<Event>,
    /// The samples that were read, with an allowance for each read.
    pub cost: f64,
}

/// The best view of a pulse in one cutout.
struct Fit {
    dm: f64,
    dm_error: f64,
    profile: Profile,
    boxcar: Boxcar,
    /// Whether its DM or its width may lie beyond those that were tried.
    is_open: bool,
}

/// A cutout around a pulse that has about `width` of its columns.
struct View<'a> {
    cutout: Cutout<'a>,
    width: usize,
    /// The change in DM that smears it by that width.
    dm_scale: f64,
    /// The most columns in a boxcar.
    widest: usize,
}

/// Measures `hit`, without the samples of the `known` events. Events end at `threshold`.
pub fn measure(reader: &Reader, hit: &Hit, known: &[&Event], threshold: f64) -> Result<Measured> {
    let (tsamp, mut cost) = (reader.filterbank.shape.tsamp, 0.0);
    let mut read = |dm: f64, start: f64, width: f64| {
        cost += reader.lags.len() as f64 * (WIDTHS as f64 * width + 4096.0);
        // In red noise a wider boxcar only seems better, and the search has allowed for that.
        View::read(
            reader,
            dm,
            start,
            width,
            (1.3 * hit.width / tsamp + 1.0).min(reader.widest as f64),
        )
    };
    let sharp = Vec::from_iter(known.iter().filter(|event| !is_floor(reader, event, hit)));
    let erase = |view: &mut View| sharp.iter().for_each(|event| view.cutout.erase(event));
    let mut view = read(hit.dm, hit.start / tsamp, hit.width / tsamp)?;
    let white = view.at_centre(hit.width / tsamp);
    erase(&mut view);
    // Beyond the ends of the data, the search saw their mirror image.
    let end = hit.span().1 / tsamp + hit.dm * reader.lags[reader.lags.len() - 1];
    let is_cut = hit.start < 0.0 || end > reader.filterbank.shape.nsamples as f64;
    let left = view.at_centre(hit.width / tsamp);
    if left < threshold - 1.0 && (is_cut || left != white) {
        return Ok(Measured { event: None, cost });
    }
    let mut fit = view.fit();
    for _ in 1..ATTEMPTS {
        if !fit.is_open {
            break;
        }
        let (start, width) = view.samples(&fit);
        view = read(fit.dm.max(0.0), start, width)?;
        erase(&mut view);
        fit = view.fit();
    }

    let ((start, width), step) = (view.samples(&fit), view.cutout.step as f64);
    let seconds = |column: usize| (fit.profile.first as f64 + column as f64 * step) * tsamp;
    let (from, to) = extent(&fit);
    let run = fit.boxcar.start..fit.boxcar.start + fit.boxcar.width;
    let strength = |channels| view.cutout.profile_of(fit.dm, channels).snr(run.clone());
    let strengths = Vec::from_iter(subbands(reader.lags.len()).map(strength));
    let seen = &strengths[judged_subbands(reader, fit.dm, start, width)];
    let shows_shape = seen.len() >= 8 && 2 * seen.len() > strengths.len();
    let total: f64 = strengths.iter().map(|one| one.max(0.0)).sum();
    // The search measured the noise at this width over far more samples, red noise included.
    let scale = (1.05 * hit.snr / white.min(left).max(1.0)).min(1.0);
    let (snr, dispersion) = (
        fit.boxcar.snr * scale,
        view.dispersion(reader, &fit, scale)?,
    );
    let reasons = [
        (Reason::Noisy, snr < threshold - 1.5),
        (Reason::Narrow, is_narrow(seen)),
        (Reason::Undispersed, dispersion < DISPERSED),
        (
            Reason::Shape,
            shows_shape && scale * view.far_off(&fit) > (0.75 * snr).max(5.0),
        ),
        (Reason::Noisy, fit.boxcar.snr < 3.5 * local_noise(&fit)),
    ];
    let event = Event {
        snr,
        start: start * tsamp,
        width: width * tsamp,
        peak: (fit.profile.first as f64 + peak(&fit) * step) * tsamp,
        dm: Some(fit.dm.max(0.0)),
        dm_error: Some(fit.dm_error).filter(|_| reader.sweep() > 0.0),
        reason: reasons
            .into_iter()
            .find_map(|(reason, holds)| holds.then_some(reason)),
        heights: (subbands(reader.lags.len()).zip(&strengths))
            .map(|(own, strength)| strength * view.cutout.counts(run.len()) / own.len() as f64)
            .collect(),
        dispersion,
        extent: (seconds(from), seconds(to)),
        shares: strengths
            .iter()
            .map(|one| one.max(0.0) / total.max(1e-9))
            .collect(),
        ..Event::of_hit(hit, tsamp / reader.filterbank.spectra as f64)
    };
    Ok(Measured {
        event: Some(event),
        cost,
    })
}

/// The sub-bands in which a pulse of `width` samples from `start` on lies within the data. If it sweeps
/// by under four widths there, its DM is unsure and the missing ones count against it.
fn judged_subbands(reader: &Reader, dm: f64, start: f64, width: f64) -> Range<usize> {
    let lags = Vec::from_iter(subbands(reader.lags.len()).map(|own| dm * reader.lags[own.end - 1]));
    let ends = [0.0, reader.filterbank.shape.nsamples as f64 - width];
    let [from, to] = ends.map(|end| lags.partition_point(|lag| start + lag < end));
    match from < to && lags[to - 1] - lags[from] >= 4.0 * width {
        true => from..to,
        false => 0..lags.len(),
    }
}

/// Whether `event` is no more than a raised floor under `hit`: much wider, smeared at its DM, and not
/// so bright that its edges would matter.
fn is_floor(reader: &Reader, event: &Event, hit: &Hit) -> bool {
    let sweep = reader.sweep() * reader.filterbank.shape.tsamp;
    event.width >= 4.0 * hit.width
        && (event.dm_or_zero() - hit.dm).abs() * sweep >= 8.0 * hit.width
        && event.snr <= 20.0 * hit.snr
}

impl<'a> View<'a> {
    /// The view of a pulse of `width` samples from `start` on. No boxcar is wider than `widest`.
    fn read(reader: &'a Reader, dm: f64, start: f64, width: f64, widest: f64) -> Result<View<'a>> {
        let step = ((width + 0.5) as usize / COLUMNS).max(1);
        let own = libm::round(width / step as f64) as usize;
        // With this parity the pulse's columns lie in the very middle.
        let columns = WIDTHS * own.max(4) + own % 2;
        Ok(View {
            cutout: Cutout::read(reader, dm, start + width / 2.0, step, columns)?,
            width: own.max(2),
            widest: ((widest / step as f64) as usize).clamp(1, 3 * own.max(2)),
            dm_scale: match reader.sweep() > 0.0 {
                true => (own.max(2) * step) as f64 / reader.sweep(),
                false => 0.0,
            },
        })
    }

    /// The S/N of `width` samples in the middle.
    fn at_centre(&self, width: f64) -> f64 {
        let own = libm::round(width / self.cutout.step as f64) as usize;
        let profile = self.cutout.profile(self.cutout.dm);
        profile.best([own].into_iter(), 0).snr
    }

    /// The first sample and the width of the boxcar of `fit`.
    fn samples(&self, fit: &Fit) -> (f64, f64) {
        let (Boxcar { start, width, .. }, step) = (fit.boxcar, self.cutout.step);
        (
            fit.profile.first as f64 + (start * step) as f64,
            (width * step) as f64,
        )
    }

    fn best_at(&self, dm: f64) -> (Profile, Boxcar) {
        let profile = self.cutout.profile(dm);
        let boxcar = profile.best(1..=self.widest, 2 * self.width);
        (profile, boxcar)
    }

    /// Finds the best DM on a grid, and then on a finer one. Each DM counts by its likelihood.
    fn fit(&self) -> Fit {
        let step = self.dm_scale / 4.0;
        let at = |dm: f64| (dm, self.best_at(dm).1.snr);
        let coarse =
            Vec::from_iter((-STEPS..=STEPS).map(|n| at(self.cutout.dm + step * f64::from(n))));
        let (mut dm, mut dm_error) = weighed(&coarse);
        if dm_error < step {
            let fine = Vec::from_iter((-8..=8).map(|n| at(dm + step / 4.0 * f64::from(n))));
            (dm, dm_error) = weighed(&fine);
        }
        let (profile, boxcar) = self.best_at(dm);
        let is_far = dm > 0.0 && (dm - self.cutout.dm).abs() > f64::from(STEPS) / 2.0 * step;
        let is_coarse = self.cutout.step > 1 && boxcar.width < COLUMNS / 2;
        Fit {
            dm,
            dm_error: dm_error.max(step / 8.0),
            profile,
            boxcar,
            is_open: is_far
                || is_coarse
                || boxcar.width > 2 * self.width
                || 3 * boxcar.width < self.width,
        }
    }

    /// The square of the standard deviations by which the DM of `fit` is above 0. `scale` corrects an S/N
    /// for red noise.
    fn dispersion(&self, reader: &Reader, fit: &Fit, scale: f64) -> Result<f64> {
        let ((start, width), sweep) = (self.samples(fit), fit.dm * reader.sweep());
        if fit.dm >= 8.0 * self.dm_scale {
            return Ok(f64::INFINITY);
        } else if sweep < 0.1 * width {
            return Ok(0.0);
        }
        let [snr, at_zero] = [fit.boxcar, self.best_at(0.0).1].map(|own| scale * own.snr.max(0.0));
        let gain = snr * snr - at_zero * at_zero;
        let len = reader.filterbank.shape.nsamples;
        let first = start + fit.dm * reader.lags[0];
        let samples = first as usize..len.min((first + width + sweep) as usize);
        if at_zero < 0.85 * snr || samples.is_empty() {
            return Ok(gain);
        }
        // A boxcar that fits a bright burst badly may fit better at a wrong DM. Its lag is not misled.
        let lag = Picture::read(&reader.channels, &reader.lags, &samples, len)?
            .lag()
            .max(0.0);
        // A saturated burst may be wider than any boxcar, and so as bright at every DM.
        Ok(match lag > PLAIN_LAG {
            true => lag * lag,
            false => gain.min(lag * lag),
        })
    }

    /// The highest S/N where the DM of `fit` is wrong by twelve widths.
    fn far_off(&self, fit: &Fit) -> f64 {
        let width = fit.boxcar.width;
        let away = 12.0 * self.dm_scale * width.max(2).min(self.width) as f64 / self.width as f64;
        let best = |dm: f64| {
            self.cutout
                .profile(dm)
                .best([width].into_iter(), 8 * self.width)
        };
        best(fit.dm - away).snr.max(best(fit.dm + away).snr)
    }
}

/// The mean of the DMs of `curve`, each weighted by the likelihood of its S/N, and its standard error.
fn weighed(curve: &[(f64, f64)]) -> (f64, f64) {
    let peak = curve.iter().fold(0.0, |peak, one| one.1.max(peak));
    let scale = (SHARPEST / peak).min(1.0);
    let weight =
        |snr: f64| libm::exp((snr.max(0.0) * snr.max(0.0) - peak * peak) * scale * scale / 2.0);
    let mean_of = |value: &dyn Fn(f64) -> f64| {
        let weighted = curve.iter().map(|&(dm, snr)| weight(snr) * value(dm));
        weighted.sum::<f64>() / curve.iter().map(|&(_, snr)| weight(snr)).sum::<f64>()
    };
    let mean = mean_of(&|dm| dm);
    (
        mean,
        scale * mean_of(&|dm| (dm - mean) * (dm - mean)).sqrt(),
    )
}

/// Where the pulse peaks, in columns. That is the middle of its boxcar, unless it is bright enough to
/// show the centre of its top third.
fn peak(fit: &Fit) -> f64 {
    let Boxcar { start, width, .. } = fit.boxcar;
    let values = &fit.profile.values[start..start + width];
    let highest = values.iter().copied().fold(0.0, f64::max);
    if highest < RESOLVED {
        return start as f64 + width as f64 / 2.0;
    }
    let weights = || {
        values
            .iter()
            .map(|value| (value - highest * 2.0 / 3.0).max(0.0))
    };
    let moment: f64 = (start..)
        .zip(weights())
        .map(|(at, weight)| (at as f64 + 0.5) * weight)
        .sum();
    moment / weights().sum::<f64>()
}

/// The columns from which and up to which the pulse stands above the noise, with half a width more.
fn extent(fit: &Fit) -> (usize, usize) {
    let (Boxcar { start, width, .. }, len) = (fit.boxcar, fit.profile.values.len());
    let is_high = |from: usize| fit.profile.snr(from..from + width) > 3.0;
    let (mut from, mut to) = (start, start + width);
    // A dip of one width does not end it.
    while (1..=2).any(|n| from >= n * width && is_high(from - n * width)) {
        from -= width;
    }
    while (1..=2).any(|n| to + n * width <= len && is_high(to + (n - 1) * width)) {
        to += width;
    }
    (from.saturating_sub(width / 2), to + width / 2)
}

/// The noise of the pulse's boxcar beside the pulse, over that of white noise. It is taken from the
/// steps between adjacent boxcars, so that the broad smear of another event does not count.
fn local_noise(fit: &Fit) -> f64 {
    let (width, (from, to)) = (fit.boxcar.width, extent(fit));
    let snr = |at: usize| fit.profile.snr(at..at + width);
    let starts = (0..(fit.profile.values.len() + 1).saturating_sub(2 * width))
        .filter(|at| at + 2 * width <= from || *at >= to);
    let mut sizes = Vec::from_iter(starts.map(|at| (snr(at + width) - snr(at)).abs() / SQRT_2));
    sizes.sort_by(f64::total_cmp);
    sizes
        .get(sizes.len() / 2)
        .map_or(0.0, |middle| 1.4826 * middle)
}
