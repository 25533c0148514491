//! The layout of the report's overview: every cluster by period and DM, or by period and S/N if the
//! job has only one DM. `templates/chart.html` draws it as SVG.

use std::collections::BTreeSet;
use std::fmt;

use pulsefold_core::job::Job;

use super::{describe, names, plot};
use crate::cluster::Cluster;
use crate::sifting::{Candidate, Sifted};

/// The places of everything in the chart.
pub struct Chart {
    /// Whether the vertical axis is DM. Otherwise it is S/N.
    pub shows_dm: bool,
    pub x_ticks: Vec<Tick>,
    pub y_ticks: Vec<Tick>,
    /// The clusters that did not become candidates.
    pub others: Vec<OtherCluster>,
    /// The candidates, with the best first.
    pub candidates: Vec<CandidateMark>,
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

/// `ticks` at the places that `place` gives their values.
pub fn placed(ticks: Vec<(f64, String)>, place: &dyn Fn(f64) -> Pixels) -> Vec<Tick> {
    let tick = |(value, label)| Tick {
        at: place(value),
        label,
    };
    ticks.into_iter().map(tick).collect()
}

/// A signal's marker, which is larger for a higher S/N.
pub struct Circle {
    pub x: Pixels,
    pub y: Pixels,
    pub radius: Pixels,
}

impl Circle {
    pub fn new(x: Pixels, y: Pixels, snr: f64) -> Circle {
        let radius = Pixels((2.5 * libm::log(snr.max(1.0)) - 1.5).clamp(2.5, 14.0));
        Circle { x, y, radius }
    }
}

/// A cluster that is not a candidate, either because it is a harmonic or because of a filter.
pub struct OtherCluster {
    pub circle: Circle,
    pub is_harmonic: bool,
}

/// A candidate in the chart.
pub struct CandidateMark {
    pub number: usize,
    pub circle: Circle,
    /// The heights of the lowest and the highest DM at which the candidate was found.
    pub span: (Pixels, Pixels),
    pub summary: String,
    pub is_flagged: bool,
    /// The HTML id of the candidate's plot, if it has one.
    pub plot_id: Option<String>,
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

    /// Lays out the strongest `limit` clusters and candidates. It is `None` if there is no cluster.
    pub fn new(job: &Job, sifted: &Sifted, limit: usize) -> Option<Chart> {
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
            OtherCluster {
                circle: circle(best.period, job.dm(best.series), best.snr),
                is_harmonic: cluster.harmonic_of.is_some(),
            }
        };
        let mark = |(number, candidate): (usize, &Candidate)| {
            let (first, last) = clusters[candidate.rank].series_span();
            let end = |series| height(job.dm(series), candidate.snr);
            CandidateMark {
                number,
                circle: circle(candidate.period, candidate.dm, candidate.snr),
                span: (end(first), end(last)),
                summary: describe::summary(number, candidate),
                is_flagged: candidate.flag.is_some(),
                plot_id: candidate
                    .folded
                    .is_some()
                    .then(|| names::CANDIDATE.stem(number)),
            }
        };
        let chosen: BTreeSet<usize> = candidates.iter().map(|candidate| candidate.rank).collect();
        let not_chosen = (0..clusters.len().min(limit)).filter(|rank| !chosen.contains(rank));
        Some(Chart {
            shows_dm: dms.is_some(),
            x_ticks: placed(plot::log_ticks((shortest, longest), 10.0), &x),
            y_ticks: placed(plot::ticks((low, high), 9.0), &y),
            others: not_chosen.map(|rank| other(&clusters[rank])).collect(),
            candidates: candidates
                .iter()
                .take(limit)
                .enumerate()
                .map(mark)
                .collect(),
        })
    }

    /// Whether any candidate in the chart is flagged.
    pub fn has_flags(&self) -> bool {
        self.candidates.iter().any(|mark| mark.is_flagged)
    }

    /// The name of the quantity on the vertical axis.
    pub fn quantity(&self) -> &'static str {
        if self.shows_dm { "DM" } else { "S/N" }
    }
}
