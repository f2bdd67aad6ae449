//! One set of axes and its marks, in data coordinates.

use super::axis::{Axis, TICK_FONT_SIZE, Ticks, pad_range};
use super::font;
use super::shapes::{Anchor, Color, Mark, Point, Scene, Style};

const TITLE_FONT_SIZE: f64 = 13.0;
const LABEL_FONT_SIZE: f64 = 12.0;
/// The space in pixels to the right of the axes, into which the last tick label may extend.
const RIGHT_MARGIN: f64 = 16.0;

#[derive(Clone, Default)]
pub(super) struct Panel {
    pub title: String,
    /// Lines of small text under the title.
    pub captions: Vec<(String, Color)>,
    pub x: Axis,
    pub y: Axis,
    pub marks: Vec<Mark>,
    /// Marks whose y is a fraction of the panel's height, such as rugs and reference lines.
    pub overlays: Vec<Mark>,
}

/// Four distances in pixels: the edges of a rectangle in the scene, or the margins around one.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Frame {
    fn width(self) -> f64 {
        self.right - self.left
    }

    fn height(self) -> f64 {
        self.bottom - self.top
    }
}

/// The mapping from data coordinates to the pixels of a frame.
#[derive(Clone, Copy)]
struct Viewport {
    frame: Frame,
    x_range: (f64, f64),
    y_range: (f64, f64),
}

impl Viewport {
    fn project_x(self, x: f64) -> f64 {
        self.frame.left + self.frame.width() * normalize(x, self.x_range)
    }

    fn project_y(self, y: f64) -> f64 {
        self.frame.bottom - self.frame.height() * normalize(y, self.y_range)
    }

    fn contains(self, (x, y): Point) -> bool {
        (self.x_range.0..=self.x_range.1).contains(&x)
            && (self.y_range.0..=self.y_range.1).contains(&y)
    }

    /// Converts `mark` to pixels. Dots outside the ranges are dropped, and other points are
    /// clamped.
    fn project(self, mut mark: Mark) -> Mark {
        let is_scatter = matches!(mark.style, Style::Dots(_));
        for subpath in &mut mark.subpaths {
            if is_scatter {
                subpath.retain(|&point| self.contains(point));
            }
            for point in subpath.iter_mut() {
                *point = (self.project_x(point.0), self.project_y(point.1));
            }
            subpath.retain(|point| point.0.is_finite() && point.1.is_finite());
        }
        mark
    }
}

/// The position of `value` in `low..=high` as a fraction, clamped to `0..=1`.
fn normalize(value: f64, (low, high): (f64, f64)) -> f64 {
    ((value - low) / (high - low)).clamp(0.0, 1.0)
}

impl Panel {
    pub fn with_title(title: impl Into<String>) -> Self {
        Self {
            title: title.into(),
            ..Self::default()
        }
    }

    /// A panel for densities or bars, with a hidden y axis.
    pub fn for_densities(title: impl Into<String>) -> Self {
        Self {
            y: Axis {
                ticks: Ticks::Hidden,
                ..Axis::default()
            },
            ..Self::with_title(title)
        }
    }

    /// Sets the y range from zero to just above the marks.
    pub fn with_zero_baseline(mut self) -> Self {
        let top = self.extent(|point| point.1, &[]).1;
        self.y.range = Some((0.0, if top > 0.0 { 1.06 * top } else { 1.0 }));
        self
    }

    /// Adds a rug: short ticks along the bottom, at `positions`.
    pub fn add_rug(&mut self, positions: impl Iterator<Item = f64>, color: Color) {
        self.overlays.push(Mark::segments(
            positions.map(|x| ((x, 0.0), (x, 0.06))),
            Style::Solid(1.0),
            color,
        ));
    }

    /// The range of the finite values of `coordinate` over the marks and `others`.
    fn extent(&self, coordinate: fn(&Point) -> f64, others: &[Mark]) -> (f64, f64) {
        let values = self
            .marks
            .iter()
            .chain(others)
            .flat_map(|mark| mark.subpaths.iter().flatten())
            .map(coordinate);
        let widen = |(low, high): (f64, f64), value: f64| (low.min(value), high.max(value));
        values
            .filter(|value| value.is_finite())
            .fold((f64::INFINITY, f64::NEG_INFINITY), widen)
    }

    fn y_range(&self) -> (f64, f64) {
        self.y
            .range
            .unwrap_or_else(|| pad_range(self.extent(|point| point.1, &[])))
    }

    /// Computes the space that the text needs on each side of axes of this `height`.
    pub fn compute_margins(&self, height: f64) -> Frame {
        let ticks = self.y.compute_ticks(self.y_range(), height, false);
        let max_tick_width = ticks
            .iter()
            .map(|(_, label)| font::measure_width(label, TICK_FONT_SIZE) + 7.0)
            .fold(0.0, f64::max);
        let space_for = |text: &str, height: f64| if text.is_empty() { 0.0 } else { height };
        Frame {
            left: 12.0 + max_tick_width + space_for(&self.y.label, 19.0),
            top: 8.0 + space_for(&self.title, 18.0) + 15.0 * self.captions.len() as f64,
            right: RIGHT_MARGIN,
            bottom: 24.0 + space_for(&self.x.label, 18.0),
        }
    }

    /// Draws the panel with its axes in `frame`. `cell_left` is the left edge of its grid cell.
    pub fn draw(mut self, scene: &mut Scene, frame: Frame, cell_left: f64) {
        let x_range = self
            .x
            .range
            .unwrap_or_else(|| pad_range(self.extent(|point| point.0, &self.overlays)));
        let viewport = Viewport {
            frame,
            x_range,
            y_range: self.y_range(),
        };
        for mark in std::mem::take(&mut self.marks) {
            scene.marks.push(viewport.project(mark));
        }
        let overlay_viewport = Viewport {
            y_range: (0.0, 1.0),
            ..viewport
        };
        for mark in std::mem::take(&mut self.overlays) {
            scene.marks.push(overlay_viewport.project(mark));
        }
        self.draw_axes(scene, viewport, cell_left);
        self.draw_labels(scene, frame, cell_left);
    }

    /// Draws the axis lines, the ticks and the tick labels.
    fn draw_axes(&self, scene: &mut Scene, viewport: Viewport, cell_left: f64) {
        let Viewport {
            frame,
            x_range,
            y_range,
        } = viewport;
        let mut lines = vec![((frame.left, frame.bottom), (frame.right, frame.bottom))];
        for (value, label) in self.x.compute_ticks(x_range, frame.width(), true) {
            let x = viewport.project_x(value);
            let half_width = font::measure_width(&label, TICK_FONT_SIZE) / 2.0;
            lines.push(((x, frame.bottom), (x, frame.bottom + 4.0)));
            if x - half_width >= cell_left && x + half_width <= frame.right + RIGHT_MARGIN {
                let position = (x, frame.bottom + 16.0);
                scene.add_text(
                    position,
                    label,
                    TICK_FONT_SIZE,
                    Anchor::Middle,
                    Color::FOREGROUND,
                );
            }
        }
        if !matches!(self.y.ticks, Ticks::Hidden) {
            lines.push(((frame.left, frame.top), (frame.left, frame.bottom)));
        }
        for (value, label) in self.y.compute_ticks(y_range, frame.height(), false) {
            let y = viewport.project_y(value);
            lines.push(((frame.left - 4.0, y), (frame.left, y)));
            let position = (frame.left - 7.0, y + 4.0);
            scene.add_text(
                position,
                label,
                TICK_FONT_SIZE,
                Anchor::End,
                Color::FOREGROUND,
            );
        }
        scene
            .marks
            .push(Mark::segments(lines, Style::Solid(0.8), Color::GRAY));
    }

    /// Draws the captions, the title and the axis labels.
    fn draw_labels(&self, scene: &mut Scene, frame: Frame, cell_left: f64) {
        let mut add_label =
            |position: Point, text: &str, size: f64, anchor: Anchor, color: Color| {
                let axis_length = if anchor == Anchor::Vertical {
                    frame.height()
                } else {
                    frame.width()
                };
                if !text.is_empty() {
                    let text = font::elide_middle(text, size, axis_length + 20.0);
                    scene.add_text(position, text, size, anchor, color);
                }
            };
        let middle = frame.left + frame.width() / 2.0;
        let mut baseline = frame.top - 7.0;
        for (caption, color) in self.captions.iter().rev() {
            add_label(
                (middle, baseline),
                caption,
                TICK_FONT_SIZE,
                Anchor::Middle,
                *color,
            );
            baseline -= 15.0;
        }
        add_label(
            (middle, baseline),
            &self.title,
            TITLE_FONT_SIZE,
            Anchor::Middle,
            Color::FOREGROUND,
        );
        add_label(
            (middle, frame.bottom + 33.0),
            &self.x.label,
            LABEL_FONT_SIZE,
            Anchor::Middle,
            Color::FOREGROUND,
        );
        add_label(
            (cell_left + 21.0, frame.top + frame.height() / 2.0),
            &self.y.label,
            LABEL_FONT_SIZE,
            Anchor::Vertical,
            Color::FOREGROUND,
        );
    }
}
