//! Finding a jump: a sudden and lasting change in the level or the gain of some samples.
//!
//! It is first seen in measurements of whole stretches, and then placed to the sample.

use crate::median::median;

/// A jump is this many times the usual change between stretches.
const THRESHOLD: f32 = 6.0;
/// Right at a jump, and in the long run, the change is within this share of its height.
const TOLERANCE: f32 = 0.3;
/// The least change in the logarithm of the noise that counts as a jump in gain.
pub const LEAST_GAIN: f32 = 0.15;

/// What makes a change a jump.
#[derive(Clone, Copy)]
pub struct Rule {
    /// The number of stretches on each side that give its height.
    pub near: usize,
    /// The number on each side over which it must last. A pulse does not.
    pub lasting: usize,
    /// The least height.
    pub least: f32,
    /// The standard error of one measurement in white noise.
    pub error: f32,
}

impl Rule {
    /// The numbers of the stretches in which `measured` jumps, or at whose end it does. A
    /// measurement that is not finite is passed over.
    pub fn find(self, measured: &[f32]) -> Vec<usize> {
        let known = measured.iter().enumerate().filter(|(_, x)| x.is_finite());
        let (numbers, values): (Vec<usize>, Vec<f32>) = known.unzip();
        let changes = values.windows(3).map(|three| (three[2] - three[0]).abs());
        let scatter = 1.4826 * median(changes).unwrap_or(0.0);
        let scatter = scatter.max(std::f32::consts::SQRT_2 * self.error);
        let least = self.least.max(THRESHOLD * scatter);
        let (mut found, mut next) = (Vec::new(), 0);
        for at in 1..values.len().saturating_sub(1) {
            let sharp = values[at + 1] - values[at - 1];
            if at < next || sharp.abs() <= least {
                continue;
            }
            let change = |reach: usize, level: fn(&[f32]) -> f32| {
                let after = &values[at + 1..values.len().min(at + 1 + reach)];
                level(after) - level(&values[at.saturating_sub(reach)..at])
            };
            let middle = |side: &[f32]| median(side.iter().copied()).unwrap_or(0.0);
            let mean = |side: &[f32]| side.iter().sum::<f32>() / side.len() as f32;
            let (height, reach) = (change(self.near, middle), self.lasting.max(self.near));
            // A few deep dips can move the mean, and wide pulses the median.
            let lasts = |level| change(reach, level) / height > 1.0 - TOLERANCE;
            // Bursts only add, so the higher side never falls back unless bursts make it up.
            let before = &values[at.saturating_sub(self.near)..at];
            let after = &values[at + 1..values.len().min(at + 1 + self.near)];
            let higher = if height > 0.0 { after } else { before };
            let halfway = middle(before) + height / 2.0;
            let is_sharp = (sharp / height - 1.0).abs() < TOLERANCE;
            if is_sharp && lasts(mean) && lasts(middle) && higher.iter().all(|&x| x > halfway) {
                found.push(numbers[at]);
                next = at + 2;
            }
        }
        found
    }
}

/// The level and the white noise of some samples. Either is NaN if it could not be measured.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    pub level: f32,
    pub deviation: f32,
}

/// The noise on the two sides of a jump.
pub struct Sides {
    before: Noise,
    after: Noise,
    log_gain: f32,
}

impl Sides {
    pub fn new(before: Noise, after: Noise) -> Sides {
        Sides {
            before,
            after,
            log_gain: libm::logf(after.deviation / before.deviation),
        }
    }

    /// The logarithm of how much likelier `sample` is before the jump than after it. It is bounded,
    /// so that no burst decides, and is 0 for a sample that is missing.
    pub fn evidence(&self, sample: f32) -> f32 {
        let distance = |side: Noise| (sample - side.level) / side.deviation;
        let (before, after) = (distance(self.before), distance(self.after));
        let evidence = (after * after - before * before) / 2.0 + self.log_gain;
        if evidence.is_nan() {
            0.0
        } else {
            evidence.clamp(-8.0, 8.0)
        }
    }
}

/// The number of samples before a jump, given the `evidence` of each from [`Sides::evidence`].
pub fn place(evidence: impl IntoIterator<Item = f32>) -> usize {
    let (mut total, mut best) = (0.0, (0.0, 0));
    for (count, evidence) in (1..).zip(evidence) {
        total += f64::from(evidence);
        if total > best.0 {
            best = (total, count);
        }
    }
    best.1
}

/// The start of a message about `count` jumps, of which the first is at `seconds`.
pub fn describe(count: usize, seconds: f64) -> String {
    match count {
        1 => format!("the level or the gain jumps at {seconds:.3} s"),
        _ => format!("the level or the gain jumps {count} times, first at {seconds:.3} s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_is_sharp_and_lasts() {
        let rule = Rule {
            near: 3,
            lasting: 12,
            least: 1.0,
            error: 0.1,
        };
        let find = |value: fn(f32) -> f32| {
            let measured: Vec<f32> = (0..60).map(|i| value(i as f32)).collect();
            rule.find(&measured)
        };
        assert_eq!(find(|t| 5.0 * f32::from(t > 20.0) + t / 20.0), [20]);
        assert_eq!(find(|t| (t - 19.5).clamp(0.0, 1.0) * -5.0), [20]);
        assert_eq!(
            find(|t| if t == 20.0 {
                f32::NAN
            } else {
                (t - 20.0).signum()
            }),
            [19]
        );
        let pulses: fn(f32) -> f32 = |t| 5.0 * f32::from((t + 2.0) % 16.0 > 11.0 && t < 50.0);
        for other in [
            pulses,
            |t| t,
            |t| t.clamp(20.0, 30.0),
            |t| (t / 30.0).floor() / 2.0,
        ] {
            assert_eq!(find(other), [0; 0]);
        }
    }
}
