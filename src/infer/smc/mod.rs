//! Sequential Monte Carlo (SMC) with adaptive tempering.

mod evidence;
mod mode_recovery;
mod reconcile;

pub use evidence::LogEvidence;

use super::options::{RunOptions, run_option_setters};
use super::output::{MAX_CHAIN_COUNT, TraceAssembler, run_or_cancel};
use super::population::{MutationContext, PopulationTarget, SmcRun, run_tempering};
use super::progress_counter::ProgressCounter;
use crate::lower::{LoweredModel, Parameterization};
use crate::math::{Rng, stream};
use crate::model::{Model, Point};
use crate::runtime::{Interrupt, check_count};
use crate::trace::{Trace, WarningKind};
use crate::{Error, ErrorKind};

const DEFAULT_CHAIN_COUNT: usize = 4;
const DEFAULT_PARTICLE_COUNT: usize = 2000;
/// Each half of a population must have enough particles to fit a proposal to. It is a heuristic.
const MIN_PARTICLE_COUNT: usize = 50;
/// The residual correlation of a mutation step above which the trace warns. It is a heuristic:
/// about half of the variance of the positions is then unchanged.
const WARNING_CORRELATION: f64 = 0.7;

/// The options of a sequential Monte Carlo run. Every option has a default.
///
/// In a progress report, `chain` is the index of a population and `done` is its number of
/// likelihood evaluations. There is a report after each tempering stage, and `total` is `None`.
#[derive(Clone)]
#[must_use = "a sampler does nothing until it is run"]
pub struct Smc {
    model: Model,
    chain_count: usize,
    particle_count: usize,
    run_options: RunOptions,
}

impl Model {
    /// Sequential Monte Carlo, which gives separate modes their correct weights and estimates the
    /// evidence (the marginal likelihood). The priors must be proper.
    pub fn smc(&self) -> Smc {
        Smc {
            model: self.clone(),
            chain_count: DEFAULT_CHAIN_COUNT,
            particle_count: DEFAULT_PARTICLE_COUNT,
            run_options: RunOptions::default(),
        }
    }
}

impl Smc {
    run_option_setters!(
        default_seed: "By default the seed is random, and the trace records it.",
        on_stop: "A tempered population is not a posterior, so the result is then an error of kind \
                  [`Cancelled`](crate::ErrorKind::Cancelled).",
    );

    /// The number of independent populations, each of which is a chain of the trace. The default
    /// is 4.
    pub fn chains(mut self, chains: usize) -> Self {
        self.chain_count = chains;
        self
    }

    /// The number of particles in each population, which become its draws. The default is 2000,
    /// and the minimum is 50.
    pub fn particles(mut self, particles: usize) -> Self {
        self.particle_count = particles;
        self
    }

    /// Tempers each population from the prior to the posterior. [`Trace::log_evidence`] returns
    /// the evidence.
    ///
    /// # Errors
    ///
    /// If an option is invalid, a prior is improper, the model has more than 500 coordinates, the
    /// likelihood is zero at almost every prior draw, user code panics, or the run is stopped.
    pub fn run(&self) -> crate::Result<Trace> {
        run_or_cancel("SMC had a sample of the posterior", || self.run_inner())
    }

    fn run_inner(&self) -> Result<Trace, Interrupt> {
        check_count(
            "particles",
            self.particle_count,
            MIN_PARTICLE_COUNT..=usize::MAX,
        )?;
        check_count("chains", self.chain_count, 1..=MAX_CHAIN_COUNT)?;
        let executor = self.run_options.build_executor(self.chain_count)?;
        let progress = ProgressCounter::new(&self.run_options, self.chain_count, "SMC");
        let mut posterior = LoweredModel::new(&self.model, |_| Parameterization::Unconstrained)?;
        let draw_count = self.chain_count as f64 * self.particle_count as f64;
        let mut output =
            TraceAssembler::new(&mut posterior, "SMC", draw_count, self.run_options.seed)?;
        let target = PopulationTarget::new(&mut posterior, "SMC")?;
        let context = MutationContext {
            target: &target,
            thread_count: self
                .run_options
                .threads
                .unwrap_or_else(rayon_core::current_num_threads),
            stop: executor.stop_condition(),
            progress: Some(&progress),
        };

        // The populations are tempered in parallel, so they divide the threads.
        let chain_context = MutationContext {
            thread_count: (context.thread_count / self.chain_count).max(1),
            ..context
        };
        let mut chains: Vec<(usize, Rng)> = (0..self.chain_count)
            .map(|index| (index, stream(output.seed, index as u64)))
            .collect();
        let runs = executor.try_map(&mut chains, f64::INFINITY, |(index, rng)| {
            run_tempering(
                chain_context,
                *index,
                self.particle_count,
                mode_recovery::SEARCH_COUNT,
                rng,
            )
        });
        let (_, rng) = &mut chains[0];
        let mut runs = match runs {
            Err(Interrupt::Failed(error)) if error.kind() == ErrorKind::Start => {
                let error = diagnose_initialization(&posterior, rng).unwrap_or(error);
                return Err(output.black_boxes.append_failures(error).into());
            }
            runs => runs?,
        };
        reconcile::reconcile_runs(context, &mut runs, rng, &mut output)?;
        mode_recovery::recover_lost_modes(context, &posterior, &mut runs, rng, &mut output)?;

        let mut evaluator = target.evaluator.clone();
        for (index, run) in runs.iter().enumerate() {
            progress.report(index);
            output.add_chain(run.particles.iter().map(|particle| {
                let position = evaluator.round_discrete(&particle.position).to_vec();
                (position, [particle.log_posterior()])
            }));
        }
        evidence::record_evidence(&runs, &mut output);
        record_diagnostics(&runs, &mut output);
        Ok(output.into_trace(&["lp"]))
    }
}

/// Searches for an initial point as MCMC does. If that fails too, its error names the term that is
/// not finite.
fn diagnose_initialization(posterior: &LoweredModel, rng: &mut Rng) -> Option<Error> {
    let all_latents: Vec<usize> = (0..posterior.sites.len()).collect();
    let mut density = posterior.compile_density(&all_latents, &posterior.log_density_terms(true));
    let mut is_finite = |position: &mut [f64]| density.log_density(position).is_finite();
    posterior
        .find_initial_points(1, &Point::new(), rng, &mut is_finite)
        .err()
}

fn record_diagnostics(runs: &[SmcRun], output: &mut TraceAssembler) {
    let stage_count: f64 = runs.iter().map(|run| run.stage_count as f64).sum();
    output.set_run_statistic("stages", stage_count / runs.len() as f64);
    output.set_run_statistic(
        "evaluations",
        runs.iter().map(|run| run.evaluation_count as f64).sum(),
    );
    let correlation = runs
        .iter()
        .map(|run| run.residual_correlation)
        .fold(0.0, f64::max);
    if correlation > WARNING_CORRELATION {
        let message = format!(
            "The particles mixed poorly in some stage, keeping a correlation of {correlation:.2} \
             with their initial positions, so the draws and the evidence may be biased. Use more \
             particles, write any hierarchy non-centred, or use `sample()` if there is one mode."
        );
        output.add_warning(WarningKind::Sampler, message);
    }
}
