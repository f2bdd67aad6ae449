//! Probes a log density in both directions along one coordinate, for the distance at which it
//! decreases.

use super::local_search::LocalSearch;
use crate::runtime::Stopped;

/// The limit of a log or logit coordinate: `exp` overflows at 709.8.
pub(super) const MAX_LOG_COORDINATE: f64 = 700.0;

// The remaining constants are heuristics.

/// The limit of a probe along an untransformed coordinate, in units of the prior's scale.
const MAX_PRIOR_SCALES: f64 = 1e30;
/// A probe looks for a decrease of at least `MIN_DECREASE`, or of `DECREASE_RATIO` times the
/// search's tolerance if that is more, and of at most `DECREASE_RATIO` times as much. For a normal,
/// that is between 0.3 and 3 standard deviations.
const MIN_DECREASE: f64 = 0.05;
const DECREASE_RATIO: f64 = 100.0;
/// The factor by which a distance grows or shrinks until it is bracketed.
const BRACKET_FACTOR: f64 = 8.0;
/// A bracket that is this narrow, relative to its distance, contains a discontinuity.
const DISCONTINUITY_TOLERANCE: f64 = 1e-9;
const MAX_PROBE_EVALUATIONS: usize = 200;

/// What the model says of one unconstrained coordinate.
#[derive(Clone, Copy)]
pub(crate) struct CoordinateInfo {
    /// Whether it is a log or a logit, so that an infinite coordinate may be a finite bound.
    pub is_transformed: bool,
    pub has_improper_prior: bool,
    pub prior_scale: f64,
}

/// What a probe in one direction found, and at what distance.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ProbeResult {
    Decreases(f64),
    Discontinuity(f64),
    Flat,
}

impl ProbeResult {
    pub(super) fn distance(self) -> Option<f64> {
        match self {
            Self::Decreases(distance) | Self::Discontinuity(distance) => Some(distance),
            Self::Flat => None,
        }
    }

    fn rescale(self, unit: f64) -> Self {
        match self {
            Self::Decreases(distance) => Self::Decreases(distance * unit),
            Self::Discontinuity(distance) => Self::Discontinuity(distance * unit),
            Self::Flat => self,
        }
    }
}

/// The results in the negative and the positive direction of coordinate `index`.
#[derive(Clone, Copy)]
pub(super) struct CoordinateProbe {
    pub index: usize,
    pub below: ProbeResult,
    pub above: ProbeResult,
}

/// Probes coordinate `index`, updates its scale, and moves `search` to any better position. Unless
/// `is_smooth`, it also maximizes along the coordinate.
pub(super) fn probe_coordinate(
    search: &mut LocalSearch,
    index: usize,
    info: CoordinateInfo,
    is_smooth: bool,
) -> Result<CoordinateProbe, Stopped> {
    let origin = search.position.clone();
    let origin_log_density = search.log_density;
    let unit = if info.is_transformed {
        search.scale[index].min(1.0)
    } else {
        search.scale[index]
    };
    let mut direction = vec![0.0; origin.len()];
    let mut probe_side = |sign: f64| {
        direction[index] = sign * unit;
        let limit = if info.is_transformed {
            (MAX_LOG_COORDINATE - sign * origin[index]).max(1.0)
        } else {
            MAX_PRIOR_SCALES * info.prior_scale
        };
        bracket_decrease(
            search,
            &origin,
            origin_log_density,
            &direction,
            limit / unit,
        )
    };
    let below = probe_side(-1.0)?;
    let above = probe_side(1.0)?;
    if !is_smooth {
        let lower = -below.distance().unwrap_or(1.0);
        let upper = above.distance().unwrap_or(1.0);
        search.run_brent(&origin, &direction, lower, upper)?;
    }
    search.scale[index] = below
        .distance()
        .zip(above.distance())
        .map(|(below, above)| unit * below.midpoint(above))
        .filter(|scale| scale.is_normal())
        .unwrap_or(info.prior_scale);
    Ok(CoordinateProbe {
        index,
        below: below.rescale(unit),
        above: above.rescale(unit),
    })
}

/// Finds a multiple of `direction`, up to `max_distance`, at which the log density has decreased by
/// about 1.
fn bracket_decrease(
    search: &mut LocalSearch,
    origin: &[f64],
    origin_log_density: f64,
    direction: &[f64],
    max_distance: f64,
) -> Result<ProbeResult, Stopped> {
    let min_decrease = MIN_DECREASE.max(DECREASE_RATIO * search.tolerance());
    let mut lower = 0.0;
    let mut upper = f64::INFINITY;
    let mut distance = max_distance.min(1.0);
    for _ in 0..MAX_PROBE_EVALUATIONS {
        let decrease = origin_log_density - search.evaluate_along(origin, direction, distance)?;
        if decrease < min_decrease {
            if distance >= max_distance {
                return Ok(ProbeResult::Flat);
            }
            lower = distance;
        } else if decrease <= DECREASE_RATIO * min_decrease {
            return Ok(ProbeResult::Decreases(distance));
        } else {
            upper = distance;
        }
        distance = if upper == f64::INFINITY {
            max_distance.min(BRACKET_FACTOR * lower)
        } else if lower == 0.0 {
            upper / BRACKET_FACTOR
        } else if upper - lower < DISCONTINUITY_TOLERANCE * upper {
            break;
        } else {
            lower.midpoint(upper)
        };
    }
    Ok(ProbeResult::Discontinuity(lower))
}
