//! The moves that warm-up selected, and one chain's use of them.

use std::sync::Arc;

use super::local_move::LocalMove;
use super::space::MixedSpace;
use super::standardize::Standardization;
use super::table::ConfigurationTable;

/// The moves that end each sweep. It is constant after warm-up.
pub(crate) struct JumpPlan {
    pub(super) space: Arc<MixedSpace>,
    /// It may be empty.
    pub(super) table: ConfigurationTable,
    pub(super) moves: Vec<LocalMove>,
    pub(super) standardization: Standardization,
}

impl JumpPlan {
    /// Describes the moves, for a note.
    pub(crate) fn describe_moves(&self) -> String {
        let configuration_count = self.table.configurations.len();
        let mut parts = Vec::new();
        if configuration_count > 1 {
            parts.push(format!(
                "jumps between {configuration_count} configurations"
            ));
        }
        if !self.moves.is_empty() {
            parts.push(format!("{} moves of one or two elements", self.moves.len()));
        }
        parts.join(", and ")
    }
}
