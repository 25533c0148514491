//! `report.html`: one page that needs no other file, no server and no network.
//!
//! This module gathers the values. The markup and the script are in the crate's `templates` folder.

mod document;
mod list;

use std::collections::BTreeMap;

use anyhow::Result;
use askama::Template;
use pulsefold_core::job::{Job, PulseSearch};
use pulsefold_input::Cleaning;
use pulsefold_support::text::counted;

pub use self::document::document;
pub use self::list::{Figure, List, MAX_ROWS, Row};
use super::chart::Chart;
use super::diagnostics::{Diagnostics, Graph};
use super::plot::Plot;
use super::table::{Column, columns, nothing_found};
use super::{describe, names, pulses};
use crate::pulses::{Event, Pulses};
use crate::sifting::{Candidate, Note, Sifted, threshold};

/// The table of the sources of several pulses shows at most this many.
const MAX_SOURCES: usize = 2000;

type Plots = BTreeMap<usize, Plot>;

#[derive(Template)]
#[template(path = "report.html")]
struct Body<'a> {
    periods: Option<Periods<'a>>,
    pulses: Option<SinglePulses>,
}

/// The part of the page on the search for periods.
pub struct Periods<'a> {
    search: Vec<String>,
    notes: Vec<&'a Note>,
    list: List,
    /// Only science 2 has these.
    diagnostics: Option<Diagnostics>,
}

/// The part on single pulses.
pub struct SinglePulses {
    search: Vec<String>,
    list: List,
    sources: Vec<Column>,
    source_count: usize,
}

/// The figures of `plots`. The names of their files end in `endings`.
fn figures(
    (kind, endings): (&names::Kind, &str),
    plots: &Plots,
    summary: impl Fn(usize) -> String,
) -> Result<BTreeMap<usize, Figure>> {
    let figure = |(&number, plot): (&usize, &Plot)| {
        let id = kind.stem(number);
        let files = format!("{id}{endings}");
        Ok((number, Figure::new(id, files, summary(number), plot)?))
    };
    plots.iter().map(figure).collect()
}

/// The row of a candidate. It is known by its cluster's strongest peak, which is the same whatever
/// the thresholds are, and whether or not the candidate was folded.
pub fn candidate_row(job: &Job, sifted: &Sifted, candidate: &Candidate) -> Row {
    let peak = &sifted.clusters[candidate.rank].best;
    let dm = job.dm(peak.series).unwrap_or(0.0);
    let identity = [peak.period, dm, peak.acc, peak.snr];
    Row::new(&job.observation, &identity, candidate.flag.is_some())
}

impl<'a> Periods<'a> {
    /// `plots` has the plot of each folded candidate, by the candidate's number.
    pub fn new(
        job: &Job,
        cleaning: Option<&Cleaning>,
        sifted: &'a Sifted,
        plots: &Plots,
    ) -> Result<Self> {
        let candidates = &sifted.candidates;
        let shown = &candidates[..candidates.len().min(MAX_ROWS)];
        let row = |candidate| candidate_row(job, sifted, candidate);
        let summary = |number: usize| describe::summary(number, &candidates[number]);
        let mut search = match sifted.is_given() {
            true => vec!["Folded at given periods".to_owned()],
            false => describe::search(job, &sifted.clusters),
        };
        let mut diagnostics = None;
        if let Some(spectrum) = &sifted.spectrum {
            let threshold = threshold(job, &sifted.settings);
            search.insert(0, format!("Science {}", job.science));
            search.push(describe::threshold(job, threshold));
            diagnostics = Some(Diagnostics::new(job, cleaning, spectrum, threshold)?);
        }
        search.extend(
            sifted
                .frame_note(job)
                .map(|note| note.replacen('p', "P", 1)),
        );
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
                rows: shown.iter().map(row).collect(),
                rows_left_out: shown.len() < candidates.len(),
                chart: Chart::of_periods(job, sifted, MAX_ROWS),
                figures: figures((&names::CANDIDATE, ".png and .json"), plots, summary)?,
            },
            diagnostics,
        })
    }
}

impl SinglePulses {
    /// `plots` has the plot of each event that has one, by the event's number.
    pub fn new(job: &Job, search: &PulseSearch, found: &Pulses, plots: &Plots) -> Result<Self> {
        let shown = Vec::from_iter(found.events.iter().take(MAX_ROWS));
        let row = |event: &&Event| {
            let identity = [event.time(), event.dm_or_zero(), event.snr_search];
            Row::new(&job.observation, &identity, false)
        };
        let summary = |number: usize| pulses::summary(number, &found.events[number]);
        let sources = Vec::from_iter(found.sources.iter().enumerate().take(MAX_SOURCES));
        let facts = [
            Some(format!("Widths up to {:.1} ms", 1e3 * search.max_width)),
            Some(describe::listed_down_to(
                found.threshold,
                found.false_alarms,
            )),
            pulses::set_aside(found),
        ];
        Ok(SinglePulses {
            search: facts.into_iter().flatten().collect(),
            list: List {
                id: "pulses",
                noun: "pulse",
                heading: counted(found.events.len(), "single pulse", "single pulses"),
                nothing_found: pulses::nothing_found(found),
                columns: pulses::event_columns(&shown),
                rows: shown.iter().map(row).collect(),
                rows_left_out: shown.len() < found.events.len(),
                chart: pulses::chart(search, found, MAX_ROWS),
                figures: figures((&names::PULSE, ".png"), plots, summary)?,
            },
            sources: pulses::source_columns(&sources),
            source_count: sources.len(),
        })
    }
}

/// The whole page.
pub fn page(job: &Job, periods: Option<Periods>, pulses: Option<SinglePulses>) -> Result<String> {
    let body = Body { periods, pulses };
    document(&describe::source(job), &describe::observation(job), &body)
}
