//! The distributions over a finite set of numbered categories.

use std::sync::Arc;

use rand::RngExt;

use crate::dist::family::constructors;
use crate::dist::link::ln_of;
use crate::dist::numeric::BoundaryInclusion;
use crate::dist::tails::ln_1m_exp;
use crate::dist::types::{DistributionImpl, DistributionSpec};
use crate::dist::{Dist, Family, Logistic, Normal, Parameter, Tails};
use crate::expr::axis_ops::{
    columns, constant_from_fn, cumulative_sums, last_axis_len, pad, reverse_rows,
    take_along_last_axis, with_last_axis_len,
};
use crate::expr::{Expr, Shape, ln, softmax, softplus};
use crate::math::variates;
use crate::transform::Support;
use crate::{Result, Rng};

constructors! {
    /// The uniform distribution on the integers from `lower` to `upper`, inclusive.
    DiscreteUniform(lower, upper);
    with_lower_upper(lower, upper) => DiscreteUniform(lower, upper);
}

impl Family<2> for DiscreteUniform {
    const NAME: &str = "DiscreteUniform";
    const PARAMETERS: [Parameter; 2] = [
        Parameter::integer("lower"),
        Parameter::integer("upper").at_least("lower"),
    ];

    fn support(&self, [lower, upper]: &[Expr; 2]) -> Support {
        Support::integers_between(lower, upper)
    }

    fn log_density(&self, _: &Expr, [lower, upper]: &[Expr; 2]) -> Expr {
        -ln(upper - lower + 1.0)
    }

    fn tails(&self, k: &Expr, [lower, upper]: &[Expr; 2]) -> Option<Tails> {
        let ln_count = ln(upper - lower + 1.0);
        Some(Tails {
            below: ln(k - lower + 1.0) - &ln_count,
            above: ln(upper - k) - ln_count,
        })
    }

    fn draw(&self, rng: &mut Rng, [lower, upper]: [f64; 2]) -> Option<f64> {
        Some(rng.random_range(lower as i64..=upper as i64) as f64)
    }

    fn moments(&self, [lower, upper]: [f64; 2]) -> Option<(f64, f64)> {
        Some((
            lower.midpoint(upper),
            ((upper - lower) * (upper - lower + 2.0) / 12.0).sqrt(),
        ))
    }
}

constructors! {
    /// A zero-based category index with probabilities `p`, which may have a row for each value.
    Categorical(p) => Dist::from_impl(Categorical {}, vec![Parameter::simplex("p")], vec![p]);
    with_p(p) => Categorical(p);
    /// `logit_p` holds the unnormalized log probabilities.
    with_logit_p(logit_p) => Categorical(softmax(logit_p));
}

impl DistributionImpl for Categorical {
    fn name(&self) -> String {
        "Categorical".into()
    }

    fn support(&self, args: &[Expr]) -> Support {
        Support::integers_between(0.0, last_axis_len(args[0].shape()) as f64 - 1.0)
    }

    fn log_density(&self, k: &Expr, args: &[Expr]) -> Expr {
        take_along_last_axis(&ln_of(&args[0]), k)
    }

    fn tails(&self, k: &Expr, args: &[Expr]) -> Option<Tails> {
        let suffix_sums = reverse_rows(&cumulative_sums(&reverse_rows(&args[0])));
        Some(Tails {
            below: ln(take_along_last_axis(&cumulative_sums(&args[0]), k)),
            above: ln(take_along_last_axis(&suffix_sums, &(k + 1.0))),
        })
    }

    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool> {
        out[0] = variates::categorical(rng, args[0]) as f64;
        Ok(true)
    }

    fn moments(&self, args: &[&[f64]]) -> Option<(f64, f64)> {
        let expectation = |f: &dyn Fn(f64) -> f64| {
            args[0]
                .iter()
                .enumerate()
                .map(|(k, p)| p * f(k as f64))
                .sum::<f64>()
        };
        let mean = expectation(&|k| k);
        Some((mean, expectation(&|k| (k - mean).powi(2)).sqrt()))
    }
}

constructors! {
    /// The number of `cutpoints` that lie below `eta` plus a standard logistic error.
    OrderedLogistic(eta, cutpoints) => build_ordinal(Logistic(eta, 1.0), cutpoints, true);
    with_cutpoints_eta(cutpoints, eta) => OrderedLogistic(eta, cutpoints);
}

constructors! {
    /// The number of `cutpoints` that lie below `eta` plus a standard normal error.
    OrderedProbit(eta, cutpoints) => build_ordinal(Normal(eta, 1.0), cutpoints, false);
    with_cutpoints_eta(cutpoints, eta) => OrderedProbit(eta, cutpoints);
    /// `sigma` is the standard deviation of the error.
    with_cutpoints_eta_sigma(cutpoints, eta, sigma) =>
        build_ordinal(Normal(eta, sigma), cutpoints, false);
}

#[track_caller]
fn build_ordinal(score: Dist, cutpoints: Expr, is_logistic: bool) -> Dist {
    let cutpoints = if cutpoints.shape().is_scalar() {
        cutpoints.reshape(Shape::new(&[1]))
    } else {
        cutpoints
    };
    score.wrap_with(
        OrdinalImpl {
            score: score.spec.clone(),
            is_logistic,
        },
        [(Parameter::increasing("cutpoints"), cutpoints)],
    )
}

/// An ordinal regression likelihood. Its arguments are the location and scale of the latent score,
/// and the cutpoints.
struct OrdinalImpl {
    score: Arc<DistributionSpec>,
    is_logistic: bool,
}

/// The lower and the upper cutpoint of each category, with infinities at the two ends.
fn category_bounds(cutpoints: &Expr) -> [Expr; 2] {
    let category_count = last_axis_len(cutpoints.shape()) + 1;
    let shape = with_last_axis_len(cutpoints.shape(), category_count + 1);
    let infinite_ends = constant_from_fn(&shape, |index| match index % (category_count + 1) {
        0 => f64::NEG_INFINITY,
        index if index == category_count => f64::INFINITY,
        _ => 0.0,
    });
    let padded = pad(cutpoints, 1, &shape) + infinite_ends;
    [0, 1].map(|first_column| columns(&padded, first_column, category_count))
}

impl DistributionImpl for OrdinalImpl {
    fn name(&self) -> String {
        let name = if self.is_logistic {
            "OrderedLogistic"
        } else {
            "OrderedProbit"
        };
        name.into()
    }

    fn support(&self, args: &[Expr]) -> Support {
        Support::integers_between(0.0, last_axis_len(args[2].shape()) as f64)
    }

    fn log_density(&self, k: &Expr, args: &[Expr]) -> Expr {
        let [lower, upper] = category_bounds(&args[2]);
        let lower_cutpoint = take_along_last_axis(&lower, k);
        let upper_cutpoint = take_along_last_axis(&upper, k);
        let eta = &args[0];
        if self.is_logistic {
            // The difference of two sigmoids equals this product, which has no cancellation.
            return take_along_last_axis(&ln_1m_exp(&(lower - upper)), k)
                - softplus(lower_cutpoint - eta)
                - softplus(eta - upper_cutpoint);
        }
        let log_mass_between = |lower_cutpoint: &Expr, upper_cutpoint: &Expr| {
            self.score.log_probability(
                Some((lower_cutpoint, BoundaryInclusion::LowerTail)),
                Some(upper_cutpoint),
                args,
            )
        };
        // If all rows have the same score, the probability of each category is computed once.
        if args[..2].iter().all(|arg| arg.shape().is_scalar())
            && k.literal().is_some()
            && lower.size() <= k.size()
        {
            return take_along_last_axis(&log_mass_between(&lower, &upper), k);
        }
        log_mass_between(&lower_cutpoint, &upper_cutpoint)
    }

    fn tails(&self, k: &Expr, args: &[Expr]) -> Option<Tails> {
        self.score.implementation.tails(
            &take_along_last_axis(&category_bounds(&args[2])[1], k),
            args,
        )
    }

    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool> {
        self.score.draw(rng, args, out)?;
        out[0] = args[2].partition_point(|&cutpoint| cutpoint < out[0]) as f64;
        Ok(true)
    }
}
