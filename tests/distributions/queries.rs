//! Direct queries of a distribution: density, CDF, quantiles, moments and draws.

use priory::ErrorKind;
use priory::prelude::*;

use crate::common::assert_close;

#[test]
fn exponential_queries_match_closed_forms() -> priory::Result<()> {
    let dist = Exponential(2);
    assert_close(dist.density(1)?, 2.0 * (-2f64).exp(), 1e-14);
    assert_close(dist.cdf(1)?, -(-2f64).exp_m1(), 1e-14);
    assert_close(dist.survival(300)?.ln(), -600.0, 1e-14);
    assert_eq!(
        (
            dist.mean()?,
            dist.sd()?,
            dist.quantile(0.0)?,
            dist.quantile(1.0)?
        ),
        (0.5, 0.5, 0.0, f64::INFINITY)
    );
    assert_close(dist.interval(0.5)?.1, 2f64.ln(), 1e-14);
    assert_eq!(dist.draws(5, 7)?, dist.draws(5, 7)?);
    assert_ne!(dist.draws(5, 7)?, dist.draws(5, 8)?);
    Ok(())
}

#[test]
fn discrete_quantile_includes_exactly_attained_level() -> priory::Result<()> {
    assert_eq!(Binomial(3, 0.5).quantile(0.5)?, 1.0);
    assert_eq!(DiscreteUniform(0, 9).quantile(0.9)?, 8.0);
    assert_eq!(BetaBinomial(1, 1, 9).quantile(0.3)?, 2.0);
    Ok(())
}

#[test]
fn undefined_moments_are_nan_or_infinite() -> priory::Result<()> {
    assert!(Cauchy(0, 1).mean()?.is_nan());
    assert_eq!(
        Cauchy(0, 1).truncated(3, f64::INFINITY).mean()?,
        f64::INFINITY
    );
    assert_eq!(
        StudentT(2, 0, 1).truncated(3, f64::INFINITY).sd()?,
        f64::INFINITY
    );
    Ok(())
}

#[test]
fn invalid_queries_return_errors() {
    let error_kind = |result: priory::Result<f64>| result.unwrap_err().kind();
    assert_eq!(error_kind(Normal(0, 1).quantile(1.5)), ErrorKind::Parameter);
    assert_eq!(error_kind(Normal(0, -1).cdf(0)), ErrorKind::Parameter);
    assert_eq!(error_kind(Normal(0, 1).cdf(f64::NAN)), ErrorKind::Data);
    assert_eq!(error_kind(Normal([0, 1], 1).mean()), ErrorKind::Unsupported);
    assert_eq!(
        error_kind(Dirichlet([1, 1]).quantile(0.5)),
        ErrorKind::Unsupported
    );
    assert_eq!(error_kind(Flat().mean()), ErrorKind::Improper);
    assert_eq!(
        HalfFlat().draws(1, 1).unwrap_err().kind(),
        ErrorKind::Improper
    );
    assert_eq!(
        Normal(0, 1).draws(usize::MAX, 1).unwrap_err().kind(),
        ErrorKind::Limit
    );
}
