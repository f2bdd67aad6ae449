//! Stacking of predictive distributions (Yao, Vehtari, Simpson and Gelman 2018).

/// The iteration limit per model. A heuristic safeguard: the gradient test normally ends the loop.
const MAX_ITERATIONS_PER_MODEL: usize = 200;
/// The gradient difference per observation below which the weights are optimal. At the optimum, the
/// gradient of every model with positive weight is 1 per observation.
const GRADIENT_TOLERANCE: f64 = 1e-10;
/// The bracket width at which the line search ends: a few hundred ulps of a weight near 1.
const STEP_TOLERANCE: f64 = 1e-13;

/// Returns the mixture weights that maximize the summed log predictive density, given each model's
/// `pointwise` log densities.
///
/// The problem is concave, so each iteration moves weight from the model with the minimum gradient
/// to the model with the maximum (pairwise Frank-Wolfe), until the two are equal.
pub(super) fn compute_stacking_weights(pointwise: &[&[f64]]) -> Vec<f64> {
    let model_count = pointwise.len();
    let observation_count = pointwise[0].len();
    let densities = compute_relative_densities(pointwise);
    let mut weights = vec![1.0 / model_count as f64; model_count];
    for _ in 0..MAX_ITERATIONS_PER_MODEL * model_count {
        let mixture = Vec::from_iter((0..observation_count).map(|index| {
            densities
                .iter()
                .zip(&weights)
                .map(|(model, weight)| model[index] * weight)
                .sum::<f64>()
        }));
        let gradients = Vec::from_iter(densities.iter().map(|model| {
            model
                .iter()
                .zip(&mixture)
                .map(|(density, mixed)| density / mixed)
                .sum::<f64>()
        }));
        let by_gradient = |a: &usize, b: &usize| gradients[*a].total_cmp(&gradients[*b]);
        let target = (0..model_count).max_by(by_gradient).unwrap_or(0);
        let source = (0..model_count)
            .filter(|&model| weights[model] > 0.0)
            .min_by(by_gradient)
            .unwrap_or(0);
        if gradients[target] - gradients[source] < GRADIENT_TOLERANCE * observation_count as f64 {
            break;
        }
        let direction = Vec::from_iter(
            densities[target]
                .iter()
                .zip(&densities[source])
                .map(|(to, from)| to - from),
        );
        let step = find_optimal_step(&mixture, &direction, weights[source]);
        weights[target] += step;
        weights[source] -= step;
    }
    weights
}

/// Exponentiates `pointwise` relative to each observation's maximum, which avoids underflow and
/// does not change the optimum.
fn compute_relative_densities(pointwise: &[&[f64]]) -> Vec<Vec<f64>> {
    let maxima = Vec::from_iter((0..pointwise[0].len()).map(|index| {
        pointwise
            .iter()
            .map(|model| model[index])
            .fold(f64::MIN, f64::max)
    }));
    pointwise
        .iter()
        .map(|model| {
            Vec::from_iter(
                model
                    .iter()
                    .zip(&maxima)
                    .map(|(value, max)| (value - max).exp()),
            )
        })
        .collect()
}

/// Maximizes the sum of `ln(mixture + step * direction)` over `step` in `0..=max_step`, by
/// bisection on the derivative.
fn find_optimal_step(mixture: &[f64], direction: &[f64], max_step: f64) -> f64 {
    let is_increasing = |step: f64| {
        let terms = direction.iter().zip(mixture);
        let derivative: f64 = terms
            .map(|(change, mixed)| change / (mixed + step * change).max(0.0))
            .sum();
        derivative >= 0.0
    };
    if is_increasing(max_step) {
        return max_step;
    }
    let mut low = 0.0;
    let mut high = max_step;
    while high - low > STEP_TOLERANCE {
        let middle = (low + high) / 2.0;
        if is_increasing(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}
