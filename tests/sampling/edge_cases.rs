//! Posteriors on which samplers are known to fail.

use priory::ErrorKind;

use super::*;

#[test]
fn latent_bounded_by_another_latent_has_exact_moments() {
    for trace in run_all_methods(&model! { a ~ Uniform(0, 2); b ~ Uniform(0, a) }.unwrap()) {
        assert_posterior_moments(&trace, "b", 0.5, 0.440959);
        let a = trace.draws("a").unwrap();
        let b = trace.draws("b").unwrap();
        assert!(
            a.chains()
                .concat()
                .iter()
                .zip(b.chains().concat())
                .all(|(&a, b)| b < a)
        );
    }
}

#[test]
fn ordered_pair_has_order_statistic_moments() {
    for trace in run_all_methods(&model! { m[2] ~ Normal(0, 1).ordered() }.unwrap()) {
        let mean = 0.5 * std::f64::consts::FRAC_2_SQRT_PI;
        assert_posterior_moments(&trace, "m[0]", -mean, 0.825645);
        assert_posterior_moments(&trace, "m[1]", mean, 0.825645);
    }
}

#[test]
fn initialization_avoids_region_of_nan_density() {
    let model = model! { t ~ Normal(500, 1); y ~ Normal(ln(t - 400), 1) observed(4.6) }.unwrap();
    for trace in run_all_methods(&model) {
        assert_posterior_moments(&trace, "t", 499.99995, 0.99995);
    }
}

#[test]
fn chains_converge_from_region_of_constant_gradient() {
    let model = model! { x ~ Laplace(0, 1) }.unwrap();
    for kernel in InferenceMethod::kernels(&model) {
        let sampler = model.sampler().kernel(kernel).seed(1);
        assert_posterior_moments(
            &sampler.initial(Point::new().with("x", 1000)).run().unwrap(),
            "x",
            0.0,
            std::f64::consts::SQRT_2,
        );
    }
}

#[test]
fn warmup_adapts_to_extreme_scale_ratios() {
    let in_prior = model! { a ~ Normal(0, 1e-8); b ~ Normal(0, 1e8) }.unwrap();
    let in_likelihood =
        model! { a ~ Flat(); b ~ Flat(); y ~ Normal([a, b], [1e-8, 1e8]) observed([0, 0]) }
            .unwrap();
    let flat_prior_traces = InferenceMethod::kernels(&in_likelihood).map(|kernel| {
        InferenceMethod::Mcmc(kernel)
            .run(&in_likelihood, 1, 2)
            .unwrap()
    });
    for trace in run_all_methods(&in_prior).chain(flat_prior_traces) {
        assert_posterior_moments(&trace, "a", 0.0, 1e-8);
        assert_posterior_moments(&trace, "b", 0.0, 1e8);
    }
}

#[test]
fn distant_modes_are_balanced_or_reported() {
    let model = model! { x ~ Normal(0, 5); y ~ Normal(square(x), 0.5) observed(25) }.unwrap();
    for (method, seed) in InferenceMethod::all(&model)
        .flat_map(|method| (0..20).map(move |seed| (method.clone(), seed)))
    {
        let trace = method.run(&model, seed, 2).unwrap();
        assert!(
            !trace.warnings().is_empty() || trace.draws("x").unwrap().mean().abs() < 1.0,
            "{}",
            trace.summary()
        );
    }
}

#[test]
fn chain_in_negligible_mode_is_restarted_with_note() {
    let model =
        model! { x ~ Normal(0, 5); y ~ Normal([square(x), x], [0.5, 0.8]) observed([25, 5]) }
            .unwrap();
    for trace in run_adaptive_kernels(&model) {
        assert!(
            trace.warnings().is_empty() && trace.draws("x").unwrap().mean() > 4.9,
            "{}",
            trace.summary()
        );
        assert!(
            trace
                .info()
                .notes
                .iter()
                .any(|note| note.contains("restarted"))
        );
    }
}

#[test]
fn dominant_mode_is_found_when_no_chain_starts_in_its_basin() {
    // Only initial points above the prior's upper quartile are in the basin of the mode at 8, so
    // two chains miss it half of the time.
    let model =
        model! { x ~ Normal(0, 5); y ~ Normal([(x + 1) * (x - 8), x], [0.5, 1]) observed([0, 8]) }
            .unwrap();
    let successful_seeds = (0..20).filter(|&seed| {
        model
            .sampler()
            .chains(2)
            .seed(seed)
            .run()
            .unwrap()
            .draws("x")
            .unwrap()
            .mean()
            > 7.0
    });
    assert!(successful_seeds.count() >= 19);
}

#[test]
fn improper_posterior_is_an_error() {
    let separated = model! { x ~ Flat(); y ~ Bernoulli(sigmoid(x * [-1, 1])) observed([0, 1]) };
    for model in [
        model! { x ~ Flat() },
        model! { m ~ Normal(0, 1); x ~ HalfFlat() },
        separated,
    ]
    .map(Result::unwrap)
    {
        for method in InferenceMethod::all(&model)
            .chain([InferenceMethod::Mcmc(Metropolis::with_sd(1).into())])
        {
            let error = method.run(&model, 1, 2).unwrap_err();
            assert_eq!(
                (error.kind(), error.variable()),
                (ErrorKind::Improper, Some("x")),
                "{error}"
            );
        }
    }
}

#[test]
fn initialization_error_names_failing_term_and_values() {
    let model =
        model! { s ~ HalfNormal(1); y ~ Normal(ln([1, -1] * s), 2) observed([0.5, 0.25]) }.unwrap();
    let sampling_errors =
        InferenceMethod::all(&model).map(|method| method.run(&model, 1, 2).unwrap_err());
    for error in sampling_errors.chain([
        model.find_map().unwrap_err(),
        model.laplace().run().unwrap_err(),
    ]) {
        assert_eq!(
            (error.kind(), error.variable(), error.index()),
            (ErrorKind::Start, Some("y"), &[1][..])
        );
        assert!(
            error
                .message()
                .contains("0.25 from Normal(NaN, 2), where s = 0.67"),
            "{error}"
        );
        assert_eq!(error.location().unwrap().file(), file!());
    }
}

#[test]
fn empty_data_give_the_prior_and_a_warning() {
    let y: [f64; 0] = [];
    for trace in run_all_methods(&model! { m ~ Normal(3, 2); y ~ Normal(m, 1) observed }.unwrap()) {
        assert_posterior_moments(&trace, "m", 3.0, 2.0);
        assert_eq!(trace.warnings().len(), 1);
    }
}

#[test]
fn missing_value_is_imputed() {
    let y = [Some(1.5), None, Some(2.5)];
    for trace in run_all_methods(&model! { m ~ Normal(0, 10); y ~ Normal(m, 1) observed }.unwrap())
    {
        assert_posterior_moments(&trace, "m", 1.990050, 0.705346);
        assert_posterior_moments(&trace, "y[1]", 1.990050, 0.705346f64.hypot(1.0));
    }
}

#[test]
fn bernoulli_latents_are_independent_within_each_chain() {
    let model = model! { x ~ Normal(0, 1); a ~ Bernoulli(0.5); b ~ Bernoulli(0.5); total := a + b }
        .unwrap();
    for trace in run_all_methods(&model) {
        for (total, expected) in [(0.0, 0.25), (1.0, 0.5), (2.0, 0.25)] {
            let hits = trace
                .derive("hit", ["total"], |[actual]| f64::from(actual == total))
                .unwrap();
            for row in (0..4).map(|chain| {
                hits.select_chains([chain])
                    .unwrap()
                    .summary()
                    .row("hit")
                    .unwrap()
            }) {
                assert!(
                    row.mcse_mean < 0.03 && (row.mean - expected).abs() < 4.0 * row.mcse_mean,
                    "{row:?}"
                );
            }
        }
    }
}

#[test]
fn latent_truncated_in_extreme_tail_has_exact_moments() {
    for (sign, lower, upper) in [(1.0, 12.0, f64::INFINITY), (-1.0, f64::NEG_INFINITY, -12.0)] {
        // The variance is 1 + a m - m^2 for a bound a and a mean m.
        let sd = (1.0 - 12.0822141753f64 * 0.0822141753).sqrt();
        let model = model! { x ~ Normal(0, 1).truncated(lower, upper) }.unwrap();
        for trace in run_all_methods(&model) {
            assert_posterior_moments(&trace, "x", sign * 12.0822141753, sd);
        }
    }
}

#[test]
fn funnel_is_sampled_correctly_or_warns() {
    for trace in
        run_all_methods(&model! { v ~ Normal(0, 3); x[9] ~ Normal(0, exp(v / 2)) }.unwrap())
    {
        assert_moments_or_warning(&trace, "v", 0.0, 3.0);
    }
}

#[test]
fn draws_are_independent_of_thread_count() {
    let model = foundry_model();
    for method in InferenceMethod::all(&model) {
        assert_reproducible(&method, &model);
    }
}

#[test]
fn invalid_chain_and_draw_counts_are_rejected() {
    let model = foundry_model();
    let simulated =
        model! { m ~ Normal(0, 1); y ~ Simulator({|_, m| m.to_vec()}, m, 1) observed(0) }.unwrap();
    let cases = [
        (0, 1000, ErrorKind::Settings),
        (4, 0, ErrorKind::Settings),
        (4, 10_000_000_000, ErrorKind::Limit),
    ];
    for (chains, draws, kind) in cases.into_iter().chain([(4, usize::MAX, ErrorKind::Limit)]) {
        let mcmc_results = InferenceMethod::kernels(&model).map(|kernel| {
            model
                .sampler()
                .kernel(kernel)
                .chains(chains)
                .draws(draws)
                .run()
        });
        let other_results = [
            model.smc().chains(chains).particles(draws).run(),
            simulated.abc().chains(chains).draws(draws).run(),
            model.laplace().draws(draws.saturating_mul(chains)).run(),
        ];
        for result in mcmc_results.chain(other_results) {
            assert_eq!(result.unwrap_err().kind(), kind);
        }
    }
}

/// Every result for a model from the macro therefore holds for the builder too.
#[test]
fn builder_and_macro_give_the_same_draws() {
    let y = [Some(1.5), None, Some(2.5)];
    let from_macro = model! {
        a ~ Uniform(0, 2);
        b ~ Uniform(0, a);
        m[2] ~ Normal(0, 1).ordered();
        z ~ Bernoulli(0.5);
        y ~ Normal(b + z, 1) observed
    };
    let mut builder = Model::builder();
    let a = builder.latent("a", Uniform(0, 2));
    let b = builder.latent("b", Uniform(0, a));
    builder.latent_over("m", 2, Normal(0, 1).ordered());
    let z = builder.latent("z", Bernoulli(0.5));
    builder.observed("y", Normal(b + z, 1), y);
    for (from_macro, from_builder) in
        run_all_methods(&from_macro.unwrap()).zip(run_all_methods(&builder.build().unwrap()))
    {
        assert_eq!(
            from_macro.table(),
            from_builder.table(),
            "{}",
            from_macro.info().kernel
        );
    }
}
