//! Random variates of the standard distributions, for all valid parameters, however extreme.

use rand::RngExt;
use rand_distr::{Binomial, Distribution, Exp1, Gamma, Open01, Poisson, StandardNormal};

use super::Rng;
use crate::math::special::sigmoid;

/// Above this variance a count is drawn from its normal approximation, whose error is less than the
/// rounding error of the exact sampler's acceptance test.
const MAX_EXACT_VARIANCE: f64 = 1e11;

/// A uniform variate on the open interval (0, 1).
pub(crate) fn uniform(rng: &mut Rng) -> f64 {
    rng.sample(Open01)
}

pub(crate) fn normal(rng: &mut Rng) -> f64 {
    rng.sample(StandardNormal)
}

pub(crate) fn exponential(rng: &mut Rng) -> f64 {
    rng.sample(Exp1)
}

/// The logarithm of a gamma variate with rate 1. The variate itself underflows for a small `shape`.
pub(crate) fn ln_gamma(rng: &mut Rng, shape: f64) -> f64 {
    if shape > 0.0 && shape < 1.0 {
        return ln_gamma(rng, shape + 1.0) - exponential(rng) / shape;
    }
    Gamma::new(shape, 1.0).map_or(f64::NAN, |gamma| gamma.sample(rng).ln())
}

/// The factor `sqrt(nu / chi_squared)` that makes a normal variate a Student t variate.
pub(crate) fn student_t_scale(rng: &mut Rng, nu: f64) -> f64 {
    (0.5 * ((0.5 * nu).ln() - ln_gamma(rng, 0.5 * nu))).exp()
}

pub(crate) fn beta(rng: &mut Rng, a: f64, b: f64) -> f64 {
    sigmoid(ln_gamma(rng, a) - ln_gamma(rng, b))
}

pub(crate) fn poisson(rng: &mut Rng, rate: f64) -> f64 {
    match rate {
        0.0 | f64::INFINITY => rate,
        _ if rate > MAX_EXACT_VARIANCE => (rate + rate.sqrt() * normal(rng)).round(),
        _ => Poisson::new(rate).map_or(f64::NAN, |poisson| poisson.sample(rng)),
    }
}

pub(crate) fn binomial(rng: &mut Rng, n: f64, p: f64) -> f64 {
    let variance = n * p * (1.0 - p);
    if variance > MAX_EXACT_VARIANCE {
        return (n * p + variance.sqrt() * normal(rng)).round();
    }
    Binomial::new(n as u64, p).map_or(f64::NAN, |binomial| binomial.sample(rng) as f64)
}

/// An index into `weights`, with probability proportional to its weight.
pub(crate) fn categorical(rng: &mut Rng, weights: &[f64]) -> usize {
    let mut remaining = uniform(rng) * weights.iter().sum::<f64>();
    let selected = weights.iter().position(|weight| {
        remaining -= weight;
        remaining < 0.0
    });
    selected
        .or_else(|| weights.iter().rposition(|&weight| weight > 0.0))
        .unwrap_or(0)
}

/// The number of successes among `sample_size` items drawn without replacement.
///
/// If each item has a uniform key, the sample is the items with the smallest keys. The numbers of
/// successes and of failures below a threshold are binomial, and leave a much smaller problem on
/// one side of the threshold.
pub(crate) fn hypergeometric(
    rng: &mut Rng,
    mut success_count: f64,
    mut failure_count: f64,
    mut sample_size: f64,
) -> f64 {
    let mut drawn_successes = 0.0;
    while sample_size > 0.0 && sample_size < success_count + failure_count {
        let threshold = sample_size / (success_count + failure_count);
        let successes_below = binomial(rng, success_count, threshold);
        let failures_below = binomial(rng, failure_count, threshold);
        if successes_below + failures_below > sample_size {
            success_count = successes_below;
            failure_count = failures_below;
        } else {
            drawn_successes += successes_below;
            sample_size = sample_size - successes_below - failures_below;
            success_count -= successes_below;
            failure_count -= failures_below;
        }
    }
    drawn_successes
        + if sample_size > 0.0 {
            success_count
        } else {
            0.0
        }
}

/// Fills `out` with a Dirichlet variate, given the `concentration` of each component.
pub(crate) fn dirichlet(rng: &mut Rng, concentration: impl Iterator<Item = f64>, out: &mut [f64]) {
    for (out, a) in out.iter_mut().zip(concentration) {
        *out = ln_gamma(rng, a);
    }
    let max = out.iter().fold(f64::MIN, |max, &value| max.max(value));
    for value in out.iter_mut() {
        *value = (*value - max).exp();
    }
    let total: f64 = out.iter().sum();
    for value in out.iter_mut() {
        *value /= total;
    }
}

/// Replaces the probabilities in `values` by the counts of `n` trials.
pub(crate) fn multinomial(rng: &mut Rng, mut n: f64, values: &mut [f64]) {
    // Convert to conditional probabilities. Summing from the end avoids cancellation.
    let mut remaining = 0.0;
    for value in values.iter_mut().rev() {
        remaining += *value;
        *value = if remaining > 0.0 {
            *value / remaining
        } else {
            0.0
        };
    }
    for value in values {
        *value = binomial(rng, n, *value);
        n -= *value;
    }
}
