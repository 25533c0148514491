//! A pulsar's orbit.

use pulsefold_core::job;

/// A circular orbit. A pulse that leaves the pulsar `t` seconds after the first sample is late by
/// `radius sin(2 pi (phase + t / period))` seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Orbit {
    /// The orbital period in seconds.
    pub period: f64,
    /// The projected radius in light seconds.
    pub radius: f64,
    /// The phase at the first sample, in turns from the ascending node.
    pub phase: f64,
}

impl Orbit {
    pub(super) fn of(
        job::Orbit {
            period,
            radius,
            phase,
        }: job::Orbit,
    ) -> Orbit {
        Orbit {
            period,
            radius,
            phase,
        }
    }
}
