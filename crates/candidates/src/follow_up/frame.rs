//! Where and when the periods of a search hold, and what they are at the barycentre.

use pulsefold_core::job::{DISPERSION_CONSTANT, Input, Job};
use pulsefold_formats::telescopes::Site;

use super::settings::FollowUp;
use pulsefold_input::barycentre::{DAY, Motion, known_position};

/// From 1941 to 2105. A header's date outside these is a placeholder.
const DATES: std::ops::Range<f64> = 30_000.0..90_000.0;

/// The frame of an observation's samples.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    /// Whether they have been barycentred, if that is known.
    pub is_barycentric: Option<bool>,
    /// The telescope, or the Earth's centre if that is not known.
    pub site: Site,
    /// Right ascension and declination, in degrees.
    pub position: Option<(f64, f64)>,
    /// The MJD of the first sample.
    pub start: Option<f64>,
}

/// A pulsar's spin at one moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    /// In seconds.
    pub period: f64,
    /// In m/s^2, positive away from us.
    pub acceleration: f64,
    /// An MJD: in UTC at a telescope, and in TDB at the barycentre.
    pub epoch: Option<f64>,
}

impl Frame {
    /// What the header of `job` says, unless `follow_up` says otherwise.
    pub fn new(job: &Job, follow_up: &FollowUp) -> Frame {
        let observed = &job.observation;
        let named = || Site::named(observed.telescope.as_deref()?);
        Frame {
            is_barycentric: follow_up.is_barycentric,
            site: (follow_up.site.clone().or_else(named)).unwrap_or_else(Site::geocentre),
            position: follow_up.position.or(known_position(observed.position)),
            start: observed.mjd.filter(|mjd| DATES.contains(mjd)),
        }
    }

    /// The word in the `frame` column.
    pub fn name(&self) -> Option<&'static str> {
        (self.is_barycentric).map(|is| if is { "barycentric" } else { "topocentric" })
    }

    /// The site, if periods are converted from it.
    pub fn assumed_site(&self) -> Option<&Site> {
        (self.is_barycentric == Some(false) && self.lack().is_none()).then_some(&self.site)
    }

    /// What keeps periods from being given at the barycentre, if anything.
    pub fn lack(&self) -> Option<&'static str> {
        match self.is_barycentric {
            Some(true) => None,
            None => Some("it is not known whether the data are barycentred (give --frame)"),
            _ if self.start.is_none() => Some("the header has no date"),
            _ if self.position.is_none() => Some("the header has no position (give --position)"),
            _ => None,
        }
    }

    /// The MJD of the moment `seconds` after the first sample.
    pub fn epoch(&self, seconds: f64) -> Option<f64> {
        Some(self.start? + seconds / DAY)
    }

    /// The Doppler shift and the acceleration of the samples' frame at `seconds` after the first, and
    /// that moment at the barycentre.
    fn motion(&self, seconds: f64) -> Option<(f64, f64, Option<f64>)> {
        if self.is_barycentric? {
            return Some((0.0, 0.0, self.epoch(seconds)));
        }
        let motion = Motion::of(self.site.position, self.position?, self.epoch(seconds)?);
        Some((motion.doppler, motion.acceleration, Some(motion.epoch)))
    }

    /// The barycentric MJD of the first of `seconds` of data, and the share by which a time at the barycentre
    /// is longer than theirs.
    pub fn clock(&self, seconds: f64) -> Option<(f64, f64)> {
        let (doppler, _, middle) = self.motion(seconds / 2.0)?;
        Some((middle? - seconds / 2.0 * (1.0 + doppler) / DAY, doppler))
    }

    /// The seconds by which a pulse at `dm` is late in the series of `job`.
    pub fn dispersion_delay(&self, job: &Job, dm: f64) -> f64 {
        self.reference_frequency(job)
            .map_or(0.0, |mhz| DISPERSION_CONSTANT * dm / (mhz * mhz))
    }

    /// The frequency in MHz to which the series of `job` are dedispersed, unless it is infinite or unknown.
    pub fn reference_frequency(&self, job: &Job) -> Option<f64> {
        match (self.is_barycentric, &job.input) {
            (Some(true), _) => None,
            (_, Input::Filterbank(filterbank)) => Some(filterbank.freqs[0]),
            _ => job.observation.band.map(|band| band.1),
        }
    }

    /// The spin at the barycentre of a pulsar that is seen with `period` and `acceleration` at
    /// `seconds` after the first sample.
    pub fn to_barycentre(&self, period: f64, acceleration: f64, seconds: f64) -> Option<Timing> {
        let (doppler, towards, epoch) = self.motion(seconds)?;
        // A search without accelerations has not measured one, so it has no part that is the site's.
        let towards = if acceleration == 0.0 { 0.0 } else { towards };
        Some(Timing {
            period: period * (1.0 + doppler),
            acceleration: acceleration + towards,
            epoch,
        })
    }

    /// How a pulsar is seen at `seconds` after the first sample. `spin` gives its period and its
    /// acceleration at the barycentre, at a barycentric MJD if that is known.
    pub fn seen(
        &self,
        seconds: f64,
        spin: impl FnOnce(Option<f64>) -> (f64, f64),
    ) -> Option<Timing> {
        let (doppler, towards, epoch) = self.motion(seconds)?;
        let (period, acceleration) = spin(epoch);
        Some(Timing {
            period: period / (1.0 + doppler),
            acceleration: acceleration - towards,
            epoch: self.epoch(seconds),
        })
    }

    /// A sentence on periods that hold at `seconds` after the first sample.
    pub fn describe(&self, seconds: f64) -> String {
        let at = (self.epoch(seconds)).map_or(String::new(), |mjd| format!(" at MJD {mjd:.6}"));
        let frame = self.name().unwrap_or("in the data's frame");
        let more = match (self.lack(), self.assumed_site()) {
            (Some(lack), _) => format!("; there is no period_bary, since {lack}"),
            (_, Some(site)) if *site == Site::geocentre() => {
                "; period_bary assumes the Earth's centre (give --telescope)".to_owned()
            }
            (_, Some(site)) => format!("; period_bary assumes the site {}", site.name),
            _ => String::new(),
        };
        format!("periods are {frame}{at}{more}")
    }
}
