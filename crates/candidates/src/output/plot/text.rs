//! The text around a plot's panels: its heading, its list of parameters and its footer.

use anyhow::Result;
use pulsefold_core::job::Job;

use super::canvas::{Anchor, BLUE, Canvas, HEIGHT, INK, MUTED, Rgb, WIDTH};
use crate::output::describe;

/// The margins of the text, in pixels from the left edge.
const LEFT: f64 = 24.0;
const RIGHT: f64 = 1256.0;
const RULE: Rgb = [236, 238, 241];

const FOOTER_SIZE: f32 = 14.0;
/// The pixels from one line of the footer to the next, and by which a continued line is indented.
const FOOTER_SPACING: u32 = 17;
const FOOTER_INDENT: f64 = 24.0;

/// A canvas that is headed by `title`, and by what is known of the observation.
pub fn headed(job: &Job, title: &str, colour: Rgb) -> Result<Canvas> {
    let mut canvas = Canvas::new(WIDTH, HEIGHT)?;
    canvas.text(title, (LEFT, 38.0), Anchor::Start, 25.0, colour);
    let beside = 44.0 + canvas.text_width(title, 25.0);
    let source = describe::source(job);
    let size = fitting_size(&canvas, &source, RIGHT - beside, 25.0);
    canvas.text(&source, (beside, 38.0), Anchor::Start, size, BLUE);
    let facts = describe::observation(job).join("  ·  ");
    let size = fitting_size(&canvas, &facts, RIGHT - LEFT, 15.0);
    canvas.text(&facts, (LEFT, 63.0), Anchor::Start, size, MUTED);
    Ok(canvas)
}

/// The font size, up to `size`, at which `text` is at most `width` wide. It stays legible.
fn fitting_size(canvas: &Canvas, text: &str, width: f64, size: f32) -> f32 {
    (size * (width / canvas.text_width(text, size)) as f32).clamp(10.0, size)
}

/// Lists `parameters` with their values at the top right, and returns the height at which they end.
pub fn draw_parameters(canvas: &mut Canvas, parameters: &[(&str, String)]) -> f64 {
    let (left, spacing) = (916.0, (290 / parameters.len()).clamp(20, 25));
    let baseline = |line: usize| 103.0 + (spacing * line) as f64;
    for (line, (name, value)) in parameters.iter().enumerate() {
        let y = baseline(line);
        let room = RIGHT - left - canvas.text_width(name, 15.0) - 10.0;
        let size = fitting_size(canvas, value, room, 16.0);
        canvas.text(name, (left, y), Anchor::Start, 15.0, MUTED);
        canvas.text(value, (RIGHT + 1.0, y), Anchor::End, size, INK);
        canvas.rule((left, y + 6.0), (RIGHT, y + 6.0), RULE);
    }
    baseline(parameters.len() - 1) + 6.0
}

/// Makes the canvas taller, and writes `footer` there. A line that is too long is wrapped.
pub fn draw_footer(canvas: &mut Canvas, footer: &[String]) -> Result<()> {
    let mut lines = Vec::new();
    for line in footer {
        let (line, mut left) = (describe::printable(line), LEFT);
        let mut rest = line.as_str();
        while !rest.is_empty() {
            let (first, others) = rest.split_at(fitting_part(canvas, rest, RIGHT - left));
            lines.push((left, first.to_owned()));
            (rest, left) = (others.trim_start(), LEFT + FOOTER_INDENT);
        }
    }
    if lines.is_empty() {
        return Ok(());
    }
    canvas.extend(FOOTER_SPACING * lines.len() as u32 + 12)?;
    let top = f64::from(HEIGHT);
    canvas.rule((LEFT, top - 2.0), (RIGHT, top - 2.0), RULE);
    for (number, (left, line)) in (1..).zip(&lines) {
        let y = top + f64::from(FOOTER_SPACING * number);
        canvas.text(line, (*left, y), Anchor::Start, FOOTER_SIZE, INK);
    }
    Ok(())
}

/// The length of the start of `text` that fits in `width` of the footer. It ends at a space if it can.
fn fitting_part(canvas: &Canvas, text: &str, width: f64) -> usize {
    let mut used = 0.0;
    let overflows = |&(_, c): &(usize, char)| {
        used += canvas.text_width(c.encode_utf8(&mut [0; 4]), FOOTER_SIZE);
        used > width
    };
    match text.char_indices().find(overflows) {
        Some((end, _)) => text[..end].rfind(' ').unwrap_or(end),
        None => text.len(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The height of a plot that has only `footer`, and the last column of pixels with ink in it.
    fn extent(footer: &[String]) -> (u32, usize) {
        let mut canvas = Canvas::new(WIDTH, HEIGHT).unwrap();
        draw_footer(&mut canvas, footer).unwrap();
        let png = std::io::Cursor::new(canvas.png().unwrap());
        let mut reader = png::Decoder::new(png).read_info().unwrap();
        let mut rgb = vec![0; reader.output_buffer_size().unwrap()];
        let height = reader.next_frame(&mut rgb).unwrap().height;
        let inked = rgb.chunks(3).enumerate().filter(|(_, own)| own[0] < 128);
        let last = inked.map(|(pixel, _)| pixel % WIDTH as usize).max();
        (height, last.unwrap_or(0))
    }

    #[test]
    fn a_footer_makes_room_for_itself_and_is_never_cut_off() {
        assert_eq!(extent(&[]), (HEIGHT, 0));
        let command = "-p 1.234521328 ".repeat(11) + "a.fil";
        assert_eq!(extent(&[command.clone(), command.clone()]).0, HEIGHT + 46);
        for long in ["-p 1.234521328 ".repeat(28), "é".repeat(400)] {
            let (height, last) = extent(&[long]);
            assert_eq!(height, HEIGHT + 63);
            assert!((1100..=RIGHT as usize).contains(&last), "{last}");
        }
    }
}
