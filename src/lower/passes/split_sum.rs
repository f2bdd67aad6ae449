//! Sums pointwise log densities by linearity, so that little remains to be computed for each row.
//!
//! A sum is distributed over additions and scalar factors. The sums of constants are then folded,
//! and a broadcast scalar costs one multiplication. A sum that cannot be split further is reduced
//! to sufficient statistics, or else its duplicate rows are merged.

use std::collections::BTreeMap;

use super::block_graph::BlockGraph;
use super::dedup_rows::{RowWeights, select_rows, sum_unique_rows};
use super::sufficient_stats::reduce_sum_of_squares;
use crate::ir::{Func, Graph, NodeId, Op};

/// The maximum number of nested non-constant scalar factors that are moved out of a sum. It bounds
/// the recursion.
const MAX_FACTOR_DEPTH: usize = 8;

pub(in crate::lower) fn split_sum(block: &mut BlockGraph) {
    block.terms = vec![build_sum(&mut block.graph, &block.terms)];
}

/// The sum of all the elements of `terms`.
pub(super) fn build_sum(graph: &mut Graph, terms: &[NodeId]) -> NodeId {
    SumSplitter::new(graph, MAX_FACTOR_DEPTH).build(terms)
}

/// A constant plus a linear combination of the sums of nodes.
struct SumSplitter<'a> {
    graph: &'a mut Graph,
    remaining_depth: usize,
    /// The coefficient of each node that is still to be split.
    pending: BTreeMap<NodeId, f64>,
    /// The coefficient of each scalar that cannot be split.
    scalars: BTreeMap<NodeId, f64>,
    constant: f64,
}

impl<'a> SumSplitter<'a> {
    fn new(graph: &'a mut Graph, remaining_depth: usize) -> Self {
        Self {
            graph,
            remaining_depth,
            pending: BTreeMap::new(),
            scalars: BTreeMap::new(),
            constant: 0.0,
        }
    }

    fn build(mut self, terms: &[NodeId]) -> NodeId {
        for &term in terms {
            self.add_term(1.0, term);
        }
        // In reverse topological order, a shared node is split once, with its total coefficient.
        while let Some((id, coefficient)) = self.pending.pop_last() {
            self.split_term(coefficient, id);
        }
        let mut summands = Vec::new();
        for (id, coefficient) in self.scalars {
            summands.push(self.graph.scale(coefficient, id));
        }
        summands.push(self.graph.scalar_constant(self.constant));
        self.graph.add_all(&summands)
    }

    fn add_term(&mut self, coefficient: f64, id: NodeId) {
        *self.pending.entry(id).or_default() += coefficient;
    }

    /// Adds `id`, broadcast to `len` elements.
    fn add_broadcast_term(&mut self, coefficient: f64, id: NodeId, len: usize) {
        self.add_term(coefficient * (len / self.graph.len(id)) as f64, id);
    }

    /// Adds the sum of `id` without splitting it.
    fn add_irreducible_term(&mut self, coefficient: f64, id: NodeId) {
        let sum = self.graph.sum(id);
        match self.graph.as_scalar_constant(sum) {
            Some(value) => self.constant += coefficient * value,
            None => *self.scalars.entry(sum).or_default() += coefficient,
        }
    }

    fn split_term(&mut self, coefficient: f64, id: NodeId) {
        let graph = &*self.graph;
        let args = graph[id].args.clone();
        let len = graph.len(id);
        match graph[id].op {
            Op::Constant(_) => self.add_irreducible_term(coefficient, id),
            Op::Broadcast => self.add_broadcast_term(coefficient, args[0], len),
            Op::Sum | Op::Scatter(_) | Op::Concat => {
                for arg in args {
                    self.add_term(coefficient, arg);
                }
            }
            Op::Map(Func::Neg) => self.add_term(-coefficient, args[0]),
            Op::Map(func @ (Func::Add | Func::Sub)) => {
                let sign = if func == Func::Add { 1.0 } else { -1.0 };
                self.add_broadcast_term(coefficient, args[0], len);
                self.add_broadcast_term(sign * coefficient, args[1], len);
            }
            Op::Map(Func::Mul)
                if let Some(factor) = graph.as_scalar_constant(args[0])
                    && (factor * coefficient).is_normal() =>
            {
                self.add_term(coefficient * factor, args[1]);
            }
            _ if len == 1 => self.add_irreducible_term(coefficient, id),
            Op::Map(Func::Select) if let Some(condition) = graph.shared_values(args[0]) => {
                // Each branch is computed only for the rows that select it.
                for (branch, expected) in [(args[1], true), (args[2], false)] {
                    let rows = (0..len as u32)
                        .filter(|&row| (condition[row as usize] != 0.0) == expected)
                        .collect();
                    let branch = select_rows(self.graph, branch, len, &rows);
                    self.add_term(coefficient, branch);
                }
            }
            _ => {
                let sum = self.reduce_vector(id);
                self.add_irreducible_term(coefficient, sum);
            }
        }
    }

    /// The sum of the vector `id`, which is not a linear combination with constant coefficients.
    fn reduce_vector(&mut self, id: NodeId) -> NodeId {
        let graph = &mut *self.graph;
        match graph.as_map(id) {
            Some((func @ (Func::Mul | Func::MulNoNan), &[factor, rest])) => {
                if graph.len(factor) == 1 && self.remaining_depth > 0 {
                    let sum = SumSplitter::new(graph, self.remaining_depth - 1).build(&[rest]);
                    return graph.map(func, &[factor, sum]);
                }
                if graph.is_constant(factor) && graph.len(factor) == graph.len(id) {
                    let weights = RowWeights {
                        multiply: func,
                        id: factor,
                    };
                    return sum_unique_rows(graph, rest, Some(weights));
                }
            }
            Some((Func::Square, &[residuals])) => {
                if let Some(sum) = reduce_sum_of_squares(graph, residuals) {
                    return sum;
                }
            }
            _ => {}
        }
        sum_unique_rows(graph, id, None)
    }
}
