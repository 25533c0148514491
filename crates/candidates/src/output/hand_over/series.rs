//! The dedispersed series of the folded candidates, as PRESTO stores them.

use std::path::Path;

use anyhow::{Context, Result};
use pulsefold_core::job::Input;
use pulsefold_formats::presto::NewInf;
use pulsefold_support::files::{CannotWrite, make_folder, update, update_with};

use crate::folding::raw::RawReader;
use crate::folding::samples::Samples;
use crate::output::describe;
use crate::sifting::Sifted;

/// Writes into `folder` a `.dat` and an `.inf` for the DM of each folded candidate. They are sums of the
/// prepared filterbank's channels.
pub fn write(folder: &Path, samples: &Samples, sifted: &Sifted) -> Result<()> {
    let (job, frame) = (samples.job, &sifted.frame);
    let folded = sifted.candidates.iter().filter(|one| one.folded.is_some());
    let dms = Vec::from_iter(folded.map(|candidate| candidate.dm));
    let all = Vec::from_iter((0..job.series_count()).filter(|&index| dms.contains(&job.dm(index))));
    let dm = |index: usize| job.dm(index).unwrap_or(0.0);
    // PRESTO's names have two decimals, and these have more only where two would be the same.
    let differ = |&decimals: &usize| {
        let name = |index| format!("{:.decimals$}", dm(index));
        all.windows(2).all(|pair| name(pair[0]) != name(pair[1]))
    };
    let decimals = (2..9).find(differ).unwrap_or(9);
    make_folder(folder).with_context(|| CannotWrite(folder.to_owned()))?;
    let Input::Filterbank(filterbank) = &job.input else {
        return Ok(());
    };
    for group in all.chunks(RawReader::new(samples).series_in_a_pass()) {
        samples.cancel.check()?;
        let sums = pulsefold_engine::raw_series_group(job, samples.data, group)?;
        for (&index, sums) in group.iter().zip(sums) {
            // PRESTO's Fourier transform needs an even length.
            let sums = &sums[..sums.len() / 2 * 2];
            let stem = format!("DM{:.decimals$}", dm(index));
            update_with(&folder.join(format!("{stem}.dat")), |out| {
                Ok(
                    (sums.iter())
                        .try_for_each(|&sum| out.write_all(&(sum as f32).to_le_bytes()))?,
                )
            })?;
            let telescope = frame.assumed_site().map(|site| site.name.as_str());
            let inf = NewInf {
                stem: &stem,
                telescope: (telescope.or(job.observation.telescope.as_deref()))
                    .unwrap_or("Unknown"),
                instrument: "Unknown",
                source: &describe::source(job),
                position: frame.position.unwrap_or_default(),
                mjd: job.observation.mjd.unwrap_or(0.0),
                is_barycentric: frame.is_barycentric == Some(true),
                nsamples: sums.len(),
                tsamp: filterbank.tsamp,
                dm: dm(index),
                band: job.observation.band.context("the job has no band")?,
                nchans: filterbank.freqs.len(),
                note: "Cleaned and dedispersed by pulsefold.",
            };
            update(&folder.join(format!("{stem}.inf")), inf.text().as_bytes())?;
        }
    }
    Ok(())
}
