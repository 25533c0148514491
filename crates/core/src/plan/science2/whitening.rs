//! What whitening needs to know before it has seen a series.

use std::ops::Range;

use super::fourier::{self, Complex};
use super::reduction::Reduction;
use crate::job::{Job, Shape, ZapBand};

/// The plan for whitening series of one shape.
#[derive(Debug)]
pub struct Whitening {
    pub reduction: Reduction,
    /// The points in the transform, and the bins in the spectrum.
    pub points: usize,
    /// See [`fourier::twiddles`].
    pub twiddles: Vec<Complex>,
    /// The bin of the shortest period that is searched.
    pub(super) fastest: f64,
    /// The bins that the user's lists remove, in order and apart.
    pub(super) zapped: Vec<Range<usize>>,
}

impl Whitening {
    /// The plan for the ranges and the zap list of `job`, in series that are stored with `shape`.
    pub fn new(job: &Job, shape: Shape) -> Whitening {
        let (ranges, zap) = (&job.ranges, &job.zap);
        let reduction = Reduction::new(ranges, shape);
        let points = fourier::points_for(reduction.shape.nsamples);
        let padded_seconds = 2.0 * points as f64 * reduction.shape.tsamp;
        let bin = |hz: f64| libm::round(hz * padded_seconds).min(points as f64) as usize;
        let widened = |band: &ZapBand| {
            let grow = (1.0 / shape.duration() - (band.high - band.low)).max(0.0) / 2.0;
            (bin(band.low - grow), bin(band.high + grow) + 1)
        };
        let mut bands: Vec<(usize, usize)> = zap.iter().map(widened).collect();
        bands.sort_unstable();
        let mut zapped: Vec<Range<usize>> = Vec::new();
        for (low, high) in bands {
            let unzapped = low.max(zapped.last().map_or(0, |last| last.end))..high.min(points);
            zapped.extend(Some(unzapped).filter(|bins| !bins.is_empty()));
        }
        let periods = ranges.iter().map(|range| range.ffa.period_min);
        Whitening {
            reduction,
            points,
            twiddles: fourier::twiddles(points),
            fastest: padded_seconds / periods.fold(f64::INFINITY, f64::min),
            zapped,
        }
    }

    /// The distance between two bins of the spectrum, in Hz.
    pub fn bin_hz(&self) -> f64 {
        0.5 / (self.points as f64 * self.reduction.shape.tsamp)
    }

    /// The share of the padded series that is data. Padding makes neighbouring bins alike, and this
    /// is how much of an independent value each one is.
    pub(super) fn filled(&self) -> f64 {
        self.reduction.shape.nsamples as f64 / (2 * self.points) as f64
    }
}
