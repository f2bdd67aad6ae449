//! One table of distributions, run through every test.
//!
//! To add a family, add a row to `table.rs` and its formula and cases under
//! `scripts/distributions`.

mod densities;
mod draws;
mod table;
mod transforms;

use std::sync::LazyLock;

use serde_json::Value;

use super::Dist;
use crate::expr::{Expr, Shape, evaluate};

struct Case {
    name: String,
    parameters: Vec<Expr>,
    points: Vec<Point>,
    /// Whether this is the first case of its family, which has typical parameter values.
    is_typical: bool,
    /// Whether the bounds of this case are in an extreme tail.
    is_extreme_tail: bool,
}

struct Point {
    x: Expr,
    /// The log density, then the log CDF and log survival function if there are any.
    log_values: Vec<f64>,
    /// For each of `log_values`, its derivative with respect to each element of the parameters and
    /// of `x`, or NaN where there is none.
    derivatives: Vec<Vec<f64>>,
    /// The typical magnitude of each input element, which makes a derivative dimensionless.
    scales: Vec<f64>,
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let json_cases: Vec<Value> =
        serde_json::from_str(include_str!("../../../tests/distributions/references.json")).unwrap();
    let parse_point = |point: &Value| Point {
        x: parse_array(&point["x"]),
        log_values: parse_values(&point["logs"]),
        derivatives: parse_list(&point["slopes"], parse_values),
        scales: parse_values(&point["scales"]),
    };
    let parse_case = |(index, case): (usize, &Value)| Case {
        name: case["name"].as_str().unwrap().into(),
        parameters: parse_list(&case["parameters"], parse_array),
        points: parse_list(&case["points"], parse_point),
        is_typical: case["far"] != true
            && json_cases[..index]
                .iter()
                .all(|earlier| earlier["name"] != case["name"]),
        is_extreme_tail: case["far"] == true,
    };
    json_cases.iter().enumerate().map(parse_case).collect()
});

fn parse_list<T>(json: &Value, parse_item: impl Fn(&Value) -> T) -> Vec<T> {
    json.as_array().unwrap().iter().map(parse_item).collect()
}

fn parse_values(json: &Value) -> Vec<f64> {
    match json {
        Value::Array(elements) => elements.iter().flat_map(parse_values).collect(),
        Value::String(text) => vec![text.parse().unwrap()],
        other => vec![other.as_f64().unwrap_or(f64::NAN)],
    }
}

fn parse_array(json: &Value) -> Expr {
    let nested = std::iter::successors(json.as_array(), |elements| elements[0].as_array());
    Expr::constant(
        parse_values(json),
        Shape::new(&nested.map(Vec::len).collect::<Vec<_>>()),
    )
}

fn vector(values: &[f64]) -> Expr {
    Expr::constant(values, Shape::new(&[values.len()]))
}

fn values(expr: &Expr) -> Vec<f64> {
    evaluate(expr).unwrap().to_vec()
}

/// Whether `actual` is within `tolerance` of `expected`: absolute below magnitude 1, and relative
/// above it.
fn is_close(actual: f64, expected: f64, tolerance: f64) -> bool {
    actual == expected
        || (expected.is_finite()
            && (actual - expected).abs() <= tolerance * expected.abs().max(1.0))
}

impl Case {
    fn dist(&self) -> Dist {
        table::build(&self.name, &self.parameters)
    }

    /// Whether the mean overflows `f64`, so that the case is valid only with a latent on the link
    /// scale.
    fn overflows(&self) -> bool {
        self.name.ends_with("(log)") && values(&self.parameters[0])[0] > 709.0
    }
}

/// Runs `check` on every case whose arguments are finite as constants.
fn for_each_case(check: impl Fn(&Case, &mut dyn FnMut(String))) {
    for_cases(CASES.iter().filter(|case| !case.overflows()), check);
}

/// Runs `check` on each of `cases`, and then fails with every failure that it reported.
fn for_cases<'a>(
    cases: impl Iterator<Item = &'a Case>,
    check: impl Fn(&Case, &mut dyn FnMut(String)),
) {
    let mut failures = Vec::new();
    for case in cases {
        let parameters: Vec<_> = case.parameters.iter().map(values).collect();
        check(case, &mut |failure| {
            failures.push(format!("{} {parameters:?}: {failure}", case.name))
        });
    }
    assert!(
        failures.is_empty(),
        "{} failures:\n{}",
        failures.len(),
        failures.join("\n")
    );
}
