//! The text form of a model.

use std::fmt;

use super::parents::StatementIndices;
use super::{Model, Statement, StatementKind};
use crate::expr::Expr;

/// The maximum length of a constant vector whose values are printed.
const MAX_PRINTED_ELEMENTS: usize = 4;

/// One statement per line: the source text for `model!`, or a summary for a model from the builder.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(source) = self.0.source {
            return f.write_str(source);
        }
        let formatter = StatementFormatter {
            names: self.names().collect(),
            statement_indices: StatementIndices::new(self),
        };
        let lines: Vec<String> = self
            .statements()
            .iter()
            .map(|(name, statement)| formatter.format_statement(name, statement))
            .collect();
        f.write_str(&lines.join("\n"))
    }
}

/// Summarizes statements that have no source text.
struct StatementFormatter<'a> {
    names: Vec<&'a str>,
    statement_indices: StatementIndices,
}

impl StatementFormatter<'_> {
    fn format_statement(&self, name: &str, statement: &Statement) -> String {
        let Some(dist) = statement.dist() else {
            let value = self.format_expr(&statement.inputs()[0]);
            return match statement.kind {
                StatementKind::Potential => format!("potential {name} = {value}"),
                _ => format!("{name} := {value}"),
            };
        };
        let shape = statement.value.shape();
        let plate = if shape.is_scalar() {
            String::new()
        } else {
            shape.to_string()
        };
        let args: Vec<String> = dist
            .named_args()
            .map(|(parameter, arg)| format!("{parameter} = {}", self.format_expr(arg)))
            .collect();
        let suffix = match statement.kind {
            StatementKind::Observed { .. } => " observed",
            StatementKind::Unobserved(_) => " observed(None)",
            _ => "",
        };
        format!(
            "{name}{plate} ~ {}({}){suffix}",
            dist.name(),
            args.join(", ")
        )
    }

    /// Formats `expr` as a statement's name, as `f(parents)`, as its values, or as `data[shape]`.
    fn format_expr(&self, expr: &Expr) -> String {
        if let Some(index) = self.statement_indices.get(expr) {
            return self.names[index].to_owned();
        }
        let parents = self
            .statement_indices
            .find_parents(std::slice::from_ref(expr));
        if !parents.is_empty() {
            let names: Vec<&str> = parents.iter().map(|&index| self.names[index]).collect();
            return format!("f({})", names.join(", "));
        }
        let shape = expr.shape();
        let folded = expr.clone().fold_constants();
        match folded.literal() {
            Some([value]) if shape.is_scalar() => value.to_string(),
            Some(values) if values.len() <= MAX_PRINTED_ELEMENTS && shape.dims().len() == 1 => {
                format!("{values:?}")
            }
            _ => format!("data{shape}"),
        }
    }
}
