//! Forward (ancestral) simulation: draws each statement from its distribution, given the values of
//! the statements before it.

use std::iter::zip;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::dist::Dist;
use crate::exec::{Evaluator, Function};
use crate::expr::{Expr, NodeKey, evaluate};
use crate::model::{Model, Statement, StatementKind};
use crate::transform::Support;
use crate::{Error, ErrorKind, Result, Rng};

/// What a simulation does with one statement.
#[derive(Clone, Default)]
pub(crate) struct StatementPlan {
    /// Whether the statement is drawn from its distribution. For observed data, the draw is a
    /// replicate.
    pub is_drawn: bool,
    /// Pairs of an element of the statement's variable and the column of the input row that
    /// supplies it. These elements overwrite any that were drawn.
    pub supplied_elements: Vec<(usize, usize)>,
    /// Whether the output includes the statement.
    pub is_stored: bool,
}

/// A model compiled for simulation. All of its values are stored in one flat state.
pub(crate) struct Simulation {
    model: Model,
    /// Copies from the input row to the state, which are made before anything is drawn.
    input_copies: Vec<ElementCopy>,
    stages: Vec<Stage>,
    /// The parts of the state whose concatenation is the output.
    output_ranges: Vec<Range<usize>>,
    state_size: usize,
}

/// Statements that do not depend on each other's draws, so that one function computes all of their
/// arguments.
struct Stage {
    /// The parts of the state whose concatenation is the input of `function`.
    input_ranges: Vec<Range<usize>>,
    function: Option<Function>,
    actions: Vec<Action>,
}

/// Draws or computes one statement.
struct Action {
    statement_index: usize,
    args: Vec<Argument>,
    /// The part of the state that receives the result.
    target: Range<usize>,
    /// The range to which draws are clamped.
    interior: Option<RangeInclusive<f64>>,
    /// Copies within the state, from a replicate to the imputed data.
    imputation_copies: Vec<ElementCopy>,
    /// Copies from the input row to the state, which overwrite the result.
    input_copies: Vec<ElementCopy>,
}

enum Argument {
    Constant(Arc<[f64]>),
    /// A part of the output of the stage's function.
    Computed(Range<usize>),
}

#[derive(Clone, Copy)]
struct ElementCopy {
    source: usize,
    target: usize,
}

/// The scratch memory with which one thread runs a simulation.
pub(crate) struct SimulationWorkspace<'a> {
    simulation: &'a Simulation,
    /// An evaluator for each stage that has a function.
    evaluators: Vec<Option<Evaluator>>,
    state: Vec<f64>,
    stage_inputs: Vec<f64>,
}

/// Allocates the state, and assigns each action to the earliest possible stage.
#[derive(Default)]
struct Scheduler {
    state_size: usize,
    variable_ranges: FxHashMap<NodeKey, Range<usize>>,
    /// The index of the first stage that can use each expression.
    earliest_stages: FxHashMap<NodeKey, usize>,
    stage_actions: Vec<Vec<Action>>,
    input_copies: Vec<ElementCopy>,
    output_ranges: Vec<Range<usize>>,
}

impl Scheduler {
    fn allocate(&mut self, size: usize) -> Range<usize> {
        self.state_size += size;
        self.state_size - size..self.state_size
    }

    fn schedule_statement(
        &mut self,
        statement_index: usize,
        statement: &Statement,
        plan: StatementPlan,
    ) {
        let variable_range = self.allocate(statement.variable().map_or(0, Expr::size));
        let input_copies = plan
            .supplied_elements
            .iter()
            .map(|&(element, column)| ElementCopy {
                source: column,
                target: variable_range.start + element,
            });
        let mut first_stage_with_value = 0;
        if plan.is_drawn || (plan.is_stored && statement.dist().is_none()) {
            let target = match statement.kind {
                StatementKind::Latent(_) | StatementKind::Unobserved(_) => variable_range.clone(),
                _ => self.allocate(statement.value.size()),
            };
            let mut imputation_copies = Vec::new();
            if let StatementKind::Observed { data, .. } = &statement.kind {
                for (state_index, index) in zip(variable_range.clone(), data.missing.iter()) {
                    imputation_copies.push(ElementCopy {
                        source: target.start + index,
                        target: state_index,
                    });
                }
            }
            if plan.is_stored {
                self.output_ranges.push(target.clone());
            }
            let stage_index = self.find_earliest_stage(statement_arguments(statement));
            first_stage_with_value = stage_index + 1;
            if self.stage_actions.len() <= stage_index {
                self.stage_actions.resize_with(stage_index + 1, Vec::new);
            }
            self.stage_actions[stage_index].push(Action {
                statement_index,
                args: Vec::new(),
                target,
                interior: statement.dist().and_then(find_interior),
                imputation_copies,
                input_copies: input_copies.collect(),
            });
        } else {
            self.input_copies.extend(input_copies);
        }
        if let Some(variable) = statement.variable() {
            self.earliest_stages
                .insert(variable.key(), first_stage_with_value);
            self.variable_ranges.insert(variable.key(), variable_range);
        }
    }

    /// The index of the first stage that can compute all of `exprs`.
    fn find_earliest_stage(&mut self, exprs: &[Expr]) -> usize {
        let stages = &mut self.earliest_stages;
        let max_stage = |exprs: &[Expr], stages: &FxHashMap<NodeKey, usize>| {
            let known_stages = exprs.iter().filter_map(|expr| stages.get(&expr.key()));
            known_stages.copied().max().unwrap_or(0)
        };
        let is_unvisited = |expr: &Expr| !expr.is_constant() && !stages.contains_key(&expr.key());
        for expr in Expr::post_order(exprs, is_unvisited) {
            stages.insert(expr.key(), max_stage(expr.args(), stages));
        }
        max_stage(exprs, stages)
    }
}

/// The expressions that a statement needs: the arguments of its distribution, or else its value.
fn statement_arguments(statement: &Statement) -> &[Expr] {
    statement
        .dist()
        .map_or(std::slice::from_ref(&statement.value), |dist| dist.args())
}

impl Simulation {
    /// `plans` has one entry for each statement of `model`.
    pub(crate) fn new(model: &Model, plans: Vec<StatementPlan>) -> Result<Self> {
        let mut scheduler = Scheduler::default();
        for (index, (statement, plan)) in zip(model.statements().values(), plans).enumerate() {
            scheduler.schedule_statement(index, statement, plan);
        }
        let stages = scheduler
            .stage_actions
            .into_iter()
            .map(|actions| Stage::compile(model, actions, &scheduler.variable_ranges))
            .collect::<Result<_>>()?;
        Ok(Self {
            model: model.clone(),
            input_copies: scheduler.input_copies,
            stages,
            output_ranges: scheduler.output_ranges,
            state_size: scheduler.state_size,
        })
    }

    pub(crate) fn new_workspace(&self) -> SimulationWorkspace<'_> {
        let evaluators = self
            .stages
            .iter()
            .map(|stage| stage.function.as_ref().map(Function::create_evaluator))
            .collect();
        SimulationWorkspace {
            simulation: self,
            evaluators,
            state: vec![0.0; self.state_size],
            stage_inputs: Vec::new(),
        }
    }
}

impl Stage {
    /// Fills in the arguments of `actions`, and compiles the function that computes them.
    fn compile(
        model: &Model,
        mut actions: Vec<Action>,
        variable_ranges: &FxHashMap<NodeKey, Range<usize>>,
    ) -> Result<Self> {
        let mut outputs = Vec::new();
        let mut start = 0;
        for action in &mut actions {
            for arg in statement_arguments(&model.statements()[action.statement_index]) {
                if arg.is_constant() {
                    action.args.push(Argument::Constant(evaluate(arg)?));
                    continue;
                }
                action
                    .args
                    .push(Argument::Computed(start..start + arg.size()));
                start += arg.size();
                if arg.size() > 0 {
                    outputs.push(arg.clone());
                }
            }
        }
        let (variables, input_ranges): (Vec<Expr>, _) =
            Expr::post_order(&outputs, |expr| !expr.is_constant())
                .into_iter()
                .filter_map(|expr| Some((expr.clone(), variable_ranges.get(&expr.key())?.clone())))
                .unzip();
        let function = if outputs.is_empty() {
            None
        } else {
            Some(Function::new(&variables, &outputs)?)
        };
        Ok(Self {
            input_ranges,
            function,
            actions,
        })
    }
}

impl SimulationWorkspace<'_> {
    /// Runs one simulation with the supplied values in `row`, and writes the concatenated values of
    /// the stored statements to `out`.
    pub(crate) fn run(&mut self, rng: &mut Rng, row: &[f64], out: &mut [f64]) -> Result<()> {
        let Self {
            simulation,
            evaluators,
            state,
            stage_inputs,
        } = self;
        for copy in &simulation.input_copies {
            state[copy.target] = row[copy.source];
        }
        for (stage, evaluator) in zip(&simulation.stages, evaluators) {
            stage_inputs.clear();
            for range in &stage.input_ranges {
                stage_inputs.extend_from_slice(&state[range.clone()]);
            }
            let computed_args = match evaluator {
                Some(evaluator) => evaluator.run(stage_inputs),
                None => &[],
            };
            for action in &stage.actions {
                let target = &mut state[action.target.clone()];
                action.execute(&simulation.model, rng, computed_args, target)?;
                for copy in &action.imputation_copies {
                    state[copy.target] = state[copy.source];
                }
                for copy in &action.input_copies {
                    state[copy.target] = row[copy.source];
                }
            }
        }
        let mut start = 0;
        for range in &simulation.output_ranges {
            out[start..start + range.len()].copy_from_slice(&state[range.clone()]);
            start += range.len();
        }
        Ok(())
    }
}

impl Action {
    fn execute(
        &self,
        model: &Model,
        rng: &mut Rng,
        computed_args: &[f64],
        out: &mut [f64],
    ) -> Result<()> {
        let args: SmallVec<&[f64], 8> = self
            .args
            .iter()
            .map(|arg| match arg {
                Argument::Constant(values) => &**values,
                Argument::Computed(range) => &computed_args[range.clone()],
            })
            .collect();
        let statement = &model.statements()[self.statement_index];
        let Some(dist) = statement.dist() else {
            out.copy_from_slice(args[0]);
            return Ok(());
        };
        dist.draw(rng, &args, statement.value.shape(), out)
            .map_err(|error| {
                let name = model.names().nth(self.statement_index).unwrap_or_default();
                explain_invalid_parameter(error, dist.args())
                    .in_variable(name)
                    .with_location(statement.location)
            })?;
        if let Some(interior) = &self.interior {
            for value in out {
                *value = value.clamp(*interior.start(), *interior.end());
            }
        }
        Ok(())
    }
}

/// The description of the failure of the first factorization in `exprs`, if there is one.
fn find_failure_description(exprs: &[Expr]) -> Option<&'static str> {
    Expr::post_order(exprs, |_| true)
        .into_iter()
        .find_map(|expr| expr.op().ok()?.describe_failure())
}

/// The range of the floating-point values that are strictly inside the constant bounds of a
/// continuous `dist`. A draw that rounds to a bound would be invalid as a parameter of another.
fn find_interior(dist: &Dist) -> Option<RangeInclusive<f64>> {
    let get_scalar = |bound: Option<&Expr>| match bound?.literal()? {
        &[value] if value.is_finite() => Some(value),
        _ => None,
    };
    // A subnormal value would underflow to zero in most products.
    let step_up = |bound: f64| bound.next_up().max(bound + f64::MIN_POSITIVE);
    let interior = match dist.support() {
        _ if dist.has_atoms() => return None,
        Support::Simplex => f64::MIN_POSITIVE..=1.0,
        Support::Interval {
            lower: None,
            upper: None,
        } => return None,
        Support::Interval { lower, upper } => {
            let low = get_scalar(lower.as_ref()).map_or(f64::NEG_INFINITY, step_up);
            let high = get_scalar(upper.as_ref()).map_or(f64::INFINITY, |bound| -step_up(-bound));
            low..=high
        }
        _ => return None,
    };
    (!interior.is_empty()).then_some(interior)
}

/// Adds the likely cause to an error about an invalid parameter of a distribution, whose arguments
/// are `args`.
fn explain_invalid_parameter(error: Error, args: &[Expr]) -> Error {
    if error.kind() != ErrorKind::Parameter {
        return error;
    }
    // A factorization that fails gives NaN.
    let cause = match find_failure_description(args) {
        Some(description) if error.value().is_none_or(f64::is_nan) => {
            format!("this happens where {description}")
        }
        _ => "are the priors too wide?".into(),
    };
    let message = format!("{}, in a simulation; {cause}", error.message());
    Error::new(error.kind(), message).with_element(Vec::new(), error.value().unwrap_or(f64::NAN))
}
