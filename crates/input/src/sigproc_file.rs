//! What SIGPROC time series and filterbanks share: their length, and the sign of their bytes.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use pulsefold_core::job::{Observation, check_tsamp};
use pulsefold_formats::sigproc;

use crate::store::peek;

/// A SIGPROC file and its header.
pub struct SigprocFile<'a> {
    pub path: &'a Path,
    /// The size of the whole file in bytes.
    pub size: u64,
    pub header: sigproc::Header,
    /// Whether the user said that integer samples are signed.
    pub signed: Option<bool>,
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
        let (count, spare) = ((body / bytes as u64) as usize, body % bytes as u64);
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

    /// Whether 8-bit samples are signed. `lag` is the number of bytes from one sample of a channel
    /// to the next.
    ///
    /// Programs disagree about what `signed` = 1 means, so the data decide. Read with the wrong
    /// sign, successive samples jump by about 256 wherever the true values cross 0 (or, if they are
    /// unsigned, 128).
    pub fn is_signed(&self, lag: usize, warnings: &mut Vec<String>) -> Result<bool> {
        match (self.signed, self.header.signed) {
            (Some(signed), _) => return Ok(signed),
            (_, Some(..0)) => return Ok(true),
            _ => {}
        }
        let length = (16 * lag).max(1 << 16);
        let body = self.size - self.header.length as u64;
        let mut scatter = [0_u64; 2];
        for part in 0..4 {
            let bytes = peek(
                self.path,
                self.header.length as u64 + body / 4 * part,
                length,
            )?;
            for (&a, &b) in bytes.iter().zip(bytes.iter().skip(lag)) {
                scatter[0] += u64::from(a.abs_diff(b)).pow(2);
                scatter[1] += u64::from((a as i8).abs_diff(b as i8)).pow(2);
            }
        }
        let [as_unsigned, as_signed] = scatter;
        let (signed, warning) = match self.header.signed {
            Some(1..) if as_unsigned < as_signed => (
                false,
                "the header says signed = 1, but the samples vary less as unsigned bytes and are read so; --signed overrides this",
            ),
            Some(1..) if as_signed < as_unsigned => (
                true,
                "signed = 1 is ambiguous; the samples vary less as signed bytes and are read so; --unsigned overrides this",
            ),
            // Both readings vary alike, so no sample crosses zero, as signed noise would.
            Some(1..) => (
                false,
                "the header says signed = 1, but the samples never change sign and are read as unsigned bytes; --signed overrides this",
            ),
            _ if 4 * as_signed < as_unsigned => (
                false,
                "the samples are read as unsigned bytes, as the header implies, but they look signed; try --signed",
            ),
            None if lag == 1 => (
                false,
                "the header has no `signed` keyword, so the samples are read as unsigned bytes; --signed overrides this",
            ),
            _ => return Ok(false),
        };
        warnings.push(warning.to_owned());
        Ok(signed)
    }
}
