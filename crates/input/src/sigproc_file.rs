//! What SIGPROC time series and filterbanks share: their length, and the type of their samples.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::{Observation, check_tsamp};
use pulsefold_formats::sigproc;
use pulsefold_formats::spectra::{Layout, Packing};

use crate::provenance::Provenance;
use crate::reading::{self, Claim, Silence};
use crate::request::Request;
use crate::store::Place;

/// A SIGPROC file and its header.
pub struct SigprocFile<'a> {
    pub path: &'a Path,
    /// The size of the whole file in bytes.
    pub size: u64,
    pub header: sigproc::Header,
    pub request: &'a Request,
}

impl SigprocFile<'_> {
    /// What the header says was observed, apart from the band.
    pub fn observation(&self) -> Observation {
        Observation {
            source_name: self.header.source_name.clone(),
            telescope: self.header.telescope.clone(),
            mjd: self.header.tstart,
            position: self.header.position,
            band: None,
        }
    }

    /// What else it says of the samples.
    pub fn provenance(&self) -> Provenance {
        Provenance {
            is_barycentric: Some(self.header.barycentric == Some(1)),
            beam: self.header.ibeam.and_then(|beam| beam.try_into().ok()),
        }
    }

    /// The sample time in seconds, which must be given and possible.
    pub fn tsamp(&self) -> Result<f64> {
        let tsamp = self.header.tsamp.context("the header has no tsamp")?;
        check_tsamp(tsamp)?;
        Ok(tsamp)
    }

    /// The number of samples or spectra of `bytes` bytes each. The size of the file decides,
    /// because a header's `nsamples` is often missing or stale.
    pub fn count(&self, bytes: usize, warnings: &mut Vec<String>) -> Result<usize> {
        let body = self.size.saturating_sub(self.header.length as u64);
        let count = usize::try_from(body / bytes as u64)
            .context("the file holds more samples than a 32-bit program can count")?;
        let spare = body % bytes as u64;
        ensure!(
            count > 0,
            "the file has a header but no samples: it is empty or cut short"
        );
        match self.header.nsamples.map(|said| said as u32 as usize) {
            Some(said) if said > count => warnings.push(format!(
                "the header says nsamples = {said}, but the file holds {count}: it is cut short, or the header is stale; searching what is there"
            )),
            Some(said) if said != count && said != 0 => warnings.push(format!(
                "the header's nsamples of {said} is stale; searching all {count} samples in the file"
            )),
            _ if spare > 0 => warnings.push(format!(
                "the file seems cut short: it ends inside sample {}, which is ignored", count + 1
            )),
            _ => {}
        }
        Ok(count)
    }

    /// The type of sample that the header implies.
    pub fn claimed_packing(&self) -> Result<Packing> {
        let header = &self.header;
        let bits = header.nbits.context("the header has no nbits")?;
        let signed = bits >= 8 && header.signed.is_some_and(|signed| signed < 0);
        // Packed samples start in the lowest bits, whichever computer wrote them.
        Packing::new(bits as usize, signed, header.big_endian && bits > 8)
            .with_context(|| format!("nbits is {bits}, but must be 1, 2, 4, 8, 16 or 32"))
    }

    /// How to read the file's `count` spectra, which claim to have `layout`. The first `summed` IFs
    /// are searched.
    pub fn packing(
        &self,
        layout: Layout,
        summed: usize,
        count: usize,
        warnings: &mut Vec<String>,
    ) -> Result<Packing> {
        let silence = match (layout.packing, self.header.signed) {
            (Packing::U8, Some(1..)) => Silence::MeaningOfSigned,
            (Packing::U8, None) if layout.bytes() == 1 => Silence::Sign,
            _ => Silence::Nothing,
        };
        let claim = Claim {
            layout,
            summed,
            count,
            silence,
        };
        let store = Place::in_file(self.path, self.header.length as u64).open()?;
        let read = |first, out: &mut [u8]| store.read(first as u64 * layout.bytes() as u64, out);
        reading::choose(&claim, self.request, read, warnings)
    }
}
