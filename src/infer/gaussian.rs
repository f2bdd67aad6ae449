//! A Gaussian approximation to a posterior.

use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::math::Rng;
use crate::math::vector::{add_scaled, dot};

/// A multivariate normal: the distribution of `mean + scale * (L u)` for a standard normal `u`,
/// where `L` is lower triangular and `*` is elementwise.
#[derive(Clone, Debug)]
pub struct GaussianApprox {
    pub(crate) mean: Vec<f64>,
    pub(crate) scale: Vec<f64>,
    /// The transpose of `L`, so that the rows of `L` are contiguous. `None` is the identity.
    pub(crate) cholesky_transpose: Option<DMatrix<f64>>,
}

impl GaussianApprox {
    /// The approximation with independent coordinates.
    pub(crate) fn diagonal(mean: Vec<f64>, scale: Vec<f64>) -> Self {
        Self {
            mean,
            scale,
            cholesky_transpose: None,
        }
    }

    /// The number of coordinates.
    pub fn dimension(&self) -> usize {
        self.mean.len()
    }

    /// The mean of each coordinate.
    pub fn mean(&self) -> &[f64] {
        &self.mean
    }

    /// The marginal standard deviation of each coordinate.
    pub fn standard_deviations(&self) -> Vec<f64> {
        let row_norm = |index| {
            self.factor_row(index)
                .map_or(1.0, |row| dot(row, row).sqrt())
        };
        (0..self.dimension())
            .map(|index| self.scale[index] * row_norm(index))
            .collect()
    }

    /// Row `index` of `L`, up to and including the diagonal, or `None` if `L` is the identity.
    #[inline(always)]
    pub(crate) fn factor_row(&self, index: usize) -> Option<&[f64]> {
        let entries = self.cholesky_transpose.as_ref()?.as_slice();
        Some(&entries[index * self.mean.len()..][..=index])
    }

    /// Maps whitened coordinates to a position.
    pub fn unwhiten(&self, whitened: &[f64], position: &mut [f64]) {
        for (index, coordinate) in position.iter_mut().enumerate() {
            let correlated = self
                .factor_row(index)
                .map_or(whitened[index], |row| dot(row, whitened));
            *coordinate = self.mean[index] + self.scale[index] * correlated;
        }
    }

    /// Maps a position to whitened coordinates, in which this distribution is standard normal.
    pub fn whiten(&self, position: &[f64], whitened: &mut [f64]) {
        for index in 0..position.len() {
            let scaled = (position[index] - self.mean[index]) / self.scale[index];
            whitened[index] = self.factor_row(index).map_or(scaled, |row| {
                (scaled - dot(&row[..index], whitened)) / row[index]
            });
        }
    }

    /// Maps a gradient to whitened coordinates. If the precision is the negative Hessian, the
    /// result is also the Newton step in those coordinates.
    pub(crate) fn whiten_gradient(&self, gradient: &[f64]) -> Vec<f64> {
        let mut whitened = vec![0.0; gradient.len()];
        self.write_whitened_gradient(gradient, &mut whitened);
        whitened
    }

    /// Like [`whiten_gradient`](Self::whiten_gradient), but overwrites `whitened`.
    pub(crate) fn write_whitened_gradient(&self, gradient: &[f64], whitened: &mut [f64]) {
        whitened.fill(0.0);
        for (index, (derivative, scale)) in gradient.iter().zip(&self.scale).enumerate() {
            match self.factor_row(index) {
                Some(row) => add_scaled(whitened, derivative * scale, row),
                None => whitened[index] = derivative * scale,
            }
        }
    }

    /// The inverse of [`whiten_gradient`](Self::whiten_gradient), in place.
    pub(crate) fn unwhiten_gradient(&self, gradient: &mut [f64]) {
        for index in (0..gradient.len()).rev() {
            if let Some(row) = self.factor_row(index) {
                gradient[index] /= row[index];
                let solved = gradient[index];
                add_scaled(&mut gradient[..index], -solved, &row[..index]);
            }
            gradient[index] /= self.scale[index];
        }
    }

    /// The squared Mahalanobis distance of `position` from the mean.
    pub(crate) fn squared_distance(&self, position: &[f64]) -> f64 {
        let mut whitened = vec![0.0; position.len()];
        self.whiten(position, &mut whitened);
        dot(&whitened, &whitened)
    }

    /// Writes a draw to `position`, with standard deviations multiplied by `scale_factor`.
    /// Returns its squared Mahalanobis distance from the mean.
    pub(crate) fn draw(&self, rng: &mut Rng, scale_factor: f64, position: &mut [f64]) -> f64 {
        let whitened: Vec<f64> = position
            .iter()
            .map(|_| scale_factor * rng.sample::<f64, _>(StandardNormal))
            .collect();
        self.unwhiten(&whitened, position);
        dot(&whitened, &whitened)
    }

    /// The log determinant of the covariance factor: half that of the covariance.
    pub(crate) fn log_determinant(&self) -> f64 {
        let diagonal =
            |index: usize| self.scale[index] * self.factor_row(index).map_or(1.0, |row| row[index]);
        (0..self.dimension())
            .map(|index| diagonal(index).ln())
            .sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The covariance factor is `[[2, 0], [1.5, 2]]`.
    fn build_approximation() -> GaussianApprox {
        GaussianApprox {
            mean: vec![1.0, -2.0],
            scale: vec![2.0, 0.5],
            cholesky_transpose: Some(DMatrix::from_row_slice(2, 2, &[1.0, 3.0, 0.0, 4.0])),
        }
    }

    #[test]
    fn whiten_inverts_unwhiten() {
        let approximation = build_approximation();
        let mut position = [0.0; 2];
        let mut whitened = [0.0; 2];
        approximation.unwhiten(&[0.5, -1.0], &mut position);
        assert_eq!(position, [2.0, -3.25]);
        approximation.whiten(&position, &mut whitened);
        assert_eq!(whitened, [0.5, -1.0]);
        assert_eq!(approximation.squared_distance(&position), 1.25);
    }

    #[test]
    fn derived_quantities_match_the_covariance_factor() {
        let approximation = build_approximation();
        assert_eq!(approximation.standard_deviations(), [2.0, 2.5]);
        assert_eq!(approximation.whiten_gradient(&[1.0, 2.0]), [5.0, 4.0]);
        let mut gradient = [5.0, 4.0];
        approximation.unwhiten_gradient(&mut gradient);
        assert_eq!(gradient, [1.0, 2.0]);
        assert!((approximation.log_determinant() - 4f64.ln()).abs() < 1e-15);
    }
}
