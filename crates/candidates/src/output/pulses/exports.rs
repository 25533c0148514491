//! Single pulses in the files that other programs read.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pulsefold_core::job::{Job, PulseInput, PulseSearch};
use pulsefold_support::files::{self, update, update_with};

use crate::pulses::{Event, Pulses};

/// A kind of file for another program.
#[derive(Clone, Copy, Debug)]
pub enum Export<'a> {
    /// `pulses.cand`, with the events.
    Heimdall,
    /// A `.singlepulse` file for each DM in the folder `singlepulse`, with the detections.
    Presto,
    /// `pulses_your.csv`, with the events, which lie in these files. The earliest comes first.
    Your(&'a [PathBuf]),
}

/// Writes `pulses` into the folder `out` in the form `kind`.
///
/// # Errors
///
/// It fails if a file cannot be written.
pub fn export(out: &Path, job: &Job, pulses: &Pulses, kind: Export) -> Result<()> {
    let search = job
        .pulses
        .as_ref()
        .context("the job has no single pulses")?;
    match kind {
        Export::Heimdall => update(
            &out.join("pulses.cand"),
            heimdall(search, pulses)?.as_bytes(),
        ),
        Export::Presto => presto(&out.join("singlepulse"), search, pulses),
        Export::Your(paths) => your(&out.join("pulses_your.csv"), paths, pulses),
    }
}

/// The logarithm of the power of two that is nearest to the width of `event` in samples.
fn log_width(event: &Event) -> u32 {
    libm::round(libm::log2(event.samples() as f64)) as u32
}

/// Its readers take no negative time, so an event that begins before the data is put at their start.
fn heimdall(search: &PulseSearch, pulses: &Pulses) -> Result<String> {
    let dms: Vec<f64> = match &search.input {
        PulseInput::Series(all) => all.iter().map(|one| one.dm.unwrap_or(0.0)).collect(),
        PulseInput::Filterbank(own) => {
            let finest = own.tiers.iter().filter(|tier| *tier.widths.start() == 1);
            finest.flat_map(|tier| tier.dms.iter().copied()).collect()
        }
    };
    let mut text = String::new();
    for event in &pulses.events {
        let dm = event.dm_or_zero();
        let index = (dms.windows(2))
            .take_while(|pair| pair[0] + pair[1] < 2.0 * dm)
            .count();
        let [first, last] = [event.extent.0, event.extent.1].map(|end| (end / event.tsamp) as u64);
        let (snr, sample, time) = (event.snr, event.sample().max(0), event.time().max(0.0));
        let (width, members) = (log_width(event), event.members);
        writeln!(
            text,
            "{snr:.3}\t{sample}\t{time:.6}\t{width}\t{index}\t{dm:.4}\t{members}\t{first}\t{last}"
        )?;
    }
    Ok(text)
}

fn presto(folder: &Path, search: &PulseSearch, pulses: &Pulses) -> Result<()> {
    const PREFIX: &str = "pulses_DM";
    let mut hits = Vec::from_iter(pulses.hits.iter().filter(|hit| hit.start >= 0.0));
    hits.sort_by(|a, b| a.start.total_cmp(&b.start));
    let mut texts = BTreeMap::new();
    for hit in hits {
        let tsamp = match &search.input {
            PulseInput::Series(all) => all[hit.series].shape.tsamp,
            PulseInput::Filterbank(own) => own.shape.tsamp / own.spectra as f64,
        };
        let [start, width] =
            [hit.start, hit.width].map(|seconds| libm::round(seconds / tsamp) as u64);
        let (dm, snr, sample) = (hit.dm, hit.snr, start + width / 2);
        let time = sample as f64 * tsamp;
        let header = || "# DM      Sigma      Time (s)     Sample    Downfact\n".to_owned();
        let text = (texts.entry(format!("{PREFIX}{dm:.2}.singlepulse"))).or_insert_with(header);
        writeln!(
            text,
            "{dm:7.2} {snr:7.2} {time:13.6} {sample:10}     {width:3}"
        )?;
    }
    let unusable = || format!("cannot write in {}", folder.display());
    files::make_folder(folder).with_context(unusable)?;
    for entry in fs::read_dir(folder).with_context(unusable)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        if name.starts_with(PREFIX) && name.ends_with(".singlepulse") && !texts.contains_key(&name)
        {
            files::remove(&folder.join(name));
        }
    }
    (texts.iter()).try_for_each(|(name, text)| update(&folder.join(name), text.as_bytes()))
}

/// An absolute path starts with no character that a spreadsheet would take for a formula.
fn your(path: &Path, inputs: &[PathBuf], pulses: &Pulses) -> Result<()> {
    let first = std::path::absolute(
        inputs
            .first()
            .context("the list needs the observation's file")?,
    )?;
    update_with(path, |file| {
        let mut writer = csv::Writer::from_writer(file);
        writer.write_record("file,snr,stime,width,dm,label,chan_mask_path,num_files".split(','))?;
        for event in &pulses.events {
            writer.write_field(first.as_os_str().as_encoded_bytes())?;
            writer.write_record([
                format!("{:.3}", event.snr),
                format!("{:.6}", event.time().max(0.0)),
                log_width(event).to_string(),
                format!("{:.4}", event.dm_or_zero()),
                "0".to_owned(),
                String::new(),
                inputs.len().to_string(),
            ])?;
        }
        Ok(writer.flush()?)
    })
}
