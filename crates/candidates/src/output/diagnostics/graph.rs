//! The layout of a graph with two axes and a legend. `templates/graph.html` draws it as SVG.
//!
//! Lines and bands are reduced to the graph's pixels, so their size does not depend on the data's.

use std::ops::Range;

use crate::output::plot::{log_ticks, ticks};

/// The quantity along one side of a graph.
pub struct Axis {
    pub name: &'static str,
    ends: (f64, f64),
    is_logarithmic: bool,
}

impl Axis {
    pub fn linear(name: &'static str, ends: (f64, f64)) -> Axis {
        Axis {
            name,
            ends,
            is_logarithmic: false,
        }
    }

    pub fn logarithmic(name: &'static str, ends: (f64, f64)) -> Axis {
        Axis {
            is_logarithmic: true,
            ..Axis::linear(name, ends)
        }
    }

    /// The place of `value`, from 0 to 1. A value beyond an end is put at that end.
    fn share(&self, value: f64) -> f64 {
        let (low, high) = self.ends;
        let share = match self.is_logarithmic {
            true => libm::log(value / low) / libm::log(high / low),
            false => (value - low) / (high - low),
        };
        if share > 0.0 { share.min(1.0) } else { 0.0 }
    }

    /// Round values and their labels: about `most` of them or fewer.
    fn ticks(&self, most: usize) -> Vec<(f64, String)> {
        if !self.is_logarithmic {
            return ticks(self.ends, most as f64);
        }
        let mut all = log_ticks(self.ends, most as f64);
        if self.ends.1 < 8.0 * self.ends.0 {
            return all;
        }
        if all.len() > most {
            all.retain(|(_, label)| label.contains('1'));
        }
        let shortened = |(value, label): (f64, String)| match label.len() {
            ..6 => (value, label),
            _ => (value, format!("{value:e}").replace('-', "−")),
        };
        let step = all.len().div_ceil(most).max(1);
        all.into_iter().step_by(step).map(shortened).collect()
    }
}

/// One SVG path, which the style sheet colours by its class.
pub struct Layer {
    pub class: &'static str,
    pub path: String,
}

/// One entry of the legend: a sample of a layer, and its name, which starts at `x`.
pub struct Key {
    pub sample: Layer,
    pub x: f64,
    pub name: String,
}

/// The places of everything in a graph, in an SVG that is 1280 pixels wide.
pub struct Graph {
    pub title: String,
    /// One sentence that says how to read the graph.
    pub caption: String,
    pub x: Axis,
    pub y: Axis,
    /// The lower edge of the frame.
    pub bottom: f64,
    /// A PNG in base 64 that fills the frame, under the layers.
    pub image: Option<String>,
    pub layers: Vec<Layer>,
    pub legend: Vec<Key>,
}

impl Graph {
    pub const LEFT: f64 = 80.0;
    pub const RIGHT: f64 = 1260.0;
    pub const TOP: f64 = 30.0;
    pub const WIDTH: f64 = Graph::RIGHT - Graph::LEFT;
    /// The paths of a line's and of an area's sample in the legend, from its top left corner.
    const STROKE: &str = "m0 5h22";
    const PATCH: &str = "h22v11h-22Z";

    /// An empty graph whose frame is `height` pixels high.
    pub fn new(title: &str, caption: &str, x: Axis, y: Axis, height: f64) -> Graph {
        Graph {
            title: title.into(),
            caption: caption.into(),
            x,
            y,
            bottom: Graph::TOP + height,
            image: None,
            layers: Vec::new(),
            legend: Vec::new(),
        }
    }

    fn place_x(&self, value: f64) -> f64 {
        Graph::LEFT + Graph::WIDTH * self.x.share(value)
    }

    fn place_y(&self, value: f64) -> f64 {
        self.bottom + (Graph::TOP - self.bottom) * self.y.share(value)
    }

    /// The whole pixel and the label of each tick along the bottom.
    pub fn x_ticks(&self) -> Vec<(f64, String)> {
        let placed = |(value, label)| (self.place_x(value).round(), label);
        self.x.ticks(18).into_iter().map(placed).collect()
    }

    /// The same along the left side.
    pub fn y_ticks(&self) -> Vec<(f64, String)> {
        let placed = |(value, label)| (self.place_y(value).round(), label);
        let most = (self.bottom - Graph::TOP) as usize / 30;
        self.y.ticks(most).into_iter().map(placed).collect()
    }

    /// Draws a line through `points`, which are in order of x. Of those within one column of pixels
    /// only the highest is drawn. A point with no y leaves a gap.
    pub fn line(
        &mut self,
        class: &'static str,
        name: &str,
        points: impl IntoIterator<Item = (f64, Option<f64>)>,
    ) {
        let mut columns: Vec<(f64, Option<f64>)> = Vec::new();
        for (x, y) in points {
            let x = self.place_x(x).round();
            match columns.last_mut() {
                Some(last) if last.0 == x => last.1 = if y > last.1 { y } else { last.1 },
                _ => columns.push((x, y)),
            }
        }
        let mut path = String::new();
        for run in columns.split(|column| column.1.is_none()) {
            let points = run.iter().filter_map(|&(x, y)| Some((x, self.place_y(y?))));
            let points: Vec<String> = points.map(|(x, y)| format!("{x} {y:.1}")).collect();
            if !points.is_empty() {
                // The step of no length makes a lone point show as a dot.
                path += &format!("M{}h0", points.join(" "));
            }
        }
        self.add(Layer { class, path }, name, Graph::STROKE);
    }

    /// Shades the whole height of the frame over `bands` of x. Each is at least 3 pixels wide.
    pub fn bands(
        &mut self,
        class: &'static str,
        name: &str,
        bands: impl IntoIterator<Item = Range<f64>>,
    ) {
        let mut is_shaded = [false; Graph::WIDTH as usize];
        let column = |value: f64| (Graph::WIDTH * self.x.share(value)) as usize;
        for band in bands {
            if band.end > self.x.ends.0 && band.start < self.x.ends.1 {
                let (first, last) = (column(band.start), column(band.end));
                let grow = usize::from(last < first + 2);
                let end = (last + grow + 1).min(is_shaded.len());
                is_shaded[first.saturating_sub(grow)..end].fill(true);
            }
        }
        let (mut path, mut x) = (String::new(), Graph::LEFT);
        for run in is_shaded.chunk_by(|a, b| a == b) {
            let (top, width) = (Graph::TOP, run.len());
            if run[0] {
                path += &format!("M{x} {top}h{width}V{}H{x}Z", self.bottom);
            }
            x += width as f64;
        }
        self.add(Layer { class, path }, name, Graph::PATCH);
    }

    /// Draws a bar from the bottom of the frame for each stretch of x and its height. A bar that is
    /// not 0 is at least 2 pixels high.
    pub fn bars(
        &mut self,
        class: &'static str,
        name: &str,
        bars: impl IntoIterator<Item = (Range<f64>, f64)>,
    ) {
        let bar = |(x, y): (Range<f64>, f64)| {
            let (left, right) = (self.place_x(x.start), self.place_x(x.end));
            let (top, bottom) = (self.place_y(y).min(self.bottom - 2.0), self.bottom);
            format!("M{left:.1} {bottom}V{top:.1}H{right:.1}V{bottom}Z")
        };
        let path = bars.into_iter().filter(|b| b.1 > 0.0).map(bar).collect();
        self.add(Layer { class, path }, name, Graph::PATCH);
    }

    /// Adds a patch of a colour that the image uses to the legend.
    pub fn explain(&mut self, class: &'static str, name: &str) {
        self.add_key(class, name, Graph::PATCH);
    }

    /// Adds `layer` and its entry in the legend, unless it is empty.
    fn add(&mut self, layer: Layer, name: &str, sample: &str) {
        if !layer.path.is_empty() {
            self.add_key(layer.class, name, sample);
            self.layers.push(layer);
        }
    }

    fn add_key(&mut self, class: &'static str, name: &str, sample: &str) {
        // The reader's font is not known, so a letter is given more room than most need.
        let after = |key: &Key| key.x + 8.0 * key.name.chars().count() as f64 + 20.0;
        let x = self.legend.last().map_or(Graph::LEFT, after);
        let path = format!("M{x} 9{sample}");
        self.legend.push(Key {
            sample: Layer { class, path },
            x: x + 29.0,
            name: name.into(),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn graph() -> Graph {
        let x = Axis::linear("x", (0.0, Graph::WIDTH));
        Graph::new("", "", x, Axis::logarithmic("y", (1.0, 1e10)), 100.0)
    }

    #[test]
    fn a_line_keeps_the_highest_point_of_each_column_and_its_gaps() {
        let mut graph = graph();
        let heights = [Some(10.0), Some(1e5), None, None, Some(1e12), Some(0.0)];
        let places = [0.0, 0.2, 0.4, 1.0, 2.0, 3.0];
        graph.line("", "", places.into_iter().zip(heights));
        assert_eq!(graph.layers[0].path, "M80 80.0h0M82 30.0 83 130.0h0");
        let labels: Vec<String> = graph.y_ticks().into_iter().map(|tick| tick.1).collect();
        assert_eq!(labels, ["1", "10000", "1e8"]);
    }

    #[test]
    fn any_number_of_bands_makes_a_short_path() {
        let mut graph = graph();
        let many = (0..100_000).map(|i| f64::from(i) * 1e-4 + 20.0);
        graph.bands("", "", many.map(|x| x..x + 1e-6));
        assert_eq!(graph.layers[0].path, "M99 30h12V130H99Z");
        graph.bands("", "", [-2.0..-1.0, 2000.0..3000.0]);
        assert_eq!((graph.layers.len(), graph.legend.len()), (1, 1));
    }
}
