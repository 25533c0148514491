//! The part of a science 2 report that shows what was done to the data, and what could still be
//! found in them. `templates/diagnostics.html` has its markup.

mod filterbank;
mod graph;
mod sensitivity;
#[cfg(test)]
mod tests;

use std::ops::Range;

use anyhow::Result;
use pulsefold_core::job::{Input, Job};
use pulsefold_input::Cleaning;
use pulsefold_support::text::counted;

use self::graph::Axis;
pub use self::graph::Graph;
use self::sensitivity::Sensitivity;
use super::describe;
use crate::spectrum::{Birdie, Spectrum};

/// The list of birdies has at most this many, the strongest.
const MAX_BIRDIES: usize = 12;
/// The duty cycles whose sensitivity is drawn, each with its class in the style sheet.
const DUTY_CYCLES: [(f64, &str); 3] = [
    (0.01, "line narrow"),
    (0.05, "line medium"),
    (0.2, "line wide"),
];
/// The points in a curve of sensitivity.
const PERIODS: u32 = 236;
/// The axis of sensitivity ends at no more than this many times the threshold.
const HIGHEST_SHOWN: f64 = 300.0;

/// The values of that part of the page, in the order in which it shows them.
pub struct Diagnostics {
    /// How much was masked, limited, notched and zapped, as phrases.
    pub summary: Vec<String>,
    /// The mask, the bursts and the bandpass of a filterbank, and then the spectrum.
    pub graphs: Vec<Graph>,
    /// The strongest birdies: the frequency, the power and the width of the notch of each.
    pub birdies: Vec<[String; 3]>,
    /// The number of birdies, with those that are not listed.
    pub birdie_count: usize,
    pub sensitivity: Graph,
}

impl Diagnostics {
    /// Lays out the diagnostics of a search whose list ends at an S/N of `threshold`.
    pub fn new(
        job: &Job,
        cleaning: Option<&Cleaning>,
        spectrum: &Spectrum,
        threshold: f64,
    ) -> Result<Diagnostics> {
        let (mut summary, mut graphs) = (Vec::new(), Vec::new());
        if let (Input::Filterbank(stored), Some(cleaning)) = (&job.input, cleaning) {
            summary = filterbank::summary(cleaning);
            graphs = filterbank::graphs(cleaning, stored.nsamples as f64 * stored.tsamp)?;
        }
        let birdies = counted(spectrum.birdies.len(), "birdie", "birdies");
        summary.push(format!("{birdies} notched{}", spectrum.at_dm()));
        if !job.zap.is_empty() {
            summary.push(counted(job.zap.len(), "band", "bands") + " zapped by request");
        }
        graphs.push(spectrum_graph(job, spectrum));

        let cells = |birdie: &Birdie| {
            let width = birdie.notch.end - birdie.notch.start;
            [
                spectrum.frequency(birdie),
                format!("{:.0}", birdie.height),
                format!("{width:.*}", spectrum.decimals + 1),
            ]
        };
        let masked = cleaning.map_or(0.0, |cleaning| cleaning.masked_share);
        let sensitivity = Sensitivity::new(job, &spectrum.power, masked, threshold);
        let strongest = spectrum.birdies.iter().take(MAX_BIRDIES);
        Ok(Diagnostics {
            summary,
            graphs,
            birdies: strongest.map(cells).collect(),
            birdie_count: spectrum.birdies.len(),
            sensitivity: sensitivity_graph(job, spectrum, &sensitivity, threshold),
        })
    }
}

fn spectrum_graph(job: &Job, spectrum: &Spectrum) -> Graph {
    let power = &spectrum.power;
    let (mut lowest, mut highest, mut top) = (f64::INFINITY, 0.0, 30.0);
    for (hz, level) in power.powers() {
        (lowest, highest, top) = (hz.min(lowest), hz, level.max(top));
    }
    let mut graph = Graph::new(
        &format!("Spectrum{}", spectrum.at_dm()),
        "The search divides the power by the continuum, and removes any frequencies that are \
         marked as notched or zapped.",
        Axis::logarithmic("Frequency (Hz)", (lowest, highest)),
        Axis::logarithmic("Power over white noise", (0.1, 3.0 * top)),
        300.0,
    );
    let spins = (job.ranges.iter()).map(|r| 1.0 / r.ffa.period_max..1.0 / r.ffa.period_min);
    graph.bands("searched", "spin frequencies searched", spins);
    graph.bands("zapped", "zapped", sensitivity::zapped(job));
    graph.bands("notched", "notched", power.notched.iter().cloned());
    let powers = power.powers().map(|(hz, level)| (hz, Some(level)));
    graph.line("line power", "highest power", powers);
    let continuum = steps(lowest..highest, 295).map(|hz| (hz, Some(power.continuum(hz))));
    graph.line("line continuum", "continuum", continuum);
    graph
}

fn sensitivity_graph(
    job: &Job,
    spectrum: &Spectrum,
    sensitivity: &Sensitivity,
    threshold: f64,
) -> Graph {
    let (shortest, longest) = describe::period_range(job);
    let edges: Vec<f64> = steps(shortest..longest, PERIODS).collect();
    let curves = DUTY_CYCLES.map(|(ducy, _)| {
        let point = |edges: &[f64]| {
            let needed = sensitivity.snr_needed(edges[0]..edges[1], ducy);
            ((edges[0] * edges[1]).sqrt(), needed)
        };
        edges.windows(2).map(point).collect::<Vec<_>>()
    });
    // The user may have set an S/N of 0, which a logarithmic axis cannot show.
    let floor = threshold.max(1.0);
    let needed = curves.iter().flatten().filter_map(|point| point.1);
    let top = needed.fold(1.5 * floor, f64::max);
    let ends = (0.9 * floor, 1.1 * top.min(HIGHEST_SHOWN * floor));
    let caption = format!(
        "A pulsar{} is listed about half the time if the S/N that it would have in white noise, \
         with nothing masked, is on the curve for its duty cycle.",
        spectrum.at_dm()
    );
    let mut graph = Graph::new(
        "Sensitivity",
        &caption,
        Axis::logarithmic("Period (s)", (shortest, longest)),
        Axis::logarithmic("White-noise S/N needed", ends),
        300.0,
    );
    for ((ducy, class), curve) in DUTY_CYCLES.into_iter().zip(curves) {
        graph.line(class, &format!("duty cycle {:.0}%", 100.0 * ducy), curve);
    }
    let level = [shortest, longest].map(|period| (period, Some(threshold)));
    graph.line("line threshold", "threshold of the list", level);
    graph
}

/// The ends of `range` and the values that cut it into `count` steps of equal ratio.
fn steps(range: Range<f64>, count: u32) -> impl Iterator<Item = f64> {
    let ratio = range.end / range.start;
    (0..=count).map(move |step| range.start * libm::pow(ratio, f64::from(step) / f64::from(count)))
}
