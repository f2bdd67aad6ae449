//! The exact answers of the further cases agree with a separate calculation.

use crate::further::CASES;

/// The mean of each check of each case, from a separate implementation in NumPy and SciPy.
const REFERENCE_MEANS: &[(&str, &[f64])] = &[
    ("discordant_laboratories", &[0.06099, 0.50360]),
    ("aliased_frequency", &[0.45430, 0.46289, 0.08281, 1.38256]),
    ("skeptical_slope_prior", &[0.45245, 5.26796]),
    ("gaussian_process_length", &[0.13876, -2.50605]),
    ("spectral_line_search", &[0.78894, 0.07573, 9.95741]),
    ("orientation_tuning", &[0.07088, 0.07682, 1.92574]),
    ("factor_sign", &[0.09840, 0.50377]),
    ("mirror_position", &[0.10315, 17.10761]),
    ("flip_flop_kinetics", &[0.26752, 0.45279]),
    ("swapped_components", &[0.08071, 0.22785]),
    ("dose_response_plateau", &[0.11959, 0.08575, 0.69693]),
    ("saturation_ridge", &[0.21887, 0.05741, -2.83660]),
    ("unbalanced_funnel", &[0.06194, -3.31979, 1.00813]),
    ("sparse_dirichlet", &[0.32405, 0.08672, 0.53319]),
    ("uniform_tolerance", &[0.08919, 0.19430, 62.50000]),
    ("collinear_selection", &[0.90831, 0.13990, 0.72818, 0.64848]),
    ("competing_change_points", &[0.14089, 4.83688]),
    ("unknown_population_size", &[0.25863, 0.07141, 297.76267]),
    ("lifetime_family_choice", &[0.17490, 0.08745]),
    ("sparse_means", &[0.10542, 0.20842, 0.95393]),
];

#[test]
fn exact_means_match_reference_values() {
    assert_eq!(CASES.len(), REFERENCE_MEANS.len());
    for (case, &(name, reference_means)) in CASES.iter().zip(REFERENCE_MEANS) {
        assert_eq!(case.name, name);
        let checks = (case.build)().unwrap().checks;
        assert_eq!(checks.len(), reference_means.len(), "{name}");
        for (check, expected) in checks.iter().zip(reference_means) {
            // The tolerance is a third of the standard error of 4,000 independent draws.
            assert!(
                (check.mean - expected).abs() < 0.005 * check.sd,
                "{name}: expected mean {expected}, got {check:?}"
            );
        }
    }
}
