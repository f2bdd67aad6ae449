//! The compiled CDF of a univariate distribution, and the quantiles and draws that invert it.

use std::sync::OnceLock;

use super::partial::PartialApplication;
use super::probability::BoundaryInclusion;
use crate::dist::tails::Tails;
use crate::dist::types::{CompiledFunctions, DistributionSpec, first_args};
use crate::exec::Function;
use crate::expr::Shape;
use crate::math::quadrature::bracket_quantile;
use crate::math::root::find_root;
use crate::math::variates;
use crate::{Error, ErrorKind, Result, Rng};

/// A discrete CDF counts as reaching a probability if it is within this tolerance, so that an exact
/// tie does not depend on rounding. It is a heuristic, about 450 times `f64::EPSILON`.
const DISCRETE_TIE_TOLERANCE: f64 = 1e-13;

/// Above this log probability the root is found on the probability scale, and below it on the log
/// scale, because each is closer to linear there. It is a heuristic that affects only speed.
const MIN_LINEAR_LOG_PROBABILITY: f64 = -6.0;

/// The smallest tail probability whose quantile is bracketed by one integral over the support. That
/// integral's error is relative to the total probability, so it is too large for a smaller tail.
/// The value is a heuristic.
const MIN_BRACKETED_TAIL_PROBABILITY: f64 = 1e-4;

/// The CDF of one distribution with fixed arguments.
pub(in crate::dist) struct Cdf {
    tails: PartialApplication,
    /// The lower and upper bound of the support.
    pub support_bounds: [f64; 2],
    pub is_discrete: bool,
}

/// One side of a distribution.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::dist) enum Tail {
    /// `X <= x`.
    Lower,
    /// `X > x`.
    Upper,
}

impl Cdf {
    /// `ln P(X <= x)` and `ln P(X > x)`.
    pub fn log_tails(&mut self, x: f64) -> [f64; 2] {
        let values = self.tails.evaluate(&[x]);
        [values[0], values[1]]
    }

    /// The log probability of `tail` at `x`.
    pub fn log_tail(&mut self, tail: Tail, x: f64) -> f64 {
        let [log_cdf, log_survival] = self.log_tails(x);
        match tail {
            Tail::Lower => log_cdf,
            Tail::Upper => log_survival,
        }
    }

    /// Finds the smallest value in `[lower, upper]` at which `tail` reaches `log_probability`. For
    /// accuracy, `tail` should be the smaller of the two.
    pub fn find_quantile(
        &mut self,
        tail: Tail,
        log_probability: f64,
        [lower, upper]: [f64; 2],
    ) -> f64 {
        let tolerance = if self.is_discrete {
            DISCRETE_TIE_TOLERANCE
        } else {
            0.0
        };
        let sign = match tail {
            Tail::Lower => 1.0,
            Tail::Upper => -1.0,
        };
        find_root(lower, upper, self.is_discrete, &mut |x| {
            let log_ratio = self.log_tail(tail, x) - log_probability;
            let residual = if log_probability > MIN_LINEAR_LOG_PROBABILITY {
                log_ratio.exp_m1()
            } else {
                log_ratio
            };
            sign * residual + tolerance
        })
    }
}

impl DistributionSpec {
    fn get_or_compile(&self) -> Result<&CompiledFunctions> {
        let compiled = self.compiled.get_or_init(|| {
            let (inputs, args) = self.create_inputs(Shape::default());
            let Tails { below, above } =
                self.tails(&inputs[0], BoundaryInclusion::LowerTail, &args);
            Ok(Box::new(CompiledFunctions {
                tails: Function::new(&inputs, &[below, above])?,
                support_bounds: Function::new(&inputs[1..], &self.support_bounds(&args))?,
                node_density: OnceLock::new(),
                is_discrete: self.implementation.support(&args).is_discrete(),
                has_analytic_tails: self.implementation.tails(&inputs[0], &args).is_some(),
            }))
        });
        compiled.as_deref().map_err(Error::clone)
    }

    /// Creates the CDF for the arguments of one event.
    pub fn create_cdf(&self, args: &[&[f64]]) -> Result<Cdf> {
        let compiled = self.get_or_compile()?;
        let args = &args[..self.arity()];
        let mut tails = PartialApplication::new(&compiled.tails, 1);
        tails.bind_args(args);
        let support_bounds = *first_args(
            compiled
                .support_bounds
                .create_evaluator()
                .run(&args.concat()),
        );
        Ok(Cdf {
            tails,
            support_bounds,
            is_discrete: compiled.is_discrete,
        })
    }

    /// Creates an evaluator of the log density at the quadrature nodes, with `args` fixed.
    pub(super) fn bind_density(&self, args: &[&[f64]]) -> Option<PartialApplication> {
        let mut density =
            self.create_density_evaluator(&self.get_or_compile().ok()?.node_density)?;
        density.bind_args(&args[..self.arity()]);
        Some(density)
    }

    /// Brackets the quantile at `p` of the density between `limits`, which may be unnormalized.
    pub(super) fn bracket_quantile(
        &self,
        p: f64,
        limits: [f64; 2],
        args: &[&[f64]],
    ) -> Option<[f64; 2]> {
        let mut density = self.bind_density(args)?;
        let is_discrete = self.get_or_compile().ok()?.is_discrete;
        bracket_quantile(p, limits, is_discrete, &mut |points| {
            density.evaluate_nodes(points)
        })
    }

    /// The smallest value at which the CDF reaches `p`.
    pub fn quantile(&self, p: f64, args: &[&[f64]]) -> Result<f64> {
        if p > 0.0
            && p < 1.0
            && let Some(value) = self.implementation.quantile(p, args)
            && value.is_finite()
        {
            return Ok(value);
        }
        let mut cdf = self.create_cdf(args)?;
        let mut bracket = cdf.support_bounds;
        // Without analytic tails, one integral and a search within it are cheaper than an integral
        // for each iteration of the root finder.
        if !self.get_or_compile()?.has_analytic_tails
            && (cdf.is_discrete || p.min(1.0 - p) > MIN_BRACKETED_TAIL_PROBABILITY)
            && let Some(narrowed) = self.bracket_quantile(p, cdf.support_bounds, args)
        {
            bracket = narrowed;
        }
        let value = match p {
            0.0 => cdf.support_bounds[0],
            1.0 => cdf.support_bounds[1],
            _ if bracket[0] == bracket[1] => bracket[0],
            ..0.5 => cdf.find_quantile(Tail::Lower, p.ln(), bracket),
            _ => cdf.find_quantile(Tail::Upper, (-p).ln_1p(), bracket),
        };
        if value.is_nan() {
            let message = format!("the CDF cannot be computed for arguments {args:?}");
            return Err(Error::new(ErrorKind::Parameter, message));
        }
        Ok(value)
    }

    /// Draws one event, by inverse transform sampling if the implementation has no sampler.
    pub fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<()> {
        if !self.implementation.draw(rng, args, out)? {
            out[0] = self.quantile(variates::uniform(rng), args)?;
        }
        Ok(())
    }
}
