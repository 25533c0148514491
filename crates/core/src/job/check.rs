//! The bounds on each value in a job, whether it came from a user or from a work unit.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use pulsefold_support::bounds::within;

use super::units::{FREQUENCIES, MAX_CHANNELS, MAX_DM, MAX_SERIES};
use super::{
    Dereddening, Filterbank, Grid, Input, Job, MAX_ORBITS, MAX_PARTS, MAX_SAMPLES, Packing,
    SearchRange, Series, Shape, Sifting,
};
use crate::science::Science;

/// The most trial accelerations in a job.
pub const MAX_ACCELERATIONS: usize = 1 << 17;
/// The most stretches of DM in a filterbank.
const MAX_STRETCHES: usize = 256;
/// The most zapped bands in a job.
pub const MAX_ZAP_BANDS: usize = 100_000;
/// The largest size of an acceleration, in m/s^2.
pub const MAX_ACCELERATION: f64 = 1e6;
/// The highest value of [`Job::max_peaks`].
pub const MAX_PEAKS: usize = 1_000_000;
/// The most peaks that are sifted, and the most clusters that are made of them.
pub const MAX_SIFTED_PEAKS: usize = 2_000_000;
pub const MAX_CLUSTERS: usize = 100_000;
/// The values that [`Sifting::false_alarms`] may have.
pub const FALSE_ALARMS: RangeInclusive<f64> = 1e-12..=1e4;
/// The highest value of [`Sifting::fold`].
pub const MAX_FOLDS: usize = 1000;

/// Like [`within`], but `low` itself is refused too.
fn above(name: &str, value: f64, low: f64, high: f64) -> Result<()> {
    ensure!(
        value > low && value <= high,
        "{name} is {value:?}, but must be above {low} and at most {high}"
    );
    Ok(())
}

/// Refuses a sample time that no instrument has.
pub fn check_tsamp(tsamp: f64) -> Result<()> {
    within("the sample time in seconds (tsamp)", tsamp, 1e-8..=3600.0)
}

impl Job {
    /// Refuses any value that is out of bounds, with a message that names it.
    pub(crate) fn check_values(&self) -> Result<()> {
        if let Some(pulses) = &self.pulses {
            ensure!(
                self.science != Science::One,
                "science 1 has no search for single pulses"
            );
            pulses.check()?;
        }
        within(
            "the number of time series or DMs",
            self.series_count(),
            usize::from(self.pulses.is_none())..=MAX_SERIES,
        )?;
        match &self.input {
            Input::Series(all) => all.iter().try_for_each(Series::check)?,
            Input::Filterbank(filterbank) => filterbank.check()?,
        }
        if let (Input::Series(all), Science::One) = (&self.input, self.science) {
            let has_parts = all.iter().any(|series| !series.parts.is_empty());
            ensure!(!has_parts, "a series has parts, which science 1 lacks");
        }
        if let (Input::Filterbank(filterbank), Science::One) = (&self.input, self.science) {
            let is_whole = filterbank.stretches.is_empty();
            ensure!(is_whole, "the DMs are in stretches, which science 1 lacks");
        }
        let grid = self.accelerations;
        within(
            "the number of accelerations",
            grid.count,
            1..=MAX_ACCELERATIONS,
        )?;
        self.check_orbits_and_packing()?;
        ensure!(
            (self.series_count().checked_mul(self.trials_per_series())).is_some(),
            "the search has more trials than a 32-bit program can count"
        );
        within(
            "the acceleration step",
            grid.step,
            0.0..=2.0 * MAX_ACCELERATION,
        )?;
        for end in [grid.first, grid.value(grid.count - 1)] {
            within("an acceleration", end, -MAX_ACCELERATION..=MAX_ACCELERATION)?;
        }
        within(
            "the number of zapped frequencies",
            self.zap.len(),
            0..=MAX_ZAP_BANDS,
        )?;
        for band in &self.zap {
            within("the top of a zapped band", band.high, 0.0..=1e15)?;
            within("the bottom of a zapped band", band.low, 0.0..=band.high)?;
        }
        if let Some((ra, dec)) = self.observation.position {
            within("the right ascension", ra, 0.0..=360.0)?;
            within("the declination", dec, -90.0..=90.0)?;
        }
        if let Some((low, high)) = self.observation.band {
            within("the bottom of the band (fmin)", low, 1e-3..=1e12)?;
            within("the top of the band (fmax)", high, low..=1e12)?;
        }
        within("max_peaks", self.max_peaks, 1..=MAX_PEAKS)?;
        if self.is_periodic() {
            return check_settings(&self.dereddening, &self.ranges, &self.sifting);
        }
        ensure!(
            self.ranges.is_empty() && self.input == Input::Series(Vec::new()) && grid.count == 1,
            "there are periods or accelerations to try, but no series or DM"
        );
        self.sifting.check()
    }

    fn check_orbits_and_packing(&self) -> Result<()> {
        if let Some(packing) = &self.packing {
            ensure!(
                self.science != Science::One && self.is_periodic(),
                "only science 2's search for periods has packed series"
            );
            Packing::check_bits(packing.bits as usize).context("the bits of a packed sample")?;
            ensure!(
                [0, self.series_count()].contains(&packing.hashes.len()),
                "there must be one hash for each packed series"
            );
        }
        let Some(bank) = &self.orbits else {
            return Ok(());
        };
        ensure!(
            self.packing.is_some() && self.accelerations == Grid::ZERO,
            "a search over orbits has packed series and no accelerations"
        );
        within("the number of orbits", bank.count, 1..=MAX_ORBITS)?;
        within("the first orbit", bank.first, 0..=bank.count - 1)?;
        within(
            "the orbits held",
            bank.held.len(),
            1..=bank.count - bank.first,
        )?;
        bank.held.iter().try_for_each(|orbit| orbit.check())
    }
}

/// Checks the settings that do not depend on the data, so that a fault in them can be reported
/// before any sample is read.
pub fn check_settings(
    dereddening: &Dereddening,
    ranges: &[SearchRange],
    sifting: &Sifting,
) -> Result<()> {
    within("rmed_width", dereddening.rmed_width, 1e-9..=1e12)?;
    within("rmed_minpts", dereddening.rmed_minpts, 1..=10_001)?;
    within("the number of ranges", ranges.len(), 1..=64)?;
    for range in ranges {
        match ranges.len() {
            1 => range.check()?,
            _ => range
                .check()
                .with_context(|| format!("in the range {:?}", range.name))?,
        }
    }
    sifting.check()
}

impl Sifting {
    /// Refuses a setting that is out of bounds.
    pub fn check(&self) -> Result<()> {
        within("the clustering radius", self.radius, 0.0..=1e6)?;
        within("denom_max", self.denom_max, 1..=10_000)?;
        within("phase_distance_max", self.phase_distance_max, 0.0..=1e6)?;
        within("dm_distance_max", self.dm_distance_max, 0.0..=1e6)?;
        within("snr_distance_max", self.snr_distance_max, 0.0..=1e6)?;
        let false_alarms = self.false_alarms.unwrap_or(1.0);
        within("--false-alarms", false_alarms, FALSE_ALARMS)?;
        within("--fold", self.fold.unwrap_or(0), 0..=MAX_FOLDS)?;
        within("max_number", self.max_number.unwrap_or(1), 1..=1 << 30)
    }
}

impl SearchRange {
    fn check(&self) -> Result<()> {
        let (ffa, peaks) = (self.ffa, self.peaks);
        within("period_min (--Pmin)", ffa.period_min, 1e-8..=1e9)?;
        within("period_max (--Pmax)", ffa.period_max, 1e-8..=1e9)?;
        ensure!(
            ffa.period_min < ffa.period_max,
            "period_min (--Pmin) is {}, but must be less than period_max (--Pmax), which is {}",
            ffa.period_min,
            ffa.period_max
        );
        within("bins_min (--bmin)", ffa.bins_min, 2..=1 << 16)?;
        within("bins_max (--bmax)", ffa.bins_max, ffa.bins_min..=1 << 16)?;
        above("wtsp", ffa.wtsp, 1.0, 1e6)?;
        within("ducy_max", ffa.ducy_max, 1e-6..=0.999)?;
        above("smin", peaks.smin, 0.0, 1e5)?;
        within("segwidth", peaks.segwidth, 1e-3..=1e12)?;
        above("nstd", peaks.nstd, 0.0, 1e6)?;
        within("minseg", peaks.minseg, 0..=1 << 30)?;
        within("polydeg", peaks.polydeg, 0..=8)?;
        above("clrad", peaks.clrad, 0.0, 1e6)?;
        within("candidates.bins", self.fold.bins, 2..=1 << 16)?;
        within(
            "candidates.subints",
            self.fold.subints.unwrap_or(1),
            1..=1 << 16,
        )
    }
}

impl Shape {
    /// Refuses a length or a sample time that cannot be searched.
    pub fn check(self) -> Result<()> {
        check_tsamp(self.tsamp)?;
        within("the number of samples", self.nsamples, 2..=MAX_SAMPLES)
    }
}

impl Series {
    /// Refuses a shape, DM, levels, padding or parts that make no sense.
    pub fn check(&self) -> Result<()> {
        self.shape.check()?;
        within("the DM", self.dm.unwrap_or(0.0), -MAX_DM..=MAX_DM)?;
        let (low, high) = self.levels;
        ensure!(
            low.is_finite() && high.is_finite() && low < high,
            "the levels of a series, {low:?} and {high:?}, must be finite and increasing"
        );
        let mut reached = 0;
        for gap in &self.padding {
            within(
                "the start of some padding",
                gap.start,
                reached..=self.shape.nsamples,
            )?;
            within(
                "the end of some padding",
                gap.end,
                gap.start..=self.shape.nsamples,
            )?;
            reached = gap.end;
        }
        within("the number of parts", self.parts.len(), 0..=MAX_PARTS)?;
        let mut allowed = 0..=0;
        for part in &self.parts {
            within("the start of a part", part.start, allowed)?;
            within("the gain of a part", f64::from(part.gain), 0.0..=1.0)?;
            ensure!(part.level.is_finite(), "the level of a part must be finite");
            allowed = part.start..=self.shape.nsamples;
        }
        Ok(())
    }
}

impl Filterbank {
    fn check(&self) -> Result<()> {
        Shape {
            nsamples: self.series_len,
            tsamp: self.tsamp,
        }
        .check()?;
        within(
            "the number of stored samples",
            self.nsamples,
            self.series_len..=2 * MAX_SAMPLES,
        )?;
        ensure!(
            [1, 2, 4, 8].contains(&self.nbits),
            "stored samples must have 1, 2, 4 or 8 bits"
        );
        within("the number of channels", self.freqs.len(), 1..=MAX_CHANNELS)?;
        for &freq in &self.freqs {
            within("a channel's frequency in MHz", freq, FREQUENCIES)?;
        }
        ensure!(
            self.freqs.is_sorted_by(|a, b| a >= b),
            "the channels must run from the highest down"
        );
        for &dm in &self.dms {
            within("a DM", dm, 0.0..=MAX_DM)?;
        }
        ensure!(self.dms.is_sorted_by(|a, b| a < b), "the DMs must increase");
        within(
            "the number of stretches of DM",
            self.stretches.len(),
            0..=MAX_STRETCHES,
        )?;
        let (mut dms, mut longest) = (0.0..=MAX_DM, self.nsamples.min(MAX_SAMPLES));
        for stretch in &self.stretches {
            within("the lowest DM of a stretch", stretch.from, dms)?;
            within(
                "the samples in a stretch",
                stretch.len,
                self.series_len..=longest,
            )?;
            within("the factor of a stretch", stretch.factor, 1..=stretch.len)?;
            (dms, longest) = (stretch.from.next_up()..=MAX_DM, stretch.len - 1);
        }
        for &dm in self.dms.iter().rev() {
            ensure!(
                self.delay(dm, self.freqs.len() - 1) <= self.nsamples - self.len_at(dm),
                "the delay at DM {dm} reaches past the stored samples"
            );
        }
        Ok(())
    }
}
