//! Prior and posterior predictive draws, and predictions on new rows.

use std::time::Instant;

use super::plan::PredictionPlan;
use super::rows::fill_rows;
use crate::lower::{Simulation, SimulationWorkspace};
use crate::math::stream;
use crate::model::Model;
use crate::runtime::{catch_panic, check_count};
use crate::trace::{ChainOutput, Group, RunInfo, Trace, TraceParts, Variable};
use crate::{Error, ErrorKind, Result};

/// Samplers number their random streams up from 0 and down from `u64::MAX`, so these avoid both.
const FIRST_STREAM: u64 = 1 << 62;
/// The limit on chains without a trace, which keeps chain numbers below the bit of `FIRST_STREAM`.
const MAX_CHAIN_COUNT: usize = 1 << 16;
const DEFAULT_CHAIN_COUNT: usize = 4;
const DEFAULT_DRAW_COUNT: usize = 1000;

/// The options of a forward simulation. See [`Model::prior_predictive`],
/// [`Model::posterior_predictive`] and [`Model::predict`].
#[derive(Clone, Debug)]
#[must_use = "nothing is simulated until `run`"]
pub struct Predictive {
    model: Model,
    trace: Option<Trace>,
    group: Group,
    chain_count: Option<usize>,
    draw_count: Option<usize>,
    seed: Option<u64>,
    resampled_names: Vec<String>,
}

impl Model {
    /// Draws every latent from its prior, and every observed variable given those: 4 x 1000 times
    /// by default.
    pub fn prior_predictive(&self) -> Predictive {
        Predictive::new(self, None, Group::Prior)
    }

    /// Simulates the observed variables again, once for each draw in `trace`, which this model must
    /// have made.
    pub fn posterior_predictive(&self, trace: &Trace) -> Predictive {
        Predictive::new(self, Some(trace), Group::PosteriorPredictive)
    }

    /// Simulates this model's observed variables and derived quantities from the draws of another
    /// fit.
    ///
    /// Build the same model on the new rows, with `None` for the data. Latents are matched by name
    /// and groups by label, and a group not seen before is drawn from its population. Plates
    /// without labels match by position.
    ///
    /// ```
    /// use priory::prelude::*;
    ///
    /// fn line(x: &[f64], y: Option<&[f64]>) -> priory::Result<Model> {
    ///     model! { a ~ Normal(0, 10); b ~ Normal(0, 10); y ~ Normal(a + b * x, 0.5) observed }
    /// }
    /// let trace = line(&[0.0, 1.0, 2.0], Some(&[0.9, 3.1, 5.0]))?.sample()?;
    /// let forecast = line(&[3.0, 4.0], None)?.predict(&trace).seed(1).run()?;
    /// assert_eq!(forecast.names(), ["y[0]", "y[1]"]);
    /// # Ok::<(), priory::Error>(())
    /// ```
    pub fn predict(&self, trace: &Trace) -> Predictive {
        Predictive::new(self, Some(trace), Group::Predictions)
    }
}

impl Predictive {
    fn new(model: &Model, trace: Option<&Trace>, group: Group) -> Self {
        Self {
            model: model.clone(),
            trace: trace.cloned(),
            group,
            chain_count: None,
            draw_count: None,
            seed: None,
            resampled_names: Vec::new(),
        }
    }

    /// Makes the run reproducible, on any number of threads. By default the seed is random; the
    /// result records it.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// The number of chains. Given a trace, its first chains are used, and by default all of them.
    pub fn chains(mut self, chains: usize) -> Self {
        self.chain_count = Some(chains);
        self
    }

    /// The number of draws in each chain. Given a trace, they are evenly spaced among its own, and
    /// by default all.
    pub fn draws(mut self, draws: usize) -> Self {
        self.draw_count = Some(draws);
        self
    }

    /// Redraws these latents from their distributions, and with them any latent that depends on
    /// them.
    pub fn resample(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.resampled_names
            .extend(names.into_iter().map(Into::into));
        self
    }

    /// Runs the simulation. The result repeats any warnings of the trace that it was given.
    ///
    /// # Errors
    ///
    /// If an option is invalid, the trace does not match the model, a distribution to be drawn is
    /// improper or has an invalid argument, or user code panics.
    pub fn run(&self) -> Result<Trace> {
        catch_panic(|| self.run_inner())
    }

    fn run_inner(&self) -> Result<Trace> {
        let start_time = Instant::now();
        let (chain_count, draw_count) = self.resolve_shape()?;
        let mut plan = PredictionPlan::new(
            &self.model,
            self.group,
            self.trace.as_ref(),
            &self.resampled_names,
        )?;
        let simulation = Simulation::new(&self.model, plan.steps)?;
        let seed = self.seed.unwrap_or_else(rand::random);
        let table = self.trace.as_ref().map(Trace::table);
        let chain_number = |index: usize| table.map_or(index, |table| table.chain_numbers()[index]);
        let fill_row = |workspace: &mut SimulationWorkspace,
                        chain: usize,
                        draw: usize,
                        row: &mut [f64]| {
            let trace_row = match table {
                Some(table) => table.row(chain, select_evenly(draw, draw_count, table.shape().1)),
                None => &[],
            };
            let stream_index = FIRST_STREAM ^ ((chain_number(chain) as u64) << 32) ^ draw as u64;
            workspace.run(&mut stream(seed, stream_index), trace_row, row)
        };
        let column_count = plan.variables.iter().map(Variable::size).sum();
        let tables = fill_rows(
            (chain_count, draw_count),
            column_count,
            || simulation.new_workspace(),
            fill_row,
        )?;
        let build_chain = |(index, draws)| ChainOutput {
            number: chain_number(index),
            draws,
            ..ChainOutput::default()
        };
        plan.warnings
            .extend(self.trace.iter().flat_map(Trace::warnings).cloned());
        let info = RunInfo {
            kernel: "forward simulation".into(),
            seed: Some(seed),
            seconds: start_time.elapsed().as_secs_f64(),
            notes: plan.notes,
            fingerprint: Some(self.model.fingerprint()),
            ..RunInfo::default()
        };
        Ok(Trace::new(TraceParts {
            group: self.group,
            variables: plan.variables,
            chains: tables.into_iter().enumerate().map(build_chain).collect(),
            observed: plan.observed,
            info,
            warnings: plan.warnings,
            ..TraceParts::default()
        }))
    }

    /// The numbers of chains and of draws in each.
    fn resolve_shape(&self) -> Result<(usize, usize)> {
        let trace_shape = self.trace.as_ref().map(Trace::shape);
        let (default_chains, default_draws) =
            trace_shape.unwrap_or((DEFAULT_CHAIN_COUNT, DEFAULT_DRAW_COUNT));
        let (max_chains, max_draws) = trace_shape.unwrap_or((MAX_CHAIN_COUNT, usize::MAX));
        let chain_count = self.chain_count.unwrap_or(default_chains);
        let draw_count = self.draw_count.unwrap_or(default_draws);
        for (parameter, count, max) in [
            ("chains", chain_count, max_chains),
            ("draws", draw_count, max_draws),
        ] {
            check_count(parameter, count, 1..=usize::MAX)?;
            if count > max {
                let message =
                    format!("`{parameter}` must be at most the {max} available, got {count}");
                return Err(Error::new(ErrorKind::Settings, message));
            }
        }
        Ok((chain_count, draw_count))
    }
}

/// The index of item `index` among `count` that are evenly spaced in `0..available`. The product
/// can overflow a 32-bit `usize`.
fn select_evenly(index: usize, count: usize, available: usize) -> usize {
    (index as u64 * available as u64 / count as u64) as usize
}
