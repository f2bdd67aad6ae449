//! Detects the hierarchies that a model writes in non-centred form, such as `mu + tau * z`.

use rustc_hash::{FxHashMap, FxHashSet};

use super::correlated::MAX_CORRELATED_LEN;
use super::hierarchy::Hierarchy;
use super::rows::{CorrelatedRows, has_short_rows};
use crate::expr::axis_ops::broadcast_rows;
use crate::expr::{Expr, NodeKey, Shape, transpose};
use crate::ir::{Func, Op};
use crate::lower::analysis::UseGraph;

/// The first hierarchy that the model computes from each of `standard_latents`.
pub(super) fn detect_non_centered(
    uses: &UseGraph,
    standard_latents: &FxHashMap<NodeKey, &Expr>,
) -> FxHashMap<NodeKey, Hierarchy> {
    let mut detector = Detector {
        uses,
        standard_latents,
        scaled_latents: FxHashMap::default(),
        vector_dependents: FxHashSet::default(),
        hierarchies: FxHashMap::default(),
    };
    for (&key, &z) in standard_latents {
        let unscaled = ScaledLatent { z, scale: None };
        detector.scaled_latents.insert(key, unscaled);
        if z.size() > 1 {
            detector.vector_dependents.insert(key);
        }
    }
    for node in uses.nodes() {
        detector.visit_node(node);
    }
    detector
        .hierarchies
        .retain(|key, _| has_single_scaling(uses, standard_latents[key]));
    detector.hierarchies
}

/// Whether every use of `z` multiplies or divides it by the same expression.
///
/// Otherwise the data inform `z` itself, as in a measurement-error or a factor model. A centering
/// would attribute that information to one product, and fail where its factor is near zero.
fn has_single_scaling(uses: &UseGraph, z: &Expr) -> bool {
    let mut factors = FxHashSet::default();
    let mut pending = vec![z];
    while let Some(operand) = pending.pop() {
        for &user in uses.users(operand) {
            match (user.op(), user.args()) {
                (Ok(Op::Reshape | Op::Gather(_)), _) => pending.push(user),
                (Ok(Op::Map(Func::Mul | Func::Div) | Op::MatMul { .. }), [a, b]) => {
                    factors.insert(strip_views(if a.key() == operand.key() { b } else { a }).key());
                }
                _ => return false,
            }
        }
    }
    factors.len() == 1
}

/// The expression of which `expr` is a reshaped, gathered or broadcast view.
fn strip_views(mut expr: &Expr) -> &Expr {
    while let (Ok(Op::Reshape | Op::Gather(_) | Op::Broadcast), [arg]) = (expr.op(), expr.args()) {
        expr = arg;
    }
    expr
}

/// A standard latent times a scale.
#[derive(Clone)]
struct ScaledLatent<'a> {
    z: &'a Expr,
    /// `None` until something multiplies `z`.
    scale: Option<Expr>,
}

impl ScaledLatent<'_> {
    fn has_uncertain_scale(&self) -> bool {
        self.scale
            .as_ref()
            .is_some_and(|scale| !scale.is_constant())
    }
}

struct Detector<'a> {
    uses: &'a UseGraph<'a>,
    standard_latents: &'a FxHashMap<NodeKey, &'a Expr>,
    /// The visited nodes that are a standard latent times a scale.
    scaled_latents: FxHashMap<NodeKey, ScaledLatent<'a>>,
    /// The visited nodes that depend on a standard latent of more than one element.
    vector_dependents: FxHashSet<NodeKey>,
    hierarchies: FxHashMap<NodeKey, Hierarchy>,
}

impl<'a> Detector<'a> {
    fn visit_node(&mut self, node: &'a Expr) {
        let args = node.args();
        if args
            .iter()
            .any(|arg| self.vector_dependents.contains(&arg.key()))
        {
            self.vector_dependents.insert(node.key());
        }
        match (node.op(), args) {
            (Ok(Op::Reshape | Op::Gather(_)), [arg]) => {
                if let Some(scaled) = self.scaled_latents.get(&arg.key()).cloned() {
                    self.scaled_latents.insert(node.key(), scaled);
                }
            }
            (Ok(Op::Map(Func::Add)), [a, b]) => {
                self.visit_shift(a, b);
                self.visit_shift(b, a);
            }
            (Ok(Op::Map(Func::Mul)), [a, b]) => {
                self.visit_scaling(node, Func::Mul, a, b);
                self.visit_scaling(node, Func::Mul, b, a);
            }
            (Ok(Op::Map(Func::Div)), [a, b]) => self.visit_scaling(node, Func::Div, a, b),
            (
                Ok(&Op::MatMul {
                    rows,
                    inner,
                    columns,
                }),
                [a, b],
            ) => self.visit_mat_mul(node, a, b, [rows, inner, columns]),
            _ => {}
        }
    }

    /// If `operand` is a scaled latent, returns it, with `other` as a scalar or in its shape.
    fn match_operands(&self, operand: &Expr, other: &Expr) -> Option<(ScaledLatent<'a>, Expr)> {
        let scaled = self.scaled_latents.get(&operand.key())?.clone();
        let z = scaled.z;
        if other.shape().is_scalar() {
            Some((scaled, other.clone()))
        } else if operand.size() == z.size() && other.size() == z.size() {
            Some((scaled, other.reshape(z.shape().clone())))
        } else {
            None
        }
    }

    /// Visits `operand + other`, in which `other` may be the location of a hierarchy.
    fn visit_shift(&mut self, operand: &Expr, other: &Expr) {
        if let Some((scaled, shift)) = self.match_operands(operand, other)
            && scaled.has_uncertain_scale()
            && let Some(Hierarchy::LocationScale { location, .. }) =
                self.hierarchies.get_mut(&scaled.z.key())
        {
            *location = shift;
        }
    }

    /// Visits `node`, which multiplies or divides `operand` by `other`, according to `func`.
    fn visit_scaling(&mut self, node: &Expr, func: Func, operand: &Expr, other: &Expr) {
        let Some((scaled, mut factor)) = self.match_operands(operand, other) else {
            return;
        };
        let z = scaled.z;
        // A further factor, as in `z * local * global`, is part of the scale if the model uses the
        // partial product nowhere else.
        let extends_scale = scaled.has_uncertain_scale()
            && self.uses.users(operand).len() == 1
            && !self.vector_dependents.contains(&other.key());
        if !extends_scale && self.hierarchies.contains_key(&z.key()) {
            return;
        }
        let previous_scale = scaled.scale.unwrap_or_else(|| 1.into());
        if previous_scale.size() > z.size() {
            // The scale is a matrix, and each element of `factor` multiplies one of its rows.
            factor = broadcast_rows(&factor, previous_scale.shape());
        }
        let scale = Expr::map(func, &[&previous_scale, &factor]);
        if !scale.is_constant() {
            let hierarchy = Hierarchy::location_scale(0.into(), scale.clone());
            self.hierarchies.insert(z.key(), hierarchy);
        }
        let scale = Some(scale);
        self.scaled_latents
            .insert(node.key(), ScaledLatent { z, scale });
    }

    /// Visits `node`, the matrix product of `a` and `b`, of which one may be an uncertain square
    /// factor and the other a standard latent.
    fn visit_mat_mul(&mut self, node: &Expr, a: &'a Expr, b: &'a Expr, dims: [usize; 3]) {
        let [rows, inner, columns] = dims;
        let is_match = |z: &Expr, factor: &Expr| {
            self.standard_latents.contains_key(&z.key()) && !factor.is_constant()
        };
        let match_short_rows = |factor: &Expr, vector_count: usize, is_transposed: bool| {
            let shape = Shape::new(&[vector_count, inner]);
            has_short_rows(&shape).then(|| {
                Hierarchy::rows(
                    CorrelatedRows::new(&0.into(), factor, &shape),
                    is_transposed,
                )
            })
        };
        let (z, hierarchy) = if is_match(b, a) && rows == inner && columns == 1 {
            let is_supported_size = (2..=MAX_CORRELATED_LEN).contains(&rows);
            let hierarchy = Hierarchy::location_scale(0.into(), a.clone());
            (b, is_supported_size.then_some(hierarchy))
        } else if is_match(b, a) && rows == inner && rows > 1 {
            (b, match_short_rows(a, columns, true))
        } else if is_match(a, b) && columns == inner && columns > 1 {
            (a, match_short_rows(&transpose(b), rows, false))
        } else {
            return;
        };
        if let Some(hierarchy) = hierarchy
            && !self.hierarchies.contains_key(&z.key())
        {
            self.hierarchies.insert(z.key(), hierarchy);
            if columns == 1 {
                let scale = Some(a.clone());
                self.scaled_latents
                    .insert(node.key(), ScaledLatent { z, scale });
            }
        }
    }
}
