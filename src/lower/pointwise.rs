//! The log-likelihood of each observation, compiled for one block of observations at a time.

use rustc_hash::FxHashMap;

use super::passes::select_rows;
use crate::exec::{Function, Inputs, Layout};
use crate::expr::{ExprLowering, Shape};
use crate::ir::{NodeId, Op};
use crate::model::{Model, StatementKind, Term};
use crate::{Error, ErrorKind, Result};

/// Some events of one observed statement, none of which is missing.
#[derive(Clone)]
pub(crate) struct Observations {
    pub name: String,
    /// The statement's batch shape, which excludes the axes of an event.
    pub shape: Shape,
    /// The flat indices of the events in `shape`.
    pub indices: Vec<usize>,
    /// The log-likelihood of every event of the statement.
    log_likelihood: NodeId,
}

/// The pointwise log-likelihood of a model, as a function of the values of its latents.
pub(crate) struct PointwiseLikelihood {
    importer: ExprLowering,
    /// Maps each variable of the graph to the index of its latent.
    latent_indices: FxHashMap<NodeId, usize>,
    observations: Vec<Observations>,
}

impl PointwiseLikelihood {
    pub(crate) fn new(model: &Model) -> Result<Self> {
        let mut importer = ExprLowering::new();
        let mut latent_indices = FxHashMap::default();
        for (index, latent) in model.latents().iter().enumerate() {
            latent_indices.insert(importer.bind_new_variable(&latent.variable), index);
        }
        let mut observations = Vec::new();
        for term in model.terms() {
            let indices = find_observed_events(model, term)?;
            if !indices.is_empty() {
                observations.push(Observations {
                    name: term.name.clone(),
                    shape: term.log_density.shape().clone(),
                    indices,
                    log_likelihood: importer.lower(&term.log_density)?,
                });
            }
        }
        if observations.is_empty() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "the model has no observed data, and so no log-likelihood",
            ));
        }
        Ok(Self {
            importer,
            latent_indices,
            observations,
        })
    }

    /// Splits the observations, in order, into blocks of at most `max_block_size` events.
    pub(crate) fn split_into_blocks(&self, max_block_size: usize) -> Vec<Vec<Observations>> {
        let mut blocks: Vec<Vec<Observations>> = Vec::new();
        let mut remaining_capacity = 0;
        for observations in &self.observations {
            for indices in observations.indices.chunks(max_block_size) {
                let chunk = Observations {
                    name: observations.name.clone(),
                    shape: observations.shape.clone(),
                    indices: indices.to_vec(),
                    log_likelihood: observations.log_likelihood,
                };
                match blocks.last_mut() {
                    Some(block) if indices.len() <= remaining_capacity => block.push(chunk),
                    _ => {
                        blocks.push(vec![chunk]);
                        remaining_capacity = max_block_size;
                    }
                }
                remaining_capacity -= indices.len();
            }
        }
        blocks
    }

    /// Compiles the log-likelihood of each event of `block`. Also returns the indices of the
    /// latents that are the function's inputs, in order.
    pub(crate) fn compile_block(&self, block: &[Observations]) -> (Function, Vec<usize>) {
        // The block's rows of the data are freed with this copy, which shares the other constants.
        let mut graph = self.importer.graph.clone();
        let mut outputs = Vec::new();
        for observations in block {
            let event_count = observations.shape.size();
            let mut output = observations.log_likelihood;
            if observations.indices.len() < event_count {
                let rows = observations.indices.iter().map(|&index| index as u32);
                output = select_rows(&mut graph, output, event_count, &rows.collect());
            }
            outputs.push(output);
        }
        let mut variables = graph.reachable(&outputs, |_| true);
        variables.retain(|&id| matches!(graph[id].op, Op::Variable));
        let inputs = Inputs {
            active: &variables,
            fixed: &[],
        };
        let function = Function::compile(&mut graph, inputs, &outputs, Layout::Single);
        let latents = variables.iter().map(|id| self.latent_indices[id]).collect();
        (function, latents)
    }
}

/// The flat indices of the events of `term` that have data. There are none unless it is observed.
fn find_observed_events(model: &Model, term: &Term) -> Result<Vec<usize>> {
    let StatementKind::Observed { data, .. } = &model.statements()[&term.name].kind else {
        return Ok(Vec::new());
    };
    let shape = term.log_density.shape();
    let event_size = data.values.size() / shape.size().max(1);
    let mut missing_counts = vec![0; shape.size()];
    for index in data.missing.iter() {
        missing_counts[index / event_size] += 1;
    }
    let is_partly_missing = |count: &usize| (1..event_size).contains(count);
    if let Some(event) = missing_counts.iter().position(is_partly_missing) {
        let message = format!(
            "the observation{} is partly missing, so its log-likelihood would include imputed \
             values",
            shape.format_subscript(event)
        );
        return Err(Error::new(ErrorKind::Unsupported, message)
            .in_variable(&term.name)
            .with_location(term.location));
    }
    Ok((0..shape.size())
        .filter(|&event| missing_counts[event] == 0)
        .collect())
}
