//! The difference of a formula between two values, without catastrophic cancellation, by the
//! symbolic divided differences of Kahan and Fateman (1999).

use rustc_hash::FxHashMap;

use crate::dist::stable::{ln_rising, sub_or_zero};
use crate::expr::axis_ops::tile;
use crate::expr::{
    Expr, NodeKey, abs, cos, detach, equal, exp, exp_m1, less, ln, ln_1p, log_add_exp, select,
    sigmoid, sin, softplus, square, weighted,
};
use crate::ir::{Func, Op};

/// A difference rule applies to a step smaller than this. After a larger step the two values share
/// no leading digits, so direct subtraction is accurate. The exact value is a heuristic.
const MAX_SMALL_STEP: f64 = 0.5;

/// Computes `formula(to) - formula(from)`. `step` is `to - from`, and may be more precise than
/// `to`.
pub(super) fn stable_difference(
    formula: impl Fn(&Expr) -> Expr,
    [from, to]: [&Expr; 2],
    step: &Expr,
) -> Expr {
    // The reshape creates nodes that are distinct from every parameter and are not literals, so
    // that `formula` builds the same structure for both.
    let [from, to] = [from, to].map(|x| tile(x, step.shape()).reshape(step.shape().clone()));
    let old = formula(&from);
    let new = formula(&to);
    let mut builder = DifferenceBuilder {
        cache: FxHashMap::from_iter([([from.key(), to.key()], Some(step.clone()))]),
    };
    builder
        .build_difference(&old, &new)
        .unwrap_or_else(|| 0.0.into())
}

/// Traverses two expressions of the same structure in parallel.
struct DifferenceBuilder {
    /// The difference for each pair of corresponding nodes, or `None` where it is identically 0.
    cache: FxHashMap<[NodeKey; 2], Option<Expr>>,
}

impl DifferenceBuilder {
    /// Builds `new - old`, or returns `None` if it is identically 0.
    fn build_difference(&mut self, old: &Expr, new: &Expr) -> Option<Expr> {
        let key = [old.key(), new.key()];
        if let Some(cached) = self.cache.get(&key) {
            return cached.clone();
        }
        let difference = match (old.op(), new.op()) {
            _ if key[0] == key[1]
                || (old.literal().is_some() && old.literal() == new.literal()) =>
            {
                None
            }
            (Ok(&Op::Map(func)), Ok(Op::Map(new_func))) if func == *new_func => {
                let steps: Vec<_> = old
                    .args()
                    .iter()
                    .zip(new.args())
                    .map(|(a, b)| self.build_difference(a, b))
                    .collect();
                steps
                    .iter()
                    .any(Option::is_some)
                    .then(|| apply_difference_rule(func, old, new, &steps))
            }
            (Ok(Op::Reshape), Ok(Op::Reshape)) if old.args()[0].shape() == new.shape() => {
                self.build_difference(&old.args()[0], &new.args()[0])
            }
            _ => Some(sub_or_zero(new, old)),
        };
        self.cache.insert(key, difference.clone());
        difference
    }
}

/// Builds `new - old` for two applications of `func`, given the differences `steps` of their
/// arguments.
///
/// A rule that is linear in `steps` has no condition, so that its sum over rows can still be split
/// into sums of data.
fn apply_difference_rule(func: Func, old: &Expr, new: &Expr, steps: &[Option<Expr>]) -> Expr {
    let step = |index: usize| {
        steps
            .get(index)
            .cloned()
            .flatten()
            .unwrap_or_else(|| 0.0.into())
    };
    let last_index = steps.len() - 1;
    let a = &old.args()[0];
    let b = &old.args()[last_index];
    let new_a = &new.args()[0];
    let new_b = &new.args()[last_index];
    let da = step(0);
    let db = step(last_index);
    let direct = sub_or_zero(new, old);
    let if_small_step =
        |size: &Expr, rule: Expr| select(less(abs(size), MAX_SMALL_STEP), rule, &direct);
    // A step that touches a non-differentiable point uses direct subtraction, whose derivative
    // there agrees with that of the formula.
    let select_by_sign = |[old, new]: [&Expr; 2], positive: Expr, negative: Expr| {
        select(
            less(0.0, old * new),
            select(less(0.0, old), positive, negative),
            &direct,
        )
    };
    let log_difference = |ratio: Expr| if_small_step(&ratio, ln_1p(&ratio));
    match func {
        Func::Neg => -da,
        Func::Detach => detach(da),
        Func::Add => da + db,
        Func::Sub | Func::SubOrZero => da - db,
        Func::Mul | Func::MulNoNan if steps[0].is_none() => Expr::map(func, &[a, &db]),
        Func::Mul | Func::MulNoNan if steps[1].is_none() => Expr::map(func, &[&da, b]),
        Func::Mul => da * new_b + a * db,
        // A weight of 0 may mask an infinite factor.
        Func::MulNoNan => select(a * new_a, weighted(da, new_b) + a * db, &direct),
        Func::Div if steps[1].is_none() => da * (1.0 / b),
        Func::Div => (da - old * db) / new_b,
        Func::Square => square(&da) + 2.0 * a * da,
        Func::Sqrt => weighted(da, 1.0 / (old + new)),
        Func::Exp | Func::ExpM1 => if_small_step(&da, exp(a) * exp_m1(&da)),
        Func::Ln => log_difference(da / a),
        Func::Ln1p => log_difference(da / (1.0 + a)),
        Func::Logit => if_small_step(
            &(&da / (a * (1.0 - a))),
            ln_1p(&da / a) - ln_1p(-&da / (1.0 - a)),
        ),
        Func::LnGamma => if_small_step(&(&da / a), ln_rising(a, &da)),
        Func::Pow => {
            let exponent = new_b * ln_1p(&da / a) + weighted(db, ln(a));
            if_small_step(&exponent, old * exp_m1(&exponent))
        }
        Func::Sin => 2.0 * cos(a + 0.5 * &da) * sin(0.5 * da),
        Func::Cos => -2.0 * sin(a + 0.5 * &da) * sin(0.5 * da),
        Func::Softplus => select(
            less(abs(&da), MAX_SMALL_STEP),
            ln_1p(sigmoid(a) * exp_m1(&da)),
            log_add_exp_difference(a, &da, &0.0.into()),
        ),
        Func::LogAddExp => select(
            less(abs(&da) + abs(&db), f64::MAX),
            log_add_exp_difference(&sub_or_zero(a, b), &da, &db),
            &direct,
        ),
        Func::Abs => select_by_sign([a, new_a], da.clone(), -da),
        Func::Min => select_by_sign([&sub_or_zero(a, b), &sub_or_zero(new_a, new_b)], db, da),
        Func::Max => select_by_sign([&sub_or_zero(a, b), &sub_or_zero(new_a, new_b)], da, db),
        Func::Select if steps[0].is_none() => select(a, step(1), db),
        Func::Select => select(equal(a, new_a), select(a, step(1), db), &direct),
        _ => direct,
    }
}

/// The difference of `log_add_exp(a, b)` for steps `da` and `db`, where `log_ratio` is `a - b`.
fn log_add_exp_difference(log_ratio: &Expr, da: &Expr, db: &Expr) -> Expr {
    log_add_exp(da - softplus(-log_ratio), db - softplus(log_ratio))
}
