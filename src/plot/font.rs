//! Text measurement and outlines in the built-in font, DejaVu Sans, which covers Latin, Greek and
//! Cyrillic. Sizes and widths are in pixels.

mod truetype;

use tiny_skia::{Path, PathBuilder, Point};

use crate::stats::escape_control_characters;
use truetype::{ContourPoint, FONT, GlyphId};

/// Returns the glyph and the advance width of `character` at font size `size`.
fn measure_character(character: char, size: f64) -> (GlyphId, f64) {
    match FONT.find_glyph(character) {
        Some(glyph) => {
            let width_in_ems = f64::from(FONT.advance_width(glyph)) / f64::from(FONT.units_per_em);
            (glyph, size * width_in_ems)
        }
        // An SVG viewer falls back to another font, in which the glyph is most likely 1 em wide.
        None => (GlyphId::NOTDEF, size),
    }
}

/// Returns the width of `text` at font size `size`.
pub(super) fn measure_width(text: &str, size: f64) -> f64 {
    text.chars()
        .map(|character| measure_character(character, size).1)
        .sum()
}

/// Returns `text` on one line, with its middle replaced by an ellipsis if it is wider than
/// `max_width`. The ends are kept because variable names differ most there.
pub(super) fn elide_middle(text: &str, size: f64, max_width: f64) -> String {
    let text = escape_control_characters(text);
    let widths: Vec<f64> = text
        .chars()
        .map(|character| measure_character(character, size).1)
        .collect();
    if widths.iter().sum::<f64>() <= max_width + 0.5 {
        return text.into_owned();
    }
    // The ellipsis is 1 em wide.
    let mut total_width = size;
    let mut kept_count = 0;
    for (first, last) in widths.iter().zip(widths.iter().rev()) {
        total_width += first + last;
        kept_count += usize::from(total_width <= max_width);
    }
    text.chars()
        .take(kept_count)
        .chain(['…'])
        .chain(text.chars().skip(widths.len() - kept_count))
        .collect()
}

/// Breaks `text` at spaces into lines no wider than `max_width`.
pub(super) fn wrap_text(text: &str, size: f64, max_width: f64) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text
        .split(' ')
        .map(|word| elide_middle(word, size, max_width))
    {
        match lines.last_mut() {
            Some(line) if measure_width(&format!("{line} {word}"), size) <= max_width => {
                line.push(' ');
                line.push_str(&word);
            }
            _ => lines.push(word),
        }
    }
    lines
}

/// Builds the outline of `text`, starting at the origin, with y upwards. `None` if it is blank.
pub(super) fn build_outline(text: &str, size: f64) -> Option<Path> {
    let scale = size as f32 / f32::from(FONT.units_per_em);
    let mut path = PathBuilder::new();
    let mut origin_x = 0.0;
    for character in text.chars() {
        let (glyph, advance_width) = measure_character(character, size);
        for contour in FONT.decode_contours(glyph) {
            append_contour(&mut path, &contour, origin_x, scale);
        }
        origin_x += advance_width as f32;
    }
    path.finish()
}

/// Appends a closed quadratic spline. Two consecutive control points imply an on-curve point
/// midway between them.
fn append_contour(path: &mut PathBuilder, contour: &[ContourPoint], origin_x: f32, scale: f32) {
    let to_pixels = |point: &ContourPoint| Point {
        x: origin_x + scale * f32::from(point.x),
        y: scale * f32::from(point.y),
    };
    // Where the segment of `point` ends, and that of `next` starts.
    let segment_end = |point: &ContourPoint, next: &ContourPoint| {
        let [a, b] = [point, next].map(to_pixels);
        match (point.is_on_curve, next.is_on_curve) {
            (true, _) => a,
            (false, true) => b,
            (false, false) => Point::from_xy(a.x.midpoint(b.x), a.y.midpoint(b.y)),
        }
    };
    let [first, .., last] = contour else { return };
    let start = segment_end(last, first);
    path.move_to(start.x, start.y);
    for (index, point) in contour.iter().enumerate() {
        let end = segment_end(point, contour.get(index + 1).unwrap_or(first));
        if point.is_on_curve {
            path.line_to(end.x, end.y);
        } else {
            let control = to_pixels(point);
            path.quad_to(control.x, control.y, end.x, end.y);
        }
    }
    path.close();
}
