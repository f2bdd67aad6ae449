//! Types that every kind of partial centering shares.

use std::ops::{AddAssign, Range};

use rand::RngExt;

use crate::exec::{Evaluator, Function};
use crate::expr::{Expr, Shape};
use crate::ir::NodeId;
use crate::math::Rng;

/// The centering parameters of a group: a Gaussian pseudo-observation of each element, in
/// square-root information form.
pub(super) struct PseudoObservation {
    pub sqrt_precision: Expr,
    /// The observed value times `sqrt_precision`.
    pub scaled_mean: Expr,
}

impl PseudoObservation {
    /// New variables of the given shape.
    pub(super) fn new(shape: &Shape) -> Self {
        Self {
            sqrt_precision: Expr::variable(shape.clone()),
            scaled_mean: Expr::variable(shape.clone()),
        }
    }

    pub(super) fn map(&self, function: impl Fn(&Expr) -> Expr) -> Self {
        Self {
            sqrt_precision: function(&self.sqrt_precision),
            scaled_mean: function(&self.scaled_mean),
        }
    }
}

/// A group's change of variables, once it is in the graph.
pub(super) struct ImportedGroup {
    /// The standard variates, as a function of the group's coordinates.
    pub z: Expr,
    /// The pointwise log Jacobian determinant of that function.
    pub log_jacobian: NodeId,
    pub outputs: ForwardOutputs,
}

/// The outputs of a group's [`Bijection::forward`], in the order that its module defines.
#[derive(Clone)]
pub(super) struct ForwardOutputs {
    pub kind: GroupKind,
    pub nodes: Vec<NodeId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum GroupKind {
    /// Each element is standardised separately.
    Elementwise,
    /// The elements are whitened jointly, by a dense Cholesky factor.
    Correlated,
    /// The elements are whitened jointly, by a backward and a forward recursion.
    Series,
}

/// The indices of one group's values.
#[derive(Clone)]
pub(super) struct GroupRanges {
    /// In the state, the coordinates.
    pub coordinates: Range<usize>,
    /// In the state, each element's `sqrt_precision`, followed by each element's `scaled_mean`.
    pub parameters: Range<usize>,
    /// The group's elements among those of all groups.
    pub elements: Range<usize>,
}

/// The compiled change of variables, in both directions.
#[derive(Clone)]
pub(super) struct Bijection {
    /// Maps a state to `z`, and to the quantities on which its conditional posterior depends.
    pub forward: Evaluator,
    /// Maps the outputs of `forward`, followed by centering parameters, to coordinates.
    pub inverse: Evaluator,
}

impl Bijection {
    pub(super) fn new(forward: &Function, inverse: &Function) -> Self {
        Self {
            forward: forward.create_evaluator(),
            inverse: inverse.create_evaluator(),
        }
    }
}

/// Weighted measurements of how the rest of the model acts on one element `x` of a hierarchy. Each
/// field is a sum over states.
#[derive(Clone, Copy, Default)]
pub(super) struct Curvature {
    /// The prior variance of `x`, which multiplies each of the other fields.
    pub weight: f64,
    /// The negative second derivative in `x` of the log density, excluding the prior of `x`.
    pub precision: f64,
    /// The value of `x`.
    pub value: f64,
    /// The first derivative in `x` of the log density, excluding the prior of `x`.
    pub gradient: f64,
}

impl Curvature {
    pub(super) fn weighted(weight: f64, precision: f64, value: f64, gradient: f64) -> Self {
        Self {
            weight,
            precision: precision * weight,
            value: value * weight,
            gradient: gradient * weight,
        }
    }

    pub(super) fn is_finite(&self) -> bool {
        [self.weight, self.precision, self.value, self.gradient]
            .iter()
            .all(|field| field.is_finite())
    }
}

impl AddAssign for Curvature {
    fn add_assign(&mut self, other: Self) {
        self.weight += other.weight;
        self.precision += other.precision;
        self.value += other.value;
        self.gradient += other.gradient;
    }
}

/// `step` with a random sign. Perturbing many elements at once by such steps estimates the diagonal
/// of the Hessian, because the off-diagonal contributions have mean zero.
pub(super) fn draw_signed_step(rng: &mut Rng, step: f64) -> f64 {
    if rng.random() { step } else { -step }
}
