//! A sampling problem: blocks of coordinates with their kernels, and how a state becomes a draw.

use std::sync::Arc;

use super::imputation::Imputer;
use super::settings::McmcSettings;
use crate::exec::Function;
use crate::expr::BlackBoxes;
use crate::infer::density::BlockDensity;
use crate::infer::jumps::MixedSpace;
use crate::infer::kernel::erased::DensitySource;
use crate::infer::kernel::{Kernel, Requirements};
use crate::lower::{InitialPoints, LoweredModel, PartialCentering};
use crate::math::Rng;
use crate::trace::{Observed, Variable, Warning, format_list};
use crate::{Error, ErrorKind, Result};

/// The number of names that a block's label lists.
const MAX_LABEL_NAME_COUNT: usize = 6;
/// A nominal sweep has this many evaluations of each block, and this fixed cost. The estimate sets
/// only the segment length and whether to use threads.
const EVALUATIONS_PER_SWEEP: f64 = 3.0;
const SWEEP_OVERHEAD_COST: f64 = 100.0;

/// Coordinates that one kernel updates together.
pub(super) struct Block {
    pub label: String,
    /// The indices of its coordinates in the state, in increasing order.
    pub coordinates: Vec<usize>,
    pub kernel: Kernel,
    pub density: BlockDensity,
    pub is_discrete: bool,
}

impl Block {
    /// Builds the density that `kernel` needs from `target`, and validates the kernel against it.
    pub(super) fn continuous(
        label: String,
        coordinates: Vec<usize>,
        kernel: &Kernel,
        target: BlockDensity,
        source: DensitySource,
    ) -> Result<Self> {
        let config = kernel.config();
        let density = config.build_density(target, source)?;
        config.validate(&density, coordinates.len())?;
        if config.requirements().needs_gradient && !density.has_gradient() {
            let message = format!(
                "the kernel for {label} needs a gradient, and this density has none; use \
                 `Metropolis`, or leave the choice to `sample()`"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(Self {
            label,
            coordinates,
            kernel: kernel.clone(),
            density,
            is_discrete: false,
        })
    }

    pub(super) fn dimension(&self) -> usize {
        self.coordinates.len()
    }

    pub(super) fn requirements(&self) -> Requirements {
        self.kernel.config().requirements()
    }

    /// The block's position within `state`.
    pub(super) fn gather(&self, state: &[f64]) -> Vec<f64> {
        self.coordinates.iter().map(|&index| state[index]).collect()
    }

    /// Writes the block's `position` into `state`.
    pub(super) fn scatter(&self, position: &[f64], state: &mut [f64]) {
        for (&index, &value) in self.coordinates.iter().zip(position) {
            state[index] = value;
        }
    }
}

/// A coordinate whose prior is improper.
pub(super) struct ImproperCoordinate {
    pub index: usize,
    pub latent_name: String,
    /// Whether the coordinate is the logarithm of a distance from a bound.
    pub is_logarithmic: bool,
}

/// The read-only description of what a run samples.
///
/// A chain's state is the `dimension` coordinates, followed by the parameters of `centering`.
#[derive(Default)]
pub(super) struct Problem {
    pub blocks: Vec<Block>,
    pub dimension: usize,
    /// The joint density, unless one continuous block has it.
    pub joint_density: Option<BlockDensity>,
    /// The terms of a single block that involve no data, if any other term does.
    pub prior_density: Option<BlockDensity>,
    /// The layout for joint moves, if there are discrete latents and at most one continuous
    /// block, whose kernel allows them.
    pub mixed_space: Option<Arc<MixedSpace>>,
    pub centering: Option<PartialCentering>,
    pub improper_coordinates: Vec<ImproperCoordinate>,
    /// Draws the missing values that have no coordinates.
    pub imputer: Option<Imputer>,
    /// Maps the coordinates, then any values from `imputer`, to a draw of `variables`. `None` is
    /// the identity.
    pub output_function: Option<Function>,
    pub variables: Vec<Variable>,
    pub observed: Vec<Observed>,
    pub warnings: Vec<Warning>,
    pub fingerprint: Option<u64>,
    pub has_ode: bool,
    pub black_boxes: BlackBoxes,
    /// `None` for a user's density.
    pub lowered: Option<LoweredModel>,
}

impl Problem {
    /// Whether one continuous block is the whole state, so that its density never changes.
    pub(super) fn is_single_block(&self) -> bool {
        self.joint_density.is_none()
    }

    pub(super) fn has_discrete_block(&self) -> bool {
        self.blocks.iter().any(|block| block.is_discrete)
    }

    pub(super) fn has_black_box(&self) -> bool {
        !self.black_boxes.0.is_empty()
    }

    /// The number of values in a stored draw.
    pub(super) fn column_count(&self) -> usize {
        self.variables.iter().map(Variable::size).sum()
    }

    /// The estimated cost of one sweep of one chain.
    pub(super) fn estimate_sweep_cost(&self) -> f64 {
        let costs = self.blocks.iter().map(|Block { density, .. }| {
            density
                .gradient_cost()
                .unwrap_or_else(|| density.value_cost())
        });
        SWEEP_OVERHEAD_COST + EVALUATIONS_PER_SWEEP * costs.sum::<f64>()
    }
}

/// A model or a user's density.
pub(super) trait ProblemSource: Send + Sync {
    /// Builds the problem, and draws an initial state for each chain.
    fn build_problem(
        &self,
        settings: &McmcSettings,
        rng: &mut Rng,
    ) -> Result<(Problem, InitialPoints)>;
}

/// Partitions the indices of `names` into blocks, each with its kernel. Whatever no block of
/// `settings` names is in a last block, with the main kernel.
pub(super) fn partition_into_blocks<'a>(
    names: &[&str],
    settings: &'a McmcSettings,
) -> Result<Vec<(Vec<usize>, &'a Kernel)>> {
    let main_block_index = settings.blocks.len();
    let mut block_indices = vec![main_block_index; names.len()];
    for (block_index, block) in settings.blocks.iter().enumerate() {
        for name in &block.names {
            let name_error = |message: &str| Error::new(ErrorKind::Name, message).in_variable(name);
            let index = names
                .iter()
                .position(|candidate| candidate == name)
                .ok_or_else(|| name_error("`block` names this, but it is not a latent"))?;
            if block_indices[index] != main_block_index {
                return Err(name_error("`block` names this latent twice"));
            }
            block_indices[index] = block_index;
        }
    }
    let kernels = settings
        .blocks
        .iter()
        .map(|block| &block.kernel)
        .chain([&settings.kernel]);
    let mut blocks: Vec<_> = kernels.map(|kernel| (Vec::new(), kernel)).collect();
    for (index, block_index) in block_indices.into_iter().enumerate() {
        blocks[block_index].0.push(index);
    }
    blocks.retain(|(members, _)| !members.is_empty());
    Ok(blocks)
}

pub(super) fn format_block_label(names: &[&str], members: &[usize]) -> String {
    format_list(
        members.iter().map(|&index| names[index].to_owned()),
        MAX_LABEL_NAME_COUNT,
    )
}

pub(super) fn empty_problem_error() -> Error {
    Error::new(
        ErrorKind::Unsupported,
        "there is nothing to sample: the model has no latent that can vary",
    )
}
