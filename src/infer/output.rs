//! The result of a method other than MCMC: its trace, or the error of a run that was stopped.

use std::time::Instant;

use super::trace_variables;
use crate::exec::Function;
use crate::expr::BlackBoxes;
use crate::lower::LoweredModel;
use crate::runtime::{GIB, Interrupt, catch_panic, check_draw_memory};
use crate::trace::{ChainOutput, RunInfo, Trace, TraceParts, Variable, Warning, WarningKind};
use crate::{Error, ErrorKind, Result};

/// The documented limit on chains and on initial points, which is the same as for MCMC.
pub(super) const MAX_CHAIN_COUNT: usize = 10_000;
/// The documented limit on the memory of a population and its stored draws.
const MAX_DRAW_BYTES: f64 = 8.0 * GIB;
/// An allowance, in `f64` values, for a particle's densities, weight and vector headers.
const VALUES_PER_PARTICLE: usize = 8;

/// Runs `job`, and converts a panic or a stop into an error. `milestone` completes the sentence
/// "the run was stopped before ..".
pub(super) fn run_or_cancel<T>(
    milestone: &str,
    job: impl FnOnce() -> std::result::Result<T, Interrupt>,
) -> Result<T> {
    catch_panic(job).map_err(|interrupt| match interrupt {
        Interrupt::Failed(error) => error,
        Interrupt::Stopped => {
            let message = format!(
                "the run was stopped by `cancel_on`, `deadline` or `time_limit` before {milestone}"
            );
            Error::new(ErrorKind::Cancelled, message)
        }
    })
}

/// Collects the draws, run statistics, notes and warnings of a run.
pub(super) struct TraceAssembler {
    pub parts: TraceParts,
    pub seed: u64,
    /// Maps an unconstrained position to the stored values of a draw.
    pub output_function: Function,
    pub black_boxes: BlackBoxes,
    start_time: Instant,
}

impl TraceAssembler {
    /// Checks that `draw_count` draws, over all chains, fit in memory. A `seed` of `None` is
    /// replaced by a random one.
    pub(super) fn new(
        posterior: &mut LoweredModel,
        method: &str,
        draw_count: f64,
        seed: Option<u64>,
    ) -> Result<Self> {
        let start_time = Instant::now();
        let model = posterior.model.clone();
        if posterior.dimension() == 0 {
            let message = format!("{method} needs a model with a latent that can vary");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let (variables, values): (Vec<Variable>, Vec<_>) =
            trace_variables::list_stored_variables(&model).unzip();
        let column_count: usize = variables.iter().map(Variable::size).sum();
        // Resampling holds two copies of each position.
        let values_per_draw = column_count + 2 * posterior.dimension() + VALUES_PER_PARTICLE;
        check_draw_memory(
            draw_count * values_per_draw as f64,
            MAX_DRAW_BYTES,
            "request fewer draws",
        )?;
        let seed = seed.unwrap_or_else(rand::random);
        let info = RunInfo {
            kernel: method.into(),
            seed: Some(seed),
            fingerprint: Some(model.fingerprint()),
            ..RunInfo::default()
        };
        let warnings = model
            .notes()
            .iter()
            .map(|note| Warning::new(WarningKind::Model, note))
            .collect();
        let parts = TraceParts {
            variables,
            observed: trace_variables::collect_observed_data(&model)?,
            info,
            warnings,
            ..TraceParts::default()
        };
        Ok(Self {
            parts,
            seed,
            output_function: posterior.compile_values(&values)?,
            black_boxes: posterior.importer.black_boxes.clone(),
            start_time,
        })
    }

    /// Sets an entry of [`RunInfo::figures`]. The keys are part of the stored format.
    pub(super) fn set_run_statistic(&mut self, key: &str, value: f64) {
        self.parts.info.figures.insert(key.into(), value);
    }

    pub(super) fn add_note(&mut self, note: impl Into<String>) {
        self.parts.info.notes.push(note.into());
    }

    pub(super) fn add_warning(&mut self, kind: WarningKind, message: impl Into<String>) {
        self.parts.warnings.push(Warning::new(kind, message.into()));
    }

    /// Adds a chain, given the unconstrained position and the sample statistics of each draw.
    pub(super) fn add_chain<const N: usize>(
        &mut self,
        draws: impl Iterator<Item = (impl AsRef<[f64]>, [f64; N])>,
    ) {
        let mut evaluator = self.output_function.create_evaluator();
        let mut chain = ChainOutput {
            number: self.parts.chains.len(),
            ..ChainOutput::default()
        };
        for (position, statistics) in draws {
            chain
                .draws
                .extend_from_slice(evaluator.run(position.as_ref()));
            chain.statistics.extend(statistics);
        }
        self.parts.chains.push(chain);
    }

    /// `statistic_names` are those of the sample statistics given to
    /// [`add_chain`](Self::add_chain).
    pub(super) fn into_trace(mut self, statistic_names: &[&str]) -> Trace {
        self.parts.statistics = statistic_names.iter().map(|&name| name.into()).collect();
        self.black_boxes
            .record_usage(&mut self.parts.info, &mut self.parts.warnings);
        self.parts.info.seconds = self.start_time.elapsed().as_secs_f64();
        Trace::new(self.parts)
    }
}
