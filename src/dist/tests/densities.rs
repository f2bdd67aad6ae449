//! Checks densities, tails and their gradients against mpmath, and that invalid parameters are
//! rejected.

use super::table::{TABLE, build};
use super::{CASES, Case, Point, for_cases, for_each_case, is_close, values};
use crate::ErrorKind;
use crate::dist::Dist;
use crate::exec::Function;
use crate::expr::axis_ops::tile;
use crate::expr::{Expr, Shape, mean};

const OUTPUT_NAMES: [&str; 3] = ["log density", "log CDF", "log survival"];

fn build_output(dist: &Dist, output_index: usize, x: &Expr) -> Expr {
    match output_index {
        0 => dist.log_density(x),
        1 => dist.log_cdf(x),
        _ => dist.log_survival(x),
    }
}

#[test]
fn constant_values_match_mpmath() {
    for_each_case(|case, report| {
        let dist = case.dist();
        for point in &case.points {
            for (output_index, &expected) in point.log_values.iter().enumerate() {
                let actual = values(&build_output(&dist, output_index, &point.x))[0];
                if !is_close(actual, expected, 1e-9) {
                    report(format!(
                        "{} at {:?} is {actual:e}, expected {expected:e}",
                        OUTPUT_NAMES[output_index],
                        values(&point.x)
                    ));
                }
            }
        }
    });
}

/// Replaces each input of `case` that has a reference derivative with a variable.
fn substitute_variables(case: &Case, point: &Point) -> VariableInputs {
    let mut inputs = VariableInputs::default();
    let mut offset = 0;
    for input in case.parameters.iter().chain([&point.x]) {
        let range = offset..offset + input.size();
        offset = range.end;
        let is_constant = point.derivatives.iter().all(|derivatives| {
            derivatives[range.clone()]
                .iter()
                .all(|derivative| derivative.is_nan())
        });
        if is_constant {
            inputs.exprs.push(input.clone());
        } else {
            let variable = Expr::variable(input.shape().clone());
            inputs.exprs.push(variable.clone());
            inputs.variables.push(variable);
            inputs.element_indices.extend(range);
            inputs.element_values.extend(values(input));
        }
    }
    inputs
}

/// The inputs of a case, of which some are variables.
#[derive(Default)]
struct VariableInputs {
    /// The parameters, and then `x`.
    exprs: Vec<Expr>,
    variables: Vec<Expr>,
    /// For each element of `variables`, its index among the elements of all inputs.
    element_indices: Vec<usize>,
    /// For each element of `variables`, its value.
    element_values: Vec<f64>,
}

/// Compares `gradient` with the reference derivatives of output `output_index` at `point`.
fn check_gradient(
    point: &Point,
    output_index: usize,
    element_indices: &[usize],
    gradient: &[f64],
    report: &mut dyn FnMut(String),
) {
    // The change in a logarithm for a relative change in the input is dimensionless.
    let scale = |index: usize, derivative: f64| derivative * point.scales[index];
    let comparisons: Vec<_> = element_indices
        .iter()
        .zip(gradient)
        .map(|(&index, &actual)| (index, actual, point.derivatives[output_index][index]))
        .filter(|(.., expected)| !expected.is_nan())
        .collect();
    // The rounding error of the largest derivative propagates to the others.
    let max_magnitude = comparisons
        .iter()
        .map(|&(index, _, expected)| scale(index, expected).abs())
        .fold(0.0, f64::max);
    let rounding_error = 1e-13 * max_magnitude;
    for (index, actual, expected) in comparisons {
        let tolerance = 1e-6 + rounding_error / scale(index, expected).abs().max(1.0);
        if !is_close(scale(index, actual), scale(index, expected), tolerance) {
            report(format!(
                "the derivative in input {index} is {actual:e}, expected {expected:e}"
            ));
        }
    }
}

#[test]
fn compiled_values_and_gradients_match_mpmath() {
    for_cases(CASES.iter(), |case, report| {
        for point in &case.points {
            let mut inputs = substitute_variables(case, point);
            let x = inputs.exprs.pop().unwrap();
            let dist = build(&case.name, &inputs.exprs);
            let outputs = (0..point.log_values.len())
                .map(|output_index| (output_index, build_output(&dist, output_index, &x)));
            // Rows that share a truncation interval use a different code path.
            let shared_interval_output = case
                .name
                .contains("runcated")
                .then(|| (0, mean(dist.log_density(&tile(&x, &Shape::new(&[2]))))));
            for (output_index, expr) in outputs.chain(shared_interval_output) {
                let expected = point.log_values[output_index];
                let mut function = Function::with_gradient(&inputs.variables, &expr)
                    .unwrap()
                    .create_evaluator();
                let actual = function.run(&inputs.element_values);
                let context = format!("{} at {:?}", OUTPUT_NAMES[output_index], values(&point.x));
                if !is_close(actual[0], expected, 1e-9) {
                    report(format!(
                        "{context} is {:e}, expected {expected:e}",
                        actual[0]
                    ));
                }
                check_gradient(
                    point,
                    output_index,
                    &inputs.element_indices,
                    &actual[1..],
                    &mut |message| report(format!("{context}: {message}")),
                );
            }
        }
    });
}

#[test]
fn batched_outputs_match_mpmath_in_each_row() {
    for_each_case(|case, report| {
        let first_x = &case.points[0].x;
        let points: Vec<&Point> = case
            .points
            .iter()
            .filter(|point| point.x.shape() == first_x.shape())
            .collect();
        let rows = Shape::new(&[points.len()]);
        let x = Expr::concatenate(
            &points.iter().map(|point| &point.x).collect::<Vec<_>>(),
            rows.append_axes(first_x.shape()),
        );
        let batched_args: Vec<Expr> = case
            .parameters
            .iter()
            .map(|arg| tile(arg, &rows.append_axes(arg.shape())))
            .collect();
        // These families take their length, or their components, from the last axis of the
        // arguments.
        let is_batchable = !["LKJ", "Mixture(Normal, Normal)", "Hidden", "Normal.ordered"]
            .iter()
            .any(|name| case.name.starts_with(name));
        for dist in [
            Some(case.dist()),
            is_batchable.then(|| build(&case.name, &batched_args)),
        ]
        .into_iter()
        .flatten()
        {
            for (output_index, name) in OUTPUT_NAMES
                .iter()
                .enumerate()
                .take(points[0].log_values.len())
            {
                let actual = values(&build_output(&dist, output_index, &x));
                if !points
                    .iter()
                    .zip(&actual)
                    .all(|(point, &actual)| is_close(actual, point.log_values[output_index], 1e-9))
                {
                    report(format!("the {name} of a batch is {actual:?}"));
                }
            }
        }
    });
}

#[test]
fn invalid_parameters_are_rejected() {
    for row in TABLE {
        let case = CASES
            .iter()
            .find(|case| case.name == row.name)
            .unwrap_or_else(|| panic!("no case of {}", row.name));
        let x = &case
            .points
            .iter()
            .find(|point| point.log_values[0].is_finite())
            .unwrap()
            .x;
        let has_violation = |dist: &Dist| {
            dist.requirements()
                .iter()
                .any(|requirement| values(&requirement.is_satisfied).contains(&0.0))
        };
        assert!(
            !has_violation(&case.dist()),
            "{} rejects valid parameters",
            row.name
        );
        for (index, invalid_value) in row
            .invalid_values
            .iter()
            .enumerate()
            .flat_map(|(index, &invalid_value)| [(index, invalid_value), (index, f64::NAN)])
        {
            let mut parameters = case.parameters.clone();
            let corrupted: Vec<f64> = std::iter::once(invalid_value)
                .chain(values(&parameters[index]).into_iter().skip(1))
                .collect();
            parameters[index] = Expr::constant(corrupted, parameters[index].shape().clone());
            let dist = build(row.name, &parameters);
            let context = format!("{} with {invalid_value} as parameter {index}", row.name);
            assert_eq!(
                dist.draws_of(1, x.shape(), 0).map_err(|error| error.kind()),
                Err(ErrorKind::Parameter),
                "{context}"
            );
            if dist.error().is_none() {
                assert!(has_violation(&dist), "{context}");
                assert_eq!(
                    values(&dist.log_density(x)),
                    [f64::NEG_INFINITY],
                    "{context}"
                );
            }
        }
    }
}
