//! The layout of the report's overview of single pulses: every event by time and DM, or by time and
//! S/N if there is only one DM. `templates/pulses.html` draws it as SVG.

use pulsefold_core::job::{PulseInput, PulseSearch};

use super::table::summary;
use crate::output::chart::{Chart, Circle, Tick, placed};
use crate::output::{names, plot};
use crate::pulses::{Event, Pulses};

pub struct PulseChart {
    pub quantity: &'static str,
    pub x_ticks: Vec<Tick>,
    pub y_ticks: Vec<Tick>,
    /// The events that were set aside, each with its description.
    pub others: Vec<(Circle, String)>,
    /// The rest, strongest first, each with the HTML id of its plot too.
    pub events: Vec<(Circle, String, Option<String>)>,
}

impl PulseChart {
    /// Lays out the strongest `limit` events of each kind. It is `None` if there is no event.
    pub fn new(
        search: &PulseSearch,
        pulses: &Pulses,
        has_plot: impl Fn(usize) -> bool,
        limit: usize,
    ) -> Option<PulseChart> {
        let all = || pulses.events.iter().chain(&pulses.set_aside);
        let highest_snr = all().map(|event| event.snr).reduce(f64::max)?;
        let mut dms: Vec<f64> = match &search.input {
            PulseInput::Filterbank(own) => {
                own.tiers.iter().flat_map(|tier| tier.dms.clone()).collect()
            }
            PulseInput::Series(series) => series.iter().filter_map(|one| one.dm).collect(),
        };
        dms.extend(all().filter_map(|event| event.dm));
        let ends = dms.iter().fold((f64::MAX, f64::MIN), |(low, high), &dm| {
            (low.min(dm), high.max(dm))
        });
        let shows_dm = ends.0 < ends.1;
        let (low, high) = if shows_dm {
            ends
        } else {
            (0.0, highest_snr.max(1.0))
        };
        let first = all().map(Event::time).fold(0.0, f64::min);
        let last = all()
            .map(Event::time)
            .fold(search.shape(0).duration(), f64::max);

        let x = |time: f64| Chart::x((time - first) / (last - first));
        let y = |value: f64| Chart::y((value - low) / (high - low));
        let circle = |event: &Event| {
            let height = event.dm.filter(|_| shows_dm).unwrap_or(event.snr);
            Circle::new(x(event.time()), y(height), event.snr)
        };
        let other = |event: &Event| {
            let reason = event
                .reason
                .map_or_else(String::new, |reason| reason.to_string());
            (
                circle(event),
                format!("{reason}: {:.4} s, S/N {:.1}", event.time(), event.snr),
            )
        };
        let mark = |(number, event): (usize, &Event)| {
            let id = has_plot(number).then(|| names::PULSE.stem(number));
            (circle(event), summary(number, event), id)
        };
        Some(PulseChart {
            quantity: if shows_dm { "DM" } else { "S/N" },
            x_ticks: placed(plot::ticks((first, last), 12.0), &x),
            y_ticks: placed(plot::ticks((low, high), 9.0), &y),
            others: pulses.set_aside.iter().take(limit).map(other).collect(),
            events: pulses
                .events
                .iter()
                .take(limit)
                .enumerate()
                .map(mark)
                .collect(),
        })
    }
}
