//! The pointwise log-likelihood, and the estimates of expected log predictive density (ELPD) from
//! it.

use super::matching::{ColumnIndex, check_fingerprint};
use super::rows::fill_rows;
use crate::Result;
use crate::exec::Evaluator;
use crate::lower::{Observations, PointwiseLikelihood};
use crate::model::{Model, TermKind};
use crate::stats::{Criterion, Elpd, ElpdAccumulator};
use crate::trace::{
    Group, Table, Trace, Variable, VariableKind, Warning, WarningKind, format_list,
};

/// The number of log-likelihoods held at once while estimating the ELPD: 16 MiB.
const VALUES_PER_BLOCK: usize = 1 << 21;
/// The minimum number of observations in a block, so that threads stay busy with many draws.
const MIN_BLOCK_SIZE: usize = 16;
/// The number of potentials that a warning lists before it abbreviates.
const MAX_LISTED_POTENTIALS: usize = 5;

impl Model {
    /// PSIS-LOO for a trace of this model, leaving out one observation at a time.
    ///
    /// It works through the observations in blocks, so its memory does not grow with draws times
    /// observations.
    ///
    /// # Errors
    ///
    /// If `trace` is not a complete trace of this model, or the model has no observations.
    pub fn loo(&self, trace: &Trace) -> Result<Elpd> {
        self.estimate_elpd(trace, Criterion::Loo)
    }

    /// WAIC for a trace of this model, in as little memory as [`loo`](Self::loo).
    ///
    /// # Errors
    ///
    /// As for [`loo`](Self::loo).
    pub fn waic(&self, trace: &Trace) -> Result<Elpd> {
        self.estimate_elpd(trace, Criterion::Waic)
    }

    /// The trace with a `log_likelihood` group added: one value for each draw and observation, with
    /// every constant.
    ///
    /// One event of a multivariate distribution is one observation. Missing data and potentials
    /// have none.
    ///
    /// # Errors
    ///
    /// As for [`loo`](Self::loo), or if the values would take more than 32 GiB.
    pub fn log_likelihood(&self, trace: &Trace) -> Result<Trace> {
        let likelihood = TraceLikelihood::new(self, trace)?;
        let table = likelihood
            .evaluate_block(&likelihood.pointwise.split_into_blocks(usize::MAX).concat())?;
        let mut trace = trace.with_group(Group::LogLikelihood, table);
        if let Some(warning) = self.build_potential_warning() {
            let note = warning.to_string();
            if !trace.info.notes.contains(&note) {
                trace.info.notes.push(note);
            }
        }
        Ok(trace)
    }

    fn estimate_elpd(&self, trace: &Trace, criterion: Criterion) -> Result<Elpd> {
        let mut accumulator = ElpdAccumulator::new(trace, criterion)?;
        let likelihood = TraceLikelihood::new(self, trace)?;
        let (chain_count, draw_count) = trace.shape();
        let block_size = (VALUES_PER_BLOCK / (chain_count * draw_count)).max(MIN_BLOCK_SIZE);
        for block in likelihood.pointwise.split_into_blocks(block_size) {
            accumulator.add(&likelihood.evaluate_block(&block)?)?;
        }
        let mut elpd = accumulator.finish()?;
        elpd.warnings.extend(self.build_potential_warning());
        Ok(elpd)
    }

    fn build_potential_warning(&self) -> Option<Warning> {
        let potentials = self
            .terms()
            .iter()
            .filter(|term| term.kind == TermKind::Potential);
        let names: Vec<&String> = potentials.map(|term| &term.name).collect();
        let list = format_list(
            names.iter().map(|name| format!("`{name}`")),
            MAX_LISTED_POTENTIALS,
        );
        let message = format!(
            "Only `observed` statements are scored, so any data in the potential {list} are left \
             out."
        );
        (!names.is_empty()).then(|| Warning::new(WarningKind::Model, message).about(names))
    }
}

struct TraceLikelihood<'a> {
    draws: &'a Table,
    pointwise: PointwiseLikelihood,
    /// The columns of each latent.
    latent_columns: Vec<Vec<usize>>,
}

impl<'a> TraceLikelihood<'a> {
    fn new(model: &Model, trace: &'a Trace) -> Result<Self> {
        check_fingerprint(model, trace)?;
        let latent_columns = ColumnIndex::new(trace.table()).match_latents(model)?;
        Ok(Self {
            draws: trace.table(),
            pointwise: PointwiseLikelihood::new(model)?,
            latent_columns,
        })
    }

    fn evaluate_block(&self, block: &[Observations]) -> Result<Table> {
        let (function, latents) = self.pointwise.compile_block(block);
        let columns: Vec<usize> = latents
            .iter()
            .flat_map(|&latent| &self.latent_columns[latent])
            .copied()
            .collect();
        let fill_row =
            |(evaluator, inputs): &mut (Evaluator, Vec<f64>), chain, draw, output: &mut [f64]| {
                let row = self.draws.row(chain, draw);
                inputs.clear();
                inputs.extend(columns.iter().map(|&column| row[column]));
                evaluator.run_into(inputs, output);
                Ok(())
            };
        let variables = Vec::from_iter(block.iter().map(|part| Variable {
            positions: (part.indices.len() < part.shape.size()).then(|| part.indices.clone()),
            ..Variable::new(&part.name, part.shape.clone(), VariableKind::Derived)
        }));
        let column_count = variables.iter().map(Variable::size).sum();
        let build_workspace = || (function.create_evaluator(), Vec::new());
        let tables = fill_rows(self.draws.shape(), column_count, build_workspace, fill_row)?;
        Ok(Table::new(
            variables,
            self.draws.chain_numbers().iter().copied().zip(tables),
        ))
    }
}
