//! Analyses of expressions and graphs, which the passes and the reparameterisations use.

mod affine;
mod dependence;
mod rows;
mod uses;

pub(super) use affine::{AffineForm, Coefficients};
pub(super) use dependence::{DependenceAnalysis, DiscreteInput, EMPTY_SET, GroupList, SetId};
pub(super) use rows::{DesignMatrix, RowKeys, UniqueRows, find_row_nodes};
pub(super) use uses::{
    AffineObservation, UseGraph, find_discrete_dependents, flatten, match_contiguous_indices,
};
