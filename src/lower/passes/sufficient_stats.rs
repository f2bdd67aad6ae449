//! Reduces a sum of squared linear residuals to its sufficient statistics.
//!
//! The statistics are the triangular factor of the design matrix, augmented with the offsets. It is
//! computed by modified Gram-Schmidt, which is backward stable for least squares (Björck 1967) and
//! tolerates rank deficiency. The normal equations could lose every significant digit. The factor
//! has a unit diagonal and separate row weights, so that large contributions of an intercept and a
//! slope cancel before any other operation rounds them.

use std::iter::zip;
use std::ops::Range;

use fearless_simd::Level;

use crate::ir::{Func, Graph, IndexList, NodeId, Op};
use crate::lower::analysis::{AffineForm, Coefficients, RowKeys, UniqueRows};
use crate::math::simd::dispatch;
use crate::math::vector::dot;

/// The number of rows that are factorised at a time. It is a heuristic that keeps them in cache.
const CHUNK_ROW_COUNT: usize = 256;
/// The range of a column's maximum magnitude in which its square neither overflows nor underflows.
const SAFE_MAGNITUDES: Range<f64> = 1e-100..1e100;
/// The maximum number of shared unknowns for which the factor is unrolled into scalars. It is a
/// heuristic that trades the overhead of a matrix product against the number of instructions.
const MAX_UNROLLED_COLUMNS: usize = 2;

/// The columns of an augmented design matrix, each as a sum of coefficient vectors.
type Design<'a> = [&'a [Coefficients]];

/// `sum(square(x))` in far fewer operations than `x` has rows, or `None` unless `x` is an affine
/// form with few unknowns, divided by scales that are constant within groups of rows.
pub(super) fn reduce_sum_of_squares(graph: &mut Graph, x: NodeId) -> Option<NodeId> {
    let row_count = graph.len(x);
    let (scales, residuals) = Scales::factor_out(graph, x);
    let form = AffineForm::recognize(graph, residuals)?;
    let design = form.augmented_columns();
    // These columns are eliminated within each group, and the others after pooling the groups.
    // Groups that have different scales cannot be pooled.
    let local_column_count = if scales.group_divisors.is_empty() {
        form.grouped.len()
    } else {
        design.len()
    };
    // The factor may have at most three quarters as many rows as the data. This is a heuristic.
    let max_local_row_count = (row_count * 3 / 4).checked_sub(design.len() - local_column_count)?;
    let factors = match max_local_row_count.checked_div(local_column_count) {
        Some(max_group_count) => {
            let gathered_indices = form.grouped.iter().map(|term| &term.indices);
            let divisor_indices = scales.group_divisors.iter().map(|(_, indices)| indices);
            let groups = RowKeys::from_indices(gathered_indices.chain(divisor_indices).cloned())
                .find_unique_rows(row_count, max_group_count)?;
            Factorization::with_groups(&design, groups, local_column_count)?
        }
        None => Factorization::without_groups(&design, row_count)?,
    };
    Some(factors.build_sum_of_squares(graph, &form, &scales))
}

/// The scales that are applied to an affine form.
#[derive(Default)]
struct Scales {
    /// Scalars that multiply every row, outermost first.
    factors: Vec<NodeId>,
    /// Vectors that divide the rows, each with the index of the element that divides each row.
    group_divisors: Vec<(NodeId, IndexList)>,
}

impl Scales {
    /// Returns the scales of `x`, and the node to which they are applied.
    fn factor_out(graph: &mut Graph, mut x: NodeId) -> (Self, NodeId) {
        let mut scales = Self::default();
        loop {
            if let Some((factor, rest)) = graph.split_scalar_factor(x) {
                scales.factors.push(factor);
                x = rest;
            } else if let Some((Func::Div, &[rest, divisor])) = graph.as_map(x)
                && let Op::Gather(indices) = &graph[divisor].op
            {
                let divisors = graph[divisor].args[0];
                scales.group_divisors.push((divisors, indices.clone()));
                x = rest;
            } else {
                return (scales, x);
            }
        }
    }
}

/// A column-major matrix with a weight for each row. The last column holds the offsets.
struct WeightedMatrix {
    columns: Vec<Vec<f64>>,
    weights: Vec<f64>,
}

impl WeightedMatrix {
    fn new(column_count: usize) -> Self {
        Self {
            columns: vec![Vec::new(); column_count],
            weights: Vec::new(),
        }
    }

    fn clear(&mut self) {
        for column in &mut self.columns {
            column.clear();
        }
        self.weights.clear();
    }

    /// Appends `rows` of `design`. Returns `None` if a column is outside `SAFE_MAGNITUDES`.
    fn append_rows(&mut self, design: &Design, rows: &[u32]) -> Option<()> {
        let start = self.weights.len();
        self.weights.resize(start + rows.len(), 1.0);
        for (column, &summands) in zip(&mut self.columns, design) {
            column.resize(start + rows.len(), 0.0);
            for coefficients in summands {
                coefficients.add_to(rows, &mut column[start..]);
            }
            // Comparing bits makes NaN the maximum.
            let max_magnitude = column[start..]
                .iter()
                .map(|value| value.abs().to_bits())
                .max()
                .map_or(0.0, f64::from_bits);
            if max_magnitude != 0.0 && !SAFE_MAGNITUDES.contains(&max_magnitude) {
                return None;
            }
        }
        Some(())
    }

    /// Orthogonalises the later columns against each of the first `pivot_count`, and appends the
    /// corresponding rows of the triangular factor to `factor`.
    fn eliminate_columns(&mut self, pivot_count: usize, factor: &mut Self) {
        let mut weighted_pivot = Vec::new();
        for pivot_index in 0..pivot_count {
            let (earlier_columns, later_columns) = self.columns.split_at_mut(pivot_index + 1);
            let pivot = &earlier_columns[pivot_index];
            weighted_pivot.clear();
            weighted_pivot.extend(zip(pivot, &self.weights).map(|(value, weight)| value * weight));
            let squared_norm = dot(&weighted_pivot, pivot);
            factor.weights.push(squared_norm);
            for column in &mut factor.columns[..pivot_index] {
                column.push(0.0);
            }
            factor.columns[pivot_index].push(1.0);
            let factor_columns = &mut factor.columns[pivot_index + 1..];
            dispatch!(Level::new(), _ => {
                for (column, factor_column) in zip(later_columns, factor_columns) {
                    let projection = if squared_norm.is_normal() {
                        dot(&weighted_pivot, column) / squared_norm
                    } else {
                        0.0
                    };
                    factor_column.push(projection);
                    for (value, pivot_value) in zip(column, pivot) {
                        *value = (-projection).mul_add(*pivot_value, *value);
                    }
                }
            });
        }
    }

    /// Replaces the matrix by its triangular factor.
    fn triangularize(&mut self) {
        let mut factor = Self::new(self.columns.len());
        self.eliminate_columns(self.columns.len(), &mut factor);
        *self = factor;
    }
}

/// A block-triangular factor of an augmented design matrix.
struct Factorization {
    /// For each group in turn, `local_column_count` rows that span all the columns.
    local: WeightedMatrix,
    local_column_count: usize,
    /// One row of the data from each group.
    group_representatives: Vec<u32>,
    /// The factor of the remaining columns, pooled over the groups.
    pooled: WeightedMatrix,
}

impl Factorization {
    fn without_groups(design: &Design, row_count: usize) -> Option<Self> {
        let rows: Vec<u32> = (0..row_count as u32).collect();
        let mut pooled = WeightedMatrix::new(design.len());
        for chunk in rows.chunks(CHUNK_ROW_COUNT) {
            pooled.append_rows(design, chunk)?;
            pooled.triangularize();
        }
        Some(Self {
            local: WeightedMatrix::new(design.len()),
            local_column_count: 0,
            group_representatives: Vec::new(),
            pooled,
        })
    }

    fn with_groups(design: &Design, groups: UniqueRows, local_column_count: usize) -> Option<Self> {
        let group_of = |row: u32| groups.classes[row as usize];
        let mut rows: Vec<u32> = (0..groups.classes.len() as u32).collect();
        rows.sort_by_key(|&row| group_of(row));
        let mut local = WeightedMatrix::new(design.len());
        let mut pooled = WeightedMatrix::new(design.len() - local_column_count);
        let mut group = WeightedMatrix::new(design.len());
        for group_rows in rows.chunk_by(|&a, &b| group_of(a) == group_of(b)) {
            group.clear();
            group.append_rows(design, group_rows)?;
            group.eliminate_columns(local_column_count, &mut local);
            let remainders = &group.columns[local_column_count..];
            for (column, remainder) in zip(&mut pooled.columns, remainders) {
                column.extend(remainder);
            }
            pooled.weights.extend(&group.weights);
            if pooled.weights.len() > CHUNK_ROW_COUNT + design.len() {
                pooled.triangularize();
            }
        }
        pooled.triangularize();
        Some(Self {
            local,
            local_column_count,
            group_representatives: groups.representatives,
            pooled,
        })
    }

    fn build_sum_of_squares(
        &self,
        graph: &mut Graph,
        form: &AffineForm,
        scales: &Scales,
    ) -> NodeId {
        let mut gather_by_group = |id: NodeId, indices: &IndexList| {
            let representatives = self.group_representatives.iter();
            graph.gather(
                id,
                representatives.map(|&row| indices[row as usize]).collect(),
            )
        };
        let grouped_unknowns: Vec<NodeId> = form
            .grouped
            .iter()
            .map(|term| gather_by_group(term.id, &term.indices))
            .collect();
        let divisors = scales
            .group_divisors
            .iter()
            .map(|(id, indices)| gather_by_group(*id, indices))
            .collect();
        let shared_unknowns: Vec<NodeId> = form.shared.iter().map(|term| term.id).collect();
        let builder = SumOfSquaresBuilder {
            factors: &scales.factors,
            divisors,
            shared_unknowns: graph.concat(&shared_unknowns),
        };

        let mut sums = Vec::new();
        // The rows that have the same pivot form one vector over the groups.
        for pivot_index in 0..self.local_column_count {
            let rows: Vec<usize> = (pivot_index..self.local.weights.len())
                .step_by(self.local_column_count)
                .collect();
            sums.push(builder.build(graph, &self.local, &rows, &grouped_unknowns));
        }
        let pooled_rows: Vec<usize> = (0..self.pooled.weights.len()).collect();
        let chunk_len = if graph.len(builder.shared_unknowns) <= MAX_UNROLLED_COLUMNS {
            1
        } else {
            pooled_rows.len().max(1)
        };
        for rows in pooled_rows.chunks(chunk_len) {
            sums.push(builder.build(graph, &self.pooled, rows, &[]));
        }
        graph.add_all(&sums)
    }
}

struct SumOfSquaresBuilder<'a> {
    /// Scalars that multiply every residual, outermost first.
    factors: &'a [NodeId],
    /// Vectors that divide the residuals, with one element for each group.
    divisors: Vec<NodeId>,
    /// The concatenation of the unknowns that all rows use.
    shared_unknowns: NodeId,
}

impl SumOfSquaresBuilder<'_> {
    /// The weighted sum of the squared residuals of `rows` of `matrix`, whose first columns are the
    /// coefficients of `grouped_unknowns`.
    fn build(
        &self,
        graph: &mut Graph,
        matrix: &WeightedMatrix,
        rows: &[usize],
        grouped_unknowns: &[NodeId],
    ) -> NodeId {
        let mut residuals = self.build_residuals(graph, matrix, rows, grouped_unknowns);
        let sqrt_weights = rows.iter().map(|&row| matrix.weights[row].sqrt());
        let sqrt_weights = graph.constant(sqrt_weights.collect::<Vec<_>>());
        residuals = graph.mul(sqrt_weights, residuals);
        for &divisor in &self.divisors {
            residuals = graph.map(Func::Div, &[residuals, divisor]);
        }
        for &factor in self.factors.iter().rev() {
            residuals = graph.mul(factor, residuals);
        }
        let squares = graph.unary(Func::Square, residuals);
        graph.sum(squares)
    }

    fn build_residuals(
        &self,
        graph: &mut Graph,
        matrix: &WeightedMatrix,
        rows: &[usize],
        grouped_unknowns: &[NodeId],
    ) -> NodeId {
        let build_column = |graph: &mut Graph, column_index: usize| {
            let entries = rows.iter().map(|&row| matrix.columns[column_index][row]);
            graph.constant(entries.collect::<Vec<_>>())
        };
        let offset_index = matrix.columns.len() - 1;
        let shared_count = graph.len(self.shared_unknowns);
        let mut unrolled_unknowns = grouped_unknowns.to_vec();
        let mut residuals = if shared_count <= MAX_UNROLLED_COLUMNS {
            for index in 0..shared_count {
                unrolled_unknowns.push(graph.element(self.shared_unknowns, index));
            }
            graph.scalar_constant(0.0)
        } else {
            let shared_columns = &matrix.columns[grouped_unknowns.len()..offset_index];
            let entries = rows
                .iter()
                .flat_map(|&row| shared_columns.iter().map(move |column| column[row]));
            let entries = graph.constant(entries.collect::<Vec<_>>());
            graph.mat_mul(entries, self.shared_unknowns, [rows.len(), shared_count, 1])
        };
        for (column_index, &unknown) in unrolled_unknowns.iter().enumerate() {
            let coefficients = build_column(graph, column_index);
            if graph.as_scalar_constant(coefficients) != Some(0.0) {
                let product = graph.mul(coefficients, unknown);
                residuals = graph.add(residuals, product);
            }
        }
        let offsets = build_column(graph, offset_index);
        graph.add(residuals, offsets)
    }
}
