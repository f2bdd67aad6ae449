//! Arranges discrete latents so that one run of a program evaluates proposals for many elements.
//!
//! An update group is one element, or one row of counts with a fixed total. Groups that share no
//! factor of the density are conditionally independent. The groups are therefore coloured, and all
//! those of one colour are updated together: chromatic Gibbs sampling (Gonzalez et al. 2011). If
//! every group shares one factor, each has a colour of its own.

mod coloring;
mod factors;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use coloring::UpdateGroup;
pub(crate) use factors::Factors;

use super::analysis::DiscreteInput;
use super::passes::insert_call_guards;
use super::site::{Site, StateInput};
use crate::expr::axis_ops::last_axis_len;
use crate::expr::{Expr, ExprLowering};
use crate::ir::NodeId;
use crate::model::{Latent, Model};
use crate::transform::Support;
use crate::{Error, ErrorKind, Result};

/// A latent is enumerated if each element has at most this many values. This limit and the next
/// are heuristics that trade exact draws against one evaluation for each value.
const MAX_ENUMERATED_VALUES: f64 = 32.0;
/// A latent is also enumerated if its elements have at most this many values in total.
const MAX_TOTAL_ENUMERATED_VALUES: f64 = 256.0;
/// The largest integer that `f64` distinguishes from both of its neighbours.
const MAX_EXACT_INTEGER: f64 = ((1u64 << 53) - 1) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum UpdateKind {
    /// A Gibbs update, which evaluates every value of an element.
    Enumerate,
    /// A random-walk Metropolis update on the integers.
    RandomWalk,
    /// A Metropolis update that transfers counts between two elements of a row.
    Transfer,
}

/// Discrete latents that one kernel updates.
#[derive(Debug)]
pub(crate) struct DiscreteBlock {
    /// The indices of the latents in the model.
    pub latents: Vec<usize>,
    pub update_kind: UpdateKind,
    /// The inclusive lower and upper bound of each element, where they are constant. The density is
    /// zero outside any other bounds.
    pub bounds: Vec<[f64; 2]>,
    /// The update groups of each colour, no two of which share a factor.
    pub colors: Vec<Vec<UpdateGroup>>,
}

/// A discrete latent, and how it is updated.
struct DiscreteLatent {
    index: usize,
    update_kind: UpdateKind,
    /// The number of elements in one update group.
    group_size: usize,
    bounds: Vec<[f64; 2]>,
}

/// Latents with equal keys form one block. Every latent of a block pays for each run of the block's
/// program, so latents whose costs differ by orders of magnitude are kept apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BlockKey {
    update_kind: UpdateKind,
    /// The base-2 logarithm of the number of program runs in one update.
    log_run_count: u32,
    /// The base-16 logarithm of the number of elements.
    log_size: u32,
}

impl DiscreteLatent {
    fn new(model: &Model, importer: &mut ExprLowering, index: usize) -> Result<Self> {
        let latent = &model.latents()[index];
        let size = latent.variable.size();
        if let Support::Counts { total } = &latent.support {
            if !total.is_constant() {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    "counts whose total depends on a latent cannot be sampled; give each count \
                     its own distribution, such as a Poisson, and derive the total",
                ));
            }
            return Ok(Self {
                index,
                update_kind: UpdateKind::Transfer,
                group_size: last_axis_len(latent.variable.shape()),
                bounds: vec![[0.0, MAX_EXACT_INTEGER]; size],
            });
        }
        let bounds = evaluate_bounds(importer, latent)?;
        let value_count = max_value_count(&bounds);
        let has_few_values = value_count <= MAX_ENUMERATED_VALUES
            || value_count * size as f64 <= MAX_TOTAL_ENUMERATED_VALUES;
        // Categories have no order that a random walk could exploit.
        let is_categorical = model
            .statements()
            .get(&latent.name)
            .and_then(|statement| statement.dist())
            .is_some_and(|dist| dist.name() == "Categorical");
        Ok(Self {
            index,
            update_kind: if has_few_values || is_categorical {
                UpdateKind::Enumerate
            } else {
                UpdateKind::RandomWalk
            },
            group_size: 1,
            bounds,
        })
    }

    fn block_key(&self) -> BlockKey {
        let run_count = match self.update_kind {
            UpdateKind::Enumerate => max_value_count(&self.bounds) as usize,
            _ => self.group_size,
        };
        BlockKey {
            update_kind: self.update_kind,
            log_run_count: run_count.ilog2(),
            log_size: self.bounds.len().ilog(16),
        }
    }
}

/// The integer bounds of each element of `latent`. A bound that is absent or not constant is
/// replaced by `MAX_EXACT_INTEGER` or its negation.
fn evaluate_bounds(importer: &mut ExprLowering, latent: &Latent) -> Result<Vec<[f64; 2]>> {
    let mut evaluate = |bound: Option<&Expr>, default: f64| -> Result<Arc<[f64]>> {
        let id = bound.map(|bound| importer.lower(bound)).transpose()?;
        let values = id.and_then(|id| importer.graph.shared_values(id));
        Ok(values.unwrap_or_else(|| [default].into()))
    };
    let (lower, upper) = latent.support.bounds();
    let lower = evaluate(lower, -MAX_EXACT_INTEGER)?;
    let upper = evaluate(upper, MAX_EXACT_INTEGER)?;
    let element_bounds = |index: usize| {
        [
            lower[index % lower.len()].ceil().max(-MAX_EXACT_INTEGER),
            upper[index % upper.len()].floor().min(MAX_EXACT_INTEGER),
        ]
    };
    Ok((0..latent.variable.size()).map(element_bounds).collect())
}

/// The maximum number of integers between any pair of inclusive `bounds`.
pub(crate) fn max_value_count<'a>(bounds: impl IntoIterator<Item = &'a [f64; 2]>) -> f64 {
    bounds
        .into_iter()
        .map(|[lower, upper]| upper - lower + 1.0)
        .fold(1.0, f64::max)
}

/// Partitions the discrete latents of `model` into blocks, and compiles the factors of `terms` that
/// depend on each block.
pub(super) fn compile_blocks(
    model: &Model,
    importer: &mut ExprLowering,
    sites: &[Site],
    state_inputs: &[StateInput],
    terms: &[NodeId],
) -> Result<Vec<(DiscreteBlock, Factors)>> {
    let partition = partition_latents(model, importer)?;
    let mut blocks = Vec::new();
    if partition.is_empty() {
        return Ok(blocks);
    }
    let mut graph = importer.graph.clone();
    for (key, latents) in partition {
        let inputs: Vec<DiscreteInput> = latents
            .iter()
            .map(|latent| DiscreteInput {
                id: sites[latent.index].input,
                group_size: latent.group_size,
                bounds: &latent.bounds,
            })
            .collect();
        let terms = if importer.black_boxes.0.is_empty() {
            terms
        } else {
            let active_inputs: Vec<NodeId> = inputs.iter().map(|input| input.id).collect();
            &insert_call_guards(&mut graph, terms, &[], &active_inputs)
        };
        let (factors, factor_scopes) = Factors::compile(&mut graph, terms, &inputs, state_inputs);
        let block = DiscreteBlock {
            latents: latents.iter().map(|latent| latent.index).collect(),
            update_kind: key.update_kind,
            colors: coloring::color_groups(&inputs, &factor_scopes),
            bounds: latents
                .into_iter()
                .flat_map(|latent| latent.bounds)
                .collect(),
        };
        blocks.push((block, factors));
    }
    Ok(blocks)
}

fn partition_latents(
    model: &Model,
    importer: &mut ExprLowering,
) -> Result<BTreeMap<BlockKey, Vec<DiscreteLatent>>> {
    let mut partition = BTreeMap::<_, Vec<_>>::new();
    for (index, latent) in model.latents().iter().enumerate() {
        if latent.support.is_discrete() && latent.variable.size() > 0 {
            let discrete = DiscreteLatent::new(model, importer, index).map_err(|error| {
                error
                    .in_variable(&latent.name)
                    .with_location(latent.location)
            })?;
            partition
                .entry(discrete.block_key())
                .or_default()
                .push(discrete);
        }
    }
    Ok(partition)
}
