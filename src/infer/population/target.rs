//! A model as the target of a population: a prior that can be sampled, and a likelihood.

use super::boundary::Unconstrainer;
use super::particle::ParticleEvaluator;
use crate::expr::{Expr, Shape};
use crate::ir::NodeId;
use crate::lower::{CompiledDensity, LoweredModel, Simulation, SimulationWorkspace, StatementPlan};
use crate::math::{Rng, variates};
use crate::model::{Latent, Model, StatementKind, Term, TermKind};
use crate::transform::Support;
use crate::{Error, ErrorKind, Result};

/// The documented limit. Fitting a proposal takes time cubic in the dimension.
const MAX_DIMENSION: usize = 500;

/// The prior and the likelihood of a model, on the unconstrained space.
pub(crate) struct PopulationTarget {
    pub dimension: usize,
    /// Whether the model has any term other than priors and simulators.
    pub has_likelihood: bool,
    pub evaluator: ParticleEvaluator,
    prior: PriorSimulation,
    unconstrainer: Unconstrainer,
}

/// The forward simulation of a model's latents.
struct PriorSimulation {
    simulation: Simulation,
    output_size: usize,
    /// The index in the output of each element of each latent. The output also has the observed
    /// elements of a variable that is partly imputed.
    latent_indices: Vec<usize>,
}

/// One thread's workspace for drawing from the prior.
pub(crate) struct PriorSampler<'a> {
    target: &'a PopulationTarget,
    workspace: SimulationWorkspace<'a>,
    unconstrainer: Unconstrainer,
    density: CompiledDensity,
    output: Vec<f64>,
    latent_values: Vec<f64>,
}

impl PopulationTarget {
    /// `method` is the name that errors give.
    pub(crate) fn new(posterior: &mut LoweredModel, method: &str) -> Result<Self> {
        let model = posterior.model.clone();
        let latents = model.latents();
        let dimension = posterior.dimension();
        if dimension > MAX_DIMENSION {
            let message = format!(
                "{method} takes at most {MAX_DIMENSION} coordinates, but the model has {dimension}"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        for latent in latents {
            check_prior(&model, latent, method).map_err(|error| {
                error
                    .in_variable(&latent.name)
                    .with_location(latent.location)
            })?;
        }
        // The log Jacobians follow the model's own terms.
        let mut prior_terms = posterior
            .log_density_terms(true)
            .split_off(model.terms().len());
        let mut likelihood_terms = Vec::new();
        for (index, term) in model.terms().iter().enumerate() {
            if !term.is_simulated() {
                let split = split_term(posterior, term, posterior.terms[index])?;
                prior_terms.extend(split.prior);
                likelihood_terms.extend(split.likelihood);
            }
        }
        let all_latents: Vec<usize> = (0..latents.len()).collect();
        let discrete_coordinates = latents
            .iter()
            .zip(&posterior.sites)
            .filter(|(latent, _)| latent.support.is_discrete())
            .flat_map(|(_, site)| site.range.clone())
            .collect();
        let evaluator = ParticleEvaluator::new(
            posterior.compile_density(&all_latents, &prior_terms),
            posterior.compile_density(&all_latents, &likelihood_terms),
            discrete_coordinates,
            dimension,
        );
        Ok(Self {
            dimension,
            has_likelihood: !likelihood_terms.is_empty(),
            evaluator,
            prior: PriorSimulation::new(&model)?,
            unconstrainer: Unconstrainer::new(latents)?,
        })
    }

    pub(crate) fn build_prior_sampler(&self) -> PriorSampler<'_> {
        PriorSampler {
            target: self,
            workspace: self.prior.simulation.new_workspace(),
            unconstrainer: self.unconstrainer.clone(),
            density: self.evaluator.prior.clone(),
            output: vec![0.0; self.prior.output_size],
            latent_values: Vec::new(),
        }
    }
}

impl PriorSimulation {
    fn new(model: &Model) -> Result<Self> {
        let mut steps = Vec::new();
        let mut output_size = 0;
        let mut latent_indices = Vec::new();
        let mut remaining_latents = model.latents().iter().peekable();
        for (name, statement) in model.statements() {
            let latent = remaining_latents.next_if(|latent| latent.name == *name);
            steps.push(StatementPlan {
                is_drawn: latent.is_some(),
                is_stored: latent.is_some(),
                supplied_elements: Vec::new(),
            });
            if let Some(latent) = latent {
                let size = statement.value.size();
                match &latent.imputed_indices {
                    Some(missing) => {
                        latent_indices.extend(missing.iter().map(|index| output_size + index))
                    }
                    None => latent_indices.extend(output_size..output_size + size),
                }
                output_size += size;
            }
        }
        Ok(Self {
            simulation: Simulation::new(model, steps)?,
            output_size,
            latent_indices,
        })
    }
}

impl PriorSampler<'_> {
    /// Writes a draw to `position`. It is not finite if the model gives the draw zero density.
    pub(crate) fn draw(&mut self, rng: &mut Rng, position: &mut [f64]) -> Result<()> {
        match self.workspace.run(rng, &[], &mut self.output) {
            // The density is zero wherever one latent is an invalid argument for another.
            Err(error) if error.kind() == ErrorKind::Parameter => {
                position.fill(f64::NAN);
                return Ok(());
            }
            result => result?,
        }
        let indices = &self.target.prior.latent_indices;
        self.latent_values.clear();
        self.latent_values
            .extend(indices.iter().map(|&index| self.output[index]));
        self.unconstrainer
            .unconstrain(&mut self.latent_values, &mut self.density, rng, position);
        for &index in &self.target.evaluator.discrete_coordinates {
            position[index] += variates::uniform(rng) - 0.5;
        }
        Ok(())
    }
}

/// Rejects a latent whose forward simulation does not follow the density that the model gives it.
fn check_prior(model: &Model, latent: &Latent, method: &str) -> Result<()> {
    let Some(dist) = model.statements()[&latent.name].dist() else {
        return Ok(());
    };
    let reject = |kind, reason: &str| {
        Err(Error::new(
            kind,
            format!("{method} starts from draws of the prior, {reason}"),
        ))
    };
    if !dist.is_proper() {
        let reason = format!(
            "but {} is improper and has none; give it a proper prior",
            dist.name()
        );
        return reject(ErrorKind::Improper, &reason);
    }
    if latent.imputed_indices.is_some() && (dist.event_rank() > 0 || dist.has_atoms()) {
        return reject(
            ErrorKind::Unsupported,
            "and cannot draw the missing values of a multivariate or censored observation; \
             use `sample()`",
        );
    }
    let has_array_argument = dist.args().iter().any(|arg| !arg.shape().is_scalar());
    let is_constant = dist.args().iter().all(Expr::is_constant);
    if matches!(latent.support, Support::Ordered { .. }) && has_array_argument && !is_constant {
        return reject(
            ErrorKind::Unsupported,
            "but these elements are not exchangeable, so the probability that they are ordered \
             depends on other latents; give them all one prior, or constant arguments",
        );
    }
    Ok(())
}

/// The contributions of one term of the log density.
struct SplitTerm {
    prior: Option<NodeId>,
    likelihood: Option<NodeId>,
}

/// Splits `term`, whose node is `node`. The density of an imputed value counts as its prior.
fn split_term(posterior: &mut LoweredModel, term: &Term, node: NodeId) -> Result<SplitTerm> {
    let model = posterior.model.clone();
    match (term.kind, &model.statements()[&term.name].kind) {
        (TermKind::Prior { .. }, _) => Ok(SplitTerm {
            prior: Some(node),
            likelihood: None,
        }),
        (_, StatementKind::Observed { data, .. }) if !data.missing.is_empty() => {
            let observed_rows: Vec<usize> = (0..term.log_density.size())
                .filter(|row| data.missing.binary_search(row).is_err())
                .collect();
            let mut import_rows = |rows: &[usize]| {
                let selected = term
                    .log_density
                    .gather(rows.iter().copied(), Shape::new(&[rows.len()]));
                (!rows.is_empty())
                    .then(|| posterior.importer.lower(&selected))
                    .transpose()
            };
            Ok(SplitTerm {
                prior: import_rows(&data.missing)?,
                likelihood: import_rows(&observed_rows)?,
            })
        }
        _ => Ok(SplitTerm {
            prior: None,
            likelihood: Some(node),
        }),
    }
}
