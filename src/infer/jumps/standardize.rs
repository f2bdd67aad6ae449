//! Coordinates for the continuous kernel whose scale does not depend on the configuration.
//!
//! A coefficient can be a thousand times wider when its indicator is 0 than when it is 1, and no
//! single metric or step size serves both. So the kernel moves in the whitened coordinates of a
//! Gaussian that is a function of the configuration. The configuration is constant during that
//! update, so the Jacobian is too.

use super::coupling::MIN_SCALE_RATIO;
use super::local_move::LocalMove;

/// A continuous coordinate that takes its location and scale from a local move.
#[derive(Clone, Copy)]
pub(super) struct ScaledCoordinate {
    pub(super) move_index: usize,
    /// Its index in the move's subset.
    pub(super) row: usize,
}

/// The source of the Gaussian of a configuration.
pub(super) enum Standardization {
    /// The fit of the nearest configuration of the table.
    Table,
    /// A diagonal Gaussian. Coordinates that are `None` are left as they are.
    Diagonal(Vec<Option<ScaledCoordinate>>),
}

impl Standardization {
    /// Assigns each coordinate to the single-element move that changes its scale most, if any does.
    pub(super) fn from_moves(moves: &[LocalMove], dimension: usize) -> Self {
        let mut sources = vec![None; dimension];
        let mut max_ratios = vec![MIN_SCALE_RATIO; dimension];
        for (move_index, local_move) in moves.iter().enumerate() {
            let fits = || local_move.variants.iter().map(|variant| &variant.fit);
            if local_move.coordinates.len() > 1 || !fits().all(|fit| fit.is_at_mode) {
                continue;
            }
            for (row, &index) in local_move.subset.iter().enumerate() {
                let scales = || fits().map(|fit| fit.gaussian.scale[row]);
                let ratio = scales().fold(0.0, f64::max) / scales().fold(f64::INFINITY, f64::min);
                if ratio > max_ratios[index] {
                    max_ratios[index] = ratio;
                    sources[index] = Some(ScaledCoordinate { move_index, row });
                }
            }
        }
        Self::Diagonal(sources)
    }

    pub(super) fn is_standardized(&self, index: usize) -> bool {
        match self {
            Self::Table => true,
            Self::Diagonal(sources) => sources[index].is_some(),
        }
    }
}
