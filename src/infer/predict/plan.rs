//! Decides, for each statement, what a simulation draws, reads from a trace, and stores.

use rustc_hash::{FxHashMap, FxHashSet};

use super::matching::{ColumnIndex, check_fingerprint};
use crate::dist::Dist;
use crate::expr::{Expr, NodeKey};
use crate::infer::trace_variables;
use crate::lower::StatementPlan;
use crate::model::{Model, Statement, StatementKind};
use crate::trace::{
    Group, Observed, Trace, Variable, VariableKind, Warning, WarningKind, format_list,
};
use crate::transform::Support;
use crate::{Error, ErrorKind, Result};

// The number of items that a message lists before it abbreviates.
const MAX_LISTED_LABELS: usize = 5;
const MAX_LISTED_LATENTS: usize = 8;

#[derive(Default)]
pub(super) struct PredictionPlan {
    /// One for each statement.
    pub steps: Vec<StatementPlan>,
    /// The stored variables, in order.
    pub variables: Vec<Variable>,
    pub observed: Vec<Observed>,
    pub warnings: Vec<Warning>,
    pub notes: Vec<String>,
}

/// Where a value comes from. An expression has the greatest source among its inputs.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum ValueSource {
    /// It is constant, or determined by the trace.
    #[default]
    Trace,
    /// Some of it is drawn, since the trace lacks it.
    Simulated,
    /// It is named in `resample`, or depends on a variable that is. So it is drawn in full.
    Resampled,
}

struct Planner<'a> {
    group: Group,
    columns: Option<ColumnIndex<'a>>,
    resampled_names: FxHashSet<&'a str>,
    /// The observed variables whose data are those that were fitted.
    fitted_data_names: FxHashSet<String>,
    sources: FxHashMap<NodeKey, ValueSource>,
    /// The latents that are needed from the trace, but are not in it.
    missing_latents: Vec<String>,
    has_matched_latent: bool,
    plan: PredictionPlan,
}

impl PredictionPlan {
    pub(super) fn new(
        model: &Model,
        group: Group,
        trace: Option<&Trace>,
        resampled_names: &[String],
    ) -> Result<Self> {
        for name in resampled_names {
            if model
                .statements()
                .get(name)
                .and_then(Statement::dist)
                .is_none()
            {
                let message =
                    "it cannot be resampled, as the model has no random variable of this name";
                return Err(Error::new(ErrorKind::Name, message).in_variable(name));
            }
        }
        if let (Group::PosteriorPredictive, Some(trace)) = (group, trace) {
            check_fingerprint(model, trace)?;
            ColumnIndex::new(trace.table()).match_latents(model)?;
        }
        let observed = trace_variables::collect_observed_data(model)?;
        let mut planner = Planner {
            group,
            columns: trace.map(|trace| ColumnIndex::new(trace.table())),
            resampled_names: resampled_names.iter().map(String::as_str).collect(),
            fitted_data_names: find_fitted_data(&observed, group, trace),
            sources: FxHashMap::default(),
            missing_latents: Vec::new(),
            has_matched_latent: false,
            plan: Self {
                observed,
                ..Self::default()
            },
        };
        for (name, statement) in model.statements() {
            planner
                .add_statement(name, statement)
                .map_err(|error| error.in_variable(name).with_location(statement.location))?;
        }
        planner.into_plan()
    }
}

/// The names of those of `observed` that `trace` was fitted to.
fn find_fitted_data(
    observed: &[Observed],
    group: Group,
    trace: Option<&Trace>,
) -> FxHashSet<String> {
    let trace_data: FxHashMap<&str, &Observed> = trace
        .iter()
        .flat_map(|trace| trace.observed())
        .map(|data| (&*data.variable.name, data))
        .collect();
    // Missing values are NaN, so the bits are compared.
    let is_identical = |a: &Observed, b: &Observed| {
        let to_bits = |value: &f64| value.to_bits();
        a.values
            .iter()
            .map(to_bits)
            .eq(b.values.iter().map(to_bits))
    };
    observed
        .iter()
        .filter(|data| {
            group == Group::PosteriorPredictive
                || trace_data
                    .get(&*data.variable.name)
                    .is_some_and(|fitted| is_identical(fitted, data))
        })
        .map(|data| data.variable.name.clone())
        .collect()
}

impl Planner<'_> {
    fn add_statement(&mut self, name: &str, statement: &Statement) -> Result<()> {
        let input_source = self.propagate_sources(statement.inputs());
        let is_resampled =
            input_source == ValueSource::Resampled || self.resampled_names.contains(name);
        let is_determined_by_trace = input_source == ValueSource::Trace;
        let (step, kind) = match &statement.kind {
            StatementKind::Potential => {
                if self.group == Group::Prior || !is_determined_by_trace {
                    let message = format!(
                        "The potential `{name}` has no effect on simulated draws, which ignore it."
                    );
                    self.add_warning(name, message);
                }
                (StatementPlan::default(), VariableKind::Derived)
            }
            StatementKind::Derived => {
                let stored = self.group != Group::PosteriorPredictive || !is_determined_by_trace;
                (
                    StatementPlan {
                        is_stored: stored,
                        ..StatementPlan::default()
                    },
                    VariableKind::Derived,
                )
            }
            StatementKind::Observed { .. } | StatementKind::Unobserved(_) => {
                let mut step = build_draw_step();
                if !is_resampled {
                    step.supplied_elements = self.match_sampled_data(name, statement)?;
                }
                (step, VariableKind::Predicted)
            }
            StatementKind::Latent(_) if is_resampled => (build_draw_step(), VariableKind::Latent),
            StatementKind::Latent(dist) => (
                self.plan_latent(name, statement, dist)?,
                VariableKind::Latent,
            ),
        };
        if let Some(variable) = statement.variable() {
            let source = if is_resampled {
                ValueSource::Resampled
            } else if step.supplied_elements.len() == variable.size() {
                ValueSource::Trace
            } else {
                ValueSource::Simulated
            };
            self.sources.insert(variable.key(), source);
        }
        if step.is_drawn
            && let Some(dist) = statement.dist()
        {
            self.check_drawable(name, dist)?;
        }
        if step.is_stored {
            let support = statement.dist().map(Dist::support);
            let variable =
                trace_variables::build_variable(name, &statement.value, kind, support.as_ref());
            self.plan.variables.push(variable);
        }
        self.plan.steps.push(step);
        Ok(())
    }

    /// The elements of a data variable that the fit sampled, each with its column. Later statements
    /// must use those draws, since the latents were drawn jointly with them.
    fn match_sampled_data(&self, name: &str, statement: &Statement) -> Result<Vec<(usize, usize)>> {
        let Some(columns) = &self.columns else {
            return Ok(Vec::new());
        };
        let element_columns = match &statement.kind {
            StatementKind::Observed { data, .. } if self.fitted_data_names.contains(name) => {
                columns.match_imputed(name, &data.missing)
            }
            StatementKind::Unobserved(_) if self.group == Group::PosteriorPredictive => columns
                .match_variable(name, statement.value.shape())?
                .map(|matched| matched.element_columns),
            _ => None,
        };
        Ok(element_columns.unwrap_or_default())
    }

    /// The step for a latent that is not resampled. It reads what the trace has, and draws the
    /// rest.
    fn plan_latent(
        &mut self,
        name: &str,
        statement: &Statement,
        dist: &Dist,
    ) -> Result<StatementPlan> {
        let Some(columns) = &self.columns else {
            return Ok(build_draw_step());
        };
        let shape = statement.value.shape();
        let Some(matched) = columns.match_variable(name, shape)? else {
            self.missing_latents.push(name.to_owned());
            return Ok(build_draw_step());
        };
        self.has_matched_latent = true;
        let first_event_axis = shape.dims().len() - dist.event_rank();
        let new_labels = &matched.new_labels;
        if let Some((_, label)) = new_labels
            .iter()
            .find(|&&(axis, _)| axis >= first_event_axis)
        {
            let message = format!(
                "the group {label:?} is new, but {} ties the groups together, so one cannot be \
                 drawn alone; include it when fitting, or redraw them all with \
                 `.resample([{name:?}])`",
                dist.name()
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let has_new_labels = !new_labels.is_empty();
        if has_new_labels {
            let labels = format_list(
                new_labels.iter().map(|(_, label)| format!("{label:?}")),
                MAX_LISTED_LABELS,
            );
            self.plan.notes.push(format!(
                "`{name}` is drawn from its population for {labels}, which the fit did not see."
            ));
        }
        Ok(StatementPlan {
            is_drawn: has_new_labels,
            supplied_elements: matched.element_columns,
            is_stored: has_new_labels,
        })
    }

    fn check_drawable(&mut self, name: &str, dist: &Dist) -> Result<()> {
        if !dist.is_proper() {
            let message = format!(
                "{} is not a proper distribution, so it cannot be simulated; use one that is",
                dist.name()
            );
            return Err(Error::new(ErrorKind::Improper, message));
        }
        // Unless the elements are exchangeable, the probability that they are ordered depends on
        // the arguments.
        let has_array_argument = dist.args().iter().any(|arg| !arg.shape().is_scalar());
        let is_constant = dist.args().iter().all(Expr::is_constant);
        if self.group == Group::Prior
            && matches!(dist.support(), Support::Ordered { .. })
            && has_array_argument
            && !is_constant
        {
            let message = format!(
                "Ordering `{name}` also changes the density of the latents in its arguments, but \
                 simulated draws of them ignore that."
            );
            self.add_warning(name, message);
        }
        Ok(())
    }

    /// Records the source of every subexpression of `exprs`, and returns the greatest.
    fn propagate_sources(&mut self, exprs: &[Expr]) -> ValueSource {
        let is_unvisited =
            |expr: &Expr| !expr.is_constant() && !self.sources.contains_key(&expr.key());
        for expr in Expr::post_order(exprs, is_unvisited) {
            self.sources
                .insert(expr.key(), self.find_max_source(expr.args()));
        }
        self.find_max_source(exprs)
    }

    fn find_max_source(&self, exprs: &[Expr]) -> ValueSource {
        let sources = exprs
            .iter()
            .filter_map(|expr| self.sources.get(&expr.key()));
        sources.copied().max().unwrap_or_default()
    }

    fn add_warning(&mut self, name: &str, message: String) {
        let warning = Warning::new(WarningKind::Model, message).about([name]);
        self.plan.warnings.push(warning);
    }

    fn into_plan(self) -> Result<PredictionPlan> {
        if let Some(first_name) = self.missing_latents.first() {
            let names = format_list(
                self.missing_latents.iter().map(|name| format!("`{name}`")),
                MAX_LISTED_LATENTS,
            );
            if !self.has_matched_latent {
                let message = format!(
                    "the trace has none of the model's latents, {names}; is it from this model?"
                );
                return Err(Error::new(ErrorKind::Mismatch, message));
            }
            let message = format!(
                "the trace has no draws of {names}; store them, or name them in `.resample` to \
                 draw them from the prior"
            );
            return Err(Error::new(ErrorKind::Mismatch, message).in_variable(first_name));
        }
        if self
            .plan
            .variables
            .iter()
            .all(|variable| variable.size() == 0)
        {
            let message = "there is nothing to simulate: the model has no `observed` statement \
                           with any rows";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(self.plan)
    }
}

/// The step that draws and stores every element.
fn build_draw_step() -> StatementPlan {
    StatementPlan {
        is_drawn: true,
        supplied_elements: Vec::new(),
        is_stored: true,
    }
}
