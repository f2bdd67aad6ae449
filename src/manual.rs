//! The pages of the manual, so that their examples are compiled and run.

#[doc = include_str!("../docs/distributions.md")]
mod distributions {}

#[doc = include_str!("../docs/diagnostics.md")]
mod diagnostics {}

#[cfg(feature = "plot")]
#[doc = include_str!("../docs/workflow.md")]
mod workflow {}

#[cfg(feature = "plot")]
#[doc = include_str!("../docs/gallery.md")]
mod gallery {}

#[cfg(feature = "zarr")]
#[doc = include_str!("../docs/stored-format.md")]
mod stored_format {}

#[doc = include_str!("../docs/long-runs.md")]
mod long_runs {}

#[doc = include_str!("../docs/discrete-latents.md")]
mod discrete_latents {}

#[doc = include_str!("../docs/calibration.md")]
mod calibration {}

#[doc = include_str!("../docs/optimisation.md")]
mod optimisation {}

#[doc = include_str!("../docs/smc-and-abc.md")]
mod smc_and_abc {}

#[doc = include_str!("../README.md")]
mod readme {}

#[doc = include_str!("../docs/kernels.md")]
mod kernels {}

#[doc = include_str!("../docs/language.md")]
mod language {}

#[doc = include_str!("../docs/from-pymc-and-stan.md")]
mod from_pymc_and_stan {}

#[doc = include_str!("../docs/costly-models.md")]
mod costly_models {}

#[doc = include_str!("../docs/writing-a-kernel.md")]
mod writing_a_kernel {}
