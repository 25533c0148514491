//! The tables of events and of sources that the terminal and the report show.

use std::collections::BTreeMap;

use pulsefold_support::text::counted;

use crate::output::table::{Cell, Column, aligned, columns_of, false_alarms, fixed};
use crate::pulses::{Event, Pulses, Source};

/// The most events that the terminal lists.
const MOST_LINES: usize = 50;

/// Whether event `number` stands for itself in a short list. Those of a source that has a period are
/// represented by their strongest.
pub fn leads(pulses: &Pulses, number: usize) -> bool {
    let source = pulses.events[number].source.map(|own| &pulses.sources[own]);
    source.is_none_or(|own| own.likely_period().is_none() || own.events[0] == number)
}

pub fn event_columns(events: &[&Event]) -> Vec<Column> {
    let all: [(&str, &str, Cell<&Event>); 8] = [
        ("snr", "boxcar", &|e| fixed(e.snr, 1)),
        ("time", "s", &|e| fixed(e.time(), 6)),
        ("sample", "of the input", &|e| Some(e.sample().to_string())),
        ("width", "samples", &|e| Some(e.samples().to_string())),
        ("dm", "pc cm⁻³", &|e| fixed(e.dm?, 2)),
        ("dm_err", "pc cm⁻³", &|e| fixed(e.dm_error?, 2)),
        ("false_alarms", "in this search", &|e| {
            Some(false_alarms(e.false_alarms, 1))
        }),
        ("source", "number", &|e| Some(e.source?.to_string())),
    ];
    columns_of(events, &all)
}

/// A source and its number.
type Numbered<'a> = (usize, &'a Source);

pub fn source_columns(sources: &[Numbered]) -> Vec<Column> {
    let all: [(&str, &str, Cell<Numbered>); 6] = [
        ("source", "number", &|(number, _)| Some(number.to_string())),
        ("pulses", "events", &|(_, s)| {
            Some(s.events.len().to_string())
        }),
        ("dm", "pc cm⁻³", &|(_, s)| fixed(s.dm?, 2)),
        ("period", "s", &|(_, s)| fixed(s.likely_period()?, 7)),
        ("chance", "of its spacings", &|(_, s)| {
            Some(false_alarms(s.period?.chance, 1))
        }),
        ("candidate", "number", &|(_, s)| {
            Some(s.candidate?.0.to_string())
        }),
    ];
    columns_of(sources, &all)
}

/// The sentence that replaces an empty table.
pub fn nothing_found(pulses: &Pulses) -> String {
    format!("No single pulses found above S/N = {:.2}", pulses.threshold)
}

/// How many events were set aside and why, if any were.
pub fn set_aside(pulses: &Pulses) -> Option<String> {
    let mut counts = BTreeMap::new();
    for reason in pulses.set_aside.iter().filter_map(|event| event.reason) {
        *counts.entry(reason.to_string()).or_insert(0) += 1;
    }
    let each = Vec::from_iter(
        counts
            .iter()
            .map(|(reason, count)| format!("{count} {reason}")),
    );
    (!each.is_empty()).then(|| format!("Set aside as interference: {}", each.join(", ")))
}

/// Event `number` in one line.
pub fn summary(number: usize, event: &Event) -> String {
    let dm = event.dm.map_or(String::new(), |dm| format!(", DM {dm:.2}"));
    format!(
        "Pulse {number}: {:.4} s{dm}, S/N {:.1}",
        event.time(),
        event.snr
    )
}

/// The text for the terminal: the strongest events, the sources that have a period, and what was set
/// aside. Every line ends in a newline.
pub fn pulse_table(pulses: &Pulses) -> String {
    let count = pulses.events.len();
    let shown = (0..count)
        .filter(|&number| leads(pulses, number))
        .take(MOST_LINES);
    let shown = Vec::from_iter(shown.map(|number| &pulses.events[number]));
    let mut text = match shown.len() {
        0 => nothing_found(pulses) + "\n",
        all if all == count => aligned(event_columns(&shown)),
        some => {
            let more = counted(
                count - some,
                "more single pulse is",
                "more single pulses are",
            );
            format!(
                "{}{more} in pulses.csv, which --out writes\n",
                aligned(event_columns(&shown))
            )
        }
    };
    let periodic = pulses.sources.iter().enumerate();
    let periodic = Vec::from_iter(periodic.filter(|(_, own)| own.likely_period().is_some()));
    if !periodic.is_empty() {
        text = text + "\n" + &aligned(source_columns(&periodic));
    }
    text + &set_aside(pulses).map_or(String::new(), |line| line + "\n")
}
