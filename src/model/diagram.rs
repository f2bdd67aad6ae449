//! A model as a directed graph, drawn as PyMC's `model_to_graphviz` draws it.

use std::io::Write;
use std::process::{Command, Stdio};

use indexmap::IndexMap;

use super::parents::StatementIndices;
use super::{Model, Statement, StatementKind};
use crate::expr::Shape;
use crate::{Error, ErrorKind, Result};

/// The maximum number of DOT lines, about one for each node and edge, that `to_svg` renders. It is
/// a heuristic: Graphviz can take minutes to lay out a larger graph, and the result is unreadable.
const MAX_RENDERED_LINES: usize = 5000;

impl Model {
    /// The model's graph in Graphviz's DOT language.
    ///
    /// Observed variables are shaded, derived quantities are boxed, and plates are clusters
    /// labelled with their sizes.
    pub fn to_dot(&self) -> String {
        let mut nodes_by_plate: IndexMap<String, Vec<String>> = IndexMap::new();
        for (name, statement) in self.statements() {
            nodes_by_plate
                .entry(format_plate_label(statement.value.shape()))
                .or_default()
                .push(format_node(name, statement));
        }
        let mut lines = vec!["digraph {".to_owned()];
        for (plate_index, (label, nodes)) in nodes_by_plate.iter().enumerate() {
            if label.is_empty() {
                lines.extend(nodes.iter().map(|node| format!("    {node}")));
                continue;
            }
            lines.push(format!("    subgraph cluster_{plate_index} {{"));
            lines.push(format!(
                "        label={} labeljust=r labelloc=b style=rounded",
                quote_dot_string(label)
            ));
            lines.extend(nodes.iter().map(|node| format!("        {node}")));
            lines.push("    }".into());
        }
        let statement_indices = StatementIndices::new(self);
        let names = Vec::from_iter(self.names().map(quote_dot_string));
        for (child, statement) in names.iter().zip(self.statements().values()) {
            for parent_index in statement_indices.find_parents(statement.inputs()) {
                lines.push(format!("    {} -> {child}", names[parent_index]));
            }
        }
        lines.join("\n") + "\n}\n"
    }

    /// The model's graph as SVG. It runs Graphviz's `dot`, which must be on the `PATH`.
    ///
    /// # Errors
    ///
    /// Fails if the graph has more than 5,000 nodes and edges, or if `dot` is missing or fails.
    pub fn to_svg(&self) -> Result<String> {
        let dot_source = self.to_dot();
        let line_count = dot_source.lines().count();
        if line_count > MAX_RENDERED_LINES {
            let message = format!(
                "the graph has about {line_count} nodes and edges, over the limit of \
                 {MAX_RENDERED_LINES}; use plates, or lay out `to_dot()` yourself"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        render_svg(&dot_source)
    }
}

/// Pipes `dot_source` through `dot -Tsvg`.
fn render_svg(dot_source: &str) -> Result<String> {
    let graphviz_error =
        |cause: String| Error::new(ErrorKind::Io, format!("Graphviz's `dot` {cause}"));
    let mut child = Command::new("dot")
        .arg("-Tsvg")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| {
            graphviz_error(format!(
                "could not be run ({error}); install Graphviz, or save `to_dot()` instead"
            ))
        })?;
    let stdin = child.stdin.take();
    let output = std::thread::scope(|scope| {
        // Writing on another thread avoids a deadlock when the output pipes are full.
        if let Some(mut stdin) = stdin {
            // A write fails only if `dot` has exited, which its exit status reports.
            scope.spawn(move || stdin.write_all(dot_source.as_bytes()));
        }
        child.wait_with_output()
    })?;
    if !output.status.success() {
        return Err(graphviz_error(format!(
            "failed ({}): {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        )));
    }
    String::from_utf8(output.stdout)
        .map_err(|error| graphviz_error(format!("wrote text that is not UTF-8: {error}")))
}

fn format_node(name: &str, statement: &Statement) -> String {
    let (kind, style) = match &statement.kind {
        StatementKind::Latent(dist) | StatementKind::Unobserved(dist) => {
            (dist.name(), "shape=ellipse")
        }
        StatementKind::Observed { dist, .. } => (dist.name(), "shape=ellipse style=filled"),
        StatementKind::Derived => ("Deterministic".into(), "shape=box"),
        StatementKind::Potential => ("Potential".into(), "shape=octagon style=filled"),
    };
    format!(
        "{} [label={} {style}]",
        quote_dot_string(name),
        quote_dot_string(&format!("{name}\n~\n{kind}"))
    )
}

/// Formats a label such as `county (85) x 2`. It is empty for a scalar.
fn format_plate_label(shape: &Shape) -> String {
    let format_axis = |(axis, size)| match shape.labels(axis).and_then(|labels| labels.axis_name())
    {
        Some(name) => format!("{name} ({size})"),
        None => format!("{size}"),
    };
    shape
        .dims()
        .iter()
        .enumerate()
        .map(format_axis)
        .collect::<Vec<_>>()
        .join(" x ")
}

/// Quotes `text` as a DOT string. `&` and control characters are escaped too, because Graphviz
/// decodes entities in labels, and copies control characters into the SVG.
fn quote_dot_string(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\n' => quoted.push_str("\\n"),
            '&' => quoted.push_str("&amp;"),
            _ if character.is_control() => {
                quoted.push_str(&format!("\\{}", character.escape_unicode()))
            }
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}
