//! Renders a scene as SVG.

use std::fmt::{self, Display, Formatter};

use super::shapes::{Anchor, Color, DASH_PATTERN, Mark, Scene, Style, Text};
use crate::stats::escape_xml;

pub(super) struct Svg<'a>(pub &'a Scene);

impl Display for Svg<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let width = self.0.width.ceil();
        let height = self.0.height.ceil();
        writeln!(
            f,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
             viewBox=\"0 0 {width} {height}\" font-family=\"DejaVu Sans, Verdana, sans-serif\" \
             stroke-linejoin=\"round\" fill=\"none\">\n\
             <rect width=\"{width}\" height=\"{height}\" fill=\"#fff\"/>"
        )?;
        for mark in &self.0.marks {
            write_mark(f, mark)?;
        }
        for text in &self.0.texts {
            write_text(f, text)?;
        }
        writeln!(f, "</svg>")
    }
}

/// Displays a color as the attributes of a `fill` or a `stroke`.
struct Paint(&'static str, Color);

impl Display for Paint {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(attribute, Color([red, green, blue], opacity)) = self;
        write!(f, "{attribute}=\"#{red:02x}{green:02x}{blue:02x}\"")?;
        if *opacity < 1.0 {
            write!(f, " {attribute}-opacity=\"{opacity}\"")
        } else {
            Ok(())
        }
    }
}

fn write_mark(f: &mut Formatter<'_>, mark: &Mark) -> fmt::Result {
    let stroke = Paint("stroke", mark.color);
    let [dash, gap] = DASH_PATTERN;
    // Relative coordinates in integer tenths of a pixel keep the file small.
    f.write_str("<path transform=\"scale(.1)\" ")?;
    match mark.style {
        Style::Filled => write!(f, "{}", Paint("fill", mark.color)),
        Style::Solid(width) => write!(f, "{stroke} stroke-width=\"{:.0}\"", 10.0 * width),
        Style::Dashed(width) => {
            write!(
                f,
                "{stroke} stroke-width=\"{:.0}\" stroke-dasharray=\"{dash}0 {gap}0\"",
                10.0 * width
            )
        }
        Style::Dots(radius) => write!(
            f,
            "{stroke} stroke-width=\"{:.0}\" stroke-linecap=\"round\"",
            20.0 * radius
        ),
    }?;
    f.write_str(" d=\"")?;
    for subpath in &mark.subpaths {
        let mut previous = None;
        for &(x, y) in subpath {
            let x = (10.0 * x).round() as i64;
            let y = (10.0 * y).round() as i64;
            match (mark.style, previous.replace((x, y))) {
                (Style::Dots(_), _) => write!(f, "M{x} {y}h0"),
                (_, None) => write!(f, "M{x} {y}"),
                (_, Some((previous_x, previous_y))) => {
                    write!(f, "l{} {}", x - previous_x, y - previous_y)
                }
            }?;
        }
    }
    f.write_str("\"/>\n")
}

fn write_text(f: &mut Formatter<'_>, text: &Text) -> fmt::Result {
    let (x, y) = text.position;
    let size = text.size;
    write!(
        f,
        "<text x=\"{x:.1}\" y=\"{y:.1}\" font-size=\"{size}\" {}",
        Paint("fill", text.color)
    )?;
    match text.anchor {
        Anchor::Start => Ok(()),
        Anchor::Middle => f.write_str(" text-anchor=\"middle\""),
        Anchor::End => f.write_str(" text-anchor=\"end\""),
        Anchor::Vertical => write!(
            f,
            " text-anchor=\"middle\" transform=\"rotate(-90 {x:.1} {y:.1})\""
        ),
    }?;
    writeln!(f, ">{}</text>", escape_xml(&text.content))
}
