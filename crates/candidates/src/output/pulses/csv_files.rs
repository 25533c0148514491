//! The CSV files of single pulses.

use std::path::Path;

use anyhow::Result;
use pulsefold_core::job::Job;
use pulsefold_support::cancel::CancelFlag;

use crate::output::csv_files::{number, optional, write_csv};
use crate::output::table::false_alarms;
use crate::pulses::{Event, Pulses, Source};

/// The events, those that were set aside, and the sources.
pub const FILES: [&str; 3] = ["pulses.csv", "pulses_set_aside.csv", "sources.csv"];
const EVENT_COLUMNS: &str =
    "snr,time,sample,width,dm,dm_err,width_s,mjd,snr_search,false_alarms,members";

pub fn write(out: &Path, job: &Job, pulses: &Pulses, cancel: &CancelFlag) -> Result<()> {
    let [events, set_aside, sources] = FILES.map(|name| out.join(name));
    let cells = |event: &Event, more: &[String]| {
        let first = [
            format!("{:.3}", event.snr),
            number(event.time()),
            event.sample().to_string(),
            event.samples().to_string(),
            dm(event.dm),
            dm(event.dm_error),
            number(event.width),
            (event.mjd(job.observation.mjd)).map_or_else(String::new, |mjd| format!("{mjd:.11}")),
            format!("{:.3}", event.snr_search),
            false_alarms(event.false_alarms, 2),
            event.members.to_string(),
        ];
        [&first, more].concat()
    };
    let listed = pulses.events.iter().map(|event| {
        let source = event.source.map(|number| &pulses.sources[number]);
        let period = optional(source.and_then(Source::likely_period));
        cells(
            event,
            &[
                whole(event.source),
                period,
                whole(source.and_then(candidate)),
            ],
        )
    });
    let header = format!("{EVENT_COLUMNS},source,period,candidate");
    write_csv(&events, &header, listed, cancel)?;
    let others = (pulses.set_aside.iter()).map(|event| cells(event, &[whole(event.reason)]));
    write_csv(
        &set_aside,
        &format!("{EVENT_COLUMNS},reason"),
        others,
        cancel,
    )?;

    let rows = pulses.sources.iter().enumerate().map(|(index, source)| {
        vec![
            index.to_string(),
            source.events.len().to_string(),
            dm(source.dm),
            format!("{:.3}", pulses.events[source.events[0]].snr),
            optional(source.period.map(|own| own.seconds.value)),
            optional(source.period.map(|own| own.seconds.error)),
            (source.period).map_or_else(String::new, |own| false_alarms(own.chance, 2)),
            whole(candidate(source)),
            optional(source.candidate.map(|(_, period)| period)),
        ]
    });
    let header = "source,pulses,dm,snr,period,period_err,chance,candidate,candidate_period";
    write_csv(&sources, header, rows, cancel)
}

fn candidate(source: &Source) -> Option<usize> {
    source.candidate.map(|(number, _)| number)
}

fn dm(value: Option<f64>) -> String {
    value.map_or_else(String::new, |dm| format!("{dm:.4}"))
}

fn whole(value: Option<impl ToString>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}
