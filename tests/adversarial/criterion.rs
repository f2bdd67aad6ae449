//! The criterion that decides whether an estimate agrees with an exact posterior expectation.
//!
//! `scripts/adversarial/stan_sweep.py` applies the same criterion to Stan's draws.

use priory::stats::ess_mean;
use priory::trace::Draws;

use crate::exact::normal_cdf;

/// The tolerance, in Monte Carlo standard errors. An unbiased normal estimate exceeds it with
/// probability 6e-7, so a sweep of 30,000 checks rarely has a false failure.
pub const MAX_Z_SCORE: f64 = 5.0;

/// The lower bound on the ESS in a standard error, so that poor mixing cannot widen the tolerance
/// without limit. It is the threshold of the low-ESS warning for 4 chains.
pub const MIN_ESS: f64 = 400.0;

/// The expected count below which an event is rare. The normal interval then extends below a count
/// of 0, so the binomial distribution replaces it.
const RARE_EVENT_COUNT: f64 = MAX_Z_SCORE * MAX_Z_SCORE;

/// A scalar function of one draw, with its exact posterior mean and standard deviation.
#[derive(Clone, Copy, Debug)]
pub struct Check {
    /// The name of a scalar in the trace.
    pub variable: &'static str,
    /// If present, the function is the indicator of `lower < variable <= upper`. Otherwise it is
    /// the variable itself.
    pub region: Option<(f64, f64)>,
    pub mean: f64,
    pub sd: f64,
}

/// The sample mean of a check's function.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub mean: f64,
    /// The ESS of `mean`, clamped between [`MIN_ESS`] and the number of draws.
    pub ess: f64,
}

impl Check {
    /// Checks the mean of `variable`, whose distribution must not have heavy tails.
    pub fn moments(variable: &'static str, mean: f64, sd: f64) -> Self {
        Self {
            variable,
            region: None,
            mean,
            sd,
        }
    }

    /// Checks the probability of `lower < variable <= upper`.
    pub fn between(variable: &'static str, lower: f64, upper: f64, probability: f64) -> Self {
        // Rounding in a quadrature can give a probability slightly above 1.
        let probability = probability.min(1.0);
        Self {
            variable,
            region: Some((lower, upper)),
            mean: probability,
            sd: (probability * (1.0 - probability)).sqrt(),
        }
    }

    /// Checks the probability of `variable > lower`.
    pub fn above(variable: &'static str, lower: f64, probability: f64) -> Self {
        Self::between(variable, lower, f64::INFINITY, probability)
    }

    /// Checks the probability of `variable <= upper`.
    pub fn below(variable: &'static str, upper: f64, probability: f64) -> Self {
        Self::between(variable, f64::NEG_INFINITY, upper, probability)
    }

    /// Estimates the mean of the function from the `draws` of `variable`.
    pub fn compute_estimate(&self, draws: &Draws) -> Estimate {
        let values = draws.map(|value| match self.region {
            Some((lower, upper)) if !value.is_nan() => f64::from(lower < value && value <= upper),
            _ => value,
        });
        let draw_count = values.as_slice().len() as f64;
        // A constant series has no ESS. It claims certainty, so it gets the narrowest tolerance.
        let ess = ess_mean(&values.chains()).unwrap_or(draw_count);
        Estimate {
            mean: values.as_slice().iter().sum::<f64>() / draw_count,
            ess: ess.max(MIN_ESS).min(draw_count),
        }
    }

    /// Returns whether `estimate` is within [`MAX_Z_SCORE`] standard errors of the exact mean or,
    /// for a rare event, within the binomial quantiles of the same tail probability.
    pub fn accepts(&self, estimate: Estimate) -> bool {
        if !estimate.mean.is_finite() {
            return false;
        }
        let (probability, frequency) = if self.mean <= 0.5 {
            (self.mean, estimate.mean)
        } else {
            (1.0 - self.mean, 1.0 - estimate.mean)
        };
        if self.region.is_some() && probability * estimate.ess < RARE_EVENT_COUNT {
            let trial_count = estimate.ess.round();
            let event_count = (frequency * trial_count).round();
            compute_binomial_tail(event_count as u32, trial_count as u32, probability)
                >= normal_cdf(-MAX_Z_SCORE)
        } else {
            (estimate.mean - self.mean).abs() <= MAX_Z_SCORE * self.sd / estimate.ess.sqrt()
        }
    }

    /// Describes `estimate` and the exact value, for a failure message.
    pub fn describe_failure(&self, estimate: Estimate) -> String {
        let function = match self.region {
            Some((lower, upper)) => format!("P({lower} < {} <= {upper})", self.variable),
            None => format!("E[{}]", self.variable),
        };
        format!(
            "{function}: expected {:.4e} (sd {:.2e}), got {:.4e} with clamped ESS {:.0}",
            self.mean, self.sd, estimate.mean, estimate.ess
        )
    }
}

/// Returns the smaller of `P(X <= event_count)` and `P(X >= event_count)`, where `X` is
/// `Binomial(trial_count, probability)` with a mean below [`RARE_EVENT_COUNT`].
fn compute_binomial_tail(event_count: u32, trial_count: u32, probability: f64) -> f64 {
    let odds = probability / (1.0 - probability);
    let mut mass = (f64::from(trial_count) * (-probability).ln_1p()).exp();
    let mut mass_below = 0.0;
    for count in 0..event_count {
        mass_below += mass;
        mass *= odds * f64::from(trial_count - count) / f64::from(count + 1);
    }
    (mass_below + mass).min(1.0 - mass_below)
}
