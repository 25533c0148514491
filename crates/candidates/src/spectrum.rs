//! The power spectrum at DM 0, where RFI is strongest, and the birdies that science 2 notches in it.

use std::ops::Range;

use anyhow::Result;
use pulsefold_core::Science;
use pulsefold_core::job::Input;
use pulsefold_core::plan::Lines;
use pulsefold_engine::PowerSpectrum;

use crate::folding::raw::{Raw, RawReader};

/// The spectrum of a filterbank at DM 0, or of a job's first time series, which has the lowest DM.
#[derive(Clone, Debug)]
pub struct Spectrum {
    /// The DM of the series, if it is known.
    pub dm: Option<f64>,
    pub power: PowerSpectrum,
    /// The notched lines that the user did not zap, with the strongest first.
    pub birdies: Vec<Birdie>,
    /// The decimals that a birdie's frequency in Hz deserves.
    pub decimals: usize,
}

/// A line that was notched.
#[derive(Clone, Debug)]
pub struct Birdie {
    /// The frequency of the highest power in the notch.
    pub hz: f64,
    /// That power over the continuum.
    pub height: f64,
    /// The frequencies that were removed.
    pub notch: Range<f64>,
}

impl Spectrum {
    /// Makes the series and whitens it as the search would, on the current rayon pool. It is `None`
    /// in science 1, which does not whiten.
    pub(crate) fn measure(reader: &RawReader) -> Result<Option<Spectrum>> {
        let (job, data) = (reader.samples.job, reader.samples.data);
        if job.science == Science::One {
            return Ok(None);
        }
        let (mut job, shape) = (job.clone(), job.shape(0));
        let power = match &mut job.input {
            Input::Filterbank(filterbank) => {
                filterbank.series_len = shape.nsamples;
                (filterbank.dms, filterbank.stretches) = (vec![0.0], Vec::new());
                let raw = Raw::read(&job, data, &[0])?.remove(0);
                reader.whiten(raw.shape, &raw.samples, Lines::Kept).spectrum
            }
            Input::Series(_) => reader.uncapped(&*reader.one(0)?).spectrum.clone(),
        };
        let mut birdies = birdies(&power);
        let is_zapped = |notch: &Range<f64>| {
            (job.zap.iter()).any(|band| band.low < notch.end && notch.start < band.high)
        };
        birdies.retain(|birdie| !is_zapped(&birdie.notch));
        birdies.sort_by(|a, b| b.height.total_cmp(&a.height));
        Ok(Some(Spectrum {
            dm: job.dm(0),
            power,
            birdies,
            // A line is placed to within a few Fourier bins, which are 1 / duration apart.
            decimals: libm::log10(shape.duration()).clamp(0.0, 3.0) as usize,
        }))
    }

    /// The frequency of `birdie` in Hz, with as many decimals as are known.
    pub fn frequency(&self, birdie: &Birdie) -> String {
        format!("{:.*}", self.decimals, birdie.hz)
    }

    /// Words such as " at DM 0", or nothing if the DM is not known.
    pub fn at_dm(&self) -> String {
        let words = |dm: f64| format!(" at DM {}", (dm * 100.0).round() / 100.0);
        self.dm.map_or(String::new(), words)
    }
}

/// The highest line in each notch of `power`, by increasing frequency.
fn birdies(power: &PowerSpectrum) -> Vec<Birdie> {
    let mut powers = power.powers().peekable();
    let highest = |notch: &Range<f64>| {
        let up_to_end = std::iter::from_fn(|| powers.next_if(|&(hz, _)| hz < notch.end));
        let inside = up_to_end.filter(|(hz, _)| notch.contains(hz));
        let (hz, level) = inside.max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(Birdie {
            hz,
            height: level / power.continuum(hz),
            notch: notch.clone(),
        })
    };
    power.notched.iter().filter_map(highest).collect()
}
