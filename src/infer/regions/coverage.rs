//! The regions known so far, and the test of whether a point lies outside them.

use super::importance::{ImportanceSample, estimate_log_masses};
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::Window;
use crate::math::quadrature::log_sum_exp;

/// A region's envelope is Gaussian out to this many standard deviations beyond the typical radius,
/// and decays polynomially from there, as the tails of the kernels' proposals do.
const GAUSSIAN_RADIUS_MARGIN: f64 = 1.5;
/// A point is uncovered if the posterior exceeds the envelope there by this log factor, about 20.
/// An independence sampler would stick at such a point.
const MIN_LOG_EXCESS: f64 = 3.0;
/// A kernel that follows the gradient explores a smooth tail by itself, so one needs this much more
/// excess, a factor of 1100 in all, to become a region.
const SMOOTH_TAIL_LOG_EXCESS: f64 = 4.0;
/// A tail is not smooth if its curvatures, in the whitened coordinates of the sampled
/// region, exceed those of that region by this much in all: 4 times the frequency in one direction.
const MAX_SMOOTH_CURVATURE: f64 = 15.0;
/// Above this dimension, the sampled region's covariance is too noisy for that test, so every tail
/// counts as smooth.
pub(super) const MAX_WELL_FITTED_DIMENSION: usize = 20;
/// In many dimensions the excess varies widely among typical points, so the threshold is raised to
/// their upper quartile plus this many interquartile ranges: 4 standard deviations if it is normal.
const OUTLIER_RANGE_FACTOR: f64 = 2.5;
/// The number of warm-up draws whose excess is measured.
const MAX_CALIBRATION_DRAW_COUNT: usize = 128;

/// How a region was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RegionKind {
    /// Around a local maximum.
    Mode,
    /// By the draws of a chain, or by a variational search.
    Bulk,
    /// By a probe from another region.
    Tail,
}

pub(super) struct KnownRegion {
    pub sample: ImportanceSample,
    pub log_mass: f64,
    pub kind: RegionKind,
    /// The number of independent searches that have ended in it.
    pub discovery_count: usize,
    log_determinant: f64,
}

impl KnownRegion {
    pub(super) fn gaussian(&self) -> &GaussianApprox {
        &self.sample.gaussian
    }

    /// The log of the region's mass times a heavy-tailed version of its density.
    fn evaluate_envelope(&self, position: &[f64]) -> f64 {
        let squared_radius = ((position.len() as f64).sqrt() + GAUSSIAN_RADIUS_MARGIN).powi(2);
        let squared_distance = self.gaussian().squared_distance(position);
        // The two branches have the same value and derivative at the radius.
        let effective_distance = if squared_distance <= squared_radius {
            squared_distance
        } else {
            squared_radius * (1.0 + (squared_distance / squared_radius).ln())
        };
        self.log_mass - self.log_determinant - 0.5 * effective_distance
    }
}

/// The known regions. The first is the one that the chains have sampled.
pub(super) struct Coverage {
    pub regions: Vec<KnownRegion>,
    max_log_excess: f64,
    uses_gradient: bool,
    /// By how much, in log mass, importance sampling may have underestimated the first region. It is
    /// the median excess of its draws, which is near 0 if a Gaussian fits it.
    pub base_log_bias: f64,
}

impl Coverage {
    /// Starts from `base`, the approximation to the draws in `windows`. Also returns the draw that
    /// it covers worst, as its position and log density.
    pub(super) fn new(base: ImportanceSample, windows: &[Window]) -> (Self, (Vec<f64>, f64)) {
        let dimension = base.gaussian.dimension();
        let uses_gradient = !windows[0].gradients.is_empty();
        let mut coverage = Self {
            regions: Vec::new(),
            base_log_bias: 0.0,
            max_log_excess: MIN_LOG_EXCESS,
            uses_gradient,
        };
        coverage.add_region(base, RegionKind::Bulk);

        let draw_count = windows.len() * windows[0].draw_count();
        let draws = windows.iter().flat_map(|window| {
            window
                .positions
                .chunks_exact(dimension)
                .zip(&window.log_densities)
        });
        let mut excesses: Vec<(f64, &[f64], f64)> = draws
            .step_by(draw_count.div_ceil(MAX_CALIBRATION_DRAW_COUNT))
            .map(|(position, &log_density)| {
                (
                    coverage.compute_log_excess(position, log_density),
                    position,
                    log_density,
                )
            })
            .collect();
        excesses.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [lower_quartile, upper_quartile] =
            [1, 3].map(|quarter| excesses[excesses.len() * quarter / 4].0);
        let outlier_threshold =
            upper_quartile + OUTLIER_RANGE_FACTOR * (upper_quartile - lower_quartile);
        coverage.max_log_excess = coverage.max_log_excess.max(outlier_threshold);
        coverage.base_log_bias = excesses[excesses.len() / 2].0.max(0.0);
        let (_, position, log_density) = excesses[excesses.len() - 1];
        (coverage, (position.to_vec(), log_density))
    }

    pub(super) fn total_log_mass(&self) -> f64 {
        log_sum_exp(self.regions.iter().map(|region| region.log_mass))
    }

    /// The log of the posterior density over the sum of the regions' envelopes.
    fn compute_log_excess(&self, position: &[f64], log_density: f64) -> f64 {
        let envelopes: Vec<f64> = self
            .regions
            .iter()
            .map(|region| region.evaluate_envelope(position))
            .collect();
        log_density - log_sum_exp(envelopes.iter().copied())
    }

    /// Whether the posterior at `position` is far higher than the known regions account for.
    pub(super) fn is_uncovered(&self, position: &[f64], log_density: f64) -> bool {
        self.is_uncovered_by(position, log_density, 0.0)
    }

    /// Like [`is_uncovered`](Self::is_uncovered), with a threshold that is higher by `extra_excess`.
    pub(super) fn is_uncovered_by(
        &self,
        position: &[f64],
        log_density: f64,
        extra_excess: f64,
    ) -> bool {
        self.compute_log_excess(position, log_density) > self.max_log_excess + extra_excess
    }

    /// Whether `gaussian` is only another approximation to the sampled region.
    ///
    /// In many dimensions two fits to one region can give very different estimates of its mass, so
    /// importance sampling alone would take the better one for a new region.
    pub(super) fn is_refit_of_base(&self, gaussian: &GaussianApprox) -> bool {
        /// The limit on each coordinate's shift in standard deviations, and on its widening.
        const MAX_CHANGE: f64 = 4.0;
        let base = self.regions[0].gaussian();
        let base_sds = base.standard_deviations();
        let sds = gaussian.standard_deviations();
        let are_marginals_close = (0..base.dimension()).all(|index| {
            let shift = (gaussian.mean[index] - base.mean[index]).abs();
            shift.max(sds[index]) < MAX_CHANGE * base_sds[index]
        });
        are_marginals_close
            && base.squared_distance(&gaussian.mean) < MAX_CHANGE * base.dimension() as f64
    }

    /// The extra excess that the draws of the proposed region `gaussian` need in order to count.
    pub(super) fn compute_extra_excess(&self, gaussian: &GaussianApprox, kind: RegionKind) -> f64 {
        if !self.uses_gradient || kind != RegionKind::Tail {
            return 0.0;
        }
        let base = self.regions[0].gaussian();
        let dimension = base.dimension();
        if dimension > MAX_WELL_FITTED_DIMENSION {
            return SMOOTH_TAIL_LOG_EXCESS;
        }
        // The trace of the base's covariance times the proposal's precision.
        let centered = GaussianApprox {
            mean: gaussian.mean.clone(),
            ..base.clone()
        };
        let mut axis = vec![0.0; dimension];
        let mut position = axis.clone();
        let mut total_curvature = 0.0;
        for index in 0..dimension {
            axis[index] = 1.0;
            centered.unwhiten(&axis, &mut position);
            axis[index] = 0.0;
            total_curvature += gaussian.squared_distance(&position);
        }
        // Noise in the base's covariance adds up to about 1 for each coordinate.
        let is_smooth = total_curvature < 2.0 * dimension as f64 + MAX_SMOOTH_CURVATURE;
        if is_smooth {
            SMOOTH_TAIL_LOG_EXCESS
        } else {
            0.0
        }
    }

    /// The index of the region whose typical set, or its interior, contains `position`.
    pub(super) fn find_region(&self, position: &[f64]) -> Option<usize> {
        /// A typical point is within this many standard deviations of the typical radius.
        const RADIUS_MARGIN: f64 = 3.0;
        let squared_radius = ((position.len() as f64).sqrt() + RADIUS_MARGIN).powi(2);
        let candidates =
            self.regions.iter().enumerate().filter(|(_, region)| {
                region.gaussian().squared_distance(position) < squared_radius
            });
        let envelopes =
            candidates.map(|(index, region)| (index, region.evaluate_envelope(position)));
        envelopes
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(index, _)| index)
    }

    /// Adds a region, and divides the mass between all of them again.
    pub(super) fn add_region(&mut self, sample: ImportanceSample, kind: RegionKind) {
        self.regions.push(KnownRegion {
            log_determinant: sample.gaussian.log_determinant(),
            sample,
            log_mass: 0.0,
            kind,
            discovery_count: 1,
        });
        let samples: Vec<&ImportanceSample> =
            self.regions.iter().map(|region| &region.sample).collect();
        let log_masses = estimate_log_masses(&samples);
        for (region, log_mass) in self.regions.iter_mut().zip(log_masses) {
            region.log_mass = log_mass;
        }
    }
}
