//! The kinds of hierarchy whose centering warm-up can adapt.

use super::rows::CorrelatedRows;
use super::series::LinearSeries;
use crate::expr::Expr;
use crate::lower::analysis::AffineObservation;

/// The quantity that a model computes from the standard variates `z`, and that its data inform.
///
/// `noise` is the uncertain scale of the residuals through which the data observe that quantity.
pub(in crate::lower) enum Hierarchy {
    /// `location + scale * z`, or `location + dot(scale, z)` if `scale` is a square matrix.
    LocationScale {
        location: Expr,
        scale: Expr,
        noise: Option<Expr>,
    },
    /// Short correlated vectors, which are the rows of `z`, or its columns if `is_transposed`.
    Rows {
        rows: CorrelatedRows,
        is_transposed: bool,
        noise: Option<Expr>,
    },
    Series {
        series: LinearSeries,
        /// Candidates in increasing order of preference. There is at least one.
        observations: Vec<AffineObservation>,
    },
}

impl Hierarchy {
    pub(super) fn location_scale(location: Expr, scale: Expr) -> Self {
        Self::LocationScale {
            location,
            scale,
            noise: None,
        }
    }

    pub(super) fn rows(rows: CorrelatedRows, is_transposed: bool) -> Self {
        Self::Rows {
            rows,
            is_transposed,
            noise: None,
        }
    }

    /// The noise scale, which is 1 if there is none.
    pub(super) fn noise(&self) -> Expr {
        match self {
            Self::LocationScale {
                noise: Some(noise), ..
            }
            | Self::Rows {
                noise: Some(noise), ..
            } => noise.clone(),
            _ => 1.into(),
        }
    }

    /// The expressions on which the change of variables depends.
    pub(super) fn parameters(&self) -> Vec<Expr> {
        match self {
            Self::LocationScale {
                location, scale, ..
            } => vec![location.clone(), scale.clone(), self.noise()],
            Self::Rows { rows, .. } => {
                vec![rows.location.clone(), rows.factor.clone(), self.noise()]
            }
            Self::Series {
                series,
                observations,
            } => series.parameters(&observations[observations.len() - 1]),
        }
    }

    /// Drops the noise scale or the preferred observation, either of which may depend on the latent
    /// itself. Returns false if there is nothing to drop.
    pub(in crate::lower) fn simplify(&mut self) -> bool {
        match self {
            Self::LocationScale { noise, .. } | Self::Rows { noise, .. } => noise.take().is_some(),
            Self::Series { observations, .. } => {
                observations.len() > 1 && observations.pop().is_some()
            }
        }
    }
}
