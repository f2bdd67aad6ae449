//! Coordinates in which each face of a simplex is the limit of one coordinate.
//!
//! A model maps a simplex to its isometric log ratios, in which a weight tends to 0 along an
//! oblique direction. A search recognizes a mode on a bound only along an axis, so it uses additive
//! log ratios (Aitchison 1986): the log of each weight over the largest.

use std::ops::Range;

use crate::infer::density::Density;

/// One row of a simplex-valued latent.
#[derive(Clone)]
struct SimplexRow {
    /// It has one coordinate fewer than it has weights.
    coordinates: Range<usize>,
    /// The index of the weight that is the denominator.
    reference: usize,
}

/// A linear map between a model's unconstrained coordinates and those of a search. The default is
/// the identity.
#[derive(Clone, Default)]
pub(crate) struct SearchBasis(Vec<SimplexRow>);

/// The centered log weights that have the isometric log ratios `ratios`. It is the zero-sum
/// transform of `transform`, whose matrix has orthonormal columns.
fn expand_ratios(ratios: &[f64]) -> Vec<f64> {
    let count = (ratios.len() + 1) as f64;
    let sum: f64 = ratios.iter().sum();
    let shift = sum / (count.sqrt() + count);
    ratios
        .iter()
        .map(|ratio| ratio - shift)
        .chain([-sum / count.sqrt()])
        .collect()
}

/// Writes the isometric log ratios of `log_weights`. It is the transpose of [`expand_ratios`].
fn contract_log_weights(log_weights: &[f64], ratios: &mut [f64]) {
    let count = log_weights.len() as f64;
    let mean = log_weights.iter().sum::<f64>() / count;
    let shift = mean + (log_weights[ratios.len()] - mean) / (1.0 + count.sqrt());
    for (ratio, log_weight) in ratios.iter_mut().zip(log_weights) {
        *ratio = log_weight - shift;
    }
}

impl SearchBasis {
    /// The basis for the simplex rows at `row_ranges`, with the largest weights at `position`.
    pub(super) fn new(row_ranges: &[Range<usize>], position: &[f64]) -> Self {
        let build_row = |range: &Range<usize>| {
            let log_weights = expand_ratios(&position[range.clone()]);
            let largest =
                (0..log_weights.len()).max_by(|&a, &b| log_weights[a].total_cmp(&log_weights[b]));
            SimplexRow {
                coordinates: range.clone(),
                reference: largest.unwrap_or(0),
            }
        };
        Self(row_ranges.iter().map(build_row).collect())
    }

    pub(crate) fn to_search_coordinates(&self, model_position: &[f64]) -> Vec<f64> {
        let mut position = model_position.to_vec();
        for row in &self.0 {
            let ratios = &mut position[row.coordinates.clone()];
            let mut log_weights = expand_ratios(ratios);
            let log_reference = log_weights.remove(row.reference);
            for (ratio, log_weight) in ratios.iter_mut().zip(log_weights) {
                *ratio = log_weight - log_reference;
            }
        }
        position
    }

    pub(crate) fn to_model_coordinates(&self, search_position: &[f64]) -> Vec<f64> {
        let mut position = search_position.to_vec();
        for row in &self.0 {
            let ratios = &mut position[row.coordinates.clone()];
            let mut log_weights = ratios.to_vec();
            log_weights.insert(row.reference, 0.0);
            contract_log_weights(&log_weights, ratios);
        }
        position
    }

    /// Maps a gradient in the model's coordinates to the search's, in place.
    fn transform_gradient(&self, gradient: &mut [f64]) {
        for row in &self.0 {
            let row_gradient = &mut gradient[row.coordinates.clone()];
            let mut weight_gradient = expand_ratios(row_gradient);
            weight_gradient.remove(row.reference);
            row_gradient.copy_from_slice(&weight_gradient);
        }
    }
}

/// `density`, as a function of the search coordinates of `basis`.
pub(super) struct RebasedDensity<D> {
    pub density: D,
    pub basis: SearchBasis,
}

impl<D: Density> Density for RebasedDensity<D> {
    fn log_density(&mut self, position: &[f64]) -> f64 {
        self.density
            .log_density(&self.basis.to_model_coordinates(position))
    }

    fn log_density_and_gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        let model_position = self.basis.to_model_coordinates(position);
        let log_density = self
            .density
            .log_density_and_gradient(&model_position, gradient);
        self.basis.transform_gradient(gradient);
        log_density
    }

    fn has_gradient(&self) -> bool {
        self.density.has_gradient()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::expr::{Expr, evaluate};
    use crate::math::vector::dot;
    use crate::transform::Support;

    /// The model's coordinates of the weights 0.1, 0.4, 0.3 and 0.2, and their basis.
    fn build_example() -> (Vec<f64>, SearchBasis) {
        let weights = Expr::constant(&[0.1, 0.4, 0.3, 0.2][..], crate::expr::Shape::new(&[4]));
        let position = evaluate(&Support::Simplex.unconstrain(&weights))
            .unwrap()
            .to_vec();
        let basis = SearchBasis::new(std::slice::from_ref(&(0..3)), &position);
        (position, basis)
    }

    #[test]
    fn search_coordinates_are_log_ratios_to_the_largest_weight() {
        let (position, basis) = build_example();
        let ratios = basis.to_search_coordinates(&position);
        let round_trip = basis.to_model_coordinates(&ratios);
        for (index, expected) in [0.25, 0.75, 0.5].into_iter().enumerate() {
            assert!((ratios[index].exp() - expected).abs() < 1e-14, "{ratios:?}");
            assert!(
                (round_trip[index] - position[index]).abs() < 1e-14,
                "{round_trip:?}"
            );
        }
    }

    #[test]
    fn gradient_map_is_the_transpose_of_the_position_map() {
        let (_, basis) = build_example();
        let direction = [0.3, -1.0, 2.0];
        let mut gradient = [1.5, 0.7, -0.2];
        let expected = dot(&gradient, &basis.to_model_coordinates(&direction));
        basis.transform_gradient(&mut gradient);
        assert!((dot(&gradient, &direction) - expected).abs() < 1e-14);
    }
}
