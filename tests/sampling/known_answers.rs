//! Posteriors with known moments. Those with no closed form come from
//! `scripts/sampling_reference.py`.

use super::*;

#[test]
fn normal_model_matches_reference_moments() {
    for trace in run_adaptive_kernels(&foundry_model()) {
        assert_posterior_moments(&trace, "mu", 1045.125, 24.519);
        assert_posterior_moments(&trace, "sigma", 77.989, 20.365);
        assert_eq!((trace.shape(), trace.warnings()), ((4, 1000), &[][..]));
    }
}

#[test]
fn binomial_model_matches_reference_moments_under_two_priors() {
    for trace in run_adaptive_kernels(&beta_binomial_model()) {
        assert_posterior_moments(
            &trace,
            "p",
            BETA_BINOMIAL_MOMENTS.0,
            BETA_BINOMIAL_MOMENTS.1,
        );
    }
    let truncated =
        model! { p ~ TruncatedNormal(0.8, 0.2, 0, 1); k ~ Binomial(10, p) observed(8) }.unwrap();
    for trace in run_adaptive_kernels(&truncated) {
        assert_posterior_moments(&trace, "p", 0.770503, 0.099992);
    }
}

#[test]
fn observations_may_bound_a_latent() {
    // The posterior is Pareto with shape 9 and minimum 3.
    let y = [0.2, 3.0, 1.1, 2.9, 0.7, 1.5, 2.2, 0.1, 2.0, 1.0];
    let model = model! { theta ~ HalfFlat(); y ~ Uniform(0, theta) observed }.unwrap();
    for trace in run_adaptive_kernels(&model) {
        assert_posterior_moments(
            &trace,
            "theta",
            27.0 / 8.0,
            3.0 / 8.0 * (9.0f64 / 7.0).sqrt(),
        );
        assert_eq!(trace.divergences(), 0);
    }
}

/// A Gaussian AR(1) density with correlation 0.95 between adjacent coordinates, and scales from
/// 0.01 to 100.
#[derive(Clone)]
struct Ar1Gaussian {
    dimension: usize,
    with_gradient: bool,
}

impl Ar1Gaussian {
    fn scale(index: usize) -> f64 {
        10f64.powi(index as i32 % 5 - 2)
    }

    fn evaluate(point: &[f64], gradient: &mut [f64]) -> f64 {
        gradient.fill(0.0);
        let terms = (0..point.len()).map(|index| {
            let (previous, rho, sd) = if index == 0 {
                (0, 0.0, 1.0)
            } else {
                (index - 1, 0.95, (1.0 - 0.95f64 * 0.95).sqrt())
            };
            let z = (point[index] / Self::scale(index)
                - rho * point[previous] / Self::scale(previous))
                / sd;
            gradient[index] -= z / sd / Self::scale(index);
            gradient[previous] += z / sd * rho / Self::scale(previous);
            -0.5 * z * z
        });
        terms.sum()
    }
}

impl LogDensity for Ar1Gaussian {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn log_density(&mut self, point: &[f64]) -> f64 {
        Self::evaluate(point, &mut vec![0.0; point.len()])
    }

    fn log_density_and_gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Option<f64> {
        self.with_gradient.then(|| Self::evaluate(point, gradient))
    }
}

#[test]
fn user_density_is_sampled_with_or_without_gradient() {
    for (dimension, with_gradient, kernel) in [(6, false, "Metropolis"), (60, true, "NUTS")] {
        let trace = Sampler::for_density(Ar1Gaussian {
            dimension,
            with_gradient,
        })
        .seed(1)
        .run()
        .unwrap();
        assert_eq!(trace.info().kernel, kernel);
        for index in [0, 4, dimension - 1] {
            assert_posterior_moments(&trace, &format!("x{index}"), 0.0, Ar1Gaussian::scale(index));
        }
    }
    let error = Sampler::for_density(Ar1Gaussian {
        dimension: 2,
        with_gradient: false,
    })
    .kernel(Nuts::default())
    .run()
    .unwrap_err();
    assert!(error.message().contains("needs a gradient"), "{error}");
}

#[test]
fn metric_structure_matches_posterior_correlation() {
    let adapted_metric = |model: priory::Result<Model>| {
        let trace = model
            .unwrap()
            .sampler()
            .kernel(Nuts::default())
            .seed(1)
            .draws(10)
            .run()
            .unwrap();
        trace
            .info()
            .settings
            .iter()
            .find(|setting| setting.0 == "metric")
            .unwrap()
            .1
            .clone()
    };
    assert_eq!(adapted_metric(model! { x[100] ~ Normal(0, 3) }), "diagonal");
    assert!(
        adapted_metric(model! { x[100] ~ Normal(0, 3); y ~ Normal(sum(x), 1) observed(0) })
            .starts_with("low-rank")
    );
    assert_eq!(
        adapted_metric(model! { x[8] ~ Normal(0, 3); y ~ Normal(cumsum(x), 0.1) observed([0; 8]) }),
        "dense"
    );
}

#[test]
fn blocked_kernels_give_exact_moments() {
    for block_kernel in [
        Kernel::from(Metropolis::default()),
        Nuts::default().into(),
        Metropolis::with_sd(0.6).into(),
    ] {
        let trace = foundry_model()
            .sampler()
            .kernel(Nuts::default())
            .block(["sigma"], block_kernel)
            .draws(5000)
            .seed(1)
            .run()
            .unwrap();
        assert_posterior_moments(&trace, "mu", 1045.125, 24.519);
        assert_posterior_moments(&trace, "sigma", 77.989, 20.365);
        assert!(
            trace.info().kernel.ends_with("for sigma; NUTS for mu"),
            "{}",
            trace.info().kernel
        );
    }
}

/// The moment check that these tests use detects a sampler that omits a Jacobian.
#[test]
fn moment_check_detects_missing_jacobian() {
    let model = model! {
        p ~ Beta(5, 2);
        k ~ Binomial(10, p) observed(8);
        potential undo = -ln(p * (1 - p))
    };
    for trace in run_adaptive_kernels(&model.unwrap()) {
        assert!(
            max_mcse_z_score(
                &trace,
                "p",
                BETA_BINOMIAL_MOMENTS.0,
                BETA_BINOMIAL_MOMENTS.1
            ) > 4.0
        );
    }
}
