//! Reading the detections into slices of time. Each slice has its own room and its own share of the
//! work, so a storm of interference hides nothing in another.

use anyhow::Result;
use pulsefold_core::job::{PulseInput, PulseSearch};
use pulsefold_core::plan::pulses::{PulseTrial, PulseTrials};
use pulsefold_core::result::{TrialResults, snr_of};
use pulsefold_support::cancel::CancelFlag;

use super::band::Band;
use super::event::Hit;

const MOST_SLICES: usize = 256;
/// The most detections in all slices together.
const MOST_HITS: usize = 1 << 19;

/// Detections by their time in the middle of the band. Two can cross only if their slices are the same
/// or neighbours.
pub struct Slices {
    /// Those of each slice, strongest first.
    pub all: Vec<Vec<Hit>>,
}

impl Slices {
    /// The numbers of slice `index` and its neighbours.
    pub fn near(&self, index: usize) -> std::ops::Range<usize> {
        index.saturating_sub(1)..self.all.len().min(index + 2)
    }
}

/// The strongest detections of each slice. `trials` are those of `search`, in order.
pub fn gather(
    search: &PulseSearch,
    band: &Band,
    trials: &impl TrialResults,
    cancel: &CancelFlag,
) -> Result<Slices> {
    let dms: Vec<f64> = match &search.input {
        PulseInput::Filterbank(own) => own.tiers.iter().flat_map(|tier| tier.dms.clone()).collect(),
        PulseInput::Series(all) => all.iter().filter_map(|series| series.dm).collect(),
    };
    let highest = dms.iter().fold(0.0, |most: f64, dm| most.max(dm.abs()));
    let seconds = (0..search.stored_count()).map(|index| search.shape(index).duration());
    let seconds = seconds.fold(0.0, f64::max);
    let shortest = highest * band.sweep + 4.0 * search.max_width;
    let count = ((seconds / shortest) as usize).clamp(1, MOST_SLICES);
    let keep_strongest = |hits: &mut Vec<Hit>| {
        hits.sort_by(|a, b| b.snr.total_cmp(&a.snr));
        hits.truncate(MOST_HITS / count);
    };

    let (plan, mut numbers) = (PulseTrials::new(search), 0..);
    let mut all = vec![Vec::new(); count];
    trials.for_each(&mut |result| {
        cancel.check()?;
        let trial = plan.get(numbers.next().unwrap_or_default());
        let series = if let PulseTrial::Series(series) = trial {
            series
        } else {
            0
        };
        let tsamp = search.shape(series).tsamp;
        for one in &result.detections {
            let hit = Hit {
                snr: snr_of(one.score),
                start: f64::from(one.start) * tsamp,
                width: f64::from(one.width) * tsamp,
                dm: plan.dm(&trial, one.dm as usize).unwrap_or(0.0),
                series,
            };
            let slice = (band.middle(&hit) / seconds * count as f64) as usize;
            let slice = &mut all[slice.min(count - 1)];
            slice.push(hit);
            if slice.len() == 2 * (MOST_HITS / count) {
                keep_strongest(slice);
            }
        }
        Ok(())
    })?;
    all.iter_mut().for_each(keep_strongest);
    Ok(Slices { all })
}
