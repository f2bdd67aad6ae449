//! Scalar special functions.
//!
//! The error function and the log gamma function come from `libm`, and the inverse error functions
//! from `statrs`. The rest are implemented here, because the one crate that has them all accurately
//! in the tails (`xsf`) has 80,000 lines, and took a tenth of the CPU time of a cold release build.
//! `scripts/special_functions.py` generates the coefficients and the tests' mpmath references.

mod asymptotic;
mod bessel;
mod coefficients;
mod gamma;
mod incomplete;
mod logistic;
mod normal;
mod quantile;
#[cfg(test)]
mod tests;

pub(crate) use libm::{erf, lgamma as ln_gamma};
pub(crate) use statrs::function::erf::{erf_inv, erfc_inv};

pub(crate) use super::simd::elementary::digamma;
pub(crate) use bessel::{bessel_i0_scaled, bessel_ratio_complement};
pub(crate) use gamma::{ln_beta, ln_beta_kernel, ln_gamma_kernel, pochhammer};
pub(crate) use incomplete::{differentiate_in_shape, ln_beta_cdf, ln_gamma_cdf, ln_gamma_survival};
pub(crate) use logistic::{ln_1m_exp, ln_sigmoid, logit, sigmoid};
pub(crate) use normal::{erfcx, ln_normal_cdf, normal_cdf, normal_quantile, owens_t};
pub(crate) use quantile::{
    beta_quantile, gamma_quantile, gamma_upper_quantile, student_t_quantile,
};
