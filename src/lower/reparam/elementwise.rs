//! The partial centering of a hierarchy whose elements are conditionally independent.

use super::state::{Curvature, ForwardOutputs, GroupKind, ImportedGroup, PseudoObservation};
use crate::Result;
use crate::exec::Function;
use crate::expr::{Expr, ExprLowering, Shape, ln, min, sqrt, square};

/// The number of fields of [`ElementState`].
pub(super) const FIELD_COUNT: usize = 5;

/// The change of variables uses at most this scale. Any function of the scale gives a bijection,
/// and this bound keeps its square finite where a vague prior lets the scale itself overflow.
const MAX_CENTERING_SCALE: f64 = 1e100;

/// The quantities that determine the coordinate of an element `location + scale * z`.
pub(super) struct ElementState<T> {
    pub z: T,
    /// The standard deviation of the conditional posterior of `z`.
    pub conditional_sd: T,
    pub location: T,
    pub scale: T,
    pub noise: T,
}

impl<T> ElementState<T> {
    /// Builds each field from its index in the outputs of the forward function.
    pub(super) fn from_fn(field: impl FnMut(usize) -> T) -> Self {
        let [z, conditional_sd, location, scale, noise] = std::array::from_fn(field);
        Self {
            z,
            conditional_sd,
            location,
            scale,
            noise,
        }
    }

    fn fields(&self) -> [&T; FIELD_COUNT] {
        [
            &self.z,
            &self.conditional_sd,
            &self.location,
            &self.scale,
            &self.noise,
        ]
    }
}

impl ElementState<Expr> {
    /// Applies the change of variables to `coordinates`.
    pub(super) fn new(
        coordinates: &Expr,
        location: &Expr,
        scale: &Expr,
        noise: &Expr,
        pseudo_observation: &PseudoObservation,
    ) -> Self {
        let posterior = ConditionalPosterior::new(location, scale, noise, pseudo_observation);
        Self {
            z: &posterior.sd * (coordinates + posterior.standardized_mean),
            conditional_sd: posterior.sd,
            location: location.clone(),
            scale: scale.clone(),
            noise: noise.clone(),
        }
    }

    pub(super) fn import(self, importer: &mut ExprLowering) -> Result<ImportedGroup> {
        let log_jacobian = importer.lower(&ln(&self.conditional_sd))?;
        let mut nodes = Vec::new();
        for field in self.fields() {
            let id = importer.lower(field)?;
            nodes.push(importer.graph.broadcast(id, self.z.size()));
        }
        let kind = GroupKind::Elementwise;
        Ok(ImportedGroup {
            z: self.z,
            log_jacobian,
            outputs: ForwardOutputs { kind, nodes },
        })
    }
}

impl ElementState<f64> {
    /// Converts the `gradient` and the negative second derivative `precision` of the log density,
    /// both with respect to the element's coordinate.
    pub(super) fn to_curvature(&self, gradient: f64, precision: f64) -> Curvature {
        let sd = self.conditional_sd;
        let weight = (self.scale / self.noise).powi(2);
        // The standard normal prior contributes 1 to the precision of `z` and `-z` to its gradient.
        Curvature {
            weight,
            precision: precision / (sd * sd) - 1.0,
            value: weight * (self.location + self.scale * self.z),
            gradient: self.scale * (gradient / sd + self.z),
        }
    }
}

/// The normal conditional posterior of `z`, given the pseudo-observation.
struct ConditionalPosterior {
    /// The mean divided by `sd`.
    standardized_mean: Expr,
    sd: Expr,
}

impl ConditionalPosterior {
    /// `pseudo_observation` is in units of `1 / noise`.
    fn new(
        location: &Expr,
        scale: &Expr,
        noise: &Expr,
        pseudo_observation: &PseudoObservation,
    ) -> Self {
        let PseudoObservation {
            sqrt_precision,
            scaled_mean,
        } = pseudo_observation;
        let scale = &min(scale, MAX_CENTERING_SCALE);
        let sd = 1.0 / sqrt(1.0 + square(sqrt_precision) * square(scale / noise));
        let information = sqrt_precision * scaled_mean - square(sqrt_precision) * location;
        Self {
            standardized_mean: scale / square(noise) * (&sd * information),
            sd,
        }
    }
}

/// Compiles the function from the fields of [`ElementState`], `sqrt_precision` and `scaled_mean`,
/// each a vector of `len` elements, to the coordinates.
pub(super) fn compile_inverse(len: usize) -> Result<Function> {
    let shape = Shape::new(&[len]);
    let state = ElementState::from_fn(|_| Expr::variable(shape.clone()));
    let pseudo_observation = PseudoObservation::new(&shape);
    let posterior = ConditionalPosterior::new(
        &state.location,
        &state.scale,
        &state.noise,
        &pseudo_observation,
    );
    let mut inputs = state.fields().map(Expr::clone).to_vec();
    inputs.extend([
        pseudo_observation.sqrt_precision,
        pseudo_observation.scaled_mean,
    ]);
    let coordinates = state.z / posterior.sd - posterior.standardized_mean;
    Function::new(&inputs, &[coordinates])
}
