//! The expected log predictive density, by PSIS-LOO and WAIC (Vehtari, Gelman and Gabry 2017).

use std::hash::{DefaultHasher, Hasher};

use indexmap::IndexSet;

use super::digits::format_fixed;
use super::moments::{log_sum_exp, min_max, sum_of, variance};
use super::pareto::{ParetoTail, pareto_k_limit};
use super::text_table::{TextTable, impl_table_formats, to_csv};
use crate::math::sort::SortIndirect;
use crate::trace::{Group, Table, Trace, Warning, WarningKind, format_list};
use crate::{Error, ErrorKind, Result};

/// The variance of an observation's log-likelihood above which WAIC is unreliable (Vehtari, Gelman
/// and Gabry 2017).
const MAX_WAIC_VARIANCE: f64 = 0.4;

/// A way to estimate the expected log predictive density.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Criterion {
    /// Leave-one-out cross-validation by Pareto-smoothed importance sampling.
    Loo,
    /// The widely applicable information criterion, on the log scale.
    Waic,
}

impl Criterion {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Loo => "loo",
            Self::Waic => "waic",
        }
    }
}

/// An estimate of the expected log predictive density: higher is better. It prints with its
/// warnings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Elpd {
    /// The estimator.
    pub criterion: Criterion,
    /// The estimate, summed over the observations.
    pub elpd: f64,
    /// Its standard error.
    pub se: f64,
    /// The effective number of parameters.
    pub p: f64,
    /// The name of each observation, such as `y[3]`.
    pub names: Vec<String>,
    /// Each observation's term of the estimate.
    pub pointwise: Vec<f64>,
    /// Each observation's Pareto k. Empty for WAIC.
    pub pareto_k: Vec<f64>,
    /// The maximum Pareto k that is reliable for this number of draws.
    pub k_limit: f64,
    /// The warnings about the estimate, including those of the fit.
    pub warnings: Vec<Warning>,
    /// A hash of the observed values, if the trace holds them.
    pub(super) data_hash: Option<u64>,
}

impl Trace {
    /// PSIS-LOO from the trace's log-likelihood group, leaving out one element of one variable at a
    /// time.
    ///
    /// # Errors
    ///
    /// Returns an error if the trace has no log-likelihood group, fewer than 2 posterior draws, no
    /// observations, or a non-finite log-likelihood.
    pub fn loo(&self) -> Result<Elpd> {
        self.estimate_elpd(Criterion::Loo)
    }

    /// WAIC from the trace's log-likelihood group.
    ///
    /// # Errors
    ///
    /// As for [`Self::loo`].
    pub fn waic(&self) -> Result<Elpd> {
        self.estimate_elpd(Criterion::Waic)
    }

    fn estimate_elpd(&self, criterion: Criterion) -> Result<Elpd> {
        let table = self.group(Group::LogLikelihood)?;
        let mut accumulator = ElpdAccumulator::new(self, criterion)?;
        accumulator.add(table)?;
        accumulator.finish()
    }
}

/// Accumulates the pointwise ELPD over blocks of observations, so that the full log-likelihood
/// matrix is never in memory.
pub(crate) struct ElpdAccumulator<'a> {
    trace: &'a Trace,
    criterion: Criterion,
    tail: ParetoTail,
    variables: IndexSet<String>,
    names: Vec<String>,
    scores: Vec<PointwiseElpd>,
}

/// The estimates for one observation.
struct PointwiseElpd {
    elpd: f64,
    /// The observation's term of the effective number of parameters.
    p: f64,
    /// The Pareto k, or NaN for WAIC.
    k: f64,
}

impl<'a> ElpdAccumulator<'a> {
    pub fn new(trace: &'a Trace, criterion: Criterion) -> Result<Self> {
        let (chain_count, draw_count) = trace.shape();
        if trace.main_group != Group::Posterior || chain_count * draw_count < 2 {
            let message = format!(
                "LOO and WAIC need at least 2 posterior draws, got {} with {:?}",
                trace.main_group.name(),
                trace.table()
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        // As in ArviZ, use the posterior's mean relative ESS, and 1 for a single chain or a
        // constant.
        let total_draw_count = (chain_count * draw_count) as f64;
        let rows = &trace.diagnostics().rows;
        let relative = rows.iter().map(|row| {
            if row.ess_mean.is_nan() {
                1.0
            } else {
                row.ess_mean / total_draw_count
            }
        });
        let relative_ess = if chain_count == 1 {
            1.0
        } else {
            relative.sum::<f64>() / rows.len() as f64
        };

        Ok(Self {
            trace,
            criterion,
            tail: ParetoTail::new(chain_count * draw_count, relative_ess)?,
            variables: IndexSet::new(),
            names: Vec::new(),
            scores: Vec::new(),
        })
    }

    /// Adds a `block` of log-likelihoods, with one row per draw of the trace. A variable's
    /// `positions` identify the elements in the block. A few hundred columns are enough to use
    /// every thread.
    pub fn add(&mut self, block: &Table) -> Result<()> {
        let scratch = || (self.tail.clone(), Vec::new());
        let scores = block.map_columns(
            &Vec::from_iter(0..block.column_count()),
            scratch,
            |(tail, weights), values| {
                sum_of(values, |value| value)
                    .is_finite()
                    .then(|| match self.criterion {
                        Criterion::Loo => compute_psis_loo(values, tail, weights),
                        Criterion::Waic => compute_waic(values),
                    })
            },
        );
        if let Some(column) = scores.iter().position(Option::is_none) {
            let message = "its log-likelihood is NaN or infinite at some draw; was the trace \
                           fitted to these data?";
            return Err(
                Error::new(ErrorKind::Data, message).in_variable(&block.column_name(column))
            );
        }
        self.scores.extend(scores.into_iter().flatten());
        self.names.extend(block.names());
        self.variables.extend(
            block
                .variables()
                .iter()
                .map(|variable| variable.name.clone()),
        );
        Ok(())
    }

    pub fn finish(self) -> Result<Elpd> {
        if self.scores.is_empty() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "there are no observations to score",
            ));
        }
        let (chain_count, draw_count) = self.trace.shape();
        let k_limit = pareto_k_limit(chain_count * draw_count);
        let pointwise: Vec<f64> = self.scores.iter().map(|score| score.elpd).collect();
        let pareto_k = match self.criterion {
            Criterion::Loo => self.scores.iter().map(|score| score.k).collect(),
            Criterion::Waic => Vec::new(),
        };
        Ok(Elpd {
            criterion: self.criterion,
            elpd: pointwise.iter().sum(),
            se: (pointwise.len() as f64 * variance(&pointwise)).sqrt(),
            p: self.scores.iter().map(|score| score.p).sum(),
            warnings: self
                .trace
                .warnings()
                .iter()
                .cloned()
                .chain(self.check_reliability(k_limit))
                .collect(),
            data_hash: self.hash_observed_values(),
            names: self.names,
            pointwise,
            pareto_k,
            k_limit,
        })
    }

    /// Hashes the observed values of the scored variables, or returns `None` if the trace lacks
    /// any.
    fn hash_observed_values(&self) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        for name in &self.variables {
            let observed = self
                .trace
                .observed()
                .iter()
                .find(|observed| observed.variable.name == *name)?;
            for value in observed.values.iter().filter(|value| !value.is_nan()) {
                hasher.write_u64(value.to_bits());
            }
        }
        Some(hasher.finish())
    }

    /// Returns a warning if any observation's Pareto k (LOO) or log-likelihood variance (WAIC) is
    /// too high.
    fn check_reliability(&self, k_limit: f64) -> Option<Warning> {
        let (statistic, limit, advice) = match self.criterion {
            Criterion::Loo => (
                "Pareto k",
                k_limit,
                "LOO is unreliable there, and probably too high. Check these observations; try a \
                 likelihood with heavier tails, more draws, or refitting without each of them.",
            ),
            Criterion::Waic => (
                "The variance of the log-likelihood",
                MAX_WAIC_VARIANCE,
                "WAIC is unreliable. Use LOO.",
            ),
        };
        let statistics = self.scores.iter().map(|score| {
            if self.criterion == Criterion::Loo {
                score.k
            } else {
                score.p
            }
        });
        let mut unreliable: Vec<(f64, &String)> = statistics
            .zip(&self.names)
            .filter(|&(statistic, _)| statistic > limit)
            .collect();
        unreliable.sort_indirect_by(|a, b| b.0.total_cmp(&a.0));
        (!unreliable.is_empty()).then(|| {
            let list = format_list(
                unreliable
                    .iter()
                    .map(|(statistic, name)| format!("`{name}` ({})", format_fixed(*statistic, 2))),
                3,
            );
            let limit = format_fixed(limit, 2);
            let count = unreliable.len();
            let total = self.names.len();
            let message = format!(
                "{statistic} is above {limit} for {count} of {total} observations: {list}. {advice}"
            );
            let variables = unreliable.iter().map(|(_, name)| {
                name.split_once('[')
                    .map_or(name.as_str(), |(variable_name, _)| variable_name)
            });
            Warning::new(WarningKind::Approximation, message).about(variables)
        })
    }
}

fn log_mean_exp(values: &[f64]) -> f64 {
    log_sum_exp(values) - (values.len() as f64).ln()
}

fn compute_waic(log_likelihoods: &[f64]) -> PointwiseElpd {
    let p = variance(log_likelihoods);
    PointwiseElpd {
        elpd: log_mean_exp(log_likelihoods) - p,
        p,
        k: f64::NAN,
    }
}

/// Computes the PSIS-LOO estimate for one observation. `tail` and `log_weights` are scratch space.
fn compute_psis_loo(
    log_likelihoods: &[f64],
    tail: &mut ParetoTail,
    log_weights: &mut Vec<f64>,
) -> PointwiseElpd {
    let min = min_max(log_likelihoods).0;
    log_weights.clear();
    log_weights.extend(log_likelihoods.iter().map(|value| min - value));
    let k = tail.fit(log_weights);
    // A raw weight times its likelihood is `exp(min)`, so only the smoothed weights need separate
    // terms.
    let mut terms = Vec::with_capacity(tail.smoothed.len() + 1);
    terms.push(((log_weights.len() - tail.smoothed.len()) as f64).ln());
    for (&(raw, index), smoothed) in tail.largest.iter().zip(&tail.smoothed) {
        log_weights[index] = smoothed.ln();
        terms.push(log_weights[index] - raw);
    }
    let elpd = min + log_sum_exp(&terms) - log_sum_exp(log_weights);
    PointwiseElpd {
        elpd,
        p: log_mean_exp(log_likelihoods) - elpd,
        k,
    }
}

impl Elpd {
    /// Each observation's estimate and Pareto k as CSV, unrounded.
    pub fn to_csv(&self) -> String {
        let row_values = |index: usize| {
            [
                self.pointwise[index],
                self.pareto_k.get(index).copied().unwrap_or(f64::NAN),
            ]
        };
        let lines = self
            .names
            .iter()
            .enumerate()
            .map(|(index, name)| (name.as_str(), row_values(index)));
        to_csv(&["name", "elpd", "pareto_k"].map(String::from), lines)
    }

    /// Counts the observations in each range of Pareto k.
    fn describe_pareto_k(&self) -> String {
        let count_above = |limit: f64| self.pareto_k.iter().filter(|&&k| k > limit).count();
        let good_count = self.pareto_k.len() - count_above(self.k_limit);
        let very_bad_count = count_above(1.0);
        let bad_count = count_above(self.k_limit) - very_bad_count;
        let limit = format_fixed(self.k_limit, 2);
        format!(
            "Pareto k is good (at most {limit}) for {good_count} observations, bad for \
             {bad_count} and above 1 for {very_bad_count}."
        )
    }

    pub(crate) fn text_table(&self) -> TextTable {
        let name = self.criterion.name();
        let lines = vec![
            vec![
                format!("elpd_{name}"),
                format_fixed(self.elpd, 2),
                format_fixed(self.se, 2),
            ],
            vec![format!("p_{name}"), format_fixed(self.p, 2), String::new()],
        ];
        let notes = (!self.pareto_k.is_empty()).then(|| self.describe_pareto_k());
        let headings = ["", "estimate", "se"].map(String::from).into();
        TextTable {
            headings,
            lines,
            warnings: self.warnings.clone(),
            notes: Vec::from_iter(notes),
        }
    }
}

impl_table_formats!(Elpd);
