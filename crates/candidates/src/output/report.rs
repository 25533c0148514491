//! `report.html`: one page that needs no other file and runs no script.
//!
//! This module gathers the values. The markup is in the crate's `templates` folder.

use std::collections::BTreeMap;

use anyhow::Result;
use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use pulsefold_core::job::Job;
use pulsefold_input::Cleaning;
use pulsefold_support::text::counted;

use super::chart::Chart;
use super::diagnostics::{Diagnostics, Graph};
use super::table::{Column, columns, nothing_found};
use super::{describe, names, plot};
use crate::sifting::{Note, Sifted, threshold};

/// The table shows at most this many candidates, and the chart at most this many clusters.
const MAX_SHOWN: usize = 2000;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    source: String,
    observation: Vec<String>,
    search: Vec<String>,
    notes: Vec<&'a Note>,
    /// The number of candidates, in words.
    heading: String,
    /// The sentence that replaces the table if it has no rows.
    nothing_found: String,
    columns: Vec<Column>,
    rows: Vec<Row>,
    /// Whether there are more candidates than rows.
    rows_left_out: bool,
    chart: Option<Chart>,
    /// Only science 2 has these.
    diagnostics: Option<Diagnostics>,
    figures: Vec<Figure>,
}

/// A row of the table. Its cells are in the page's columns, at index `number`.
struct Row {
    number: usize,
    /// The HTML id of the candidate's plot, if it has one.
    plot_id: Option<String>,
    is_flagged: bool,
}

/// A candidate's plot, embedded in the page.
struct Figure {
    /// The HTML id, which is also the name of the candidate's files.
    id: String,
    summary: String,
    base64: String,
}

/// The whole page. `plots` has the PNG of each folded candidate, by the candidate's number.
pub fn page(
    job: &Job,
    cleaning: Option<&Cleaning>,
    sifted: &Sifted,
    plots: &BTreeMap<usize, Vec<u8>>,
) -> Result<String> {
    let candidates = &sifted.candidates;
    let shown = &candidates[..candidates.len().min(MAX_SHOWN)];
    let row = |number: usize| Row {
        number,
        plot_id: plots.get(&number).map(|_| names::file_stem(number)),
        is_flagged: candidates[number].flag.is_some(),
    };
    let figure = |(&number, png): (&usize, &Vec<u8>)| Figure {
        id: names::file_stem(number),
        summary: describe::summary(number, &candidates[number]),
        base64: BASE64_STANDARD.encode(png),
    };
    let mut search = describe::search(job, &sifted.clusters);
    let mut diagnostics = None;
    if let Some(spectrum) = &sifted.spectrum {
        let threshold = threshold(job, &sifted.settings);
        search.insert(0, format!("Science {}", job.science));
        search.push(describe::threshold(job, threshold));
        diagnostics = Some(Diagnostics::new(job, cleaning, spectrum, threshold)?);
    }
    // The diagnostics list the birdies.
    let is_shown = |note: &&Note| !matches!(note, Note::Notched { .. });
    let page = Page {
        source: describe::source(job),
        observation: describe::observation(job),
        search,
        notes: sifted.notes.iter().filter(is_shown).collect(),
        heading: counted(candidates.len(), "candidate", "candidates"),
        nothing_found: nothing_found(job, &sifted.settings),
        columns: columns(shown),
        rows: (0..shown.len()).map(row).collect(),
        rows_left_out: shown.len() < candidates.len(),
        chart: Chart::new(job, sifted, MAX_SHOWN),
        diagnostics,
        figures: plots.iter().map(figure).collect(),
    };
    // A checkout on Windows may give the templates CRLF line ends. The page must not depend on that.
    Ok(page.render()?.replace('\r', ""))
}
