//! Presents single pulses: as tables, plots and a part of the report, and in other programs' files.

mod chart;
mod csv_files;
mod exports;
mod plot;
mod table;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use pulsefold_core::job::Job;
use pulsefold_input::Data;
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::files::update;
use rayon::prelude::*;

pub use self::chart::chart;
pub use self::csv_files::FILES;
pub use self::exports::{Export, export};
pub use self::table::{
    event_columns, nothing_found, pulse_table, set_aside, source_columns, summary,
};
use super::names;
use super::plot::Plot;
use crate::pulses::Pulses;

/// Writes the CSV files and the plots. Returns each plot by the number of its event.
pub fn write(
    out: &Path,
    job: &Job,
    data: &Data,
    pulses: &Pulses,
    cancel: &CancelFlag,
) -> Result<BTreeMap<usize, Plot>> {
    csv_files::write(out, job, pulses, cancel)?;
    // A bright pulsar's further pulses come after every other source.
    let mut numbers = Vec::from_iter(0..pulses.events.len());
    numbers.sort_by_key(|&number| !table::leads(pulses, number));
    numbers.truncate(pulses.plots);
    let draw = |(number, png): (usize, Result<Vec<u8>>)| {
        cancel.check()?;
        let png = png?;
        update(
            &out.join(names::PULSE.stem(number)).with_extension("png"),
            &png,
        )?;
        let commands = Vec::new();
        Ok((number, Plot { png, commands }))
    };
    let subjects = plot::subjects(job, data, pulses, numbers, cancel)?;
    let pngs = subjects
        .into_par_iter()
        .map(|one| (one.number, one.png(job, pulses)));
    pngs.map(draw).collect()
}
