//! A candidate's diagnostic plot: its profile, sub-integrations and sub-bands, its S/N against DM
//! and period, and a list of its parameters.

pub mod canvas;
mod images;
mod shading;
mod text;
mod ticks;

use anyhow::Result;
use pulsefold_core::job::Job;

pub use self::canvas::BLUE;
use self::canvas::{Anchor, Area, Axes, Canvas, INK, MUTED, Rgb};
pub use self::shading::{quantile, shades};
pub use self::text::{draw_parameters, headed};
pub use self::ticks::{log_ticks, ticks};
use super::describe;
use crate::cluster::Cluster;
use crate::folding::{Folded, profile, refine};
use crate::sifting::Candidate;

const RED: Rgb = [200, 72, 40];
const GREY: Rgb = [150, 158, 168];

/// A finished plot.
pub struct Plot {
    /// The contents of the PNG file.
    pub png: Vec<u8>,
    /// The commands in its footer, which the report repeats as text.
    pub commands: Vec<String>,
}

pub fn area(left: f64, top: f64, right: f64, bottom: f64) -> Area {
    Area {
        left,
        top,
        right,
        bottom,
    }
}

/// Draws candidate `number` with the lines of `footer` below it, and returns the contents of the PNG
/// file.
pub fn png(
    job: &Job,
    number: usize,
    candidate: &Candidate,
    cluster: &Cluster,
    folded: &Folded,
    footer: &[String],
) -> Result<Vec<u8>> {
    let colour = if candidate.flag.is_some() { RED } else { INK };
    let mut canvas = headed(job, &describe::title(number, candidate), colour)?;
    let right = if folded.subbands.is_some() {
        440.0
    } else {
        886.0
    };
    draw_profile(&mut canvas, area(76.0, 90.0, right, 300.0), folded);
    images::draw_subints(&mut canvas, area(76.0, 360.0, right, 745.0), folded);

    // The curves at the right take the room that the parameters leave.
    let parameters = describe::parameters(job, candidate, cluster, folded);
    let top = (draw_parameters(&mut canvas, &parameters) + 20.0).max(400.0);
    let mut period_area = area(970.0, top, 1255.0, 745.0);
    if let Some(bands) = &folded.subbands {
        draw_dm_curve(
            &mut canvas,
            area(522.0, 90.0, 886.0, 300.0),
            job,
            cluster,
            folded,
        );
        images::draw_subbands(&mut canvas, area(522.0, 360.0, 886.0, 745.0), bands, folded);
    } else if folded.dm.is_some() {
        let middle = top.midpoint(745.0).floor();
        let upper = area(970.0, top, 1255.0, middle - 28.0);
        draw_dm_curve(&mut canvas, upper, job, cluster, folded);
        period_area.top = middle + 28.0;
    }
    draw_period_curve(&mut canvas, period_area, folded);
    text::draw_footer(&mut canvas, footer)?;
    canvas.png()
}

/// The phase axis of the profile. It puts the pulse in the middle of the turn, and has fewer
/// bins for a wide or faint pulse.
struct View {
    bins: usize,
    /// The bin of the folded rows that is shown at phase 0.
    origin: f64,
}

impl View {
    fn new(folded: &Folded) -> View {
        let (pulse, bins) = (folded.off_pulse.pulse, folded.subints.bins);
        let across_pulse = (folded.snr / 8.0).clamp(2.0, 16.0);
        let merged = (pulse.width as f64 / across_pulse) as usize;
        View {
            bins: (bins / merged.max(1)).clamp(bins.min(32), 360),
            origin: (pulse.start + (pulse.width + bins) / 2) as f64,
        }
    }

    /// The mean of `row` in each of the view's bins.
    fn resample(&self, row: &[f64]) -> Vec<f64> {
        let sums = profile::rebinned(&profile::shifted(row, self.origin), self.bins);
        sums.iter()
            .map(|sum| sum * self.bins as f64 / row.len() as f64)
            .collect()
    }
}

/// The ends of an axis that shows all of `values` with a margin.
pub fn padded(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), x| {
        (low.min(x), high.max(x))
    });
    let margin = if high > low { 0.07 * (high - low) } else { 1.0 };
    (low - margin, high + margin)
}

/// Draws two turns of the profile, with the bins of the pulse shaded.
fn draw_profile(canvas: &mut Canvas, area: Area, folded: &Folded) {
    let (view, off) = (View::new(folded), folded.off_pulse);
    let noise = off.noise * (view.bins as f64 / folded.subints.bins as f64).sqrt();
    let means = view.resample(&folded.subints.sum());
    let profile: Vec<f64> = means
        .iter()
        .map(|mean| (mean - off.level) / noise)
        .collect();
    let axes = Axes {
        area,
        x: (0.0, 2.0),
        y: padded(profile.iter().copied()),
    };
    let half = off.pulse.width as f64 / folded.subints.bins as f64 / 2.0;
    let on_pulse = |x: f64| ((2.0 * x).fract() - 0.5).abs() < half;
    canvas.paint(area, |x, _| {
        if on_pulse(x) {
            [226, 236, 249]
        } else {
            [255; 3]
        }
    });
    canvas.frame(&axes, "Phase", "Profile (off-pulse sigmas)");
    let steps = (0..2 * view.bins).flat_map(|bin| {
        [bin, bin + 1]
            .map(|edge| axes.place((edge as f64 / view.bins as f64, profile[bin % view.bins])))
    });
    canvas.line(steps, 1.3, INK);
}

/// Draws S/N against DM: the search's as dots, the off-pulse S/N as a line, and a mark at the
/// fitted DM.
fn draw_dm_curve(canvas: &mut Canvas, area: Area, job: &Job, cluster: &Cluster, folded: &Folded) {
    let searched = cluster
        .best_by_series()
        .filter_map(|peak| Some((job.dm(peak.series)?, peak.snr)));
    let mut searched: Vec<(f64, f64)> = searched.collect();
    let curve = &folded.dm_curve;
    let x = match (&folded.subbands, curve.first(), curve.last()) {
        (Some(_), Some(first), Some(last)) => (first.0, last.0),
        _ => padded(searched.iter().chain(curve).map(|point| point.0)),
    };
    searched.retain(|point| (x.0..=x.1).contains(&point.0));
    // The margin at the top is for the legend.
    let top = padded(
        searched
            .iter()
            .chain(curve)
            .map(|point| point.1)
            .chain([0.0]),
    )
    .1;
    let axes = Axes {
        area,
        x,
        y: (0.0, 1.15 * top),
    };
    canvas.frame(&axes, "DM (pc cm⁻³)", "S/N");
    if let Some(dm) = folded.dm {
        let x = axes.place((dm.value, 0.0)).0;
        canvas.rule((x, area.top + 22.0), (x, area.bottom - 1.0), RED);
    }
    for &point in &searched {
        canvas.dot(axes.place(point), 2.4, GREY);
    }
    canvas.line(curve.iter().map(|&point| axes.place(point)), 1.8, BLUE);
    canvas.dot((area.left + 11.0, area.top + 12.0), 2.4, GREY);
    canvas.text(
        "search",
        (area.left + 19.0, area.top + 16.0),
        Anchor::Start,
        14.0,
        MUTED,
    );
    if !curve.is_empty() {
        canvas.text(
            "off-pulse",
            (area.right - 7.0, area.top + 16.0),
            Anchor::End,
            14.0,
            BLUE,
        );
    }
}

/// Draws S/N against the offset from the fitted period.
fn draw_period_curve(canvas: &mut Canvas, area: Area, folded: &Folded) {
    let curve = refine::period_curve(folded);
    let reach = curve[curve.len() - 1].0;
    let (scale, symbol) = if reach < 1e-3 {
        (1e6, "µs")
    } else {
        (1e3, "ms")
    };
    let axes = Axes {
        area,
        x: (-reach * scale, reach * scale),
        y: (
            0.0,
            padded(curve.iter().map(|point| point.1).chain([0.0])).1,
        ),
    };
    canvas.frame(&axes, &format!("Period − fitted period ({symbol})"), "S/N");
    let x = axes.place((0.0, 0.0)).0;
    canvas.rule((x, area.top), (x, area.bottom - 1.0), RED);
    canvas.line(
        curve
            .iter()
            .map(|&(change, snr)| axes.place((change * scale, snr))),
        1.8,
        BLUE,
    );
}
