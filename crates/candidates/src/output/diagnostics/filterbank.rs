//! Graphs of a filterbank's cleaning: the mask, the bursts that were limited, and the bandpass.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use pulsefold_input::{ChannelRecord, Cleaning};

use super::graph::{Axis, Graph};

/// The lines of pixels in the image of the mask.
const LINES: usize = 320;
/// The image has white, this many shades up to that of a wholly masked pixel, and then grey for
/// frequencies that no channel covers.
const SHADES: u8 = 8;
const MASKED: [u8; 3] = [14, 48, 102];
const NO_CHANNEL: [u8; 3] = [213, 217, 222];

/// How much was masked and limited, as phrases.
pub fn summary(cleaning: &Cleaning) -> Vec<String> {
    let masked = format!("{} of the samples masked", percent(cleaning.masked_share));
    let limited = percent(cleaning.limited_share);
    match cleaning.automatic {
        true => vec![masked, format!("bursts limited in {limited} of the time")],
        false => vec!["Automatic cleaning was off".into(), masked],
    }
}

/// A share as a percentage, which reads as 0 only if it is.
fn percent(share: f64) -> String {
    match 100.0 * share {
        0.0 => "0%".into(),
        ..0.01 => "under 0.01%".into(),
        percent => format!("{percent:.2}%"),
    }
}

/// The graphs of a filterbank that lasts `seconds`. That of the bursts is left out if there are none.
pub fn graphs(cleaning: &Cleaning, seconds: f64) -> Result<Vec<Graph>> {
    let Some(band) = Band::new(&cleaning.bandpass) else {
        return Ok(Vec::new());
    };
    let all = [
        Some(mask(cleaning, &band, seconds)?),
        bursts(cleaning, seconds),
        Some(bandpass(&cleaning.bandpass, &band)),
    ];
    Ok(all.into_iter().flatten().collect())
}

/// The frequencies that the channels cover, in MHz.
struct Band {
    /// The lower edge of the lowest channel and the upper edge of the highest.
    ends: (f64, f64),
    /// Half the width of a channel.
    half: f64,
}

impl Band {
    fn new(channels: &[ChannelRecord]) -> Option<Band> {
        let steps = channels.windows(2).map(|two| two[0].freq - two[1].freq);
        let half = quantile(steps.filter(|&step| step > 0.0), 0.5).unwrap_or(1.0) / 2.0;
        Some(Band {
            ends: (channels.last()?.freq - half, channels[0].freq + half),
            half,
        })
    }
}

/// The value that the share `share` of `values` lie below, if there are any.
fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut sorted: Vec<f64> = values.collect();
    sorted.sort_by(f64::total_cmp);
    let last = sorted.len().checked_sub(1)?;
    Some(sorted[(last as f64 * share) as usize])
}

fn mask(cleaning: &Cleaning, band: &Band, seconds: f64) -> Result<Graph> {
    let mut graph = Graph::new(
        "Mask",
        "The darker a place is, the more of its samples were left out of the search.",
        Axis::linear("Time (s)", (0.0, seconds)),
        Axis::linear("Frequency (MHz)", band.ends),
        LINES as f64,
    );
    let pixels = mask_pixels(cleaning, band, seconds);
    graph.explain("masked", "masked");
    graph.explain("masked partly", "partly masked");
    if pixels.contains(&(SHADES + 1)) {
        graph.explain("no-channel", "no channel");
    }
    graph.image = Some(BASE64_STANDARD.encode(png(&pixels)?));
    Ok(graph)
}

/// The shade of each pixel of the frame, line by line from the top. Where a line holds several
/// bands it shows the most masked, so that a single channel is not lost.
fn mask_pixels(cleaning: &Cleaning, band: &Band, seconds: f64) -> Vec<u8> {
    let (map, channels, (low, high)) = (&cleaning.mask, &cleaning.bandpass, band.ends);
    let (width, band_channels) = (Graph::WIDTH as usize, map.band_channels.max(1));
    let edge = |line: usize| high - (high - low) * line as f64 / LINES as f64;
    // Rounding must not bring in a channel that only touches the line.
    let reach = 0.999 * band.half;
    let mut pixels = Vec::with_capacity(LINES * width);
    for line in 0..LINES {
        let first = channels.partition_point(|channel| channel.freq - reach > edge(line));
        let end = channels.partition_point(|channel| channel.freq + reach > edge(line + 1));
        let shade = |step: &Vec<f32>| {
            let bands = step.iter().take(end.div_ceil(band_channels));
            let share = bands.skip(first / band_channels).fold(0.0, |a, b| b.max(a));
            (share.min(1.0) * f32::from(SHADES)).ceil() as u8
        };
        let shades: Vec<u8> = map.masked.iter().map(shade).collect();
        pixels.extend((0..width).map(|column| {
            let step = seconds * (column as f64 + 0.5) / width as f64 / map.step_seconds;
            let shade = shades.get(step as usize).or(shades.last());
            *shade.filter(|_| first < end).unwrap_or(&(SHADES + 1))
        }));
    }
    pixels
}

fn png(pixels: &[u8]) -> Result<Vec<u8>> {
    let colour = |shade: u8| {
        // The lightest shade has to stand out from white.
        let depth = (f64::from(shade) / f64::from(SHADES)).sqrt();
        MASKED.map(|dark| (255.0 - depth * f64::from(255 - dark)) as u8)
    };
    let palette = (0..=SHADES).map(colour).chain([NO_CHANNEL]);
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, Graph::WIDTH as u32, LINES as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette.flatten().collect::<Vec<u8>>());
    encoder.set_deflate_compression(png::DeflateCompression::Level(6));
    encoder.set_filter(png::Filter::NoFilter);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels)?;
    writer.finish()?;
    Ok(bytes)
}

fn bursts(cleaning: &Cleaning, seconds: f64) -> Option<Graph> {
    let map = &cleaning.mask;
    let percents = || map.limited.iter().map(|&share| 100.0 * f64::from(share));
    let top = percents().reduce(f64::max).filter(|&top| top > 0.0)?;
    let mut graph = Graph::new(
        "Limited bursts",
        "Where the whole band rose or fell at once by far more than its noise, the excess was \
         subtracted.",
        Axis::linear("Time (s)", (0.0, seconds)),
        Axis::linear("Time limited (%)", (0.0, 1.05 * top)),
        120.0,
    );
    let start = |step: usize| match step < map.limited.len() {
        true => step as f64 * map.step_seconds,
        false => seconds,
    };
    let bar = |(step, percent)| (start(step)..start(step + 1), percent);
    let name = format!("in steps of {:.3} s", map.step_seconds);
    graph.bars("limited", &name, percents().enumerate().map(bar));
    Some(graph)
}

fn bandpass(channels: &[ChannelRecord], band: &Band) -> Graph {
    type Quantity = fn(&ChannelRecord) -> f64;
    let (level, noise): (Quantity, Quantity) = (|c| c.level.into(), |c| c.noise.into());
    let is_measured = |channel: &&ChannelRecord| channel.noise > 0.0;
    let measured = || channels.iter().filter(is_measured);
    let median = |quantity: Quantity| quantile(measured().map(quantity), 0.5).unwrap_or(1.0);
    let mut curves = vec![("line noise", "noise", noise, median(noise))];
    // Levels around zero were subtracted when the file was made, and say nothing of the band.
    if median(level) > median(noise) / 4.0 {
        curves.push(("line level", "level", level, median(level)));
    }
    // A few bright channels may run off the top, so that they do not flatten the rest.
    let ratios = || (curves.iter()).flat_map(|c| measured().map(|channel| c.2(channel) / c.3));
    let [most, highest] = [0.95, 1.0].map(|share| quantile(ratios(), share).unwrap_or(1.0));
    let mut graph = Graph::new(
        "Bandpass",
        "Each channel's usual level was subtracted from it, and the rest was divided by its noise.",
        Axis::linear("Frequency (MHz)", band.ends),
        Axis::linear("Ratio to the median", (0.0, 1.1 * highest.min(2.0 * most))),
        200.0,
    );
    let masked = channels.iter().filter(|channel| channel.masked_share > 0.5);
    let edges = |channel: &ChannelRecord| channel.freq - band.half..channel.freq + band.half;
    graph.bands("masked partly", "mostly masked", masked.map(edges));
    for (class, name, quantity, median) in curves {
        let point = |channel| {
            let ratio = Some(channel).filter(is_measured).map(quantity);
            (channel.freq, ratio.map(|value| value / median))
        };
        graph.line(class, name, channels.iter().rev().map(point));
    }
    graph
}
