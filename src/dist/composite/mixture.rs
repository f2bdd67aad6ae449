//! Finite mixtures.

use super::components::{ComponentSpecs, Components, component_log_density, detached_max};
use crate::dist::numeric::BoundaryInclusion;
use crate::dist::stable::sub_or_zero;
use crate::dist::types::DistributionImpl;
use crate::dist::{Dist, Parameter, Tails};
use crate::expr::axis_ops::{column, from_columns, last_axis_len, leading_axes, trailing_axes};
use crate::expr::{Expr, Shape, exp, ln, log_add_exp};
use crate::math::variates;
use crate::transform::Support;
use crate::{Error, ErrorKind, Result, Rng};

/// A finite mixture of `components`, with mixing probabilities `weights`.
///
/// `components` is a list, or one distribution with vector arguments. The weights may have a row
/// for each value.
#[allow(non_snake_case)]
#[track_caller]
pub fn Mixture(weights: impl Into<Expr>, components: impl Into<Components>) -> Dist {
    let mut parameters = vec![Parameter::simplex("weights")];
    let mut args = vec![weights.into()];
    match ComponentSpecs::new("Mixture", components.into(), &mut parameters, &mut args) {
        Ok(components) => Dist::from_impl(MixtureImpl { components }, parameters, args),
        Err(error) => Dist::failed(error),
    }
}

/// The constructors of [`Mixture()`] with named arguments.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Mixture {}

impl Mixture {
    /// `Mixture` with named arguments.
    #[track_caller]
    pub fn with_components_weights(
        components: impl Into<Components>,
        weights: impl Into<Expr>,
    ) -> Dist {
        Mixture(weights, components)
    }

    /// `Mixture` with PyMC's argument names.
    #[track_caller]
    pub fn with_comp_dists_w(comp_dists: impl Into<Components>, w: impl Into<Expr>) -> Dist {
        Mixture(w, comp_dists)
    }
}

/// A mixture whose first argument is the weights.
struct MixtureImpl {
    components: ComponentSpecs,
}

/// Adds the logarithm of the corresponding weight to each of `terms`.
fn add_log_weights(weights: &Expr, terms: impl Iterator<Item = Expr>) -> Vec<Expr> {
    let ln_weights = ln(weights);
    terms
        .enumerate()
        .map(|(k, term)| column(&ln_weights, k) + term)
        .collect()
}

/// The elementwise log-sum-exp of `terms`.
fn log_sum_exp(terms: &[Expr]) -> Expr {
    match terms {
        [only] => only.clone(),
        [a, b] => log_add_exp(a, b),
        _ => {
            let max_term = detached_max(terms);
            let scaled = |term: &Expr| exp(sub_or_zero(term, &max_term));
            let sum = terms[1..]
                .iter()
                .fold(scaled(&terms[0]), |sum, term| sum + scaled(term));
            ln(sum) + &max_term
        }
    }
}

impl MixtureImpl {
    /// The log joint density of `x` and each component.
    fn joint_log_densities(&self, x: &Expr, args: &[Expr]) -> Vec<Expr> {
        add_log_weights(
            &args[0],
            self.components
                .iter_with_args(args)
                .map(|(spec, args)| component_log_density(spec, x, args)),
        )
    }
}

impl DistributionImpl for MixtureImpl {
    fn name(&self) -> String {
        "Mixture".into()
    }

    fn event_rank(&self) -> usize {
        self.components.event_rank
    }

    fn event_shape(&self, args: &[Expr]) -> Result<Option<Shape>> {
        let shape = args[0].shape();
        let component_count = self.components.component_count();
        if shape.is_scalar() || last_axis_len(shape) != component_count {
            let message =
                format!("`weights` has shape {shape}, but there are {component_count} components");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(self.components.event_shape.clone())
    }

    fn support(&self, args: &[Expr]) -> Support {
        self.components.support(args)
    }

    fn has_atoms(&self) -> bool {
        self.components.has_atoms()
    }

    fn log_density(&self, x: &Expr, args: &[Expr]) -> Expr {
        log_sum_exp(&self.joint_log_densities(x, args))
    }

    fn state_probabilities(&self, x: &Expr, args: &[Expr]) -> Option<Expr> {
        let terms = self.joint_log_densities(x, args);
        let log_density = log_sum_exp(&terms);
        let shape = leading_axes(x.shape(), self.components.event_rank)
            .append_axes(&trailing_axes(args[0].shape(), 1));
        let probabilities: Vec<Expr> = terms.iter().map(|term| exp(term - &log_density)).collect();
        Some(from_columns(&probabilities, &shape))
    }

    fn tails(&self, x: &Expr, args: &[Expr]) -> Option<Tails> {
        let component_tails: Vec<Tails> = self
            .components
            .iter_with_args(args)
            .map(|(spec, args)| spec.tails(x, BoundaryInclusion::LowerTail, args))
            .collect();
        let mix = |select_tail: fn(&Tails) -> &Expr| {
            log_sum_exp(&add_log_weights(
                &args[0],
                component_tails.iter().map(select_tail).cloned(),
            ))
        };
        Some(Tails {
            below: mix(|tails| &tails.below),
            above: mix(|tails| &tails.above),
        })
    }

    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool> {
        let (spec, args) = self
            .components
            .get_with_args(variates::categorical(rng, args[0]), args);
        spec.draw(rng, args, out)?;
        Ok(true)
    }

    fn moments(&self, args: &[&[f64]]) -> Option<(f64, f64)> {
        let mut moments = Vec::new();
        for (&weight, (spec, args)) in args[0].iter().zip(self.components.iter_with_args(args)) {
            if weight > 0.0 {
                let (mean, sd) = spec.moments(args).ok()?;
                moments.push(ComponentMoments { weight, mean, sd });
            }
        }
        Some(pool_moments(&moments))
    }
}

/// The weight, mean and standard deviation of one component of a mixture.
pub(super) struct ComponentMoments {
    pub weight: f64,
    pub mean: f64,
    pub sd: f64,
}

/// The mean and standard deviation of a mixture, by the law of total variance.
pub(super) fn pool_moments(components: &[ComponentMoments]) -> (f64, f64) {
    let mean: f64 = components
        .iter()
        .map(|component| component.weight * component.mean)
        .sum();
    if mean.is_nan() {
        return (mean, mean);
    }
    let mut sd = 0.0f64;
    for component in components {
        sd = sd.hypot(component.weight.sqrt() * component.sd.hypot(component.mean - mean));
    }
    (mean, sd)
}
