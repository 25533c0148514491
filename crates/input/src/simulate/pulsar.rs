//! The properties of a simulated pulsar.

/// A pulsar with one Gaussian pulse in each period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pulsar {
    /// The period in seconds, at the middle of the observation.
    pub period: f64,
    /// The pulse's full width at half maximum, as a fraction of the period.
    pub ducy: f64,
    /// The S/N that a perfectly matched filter would give. A boxcar recovers about 94% of it.
    pub snr: f64,
    /// The dispersion measure, in pc/cm^3.
    pub dm: f64,
    /// The acceleration along the line of sight in m/s^2, positive away from us.
    pub acceleration: f64,
}

impl Default for Pulsar {
    fn default() -> Pulsar {
        Pulsar {
            period: 1.2345,
            ducy: 0.03,
            snr: 25.0,
            dm: 50.0,
            acceleration: 0.0,
        }
    }
}
