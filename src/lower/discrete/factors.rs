//! The log density as factors. A factor is the sum of the summands that depend on the same set of
//! update groups, which is its scope.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::exec::{Evaluator, Function, Inputs, Layout};
use crate::ir::{Func, Graph, NodeId, Op};
use crate::lower::analysis::{DependenceAnalysis, DiscreteInput, EMPTY_SET, GroupList, SetId};
use crate::lower::passes::select_rows;
use crate::lower::site::StateInput;

/// The dependence is treated as dense, with a single factor, if listing the scopes takes more than
/// this many steps plus `EXPANSION_STEPS_PER_SUMMAND` for each summand. Both are heuristics that
/// keep lowering linear in the size of the model.
const BASE_EXPANSION_STEPS: usize = 1 << 24;
const EXPANSION_STEPS_PER_SUMMAND: usize = 32;

/// The logarithm of each factor, as a function of the latents of one discrete block. Clones share
/// the compiled program.
#[derive(Clone)]
pub(crate) struct Factors {
    evaluator: Evaluator,
    /// The parts of the state that hold the program's fixed inputs.
    fixed_ranges: Arc<[Range<usize>]>,
    fixed_values: Vec<f64>,
    /// The estimated cost of one evaluation.
    pub cost: f64,
}

impl Factors {
    /// Compiles the factors of `terms` that depend on `inputs`. Also returns their scopes.
    pub(super) fn compile(
        graph: &mut Graph,
        terms: &[NodeId],
        inputs: &[DiscreteInput],
        state_inputs: &[StateInput],
    ) -> (Self, Vec<GroupList>) {
        let (output, scopes) = build_factors(graph, terms, inputs);
        let active_inputs: Vec<NodeId> = inputs.iter().map(|input| input.id).collect();
        let mut used_nodes: FxHashSet<NodeId> =
            graph.reachable(&[output], |_| true).into_iter().collect();
        for id in &active_inputs {
            used_nodes.remove(id);
        }
        let (fixed_inputs, fixed_ranges): (Vec<NodeId>, Vec<_>) = state_inputs
            .iter()
            .filter(|input| used_nodes.contains(&input.id))
            .map(|input| (input.id, input.range.clone()))
            .unzip();
        let inputs = Inputs {
            active: &active_inputs,
            fixed: &fixed_inputs,
        };
        let function = Function::compile(graph, inputs, &[output], Layout::Single);
        let factors = Self {
            evaluator: function.create_evaluator(),
            fixed_ranges: fixed_ranges.into(),
            fixed_values: Vec::new(),
            cost: function.cost(),
        };
        (factors, scopes)
    }

    /// Reads the values of the fixed inputs from `state`.
    pub(crate) fn set_fixed_inputs(&mut self, state: &[f64]) {
        self.fixed_values.clear();
        for range in self.fixed_ranges.iter() {
            self.fixed_values.extend_from_slice(&state[range.clone()]);
        }
        self.evaluator.set_fixed_inputs(&self.fixed_values);
    }

    /// The logarithm of each factor at `point`.
    pub(crate) fn evaluate(&mut self, point: &[f64]) -> &[f64] {
        self.evaluator.run(point)
    }
}

/// Returns the vector of log factors, and the scope of each.
fn build_factors(
    graph: &mut Graph,
    terms: &[NodeId],
    inputs: &[DiscreteInput],
) -> (NodeId, Vec<GroupList>) {
    let dependence = DependenceAnalysis::new(graph, terms, inputs);
    let mut sets = IndexSet::<SetId, FxBuildHasher>::default();
    let mut summands = Vec::new();
    // The factor to which each element of `summands` belongs.
    let mut factor_indices = Vec::new();
    for WeightedTerm { mut id, weight } in expand_terms(graph, terms, &dependence) {
        let len = graph.len(id);
        let mut dependent_rows = Vec::new();
        for (row, set) in dependence.element_sets(id, len).enumerate() {
            if set != EMPTY_SET {
                dependent_rows.push(row as u32);
                factor_indices.push(sets.insert_full(set).0 as u32);
            }
        }
        if dependent_rows.is_empty() {
            continue;
        }
        if dependent_rows.len() < len {
            id = select_rows(graph, id, len, &dependent_rows.into());
        }
        summands.push(graph.mul(weight, id));
    }
    let sets: Vec<SetId> = sets.into_iter().collect();
    let max_steps = EXPANSION_STEPS_PER_SUMMAND
        .saturating_mul(factor_indices.len())
        .saturating_add(BASE_EXPANSION_STEPS);
    let scopes = match dependence.expand_sets(&sets, max_steps) {
        Some(scopes) => scopes,
        None => {
            factor_indices.fill(0);
            vec![(0..dependence.group_count() as u32).collect()]
        }
    };
    let summands = graph.concat(&summands);
    let factors = graph.scatter(summands, factor_indices.into(), scopes.len());
    (factors, scopes)
}

/// The elements of `id`, multiplied by a scalar `weight` that depends on no discrete input.
struct WeightedTerm {
    id: NodeId,
    weight: NodeId,
}

/// Expands the sums in `terms`, because a sum depends on everything that any summand does. The
/// elements of the result add up to those of `terms`, apart from summands that are independent of
/// the discrete inputs.
fn expand_terms(
    graph: &mut Graph,
    terms: &[NodeId],
    dependence: &DependenceAnalysis,
) -> Vec<WeightedTerm> {
    let add_term = |graph: &mut Graph, weights: &mut BTreeMap<_, _>, term: WeightedTerm| {
        if dependence.is_dependent(term.id) {
            weights
                .entry(term.id)
                .and_modify(|weight| *weight = graph.add(*weight, term.weight))
                .or_insert(term.weight);
        }
    };
    let mut pending = BTreeMap::new();
    let one = graph.scalar_constant(1.0);
    for &id in terms {
        add_term(graph, &mut pending, WeightedTerm { id, weight: one });
    }
    let mut leaves = Vec::new();
    // In reverse topological order, a shared node is expanded once, with its total weight.
    while let Some((id, weight)) = pending.pop_last() {
        let term = WeightedTerm { id, weight };
        match expand_term(graph, &term, dependence) {
            Some(operands) => {
                for operand in operands {
                    add_term(graph, &mut pending, operand);
                }
            }
            None => leaves.push(term),
        }
    }
    leaves.reverse();
    leaves
}

/// Distributes the weight of `term` over its operands, or returns `None` if it is a leaf.
fn expand_term(
    graph: &mut Graph,
    &WeightedTerm { id, weight }: &WeightedTerm,
    dependence: &DependenceAnalysis,
) -> Option<Vec<WeightedTerm>> {
    let args = graph[id].args.clone();
    let len = graph.len(id);
    let independent_arg = args.iter().position(|&arg| !dependence.is_dependent(arg));
    let independent_scalar = independent_arg.filter(|&index| graph.len(args[index]) == 1);
    let broadcast_operand = |graph: &mut Graph, id: NodeId, sign: f64| {
        let weight = graph.scale(sign * (len / graph.len(id)) as f64, weight);
        WeightedTerm { id, weight }
    };
    Some(match (&graph[id].op, independent_scalar) {
        (Op::Sum | Op::Scatter(_) | Op::Concat, _) => {
            args.iter().map(|&id| WeightedTerm { id, weight }).collect()
        }
        (Op::Broadcast, _) => vec![broadcast_operand(graph, args[0], 1.0)],
        (Op::Map(Func::Neg), _) => vec![broadcast_operand(graph, args[0], -1.0)],
        // Two dependent vectors are not expanded, because adding them is cheaper than scattering
        // both.
        (&Op::Map(func @ (Func::Add | Func::Sub)), _) if len == 1 || independent_arg.is_some() => {
            let sign = if func == Func::Add { 1.0 } else { -1.0 };
            vec![
                broadcast_operand(graph, args[0], 1.0),
                broadcast_operand(graph, args[1], sign),
            ]
        }
        (Op::Map(Func::Mul), Some(index)) => vec![WeightedTerm {
            id: args[1 - index],
            weight: graph.mul(weight, args[index]),
        }],
        (Op::Map(Func::Div), Some(1)) => vec![WeightedTerm {
            id: args[0],
            weight: graph.map(Func::Div, &[weight, args[1]]),
        }],
        _ => return None,
    })
}
