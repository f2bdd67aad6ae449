//! Panels in a grid, with a legend above and notes below.

use super::figure::Figure;
use super::font;
use super::panel::{Frame, Panel};
use super::shapes::{Anchor, Color, Mark, Scene, Style};

/// The font size of the legend and the notes, in pixels.
const FONT_SIZE: f64 = 11.0;
/// The horizontal margin of the legend and the notes, in pixels.
const MARGIN: f64 = 12.0;

/// Collects the panels, legend entries and notes of a figure.
#[derive(Default)]
pub(super) struct FigureBuilder {
    /// The panels in row-major order. `None` is an empty cell.
    pub panels: Vec<Option<Panel>>,
    legend: Vec<(String, Style, Color)>,
    notes: Vec<String>,
}

impl FigureBuilder {
    pub fn add_panel(&mut self, panel: Panel) {
        self.panels.push(Some(panel));
    }

    /// Adds a legend entry, unless one has the same `label`.
    pub fn add_legend_entry(&mut self, label: impl Into<String>, style: Style, color: Color) {
        let label = label.into();
        if self.legend.iter().all(|entry| entry.0 != label) {
            self.legend.push((label, style, color));
        }
    }

    /// Adds a note on what the plot omits, unless it is already present.
    pub fn add_note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Lays out panels of equal size in a grid whose column count depends on their number.
    pub fn layout_grid(self, height: f64) -> Figure {
        let (column_count, width) = match self.panels.len() {
            0 | 1 => return self.layout_columns(&[440.0], 1.3 * height),
            2 | 4 => (2, 370.0),
            3..=9 => (3, 270.0),
            _ => (4, 220.0),
        };
        self.layout_columns(&vec![width; column_count], height)
    }

    /// Lays out the panels in columns of `widths` and rows of `height`. These are the sizes of the
    /// axes, which align regardless of the text around them.
    pub fn layout_columns(self, widths: &[f64], height: f64) -> Figure {
        let column_count = widths.len();
        let row_count = self.panels.len().div_ceil(column_count);
        let mut column_margins = vec![Margins::default(); column_count];
        let mut row_margins = vec![Margins::default(); row_count];
        for (index, panel) in self.panels.iter().enumerate() {
            if let Some(panel) = panel {
                let margins = panel.compute_margins(height);
                column_margins[index % column_count].expand(margins.left, margins.right);
                row_margins[index / column_count].expand(margins.top, margins.bottom);
            }
        }
        let lefts = compute_cell_offsets(0.0, &column_margins, widths);
        let mut scene = Scene {
            width: lefts[column_count],
            ..Scene::default()
        };
        let legend_height = draw_legend(&mut scene, &self.legend);
        let tops = compute_cell_offsets(legend_height, &row_margins, &vec![height; row_count]);
        for (index, panel) in self.panels.into_iter().enumerate() {
            let Some(panel) = panel else { continue };
            let column = index % column_count;
            let row = index / column_count;
            let left = lefts[column] + column_margins[column].before;
            let top = tops[row] + row_margins[row].before;
            let frame = Frame {
                left,
                top,
                right: left + widths[column],
                bottom: top + height,
            };
            panel.draw(&mut scene, frame, lefts[column]);
        }
        scene.height = tops[row_count] + 4.0;
        draw_notes(&mut scene, &self.notes);
        Figure {
            scene,
            notes: self.notes,
        }
    }
}

/// The space on each side of the axes in one row or column of the grid.
#[derive(Clone, Copy, Default)]
struct Margins {
    before: f64,
    after: f64,
}

impl Margins {
    fn expand(&mut self, before: f64, after: f64) {
        self.before = self.before.max(before);
        self.after = self.after.max(after);
    }
}

/// Returns the offset of each grid cell from `origin` along one direction, followed by the end of
/// the last cell.
fn compute_cell_offsets(origin: f64, margins: &[Margins], sizes: &[f64]) -> Vec<f64> {
    let mut offsets = vec![origin];
    for (index, (margin, size)) in margins.iter().zip(sizes).enumerate() {
        offsets.push(offsets[index] + margin.before + size + margin.after);
    }
    offsets
}

/// Draws `notes` at the bottom of `scene`, and increases its height to fit them.
fn draw_notes(scene: &mut Scene, notes: &[String]) {
    let max_width = scene.width - 2.0 * MARGIN;
    for note in notes {
        for line in font::wrap_text(note, FONT_SIZE, max_width) {
            let position = (MARGIN, scene.height + 8.0);
            scene.add_text(position, line, FONT_SIZE, Anchor::Start, Color::GRAY);
            scene.height += 15.0;
        }
    }
}

/// Draws `legend` at the top of `scene`, and returns its height.
fn draw_legend(scene: &mut Scene, legend: &[(String, Style, Color)]) -> f64 {
    let mut x = MARGIN;
    let mut y = 14.0;
    for (label, style, color) in legend {
        let label = font::elide_middle(label, FONT_SIZE, scene.width - 4.0 * MARGIN - 24.0);
        let width = 24.0 + font::measure_width(&label, FONT_SIZE);
        if x + width > scene.width - MARGIN {
            x = MARGIN;
            y += 17.0;
        }
        scene.marks.push(match style {
            Style::Filled => Mark::boxes([((x, y - 5.0), (x + 18.0, y + 5.0))], *color),
            Style::Dots(_) => Mark::new([(x + 12.0, y)], *style, *color),
            Style::Solid(_) | Style::Dashed(_) => {
                Mark::new([(x, y), (x + 18.0, y)], *style, *color)
            }
        });
        scene.add_text(
            (x + 24.0, y + 4.0),
            label,
            FONT_SIZE,
            Anchor::Start,
            Color::FOREGROUND,
        );
        x += width + 16.0;
    }
    if legend.is_empty() { 2.0 } else { y + 10.0 }
}
