//! Computes all summary statistics of one column of draws from a single sort.

use super::Interval;
use super::autocovariance::Autocovariance;
use super::interval::quantile_of_sorted;
use super::moments::{mean, min_max, power_of_two_scale, sum_of, variance};
use super::ranks::{NormalScores, SortedValues};
use crate::trace::{Row, Table, Undefined};

/// The minimum number of draws per chain for split diagnostics: each half needs 2 for a variance.
pub(super) const MIN_CHAIN_LENGTH: usize = 4;
/// The probabilities of the two quantiles that define the tail ESS (Vehtari et al. 2021).
const LOWER_TAIL_PROBABILITY: f64 = 0.05;
const UPPER_TAIL_PROBABILITY: f64 = 0.95;

/// The shape and the normal scores that all columns of a table share.
pub(crate) struct AnalysisPlan {
    chain_count: usize,
    draw_count: usize,
    scores: NormalScores,
}

impl AnalysisPlan {
    pub fn new((chain_count, draw_count): (usize, usize)) -> Self {
        Self {
            chain_count,
            draw_count,
            scores: NormalScores::new(2 * chain_count * (draw_count / 2)),
        }
    }
}

/// Analyzes one column at a time, and reuses its buffers between columns.
pub(crate) struct ColumnAnalyzer<'a> {
    plan: &'a AnalysisPlan,
    /// The draws divided by `scale`: both halves of each chain, followed by the middle draw of each
    /// chain if the length is odd.
    values: Vec<f64>,
    /// A power of two that keeps the moments of `values` from overflowing or underflowing.
    scale: f64,
    undefined: Option<Undefined>,
    sorted: SortedValues,
    folded: SortedValues,
    scores: Vec<f64>,
    autocovariance: Autocovariance,
}

impl<'a> ColumnAnalyzer<'a> {
    pub fn new(plan: &'a AnalysisPlan) -> Self {
        Self {
            plan,
            values: Vec::new(),
            scale: 1.0,
            undefined: None,
            sorted: SortedValues::default(),
            folded: SortedValues::default(),
            scores: Vec::new(),
            autocovariance: Autocovariance::default(),
        }
    }

    /// Loads a column of concatenated chains. Returns the reason that its diagnostics are
    /// undefined, if they are.
    pub fn load(&mut self, draws: &[f64]) -> Option<Undefined> {
        let draw_count = self.plan.draw_count;
        let half_length = self.plan.draw_count / 2;
        let (min, max) = min_max(draws);
        self.scale = power_of_two_scale((min, max));
        let chains = draws.chunks_exact(draw_count.max(1));
        let inverse_scale = 1.0 / self.scale;
        let halves = chains
            .clone()
            .flat_map(|chain| [&chain[..half_length], &chain[draw_count - half_length..]]);
        self.values.clear();
        for segment in
            halves.chain(chains.map(|chain| &chain[half_length..draw_count - half_length]))
        {
            self.values
                .extend(segment.iter().map(|value| value * inverse_scale));
        }
        self.undefined = if !sum_of(&self.values, |value| value).is_finite() {
            Some(Undefined::NotFinite)
        } else if draw_count < MIN_CHAIN_LENGTH || draws.is_empty() {
            Some(Undefined::TooFewDraws)
        } else {
            (min == max).then_some(Undefined::Constant)
        };
        self.undefined
    }

    /// The total number of draws in the split chains.
    fn split_draw_count(&self) -> usize {
        2 * self.plan.chain_count * (self.plan.draw_count / 2)
    }

    /// The effective sample size of `function` of the draws, or `None` if that is constant.
    fn ess_of(&mut self, function: impl Fn(f64) -> f64) -> Option<f64> {
        let halves = &self.values[..self.split_draw_count()];
        self.autocovariance
            .load(halves, self.plan.draw_count / 2, function)
            .ess()
    }

    pub fn ess_mean(&mut self) -> Option<f64> {
        self.ess_of(|value| value)
    }

    pub fn ess_quantile(&mut self, probability: f64) -> Option<f64> {
        self.sorted.sort(&self.values);
        self.indicator_ess(probability)
    }

    /// The ESS of the indicator that a draw is at most the `probability` quantile. `sorted` must be
    /// up to date.
    fn indicator_ess(&mut self, probability: f64) -> Option<f64> {
        let quantile = quantile_of_sorted(&self.sorted.values, probability);
        self.ess_of(|value| if value <= quantile { 1.0 } else { 0.0 })
    }

    /// Computes the summary row of the loaded column, with an empty name.
    pub fn compute_row(&mut self, interval: Interval) -> Row {
        let mean = mean(&self.values);
        let sd = variance(&self.values).sqrt();
        let scale = self.scale;
        let nan = f64::NAN;
        let mut row = Row {
            name: String::new(),
            mean: mean * scale,
            sd: sd * scale,
            median: nan,
            lower: nan,
            upper: nan,
            mcse_mean: nan,
            mcse_sd: nan,
            ess_bulk: nan,
            ess_tail: nan,
            ess_mean: nan,
            r_hat: nan,
            undefined: self.undefined,
        };
        if self.values.is_empty() || self.undefined == Some(Undefined::NotFinite) {
            return row;
        }
        self.sorted.sort(&self.values);
        let (lower, upper) = interval.compute_endpoints(&self.sorted.values);
        row.lower = lower * scale;
        row.upper = upper * scale;
        row.median = quantile_of_sorted(&self.sorted.values, 0.5) * scale;
        if self.undefined.is_none() {
            row.ess_mean = self.ess_mean().unwrap_or(nan);
            row.mcse_mean = row.sd / row.ess_mean.sqrt();
            row.mcse_sd = self.mcse_sd(mean, sd) * scale;
            row.ess_tail = self.ess_tail();
            (row.ess_bulk, row.r_hat) = self.compute_rank_diagnostics();
            row.undefined = row.ess_tail.is_nan().then_some(Undefined::NoTails);
        }
        row
    }

    /// The Monte Carlo standard error of `sd`, by the delta method, from the variance of the
    /// squared deviations.
    fn mcse_sd(&mut self, mean: f64, sd: f64) -> f64 {
        let count = self.values.len() as f64;
        let square = |value: f64| (value - mean) * (value - mean);
        let second_moment = sd * sd * (count - 1.0) / count;
        let variance_of_squares = sum_of(&self.values, |value| {
            (square(value) - second_moment) * (square(value) - second_moment)
        }) / count;
        self.ess_of(square).map_or(0.0, |ess| {
            (variance_of_squares / ess / second_moment / 4.0).sqrt()
        })
    }

    fn ess_tail(&mut self) -> f64 {
        match (
            self.indicator_ess(LOWER_TAIL_PROBABILITY),
            self.indicator_ess(UPPER_TAIL_PROBABILITY),
        ) {
            (Some(low), Some(high)) => low.min(high),
            // A discrete quantity often has no draw above its 95% quantile, which is then known
            // exactly.
            (Some(ess), None) | (None, Some(ess)) => ess.min(self.split_draw_count() as f64),
            (None, None) => f64::NAN,
        }
    }

    /// Returns the bulk ESS and the R-hat, which is the maximum of the R-hats of the
    /// rank-normalized draws and of the rank-normalized folded draws.
    fn compute_rank_diagnostics(&mut self) -> (f64, f64) {
        let half_length = self.plan.draw_count / 2;
        self.sorted.retain_indices_below(self.split_draw_count());
        self.plan.scores.assign(&self.sorted, &mut self.scores);
        let bulk = self
            .autocovariance
            .load(&self.scores, half_length, |score| score);
        let ess = bulk.ess().unwrap_or(f64::NAN);
        let r_hat = bulk.r_hat();
        self.folded.set_to_folded(&self.sorted);
        self.plan.scores.assign(&self.folded, &mut self.scores);
        (
            ess,
            r_hat.max(
                self.autocovariance
                    .load(&self.scores, half_length, |score| score)
                    .r_hat(),
            ),
        )
    }
}

/// Computes the summary row of every column of `table`.
pub(crate) fn compute_rows(table: &Table, interval: Interval) -> Vec<Row> {
    let plan = AnalysisPlan::new(table.shape());
    let columns = Vec::from_iter(0..table.column_count());
    let mut rows = table.map_columns(
        &columns,
        || ColumnAnalyzer::new(&plan),
        |analyzer, draws| {
            analyzer.load(draws);
            analyzer.compute_row(interval)
        },
    );
    for (row, name) in rows.iter_mut().zip(table.names()) {
        row.name = name;
    }
    rows
}
