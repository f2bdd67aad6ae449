//! Approximate Bayesian computation (ABC), for models with a `Simulator`.

mod distance;
mod generation;
mod mcmc;
mod sampler;
mod schedule;

use distance::DistanceFunction;
use generation::{AcceptedDraw, Generation};
use sampler::AbcSampler;
use schedule::SCALE_SIMULATION_COUNT;

use super::options::{RunOptions, run_option_setters};
use super::output::{MAX_CHAIN_COUNT, TraceAssembler, run_or_cancel};
use super::population::PopulationTarget;
use crate::lower::{LoweredModel, Parameterization};
use crate::model::{Model, Term};
use crate::runtime::{Interrupt, check_count};
use crate::stats::format_significant;
use crate::trace::{Trace, WarningKind};
use crate::{Error, ErrorKind};

const DEFAULT_CHAIN_COUNT: usize = 4;
const DEFAULT_DRAW_COUNT: usize = 1000;
const DEFAULT_CALLS_PER_DRAW: usize = 1000;
const MIN_DEFAULT_BUDGET: usize = 1_000_000;
/// The minimum budget of ABC-MCMC, for each draw and each member of its initial generation. It
/// leaves at least one iteration for each draw after the pilot generations.
const MIN_MCMC_CALLS_PER_DRAW: usize = 4;
/// With a lower effective sample size, as a fraction of the draws, the trace warns. It is the ratio
/// of the diagnostics' minimum ESS, 400, to the default number of draws.
const WARNING_ESS_FRACTION: f64 = 0.1;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Algorithm {
    Smc,
    Rejection,
    Mcmc,
}

impl Algorithm {
    fn name(self) -> &'static str {
        match self {
            Self::Smc => "ABC-SMC",
            Self::Rejection => "rejection ABC",
            Self::Mcmc => "ABC-MCMC",
        }
    }
}

/// The options of a run of approximate Bayesian computation. By default it is ABC-SMC.
///
/// In a progress report, `chain` is 0, `done` is the number of calls of each simulator, and `total`
/// is `None`. There is a report after each generation.
#[derive(Clone)]
#[must_use = "a sampler does nothing until it is run"]
pub struct Abc {
    model: Model,
    algorithm: Algorithm,
    chain_count: usize,
    draw_count: usize,
    call_budget: Option<usize>,
    run_options: RunOptions,
}

/// The draws of each chain, and the tolerance that they meet.
struct AbcSample {
    chains: Vec<Vec<AcceptedDraw>>,
    tolerance: f64,
}

impl Model {
    /// Approximate Bayesian computation, for a model with a [`Simulator`](crate::dist::Simulator)
    /// and proper priors.
    pub fn abc(&self) -> Abc {
        Abc {
            model: self.clone(),
            algorithm: Algorithm::Smc,
            chain_count: DEFAULT_CHAIN_COUNT,
            draw_count: DEFAULT_DRAW_COUNT,
            call_budget: None,
            run_options: RunOptions::default(),
        }
    }
}

impl Abc {
    run_option_setters!(
        default_seed: "By default the seed is random, and the trace records it.",
        on_stop: "The result is then the generation with the lowest tolerance so far, in a trace \
                  that is marked partial and warns of that tolerance. Before the first generation, \
                  it is an error of kind [`Cancelled`](crate::ErrorKind::Cancelled).",
    );

    /// Replaces the seed, threads, cancellation and progress options, as `Sampler::run` does.
    pub(crate) fn with_run_options(self, run_options: RunOptions) -> Self {
        Self {
            run_options,
            ..self
        }
    }

    /// Selects rejection ABC, which proposes from the prior. It is the simplest algorithm, and
    /// needs the most simulations.
    pub fn rejection(mut self) -> Self {
        self.algorithm = Algorithm::Rejection;
        self
    }

    /// Selects ABC-MCMC, with initial points and proposals from a small run of ABC-SMC.
    pub fn mcmc(mut self) -> Self {
        self.algorithm = Algorithm::Mcmc;
        self
    }

    /// The number of chains. The default is 4. Except in ABC-MCMC, they are equal parts of one
    /// population.
    pub fn chains(mut self, chains: usize) -> Self {
        self.chain_count = chains;
        self
    }

    /// The number of stored draws in each chain. The default is 1000.
    pub fn draws(mut self, draws: usize) -> Self {
        self.draw_count = draws;
        self
    }

    /// The maximum number of calls of each simulator. The default is 1000 for each stored draw,
    /// and at least 1,000,000.
    ///
    /// If that is too few for `epsilon`, the draws are at the lowest tolerance that it allows, and
    /// the trace warns.
    pub fn budget(mut self, calls: usize) -> Self {
        self.call_budget = Some(calls);
        self
    }

    /// Runs the simulations. The trace's `figures` hold the `tolerance` reached and the number of
    /// `simulations`.
    ///
    /// # Errors
    ///
    /// If an option is invalid, the model has no simulator or an improper prior, no simulation has
    /// a finite distance, user code panics, or the run is stopped before its first generation.
    pub fn run(&self) -> crate::Result<Trace> {
        run_or_cancel("ABC had completed a generation", || self.run_inner())
    }

    fn run_inner(&self) -> Result<Trace, Interrupt> {
        check_count("chains", self.chain_count, 1..=MAX_CHAIN_COUNT)?;
        check_count("draws", self.draw_count, 1..=usize::MAX)?;
        let mut posterior = LoweredModel::without_terms(
            &self.model,
            |_| Parameterization::Unconstrained,
            Term::is_simulated,
        )?;
        let draw_count = self.chain_count as f64 * self.draw_count as f64;
        let mut output = TraceAssembler::new(
            &mut posterior,
            self.algorithm.name(),
            draw_count,
            self.run_options.seed,
        )?;
        let distance = DistanceFunction::new(&mut posterior)?;
        let target = PopulationTarget::new(&mut posterior, "ABC")?;
        let mut sampler = AbcSampler::new(target, distance, output.seed, &self.run_options)?;
        let budget = self.resolve_budget(sampler.pilot_population_size())?;

        let sample = match self.draw_sample(&mut sampler, budget, &mut output) {
            Err(Interrupt::Stopped) => {
                let generation = sampler.take_best_generation().ok_or(Interrupt::Stopped)?;
                output.parts.info.partial = true;
                let draw_count =
                    (generation.members.len() / self.chain_count).clamp(1, self.draw_count);
                self.resample(&mut sampler, &generation, draw_count, &mut output)
            }
            sample => sample?,
        };
        sampler.report_progress();
        let mut evaluator = sampler.target.evaluator.clone();
        for chain in &sample.chains {
            output.add_chain(chain.iter().map(|draw| {
                let position = evaluator.round_discrete(&draw.particle.position).to_vec();
                (position, [draw.distance])
            }));
        }
        record_diagnostics(&sampler, sample.tolerance, budget, &mut output);
        Ok(output.into_trace(&["distance"]))
    }

    /// The memory check has shown that this does not overflow.
    fn total_draw_count(&self) -> usize {
        self.chain_count * self.draw_count
    }

    /// The call budget, which must allow for every draw.
    fn resolve_budget(&self, pilot_population_size: usize) -> Result<usize, Error> {
        let draw_count = self.total_draw_count();
        let min_budget = SCALE_SIMULATION_COUNT
            + match self.algorithm {
                Algorithm::Mcmc => MIN_MCMC_CALLS_PER_DRAW * (draw_count + pilot_population_size),
                Algorithm::Smc | Algorithm::Rejection => draw_count,
            };
        let default_budget = DEFAULT_CALLS_PER_DRAW
            .saturating_mul(draw_count)
            .max(MIN_DEFAULT_BUDGET);
        let budget = self.call_budget.unwrap_or(default_budget);
        if budget < min_budget {
            let message = format!(
                "`budget` must be at least {min_budget} for {draw_count} draws, got {budget}; \
                 raise it, or request fewer draws"
            );
            return Err(Error::new(ErrorKind::Settings, message));
        }
        Ok(budget)
    }

    fn draw_sample(
        &self,
        sampler: &mut AbcSampler,
        budget: usize,
        output: &mut TraceAssembler,
    ) -> Result<AbcSample, Interrupt> {
        let pilot_size = sampler.pilot_population_size();
        let tolerance = sampler.distance.target_tolerance;
        // The number of simulations to be accepted after the pilot generations.
        let final_count = match self.algorithm {
            Algorithm::Mcmc => pilot_size + mcmc::ACCEPTANCES_PER_DRAW * self.total_draw_count(),
            Algorithm::Smc | Algorithm::Rejection => self.total_draw_count(),
        };
        let mut proposal = schedule::initialize_proposal(sampler)?;
        if self.algorithm != Algorithm::Rejection {
            let pilot_count =
                schedule::reduce_tolerance(sampler, &mut proposal, final_count, budget)?;
            output.set_run_statistic("generations", pilot_count as f64 + 1.0);
        }
        let mixture = proposal.fit_mixture();
        let remaining_calls = budget - sampler.call_count();
        if self.algorithm != Algorithm::Mcmc {
            let generation = sampler.run_generation(
                mixture.as_ref(),
                final_count,
                tolerance,
                remaining_calls,
            )?;
            return Ok(self.resample(sampler, &generation, self.draw_count, output));
        }
        let max_calls = (remaining_calls as f64 * pilot_size as f64 / final_count as f64) as usize;
        let generation =
            sampler.run_generation(mixture.as_ref(), pilot_size, tolerance, max_calls)?;
        let result = mcmc::run_chains(
            sampler,
            &generation,
            self.chain_count,
            self.draw_count,
            budget,
        )?;
        output.set_run_statistic("thinning", result.thinning as f64);
        Ok(AbcSample {
            chains: result.chains,
            tolerance: generation.tolerance,
        })
    }

    /// Resamples `draw_count` equally weighted draws for each chain from `generation`.
    fn resample(
        &self,
        sampler: &mut AbcSampler,
        generation: &Generation,
        draw_count: usize,
        output: &mut TraceAssembler,
    ) -> AbcSample {
        let total_count = self.chain_count * draw_count;
        let weights = generation.compute_weights();
        let ess = weights.effective_sample_size();
        output.set_run_statistic("weights_ess", ess);
        if ess < WARNING_ESS_FRACTION * total_count as f64 {
            let message = format!(
                "The {total_count} draws are resampled from simulations with an effective sample \
                 size of only {ess:.0}, so parts of the posterior may be missing. Request more \
                 draws, or raise `budget`."
            );
            output.add_warning(WarningKind::Approximation, message);
        }
        let indices = weights.resample(total_count, &mut sampler.next_rng());
        let select_members = |indices: &[usize]| {
            indices
                .iter()
                .map(|&index| generation.members[index].clone())
                .collect()
        };
        AbcSample {
            chains: indices.chunks(draw_count).map(select_members).collect(),
            tolerance: generation.tolerance,
        }
    }
}

fn record_diagnostics(
    sampler: &AbcSampler,
    tolerance: f64,
    budget: usize,
    output: &mut TraceAssembler,
) {
    let epsilon = sampler.distance.target_tolerance;
    let call_count = sampler.call_count();
    let failure_count = sampler.failure_count();
    output.set_run_statistic("tolerance", tolerance);
    output.set_run_statistic("simulations", call_count as f64);
    output.set_run_statistic("failed_simulations", failure_count as f64);
    let reached = format_significant(tolerance, 3);
    output.add_note(format!(
        "The draws are within a distance of {reached} of the data, after {call_count} simulations."
    ));
    if failure_count > 0 {
        output.add_note(format!(
            "{failure_count} simulations gave no finite distance, and were rejected."
        ));
    }
    if tolerance <= epsilon {
        return;
    }
    let message = if output.parts.info.partial {
        format!(
            "The run was stopped at a tolerance of {reached}, not {epsilon}, so the draws are more \
             dispersed than the requested posterior."
        )
    } else {
        format!(
            "The budget of {budget} simulations reached a tolerance of {reached}, not {epsilon}, \
             so the draws are more dispersed than the requested posterior. Raise `budget` or \
             `epsilon`, request fewer draws, or use fewer summaries. If the tolerance does not \
             decrease with the budget, the simulator cannot produce these data."
        )
    };
    output.add_warning(WarningKind::Approximation, message);
}
