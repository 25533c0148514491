//! What a survey writes for all its observations together.

use std::path::Path;

use anyhow::Result;
use pulsefold_candidates::without_formulas;
use pulsefold_support::files;

use super::beam::{Beam, Failure};
use crate::deploy::joint_table::{self, Rows, TABLES};

/// The list of the observations that could not be searched.
pub const FAILED: &str = "failed.csv";

/// Writes into `out` the joint tables of those of `beams` that are searched with `options`, their report,
/// and the list of `failures`. Returns the terminal's table.
pub fn write(
    out: &Path,
    beams: &[Beam],
    options: &[String],
    failures: &[(&Beam, Failure)],
) -> Result<String> {
    let finished = |beam| Some((beam, Beam::finished(beam, out, options)?.pointing));
    let finished = Vec::from_iter(beams.iter().filter_map(finished));
    let observations = Vec::from_iter(
        finished
            .iter()
            .map(|(beam, pointing)| (beam.folder.clone(), *pointing)),
    );
    for name in TABLES {
        let having = finished
            .iter()
            .filter(|(beam, _)| out.join(&beam.folder).join(name).exists());
        let rows = having.map(|(beam, pointing)| {
            Rows::read_table(name, out, &beam.folder, &beam.file(), *pointing)
        });
        joint_table::write(
            &out.join(name),
            &rows.collect::<Result<Vec<_>>>()?,
            &observations,
        )?;
    }
    if failures.is_empty() {
        files::remove(&out.join(FAILED));
    } else {
        let mut writer = csv::Writer::from_writer(Vec::new());
        writer.write_record(["file", "folder", "error"])?;
        for (beam, failure) in failures {
            writer.write_record(
                [&beam.file(), &beam.folder, &failure.why].map(|cell| without_formulas(cell)),
            )?;
        }
        files::update(&out.join(FAILED), &writer.into_inner()?)?;
    }
    pulsefold_candidates::survey_report(out, finished.len())
}
