//! The [`Trace`] type: its construction and accessors.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::{Draws, Group, Row, RunInfo, Table, Variable, VariableKind, Warning, statistic_names};
use crate::expr::Shape;
use crate::{Error, ErrorKind, Result};

/// The data of one observed variable.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Observed {
    /// The name and shape of the variable.
    pub variable: Variable,
    /// The values in row-major order, with NaN for a missing value.
    pub values: Arc<[f64]>,
}

/// The inputs from which a sampler or a simulation builds a trace.
#[derive(Default)]
pub(crate) struct TraceParts {
    /// The main group: `Posterior`, `Prior`, `PosteriorPredictive` or `Predictions`.
    pub group: Group,
    pub variables: Vec<Variable>,
    /// The names of the per-draw statistics. Diagnostics look up those in [`statistic_names`].
    pub statistics: Vec<String>,
    pub chains: Vec<ChainOutput>,
    pub observed: Vec<Observed>,
    pub info: RunInfo,
    /// The warnings that cannot be recomputed from the draws and statistics.
    pub warnings: Vec<Warning>,
}

/// One chain's output. Each buffer is row-major, `[draw][column]`. The warm-up buffers may be
/// empty.
#[derive(Default, Clone)]
pub(crate) struct ChainOutput {
    pub number: usize,
    pub draws: Vec<f64>,
    pub statistics: Vec<f64>,
    pub warmup_draws: Vec<f64>,
    pub warmup_statistics: Vec<f64>,
}

/// The summary rows and warnings of a trace, cached so that they are computed once.
#[derive(Debug)]
pub(crate) struct DiagnosticsCache {
    pub rows: Arc<[Row]>,
    pub warnings: Vec<Warning>,
}

/// The draws of a run, with its statistics, data, settings and warnings. Cloning shares the draws.
#[derive(Clone)]
pub struct Trace {
    /// The group that [`Self::table`] returns.
    pub(crate) main_group: Group,
    /// Always contains `main_group`.
    pub(crate) groups: BTreeMap<Group, Table>,
    pub(crate) observed: Vec<Observed>,
    pub(crate) info: RunInfo,
    /// The warnings that cannot be recomputed from the draws.
    pub(crate) sampler_warnings: Vec<Warning>,
    /// Must be reset whenever the draws, the statistics or `sampler_warnings` change.
    pub(crate) diagnostics_cache: Arc<OnceLock<DiagnosticsCache>>,
}

impl Trace {
    pub(crate) fn new(parts: TraceParts) -> Self {
        let TraceParts {
            group: main_group,
            variables,
            statistics,
            mut chains,
            observed,
            info,
            warnings: sampler_warnings,
        } = parts;
        let statistics: Vec<Variable> = statistics
            .into_iter()
            .map(|name| Variable::new(name, Shape::default(), VariableKind::Derived))
            .collect();
        let mut groups = BTreeMap::new();
        let mut add_group =
            |group: Group, variables: &[Variable], field: fn(&mut ChainOutput) -> &mut Vec<f64>| {
                if group == main_group || chains.iter_mut().any(|chain| !field(chain).is_empty()) {
                    let rows = chains
                        .iter_mut()
                        .map(|chain| (chain.number, std::mem::take(field(chain))));
                    groups.insert(group, Table::new(variables.to_vec(), rows));
                }
            };
        add_group(main_group, &variables, |chain| &mut chain.draws);
        add_group(Group::SampleStats, &statistics, |chain| {
            &mut chain.statistics
        });
        add_group(Group::WarmupPosterior, &variables, |chain| {
            &mut chain.warmup_draws
        });
        add_group(Group::WarmupSampleStats, &statistics, |chain| {
            &mut chain.warmup_statistics
        });
        Self {
            main_group,
            groups,
            observed,
            info,
            sampler_warnings,
            diagnostics_cache: Arc::default(),
        }
    }

    /// The main group: the posterior for a fit, and the simulated values for a prediction.
    pub fn table(&self) -> &Table {
        &self.groups[&self.main_group]
    }

    /// The draws of `group`.
    ///
    /// # Errors
    ///
    /// Returns an error, with a remedy, if the trace does not have `group`.
    pub fn group(&self, group: Group) -> Result<&Table> {
        self.groups.get(&group).ok_or_else(|| {
            let remedy = match group {
                Group::WarmupPosterior | Group::WarmupSampleStats => {
                    "; sample with `.keep_warmup(true)` to keep the warm-up"
                }
                Group::LogLikelihood => "; the model's `log_likelihood` adds it",
                Group::PosteriorPredictive | Group::Predictions | Group::Prior => {
                    "; `with_predictive` adds it"
                }
                Group::Posterior | Group::SampleStats => "",
            };
            Error::new(
                ErrorKind::Unsupported,
                format!("the trace has no {} group{remedy}", group.name()),
            )
        })
    }

    /// The variables, in the model's order.
    pub fn variables(&self) -> &[Variable] {
        self.table().variables()
    }

    /// The name of every element: `mu`, `beta[0]`, `a[Aitkin]`.
    pub fn names(&self) -> Vec<String> {
        self.table().names()
    }

    /// The number of chains, and of draws in each.
    pub fn shape(&self) -> (usize, usize) {
        self.table().shape()
    }

    /// The draws of a scalar, such as `mu` or `beta[0]`.
    ///
    /// # Errors
    ///
    /// Returns an error if `name` is unknown or is not a scalar.
    pub fn draws(&self, name: &str) -> Result<Draws> {
        self.table().draws(name)
    }

    /// The draws of each element of a variable.
    ///
    /// # Errors
    ///
    /// Returns an error if `name` is unknown.
    pub fn elements(&self, name: &str) -> Result<Vec<Draws>> {
        self.table().elements(name)
    }

    /// The warm-up draws of a scalar.
    ///
    /// # Errors
    ///
    /// Returns an error if the warm-up was not kept, or `name` is unknown or is not a scalar.
    pub fn warmup_draws(&self, name: &str) -> Result<Draws> {
        self.group(Group::WarmupPosterior)?.draws(name)
    }

    /// A per-draw sampler statistic by its ArviZ name, such as `lp`, `diverging`, `tree_depth` or
    /// `energy`.
    ///
    /// # Errors
    ///
    /// Returns an error if the sampler did not record `name`.
    pub fn statistic(&self, name: &str) -> Result<Draws> {
        self.group(Group::SampleStats)?.draws(name)
    }

    /// The log density that the sampler evaluated at each draw.
    ///
    /// # Errors
    ///
    /// Returns an error if the trace has no `lp` statistic.
    pub fn log_densities(&self) -> Result<Draws> {
        self.statistic(statistic_names::LOG_DENSITY)
    }

    /// Each chain's mean acceptance rate after warm-up.
    ///
    /// # Errors
    ///
    /// Returns an error if the trace has no `acceptance_rate` statistic.
    pub fn acceptance_rates(&self) -> Result<Vec<f64>> {
        let rates = self.statistic(statistic_names::ACCEPTANCE_RATE)?;
        Ok(rates
            .chains()
            .iter()
            .map(|chain| chain.iter().sum::<f64>() / chain.len() as f64)
            .collect())
    }

    /// The number of draws whose trajectory diverged.
    pub fn divergences(&self) -> usize {
        self.flagged_draw_indices(statistic_names::DIVERGING).len()
    }

    /// The data that the model was fitted to.
    pub fn observed(&self) -> &[Observed] {
        &self.observed
    }

    /// The kernel, seed and settings of the run.
    pub fn info(&self) -> &RunInfo {
        &self.info
    }

    /// The indices, in the concatenated chains, of the draws at which `statistic` is positive.
    pub(crate) fn flagged_draw_indices(&self, statistic: &str) -> Vec<usize> {
        let Ok(flags) = self.statistic(statistic) else {
            return Vec::new();
        };
        let draw_count = self.shape().1;
        let flags = flags
            .chains()
            .into_iter()
            .flat_map(|chain| chain.iter().take(draw_count));
        flags
            .enumerate()
            .filter(|&(_, &flag)| flag > 0.0)
            .map(|(index, _)| index)
            .collect()
    }

    /// Adds a warning that cannot be recomputed from the draws, unless it is already present.
    pub(crate) fn with_warning(mut self, warning: Warning) -> Self {
        if !self.sampler_warnings.contains(&warning) {
            self.sampler_warnings.push(warning);
            self.diagnostics_cache = Arc::default();
        }
        self
    }
}

impl std::fmt::Debug for Trace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Trace");
        for (group, table) in &self.groups {
            fields.field(group.name(), table);
        }
        fields.field("info", &self.info).finish()
    }
}
