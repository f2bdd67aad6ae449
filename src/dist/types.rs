//! The core types, which are mutually recursive and so are defined together.
//!
//! A [`Dist`] is a [`DistributionSpec`] with its arguments, and a spec is a [`DistributionImpl`]
//! with its parameter constraints. An implementation stores no expressions. Its arguments are
//! passed in, so one formula serves both the arrays of a model and the scalars of a quantile search
//! or an integral.

use std::sync::{Arc, OnceLock};

use super::callbacks::SimulatorCallbacks;
use super::parameter::Parameter;
use super::tails::Tails;
use crate::exec::Function;
use crate::expr::{Expr, Shape};
use crate::transform::Support;
use crate::{Error, Result, Rng};

/// A distribution of any family, with its arguments. Cloning is cheap.
///
/// Like an [`Expr`], a distribution that was constructed incorrectly carries its error, which is
/// reported when the model is built.
#[derive(Clone)]
pub struct Dist {
    pub(super) spec: Arc<DistributionSpec>,
    pub(super) args: Vec<Expr>,
    /// The axes along which the arguments differ between events.
    pub(super) batch_shape: Shape,
    /// The shape of one event, if the arguments determine it.
    pub(super) event_shape: Option<Shape>,
    pub(super) error: Option<Error>,
}

/// A distribution expressed as `location + scale * z`, where `z` follows `standard`.
#[derive(Clone, Debug)]
pub struct LocationScale {
    /// The location parameter.
    pub location: Expr,
    /// The scale parameter.
    pub scale: Expr,
    /// The distribution of `z`.
    pub standard: Dist,
    /// Whether the value is `exp(location + scale * z)`.
    pub exponentiated: bool,
}

/// An implementation with the constraints on its parameters.
pub(super) struct DistributionSpec {
    pub implementation: Arc<dyn DistributionImpl>,
    pub parameters: Vec<Parameter>,
    /// For each argument, the trailing axes that belong to one event.
    pub event_shapes: Vec<Shape>,
    /// Compiled on first use.
    pub compiled: OnceLock<Result<Box<CompiledFunctions>>>,
}

/// The compiled functions of a univariate distribution. Each takes the arguments of one event as
/// its last inputs.
pub(super) struct CompiledFunctions {
    /// The log CDF and the log survival function at one point.
    pub tails: Function,
    /// The lower and upper bound of the support.
    pub support_bounds: Function,
    /// The log density at the nodes of a quadrature rule, compiled on first use.
    pub node_density: OnceLock<Result<Function>>,
    pub is_discrete: bool,
    /// Whether the implementation supplies the tails, so that they need no quadrature.
    pub has_analytic_tails: bool,
}

/// The structure of an implementation, for the operations that depend on it.
pub(super) enum DistributionKind<'a> {
    General,
    /// The density is 1 on the support, with no normalizing constant.
    Flat,
    /// The censored form of `base`.
    Censored {
        base: &'a DistributionSpec,
    },
    /// Independent elements that follow `base`, restricted to increasing order.
    Ordered {
        base: &'a DistributionSpec,
    },
    /// A user's simulator, which has no density.
    Simulator(&'a SimulatorCallbacks),
}

/// The interface that every kind of distribution implements.
///
/// Methods may assume that `args` are valid and that `x` is in the support. The methods that take
/// `f64` slices receive the arguments of one event, except `draw_batch`.
pub(super) trait DistributionImpl: Send + Sync + 'static {
    fn name(&self) -> String;

    fn support(&self, args: &[Expr]) -> Support;

    fn log_density(&self, x: &Expr, args: &[Expr]) -> Expr;

    /// Writes one event to `out`, or returns `false` to request inverse transform sampling.
    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool>;

    fn kind(&self) -> DistributionKind<'_> {
        DistributionKind::General
    }

    /// The number of axes in one event.
    fn event_rank(&self) -> usize {
        0
    }

    /// The shape of one event, if `args` determine it.
    fn event_shape(&self, _args: &[Expr]) -> Result<Option<Shape>> {
        Ok(Some(Shape::default()))
    }

    /// Whether the support excludes its finite bounds.
    fn is_open(&self) -> bool {
        false
    }

    /// Whether the distribution is continuous except for point masses at the bounds of its support.
    fn has_atoms(&self) -> bool {
        false
    }

    fn is_proper(&self, _args: &[Expr]) -> bool {
        true
    }

    /// The posterior probability of each component or hidden state given `x`, if there are any.
    fn state_probabilities(&self, _x: &Expr, _args: &[Expr]) -> Option<Expr> {
        None
    }

    /// Fills `out` with scalar draws, or returns `false` if that is not supported. Each argument
    /// has either one element, or one for each element of `out`.
    fn draw_batch(&self, _rng: &mut Rng, _args: &[&[f64]], _out: &mut [f64]) -> bool {
        false
    }

    /// The log CDF and log survival function at `x`, or `None` to request quadrature.
    fn tails(&self, _x: &Expr, _args: &[Expr]) -> Option<Tails> {
        None
    }

    /// The quantile at probability `p`, or `None` to request numerical inversion.
    fn quantile(&self, _p: f64, _args: &[&[f64]]) -> Option<f64> {
        None
    }

    /// The mean and the standard deviation, or `None` to request quadrature.
    fn moments(&self, _args: &[&[f64]]) -> Option<(f64, f64)> {
        None
    }

    fn location_scale(&self, _args: &[Expr]) -> Option<LocationScale> {
        None
    }

    /// The mean and the lower Cholesky factor, if the distribution is multivariate normal.
    fn multivariate_normal(&self, _args: &[Expr]) -> Option<[Expr; 2]> {
        None
    }

    /// The `sigma`, if the distribution is a zero-sum normal.
    fn zero_sum_scale(&self, _args: &[Expr]) -> Option<Expr> {
        None
    }

    /// `[coefficient, intercept, sd]`, if a value of `shape` is a first-order Gaussian Markov
    /// chain: `x[t] ~ Normal(coefficient[t] * x[t - 1] + intercept[t], sd[t])`.
    fn gaussian_markov_parameters(&self, _args: &[Expr], _shape: &Shape) -> Option<[Expr; 3]> {
        None
    }
}

/// The first `N` arguments. Those of an implementation precede any that are only validated.
pub(super) fn first_args<T, const N: usize>(args: &[T]) -> &[T; N] {
    args.first_chunk()
        .expect("a distribution has an argument for each parameter")
}
