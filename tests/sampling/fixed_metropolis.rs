//! Non-adaptive Metropolis-Hastings, with a proposal that the user supplies.

use priory::stats::r_hat_classic;
use rand::RngExt;

use super::*;

fn random_walk_sampler(sd: f64) -> Sampler {
    beta_binomial_model()
        .sampler()
        .kernel(Metropolis::with_sd(sd).on_natural_scale())
        .seed(1)
}

#[test]
fn acceptance_rate_depends_on_proposal_sd() {
    for (sd, expected) in [(0.002, 0.994), (0.2, 0.495), (0.5, 0.237), (20.0, 0.006)] {
        // The smallest proposal sd needs this many draws to cover the posterior.
        let trace = random_walk_sampler(sd)
            .warmup(20_000)
            .draws(200_000)
            .run()
            .unwrap();
        let rate = trace.acceptance_rates().unwrap().iter().sum::<f64>() / 4.0;
        assert!((rate - expected).abs() < 0.003, "{rate} at sd {sd}");
    }
}

#[test]
fn badly_scaled_proposals_warn() {
    let run = |sd| random_walk_sampler(sd).draws(4000).run().unwrap();
    for (sd, should_warn) in [(0.002, true), (0.2, false), (0.5, false), (20.0, true)] {
        assert_eq!(!run(sd).warnings().is_empty(), should_warn, "at sd {sd}");
    }
    assert!(r_hat_classic(&run(20.0).draws("p").unwrap().chains()).unwrap() < 1.1);
}

#[test]
fn proposal_outside_support_is_rejected_and_position_repeats() {
    let trace = random_walk_sampler(0.5).draws(10_000).run().unwrap();
    assert_posterior_moments(
        &trace,
        "p",
        BETA_BINOMIAL_MOMENTS.0,
        BETA_BINOMIAL_MOMENTS.1,
    );
    let draws = trace.draws("p").unwrap();
    let accepted = trace.statistic("acceptance_rate").unwrap();
    for (pair, &accepted) in draws.chains()[0].windows(2).zip(&accepted.chains()[0][1..]) {
        assert!(0.0 < pair[1] && pair[1] < 1.0);
        assert_eq!(pair[0] != pair[1], accepted == 1.0);
    }
}

/// An independence proposal: the square root of a uniform draw, which has density 2p.
struct AsymmetricProposal {
    includes_hastings_term: bool,
}

impl Proposal for AsymmetricProposal {
    fn propose(&self, rng: &mut priory::Rng, _: &[f64], to: &mut [f64]) {
        to[0] = rng.random::<f64>().sqrt();
    }

    fn log_density(&self, _: &[f64], to: &[f64]) -> f64 {
        if self.includes_hastings_term {
            to[0].ln()
        } else {
            0.0
        }
    }
}

#[test]
fn asymmetric_proposal_requires_hastings_term() {
    let run = |includes_hastings_term| {
        beta_binomial_model()
            .sampler()
            .kernel(
                Metropolis::with_proposal(AsymmetricProposal {
                    includes_hastings_term,
                })
                .on_natural_scale(),
            )
            .draws(4000)
            .seed(1)
            .run()
    };
    assert_posterior_moments(
        &run(true).unwrap(),
        "p",
        BETA_BINOMIAL_MOMENTS.0,
        BETA_BINOMIAL_MOMENTS.1,
    );
    assert!(
        max_mcse_z_score(
            &run(false).unwrap(),
            "p",
            BETA_BINOMIAL_MOMENTS.0,
            BETA_BINOMIAL_MOMENTS.1
        ) > 4.0
    );
}

#[test]
fn proposal_covariance_is_in_unconstrained_space_by_default() {
    let trace = foundry_model()
        .sampler()
        .kernel(Metropolis::with_covariance([[1500.0, 1.0], [1.0, 0.15]]))
        .draws(4000)
        .seed(1)
        .run();
    assert_posterior_moments(&trace.unwrap(), "sigma", 77.989, 20.365);
}
