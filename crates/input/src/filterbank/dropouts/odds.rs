//! How unlikely a repeated value or a zero is in each column of a recording.
//!
//! A column is one place in the stored spectrum. Odds are given as surprise, which is minus the
//! natural logarithm of a probability.

/// The number of spectra in a probe.
pub const PROBE_LEN: usize = 16;
/// A column is noisy in a probe if it turns from rising to falling, or back, this often.
const TURNS: u32 = 3;
/// Noise spans many counts if less than this share of its samples are repeats.
const FINE: f64 = 0.15;
/// Zero is foreign to noise whose level is this many standard deviations away.
const FAR: f64 = 4.0;

/// What the probes in which a column varies show of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Column {
    /// The number of those probes, of those in which it is noisy, and of all the others.
    varied: u32,
    noisy: u32,
    constant: u32,
    /// The number of samples that equal the one before, and of those that are zero.
    repeats: u32,
    zeros: u32,
    /// The number of samples that differ from the one before, with neither being zero.
    changes: u32,
    /// The number, the mean and the summed squared deviations of the finite samples, without
    /// zeros and repeats, which may be dropouts.
    count: f64,
    mean: f64,
    squares: f64,
}

impl Column {
    /// Adds the column's samples in one probe.
    pub fn add(&mut self, samples: [f32; PROBE_LEN]) {
        if samples.iter().all(|x| x.to_bits() == samples[0].to_bits()) {
            self.constant += 1;
            return;
        }
        let (mut turns, mut was_rising) = (0, None);
        for pair in samples.windows(2) {
            if pair[0].to_bits() == pair[1].to_bits() {
                self.repeats += 1;
            } else {
                let rises = pair[1] > pair[0];
                turns += u32::from(was_rising.replace(rises) == Some(!rises));
                self.changes += u32::from(pair[0] != 0.0 && pair[1] != 0.0);
            }
        }
        self.varied += 1;
        self.noisy += u32::from(turns >= TURNS);
        self.zeros += samples.iter().filter(|&&x| x == 0.0).count() as u32;
        let others = samples.chunk_by(|a, b| a == b).map(|run| run[0]);
        for x in others.filter(|x| x.is_finite() && *x != 0.0).map(f64::from) {
            let change = x - self.mean;
            self.count += 1.0;
            self.mean += change / self.count;
            self.squares += change * (x - self.mean);
        }
    }

    /// Whether it holds noise in enough of the `probes`. Without noise, a run of one value is no
    /// sign that anything is missing. Few probes are enough if it is noise far from zero whenever it
    /// varies, as where a recorder ran only for a while.
    pub fn has_noise(&self, probes: usize) -> bool {
        let is_plain =
            self.is_dense() && 4 * self.noisy > 3 * self.varied && self.height(0.0).abs() > FAR;
        self.noisy > 0 && (is_plain || 8 * self.noisy as usize >= probes)
    }

    /// The number of samples that were counted, and of the zeros among them.
    pub fn samples_and_zeros(&self) -> (u64, u64) {
        (u64::from(self.varied) * PROBE_LEN as u64, self.zeros.into())
    }

    /// The share of the samples that equal the one before. It is never 0.
    fn repeat_share(&self) -> f64 {
        let pairs = f64::from(self.varied) * (PROBE_LEN - 1) as f64;
        (f64::from(self.repeats) + 1.0) / (pairs + 1.0)
    }

    /// Whether the samples that are not zero mostly follow each other and differ, as noise does.
    /// The counts of rare photons do not.
    fn is_dense(&self) -> bool {
        let (samples, zeros) = self.samples_and_zeros();
        self.count >= 32.0 && 2 * u64::from(self.changes) > samples - zeros
    }

    /// Whether a run of `value` lies apart from the noise. One near the level does no harm, and may
    /// be a quiet time in noise that is under one count. So may any value but zero that the column
    /// holds for most of the time, since what varies is then a pulse.
    pub fn is_apart(&self, value: f32) -> bool {
        let least = if self.repeat_share() < FINE { 1.0 } else { 3.0 };
        let is_baseline = value != 0.0 && self.constant > 2 * self.varied;
        self.is_dense() && !is_baseline && self.height(value).abs() > least
    }

    /// The least surprise of a sample that equals the one before.
    pub fn repeat_surprise(&self) -> f64 {
        let share = self.repeat_share();
        // The commonest value is at most as likely as the root of that share. In noise of many
        // values it is about 1.4 times as likely as a repeat.
        -libm::log(share.sqrt().min(2.0 * share))
    }

    /// How many standard deviations `value` lies above the column's level.
    pub fn height(&self, value: f32) -> f64 {
        (f64::from(value) - self.mean) / (self.squares / self.count).sqrt()
    }

    /// The surprise of a zero, going by how many there are. It is 0 if they are the majority.
    pub fn counted_zero_surprise(&self) -> f64 {
        let (samples, zeros) = self.samples_and_zeros();
        let share = (zeros + 1) as f64 / (samples + 1) as f64;
        if share < 0.5 { -libm::log(share) } else { 0.0 }
    }

    /// The surprise of a zero in a column of single samples. Where the noise lies far from zero,
    /// it does not depend on how many packets were lost. Where the noise lies around zero it is 0,
    /// since zeros then do no harm.
    pub fn zero_surprise(&self) -> f64 {
        let distance = self.height(0.0).abs();
        match distance {
            _ if !self.is_dense() => 0.0,
            FAR.. => (distance * distance / 2.0).max(self.counted_zero_surprise()),
            1.0.. => self.counted_zero_surprise(),
            _ => 0.0,
        }
    }
}
