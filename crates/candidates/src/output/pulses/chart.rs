//! The layout of the report's overview of single pulses: every event by time and DM, or by time and
//! S/N if there is only one DM.

use pulsefold_core::job::{PulseInput, PulseSearch};

use super::table::summary;
use crate::output::chart::{Axis, Chart, Circle, MAX_OTHERS, Mark, Other, height_names};
use crate::output::plot;
use crate::pulses::{Event, Pulses};

/// Lays out the first `limit` events, and the strongest of those that were set aside. It is `None` if
/// there is no event.
pub fn chart(search: &PulseSearch, pulses: &Pulses, limit: usize) -> Option<Chart> {
    let all = || pulses.events.iter().chain(&pulses.set_aside);
    let highest_snr = all().map(|event| event.snr).reduce(f64::max)?;
    let mut dms: Vec<f64> = match &search.input {
        PulseInput::Filterbank(own) => own.tiers.iter().flat_map(|tier| tier.dms.clone()).collect(),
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
        Other {
            circle: circle(event),
            is_filtered: false,
            summary: Some(format!(
                "{reason}: {:.4} s, S/N {:.1}",
                event.time(),
                event.snr
            )),
        }
    };
    let mark = |(number, event): (usize, &Event)| Mark {
        circle: circle(event),
        span: None,
        summary: summary(number, event),
    };
    let caption = "Blue: single pulses. Grey rings: events that were set aside as interference. \
                   Size follows S/N.";
    let (quantity, y_name) = height_names(shows_dm);
    let (shown, others) = (pulses.events.iter().take(limit), pulses.set_aside.iter());
    Some(Chart {
        title: format!("{quantity} against time"),
        caption: caption.into(),
        x: Axis::new("Time (s)", plot::ticks((first, last), 12.0), &x),
        y: Axis::new(y_name, plot::ticks((low, high), 9.0), &y),
        others: others.take(MAX_OTHERS).map(other).collect(),
        marks: shown.enumerate().map(mark).collect(),
    })
}
