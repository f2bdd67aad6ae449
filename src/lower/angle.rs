//! Rotations of latents that are angles. A rotation of the circle has a Jacobian of 1.

use std::f64::consts::{PI, TAU};

use crate::expr::{Expr, floor};
use crate::model::Latent;
use crate::transform::Support;

/// Whether `latent` has a circular prior on the whole interval from `-pi` to `pi`.
pub(crate) fn is_angle(latent: &Latent) -> bool {
    let (Some(lower), Some(upper)) = latent.support.bounds() else {
        return false;
    };
    lower.literal() == Some(&[-PI])
        && upper.literal() == Some(&[PI])
        && matches!(latent.support, Support::Interval { .. })
        && latent
            .dist
            .as_ref()
            .is_some_and(|dist| dist.name().contains("VonMises"))
}

/// `angle + rotation`, wrapped into the interval from `-pi` to `pi`.
pub(super) fn rotate_angle(angle: &Expr, rotation: &Expr) -> Expr {
    let sum = angle + rotation;
    &sum - TAU * floor(&sum / TAU + 0.5)
}
