//! Finds the node at which a log density stops being finite, and tells a numerical failure from a
//! density of zero.

use std::iter::zip;

use rustc_hash::FxHashMap;

use super::{Bracket, NumericalFailure};
use crate::ir::{Func, Graph, NodeId, Op, evaluate_op};
use crate::lower::lowered_model::LoweredModel;

/// The square of a magnitude above this, or below its reciprocal, is near the limits of `f64`.
const EXTREME_MAGNITUDE: f64 = 1e150;

const RANGE_FAILURE: &str = "a value overflows or underflows `f64`; write that expression on the \
    log scale, as with `log_add_exp`, or use a prior that excludes such magnitudes";
const DOMAIN_FAILURE: &str = "an expression is NaN, as `sqrt` or `ln` of a negative number is; \
    restrict the support of the latents, as with `truncated`, so that it is always defined";
const ODE_FAILURE: &str = "the ODE solver fails; raise `max_steps` with `ode_with`, or use priors \
    that exclude the parameters for which the system is stiff or diverges";

/// The values of one node at the two ends of a bracket.
#[derive(Default)]
struct NodeValues {
    inside: Vec<f64>,
    outside: Vec<f64>,
}

impl NodeValues {
    /// The index of the first element that stops being finite, or underflows to zero.
    fn find_failed_element(&self) -> Option<usize> {
        zip(&self.inside, &self.outside).position(|(&inside, &outside)| {
            let is_underflow = outside == 0.0 && is_extreme(inside) && inside.abs() < 1.0;
            inside.is_finite() && (!outside.is_finite() || is_underflow)
        })
    }

    fn has_changed_truth_value(&self) -> bool {
        zip(&self.inside, &self.outside)
            .any(|(&inside, &outside)| (inside == 0.0) != (outside == 0.0))
    }
}

fn is_extreme(value: f64) -> bool {
    value != 0.0 && !(1.0 / EXTREME_MAGNITUDE..EXTREME_MAGNITUDE).contains(&value.abs())
}

/// The numerical failure that begins within `bracket`, or `None` if the density becomes zero there.
pub(super) fn diagnose_failure(
    lowered: &LoweredModel,
    bracket: &Bracket,
) -> Option<NumericalFailure> {
    let mut values = evaluate_nodes(lowered, bracket);
    // The compiled program rounds differently, so it may fail slightly before the graph does.
    let is_finite = |id: &NodeId| values[id].outside.iter().all(|value| value.is_finite());
    if lowered.log_density_terms(false).iter().all(is_finite) {
        values = evaluate_nodes(lowered, &bracket.widen());
    }
    let has_failed = |id: &NodeId| values[id].outside.iter().any(|value| !value.is_finite());
    if lowered.support_guards.iter().any(has_failed) {
        return None;
    }
    let graph = &lowered.importer.graph;
    // If any term is truly zero, no mass is lost, whatever happens to the others.
    let failures: Option<Vec<_>> = zip(lowered.model.terms(), &lowered.terms)
        .filter(|(_, id)| has_failed(id))
        .map(|(term, &id)| {
            Some(NumericalFailure {
                term_name: term.name.clone(),
                description: describe_cause(graph, id, &values)?,
            })
        })
        .collect();
    failures?.into_iter().next()
}

/// Evaluates every node of the model's terms at both ends of `bracket`.
fn evaluate_nodes(lowered: &LoweredModel, bracket: &Bracket) -> FxHashMap<NodeId, NodeValues> {
    let mut values = FxHashMap::default();
    for input in lowered.state_inputs() {
        let inside = bracket.inside[input.range.clone()].to_vec();
        let outside = bracket.outside[input.range].to_vec();
        values.insert(input.id, NodeValues { inside, outside });
    }
    let graph = &lowered.importer.graph;
    let mut scratch = Vec::new();
    for id in graph.reachable(&lowered.log_density_terms(false), |_| true) {
        let node = &graph[id];
        let mut evaluate = |select_end: fn(&NodeValues) -> &[f64]| {
            if let Some(constants) = graph.values(id) {
                return constants.into_owned();
            }
            let args: Vec<&[f64]> = node
                .args
                .iter()
                .map(|arg| select_end(&values[arg]))
                .collect();
            let mut result = vec![0.0; node.len];
            evaluate_op(&node.op, &args, &mut result, &mut scratch);
            result
        };
        if !matches!(node.op, Op::Variable) {
            let inside = evaluate(|values| &values.inside);
            let outside = evaluate(|values| &values.outside);
            values.insert(id, NodeValues { inside, outside });
        }
    }
    values
}

/// Describes the first node that fails among those on which `term` depends.
fn describe_cause(
    graph: &Graph,
    term: NodeId,
    values: &FxHashMap<NodeId, NodeValues>,
) -> Option<&'static str> {
    // The branches of a `select` that switches are meant to be invalid on the other side, so only
    // its condition can be a cause.
    let mut roots = vec![term];
    let mut candidates = Vec::new();
    let mut visited_conditions = Vec::new();
    while let Some(root) = roots.pop() {
        candidates.extend(graph.reachable(&[root], |id| match graph.as_map(id) {
            Some((Func::Select, &[condition, ..]))
                if values[&condition].has_changed_truth_value() =>
            {
                if !visited_conditions.contains(&condition) {
                    visited_conditions.push(condition);
                    roots.push(condition);
                }
                false
            }
            _ => true,
        }));
    }
    let (id, index) = candidates
        .into_iter()
        .filter_map(|id| Some((id, values.get(&id)?.find_failed_element()?)))
        .min()?;
    let NodeValues { inside, outside } = &values[&id];
    // An elementwise function may overflow internally, as `ln_gamma` does for a subnormal argument.
    let has_extreme_arg = graph.as_map(id).is_some_and(|(_, args)| {
        args.iter().any(|arg| {
            let arg_values = &values[arg].inside;
            is_extreme(arg_values[index % arg_values.len()])
        })
    });
    match &graph[id].op {
        Op::Map(Func::Select) | Op::DynamicGather => None,
        Op::Ode(_) => Some(ODE_FAILURE),
        op if let Some(description) = op.describe_failure() => Some(description),
        _ if is_extreme(inside[index]) || has_extreme_arg => Some(RANGE_FAILURE),
        _ if outside[index].is_nan() => Some(DOMAIN_FAILURE),
        // This is a pole, such as the logarithm of an exact zero.
        _ => None,
    }
}
