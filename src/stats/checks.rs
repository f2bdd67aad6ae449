//! Derives warnings from the diagnostics of a trace.

use std::collections::HashSet;

use super::analysis::MIN_CHAIN_LENGTH;
use super::digits::{Precision, format_fixed, format_significant};
use super::divergence::check_divergences;
use super::interval::quantile_of_sorted;
use super::moments::{mean, min_max};
use super::ranks::SortedValues;
use crate::math::sort::SortIndirect;
use crate::trace::statistic_names::{ENERGY, REACHED_MAX_TREE_DEPTH};
use crate::trace::{Group, Row, Table, Trace, Undefined, Warning, WarningKind, format_list};

/// The maximum acceptable R-hat (Vehtari et al. 2021).
pub(crate) const R_HAT_LIMIT: f64 = 1.01;
/// The minimum acceptable bulk and tail ESS per chain (Vehtari et al. 2021).
const MIN_ESS_PER_CHAIN: f64 = 100.0;
/// The minimum acceptable E-BFMI (Betancourt 2016).
pub(crate) const BFMI_LIMIT: f64 = 0.3;
/// The fraction of trajectories that may reach `max_depth` without a warning. A heuristic:
/// occasional truncation costs efficiency but causes no bias.
const MAX_TRUNCATED_FRACTION: f64 = 0.05;
/// Mean acceptance rates outside these limits add a hint about the step size to a low-ESS warning.
/// They are heuristics, well to each side of the optimal random-walk rates of 0.23 to 0.44.
const LOW_ACCEPTANCE_RATE: f64 = 0.1;
const HIGH_ACCEPTANCE_RATE: f64 = 0.9;
/// The number of columns, by descending R-hat, that are searched for separated chains. A heuristic
/// that bounds the cost of sorting.
const MAX_SEPARATION_CHECKS: usize = 8;

/// Returns the sampler warnings of `trace`, followed by those that its summary `rows` and its
/// statistics imply.
pub(crate) fn collect_warnings(trace: &Trace, rows: &[Row]) -> Vec<Warning> {
    let checker = Checker {
        trace,
        table: trace.table(),
        rows,
    };
    let mut detected = vec![checker.check_partial(), checker.check_finite()];
    // Simulations are exact given their inputs, and inherit the warnings of their fit.
    if trace.main_group == Group::Posterior {
        detected.extend([
            checker.check_stuck_chains(),
            check_divergences(trace),
            checker.check_r_hat(),
            checker.check_ess(),
            checker.check_tree_depth(),
            checker.check_bfmi(),
        ]);
    }
    let existing = &trace.sampler_warnings;
    let added = detected
        .into_iter()
        .flatten()
        .filter(|new| !existing.iter().any(|old| subsumes(old, new)));
    existing.iter().cloned().chain(added).collect()
}

/// Whether `old` makes `new` redundant.
fn subsumes(old: &Warning, new: &Warning) -> bool {
    let old_variables = HashSet::<&String>::from_iter(old.variables());
    let covers_variables = new
        .variables()
        .iter()
        .all(|name| old_variables.contains(name));
    old.kind() == new.kind() && (covers_variables || new.kind() == WarningKind::Divergences)
}

struct Checker<'a> {
    trace: &'a Trace,
    table: &'a Table,
    rows: &'a [Row],
}

/// The central 90% interval and the median of one chain's draws.
struct ChainRange {
    chain_number: usize,
    lower: f64,
    median: f64,
    upper: f64,
}

/// A set of chains whose central intervals overlap.
#[derive(Default)]
struct Region {
    chain_numbers: Vec<usize>,
    medians: Vec<f64>,
}

impl Checker<'_> {
    /// Returns the columns that have a `severity`, in descending order of it, or `None` if no
    /// column does.
    fn rank_columns(&self, severity: impl Fn(usize, &Row) -> Option<f64>) -> Option<Vec<usize>> {
        let mut scored: Vec<(f64, usize)> = self
            .rows
            .iter()
            .enumerate()
            .filter_map(|(column, row)| Some((severity(column, row)?, column)))
            .collect();
        scored.sort_indirect_by(|a, b| b.0.total_cmp(&a.0));
        (!scored.is_empty()).then(|| scored.into_iter().map(|(_, column)| column).collect())
    }

    /// Lists the first few of `columns` by name, each followed by its `suffix`.
    fn format_columns(&self, columns: &[usize], suffix: impl Fn(&Row) -> String) -> String {
        let rows = columns.iter().map(|&column| &self.rows[column]);
        format_list(rows.map(|row| format!("`{}`{}", row.name, suffix(row))), 3)
    }

    fn build_warning(&self, kind: WarningKind, columns: &[usize], message: String) -> Warning {
        let variables = columns
            .iter()
            .map(|&column| &self.table.column_variable(column).name);
        Warning::new(kind, message).about(variables)
    }

    fn check_partial(&self) -> Option<Warning> {
        self.trace.info().partial.then(|| {
            let draw_count = self.table.shape().1;
            let message = format!("The run stopped early, with {draw_count} draws in each chain.");
            Warning::new(WarningKind::Partial, message)
        })
    }

    fn check_finite(&self) -> Option<Warning> {
        let columns = self
            .rank_columns(|_, row| (row.undefined == Some(Undefined::NotFinite)).then_some(0.0))?;
        let message = format!(
            "Some draws of {} are NaN or infinite. Look for an overflow, a division by zero, or \
             the logarithm or square root of a negative number.",
            self.format_columns(&columns, |_| String::new())
        );
        Some(self.build_warning(WarningKind::NotFinite, &columns, message))
    }

    fn check_stuck_chains(&self) -> Option<Warning> {
        let (chain_count, draw_count) = self.table.shape();
        let columns = self.rank_columns(|column, _| {
            let variable = self.table.column_variable(column);
            let is_stuck = draw_count >= MIN_CHAIN_LENGTH
                && variable.is_sampled()
                && !variable.discrete
                && (0..chain_count)
                    .any(|chain_index| self.is_constant_in_chain(column, chain_index))
                && !self.is_fixed_by_support(column);
            is_stuck.then_some(0.0)
        })?;
        let stuck_chains: Vec<String> = (0..chain_count)
            .filter(|&chain_index| self.is_constant_in_chain(columns[0], chain_index))
            .map(|chain_index| self.table.chain_numbers()[chain_index].to_string())
            .collect();
        let chain_list = match stuck_chains.len() {
            count if count == chain_count => "any chain".into(),
            1 => format!("chain {}", stuck_chains[0]),
            _ => format!("chains {}", format_list(stuck_chains.into_iter(), 8)),
        };
        let message = format!(
            "{} never moved in {chain_list}, so these draws do not represent the posterior. Try a \
             smaller proposal scale or step size, a longer warm-up, or another initial point.",
            self.format_columns(&columns, |_| String::new())
        );
        Some(self.build_warning(WarningKind::Stuck, &columns, message))
    }

    fn is_constant_in_chain(&self, column: usize, chain_index: usize) -> bool {
        let mut draws = self.table.rows(chain_index)[column..]
            .iter()
            .step_by(self.table.column_count());
        draws
            .next()
            .is_some_and(|first| draws.all(|draw| draw == first))
    }

    /// Whether `column` is a structural zero or one of a Cholesky factor, or a one-element simplex.
    fn is_fixed_by_support(&self, column: usize) -> bool {
        let row = &self.rows[column];
        let siblings = &self.rows[self.table.columns_of(self.table.variable_index_of(column))];
        let is_constant = |row: &Row| row.undefined == Some(Undefined::Constant);
        let is_zero_or_one = is_constant(row) && (row.mean == 0.0 || row.mean == 1.0);
        match (
            self.table.column_variable(column).shape.dims(),
            siblings.len(),
        ) {
            ([], _) => false,
            (_, 1) => is_zero_or_one,
            (dims, _) => is_zero_or_one && dims.len() >= 2 && !siblings.iter().all(is_constant),
        }
    }

    fn check_r_hat(&self) -> Option<Warning> {
        let columns = self.rank_columns(|_, row| (row.r_hat > R_HAT_LIMIT).then_some(row.r_hat))?;
        let separation = columns
            .iter()
            .take(MAX_SEPARATION_CHECKS)
            .find_map(|&column| self.describe_regions(column));
        let advice = match separation {
            Some(regions) => format!(
                "The chains are in separate regions: {regions}. Either the posterior has several \
                 modes, whose weights these draws do not estimate, or the chains mix too slowly. \
                 For modes, exclude the unwanted ones with priors or `.ordered()`, or use \
                 sequential Monte Carlo; otherwise run longer or increase the step size."
            ),
            None => String::from(
                "The estimates are unreliable. Increase `warmup` and `draws`; if that does not \
                 help, tighten the priors or reparameterise.",
            ),
        };
        let list =
            self.format_columns(&columns, |row| format!(" ({})", format_fixed(row.r_hat, 3)));
        let message =
            format!("The chains have not mixed: R-hat is above {R_HAT_LIMIT} for {list}. {advice}");
        Some(self.build_warning(WarningKind::Unmixed, &columns, message))
    }

    /// Describes which chains are in which region, if the central 90% intervals of the chains form
    /// more than one disjoint region in `column`.
    fn describe_regions(&self, column: usize) -> Option<String> {
        let draws = self.table.column(column);
        let regions = find_regions(&draws.chains(), self.table.chain_numbers())?;
        if regions.len() < 2 {
            return None;
        }
        let (min, max) = min_max(draws.as_slice());
        let precision = Precision::from_uncertainties(&[(max - min, 3)]);
        let descriptions = regions.into_iter().map(|mut region| {
            region.chain_numbers.sort_unstable();
            let noun = if region.chain_numbers.len() == 1 {
                "chain"
            } else {
                "chains"
            };
            let center = precision.format(mean(&region.medians));
            let numbers = format_list(region.chain_numbers.iter().map(usize::to_string), 4);
            format!("{center} ({noun} {numbers})")
        });
        let name = &self.rows[column].name;
        Some(format!("`{name}` is near {}", format_list(descriptions, 4)))
    }

    fn check_ess(&self) -> Option<Warning> {
        let (chain_count, draw_count) = self.table.shape();
        if draw_count < MIN_CHAIN_LENGTH && !self.rows.is_empty() {
            let message = format!(
                "Chains of {draw_count} draws are too short for diagnostics or reliable \
                 estimates. Take more draws."
            );
            return Some(Warning::new(WarningKind::LowEss, message));
        }
        let required_ess = MIN_ESS_PER_CHAIN * chain_count as f64;
        let min_ess = |row: &Row| row.ess_bulk.min(row.ess_tail);
        let columns =
            self.rank_columns(|_, row| (min_ess(row) < required_ess).then(|| -min_ess(row)))?;
        let list = self.format_columns(&columns, |row| {
            format!(" ({})", format_fixed(min_ess(row).floor(), 0))
        });
        let hint = self.suggest_step_size();
        let message = format!(
            "The effective sample size is under {required_ess} for {list}, too low for reliable \
             estimates or diagnostics. Take more draws.{hint}"
        );
        Some(self.build_warning(WarningKind::LowEss, &columns, message))
    }

    /// Returns a sentence about the step size if the acceptance rate is extreme, and otherwise an
    /// empty string.
    fn suggest_step_size(&self) -> String {
        let rate = self
            .trace
            .acceptance_rates()
            .map_or(f64::NAN, |rates| mean(&rates));
        // A high rate is normal for a Hamiltonian kernel, which records its energy.
        let is_hamiltonian = self.trace.statistic(ENERGY).is_ok();
        if rate < LOW_ACCEPTANCE_RATE {
            let percent = format_significant(100.0 * rate, 2);
            format!(" Only {percent}% of proposals were accepted, so smaller steps should help.")
        } else if rate > HIGH_ACCEPTANCE_RATE && rate < 1.0 && !is_hamiltonian {
            let percent = format_fixed(100.0 * rate, 1);
            format!(" {percent}% of proposals were accepted, so larger steps should help.")
        } else {
            String::new()
        }
    }

    fn check_tree_depth(&self) -> Option<Warning> {
        let count = self
            .trace
            .flagged_draw_indices(REACHED_MAX_TREE_DEPTH)
            .len();
        let (chain_count, draw_count) = self.table.shape();
        let total = chain_count * draw_count;
        (count as f64 > MAX_TRUNCATED_FRACTION * total as f64).then(|| {
            let message = format!(
                "{count} of {total} trajectories were truncated at the maximum tree depth, so the \
                 chains explore slowly. Look for weakly identified parameters, tighten the \
                 priors, or increase `max_depth`."
            );
            Warning::new(WarningKind::TreeDepth, message)
        })
    }

    fn check_bfmi(&self) -> Option<Warning> {
        let bfmi_by_chain = self.trace.bfmi().ok()?;
        let low_chains: Vec<String> = bfmi_by_chain
            .into_iter()
            .zip(self.table.chain_numbers())
            .filter(|&(bfmi, _)| bfmi < BFMI_LIMIT)
            .map(|(bfmi, number)| format!("chain {number} ({})", format_significant(bfmi, 2)))
            .collect();
        if low_chains.is_empty() {
            return None;
        }
        let message = format!(
            "E-BFMI is under {BFMI_LIMIT} in {}: the energy changes too slowly for the tails to \
             be explored. Non-centre any hierarchy, or give heavy-tailed priors lighter tails.",
            format_list(low_chains.into_iter(), 4)
        );
        Some(Warning::new(WarningKind::LowBfmi, message))
    }
}

/// Groups `chains` into ascending regions, merging those whose central 90% intervals overlap.
/// Returns `None` if the lowest interval has no finite lower end.
fn find_regions(chains: &[&[f64]], chain_numbers: &[usize]) -> Option<Vec<Region>> {
    let mut sorted = SortedValues::default();
    let mut ranges = Vec::new();
    for (chain, &chain_number) in chains.iter().zip(chain_numbers) {
        sorted.sort(chain);
        ranges.push(ChainRange {
            chain_number,
            lower: quantile_of_sorted(&sorted.values, 0.05),
            median: quantile_of_sorted(&sorted.values, 0.5),
            upper: quantile_of_sorted(&sorted.values, 0.95),
        });
    }
    ranges.sort_indirect_by(|a, b| a.lower.total_cmp(&b.lower));
    let mut regions: Vec<Region> = Vec::new();
    let mut max_upper = f64::NEG_INFINITY;
    for range in ranges {
        if range.lower > max_upper {
            regions.push(Region::default());
        }
        let region = regions.last_mut()?;
        region.medians.push(range.median);
        region.chain_numbers.push(range.chain_number);
        max_upper = max_upper.max(range.upper);
    }
    Some(regions)
}
