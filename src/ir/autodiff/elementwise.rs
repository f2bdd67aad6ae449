//! The derivative of each elementwise function.

use super::Adjoint;
use crate::ir::Func::{self, *};
use crate::ir::{Graph, NodeId, Special};
use crate::math::simd::elementary::trigamma;

static TRIGAMMA: Special = Special {
    name: "trigamma",
    value: |x| trigamma(x[0]),
    partials: &[],
};

impl Adjoint {
    pub(super) fn masked(id: NodeId) -> Self {
        let is_masked = true;
        Self { id, is_masked }
    }

    fn with_id(self, id: NodeId) -> Self {
        Self { id, ..self }
    }

    pub(super) fn masked_if(self, condition: bool) -> Self {
        let is_masked = self.is_masked || condition;
        Self { is_masked, ..self }
    }
}

impl Graph {
    /// The contribution of the elementwise node `id` to the adjoint of its argument `arg_index`,
    /// or `None` if it is zero. It has the length of `id`, even if the argument is a scalar.
    pub(super) fn differentiate_map(
        &mut self,
        id: NodeId,
        func: Func,
        arg_index: usize,
        adjoint: Adjoint,
    ) -> Option<Adjoint> {
        let args = self[id].args.clone();
        let x = args[arg_index];
        // The other argument of a binary function.
        let other = args[usize::from(arg_index == 0 && args.len() > 1)];
        Some(match (func, arg_index) {
            (Floor | Detach | Unlikely | Less | LessEq | Equal, _) | (Select, 0) => return None,
            (Add, _) | (Sub | SubOrZero, 0) => adjoint,
            (Neg | Sub | SubOrZero, _) => self.negate_adjoint(adjoint),
            (Select, _) => self.mask_adjoint(adjoint, args[0], arg_index == 1),
            (Min | Max, _) => {
                let operands = match func {
                    Min => [args[0], args[1]],
                    _ => [args[1], args[0]],
                };
                let is_first_selected = self.map(LessEq, &operands);
                self.mask_adjoint(adjoint, is_first_selected, arg_index == 0)
            }
            (MulNoNan, 1) => Adjoint::masked(self.map(MulNoNan, &[other, adjoint.id])),
            (Div, 0) => self.divide_adjoint(adjoint, other),
            (Div | Recip, _) => {
                // This takes two steps, because `x * x` may overflow.
                let product = self.multiply_adjoint(adjoint, id);
                let quotient = match func {
                    Recip => self.multiply_adjoint(product, id),
                    _ => self.divide_adjoint(product, x),
                };
                self.negate_adjoint(quotient)
            }
            (Ln, _) => self.divide_adjoint(adjoint, x),
            (Ln1p, _) => {
                let divisor = self.add_constant(1.0, x);
                self.divide_adjoint(adjoint, divisor)
            }
            (Sqrt, _) => {
                let quotient = self.divide_adjoint(adjoint, id);
                adjoint.with_id(self.scale(0.5, quotient.id))
            }
            (Logit, _) => {
                let negated = self.unary(Neg, x);
                let complement = self.add_constant(1.0, negated);
                let divisor = self.mul(x, complement);
                // A probability of exactly 0 or 1, as in `Bernoulli(z * p)`, has a zero adjoint.
                let may_be_singular = !self.interval(id).is_finite();
                self.divide_adjoint(adjoint.masked_if(may_be_singular), divisor)
            }
            (Square, _) => {
                let product = self.multiply_adjoint(adjoint, x);
                adjoint.with_id(self.scale(2.0, product.id))
            }
            (Abs, _) => {
                let zero = self.scalar_constant(0.0);
                let is_positive = self.map(Less, &[zero, x]);
                let is_negative = self.map(Less, &[x, zero]);
                let sign = self.sub(is_positive, is_negative);
                Adjoint::masked(self.multiply_adjoint(adjoint, sign).id)
            }
            (Mul | MulNoNan, _) => self.multiply_adjoint(adjoint, other),
            _ => {
                let partial = self.build_partial(id, func, arg_index)?;
                // An argument of minus infinity has a zero partial derivative here, and its own
                // derivative is often NaN.
                let may_be_log_zero =
                    matches!(func, Exp | LogAddExp) && !self.interval(x).is_finite();
                self.multiply_adjoint(adjoint, partial)
                    .masked_if(may_be_log_zero)
            }
        })
    }

    /// The partial derivative of the elementwise node `id` with respect to argument `arg_index`,
    /// for the functions that need no special treatment in `differentiate_map`.
    fn build_partial(&mut self, id: NodeId, func: Func, arg_index: usize) -> Option<NodeId> {
        let args = self[id].args.clone();
        let x = args[arg_index];
        Some(match (func, arg_index) {
            (Exp, _) => id,
            (ExpM1, _) => self.unary(Exp, x),
            (Sigmoid, _) => {
                let negated = self.unary(Neg, x);
                let complement = self.unary(Sigmoid, negated);
                self.mul(id, complement)
            }
            (Softplus, _) => self.unary(Sigmoid, x),
            (Tanh, _) => {
                let square = self.unary(Square, id);
                let one = self.scalar_constant(1.0);
                self.sub(one, square)
            }
            (Sin, _) => self.unary(Cos, x),
            (Cos, _) => {
                let sine = self.unary(Sin, x);
                self.unary(Neg, sine)
            }
            (LnGamma, _) => self.unary(Digamma, x),
            (Digamma, _) => self.unary(Func::Special(&TRIGAMMA), x),
            (Pow, 0) => {
                let exponent = args[1];
                let reduced_exponent = self.add_constant(-1.0, exponent);
                let power = self.map(Pow, &[x, reduced_exponent]);
                self.map(MulNoNan, &[exponent, power])
            }
            (Pow, _) => {
                let ln_base = self.unary(Ln, args[0]);
                self.map(MulNoNan, &[id, ln_base])
            }
            (LogAddExp, _) => {
                let difference = self.map(SubOrZero, &args);
                let sign = if arg_index == 0 { 1.0 } else { -1.0 };
                let log_odds = self.scale(sign, difference);
                self.unary(Sigmoid, log_odds)
            }
            (Func::Special(special), _) => {
                let partial = (*special.partials.get(arg_index)?)?;
                self.map(Func::Special(partial), &args)
            }
            _ => unreachable!("{func:?} is introduced by fusion, which follows differentiation"),
        })
    }

    fn multiply_adjoint(&mut self, adjoint: Adjoint, partial: NodeId) -> Adjoint {
        let multiply = if adjoint.is_masked { MulNoNan } else { Mul };
        adjoint.with_id(self.map(multiply, &[adjoint.id, partial]))
    }

    /// Multiplies by the reciprocal where a mask requires it, or where the reciprocal is computed
    /// for fewer elements or at compile time.
    fn divide_adjoint(&mut self, adjoint: Adjoint, divisor: NodeId) -> Adjoint {
        if adjoint.is_masked
            || self.len(divisor) < self.len(adjoint.id)
            || self.is_constant(divisor)
        {
            let reciprocal = self.unary(Recip, divisor);
            self.multiply_adjoint(adjoint, reciprocal)
        } else {
            adjoint.with_id(self.map(Div, &[adjoint.id, divisor]))
        }
    }

    fn negate_adjoint(&mut self, adjoint: Adjoint) -> Adjoint {
        adjoint.with_id(self.unary(Neg, adjoint.id))
    }

    /// `adjoint` where the truth value of `condition` is `expected`, and zero elsewhere.
    fn mask_adjoint(&mut self, adjoint: Adjoint, condition: NodeId, expected: bool) -> Adjoint {
        let zero = self.scalar_constant(0.0);
        let args = if expected {
            [condition, adjoint.id, zero]
        } else {
            [condition, zero, adjoint.id]
        };
        Adjoint::masked(self.map(Select, &args))
    }

    fn add_constant(&mut self, constant: f64, x: NodeId) -> NodeId {
        let constant = self.scalar_constant(constant);
        self.add(constant, x)
    }
}
