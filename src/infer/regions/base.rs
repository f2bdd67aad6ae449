//! The Gaussian approximation to the region that the chains have sampled.

use nalgebra::DMatrix;

use super::importance::ImportanceSample;
use super::local_fit::fit_local_gaussian;
use crate::infer::adapt::WindowMoments;
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::Window;
use crate::infer::optimize::Objective;
use crate::math::Rng;
use crate::runtime::Stopped;

/// Above this dimension, covariances are diagonal and tails are not probed.
pub(super) const MAX_DENSE_DIMENSION: usize = 160;
/// Two chains are in different regions if their means differ by more than this many within-chain
/// standard deviations in any coordinate.
const MAX_CHAIN_SEPARATION: f64 = 4.0;
/// With this many draws for each coordinate, the sample covariance needs no Hessian as its prior.
const MIN_DRAWS_PER_COORDINATE: usize = 20;

/// The mean and the standard deviation of each coordinate over `windows`.
pub(super) fn fit_diagonal(windows: &[Window], dimension: usize) -> GaussianApprox {
    let draws = || {
        windows
            .iter()
            .flat_map(|window| window.positions.chunks_exact(dimension))
    };
    let draw_count = draws().count() as f64;
    let mut mean = vec![0.0; dimension];
    let mut variance = vec![0.0; dimension];
    for draw in draws() {
        for (mean, value) in mean.iter_mut().zip(draw) {
            *mean += value / draw_count;
        }
    }
    for draw in draws() {
        for index in 0..dimension {
            variance[index] += (draw[index] - mean[index]).powi(2) / draw_count;
        }
    }
    // A coordinate that never moved gets a scale that rounding can still resolve.
    let floor = |mean: f64| 1e-12 * mean.abs() + 1e-100;
    let scale = variance
        .iter()
        .zip(&mean)
        .map(|(variance, &mean)| variance.sqrt().max(floor(mean)))
        .collect();
    GaussianApprox::diagonal(mean, scale)
}

/// For each of `windows`, whether it is in the same region as the one of highest log density.
pub(super) fn find_agreeing_chains(windows: &[Window], dimension: usize) -> Vec<bool> {
    let fits: Vec<GaussianApprox> = windows
        .chunks(1)
        .map(|window| fit_diagonal(window, dimension))
        .collect();
    let indices = 0..windows.len();
    let best_index = indices.max_by(|&a, &b| {
        windows[a]
            .mean_log_density()
            .total_cmp(&windows[b].mean_log_density())
    });
    let best = &fits[best_index.unwrap_or(0)];
    let agrees = |fit: &GaussianApprox| {
        (0..dimension).all(|index| {
            (fit.mean[index] - best.mean[index]).abs()
                <= MAX_CHAIN_SEPARATION * fit.scale[index].max(best.scale[index])
        })
    };
    fits.iter().map(agrees).collect()
}

/// The best Gaussian approximation to the draws in `windows`, with a sample from it.
pub(super) fn fit_region(
    objective: &mut Objective,
    windows: &[Window],
    rng: &mut Rng,
) -> Result<ImportanceSample, Stopped> {
    let dimension = windows[0].positions.len() / windows[0].draw_count();
    let diagonal = fit_diagonal(windows, dimension);
    let mut candidates = if dimension > MAX_DENSE_DIMENSION {
        vec![diagonal]
    } else {
        fit_candidates(objective, windows, diagonal)?
    };
    let mut best = ImportanceSample::draw(objective, candidates.swap_remove(0), rng)?;
    for gaussian in candidates {
        let sample = ImportanceSample::draw(objective, gaussian, rng)?;
        if sample.estimate_lower_bound() > best.estimate_lower_bound() {
            best = sample;
        }
    }
    Ok(best)
}

/// Candidate approximations to the draws in `windows`, whose diagonal fit is `diagonal`.
///
/// With few draws for the dimension, no one estimator is reliable: the draws are noisy, and the
/// Hessian at their mean may not describe a skewed region.
fn fit_candidates(
    objective: &mut Objective,
    windows: &[Window],
    diagonal: GaussianApprox,
) -> Result<Vec<GaussianApprox>, Stopped> {
    let draw_count = windows.len() * windows[0].draw_count();
    if draw_count >= MIN_DRAWS_PER_COORDINATE * diagonal.dimension()
        && let Some(approximation) = fit_sample_covariance(windows, &diagonal)
    {
        return Ok(vec![approximation]);
    }
    let Some(local) = fit_local_gaussian(objective, &diagonal.mean, &diagonal.scale)? else {
        return Ok(vec![diagonal]);
    };
    let (corrected, _) = WindowMoments::new(&local, windows).update_approximation(&local);
    Ok(vec![corrected, diagonal])
}

fn fit_sample_covariance(windows: &[Window], diagonal: &GaussianApprox) -> Option<GaussianApprox> {
    let dimension = diagonal.dimension();
    let draw_count = (windows.len() * windows[0].draw_count()) as f64;
    // Only the lower triangle is filled, which is all that the factorization reads.
    let mut correlation = DMatrix::<f64>::zeros(dimension, dimension);
    let mut standardized = vec![0.0; dimension];
    for draw in windows
        .iter()
        .flat_map(|window| window.positions.chunks_exact(dimension))
    {
        diagonal.whiten(draw, &mut standardized);
        for (index, column) in correlation
            .as_mut_slice()
            .chunks_exact_mut(dimension)
            .enumerate()
        {
            crate::math::vector::add_scaled(
                &mut column[index..],
                standardized[index] / draw_count,
                &standardized[index..],
            );
        }
    }
    Some(GaussianApprox {
        cholesky_transpose: Some(correlation.cholesky()?.unpack().transpose()),
        ..diagonal.clone()
    })
}
