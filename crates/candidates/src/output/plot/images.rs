//! The images of phase against time and against frequency.
//!
//! A pulsar of S/N 12 has only 1.5 sigma in a cell if it is spread over 32 rows and 2 bins. So the
//! cells are made as large as the pulse needs to stand out in each of them.

use super::canvas::{Area, Axes, Canvas, Rgb};
use super::shading::{quantile, shade};
use crate::folding::fold::{Rows, first_turn};
use crate::folding::samples::Subbands;
use crate::folding::{Folded, profile};

/// The S/N that a cell on the pulse should have.
const CELL_SNR: f64 = 3.5;
/// With fewer rows or bins than these, a pulsar could not be told from a blob of interference.
const FEWEST_ROWS: usize = 8;
const FEWEST_BINS: f64 = 12.0;
const MOST_BINS_ACROSS_PULSE: f64 = 16.0;
/// The width in pixels below which a cell is too thin to see.
const NARROWEST_CELL: f64 = 2.0;
/// The colour of a part of the band that has no channel.
const GAP: Rgb = [226, 224, 220];

/// The cells into which folded rows are summed.
#[derive(Debug, PartialEq)]
struct Cells {
    rows: usize,
    bins: usize,
}

impl Cells {
    /// The cells for a pulse of this `snr` and duty cycle in `rows` rows. A turn gets more than
    /// `columns` bins only if the pulse is narrower than one of those.
    fn new(snr: f64, ducy: f64, rows: usize, columns: usize) -> Cells {
        // The pulse can be shared among this many cells. Rows are served first, since they show
        // whether a signal lasts and is broadband.
        let affordable = (snr.max(0.0) / CELL_SNR).powi(2);
        let merged = (1..rows.max(2))
            .map(|size| rows / size)
            .take_while(|&count| count >= FEWEST_ROWS)
            .find(|&count| count as f64 <= affordable);
        let rows = merged.unwrap_or(rows.min(FEWEST_ROWS));
        let across = (affordable / rows as f64)
            .min(MOST_BINS_ACROSS_PULSE)
            .min(ducy * columns as f64)
            .floor()
            .max((ducy * FEWEST_BINS).ceil());
        // As many bins lie on each side of the pulse, so that it fills whole bins in the middle.
        let beside = ((across / ducy - across) / 2.0).round();
        let bins = (across + 2.0 * beside) as usize;
        Cells { rows, bins }
    }

    /// The row of cells that row `row` of `count` is added to.
    fn row_of(&self, row: usize, count: usize) -> usize {
        row * self.rows / count
    }

    /// The means of `rows` in the cells, less each row's baseline. The pulse, whose middle is at bin
    /// `centre` of `rows`, is moved to the middle of the turn.
    fn of(&self, rows: &Rows, centre: f64) -> Rows {
        let shift = centre - rows.bins as f64 / 2.0;
        let numbered = Vec::from_iter(rows.iter().enumerate());
        let own = |row: usize| self.row_of(row, rows.len());
        let mut cells = Vec::new();
        for group in numbered.chunk_by(|a, b| own(a.0) == own(b.0)) {
            let mean = |bin: usize| {
                group.iter().map(|(_, row)| row[bin]).sum::<f64>() / group.len() as f64
            };
            let means = Vec::from_iter((0..rows.bins).map(mean));
            let row = profile::rebinned(&profile::shifted(&means, shift), self.bins);
            let level = quantile(&row, 0.4);
            cells.extend(row.iter().map(|x| x - level));
        }
        Rows {
            bins: self.bins,
            cells,
        }
    }
}

/// `rows` in at most `columns` bins. Each keeps the highest of the bins that it replaces, since a
/// mean would dilute a narrow pulse.
fn highest_in_columns(rows: Rows, columns: usize) -> Rows {
    let (bins, columns) = (rows.bins, columns.min(rows.bins));
    let highest = |row: &[f64], column: usize| {
        let own = &row[column * bins / columns..(column + 1) * bins / columns];
        own.iter().copied().fold(f64::MIN, f64::max)
    };
    let narrowed = |row| (0..columns).map(move |column| highest(row, column));
    Rows {
        bins: columns,
        cells: rows.iter().flat_map(narrowed).collect(),
    }
}

/// Draws two turns of `rows`, in which the pulse starts at bin `start`. `row_at` gives the row at a
/// share of the height from the bottom, if there is one.
fn draw(
    canvas: &mut Canvas,
    (area, ends, name): (Area, (f64, f64), &str),
    folded: &Folded,
    (rows, start): (&Rows, usize),
    row_at: impl Fn(f64) -> Option<usize>,
) {
    let width = folded.off_pulse.pulse.width as f64;
    let columns = ((area.right - area.left) / 2.0 / NARROWEST_CELL) as usize;
    let cells = Cells::new(folded.snr, width / rows.bins as f64, rows.len(), columns);
    let image = highest_in_columns(cells.of(rows, start as f64 + width / 2.0), columns);
    let (white, black) = (quantile(&image.cells, 0.2), quantile(&image.cells, 0.997));
    let shades = Vec::from_iter(image.cells.iter().map(|&x| shade(x, (white, black))));

    let lines = area.bottom - area.top;
    let row_of_line = |line: usize| row_at(1.0 - (line as f64 + 0.5) / lines);
    let row_of_lines = Vec::from_iter((0..lines as usize).map(row_of_line));
    let axes = Axes {
        area,
        x: (0.0, 2.0),
        y: ends,
    };
    canvas.frame(&axes, "Phase", name);
    canvas.paint(area, |x, y| {
        let bin = (2.0 * x * image.bins as f64) as usize % image.bins;
        row_of_lines[(y * lines) as usize].map_or(GAP, |row| {
            shades[cells.row_of(row, rows.len()) * image.bins + bin]
        })
    });
}

/// Draws the sub-integrations as an image of phase against time.
pub fn draw_subints(canvas: &mut Canvas, area: Area, folded: &Folded) {
    let (spin, count) = (folded.spin, folded.subints.len());
    // Some rows hold one turn more than others, which would make a steady pulsar seem to flicker.
    let first = |row: usize| first_turn(row, count, spin.turns());
    let rows = folded.subints.map(|row, sums| {
        let turns = (first(row + 1) - first(row)).max(1) as f64;
        sums.iter().map(|sum| sum / turns).collect()
    });
    let axis = (area, (0.0, spin.period * spin.turns() as f64), "Time (s)");
    let row_at = |height: f64| Some((height * rows.len() as f64) as usize);
    let start = folded.off_pulse.pulse.start;
    draw(canvas, axis, folded, (&rows, start), row_at);
}

/// Draws the folded sub-bands as an image of phase against frequency.
pub fn draw_subbands(canvas: &mut Canvas, area: Area, bands: &Subbands, folded: &Folded) {
    // The sub-bands' phase refers to the middle of the band and the series' phase to its top, so
    // the pulse has to be found again.
    let width = folded.off_pulse.pulse.width;
    let found = profile::Pulse::among(&bands.rows.sum(), std::iter::once(width));
    // Each line of pixels shows the sub-band at its frequency, so that a masked part of the band
    // appears as a gap.
    let channels = &bands.channels;
    let mut steps = Vec::from_iter(channels.windows(2).map(|pair| pair[0].0 - pair[1].0));
    steps.sort_by(f64::total_cmp);
    let half = steps.get(steps.len() / 2).map_or(0.5, |step| step / 2.0);
    let (low, high) = (channels[channels.len() - 1].0 - half, channels[0].0 + half);
    let row_at = |height: f64| {
        let freq = low + (high - low) * height;
        let first = channels.partition_point(|channel| channel.0 > freq + 1.2 * half);
        let &(centre, row) = channels.get(first)?;
        (centre >= freq - 1.2 * half).then_some(row)
    };
    let axis = (area, (low, high), "Frequency (MHz)");
    draw(canvas, axis, folded, (&bands.rows, found.start), row_at);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faint_pulse_gets_few_cells_and_a_bright_one_many() {
        let shape = |snr: f64, ducy: f64, rows: usize| {
            let cells = Cells::new(snr, ducy, rows, 90);
            (cells.rows, cells.bins)
        };
        assert_eq!(shape(8.0, 0.04, 32), (8, 25));
        assert_eq!(shape(12.0, 0.04, 32), (10, 25));
        assert_eq!(shape(30.0, 0.04, 32), (32, 50));
        assert_eq!(shape(1000.0, 0.04, 32), (32, 75));
        assert_eq!(shape(1000.0, 0.0016, 32), (32, 625));
        assert_eq!(shape(8.0, 0.5, 32), (8, 12));
        assert_eq!(shape(-1.0, 0.04, 1), (1, 25));
    }

    #[test]
    fn a_pulse_at_any_phase_fills_one_cell_and_survives_a_narrow_panel() {
        for start in [0, 37, 402] {
            let on = |bin: usize| f64::from(u8::from((bin + 404 - start) % 404 < 4));
            let rows = Rows {
                bins: 404,
                cells: (0..32 * 404).map(|cell| 7.0 + on(cell % 404)).collect(),
            };
            let cells = Cells::new(12.0, 4.0 / 404.0, 32, 30);
            let image = highest_in_columns(cells.of(&rows, start as f64 + 2.0), 30);
            assert_eq!((image.len(), image.bins), (10, 30));
            for (index, value) in image.cells.iter().enumerate() {
                let expected = if index % 30 == 15 { 4.0 } else { 0.0 };
                assert!((value - expected).abs() < 1e-9, "{start} {index} {value}");
            }
        }
    }
}
