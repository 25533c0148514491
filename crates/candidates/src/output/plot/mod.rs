//! A candidate's diagnostic plot: its profile, sub-integrations and sub-bands, its S/N against DM
//! and period, and a list of its parameters.

pub mod canvas;
mod ticks;

use anyhow::Result;
use pulsefold_core::job::Job;

use self::canvas::{Anchor, Area, Axes, Canvas, INK, MUTED, Rgb};
pub use self::ticks::{log_ticks, ticks};
use super::describe;
use crate::cluster::Cluster;
use crate::folding::fold::Rows;
use crate::folding::samples::Subbands;
use crate::folding::{Folded, profile, refine};
use crate::sifting::Candidate;

/// The width of a plot in pixels.
pub const WIDTH: u32 = 1280;
/// The height of a plot in pixels.
pub const HEIGHT: u32 = 800;

pub const BLUE: Rgb = [24, 82, 160];
const RED: Rgb = [200, 72, 40];
const GREY: Rgb = [150, 158, 168];

pub fn area(left: f64, top: f64, right: f64, bottom: f64) -> Area {
    Area {
        left,
        top,
        right,
        bottom,
    }
}

/// A canvas that is headed by `title`, and by what is known of the observation.
pub fn headed(job: &Job, title: &str, colour: Rgb) -> Result<Canvas> {
    let mut canvas = Canvas::new(WIDTH, HEIGHT)?;
    canvas.text(title, (24.0, 38.0), Anchor::Start, 25.0, colour);
    let beside = 44.0 + canvas.text_width(title, 25.0);
    let source = describe::source(job);
    let shrink = ((1256.0 - beside) / canvas.text_width(&source, 25.0)).clamp(0.4, 1.0);
    canvas.text(
        &source,
        (beside, 38.0),
        Anchor::Start,
        25.0 * shrink as f32,
        BLUE,
    );
    canvas.text(
        &describe::observation(job).join("  ·  "),
        (24.0, 63.0),
        Anchor::Start,
        15.0,
        MUTED,
    );
    Ok(canvas)
}

/// Lists `parameters` with their values at the top right.
pub fn draw_parameters(canvas: &mut Canvas, parameters: &[(&str, String)]) {
    let spacing = (290 / parameters.len()).min(25);
    for (line, (name, value)) in parameters.iter().enumerate() {
        let y = 103.0 + (spacing * line) as f64;
        canvas.text(name, (916.0, y), Anchor::Start, 15.0, MUTED);
        canvas.text(value, (1257.0, y), Anchor::End, 16.0, INK);
        canvas.rule((916.0, y + 7.0), (1256.0, y + 7.0), [236, 238, 241]);
    }
}

/// Draws candidate `number`, and returns the contents of the PNG file.
pub fn png(
    job: &Job,
    number: usize,
    candidate: &Candidate,
    cluster: &Cluster,
    folded: &Folded,
) -> Result<Vec<u8>> {
    let colour = if candidate.flag.is_some() { RED } else { INK };
    let mut canvas = headed(job, &describe::title(number, candidate), colour)?;
    let view = View::new(folded);
    let right = if folded.subbands.is_some() {
        440.0
    } else {
        886.0
    };
    draw_profile(&mut canvas, area(76.0, 90.0, right, 300.0), &view, folded);
    let folded_time = folded.spin.period * folded.spin.turns() as f64;
    let cells = folded
        .subints
        .iter()
        .flat_map(|row| view.resample(row))
        .collect();
    let lower = area(76.0, 360.0, right, 745.0);
    draw_rows(
        &mut canvas,
        lower,
        Rows {
            bins: view.bins,
            cells,
        },
        (0.0, folded_time),
        "Time (s)",
    );

    let mut period_area = area(970.0, 400.0, 1255.0, 745.0);
    if let Some(bands) = &folded.subbands {
        draw_dm_curve(
            &mut canvas,
            area(522.0, 90.0, 886.0, 300.0),
            job,
            cluster,
            folded,
        );
        draw_subbands(
            &mut canvas,
            area(522.0, 360.0, 886.0, 745.0),
            &view,
            bands,
            folded,
        );
    } else if folded.dm.is_some() {
        draw_dm_curve(
            &mut canvas,
            area(970.0, 400.0, 1255.0, 555.0),
            job,
            cluster,
            folded,
        );
        period_area.top = 615.0;
    }
    draw_period_curve(&mut canvas, period_area, folded);

    let parameters = describe::parameters(job, candidate, cluster, folded);
    draw_parameters(&mut canvas, &parameters);
    canvas.png()
}

/// The phase axis that the panels share. It puts the pulse in the middle of the turn, and has fewer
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
fn draw_profile(canvas: &mut Canvas, area: Area, view: &View, folded: &Folded) {
    let off = folded.off_pulse;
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

/// The value that this `share` of `values` lie below.
pub fn quantile(values: &[f64], share: f64) -> f64 {
    let rank = ((values.len() - 1) as f64 * share) as usize;
    *(values.to_vec().select_nth_unstable_by(rank, f64::total_cmp)).1
}

/// The colours of an image of `cells`, which are darker where the signal is stronger.
pub fn shades(cells: &[f64]) -> Vec<Rgb> {
    let (white, black) = (quantile(cells, 0.08), quantile(cells, 0.997));
    let shade = |x: &f64| {
        let depth = ((x - white) / (black - white)).clamp(0.0, 1.0);
        let (from, to, share) = match depth {
            ..0.6 => (
                [255.0, 255.0, 255.0],
                [96.0, 140.0, 196.0],
                depth * depth / 0.36,
            ),
            0.6.. => ([96.0, 140.0, 196.0], [6.0, 20.0, 56.0], (depth - 0.6) / 0.4),
            _ => return [255; 3],
        };
        [0, 1, 2].map(|i: usize| (from[i] + share * (to[i] - from[i])) as u8)
    };
    cells.iter().map(shade).collect()
}

/// Draws two turns of `rows` as an image. The first row is at the bottom. `y` and `name` describe the
/// vertical axis.
fn draw_rows(canvas: &mut Canvas, area: Area, rows: Rows, y: (f64, f64), name: &str) {
    let rows = rows.map(|_, row| {
        let level = quantile(row, 0.4);
        row.iter().map(|x| x - level).collect()
    });
    let shades = shades(&rows.cells);
    canvas.frame(
        &Axes {
            area,
            x: (0.0, 2.0),
            y,
        },
        "Phase",
        name,
    );
    canvas.paint(area, |x, y| {
        let (row, bin) = ((1.0 - y) * rows.len() as f64, x * 2.0 * rows.bins as f64);
        shades[row as usize * rows.bins + bin as usize % rows.bins]
    });
}

/// Draws the folded sub-bands as an image of phase against frequency.
fn draw_subbands(canvas: &mut Canvas, area: Area, view: &View, bands: &Subbands, folded: &Folded) {
    // The sub-bands' phase refers to the middle of the band and the series' phase to its top, so
    // the pulse has to be found and centred again.
    let (shown, bins) = (folded.off_pulse.pulse, bands.rows.bins);
    let found = profile::Pulse::among(&bands.rows.sum(), std::iter::once(shown.width));
    let view = View {
        origin: view.origin + (found.start + bins - shown.start) as f64,
        ..*view
    };
    let profiles: Vec<Vec<f64>> = bands.rows.iter().map(|row| view.resample(row)).collect();
    // Each line of pixels shows the sub-band at its frequency, so that a masked part of the band
    // appears as a gap.
    let channels = &bands.channels;
    let mut steps: Vec<f64> = channels
        .windows(2)
        .map(|pair| pair[0].0 - pair[1].0)
        .collect();
    steps.sort_by(f64::total_cmp);
    let half = steps.get(steps.len() / 2).map_or(0.5, |step| step / 2.0);
    let (low, high) = (channels[channels.len() - 1].0 - half, channels[0].0 + half);
    let lines = (area.bottom - area.top) as usize;
    let mut cells = Vec::new();
    for line in 0..lines {
        let freq = low + (high - low) * (line as f64 + 0.5) / lines as f64;
        let nearest =
            channels.get(channels.partition_point(|channel| channel.0 > freq + 1.2 * half));
        match nearest.filter(|channel| channel.0 >= freq - 1.2 * half) {
            Some(&(_, row)) => cells.extend(&profiles[row]),
            None => cells.resize(cells.len() + view.bins, 0.0),
        }
    }
    draw_rows(
        canvas,
        area,
        Rows {
            bins: view.bins,
            cells,
        },
        (low, high),
        "Frequency (MHz)",
    );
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
