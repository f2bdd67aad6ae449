//! Recognises a vector whose rows are affine in a few unknowns, with constant coefficients.

use std::iter::zip;
use std::sync::Arc;

use super::rows::DesignMatrix;
use crate::ir::{Func, Graph, IndexList, NodeId, Op};
use crate::math::sort::SortIndirect;

/// An expression is treated as nonlinear after this many nodes have been visited. It bounds the
/// search, which expands the graph to a tree.
const MAX_VISITED_NODES: usize = 1000;
/// The number of leading rows from which a column's baseline is estimated. It is a heuristic that
/// keeps the test cheap.
const BASELINE_ROW_COUNT: usize = 16;
/// A column has a baseline if its rows differ from the first by less than this fraction of it, so
/// that cancellation would cost about four digits. It is a heuristic.
const MAX_RELATIVE_VARIATION: f64 = 1e-4;

/// A coefficient for each row: `factor` times the product of `columns`, minus `baseline`. The
/// product is computed on demand, so that the data are not copied.
#[derive(Clone)]
pub(in crate::lower) struct Coefficients {
    factor: f64,
    /// Each is a matrix and the index of one of its columns.
    columns: Vec<(DesignMatrix, usize)>,
    baseline: f64,
}

impl Coefficients {
    fn uniform(factor: f64) -> Self {
        Self {
            factor,
            columns: Vec::new(),
            baseline: 0.0,
        }
    }

    fn multiply_by_column(&self, matrix: DesignMatrix, column_index: usize) -> Self {
        let mut product = self.clone();
        match *matrix.values {
            [factor] => product.factor *= factor,
            _ => product.columns.push((matrix, column_index)),
        }
        product
    }

    fn multiply_by_vector(&self, values: &Arc<[f64]>) -> Self {
        self.multiply_by_column(DesignMatrix::from_column(values.clone()), 0)
    }

    fn negated(&self) -> Self {
        Self {
            factor: -self.factor,
            ..self.clone()
        }
    }

    /// Adds the coefficients of `rows` to `out`.
    pub(in crate::lower) fn add_to(&self, rows: &[u32], out: &mut [f64]) {
        let entry = |(matrix, column_index): &(DesignMatrix, usize), row: u32| {
            matrix.values[row as usize * matrix.column_count + column_index]
        };
        // The common case has no inner loop.
        if let [column] = &*self.columns {
            for (out, &row) in zip(out, rows) {
                *out += self.factor * entry(column, row) - self.baseline;
            }
            return;
        }
        for (out, &row) in zip(out, rows) {
            let mut product = self.factor;
            for column in &self.columns {
                product *= entry(column, row);
            }
            *out += product - self.baseline;
        }
    }
}

/// A vector of unknowns of which row `i` uses only element `indices[i]`.
pub(in crate::lower) struct GroupedTerm {
    pub id: NodeId,
    pub indices: IndexList,
    coefficients: Coefficients,
}

/// A vector of unknowns that every row uses.
pub(in crate::lower) struct SharedTerm {
    pub id: NodeId,
    /// The coefficients of each element.
    columns: Vec<Coefficients>,
}

/// A vector that is the sum of its grouped terms, shared terms and constant offsets.
#[derive(Default)]
pub(in crate::lower) struct AffineForm {
    pub grouped: Vec<GroupedTerm>,
    pub shared: Vec<SharedTerm>,
    offsets: Vec<Coefficients>,
}

/// A summand that is still to be decomposed: `coefficients * multiplier * id`.
struct Summand {
    id: NodeId,
    coefficients: Coefficients,
    /// A scalar that is not constant.
    multiplier: Option<NodeId>,
}

impl AffineForm {
    /// Decomposes `root`, or returns `None` if it is not affine.
    pub(in crate::lower) fn recognize(graph: &mut Graph, root: NodeId) -> Option<Self> {
        let mut form = Self::default();
        let mut pending = vec![Summand {
            id: root,
            coefficients: Coefficients::uniform(1.0),
            multiplier: None,
        }];
        for _ in 0..MAX_VISITED_NODES {
            let Some(summand) = pending.pop() else {
                form.center_columns(graph, graph.len(root));
                return Some(form);
            };
            form.decompose_summand(graph, summand, &mut pending)?;
        }
        None
    }

    /// The columns of the design matrix, each as a sum: those of `grouped`, those of `shared`, and
    /// then the offsets.
    pub(in crate::lower) fn augmented_columns(&self) -> Vec<&[Coefficients]> {
        let grouped = self.grouped.iter().map(|term| &term.coefficients);
        let shared = self.shared.iter().flat_map(|term| &term.columns);
        let columns = grouped.chain(shared).map(std::slice::from_ref);
        columns.chain([&*self.offsets]).collect()
    }

    /// Adds `summand` to the form if it is a leaf, and otherwise pushes its operands to `pending`.
    fn decompose_summand(
        &mut self,
        graph: &mut Graph,
        summand: Summand,
        pending: &mut Vec<Summand>,
    ) -> Option<()> {
        let Summand {
            id,
            coefficients,
            multiplier,
        } = summand;
        let apply_multiplier = |graph: &mut Graph, id: NodeId| {
            multiplier.map_or(id, |multiplier| graph.mul(multiplier, id))
        };
        let mut push = |id, coefficients, multiplier| {
            pending.push(Summand {
                id,
                coefficients,
                multiplier,
            });
        };
        let args = graph[id].args.clone();
        match graph[id].op.clone() {
            Op::Constant(values) => {
                let column = coefficients.multiply_by_vector(&values);
                match multiplier {
                    Some(id) => self.add_shared_term(id, vec![column]),
                    None => self.offsets.push(column),
                }
            }
            _ if graph.len(id) == 1 => {
                self.add_shared_term(apply_multiplier(graph, id), vec![coefficients]);
            }
            Op::Broadcast => push(args[0], coefficients, multiplier),
            Op::Gather(indices) => self.grouped.push(GroupedTerm {
                id: apply_multiplier(graph, args[0]),
                indices,
                coefficients,
            }),
            Op::Map(Func::Neg) => push(args[0], coefficients.negated(), multiplier),
            Op::Map(Func::Add) => {
                push(args[1], coefficients.clone(), multiplier);
                push(args[0], coefficients, multiplier);
            }
            Op::Map(Func::Sub) => {
                push(args[1], coefficients.negated(), multiplier);
                push(args[0], coefficients, multiplier);
            }
            Op::Map(func @ (Func::Mul | Func::Div)) => {
                let (factor, rest) = match func {
                    Func::Div => (graph.unary(Func::Recip, args[1]), args[0]),
                    _ => (args[0], args[1]),
                };
                if let Some(values) = graph.constant_values(factor) {
                    push(rest, coefficients.multiply_by_vector(values), multiplier);
                } else if graph.len(factor) == 1 {
                    push(rest, coefficients, Some(apply_multiplier(graph, factor)));
                } else {
                    return None;
                }
            }
            _ => {
                let matrix = DesignMatrix::from_product(graph, id)?;
                let columns = (0..matrix.column_count)
                    .map(|index| coefficients.multiply_by_column(matrix.clone(), index))
                    .collect();
                self.add_shared_term(apply_multiplier(graph, args[1]), columns);
            }
        }
        Some(())
    }

    fn add_shared_term(&mut self, id: NodeId, columns: Vec<Coefficients>) {
        self.shared.push(SharedTerm { id, columns });
    }

    /// Subtracts the baseline from nearly constant columns, such as 1e9 plus noise, which is exact.
    /// The baselines and the intercept become one unknown, in which they cancel with one rounding.
    fn center_columns(&mut self, graph: &mut Graph, row_count: usize) {
        let columns = &self.augmented_columns()[self.grouped.len()..];
        let mut baselines: Vec<Baseline> = columns
            .iter()
            .map(|column| Baseline::estimate(column, row_count))
            .collect();
        if !baselines.iter().any(|baseline| baseline.has_variation) {
            return;
        }
        for (baseline, column) in zip(&mut baselines, columns) {
            if !baseline.reduces_every_row(column, row_count) {
                baseline.value = 0.0;
            }
        }
        let mut baselines = baselines.into_iter().map(|baseline| baseline.value);
        let mut products = Vec::new();
        for term in &mut self.shared {
            for (index, (column, baseline)) in zip(&mut term.columns, &mut baselines).enumerate() {
                if baseline != 0.0 {
                    column.baseline = baseline;
                    products.push((baseline, graph.element(term.id, index)));
                }
            }
        }
        let offset = baselines.next().unwrap_or(0.0);
        self.offsets.push(Coefficients::uniform(-offset));
        // The large terms must cancel before a small one is added to either of them.
        products.sort_indirect_by(|(a, _), (b, _)| a.abs().total_cmp(&b.abs()));
        if offset != 0.0 {
            products.reverse();
        }
        let mut intercept = graph.scalar_constant(offset);
        for (baseline, unknown) in products {
            let product = graph.scale(baseline, unknown);
            intercept = graph.add(intercept, product);
        }
        let term = SharedTerm {
            id: intercept,
            columns: vec![Coefficients::uniform(1.0)],
        };
        self.shared.insert(0, term);
    }
}

/// The first `row_count` entries of `column`.
fn evaluate_leading_rows(column: &[Coefficients], row_count: usize) -> Vec<f64> {
    let rows: Vec<u32> = (0..row_count as u32).collect();
    let mut values = vec![0.0; row_count];
    for coefficients in column {
        coefficients.add_to(&rows, &mut values);
    }
    values
}

/// The common part of a nearly constant column. It is zero for any other column.
#[derive(Default)]
struct Baseline {
    value: f64,
    /// Whether the column is nearly, but not exactly, constant.
    has_variation: bool,
}

impl Baseline {
    /// Whether subtracting the baseline increases the magnitude of no row of `column`. The estimate
    /// uses only the leading rows, and would round away the digits of a much smaller later one.
    fn reduces_every_row(&self, column: &[Coefficients], row_count: usize) -> bool {
        self.value == 0.0
            || evaluate_leading_rows(column, row_count)
                .iter()
                .all(|value| (value - self.value).abs() <= value.abs())
    }

    fn estimate(column: &[Coefficients], row_count: usize) -> Self {
        let values = evaluate_leading_rows(column, row_count.min(BASELINE_ROW_COUNT));
        let variation = values
            .iter()
            .map(|value| (value - values[0]).abs())
            .fold(0.0, f64::max);
        if variation < MAX_RELATIVE_VARIATION * values[0].abs() {
            Self {
                value: values[0],
                has_variation: variation > 0.0,
            }
        } else {
            Self::default()
        }
    }
}
