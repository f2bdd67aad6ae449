//! Run-time support for the expansion of `model!`, in addition to the public builder. It is not for
//! direct use.
//!
//! Operators and conversions are functions here, so that the macro need not know the operands'
//! types, and so that they trigger no lints in the user's crate. A `source` parameter is the source
//! text of the lifted Rust expression, which names it in errors.

use std::ops::{Range, RangeFrom, RangeInclusive, RangeTo};

pub use priory_macros::model;

use super::{Model, ModelBuilder, Plate};
use crate::Result;
use crate::dist::Dist;
use crate::expr::{Axis, Data, Expr, Groups, Index, Indices, Labels, stack};
pub use crate::expr::{equal, greater, greater_equal, less, less_equal, not_equal, repeat_rows};

/// The data of `observed(None)`.
pub const ABSENT: Option<f64> = None;

/// A Rust value that can be lifted: converted to a value of the modelling language.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as a value in a model",
    note = "a model takes numbers, `bool`s, collections and matrices of them, `Expr`s, `Dist`s, `Groups` and `Labels`",
    note = "to pass any other Rust value to a function untouched, put it in braces"
)]
pub trait Lift {
    type Output;

    fn lift(&self, builder: &mut ModelBuilder, source: &str) -> Self::Output;

    /// Lifts only the rows that `index` selects, if this type supports it.
    fn part(&self, _index: &Index) -> Option<Expr> {
        None
    }
}

impl<T: Data + ?Sized> Lift for T {
    type Output = Expr;

    #[track_caller]
    fn lift(&self, builder: &mut ModelBuilder, source: &str) -> Expr {
        builder.data(source, self)
    }

    #[track_caller]
    fn part(&self, index: &Index) -> Option<Expr> {
        index.lift_selected_rows(self)
    }
}

/// The last identifier in `source`, such as `county` in `table.county.levels()`. The methods
/// `levels` and `clone` are skipped.
fn infer_axis_name(source: &str) -> &str {
    let mut identifiers = source.split(|c: char| !c.is_alphanumeric() && c != '_');
    identifiers
        .rfind(|identifier| !identifier.is_empty() && !["levels", "clone"].contains(identifier))
        .unwrap_or(source)
}

/// Implements `Lift` for each type and for a reference to it.
macro_rules! impl_lift {
    ($(
        [$($generics:tt)*] $type:ty => $output:ty, |$value:ident, $source:pat_param| $lift:expr;
    )*) => {$(
        impl_lift!(@ [$($generics)*] $type => $output, $type, $value, $source, $lift);
        impl_lift!(@ [$($generics)*] &$type => $output, $type, $value, $source, $lift);
    )*};
    (
        @ [$($generics:tt)*] $for:ty => $output:ty,
        $type:ty, $value:ident, $source:pat_param, $lift:expr
    ) => {
        impl<$($generics)*> Lift for $for {
            type Output = $output;

            #[track_caller]
            fn lift(&self, _: &mut ModelBuilder, source: &str) -> $output {
                let $value: &$type = self;
                let $source = source;
                $lift
            }
        }
    };
}

impl_lift! {
    [] Expr => Expr, |expr, _| expr.clone();
    [] [Expr] => Expr, |parts, _| stack(parts);
    [] Vec<Expr> => Expr, |parts, _| stack(parts);
    [const N: usize] [Expr; N] => Expr, |parts, _| stack(parts);
    [] Dist => Dist, |dist, _| dist.clone();
    [] [Dist] => Vec<Dist>, |dists, _| dists.to_vec();
    [] Vec<Dist> => Vec<Dist>, |dists, _| dists.clone();
    [const N: usize] [Dist; N] => Vec<Dist>, |dists, _| dists.to_vec();
    [] Groups => Groups, |groups, source| {
        let axis_name = groups.levels().axis_name();
        groups.clone().named(axis_name.unwrap_or(infer_axis_name(source)))
    };
    [] Labels => Labels, |labels, source| {
        let axis_name = labels.axis_name();
        labels.clone().named(axis_name.unwrap_or(infer_axis_name(source)))
    };
}

/// Lifts a Rust value that the model names.
#[track_caller]
pub fn lift<T: Lift + ?Sized>(builder: &mut ModelBuilder, source: &str, value: &T) -> T::Output {
    value.lift(builder, source)
}

/// Lifts `value[index]`. Where possible it copies and validates only the selected rows.
#[track_caller]
pub fn lift_part<T: Lift<Output = Expr> + ?Sized>(
    builder: &mut ModelBuilder,
    source: &str,
    value: &T,
    index: Index,
) -> Expr {
    match value.part(&index) {
        Some(part) => builder.data(source, part),
        None => {
            let name = source.rsplit_once('[').map_or(source, |(name, _)| name);
            value.lift(builder, name).at(index)
        }
    }
}

/// A Rust value that can be an index.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be an index in a model",
    note = "an index is an integer, a range, a list of integers, `Groups`, a label or a discrete latent"
)]
pub trait LiftIndex {
    fn lift_index(&self, source: &str) -> Index;
}

impl<T: Data + ?Sized> LiftIndex for T {
    #[track_caller]
    fn lift_index(&self, source: &str) -> Index {
        Index::from(self).in_variable(source)
    }
}

/// Implements `LiftIndex` for each type and for a reference to it.
macro_rules! impl_lift_index {
    ($($type:ty, |$value:ident| $index:expr;)*) => {$(
        impl_lift_index!(@ $type, $type, $value, $index);
        impl_lift_index!(@ &$type, $type, $value, $index);
    )*};
    (@ $for:ty, $type:ty, $value:ident, $index:expr) => {
        impl LiftIndex for $for {
            #[track_caller]
            fn lift_index(&self, _: &str) -> Index {
                let $value: &$type = self;
                Index::from($index)
            }
        }
    };
}

impl_lift_index! {
    Expr, |expr| expr;
    Groups, |groups| groups;
    str, |label| label;
    String, |label| label.as_str();
    Range<usize>, |range| range.clone();
    RangeFrom<usize>, |range| range.clone();
    RangeTo<usize>, |range| *range;
    RangeInclusive<usize>, |range| range.clone();
}

/// Lifts a Rust value that is used as an index.
#[track_caller]
pub fn lift_index<T: LiftIndex + ?Sized>(source: &str, value: &T) -> Index {
    value.lift_index(source)
}

/// An element of `[a, b]`, which is a list either of values or of distributions.
pub trait Element {
    type Listed: Listed;

    fn listed(self) -> Self::Listed;
}

impl<T: Into<Expr>> Element for T {
    type Listed = Expr;

    #[track_caller]
    fn listed(self) -> Expr {
        self.into()
    }
}

impl Element for Dist {
    type Listed = Dist;

    fn listed(self) -> Dist {
        self
    }
}

/// A converted [`Element`], which determines the type of its list.
pub trait Listed: Sized {
    type List;

    fn list(elements: Vec<Self>) -> Self::List;
}

impl Listed for Expr {
    type List = Expr;

    #[track_caller]
    fn list(elements: Vec<Expr>) -> Expr {
        stack(elements)
    }
}

impl Listed for Dist {
    type List = Vec<Dist>;

    fn list(elements: Vec<Dist>) -> Vec<Dist> {
        elements
    }
}

/// Converts one element of a list literal.
#[track_caller]
pub fn element<T: Element>(value: T) -> T::Listed {
    value.listed()
}

/// Builds the list literal `[a, b, ..]` from its converted elements.
#[track_caller]
pub fn list<T: Listed, const N: usize>(elements: [T; N]) -> T::List {
    T::list(elements.into())
}

/// The empty list literal, `[]`.
pub fn empty() -> Expr {
    Expr::from([0.0; 0])
}

/// Clones a model value, so that a name can be used more than once.
pub fn reuse<T: Clone>(value: &T) -> T {
    value.clone()
}

/// Converts an operand or an argument to an `Expr`.
#[track_caller]
pub fn real(value: impl Into<Expr>) -> Expr {
    value.into()
}

macro_rules! define_operators {
    ($($name:ident $operator:tt)*) => {$(
        #[track_caller]
        pub fn $name(left: impl Into<Expr>, right: impl Into<Expr>) -> Expr {
            left.into() $operator right
        }
    )*};
}

define_operators!(add + subtract - multiply * divide /);

/// The unary operator `-`.
#[track_caller]
pub fn negate(value: impl Into<Expr>) -> Expr {
    -value.into()
}

/// Converts a model expression or a range to an index.
#[track_caller]
pub fn index(index: impl Into<Index>) -> Index {
    index.into()
}

/// The expression `value[indices]`.
#[track_caller]
pub fn at<const N: usize>(value: impl Into<Expr>, indices: [Index; N]) -> Expr {
    value.into().at(Indices(indices.into()))
}

/// Converts one size of a plate.
#[track_caller]
pub fn axis(size: impl Into<Axis>) -> Axis {
    size.into()
}

/// The plate `[a, b, ..]` of a statement.
pub fn plate<const N: usize>(axes: [Axis; N]) -> Plate {
    Plate::from_iter(axes)
}

/// Builds the model, and records the `source` text of its statements.
pub fn build(mut builder: ModelBuilder, source: &'static str) -> Result<Model> {
    builder.source = Some(source);
    builder.build()
}
