//! The compiled programs of one log density. Each is compiled when a kernel first needs it.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::failure_log::FailureLog;
use super::passes::{BlockGraph, find_black_box_calls};
use super::pipeline;
use crate::Result;
use crate::exec::{Evaluator, Function, Inputs, Layout};
use crate::ir::{Graph, NodeId, Singularities};
use crate::math::simd::{LANES, Pack};

/// The maximum scratch memory of one chain's batch program. It is a heuristic that trades SIMD
/// across points against cache misses and memory use.
const MAX_BATCH_BYTES: usize = 16 << 20;
/// The maximum fraction of a batch program's cost that is spent on one lane at a time. It is a
/// heuristic: above it, a batch saves too little to make up for the points that are not used.
const MAX_SCALAR_COST_FRACTION: f64 = 0.9;

/// A log density with the scratch memory to evaluate it. Clones share the compiled programs.
///
/// If the density has a fast path, the programs return NaN wherever it does not apply, and the
/// methods that evaluate them then switch to the fallback. Likewise, a gradient that is not finite
/// where the density is finite is recomputed with singular points masked. `Debug` prints the text
/// form.
#[derive(Clone)]
pub(crate) struct CompiledDensity {
    cache: Arc<ProgramCache>,
    /// The concatenated values of the fixed inputs.
    fixed_values: Vec<f64>,
    value_evaluator: Option<Evaluator>,
    gradient_evaluator: Option<Evaluator>,
    masked_gradient_evaluator: Option<Evaluator>,
    batch_evaluator: Option<Evaluator>,
    fallback: Option<Box<CompiledDensity>>,
    /// Receives the points at which the log density is not finite.
    failure_log: Option<Arc<FailureLog>>,
}

/// A block whose density records the points at which it is not finite.
#[derive(Clone)]
pub(super) struct MonitoredBlock {
    pub density: CompiledDensity,
    /// The indices of the block's coordinates in the state.
    pub coordinates: Vec<usize>,
    pub log: Arc<FailureLog>,
}

/// A lowered block and its programs. Each program is compiled from its own copy of the graph, so
/// that the order of compilation does not affect rounding.
struct ProgramCache {
    /// Its only term is the scalar log density.
    block: BlockGraph,
    value: OnceLock<Function>,
    gradient: OnceLock<Result<Function>>,
    masked_gradient: OnceLock<Result<Function>>,
    batch: OnceLock<Option<Function>>,
    fallback: OnceLock<Option<CompiledDensity>>,
}

impl ProgramCache {
    fn compile(&self, mut graph: Graph, outputs: &[NodeId], layout: Layout) -> Function {
        let inputs = Inputs {
            active: &self.block.active_inputs,
            fixed: &self.block.fixed_inputs,
        };
        Function::compile(&mut graph, inputs, outputs, layout)
    }

    fn value_function(&self) -> &Function {
        let BlockGraph { graph, terms, .. } = &self.block;
        self.value
            .get_or_init(|| self.compile(graph.clone(), terms, Layout::Single))
    }

    fn gradient_function(&self) -> &Result<Function> {
        self.gradient
            .get_or_init(|| self.compile_gradient(Singularities::Propagate))
    }

    fn masked_gradient_function(&self) -> &Result<Function> {
        self.masked_gradient
            .get_or_init(|| self.compile_gradient(Singularities::Mask))
    }

    fn compile_gradient(&self, singularities: Singularities) -> Result<Function> {
        let block = &self.block;
        let mut graph = block.graph.clone();
        let (value, mut outputs) =
            graph.differentiate(block.terms[0], &block.active_inputs, singularities)?;
        outputs.insert(0, value);
        Ok(self.compile(graph, &outputs, Layout::Single))
    }

    fn batch_function(&self) -> Option<&Function> {
        let BlockGraph { graph, terms, .. } = &self.block;
        let compile_batch = || {
            // A batch evaluates points speculatively, which would waste black-box calls.
            if !find_black_box_calls(graph, terms).is_empty() {
                return None;
            }
            let batch = self.compile(graph.clone(), terms, Layout::Batch);
            let is_profitable = batch.memory_size() <= MAX_BATCH_BYTES
                && batch.fallback_cost() < MAX_SCALAR_COST_FRACTION * batch.cost();
            is_profitable.then_some(batch)
        };
        self.batch.get_or_init(compile_batch).as_ref()
    }
}

impl CompiledDensity {
    /// Runs the block passes on `block`.
    pub(super) fn new(block: BlockGraph) -> Self {
        Self::from_lowered(pipeline::lower_block(block))
    }

    fn from_lowered(block: BlockGraph) -> Self {
        Self {
            fixed_values: vec![0.0; block.fixed_ranges.iter().map(Range::len).sum()],
            cache: Arc::new(ProgramCache {
                block,
                value: OnceLock::new(),
                gradient: OnceLock::new(),
                masked_gradient: OnceLock::new(),
                batch: OnceLock::new(),
                fallback: OnceLock::new(),
            }),
            value_evaluator: None,
            gradient_evaluator: None,
            masked_gradient_evaluator: None,
            batch_evaluator: None,
            fallback: None,
            failure_log: None,
        }
    }

    pub(super) fn with_failure_log(mut self, log: Arc<FailureLog>) -> Self {
        self.failure_log = Some(log);
        self
    }

    /// Logs the point that has `coordinates` if its `log_density` is not finite.
    #[inline]
    fn record_if_failed(&self, log_density: f64, coordinates: impl Iterator<Item = f64> + Clone) {
        if !log_density.is_finite()
            && let Some(log) = &self.failure_log
        {
            log.record(coordinates);
        }
    }

    /// The density with all of its branches, if this one is a fast path.
    #[cold]
    fn fallback(&mut self) -> Option<&mut Self> {
        let cache = &*self.cache;
        let prototype = cache
            .fallback
            .get_or_init(|| pipeline::lower_fallback(&cache.block).map(Self::from_lowered))
            .as_ref()?;
        Some(self.fallback.get_or_insert_with(|| {
            Box::new(Self {
                fixed_values: self.fixed_values.clone(),
                ..prototype.clone()
            })
        }))
    }

    /// The program that outputs the log density.
    pub(crate) fn value_function(&self) -> &Function {
        self.cache.value_function()
    }

    /// The program that outputs the log density, followed by its gradient.
    pub(crate) fn gradient_function(&self) -> Result<&Function> {
        self.cache
            .gradient_function()
            .as_ref()
            .map_err(Clone::clone)
    }

    /// The program that evaluates one point in each SIMD lane, or `None` if it would need too much
    /// memory or would not be faster.
    pub(crate) fn batch_function(&self) -> Option<&Function> {
        self.cache.batch_function()
    }

    /// Reads the values of the fixed inputs from `state`.
    pub(crate) fn set_fixed_inputs(&mut self, state: &[f64]) {
        self.fixed_values.clear();
        for range in &self.cache.block.fixed_ranges {
            self.fixed_values.extend_from_slice(&state[range.clone()]);
        }
        let evaluators = [
            &mut self.value_evaluator,
            &mut self.gradient_evaluator,
            &mut self.masked_gradient_evaluator,
            &mut self.batch_evaluator,
        ];
        for evaluator in evaluators.into_iter().flatten() {
            evaluator.set_fixed_inputs(&self.fixed_values);
        }
        if let Some(fallback) = &mut self.fallback {
            fallback.set_fixed_inputs(state);
        }
    }

    pub(crate) fn log_density(&mut self, point: &[f64]) -> f64 {
        let mut value = self
            .value_evaluator
            .get_or_insert_with(|| build_evaluator(self.cache.value_function(), &self.fixed_values))
            .run_split(point, &mut []);
        if value.is_nan()
            && let Some(fallback) = self.fallback()
        {
            value = fallback.log_density(point);
        }
        self.record_if_failed(value, point.iter().copied());
        value
    }

    /// Writes `gradient` and returns the log density, or returns `None` if there is no gradient.
    #[inline]
    pub(crate) fn log_density_and_gradient(
        &mut self,
        point: &[f64],
        gradient: &mut [f64],
    ) -> Option<f64> {
        if self.gradient_evaluator.is_none() {
            let function = self.cache.gradient_function().as_ref().ok()?;
            self.gradient_evaluator = Some(build_evaluator(function, &self.fixed_values));
        }
        let value = self.gradient_evaluator.as_mut()?.run_split(point, gradient);
        if value.is_nan()
            && let Some(fallback) = self.fallback()
        {
            let value = fallback.log_density_and_gradient(point, gradient)?;
            self.record_if_failed(value, point.iter().copied());
            return Some(value);
        }
        self.record_if_failed(value, point.iter().copied());
        // A fold has no early exit, so it is vectorized.
        let is_gradient_finite = gradient.iter().fold(true, |is_finite, derivative| {
            is_finite & derivative.is_finite()
        });
        if !is_gradient_finite && value.is_finite() {
            self.write_masked_gradient(point, gradient);
        }
        Some(value)
    }

    /// Overwrites `gradient` by the one that is finite at singular points, such as `sqrt(0)`.
    #[cold]
    fn write_masked_gradient(&mut self, point: &[f64], gradient: &mut [f64]) {
        if let Ok(function) = self.cache.masked_gradient_function() {
            self.masked_gradient_evaluator
                .get_or_insert_with(|| build_evaluator(function, &self.fixed_values))
                .run_split(point, gradient);
        }
    }

    /// The log density in each lane of `points`, which has one pack for each coordinate. Returns
    /// `None` if there is no batch program.
    pub(crate) fn log_density_batch(&mut self, points: &[Pack]) -> Option<Pack> {
        if self.batch_evaluator.is_none() {
            let function = self.cache.batch_function()?;
            self.batch_evaluator = Some(build_evaluator(function, &self.fixed_values));
        }
        let mut values = [0.0; LANES];
        self.batch_evaluator
            .as_mut()?
            .run_into(points.as_flattened(), &mut values);
        if values.iter().all(|value| value.is_finite()) {
            return Some(values);
        }
        if values.iter().any(|value| value.is_nan())
            && let Some(fallback) = self.fallback()
        {
            fallback.reevaluate_nan_lanes(points, &mut values);
        }
        for (lane, &value) in values.iter().enumerate() {
            self.record_if_failed(value, points.iter().map(|pack| pack[lane]));
        }
        Some(values)
    }

    fn reevaluate_nan_lanes(&mut self, points: &[Pack], values: &mut Pack) {
        let batch_values = self.log_density_batch(points);
        for (lane, value) in values.iter_mut().enumerate() {
            if value.is_nan() {
                *value = match batch_values {
                    Some(batch_values) => batch_values[lane],
                    None => {
                        self.log_density(&points.iter().map(|pack| pack[lane]).collect::<Vec<_>>())
                    }
                };
            }
        }
    }
}

fn build_evaluator(function: &Function, fixed_values: &[f64]) -> Evaluator {
    let mut evaluator = function.create_evaluator();
    evaluator.set_fixed_inputs(fixed_values);
    evaluator
}

impl fmt::Debug for CompiledDensity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cache.block.fmt(f)
    }
}
