//! Chooses each stage's random-walk probability and subchain length, to maximize the effective
//! sample size per unit of cost. Each stage's chain is modeled as an AR(1) process.
//!
//! Unless a constant names a source, it is a heuristic.

use super::config::Stage;
use super::multilevel::MultilevelDensity;
use super::overrelaxation::{antithetic_correlation, max_point_count};

/// The minimum for the emulator, on which a random-walk step costs no more than any other.
pub(super) const EMULATOR_RANDOM_WALK_PROBABILITY: f64 = 0.25;
/// A stage's random-walk probability is the cube of its rejection rate, within these bounds.
const MIN_RANDOM_WALK_PROBABILITY: f64 = 0.02;
const MAX_RANDOM_WALK_PROBABILITY: f64 = 0.9;
/// An optimal random-walk step lowers the autocorrelation from 1 by about this value over the
/// dimension (Roberts, Gelman and Gilks 1997).
const RANDOM_WALK_DECORRELATION: f64 = 0.66;
/// Rejections come in runs, so the acceptance rate is raised to this power.
const ACCEPTANCE_EXPONENT: f64 = 1.5;
/// The maximum number of subchain steps for one proposal.
const MAX_SUBCHAIN_LENGTH: usize = 500;
/// Thinning stops growing when consecutive points have less than this correlation, without and with
/// overrelaxation.
const NEGLIGIBLE_CORRELATION: f64 = 0.005;
const NEGLIGIBLE_OVERRELAXED_CORRELATION: f64 = 0.03;
/// The cost of making a proposal, in the units of the cost model.
const PROPOSAL_COST: f64 = 200.0;
/// A stage's `log_ratio_tolerance`, apart from its prediction error and the next stage's.
const BASE_LOG_RATIO_TOLERANCE: f64 = 0.2;

/// The fraction of a proposal's decorrelation that remains at this acceptance rate.
pub(super) fn discount_acceptance(acceptance_rate: f64) -> f64 {
    acceptance_rate.powf(ACCEPTANCE_EXPONENT)
}

/// The lag-1 autocorrelation and the cost of one step of a stage.
#[derive(Clone, Copy)]
struct StepPerformance {
    autocorrelation: f64,
    cost: f64,
}

#[derive(Clone, Copy)]
struct Subchain {
    point_count: usize,
    thinning: usize,
}

/// Predicts a stage's performance as a function of its subchain.
struct StageModel {
    dimension: usize,
    acceptance_rate: f64,
    random_walk_probability: f64,
    evaluation_cost: f64,
    next_stage: StepPerformance,
}

impl StageModel {
    fn predict_performance(&self, subchain: Subchain) -> StepPerformance {
        let Subchain {
            point_count,
            thinning,
        } = subchain;
        let point_correlation = self.next_stage.autocorrelation.powi(thinning as i32);
        let proposal_correlation = if point_count == 2 {
            point_correlation
        } else {
            antithetic_correlation(point_count, point_correlation, self.dimension)
        };
        let subchain_decorrelation =
            discount_acceptance(self.acceptance_rate) * (1.0 - proposal_correlation);
        let random_walk_decorrelation = RANDOM_WALK_DECORRELATION / (self.dimension as f64 + 1.0);
        let subchain_probability = 1.0 - self.random_walk_probability;
        let step_count = ((point_count - 1) * thinning) as f64;
        StepPerformance {
            autocorrelation: 1.0
                - subchain_probability * subchain_decorrelation
                - self.random_walk_probability * random_walk_decorrelation,
            cost: self.evaluation_cost + subchain_probability * step_count * self.next_stage.cost,
        }
    }

    /// The effective sample size per unit of cost.
    fn predict_efficiency(&self, subchain: Subchain) -> f64 {
        let StepPerformance {
            autocorrelation,
            cost,
        } = self.predict_performance(subchain);
        (1.0 - autocorrelation) / (1.0 + autocorrelation) / cost
    }

    fn optimize_thinning(&self, point_count: usize) -> Subchain {
        let negligible_correlation = if point_count == 2 {
            NEGLIGIBLE_CORRELATION
        } else {
            NEGLIGIBLE_OVERRELAXED_CORRELATION
        };
        let efficiency = |thinning| {
            self.predict_efficiency(Subchain {
                point_count,
                thinning,
            })
        };
        let is_worth_increasing = |thinning: usize| {
            efficiency(thinning + 1) > efficiency(thinning)
                && self.next_stage.autocorrelation.powi(thinning as i32) > negligible_correlation
        };
        let max_thinning = MAX_SUBCHAIN_LENGTH / (point_count - 1);
        let thinning = (1..max_thinning)
            .find(|&thinning| !is_worth_increasing(thinning))
            .unwrap_or(max_thinning);
        Subchain {
            point_count,
            thinning,
        }
    }

    fn optimize_subchain(&self, max_point_count: usize) -> Subchain {
        (2..=max_point_count)
            .step_by(2)
            .map(|point_count| self.optimize_thinning(point_count))
            .max_by(|&a, &b| {
                self.predict_efficiency(a)
                    .total_cmp(&self.predict_efficiency(b))
            })
            .expect("2 points are always a candidate")
    }
}

/// Sets the proposal parameters of `stages`, the last of which is the emulator.
///
/// `acceptance_rates` has one entry for each level. Overrelaxation benefits only stored draws.
pub(super) fn optimize_subchain_lengths(
    stages: &mut [Stage],
    acceptance_rates: &[f64],
    density: &MultilevelDensity,
    dimension: usize,
    uses_overrelaxation: bool,
    emulator_autocorrelation: f64,
) {
    let mut next_stage = StepPerformance {
        autocorrelation: emulator_autocorrelation,
        cost: 0.0,
    };
    for stage in stages.iter_mut().rev() {
        let acceptance_rate = acceptance_rates[stage.level];
        let level_cost = density
            .levels
            .get(stage.level)
            .map_or(0.0, |level| level.cost);
        let error_model_cost = stage.error_model.as_ref().map_or(0.0, |model| model.cost());
        let evaluation_cost = level_cost + PROPOSAL_COST + error_model_cost;
        let random_walk_probability = (1.0 - acceptance_rate)
            .powi(3)
            .clamp(MIN_RANDOM_WALK_PROBABILITY, MAX_RANDOM_WALK_PROBABILITY);
        if stage.level == density.emulator_level() {
            stage.random_walk_probability =
                random_walk_probability.max(EMULATOR_RANDOM_WALK_PROBABILITY);
            next_stage.cost = evaluation_cost;
            continue;
        }
        let model = StageModel {
            dimension,
            acceptance_rate,
            random_walk_probability,
            evaluation_cost,
            next_stage,
        };
        let is_overrelaxed = stage.level == 0 && uses_overrelaxation;
        let subchain = model.optimize_subchain(if is_overrelaxed {
            max_point_count(dimension)
        } else {
            2
        });
        stage.random_walk_probability = random_walk_probability;
        stage.point_count = subchain.point_count;
        stage.thinning = subchain.thinning;
        next_stage = model.predict_performance(subchain);
    }
    for index in 1..stages.len() {
        stages[index - 1].log_ratio_tolerance = BASE_LOG_RATIO_TOLERANCE
            + stages[index - 1].prediction_error()
            + stages[index].prediction_error();
    }
}
