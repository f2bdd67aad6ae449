//! The trait that defines a multivariate family, whose event is a vector or a matrix.

use crate::dist::types::{DistributionImpl, first_args};
use crate::dist::{Dist, Parameter};
use crate::expr::axis_ops::{event_at, leading_axes, trailing_axes};
use crate::expr::{Expr, Shape};
use crate::transform::Support;
use crate::{Error, ErrorKind, Result, Rng};

/// A family of multivariate distributions with `N` parameters, whose event is a vector or a matrix.
/// It is the counterpart of [`Family`](crate::dist::Family).
///
/// Mark the parameters that are arrays with [`Parameter::vector`] or [`Parameter::matrix`].
/// Every method may assume that the parameters are valid and that `x` is in the support.
pub trait JointFamily<const N: usize>: Send + Sync + 'static {
    /// The name, for messages and graphs.
    const NAME: &str;

    /// The parameters, in order.
    const PARAMETERS: [Parameter; N];

    /// The number of axes in one event: 1 for a vector, and 2 for a matrix.
    const RANK: usize = 1;

    /// The event shape, or `None` to take it from the plate or the data.
    ///
    /// By default, every axis has the length that the vector and matrix arguments share.
    ///
    /// # Errors
    ///
    /// The default implementation fails if those arguments have different lengths or labels.
    fn shape(&self, parameters: &[Expr; N]) -> Result<Option<Shape>> {
        let mut shared: Option<(&str, &Shape, Shape)> = None;
        for (parameter, arg) in Self::PARAMETERS.iter().zip(parameters) {
            let event_shape = trailing_axes(arg.shape(), parameter.rank);
            for axis in 0..event_shape.dims().len() {
                let axis_shape = Shape::new(&event_shape.dims()[axis..=axis])
                    .with_labels(0, event_shape.labels(axis));
                let (name, reference_shape, shared_axis) =
                    shared.get_or_insert_with(|| (parameter.name, arg.shape(), axis_shape.clone()));
                if shared_axis.dims() != axis_shape.dims() {
                    let message = format!(
                        "`{}` has shape {}, which is incompatible with shape \
                         {reference_shape} of `{name}`",
                        parameter.name,
                        arg.shape()
                    );
                    return Err(Error::new(ErrorKind::Shape, message));
                }
                *shared_axis = shared_axis.broadcast_with(&axis_shape)?;
            }
        }
        let repeat_axis = |axis: Shape| {
            (0..Self::RANK).fold(Shape::default(), |shape, _| shape.append_axes(&axis))
        };
        Ok(shared.map(|(_, _, axis)| repeat_axis(axis)))
    }

    /// The set of values that the distribution can take. The default is all real numbers.
    fn support(&self, _parameters: &[Expr; N]) -> Support {
        Support::real()
    }

    /// The log density of one event, including the normalizing constant.
    fn log_density(&self, x: &Expr, parameters: &[Expr; N]) -> Expr;

    /// Whether `log_density` is vectorized for these arguments: it accepts a batch of events, and
    /// returns a result for each. That is much faster than one call for each event, which is the
    /// default.
    fn takes_stacks(&self, _parameters: &[Expr; N]) -> bool {
        false
    }

    /// The mean and the lower Cholesky factor of the covariance, if the distribution is
    /// multivariate normal. With them, warm-up can adapt the centering of a latent.
    fn as_normal(&self, _parameters: &[Expr; N]) -> Option<[Expr; 2]> {
        None
    }

    /// The scale, if the family is a zero-sum normal. Warm-up then reparameterizes it as a hierarchy.
    fn as_zero_sum_normal(&self, _parameters: &[Expr; N]) -> Option<Expr> {
        None
    }

    /// Fills `out` with one random draw, in row-major order. The default returns `false`, which
    /// means that the family has no sampler.
    fn draw(&self, _rng: &mut Rng, _parameters: [&[f64]; N], _out: &mut [f64]) -> bool {
        false
    }
}

impl Dist {
    /// The member of a multivariate `family` with the given parameters.
    #[track_caller]
    pub fn joint<const N: usize, F: JointFamily<N>>(family: F, parameters: [Expr; N]) -> Self {
        Self::from_impl(
            JointImpl::<N, F>(family),
            F::PARAMETERS.to_vec(),
            parameters.into(),
        )
    }
}

/// Adapts a `JointFamily` to `DistributionImpl`.
struct JointImpl<const N: usize, F>(F);

impl<const N: usize, F: JointFamily<N>> DistributionImpl for JointImpl<N, F> {
    fn name(&self) -> String {
        F::NAME.into()
    }

    fn event_rank(&self) -> usize {
        F::RANK
    }

    fn event_shape(&self, args: &[Expr]) -> Result<Option<Shape>> {
        self.0.shape(first_args(args))
    }

    fn support(&self, args: &[Expr]) -> Support {
        self.0.support(first_args(args))
    }

    fn log_density(&self, x: &Expr, args: &[Expr]) -> Expr {
        let batch_shape = leading_axes(x.shape(), F::RANK);
        let args = first_args(args);
        if batch_shape.is_scalar() || self.0.takes_stacks(args) {
            return self.0.log_density(x, args);
        }
        let event_log_density = |index: usize| {
            let event_args = std::array::from_fn(|arg_index| {
                event_at(&args[arg_index], F::PARAMETERS[arg_index].rank, index)
            });
            let log_density = self
                .0
                .log_density(&event_at(x, F::RANK, index), &event_args);
            Expr::try_build(&[&log_density], || match log_density.size() {
                1 => Ok(log_density.clone()),
                size => {
                    let message = format!(
                        "{}: the log density of one event must be a scalar, got {size} elements",
                        F::NAME
                    );
                    Err(Error::new(ErrorKind::Shape, message))
                }
            })
        };
        let log_densities: Vec<Expr> = (0..batch_shape.size()).map(event_log_density).collect();
        Expr::concatenate(&log_densities.iter().collect::<Vec<_>>(), batch_shape)
    }

    fn multivariate_normal(&self, args: &[Expr]) -> Option<[Expr; 2]> {
        self.0.as_normal(first_args(args))
    }

    fn zero_sum_scale(&self, args: &[Expr]) -> Option<Expr> {
        self.0.as_zero_sum_normal(first_args(args))
    }

    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool> {
        if self.0.draw(rng, *first_args(args), out) {
            return Ok(true);
        }
        let message = "the family has no sampler; implement `JointFamily::draw`";
        Err(Error::new(ErrorKind::Unsupported, message))
    }
}
