//! Weighs what the searches propose, and records the regions and optima found.
//!
//! Unless a constant says otherwise it is a heuristic, checked by the adversarial sweep.

use super::base::{MAX_DENSE_DIMENSION, fit_region};
use super::context::{SurveyContext, evaluate_or_reject};
use super::coverage::{Coverage, MAX_WELL_FITTED_DIMENSION, RegionKind};
use super::importance::ImportanceSample;
use super::local_fit::fit_local_gaussian;
use super::tail_probe::ProbePoint;
use super::tasks::Proposal;
use super::variational::VariationalFit;
use crate::infer::density::BlockDensity;
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::Window;
use crate::infer::optimize::{Covariance, LbfgsOptions, LbfgsResult, Mode, Objective, find_mode};
use crate::math::Rng;
use crate::runtime::Stopped;

const MAX_REGION_COUNT: usize = 48;
/// A proposal becomes a region if the mass that it newly covers is this fraction of the total.
const MIN_SEPARATE_MASS: f64 = 1e-3;
const MIN_TAIL_MASS: f64 = 3e-3;
/// In many dimensions the estimate is noisy, and jumps to a poorly fitted tail slow the kernel.
const MIN_HIGH_DIMENSIONAL_TAIL_MASS: f64 = 0.02;
/// A region whose share of the mass ends below this is dropped: a default run has no draw there.
const MIN_RETAINED_MASS: f64 = 1e-4;
/// A proposal is not sampled if an optimistic estimate of its log mass is this far below the total.
pub(super) const MAX_SCREENED_LOG_MASS_GAP: f64 = 15.0;
/// Tail points are weighed in order of promise, until this many in a row are rejected.
const MAX_TAIL_REJECTION_COUNT: usize = 3;
/// The search continues while more than this fraction of its optimizations ended at an optimum
/// that no other found. That estimates the probability of a new one (Good 1953).
const MAX_UNSEEN_PROBABILITY: f64 = 0.1;

/// An optimum that has been examined, and is in no region.
pub(super) struct RejectedOptimum {
    pub mode: Mode,
    pub discovery_count: usize,
}

/// What a survey has found so far.
pub(super) struct Catalog<'a> {
    pub context: &'a SurveyContext<'a>,
    pub density: BlockDensity,
    pub rng: &'a mut Rng,
    pub coverage: Coverage,
    pub rejected: Vec<RejectedOptimum>,
    pub search_count: usize,
    pub is_full: bool,
}

impl Catalog<'_> {
    /// Weighs the region of a chain that disagrees with the base. Returns whether it is negligible.
    pub(super) fn examine_chain(&mut self, window: &Window) -> Result<bool, Stopped> {
        let mut objective =
            Objective::new(&mut self.density, self.context.executor.stop_condition());
        let gaussian = fit_region(&mut objective, std::slice::from_ref(window), self.rng)?.gaussian;
        // The entropy of a Gaussian is the greatest for its covariance, so this errs high.
        let max_log_mass = window.mean_log_density()
            + gaussian.log_determinant()
            + 0.5 * gaussian.dimension() as f64;
        let is_added = self.weigh(vec![gaussian], RegionKind::Bulk)?;
        Ok(!is_added && max_log_mass < self.coverage.total_log_mass() + MIN_RETAINED_MASS.ln())
    }

    /// Examines the optima and the wide regions among `proposals`, and returns the tail points.
    pub(super) fn examine_modes(
        &mut self,
        proposals: Vec<Proposal>,
    ) -> Result<Vec<ProbePoint>, Stopped> {
        let mut optima = Vec::new();
        let mut wide_fits = Vec::new();
        let mut tail_points = Vec::new();
        for proposal in proposals {
            match proposal {
                Proposal::Optimum(optimum) => optima.push(optimum),
                Proposal::Wide(fit) => wide_fits.push(fit),
                Proposal::Tail(point) => tail_points.push(point),
            }
        }
        // The highest come first, so that the lower ones can be screened against them.
        optima.sort_by(|a, b| b.log_density.total_cmp(&a.log_density));
        for optimum in optima
            .into_iter()
            .filter(|optimum| optimum.log_density.is_finite())
        {
            self.examine_optimum(optimum)?;
        }
        for fit in wide_fits {
            self.examine_wide_fit(fit)?;
        }
        Ok(tail_points)
    }

    fn examine_optimum(&mut self, optimum: LbfgsResult) -> Result<(), Stopped> {
        self.search_count += 1;
        if self.count_rediscovery(&optimum.position, optimum.log_density) {
            return Ok(());
        }
        let mut mode = Mode {
            approximation: GaussianApprox::diagonal(optimum.position, optimum.scale),
            log_density: optimum.log_density,
        };
        // No region is much wider than both the prior and the optimizer's estimate.
        let scales = mode
            .approximation
            .scale
            .iter()
            .zip(self.context.prior_scale);
        let max_log_volume: f64 = scales
            .map(|(scale, prior_scale)| scale.max(*prior_scale).ln())
            .sum();
        let min_log_mass = self.coverage.total_log_mass() - MAX_SCREENED_LOG_MASS_GAP;
        if mode.log_density + max_log_volume > min_log_mass {
            let mut kind = RegionKind::Mode;
            if self.context.dimension() <= MAX_DENSE_DIMENSION {
                match self.refine_mode(&mode)? {
                    Some((refined, _))
                        if self.count_rediscovery(
                            &refined.approximation.mean,
                            refined.log_density,
                        ) =>
                    {
                        return Ok(());
                    }
                    Some(refined) => (mode, kind) = refined,
                    None => {}
                }
            }
            if mode.log_mass() > min_log_mass
                && self.weigh(vec![mode.approximation.clone()], kind)?
            {
                return Ok(());
            }
        }
        // An optimization that did not converge says nothing about the number of optima.
        if optimum.converged {
            self.rejected.push(RejectedOptimum {
                mode,
                discovery_count: 1,
            });
        }
        Ok(())
    }

    /// The mode near `mode` with a dense covariance, or else the local fit at `mode` itself, which
    /// may lie on a ridge, a kink or a boundary.
    fn refine_mode(&mut self, mode: &Mode) -> Result<Option<(Mode, RegionKind)>, Stopped> {
        let GaussianApprox { mean, scale, .. } = &mode.approximation;
        let mut objective =
            Objective::new(&mut self.density, self.context.executor.stop_condition());
        let options = LbfgsOptions::coarse(mean.len(), 0);
        if let (_, Some(refined)) =
            find_mode(&mut objective, mean, scale, options, Covariance::Dense)?
        {
            return Ok(Some((refined, RegionKind::Mode)));
        }
        let local = fit_local_gaussian(&mut objective, mean, scale)?;
        let log_density = mode.log_density;
        Ok(local.map(|approximation| {
            (
                Mode {
                    approximation,
                    log_density,
                },
                RegionKind::Bulk,
            )
        }))
    }

    /// Counts an optimum that is already known, and returns whether it is.
    fn count_rediscovery(&mut self, position: &[f64], log_density: f64) -> bool {
        /// Two optima whose log densities differ by more than this are not the same.
        const MAX_LOG_DENSITY_DIFFERENCE: f64 = 2.0;
        if !self.coverage.is_uncovered(position, log_density)
            && let Some(index) = self.coverage.find_region(position)
        {
            let region = &mut self.coverage.regions[index];
            region.discovery_count += 1;
            if index == 0 {
                region.kind = RegionKind::Mode;
            }
            return true;
        }
        let is_same = |known: &&mut RejectedOptimum| {
            (known.mode.log_density - log_density).abs() < MAX_LOG_DENSITY_DIFFERENCE
                && known.mode.contains(position)
        };
        let Some(known) = self.rejected.iter_mut().find(is_same) else {
            return false;
        };
        known.discovery_count += 1;
        true
    }

    fn examine_wide_fit(&mut self, fit: VariationalFit) -> Result<(), Stopped> {
        if fit.log_mass < self.coverage.total_log_mass() - MAX_SCREENED_LOG_MASS_GAP {
            return Ok(());
        }
        let mut objective =
            Objective::new(&mut self.density, self.context.executor.stop_condition());
        let position = &fit.typical_position;
        let log_density = evaluate_or_reject(&mut objective, position, &mut position.clone())?;
        if !self.coverage.is_uncovered(position, log_density) {
            return Ok(());
        }
        let mut candidates = Vec::new();
        if position.len() <= MAX_DENSE_DIMENSION
            && let Some(local) = fit_local_gaussian(&mut objective, position, &fit.gaussian.scale)?
        {
            candidates.push(GaussianApprox {
                mean: fit.gaussian.mean.clone(),
                ..local
            });
        }
        candidates.push(fit.gaussian);
        self.weigh(candidates, RegionKind::Bulk).map(drop)
    }

    /// Samples each of `candidates`, which approximate one region, and adds the best if it covers
    /// enough new mass. Returns whether it did.
    fn weigh(
        &mut self,
        candidates: Vec<GaussianApprox>,
        kind: RegionKind,
    ) -> Result<bool, Stopped> {
        let is_high_dimensional = self.context.dimension() > MAX_WELL_FITTED_DIMENSION;
        let min_log_fraction = match kind {
            RegionKind::Mode | RegionKind::Bulk => MIN_SEPARATE_MASS.ln(),
            RegionKind::Tail if is_high_dimensional => {
                MIN_HIGH_DIMENSIONAL_TAIL_MASS.ln() + 0.5 * self.coverage.base_log_bias
            }
            RegionKind::Tail => MIN_TAIL_MASS.ln() + 0.5 * self.coverage.base_log_bias,
        };
        let mut best_log_mass = self.coverage.total_log_mass() + min_log_fraction;
        let mut best = None;
        let mut objective =
            Objective::new(&mut self.density, self.context.executor.stop_condition());
        for gaussian in candidates {
            if is_high_dimensional && self.coverage.is_refit_of_base(&gaussian) {
                continue;
            }
            let extra_excess = self.coverage.compute_extra_excess(&gaussian, kind);
            let sample = ImportanceSample::draw(&mut objective, gaussian, self.rng)?;
            let log_mass = sample.estimate_log_mass(|draw| {
                self.coverage
                    .is_uncovered_by(&draw.position, draw.log_density, extra_excess)
            });
            if log_mass > best_log_mass {
                best_log_mass = log_mass;
                best = Some(sample);
            }
        }
        let Some(sample) = best else { return Ok(false) };
        if self.list_retained_regions().count() >= MAX_REGION_COUNT
            && best_log_mass < self.coverage.total_log_mass()
        {
            self.is_full = true;
            return Ok(false);
        }
        self.coverage.add_region(sample, kind);
        Ok(true)
    }

    /// The indices of the regions whose mass is not negligible.
    pub(super) fn list_retained_regions(&self) -> impl Iterator<Item = usize> {
        let total_log_mass = self.coverage.total_log_mass();
        let regions = self.coverage.regions.iter().enumerate();
        let get_bias = |index: usize| {
            if index == 0 {
                self.coverage.base_log_bias
            } else {
                0.0
            }
        };
        // The total is subtracted first, because a huge one would absorb the other terms.
        regions
            .filter(move |&(index, region)| {
                region.log_mass - total_log_mass + get_bias(index) > MIN_RETAINED_MASS.ln()
            })
            .map(|(index, _)| index)
    }

    pub(super) fn count_dominant_discoveries(&self) -> usize {
        let dominant = self
            .coverage
            .regions
            .iter()
            .max_by(|a, b| a.log_mass.total_cmp(&b.log_mass));
        dominant.map_or(0, |region| region.discovery_count)
    }

    pub(super) fn is_rugged(&self) -> bool {
        let region_counts = self
            .coverage
            .regions
            .iter()
            .skip(1)
            .map(|region| region.discovery_count);
        let counts = region_counts.chain(self.rejected.iter().map(|known| known.discovery_count));
        counts.filter(|&count| count == 1).count() as f64
            > MAX_UNSEEN_PROBABILITY * self.search_count as f64
    }

    pub(super) fn examine_tail_points(
        &mut self,
        points: &mut [ProbePoint],
        parent: &GaussianApprox,
    ) -> Result<(), Stopped> {
        points.sort_by(|a, b| b.relative_log_mass.total_cmp(&a.relative_log_mass));
        let mut rejection_count = 0;
        for point in points {
            if rejection_count == MAX_TAIL_REJECTION_COUNT || self.is_full {
                break;
            }
            if !self
                .coverage
                .is_uncovered(&point.position, point.log_density)
            {
                continue;
            }
            let mut objective =
                Objective::new(&mut self.density, self.context.executor.stop_condition());
            let local = fit_local_gaussian(&mut objective, &point.position, &parent.scale)?;
            let is_added = self.weigh(Vec::from_iter(local), RegionKind::Tail)?;
            rejection_count = if is_added { 0 } else { rejection_count + 1 };
        }
        Ok(())
    }
}
