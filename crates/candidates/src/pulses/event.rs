//! One burst, and the detections that it is made from.

use std::fmt;

use pulsefold_core::job::{Blank, PulseFilterbank};

/// A detection in physical units.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    pub snr: f64,
    /// The seconds at which its boxcar starts at the top of the band, and for which it lasts.
    pub start: f64,
    pub width: f64,
    /// Its DM, or 0 for a series that has none.
    pub dm: f64,
    /// The number of its stored series, or 0 in a filterbank.
    pub series: usize,
}

impl Hit {
    /// The seconds at which its boxcar starts and ends.
    pub fn span(&self) -> (f64, f64) {
        (self.start, self.start + self.width)
    }
}

/// Why an event is taken for interference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It was bright and undispersed, and was taken out before the search.
    Blanked,
    /// It is as bright at DM 0 as at any other.
    Undispersed,
    /// Most of it lies in a tenth of the band.
    Narrow,
    /// Its S/N does not fall on either side of its DM, as that of a dispersed pulse would.
    Shape,
    /// It does not stand out from the samples around it.
    Noisy,
    /// It lies among so many that it was not measured, and no measured event has its DM.
    Storm,
}

/// The word in the `reason` column.
impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Reason::Blanked => "blanked",
            Reason::Undispersed => "undispersed",
            Reason::Narrow => "narrow",
            Reason::Shape => "shape",
            Reason::Noisy => "noisy",
            Reason::Storm => "storm",
        })
    }
}

/// One burst: a row of `pulses.csv`.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The S/N of the best boxcar at the refined DM.
    pub snr: f64,
    /// The S/N of its strongest detection.
    pub snr_search: f64,
    /// The number of events that noise would give at `snr_search` or above, in the whole search.
    pub false_alarms: f64,
    /// The seconds at which that boxcar starts at the top of the band.
    pub(crate) start: f64,
    /// The seconds for which it lasts.
    pub width: f64,
    /// The seconds at which it peaks. Unless it is bright, that is the middle of the boxcar.
    pub(crate) peak: f64,
    /// The DM in pc cm^-3, unless the input is a series that has none.
    pub dm: Option<f64>,
    /// Its standard error, if it was measured in a filterbank.
    pub dm_error: Option<f64>,
    /// The number of detections that belong to it.
    pub members: usize,
    /// Why it was set aside, if it was.
    pub reason: Option<Reason>,
    /// The index of its source, if it has one.
    pub source: Option<usize>,
    /// The square of the standard deviations by which its DM is above 0.
    pub(crate) dispersion: f64,
    /// The time between the input's samples, in seconds.
    pub(crate) tsamp: f64,
    /// The seconds between which it stands above the noise at the top of the band.
    pub(crate) extent: (f64, f64),
    /// If it was measured, each sub-band's share of it, and its height there in stored counts.
    pub(crate) shares: Vec<f64>,
    pub(crate) heights: Vec<f64>,
    pub(crate) series: usize,
}

impl Event {
    /// The event that is known only by its strongest detection.
    pub(crate) fn of_hit(hit: &Hit, tsamp: f64) -> Event {
        Event {
            snr: hit.snr,
            snr_search: hit.snr,
            false_alarms: 0.0,
            start: hit.start,
            width: hit.width,
            peak: hit.start + hit.width / 2.0,
            dm: Some(hit.dm),
            dm_error: None,
            members: 0,
            reason: None,
            source: None,
            dispersion: f64::INFINITY,
            tsamp,
            extent: (hit.start - hit.width, hit.start + 2.0 * hit.width),
            shares: Vec::new(),
            heights: Vec::new(),
            series: hit.series,
        }
    }

    pub(crate) fn of_blank(blank: &Blank, filterbank: &PulseFilterbank) -> Event {
        let tsamp = filterbank.shape.tsamp;
        let hit = Hit {
            snr: blank.snr,
            start: blank.samples.start as f64 * tsamp,
            width: blank.samples.len() as f64 * tsamp,
            dm: 0.0,
            series: 0,
        };
        Event {
            reason: Some(Reason::Blanked),
            ..Event::of_hit(&hit, tsamp / filterbank.spectra as f64)
        }
    }

    /// The time of its peak at the top of the band, in seconds from the input's first sample.
    pub fn time(&self) -> f64 {
        self.peak - self.tsamp / 2.0
    }

    /// The number of the input's sample at that time. Of two, it is the earlier.
    pub fn sample(&self) -> i64 {
        libm::floor(self.time() / self.tsamp + 0.25) as i64
    }

    /// Its width in the input's samples.
    pub fn samples(&self) -> u64 {
        libm::round(self.width / self.tsamp) as u64
    }

    /// Its MJD, if the observation starts at `mjd`.
    pub fn mjd(&self, mjd: Option<f64>) -> Option<f64> {
        mjd.map(|start| start + self.time() / 86_400.0)
    }

    /// Its DM, or 0 if it has none.
    pub(crate) fn dm_or_zero(&self) -> f64 {
        self.dm.unwrap_or(0.0)
    }
}
