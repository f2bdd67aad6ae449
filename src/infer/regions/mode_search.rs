//! Initial points for the mode search: from the priors, the data, symmetries and line scans.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::context::{SurveyContext, evaluate_or_reject};
use crate::infer::density::{BlockDensity, Density};
use crate::infer::optimize::{LbfgsOptions, LbfgsResult, Objective, maximize_lbfgs};
use crate::infer::weights::finite_or_neg_infinity;
use crate::math::Rng;
use crate::math::simd::{LANES, Pack};
use crate::math::vector::add_scaled;
use crate::runtime::{StopCondition, Stopped};

const MAX_ITERATIONS: usize = 120;
/// Every third random initial point is this many times as dispersed as the priors.
const OVERDISPERSION: f64 = 3.0;
const OVERDISPERSION_PERIOD: usize = 3;
/// An initial point whose density is not finite moves halfway to a known one, at most this often.
const MAX_RETREAT_COUNT: usize = 4;
/// The power of the prior in the search for a mode that only the data support. It keeps the
/// objective proper, and widens a normal prior 30-fold.
const WEAK_PRIOR_POWER: f64 = 1e-3;
/// A scan's grid is the quantiles of a logistic distribution with this multiple of the prior's
/// scale, which is 1.5 times as wide as a normal prior.
const SCAN_SCALE: f64 = 0.85;
const MIN_POINTS_PER_SCAN: usize = 14;
/// The number of the scans' highest local maxima from which the density is optimized.
const MAX_SCAN_PEAK_COUNT: usize = 4;

/// Longer runs of exchangeable coordinates are groups or coefficients, not mixture components.
const MAX_EXCHANGED_LEN: usize = 8;
/// An exchanged point is near a mode if it is near any, so its first steps are this much shorter.
const EXCHANGE_SCALE: f64 = 0.05;

/// Runs local optimizations on one copy of the density.
pub(super) struct ModeSearch<'a> {
    pub context: &'a SurveyContext<'a>,
    pub density: &'a mut BlockDensity,
    pub rng: &'a mut Rng,
}

impl ModeSearch<'_> {
    fn stop_condition(&self) -> &StopCondition {
        self.context.executor.stop_condition()
    }

    pub(super) fn optimize(
        &mut self,
        position: &[f64],
        scale: &[f64],
    ) -> Result<LbfgsResult, Stopped> {
        let mut objective = Objective::new(self.density, self.context.executor.stop_condition());
        maximize_lbfgs(
            &mut objective,
            position,
            scale,
            LbfgsOptions::coarse(position.len(), MAX_ITERATIONS),
        )
    }

    /// A random point, `dispersion` times as dispersed as the priors.
    pub(super) fn draw_position(&mut self, dispersion: f64) -> Vec<f64> {
        let SurveyContext {
            initial_states,
            prior_scale,
            ..
        } = self.context;
        let draw_coordinate = |(index, scale): (usize, &f64)| {
            let center = initial_states[self.rng.random_range(0..initial_states.len())][index];
            center + dispersion * scale * self.rng.sample::<f64, _>(StandardNormal)
        };
        prior_scale
            .iter()
            .enumerate()
            .map(draw_coordinate)
            .collect()
    }

    /// Optimizes from `count` random points. The density is finite at `fallback`.
    pub(super) fn search_from_priors(
        &mut self,
        count: usize,
        fallback: &[f64],
    ) -> Result<Vec<LbfgsResult>, Stopped> {
        let mut optima = Vec::new();
        for index in 1..=count {
            let is_overdispersed =
                self.context.allows_extreme_inputs && index.is_multiple_of(OVERDISPERSION_PERIOD);
            let mut position = self.draw_position(if is_overdispersed {
                OVERDISPERSION
            } else {
                1.0
            });
            for _ in 0..MAX_RETREAT_COUNT {
                let optimum = self.optimize(&position, self.context.prior_scale)?;
                if optimum.log_density.is_finite() {
                    optima.push(optimum);
                    break;
                }
                for (coordinate, fallback) in position.iter_mut().zip(fallback) {
                    *coordinate = coordinate.midpoint(*fallback);
                }
            }
        }
        Ok(optima)
    }

    /// Maximizes the likelihood from `position`, and then the posterior from there. This finds a
    /// mode at which the data overrule a distant prior.
    pub(super) fn search_from_data(
        &mut self,
        position: &[f64],
    ) -> Result<Option<LbfgsResult>, Stopped> {
        let Some(prior) = self.context.prior_density else {
            return Ok(None);
        };
        let stop = self.stop_condition().clone();
        let mut density = WeakPriorDensity {
            posterior: self.density,
            prior: prior.clone(),
            prior_gradient: vec![0.0; position.len()],
        };
        let options = LbfgsOptions::coarse(position.len(), MAX_ITERATIONS);
        let optimum = maximize_lbfgs(
            &mut Objective::new(&mut density, &stop),
            position,
            self.context.prior_scale,
            options,
        )?;
        let scale: Vec<f64> = optimum
            .scale
            .iter()
            .zip(self.context.prior_scale)
            .map(|(a, b)| a.min(*b))
            .collect();
        self.optimize(&optimum.position, &scale).map(Some)
    }

    /// Optimizes from permutations of `origin` within each run of coordinates that have the same prior
    /// scale, as the components of a mixture do. A mode with exchanged labels may have a tiny basin.
    /// The negation of `origin` finds the mirror mode of a joint sign symmetry.
    pub(super) fn search_by_exchange(
        &mut self,
        origin: &[f64],
    ) -> Result<Vec<LbfgsResult>, Stopped> {
        let mut reversed = origin.to_vec();
        let mut rotated = origin.to_vec();
        let mut start = 0;
        for run in self.context.prior_scale.chunk_by(|a, b| a == b) {
            let range = start..start + run.len();
            start = range.end;
            if run.len() <= MAX_EXCHANGED_LEN {
                reversed[range.clone()].reverse();
                rotated[range].rotate_left(1);
            }
        }
        let mut positions = vec![reversed, rotated];
        if self.context.allows_extreme_inputs {
            positions.push(origin.iter().map(|coordinate| -coordinate).collect());
        }
        positions.dedup();
        positions.retain(|position| position != origin);
        let scale: Vec<f64> = self
            .context
            .prior_scale
            .iter()
            .map(|scale| EXCHANGE_SCALE * scale)
            .collect();
        positions
            .iter()
            .map(|position| self.optimize(position, &scale))
            .collect()
    }

    /// Scans each coordinate over its prior's range, with the others fixed at `origin`, and
    /// optimizes from the highest local maxima other than the origin's. `budget` is the total
    /// number of points. A scan finds a narrow basin in a rugged density, such as a period's.
    pub(super) fn search_by_scans(
        &mut self,
        origin: &[f64],
        budget: usize,
    ) -> Result<Vec<LbfgsResult>, Stopped> {
        let dimension = origin.len();
        let point_count = (budget / dimension).max(MIN_POINTS_PER_SCAN);
        let scan_count = (budget / point_count).min(dimension);
        let center = self.context.compute_prior_center();
        let mut peaks = Vec::new();
        for index in rand::seq::index::sample(self.rng, dimension, scan_count) {
            let offset: f64 = self.rng.random();
            let scale = SCAN_SCALE * self.context.prior_scale[index];
            let quantile = |rank: usize| {
                let probability = (rank as f64 + offset) / point_count as f64;
                center[index] + scale * (probability / (1.0 - probability)).ln()
            };
            // The reflection finds the other mode of a sign symmetry, however vague the prior.
            let mut grid: Vec<f64> = (0..point_count)
                .map(quantile)
                .chain([origin[index], -origin[index]])
                .collect();
            grid.retain(|value| value.is_finite());
            grid.sort_by(f64::total_cmp);
            self.scan_coordinate(origin, index, &grid, &mut peaks)?;
        }
        peaks.sort_by(|a: &ScanPeak, b| b.log_density.total_cmp(&a.log_density));

        let mut optima = Vec::new();
        for peak in peaks.iter().take(MAX_SCAN_PEAK_COUNT) {
            let mut position = origin.to_vec();
            let mut scale = self.context.prior_scale.to_vec();
            position[peak.index] = peak.value;
            scale[peak.index] = peak.spacing;
            optima.push(self.optimize(&position, &scale)?);
        }
        Ok(optima)
    }

    /// The log density at `origin`, with coordinate `index` set to each value of `grid`.
    fn evaluate_grid(
        &mut self,
        origin: &[f64],
        index: usize,
        grid: &[f64],
    ) -> Result<Vec<f64>, Stopped> {
        let stop = self.context.executor.stop_condition();
        let mut log_densities = Vec::with_capacity(grid.len());
        if self.context.uses_batches {
            let mut positions: Vec<Pack> = origin.iter().map(|&value| [value; LANES]).collect();
            for values in grid.chunks(LANES) {
                stop.check()?;
                positions[index][..values.len()].copy_from_slice(values);
                let batch = self.density.log_density_batch(&positions);
                log_densities.extend(
                    batch[..values.len()]
                        .iter()
                        .map(|&value| finite_or_neg_infinity(value)),
                );
            }
            return Ok(log_densities);
        }
        let mut objective = Objective::new(self.density, stop);
        let mut position = origin.to_vec();
        let mut scratch = origin.to_vec();
        for &value in grid {
            position[index] = value;
            log_densities.push(evaluate_or_reject(&mut objective, &position, &mut scratch)?);
        }
        Ok(log_densities)
    }

    /// Appends to `peaks` the local maxima over `grid` that a dip separates from the origin.
    fn scan_coordinate(
        &mut self,
        origin: &[f64],
        index: usize,
        grid: &[f64],
        peaks: &mut Vec<ScanPeak>,
    ) -> Result<(), Stopped> {
        let log_densities = self.evaluate_grid(origin, index, grid)?;
        let origin_rank = grid
            .partition_point(|&value| value < origin[index])
            .min(grid.len() - 1);
        for (rank, &log_density) in log_densities.iter().enumerate() {
            let [before, after] = [rank.saturating_sub(1), (rank + 1).min(grid.len() - 1)];
            if log_density < log_densities[before].max(log_densities[after])
                || !log_density.is_finite()
            {
                continue;
            }
            let lower_end = log_density.min(log_densities[origin_rank]);
            let between = &log_densities[rank.min(origin_rank)..rank.max(origin_rank)];
            if between
                .iter()
                .any(|&other| other < lower_end - 1e-6 * (1.0 + lower_end.abs()))
            {
                peaks.push(ScanPeak {
                    index,
                    value: grid[rank],
                    spacing: 0.5 * (grid[after] - grid[before]),
                    log_density,
                });
            }
        }
        Ok(())
    }
}

/// A local maximum of a scan along coordinate `index`.
struct ScanPeak {
    index: usize,
    value: f64,
    /// The spacing of the grid there.
    spacing: f64,
    log_density: f64,
}

/// The likelihood times the prior to the power `WEAK_PRIOR_POWER`.
struct WeakPriorDensity<'a> {
    posterior: &'a mut BlockDensity,
    prior: BlockDensity,
    prior_gradient: Vec<f64>,
}

impl Density for WeakPriorDensity<'_> {
    fn log_density(&mut self, position: &[f64]) -> f64 {
        self.posterior.log_density(position)
            + (WEAK_PRIOR_POWER - 1.0) * self.prior.log_density(position)
    }

    fn log_density_and_gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        let log_posterior = self.posterior.log_density_and_gradient(position, gradient);
        let log_prior = self
            .prior
            .log_density_and_gradient(position, &mut self.prior_gradient);
        add_scaled(gradient, WEAK_PRIOR_POWER - 1.0, &self.prior_gradient);
        log_posterior + (WEAK_PRIOR_POWER - 1.0) * log_prior
    }

    fn has_gradient(&self) -> bool {
        self.posterior.has_gradient()
    }
}
