//! Matches a model's variables to the columns of a trace: by name, then by label or position.

use rustc_hash::FxHashMap;

use crate::expr::Shape;
use crate::model::{Latent, Model};
use crate::trace::{Table, Trace, Variable};
use crate::{Error, ErrorKind, Result};

/// The variables of a table by name, each with the index of its first column.
pub(super) struct ColumnIndex<'a>(FxHashMap<&'a str, (&'a Variable, usize)>);

/// The elements of a variable that a trace has.
pub(super) struct VariableMatch {
    /// The index of each such element, with its column.
    pub element_columns: Vec<(usize, usize)>,
    /// The axis and the text of each label that the trace lacks.
    pub new_labels: Vec<(usize, String)>,
}

impl<'a> ColumnIndex<'a> {
    pub(super) fn new(table: &'a Table) -> Self {
        let entries = table
            .variables()
            .iter()
            .enumerate()
            .map(|(index, variable)| (&*variable.name, (variable, table.columns_of(index).start)));
        Self(entries.collect())
    }

    /// Matches the model's variable `name`, of `shape`. It is `None` if the trace lacks the name.
    pub(super) fn match_variable(
        &self,
        name: &str,
        shape: &Shape,
    ) -> Result<Option<VariableMatch>> {
        let Some(&(variable, first_column)) = self.0.get(name) else {
            return Ok(None);
        };
        let trace_shape = &variable.shape;
        if variable.size() != trace_shape.size() {
            return Err(Error::new(
                ErrorKind::Mismatch,
                "the trace holds only some of its elements",
            ));
        }
        let shape_error = || {
            let message = format!(
                "it has shape {shape} here, but {trace_shape} in the trace. Plates without labels \
                 match by position: use `Groups` or `Labels`, or redraw it with \
                 `.resample([{name:?}])`"
            );
            Error::new(ErrorKind::Mismatch, message)
        };
        if trace_shape.dims().len() != shape.dims().len() {
            return Err(shape_error());
        }
        // For each element of the axes so far, its row-major offset in the trace's variable.
        let mut offsets = vec![Some(0)];
        let mut new_labels = Vec::new();
        let sizes = shape.dims().iter().zip(trace_shape.dims());
        for (axis, (&size, &trace_size)) in sizes.enumerate() {
            let trace_indices = match (shape.labels(axis), trace_shape.labels(axis)) {
                (Some(labels), Some(trace_labels)) => {
                    let indices = trace_labels.find_indices(labels);
                    for (label, index) in labels.as_slice().iter().zip(&indices) {
                        if index.is_none() {
                            new_labels.push((axis, label.clone()));
                        }
                    }
                    indices
                }
                _ if size == trace_size => (0..size).map(Some).collect(),
                _ => return Err(shape_error()),
            };
            let expand_axis = |outer: Option<usize>| {
                trace_indices
                    .iter()
                    .map(move |&index| Some(outer? * trace_size + index?))
            };
            offsets = offsets.into_iter().flat_map(expand_axis).collect();
        }
        let element_columns = offsets
            .into_iter()
            .enumerate()
            .filter_map(|(element, offset)| Some((element, first_column + offset?)))
            .collect();
        Ok(Some(VariableMatch {
            element_columns,
            new_labels,
        }))
    }

    /// The index and column of each imputed value of `name`, if the trace has exactly the elements
    /// at `missing_indices`.
    pub(super) fn match_imputed(
        &self,
        name: &str,
        missing_indices: &[usize],
    ) -> Option<Vec<(usize, usize)>> {
        let &(variable, first_column) = self.0.get(name)?;
        let is_match = match &variable.positions {
            Some(indices) => indices == missing_indices,
            None => variable.size() == missing_indices.len(),
        };
        let columns = first_column..first_column + missing_indices.len();
        is_match.then(|| columns.enumerate().collect())
    }

    /// The column of each element of each latent. It is an error if the trace lacks any.
    pub(super) fn match_latents(&self, model: &Model) -> Result<Vec<Vec<usize>>> {
        let columns = model.latents().iter().map(|latent| {
            self.match_latent(latent).map_err(|error| {
                error
                    .in_variable(&latent.name)
                    .with_location(latent.location)
            })
        });
        columns.collect()
    }

    fn match_latent(&self, latent: &Latent) -> Result<Vec<usize>> {
        let size = latent.variable.size();
        if size == 0 {
            return Ok(Vec::new());
        }
        let element_columns = match &latent.imputed_indices {
            Some(missing_indices) => self.match_imputed(&latent.name, missing_indices),
            None => self
                .match_variable(&latent.name, latent.variable.shape())?
                .map(|matched| matched.element_columns),
        };
        match element_columns {
            Some(pairs) if pairs.len() == size => {
                Ok(pairs.into_iter().map(|(_, column)| column).collect())
            }
            _ => Err(Error::new(
                ErrorKind::Mismatch,
                "the trace lacks draws of it; give the whole trace",
            )),
        }
    }
}

/// Rejects a trace whose fingerprint shows that it is from another model, or from other data.
pub(super) fn check_fingerprint(model: &Model, trace: &Trace) -> Result<()> {
    if let Some(fingerprint) = trace.info().fingerprint
        && fingerprint != model.fingerprint()
    {
        let message = "the trace was fitted to another model, or to other data; \
                       use the model that made it, or `predict` for new rows";
        return Err(Error::new(ErrorKind::Mismatch, message));
    }
    Ok(())
}
