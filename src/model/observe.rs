//! Observed statements, and the latent variables that impute their missing values.

use super::{Imputed, StatementKind, checks};
use crate::dist::Dist;
use crate::expr::{DataArray, Expr, Shape, equal, evaluate, max, min, select};
use crate::ir::Op;
use crate::transform::Support;
use crate::{Error, ErrorKind, Result};

/// Validates an observed statement. Returns its value, which includes the imputed elements, and its
/// kind.
pub(super) fn define_statement(
    plate_shape: Option<Shape>,
    dist: Dist,
    mut data: DataArray,
) -> Result<(Expr, StatementKind)> {
    let requested_shape = resolve_data_shape(plate_shape, &dist, data.values.shape())?;
    let shape = dist.shape(Some(&requested_shape))?;
    // A new node distinguishes this statement from other uses of the same data, without copying the
    // values.
    data.values = Expr::node(Op::Constant(evaluate(&data.values)?), &[], shape.clone());
    checks::check_arguments(&dist)?;
    let imputed = if data.missing.is_empty() {
        None
    } else {
        Some(build_imputed(&dist, &shape, &data.missing)?)
    };
    checks::check_data(&dist, &data)?;
    let value = match &imputed {
        Some(imputed) => fill_missing(&data, &imputed.recorded),
        None => data.values.clone(),
    };
    Ok((
        value,
        StatementKind::Observed {
            dist,
            data,
            imputed,
        },
    ))
}

/// The shape of an observed variable: that of its plate, which must match the data, or else that of
/// the data.
fn resolve_data_shape(
    plate_shape: Option<Shape>,
    dist: &Dist,
    data_shape: &Shape,
) -> Result<Shape> {
    if let Some(plate_shape) = plate_shape {
        let are_both_empty = plate_shape.size() == 0 && data_shape.size() == 0;
        if plate_shape.dims() == data_shape.dims() || are_both_empty {
            return Ok(plate_shape);
        }
        let message = format!("the plate has shape {plate_shape}, but the data have {data_shape}");
        return Err(Error::new(ErrorKind::Shape, message));
    }
    // An empty nested `Vec` has no row length, so the event size of `dist` supplies it.
    if data_shape.dims() == [0, 0] && dist.event_rank() == 1 {
        let dist_shape = dist.shape(None)?;
        return Ok(if dist_shape.dims().len() == 1 {
            Shape::new(&[0]).append_axes(&dist_shape)
        } else {
            dist_shape
        });
    }
    Ok(data_shape.clone())
}

/// The values of `data`, with `replacements` at the missing indices.
fn fill_missing(data: &DataArray, replacements: &Expr) -> Expr {
    &data.values + replacements.scatter(data.missing.iter().copied(), data.values.shape().clone())
}

/// The joint log density of the observed and the imputed elements of the statement's `value`.
pub(super) fn build_log_likelihood(
    dist: &Dist,
    data: &DataArray,
    imputed: Option<&Imputed>,
    value: &Expr,
) -> Expr {
    let log_density = dist.log_density(value);
    let Some((imputed, uncensored_dist)) = imputed.zip(dist.uncensored()) else {
        return log_density;
    };
    // An imputed value beyond a censoring bound has the uncensored density, which integrates to the
    // point mass at that bound.
    let uncensored_value = fill_missing(data, &imputed.variable);
    select(
        equal(&uncensored_value, value),
        log_density,
        uncensored_dist.log_density(&uncensored_value),
    )
}

/// Builds the latent for the elements at `missing_indices` of an observed variable of `shape`.
fn build_imputed(dist: &Dist, shape: &Shape, missing_indices: &[usize]) -> Result<Imputed> {
    let imputation_error = |reason: &str| {
        let index = missing_indices[0];
        let message = format!(
            "element {} is missing, but {reason}",
            shape.format_subscript(index)
        );
        Error::new(ErrorKind::Unsupported, message).with_element(shape.unravel(index), f64::NAN)
    };
    if dist.simulator_callbacks().is_some() {
        return Err(imputation_error(
            "a Simulator cannot impute; have it return only the values that were observed",
        ));
    }
    let uncensored_dist = dist.uncensored();
    if dist.has_atoms() && uncensored_dist.is_none() {
        return Err(imputation_error(&format!(
            "{} cannot impute it unless `.censored` is applied last",
            dist.name()
        )));
    }
    let support = uncensored_dist.as_ref().unwrap_or(dist).support();
    let imputed_shape = if matches!(support, Support::Interval { .. } | Support::Integers { .. }) {
        Shape::new(&[missing_indices.len()])
    } else {
        let rank = shape.dims().len();
        let event_shape = shape.axes(rank - dist.event_rank()..rank);
        if !are_whole_events(missing_indices, event_shape.size()) {
            return Err(imputation_error(&format!(
                "{} constrains a row's elements jointly, so only whole rows can be imputed",
                dist.name()
            )));
        }
        Shape::new(&[missing_indices.len() / event_shape.size()]).append_axes(&event_shape)
    };

    let variable = Expr::variable(imputed_shape.clone());
    let mut recorded = variable.clone();
    if uncensored_dist.is_some() {
        let censored_support = dist.support();
        let (lower, upper) = censored_support.bounds();
        if let Some(lower) = lower {
            recorded = max(
                recorded,
                gather_bound(lower, missing_indices, &imputed_shape),
            );
        }
        if let Some(upper) = upper {
            recorded = min(
                recorded,
                gather_bound(upper, missing_indices, &imputed_shape),
            );
        }
    }
    Ok(Imputed {
        variable,
        support: gather_support(&support, missing_indices, &imputed_shape),
        recorded,
    })
}

/// Whether the ascending `indices` cover only complete events of `event_size` elements.
fn are_whole_events(indices: &[usize], event_size: usize) -> bool {
    indices.chunks(event_size).all(|chunk| {
        let start = chunk[0];
        start.is_multiple_of(event_size) && chunk.iter().copied().eq(start..start + event_size)
    })
}

/// The support of the elements at `missing_indices`, which form a variable of `imputed_shape`.
fn gather_support(support: &Support, missing_indices: &[usize], imputed_shape: &Shape) -> Support {
    if let Support::Counts { total } = support
        && !total.shape().is_scalar()
    {
        let event_size = missing_indices.len() / imputed_shape.dims()[0];
        let event_indices = missing_indices
            .iter()
            .step_by(event_size)
            .map(|index| index / event_size);
        return Support::Counts {
            total: total.gather(event_indices, imputed_shape.axes(0..1)),
        };
    }
    let (lower, upper) = support.bounds();
    let gather = |bound: &Expr| gather_bound(bound, missing_indices, imputed_shape);
    support.with_bounds(lower.map(gather), upper.map(gather))
}

/// The elements of `bound` at `missing_indices`. A scalar is unchanged.
fn gather_bound(bound: &Expr, missing_indices: &[usize], imputed_shape: &Shape) -> Expr {
    if bound.shape().is_scalar() {
        return bound.clone();
    }
    let indices = missing_indices.iter().map(|index| index % bound.size());
    bound
        .gather(indices, imputed_shape.clone())
        .fold_constants()
}
