//! Constructors and simplification rules for the operations that move or reduce elements:
//! broadcast, sum, gather, scatter, concatenation and matrix multiplication.

use std::ops::Range;

use super::interpret::to_index;
use super::{Args, Func, Graph, IndexList, NodeId, Op};

/// The maximum number of columns for which the product of a constant matrix is split into
/// matrix-vector products. It is a heuristic that trades their fast kernel against program size.
const MAX_SPLIT_COLUMNS: usize = 64;
/// The maximum side of a matrix that is unrolled into scalars. It is a heuristic that trades the
/// overhead of the general kernel against program size.
const MAX_UNROLLED_SIDE: usize = 4;
/// The maximum number of arguments of a concatenation that `gather` searches. It is a heuristic
/// that bounds the cost of the linear search.
const MAX_SEARCHED_CONCAT_ARGS: usize = 64;

/// Whether `indices` is `0..len`.
fn is_identity(indices: &[u32], len: usize) -> bool {
    indices.len() == len && indices.iter().copied().eq(0..len as u32)
}

impl Graph {
    /// Broadcasts `x`, which is a scalar or already has length `len`.
    pub(crate) fn broadcast(&mut self, x: NodeId, len: usize) -> NodeId {
        match len {
            _ if self.len(x) == len => x,
            0 => self.constant([]),
            _ => self.intern(Op::Broadcast, &[x], len),
        }
    }

    /// Matches `x` as `factor * rest` for a scalar `factor`, and returns the two.
    pub(crate) fn split_scalar_factor(&mut self, x: NodeId) -> Option<(NodeId, NodeId)> {
        match self.as_map(x)? {
            (Func::Mul, &[a, b]) if self.len(a) == 1 && self.len(b) > 1 => Some((a, b)),
            (Func::Neg, &[b]) => Some((self.scalar_constant(-1.0), b)),
            _ => None,
        }
    }

    /// Applies `linear_map` to `x`, and multiplies by the scalar factors of `x` afterwards. This
    /// saves multiplications if the result is shorter than `x`.
    fn hoist_scalar_factors(
        &mut self,
        mut x: NodeId,
        linear_map: impl FnOnce(&mut Self, NodeId) -> NodeId,
    ) -> NodeId {
        let mut factors = Args::new();
        while let Some((factor, rest)) = self.split_scalar_factor(x) {
            factors.push(factor);
            x = rest;
        }
        let mut result = linear_map(self, x);
        for &factor in factors.iter().rev() {
            result = self.mul(factor, result);
        }
        result
    }

    pub(crate) fn sum(&mut self, x: NodeId) -> NodeId {
        if self.len(x) == 1 {
            return x;
        }
        self.hoist_scalar_factors(x, |graph, x| match graph[x].op {
            Op::Broadcast => graph.scale(graph.len(x) as f64, graph[x].args[0]),
            Op::Scatter(_) => graph.sum(graph[x].args[0]),
            _ => graph.fold_or_intern(Op::Sum, &[x], 1),
        })
    }

    pub(crate) fn slice(&mut self, x: NodeId, range: Range<usize>) -> NodeId {
        self.gather(x, (range.start as u32..range.end as u32).collect())
    }

    pub(crate) fn element(&mut self, x: NodeId, index: usize) -> NodeId {
        self.slice(x, index..index + 1)
    }

    /// Chunk number `index` of `x`, where each chunk has `chunk_len` elements.
    pub(super) fn chunk(&mut self, x: NodeId, index: usize, chunk_len: usize) -> NodeId {
        self.slice(x, index * chunk_len..(index + 1) * chunk_len)
    }

    /// Splits `x` into consecutive slices that have the lengths of `templates`.
    pub(crate) fn split_like(&mut self, x: NodeId, templates: &[NodeId]) -> Vec<NodeId> {
        let mut slices = Vec::with_capacity(templates.len());
        let mut start = 0;
        for &template in templates {
            let end = start + self.len(template);
            slices.push(self.slice(x, start..end));
            start = end;
        }
        slices
    }

    pub(crate) fn gather(&mut self, x: NodeId, indices: IndexList) -> NodeId {
        let len = indices.len();
        if len == 0 || self.len(self.strip_broadcast(x)) == 1 {
            return self.broadcast(self.strip_broadcast(x), len);
        }
        if is_identity(&indices, self.len(x)) {
            return x;
        }
        if len > 1 && indices.iter().all(|&index| index == indices[0]) {
            let element = self.gather(x, indices[..1].into());
            return self.broadcast(element, len);
        }
        match &self[x].op {
            Op::Gather(inner) => {
                let composed = indices.iter().map(|&index| inner[index as usize]).collect();
                return self.gather(self[x].args[0], composed);
            }
            Op::Concat if self[x].args.len() <= MAX_SEARCHED_CONCAT_ARGS => {
                let mut start = 0;
                for &part in &self[x].args {
                    let end = start + self.len(part) as u32;
                    if indices.iter().all(|index| (start..end).contains(index)) {
                        let shifted = indices.iter().map(|index| index - start).collect();
                        return self.gather(part, shifted);
                    }
                    start = end;
                }
            }
            _ => {}
        }
        self.fold_or_intern(Op::Gather(indices), &[x], len)
    }

    /// A dynamic gather by the constant `indices`, which becomes a static one if all are valid.
    pub(super) fn gather_by_constant(&mut self, x: NodeId, indices: NodeId) -> NodeId {
        let static_indices = self.values(indices).and_then(|values| {
            values
                .iter()
                .map(|&value| Some(to_index(value, self.len(x))? as u32))
                .collect()
        });
        match static_indices {
            Some(static_indices) => self.gather(x, static_indices),
            None => self.fold_or_intern(Op::DynamicGather, &[x, indices], self.len(indices)),
        }
    }

    pub(crate) fn scatter(&mut self, x: NodeId, indices: IndexList, len: usize) -> NodeId {
        if len == 1 {
            return self.sum(x);
        }
        if is_identity(&indices, len) {
            return x;
        }
        if let Op::Scatter(inner) = &self[x].op {
            let composed = inner.iter().map(|&index| indices[index as usize]).collect();
            return self.scatter(self[x].args[0], composed, len);
        }
        let is_reduction = len < indices.len();
        let scatter = |graph: &mut Self, x| graph.fold_or_intern(Op::Scatter(indices), &[x], len);
        if is_reduction {
            self.hoist_scalar_factors(x, scatter)
        } else {
            scatter(self, x)
        }
    }

    pub(crate) fn concat(&mut self, parts: &[NodeId]) -> NodeId {
        let parts: Args = parts
            .iter()
            .copied()
            .filter(|&part| self.len(part) > 0)
            .collect();
        if let [part] = *parts {
            return part;
        }
        let len = parts.iter().map(|&part| self.len(part)).sum();
        self.fold_or_intern(Op::Concat, &parts, len)
    }

    /// The transpose of the `rows` by `columns` matrix `x`.
    pub(crate) fn transpose(&mut self, x: NodeId, rows: usize, columns: usize) -> NodeId {
        if rows == 1 || columns == 1 {
            return x;
        }
        let indices = (0..rows * columns)
            .map(|index| (index % rows * columns + index / rows) as u32)
            .collect();
        self.gather(x, indices)
    }

    /// The product of the `rows` by `inner` matrix `a` and the `inner` by `columns` matrix `b`.
    pub(crate) fn mat_mul(&mut self, a: NodeId, b: NodeId, dims: [usize; 3]) -> NodeId {
        let [rows, inner, columns] = dims;
        if self.len(a) == 1 || self.len(b) == 1 {
            return self.mul(a, b);
        }
        if rows == 1 && columns == 1 {
            let product = self.mul(a, b);
            return self.sum(product);
        }
        if (2..=MAX_SPLIT_COLUMNS).contains(&columns)
            && rows > columns
            && self.is_constant(a)
            && !self.is_constant(b)
        {
            return self.mat_mul_by_columns(a, b, dims);
        }
        if inner <= MAX_UNROLLED_SIDE
            && rows.min(columns) <= MAX_UNROLLED_SIDE
            && rows.max(columns) > 2 * MAX_UNROLLED_SIDE
            && columns > 1
        {
            if rows <= columns {
                return self.mat_mul_unrolled(a, b, dims);
            }
            let b_transpose = self.transpose(b, inner, columns);
            let a_transpose = self.transpose(a, rows, inner);
            let product = self.mat_mul_unrolled(b_transpose, a_transpose, [columns, inner, rows]);
            return self.transpose(product, columns, rows);
        }
        let op = Op::MatMul {
            rows,
            inner,
            columns,
        };
        let multiply = |graph: &mut Self, a| graph.fold_or_intern(op, &[a, b], rows * columns);
        if columns < inner {
            self.hoist_scalar_factors(a, multiply)
        } else {
            multiply(self, a)
        }
    }

    /// Multiplies the constant `a` by one column of `b` at a time, which has a fast kernel.
    fn mat_mul_by_columns(&mut self, a: NodeId, b: NodeId, dims: [usize; 3]) -> NodeId {
        let [rows, inner, columns] = dims;
        let mut products = Args::new();
        for column in 0..columns {
            let indices = (0..inner).map(|row| (row * columns + column) as u32);
            let b_column = self.gather(b, indices.collect());
            products.push(self.mat_mul(a, b_column, [rows, inner, 1]));
        }
        let product_transpose = self.concat(&products);
        self.transpose(product_transpose, columns, rows)
    }

    /// Computes each row of the product as a linear combination of the rows of `wide`.
    fn mat_mul_unrolled(&mut self, small: NodeId, wide: NodeId, dims: [usize; 3]) -> NodeId {
        let [rows, inner, columns] = dims;
        let mut product_rows = Args::new();
        for row in 0..rows {
            let mut terms = Args::new();
            for index in 0..inner {
                let factor = self.element(small, row * inner + index);
                let wide_row = self.chunk(wide, index, columns);
                terms.push(self.mul(factor, wide_row));
            }
            product_rows.push(self.add_all(&terms));
        }
        self.concat(&product_rows)
    }
}
