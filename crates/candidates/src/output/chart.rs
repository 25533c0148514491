//! The layout of a list's chart, which `templates/triage/chart.html` draws as SVG. That of the
//! candidates has every cluster by period and DM, or by period and S/N if the job has only one DM.

use std::collections::BTreeSet;
use std::fmt;

use pulsefold_core::Science;
use pulsefold_core::job::Job;

use super::{describe, plot};
use crate::cluster::Cluster;
use crate::sifting::{Candidate, Sifted};

/// A chart shows at most this many signals that are not in its list.
pub const MAX_OTHERS: usize = 2000;

/// The places of everything in the chart.
pub struct Chart {
    pub title: String,
    /// The sentences that explain the markers.
    pub caption: String,
    pub x: Axis,
    pub y: Axis,
    pub others: Vec<Other>,
    /// One for each row of the list, in the same order.
    pub marks: Vec<Mark>,
}

pub struct Axis {
    pub name: &'static str,
    pub ticks: Vec<Tick>,
}

impl Axis {
    /// An axis with `ticks` at the places that `place` gives their values.
    pub fn new(
        name: &'static str,
        ticks: Vec<(f64, String)>,
        place: &dyn Fn(f64) -> Pixels,
    ) -> Axis {
        let tick = |(value, label)| Tick {
            at: place(value),
            label,
        };
        let ticks = ticks.into_iter().map(tick).collect();
        Axis { name, ticks }
    }
}

/// The short and the full name of the vertical axis, which is DM or else S/N.
pub fn height_names(shows_dm: bool) -> (&'static str, &'static str) {
    match shows_dm {
        true => ("DM", "DM (pc cm⁻³)"),
        false => ("S/N", "S/N"),
    }
}

/// A coordinate or a length in the SVG. It displays with one decimal.
pub struct Pixels(f64);

impl fmt::Display for Pixels {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:.1}", self.0)
    }
}

/// A labelled grid line.
pub struct Tick {
    pub at: Pixels,
    pub label: String,
}

/// A signal's marker, which is larger for a higher S/N.
pub struct Circle {
    pub x: Pixels,
    pub y: Pixels,
    pub radius: Pixels,
}

impl Circle {
    pub fn new(x: Pixels, y: Pixels, snr: f64) -> Circle {
        let radius = Pixels((2.5 * libm::log(snr.max(1.0)) - 0.5).clamp(3.5, 14.0));
        Circle { x, y, radius }
    }
}

/// A signal that is not in the list.
pub struct Other {
    pub circle: Circle,
    /// Whether a threshold or a filter removed it. Otherwise it is a harmonic or interference.
    pub is_filtered: bool,
    pub summary: Option<String>,
}

/// A row of the list in the chart.
pub struct Mark {
    pub circle: Circle,
    /// The heights of the lowest and the highest DM at which it was found.
    pub span: Option<(Pixels, Pixels)>,
    pub summary: String,
}

impl Chart {
    // The edges of the frame, in an SVG of 1280 by 440 pixels.
    pub const LEFT: f64 = 70.0;
    pub const RIGHT: f64 = 1260.0;
    pub const TOP: f64 = 10.0;
    pub const BOTTOM: f64 = 390.0;

    /// The place of this `share` of the horizontal axis. Both axes leave a margin, so that the markers
    /// at their ends stay inside the frame.
    pub fn x(share: f64) -> Pixels {
        Pixels(Chart::LEFT + (Chart::RIGHT - Chart::LEFT) * (0.02 + 0.96 * share))
    }

    /// The same for the vertical axis.
    pub fn y(share: f64) -> Pixels {
        Pixels(Chart::BOTTOM + (Chart::TOP - Chart::BOTTOM) * (0.05 + 0.9 * share))
    }

    /// Lays out the first `limit` candidates and the strongest other clusters. It is `None` if there
    /// is no cluster.
    pub fn of_periods(job: &Job, sifted: &Sifted, limit: usize) -> Option<Chart> {
        let (clusters, candidates) = (&sifted.clusters, &sifted.candidates);
        // In science 2, a bright candidate's S/N is above that of any peak.
        let snrs = candidates.iter().map(|candidate| candidate.snr);
        let highest_snr = snrs.fold(clusters.first()?.best.snr, f64::max);
        let dms = describe::dm_range(job).filter(|(first, last)| first < last);
        let (low, high) = dms.unwrap_or((0.0, highest_snr.max(1.0)));
        let (shortest, longest) = describe::period_range(job);
        let decades = libm::log10(longest / shortest);

        let x = |period: f64| Chart::x(libm::log10(period / shortest) / decades);
        let y = |value: f64| Chart::y((value - low) / (high - low));
        let height = |dm: Option<f64>, snr: f64| y(dms.and(dm).unwrap_or(snr));
        let circle =
            |period: f64, dm: Option<f64>, snr: f64| Circle::new(x(period), height(dm, snr), snr);
        let other = |cluster: &Cluster| {
            let best = &cluster.best;
            Other {
                circle: circle(best.period, job.dm(best.series), best.snr),
                is_filtered: cluster.harmonic_of.is_none(),
                summary: None,
            }
        };
        let mark = |(number, candidate): (usize, &Candidate)| {
            let (first, last) = clusters[candidate.rank].series_span();
            let end = |series| height(job.dm(series), candidate.snr);
            Mark {
                circle: circle(candidate.period, candidate.dm, candidate.snr),
                span: (dms.is_some() && first != last).then(|| (end(first), end(last))),
                summary: describe::summary(number, candidate),
            }
        };
        let shown = &candidates[..candidates.len().min(limit)];
        let chosen: BTreeSet<usize> = candidates.iter().map(|candidate| candidate.rank).collect();
        let not_chosen = (0..clusters.len()).filter(|rank| !chosen.contains(rank));
        let others = not_chosen
            .take(MAX_OTHERS)
            .map(|rank| other(&clusters[rank]));
        let (quantity, y_name) = height_names(dms.is_some());
        Some(Chart {
            title: format!("Period against {quantity}"),
            caption: caption(job, shown, dms.is_some()),
            x: Axis::new("Period (s)", plot::log_ticks((shortest, longest), 10.0), &x),
            y: Axis::new(y_name, plot::ticks((low, high), 9.0), &y),
            others: others.collect(),
            marks: shown.iter().enumerate().map(mark).collect(),
        })
    }
}

/// What the markers in the chart of `candidates` mean.
fn caption(job: &Job, candidates: &[Candidate], shows_dm: bool) -> String {
    let has_flags = candidates.iter().any(|candidate| candidate.flag.is_some());
    let parts = [
        (true, "Blue: candidates"),
        (
            shows_dm,
            ", with a line over the DMs at which each was found",
        ),
        (has_flags, ". Red rings: flagged candidates"),
        (
            true,
            ". Grey rings: harmonics and side lobes. Orange: clusters that ",
        ),
        (job.science == Science::Two, "are below the threshold or "),
        (true, "a filter removed. Size follows S/N."),
    ];
    (parts.into_iter())
        .filter_map(|(applies, text)| applies.then_some(text))
        .collect()
}
