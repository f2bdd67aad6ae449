//! Explains why no initial point was found.

use std::iter::zip;

use super::assignment::{
    DEFAULT_PRIOR_MASS, InitStrategy, MAX_LISTED_ELEMENTS, PartialAssignment, ValueSource,
};
use crate::expr::{Expr, cholesky_factor};
use crate::ir::{Func, Op};
use crate::lower::site::Site;
use crate::math::Rng;
use crate::model::{Point, Term};
use crate::{Error, ErrorKind, Result};

/// The maximum number of latents whose values the message shows.
const MAX_LISTED_LATENTS: usize = 8;
/// A matrix is singular, rather than indefinite, if increasing its diagonal by this fraction makes
/// it positive definite. It is about the square root of the machine epsilon.
const RELATIVE_JITTER: f64 = 1e-8;
/// These select the median of each prior, and about one standard deviation on each side of it.
const SINGULARITY_CHECK_UNIFORMS: [f64; 3] = [0.5, 0.125, 0.875];
const REMEDY: &str = "check the model, or set initial values with `initial`";

/// Builds an error that names the first term that is not finite at the medians of the priors.
/// `assignment` must be empty.
pub(super) fn diagnose_initialization(
    mut assignment: PartialAssignment,
    sites: &[Site],
    initial_values: &Point,
    rng: &mut Rng,
) -> Error {
    let model = assignment.model;
    if let Err(error) = assign_quantiles(&mut assignment, sites, initial_values, 0.5, rng) {
        return error;
    }
    for term in model.terms() {
        if let Some(error) = diagnose_term(&mut assignment, term) {
            return error;
        }
    }
    let message = format!(
        "no initial point was found at which the log density and its gradient are finite; {REMEDY}"
    );
    Error::new(ErrorKind::Start, message)
}

/// Assigns each latent its value in `initial_values`, or else the quantile that is the fraction
/// `uniform` through the central `DEFAULT_PRIOR_MASS` of its prior.
fn assign_quantiles(
    assignment: &mut PartialAssignment,
    sites: &[Site],
    initial_values: &Point,
    uniform: f64,
    rng: &mut Rng,
) -> Result<()> {
    let mut prior_scales = Vec::new();
    for (latent, site) in zip(assignment.model.latents(), sites) {
        let source = ValueSource {
            initial_value: initial_values.get(&latent.name),
            strategy: InitStrategy::Prior {
                mass: DEFAULT_PRIOR_MASS,
            },
            uniforms: &vec![uniform; site.range.len()],
        };
        assignment.assign_latent(latent, site, source, &mut prior_scales, rng)?;
    }
    Ok(())
}

/// Fails if the model factorizes a matrix that is singular at central values of the priors, and to
/// which it adds nothing. Sampling would be very slow, and would omit those values. A sum is exempt,
/// since the data may determine a noise variance far from the center of its prior. `assignment`
/// must be empty.
pub(super) fn check_singular_matrices(
    assignment: &PartialAssignment,
    sites: &[Site],
    initial_values: &Point,
    rng: &mut Rng,
) -> Result<()> {
    let is_sum = |matrix: &Expr| matches!(matrix.op(), Ok(Op::Map(Func::Add)));
    for term in assignment.model.terms() {
        for (call, description) in find_fallible_calls(term) {
            let matrix = &call.args()[0];
            if is_sum(matrix) {
                continue;
            }
            for uniform in SINGULARITY_CHECK_UNIFORMS {
                let mut assignment = assignment.clone();
                assign_quantiles(&mut assignment, sites, initial_values, uniform, rng)?;
                if is_singular(assignment.evaluate(matrix)?.to_vec()) {
                    let message = format!("at plausible values of the latents, {description}");
                    return Err(Error::new(ErrorKind::Start, message)
                        .in_variable(&term.name)
                        .with_location(term.location));
                }
            }
        }
    }
    Ok(())
}

/// The factorizations in `term` that depend on a latent, each with the description of its failure.
fn find_fallible_calls(term: &Term) -> impl Iterator<Item = (&Expr, &'static str)> {
    Expr::post_order([&term.log_density], |expr| !expr.is_constant())
        .into_iter()
        .filter_map(|expr| Some((expr, expr.op().ok()?.describe_failure()?)))
}

/// Whether the square `matrix` has a Cholesky factor only after jitter is added to its diagonal.
fn is_singular(mut matrix: Vec<f64>) -> bool {
    let order = matrix.len().isqrt();
    if cholesky_factor(&matrix, order).is_some() {
        return false;
    }
    for entry in matrix.iter_mut().step_by(order + 1) {
        *entry *= 1.0 + RELATIVE_JITTER;
    }
    cholesky_factor(&matrix, order).is_some()
}

/// An error that describes the first element of `term` that is not finite, if there is one.
fn diagnose_term(assignment: &mut PartialAssignment, term: &Term) -> Option<Error> {
    let model = assignment.model;
    let log_densities = assignment.evaluate(&term.log_density).ok()?;
    let flat_index = log_densities.iter().position(|value| !value.is_finite())?;
    let log_density = log_densities[flat_index];
    // An operand that has one element for each log density is shown only at the failing element.
    let mut format_operand = |operand: &Expr| {
        let values = assignment.evaluate(operand).unwrap_or_default();
        match *values {
            _ if values.len() == log_densities.len() => values[flat_index].to_string(),
            [value] => value.to_string(),
            _ => format!("{:?}", &values[..values.len().min(MAX_LISTED_ELEMENTS)]),
        }
    };

    let mut message = format!("no initial point was found: the log density is {log_density}");
    let index = term.log_density.shape().unravel(flat_index);
    if !index.is_empty() {
        message += &format!(" at index {index:?}");
    }
    if let Some(dist) = &term.dist {
        let statement = model.statements().get(&term.name);
        let value =
            statement.map_or_else(String::new, |statement| format_operand(&statement.value));
        let args: Vec<String> = dist.args().iter().map(&mut format_operand).collect();
        message += &format!(
            ", for the value {value} from {}({})",
            dist.name(),
            args.join(", ")
        );
    }
    let latents: Vec<String> = model
        .latents()
        .iter()
        .take(MAX_LISTED_LATENTS)
        .map(|latent| format!("{} = {}", latent.name, format_operand(&latent.variable)))
        .collect();
    let failed_call = find_fallible_calls(term).find(|(call, _)| {
        assignment
            .evaluate(call)
            .is_ok_and(|values| values.iter().any(|value| value.is_nan()))
    });
    let remedy = failed_call.map_or(REMEDY, |(_, description)| description);
    message += &format!(", where {}; {remedy}", latents.join(", "));
    Some(
        Error::new(ErrorKind::Start, message)
            .with_element(index, log_density)
            .in_variable(&term.name)
            .with_location(term.location),
    )
}
