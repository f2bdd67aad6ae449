//! Direct queries of a distribution: probabilities, quantiles, moments and draws.

use std::sync::Arc;

use super::numeric::BoundaryInclusion;
use super::parameter::domain_error;
use super::tails::Tails;
use super::types::Dist;
use crate::expr::{Expr, Shape, evaluate, exp};
use crate::math::stream;
use crate::{Error, ErrorKind, Result};

impl Dist {
    /// `ln P(X <= value)` for each element, as an expression that can be differentiated.
    #[track_caller]
    pub fn log_cdf(&self, value: impl Into<Expr>) -> Expr {
        self.build_log_tail(&value.into(), |tails| tails.below)
    }

    /// `ln P(X > value)` for each element, as an expression that can be differentiated.
    #[track_caller]
    pub fn log_survival(&self, value: impl Into<Expr>) -> Expr {
        self.build_log_tail(&value.into(), |tails| tails.above)
    }

    #[track_caller]
    fn build_log_tail(&self, value: &Expr, select_tail: fn(Tails) -> Expr) -> Expr {
        match self.require_cdf() {
            Ok(()) => self.map_events(value, |x, args| {
                select_tail(self.spec.tails(x, BoundaryInclusion::LowerTail, args))
            }),
            Err(error) => Expr::failed(error),
        }
    }

    /// The posterior probability of each component of a `Mixture`, or each state of a
    /// `HiddenMarkov`, given `value`. It has a row for each observation and a column for each
    /// state; store it with `:=`.
    #[track_caller]
    pub fn state_probabilities(&self, value: impl Into<Expr>) -> Expr {
        let value = value.into();
        Expr::try_build(&[&value], || {
            self.shape(Some(value.shape()))?;
            let states = self
                .spec
                .implementation
                .state_probabilities(&value, &self.args);
            states.ok_or_else(|| {
                self.unsupported_error("only a Mixture or a HiddenMarkov has states")
            })
        })
    }

    /// The density at `value`, or the probability of `value` if the distribution is discrete.
    ///
    /// # Errors
    ///
    /// Fails if the arguments are invalid, are not constant or define more than one distribution,
    /// or if `value` is NaN or is not one event.
    pub fn density(&self, value: impl Into<Expr>) -> Result<f64> {
        self.evaluate_probability(&value.into(), |value| self.log_density(value))
    }

    /// `P(X <= value)`.
    ///
    /// # Errors
    ///
    /// Fails as [`density`](Self::density) does, and for a multivariate or improper distribution.
    pub fn cdf(&self, value: impl Into<Expr>) -> Result<f64> {
        self.evaluate_probability(&value.into(), |value| self.log_cdf(value))
    }

    /// `P(X > value)`, which stays accurate where `1 - cdf` would round to 0.
    ///
    /// # Errors
    ///
    /// Fails as [`cdf`](Self::cdf) does.
    pub fn survival(&self, value: impl Into<Expr>) -> Result<f64> {
        self.evaluate_probability(&value.into(), |value| self.log_survival(value))
    }

    /// The smallest value at which the CDF reaches `probability`.
    ///
    /// # Errors
    ///
    /// Fails as [`mean`](Self::mean) does, and if `probability` is not in `[0, 1]`.
    pub fn quantile(&self, probability: f64) -> Result<f64> {
        self.require_cdf()?;
        self.with_arg_values(|args| match probability {
            0.0..=1.0 => self.spec.quantile(probability, args),
            _ => Err(domain_error("probability", "in [0, 1]", probability)),
        })
    }

    /// The equal-tailed interval that has probability `mass`.
    ///
    /// # Errors
    ///
    /// Fails as [`mean`](Self::mean) does, and if `mass` is not in `[0, 1]`.
    pub fn interval(&self, mass: f64) -> Result<(f64, f64)> {
        if !(0.0..=1.0).contains(&mass) {
            return Err(self.prefix_error(domain_error("mass", "in [0, 1]", mass)));
        }
        Ok((
            self.quantile(0.5 - 0.5 * mass)?,
            self.quantile(0.5 + 0.5 * mass)?,
        ))
    }

    /// The mean: infinite if it diverges, and NaN if it is undefined, as a Cauchy's is.
    ///
    /// # Errors
    ///
    /// Fails for a multivariate or improper distribution, or if the arguments are invalid, are not
    /// constant or define more than one distribution.
    pub fn mean(&self) -> Result<f64> {
        self.require_cdf()?;
        self.with_arg_values(|args| Ok(self.spec.moments(args)?.0))
    }

    /// The standard deviation: infinite if it diverges, and NaN if the mean is undefined.
    ///
    /// # Errors
    ///
    /// Fails as [`mean`](Self::mean) does.
    pub fn sd(&self) -> Result<f64> {
        self.require_cdf()?;
        self.with_arg_values(|args| Ok(self.spec.moments(args)?.1))
    }

    /// `count` random draws, concatenated. The same `seed` gives the same draws.
    ///
    /// # Errors
    ///
    /// Fails as [`draws_of`](Self::draws_of) does, and if the arguments do not determine the shape
    /// of a draw.
    pub fn draws(&self, count: usize, seed: u64) -> Result<Vec<f64>> {
        self.draws_of(count, &self.shape(None)?, seed)
    }

    /// `count` random draws of `shape`, concatenated. Use it when the arguments do not determine
    /// the length of a draw.
    ///
    /// # Errors
    ///
    /// Fails if the arguments are invalid, are not constant or are incompatible with `shape`, if
    /// the distribution is improper or has no sampler, or if the result would have more than
    /// `Shape::MAX_ELEMENTS` elements.
    pub fn draws_of(&self, count: usize, shape: &Shape, seed: u64) -> Result<Vec<f64>> {
        let shape = self.shape(Some(shape))?;
        let size = Shape::new(&[count]).append_axes(&shape).size();
        if size > Shape::MAX_ELEMENTS {
            let message = format!(
                "`count` = {count} draws of shape {shape} exceed the limit of {} elements",
                Shape::MAX_ELEMENTS
            );
            return Err(self.prefix_error(Error::new(ErrorKind::Limit, message)));
        }
        let values = self.evaluate_args()?;
        let args: Vec<&[f64]> = values.iter().map(|values| &**values).collect();
        let mut rng = stream(seed, 0);
        let mut out = vec![0.0; size];
        for draw in out.chunks_mut(shape.size().max(1)) {
            self.draw(&mut rng, &args, &shape, draw)?;
        }
        Ok(out)
    }

    /// Returns an error unless the distribution is univariate and has a CDF.
    pub(super) fn require_cdf(&self) -> Result<()> {
        self.check_error()?;
        if self.event_rank() > 0 {
            return Err(self.unsupported_error("this operation requires a univariate distribution"));
        }
        if self.spec.is_flat() && !self.is_proper() {
            return Err(self.prefix_error(Error::new(
                ErrorKind::Improper,
                "an improper prior has no CDF",
            )));
        }
        Ok(())
    }

    fn evaluate_args(&self) -> Result<Vec<Arc<[f64]>>> {
        self.check_error()?;
        if !self.args.iter().all(Expr::is_constant) {
            return Err(self.unsupported_error(
                "the arguments must be constants, but depend on the variables of a model",
            ));
        }
        self.args.iter().map(evaluate).collect()
    }

    /// Runs `query` on the values of the arguments, which must be valid and define one
    /// distribution.
    fn with_arg_values<T>(&self, query: impl FnOnce(&[&[f64]]) -> Result<T>) -> Result<T> {
        let values = self.evaluate_args()?;
        if self.batch_shape.size() != 1 {
            return Err(self.unsupported_error(&format!(
                "the arguments have batch shape {}; query one distribution at a time",
                self.batch_shape
            )));
        }
        let args: Vec<&[f64]> = values.iter().map(|values| &**values).collect();
        self.spec
            .validate_args(&args)
            .and_then(|()| query(&args))
            .map_err(|error| self.prefix_error(error))
    }

    /// Evaluates `exp(log_probability(value))` for a single event.
    fn evaluate_probability(
        &self,
        value: &Expr,
        log_probability: impl FnOnce(&Expr) -> Expr,
    ) -> Result<f64> {
        self.with_arg_values(|_| Ok(()))?;
        if evaluate(value)?.iter().any(|value| value.is_nan()) {
            return Err(self.prefix_error(Error::new(ErrorKind::Data, "`value` must not be NaN")));
        }
        match *evaluate(&exp(log_probability(value)))? {
            [probability] => Ok(probability),
            _ => Err(self.unsupported_error(&format!(
                "`value` has shape {}; query one event at a time",
                value.shape()
            ))),
        }
    }
}
