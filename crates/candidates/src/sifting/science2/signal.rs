//! A strong periodic signal, and what it does to the rest of the search.

use std::f64::consts::PI;

use pulsefold_core::job::Job;

use crate::cluster::Detection;
use crate::dispersion::delay_per_dm;
use crate::folding::fold::{Series, Spin};
use crate::folding::fourier::Waves;
use crate::folding::model;
use crate::folding::profile::Pulse;
use crate::sifting::harmonics::{amplitude, chirp};

/// The S/N of a harmonic whose power the search has capped at 128 times the continuum.
const CAPPED: f64 = 16.0;
/// The square of an S/N that noise hardly ever gives to one of a profile's harmonics.
const NOISE_POWER: f64 = 20.0;
/// A signal that is worth less than this, with a duty cycle under the second number, is taken for a
/// few events. Its mean profile would put false events into the turns that have none.
const FEW_EVENTS: f64 = 0.4;
const NARROW: f64 = 0.03;
/// The most harmonics that are followed.
const HARMONICS: usize = 512;

/// A pulsar or a periodic source of RFI, at its own period and DM.
pub struct Signal {
    /// Its rotation. The period may lie outside those searched.
    pub spin: Spin,
    /// The series in which it is strongest.
    pub series: usize,
    /// Its S/N in the whitened series.
    pub snr: f64,
    /// Its duty cycle.
    ducy: f64,
    /// For each Fourier harmonic from the first, the most S/N that it or any higher one has in the
    /// white noise.
    harmonics: Vec<f64>,
    /// The share of the band in which it is seen, by which dispersion smears it less.
    band_share: f64,
    /// If a few strong events make up its pulse, the phase of that pulse's middle in turns.
    events_at: Option<f64>,
}

impl Signal {
    /// Measures the signal with `spin` in the job's series `series`, which is given both `raw` and
    /// `whitened` with its lines kept. `worth` is the share of its S/N that is not chance.
    pub fn new(
        series: usize,
        spin: Spin,
        [raw, whitened]: [&Series; 2],
        (band_share, worth): (f64, f64),
    ) -> Signal {
        let bins = ((spin.period / raw.tsamp) as usize).clamp(8, 2 * HARMONICS);
        let pulse = Pulse::find(&whitened.fold(spin, 1, bins).cells);
        let snr = pulse.strength / whitened.noise(spin, bins);
        let ducy = pulse.width as f64 / bins as f64;
        let (profile, waves) = (raw.fold(spin, 1, bins).cells, Waves::new(bins));
        // A harmonic that is lost in the noise is given what a Gaussian pulse would have.
        let harmonic = |number: usize| {
            let seen = waves.strength(waves.harmonic(&profile, number)) / raw.noise(spin, bins);
            let beyond_noise = (seen * seen - NOISE_POWER).max(0.0).sqrt();
            beyond_noise.max(snr * amplitude(ducy, number as f64))
        };
        let mut harmonics: Vec<f64> = waves.numbers().map(harmonic).collect();
        for index in (1..harmonics.len()).rev() {
            harmonics[index - 1] = harmonics[index - 1].max(harmonics[index]);
        }
        Signal {
            spin,
            series,
            snr,
            ducy,
            harmonics,
            band_share,
            events_at: (worth < FEW_EVENTS && ducy < NARROW)
                .then(|| (pulse.start as f64 + pulse.width as f64 / 2.0) / bins as f64),
        }
    }

    /// The turns over which dispersion smears the signal in `series`. Where the band is unknown, it
    /// counts as not smeared.
    fn smear(&self, job: &Job, series: usize) -> f64 {
        let delay = || Some((job.dm(series)? - job.dm(self.series)?).abs() * delay_per_dm(job)?);
        delay().unwrap_or(0.0) * self.band_share / self.spin.period
    }

    fn harmonic(&self, number: usize) -> f64 {
        let index = number.checked_sub(1);
        *index.and_then(|i| self.harmonics.get(i)).unwrap_or(&0.0)
    }

    /// Whether the signal with `spin` in `series` is this one.
    pub fn is(&self, job: &Job, spin: Spin, series: usize) -> bool {
        let drift = (1.0 / spin.period - 1.0 / self.spin.period).abs() * spin.tobs;
        drift < 0.3 + self.ducy && self.smear(job, series) < 2.0 * self.ducy
    }

    /// The S/N that the signal gives to a sine of `freq` Hz.
    pub fn leak(&self, freq: f64) -> f64 {
        let number = (freq * self.spin.period).round().max(1.0);
        let drift = (freq - number / self.spin.period).abs() * self.spin.tobs;
        self.harmonic(number as usize) / (PI * drift).max(1.0)
    }

    /// About the highest S/N that the signal alone gives in the search at the period, width and DM
    /// of `peak`.
    ///
    /// At a frequency of a / b times the signal's, its harmonic j * a falls on harmonic j * b of the
    /// folded profile. Each such harmonic is smeared by the wrong DM, capped, and weakened by the
    /// drift from that exact ratio. In a wrong orbit it also sweeps through several Fourier bins.
    pub fn predicted_snr(&self, job: &Job, peak: &Detection) -> f64 {
        let (smear, ratio) = (self.smear(job, peak.series), self.spin.period / peak.period);
        let highest = (1.5 / peak.ducy()) as usize;
        let wrong_acc = job
            .orbits
            .as_ref()
            .map_or(0.0, |_| peak.acc - self.spin.acc);
        let at = |b: usize| {
            let a = (ratio * b as f64).round();
            let drift = (ratio * b as f64 - a).abs() * self.spin.tobs / self.spin.period;
            let sweep = chirp(a / self.spin.period, wrong_acc, self.spin.tobs) / 2.0;
            let drift = (drift - sweep).max(0.0);
            if drift > 3.0 || a < 1.0 {
                return 0.0;
            }
            let term = |j: usize| {
                let number = j * a as usize;
                let seen =
                    (self.harmonic(number) / (PI * number as f64 * smear).max(1.0)).min(CAPPED);
                let loss = (PI * j as f64 * drift).max((j as f64 * sweep).sqrt());
                seen * amplitude(peak.ducy(), (j * b) as f64) / loss.max(1.0)
            };
            let terms = (highest / b).min(self.harmonics.len() / a as usize);
            (1..=terms).map(term).sum()
        };
        (1..=highest.min(300)).map(at).fold(0.0, f64::max)
    }

    /// Whether it is blanked and not modelled, which only a whitened series allows.
    pub fn is_blanked(&self) -> bool {
        self.events_at.is_some()
    }

    /// `series`, which is the job's series `index` whitened with its lines kept, without the signal.
    ///
    /// At another DM, no harmonic loses more than the smeared signal can have there. A second pulsar
    /// of a related period therefore stays.
    pub fn subtract(&self, job: &Job, index: usize, series: &Series) -> Series {
        let spin = Spin {
            tobs: job.shape(index).duration(),
            ..self.spin
        };
        if let Some(middle) = self.events_at {
            let reach = 3.0 * self.ducy + self.smear(job, index);
            return model::blank(series, spin, middle, reach.min(4.0 * NARROW));
        }
        let strong = self.harmonics.partition_point(|&snr| snr > 2.0) as f64;
        let wanted = (16.0 * strong.max(1.0 / self.ducy)).min(2.0 * spin.period / series.tsamp);
        let bins = (wanted as usize).clamp(8, 8 * HARMONICS);
        let smear = self.smear(job, index);
        let restrict = |shape: &mut [f64]| {
            if smear < self.ducy {
                return;
            }
            let (waves, noise) = (Waves::new(bins), series.noise(spin, bins));
            for number in waves.numbers().take(HARMONICS) {
                let kept = (2.0 / (PI * number as f64 * smear)).min(1.5);
                let most = (self.harmonic(number) + 1.0) * kept * noise;
                let harmonic = waves.harmonic(shape, number);
                if waves.strength(harmonic) > most {
                    waves.scale(shape, harmonic, most / waves.strength(harmonic));
                }
            }
        };
        let once = model::subtract(series, spin, (self.ducy, bins), restrict);
        // Folding blurs a profile by a sample, so what is left of a sharp pulse needs a second fit.
        match smear < self.ducy && 4.0 * strong * series.tsamp > spin.period {
            true => model::subtract(&once, spin, (1.0, bins), |_| ()),
            false => once,
        }
    }
}
