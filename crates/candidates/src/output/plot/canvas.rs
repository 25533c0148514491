//! A bitmap with text, lines and axes.

use ab_glyph::{Font, FontRef, ScaleFont, point};
use anyhow::{Context, Result};
use tiny_skia::{Color, Paint, PathBuilder, Pixmap, Stroke, Transform};

use super::ticks::ticks;

const FONT: &[u8] = include_bytes!("font/DejaVuSans-subset.ttf");

/// The width of a plot in pixels.
pub const WIDTH: u32 = 1280;
/// The height of a plot in pixels, without its footer.
pub const HEIGHT: u32 = 800;

/// A colour as red, green and blue.
pub type Rgb = [u8; 3];
pub const INK: Rgb = [28, 33, 40];
pub const MUTED: Rgb = [96, 106, 118];
pub const BLUE: Rgb = [24, 82, 160];
const GRID: Rgb = [228, 231, 235];

/// A rectangle, with its edges in pixels from the top left corner of the canvas.
#[derive(Clone, Copy, Debug)]
pub struct Area {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

/// An area that shows data. `x` holds the values at its left and right edges, and `y` those at its
/// bottom and top.
#[derive(Clone, Copy, Debug)]
pub struct Axes {
    pub area: Area,
    pub x: (f64, f64),
    pub y: (f64, f64),
}

impl Axes {
    /// The pixel position of a data point. A point outside the axes is moved to their edge.
    pub fn place(&self, (x, y): (f64, f64)) -> (f64, f64) {
        let share =
            |value: f64, (from, to): (f64, f64)| ((value - from) / (to - from)).clamp(0.0, 1.0);
        let area = self.area;
        (
            area.left + share(x, self.x) * (area.right - area.left),
            area.bottom + share(y, self.y) * (area.top - area.bottom),
        )
    }
}

/// Which point of a text is put at the position that is given for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Anchor {
    Start,
    Middle,
    End,
    /// The middle of a text that is turned to run upwards.
    Upright,
}

/// A bitmap to draw on. The font is built in, so that a plot is the same on every machine.
pub struct Canvas {
    pixmap: Pixmap,
    font: FontRef<'static>,
}

impl Canvas {
    /// A white canvas of the given size in pixels.
    pub fn new(width: u32, height: u32) -> Result<Canvas> {
        let mut pixmap = Pixmap::new(width, height).context("a plot has no size")?;
        pixmap.fill(Color::WHITE);
        let font = FontRef::try_from_slice(FONT)?;
        Ok(Canvas { pixmap, font })
    }

    /// Adds this many white lines of pixels at the bottom.
    pub fn extend(&mut self, lines: u32) -> Result<()> {
        let mut taller = Canvas::new(self.pixmap.width(), self.pixmap.height() + lines)?;
        let drawn = self.pixmap.data();
        taller.pixmap.data_mut()[..drawn.len()].copy_from_slice(drawn);
        *self = taller;
        Ok(())
    }

    /// Mixes the share `cover` of `colour` into a pixel. A pixel outside the canvas is ignored.
    fn blend(&mut self, x: i64, y: i64, colour: Rgb, cover: f32) {
        let (width, height) = (
            i64::from(self.pixmap.width()),
            i64::from(self.pixmap.height()),
        );
        if (0..width).contains(&x) && (0..height).contains(&y) {
            let pixel = &mut self.pixmap.data_mut()[4 * (y * width + x) as usize..][..3];
            for (old, new) in pixel.iter_mut().zip(colour) {
                *old = (f32::from(*old) + cover * (f32::from(new) - f32::from(*old)) + 0.5) as u8;
            }
        }
    }

    /// Fills `area`. `colour` is given the position of each pixel within the area, from 0 to 1
    /// rightwards and from 0 to 1 downwards.
    pub fn paint(&mut self, area: Area, colour: impl Fn(f64, f64) -> Rgb) {
        let [left, top, right, bottom] =
            [area.left, area.top, area.right, area.bottom].map(|edge| edge as i64);
        let share = |at: i64, from: i64, to: i64| ((at - from) as f64 + 0.5) / (to - from) as f64;
        for y in top..bottom {
            for x in left..right {
                self.blend(
                    x,
                    y,
                    colour(share(x, left, right), share(y, top, bottom)),
                    1.0,
                );
            }
        }
    }

    /// Draws a sharp horizontal or vertical line, one pixel wide.
    pub fn rule(&mut self, (left, top): (f64, f64), (right, bottom): (f64, f64), colour: Rgb) {
        let area = Area {
            left,
            top,
            right: right + 1.0,
            bottom: bottom + 1.0,
        };
        self.paint(area, |_, _| colour);
    }

    /// Draws a smooth-edged line through `points`, which are in pixels.
    pub fn line(&mut self, points: impl IntoIterator<Item = (f64, f64)>, width: f32, colour: Rgb) {
        let mut path = PathBuilder::new();
        for (x, y) in points {
            if path.is_empty() {
                path.move_to(x as f32, y as f32);
            } else {
                path.line_to(x as f32, y as f32);
            }
        }
        let stroke = Stroke {
            width,
            line_join: tiny_skia::LineJoin::Bevel,
            ..Stroke::default()
        };
        if let Some(path) = path.finish() {
            self.pixmap
                .stroke_path(&path, &solid(colour), &stroke, Transform::identity(), None);
        }
    }

    /// Draws a filled circle.
    pub fn dot(&mut self, (x, y): (f64, f64), radius: f32, colour: Rgb) {
        if let Some(path) = PathBuilder::from_circle(x as f32, y as f32, radius) {
            let rule = tiny_skia::FillRule::Winding;
            self.pixmap
                .fill_path(&path, &solid(colour), rule, Transform::identity(), None);
        }
    }

    /// The width of `text` in pixels, at font size `size`.
    pub fn text_width(&self, text: &str, size: f32) -> f64 {
        let font = self.font.as_scaled(size);
        text.chars()
            .map(|c| f64::from(font.h_advance(font.glyph_id(c))))
            .sum()
    }

    /// Writes `text` with its baseline through `at`.
    pub fn text(&mut self, text: &str, at: (f64, f64), anchor: Anchor, size: f32, colour: Rgb) {
        let mut pen = match anchor {
            Anchor::Start => 0.0,
            Anchor::Middle | Anchor::Upright => -self.text_width(text, size) as f32 / 2.0,
            Anchor::End => -self.text_width(text, size) as f32,
        };
        let (x, y) = (at.0 as i64, at.1 as i64);
        for c in text.chars() {
            let id = self.font.glyph_id(c);
            let outline = self
                .font
                .outline_glyph(id.with_scale_and_position(size, point(pen, 0.0)));
            pen += self.font.as_scaled(size).h_advance(id);
            let Some(outline) = outline else { continue };
            let corner = outline.px_bounds().min;
            outline.draw(|along, down, cover| {
                let along = corner.x as i64 + i64::from(along);
                let down = corner.y as i64 + i64::from(down);
                let (dx, dy) = if anchor == Anchor::Upright {
                    (down, -along)
                } else {
                    (along, down)
                };
                self.blend(x + dx, y + dy, colour, cover.min(1.0));
            });
        }
    }

    /// Draws the grid, ticks and names of `axes`, and a frame just outside its area.
    pub fn frame(&mut self, axes: &Axes, x_name: &str, y_name: &str) {
        let Area {
            left,
            top,
            right,
            bottom,
        } = axes.area;
        for (value, label) in ticks(axes.x, (right - left) / 54.0) {
            let x = axes.place((value, axes.y.0)).0;
            self.rule((x, top), (x, bottom), GRID);
            self.rule((x, bottom), (x, bottom + 4.0), INK);
            self.text(&label, (x, bottom + 19.0), Anchor::Middle, 14.0, INK);
        }
        let mut widest: f64 = 0.0;
        for (value, label) in ticks(axes.y, (bottom - top) / 32.0) {
            let y = axes.place((axes.x.0, value)).1;
            self.rule((left, y), (right, y), GRID);
            self.rule((left - 5.0, y), (left - 1.0, y), INK);
            self.text(&label, (left - 8.0, y + 5.0), Anchor::End, 14.0, INK);
            widest = widest.max(self.text_width(&label, 14.0));
        }
        for y in [top - 1.0, bottom] {
            self.rule((left - 1.0, y), (right, y), INK);
        }
        for x in [left - 1.0, right] {
            self.rule((x, top), (x, bottom), INK);
        }
        self.text(
            x_name,
            ((left + right) / 2.0, bottom + 39.0),
            Anchor::Middle,
            15.0,
            INK,
        );
        let beside = left - 16.0 - widest.max(28.0);
        self.text(
            y_name,
            (beside, (top + bottom) / 2.0),
            Anchor::Upright,
            15.0,
            INK,
        );
    }

    /// Encodes the canvas as a PNG file, without transparency.
    pub fn png(&self) -> Result<Vec<u8>> {
        let mut rgb = vec![0; self.pixmap.data().len() / 4 * 3];
        for (to, from) in rgb
            .chunks_exact_mut(3)
            .zip(self.pixmap.data().chunks_exact(4))
        {
            to.copy_from_slice(&from[..3]);
        }
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.pixmap.width(), self.pixmap.height());
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_deflate_compression(png::DeflateCompression::Level(2));
        encoder.set_filter(png::Filter::Up);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&rgb)?;
        writer.finish()?;
        Ok(bytes)
    }
}

fn solid([red, green, blue]: Rgb) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color_rgba8(red, green, blue, 255);
    paint
}
