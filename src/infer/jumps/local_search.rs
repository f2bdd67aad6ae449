//! Tests the discrete elements that mix slowly or never move, and builds their local moves. The
//! constants are heuristics.

use super::coupling::{Coupling, CouplingSearch};
use super::fit::Fitter;
use super::local_move::LocalMove;
use super::mixing::ElementMixing;
use super::space::{ElementValue, NEGLIGIBLE_LOG_ODDS};
use crate::math::sort::SortIndirect;
use crate::math::vector::dot;
use crate::runtime::Stopped;

/// A block's first test covers this many slow elements, or two for each continuous coordinate if
/// that is more. Beyond that, the elements cannot each have coordinates of their own.
const MIN_SAMPLE_SIZE: usize = 32;
const SAMPLE_SIZE_PER_COORDINATE: usize = 2;
/// The search may cost about a second, and in any case this many evaluations.
const MAX_COST: f64 = 1e9;
const MIN_EVALUATION_LIMIT: f64 = 100_000.0;
/// A coupled element needs a move if another value has greater log odds than this.
const MIN_RELEVANT_LOG_ODDS: f64 = -12.0;
/// Any other move has this attempt probability, since its odds change with the rest of the state.
const IRRELEVANT_ATTEMPT_PROBABILITY: f64 = 0.1;
/// A value with greater log odds than this shows that the reference state is not typical.
const DOMINANT_LOG_ODDS: f64 = 7.0;
/// The mean number of moves that a sweep attempts is at most this.
const MAX_ATTEMPTS_PER_SWEEP: f64 = 128.0;
/// Two binary elements get a joint move if its log odds exceed the sum of theirs by this much. Each
/// element takes at most this many partners.
const MIN_INTERACTION: f64 = 3.0;
const MAX_PARTNER_COUNT: usize = 3;

#[derive(Default)]
pub(super) struct LocalSearch {
    pub moves: Vec<LocalMove>,
    /// Values that have far more mass than those of the reference state.
    pub dominant_values: Vec<ElementValue>,
    /// Values whose mass could not be estimated.
    pub unresolved_values: Vec<ElementValue>,
    /// The indices of slow elements that could not be tested.
    pub untested_elements: Vec<usize>,
}

impl LocalSearch {
    /// Tests elements at the state `reference`. If `tests_all` is false, a block gets moves only if
    /// a sample of its slow elements shows a need.
    pub(super) fn run(
        fitter: &mut Fitter,
        reference: &[f64],
        mixing: &[ElementMixing],
        tests_all: bool,
    ) -> Result<Self, Stopped> {
        let mut result = Self::default();
        if !tests_all && !mixing.iter().any(|element| element.is_slow) {
            return Ok(result);
        }
        let space = fitter.space.clone();
        let evaluation_limit =
            fitter.evaluation_count + MIN_EVALUATION_LIMIT.max(MAX_COST / fitter.evaluation_cost());
        let search = CouplingSearch::new(fitter, reference)?;
        let sample_size = MIN_SAMPLE_SIZE.max(SAMPLE_SIZE_PER_COORDINATE * space.continuous.len());
        let indices: Vec<usize> = (0..space.elements.len()).collect();
        let block_index = |index: usize| space.elements[index].block_index;
        let mut blocks: Vec<&[usize]> = indices
            .chunk_by(|&a, &b| block_index(a) == block_index(b))
            .collect();
        blocks.sort_indirect_by(|a, b| a.len().cmp(&b.len()));
        for block in blocks {
            let mut sample = block.to_vec();
            sample.retain(|&index| tests_all || mixing[index].is_slow);
            let stride = sample.len().div_ceil(sample_size).max(1);
            let sample: Vec<usize> = sample.into_iter().step_by(stride).collect();
            let mut moves = result.test_elements(fitter, &search, &sample, evaluation_limit)?;
            if moves.iter().any(is_relevant) {
                let mut rest = block.to_vec();
                rest.retain(|index| sample.binary_search(index).is_err());
                moves.extend(result.test_elements(fitter, &search, &rest, evaluation_limit)?);
                result.moves.extend(moves);
            } else if block.len() <= sample_size {
                // These are kept for now, since two of them may be relevant jointly.
                result.moves.extend(moves);
            }
        }
        result
            .untested_elements
            .retain(|&index| mixing[index].is_slow);
        let pair_moves = find_pair_moves(fitter, &search, &result.moves, evaluation_limit)?;
        result.moves.extend(pair_moves);
        if !tests_all && !result.moves.iter().any(is_relevant) {
            result.moves.clear();
        }
        set_attempt_probabilities(&mut result.moves);
        Ok(result)
    }

    /// Returns the move of each coupled element of `indices`, and records what the tests show.
    fn test_elements(
        &mut self,
        fitter: &mut Fitter,
        search: &CouplingSearch,
        indices: &[usize],
        evaluation_limit: f64,
    ) -> Result<Vec<LocalMove>, Stopped> {
        let space = fitter.space.clone();
        let mut moves = Vec::new();
        for &element_index in indices {
            let coupling = if fitter.evaluation_count > evaluation_limit {
                Coupling::Unknown
            } else {
                search.test_element(fitter, &space.elements[element_index])?
            };
            match coupling {
                Coupling::Independent => {}
                Coupling::Unknown => self.untested_elements.push(element_index),
                Coupling::Coupled {
                    mut local_move,
                    is_conclusive,
                } => {
                    if !is_conclusive
                        && let Some(full_move) =
                            self.resolve_values(fitter, search, element_index, &local_move)?
                    {
                        local_move = full_move;
                    }
                    self.record_odds(element_index, &local_move);
                    moves.push(local_move);
                }
            }
        }
        Ok(moves)
    }

    fn record_odds(&mut self, element_index: usize, local_move: &LocalMove) {
        let best_index = (1..local_move.variants.len())
            .max_by(|&a, &b| local_move.log_odds(a).total_cmp(&local_move.log_odds(b)));
        if let Some(index) = best_index
            && local_move.log_odds(index) > DOMINANT_LOG_ODDS
        {
            self.dominant_values.push(ElementValue {
                element_index,
                value: local_move.variants[index].values[0] as i64,
            });
        }
    }

    /// Refits the values of an inconclusive move with every continuous coordinate free, and records
    /// those whose mass is not then negligible. Returns the refitted move if it is relevant.
    fn resolve_values(
        &mut self,
        fitter: &mut Fitter,
        search: &CouplingSearch,
        element_index: usize,
        local_move: &LocalMove,
    ) -> Result<Option<LocalMove>, Stopped> {
        let subset: Vec<usize> = (0..fitter.scale.len()).collect();
        let alternatives: Vec<Vec<f64>> = local_move.variants[1..]
            .iter()
            .map(|variant| variant.values.clone())
            .collect();
        let full_move = search.fit_move(fitter, &local_move.coordinates, &alternatives, &subset)?;
        let estimate = full_move.as_ref().unwrap_or(local_move);
        for (index, variant) in estimate.variants.iter().enumerate().skip(1) {
            if full_move.is_none() || estimate.log_odds(index) > NEGLIGIBLE_LOG_ODDS {
                self.unresolved_values.push(ElementValue {
                    element_index,
                    value: variant.values[0] as i64,
                });
            }
        }
        Ok(full_move.filter(is_relevant))
    }
}

fn is_relevant(local_move: &LocalMove) -> bool {
    local_move.max_log_odds() > MIN_RELEVANT_LOG_ODDS
}

fn set_attempt_probabilities(moves: &mut [LocalMove]) {
    let mut total = 0.0;
    for local_move in &mut *moves {
        if !is_relevant(local_move) {
            local_move.attempt_probability = IRRELEVANT_ATTEMPT_PROBABILITY;
        }
        total += local_move.attempt_probability;
    }
    for local_move in moves {
        local_move.attempt_probability *= (MAX_ATTEMPTS_PER_SWEEP / total).min(1.0);
    }
}

/// Finds pairs of binary elements that should change together, such as the indicators of two
/// correlated predictors, of which either explains the data.
fn find_pair_moves(
    fitter: &mut Fitter,
    search: &CouplingSearch,
    moves: &[LocalMove],
    evaluation_limit: f64,
) -> Result<Vec<LocalMove>, Stopped> {
    let space = fitter.space.clone();
    let binary_moves: Vec<&LocalMove> = moves.iter().filter(|m| m.variants.len() == 2).collect();
    // The elements with the lowest odds are the least able to change alone.
    let mut order: Vec<usize> = (0..binary_moves.len()).collect();
    let log_odds = |index: usize| binary_moves[index].log_odds(1);
    order.sort_indirect_by(|&a, &b| log_odds(a).total_cmp(&log_odds(b)));
    let mut pair_moves = Vec::new();
    for (rank, &first_index) in order.iter().enumerate() {
        if fitter.evaluation_count > evaluation_limit || log_odds(first_index) > -MIN_INTERACTION {
            break;
        }
        let first = binary_moves[first_index];
        let mut flipped = search.reference.to_vec();
        first.set_variant(&space, 1, &mut flipped);
        let flipped_log_density = fitter.evaluate(&flipped)?;
        let mut partners = Vec::new();
        for second in order[rank + 1..].iter().map(|&index| binary_moves[index]) {
            // The log odds of the second element once the first has changed, by one Newton step.
            let mut gain = 0.0;
            for (variant, sign) in [(0, -1.0), (1, 1.0)] {
                let mut state = flipped.clone();
                second.set_variant(&space, variant, &mut state);
                let step = second.compute_newton_step(variant, &fitter.compute_gradient(&state)?);
                let log_determinant = second.variants[variant].fit.gaussian.log_determinant();
                let log_density = fitter.evaluate(&state)? - flipped_log_density;
                gain += sign * (log_density + 0.5 * dot(&step, &step) + log_determinant);
            }
            if gain > second.log_odds(1) + MIN_INTERACTION {
                partners.push((gain, second));
            }
        }
        partners.sort_indirect_by(|a, b| b.0.total_cmp(&a.0));
        for (_, second) in partners.into_iter().take(MAX_PARTNER_COUNT) {
            let mut subset = first.subset.clone();
            subset.extend(second.subset.iter().filter(|i| !first.subset.contains(i)));
            let coordinates = [first, second].map(|member| member.coordinates[0]);
            let values = [first, second].map(|member| member.variants[1].values[0]);
            let pair_move = search.fit_move(fitter, &coordinates, &[values.to_vec()], &subset)?;
            pair_moves.extend(pair_move.filter(is_relevant));
        }
    }
    Ok(pair_moves)
}
