//! The components of a mixture or of a hidden Markov model.

use std::mem::discriminant;
use std::sync::Arc;

use super::bounds::{max_bound, min_bound};
use crate::dist::types::DistributionSpec;
use crate::dist::{Dist, Parameter};
use crate::expr::axis_ops::{last_axis_len, leading_axes};
use crate::expr::{Expr, Shape, detach, max, select};
use crate::transform::Support;
use crate::{Error, ErrorKind, Result};

/// A list of distributions, or one distribution whose arguments have an element for each component.
#[derive(Clone, Debug)]
pub struct Components(Vec<Dist>);

impl From<Vec<Dist>> for Components {
    fn from(list: Vec<Dist>) -> Self {
        Self(list)
    }
}

impl From<&Vec<Dist>> for Components {
    fn from(list: &Vec<Dist>) -> Self {
        Self(list.clone())
    }
}

impl From<&[Dist]> for Components {
    fn from(list: &[Dist]) -> Self {
        Self(list.to_vec())
    }
}

impl<const N: usize> From<[Dist; N]> for Components {
    fn from(list: [Dist; N]) -> Self {
        Self(list.into())
    }
}

impl From<Dist> for Components {
    #[track_caller]
    fn from(dist: Dist) -> Self {
        Self::from(&dist)
    }
}

impl From<&Dist> for Components {
    /// Splits the arguments along the last batch axis.
    #[track_caller]
    fn from(dist: &Dist) -> Self {
        if dist.error().is_some() {
            return Self(vec![dist.clone()]);
        }
        Self(
            (0..last_axis_len(&dist.batch_shape))
                .map(|index| slice_component(dist, index))
                .collect(),
        )
    }
}

/// The distribution at `component_index` along the last batch axis of `dist`.
fn slice_component(dist: &Dist, component_index: usize) -> Dist {
    let batch_shape = leading_axes(&dist.batch_shape, 1);
    let component_count = last_axis_len(&dist.batch_shape);
    let slice_arg = |(arg, event_shape): (&Expr, &Shape)| {
        if arg.shape().dims().len() == event_shape.dims().len() {
            return arg.clone();
        }
        let shape = batch_shape.append_axes(event_shape);
        let size = event_shape.size();
        let indices = (0..shape.size())
            .map(|index| (index / size * component_count + component_index) * size + index % size);
        match arg.literal() {
            Some(values) => Expr::constant(
                indices.map(|index| values[index]).collect::<Vec<_>>(),
                shape,
            ),
            None => arg.gather(indices, shape),
        }
    };
    let args = dist
        .args
        .iter()
        .zip(&dist.spec.event_shapes)
        .map(slice_arg)
        .collect();
    Dist {
        args,
        batch_shape,
        ..dist.clone()
    }
}

/// The validated components of a composite distribution.
pub(super) struct ComponentSpecs {
    /// Each component, with the offset of its arguments among those of the composite.
    entries: Vec<(Arc<DistributionSpec>, usize)>,
    pub event_rank: usize,
    pub event_shape: Option<Shape>,
    /// The axes along which the arguments of the components vary.
    pub batch_shape: Shape,
}

impl ComponentSpecs {
    /// Validates the `components` of the distribution called `family`, and appends their parameters
    /// and arguments to `parameters` and `args`.
    pub fn new(
        family: &str,
        components: Components,
        parameters: &mut Vec<Parameter>,
        args: &mut Vec<Expr>,
    ) -> Result<Self> {
        let component_error =
            |kind, reason: &str| Err(Error::new(kind, format!("{family}: {reason}")));
        components.0.iter().try_for_each(Dist::check_error)?;
        let Some(first) = components.0.first() else {
            return component_error(ErrorKind::Shape, "`components` must not be empty");
        };
        let mut specs = Self {
            entries: Vec::new(),
            event_rank: first.event_rank(),
            event_shape: None,
            batch_shape: Shape::default(),
        };
        for dist in &components.0 {
            let support_kind = |dist: &Dist| {
                (
                    discriminant(&dist.support()),
                    dist.event_rank(),
                    dist.spec.implementation.has_atoms(),
                )
            };
            if dist.spec.is_flat() || dist.spec.ordered_base().is_some() {
                let reason = format!(
                    "{} is not normalized, so it cannot be a component",
                    dist.name()
                );
                return component_error(ErrorKind::Unsupported, &reason);
            }
            if support_kind(dist) != support_kind(first) {
                let reason = format!(
                    "{} and {} have different kinds of support, so their densities are not \
                     comparable",
                    first.name(),
                    dist.name()
                );
                return component_error(ErrorKind::Unsupported, &reason);
            }
            if let Some(event) = &dist.event_shape {
                specs.event_shape = Some(
                    specs
                        .event_shape
                        .as_ref()
                        .unwrap_or(event)
                        .broadcast_with(event)?,
                );
            }
            specs.batch_shape = specs.batch_shape.broadcast_with(&dist.batch_shape)?;
            specs.entries.push((dist.spec.clone(), args.len()));
            parameters.extend(&dist.spec.parameters);
            args.extend_from_slice(&dist.args);
        }
        Ok(specs)
    }

    pub fn component_count(&self) -> usize {
        self.entries.len()
    }

    /// The component at `k`, with its slice of `args`.
    pub fn get_with_args<'a, T>(&self, k: usize, args: &'a [T]) -> (&DistributionSpec, &'a [T]) {
        let (spec, offset) = &self.entries[k];
        (spec, &args[*offset..][..spec.arity()])
    }

    /// Every component, with its slice of `args`.
    pub fn iter_with_args<'a, T>(
        &'a self,
        args: &'a [T],
    ) -> impl Iterator<Item = (&'a DistributionSpec, &'a [T])> {
        (0..self.component_count()).map(move |k| self.get_with_args(k, args))
    }

    pub fn has_atoms(&self) -> bool {
        self.entries[0].0.implementation.has_atoms()
    }

    /// The convex hull of the supports of the components.
    pub fn support(&self, args: &[Expr]) -> Support {
        let hull = |a: Support, b: Support| {
            let (a_lower, a_upper) = a.bounds();
            let (b_lower, b_upper) = b.bounds();
            a.with_bounds(
                a_lower.zip(b_lower).map(|(a, b)| min_bound(a, b)),
                a_upper.zip(b_upper).map(|(a, b)| max_bound(a, b)),
            )
        };
        self.iter_with_args(args)
            .map(|(spec, args)| spec.implementation.support(args))
            .reduce(hull)
            .unwrap_or_else(Support::real)
    }
}

/// The log density of a component at an `x` that is in the support of the composite, but may be
/// outside the bounds of this component.
pub(super) fn component_log_density(spec: &DistributionSpec, x: &Expr, args: &[Expr]) -> Expr {
    let support = spec.implementation.support(args);
    if spec.implementation.event_rank() > 0 || !support.is_discrete() {
        return spec.log_density(x, args);
    }
    // Omitting the integrality test lets a long sum of these terms be approximated by an integral.
    let range = Support::Interval {
        lower: support.bounds().0.cloned(),
        upper: support.bounds().1.cloned(),
    };
    let log_density = spec.implementation.log_density(x, args);
    match range.membership_condition(x) {
        Some(is_in_range) => select(is_in_range, log_density, f64::NEG_INFINITY),
        None => log_density,
    }
}

/// The elementwise maximum of `terms`, with no derivative, which shifts a log-sum-exp to prevent
/// overflow.
pub(super) fn detached_max(terms: &[Expr]) -> Expr {
    detach(terms[1..].iter().fold(terms[0].clone(), max))
}
