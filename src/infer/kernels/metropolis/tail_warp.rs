//! Lengthens a proposal's tail on each side of each axis where the posterior has a long one.
//!
//! A scale parameter whose posterior reaches zero has an exponential tail on the log scale. An
//! independence proposal without that tail rarely visits it, and then sticks there. The map
//! `(v + c * v * |v|) / (1 + c)` turns a normal tail into an exponential one. As in the split
//! normal of Geweke (1989), each coefficient `c` comes from the density along a whitened axis.

use crate::infer::density::BlockDensity;
use crate::infer::gaussian::GaussianApprox;
use crate::math::simd::SimdFloat;

/// The number of standard deviations from the mean at which the density is probed. It is a
/// heuristic: about as far as a run reaches into an exponential tail.
const PROBE_DISTANCE: f64 = 5.0;

/// The coefficients of one coordinate, each in `[0, 1]`. Zero is the identity.
#[derive(Clone, Copy, Debug, Default)]
struct Coefficients {
    negative: f64,
    positive: f64,
}

/// An elementwise bijection of the whitened coordinates.
#[derive(Clone, Debug)]
pub(super) struct TailWarp(Vec<Coefficients>);

/// The coefficient that maps the point at which a standard normal's log density has decreased by
/// `decrease` to `PROBE_DISTANCE`.
fn solve_coefficient(decrease: f64) -> f64 {
    let squared_distance = (2.0 * decrease).clamp(0.0, PROBE_DISTANCE * PROBE_DISTANCE);
    let coefficient =
        (PROBE_DISTANCE - squared_distance.sqrt()) / (squared_distance - PROBE_DISTANCE).max(0.0);
    if coefficient > 0.0 {
        coefficient.min(1.0)
    } else {
        0.0
    }
}

impl TailWarp {
    pub(super) fn identity(dimension: usize) -> Self {
        Self(vec![Coefficients::default(); dimension])
    }

    /// Fits the coefficients from two evaluations on each axis of `approximation`.
    pub(super) fn fit(approximation: &GaussianApprox, density: &BlockDensity) -> Self {
        let dimension = approximation.dimension();
        let mut density = density.clone();
        let mut whitened = vec![0.0; dimension];
        let mut position = vec![0.0; dimension];
        let mut gradient = vec![0.0; dimension];
        let mut evaluate = |whitened: &[f64]| {
            approximation.unwhiten(whitened, &mut position);
            // If there is a gradient, its program is already compiled.
            if density.has_gradient() {
                density.log_density_and_gradient(&position, &mut gradient)
            } else {
                density.log_density(&position)
            }
        };
        let log_density_at_mean = evaluate(&whitened);
        let mut coefficients = Vec::with_capacity(dimension);
        for index in 0..dimension {
            let [negative, positive] = [-PROBE_DISTANCE, PROBE_DISTANCE].map(|offset| {
                whitened[index] = offset;
                solve_coefficient(log_density_at_mean - evaluate(&whitened))
            });
            whitened[index] = 0.0;
            coefficients.push(Coefficients { negative, positive });
        }
        Self(coefficients)
    }

    /// Returns the warped `value` of coordinate `index`, and the derivative there.
    #[inline(always)]
    pub(super) fn forward<L: SimdFloat>(&self, index: usize, value: L) -> (L, L) {
        let Coefficients { negative, positive } = self.0[index];
        let linear = L::select(
            value.simd_lt(value.splat(0.0)),
            value.splat((1.0 + negative).recip()),
            value.splat((1.0 + positive).recip()),
        );
        let quadratic = (-linear + 1.0) * value.abs();
        (value * (linear + quadratic), linear + quadratic + quadratic)
    }

    /// Inverts the warp in place, and returns the log Jacobian determinant of the forward map.
    pub(super) fn inverse(&self, values: &mut [f64]) -> f64 {
        let mut jacobian = 1.0f64;
        for (index, (value, coefficients)) in values.iter_mut().zip(&self.0).enumerate() {
            let coefficient = if *value >= 0.0 {
                coefficients.positive
            } else {
                coefficients.negative
            };
            // The root of the quadratic, in the form that has no cancellation.
            let scaled = *value * (1.0 + coefficient);
            *value = 2.0 * scaled / (1.0 + (1.0 + 4.0 * coefficient * scaled.abs()).sqrt());
            jacobian *= self.forward(index, *value).1;
        }
        jacobian.ln()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUES: [f64; 5] = [-6.0, -0.4, 0.01, 1.0, 30.0];

    fn build_warp() -> TailWarp {
        TailWarp(vec![Coefficients {
            negative: 0.3,
            positive: 1.0,
        }])
    }

    #[test]
    fn inverse_recovers_the_value_and_the_jacobian() {
        let warp = build_warp();
        for value in VALUES {
            let (warped, derivative) = warp.forward(0, value);
            let mut restored = [warped];
            let log_jacobian = warp.inverse(&mut restored);
            assert!((restored[0] - value).abs() < 1e-13);
            assert!((log_jacobian - derivative.ln()).abs() < 1e-13);
        }
    }

    #[test]
    fn derivative_matches_a_finite_difference() {
        // The warp is quadratic on each side of zero, so a central difference has only rounding
        // error: at most about 1e-13 / 1e-3.
        const STEP: f64 = 1e-3;
        let warp = build_warp();
        for value in VALUES {
            let difference = warp.forward(0, value + STEP).0 - warp.forward(0, value - STEP).0;
            assert!((difference / (2.0 * STEP) - warp.forward(0, value).1).abs() < 1e-8);
        }
    }

    #[test]
    fn coefficient_maps_the_equivalent_normal_point_to_the_probe() {
        assert_eq!(
            solve_coefficient(0.5 * PROBE_DISTANCE * PROBE_DISTANCE),
            0.0
        );
        // A standard normal's log density has decreased by 8 at 4.
        let warp = TailWarp(vec![Coefficients {
            negative: 0.0,
            positive: solve_coefficient(8.0),
        }]);
        assert!((warp.forward(0, 4.0f64).0 - PROBE_DISTANCE).abs() < 1e-13);
    }
}
