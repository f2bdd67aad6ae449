//! The warnings and errors for a log density that cannot be computed.

use priory::prelude::*;
use priory::trace::WarningKind;

/// The message of the warning about a numerical failure, if `trace` has one.
fn find_failure_message(trace: &Trace) -> Option<String> {
    let mut warnings = trace.warnings().iter();
    let warning = warnings.find(|warning| warning.to_string().contains("cannot be computed"))?;
    assert_eq!(warning.kind(), WarningKind::Sampler);
    Some(warning.to_string())
}

fn sample_briefly(model: priory::Result<Model>) -> Trace {
    model.unwrap().sampler().seed(1).draws(100).run().unwrap()
}

#[track_caller]
fn assert_failure_warning(trace: &Trace, term: &str, remedy: &str) {
    let message = find_failure_message(trace).expect("no warning of a numerical failure");
    assert!(
        message.contains(term) && message.contains(remedy),
        "{message}"
    );
}

#[test]
fn overflow_warns_under_every_kernel_and_thread_count() {
    let model = model! { x ~ Normal(600, 100); y ~ Normal(ln(exp(x) + 1), 1000) observed(600) };
    let sampler = model.unwrap().sampler().seed(1).draws(100);
    let samplers = [
        sampler.clone().threads(1),
        sampler.clone().threads(2),
        sampler.clone().kernel(Nuts::default()),
        sampler.kernel(Metropolis::default()),
    ];
    for sampler in samplers {
        assert_failure_warning(&sampler.run().unwrap(), "`y`", "log scale");
    }
}

#[test]
fn underflow_and_nan_warn() {
    let trace = sample_briefly(model! {
        x ~ Normal(-650, 100);
        y ~ Normal(ln(exp(x) + exp(2 * x)), 1000) observed(0)
    });
    assert_failure_warning(&trace, "`y`", "log scale");
    let trace = sample_briefly(model! { x ~ Normal(1, 1); y ~ Normal(sqrt(x), 5) observed(1) });
    assert_failure_warning(&trace, "`y`", "is NaN");
}

#[test]
fn subnormal_shape_warns() {
    let model = model! {
        p[3] ~ Dirichlet(0.001);
        y ~ DirichletMultinomial(3, p * 5) observed([3, 0, 0]);
    };
    let sampler = model.unwrap().sampler().kernel(Metropolis::default());
    let trace = sampler.seed(1).draws(100).run().unwrap();
    assert_failure_warning(&trace, "`y`", "log scale");
}

#[test]
fn ode_solver_failure_warns() {
    let times = [1.0];
    let options = priory::expr::OdeOptions {
        max_steps: 40,
        ..Default::default()
    };
    let trace = sample_briefly(model! {
        log_k ~ Normal(1, 2);
        let path = ode_with({options}, [0.0], 0, times, |t, y| [exp(log_k) * (1 - y[0])]);
        y ~ Normal(path[.., 0], 0.5) observed([1.0])
    });
    assert_failure_warning(&trace, "`y`", "max_steps");
}

#[test]
fn zero_density_and_distant_failures_do_not_warn() {
    let models = [
        model! { s ~ Normal(1, 1); y ~ Normal(0, s) observed(0.01) },
        model! { p ~ Normal(0.5, 1); y ~ Bernoulli(p) observed([1, 1]) },
        model! { x ~ Normal(0, 1); potential positive = ln(x > 0) },
        model! { x ~ Normal(0, 1); potential root = select(x > 0, sqrt(x), ln(0)) },
        model! {
            x ~ Normal(0, 1);
            y ~ Normal(sqrt(x), 5) observed(1);
            potential positive = ln(x > 0);
        },
        model! { x ~ Normal(8, 1); y ~ Normal(sqrt(x), 5) observed(1) },
        model! { x ~ Cauchy(0, 1); y ~ Poisson(exp(x)) observed(0) },
        model! { s ~ HalfCauchy(5); x[3] ~ Normal(0, s); y ~ Normal(x, 1) observed([0, 1, 2]) },
    ];
    for model in models {
        assert_eq!(find_failure_message(&sample_briefly(model)), None);
    }
}

#[test]
fn singular_covariance_names_the_factorization_and_the_remedy() {
    let x: Vec<f64> = (0..15).map(|index| f64::from(index) / 14.0).collect();
    let y: Vec<f64> = x.iter().map(|x| (2.0 * x).sin()).collect();
    let latent_model = model! {
        length ~ LogNormal(-1, 0.7);
        z[15] ~ Normal(0, 1);
        f := dot(cholesky(exp_quad_cov(x, 1, length)), z);
        y ~ Normal(f, 0.1) observed
    };
    let marginal_model = model! {
        length ~ LogNormal(0, 0.7);
        y ~ MvNormal(0, exp_quad_cov(x, 1, length)) observed
    };
    for model in [latent_model.unwrap(), marginal_model.unwrap()] {
        for result in [
            model.prior_predictive().seed(1).run(),
            model.sampler().seed(1).run(),
        ] {
            let message = result.unwrap_err().to_string();
            assert!(
                message.contains("Cholesky factorisation") && message.contains("add_diag"),
                "{message}"
            );
        }
    }
}

#[test]
fn summary_notes_a_model_with_no_data() {
    let has_note = |trace: Trace| {
        trace
            .summary()
            .to_string()
            .contains("No data were observed")
    };
    assert!(has_note(sample_briefly(
        model! { mu ~ Normal(0, 1); y ~ Normal(mu, 1) }
    )));
    assert!(!has_note(sample_briefly(
        model! { mu ~ Normal(0, 1); y ~ Normal(mu, 1) observed(1) }
    )));
}
