//! Rasterizes a scene and encodes it as PNG.

use miniz_oxide::deflate::compress_to_vec_zlib;
use tiny_skia::{FillRule, LineJoin, Paint, PathBuilder, Pixmap, Stroke, StrokeDash, Transform};

use super::font;
use super::shapes::{Anchor, Color, DASH_PATTERN, Mark, Point, Scene, Style, Text};

/// PNG pixels per scene pixel, so that the image stays sharp on a high-density display.
const SCALE: f32 = 1.5;

pub(super) fn render_png(scene: &Scene) -> Vec<u8> {
    let [width, height] =
        [scene.width, scene.height].map(|length| (length as f32 * SCALE).ceil() as u32);
    let mut pixels = Pixmap::new(width, height).expect("a scene has a positive, bounded size");
    pixels.fill(tiny_skia::Color::WHITE);
    for mark in &scene.marks {
        draw_mark(&mut pixels, mark);
    }
    for text in &scene.texts {
        draw_text(&mut pixels, text);
    }
    encode_png(&pixels)
}

/// Encodes an opaque image as 8-bit RGBA, for which premultiplied alpha equals the straight alpha
/// that PNG stores.
fn encode_png(pixels: &Pixmap) -> Vec<u8> {
    const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
    /// Bit depth 8, color type RGBA, deflate, the standard filters and no interlacing.
    const FORMAT: [u8; 5] = [8, 6, 0, 0, 0];
    /// The filter that subtracts the row above, which suits the large flat areas of a plot.
    const UP_FILTER: u8 = 2;
    /// A low level, because compression takes much of the time of rendering a plot.
    const COMPRESSION_LEVEL: u8 = 2;

    let row_len = 4 * pixels.width() as usize;
    let mut filtered = Vec::with_capacity((1 + row_len) * pixels.height() as usize);
    let mut above = &vec![0; row_len][..];
    for row in pixels.data().chunks_exact(row_len) {
        filtered.push(UP_FILTER);
        filtered.extend(row.iter().zip(above).map(|(a, b)| a.wrapping_sub(*b)));
        above = row;
    }
    let size = [pixels.width(), pixels.height()].map(u32::to_be_bytes);
    let mut file = SIGNATURE.to_vec();
    append_chunk(&mut file, b"IHDR", &[size.as_flattened(), &FORMAT].concat());
    append_chunk(
        &mut file,
        b"IDAT",
        &compress_to_vec_zlib(&filtered, COMPRESSION_LEVEL),
    );
    append_chunk(&mut file, b"IEND", &[]);
    file
}

fn append_chunk(file: &mut Vec<u8>, chunk_type: &[u8; 4], data: &[u8]) {
    file.extend((data.len() as u32).to_be_bytes());
    let start = file.len();
    file.extend(chunk_type);
    file.extend(data);
    let checksum = crc32fast::hash(&file[start..]);
    file.extend(checksum.to_be_bytes());
}

fn build_paint(Color([red, green, blue], opacity): Color) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color_rgba8(red, green, blue, (255.0 * opacity).round() as u8);
    paint
}

fn draw_mark(pixels: &mut Pixmap, mark: &Mark) {
    let scaled = |&(x, y): &Point| (SCALE * x as f32, SCALE * y as f32);
    let (width, dash) = match mark.style {
        Style::Dots(radius) => {
            let mut rasterizer = Rasterizer::new(pixels, mark.color, 1.0);
            for center in mark.subpaths.iter().flatten() {
                rasterizer.draw_dot(scaled(center), SCALE * radius as f32);
            }
            return;
        }
        Style::Solid(width) if SCALE * width as f32 <= 1.0 => {
            let mut rasterizer = Rasterizer::new(pixels, mark.color, SCALE * width as f32);
            for [from, to] in mark.subpaths.iter().flat_map(|run| run.array_windows()) {
                rasterizer.draw_hairline(scaled(from), scaled(to));
            }
            return;
        }
        Style::Filled => (None, None),
        Style::Solid(width) => (Some(width as f32), None),
        Style::Dashed(width) => (
            Some(width as f32),
            StrokeDash::new(DASH_PATTERN.into(), 0.0),
        ),
    };
    let mut path = PathBuilder::new();
    for (first, rest) in mark.subpaths.iter().filter_map(|run| run.split_first()) {
        path.move_to(first.0 as f32, first.1 as f32);
        for &(x, y) in rest {
            path.line_to(x as f32, y as f32);
        }
    }
    let Some(path) = path.finish() else { return };
    let paint = build_paint(mark.color);
    let scale = Transform::from_scale(SCALE, SCALE);
    match width.map(|width| Stroke {
        width,
        dash,
        line_join: LineJoin::Bevel,
        ..Stroke::default()
    }) {
        Some(stroke) => pixels.stroke_path(&path, &paint, &stroke, scale, None),
        None => pixels.fill_path(&path, &paint, FillRule::Winding, scale, None),
    }
}

/// Draws dots and hairlines, of which a plot can have tens of thousands. tiny-skia is slow for
/// these, because it starts its whole raster pipeline for every one or two pixels.
struct Rasterizer<'a> {
    pixels: &'a mut [[u8; 4]],
    width: usize,
    color: [u8; 3],
    /// The opacity of a fully covered pixel, from 0 to 256.
    opacity: f32,
}

impl<'a> Rasterizer<'a> {
    fn new(pixels: &'a mut Pixmap, Color(color, opacity): Color, intensity: f32) -> Self {
        let width = pixels.width() as usize;
        Self {
            pixels: pixels.data_mut().as_chunks_mut().0,
            width,
            color,
            opacity: 256.0 * opacity * intensity,
        }
    }

    fn blend_pixel(&mut self, x: usize, y: usize, coverage: f32) {
        let alpha = (coverage * self.opacity) as u16;
        if x < self.width
            && let Some(pixel) = self.pixels.get_mut(y * self.width + x)
        {
            for (old, new) in pixel.iter_mut().zip(self.color) {
                *old = ((u16::from(*old) * (256 - alpha) + u16::from(new) * alpha) >> 8) as u8;
            }
        }
    }

    fn draw_dot(&mut self, (x, y): (f32, f32), radius: f32) {
        let span = |center: f32| (center - radius) as usize..=(center + radius) as usize;
        for row in span(y) {
            for column in span(x) {
                let dx = column as f32 + 0.5 - x;
                let dy = row as f32 + 0.5 - y;
                self.blend_pixel(
                    column,
                    row,
                    (radius + 0.5 - (dx * dx + dy * dy).sqrt()).clamp(0.0, 1.0),
                );
            }
        }
    }

    /// Draws an antialiased line by Wu's algorithm: each step along the major axis divides its
    /// coverage between the two nearest pixels.
    fn draw_hairline(&mut self, from: (f32, f32), to: (f32, f32)) {
        let is_steep = (to.1 - from.1).abs() > (to.0 - from.0).abs();
        let [from, to] = [from, to].map(|(x, y)| if is_steep { (y, x) } else { (x, y) });
        let slope = (to.1 - from.1) / (to.0 - from.0);
        for major in (from.0.min(to.0) + 0.5) as usize..(from.0.max(to.0) + 0.5) as usize {
            let minor = from.1 + slope * (major as f32 + 0.5 - from.0) - 0.5;
            let near = minor as usize;
            let far_coverage = (minor - near as f32).clamp(0.0, 1.0);
            for (minor, coverage) in [(near, 1.0 - far_coverage), (near + 1, far_coverage)] {
                if is_steep {
                    self.blend_pixel(minor, major, coverage)
                } else {
                    self.blend_pixel(major, minor, coverage)
                }
            }
        }
    }
}

fn draw_text(pixels: &mut Pixmap, text: &Text) {
    let Some(outline) = font::build_outline(&text.content, text.size) else {
        return;
    };
    let (anchor_fraction, angle) = match text.anchor {
        Anchor::Start => (0.0, 0.0),
        Anchor::Middle => (0.5, 0.0),
        Anchor::End => (1.0, 0.0),
        Anchor::Vertical => (0.5, -90.0),
    };
    let transform = Transform::from_translate(
        -anchor_fraction * font::measure_width(&text.content, text.size) as f32,
        0.0,
    )
    .post_scale(SCALE, -SCALE)
    .post_rotate(angle)
    .post_translate(
        (SCALE * text.position.0 as f32).round(),
        (SCALE * text.position.1 as f32).round(),
    );
    pixels.fill_path(
        &outline,
        &build_paint(text.color),
        FillRule::Winding,
        transform,
        None,
    );
}
