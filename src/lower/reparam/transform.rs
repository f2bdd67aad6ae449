//! The maps from a sampler's coordinates to the values of a latent.

use super::rows::CorrelatedRows;
use super::series::LinearSeries;
use crate::dist::{Dist, LocationScale, Normal};
use crate::expr::{Expr, Shape, exp, greater, ln, select};
use crate::lower::analysis::flatten;
use crate::transform::Support;

/// The space in which a kernel asks to update a latent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Parameterization {
    /// The values themselves. Discrete latents always use this.
    Constrained,
    /// Unconstrained space, through the transform of the support.
    Unconstrained,
    /// Unconstrained space, with a partial centering of hierarchies that warm-up adapts.
    Adaptive,
}

/// The transform that lowering chose for one latent.
#[derive(Clone)]
pub(crate) enum SiteTransform {
    Identity,
    /// The transform of the latent's support.
    Support,
    /// The non-centred form of a latent that the model declares in centred form.
    NonCentered(NonCenteredForm),
}

/// A latent as a function of independent standard variates `z`.
#[derive(Clone)]
pub(crate) enum NonCenteredForm {
    Elementwise(LocationScale),
    Series(LinearSeries),
    Rows {
        rows: CorrelatedRows,
        /// Positive if the arguments of the latent's distribution are valid.
        validity: Expr,
    },
    /// A zero-sum normal of `shape`, whose free coordinates are independent with sd `scale`. That is a
    /// scalar, or has an element for each coordinate.
    ZeroSum {
        scale: Expr,
        shape: Shape,
    },
}

impl NonCenteredForm {
    /// The distribution of each element of `z`.
    pub(in crate::lower) fn standard_dist(&self) -> Dist {
        match self {
            Self::Elementwise(form) => form.standard.clone(),
            Self::Series(_) | Self::Rows { .. } | Self::ZeroSum { .. } => Normal(0, 1),
        }
    }

    /// The shape of `z`, for a latent of `latent_shape`.
    pub(in crate::lower) fn standard_shape(&self, latent_shape: &Shape) -> Shape {
        match self {
            Self::ZeroSum { shape, .. } => Shape::new(&[Support::ZeroSum.free_size(shape)]),
            _ => Shape::new(latent_shape.dims()),
        }
    }

    /// The pointwise log density of `z`, which replaces the latent's prior. Like that prior, it is
    /// minus infinity where the scale is invalid.
    pub(in crate::lower) fn build_prior(&self, z: &Expr) -> Expr {
        let must_be_positive = match self {
            Self::Elementwise(form) => &form.scale,
            Self::Series(series) => &series.scale,
            Self::Rows { validity, .. } => validity,
            Self::ZeroSum { scale, .. } => scale,
        };
        let mut guard = select(greater(must_be_positive, 0.0), 0.0, f64::NEG_INFINITY);
        if guard.size() == z.size() {
            guard = guard.reshape(z.shape().clone());
        }
        self.standard_dist().log_density_in_support(z) + guard
    }

    /// The latent's value for the standard variates `z`.
    pub(in crate::lower) fn to_value(&self, z: &Expr) -> Expr {
        match self {
            Self::Elementwise(form) => {
                let value = &form.location + &form.scale * z;
                if form.exponentiated {
                    exp(value)
                } else {
                    value
                }
            }
            Self::Series(series) => series.to_values(&flatten(z)).reshape(z.shape().clone()),
            Self::Rows { rows, .. } => rows.to_values(z),
            Self::ZeroSum { scale, shape } => Support::ZeroSum.constrain(&(scale * z), shape).0,
        }
    }

    /// The inverse of [`to_value`](Self::to_value).
    pub(in crate::lower) fn standardize(&self, value: &Expr) -> Expr {
        match self {
            Self::Elementwise(form) if form.exponentiated => {
                (ln(value) - &form.location) / &form.scale
            }
            Self::Elementwise(form) => (value - &form.location) / &form.scale,
            Self::Series(series) => series.standardize(&flatten(value)),
            Self::Rows { rows, .. } => rows.standardize(value),
            Self::ZeroSum { scale, .. } => Support::ZeroSum.unconstrain(value) / scale,
        }
    }
}
