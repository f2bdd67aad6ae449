//! Runs a search to convergence, and verifies that its result is a mode: the log density must
//! decrease in every direction probed, or tend to a limit at a bound of the support.

use super::local_search::LocalSearch;
use super::probe::{
    CoordinateInfo, CoordinateProbe, MAX_LOG_COORDINATE, ProbeResult, probe_coordinate,
};
use crate::infer::gaussian::GaussianApprox;
use crate::math::sort::SortIndirect;
use crate::runtime::Stopped;

/// The log or logit coordinate of a mode on a bound: `exp(-36)` is about machine epsilon.
const BOUND_COORDINATE: f64 = 36.0;
/// Beyond this coordinate, a value is within 1e-13 of its bound, and rounding dominates.
pub(crate) const NEAR_BOUND_COORDINATE: f64 = 30.0;

// The remaining constants are heuristics. They trade evaluations against wrong classifications.

const MAX_ROUND_COUNT: usize = 60;
/// A search whose log density still increases by `DIVERGENT_INCREASE` in a round after this many
/// is following an unbounded ridge.
const MAX_TRANSIENT_ROUNDS: usize = 10;
const DIVERGENT_INCREASE: f64 = 0.1;
/// The largest dimension in which each round estimates the Hessian.
const MAX_PRECONDITIONED_DIMENSION: usize = 200;
/// The largest dimension in which Nelder-Mead is effective.
pub(crate) const MAX_NELDER_MEAD_DIMENSION: usize = 25;
/// Successive rounds use these initial steps, so that a collapsed simplex does not recur.
const NELDER_MEAD_STEPS: [f64; 3] = [1.0, -0.1, 0.01];
/// The limits on probed coordinates: in general, and at a stationary point in many dimensions.
const MAX_PROBE_COUNT: usize = 2000;
const MAX_SMOOTH_PROBE_COUNT: usize = 500;
/// The number of untransformed coordinates with proper priors that the latter includes.
const REGULAR_PROBE_COUNT: usize = 20;
/// A transformed coordinate beyond the first value is reset to the second.
const OVERFLOWED_COORDINATE: f64 = 1.1 * MAX_LOG_COORDINATE;
const RESET_COORDINATE: f64 = 0.4 * MAX_LOG_COORDINATE;
/// A density with a limit at a bound changes by less than this near the bound.
const MAX_CHANGE_NEAR_BOUND: f64 = 1e-3;
/// It also does not decrease appreciably within this distance of the best position.
const MIN_PLATEAU_LENGTH: f64 = 4.0;
/// The distance inward at which a non-smooth density is tested for an increase toward a bound.
const INWARD_TEST_DISTANCE: f64 = 3.0;
/// A maximum that is narrower than this fraction of its coordinate is a singularity.
const MIN_RELATIVE_WIDTH: f64 = 100.0 * f64::EPSILON;
/// The change, relative to 1 plus its magnitude, below which a stored value counts as constant.
const CONSTANT_VALUE_TOLERANCE: f64 = 1e-8;
/// The decrease in log density below which a direction is flat.
const FLAT_DIRECTION_TOLERANCE: f64 = 1e-9;

/// Why the result of a search is not a mode, with the index of the coordinate most responsible.
#[derive(Clone, Copy, Debug)]
pub(crate) enum ModeError {
    /// The density tends to infinity.
    Unbounded(usize),
    /// The density is constant, or increases indefinitely, in some direction.
    Flat(usize),
    NotConverged(usize),
}

/// The properties of a mode.
pub(crate) struct VerifiedMode {
    /// Whether the gradient vanishes there.
    pub is_smooth: bool,
    pub is_on_bound: bool,
    /// It is `None` if the Hessian was not estimated, or is not negative definite.
    pub laplace: Option<GaussianApprox>,
}

/// Maps a position to the values that the model stores there.
pub(crate) type OutputFunction<'a> = dyn FnMut(&[f64]) -> Vec<f64> + 'a;

/// Why a search ended without a mode.
enum Abort {
    Stopped,
    NoMode(ModeError),
}

impl From<Stopped> for Abort {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

impl From<ModeError> for Abort {
    fn from(error: ModeError) -> Self {
        Self::NoMode(error)
    }
}

/// Continues `search` until it makes no progress, and classifies its best position.
pub(crate) fn verify_mode(
    search: &mut LocalSearch,
    coordinates: &[CoordinateInfo],
    output: &mut OutputFunction,
) -> Result<Result<VerifiedMode, ModeError>, Stopped> {
    let mut verifier = Verifier {
        search,
        coordinates,
        output,
    };
    match verifier.run_rounds() {
        Ok(mode) => Ok(Ok(mode)),
        Err(Abort::NoMode(error)) => Ok(Err(error)),
        Err(Abort::Stopped) => Err(Stopped),
    }
}

struct Verifier<'a, 'b> {
    search: &'a mut LocalSearch,
    coordinates: &'a [CoordinateInfo],
    output: &'a mut OutputFunction<'b>,
}

impl Verifier<'_, '_> {
    fn run_rounds(&mut self) -> Result<VerifiedMode, Abort> {
        let dimension = self.coordinates.len();
        let mut is_nonsmooth = false;
        for round in 0..MAX_ROUND_COUNT {
            let initial_log_density = self.search.log_density;
            let preconditioner = self.run_gradient_methods()?;
            let is_smooth = !is_nonsmooth && self.search.is_stationary(&preconditioner)?;
            let optimized_log_density = self.search.log_density;
            let probes = self.probe_coordinates(is_smooth)?;
            if !is_smooth && dimension <= MAX_NELDER_MEAD_DIMENSION {
                self.search
                    .run_nelder_mead(NELDER_MEAD_STEPS[round % NELDER_MEAD_STEPS.len()])?;
            }
            let round_increase = self.search.log_density - initial_log_density;
            if round >= MAX_TRANSIENT_ROUNDS && round_increase > DIVERGENT_INCREASE {
                break;
            }
            // Along a non-differentiable ridge the increases shrink but never vanish, so the
            // tolerance grows with each round.
            let increase = if is_smooth {
                self.search.log_density - optimized_log_density
            } else {
                round_increase
            };
            if increase > self.search.tolerance() * (1.0 + round as f64).powi(3) {
                continue;
            }
            let mut laplace = None;
            if is_smooth {
                // The probes have updated the scales, on which the gradient may be significant.
                laplace = self.estimate_laplace()?;
                if !self.is_still_stationary(laplace.as_ref())? {
                    is_nonsmooth = round > 0;
                    continue;
                }
            }
            let is_on_bound = self.classify_probes(&probes, is_smooth)?;
            if is_smooth
                && !is_on_bound
                && laplace.is_none()
                && dimension <= MAX_PRECONDITIONED_DIMENSION
            {
                return Err(ModeError::Flat(self.find_most_extreme()).into());
            }
            return Ok(VerifiedMode {
                is_smooth,
                is_on_bound,
                laplace,
            });
        }
        Err(ModeError::NotConverged(self.find_most_extreme()).into())
    }

    /// Runs L-BFGS coarsely, and then precisely. Returns the preconditioner of the second run.
    fn run_gradient_methods(&mut self) -> Result<GaussianApprox, Abort> {
        self.search.run_coarse_lbfgs()?;
        let preconditioner = self
            .estimate_laplace()?
            .unwrap_or_else(|| self.search.diagonal_approximation());
        self.search.run_whitened_lbfgs(&preconditioner)?;
        self.reset_overflowed_coordinates()?;
        Ok(preconditioner)
    }

    fn estimate_laplace(&mut self) -> Result<Option<GaussianApprox>, Stopped> {
        if self.coordinates.len() > MAX_PRECONDITIONED_DIMENSION {
            return Ok(None);
        }
        self.search.estimate_laplace()
    }

    fn is_still_stationary(&mut self, laplace: Option<&GaussianApprox>) -> Result<bool, Stopped> {
        let diagonal = self.search.diagonal_approximation();
        for approximation in [Some(&diagonal), laplace].into_iter().flatten() {
            if !self.search.is_stationary(approximation)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Moves back each transformed coordinate at which `exp` overflows or underflows. That leaves
    /// the density unchanged, unless it is unbounded.
    fn reset_overflowed_coordinates(&mut self) -> Result<(), Abort> {
        let search = &mut *self.search;
        for (index, info) in self.coordinates.iter().enumerate() {
            if info.is_transformed && search.position[index].abs() > OVERFLOWED_COORDINATE {
                let mut position = search.position.clone();
                position[index] = RESET_COORDINATE.copysign(position[index]);
                let log_density = search.evaluate(&position)?;
                if log_density < search.log_density - MAX_CHANGE_NEAR_BOUND {
                    return Err(ModeError::Unbounded(index).into());
                }
                search.position = position;
                search.log_density = log_density;
            }
        }
        Ok(())
    }

    /// The indices of the coordinates, by decreasing magnitude relative to the prior's scale.
    fn sort_by_extremeness(&self) -> Vec<usize> {
        let magnitude =
            |index: usize| self.search.position[index].abs() / self.coordinates[index].prior_scale;
        let mut indices: Vec<usize> = (0..self.coordinates.len()).collect();
        indices.sort_indirect_by(|&a, &b| magnitude(b).total_cmp(&magnitude(a)));
        indices
    }

    fn find_most_extreme(&self) -> usize {
        self.sort_by_extremeness()[0]
    }

    fn probe_coordinates(&mut self, is_smooth: bool) -> Result<Vec<CoordinateProbe>, Stopped> {
        let coordinates = self.coordinates;
        // At a stationary point, only an improper or transformed coordinate is likely to be flat or
        // unbounded, so those come first.
        let (mut indices, regular_indices): (Vec<usize>, Vec<usize>) =
            self.sort_by_extremeness().into_iter().partition(|&index| {
                coordinates[index].has_improper_prior || coordinates[index].is_transformed
            });
        let max_count = if is_smooth && coordinates.len() > MAX_PRECONDITIONED_DIMENSION {
            (indices.len() + REGULAR_PROBE_COUNT).min(MAX_SMOOTH_PROBE_COUNT)
        } else {
            MAX_PROBE_COUNT
        };
        indices.extend(regular_indices);
        indices
            .into_iter()
            .take(max_count)
            .map(|index| probe_coordinate(self.search, index, coordinates[index], is_smooth))
            .collect()
    }

    /// Rejects a position that is not a mode, and returns whether the mode is on a bound.
    fn classify_probes(
        &mut self,
        probes: &[CoordinateProbe],
        is_smooth: bool,
    ) -> Result<bool, Abort> {
        let mut is_on_bound = false;
        let mut final_position = self.search.position.clone();
        for probe in probes {
            if let Some(sign) = self.find_bound_direction(probe, is_smooth)? {
                is_on_bound = true;
                let coordinate = self.search.position[probe.index];
                final_position[probe.index] = sign * (sign * coordinate).max(BOUND_COORDINATE);
            }
        }
        if let Some(index) = self.find_flat_direction()? {
            return Err(ModeError::Flat(index).into());
        }
        let log_density = self.search.evaluate(&final_position)?;
        if log_density >= self.search.log_density - self.search.tolerance() {
            self.search.position = final_position;
            self.search.log_density = log_density;
        }
        Ok(is_on_bound)
    }

    /// The sign of the direction in which the mode is on a bound of the probed coordinate, or
    /// `None` if it is interior.
    fn find_bound_direction(
        &mut self,
        probe: &CoordinateProbe,
        is_smooth: bool,
    ) -> Result<Option<f64>, Abort> {
        let CoordinateProbe {
            index,
            below,
            above,
        } = *probe;
        let coordinate = self.search.position[index];
        let is_transformed = self.coordinates[index].is_transformed;
        let distance = |result: ProbeResult| result.distance().unwrap_or(f64::INFINITY);
        if distance(below) + distance(above) < MIN_RELATIVE_WIDTH * coordinate.abs() {
            return Err(ModeError::Unbounded(self.find_most_extreme()).into());
        }
        let is_flat = |result: ProbeResult, sign: f64| match result {
            // A discontinuity next to a bound is an artifact of rounding.
            ProbeResult::Discontinuity(distance) => {
                is_transformed && sign * coordinate + distance > NEAR_BOUND_COORDINATE
            }
            ProbeResult::Decreases(_) => false,
            ProbeResult::Flat => true,
        };
        let (sign, inward_result) = match (is_flat(below, -1.0), is_flat(above, 1.0)) {
            (false, false) => return Ok(None),
            (true, true) if is_transformed && self.is_output_constant(index)? => return Ok(None),
            (true, true) => return Err(ModeError::Flat(index).into()),
            (true, false) => (-1.0, above),
            (false, true) => (1.0, below),
        };
        if !is_transformed || self.is_output_infinite(index, sign)? {
            return Err(ModeError::Flat(index).into());
        }
        if distance(inward_result) < MIN_PLATEAU_LENGTH
            || (!is_smooth && self.increases_toward_bound(index, sign)?)
        {
            // A shallow interior mode also has a plateau on one side and a decrease on the other.
            if self.is_lower_at_bound(index, sign)? {
                return Ok(None);
            }
            return Err(ModeError::Unbounded(index).into());
        }
        Ok(Some(sign))
    }

    /// The stored values with coordinate `index` set to `coordinate`.
    fn compute_output(&mut self, index: usize, coordinate: f64) -> Result<Vec<f64>, Stopped> {
        self.search.stop.check()?;
        let mut position = self.search.position.clone();
        position[index] = coordinate;
        Ok((self.output)(&position))
    }

    /// Whether no stored value depends on coordinate `index`, as when it divides an interval of
    /// zero length. The density may then be flat along it.
    fn is_output_constant(&mut self, index: usize) -> Result<bool, Stopped> {
        let coordinate = self.search.position[index];
        let low = self.compute_output(index, coordinate - 1.0 - coordinate.abs())?;
        let high = self.compute_output(index, coordinate + 1.0 + coordinate.abs())?;
        let differs = |(low, high): (&f64, f64)| {
            (low - high).abs() > CONSTANT_VALUE_TOLERANCE * (1.0 + high.abs())
        };
        Ok(!low.iter().zip(high).any(differs))
    }

    /// Whether a stored value tends to infinity with coordinate `index`, in the direction `sign`.
    fn is_output_infinite(&mut self, index: usize, sign: f64) -> Result<bool, Stopped> {
        let values = self.compute_output(index, sign * 2.0 * MAX_LOG_COORDINATE)?;
        Ok(values.iter().any(|value| value.is_infinite()))
    }

    /// Whether the best position is well inside the bound in the direction `sign`, and the density
    /// near that bound is positive but lower.
    fn is_lower_at_bound(&mut self, index: usize, sign: f64) -> Result<bool, Stopped> {
        let log_density = self.search.log_density;
        let mut position = self.search.position.clone();
        if sign * position[index] > NEAR_BOUND_COORDINATE - MIN_PLATEAU_LENGTH {
            return Ok(false);
        }
        position[index] = sign * NEAR_BOUND_COORDINATE;
        let decrease = log_density - self.search.evaluate(&position)?;
        Ok(decrease.is_finite() && decrease > self.search.tolerance())
    }

    fn increases_toward_bound(&mut self, index: usize, sign: f64) -> Result<bool, Stopped> {
        let log_density = self.search.log_density;
        let mut position = self.search.position.clone();
        position[index] -= INWARD_TEST_DISTANCE * sign;
        Ok(log_density - self.search.evaluate(&position)? > MAX_CHANGE_NEAR_BOUND)
    }

    /// A search can diverge only in coordinates with improper priors, but need not do so along an
    /// axis. If the density does not decrease along the ray from the origin through those
    /// coordinates, returns the index of its largest component.
    fn find_flat_direction(&mut self) -> Result<Option<usize>, Stopped> {
        let origin = self.search.position.clone();
        let origin_log_density = self.search.log_density;
        let mut direction = origin.clone();
        for (component, info) in direction.iter_mut().zip(self.coordinates) {
            if !info.has_improper_prior || info.is_transformed {
                *component = 0.0;
            }
        }
        let largest = direction
            .iter()
            .zip(&self.search.scale)
            .map(|(component, scale)| component.abs() / scale)
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((index, length)) = largest.filter(|&(_, length)| length > 0.0) else {
            return Ok(None);
        };
        let log_density =
            self.search
                .evaluate_along(&origin, &direction, length.recip().max(1.0))?;
        Ok((origin_log_density - log_density < FLAT_DIRECTION_TOLERANCE).then_some(index))
    }
}
