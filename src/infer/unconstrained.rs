//! A model's log density at a point, and on the unconstrained space for other samplers.

use super::density::LogDensity;
use super::trace_variables;
use crate::exec::Evaluator;
use crate::expr::Expr;
use crate::lower::{CompiledDensity, LoweredModel, Parameterization};
use crate::model::{Model, Point};
use crate::{Error, ErrorKind, Result};

/// A model's log posterior density on the unconstrained space, including the log Jacobians and the
/// normalizing constants of its distributions.
///
/// A point of the wrong length has log density NaN.
#[derive(Clone)]
pub struct ModelDensity {
    posterior: std::sync::Arc<LoweredModel>,
    pub(super) programs: CompiledDensity,
    output: Evaluator,
}

impl Model {
    /// The log joint density of the data and `point`, with every normalizing constant and no
    /// Jacobian.
    ///
    /// Each call compiles the model. For many points, use [`log_density`](Self::log_density).
    ///
    /// # Errors
    ///
    /// If `point` lacks a latent, or has an unknown name or a wrong shape, or the model has no
    /// density.
    pub fn logp(&self, point: &Point) -> Result<f64> {
        let posterior = LoweredModel::new(self, |_| Parameterization::Constrained)?;
        let state = posterior.point_to_state(point)?;
        let all_latents: Vec<usize> = (0..posterior.sites.len()).collect();
        let value = posterior
            .compile_density(&all_latents, &posterior.log_density_terms(false))
            .log_density(&state);
        // Outside the support, a density's formula may be NaN.
        Ok(if value.is_nan() {
            f64::NEG_INFINITY
        } else {
            value
        })
    }

    /// The log density and its gradient on the unconstrained space, for any sampler or optimizer.
    ///
    /// # Errors
    ///
    /// If a latent is discrete, or the model has no density.
    pub fn log_density(&self) -> Result<ModelDensity> {
        ModelDensity::new(self, true)
    }
}

impl ModelDensity {
    pub(super) fn new(model: &Model, with_jacobians: bool) -> Result<Self> {
        if let Some(latent) = model
            .latents()
            .iter()
            .find(|latent| latent.support.is_discrete())
        {
            let error = Error::new(
                ErrorKind::Unsupported,
                "a discrete latent has no unconstrained transform",
            );
            return Err(error
                .in_variable(&latent.name)
                .with_location(latent.location));
        }
        let posterior = LoweredModel::new(model, |_| Parameterization::Unconstrained)?;
        Self::from_lowered(posterior, with_jacobians)
    }

    pub(super) fn from_lowered(mut posterior: LoweredModel, with_jacobians: bool) -> Result<Self> {
        let model = &posterior.model.clone();
        let all_latents: Vec<usize> = (0..posterior.sites.len()).collect();
        let programs =
            posterior.compile_density(&all_latents, &posterior.log_density_terms(with_jacobians));
        let output = posterior
            .compile_values(
                &trace_variables::list_stored_variables(model)
                    .map(|(_, value)| value)
                    .collect::<Vec<_>>(),
            )?
            .create_evaluator();
        Ok(Self {
            posterior: posterior.into(),
            programs,
            output,
        })
    }

    pub(super) fn posterior(&self) -> &LoweredModel {
        &self.posterior
    }

    /// The concatenated values of the stored variables at `point`.
    pub(super) fn compute_stored_values(&mut self, point: &[f64]) -> &[f64] {
        self.output.run(point)
    }

    /// The values of the latents at an unconstrained `point`.
    ///
    /// # Errors
    ///
    /// If the length of `point` is not the dimension.
    pub fn constrain(&mut self, point: &[f64]) -> Result<Point> {
        if point.len() != self.dimension() {
            let message = format!(
                "`point` must have {} coordinates, got {}",
                self.dimension(),
                point.len()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let mut row = self.output.run(point);
        let mut values = Point::new();
        for (variable, expr) in trace_variables::list_stored_variables(&self.posterior.model) {
            let elements = row.split_off(..expr.size()).unwrap_or_default();
            if variable.is_sampled() {
                values = values.with(
                    variable.name,
                    Expr::constant(elements, expr.shape().clone()),
                );
            }
        }
        Ok(values)
    }

    /// The unconstrained point at which the latents have `values`.
    ///
    /// # Errors
    ///
    /// If `values` lacks a latent, or has an unknown name or a wrong shape.
    pub fn unconstrain(&self, values: &Point) -> Result<Vec<f64>> {
        self.posterior.point_to_state(values)
    }
}

impl LogDensity for ModelDensity {
    fn dimension(&self) -> usize {
        self.posterior.dimension()
    }

    fn log_density(&mut self, point: &[f64]) -> f64 {
        if point.len() == self.dimension() {
            self.programs.log_density(point)
        } else {
            f64::NAN
        }
    }

    fn log_density_and_gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Option<f64> {
        if point.len() == self.dimension() && gradient.len() == self.dimension() {
            self.programs.log_density_and_gradient(point, gradient)
        } else {
            Some(f64::NAN)
        }
    }

    fn names(&self) -> Vec<String> {
        let sites = self
            .posterior
            .model
            .latents()
            .iter()
            .zip(&self.posterior.sites);
        let names = sites.flat_map(|(latent, site)| {
            (0..site.range.len()).map(|index| {
                if latent.variable.shape().is_scalar() {
                    latent.name.clone()
                } else {
                    format!("{}[{index}]", latent.name)
                }
            })
        });
        names.collect()
    }
}
