//! The NUTS trajectory: doubling, the U-turn criterion and multinomial selection.
//!
//! Selection is uniform progressive sampling within a subtree, and biased progressive sampling
//! between doublings (Betancourt 2017, appendix A.3). Subtrees are built iteratively: leaf `n`
//! completes one subtree for each trailing 1 in the binary form of `n`.

use fearless_simd::Simd;
use rand::{Rng as _, RngExt};

use super::integrator::{Integrator, Step};
use super::state::{StatePool, StateSet};
use super::step_refinement::{RefinementError, is_within_tolerance, refine_step};
use crate::infer::density::BlockDensity;
use crate::math::Rng;
use crate::math::simd::{SimdFloat, SimdVector};

/// A tree keeps two states alive for each level, and all of them must fit in a [`StateSet`].
pub(super) const MAX_TREE_DEPTH: u32 = 25;
/// The energy error at which a trajectory has diverged (Hoffman and Gelman 2014).
const DIVERGENCE_THRESHOLD: f64 = 1000.0;
/// Keeps the sum of the weights finite. The energy falls this much only far from stationarity.
const MAX_LOG_WEIGHT: f64 = 500.0;

/// Why a trajectory stopped growing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Termination {
    UTurn,
    Divergence,
    /// A refined step failed its reversibility check.
    Irreversible,
    MaxDepth,
}

impl From<RefinementError> for Termination {
    fn from(error: RefinementError) -> Self {
        match error {
            RefinementError::Divergence => Self::Divergence,
            RefinementError::Irreversible => Self::Irreversible,
        }
    }
}

/// The result of one NUTS trajectory.
pub(super) struct TreeTransition {
    /// The index of the chain's next state.
    pub selected: usize,
    /// The mean acceptance probability of the leaves, before any refinement.
    pub acceptance_rate: f64,
    pub depth: u32,
    pub termination: Termination,
}

/// The end states of a contiguous part of a trajectory, in the order of integration.
#[derive(Clone, Copy)]
struct Subtree {
    first: usize,
    last: usize,
}

/// A complete subtree whose sibling is still being built.
struct PendingSubtree {
    subtree: Subtree,
    /// The states that it, the earlier pending subtrees and the old trajectory refer to.
    live_states: StateSet,
}

/// The subtree that one doubling adds.
struct Extension {
    subtree: Subtree,
    /// A draw from its states, in proportion to their weights.
    candidate: usize,
    weight: f64,
}

/// Builds NUTS trajectories.
pub(super) struct TreeBuilder {
    max_depth: u32,
    /// 0 disables step refinement.
    pub max_halvings: u32,
    pending_subtrees: Vec<PendingSubtree>,
    // The remaining fields describe the trajectory that is being built.
    initial_energy: f64,
    acceptance_sum: f64,
    leaf_count: u32,
}

impl TreeBuilder {
    pub(super) fn new(max_depth: u32, max_halvings: u32) -> Self {
        Self {
            max_depth,
            max_halvings,
            pending_subtrees: Vec::new(),
            initial_energy: f64::NAN,
            acceptance_sum: 0.0,
            leaf_count: 0,
        }
    }

    /// Doubles a trajectory from state `initial` until it terminates, and selects one of its
    /// states.
    #[inline(always)]
    pub(super) fn sample_trajectory<S: Simd>(
        &mut self,
        zero: SimdVector<S>,
        integrator: &mut Integrator,
        density: &mut BlockDensity,
        rng: &mut Rng,
        initial: usize,
        step_size: f64,
    ) -> TreeTransition {
        self.initial_energy = integrator.states[initial].energy;
        self.acceptance_sum = 0.0;
        self.leaf_count = 0;
        let step = Step::new(step_size);
        let direction_bits = rng.next_u64();
        // The backward end and the forward end.
        let mut ends = [initial; 2];
        let mut selected = initial;
        let mut weight = 1.0;
        let mut depth = 0;
        let termination = loop {
            if depth == self.max_depth {
                break Termination::MaxDepth;
            }
            let side = ((direction_bits >> depth) & 1) as usize;
            let sign = [-1.0, 1.0][side];
            let old_tree = Subtree {
                first: ends[1 - side],
                last: ends[side],
            };
            let doubling = Doubling {
                origin: old_tree.last,
                depth,
                sign,
                step: step.with_sign(sign),
                live_states: StateSet::RESERVED
                    .with(ends[0])
                    .with(ends[1])
                    .with(selected),
            };
            let extension = match self.build_subtree(zero, integrator, density, rng, doubling) {
                Ok(extension) => extension,
                Err(termination) => break termination,
            };
            // Biased progressive sampling favors the new subtree, which is further from `initial`.
            if rng.random::<f64>() * weight < extension.weight {
                selected = extension.candidate;
            }
            ends[side] = extension.subtree.last;
            weight += extension.weight;
            depth += 1;
            if is_merge_turning(zero, &integrator.states, old_tree, extension.subtree, sign) {
                break Termination::UTurn;
            }
        };
        TreeTransition {
            selected,
            acceptance_rate: self.acceptance_sum / f64::from(self.leaf_count),
            depth,
            termination,
        }
    }

    /// Builds the subtree of one doubling. It fails if any step does, or if any subtree within it
    /// makes a U-turn.
    #[inline(always)]
    fn build_subtree<S: Simd>(
        &mut self,
        zero: SimdVector<S>,
        integrator: &mut Integrator,
        density: &mut BlockDensity,
        rng: &mut Rng,
        doubling: Doubling,
    ) -> Result<Extension, Termination> {
        let mut subtree = Subtree {
            first: doubling.origin,
            last: doubling.origin,
        };
        let mut candidate = doubling.origin;
        let mut weight = 0.0;
        self.pending_subtrees.clear();
        for leaf_index in 0..1u32 << doubling.depth {
            let live_states = self.live_states(doubling).with(candidate);
            let leaf = integrator.states.find_free_state(live_states);
            let leaf_weight =
                self.build_leaf(zero, integrator, density, subtree.last, leaf, doubling.step)?;
            weight += leaf_weight;
            if leaf_index == 0 || rng.random::<f64>() * weight < leaf_weight {
                candidate = leaf;
            }
            subtree = Subtree {
                first: leaf,
                last: leaf,
            };
            for _ in 0..leaf_index.trailing_ones() {
                let Some(sibling) = self.pending_subtrees.pop() else {
                    break;
                };
                if is_merge_turning(
                    zero,
                    &integrator.states,
                    sibling.subtree,
                    subtree,
                    doubling.sign,
                ) {
                    return Err(Termination::UTurn);
                }
                subtree.first = sibling.subtree.first;
            }
            let live_states = self
                .live_states(doubling)
                .with(subtree.first)
                .with(subtree.last);
            self.pending_subtrees.push(PendingSubtree {
                subtree,
                live_states,
            });
        }
        Ok(Extension {
            subtree,
            candidate,
            weight,
        })
    }

    /// Steps from state `from` to state `leaf`, refines the step if necessary, and returns the
    /// leaf's multinomial weight.
    #[inline(always)]
    fn build_leaf<S: Simd>(
        &mut self,
        zero: SimdVector<S>,
        integrator: &mut Integrator,
        density: &mut BlockDensity,
        from: usize,
        leaf: usize,
        step: Step,
    ) -> Result<f64, Termination> {
        let energy = integrator.integrate_step(zero, density, from, leaf, step);
        let mut energy_error = energy - self.initial_energy;
        let mut weight = compute_weight(energy_error);
        // The step size adapts to unrefined steps, so that refinement stays rare.
        self.acceptance_sum += weight.min(1.0);
        self.leaf_count += 1;
        if !is_within_tolerance(energy - integrator.states[from].energy) && self.max_halvings > 0 {
            refine_step(
                zero,
                integrator,
                density,
                from,
                leaf,
                step.size,
                self.max_halvings,
            )?;
            energy_error = integrator.states[leaf].energy - self.initial_energy;
            weight = compute_weight(energy_error);
        }
        if (f64::MIN..DIVERGENCE_THRESHOLD).contains(&energy_error) {
            Ok(weight)
        } else {
            Err(Termination::Divergence)
        }
    }

    /// The states that the old trajectory and the pending subtrees refer to.
    #[inline(always)]
    fn live_states(&self, doubling: Doubling) -> StateSet {
        match self.pending_subtrees.last() {
            Some(pending) => pending.live_states,
            None => doubling.live_states,
        }
    }
}

/// The parameters of one doubling.
#[derive(Clone, Copy)]
struct Doubling {
    /// The end of the old trajectory from which it starts.
    origin: usize,
    /// It takes `2^depth` steps.
    depth: u32,
    /// The direction of time, 1 or -1. `step` includes it.
    sign: f64,
    step: Step,
    /// The states that the old trajectory refers to.
    live_states: StateSet,
}

/// The density of a state in phase space, relative to that of the initial state.
#[inline(always)]
fn compute_weight(energy_error: f64) -> f64 {
    if energy_error.is_finite() {
        (-energy_error).min(MAX_LOG_WEIGHT).exp()
    } else {
        0.0
    }
}

/// The U-turn criterion of Hoffman and Gelman (2014): whether the distance between two states
/// would shrink if either continued. `sign` is the direction of time from `first` to `last`.
#[inline(always)]
fn is_turning<S: Simd>(
    zero: SimdVector<S>,
    states: &StatePool,
    first: usize,
    last: usize,
    sign: f64,
) -> bool {
    let first = states.vectors(first);
    let last = states.vectors(last);
    let mut first_product = zero;
    let mut last_product = zero;
    for pack in 0..states.pack_count {
        let displacement = zero.load(&last.whitened[pack]) - zero.load(&first.whitened[pack]);
        first_product = displacement.mul_add(zero.load(&first.momentum[pack]), first_product);
        last_product = displacement.mul_add(zero.load(&last.momentum[pack]), last_product);
    }
    (first_product.reduce_sum() * sign < 0.0) | (last_product.reduce_sum() * sign < 0.0)
}

/// Whether the union of two adjacent subtrees of equal depth makes a U-turn. As in Stan, two more
/// checks, each of one subtree and the nearest state of the other, detect a turn between them.
#[inline(always)]
fn is_merge_turning<S: Simd>(
    zero: SimdVector<S>,
    states: &StatePool,
    earlier: Subtree,
    later: Subtree,
    sign: f64,
) -> bool {
    let pairs = [
        (earlier.first, later.last),
        (earlier.first, later.first),
        (earlier.last, later.last),
    ];
    // For two leaves the three pairs are the same.
    let pair_count = if later.first == later.last {
        1
    } else {
        pairs.len()
    };
    for &(first, last) in &pairs[..pair_count] {
        if is_turning(zero, states, first, last, sign) {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    /// States on the orbit `(cos t, sin t)` of a standard normal, at the given `times`.
    fn build_circular_orbit(times: &[f64]) -> StatePool {
        let mut states = StatePool::new(1);
        for (index, time) in times.iter().enumerate() {
            let (sin, cos) = time.sin_cos();
            let vectors = states.vectors_mut(index);
            vectors.whitened[0][..2].copy_from_slice(&[cos, sin]);
            vectors.momentum[0][..2].copy_from_slice(&[-sin, cos]);
        }
        states
    }

    fn check_turning(states: &StatePool, first: usize, last: usize, sign: f64) -> bool {
        dispatch!(Level::new(), simd => {
            is_turning(SimdVector::from_scalar(simd, 0.0), states, first, last, sign)
        })
    }

    #[test]
    fn circular_orbit_turns_after_half_a_period() {
        let states = build_circular_orbit(&[0.0, 3.1, 3.2]);
        assert!(!check_turning(&states, 0, 1, 1.0));
        assert!(check_turning(&states, 0, 2, 1.0));
        assert!(!check_turning(&states, 1, 0, -1.0));
        assert!(check_turning(&states, 2, 0, -1.0));
    }

    #[test]
    fn merge_detects_a_turn_that_the_outer_states_miss() {
        // The outer states are more than a full period apart, so they appear not to have turned.
        for (times, expected) in [([0.0, 2.2, 4.4, 6.6], true), ([0.0, 1.0, 2.0, 3.0], false)] {
            let states = build_circular_orbit(&times);
            assert!(!check_turning(&states, 0, 3, 1.0));
            let earlier = Subtree { first: 0, last: 1 };
            let later = Subtree { first: 2, last: 3 };
            let actual = dispatch!(Level::new(), simd => {
                is_merge_turning(SimdVector::from_scalar(simd, 0.0), &states, earlier, later, 1.0)
            });
            assert_eq!(actual, expected);
        }
    }
}
