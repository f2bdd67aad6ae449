//! Sampler settings: seeds, threads, warm-up length, NUTS options and validation.

use priory::ErrorKind;

use super::*;

fn hierarchical_model() -> Model {
    let y: Vec<f64> = (0..60).map(|row| f64::from(row * 37 % 11)).collect();
    model! {
        mu ~ Normal(0, 5);
        tau ~ HalfNormal(5);
        a[60] ~ Normal(mu, tau);
        y ~ StudentT(4, a, 1) observed
    }
    .unwrap()
}

#[test]
fn hierarchical_draws_are_independent_of_thread_count() {
    assert_reproducible(
        &InferenceMethod::Mcmc(Kernel::default()),
        &hierarchical_model(),
    );
}

#[test]
fn fingerprint_depends_on_constants_inside_scan() {
    let fingerprint = |decay: f64| {
        let model = model! {
            x ~ Normal(0, 1);
            y ~ Normal(scan(x, [0, 1], |last, input| decay * last + input), 1) observed([1, 2])
        };
        model
            .unwrap()
            .sampler()
            .draws(10)
            .seed(1)
            .run()
            .unwrap()
            .info()
            .fingerprint
    };
    assert_eq!(fingerprint(0.5), fingerprint(0.5));
    assert_ne!(fingerprint(0.5), fingerprint(0.6));
}

#[test]
fn random_seed_is_recorded() {
    let trace = beta_binomial_model().sample().unwrap();
    let repeated = beta_binomial_model()
        .sampler()
        .seed(trace.info().seed.unwrap())
        .run()
        .unwrap();
    assert_eq!(
        trace.draws("p").unwrap().chains(),
        repeated.draws("p").unwrap().chains()
    );
}

#[test]
fn warmup_has_requested_length_and_can_be_stored() {
    for (kernel, warmup) in adaptive_kernels()
        .into_iter()
        .flat_map(|kernel| [0, 1, 9, 50, 500].map(|warmup| (kernel.clone(), warmup)))
    {
        let trace = foundry_model()
            .sampler()
            .kernel(kernel)
            .warmup(warmup)
            .keep_warmup(true)
            .chains(2)
            .draws(2000)
            .seed(1)
            .run()
            .unwrap();
        assert_eq!(trace.info().warmup, warmup);
        assert_eq!(
            trace
                .warmup_draws("mu")
                .map_or(0, |draws| draws.chains()[1].len()),
            warmup
        );
        if warmup >= 50 {
            assert_posterior_moments(&trace, "sigma", 77.989, 20.365);
        }
    }
}

#[test]
fn nuts_uses_arviz_statistic_names_and_respects_options() {
    let run = |nuts: Nuts| {
        hierarchical_model()
            .sampler()
            .kernel(nuts)
            .draws(300)
            .seed(1)
            .run()
            .unwrap()
    };
    let mean = |trace: &Trace, name| trace.statistic(name).unwrap().mean();
    let baseline = run(Nuts::default());
    let high_acceptance = run(Nuts::default().target_acceptance(0.98));
    assert!(
        mean(&high_acceptance, "acceptance_rate") > 0.95
            && mean(&high_acceptance, "step_size") < mean(&baseline, "step_size")
    );
    assert!(
        mean(&baseline, "energy") > -mean(&baseline, "lp")
            && mean(&baseline, "n_steps") > mean(&baseline, "tree_depth")
    );
    let shallow = run(Nuts::default().max_depth(1));
    assert!(mean(&shallow, "tree_depth") <= 1.0 && mean(&shallow, "reached_max_treedepth") > 0.5);
}

#[test]
fn invalid_settings_are_rejected() {
    let sampler = || foundry_model().sampler();
    let cases = [
        (sampler().threads(0), ErrorKind::Settings),
        (sampler().chains(usize::MAX), ErrorKind::Limit),
        (sampler().warmup(usize::MAX), ErrorKind::Limit),
        (
            sampler().kernel(Nuts::default().target_acceptance(1.0)),
            ErrorKind::Settings,
        ),
        (
            sampler().kernel(Nuts::default().max_depth(0)),
            ErrorKind::Settings,
        ),
        (
            sampler().kernel(Metropolis::with_sd(-1)),
            ErrorKind::Settings,
        ),
        (
            sampler().kernel(Metropolis::with_sd([1, 1, 1])),
            ErrorKind::Settings,
        ),
        (
            sampler().kernel(Metropolis::with_covariance([[1, 2], [2, 1]])),
            ErrorKind::Settings,
        ),
        (sampler().block(["nu"], Nuts::default()), ErrorKind::Name),
        (
            sampler().block(["mu", "mu"], Nuts::default()),
            ErrorKind::Name,
        ),
        (
            sampler().initial(Point::new().with("nu", 1)),
            ErrorKind::Name,
        ),
        (
            sampler().initial(Point::new().with("mu", [1, 2])),
            ErrorKind::Shape,
        ),
        (
            sampler().initial(Point::new().with("sigma", -1)),
            ErrorKind::Start,
        ),
        (
            model! { y ~ Normal(0, 1) observed(1) }.unwrap().sampler(),
            ErrorKind::Unsupported,
        ),
    ];
    for (case_index, (sampler, kind)) in cases.into_iter().enumerate() {
        assert_eq!(
            sampler.run().map(drop).map_err(|error| error.kind()),
            Err(kind),
            "case {case_index}"
        );
    }
}
