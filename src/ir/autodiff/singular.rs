//! Derivatives at the singular points of elementwise functions, such as `sqrt(0)` and `ln(0)`.
//!
//! Where a density is finite in a neighborhood of a point, a value on the boundary of a function's
//! domain is at a local extremum, and an infinite value is locally constant. Neither contributes to
//! the gradient, but the chain rule computes that contribution as `0 * inf`, which is NaN.

use super::Adjoint;
use crate::ir::{Func, Graph, NodeId};

/// How differentiation treats singular points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Singularities {
    /// The plain chain rule, which is faster, and whose result may be NaN or infinite.
    Propagate,
    /// A contribution that is not finite because its node is at a singular point is zero. One that
    /// overflows at a regular point stays infinite.
    Mask,
}

impl Graph {
    /// Replaces `contribution`, from the elementwise node `id` to one of its arguments, by zero
    /// where it is not finite and `id` is at a singular point.
    pub(super) fn mask_singular_contribution(
        &mut self,
        id: NodeId,
        func: Func,
        contribution: Adjoint,
    ) -> Adjoint {
        let args = self[id].args.clone();
        let zero = self.scalar_constant(0.0);
        let mut is_regular = self.build_finite_test(id);
        for (arg_index, &arg) in args.iter().enumerate() {
            let mut is_arg_regular = self.build_finite_test(arg);
            // These functions can have a finite value and an infinite derivative at zero.
            if matches!(
                (func, arg_index),
                (Func::Sqrt | Func::Pow, 0) | (Func::Special(_), _)
            ) {
                let is_zero = self.map(Func::Equal, &[arg, zero]);
                is_arg_regular = self.map(Func::Select, &[is_zero, zero, is_arg_regular]);
            }
            is_regular = self.mul(is_regular, is_arg_regular);
        }
        let finite_part = self.zero_non_finite(contribution.id);
        Adjoint::masked(self.map(Func::Select, &[is_regular, contribution.id, finite_part]))
    }

    /// `x` where it is finite, and zero elsewhere.
    pub(super) fn zero_non_finite(&mut self, x: NodeId) -> NodeId {
        let is_finite = self.build_finite_test(x);
        let zero = self.scalar_constant(0.0);
        self.map(Func::Select, &[is_finite, x, zero])
    }

    fn build_finite_test(&mut self, x: NodeId) -> NodeId {
        let magnitude = self.unary(Func::Abs, x);
        let infinity = self.scalar_constant(f64::INFINITY);
        self.map(Func::Less, &[magnitude, infinity])
    }
}
