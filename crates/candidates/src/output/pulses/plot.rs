//! An event's plot: its profile, its dedispersed frequency against time, and DM against time.

use anyhow::{Context, Result};
use pulsefold_core::job::{Job, PulseInput};
use pulsefold_input::Data;
use pulsefold_support::cancel::CancelFlag;
use rayon::prelude::*;

use crate::output::plot::canvas::{Area, Axes, Canvas, INK};
use crate::output::plot::{BLUE, area, draw_parameters, headed, padded, quantile, shades};
use crate::output::table::false_alarms;
use crate::pulses::{Cutout, Event, Pulses, Reader};

/// The columns of time that are shown, and the DMs.
const COLUMNS: usize = 128;
const DMS: usize = 97;

/// Values to shade, in rows of [`COLUMNS`] from the top down.
struct Image {
    cells: Vec<f64>,
    /// The values at the bottom and the top of the vertical axis.
    ends: (f64, f64),
}

/// All that a plot shows of the samples.
pub struct Subject {
    pub number: usize,
    /// The seconds in a column.
    step: f64,
    /// In standard deviations.
    profile: Vec<f64>,
    /// A filterbank's frequency and DM against time.
    images: Option<[Image; 2]>,
}

/// The stored samples of `tsamp` seconds in a column. A brighter pulse is drawn in more detail.
fn step_of(event: &Event, tsamp: f64) -> usize {
    ((event.width / tsamp / (event.snr / 8.0).clamp(2.0, 8.0) + 0.5) as usize).max(1)
}

/// Reads what the plots of the events `numbers` show.
pub fn subjects(
    job: &Job,
    data: &Data,
    pulses: &Pulses,
    mut numbers: Vec<usize>,
    cancel: &CancelFlag,
) -> Result<Vec<Subject>> {
    let search = job
        .pulses
        .as_ref()
        .context("the job has no single pulses")?;
    let PulseInput::Series(all) = &search.input else {
        let reader = Reader::new(job, data)?;
        let read = |number: usize| {
            cancel.check()?;
            of_filterbank(&reader, number, &pulses.events[number])
        };
        return numbers.into_par_iter().map(read).collect();
    };
    let series_of = |number: &usize| pulses.events[*number].series;
    numbers.sort_by_key(series_of);
    let mut subjects = Vec::new();
    for alike in numbers.chunk_by(|a, b| series_of(a) == series_of(b)) {
        cancel.check()?;
        let (series, shape) = (series_of(&alike[0]), all[series_of(&alike[0])].shape);
        let mut samples = vec![0; shape.nsamples];
        data.read_pulse_series(job, series, &mut samples)?;
        let one =
            |&number: &usize| of_series(&samples, shape.tsamp, number, &pulses.events[number]);
        subjects.extend(alike.iter().map(one));
    }
    Ok(subjects)
}

fn of_series(samples: &[i32], tsamp: f64, number: usize, event: &Event) -> Subject {
    let step = step_of(event, tsamp);
    let first = libm::round(event.peak / tsamp) as i64 - (COLUMNS / 2 * step) as i64;
    let sum = |column: usize| {
        let start = usize::try_from(first + (column * step) as i64).ok()?;
        Some(
            samples
                .get(start..start + step)?
                .iter()
                .map(|&x| f64::from(x))
                .sum::<f64>(),
        )
    };
    let sums = Vec::from_iter((0..COLUMNS).map(sum));
    let mut real = Vec::from_iter(sums.iter().flatten().copied());
    real.resize(real.len().max(1), 0.0);
    let level = quantile(&real, 0.5);
    let noise = (level - quantile(&real, 0.16)).max(1.0);
    Subject {
        number,
        step: step as f64 * tsamp,
        profile: sums
            .iter()
            .map(|sum| (sum.unwrap_or(level) - level) / noise)
            .collect(),
        images: None,
    }
}

fn of_filterbank(reader: &Reader, number: usize, event: &Event) -> Result<Subject> {
    let (filterbank, dm) = (reader.filterbank, event.dm_or_zero());
    let (tsamp, freqs) = (filterbank.shape.tsamp, &filterbank.freqs);
    let (step, centre) = (step_of(event, tsamp), event.peak / tsamp);
    let cutout = Cutout::read(reader, dm, centre, step, 2 * COLUMNS)?;
    let shown = COLUMNS / 2..COLUMNS / 2 + COLUMNS;

    // Each row should show the pulse at an S/N of 2 or more. Masked channels leave theirs empty.
    let half = filterbank.channel_width / 2.0;
    let (top, bottom) = (freqs[0] + half, freqs[freqs.len() - 1] - half);
    let channels = libm::round((top - bottom) / filterbank.channel_width) as usize;
    let count = ((event.snr * event.snr / 6.0) as usize)
        .clamp(8, 128)
        .min(channels.max(1));
    let mut waterfall = vec![0.0; count * COLUMNS];
    for (row, mhz) in cutout.rows().zip(freqs) {
        let index = (((top - mhz) / (top - bottom) * count as f64) as usize).min(count - 1);
        let cells = waterfall[index * COLUMNS..]
            .iter_mut()
            .zip(&row[shown.clone()]);
        cells.for_each(|(cell, &value)| *cell += f64::from(value));
    }
    let reach = (COLUMNS / 2 * step) as f64 / reader.sweep().max(1e-3);
    let (low, high) = ((dm - reach).max(0.0), dm + reach);
    let at = |row: usize| high - (high - low) * (row as f64 + 0.5) / DMS as f64;
    let bow_tie = (0..DMS).flat_map(|row| cutout.profile(at(row)).values[shown.clone()].to_vec());
    let image = |cells, ends| Image { cells, ends };
    Ok(Subject {
        number,
        step: step as f64 * tsamp,
        profile: cutout.profile(dm).values[shown.clone()].to_vec(),
        images: Some([
            image(waterfall, (bottom, top)),
            image(bow_tie.collect(), (low, high)),
        ]),
    })
}

impl Subject {
    /// The contents of the PNG file.
    pub fn png(&self, job: &Job, pulses: &Pulses) -> Result<Vec<u8>> {
        let event = &pulses.events[self.number];
        let mut canvas = headed(job, &format!("Pulse {}", self.number), INK)?;
        let reach = 1e3 * self.step * (COLUMNS / 2) as f64;
        let axes = |area: Area, y: (f64, f64)| Axes {
            area,
            x: (-reach, reach),
            y,
        };
        let frame = |canvas: &mut Canvas, axes: &Axes, name: &str| {
            canvas.frame(axes, "Time from the pulse (ms)", name);
        };

        let profile = axes(
            area(86.0, 90.0, 886.0, 240.0),
            padded(self.profile.iter().copied()),
        );
        let on_pulse = |x: f64| {
            (0.0..event.width).contains(&((2.0 * x - 1.0) * reach / 1e3 + event.peak - event.start))
        };
        canvas.paint(profile.area, |x, _| {
            if on_pulse(x) {
                [226, 236, 249]
            } else {
                [255; 3]
            }
        });
        frame(&mut canvas, &profile, "Profile (sigmas)");
        let time = |edge: usize| reach * (2.0 * edge as f64 / COLUMNS as f64 - 1.0);
        let steps =
            (0..COLUMNS).flat_map(|at| [at, at + 1].map(|edge| (time(edge), self.profile[at])));
        canvas.line(steps.map(|point| profile.place(point)), 1.3, INK);

        let panels = [
            area(86.0, 295.0, 886.0, 495.0),
            area(86.0, 550.0, 886.0, 750.0),
        ];
        let names = ["Frequency (MHz)", "DM"];
        for ((image, area), name) in self.images.iter().flatten().zip(panels).zip(names) {
            frame(&mut canvas, &axes(area, image.ends), name);
            let (shades, rows) = (shades(&image.cells), image.cells.len() / COLUMNS);
            canvas.paint(area, |x, y| {
                shades[(y * rows as f64) as usize * COLUMNS + (x * COLUMNS as f64) as usize]
            });
        }
        let curve = dm_curve(pulses, event);
        if curve.iter().any(|&(dm, _)| dm != curve[0].0) {
            let area = match self.images {
                Some(_) => area(970.0, 450.0, 1255.0, 750.0),
                None => area(86.0, 295.0, 886.0, 750.0),
            };
            let (x, y) = (
                padded(curve.iter().map(|one| one.0)),
                padded(curve.iter().map(|one| one.1)),
            );
            let axes = Axes { area, x, y };
            canvas.frame(&axes, "DM", "S/N of the detections");
            curve
                .into_iter()
                .for_each(|point| canvas.dot(axes.place(point), 2.2, BLUE));
        }
        draw_parameters(&mut canvas, &parameters(job, pulses, event));
        canvas.png()
    }
}

/// The DM and the S/N of the detections that hold the middle of `event` in the middle of the band.
fn dm_curve(pulses: &Pulses, event: &Event) -> Vec<(f64, f64)> {
    let middle = event.start + event.width / 2.0 + event.dm_or_zero() * pulses.pivot;
    let near = pulses.hits.iter().filter(|hit| {
        (hit.start + hit.width / 2.0 + hit.dm * pulses.pivot - middle).abs()
            <= hit.width + event.width
    });
    near.map(|hit| (hit.dm, hit.snr)).collect()
}

fn parameters(job: &Job, pulses: &Pulses, event: &Event) -> Vec<(&'static str, String)> {
    let source = event.source.map(|number| (number, &pulses.sources[number]));
    let error = event
        .dm_error
        .map_or(String::new(), |error| format!(" ± {error:.2}"));
    let all = [
        ("S/N", Some(format!("{:.1}", event.snr))),
        ("DM", event.dm.map(|dm| format!("{dm:.2}{error}"))),
        ("Time (s)", Some(format!("{:.6}", event.time()))),
        ("Sample", Some(event.sample().to_string())),
        (
            "MJD",
            event
                .mjd(job.observation.mjd)
                .map(|mjd| format!("{mjd:.10}")),
        ),
        ("Width (ms)", Some(format!("{:.3}", 1e3 * event.width))),
        ("Search S/N", Some(format!("{:.1}", event.snr_search))),
        ("False alarms", Some(false_alarms(event.false_alarms, 1))),
        (
            "Source",
            source.map(|(number, own)| format!("{number}, of {} pulses", own.events.len())),
        ),
        (
            "Period (s)",
            source
                .and_then(|(_, own)| own.likely_period())
                .map(|own| format!("{own:.6}")),
        ),
    ];
    (all.into_iter())
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}
