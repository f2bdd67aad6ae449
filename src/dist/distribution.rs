//! The construction, shapes, log density and draws of a `Dist`.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use super::flat::FlatImpl;
use super::parameter::Parameter;
use super::types::{Dist, DistributionImpl, DistributionKind, DistributionSpec};
use crate::expr::axis_ops::{constant_from_fn, last_axis_len, leading_axes, tile, trailing_axes};
use crate::expr::{Expr, Shape};
use crate::transform::Support;
use crate::{Error, ErrorKind, Result, Rng};

/// The log density of `dist` at `value`, for each element, or for each event of a multivariate
/// distribution.
///
/// It includes the normalizing constant, and is `-inf` outside the support or where a parameter is
/// invalid.
#[track_caller]
pub fn logp(dist: impl Into<Dist>, value: impl Into<Expr>) -> Expr {
    dist.into().log_density(&value.into())
}

impl From<&Dist> for Dist {
    fn from(dist: &Dist) -> Self {
        dist.clone()
    }
}

impl Dist {
    #[track_caller]
    pub(super) fn from_impl(
        implementation: impl DistributionImpl,
        parameters: Vec<Parameter>,
        args: Vec<Expr>,
    ) -> Self {
        Self::from_shared_impl(Arc::new(implementation), parameters, args)
    }

    #[track_caller]
    pub(super) fn from_shared_impl(
        implementation: Arc<dyn DistributionImpl>,
        parameters: Vec<Parameter>,
        args: Vec<Expr>,
    ) -> Self {
        let event_shapes = parameters
            .iter()
            .zip(&args)
            .map(|(parameter, arg)| trailing_axes(arg.shape(), parameter.rank))
            .collect();
        let mut dist = Self {
            spec: Arc::new(DistributionSpec::new(
                implementation,
                parameters,
                event_shapes,
            )),
            args,
            batch_shape: Shape::default(),
            event_shape: None,
            error: None,
        };
        dist.error = dist.args.iter().find_map(Expr::error).cloned();
        if dist.error.is_none()
            && let Err(error) = dist.infer_shapes()
        {
            dist.error = Some(dist.prefix_error(error).with_location(Location::caller()));
        }
        // An implementation assumes compatible shapes, so on an error it is discarded.
        match dist.error {
            Some(error) => Self::failed(error),
            None => dist,
        }
    }

    /// Sets `event_shape` and `batch_shape` from the shapes of the arguments.
    fn infer_shapes(&mut self) -> Result<()> {
        self.event_shape = self.spec.implementation.event_shape(&self.args)?;
        for (parameter, arg) in self.spec.parameters.iter().zip(&self.args) {
            if parameter.is_simplex()
                && (arg.shape().is_scalar() || last_axis_len(arg.shape()) == 0)
            {
                let message = format!(
                    "`{}` must be a vector of probabilities, got shape {}",
                    parameter.name,
                    arg.shape()
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
            if arg.shape().dims().len() > parameter.rank {
                let arg_batch_shape = leading_axes(arg.shape(), parameter.rank);
                self.batch_shape = self.batch_shape.broadcast_with(&arg_batch_shape)?;
            }
        }
        Ok(())
    }

    /// The density that is 1 from `lower` to `upper`, where `None` is unbounded.
    #[track_caller]
    pub(super) fn flat(name: &'static str, lower: Option<Expr>, upper: Option<Expr>) -> Self {
        let implementation = FlatImpl {
            name,
            has_lower: lower.is_some(),
            has_upper: upper.is_some(),
        };
        let parameters = vec![
            Parameter::bound("lower"),
            Parameter::bound("upper").above("lower"),
        ];
        let args = vec![
            lower.unwrap_or_else(|| f64::NEG_INFINITY.into()),
            upper.unwrap_or_else(|| f64::INFINITY.into()),
        ];
        Self::from_impl(implementation, parameters, args)
    }

    /// A placeholder distribution that carries `error`.
    #[track_caller]
    pub(super) fn failed(error: Error) -> Self {
        Self {
            error: Some(error.with_location(Location::caller())),
            ..Self::flat("Flat", None, None)
        }
    }

    /// A placeholder that carries an `Unsupported` error about the distribution called `name`.
    #[track_caller]
    pub(super) fn unsupported(name: &str, reason: &str) -> Self {
        Self::failed(Error::new(
            ErrorKind::Unsupported,
            format!("{name}: {reason}"),
        ))
    }

    /// Appends arguments that are validated but not otherwise used, such as those of an alternative
    /// parameterization.
    #[track_caller]
    pub(super) fn with_checks<const N: usize>(self, checks: [(Parameter, Expr); N]) -> Self {
        self.append_args(self.spec.implementation.clone(), checks)
    }

    /// The distribution of `wrapper`, whose arguments are those of `self` and then `extra_args`.
    #[track_caller]
    pub(super) fn wrap_with(
        &self,
        wrapper: impl DistributionImpl,
        extra_args: impl IntoIterator<Item = (Parameter, Expr)>,
    ) -> Self {
        self.append_args(Arc::new(wrapper), extra_args)
    }

    #[track_caller]
    fn append_args(
        &self,
        implementation: Arc<dyn DistributionImpl>,
        extra_args: impl IntoIterator<Item = (Parameter, Expr)>,
    ) -> Self {
        if self.error.is_some() {
            return self.clone();
        }
        let mut parameters = self.spec.parameters.clone();
        let mut args = self.args.clone();
        for (parameter, arg) in extra_args {
            parameters.push(parameter);
            args.push(arg);
        }
        Self::from_shared_impl(implementation, parameters, args)
    }

    /// Prefixes the message of `error` with the name of the distribution.
    pub(super) fn prefix_error(&self, error: Error) -> Error {
        let prefixed = Error::new(
            error.kind(),
            format!("{}: {}", self.name(), error.message()),
        );
        match error.value() {
            Some(value) => prefixed.with_element(error.index().to_vec(), value),
            None => prefixed,
        }
    }

    /// The name of the family, with any modifiers.
    pub fn name(&self) -> String {
        self.spec.implementation.name()
    }

    /// The error that this distribution carries, if any.
    pub fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    /// Returns the error that this distribution carries, if any, as a `Result`.
    pub(super) fn check_error(&self) -> Result<()> {
        self.error.clone().map_or(Ok(()), Err)
    }

    /// The set of values that the distribution can take.
    pub fn support(&self) -> Support {
        self.spec.implementation.support(&self.args)
    }

    /// The number of trailing axes of a value that form one event.
    pub(crate) fn event_rank(&self) -> usize {
        self.spec.implementation.event_rank()
    }

    /// Whether the distribution is continuous except for point masses, which a sampler in
    /// unconstrained space cannot visit.
    pub(crate) fn has_atoms(&self) -> bool {
        self.spec.implementation.has_atoms()
    }

    pub(crate) fn is_proper(&self) -> bool {
        self.spec.implementation.is_proper(&self.args)
    }

    /// The shape of a value, batch axes included: `requested` if the arguments are compatible with
    /// it, or the shape that the arguments determine if it is `None`.
    pub(crate) fn shape(&self, requested: Option<&Shape>) -> Result<Shape> {
        self.check_error()?;
        let shape_error =
            |message: String| Err(self.prefix_error(Error::new(ErrorKind::Shape, message)));
        let rank = self.event_rank();
        let Some(requested) = requested else {
            return match &self.event_shape {
                Some(_) if rank == 0 => Ok(self.batch_shape.clone()),
                Some(event_shape) => Ok(self.batch_shape.append_axes(event_shape)),
                None => shape_error(
                    "the arguments do not determine the length; give it as a plate, as in \
                     `x[n] ~ ..`"
                        .into(),
                ),
            };
        };
        if requested.dims().len() < rank {
            return shape_error(format!(
                "a value must have {rank} or more axes, got shape {requested}"
            ));
        }
        let requested_batch = leading_axes(requested, rank);
        let requested_event = trailing_axes(requested, rank);
        let event_shape = self.event_shape.as_ref().unwrap_or(&requested_event);
        let is_batch_compatible =
            self.batch_shape.is_scalar() || self.batch_shape.dims() == requested_batch.dims();
        if event_shape.dims() != requested_event.dims() || !is_batch_compatible {
            let implied = self.batch_shape.append_axes(event_shape);
            return shape_error(format!(
                "the arguments give shape {implied}, but the variable has shape {requested}"
            ));
        }
        if rank == 0 {
            return requested_batch.broadcast_with(&self.batch_shape);
        }
        if requested_event.size() == 0
            && (self.event_shape.is_some() || self.support().free_size(&Shape::new(&[1])) == 0)
        {
            return shape_error(format!(
                "an event must have at least one element, got shape {requested}"
            ));
        }
        let batch_shape = requested_batch.broadcast_with(&self.batch_shape)?;
        Ok(batch_shape.append_axes(&requested_event.broadcast_with(event_shape)?))
    }

    /// The log density of each element or event of `value`, including the normalizing constant.
    ///
    /// It is `-inf` outside the support, and where a parameter is invalid.
    #[track_caller]
    pub fn log_density(&self, value: &Expr) -> Expr {
        self.map_events(value, |x, args| self.spec.log_density(x, args))
    }

    /// The log density of a `value` that its transform keeps in the support, so that it needs no
    /// support test.
    #[track_caller]
    pub(crate) fn log_density_in_support(&self, value: &Expr) -> Expr {
        if self.has_atoms() {
            let reason = "a censored variable has point masses, so it can be observed but not \
                          sampled; declare it uncensored, and use `min(max(x, lower), upper)` in \
                          its place";
            return Expr::failed(self.unsupported_error(reason));
        }
        self.map_events(value, |x, args| {
            self.spec.implementation.log_density(x, args)
        })
    }

    /// The distribution of the events at the flat `indices`, along one batch axis.
    pub(crate) fn select_events(&self, indices: &[usize]) -> Self {
        let mut selected = self.clone();
        if self.batch_shape.is_scalar() {
            return selected;
        }
        selected.batch_shape = Shape::new(&[indices.len()]);
        for (arg, event_shape) in selected.args.iter_mut().zip(&self.spec.event_shapes) {
            if arg.shape().dims().len() > event_shape.dims().len() {
                let size = event_shape.size();
                let elements = indices.iter().flat_map(|i| i * size..(i + 1) * size);
                let shape = selected.batch_shape.append_axes(event_shape);
                *arg = arg.gather(elements, shape).fold_constants();
            }
        }
        selected
    }

    pub(super) fn unsupported_error(&self, reason: &str) -> Error {
        self.prefix_error(Error::new(ErrorKind::Unsupported, reason))
    }

    /// Applies `formula` to each event of `value`. A single event is broadcast over the batch.
    #[track_caller]
    pub(super) fn map_events(
        &self,
        value: &Expr,
        formula: impl FnOnce(&Expr, &[Expr]) -> Expr,
    ) -> Expr {
        Expr::try_build(&[value], || {
            let is_single_event = value.shape().dims().len() == self.event_rank();
            let value = if is_single_event && !self.batch_shape.is_scalar() {
                tile(value, &self.batch_shape.append_axes(value.shape()))
            } else {
                value.clone()
            };
            let batch_shape = leading_axes(&self.shape(Some(value.shape()))?, self.event_rank());
            if value.size() == 0 {
                return Ok(constant_from_fn(&batch_shape, |_| 0.0));
            }
            let result = self
                .spec
                .guard_invalid_args(&self.args, |args| formula(&value, args));
            Ok(tile(&result, &batch_shape))
        })
    }

    /// Fills `out` with a draw of `shape`. `args` holds the values of `self.args()`.
    pub(crate) fn draw(
        &self,
        rng: &mut Rng,
        args: &[&[f64]],
        shape: &Shape,
        out: &mut [f64],
    ) -> Result<()> {
        self.check_error()?;
        if self.try_draw_batch(rng, args, out) {
            return Ok(());
        }
        // This loop is several times slower, but supports every implementation and reports errors.
        let dims = shape.dims();
        let rank = match self.spec.implementation.kind() {
            // One call of a simulator generates the entire value.
            DistributionKind::Simulator(_) => dims.len(),
            _ => self.event_rank(),
        };
        let event_size: usize = dims[dims.len().saturating_sub(rank)..].iter().product();
        for (index, event) in out.chunks_mut(event_size.max(1)).enumerate() {
            let event_args = self.spec.slice_args(args, index);
            if index == 0 || !self.batch_shape.is_scalar() {
                self.spec
                    .validate_args(&event_args)
                    .map_err(|error| self.prefix_error(error))?;
            }
            self.spec
                .draw(rng, &event_args, event)
                .map_err(|error| self.prefix_error(error))?;
            if event.iter().any(|value| value.is_nan()) {
                let message = format!("the draw is NaN for arguments {event_args:?}");
                return Err(self.prefix_error(Error::new(ErrorKind::Parameter, message)));
            }
        }
        Ok(())
    }

    /// The fast path of `draw`, for scalar parameters. On failure it leaves `rng` unchanged.
    fn try_draw_batch(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> bool {
        let mut trial_rng = rng.clone();
        let has_succeeded = self.spec.event_shapes.iter().all(Shape::is_scalar)
            && self.spec.validate_args(args).is_ok()
            && self
                .spec
                .implementation
                .draw_batch(&mut trial_rng, args, out)
            && !out.iter().any(|value| value.is_nan());
        if has_succeeded {
            *rng = trial_rng;
        }
        has_succeeded
    }

    /// Fills `out` with the quantile of each element at the corresponding element of
    /// `probabilities`, which is cycled. Returns `false` if some quantile cannot be computed.
    pub(crate) fn fill_quantiles(
        &self,
        args: &[&[f64]],
        probabilities: &[f64],
        out: &mut [f64],
    ) -> bool {
        if self.error.is_some() || self.event_rank() > 0 || !self.is_proper() {
            return false;
        }
        for (index, (quantile, &p)) in out.iter_mut().zip(probabilities.iter().cycle()).enumerate()
        {
            let event_args = self.spec.slice_args(args, index);
            *quantile = self
                .spec
                .validate_args(&event_args)
                .and_then(|()| self.spec.quantile(p, &event_args))
                .unwrap_or(f64::NAN);
            if quantile.is_nan() {
                return false;
            }
        }
        true
    }
}

impl fmt::Debug for Dist {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.error {
            Some(error) => write!(f, "Dist({error:?})"),
            None => write!(f, "{}{:?}", self.name(), self.args),
        }
    }
}
