//! Modifiers, mixtures and user-defined families.

use std::f64::consts::{SQRT_2, TAU};

use priory::ErrorKind;
use priory::prelude::*;

use crate::common::assert_close;
use crate::{assert_sample_moments, extract_column, log_density};

const INF: f64 = f64::INFINITY;

#[test]
fn ordered_draws_with_unequal_means_follow_restricted_density() {
    // Ordering truncates the difference and leaves the sum unchanged. At a separation of 40, naive
    // rejection sampling would not terminate.
    for (separation, count) in [(1.0, 3000), (5.0, 1000), (40.0, 200)] {
        let draws = Normal([separation, 0.0], 1)
            .ordered()
            .draws(count, 1)
            .unwrap();
        let difference = Normal(-separation, SQRT_2).truncated(0, INF);
        assert_sample_moments(
            draws.chunks(2).map(|pair| pair[1] - pair[0]),
            difference.mean().unwrap(),
            difference.sd().unwrap(),
        );
        assert_sample_moments(
            draws.chunks(2).map(|pair| pair[1] + pair[0]),
            separation,
            SQRT_2,
        );
    }
}

#[test]
fn ordered_exponentials_have_exponential_spacings() {
    // The spacing below element `k` is exponential, with rate `sum(rates[k..])`.
    let rates = [0.5, 1.0, 1.5, 2.0, 2.5, 3.0];
    let draws = Exponential(rates).ordered().draws(1000, 1).unwrap();
    for k in 1..6 {
        let mean = 1.0 / rates[k..].iter().sum::<f64>();
        assert_sample_moments(
            draws.chunks(6).map(|draw| draw[k] - draw[k - 1]),
            mean,
            mean,
        );
    }
}

#[test]
fn modifiers_compose_in_either_order() {
    let base = Normal([0, 1], 1);
    let ordered_first = base.ordered().truncated(0, INF);
    let ordered_last = base.truncated(0, INF).ordered();
    assert_eq!(
        log_density(&ordered_first, [0.5, 2.0]),
        log_density(&ordered_last, [0.5, 2.0])
    );
    assert_eq!(ordered_last.density([2.0, 0.5]).unwrap(), 0.0);
    let twice = Normal(0, 1).truncated(-1, INF).truncated(-5, 2);
    assert_close(
        log_density(&twice, 1),
        log_density(&TruncatedNormal(0, 1, -1, 2), 1),
        1e-12,
    );
    // Half of the probability is on the lower bound, and truncating there keeps it.
    let censored_then_truncated = Normal(0, 1).censored(0, INF).truncated(0, 1);
    assert_close(
        censored_then_truncated.density(0).unwrap(),
        0.5 / Normal(0, 1).cdf(1).unwrap(),
        1e-12,
    );
    assert_close(
        Normal(0, 1).censored(0, INF).mean().unwrap(),
        1.0 / TAU.sqrt(),
        1e-9,
    );
}

#[test]
fn truncated_flat_prior_is_not_normalized() {
    assert_eq!(log_density(&Flat().truncated(2, 7), 3), 0.0);
    assert_eq!(HalfFlat().truncated(-1, 7).density(-0.5).unwrap(), 0.0);
    assert_sample_moments(
        HalfFlat().truncated(-1, 6).draws(1000, 1).unwrap(),
        3.0,
        3f64.sqrt(),
    );
}

#[test]
fn bounds_may_vary_by_row_and_be_infinite() -> priory::Result<()> {
    let time = [1.0, 3.0, 2.0];
    let limit = [INF, 3.0, 5.0];
    let model =
        model! { rate ~ HalfFlat(); time ~ Exponential(rate).censored(-INF, limit) observed }?;
    assert_close(
        model.logp(&Point::new().with("rate", 0.5))?,
        2.0 * 0.5f64.ln() - 3.0,
        1e-12,
    );
    let model = model! {
        rate ~ HalfFlat();
        time ~ Exponential(rate).truncated(0.5, [INF, 4.0, INF]) observed
    }?;
    let expected = 3.0 * 0.5f64.ln() - 0.5 * 4.5 - (-(-1.75f64).exp_m1()).ln();
    assert_close(
        model.logp(&Point::new().with("rate", 0.5))?,
        expected,
        1e-12,
    );
    Ok(())
}

#[test]
fn invalid_compositions_are_rejected() {
    let error_kind = |dist: Dist| dist.draws(1, 1).unwrap_err().kind();
    assert_eq!(
        error_kind(Exponential(1).truncated(-2, -1)),
        ErrorKind::Parameter
    );
    assert_eq!(
        error_kind(Poisson(1).truncated(1.2, 1.8)),
        ErrorKind::Parameter
    );
    assert_eq!(
        error_kind(Poisson(1).censored(0, 2.5)),
        ErrorKind::Parameter
    );
    assert_eq!(
        error_kind(Dirichlet([1, 1]).truncated(0, 1)),
        ErrorKind::Unsupported
    );
    assert_eq!(
        error_kind(Poisson([1, 2]).ordered()),
        ErrorKind::Unsupported
    );
    assert_eq!(
        error_kind(Mixture([0.5, 0.5], [Normal(0, 1), Poisson(1)])),
        ErrorKind::Unsupported
    );
    assert_eq!(
        error_kind(Mixture([0.5, 0.5], [Normal(0, 1), Flat()])),
        ErrorKind::Unsupported
    );
    assert_eq!(
        error_kind(Mixture([0.5, 0.5], Normal([0, 1, 2], 1))),
        ErrorKind::Shape
    );
    assert_eq!(
        error_kind(HiddenMarkov([0.5, 0.5], [0.5, 0.5], Normal([0, 1], 1))),
        ErrorKind::Shape
    );
    assert_eq!(
        error_kind(MvNormal([0, 0, 0], [[1, 0], [0, 1]])),
        ErrorKind::Shape
    );
    assert_eq!(error_kind(ZeroSumNormal(1)), ErrorKind::Shape);
    assert_eq!(
        model! { x ~ Normal(0, 1).censored(0, INF) }
            .unwrap_err()
            .kind(),
        ErrorKind::Unsupported
    );
    assert_eq!(
        model! { x ~ Normal(0, 1).censored(0, 2) observed([1, 3]) }
            .unwrap_err()
            .kind(),
        ErrorKind::Data
    );
    assert_eq!(
        model! { x ~ LogNormal(0, 1) observed([1, 0]) }
            .unwrap_err()
            .kind(),
        ErrorKind::Data
    );
}

#[test]
fn mixture_accepts_vector_components() {
    let identity = [[1, 0], [0, 1]];
    let x = [0.5, 1.0];
    let dist = Mixture([0.25, 0.75], MvNormal([[0, 0], [4, 1]], identity));
    let expected = 0.25 * MvNormal(0, identity).density(x).unwrap()
        + 0.75 * MvNormal([4, 1], identity).density(x).unwrap();
    assert_close(dist.density(x).unwrap(), expected, 1e-14);
    assert_sample_moments(
        extract_column(&dist.draws(2000, 1).unwrap(), 0, 2),
        3.0,
        2.0,
    );
}

/// Evaluates a constant expression as the log density of a potential.
fn evaluate(expr: Expr) -> f64 {
    model! { potential value = expr }
        .unwrap()
        .logp(&Point::new())
        .unwrap()
}

#[test]
fn state_probabilities_match_enumeration_of_paths() {
    let y = [0.2, 1.9, 1.0];
    let mu = [0.0, 2.0];
    // The second matrix has a zero transition probability, so the forward-backward algorithm runs
    // in log space.
    for transition in [[[0.9, 0.1], [0.3, 0.7]], [[0.6, 0.4], [0.0, 1.0]]] {
        let weight = |path: usize| {
            let state = |t: usize| path >> t & 1;
            let emissions: f64 = (0..3)
                .map(|t| Normal(mu[state(t)], 1).density(y[t]).unwrap())
                .product();
            [0.4, 0.6][state(0)]
                * transition[state(0)][state(1)]
                * transition[state(1)][state(2)]
                * emissions
        };
        let states = HiddenMarkov([0.4, 0.6], transition, Normal(mu, 1)).state_probabilities(y);
        for t in 0..3 {
            let expected = (0..8)
                .filter(|path| path >> t & 1 == 1)
                .map(weight)
                .sum::<f64>()
                / (0..8).map(weight).sum::<f64>();
            assert_close(evaluate(states.at((t, 1))), expected, 1e-12);
        }
    }
    let responsibilities = Mixture([0.25, 0.75], Normal(mu, 1)).state_probabilities(y);
    assert_close(evaluate(responsibilities.at((2, 1))), 0.75, 1e-12);
}

#[test]
fn long_hidden_markov_sequence_does_not_underflow() {
    // With equal rows the states are independent, so the chain is a mixture.
    let y = Normal(0, 30).draws(20_000, 1).unwrap();
    let weights = [0.01, 0.99];
    let components = Normal([-20, 20], 1);
    let chain = HiddenMarkov(weights, [weights, weights], &components);
    assert_eq!(evaluate(logp(&chain, &y[..0])), 0.0);
    assert_close(
        evaluate(logp(chain, &y)),
        evaluate(sum(logp(Mixture(weights, components), &y))),
        1e-12,
    );
}

/// A bivariate standard normal with correlation `rho`.
struct BivariateNormal;

impl JointFamily<1> for BivariateNormal {
    const NAME: &str = "Pair";
    const PARAMETERS: [Parameter; 1] = [Parameter::probability("rho")];

    fn log_density(&self, x: &Expr, [rho]: &[Expr; 1]) -> Expr {
        logp(Normal(0, 1), x.at(0)) + logp(Normal(rho * x.at(0), sqrt(1.0 - square(rho))), x.at(1))
    }
}

#[test]
fn user_joint_family_is_evaluated_per_row() {
    let x = [[0.3, 1.0], [-1.0, 0.5]];
    let user_defined = logp(Dist::joint(BivariateNormal, [[0.5, 0.2].into()]), x);
    let built_in = logp(
        MvNormal(0, [[[1.0, 0.5], [0.5, 1.0]], [[1.0, 0.2], [0.2, 1.0]]]),
        x,
    );
    for row in 0..2 {
        assert_close(
            evaluate(user_defined.at(row)),
            evaluate(built_in.at(row)),
            1e-12,
        );
    }
}
