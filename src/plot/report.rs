//! The report of a fit, as one HTML file.

use std::path::Path;

use indexmap::IndexSet;

use super::figure::{Figure, write_file};
use crate::math::sort::SortIndirect;
use crate::stats::{
    TextTable, escape_xml, format_footnote_html, format_significant, show_in_notebook,
};
use crate::trace::{Group, RoundTripFloat, Row, Trace, VariableKind, statistic_names};
use crate::{Model, Result};

// These limits bound the size of the page.

/// The maximum number of summary rows, and of model statements.
const MAX_ROW_COUNT: usize = 300;
const MAX_PREDICTIVE_CHECKS: usize = 4;
const MAX_PAIRS_ELEMENTS: usize = 4;

/// The warnings, summary, main plots and settings of a fit, as one self-contained HTML file.
#[derive(Clone, Debug)]
#[must_use = "a report does nothing until it is saved or shown"]
pub struct Report {
    trace: Trace,
    title: String,
    model: String,
    extra_sections: String,
}

impl Trace {
    /// Starts a report of this fit: `trace.report().model(&model).save("fit.html")?`.
    pub fn report(&self) -> Report {
        Report {
            trace: self.clone(),
            title: "Model fit".into(),
            model: String::new(),
            extra_sections: String::new(),
        }
    }
}

fn render_section(heading: &str, body: &str) -> String {
    format!("<h2>{}</h2>\n{body}\n", escape_xml(heading))
}

/// Renders a section with `figure`, or with the error that prevented it.
fn render_plot(heading: &str, figure: Result<Figure>) -> String {
    let body = match figure {
        Ok(figure) => figure.to_svg(),
        Err(error) => format_footnote_html("Note", &error.to_string()),
    };
    render_section(heading, &body)
}

impl Report {
    /// The title of the page.
    pub fn title(mut self, title: impl Into<String>) -> Self {
        self.title = title.into();
        self
    }

    /// Adds the model's statements, and its graph if Graphviz is installed.
    pub fn model(mut self, model: &Model) -> Self {
        let statements = model.to_string();
        let mut lines = Vec::from_iter(statements.lines().take(MAX_ROW_COUNT).map(escape_xml));
        let omitted_count = statements.lines().count() - lines.len();
        if omitted_count > 0 {
            lines.push(format!("and {omitted_count} more lines"));
        }
        let graph = match model.to_svg() {
            // The XML prolog before the root element is not valid inside HTML.
            Ok(file) => file[file.find("<svg").unwrap_or(0)..].to_owned(),
            Err(error) => {
                format_footnote_html("Note", &format!("The graph is not drawn: {error}."))
            }
        };
        self.model = render_section(
            "Model",
            &format!("<pre>{}</pre>\n{graph}", lines.join("\n")),
        );
        self
    }

    /// Adds a figure after the standard ones.
    pub fn figure(mut self, heading: &str, figure: &Figure) -> Self {
        self.extra_sections += &render_section(heading, &figure.to_svg());
        self
    }

    /// Renders the page.
    pub fn to_html(&self) -> String {
        let title = escape_xml(&self.title);
        let style = include_str!("report.css");
        let body = [
            self.render_warnings(),
            self.render_summary(),
            self.model.clone(),
            self.render_plots(),
            self.extra_sections.clone(),
            self.render_settings(),
        ];
        format!(
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title}</title>\n<style>\n{style}</style>\n</head>\n\
             <body>\n<h1>{title}</h1>\n{}</body>\n</html>\n",
            body.concat()
        )
    }

    /// Writes the page to `path`.
    ///
    /// # Errors
    ///
    /// Returns an error if writing fails.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path.as_ref(), self.to_html().as_bytes())
    }

    /// Shows the report in a notebook, in an iframe that isolates its CSS. The evcxr kernel
    /// calls this itself.
    pub fn evcxr_display(&self) {
        let page = self.to_html().replace('&', "&amp;").replace('"', "&quot;");
        show_in_notebook(
            "text/html",
            &format!("<iframe width=\"100%\" height=\"800\" srcdoc=\"{page}\"></iframe>"),
        );
    }

    fn render_warnings(&self) -> String {
        match self.trace.warnings() {
            [] => "<p class=\"clean\">The diagnostics give no warning.</p>\n".into(),
            warnings => warnings
                .iter()
                .map(|warning| format_footnote_html("Warning", warning.message()))
                .collect(),
        }
    }

    /// The indices of the summary's rows, in descending order of R-hat.
    fn rank_rows_by_r_hat(&self) -> Vec<usize> {
        let rows = &self.trace.diagnostics().rows;
        let sort_key = |row: &Row| if row.r_hat.is_nan() { 0.0 } else { row.r_hat };
        let mut order = Vec::from_iter(0..rows.len());
        order.sort_indirect_by(|&a, &b| sort_key(&rows[b]).total_cmp(&sort_key(&rows[a])));
        order
    }

    fn render_summary(&self) -> String {
        let mut table = TextTable {
            warnings: Vec::new(),
            ..self.trace.summary().text_table()
        };
        if table.lines.len() > MAX_ROW_COUNT {
            // Scalars are usually the parameters of interest, so they are kept regardless of R-hat.
            let mut kept = self.rank_rows_by_r_hat();
            kept.sort_indirect_by_key(|&row| self.trace.table().column_variable(row).size() > 1);
            kept.truncate(MAX_ROW_COUNT);
            kept.sort_unstable();
            table.notes.push(format!(
                "Showing {MAX_ROW_COUNT} of {} rows: scalars, and those with the highest R-hat.",
                table.lines.len()
            ));
            table.lines = kept
                .into_iter()
                .map(|row| std::mem::take(&mut table.lines[row]))
                .collect();
        }
        render_section(
            "Summary",
            &format!("<div class=\"table\">{}</div>", table.to_html()),
        )
    }

    fn render_plots(&self) -> String {
        let plots = self.trace.plot();
        let mut html = if self.trace.main_group == Group::Posterior {
            render_plot("Posterior", plots.posterior()) + &self.render_convergence_plots()
        } else {
            render_plot("Distributions", plots.posterior())
        };
        let predicted_names: IndexSet<&String> = self
            .trace
            .groups
            .values()
            .flat_map(|table| table.variables())
            .filter(|variable| variable.kind == VariableKind::Predicted)
            .map(|variable| &variable.name)
            .collect();
        for name in predicted_names.into_iter().take(MAX_PREDICTIVE_CHECKS) {
            html += &render_plot(
                &format!("Predictive check of {name}"),
                plots.predictive_check(name),
            );
        }
        html
    }

    fn render_convergence_plots(&self) -> String {
        let trace = &self.trace;
        // If there are warnings, the elements with the highest R-hat are the likeliest to show
        // their cause.
        let mut plots = trace.plot();
        if !trace.warnings().is_empty() {
            let columns = self.rank_rows_by_r_hat().into_iter();
            plots = plots.variables(columns.map(|column| trace.table().column_name(column)));
        }
        let mut html = render_plot("Trace", plots.trace());
        html += &render_plot("Ranks", plots.rank());
        html += &render_plot("Autocorrelation", plots.autocorrelation());
        if trace.table().column_count() > 1 {
            // The variables that warnings name come first.
            let names: IndexSet<&String> = trace
                .warnings()
                .iter()
                .flat_map(|warning| warning.variables())
                .chain(trace.variables().iter().map(|variable| &variable.name))
                .filter(|name| trace.table().find_columns(name).is_ok())
                .collect();
            let pairs = trace
                .plot()
                .variables(names)
                .limit(MAX_PAIRS_ELEMENTS)
                .pairs();
            html += &render_plot("Pairs", pairs);
        }
        if trace.statistic(statistic_names::ENERGY).is_ok() {
            html += &render_plot("Energy", trace.plot().energy());
        }
        html
    }

    fn render_settings(&self) -> String {
        let info = self.trace.info();
        let (chain_count, draw_count) = self.trace.shape();
        let mut lines = vec![
            ("chains".to_owned(), chain_count.to_string()),
            ("draws in each".into(), draw_count.to_string()),
        ];
        if let Some(seed) = info.seed {
            lines.insert(0, ("kernel".into(), info.kernel.clone()));
            lines.push(("warm-up".into(), info.warmup.to_string()));
            lines.push(("seed".into(), seed.to_string()));
            lines.push(("seconds".into(), format_significant(info.seconds, 2)));
        }
        lines.extend(info.settings.iter().cloned());
        lines.extend(
            info.figures
                .iter()
                .map(|(name, &value)| (name.clone(), RoundTripFloat(value).to_string())),
        );
        lines.push(("priory".into(), env!("CARGO_PKG_VERSION").into()));
        let lines = lines
            .into_iter()
            .map(|(name, value)| vec![name, value])
            .collect();
        let table = TextTable {
            headings: vec!["setting".into(), "value".into()],
            lines,
            warnings: Vec::new(),
            notes: Vec::new(),
        };
        render_section(
            "Settings",
            &format!("<div class=\"settings\">{}</div>", table.to_html()),
        )
    }
}
