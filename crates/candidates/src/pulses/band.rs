//! What one event looks like at another DM.

use std::ops::Range;

use pulsefold_core::job::{DISPERSION_CONSTANT, PulseInput, PulseSearch};
use pulsefold_core::result::Detection;
use pulsefold_input::picture::subbands;

use super::event::{Event, Hit};

/// The delays across the band, in seconds for a DM of 1. They are 0 if the band is not known.
pub struct Band {
    /// At the top and at the bottom of each sub-band.
    subbands: Vec<(f64, f64)>,
    /// On average, and at the bottom of the band.
    pub pivot: f64,
    pub sweep: f64,
}

impl Band {
    /// The band of `search`. `edges` are those of its time series, in MHz.
    pub fn new(search: &PulseSearch, edges: Option<(f64, f64)>) -> Band {
        let lags: Vec<f64> = match (&search.input, edges) {
            (PulseInput::Filterbank(own), _) => {
                own.lags().iter().map(|lag| lag * own.shape.tsamp).collect()
            }
            (_, Some((low, high))) => {
                let mhz = (0..1024).map(|index| high - (high - low) * f64::from(index) / 1023.0);
                let lag =
                    |mhz: f64| DISPERSION_CONSTANT * (1.0 / (mhz * mhz) - 1.0 / (high * high));
                mhz.map(lag).collect()
            }
            (_, None) => vec![0.0],
        };
        let ends = |own: Range<usize>| (lags[own.start], lags[own.end - 1]);
        Band {
            subbands: subbands(lags.len()).map(ends).collect(),
            pivot: lags.iter().sum::<f64>() / lags.len() as f64,
            sweep: lags[lags.len() - 1],
        }
    }

    /// The time at which `hit` reaches the middle of the band. That is much the same at every DM.
    pub fn middle(&self, hit: &Hit) -> f64 {
        hit.start + hit.width / 2.0 + hit.dm * self.pivot
    }

    /// Whether the seconds `span` at `dm` meet the boxcar of `hit` in any channel.
    pub fn crosses(&self, (from, to): (f64, f64), dm: f64, hit: &Hit) -> bool {
        let later = (dm - hit.dm) * self.sweep;
        from + later.min(0.0) < hit.span().1 && to + later.max(0.0) > hit.start
    }

    /// The share of `event` that lies in the boxcar of `hit`.
    pub fn overlap(&self, event: &Event, hit: &Hit) -> f64 {
        let difference = event.dm_or_zero() - hit.dm;
        let of_subband = |(index, (top, bottom)): (usize, &(f64, f64))| {
            let (one, other) = (difference * top, difference * bottom);
            let (from, to) = (
                event.start + one.min(other),
                event.start + event.width + one.max(other),
            );
            let own = event.shares.get(index).copied();
            let within = (to.min(hit.span().1) - from.max(hit.start)).max(0.0) / (to - from);
            within * own.unwrap_or(1.0 / self.subbands.len() as f64)
        };
        self.subbands.iter().enumerate().map(of_subband).sum()
    }

    /// Whether `hit` may be no more than a view of `event`.
    pub fn explains(&self, event: &Event, hit: &Hit) -> bool {
        let most =
            || Detection::most_from(event.snr, event.width, hit.width, self.overlap(event, hit));
        self.crosses(event.extent, event.dm_or_zero(), hit) && hit.snr <= most()
    }

    /// How far the DM of `event` may be from that of its source. A pulse's own shape moves it too.
    pub fn dm_doubt(&self, event: &Event) -> f64 {
        (event.width / 4.0 / self.sweep).max(event.dm_error.unwrap_or(0.0))
    }
}
