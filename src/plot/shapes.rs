//! The drawing primitives of a scene, in pixels from the top left corner.

pub(super) type Point = (f64, f64);

/// Red, green and blue components, and an opacity in `0..=1`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Color(pub [u8; 3], pub f32);

impl Color {
    /// For text and other foreground marks.
    pub const FOREGROUND: Self = Self([34, 34, 34], 1.0);
    pub const GRAY: Self = Self([110, 110, 110], 1.0);
    pub const WHITE: Self = Self([255, 255, 255], 1.0);
    /// For divergences and reference values.
    pub const HIGHLIGHT: Self = Self::SERIES[3];
    pub const PRIMARY: Self = Self::SERIES[0];
    /// The Okabe-Ito palette, which is safe for color blindness, with the low-contrast yellow last.
    pub const SERIES: [Self; 8] = [
        Self([0, 114, 178], 1.0),
        Self([230, 159, 0], 1.0),
        Self([0, 158, 115], 1.0),
        Self([213, 94, 0], 1.0),
        Self([204, 121, 167], 1.0),
        Self([86, 180, 233], 1.0),
        Self([0, 0, 0], 1.0),
        Self([240, 228, 66], 1.0),
    ];

    pub fn with_opacity(self, opacity: f32) -> Self {
        Self(self.0, opacity)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Style {
    /// Solid lines of this width.
    Solid(f64),
    /// Dashed lines of this width.
    Dashed(f64),
    /// Filled polygons.
    Filled,
    /// A dot of this radius at each point.
    Dots(f64),
}

/// The lengths of a dash and of a gap.
pub(super) const DASH_PATTERN: [f32; 2] = [5.0, 3.0];

/// A path: several sequences of points in one style and color.
#[derive(Clone, Debug)]
pub(super) struct Mark {
    pub subpaths: Vec<Vec<Point>>,
    pub style: Style,
    pub color: Color,
}

impl Mark {
    pub fn new(points: impl IntoIterator<Item = Point>, style: Style, color: Color) -> Self {
        Self {
            subpaths: vec![points.into_iter().collect()],
            style,
            color,
        }
    }

    /// Rectangles, each from two opposite corners.
    pub fn boxes(corners: impl IntoIterator<Item = (Point, Point)>, color: Color) -> Self {
        let runs = corners
            .into_iter()
            .map(|(a, b)| vec![a, (a.0, b.1), b, (b.0, a.1)])
            .collect();
        Self {
            subpaths: runs,
            style: Style::Filled,
            color,
        }
    }

    pub fn segments(
        endpoints: impl IntoIterator<Item = (Point, Point)>,
        style: Style,
        color: Color,
    ) -> Self {
        Self {
            subpaths: endpoints.into_iter().map(|(a, b)| vec![a, b]).collect(),
            style,
            color,
        }
    }
}

/// The point of a text that is placed at its position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Anchor {
    Start,
    Middle,
    End,
    /// The middle, with the text rotated to read upwards.
    Vertical,
}

/// One line of text. Its position is on the baseline.
#[derive(Clone, Debug)]
pub(super) struct Text {
    pub position: Point,
    pub content: String,
    pub size: f64,
    pub anchor: Anchor,
    pub color: Color,
}

/// Marks in drawing order, and the texts that are drawn over them.
#[derive(Clone, Debug, Default)]
pub(super) struct Scene {
    pub width: f64,
    pub height: f64,
    pub marks: Vec<Mark>,
    pub texts: Vec<Text>,
}

impl Scene {
    pub fn add_text(
        &mut self,
        position: Point,
        content: impl Into<String>,
        size: f64,
        anchor: Anchor,
        color: Color,
    ) {
        self.texts.push(Text {
            position,
            content: content.into(),
            size,
            anchor,
            color,
        });
    }
}
