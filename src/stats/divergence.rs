//! Warns of divergences, and finds the variables that they are associated with.

use super::digits::format_significant;
use super::interval::quantile_of_sorted;
use super::ranks::{NormalScores, SortedValues};
use crate::math::sort::SortIndirect;
use crate::trace::{Table, Trace, Warning, WarningKind, format_list, statistic_names};

/// The maximum number of variables that the warning names.
const MAX_REPORTED_VARIABLES: usize = 3;
/// A variable is named only if its score is at least this fraction of the maximum. A heuristic that
/// omits variables that are merely correlated with the cause.
const MIN_RELATIVE_SCORE: f64 = 0.6;

/// The location of the divergent draws within one column.
struct ColumnShift {
    column: usize,
    /// The mean normal score of the divergent draws, which is negative if they rank low.
    score: f64,
    /// The median of the divergent draws.
    median: f64,
}

/// Returns a warning if any draw of `trace` diverged.
pub(crate) fn check_divergences(trace: &Trace) -> Option<Warning> {
    let table = trace.table();
    let divergent_indices = trace.flagged_draw_indices(statistic_names::DIVERGING);
    if divergent_indices.is_empty() {
        return None;
    }
    let count = divergent_indices.len();
    let total = table.shape().0 * table.shape().1;
    let shifts = compute_shifts(table, &divergent_indices);

    // The maximum of n standard normal scores is about sqrt(2 ln n); 1 is added as a margin.
    let noise_level = ((2.0 * (shifts.len() as f64).ln()).sqrt() + 1.0) / (count as f64).sqrt();
    let max_score = shifts.first().map_or(0.0, |shift| shift.score.abs());
    let min_score = noise_level
        .max(MIN_RELATIVE_SCORE * max_score)
        .min(max_score);
    let reported = select_reported_shifts(table, &shifts, min_score);
    let descriptions = reported.iter().map(|shift| {
        let side = if shift.score < 0.0 { "low" } else { "high" };
        let median = format_significant(shift.median, 3);
        format!(
            "`{}` is {side} (around {median})",
            table.column_name(shift.column)
        )
    });
    let list = format_list(descriptions, MAX_REPORTED_VARIABLES);
    let location = if reported.is_empty() {
        String::new()
    } else if max_score >= noise_level {
        format!(" They lie where {list}.")
    } else {
        format!(" No variable stands out, though they tend to occur where {list}.")
    };
    let message = format!(
        "{count} of {total} draws diverged, so part of the posterior may be missed and the \
         estimates biased.{location} Try a higher target acceptance rate, such as 0.95. If a \
         group's scale is the cause, non-centre the group (`z ~ Normal(0, 1); a := mu + tau * z`) \
         or keep the scale's prior away from zero."
    );
    let variables = reported
        .iter()
        .map(|shift| &table.column_variable(shift.column).name);
    Some(Warning::new(WarningKind::Divergences, message).about(variables))
}

/// Computes the shift of every continuous sampled column, in descending order of absolute score.
fn compute_shifts(table: &Table, divergent_indices: &[usize]) -> Vec<ColumnShift> {
    let columns = Vec::from_iter((0..table.column_count()).filter(|&column| {
        let variable = table.column_variable(column);
        variable.is_sampled() && !variable.discrete
    }));
    let normal_scores = NormalScores::new(table.shape().0 * table.shape().1);
    let statistics = table.map_columns(
        &columns,
        <(SortedValues, Vec<f64>)>::default,
        |(sorted, scores), draws| {
            sorted.sort(draws);
            normal_scores.assign(sorted, scores);
            let score_sum: f64 = divergent_indices.iter().map(|&index| scores[index]).sum();
            sorted.sort(&Vec::from_iter(
                divergent_indices.iter().map(|&index| draws[index]),
            ));
            let median = quantile_of_sorted(&sorted.values, 0.5);
            (score_sum / divergent_indices.len() as f64, median)
        },
    );
    let mut shifts: Vec<ColumnShift> = columns
        .into_iter()
        .zip(statistics)
        .map(|(column, (score, median))| ColumnShift {
            column,
            score,
            median,
        })
        .collect();
    shifts.sort_indirect_by(|a, b| b.score.abs().total_cmp(&a.score.abs()));
    shifts
}

/// Selects the leading `shifts` whose absolute score is at least `min_score`, one per variable.
fn select_reported_shifts<'a>(
    table: &Table,
    shifts: &'a [ColumnShift],
    min_score: f64,
) -> Vec<&'a ColumnShift> {
    let variable_index = |shift: &ColumnShift| table.variable_index_of(shift.column);
    let mut reported: Vec<&ColumnShift> = Vec::new();
    for shift in shifts
        .iter()
        .take_while(|shift| shift.score.abs() >= min_score)
    {
        if reported.len() < MAX_REPORTED_VARIABLES
            && reported
                .iter()
                .all(|&other| variable_index(other) != variable_index(shift))
        {
            reported.push(shift);
        }
    }
    reported
}
