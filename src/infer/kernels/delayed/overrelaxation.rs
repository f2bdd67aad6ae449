//! Selects, among the points of a subchain, a proposal on the opposite side of the posterior.
//!
//! This extends ordered overrelaxation (Neal 1998) to several coordinates. The current point has a
//! uniformly random index in the subchain, and the pairing of the points does not depend on that
//! index. So the move to its partner is reversible if the subchain is.

use crate::infer::gaussian::GaussianApprox;
use crate::math::sort::SortIndirect;
use crate::math::vector::dot;

/// The pairing takes time quadratic in the number of points.
const MAX_POINT_COUNT: usize = 32;
/// Negative correlation improves estimates of means, but its square worsens those of variances.
/// This heuristic limit keeps that square below about a quarter.
const MIN_CORRELATION: f64 = -0.47;

// Among `n` independent draws from a `d`-dimensional normal, the correlation of a coordinate with
// its partner's is about `-SLOPE * ln(POINT_FACTOR * n) / sqrt(d + DIMENSION_OFFSET)`. The cosine
// of two random directions has standard deviation `1 / sqrt(d)`, and its minimum grows slowly.
// The constants are empirical. The test below checks them from 4 dimensions up; in 1 or 2
// dimensions the formula overstates the magnitude, by up to a factor of 2.
const SLOPE: f64 = 0.55;
const POINT_FACTOR: f64 = 0.6;
const DIMENSION_OFFSET: f64 = 1.5;

/// Pairs an even number of `positions` greedily, the most opposite directions first, and returns
/// the partner of `current_index`.
pub(super) fn find_antithetic_index<'a>(
    approximation: &GaussianApprox,
    positions: impl Iterator<Item = &'a [f64]>,
    current_index: usize,
) -> usize {
    // Only directions count, so that points in the tails are not paired for their distance.
    let compute_direction = |position: &[f64]| {
        let mut whitened = vec![0.0; position.len()];
        approximation.whiten(position, &mut whitened);
        let norm = dot(&whitened, &whitened).sqrt().max(f64::MIN_POSITIVE);
        for coordinate in &mut whitened {
            *coordinate /= norm;
        }
        whitened
    };
    let directions: Vec<Vec<f64>> = positions.map(compute_direction).collect();
    let mut pairs: Vec<_> = (0..directions.len())
        .flat_map(|first| (0..first).map(move |second| (first, second)))
        .map(|(first, second)| (dot(&directions[first], &directions[second]), first, second))
        .collect();
    pairs.sort_indirect_by(|a, b| a.0.total_cmp(&b.0));
    let mut partners = vec![None; directions.len()];
    for (_, first, second) in pairs {
        if partners[first].is_none() && partners[second].is_none() {
            partners[first] = Some(second);
            partners[second] = Some(first);
        }
    }
    partners[current_index].unwrap_or(current_index)
}

/// The approximate correlation of a coordinate with its partner's, if consecutive points have
/// correlation `autocorrelation`.
pub(super) fn antithetic_correlation(
    point_count: usize,
    autocorrelation: f64,
    dimension: usize,
) -> f64 {
    let effective_count =
        1.0 + (point_count - 1) as f64 * (1.0 - autocorrelation) / (1.0 + autocorrelation);
    // The first term is the correlation that remains across half of the subchain.
    autocorrelation.powi(point_count as i32 / 2)
        - SLOPE * (POINT_FACTOR * effective_count).max(1.0).ln()
            / (dimension as f64 + DIMENSION_OFFSET).sqrt()
}

/// The least even number of independent points whose correlation passes `MIN_CORRELATION`.
pub(super) fn max_point_count(dimension: usize) -> usize {
    (4..MAX_POINT_COUNT)
        .step_by(2)
        .find(|&count| antithetic_correlation(count, 0.0, dimension) < MIN_CORRELATION)
        .unwrap_or(MAX_POINT_COUNT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn antithetic_correlation_approximates_a_simulation() {
        const REPLICATE_COUNT: usize = 2000;
        let mut rng = crate::math::stream(1, 0);
        for (point_count, dimension) in [(8, 4), (8, 8), (16, 8), (32, 16)] {
            let normal = GaussianApprox::diagonal(vec![0.0; dimension], vec![1.0; dimension]);
            let mut points = vec![vec![0.0; dimension]; point_count];
            let mut product_sum = 0.0;
            for replicate in 0..REPLICATE_COUNT {
                for point in &mut points {
                    normal.draw(&mut rng, 1.0, point);
                }
                let index = replicate % point_count;
                let partner =
                    find_antithetic_index(&normal, points.iter().map(Vec::as_slice), index);
                product_sum += dot(&points[index], &points[partner]);
            }
            let actual = product_sum / (REPLICATE_COUNT * dimension) as f64;
            let expected = antithetic_correlation(point_count, 0.0, dimension);
            // The standard error is at most about 1 / sqrt(4 * 2000) = 0.011. The tolerance is four
            // of those, plus 0.015 for the error of the formula.
            assert!(
                (actual - expected).abs() < 0.06,
                "{actual}, expected {expected}"
            );
        }
    }
}
