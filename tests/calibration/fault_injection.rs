//! Simulation-based calibration detects common sampler bugs, and passes the same sampler without
//! them.

use priory::prelude::*;
use priory::trace::WarningKind;
use priory::{ErrorKind, Result, Rng};
use rand::RngExt;
use rand_distr::StandardNormal;

fn poisson_model(y: Option<&[f64]>) -> Result<Model> {
    model! {
        rate ~ Gamma(2, 1);
        y[2] ~ Poisson(rate) observed;
        fit := sum(logp(Poisson(rate), y))
    }
}

fn calibrate(fit: impl Fn(&[f64], u64) -> Result<Trace> + Sync) -> Calibration {
    let calibrator = poisson_model(None).unwrap().calibration().seed(1);
    calibrator
        .run(|simulated| fit(simulated.values("y")?, simulated.seed()))
        .unwrap()
}

fn warning_kinds(calibration: &Calibration) -> Vec<WarningKind> {
    calibration.warnings().iter().map(Warning::kind).collect()
}

/// The same posterior as a user-defined density of the log rate.
#[derive(Clone)]
struct LogRateDensity {
    count_sum: f64,
    includes_jacobian: bool,
}

impl LogDensity for LogRateDensity {
    fn dimension(&self) -> usize {
        1
    }

    fn log_density(&mut self, point: &[f64]) -> f64 {
        (1.0 + self.count_sum) * point[0] - 3.0 * point[0].exp()
            + if self.includes_jacobian {
                point[0]
            } else {
                0.0
            }
    }
}

#[test]
fn calibration_detects_missing_jacobian() {
    let [correct, faulty] = [true, false].map(|includes_jacobian| {
        calibrate(|y, seed| {
            let trace = Sampler::for_density(LogRateDensity {
                count_sum: y.iter().sum(),
                includes_jacobian,
            })
            .draws(100)
            .seed(seed)
            .run()?;
            trace.derive("rate", ["x0"], |[log_rate]| log_rate.exp())
        })
    });
    assert_eq!(warning_kinds(&correct), [], "{correct}");
    assert_eq!(
        warning_kinds(&faulty),
        [WarningKind::Miscalibrated],
        "{faulty}"
    );
    assert!(
        faulty.to_string().contains("too low for `rate`"),
        "{faulty}"
    );
}

/// An asymmetric proposal that multiplies the position by a log-normal factor.
struct LogNormalProposal {
    includes_hastings_term: bool,
}

impl Proposal for LogNormalProposal {
    fn propose(&self, rng: &mut Rng, from: &[f64], to: &mut [f64]) {
        to[0] = from[0] * rng.sample::<f64, _>(StandardNormal).exp();
    }

    fn log_density(&self, _: &[f64], to: &[f64]) -> f64 {
        if self.includes_hastings_term {
            -to[0].ln()
        } else {
            0.0
        }
    }
}

#[test]
fn calibration_detects_missing_hastings_term() {
    let [correct, faulty] = [true, false].map(|includes_hastings_term| {
        calibrate(|y, seed| {
            let kernel = Metropolis::with_proposal(LogNormalProposal {
                includes_hastings_term,
            })
            .on_natural_scale();
            poisson_model(Some(y))?
                .sampler()
                .kernel(kernel)
                .chains(1)
                .warmup(100)
                .seed(seed)
                .run()
        })
    });
    assert_eq!(warning_kinds(&correct), [], "{correct}");
    assert_eq!(
        warning_kinds(&faulty),
        [WarningKind::Miscalibrated],
        "{faulty}"
    );
    assert!(faulty.row("rate").unwrap().shift < -4.0, "{faulty}");
}

#[test]
fn log_likelihood_ranks_detect_ignored_data() {
    let calibration = calibrate(|y, seed| {
        let prior = model! { rate ~ Gamma(2, 1); fit := sum(logp(Poisson(rate), y)) }?;
        prior
            .prior_predictive()
            .chains(1)
            .draws(200)
            .seed(seed)
            .run()
    });
    assert_eq!(
        calibration.warnings()[0].variables(),
        ["fit"],
        "{calibration}"
    );
}

#[test]
fn calibration_detects_underdispersion_from_duplicated_data() {
    let calibration = calibrate(|y, seed| {
        let y = y.repeat(4);
        model! { rate ~ Gamma(2, 1); y ~ Poisson(rate) observed }?
            .sampler()
            .draws(100)
            .seed(seed)
            .run()
    });
    assert!(
        calibration.to_string().contains("too narrow for `rate`"),
        "{calibration}"
    );
}

#[test]
fn p_values_are_uniform_for_exact_draws() {
    let model = model! { x[1000] ~ Normal(0, 1); z[1000] ~ Bernoulli(0.2) }.unwrap();
    let draw_from_prior = |simulated: &Simulated| {
        model
            .prior_predictive()
            .chains(1)
            .draws(7)
            .seed(simulated.seed())
            .run()
    };
    let calibration = model
        .calibration()
        .simulations(50)
        .draws(7)
        .seed(1)
        .run(draw_from_prior)
        .unwrap();
    for (rows, level) in calibration
        .rows()
        .chunks(1000)
        .flat_map(|rows| [0.01, 0.1, 0.5_f64].map(|level| (rows, level)))
    {
        let fraction = rows.iter().filter(|row| row.p_value < level).count() as f64 / 1000.0;
        assert!(
            (fraction - level).abs() < 4.0 * (level * (1.0 - level) / 1000.0).sqrt(),
            "a fraction {fraction} of the p-values is below {level}"
        );
    }
}

#[test]
fn calibration_reports_failed_and_unmixed_fits() {
    let calibrator = poisson_model(None)
        .unwrap()
        .calibration()
        .simulations(40)
        .seed(1);
    let fit_with_small_steps = |simulated: &Simulated| {
        let y = if simulated.number() == 7 {
            &[-1.0, 0.0]
        } else {
            simulated.values("y")?
        };
        poisson_model(Some(y))?
            .sampler()
            .kernel(Metropolis::with_sd(0.01))
            .draws(100)
            .seed(simulated.seed())
            .run()
    };
    let calibration = calibrator.run(fit_with_small_steps).unwrap();
    assert!(
        warning_kinds(&calibration).ends_with(&[WarningKind::Partial, WarningKind::LowEss]),
        "{calibration}"
    );
    assert_eq!(calibration.row("rate").unwrap().ranks.len(), 39);

    let error_kind =
        |calibrator: Calibrator| calibrator.run(fit_with_small_steps).unwrap_err().kind();
    assert_eq!(
        error_kind(calibrator.clone().simulations(0)),
        ErrorKind::Settings
    );
    assert_eq!(
        error_kind(calibrator.clone().simulations(usize::MAX)),
        ErrorKind::Limit
    );
    assert_eq!(
        error_kind(calibrator.clone().draws(401)),
        ErrorKind::Settings
    );
    let unrelated = calibrator.run(|_| {
        model! { other ~ Normal(0, 1) }?
            .sampler()
            .draws(50)
            .seed(1)
            .run()
    });
    assert_eq!(unrelated.unwrap_err().kind(), ErrorKind::Mismatch);
}
