//! A list of signals to triage: its table, its chart and its plots.
//!
//! `templates/triage/list.html` draws it. The script beside that file sorts, filters and labels the
//! rows, and knows the columns only from the page.

use std::collections::BTreeMap;
use std::io::Cursor;

use anyhow::Result;
use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use pulsefold_core::job::Observation;
use sha2::{Digest, Sha256};

use crate::output::chart::Chart;
use crate::output::plot::Plot;
use crate::output::table::Column;

/// A list shows at most this many rows.
pub const MAX_ROWS: usize = 10_000;

#[derive(Template)]
#[template(path = "triage/list.html")]
pub struct List {
    /// The HTML id of the list, which is also the name of the CSV file that has all its rows.
    pub id: &'static str,
    /// What a row is, and their number in words.
    pub noun: &'static str,
    pub heading: String,
    /// The sentence that replaces the table if it has no rows.
    pub nothing_found: String,
    pub columns: Vec<Column>,
    /// The rows are numbered from 0, and each has the cells of that index in `columns`.
    pub rows: Vec<Row>,
    /// Whether there are more than it has rows.
    pub rows_left_out: bool,
    pub chart: Option<Chart>,
    /// The plots, by the number of their row.
    pub figures: BTreeMap<usize, Figure>,
}

/// What a row has besides its cells.
pub struct Row {
    /// The name under which the browser stores its label.
    key: String,
    is_flagged: bool,
}

impl Row {
    /// The row of a signal in `observation`.
    ///
    /// Rows share their label, in any report, if they have the same observation and `identity`. So
    /// `identity` must hold values that set the signal apart, and that sifting again does not change.
    pub fn new(observation: &Observation, identity: &[f64], is_flagged: bool) -> Row {
        // The telescope and the position are left out, since a user may correct them later.
        let name = observation.source_name.as_deref().unwrap_or("");
        let (low, high) = observation.band.unwrap_or_default();
        let observed = [observation.mjd.unwrap_or(0.0), low, high];
        let mut hash = Sha256::new_with_prefix(name);
        for value in observed.iter().chain(identity) {
            hash.update(value.to_le_bytes());
        }
        let key = BASE64_STANDARD.encode(&hash.finalize()[..12]);
        Row { key, is_flagged }
    }
}

/// A plot, embedded in the page.
pub struct Figure {
    /// The HTML id.
    id: String,
    /// The files in which the plot and its data are, in words.
    files: String,
    summary: String,
    commands: Vec<String>,
    /// The width and the height in pixels.
    size: (u32, u32),
    base64: String,
}

impl Figure {
    /// `id` must be unique in the page, and `summary` describes the plot to a reader who cannot see it.
    pub fn new(id: String, files: String, summary: String, plot: &Plot) -> Result<Figure> {
        let mut decoder = png::Decoder::new(Cursor::new(&plot.png));
        Ok(Figure {
            id,
            files,
            summary,
            commands: plot.commands.clone(),
            size: decoder.read_header_info()?.size(),
            base64: BASE64_STANDARD.encode(&plot.png),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::output::plot::canvas::Canvas;

    #[test]
    fn a_label_belongs_to_one_signal_of_one_observation() {
        let key = |mjd: f64, telescope: &str, period: f64| {
            let observation = Observation {
                mjd: Some(mjd),
                telescope: Some(telescope.into()),
                ..Observation::default()
            };
            Row::new(&observation, &[period], false).key
        };
        assert_eq!(key(6e4, "GBT", 0.7), key(6e4, "Parkes", 0.7));
        assert_ne!(key(6e4, "GBT", 0.7), key(6e4, "GBT", 0.700_000_001));
        assert_ne!(key(6e4, "GBT", 0.7), key(6e4 + 0.001, "GBT", 0.7));
    }

    #[test]
    fn cells_and_commands_stay_text() {
        let plot = Plot {
            png: Canvas::new(30, 20).unwrap().png().unwrap(),
            commands: vec!["prepfold '<b>.fil'".into()],
        };
        let figure = Figure::new("a".into(), "<b>.png".into(), "\"><b>".into(), &plot);
        let list = List {
            id: "beams",
            noun: "beam",
            heading: "1 beam".into(),
            nothing_found: String::new(),
            columns: vec![Column {
                name: "file",
                caption: "",
                cells: vec!["<b>.fil".into()],
            }],
            rows: vec![Row::new(&Observation::default(), &[], false)],
            rows_left_out: false,
            chart: None,
            figures: BTreeMap::from([(0, figure.unwrap())]),
        };
        let html = list.render().unwrap();
        for part in [
            "<td>&#60;b&#62;.fil</td>",
            "<code>prepfold &#39;&#60;b&#62;.fil&#39;</code>",
            "width=\"30\" height=\"20\"",
        ] {
            assert!(html.contains(part), "{part}");
        }
        assert!(!html.contains("<b>"));
    }
}
