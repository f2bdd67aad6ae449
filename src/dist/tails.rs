//! `Tails`: the log CDF and the log survival function.

use crate::expr::{Expr, exp, exp_m1, less, ln, ln_1p, select, softplus};

/// Below this `x`, both `ln(1 - exp(-exp(x)))` and `ln(softplus(x))` round to `x`: the first
/// neglected term is `exp(x) / 2`, about 2e-18.
pub(super) const NEGLIGIBLE_LOG_HAZARD: f64 = -40.0;

/// The log CDF and the log survival function (complementary CDF) at a value. Each is computed
/// directly where it is small, which avoids the cancellation in `1 - cdf`.
#[derive(Clone, Debug)]
pub struct Tails {
    /// `ln P(X <= x)`.
    pub below: Expr,
    /// `ln P(X > x)`.
    pub above: Expr,
}

impl Tails {
    /// Builds both tails from a log CDF that has relative accuracy near 0.
    pub fn from_log_cdf(below: Expr) -> Self {
        Self {
            above: ln_1m_exp(&below),
            below,
        }
    }

    /// Builds both tails from a log survival function that has relative accuracy near 0.
    pub fn from_log_survival(above: Expr) -> Self {
        Self::from_log_cdf(above).mirrored()
    }

    /// Builds both tails from the log cumulative hazard `ln H`, where the survival function is
    /// `exp(-H)`. The result stays accurate when `H` underflows.
    pub fn from_log_hazard(log_hazard: Expr) -> Self {
        let above = -exp(&log_hazard);
        Self {
            below: select(
                less(&log_hazard, NEGLIGIBLE_LOG_HAZARD),
                &log_hazard,
                ln_1m_exp(&above),
            ),
            above,
        }
    }

    /// Builds both tails from the log odds of `X <= x`.
    pub fn from_log_odds(log_odds: &Expr) -> Self {
        Self {
            below: -softplus(-log_odds),
            above: -softplus(log_odds),
        }
    }

    /// Swaps the two tails, which gives those of a decreasing function of the variable.
    pub fn mirrored(self) -> Self {
        Self {
            below: self.above,
            above: self.below,
        }
    }

    /// Selects `a` where `test` is nonzero, and `b` elsewhere.
    pub fn select(test: &Expr, a: Self, b: Self) -> Self {
        Self {
            below: select(test, a.below, b.below),
            above: select(test, a.above, b.above),
        }
    }
}

/// `ln(1 - exp(x))` for `x <= 0` (Mächler 2012).
pub(super) fn ln_1m_exp(x: &Expr) -> Expr {
    select(
        less(x, -std::f64::consts::LN_2),
        ln_1p(-exp(x)),
        ln(-exp_m1(x)),
    )
}
