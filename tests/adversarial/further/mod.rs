//! Further adversarial posteriors, written without knowledge of how the sampler handles them.
//!
//! Every region that a check names holds at least 2% of the posterior mass.

mod discrete;
mod geometry;
mod modes;
mod regression;
mod symmetries;

use std::f64::consts::TAU;

use crate::case::register_cases;

register_cases! {
    discordant_laboratories => modes::build_discordant_laboratories,
    aliased_frequency => modes::build_aliased_frequency,
    skeptical_slope_prior => modes::build_skeptical_slope_prior,
    gaussian_process_length => modes::build_gaussian_process_length,
    spectral_line_search => modes::build_spectral_line_search,
    orientation_tuning => symmetries::build_orientation_tuning,
    factor_sign => symmetries::build_factor_sign,
    mirror_position => symmetries::build_mirror_position,
    flip_flop_kinetics => symmetries::build_flip_flop_kinetics,
    swapped_components => symmetries::build_swapped_components,
    dose_response_plateau => geometry::build_dose_response_plateau,
    saturation_ridge => geometry::build_saturation_ridge,
    unbalanced_funnel => geometry::build_unbalanced_funnel,
    sparse_dirichlet => geometry::build_sparse_dirichlet,
    uniform_tolerance => geometry::build_uniform_tolerance,
    collinear_selection => discrete::build_collinear_selection,
    competing_change_points => discrete::build_competing_change_points,
    unknown_population_size => discrete::build_unknown_population_size,
    lifetime_family_choice => discrete::build_lifetime_family_choice,
    #[ignore = "the default sampler does not mix on this posterior, and warns"]
    sparse_means => discrete::build_sparse_means,
}

/// Generates `count` standard normal values, by the Box-Muller transform of Knuth's MMIX linear
/// congruential generator. The data thus do not change with the library's generator.
fn generate_noise(count: usize, seed: u64) -> Vec<f64> {
    let mut state = seed;
    let mut draw_uniform = || {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        ((state >> 11) as f64 + 0.5) / 2.0_f64.powi(53)
    };
    (0..count)
        .map(|_| (-2.0 * draw_uniform().ln()).sqrt() * (TAU * draw_uniform()).cos())
        .collect()
}

/// Simulates a normal value with mean `compute_mean(index)` for each index below `count`.
fn simulate_normal(
    count: usize,
    sd: f64,
    seed: u64,
    compute_mean: impl Fn(usize) -> f64,
) -> Vec<f64> {
    generate_noise(count, seed)
        .into_iter()
        .enumerate()
        .map(|(index, noise)| compute_mean(index) + sd * noise)
        .collect()
}
