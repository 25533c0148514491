//! The properties of a simulated pulsar.

use anyhow::Result;
use pulsefold_core::job::{MAX_ACCELERATION, MAX_DM, Orbit};
use pulsefold_support::bounds::within;

/// A pulsar with one Gaussian pulse in each period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pulsar {
    /// The period in seconds, at the middle of the observation. An orbit shifts the period that is seen.
    pub period: f64,
    /// The pulse's full width at half maximum, as a fraction of the period.
    pub ducy: f64,
    /// The S/N that a perfectly matched filter would give. A boxcar recovers about 94% of it.
    /// Nulling, modulation and scintillation keep the mean flux. Scattering lowers the S/N.
    pub snr: f64,
    /// The dispersion measure, in pc/cm^3.
    pub dm: f64,
    /// The acceleration along the line of sight in m/s^2, positive away from us.
    pub acceleration: f64,
    pub orbit: Option<Orbit>,
    /// The share of the pulses that are missing.
    pub nulling: f64,
    /// There is one null in each stretch of this many seconds, at a random place.
    pub null_cycle: f64,
    /// The standard deviation of the pulses' strengths, over their mean.
    pub modulation: f64,
    /// The time in seconds over which scintillation changes the brightness, or 0 for no change.
    pub scint_time: f64,
    /// The same across the band, in MHz.
    pub scint_band: f64,
    /// The time constant in seconds of the pulse's scattering tail, at the centre of the band.
    pub scattering: f64,
}

impl Default for Pulsar {
    fn default() -> Pulsar {
        Pulsar {
            period: 1.2345,
            ducy: 0.03,
            snr: 25.0,
            dm: 50.0,
            acceleration: 0.0,
            orbit: None,
            nulling: 0.0,
            null_cycle: 60.0,
            modulation: 0.0,
            scint_time: 0.0,
            scint_band: 0.0,
            scattering: 0.0,
        }
    }
}

impl Pulsar {
    /// Whether every pulse is the same, in every channel.
    pub(super) fn is_steady(&self) -> bool {
        [
            self.nulling,
            self.modulation,
            self.scint_time,
            self.scint_band,
            self.scattering,
        ] == [0.0; 5]
    }

    pub(super) fn check(&self, tsamp: f64) -> Result<()> {
        within("the period in seconds", self.period, 2.0 * tsamp..=1e9)?;
        within(
            "the pulse width as a fraction of the period",
            self.ducy,
            1e-4..=0.9,
        )?;
        within("the S/N", self.snr, 0.0..=1e9)?;
        within("the DM", self.dm, 0.0..=MAX_DM)?;
        within(
            "the acceleration",
            self.acceleration,
            -MAX_ACCELERATION..=MAX_ACCELERATION,
        )?;
        self.orbit.map_or(Ok(()), Orbit::check)?;
        within("the share of pulses that null", self.nulling, 0.0..=0.99)?;
        within("the null cycle in seconds", self.null_cycle, 1e-6..=1e9)?;
        within("the modulation", self.modulation, 0.0..=10.0)?;
        within(
            "the scattering time in seconds",
            self.scattering,
            0.0..=1e3 * self.period,
        )?;
        if self.scint_time != 0.0 {
            within(
                "the scintillation time in seconds",
                self.scint_time,
                tsamp..=1e9,
            )?;
        }
        if self.scint_band != 0.0 {
            within(
                "the scintillation bandwidth in MHz",
                self.scint_band,
                1e-6..=1e9,
            )?;
        }
        Ok(())
    }
}
