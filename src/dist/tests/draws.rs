//! Checks draws, quantiles and moments against the CDF, which is itself checked against mpmath.

use super::{for_each_case, is_close, values, vector};
use crate::dist::{Dist, Normal, Poisson, StudentT};
use crate::expr::{Expr, Shape};

const DRAW_COUNT: usize = 4000;

/// Whether the empirical CDF of `draws` is within the Dvoretzky-Kiefer-Wolfowitz band around the
/// CDF of `dist`, at significance level 1e-6.
fn matches_cdf(mut draws: Vec<f64>, dist: &Dist) -> bool {
    draws.sort_by(f64::total_cmp);
    let n = draws.len() as f64;
    let is_discrete = dist.support().is_discrete();
    let band = ((2.0f64 / 1e-6).ln() / (2.0 * n)).sqrt();
    let ranks: Vec<usize> = (0..draws.len())
        .step_by(draws.len() / 40)
        .chain([draws.len() - 1])
        .collect();
    let cdf = |side: f64| {
        let points: Vec<f64> = ranks
            .iter()
            .map(|&rank| rounding_limit(draws[rank], side, is_discrete))
            .collect();
        values(&dist.log_cdf(vector(&points)))
            .into_iter()
            .map(f64::exp)
    };
    let is_in_band = |(&rank, (before, after)): (&usize, (f64, f64))| {
        before - band <= rank as f64 / n && rank as f64 / n <= after + band
    };
    ranks.iter().zip(cdf(-1.0).zip(cdf(1.0))).all(is_in_band)
}

/// The lower (`side` = -1) or upper (`side` = 1) end of the range of exact values that may round to
/// `x`.
fn rounding_limit(x: f64, side: f64, is_discrete: bool) -> f64 {
    match x {
        _ if is_discrete && x < 1e15 => x + side.min(0.0),
        _ if x.abs() <= f64::MIN_POSITIVE => side * f64::MIN_POSITIVE,
        _ if x.is_infinite() && x.signum() != side => f64::MAX.copysign(x),
        _ => x * (1.0 + side * x.signum() * 4.0 * f64::EPSILON),
    }
}

#[test]
fn draws_match_the_cdf() {
    for_each_case(|case, report| {
        let dist = case.dist();
        // These cases use slow inverse transform sampling, whose quantiles
        // `quantiles_invert_the_cdf` checks exactly.
        let is_slow =
            !case.is_typical && (case.name.starts_with("Bare") || case.name.contains("runcated"));
        let count = if is_slow || case.is_extreme_tail {
            DRAW_COUNT / 40
        } else {
            DRAW_COUNT
        };
        if dist.event_rank() > 0 {
            return;
        }
        match dist.draws(count, 1) {
            Ok(draws)
                if values(&dist.support().contains(&vector(&draws)))
                    .iter()
                    .zip(&draws)
                    .any(|(&is_contained, x)| is_contained == 0.0 && x.is_finite()) =>
            {
                report("a draw is outside the support".into());
            }
            Ok(draws) if matches_cdf(draws.clone(), &dist) => {}
            other => report(format!(
                "the draws do not match the CDF: {:?}",
                other.map(|draws| draws[..4].to_vec())
            )),
        }
    });
}

#[test]
fn cdf_check_rejects_draws_from_another_distribution() {
    for (source, hypothesis) in [
        (Normal(0.2, 1.0), Normal(0.0, 1.0)),
        (StudentT(2.0, 0.0, 1.0), Normal(0.0, 1.0)),
        (Poisson(3.3), Poisson(3.0)),
    ] {
        assert!(
            !matches_cdf(source.draws(DRAW_COUNT, 1).unwrap(), &hypothesis),
            "{source:?}"
        );
    }
}

#[test]
fn quantiles_invert_the_cdf() {
    for_each_case(|case, report| {
        let dist = case.dist();
        if dist.event_rank() > 0 {
            return;
        }
        for p in [1e-12f64, 0.02, 0.37, 0.5, 0.9, 1.0 - 1e-12] {
            let q = dist.quantile(p).unwrap_or(f64::NAN);
            let limits = vector(
                &[-1.0, 1.0].map(|side| rounding_limit(q, side, dist.support().is_discrete())),
            );
            let (actual, expected) = if p < 0.5 {
                (values(&dist.log_cdf(limits)), p.ln())
            } else {
                (values(&-dist.log_survival(limits)), -(1.0 - p).ln())
            };
            if !(actual[0] <= expected + 1e-8 && expected - 1e-8 <= actual[1]) {
                report(format!(
                    "quantile {p} is {q:e}, where the tail is {actual:?}, expected {expected}"
                ));
            }
        }
    });
}

#[test]
fn moments_match_quadrature_and_draws() {
    for_each_case(|case, report| {
        let dist = case.dist();
        if !case.is_typical || dist.event_rank() > 0 || case.name.starts_with("Bare") {
            return;
        }
        // Truncating at infinity leaves the distribution unchanged, but forces numerical
        // integration.
        let [analytic, integrated] = [
            dist.clone(),
            dist.truncated(f64::NEG_INFINITY, f64::INFINITY),
        ]
        .map(|dist| [dist.mean().unwrap(), dist.sd().unwrap()]);
        if !analytic
            .iter()
            .zip(integrated)
            .all(|(&analytic, integrated)| {
                is_close(analytic, integrated, 1e-8) || (analytic.is_nan() && integrated.is_nan())
            })
        {
            report(format!(
                "the mean and sd are {analytic:?}, but integrate to {integrated:?}"
            ));
        }
        let mean = dist.draws(DRAW_COUNT, 2).unwrap().iter().sum::<f64>() / DRAW_COUNT as f64;
        if (mean - analytic[0]).abs() > 5.0 * analytic[1] / (DRAW_COUNT as f64).sqrt() {
            report(format!(
                "the draws have mean {mean}, expected {}",
                analytic[0]
            ));
        }
    });
}

/// A multivariate family has no CDF. The test instead uses the identity that the ratio of any other
/// density to the true one has expectation 1. The other density is that of the same family, with
/// one parameter at a time perturbed.
#[test]
fn multivariate_draws_match_the_density() {
    for_each_case(|case, report| {
        let dist = case.dist();
        let event_shape = case.points[0].x.shape();
        if dist.event_rank() == 0 {
            return;
        }
        let draws = Expr::constant(
            dist.draws_of(DRAW_COUNT, event_shape, 3).unwrap(),
            Shape::new(&[DRAW_COUNT]).append_axes(event_shape),
        );
        if values(&dist.support().contains(&draws)).contains(&0.0) {
            report("a draw is outside the support".into());
        }
        if !case.is_typical || case.name.ends_with("ordered") {
            return;
        }
        let log_densities = values(&dist.log_density(&draws));
        let mut comparison_count = 0;
        for (index, parameter) in case.parameters.iter().enumerate() {
            let mut parameters = case.parameters.clone();
            parameters[index] = match (case.name.as_str(), index) {
                ("Multinomial" | "DirichletMultinomial" | "LKJCholesky", 0) => continue,
                ("Multinomial", _) | ("HiddenMarkov", 0 | 1) => {
                    0.999 * parameter
                        + 0.001 / crate::expr::axis_ops::last_axis_len(parameter.shape()) as f64
                }
                _ => 0.999 * parameter,
            };
            let perturbed =
                values(&super::table::build(&case.name, &parameters).log_density(&draws));
            let ratios: Vec<f64> = perturbed
                .iter()
                .zip(&log_densities)
                .map(|(perturbed, original)| (perturbed - original).exp_m1())
                .collect();
            let z = ratios.iter().sum::<f64>()
                / ratios.iter().map(|ratio| ratio * ratio).sum::<f64>().sqrt();
            comparison_count += usize::from(z.abs() < 4.5);
            if z.abs() >= 4.5 || z.is_nan() {
                report(format!(
                    "the draws are {z} standard errors from the expectation for parameter {index}"
                ));
            }
        }
        assert!(comparison_count > 0, "{}", case.name);
    });
}
