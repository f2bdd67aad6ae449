//! The simplex method of Nelder and Mead (1965), for maximizing without derivatives.

use crate::math::vector::add_scaled;
use crate::runtime::Stopped;

// The standard coefficients, with the acceptance rules of Lagarias, Reeds, Wright and Wright
// (1998).
const REFLECTION: f64 = 1.0;
const EXPANSION: f64 = 2.0;
const CONTRACTION: f64 = 0.5;
const SHRINKAGE: f64 = 0.5;
/// The limit on iterations for each dimension. It is a heuristic; SciPy's default is 200.
const MAX_ITERATIONS_PER_DIMENSION: usize = 400;

/// The function to maximize. It may return minus infinity, but not NaN.
type Function<'a> = dyn FnMut(&[f64]) -> Result<f64, Stopped> + 'a;

struct Vertex {
    position: Vec<f64>,
    value: f64,
}

impl Vertex {
    fn evaluate(function: &mut Function, position: Vec<f64>) -> Result<Self, Stopped> {
        Ok(Self {
            value: function(&position)?,
            position,
        })
    }
}

/// The point at `fraction` of the way from `start` to `end`.
fn interpolate(start: &[f64], end: &[f64], fraction: f64) -> Vec<f64> {
    start
        .iter()
        .zip(end)
        .map(|(start, end)| start + fraction * (end - start))
        .collect()
}

/// Searches from the simplex of the origin and the points at `initial_step` along each axis, until
/// the values at its vertices are within `tolerance`. Returns the best vertex.
pub(super) fn maximize_nelder_mead(
    function: &mut Function,
    dimension: usize,
    initial_step: f64,
    tolerance: f64,
) -> Result<Vec<f64>, Stopped> {
    let mut vertices = Vec::with_capacity(dimension + 1);
    for axis in 0..=dimension {
        let position = (0..dimension).map(|index| if index == axis { initial_step } else { 0.0 });
        vertices.push(Vertex::evaluate(function, position.collect())?);
    }
    let sort_best_first =
        |vertices: &mut [Vertex]| vertices.sort_by(|a, b| b.value.total_cmp(&a.value));
    sort_best_first(&mut vertices);
    for _ in 0..MAX_ITERATIONS_PER_DIMENSION * dimension {
        if vertices[0].value - vertices[dimension].value < tolerance {
            break;
        }
        if let Some(vertex) = find_replacement(function, &vertices)? {
            vertices[dimension] = vertex;
        } else {
            for index in 1..=dimension {
                let position =
                    interpolate(&vertices[0].position, &vertices[index].position, SHRINKAGE);
                vertices[index] = Vertex::evaluate(function, position)?;
            }
        }
        sort_best_first(&mut vertices);
    }
    Ok(vertices.swap_remove(0).position)
}

/// A replacement for the last of the sorted `vertices`, on the line through it and the centroid of
/// the others. It is `None` if the simplex must shrink.
fn find_replacement(
    function: &mut Function,
    vertices: &[Vertex],
) -> Result<Option<Vertex>, Stopped> {
    let dimension = vertices.len() - 1;
    let worst = &vertices[dimension];
    let mut centroid = vec![0.0; dimension];
    for vertex in &vertices[..dimension] {
        add_scaled(&mut centroid, (dimension as f64).recip(), &vertex.position);
    }
    let mut evaluate_at = |coefficient: f64| {
        Vertex::evaluate(
            function,
            interpolate(&centroid, &worst.position, -coefficient),
        )
    };
    let reflected = evaluate_at(REFLECTION)?;
    Ok(if reflected.value > vertices[0].value {
        let expanded = evaluate_at(EXPANSION)?;
        Some(if expanded.value > reflected.value {
            expanded
        } else {
            reflected
        })
    } else if reflected.value > vertices[dimension - 1].value {
        Some(reflected)
    } else if reflected.value > worst.value {
        Some(evaluate_at(CONTRACTION)?).filter(|outside| outside.value >= reflected.value)
    } else {
        Some(evaluate_at(-CONTRACTION)?).filter(|inside| inside.value > worst.value)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_smooth_and_non_differentiable_ridges() {
        let functions: [fn(&[f64]) -> f64; 2] = [
            |x| -(1.0 - x[0]).powi(2) - 100.0 * (x[1] - x[0] * x[0]).powi(2),
            |x| -(x[0] + x[1] - 2.0).abs() - 10.0 * (x[0] - x[1]).abs(),
        ];
        for function in functions {
            let position = maximize_nelder_mead(&mut |x| Ok(function(x)), 2, 0.3, 1e-14).unwrap();
            assert!(
                position.iter().all(|x| (x - 1.0).abs() < 1e-6),
                "{position:?}"
            );
        }
    }
}
