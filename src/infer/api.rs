//! `Model::sample`, and its choice between MCMC and ABC.

use super::kernels::Automatic;
use super::mcmc::{McmcSettings, Sampler};
use super::options::RunOptions;
use crate::model::Model;
use crate::trace::Trace;
use crate::{Error, ErrorKind, Result};

impl Model {
    /// Draws from the posterior with every default: 4 chains of 1000 draws, by a kernel chosen for
    /// the model.
    ///
    /// # Errors
    /// Those of [`Sampler::run`].
    pub fn sample(&self) -> Result<Trace> {
        self.sampler().run()
    }

    /// The builder of a run, which [`Sampler::run`] starts.
    pub fn sampler(&self) -> Sampler {
        Sampler::for_model(self, run_likelihood_free)
    }
}

/// Runs ABC-SMC if `model` has a simulator and `settings` name no kernel.
fn run_likelihood_free(
    model: &Model,
    settings: &McmcSettings,
    options: &RunOptions,
) -> Option<Result<Trace>> {
    let simulated_term = model.terms().iter().find(|term| term.is_simulated())?;
    // The pattern is exhaustive, so that a new setting cannot be ignored by accident.
    let McmcSettings {
        kernel,
        blocks,
        chain_numbers,
        warmup_draw_count,
        draw_count,
        initial_values: _,
        keep_warmup,
        // ABC never reparameterizes.
        allows_reparameterization: _,
        thinning_interval,
        stored_names,
        target,
        checkpoint_path,
        checkpoint_interval: _,
    } = settings;
    if !kernel.is::<Automatic>() || !blocks.is_empty() {
        return None;
    }
    let mcmc_only_settings = [
        ("initial", settings.has_initial_values()),
        ("warmup", warmup_draw_count.is_some()),
        ("keep_warmup", *keep_warmup),
        ("chain_numbers", chain_numbers.start > 0),
        ("thin", *thinning_interval != 1),
        ("store", stored_names.is_some()),
        ("until", target.is_some()),
        ("checkpoint", checkpoint_path.is_some()),
    ];
    if let Some((name, _)) = mcmc_only_settings.into_iter().find(|&(_, is_set)| is_set) {
        let message = format!(
            "a model with a Simulator is fitted by ABC-SMC, to which `{name}` does not apply; \
             `abc()` has its settings, such as `budget`"
        );
        return Some(Err(Error::new(ErrorKind::Settings, message)
            .in_variable(&simulated_term.name)
            .with_location(simulated_term.location)));
    }
    Some(
        model
            .abc()
            .with_run_options(options.clone())
            .chains(chain_numbers.len())
            .draws(*draw_count)
            .run(),
    )
}
