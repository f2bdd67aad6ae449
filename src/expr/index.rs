//! Indexing: elements, slices and gathers.

use std::ops::{Bound, Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::shape::shape_error;
use super::{Data, Expr, Groups, Labels, Shape};
use crate::{Error, ErrorKind, Result};

/// What to select along one axis: an integer, a range, a list of integers, [`Groups`], a label, or
/// an expression such as a discrete latent. Indices start at 0.
#[derive(Clone, Debug)]
pub struct Index(IndexKind);

#[derive(Clone, Debug)]
enum IndexKind {
    /// A scalar or an array of indices, which may depend on a latent.
    Integers(Expr),
    /// The start and the end of a slice.
    Range(Option<Expr>, Bound<Expr>),
    Groups(Groups),
    Label(String),
}

/// One [`Index`] for each of the leading axes: a single index, or a tuple of them.
#[derive(Clone, Debug)]
pub struct Indices(pub(crate) Vec<Index>);

/// An [`Index`] that has been resolved against the size and the labels of an axis.
enum ResolvedIndex {
    Range(Range<usize>),
    /// Bounds-checked indices, and the shape that they contribute to the result.
    Constant(Vec<usize>, Shape),
    /// Indices that are known only at run time.
    Dynamic(Expr),
}

impl Index {
    /// Attributes the error that this index carries, if any, to the variable `name`.
    pub(crate) fn in_variable(self, name: &str) -> Self {
        match self.0 {
            IndexKind::Integers(indices) => Self(IndexKind::Integers(indices.in_variable(name))),
            _ => self,
        }
    }

    /// Lifts only the rows of `data` that this index selects. Returns `None` unless it is a
    /// constant scalar or range within the bounds of a slice.
    #[track_caller]
    pub(crate) fn lift_selected_rows<T: Data + ?Sized>(&self, data: &T) -> Option<Expr> {
        let to_usize = |index: &Expr| index.evaluate_usize("an index").ok();
        let rows = match &self.0 {
            IndexKind::Integers(index) => data.lift_rows(to_usize(index)?, None),
            IndexKind::Range(start, end) => {
                let end = match end {
                    Bound::Excluded(end) => Bound::Excluded(to_usize(end)?),
                    Bound::Included(last) => Bound::Included(to_usize(last)?),
                    Bound::Unbounded => Bound::Unbounded,
                };
                data.lift_rows(start.as_ref().map_or(Some(0), to_usize)?, Some(end))
            }
            IndexKind::Groups(_) | IndexKind::Label(_) => None,
        }?;
        Some(Expr::try_build(&[], || rows))
    }

    fn resolve(&self, axis_size: usize, labels: Option<&Labels>) -> Result<ResolvedIndex> {
        Ok(match &self.0 {
            IndexKind::Integers(indices) if !indices.is_constant() => {
                ResolvedIndex::Dynamic(indices.clone())
            }
            IndexKind::Integers(indices) => ResolvedIndex::Constant(
                resolve_integers(indices, axis_size)?,
                indices.shape().clone(),
            ),
            IndexKind::Range(start, end) => {
                ResolvedIndex::Range(resolve_range(start.as_ref(), end.as_ref(), axis_size)?)
            }
            IndexKind::Groups(groups) => {
                let level_indices = resolve_levels(groups.levels(), axis_size, labels)?;
                let indices = groups.rows().iter().map(|&level| level_indices[level]);
                ResolvedIndex::Constant(indices.collect(), Shape::new(&[groups.rows().len()]))
            }
            IndexKind::Label(label) => {
                let index = labels
                    .and_then(|labels| labels.as_slice().iter().position(|other| other == label))
                    .ok_or_else(|| shape_error(format!("the axis has no label {label:?}")))?;
                ResolvedIndex::Constant(vec![index], Shape::default())
            }
        })
    }
}

/// Evaluates the bounds of a slice, and checks them against `axis_size`.
fn resolve_range(
    start: Option<&Expr>,
    end: Bound<&Expr>,
    axis_size: usize,
) -> Result<Range<usize>> {
    let start = start.map_or(Ok(0), |start| start.evaluate_usize("the start of a slice"))?;
    let end = match end {
        Bound::Excluded(end) => end.evaluate_usize("the end of a slice")?,
        Bound::Included(last) => last.evaluate_usize("the end of a slice")?.saturating_add(1),
        Bound::Unbounded => axis_size,
    };
    if start > end || end > axis_size {
        return Err(shape_error(format!(
            "the slice {start}..{end} is not a valid range for an axis of size {axis_size}"
        )));
    }
    Ok(start..end)
}

/// Evaluates constant `indices`, and checks that each is an integer in `0..axis_size`.
fn resolve_integers(indices: &Expr, axis_size: usize) -> Result<Vec<usize>> {
    let values = indices.evaluate_constant("an index")?;
    let is_invalid = |&value: &f64| value >= axis_size as f64 || (value as usize) as f64 != value;
    let Some(element_index) = values.iter().position(is_invalid) else {
        return Ok(values.iter().map(|&value| value as usize).collect());
    };
    let value = values[element_index];
    let shape = indices.shape();
    let context = if shape.is_scalar() {
        String::new()
    } else {
        format!(
            ", at {} in the list,",
            shape.format_subscript(element_index)
        )
    };
    let violation = if value.fract() == 0.0 {
        format!("is out of bounds for an axis of size {axis_size}; indices start at 0")
    } else {
        "is not an integer".to_owned()
    };
    let error = shape_error(format!("index {value}{context} {violation}"));
    Err(error.with_element(shape.unravel(element_index), value))
}

/// The index of each of `levels` on an axis: by label if the axis has `labels`, and otherwise in
/// order.
fn resolve_levels(
    levels: &Labels,
    axis_size: usize,
    labels: Option<&Labels>,
) -> Result<Vec<usize>> {
    if let Some(labels) = labels
        && labels != levels
    {
        return std::iter::zip(labels.find_indices(levels), levels.as_slice())
            .map(|(index, level)| {
                index.ok_or_else(|| {
                    shape_error(format!(
                        "the group {level:?} is not among the axis's labels"
                    ))
                })
            })
            .collect();
    }
    let level_count = levels.as_slice().len();
    if level_count != axis_size {
        return Err(shape_error(format!(
            "groups with {level_count} levels cannot index an axis of size {axis_size}"
        )));
    }
    Ok((0..axis_size).collect())
}

impl Expr {
    /// Indexes the expression, like `x[..]` in a model: `x.at(2)`, `x.at(1..4)`, `x.at((.., 0))`,
    /// `x.at(&county)`.
    ///
    /// Lists on several axes are paired, as in NumPy's advanced indexing, so `w.at((&i, &j))` has
    /// one element for each pair.
    #[track_caller]
    pub fn at(&self, indices: impl Into<Indices>) -> Expr {
        let Indices(indices) = indices.into();
        Expr::try_build(&[self], || self.apply_indices(&indices))
    }

    fn apply_indices(&self, indices: &[Index]) -> Result<Expr> {
        let shape = self.shape();
        let dims = shape.dims();
        if indices.len() > dims.len() {
            return Err(shape_error(format!(
                "too many indices: {} for a value of shape {shape}",
                indices.len()
            )));
        }
        let mut selection = Selection::default();
        for (axis, &axis_size) in dims.iter().enumerate() {
            let stride = dims[axis + 1..].iter().product();
            let resolved = match indices.get(axis) {
                Some(index) => index.resolve(axis_size, shape.labels(axis))?,
                None => ResolvedIndex::Range(0..axis_size),
            };
            match resolved {
                ResolvedIndex::Range(range) => {
                    // A partial slice drops its labels, so that differences such as
                    // `a[1..] - a[..n - 1]` are valid.
                    let axis_shape = if range.len() == axis_size {
                        shape.axes(axis..axis + 1)
                    } else {
                        Shape::new(&[range.len()])
                    };
                    selection.add_range(range, stride, &axis_shape);
                }
                ResolvedIndex::Constant(list, list_shape) => {
                    selection.advanced.add_indices(&list, stride, &list_shape)?;
                }
                ResolvedIndex::Dynamic(list) if dims.len() == 1 => {
                    return Ok(self.dynamic_gather(&list));
                }
                ResolvedIndex::Dynamic(list) => selection.add_dynamic(&list, axis_size, stride)?,
            }
        }
        selection.gather_from(self)
    }
}

/// The elements that a tuple of indices selects.
///
/// The result has the axes of `leading`, then of `advanced`, then of `trailing`. The flat index of
/// each element is the sum of one offset from each, plus its `dynamic_offsets` entry.
#[derive(Default)]
struct Selection {
    /// The slices before the first list of indices.
    leading: Offsets,
    /// The scalar indices and the lists of indices, paired elementwise.
    advanced: Offsets,
    /// The slices after the first list of indices.
    trailing: Offsets,
    /// The sum of the offsets that are known only at run time: a scalar, or in the shape of
    /// `advanced`.
    dynamic_offsets: Option<Expr>,
}

impl Selection {
    fn add_range(&mut self, range: Range<usize>, stride: usize, axis_shape: &Shape) {
        if self.advanced.shape.is_scalar() {
            self.leading.append_axis(range, stride, axis_shape);
        } else {
            self.trailing.append_axis(range, stride, axis_shape);
        }
    }

    fn add_dynamic(&mut self, indices: &Expr, axis_size: usize, stride: usize) -> Result<()> {
        self.advanced
            .add_indices(&vec![0; indices.size()], 0, indices.shape())?;
        // A table lookup yields NaN for an index that is out of bounds. Multiplying it by `stride`
        // could instead select an element of another row.
        let table: Vec<f64> = (0..axis_size)
            .map(|index| (index * stride) as f64)
            .collect();
        let offsets = Expr::constant(table, Shape::new(&[axis_size])).dynamic_gather(indices);
        self.dynamic_offsets = Some(match self.dynamic_offsets.take() {
            Some(previous) => previous + offsets,
            None => offsets,
        });
        Ok(())
    }

    fn gather_from(self, source: &Expr) -> Result<Expr> {
        let Self {
            leading,
            advanced,
            trailing,
            dynamic_offsets,
        } = self;
        let shape = leading
            .shape
            .append_axes(&advanced.shape)
            .append_axes(&trailing.shape)
            .check_size_limit()?;
        let mut flat_indices = Vec::with_capacity(shape.size());
        for outer in &leading.offsets {
            for middle in &advanced.offsets {
                flat_indices.extend(trailing.offsets.iter().map(|inner| outer + middle + inner));
            }
        }
        let Some(dynamic_offsets) = dynamic_offsets else {
            return Ok(source.gather(flat_indices, shape));
        };
        let dynamic_offsets = if dynamic_offsets.shape().is_scalar() {
            dynamic_offsets
        } else {
            let broadcast_indices = (0..shape.size())
                .map(|index| index / trailing.offsets.len() % dynamic_offsets.size());
            dynamic_offsets.gather(broadcast_indices, shape.clone())
        };
        let constant_offsets: Vec<f64> =
            flat_indices.into_iter().map(|index| index as f64).collect();
        Ok(source.dynamic_gather(&(dynamic_offsets + Expr::constant(constant_offsets, shape))))
    }
}

/// An array of flat offsets into a value.
struct Offsets {
    offsets: Vec<usize>,
    shape: Shape,
}

impl Default for Offsets {
    /// The scalar offset 0.
    fn default() -> Self {
        Self {
            offsets: vec![0],
            shape: Shape::default(),
        }
    }
}

impl Offsets {
    /// Appends an innermost axis, along which the offsets are `range` times `stride`.
    fn append_axis(&mut self, range: Range<usize>, stride: usize, axis_shape: &Shape) {
        self.offsets = self
            .offsets
            .iter()
            .flat_map(|outer| range.clone().map(move |index| outer + index * stride))
            .collect();
        self.shape = self.shape.append_axes(axis_shape);
    }

    /// Adds `indices` times `stride` elementwise. A scalar on either side is broadcast.
    fn add_indices(&mut self, indices: &[usize], stride: usize, shape: &Shape) -> Result<()> {
        self.shape = self.shape.broadcast_with(shape)?;
        let pairs = self.offsets.iter().cycle().zip(indices.iter().cycle());
        self.offsets = pairs
            .take(self.shape.size())
            .map(|(offset, index)| offset + index * stride)
            .collect();
        Ok(())
    }
}

impl<T: Data> From<T> for Index {
    #[track_caller]
    fn from(indices: T) -> Self {
        if T::BOOLEAN {
            let message = "`bool`s cannot be indices, because they could mean either a mask or \
                           0 and 1; pass integer indices, or use `select`";
            return Self::from(Expr::failed(Error::new(ErrorKind::Data, message)));
        }
        Self::from(Expr::from(indices))
    }
}

macro_rules! impl_index_from {
    ($([$($generics:tt)*] $value:ident: $type:ty => $kind:expr;)*) => {$(
        impl<$($generics)*> From<$type> for Index {
            #[track_caller]
            fn from($value: $type) -> Self {
                Self($kind)
            }
        }
    )*};
}

impl_index_from! {
    [] indices: Expr => IndexKind::Integers(indices);
    [] indices: &Expr => IndexKind::Integers(indices.clone());
    [] groups: Groups => IndexKind::Groups(groups);
    [] groups: &Groups => IndexKind::Groups(groups.clone());
    [] label: &str => IndexKind::Label(label.to_owned());
    [] _all: RangeFull => IndexKind::Range(None, Bound::Unbounded);
    [T: Into<Expr>] range: Range<T> =>
        IndexKind::Range(Some(range.start.into()), Bound::Excluded(range.end.into()));
    [T: Into<Expr>] range: RangeFrom<T> =>
        IndexKind::Range(Some(range.start.into()), Bound::Unbounded);
    [T: Into<Expr>] range: RangeTo<T> =>
        IndexKind::Range(None, Bound::Excluded(range.end.into()));
    [T: Into<Expr>] range: RangeToInclusive<T> =>
        IndexKind::Range(None, Bound::Included(range.end.into()));
    [T: Into<Expr>] range: RangeInclusive<T> => {
        let (start, last) = range.into_inner();
        IndexKind::Range(Some(start.into()), Bound::Included(last.into()))
    };
}

impl<T: Into<Index>> From<T> for Indices {
    #[track_caller]
    fn from(index: T) -> Self {
        Self(vec![index.into()])
    }
}

macro_rules! impl_indices_from_tuples {
    ($(($($type:ident $field:tt),+))*) => {$(
        impl<$($type: Into<Index>),+> From<($($type),+)> for Indices {
            #[track_caller]
            fn from(indices: ($($type),+)) -> Self {
                Self(vec![$(indices.$field.into()),+])
            }
        }
    )*};
}

impl_indices_from_tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
