//! Motion on an ellipse, for the planets and for binary pulsars.

use std::f64::consts::{PI, TAU};

/// The place on an orbit whose semi-major axis is 1, at this mean anomaly. The first coordinate points
/// to the ascending node, from which the closest approach lies `argument` radians on.
pub fn place(mean_anomaly: f64, eccentricity: f64, argument: f64) -> (f64, f64) {
    let mean = mean_anomaly.rem_euclid(TAU);
    // From this start, Newton's method converges at any eccentricity.
    let mut anomaly = PI;
    for _ in 0..24 {
        let (sine, cosine) = libm::sincos(anomaly);
        anomaly -= (anomaly - eccentricity * sine - mean) / (1.0 - eccentricity * cosine);
    }
    let (sine, cosine) = libm::sincos(anomaly);
    let minor = (1.0 - eccentricity * eccentricity).sqrt();
    turned((cosine - eccentricity, minor * sine), argument)
}

/// A point in a plane, turned anticlockwise by `angle` radians.
pub fn turned((x, y): (f64, f64), angle: f64) -> (f64, f64) {
    let (sine, cosine) = libm::sincos(angle);
    (x * cosine - y * sine, x * sine + y * cosine)
}

/// The first and the second derivative of `value`, from its values `step` either side of 0.
pub fn derivatives(value: impl Fn(f64) -> f64, step: f64) -> (f64, f64) {
    let [before, now, after] = [-step, 0.0, step].map(value);
    (
        (after - before) / (2.0 * step),
        (after - 2.0 * now + before) / (step * step),
    )
}
