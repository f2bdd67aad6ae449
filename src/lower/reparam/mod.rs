//! Reparameterisation: the choice of each latent's coordinates, and the adaptive partial centering
//! of hierarchical latents.
//!
//! A hierarchical latent is `x = location + scale * z` for a standard variate `z`. Suppose that the
//! rest of the model acted on `x` as one Gaussian pseudo-observation, with precision `r^2` and mean
//! `m / r`. The conditional posterior of `z` would then be normal, with
//!
//! ```text
//! sd   = 1 / sqrt(1 + r^2 * scale^2)
//! mean = sd^2 * scale * r * (m - r * location)
//! ```
//!
//! and the sampler moves the standardised deviation `(z - mean) / sd`. `r = 0` gives the
//! non-centred form, and a large `r` the centred form. Unlike a fixed mixture of the two, this
//! suits every value of `scale`. If the data have an uncertain noise scale, `r` and `m` are divided
//! by it. The change of variables is exact for any `r` and `m`, which are `sqrt_precision` and
//! `scaled_mean` in the code. Warm-up fits them to the curvature of the log density.

mod centering;
mod choose;
mod correlated;
mod detect;
mod detect_series;
mod elementwise;
mod groups;
mod hierarchy;
mod rows;
mod series;
mod state;
mod transform;

pub(crate) use centering::PartialCentering;
pub(super) use choose::{SitePlan, choose_transforms};
pub(super) use groups::CenteringGroups;
pub(super) use hierarchy::Hierarchy;
pub use transform::Parameterization;
pub(crate) use transform::SiteTransform;
