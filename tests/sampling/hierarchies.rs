//! Hierarchical models. The expected moments come from `scripts/sampling_reference.py`.

use super::*;

/// Eight effects with their standard errors (Rubin 1981).
const EFFECTS: [f64; 8] = [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0];
const STANDARD_ERRORS: [f64; 8] = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0];

/// Declares the group effects, given `mu` and `tau`.
type EffectsBuilder<'a> = &'a dyn Fn(&mut ModelBuilder, &Expr, &Expr) -> Expr;

/// Returns models with the same posterior of `mu` and `tau`, one for each form that warm-up
/// reparameterizes.
fn equivalent_models(y: [f64; 8], sigma: [f64; 8]) -> Vec<Model> {
    // `shear` correlates each pair of effects, and `inverse_shear` undoes it.
    let shear = [[1.0, 0.0], [2.0, 1.0]];
    let inverse_shear = [[1.0, -2.0], [0.0, 1.0]];
    let [y_pairs, sigma_pairs] = [&y, &sigma].map(|values| values.as_chunks::<2>().0);
    let effects: [EffectsBuilder; 7] = [
        &|model, mu, tau| model.latent_over("theta", 8, Normal(mu, tau)),
        &|model, mu, tau| mu + tau * model.latent_over("z", 8, Normal(0, 1)),
        &|model, mu, tau| {
            mu + 2.0 * model.latent_over("z", 8, Normal(0, 1)) / tau * square(tau) / 2.0
        },
        &|model, mu, tau| {
            mu + sqrt(tau)
                * dot(
                    diag(sqrt(tau) * Expr::from([1; 8])),
                    model.latent_over("z", 8, Normal(0, 1)),
                )
        },
        &|model, mu, tau| {
            let rows = MvNormal::with_chol_mu(tau * Expr::from(shear), mu * Expr::from([1, 3]));
            dot(model.latent_over("b", (4, 2), rows), inverse_shear)
        },
        &|model, mu, tau| {
            mu + dot(
                model.latent_over("z", (4, 2), Normal(0, 1)),
                diag(tau * Expr::from([1, 1])),
            )
        },
        &|model, mu, tau| {
            mu + transpose(dot(
                diag(tau * Expr::from([1, 1])),
                model.latent_over("z", (2, 4), Normal(0, 1)),
            ))
        },
    ];
    let models = effects.into_iter().map(|effects| {
        let mut model = Model::builder();
        let mu = model.latent("mu", Normal(0, 5));
        let tau = model.latent("tau", HalfCauchy(5));
        match effects(&mut model, &mu, &tau) {
            theta if theta.shape().dims() == [8] => model.observed("y", Normal(theta, sigma), y),
            theta => model.observed("y", Normal(theta, sigma_pairs), y_pairs),
        };
        model.build()
    });
    let declared_first = model! {
        z[8] ~ Normal(0, 1); mu ~ Normal(0, 5); tau ~ HalfCauchy(5);
        y ~ Normal(mu + tau * z, sigma) observed
    };
    models.chain([declared_first]).map(Result::unwrap).collect()
}

fn assert_efficient(trace: &Trace) {
    let summary = trace.summary();
    assert!(
        summary.rows().iter().all(|row| row.ess_bulk > 1000.0),
        "{summary}"
    );
    assert!(trace.divergences() < 20, "{summary}");
}

#[test]
fn every_parameterization_is_efficient_with_weak_data() {
    for trace in equivalent_models(EFFECTS, STANDARD_ERRORS)
        .iter()
        .flat_map(run_adaptive_kernels)
    {
        assert_posterior_moments(&trace, "mu", 4.3968, 3.3177);
        assert_posterior_moments(&trace, "tau", 3.5977, 3.2200);
        assert_efficient(&trace);
    }
}

#[test]
fn every_parameterization_is_efficient_with_strong_data() {
    for trace in equivalent_models(EFFECTS, STANDARD_ERRORS.map(|error| error / 100.0))
        .iter()
        .flat_map(run_adaptive_kernels)
    {
        assert_posterior_moments(&trace, "mu", 5.4272, 3.2599);
        assert_posterior_moments(&trace, "tau", 11.3325, 3.3457);
        assert_efficient(&trace);
    }
}

#[test]
fn funnel_has_exact_moments() {
    let model = model! { v ~ Normal(0, 3); x[9] ~ Normal(0, exp(v / 2)) }.unwrap();
    for trace in run_adaptive_kernels(&model) {
        assert_posterior_moments(&trace, "v", 0.0, 3.0);
    }
}

#[test]
fn multivariate_normal_funnel_has_exact_moments() {
    let x: Vec<usize> = (0..12).collect();
    let model =
        model! { v ~ Normal(0, 3); f ~ MvNormal(v, exp(v) * matern32_cov(x, 1, 3)) }.unwrap();
    for trace in run_adaptive_kernels(&model) {
        assert_posterior_moments(&trace, "v", 0.0, 3.0);
    }
}

#[test]
fn reparameterized_cholesky_factor_must_be_triangular() {
    let model = model! { l[2, 2] ~ Uniform(1, 2); b[5, 2] ~ MvNormal(mu = 0, chol = l) };
    let error = model.and_then(|model| model.sample()).unwrap_err();
    assert_eq!(error.variable(), Some("b"), "{error}");
}

#[test]
fn funnel_in_potential_is_sampled_correctly_or_warns() {
    let model = model! {
        v ~ Normal(0, 3);
        x[9] ~ Flat();
        potential hidden = logp(Normal(0, exp(v / 2)), x)
    }
    .unwrap();
    for trace in run_adaptive_kernels(&model) {
        assert_moments_or_warning(&trace, "v", 0.0, 3.0);
    }
}
