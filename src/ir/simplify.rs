//! Constructors of elementwise nodes, and the algebraic identities that make them cheaper or more
//! accurate.

use smallvec::SmallVec;

use super::Func::{self, *};
use super::{Args, Graph, NodeId, Op};

/// The maximum magnitude of a power of two that is moved across other operations, and the
/// reciprocal of the minimum. It is a heuristic that limits the risk of overflow or underflow.
const MAX_EXACT_FACTOR: f64 = 1024.0;

impl Graph {
    /// The length of the result of an elementwise function of `args`.
    fn broadcast_len(&self, args: &[NodeId]) -> usize {
        args.iter()
            .map(|&arg| self.len(arg))
            .find(|&len| len != 1)
            .unwrap_or(1)
    }

    /// Applies `func` elementwise to `args`, of which the scalars are broadcast.
    pub(crate) fn map(&mut self, func: Func, args: &[NodeId]) -> NodeId {
        let len = self.broadcast_len(args);
        let mut args: Args = args.iter().map(|&arg| self.strip_broadcast(arg)).collect();
        let constants: Option<SmallVec<f64, 4>> = args
            .iter()
            .map(|&arg| self.as_scalar_constant(arg))
            .collect();
        let mapped = if let Some(constants) = constants {
            self.scalar_constant(func.apply(&constants))
        } else {
            // The canonical order of commutative operands is scalars first, then constants.
            if matches!(func, Add | Mul | Min | Max | Equal) {
                args.sort_unstable_by_key(|&arg| (self.len(arg), !self.is_constant(arg), arg));
            }
            let len = self.broadcast_len(&args);
            let simplified = match *args {
                _ if len == 0 => None,
                [x] => self.simplify_unary(func, x),
                [a, b] => self.simplify_binary(func, a, b),
                [condition, a, b] if func == Select => self.simplify_select(condition, a, b),
                _ => None,
            };
            simplified.unwrap_or_else(|| self.fold_or_intern(Op::Map(func), &args, len))
        };
        self.broadcast(mapped, len)
    }

    pub(crate) fn unary(&mut self, func: Func, x: NodeId) -> NodeId {
        self.map(func, &[x])
    }

    pub(crate) fn add(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.map(Add, &[a, b])
    }

    pub(crate) fn sub(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.map(Sub, &[a, b])
    }

    pub(crate) fn mul(&mut self, a: NodeId, b: NodeId) -> NodeId {
        self.map(Mul, &[a, b])
    }

    pub(crate) fn scale(&mut self, factor: f64, x: NodeId) -> NodeId {
        if factor == 1.0 {
            return x;
        }
        let factor = self.scalar_constant(factor);
        self.mul(factor, x)
    }

    /// Adds `terms` as a balanced tree, for shorter dependency chains and less rounding error.
    pub(crate) fn add_all(&mut self, terms: &[NodeId]) -> NodeId {
        match terms {
            [] => self.scalar_constant(0.0),
            [term] => *term,
            _ => {
                let (left, right) = terms.split_at(terms.len() / 2);
                let left = self.add_all(left);
                let right = self.add_all(right);
                self.add(left, right)
            }
        }
    }

    /// Matches `id` as `func(x)`, and returns `x`.
    fn match_unary(&self, func: Func, id: NodeId) -> Option<NodeId> {
        self.as_map(id)
            .filter(|&(actual, _)| actual == func)
            .map(|(_, args)| args[0])
    }

    /// Splits `id` into `factor * rest`, where `factor` is a signed power of two, which can be
    /// moved without rounding. The factor is 1 if there is none.
    fn split_exact_factor(&self, id: NodeId) -> (f64, NodeId) {
        match self.as_map(id) {
            Some((Neg, &[x])) => (-1.0, x),
            Some((Mul, &[a, x])) => self
                .as_scalar_constant(a)
                .filter(|&a| is_exact_factor(a))
                .map_or((1.0, id), |a| (a, x)),
            _ => (1.0, id),
        }
    }

    fn simplify_unary(&mut self, func: Func, x: NodeId) -> Option<NodeId> {
        // An expensive function is applied before a gather that lengthens its argument.
        if let Op::Gather(indices) = &self[x].op
            && (func.is_expensive() || matches!(func, Sqrt | Recip))
            && self.len(self[x].args[0]) < self.len(x)
        {
            let indices = indices.clone();
            let mapped = self.unary(func, self[x].args[0]);
            return Some(self.gather(mapped, indices));
        }
        // A logarithm or logit is applied before a gather if it then cancels an inverse link.
        if let Op::Gather(indices) = &self[x].op
            && let Some((inner, _)) = self.as_map(self[x].args[0])
            && matches!((func, inner), (Ln, Exp) | (Logit, Sigmoid))
        {
            let indices = indices.clone();
            let mapped = self.unary(func, self[x].args[0]);
            return Some(self.gather(mapped, indices));
        }
        if func == Abs && self.interval(x).low >= 0.0 {
            return Some(x);
        }
        let (inner, args) = self.as_map(x)?;
        let y = args[0];
        let z = args[args.len() - 1];
        Some(match (func, inner) {
            (Neg, Neg) | (Recip, Recip) | (Ln, Exp) | (Logit, Sigmoid) => y,
            (Exp, Ln) | (Square, Sqrt) if self.interval(y).low >= 0.0 => y,
            (Neg, Mul) if self.as_scalar_constant(y).is_some() => {
                self.scale(-self.as_scalar_constant(y)?, z)
            }
            (Abs | Square | ExpNegAbs | Cos, Neg | Abs) => self.unary(func, y),
            (Square, Div) if self.len(z) == 1 || self.is_constant(z) => {
                let reciprocal = self.unary(Recip, z);
                let product = self.mul(y, reciprocal);
                self.unary(Square, product)
            }
            (Ln, Sqrt | Recip) => {
                let ln = self.unary(Ln, y);
                self.scale(if inner == Sqrt { 0.5 } else { -1.0 }, ln)
            }
            (Ln, Mul | Div) if self.can_split_logarithm(y, z) || self.can_split_logarithm(z, y) => {
                let logarithms = [self.unary(Ln, y), self.unary(Ln, z)];
                self.map(if inner == Mul { Add } else { Sub }, &logarithms)
            }
            (Ln, Sigmoid) => {
                let negated = self.unary(Neg, y);
                let softplus = self.unary(Softplus, negated);
                self.unary(Neg, softplus)
            }
            (Ln1p, Exp) => self.unary(Softplus, y),
            (Ln1p, Neg) => {
                let softplus = self.unary(Softplus, self.match_unary(Sigmoid, y)?);
                self.unary(Neg, softplus)
            }
            _ => return None,
        })
    }

    /// Whether the logarithm of a product or quotient of `link` and `other` can be split so that it
    /// cancels an inverse link function, as in `ln(exposure * exp(eta))`.
    fn can_split_logarithm(&self, link: NodeId, other: NodeId) -> bool {
        let link = if matches!(self[link].op, Op::Gather(_)) {
            self[link].args[0]
        } else {
            link
        };
        matches!(self.as_map(link), Some((Exp | Sigmoid, _))) && self.interval(other).low >= 0.0
    }

    fn simplify_binary(&mut self, func: Func, a: NodeId, b: NodeId) -> Option<NodeId> {
        let left = self.as_scalar_constant(a);
        let right = self.as_scalar_constant(b);
        let a_interval = self.interval(a);
        let b_interval = self.interval(b);
        Some(match func {
            Add if left == Some(0.0) => b,
            Add if a == b => self.scale(2.0, a),
            Add => match (self.match_unary(Neg, a), self.match_unary(Neg, b)) {
                (_, Some(b)) => self.sub(a, b),
                (Some(a), _) => self.sub(b, a),
                _ => return None,
            },
            Sub => return self.simplify_difference(a, b),
            Mul => return self.simplify_product(a, b),
            Div if right.is_some_and(is_exact_factor) => self.scale(right?.recip(), a),
            Div if left == Some(1.0) => self.unary(Recip, b),
            Div if self.match_unary(Recip, b).is_some() => self.mul(a, self.match_unary(Recip, b)?),
            Div if self.split_exact_factor(a).0 != 1.0 => {
                let (factor, rest) = self.split_exact_factor(a);
                let quotient = self.map(Div, &[rest, b]);
                self.scale(factor, quotient)
            }
            Pow => return self.simplify_power(a, b),
            MulNoNan if left == Some(0.0) => a,
            MulNoNan if a_interval.excludes_zero() || right.is_some_and(f64::is_finite) => {
                self.mul(a, b)
            }
            SubOrZero if a_interval.is_finite() || b_interval.is_finite() => self.sub(a, b),
            Less | LessEq | Equal if a_interval.high < b_interval.low => {
                self.scalar_constant(f64::from(func != Equal))
            }
            Less | LessEq | Equal if a_interval.low > b_interval.high => self.scalar_constant(0.0),
            LessEq if a_interval.high <= b_interval.low => self.scalar_constant(1.0),
            Less if a_interval.low >= b_interval.high => self.scalar_constant(0.0),
            Min | Max if a_interval.high <= b_interval.low => {
                if func == Min {
                    a
                } else {
                    b
                }
            }
            Min | Max if b_interval.high <= a_interval.low => {
                if func == Min {
                    b
                } else {
                    a
                }
            }
            _ => return None,
        })
    }

    fn simplify_difference(&mut self, a: NodeId, b: NodeId) -> Option<NodeId> {
        Some(
            match (self.as_scalar_constant(a), self.as_scalar_constant(b)) {
                (_, Some(0.0)) => a,
                (Some(0.0), _) => self.unary(Neg, b),
                (Some(1.0), _) if self.match_unary(Sigmoid, b).is_some() => {
                    let negated = self.unary(Neg, self.match_unary(Sigmoid, b)?);
                    self.unary(Sigmoid, negated)
                }
                _ if a == b && self.interval(a).is_finite() => self.scalar_constant(0.0),
                _ => match self.as_map(a) {
                    // This avoids cancellation where a value's own bound or location is subtracted.
                    Some((Add, &[x, y])) if (x == b || y == b) && self.interval(b).is_finite() => {
                        if x == b {
                            y
                        } else {
                            x
                        }
                    }
                    _ => self.add(a, self.match_unary(Neg, b)?),
                },
            },
        )
    }

    fn simplify_product(&mut self, a: NodeId, b: NodeId) -> Option<NodeId> {
        let (a_factor, a_rest) = self.split_exact_factor(a);
        let (b_factor, b_rest) = self.split_exact_factor(b);
        Some(match self.as_scalar_constant(a) {
            Some(1.0) => b,
            Some(-1.0) => self.unary(Neg, b),
            Some(0.0) if self.interval(b).is_finite() => a,
            Some(constant) if b_factor != 1.0 && (constant * b_factor).is_normal() => {
                self.scale(constant * b_factor, b_rest)
            }
            Some(_) => return None,
            // Factors move outwards, where they combine, or reach a sum and apply to a scalar.
            None if a_factor != 1.0 || b_factor != 1.0 => {
                let product = self.mul(a_rest, b_rest);
                self.scale(a_factor * b_factor, product)
            }
            None if a == b => self.unary(Square, a),
            None => return None,
        })
    }

    fn simplify_power(&mut self, base: NodeId, exponent: NodeId) -> Option<NodeId> {
        Some(match self.as_scalar_constant(exponent) {
            Some(1.0) => base,
            Some(2.0) => self.unary(Square, base),
            Some(0.5) => self.unary(Sqrt, base),
            Some(-1.0) => self.unary(Recip, base),
            Some(power @ (3.0 | 4.0)) => {
                let square = self.unary(Square, base);
                self.mul(square, if power == 3.0 { base } else { square })
            }
            // A constant base keeps `Pow`, which is exact for small integers such as counts.
            _ if self.interval(base).low > 0.0
                && self.interval(base).is_finite()
                && !self.is_constant(base) =>
            {
                let ln = self.unary(Ln, base);
                let product = self.mul(exponent, ln);
                self.unary(Exp, product)
            }
            _ => return None,
        })
    }

    fn simplify_select(&mut self, condition: NodeId, a: NodeId, b: NodeId) -> Option<NodeId> {
        if self.interval(condition).excludes_zero() || a == b {
            Some(a)
        } else {
            (self.as_scalar_constant(condition) == Some(0.0)).then_some(b)
        }
    }
}

/// Whether `value` is a signed power of two of moderate magnitude.
fn is_exact_factor(value: f64) -> bool {
    let fraction_bits = value.to_bits() << 12;
    fraction_bits == 0 && (1.0 / MAX_EXACT_FACTOR..=MAX_EXACT_FACTOR).contains(&value.abs())
}
