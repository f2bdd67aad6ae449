//! The mean and standard deviation of a univariate distribution, by quadrature or summation.

use std::f64::consts::LN_2;

use super::cdf::{Cdf, Tail};
use super::partial::PartialApplication;
use crate::Result;
use crate::dist::types::DistributionSpec;
use crate::math::quadrature::{LogSum, integrate, sum_series};

impl DistributionSpec {
    /// The mean and the standard deviation.
    pub fn moments(&self, args: &[&[f64]]) -> Result<(f64, f64)> {
        if let Some(moments) = self.implementation.moments(args) {
            return Ok(moments);
        }
        let median = self.quantile(0.5, args)?;
        let mut cdf = self.create_cdf(args)?;
        let mut log_mass = if cdf.is_discrete {
            self.bind_density(args)
        } else {
            None
        };
        // The logarithm of the partial moment `E[|X - median|^order; X in tail]`.
        let mut log_moment = |tail: Tail, order: f64| {
            let moment = match &mut log_mass {
                Some(log_mass) => {
                    sum_partial_moment(log_mass, cdf.support_bounds, median, tail, order)
                }
                None => integrate_partial_moment(&mut cdf, median, tail, order),
            };
            if moment.diverges {
                f64::INFINITY
            } else {
                moment.ln()
            }
        };
        let mean_offset = log_moment(Tail::Upper, 1.0).exp() - log_moment(Tail::Lower, 1.0).exp();
        let lower_rms = (0.5 * log_moment(Tail::Lower, 2.0)).exp();
        let upper_rms = (0.5 * log_moment(Tail::Upper, 2.0)).exp();
        let rms = lower_rms.hypot(upper_rms);
        let sd = match rms {
            f64::INFINITY if !mean_offset.is_nan() => rms,
            _ => (rms - mean_offset).sqrt() * (rms + mean_offset).sqrt(),
        };
        Ok((median + mean_offset, sd))
    }
}

/// Sums `|x - median|^order` times the probability mass over the integers in `tail`.
fn sum_partial_moment(
    log_mass: &mut PartialApplication,
    [lower, upper]: [f64; 2],
    median: f64,
    tail: Tail,
    order: f64,
) -> LogSum {
    let (first, last) = match tail {
        Tail::Lower => (lower, median - 1.0),
        Tail::Upper => (median + 1.0, upper),
    };
    sum_series(first, last, &mut |points| {
        let log_masses = log_mass.evaluate_nodes(points);
        std::array::from_fn(|index| log_masses[index] + order * (points[index] - median).abs().ln())
    })
}

/// Integrates `|x - median|^order` over `tail`, for `order` 1 or 2.
///
/// Integration by parts makes the integrand a tail probability. That is monotone, so quadrature
/// cannot miss a mode, and it includes point masses.
fn integrate_partial_moment(cdf: &mut Cdf, median: f64, tail: Tail, order: f64) -> LogSum {
    let log_weight = |x: f64| {
        if order == 1.0 {
            0.0
        } else {
            LN_2 + (x - median).abs().ln()
        }
    };
    let [lower, upper] = cdf.support_bounds;
    let (first, last) = match tail {
        Tail::Lower => (lower, median),
        Tail::Upper => (median, upper.next_down()),
    };
    let last = if last == f64::MAX {
        f64::INFINITY
    } else {
        last
    };
    integrate(first, last, &mut |points| {
        points.map(|x| cdf.log_tail(tail, x) + log_weight(x))
    })
}
