//! Assigns values and coordinates to the latents of a model, one at a time.

use std::iter::zip;
use std::sync::Arc;

use rand::RngExt;

use crate::dist::Dist;
use crate::expr::{self, Expr, ExprLowering, Shape};
use crate::lower::reparam::SiteTransform;
use crate::lower::site::Site;
use crate::math::Rng;
use crate::model::{Latent, Model};
use crate::{Error, ErrorKind, Result};

/// The central fraction of each prior from which the first attempts draw. It is a heuristic that
/// trades overdispersion against starting in a tail.
pub(super) const DEFAULT_PRIOR_MASS: f64 = 0.9;
/// The radius of the uniform draw in unconstrained space where the prior is of no use, as in Stan.
const DEFAULT_RADIUS: f64 = 2.0;
/// A prior whose scale exceeds this after a log or logit transform is treated as deliberately
/// vague, and is not used for initial points. It is a heuristic.
const MAX_PRIOR_SCALE: f64 = 6.0;
/// The probabilities one standard deviation below and above the mean of a normal distribution.
const ONE_SD_PROBABILITIES: [f64; 2] = [0.16, 0.84];
/// The maximum number of elements of a value that an error message shows.
pub(super) const MAX_LISTED_ELEMENTS: usize = 8;

/// The region from which one attempt draws.
#[derive(Clone, Copy)]
pub(super) enum InitStrategy {
    /// The central interval of the prior that has probability `mass`.
    Prior { mass: f64 },
    /// The interval from `-radius` to `radius` in unconstrained space.
    Uniform { radius: f64 },
}

impl InitStrategy {
    /// The schedule is a heuristic. Later attempts serve models whose density is zero on most of
    /// the prior: they try its centre, its tails, and then radii of every order of magnitude.
    pub(super) fn for_attempt(attempt: usize, rng: &mut Rng) -> Self {
        match attempt {
            0..20 => Self::Prior {
                mass: DEFAULT_PRIOR_MASS,
            },
            20..30 => Self::Prior { mass: 0.2 },
            30..50 => Self::Prior { mass: 0.9999 },
            50..70 => Self::Uniform {
                radius: DEFAULT_RADIUS,
            },
            _ => Self::Uniform {
                radius: 10f64.powf(rng.random_range(-2.0..8.0)),
            },
        }
    }
}

/// Determines the value of one latent.
pub(super) struct ValueSource<'a> {
    /// The user's value, which takes precedence over the other fields.
    pub initial_value: Option<&'a Expr>,
    pub strategy: InitStrategy,
    /// A variate in `[0, 1)` for each coordinate, which selects a point of the strategy's region.
    pub uniforms: &'a [f64],
}

/// The values of the first few latents, from which the prior of the next one is computed.
#[derive(Clone)]
pub(super) struct PartialAssignment<'a> {
    pub model: &'a Model,
    /// A graph in which the assigned latents are constants, so that importing folds an expression.
    importer: ExprLowering,
    coordinates: Vec<f64>,
}

impl<'a> PartialAssignment<'a> {
    /// The assignment shares the black-box caches of `importer`.
    pub(super) fn new(model: &'a Model, importer: &ExprLowering) -> Self {
        Self {
            model,
            importer: importer.with_empty_graph(),
            coordinates: Vec::new(),
        }
    }

    /// The coordinates, followed by zero centering parameters, which give the non-centred form.
    pub(super) fn into_state(mut self, state_size: usize) -> Vec<f64> {
        self.coordinates.resize(state_size, 0.0);
        self.coordinates
    }

    pub(super) fn evaluate(&mut self, expr: &Expr) -> Result<Arc<[f64]>> {
        if expr.literal().is_some() {
            return expr::evaluate(expr);
        }
        let id = self.importer.lower(expr)?;
        Ok(self.importer.constant_values(id))
    }

    fn evaluate_args(&mut self, dist: &Dist) -> Result<Vec<Arc<[f64]>>> {
        dist.args().iter().map(|arg| self.evaluate(arg)).collect()
    }

    fn bind_latent(&mut self, latent: &Latent, value: &Expr, coordinates: &[f64]) -> Result<()> {
        let id = self.importer.lower(value)?;
        self.importer.bind(&latent.variable, id);
        self.coordinates.extend(coordinates);
        Ok(())
    }

    /// Assigns the next latent. If `prior_scales` does not yet cover its site, it is extended.
    pub(super) fn assign_latent(
        &mut self,
        latent: &Latent,
        site: &Site,
        source: ValueSource,
        prior_scales: &mut Vec<f64>,
        rng: &mut Rng,
    ) -> Result<()> {
        if prior_scales.len() == site.range.start {
            prior_scales.extend(self.estimate_prior_scales(latent, site, rng)?);
        }
        if let Some(value) = source.initial_value {
            return self.assign_value(latent, site, value);
        }
        let prior_scales = &prior_scales[site.range.clone()];
        let coordinates = self.draw_coordinates(latent, site, source, prior_scales, rng)?;
        let shape = unlabeled_shape(latent);
        let value = match &site.transform {
            SiteTransform::Identity => Expr::constant(&*coordinates, shape),
            SiteTransform::Support => site.apply_rotation(constrain(latent, &coordinates)),
            SiteTransform::NonCentered(form) => {
                form.to_value(&Expr::constant(&*coordinates, form.standard_shape(&shape)))
            }
        };
        self.bind_latent(latent, &value, &coordinates)
    }

    /// Assigns the user's `value` to the next latent.
    pub(super) fn assign_value(
        &mut self,
        latent: &Latent,
        site: &Site,
        value: &Expr,
    ) -> Result<()> {
        let shape = unlabeled_shape(latent);
        // This reports an error that occurred when `value` was built.
        value.op()?;
        let is_single_element = value.shape().is_scalar() && shape.size() == 1;
        if value.shape().dims() != shape.dims() && !is_single_element {
            let message = format!(
                "the given value has shape {}, but the latent has {shape}",
                value.shape()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let value = value.reshape(shape);
        let coordinates = self.compute_coordinates(latent, site, &value)?;
        let is_in_support = !self
            .evaluate(&latent.support.contains(&value))?
            .contains(&0.0);
        let is_interior = is_in_support && coordinates.iter().all(|x| x.is_finite());
        if !is_interior && !matches!(site.transform, SiteTransform::Identity) {
            let values = self.evaluate(&value)?;
            let message = format!(
                "the given value {:?} is not strictly inside the support, {}",
                &values[..values.len().min(MAX_LISTED_ELEMENTS)],
                latent.support.describe()
            );
            return Err(Error::new(ErrorKind::Start, message));
        }
        self.bind_latent(latent, &value, &coordinates)
    }

    fn compute_coordinates(
        &mut self,
        latent: &Latent,
        site: &Site,
        value: &Expr,
    ) -> Result<Vec<f64>> {
        let coordinates = match &site.transform {
            SiteTransform::Identity => value.clone(),
            SiteTransform::Support => latent.support.unconstrain(&site.invert_rotation(value)),
            SiteTransform::NonCentered(form) => form.standardize(value),
        };
        Ok(self.evaluate(&coordinates)?.to_vec())
    }

    /// Half the width of the prior's central 68% interval in each coordinate, or NaN where the
    /// prior is improper or vague.
    fn estimate_prior_scales(
        &mut self,
        latent: &Latent,
        site: &Site,
        rng: &mut Rng,
    ) -> Result<Vec<f64>> {
        let [lower, upper] = ONE_SD_PROBABILITIES.map(|p| vec![p; site.range.len()]);
        let lower = self.compute_prior_quantiles(latent, site, &lower, rng)?;
        let upper = self.compute_prior_quantiles(latent, site, &upper, rng)?;
        let is_log_scale = has_bound_transform(latent, site);
        let scales = zip(lower, upper).map(|(lower, upper)| {
            let scale = 0.5 * (upper - lower).abs();
            if is_log_scale && scale > MAX_PRIOR_SCALE {
                f64::NAN
            } else {
                scale
            }
        });
        Ok(scales.collect())
    }

    /// Draws coordinates by the strategy of `source`. Those for which the prior is of no use are
    /// drawn uniformly in unconstrained space.
    fn draw_coordinates(
        &mut self,
        latent: &Latent,
        site: &Site,
        source: ValueSource,
        prior_scales: &[f64],
        rng: &mut Rng,
    ) -> Result<Vec<f64>> {
        let uniforms = source.uniforms;
        let (mut coordinates, radius) = match source.strategy {
            InitStrategy::Prior { mass } => {
                let probabilities: Vec<f64> =
                    uniforms.iter().map(|u| 0.5 + mass * (u - 0.5)).collect();
                let quantiles = self.compute_prior_quantiles(latent, site, &probabilities, rng)?;
                (quantiles, DEFAULT_RADIUS)
            }
            InitStrategy::Uniform { radius } => (vec![f64::NAN; uniforms.len()], radius),
        };
        let mut fallbacks: Vec<f64> = uniforms.iter().map(|u| radius * (2.0 * u - 1.0)).collect();
        if matches!(site.transform, SiteTransform::Identity)
            && coordinates.iter().any(|x| !x.is_finite())
        {
            fallbacks = self
                .evaluate(&map_into_support(latent, &fallbacks))?
                .to_vec();
        }
        let is_log_scale = has_bound_transform(latent, site);
        for (coordinate, (fallback, scale)) in zip(&mut coordinates, zip(fallbacks, prior_scales)) {
            if !coordinate.is_finite() || (is_log_scale && !scale.is_finite()) {
                *coordinate = fallback;
            }
        }
        Ok(coordinates)
    }

    /// The coordinates of the prior's quantiles at `probabilities`, or of a draw from the prior if
    /// it has no quantile function. They are NaN if it has neither.
    fn compute_prior_quantiles(
        &mut self,
        latent: &Latent,
        site: &Site,
        probabilities: &[f64],
        rng: &mut Rng,
    ) -> Result<Vec<f64>> {
        let (shape, standard_dist) = match &site.transform {
            SiteTransform::NonCentered(form) => (
                form.standard_shape(latent.variable.shape()),
                Some(form.standard_dist()),
            ),
            _ => (unlabeled_shape(latent), None),
        };
        let mut values = vec![f64::NAN; shape.size()];
        if let Some(dist) = standard_dist.as_ref().or(latent.dist.as_ref())
            && dist.is_proper()
        {
            let args = self.evaluate_args(dist)?;
            let args: Vec<&[f64]> = args.iter().map(|arg| &**arg).collect();
            let has_quantiles = probabilities.len() == values.len()
                && dist.fill_quantiles(&args, probabilities, &mut values);
            if !has_quantiles && dist.draw(rng, &args, &shape, &mut values).is_err() {
                values.fill(f64::NAN);
            }
        }
        if latent.support.is_discrete() {
            let mut values = self.draw_missing_data(latent, rng)?.unwrap_or(values);
            self.clamp_to_bounds(latent, &mut values)?;
            Ok(values)
        } else if standard_dist.is_some() {
            Ok(values)
        } else {
            self.compute_coordinates(latent, site, &Expr::constant(values, shape))
        }
    }

    /// If `latent` holds missing data, which have no prior of their own, draws them from the
    /// distribution of their observed statement.
    fn draw_missing_data(&mut self, latent: &Latent, rng: &mut Rng) -> Result<Option<Vec<f64>>> {
        let statement = &self.model.statements()[&latent.name];
        let (Some(missing_indices), Some(dist)) = (&latent.imputed_indices, statement.dist())
        else {
            return Ok(None);
        };
        let args = self.evaluate_args(dist)?;
        let args: Vec<&[f64]> = args.iter().map(|arg| &**arg).collect();
        let mut replicate = vec![0.0; statement.value.size()];
        if dist
            .draw(rng, &args, statement.value.shape(), &mut replicate)
            .is_err()
        {
            return Ok(None);
        }
        Ok(Some(
            missing_indices
                .iter()
                .map(|&index| replicate[index])
                .collect(),
        ))
    }

    /// Moves each of `values` to the nearest integer within the bounds of the discrete `latent`,
    /// which observations may have tightened.
    fn clamp_to_bounds(&mut self, latent: &Latent, values: &mut [f64]) -> Result<()> {
        let (lower, upper) = latent.support.bounds();
        for (bound, sign) in [(lower, 1.0), (upper, -1.0)] {
            let Some(bound) = bound else { continue };
            let bounds = self.evaluate(bound)?;
            for (value, bound) in zip(&mut *values, bounds.iter().cycle()) {
                if sign * *value < sign * bound {
                    // Adding zero turns -0 into 0.
                    *value = sign * (sign * bound).ceil() + 0.0;
                }
            }
        }
        Ok(())
    }
}

fn unlabeled_shape(latent: &Latent) -> Shape {
    Shape::new(latent.variable.shape().dims())
}

/// Whether the coordinates of `latent` are on a log or logit scale.
fn has_bound_transform(latent: &Latent, site: &Site) -> bool {
    matches!(site.transform, SiteTransform::Support)
        && !matches!(latent.support.bounds(), (None, None))
}

/// The value of `latent` for the given unconstrained `coordinates`.
fn constrain(latent: &Latent, coordinates: &[f64]) -> Expr {
    let shape = unlabeled_shape(latent);
    let coordinate_shape = if shape.is_scalar() {
        Shape::default()
    } else {
        Shape::new(&[coordinates.len()])
    };
    let coordinates = Expr::constant(coordinates, coordinate_shape);
    let (value, _) = latent.support.constrain(&coordinates, &shape);
    value
}

/// Maps `reals`, one for each element of `latent`, to a value in its support.
fn map_into_support(latent: &Latent, reals: &[f64]) -> Expr {
    let shape = unlabeled_shape(latent);
    if !latent.support.is_discrete() {
        return constrain(latent, &reals[..latent.support.free_size(&shape)]);
    }
    let (lower, upper) = latent.support.bounds();
    let mut integers = expr::floor(Expr::constant(reals, shape));
    if let Some(lower) = lower {
        integers = lower + expr::abs(integers);
    }
    if let Some(upper) = upper {
        integers = expr::min(upper, integers);
    }
    integers
}
