//! Rounding that gives the same result on every platform, for values that end up in a job.

/// The most whole samples of `tsamp` that fit into `period`.
pub fn samples_in(period: f64, tsamp: f64) -> usize {
    let nearest = (period / tsamp).round();
    (if nearest * tsamp <= period {
        nearest
    } else {
        nearest - 1.0
    }) as usize
}

/// `value` rounded down to `digits` significant digits, so that it is easy to read.
pub fn round_down(value: f64, digits: i32) -> f64 {
    round(value, digits, f64::floor)
}

/// `value` rounded to `digits` significant digits by `whole`, such as `f64::floor`.
pub fn round(value: f64, digits: i32, whole: fn(f64) -> f64) -> f64 {
    let places = f64::from(digits - 1) - libm::floor(libm::log10(value));
    let power = libm::round(libm::pow(10.0, places.abs()));
    match places > 0.0 {
        true => whole(value * power) / power,
        false => whole(value / power) * power,
    }
}

/// The number of values `low + i * step` that are at most `high`, counting one that passes it only
/// by a rounding error.
pub fn count_steps(low: f64, high: f64, step: f64) -> f64 {
    ((high - low) / step + 1e-9).floor() + 1.0
}
