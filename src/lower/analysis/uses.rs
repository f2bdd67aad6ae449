//! Forward data-flow analysis of expressions: how the terms of a model use a latent.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::expr::axis_ops::columns;
use crate::expr::{Expr, NodeKey, Shape};
use crate::ir::{Func, Op};
use crate::model::Model;

/// The maximum number of nodes that `find_noise_scale` visits. It is a heuristic that bounds the
/// search; a scale that is not found costs only sampling efficiency.
const MAX_VISITED_NODES: usize = 100;

/// `x` as an unlabelled vector, or as a scalar if it has one element.
pub(in crate::lower) fn flatten(x: &Expr) -> Expr {
    x.reshape(if x.size() == 1 {
        Shape::default()
    } else {
        Shape::new(&[x.size()])
    })
}

/// The first of `indices`, if they are consecutive and there is at least one.
pub(in crate::lower) fn match_contiguous_indices(indices: &[u32]) -> Option<usize> {
    let first = *indices.first()?;
    let is_contiguous = indices.array_windows().all(|&[a, b]| b == a + 1);
    is_contiguous.then_some(first as usize)
}

/// The discrete latents of `model`, and the subexpressions of `roots` that depend on any of them.
pub(in crate::lower) fn find_discrete_dependents<'a>(
    model: &Model,
    roots: impl Iterator<Item = &'a Expr>,
) -> FxHashSet<NodeKey> {
    let mut dependents: FxHashSet<NodeKey> = model
        .latents()
        .iter()
        .filter(|latent| latent.support.is_discrete())
        .map(|latent| latent.variable.key())
        .collect();
    if dependents.is_empty() {
        return dependents;
    }
    for expr in Expr::post_order(roots, |expr| !expr.is_constant()) {
        if expr
            .args()
            .iter()
            .any(|arg| dependents.contains(&arg.key()))
        {
            dependents.insert(expr.key());
        }
    }
    dependents
}

/// The function `factor * x + offset` through which the likelihood observes a series `x`, such as
/// a standardised residual.
#[derive(Clone)]
pub(in crate::lower) struct AffineObservation {
    pub factor: Expr,
    pub offset: Expr,
}

impl AffineObservation {
    fn new(factor: Expr, offset: Expr) -> Self {
        Self { factor, offset }
    }

    fn identity() -> Self {
        Self::new(1.into(), 0.into())
    }

    /// Composes this function with the node `user`, or returns `None` unless that is affine in
    /// `series.container`.
    fn compose_with(&self, user: &Expr, series: &EmbeddedSeries) -> Option<Self> {
        let Self { factor, offset } = self;
        let x = &series.container;
        let is_first_arg = user.args()[0].key() == x.key();
        let has_same_size = user.size() == x.size();
        let other_index = if is_first_arg {
            user.args().len() - 1
        } else {
            0
        };
        let mut other = flatten(&user.args()[other_index]);
        if has_same_size && x.size() > series.len && other.size() == x.size() {
            other = columns(&other, series.start, series.len);
        }
        Some(match user.op().ok()? {
            Op::Reshape => self.clone(),
            Op::Gather(indices) if has_same_size && match_contiguous_indices(indices).is_some() => {
                self.clone()
            }
            // The series is complete only once its first element has been prepended.
            Op::Concat if user.size() == series.len && !has_same_size => Self::identity(),
            Op::Concat if x.size() >= series.len => self.clone(),
            _ if user.size() < series.len || !has_same_size => return None,
            Op::Map(Func::Add) => Self::new(factor.clone(), offset + other),
            Op::Map(Func::Sub) if is_first_arg => Self::new(factor.clone(), offset - other),
            Op::Map(Func::Sub) => Self::new(-factor, other - offset),
            // A vector of factors may contain zeros, which could not be inverted.
            Op::Map(Func::Mul) if other.size() == 1 => Self::new(factor * &other, offset * &other),
            Op::Map(Func::Div) if is_first_arg => Self::new(factor / &other, offset / &other),
            _ => return None,
        })
    }
}

/// A series of `len` elements that begins at index `start` of the vector `container`.
struct EmbeddedSeries {
    container: Expr,
    start: usize,
    len: usize,
}

/// The non-constant subexpressions of some terms, and the users of each vector among them.
pub(in crate::lower) struct UseGraph<'a> {
    nodes: Vec<&'a Expr>,
    users: FxHashMap<NodeKey, Vec<&'a Expr>>,
}

impl<'a> UseGraph<'a> {
    pub(in crate::lower) fn new(roots: impl Iterator<Item = &'a Expr>) -> Self {
        let nodes = Expr::post_order(roots, |expr| !expr.is_constant());
        let mut users: FxHashMap<NodeKey, Vec<&Expr>> = FxHashMap::default();
        for &node in &nodes {
            for arg in node.args().iter().filter(|arg| arg.size() > 1) {
                users.entry(arg.key()).or_default().push(node);
            }
        }
        Self { nodes, users }
    }

    /// The subexpressions in post-order.
    pub(in crate::lower) fn nodes(&self) -> &[&'a Expr] {
        &self.nodes
    }

    /// The nodes that have the vector `x` as an argument. A scalar has none.
    pub(in crate::lower) fn users(&self, x: &Expr) -> &[&'a Expr] {
        self.users.get(&x.key()).map_or(&[], Vec::as_slice)
    }

    /// Follows a chain of affine users of the series in `x`, which has `len` elements when it is
    /// complete. Returns the composed function at each node, beginning with the identity.
    pub(in crate::lower) fn find_observations(
        &self,
        x: &Expr,
        len: usize,
    ) -> Vec<AffineObservation> {
        let mut series = EmbeddedSeries {
            container: x.clone(),
            start: 0,
            len,
        };
        let mut observations = vec![AffineObservation::identity()];
        loop {
            let current = &observations[observations.len() - 1];
            let next = self
                .users(&series.container)
                .iter()
                .find_map(|&user| Some((user, current.compose_with(user, &series)?)));
            let Some((user, observation)) = next else {
                return observations;
            };
            if series.container.size() >= len && matches!(user.op(), Ok(Op::Concat)) {
                let key = series.container.key();
                let preceding_args = user.args().iter().take_while(|arg| arg.key() != key);
                series.start += preceding_args.map(Expr::size).sum::<usize>();
            }
            series.container = user.clone();
            observations.push(observation);
        }
    }

    /// The scale of the first standardised residual that is linear in `x`, unless it is constant.
    pub(in crate::lower) fn find_noise_scale(&self, x: &Expr) -> Option<Expr> {
        let is_square = |node: &&Expr| matches!(node.op(), Ok(Op::Map(Func::Square)));
        let mut pending = self.users(x).to_vec();
        for _ in 0..MAX_VISITED_NODES {
            let node = pending.pop()?;
            match (node.op().ok()?, node.args()) {
                (Op::Map(Func::Div), [_, scale])
                    if scale.size() == 1 && self.users(node).iter().any(is_square) =>
                {
                    return (!scale.is_constant()).then(|| flatten(scale));
                }
                (Op::Map(Func::Add | Func::Sub | Func::Neg | Func::Mul | Func::Div), _)
                | (Op::Reshape | Op::Gather(_) | Op::Concat | Op::MatMul { .. }, _) => {
                    pending.extend(self.users(node));
                }
                _ => {}
            }
        }
        None
    }
}
