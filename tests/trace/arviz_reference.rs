//! Agreement with the ArviZ statistics that `scripts/diagnostics_reference.py` recorded.

use priory::stats::{self, Elpd, Interval};
use priory::trace::WarningKind;
use priory::{ErrorKind, Trace};
use serde_json::Value;

use crate::common::assert_close_labeled;
use crate::{Chains, map_draws, normal_draws, scalar_trace};

fn load_reference() -> Value {
    serde_json::from_str(include_str!("fixtures/diagnostics.json")).unwrap()
}

fn flatten_numbers(value: &Value) -> Vec<f64> {
    value.as_array().map_or_else(
        || vec![value.as_f64().unwrap()],
        |items| items.iter().flat_map(flatten_numbers).collect(),
    )
}

fn parse_chains(value: &Value) -> Chains {
    value
        .as_array()
        .unwrap()
        .iter()
        .map(flatten_numbers)
        .collect()
}

#[track_caller]
fn assert_matches_reference(actual: &[f64], expected: &Value, label: &str) {
    assert_eq!(actual.len(), flatten_numbers(expected).len(), "{label}");
    for (&actual, expected) in actual.iter().zip(flatten_numbers(expected)) {
        assert_close_labeled(actual, expected, 1e-8, label);
    }
}

#[test]
fn diagnostics_match_arviz_on_every_kind_of_draws() {
    for (kind, expected) in load_reference()["kinds"].as_object().unwrap() {
        let draws = parse_chains(&expected["draws"]);
        let check = |actual: &[f64], statistic: &str| {
            assert_matches_reference(
                actual,
                &expected[statistic],
                &format!("{statistic} of {kind}"),
            )
        };
        let trace = scalar_trace(&draws);
        let flat = draws.concat();
        let row = trace.summary().row("x").unwrap();
        for (statistic, in_summary, standalone) in [
            ("mean", row.mean, Ok(trace.draws("x").unwrap().mean())),
            ("sd", row.sd, Ok(trace.draws("x").unwrap().sd())),
            ("r_hat", row.r_hat, stats::r_hat(&draws)),
            ("ess_bulk", row.ess_bulk, stats::ess_bulk(&draws)),
            ("ess_tail", row.ess_tail, stats::ess_tail(&draws)),
            ("ess_mean", row.ess_mean, stats::ess_mean(&draws)),
            ("mcse_mean", row.mcse_mean, stats::mcse_mean(&draws)),
            ("mcse_sd", row.mcse_sd, stats::mcse_sd(&draws)),
        ] {
            check(&[in_summary], statistic);
            check(&[standalone.unwrap()], statistic);
        }
        let equal_tailed = trace
            .summary_with(Interval::EqualTailed(0.89))
            .unwrap()
            .row("x")
            .unwrap();
        check(&[row.lower, row.upper], "hdi");
        check(&[equal_tailed.lower, equal_tailed.upper], "eti");
        check(&<[f64; 2]>::from(stats::hdi(&flat, 0.94).unwrap()), "hdi");
        check(
            &<[f64; 2]>::from(stats::equal_tailed(&flat, 0.89).unwrap()),
            "eti",
        );
        check(&[stats::r_hat_classic(&draws).unwrap()], "r_hat_classic");
        check(&[stats::ess_quantile(&draws, 0.3).unwrap()], "ess_quantile");
        check(
            &stats::autocorrelation(&draws[0], 119).unwrap(),
            "autocorrelation",
        );
        check(
            &Vec::from_iter(draws.iter().map(|chain| stats::bfmi(chain))),
            "bfmi",
        );
    }
}

#[test]
fn wide_trace_has_correct_statistics_per_column() {
    let trace = Trace::builder()
        .array("b", &[70], &normal_draws(1, 4, 70 * 200))
        .build()
        .unwrap();
    for (row, draws) in trace
        .summary()
        .rows()
        .iter()
        .zip(trace.elements("b").unwrap())
    {
        assert_eq!(draws, trace.draws(&row.name).unwrap());
        assert_eq!(row.ess_bulk, stats::ess_bulk(&draws.chains()).unwrap());
    }
}

#[test]
fn ranks_are_exact_for_draws_that_differ_in_last_bits() {
    let counts = map_draws(&normal_draws(2, 4, 500), |_, x| (300.0 * x).round());
    let nearly_equal = map_draws(&counts, |_, count| 1.5 + count * f64::EPSILON);
    assert_close_labeled(
        stats::ess_bulk(&nearly_equal).unwrap(),
        stats::ess_bulk(&counts).unwrap(),
        1e-12,
        "ESS",
    );
}

#[test]
fn pareto_smoothing_matches_arviz() {
    for expected in load_reference()["smoothing"].as_array().unwrap() {
        let mut actual = stats::pareto_smooth(
            &flatten_numbers(&expected["raw"]),
            expected["relative_ess"].as_f64().unwrap(),
        )
        .unwrap();
        assert_matches_reference(&[actual.k], &expected["k"], "k");
        actual.log_weights.sort_by(f64::total_cmp);
        assert_matches_reference(
            &actual.log_weights[actual.log_weights.len() - 60..],
            &expected["top"],
            "weights",
        );
    }
}

#[test]
fn pareto_k_is_defined_for_degenerate_weights() {
    let k = |weights: &[f64]| stats::pareto_smooth(weights, 1.0).map(|smoothed| smoothed.k);
    let with_one_outlier = |rest: f64| [vec![0.0], vec![rest; 999]].concat();
    assert_eq!(k(&[0.5; 1000]).unwrap(), f64::NEG_INFINITY);
    assert_eq!(k(&with_one_outlier(-0.1)).unwrap(), f64::NEG_INFINITY);
    assert_eq!(k(&with_one_outlier(-50.0)).unwrap(), f64::INFINITY);
    assert_eq!(
        k(&with_one_outlier(f64::NEG_INFINITY)).unwrap(),
        f64::INFINITY
    );
    assert_eq!(k(&[0.0, 1.0, 2.0]).unwrap(), f64::INFINITY);
    assert!(k(&map_draws(&normal_draws(3, 1, 1000), |_, x| 500.0 * x)[0]).unwrap() > 1.0);
    for invalid in [
        &[][..],
        &[f64::NEG_INFINITY; 40],
        &with_one_outlier(f64::NAN),
    ] {
        assert_eq!(k(invalid).unwrap_err().kind(), ErrorKind::Data);
    }
}

fn normal_model_trace(y: &[f64], mu: &Chains, sigma: f64) -> Trace {
    let density = |mu: f64, y: f64| {
        -0.5 * ((y - mu) / sigma).powi(2) - (sigma * std::f64::consts::TAU.sqrt()).ln()
    };
    let rows = |chain: &Vec<f64>| {
        chain
            .iter()
            .flat_map(|&mu| y.iter().map(move |&y| density(mu, y)))
            .collect()
    };
    let log_likelihood: Chains = mu.iter().map(rows).collect();
    Trace::builder()
        .scalar("mu", mu)
        .log_likelihood("y", y.len(), &log_likelihood)
        .observed("y", y)
        .build()
        .unwrap()
}

#[test]
fn loo_waic_and_comparison_match_arviz() {
    let expected = &load_reference()["comparison"];
    let y = flatten_numbers(&expected["y"]);
    let mu = parse_chains(&expected["mu"]);
    let mut scores = Vec::<(&str, Elpd)>::new();
    for (sigma, model) in expected["models"].as_object().unwrap() {
        let trace = normal_model_trace(&y, &mu, sigma.parse().unwrap());
        let loo = trace.loo().unwrap();
        for (x, name) in [(loo.elpd, "elpd"), (loo.se, "se"), (loo.p, "p")] {
            assert_matches_reference(&[x], &model[name], name);
        }
        assert_matches_reference(&loo.pointwise, &model["pointwise"], "pointwise");
        assert_matches_reference(&loo.pareto_k, &model["pareto_k"], "k");
        assert_matches_reference(&[trace.waic().unwrap().elpd], &model["waic"], "WAIC");
        scores.push((sigma, loo));
    }
    let narrow = &scores[0].1;
    let wide = &scores[2].1;
    assert!(
        narrow
            .warnings
            .iter()
            .any(|w| w.kind() == WarningKind::Approximation && w.message().contains("`y[39]`"))
    );
    assert!(
        wide.warnings
            .iter()
            .all(|warning| warning.kind() != WarningKind::Approximation)
    );

    let comparison = stats::compare(scores).unwrap();
    let column =
        |field: fn(&stats::Ranked) -> f64| Vec::from_iter(comparison.rows().iter().map(field));
    assert_eq!(
        Value::from_iter(comparison.rows().iter().map(|row| row.name.clone())),
        expected["order"]
    );
    assert_matches_reference(
        &column(|row| row.elpd_diff),
        &expected["elpd_diff"],
        "differences",
    );
    assert_matches_reference(&column(|row| row.dse), &expected["dse"], "their errors");
    for (actual, expected) in column(|row| row.weight)
        .into_iter()
        .zip(flatten_numbers(&expected["weight"]))
    {
        // A minimizer is accurate only to the square root of the precision of its objective.
        assert_close_labeled(actual, expected, 1e-6, "weight");
    }
    assert!(comparison.to_string().contains("Model `0.9`: Pareto k"));
}

#[test]
fn comparison_rejects_scores_of_different_data() {
    let mu = normal_draws(4, 2, 200);
    let fit = |y: &[f64]| normal_model_trace(y, &mu, 2.0);
    let baseline = fit(&[1.0, 2.0, 3.0]).loo().unwrap();
    for other in [
        fit(&[1.0, 2.0]).loo(),
        fit(&[0.0, 0.7, 1.1]).loo(),
        fit(&[1.0, 2.0, 3.0]).waic(),
    ] {
        assert_eq!(
            stats::compare([("a", &baseline), ("b", &other.unwrap())])
                .unwrap_err()
                .kind(),
            ErrorKind::Mismatch
        );
    }
    assert_eq!(
        fit(&[1.0, f64::INFINITY]).loo().unwrap_err().variable(),
        Some("y[1]")
    );
    assert_eq!(
        scalar_trace(&mu).loo().unwrap_err().kind(),
        ErrorKind::Unsupported
    );
}
