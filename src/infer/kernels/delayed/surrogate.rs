//! The user's surrogates for a model, as densities on the model's coordinates.

use std::fmt;
use std::sync::Arc;

use crate::expr::{BlackBoxes, Expr, Shape, black_box, select};
use crate::infer::density::{BlockDensity, LogDensity, UserDensityAdapter};
use crate::infer::kernel::erased::DensitySource;
use crate::lower::LoweredModel;
use crate::model::{Latent, Model, TermKind};
use crate::{Error, ErrorKind, Result};

/// A cheap approximation to a model: a [`Model`] over the same latents, or a closure.
///
/// A closure takes the latents' values, concatenated in the order of declaration, and returns the
/// unnormalized log posterior density, including the priors.
#[derive(Clone)]
pub struct Surrogate(Kind);

type Closure = Arc<dyn Fn(&[f64]) -> f64 + Send + Sync>;

#[derive(Clone)]
enum Kind {
    Model(Model),
    Closure(Closure),
}

impl From<Model> for Surrogate {
    fn from(model: Model) -> Self {
        Self(Kind::Model(model))
    }
}

impl From<&Model> for Surrogate {
    fn from(model: &Model) -> Self {
        model.clone().into()
    }
}

impl<F: Fn(&[f64]) -> f64 + Send + Sync + 'static> From<F> for Surrogate {
    fn from(closure: F) -> Self {
        Self(Kind::Closure(Arc::new(closure)))
    }
}

impl fmt::Debug for Surrogate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Model(model) => model.fmt(f),
            Kind::Closure(_) => f.write_str("Closure"),
        }
    }
}

#[derive(Clone)]
struct ClosureDensity {
    closure: Closure,
    dimension: usize,
}

impl LogDensity for ClosureDensity {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn log_density(&mut self, point: &[f64]) -> f64 {
        (self.closure)(point)
    }
}

impl Surrogate {
    /// Returns the surrogate's density, and those of its black boxes that the target lacks.
    pub(super) fn lower(&self, source: DensitySource) -> Result<(BlockDensity, BlackBoxes)> {
        match (source, &self.0) {
            (DensitySource::Model { lowered, latents }, _) => {
                self.lower_in_target_graph(lowered.clone(), latents)
            }
            (DensitySource::UserDensity { coordinates, state }, Kind::Closure(closure)) => {
                let density = UserDensityAdapter::new(
                    ClosureDensity {
                        closure: closure.clone(),
                        dimension: state.len(),
                    },
                    coordinates.to_vec(),
                    state,
                );
                Ok((BlockDensity::new(density), BlackBoxes::default()))
            }
            (DensitySource::UserDensity { .. }, Kind::Model(_)) => Err(Error::new(
                ErrorKind::Mismatch,
                "the surrogate of a `LogDensity` must be a closure, got a model",
            )),
        }
    }

    /// Lowers into the target's graph, so that both have the same transforms even if their priors
    /// differ.
    fn lower_in_target_graph(
        &self,
        mut lowered: LoweredModel,
        latent_indices: &[usize],
    ) -> Result<(BlockDensity, BlackBoxes)> {
        let target = lowered.model.clone();
        let target_black_box_count = lowered.importer.black_boxes.0.len();
        let mut terms = Vec::new();
        match &self.0 {
            Kind::Model(model) => {
                for latent in target.latents() {
                    find_matching_latent(latent, model, "the surrogate")?;
                }
                for latent in model.latents() {
                    let value = lowered
                        .importer
                        .lower(&find_matching_latent(latent, &target, "the model")?.variable)?;
                    lowered.importer.bind(&latent.variable, value);
                    terms.push(select(
                        latent.support.contains(&latent.variable),
                        0.0,
                        f64::NEG_INFINITY,
                    ));
                }
                terms.extend(model.terms().iter().map(|term| term.log_density.clone()));
            }
            Kind::Closure(closure) => {
                let values: Vec<&Expr> = target
                    .latents()
                    .iter()
                    .map(|latent| &latent.variable)
                    .collect();
                let closure = closure.clone();
                let size = values.iter().map(|value| value.size()).sum();
                terms.push(black_box(
                    move |values| closure(values),
                    Expr::concatenate(&values, Shape::new(&[size])),
                ));
            }
        }
        let mut term_nodes = terms
            .iter()
            .map(|term| lowered.importer.lower(term))
            .collect::<Result<Vec<_>>>()?;
        term_nodes.extend(&lowered.jacobians);
        // The surrogate's black boxes are guarded by the target's priors, but not by its expensive
        // likelihood.
        for (id, term) in lowered.terms.iter_mut().zip(target.terms()) {
            if !matches!(term.kind, TermKind::Prior { .. }) {
                *id = lowered.importer.graph.scalar_constant(0.0);
            }
        }
        let black_boxes =
            BlackBoxes(lowered.importer.black_boxes.0[target_black_box_count..].to_vec());
        Ok((
            BlockDensity::new(lowered.compile_density(latent_indices, &term_nodes)),
            black_boxes,
        ))
    }
}

/// Finds the latent of the same name and shape in `other`, which errors call `role`.
fn find_matching_latent<'a>(latent: &Latent, other: &'a Model, role: &str) -> Result<&'a Latent> {
    let mismatch_error = |reason: String| {
        let message = format!("{reason}; a model and its surrogate must have the same latents");
        Error::new(ErrorKind::Mismatch, message)
            .in_variable(&latent.name)
            .with_location(latent.location)
    };
    let matching = other
        .latents()
        .iter()
        .find(|matching| matching.name == latent.name);
    let matching = matching.ok_or_else(|| mismatch_error(format!("{role} lacks this latent")))?;
    let shape = latent.variable.shape();
    let other_shape = matching.variable.shape();
    if shape.dims() != other_shape.dims() {
        return Err(mismatch_error(format!(
            "this has shape {shape}, but {other_shape} in {role}"
        )));
    }
    if shape.broadcast_with(other_shape).is_err()
        || latent.imputed_indices != matching.imputed_indices
    {
        return Err(mismatch_error(format!(
            "this has other labels or missing rows in {role}"
        )));
    }
    Ok(matching)
}
