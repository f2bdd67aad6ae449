//! Alternative parameterizations give the same distribution, and validate their own arguments.

use priory::prelude::*;

use crate::common::assert_close;
use crate::log_density;

#[test]
fn named_arguments_match_positional_parameterization() {
    let inf = f64::INFINITY;
    let pairs = [
        (Normal::with_mu_tau(1, 4), Normal(1, 0.5)),
        (HalfNormal::with_tau(4), HalfNormal(0.5)),
        (LogNormal::with_mu_tau(1, 4), LogNormal(1, 0.5)),
        (LogitNormal::with_mu_tau(1, 4), LogitNormal(1, 0.5)),
        (
            SkewNormal::with_alpha_mu_tau(2, 1, 4),
            SkewNormal(2, 1, 0.5),
        ),
        (
            TruncatedNormal::with_lower_mu_sigma_upper(0, 1, 2, 3),
            Normal(1, 2).truncated(0, 3),
        ),
        (
            TruncatedNormal::with_lower_mu_sigma(0, 1, 2),
            Normal(1, 2).truncated(0, inf),
        ),
        (
            TruncatedNormal::with_mu_sigma_upper(1, 2, 3),
            Normal(1, 2).truncated(-inf, 3),
        ),
        (StudentT::with_mu_nu_sigma(1, 3, 2), StudentT(3, 1, 2)),
        (StudentT::with_lam_mu_nu(4, 1, 3), StudentT(3, 1, 0.5)),
        (HalfStudentT::with_lam_nu(4, 3), HalfStudentT(3, 0.5)),
        (Exponential::with_scale(4), Exponential(0.25)),
        (Gamma::with_rate_shape(2, 3), Gamma(3, 2)),
        (Gamma::with_scale_shape(0.5, 3), Gamma(3, 2)),
        (InverseGamma::with_scale_shape(2, 3), InverseGamma(3, 2)),
        (Weibull::with_scale_shape(2, 3), Weibull(3, 2)),
        (Laplace::with_b_mu(2, 1), Laplace(1, 2)),
        (Gumbel::with_beta_mu(2, 1), Gumbel(1, 2)),
        (VonMises::with_kappa_mu(2, 1), VonMises(1, 2)),
        (Triangular::with_c_lower_upper(1, 0, 4), Triangular(0, 4, 1)),
        (Wald::with_mu_phi(2, 3), Wald(2, 6)),
        (Wald::with_lam_phi(6, 3), Wald(2, 6)),
        (Beta::with_mu_nu(0.25, 8), Beta(2, 6)),
        (Binomial::with_logit_p_n(3f64.ln(), 5), Binomial(5, 0.75)),
        (NegativeBinomial::with_n_p(3, 0.25), NegativeBinomial(9, 3)),
        (
            NegativeBinomial::with_alpha_mu(3, 9),
            NegativeBinomial(9, 3),
        ),
        (
            ZeroInflatedNegativeBinomial::with_n_p_psi(3, 0.25, 0.5),
            ZeroInflatedNegativeBinomial(0.5, 9, 3),
        ),
        (
            OrderedProbit::with_cutpoints_eta_sigma([0, 2], 1, 2),
            OrderedProbit(0.5, [0, 1]),
        ),
    ];
    for (named, positional) in pairs {
        let x = positional.quantile(0.4).unwrap();
        assert_close(log_density(&named, x), log_density(&positional, x), 1e-12);
    }
}

#[test]
fn mean_sd_parameterization_round_trips() {
    for dist in [
        Gamma::with_mu_sigma(0.3, 0.1),
        InverseGamma::with_mu_sigma(0.3, 0.1),
        Beta::with_mu_sigma(0.3, 0.1),
    ] {
        assert_close(dist.mean().unwrap(), 0.3, 1e-12);
        assert_close(dist.sd().unwrap(), 0.1, 1e-12);
    }
}

#[test]
fn covariance_may_be_given_as_cholesky_factor_or_precision() {
    let mu = [1.0, 2.0];
    let x = [0.5, 3.0];
    let cov = [[4.0, 2.0], [2.0, 2.0]];
    let chol = [[2.0, 0.0], [1.0, 1.0]];
    let tau = [[0.5, -0.5], [-0.5, 1.0]];
    for named in [
        MvNormal::with_chol_mu(chol, mu),
        MvNormal::with_mu_tau(mu, tau),
    ] {
        assert_close(
            log_density(&named, x),
            log_density(&MvNormal(mu, cov), x),
            1e-12,
        );
    }
    for named in [
        MvStudentT::with_chol_mu_nu(chol, mu, 3),
        MvStudentT::with_mu_nu_tau(mu, 3, tau),
    ] {
        assert_close(
            log_density(&named, x),
            log_density(&MvStudentT(3, mu, cov), x),
            1e-12,
        );
    }
    let error = MvNormal::with_chol_mu(cov, mu).density(x).unwrap_err();
    assert!(error.message().contains("upper triangle"), "{error}");
}

#[test]
fn autoregression_accepts_intercept_and_initial_distribution() {
    let series = AR::with_constant_init_dist_rho_sigma(true, Cauchy(0, 1), [3.0, 0.5], 2);
    let expected = log_density(&Cauchy(0, 1), 1)
        + log_density(&Normal(3.5, 2), 4)
        + log_density(&Normal(5, 2), 2);
    assert_close(log_density(&series, [1, 4, 2]), expected, 1e-12);
}

#[test]
fn error_names_the_argument_as_given() {
    let invalid_cases = [
        (Gamma::with_mu_sigma(3, -1), "sigma"),
        (Normal::with_mu_tau(0, -1), "tau"),
        (Beta::with_mu_sigma(0.5, 0.6), "sigma"),
    ];
    for (dist, name) in invalid_cases {
        let error = dist.mean().unwrap_err();
        assert!(error.message().contains(name), "{error}");
    }
}
