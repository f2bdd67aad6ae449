//! Logarithms of rates and probabilities, computed on the link scale.
//!
//! The simplifier makes these rewrites in expressions that depend on a variable. It constant-folds
//! data first, however, and `sigmoid(-800)` then underflows to 0.

use crate::expr::{Expr, ln, ln_1p, logit, select, softplus};
use crate::ir::{Func, Op};

/// `ln(x)`.
pub(super) fn ln_of(x: &Expr) -> Expr {
    apply_on_link_scale(
        x,
        |x| ln(x),
        |inverse_link, eta| {
            Some(if inverse_link == Func::Exp {
                eta.clone()
            } else {
                -softplus(-eta)
            })
        },
    )
}

/// `ln(1 - p)`.
pub(super) fn ln_complement_of(p: &Expr) -> Expr {
    apply_on_link_scale(
        p,
        |p| ln_1p(-p),
        |inverse_link, eta| (inverse_link == Func::Sigmoid).then(|| -softplus(eta)),
    )
}

/// `logit(p)`.
pub(super) fn logit_of(p: &Expr) -> Expr {
    apply_on_link_scale(
        p,
        |p| logit(p),
        |inverse_link, eta| (inverse_link == Func::Sigmoid).then(|| eta.clone()),
    )
}

/// Applies `direct` to `x`. If `x` is a constant of the form `inverse_link(eta)`, it uses
/// `on_link_scale(inverse_link, eta)` instead, unless that returns `None`.
fn apply_on_link_scale(
    x: &Expr,
    direct: fn(&Expr) -> Expr,
    on_link_scale: fn(Func, &Expr) -> Option<Expr>,
) -> Expr {
    let rewritten = match (x.op(), x.args()) {
        _ if !x.is_constant() => None,
        (Ok(&Op::Map(inverse_link @ (Func::Exp | Func::Sigmoid))), [eta]) => {
            on_link_scale(inverse_link, eta)
        }
        // `guard_invalid_args` wraps an argument in this `select`.
        (Ok(Op::Map(Func::Select)), [condition, a, b])
            if !matches!(a.op(), Ok(Op::Map(Func::Select))) =>
        {
            Some(select(
                condition,
                apply_on_link_scale(a, direct, on_link_scale),
                direct(b),
            ))
        }
        _ => None,
    };
    rewritten.unwrap_or_else(|| direct(x))
}
