//! Finds the continuous coordinates that are coupled to a discrete element: those whose conditional
//! distribution changes with its value. The constants are heuristics.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::fit::Fitter;
use super::local_move::{LocalMove, Variant};
use super::space::DiscreteElement;
use crate::infer::optimize::Covariance;
use crate::math::sort::SortIndirect;
use crate::runtime::Stopped;

/// Every value of an element is fitted if it has at most this many. Otherwise those at distances up
/// to `2^(DISTANCE_COUNT - 1)` are.
const MAX_VALUE_COUNT: f64 = 32.0;
const DISTANCE_COUNT: i32 = 3;
/// The number of Hessian-vector products that estimate each coordinate's curvature.
const PROBE_COUNT: usize = 3;
/// Their step as a fraction of the scale, and the quantile of the scales that limits that scale. A
/// long step in an unused coefficient would change every derivative once the coefficient is used.
const PROBE_STEP: f64 = 1e-3;
const PROBE_SCALE_QUANTILE: f64 = 0.1;
/// The number of candidates starts at the first value. While at least `SATURATED_FRACTION` of them
/// are coupled, it takes the next.
const CANDIDATE_COUNTS: [usize; 3] = [6, 24, 100];
const SATURATED_FRACTION: f64 = 0.8;
/// A coordinate is coupled if its conditional scale changes by this factor, or its mean by this
/// many standard deviations.
pub(super) const MIN_SCALE_RATIO: f64 = 2.0;
const MIN_SHIFT: f64 = 2.0;

/// The result of testing one element.
pub(super) enum Coupling {
    /// The other values have zero density, or change no continuous coordinate much.
    Independent,
    /// `is_conclusive` is false if some value has no mode, or the move omits coupled coordinates.
    Coupled {
        local_move: LocalMove,
        is_conclusive: bool,
    },
    /// No subset of the candidates has a mode, even at the element's current value.
    Unknown,
}

/// Tests elements at one reference state.
pub(super) struct CouplingSearch<'a> {
    pub reference: &'a [f64],
    /// The reference state with its continuous coordinates optimized. There an unused coefficient
    /// is at its prior's mode, so that enabling it disturbs the other coordinates least.
    optimum: Vec<f64>,
    probe_steps: Vec<Vec<f64>>,
    derivatives: Derivatives,
}

#[derive(Default)]
struct Derivatives {
    gradient: Vec<f64>,
    /// For each coordinate, the sum of the squared changes of its derivative over the probe steps.
    squared_changes: Vec<f64>,
}

impl<'a> CouplingSearch<'a> {
    pub(super) fn new(fitter: &mut Fitter, reference: &'a [f64]) -> Result<Self, Stopped> {
        let subset: Vec<usize> = (0..fitter.scale.len()).collect();
        let mut optimum = reference.to_vec();
        if let Some(fit) = fitter.fit_at_state(reference, &subset, Covariance::Diagonal)?
            && fit.is_at_mode
        {
            fitter.space.scatter(&fit.gaussian.mean, &mut optimum);
        }
        let mut sorted_scales = fitter.scale.to_vec();
        sorted_scales.sort_indirect_by(f64::total_cmp);
        let max_scale = sorted_scales[(PROBE_SCALE_QUANTILE * subset.len() as f64) as usize];
        let mut probe_steps = vec![fitter.scale.to_vec(); PROBE_COUNT];
        for step in probe_steps.iter_mut().flatten() {
            let normal: f64 = fitter.rng.sample(StandardNormal);
            *step = PROBE_STEP * step.min(max_scale) * normal;
        }
        let mut search = Self {
            reference,
            optimum,
            probe_steps,
            derivatives: Derivatives::default(),
        };
        search.derivatives = search.probe_derivatives(fitter, &search.optimum)?;
        Ok(search)
    }

    fn probe_derivatives(
        &self,
        fitter: &mut Fitter,
        state: &[f64],
    ) -> Result<Derivatives, Stopped> {
        let gradient = fitter.compute_gradient(state)?;
        let mut squared_changes = vec![f64::MIN_POSITIVE; gradient.len()];
        for step in &self.probe_steps {
            let mut shifted = state.to_vec();
            for (&coordinate, component) in fitter.space.continuous.iter().zip(step) {
                shifted[coordinate] += component;
            }
            for (index, derivative) in fitter.compute_gradient(&shifted)?.iter().enumerate() {
                squared_changes[index] += (derivative - gradient[index]).powi(2);
            }
        }
        Ok(Derivatives {
            gradient,
            squared_changes,
        })
    }

    /// The continuous coordinates whose derivatives depend on the element at `coordinate`. They are
    /// ranked alternately by the change in curvature and by the change in derivative.
    fn rank_candidates(
        &self,
        fitter: &mut Fitter,
        coordinate: usize,
        alternatives: &[f64],
    ) -> Result<Vec<usize>, Stopped> {
        let dimension = fitter.scale.len();
        let mut curvature_scores = vec![0.0f64; dimension];
        let mut shift_scores = vec![0.0f64; dimension];
        let mut state = self.optimum.clone();
        for &value in alternatives {
            state[coordinate] = value;
            let derivatives = self.probe_derivatives(fitter, &state)?;
            for index in 0..dimension {
                let ratio =
                    derivatives.squared_changes[index] / self.derivatives.squared_changes[index];
                let shift = derivatives.gradient[index] - self.derivatives.gradient[index];
                curvature_scores[index] = curvature_scores[index].max(ratio.ln().abs());
                shift_scores[index] = shift_scores[index].max(shift.abs() * fitter.scale[index]);
            }
        }
        let [by_curvature, by_shift] = [curvature_scores, shift_scores].map(|scores| {
            /// Smaller scores are rounding errors.
            const MIN_SCORE: f64 = 1e-4;
            let mut order: Vec<usize> = (0..dimension).filter(|&i| scores[i] > MIN_SCORE).collect();
            order.sort_indirect_by(|&a, &b| scores[b].total_cmp(&scores[a]));
            order
        });
        let mut is_listed = vec![false; dimension];
        let interleaved = (0..by_curvature.len().max(by_shift.len()))
            .flat_map(|rank| [by_curvature.get(rank), by_shift.get(rank)])
            .flatten()
            .copied();
        Ok(interleaved
            .filter(|&index| !std::mem::replace(&mut is_listed[index], true))
            .collect())
    }

    /// The move between the reference values at `coordinates` and each of `alternatives`, or `None`
    /// if `subset` has no mode at the reference values. Alternatives of zero density are omitted.
    pub(super) fn fit_move(
        &self,
        fitter: &mut Fitter,
        coordinates: &[usize],
        alternatives: &[Vec<f64>],
        subset: &[usize],
    ) -> Result<Option<LocalMove>, Stopped> {
        let covariance = if subset.len() > super::fit::MAX_DENSE_DIMENSION {
            Covariance::Diagonal
        } else {
            Covariance::Dense
        };
        let fit = fitter.fit_at_state(self.reference, subset, covariance)?;
        let Some(fit) = fit.filter(|fit| fit.is_at_mode) else {
            return Ok(None);
        };
        let mut state = self.reference.to_vec();
        let values = coordinates.iter().map(|&index| state[index]).collect();
        let mut variants = vec![Variant { values, fit }];
        for values in alternatives {
            for (&coordinate, &value) in coordinates.iter().zip(values) {
                state[coordinate] = value;
            }
            if let Some(fit) = fitter.fit_from_parent(&state, subset, &variants[0].fit.gaussian)? {
                let values = values.clone();
                variants.push(Variant { values, fit });
            }
        }
        Ok(Some(LocalMove {
            coordinates: coordinates.to_vec(),
            subset: subset.to_vec(),
            variants,
            attempt_probability: 1.0,
        }))
    }

    /// The other values of `element` that have positive density at the reference or the optimum.
    fn list_feasible_values(
        &self,
        fitter: &mut Fitter,
        element: &DiscreteElement,
    ) -> Result<Vec<f64>, Stopped> {
        let current = self.reference[element.coordinate];
        let mut values = Vec::new();
        for value in element.list_alternatives(current, MAX_VALUE_COUNT, DISTANCE_COUNT) {
            for base in [&self.optimum, self.reference] {
                let mut state = base.to_vec();
                state[element.coordinate] = value;
                if fitter.evaluate(&state)?.is_finite() {
                    values.push(value);
                    break;
                }
            }
        }
        Ok(values)
    }

    pub(super) fn test_element(
        &self,
        fitter: &mut Fitter,
        element: &DiscreteElement,
    ) -> Result<Coupling, Stopped> {
        let values = self.list_feasible_values(fitter, element)?;
        let candidates = self.rank_candidates(fitter, element.coordinate, &values)?;
        if candidates.is_empty() {
            return Ok(Coupling::Independent);
        }
        let alternatives: Vec<Vec<f64>> = values.into_iter().map(|value| vec![value]).collect();
        let mut fit_subset =
            |subset: &[usize]| self.fit_move(fitter, &[element.coordinate], &alternatives, subset);

        let mut widest_move = None;
        let mut is_saturated = false;
        for count in CANDIDATE_COUNTS.map(|count| count.min(candidates.len())) {
            let Some(local_move) = fit_subset(&candidates[..count])? else {
                break;
            };
            let coupled_count = select_coupled(&local_move).len();
            is_saturated = count < candidates.len()
                && coupled_count as f64 >= SATURATED_FRACTION * count as f64;
            widest_move = Some(local_move);
            if !is_saturated {
                break;
            }
        }
        // A scale and the coordinates that it governs may have no joint mode, as in a funnel.
        for count in (1..CANDIDATE_COUNTS[0].min(candidates.len())).rev() {
            if widest_move.is_none() {
                widest_move = fit_subset(&candidates[..count])?;
            }
        }
        let Some(mut local_move) = widest_move else {
            return Ok(Coupling::Unknown);
        };
        let coupled = select_coupled(&local_move);
        if coupled.is_empty() {
            return Ok(Coupling::Independent);
        }
        if coupled.len() < local_move.subset.len()
            && let Some(pruned) = fit_subset(&coupled)?
            && pruned.variants.len() == local_move.variants.len()
        {
            local_move = pruned;
        }
        let has_modes = local_move.variants.iter().all(|v| v.fit.is_at_mode);
        Ok(Coupling::Coupled {
            local_move,
            is_conclusive: has_modes && !is_saturated,
        })
    }
}

/// The members of the subset of `local_move` whose distribution differs between its variants.
fn select_coupled(local_move: &LocalMove) -> Vec<usize> {
    let base = &local_move.variants[0].fit.gaussian;
    let base_deviations = base.standard_deviations();
    let mut is_coupled = vec![false; base.dimension()];
    for variant in &local_move.variants[1..] {
        let gaussian = &variant.fit.gaussian;
        for (row, deviation) in gaussian.standard_deviations().into_iter().enumerate() {
            let log_ratio = (gaussian.scale[row] / base.scale[row]).ln();
            let shift = gaussian.mean[row] - base.mean[row];
            is_coupled[row] |= log_ratio.abs() > MIN_SCALE_RATIO.ln()
                || shift.abs() > MIN_SHIFT * deviation.min(base_deviations[row]);
        }
    }
    let members = local_move.subset.iter().zip(is_coupled);
    members
        .filter_map(|(&index, is_coupled)| is_coupled.then_some(index))
        .collect()
}
