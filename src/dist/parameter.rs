//! The parameters of a distribution, and their domains.

use crate::expr::axis_ops::{columns, last_axis_len, row_sums};
use crate::expr::{Expr, abs, equal, less, less_equal};
use crate::transform::{SUM_TOLERANCE, is_integer};
use crate::{Error, ErrorKind, Result};

/// The largest integer up to which every integer is representable as an `f64`.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

/// The name and the domain of one parameter of a distribution.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub(super) name: &'static str,
    domain: Domain,
    /// The number of trailing axes that belong to one event.
    pub(super) rank: usize,
    /// A constraint relative to an earlier parameter, with that parameter's name.
    pub(super) relation: Option<(Relation, &'static str)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Domain {
    Real,
    Bound,
    Positive,
    NonNegative,
    Probability,
    Count,
    Integer,
    Zero,
    Simplex,
    Increasing,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Relation {
    GreaterThan,
    AtLeast,
    AtMost,
}

/// A constraint on the arguments of a distribution.
pub(crate) struct Requirement {
    /// The name of the constrained quantity, such as "sigma" or "the sum of p".
    pub parameter: String,
    pub value: Expr,
    /// 1 where the constraint is satisfied and 0 elsewhere, in the shape of `value`.
    pub is_satisfied: Expr,
    /// The description of a valid value, which follows "must be" in a message.
    pub expected: String,
}

macro_rules! domains {
    ($($(#[$doc:meta])* $name:ident => $domain:ident, $rank:literal;)*) => {$(
        $(#[$doc])*
        pub const fn $name(name: &'static str) -> Self {
            Self { name, domain: Domain::$domain, rank: $rank, relation: None }
        }
    )*};
}

impl Parameter {
    domains! {
        /// Any finite number.
        real => Real, 0;
        /// Any number, or an infinity for an unbounded side.
        bound => Bound, 0;
        /// A finite number above 0.
        positive => Positive, 0;
        /// A finite number that is 0 or more.
        non_negative => NonNegative, 0;
        /// A number from 0 to 1.
        probability => Probability, 0;
        /// A non-negative integer.
        count => Count, 0;
        /// An integer.
        integer => Integer, 0;
        /// A vector of probabilities that sum to 1.
        simplex => Simplex, 1;
        /// A vector of increasing numbers.
        increasing => Increasing, 1;
    }

    pub(super) const fn zero(name: &'static str) -> Self {
        Self {
            domain: Domain::Zero,
            ..Self::real(name)
        }
    }

    pub(super) fn is_bound(&self) -> bool {
        self.domain == Domain::Bound
    }

    pub(super) fn is_simplex(&self) -> bool {
        self.domain == Domain::Simplex
    }

    /// Adds one trailing axis to the event.
    pub(super) const fn along_event(self) -> Self {
        Self {
            rank: self.rank + 1,
            ..self
        }
    }

    /// Makes the parameter a vector of such values.
    pub const fn vector(self) -> Self {
        Self { rank: 1, ..self }
    }

    /// Makes the parameter a matrix of such values, or of such rows.
    pub const fn matrix(self) -> Self {
        Self { rank: 2, ..self }
    }

    /// Also requires the parameter to be greater than the earlier parameter called `other`.
    pub const fn above(self, other: &'static str) -> Self {
        Self {
            relation: Some((Relation::GreaterThan, other)),
            ..self
        }
    }

    /// Also requires the parameter to be at least the earlier parameter called `other`.
    pub const fn at_least(self, other: &'static str) -> Self {
        Self {
            relation: Some((Relation::AtLeast, other)),
            ..self
        }
    }

    /// Also requires the parameter to be at most the earlier parameter called `other`.
    pub const fn at_most(self, other: &'static str) -> Self {
        Self {
            relation: Some((Relation::AtMost, other)),
            ..self
        }
    }

    /// 1 for each element of `value` that is in the domain, or `None` if all are known to be.
    ///
    /// Only data are tested for finiteness. A non-finite computed value propagates to the density
    /// without a test.
    pub(super) fn element_condition(&self, value: &Expr) -> Option<Expr> {
        if value
            .literal()
            .is_some_and(|values| values.iter().all(|&value| self.domain.contains(value)))
        {
            return None;
        }
        let condition = match self.domain {
            Domain::Real | Domain::Increasing => None,
            Domain::Bound => {
                return value
                    .is_constant()
                    .then(|| less_equal(value, f64::INFINITY));
            }
            Domain::Zero => return Some(equal(value, 0.0)),
            Domain::Positive => Some(less(0.0, value)),
            Domain::NonNegative | Domain::Simplex => Some(less_equal(0.0, value)),
            Domain::Probability => return Some(less_equal(0.0, value) * less_equal(value, 1.0)),
            Domain::Count => {
                return Some(
                    less_equal(0.0, value)
                        * less_equal(value, MAX_EXACT_INTEGER)
                        * is_integer(value),
                );
            }
            Domain::Integer => {
                return Some(less_equal(abs(value), MAX_EXACT_INTEGER) * is_integer(value));
            }
        };
        let is_finite = value.is_constant().then(|| less(abs(value), f64::INFINITY));
        [condition, is_finite]
            .into_iter()
            .flatten()
            .reduce(|a, b| a * b)
    }

    pub(super) fn element_requirement(&self, value: &Expr) -> Option<Requirement> {
        let condition = self.element_condition(value)?;
        Some(Requirement {
            parameter: self.name.into(),
            value: value.clone(),
            is_satisfied: condition,
            expected: self.domain.description().into(),
        })
    }

    /// The constraint between the elements of each row of `value`, if the domain has one.
    pub(super) fn row_requirement(&self, value: &Expr) -> Option<Requirement> {
        match self.domain {
            Domain::Simplex => {
                let sums = row_sums(value);
                Some(Requirement {
                    parameter: format!("the sum of {}", self.name),
                    is_satisfied: less_equal(abs(&sums - 1.0), SUM_TOLERANCE),
                    value: sums,
                    expected: "1".into(),
                })
            }
            Domain::Increasing => {
                let step_count = last_axis_len(value.shape())
                    .checked_sub(1)
                    .filter(|&count| count > 0)?;
                let steps = columns(value, 1, step_count) - columns(value, 0, step_count);
                Some(Requirement {
                    parameter: format!("each increment of {}", self.name),
                    is_satisfied: less_equal(0.0, &steps),
                    value: steps,
                    expected: "non-negative".into(),
                })
            }
            _ => None,
        }
    }

    /// Validates the `values` for one event, whose last axis has length `row_len`.
    pub(super) fn validate_values(&self, values: &[f64], row_len: usize) -> Result<()> {
        if let Some(&value) = values.iter().find(|&&value| !self.domain.contains(value)) {
            return Err(domain_error(self.name, self.domain.description(), value));
        }
        let rows = values.chunks(row_len.max(1));
        match self.domain {
            Domain::Simplex => {
                for row in rows {
                    let sum: f64 = row.iter().sum();
                    if (sum - 1.0).abs() > SUM_TOLERANCE {
                        return Err(domain_error(
                            &format!("the sum of `{}`", self.name),
                            "1",
                            sum,
                        ));
                    }
                }
            }
            Domain::Increasing => {
                for pair in rows.flat_map(|row| row.windows(2)) {
                    let step = pair[1] - pair[0];
                    if step < 0.0 {
                        let subject = format!("each increment of `{}`", self.name);
                        return Err(domain_error(&subject, "non-negative", step));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Formats a parameter name as code. The name of a derived check is a phrase, and is left as it is.
fn format_name(name: &str) -> String {
    if name.contains(' ') {
        name.into()
    } else {
        format!("`{name}`")
    }
}

/// The error for a `value` of `parameter` that does not match the description `expected`.
pub(super) fn domain_error(parameter: &str, expected: &str, value: f64) -> Error {
    let message = format!("{} must be {expected}, got {value}", format_name(parameter));
    Error::new(ErrorKind::Parameter, message).with_element(Vec::new(), value)
}

impl Domain {
    fn contains(self, value: f64) -> bool {
        match self {
            Self::Real | Self::Increasing => value.is_finite(),
            Self::Zero => value == 0.0,
            Self::Bound => !value.is_nan(),
            Self::Positive => value > 0.0 && value.is_finite(),
            Self::NonNegative | Self::Simplex => value >= 0.0 && value.is_finite(),
            Self::Probability => (0.0..=1.0).contains(&value),
            Self::Count => value >= 0.0 && Self::Integer.contains(value),
            Self::Integer => value.abs() <= MAX_EXACT_INTEGER && value.floor() == value,
        }
    }

    /// The description of a valid value, which follows "must be" in a message.
    fn description(self) -> &'static str {
        match self {
            Self::Real | Self::Increasing => "finite",
            Self::Zero => "0",
            Self::Bound => "a number or an infinity",
            Self::Positive => "positive and finite",
            Self::NonNegative | Self::Simplex => "non-negative and finite",
            Self::Probability => "a probability in [0, 1]",
            Self::Count => "an integer in [0, 2^53]",
            Self::Integer => "an integer in [-2^53, 2^53]",
        }
    }
}

impl Relation {
    pub(super) fn is_satisfied(self, value: f64, other: f64) -> bool {
        match self {
            Self::GreaterThan => value > other,
            Self::AtLeast => value >= other,
            Self::AtMost => value <= other,
        }
    }

    /// 1 where `value` has this relation to `other`, or `None` if that is known to hold.
    pub(super) fn build_condition(self, value: &Expr, other: &Expr) -> Option<Expr> {
        match (self, value.literal(), other.literal()) {
            (_, Some(&[value]), Some(&[other])) if self.is_satisfied(value, other) => None,
            (Self::GreaterThan, ..) => Some(less(other, value)),
            (Self::AtLeast, ..) => Some(less_equal(other, value)),
            (Self::AtMost, ..) => Some(less_equal(value, other)),
        }
    }

    /// Describes a valid value, relative to the parameter called `other`.
    pub(super) fn describe(self, other: &str) -> String {
        let other = format_name(other);
        match self {
            Self::GreaterThan => format!("greater than {other}"),
            Self::AtLeast => format!("at least {other}"),
            Self::AtMost => format!("at most {other}"),
        }
    }
}
