//! A text table with footnotes, formatted as plain text, Markdown, HTML or CSV.

use std::fmt::{self, Write};

use crate::trace::{RoundTripFloat, Warning, append_csv_fields};

/// The column at which plain-text footnotes wrap.
const FOOTNOTE_WIDTH: usize = 100;

/// A table of formatted cells. The first column is left-aligned, and the others are right-aligned.
pub(crate) struct TextTable {
    pub headings: Vec<String>,
    pub lines: Vec<Vec<String>>,
    pub warnings: Vec<Warning>,
    pub notes: Vec<String>,
}

impl TextTable {
    fn footnotes(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let warnings = self
            .warnings
            .iter()
            .map(|warning| ("Warning", warning.message()));
        warnings.chain(self.notes.iter().map(|note| ("Note", note.as_str())))
    }

    pub fn to_markdown(&self) -> String {
        let format_row = |cells: &[String]| {
            format!(
                "| {} |\n",
                cells
                    .iter()
                    .map(|cell| escape_markdown(cell))
                    .collect::<Vec<_>>()
                    .join(" | ")
            )
        };
        let mut text = format_row(&self.headings)
            + "| --- |"
            + &" ---: |".repeat(self.headings.len() - 1)
            + "\n";
        text.extend(self.lines.iter().map(|cells| format_row(cells)));
        text.extend(
            self.footnotes()
                .map(|(kind, footnote)| format!("\n**{kind}:** {}\n", escape_markdown(footnote))),
        );
        text
    }

    pub fn to_html(&self) -> String {
        let format_row = |cells: &[String], tag: &str| {
            let cells: String = cells
                .iter()
                .map(|cell| format!("<{tag}>{}</{tag}>", escape_xml(cell)))
                .collect();
            format!("<tr>{cells}</tr>\n")
        };
        let mut text = format!(
            "<table>\n<thead>{}</thead>\n<tbody>\n",
            format_row(&self.headings, "th")
        );
        text.extend(self.lines.iter().map(|cells| format_row(cells, "td")));
        text.push_str("</tbody>\n</table>\n");
        text.extend(
            self.footnotes()
                .map(|(kind, footnote)| format_footnote_html(kind, footnote)),
        );
        text
    }
}

pub(crate) fn format_footnote_html(kind: &str, footnote: &str) -> String {
    format!(
        "<p class=\"{}\"><strong>{kind}:</strong> {}</p>\n",
        kind.to_lowercase(),
        escape_xml(footnote)
    )
}

impl fmt::Display for TextTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = || std::iter::once(&self.headings).chain(&self.lines);
        let mut widths = vec![0; self.headings.len()];
        for cells in lines() {
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = escape_control_characters(cell).chars().count().max(*width);
            }
        }
        for (row_index, cells) in lines().enumerate() {
            if row_index > 0 {
                f.write_str("\n")?;
            }
            for (column, (cell, &width)) in cells.iter().zip(&widths).enumerate() {
                let cell = escape_control_characters(cell);
                let padding = width - cell.chars().count();
                if column == 0 {
                    write!(f, "{cell}{}", " ".repeat(padding))?;
                } else {
                    write!(f, "{}{cell}", " ".repeat(padding + 2))?;
                }
            }
        }
        for (kind, footnote) in self.footnotes() {
            write!(f, "\n\n{kind}:")?;
            let mut line_length = kind.len() + 1;
            for word in escape_control_characters(footnote).split(' ') {
                let length = word.chars().count() + 1;
                if line_length + length > FOOTNOTE_WIDTH {
                    f.write_str("\n ")?;
                    line_length = 1;
                }
                write!(f, " {word}")?;
                line_length += length;
            }
        }
        Ok(())
    }
}

/// Escapes the control characters in `text`, so that it occupies one line.
pub(crate) fn escape_control_characters(text: &str) -> std::borrow::Cow<'_, str> {
    // XML forbids the noncharacters U+FFFE and U+FFFF.
    let needs_escape = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
    if !text.contains(needs_escape) {
        return text.into();
    }
    text.chars()
        .map(|c| {
            if needs_escape(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

pub(crate) fn escape_xml(text: &str) -> String {
    escape_control_characters(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn escape_markdown(text: &str) -> String {
    let text = escape_control_characters(text);
    let mut escaped = String::new();
    for (offset, c) in text.char_indices() {
        let is_inside_word = || {
            text[..offset].ends_with(char::is_alphanumeric)
                && text[offset + 1..].starts_with(char::is_alphanumeric)
        };
        if "\\`*[]<>|&~$".contains(c) || (c == '_' && !is_inside_word()) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Formats named rows of values as CSV, without rounding. NaN is an empty cell.
pub(crate) fn to_csv<'a, const N: usize>(
    headings: &[String],
    lines: impl Iterator<Item = (&'a str, [f64; N])>,
) -> String {
    let mut text = String::new();
    append_csv_fields(&mut text, headings);
    text.push('\n');
    for (name, values) in lines {
        append_csv_fields(&mut text, &[name]);
        for value in values {
            text.push(',');
            if !value.is_nan() {
                write!(text, "{}", RoundTripFloat(value)).expect("writing to a String cannot fail");
            }
        }
        text.push('\n');
    }
    text
}

/// Prints `content` between the markers that the evcxr notebook kernel displays.
pub(crate) fn show_in_notebook(mime: &str, content: &str) {
    println!("EVCXR_BEGIN_CONTENT {mime}\n{content}\nEVCXR_END_CONTENT");
}

/// Implements `Display`, `to_markdown`, `to_html` and `evcxr_display` for a type with a
/// `text_table` method.
macro_rules! impl_table_formats {
    ($type:ty) => {
        impl $type {
            /// The table and its warnings as Markdown.
            pub fn to_markdown(&self) -> String {
                self.text_table().to_markdown()
            }

            /// The table and its warnings as a fragment of HTML.
            pub fn to_html(&self) -> String {
                self.text_table().to_html()
            }

            /// Shows the table in a notebook. The evcxr kernel calls this itself.
            pub fn evcxr_display(&self) {
                $crate::stats::text_table::show_in_notebook("text/html", &self.to_html());
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&self.text_table(), f)
            }
        }
    };
}
pub(crate) use impl_table_formats;
