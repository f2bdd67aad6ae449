//! Formatting of floats and lists, shared by messages and text output.

/// Displays a float as the shortest text that parses back to it: `3`, `0.25`, `1e-200`.
pub(crate) struct RoundTripFloat(pub f64);

impl std::fmt::Display for RoundTripFloat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut buffer = ryu::Buffer::new();
        let text = buffer.format(self.0);
        f.write_str(text.strip_suffix(".0").unwrap_or(text))
    }
}

/// Appends `fields` to `out` as comma-separated values, quoted where RFC 4180 requires it.
pub(crate) fn append_csv_fields(out: &mut String, fields: &[impl AsRef<str>]) {
    for (index, field) in fields.iter().enumerate() {
        let field = field.as_ref();
        if index > 0 {
            out.push(',');
        }
        if field.contains([',', '"', '\r', '\n']) {
            out.push('"');
            out.push_str(&field.replace('"', "\"\""));
            out.push('"');
        } else {
            out.push_str(field);
        }
    }
}

/// Formats the header line of a CSV file of draws, whose variables have the given `names`.
pub(crate) fn format_csv_header(names: &[String]) -> String {
    let mut line = String::from(if names.is_empty() {
        "chain,draw"
    } else {
        "chain,draw,"
    });
    append_csv_fields(&mut line, names);
    line.push('\n');
    line
}

/// Formats `items` as "a", "a and b", or "a, b and 7 more" if there are more than `max_count`.
pub(crate) fn format_list(
    mut items: impl ExactSizeIterator<Item = String>,
    max_count: usize,
) -> String {
    format_dyn_list(&mut items, max_count)
}

/// The body is not generic, so that it is compiled once.
fn format_dyn_list(items: &mut dyn ExactSizeIterator<Item = String>, max_count: usize) -> String {
    let count = items.len();
    let mut shown: Vec<String> = items.take(max_count).collect();
    if count > max_count {
        shown.push(format!("{} more", count - max_count));
    }
    match shown.pop() {
        None => "nothing".into(),
        Some(last) if shown.is_empty() => last,
        Some(last) => format!("{} and {last}", shown.join(", ")),
    }
}
