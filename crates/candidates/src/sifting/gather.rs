//! Takes a search's peaks into memory, which holds only so many.
//!
//! Most peaks of a flood repeat a few signals at other widths and accelerations. Those go first, so
//! that a faint pulsar outlasts the many repeats of a bright one.

use anyhow::{Result, ensure};
use pulsefold_core::job::{Job, SPEED_OF_LIGHT, Sifting};
use pulsefold_core::result::{Peak, TrialResult, TrialResults};
use pulsefold_support::cancel::CancelFlag;

use super::clustering::stronger_first;
use super::threshold::threshold;
use crate::cluster::{Detection, span};

/// The peaks to sift, and what is known of those that were left out.
#[derive(Default)]
pub struct Gathered {
    /// By increasing period.
    pub peaks: Vec<Detection>,
    /// The number of peaks that the trials kept. It is more than `peaks` holds if they were thinned.
    pub found: u64,
    /// If thinning had to drop peaks for their weakness alone, the highest S/N among those.
    pub floor: Option<f64>,
    /// The number of trials that had more than `max_peaks`, and the peaks that they dropped.
    pub full_trials: usize,
    pub dropped: u128,
    /// The number of those trials whose weakest kept peak is above the end of the list, and the
    /// highest such S/N. What any other trial dropped would not have been listed.
    pub crowded: Option<(usize, f64)>,
}

/// Reads the results of all the job's trials, and keeps at most `most` of their peaks.
pub fn gather(
    job: &Job,
    settings: &Sifting,
    trials: &(impl TrialResults + ?Sized),
    most: usize,
    cancel: &CancelFlag,
) -> Result<Gathered> {
    let (mut all, mut count) = (Gathered::default(), 0);
    let threshold = threshold(job, settings);
    trials.for_each(&mut |result| {
        cancel.check()?;
        let trial = count;
        count += 1;
        if trial < job.periodic_trials() {
            all.count(result, threshold);
            for peak in &result.peaks {
                if all.peaks.len() == most {
                    all.thin(job, settings, most - most.div_ceil(4));
                }
                all.add(detection(job, trial, peak), most);
            }
        }
        Ok(())
    })?;
    ensure!(
        count == job.periodic_trials(),
        "the job has {} trials, but there are results for {count}",
        job.periodic_trials()
    );
    // The last trials must have no better chance than the first.
    if all.is_thinned() {
        all.thin(job, settings, most);
    }
    all.peaks.shrink_to_fit();
    all.peaks.sort_by(|a, b| a.period.total_cmp(&b.period));
    Ok(all)
}

fn detection(job: &Job, trial: usize, peak: &Peak) -> Detection {
    let (series, template) = (job.series_of(trial), peak.template_in(job, trial));
    let (span, seconds) = (span(job, series), job.shape(series).duration());
    let (acc, orbit) = (job.acceleration(template, span), job.orbit(template));
    let longer = match orbit {
        Some(orbit) => orbit.over(span).doppler_factor() / orbit.over(seconds).doppler_factor(),
        None => 1.0 + acc * ((span - seconds) / 2.0) / SPEED_OF_LIGHT,
    };
    Detection {
        period: peak.period * longer,
        orbit,
        snr: peak.snr(),
        acc,
        series,
        range: peak.range as usize,
        width: peak.width,
        bins: peak.bins,
    }
}

impl Gathered {
    /// Whether some peaks of the search are left out.
    pub fn is_thinned(&self) -> bool {
        self.found > self.peaks.len() as u64
    }

    fn count(&mut self, trial: &TrialResult, threshold: f64) {
        self.found += trial.peaks.len() as u64;
        if trial.dropped > 0 {
            self.full_trials += 1;
            self.dropped += u128::from(trial.dropped);
            let weakest = trial.peaks.iter().map(Peak::snr).reduce(f64::min);
            if let Some(snr) = weakest.filter(|&snr| snr > threshold) {
                let (trials, highest) = self.crowded.unwrap_or((0, snr));
                self.crowded = Some((trials + 1, highest.max(snr)));
            }
        }
    }

    fn add(&mut self, peak: Detection, most: usize) {
        let len = self.peaks.len();
        if len == self.peaks.capacity() {
            self.peaks.reserve_exact(len.max(64).min(most - len));
        }
        if self.floor.is_none_or(|floor| peak.snr >= floor) {
            self.peaks.push(peak);
        }
    }

    /// Keeps only the strongest peak of each series in each band of frequency that is one
    /// clustering radius wide, and of those the `most` strongest.
    fn thin(&mut self, job: &Job, settings: &Sifting, most: usize) {
        let band = |peak: &Detection| {
            let in_bins = peak.freq() * job.shape(peak.series).duration();
            // Without a radius, only equal frequencies are one signal.
            let band = match settings.radius > 0.0 {
                true => (in_bins / settings.radius) as u64,
                false => in_bins.to_bits(),
            };
            (peak.series, band)
        };
        // This leaves no two peaks equal, so an unstable sort has one outcome and needs no memory.
        let order = |a: &Detection, b: &Detection| {
            let rest = |peak: &Detection| (peak.series, peak.range, peak.width, peak.bins);
            let orbit = |peak: &Detection| {
                peak.orbit
                    .map(|own| [own.period, own.radius, own.phase].map(f64::to_bits))
            };
            stronger_first(a, b)
                .then_with(|| a.period.total_cmp(&b.period))
                .then_with(|| a.acc.total_cmp(&b.acc))
                .then_with(|| rest(a).cmp(&rest(b)))
                .then_with(|| orbit(a).cmp(&orbit(b)))
        };
        let peaks = &mut self.peaks;
        peaks.sort_unstable_by(|a, b| band(a).cmp(&band(b)).then_with(|| order(a, b)));
        peaks.dedup_by_key(|peak| band(peak));
        if peaks.len() > most {
            self.floor = Some(peaks.select_nth_unstable_by(most, order).1.snr);
            peaks.truncate(most);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use pulsefold_core::job::{Encoding, Grid, Input, SearchRange, Series, Shape};
    use pulsefold_core::result::SCORE_ONE;

    use super::*;

    /// Two series of 100 s at 50 accelerations. The clustering radius is 0.002 Hz.
    fn job() -> Job {
        let shape = Shape {
            nsamples: 10_000,
            tsamp: 0.01,
        };
        let series = vec![Series::unread(None, shape, Encoding::U8); 2];
        let range = SearchRange::new(0.2, 10.0, 20, 22);
        Job {
            accelerations: Grid {
                first: 0.0,
                step: 1.0,
                count: 50,
            },
            ..Job::new(Input::Series(series), vec![range])
        }
    }

    /// Gathers peaks that are given by trial, frequency in Hz and S/N.
    fn gathered(peaks: &[(usize, f64, i32)], most: usize) -> Gathered {
        let mut trials = vec![TrialResult::default(); 100];
        for &(trial, hz, snr) in peaks {
            trials[trial].peaks.push(Peak {
                template: None,
                range: 0,
                row: 0,
                width: 1,
                bins: 20,
                period: 1.0 / hz,
                score: snr * SCORE_ONE,
            });
        }
        let (job, cancel) = (job(), CancelFlag::default());
        gather(&job, &job.sifting, &trials, most, &cancel).unwrap()
    }

    #[test]
    fn a_faint_pulsar_outlasts_the_repeats_of_a_bright_one() {
        let mut peaks: Vec<_> = (0..100).map(|t| (t, 1.001, 200 - t as i32)).collect();
        peaks.push((3, 0.701, 8));
        let all = gathered(&peaks, 10);
        let kept: Vec<_> = all.peaks.iter().map(|p| (p.series, p.snr)).collect();
        assert_eq!(kept, [(0, 200.0), (1, 150.0), (0, 8.0)]);
        assert_eq!((all.found, all.floor), (101, None));
        assert_eq!(gathered(&peaks, 101).peaks.len(), 101);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 200,
            rng_seed: RngSeed::Fixed(13),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_peak_above_the_floor_is_kept_or_has_a_stronger_neighbour(
            raw in prop::collection::vec((0..100_usize, 100..180_u32, 7..60_i32), 0..300),
            most in 1..120_usize,
        ) {
            let peaks: Vec<_> = raw.iter().map(|&(t, f, snr)| (t, f64::from(f) / 1000.0, snr)).collect();
            let all = gathered(&peaks, most);
            prop_assert!(all.peaks.capacity() <= most);
            prop_assert_eq!(all.is_thinned(), peaks.len() > most);
            for (trial, hz, snr) in peaks {
                let stands_for_it = |kept: &Detection| {
                    kept.series == trial / 50 && (kept.freq() - hz).abs() < 0.00201 && kept.snr >= f64::from(snr)
                };
                let is_weak = all.floor.is_some_and(|floor| f64::from(snr) <= floor);
                prop_assert!(is_weak || all.peaks.iter().any(stands_for_it));
            }
        }
    }
}
