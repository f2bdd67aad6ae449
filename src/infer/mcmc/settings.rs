//! The settings that are particular to MCMC, and their validation.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use super::target::Target;
use crate::Result;
use crate::infer::kernel::Kernel;
use crate::model::Point;
use crate::runtime::check_count;

// Limits on input, far above any practical use. docs/guarantees.md lists them.
const MAX_CHAIN_COUNT: usize = 10_000;
const MAX_CHAIN_NUMBER: usize = 1_000_000_000;
const MAX_THINNING_INTERVAL: usize = 1_000_000;
pub(super) const MAX_WARMUP_DRAW_COUNT: usize = 100_000_000;

/// A block that the user named, with its kernel.
#[derive(Clone)]
pub(crate) struct BlockSettings {
    pub names: Vec<String>,
    pub kernel: Kernel,
}

#[derive(Clone)]
pub(crate) struct McmcSettings {
    /// The kernel of the continuous latents that no block names.
    pub kernel: Kernel,
    pub blocks: Vec<BlockSettings>,
    /// Each chain's number selects its random stream.
    pub chain_numbers: Range<usize>,
    /// `None` lets the adapters choose.
    pub warmup_draw_count: Option<usize>,
    pub draw_count: usize,
    pub initial_values: Point,
    pub keep_warmup: bool,
    /// Whether a kernel may use an adaptive parameterization.
    pub allows_reparameterization: bool,
    pub thinning_interval: usize,
    /// `None` stores every variable.
    pub stored_names: Option<Vec<String>>,
    pub target: Option<Target>,
    pub checkpoint_path: Option<PathBuf>,
    pub checkpoint_interval: Duration,
}

impl Default for McmcSettings {
    fn default() -> Self {
        Self {
            kernel: Kernel::default(),
            blocks: Vec::new(),
            chain_numbers: 0..4,
            warmup_draw_count: None,
            draw_count: 1000,
            initial_values: Point::new(),
            keep_warmup: false,
            allows_reparameterization: true,
            thinning_interval: 1,
            stored_names: None,
            target: None,
            checkpoint_path: None,
            checkpoint_interval: Duration::from_secs(10),
        }
    }
}

impl McmcSettings {
    pub(crate) fn chain_count(&self) -> usize {
        self.chain_numbers.len()
    }

    pub(crate) fn has_initial_values(&self) -> bool {
        self.initial_values.names().next().is_some()
    }

    pub(super) fn validate(&self) -> Result<()> {
        let chain_parameter = if self.chain_numbers.start == 0 {
            "chains"
        } else {
            "chain_numbers.len()"
        };
        check_count(chain_parameter, self.chain_count(), 1..=MAX_CHAIN_COUNT)?;
        check_count(
            "chain_numbers.end",
            self.chain_numbers.end,
            1..=MAX_CHAIN_NUMBER,
        )?;
        check_count("draws", self.draw_count, 1..=usize::MAX)?;
        check_count(
            "warmup",
            self.warmup_draw_count.unwrap_or(0),
            0..=MAX_WARMUP_DRAW_COUNT,
        )?;
        check_count("thin", self.thinning_interval, 1..=MAX_THINNING_INTERVAL)?;
        self.target.as_ref().map_or(Ok(()), Target::validate)
    }
}
