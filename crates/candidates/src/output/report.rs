//! `report.html`: one page that needs no other file and runs no script.
//!
//! This module gathers the values. The markup is in the crate's `templates` folder.

use std::collections::BTreeMap;

use anyhow::Result;
use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use pulsefold_core::job::{Job, PulseSearch};
use pulsefold_input::Cleaning;
use pulsefold_support::text::counted;

use super::chart::Chart;
use super::diagnostics::{Diagnostics, Graph};
use super::pulses::{self, PulseChart};
use super::table::{Column, columns, nothing_found};
use super::{describe, names, plot};
use crate::pulses::Pulses;
use crate::sifting::{Note, Sifted, threshold};

/// A table shows at most this many rows, and a chart at most this many marks of a kind.
const MAX_SHOWN: usize = 2000;

type Plots = BTreeMap<usize, Vec<u8>>;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    source: String,
    observation: Vec<String>,
    periods: Option<Periods<'a>>,
    pulses: Option<SinglePulses>,
}

/// The part of the page on the search for periods.
pub struct Periods<'a> {
    search: Vec<String>,
    notes: Vec<&'a Note>,
    list: List,
    chart: Option<Chart>,
    /// Only science 2 has these.
    diagnostics: Option<Diagnostics>,
}

/// The part on single pulses.
pub struct SinglePulses {
    search: Vec<String>,
    list: List,
    sources: Vec<Column>,
    source_count: usize,
    chart: Option<PulseChart>,
}

/// A table of candidates or events, and their plots.
struct List {
    /// The HTML id of the table, which is also the name of the CSV file that has all its rows.
    id: &'static str,
    /// What a row is, and their number in words.
    noun: &'static str,
    heading: String,
    /// The sentence that replaces the table if it has no rows.
    nothing_found: String,
    columns: Vec<Column>,
    rows: Vec<Row>,
    /// Whether there are more than it has rows.
    rows_left_out: bool,
    figures: Vec<Figure>,
}

/// A row of a table. Its cells are in the list's columns, at index `number`.
struct Row {
    number: usize,
    /// The HTML id of its plot, if it has one.
    plot_id: Option<String>,
    is_flagged: bool,
}

/// A plot, embedded in the page.
struct Figure {
    /// The HTML id, which is also the name of its files.
    id: String,
    summary: String,
    base64: String,
}

/// The rows of a table that are flagged or not as `flags` say, and the figures of `plots`.
fn rows_and_figures(
    kind: &names::Kind,
    flags: impl Iterator<Item = bool>,
    plots: &Plots,
    summary: impl Fn(usize) -> String,
) -> (Vec<Row>, Vec<Figure>) {
    let row = |(number, is_flagged): (usize, bool)| Row {
        number,
        plot_id: plots.get(&number).map(|_| kind.stem(number)),
        is_flagged,
    };
    let figure = |(&number, png): (&usize, &Vec<u8>)| Figure {
        id: kind.stem(number),
        summary: summary(number),
        base64: BASE64_STANDARD.encode(png),
    };
    (
        flags.enumerate().map(row).collect(),
        plots.iter().map(figure).collect(),
    )
}

impl<'a> Periods<'a> {
    /// `plots` has the PNG of each folded candidate, by the candidate's number.
    pub fn new(
        job: &Job,
        cleaning: Option<&Cleaning>,
        sifted: &'a Sifted,
        plots: &Plots,
    ) -> Result<Self> {
        let candidates = &sifted.candidates;
        let shown = &candidates[..candidates.len().min(MAX_SHOWN)];
        let flags = shown.iter().map(|candidate| candidate.flag.is_some());
        let summary = |number: usize| describe::summary(number, &candidates[number]);
        let (rows, figures) = rows_and_figures(&names::CANDIDATE, flags, plots, summary);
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
        Ok(Periods {
            search,
            notes: sifted.notes.iter().filter(is_shown).collect(),
            list: List {
                id: "candidates",
                noun: "candidate",
                heading: counted(candidates.len(), "candidate", "candidates"),
                nothing_found: nothing_found(job, &sifted.settings),
                columns: columns(shown),
                rows,
                rows_left_out: shown.len() < candidates.len(),
                figures,
            },
            chart: Chart::new(job, sifted, MAX_SHOWN),
            diagnostics,
        })
    }
}

impl SinglePulses {
    /// `plots` has the PNG of each event that has one, by the event's number.
    pub fn new(search: &PulseSearch, found: &Pulses, plots: &Plots) -> SinglePulses {
        let shown = Vec::from_iter(found.events.iter().take(MAX_SHOWN));
        let summary = |number: usize| pulses::summary(number, &found.events[number]);
        let (rows, figures) =
            rows_and_figures(&names::PULSE, shown.iter().map(|_| false), plots, summary);
        let sources = Vec::from_iter(found.sources.iter().enumerate().take(MAX_SHOWN));
        let facts = [
            Some(format!("Widths up to {:.1} ms", 1e3 * search.max_width)),
            Some(describe::listed_down_to(
                found.threshold,
                found.false_alarms,
            )),
            pulses::set_aside(found),
        ];
        SinglePulses {
            search: facts.into_iter().flatten().collect(),
            list: List {
                id: "pulses",
                noun: "pulse",
                heading: counted(found.events.len(), "single pulse", "single pulses"),
                nothing_found: pulses::nothing_found(found),
                columns: pulses::event_columns(&shown),
                rows,
                rows_left_out: shown.len() < found.events.len(),
                figures,
            },
            sources: pulses::source_columns(&sources),
            source_count: sources.len(),
            chart: PulseChart::new(
                search,
                found,
                |number| plots.contains_key(&number),
                MAX_SHOWN,
            ),
        }
    }
}

/// The whole page.
pub fn page(job: &Job, periods: Option<Periods>, pulses: Option<SinglePulses>) -> Result<String> {
    let page = Page {
        source: describe::source(job),
        observation: describe::observation(job),
        periods,
        pulses,
    };
    // A checkout on Windows may give the templates CRLF line ends. The page must not depend on that.
    Ok(page.render()?.replace('\r', ""))
}
