//! Draws of several variables, stored in row-major order, as samplers write them.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::{Draws, Variable, format_list};
use crate::runtime::map_in_pool;
use crate::{Error, ErrorKind, Result};

/// The maximum number of columns that are gathered in one pass over the rows. 16 values fill two
/// 64-byte cache lines, so each line is fetched about once.
const MAX_BLOCK_COLUMNS: usize = 16;
/// The value count from which columns are processed in parallel. A heuristic: for fewer values,
/// waking the thread pool costs more than it saves.
const MIN_PARALLEL_VALUE_COUNT: usize = 30_000;

/// Draws of several variables: one row for each draw of each chain, one column for each element.
#[derive(Clone)]
pub struct Table {
    layout: Arc<Layout>,
    chain_numbers: Vec<usize>,
    chains: Vec<Arc<Vec<f64>>>,
    draw_count: usize,
}

struct Layout {
    variables: Vec<Variable>,
    /// The first column of each variable, followed by the column count.
    column_offsets: Vec<usize>,
    columns_by_name: OnceLock<HashMap<String, Range<usize>>>,
}

impl Table {
    /// Builds a table from each chain's number and row-major draws. Chains are truncated to the
    /// length of the shortest.
    pub(crate) fn new(
        variables: Vec<Variable>,
        chains: impl IntoIterator<Item = (usize, Vec<f64>)>,
    ) -> Self {
        let mut column_offsets = vec![0];
        for variable in &variables {
            column_offsets.push(column_offsets[column_offsets.len() - 1] + variable.size());
        }
        let column_count = column_offsets[variables.len()];
        let (chain_numbers, chains): (Vec<_>, Vec<_>) = chains
            .into_iter()
            .map(|(number, rows)| (number, Arc::new(rows)))
            .unzip();
        let draw_count = chains
            .iter()
            .map(|rows| rows.len().checked_div(column_count).unwrap_or(0))
            .min()
            .unwrap_or(0);
        Self {
            layout: Arc::new(Layout {
                variables,
                column_offsets,
                columns_by_name: OnceLock::new(),
            }),
            chain_numbers,
            chains,
            draw_count,
        }
    }

    /// Builds a table with the layout of `template` that shares the buffers of other tables. Each
    /// item of `chains` is a new chain number, a source table, and a chain index in that table.
    pub(super) fn from_shared_chains<'a>(
        template: &Self,
        chains: impl Iterator<Item = (usize, &'a Self, usize)>,
    ) -> Self {
        let (chain_numbers, chains) = chains
            .map(|(number, table, chain_index)| (number, table.chains[chain_index].clone()))
            .unzip();
        Self {
            layout: template.layout.clone(),
            chain_numbers,
            chains,
            draw_count: template.draw_count,
        }
    }

    /// The variables, in the order of their columns.
    pub fn variables(&self) -> &[Variable] {
        &self.layout.variables
    }

    /// The number of chains, and of draws in each.
    pub fn shape(&self) -> (usize, usize) {
        (self.chains.len(), self.draw_count)
    }

    /// The number of each chain, as the sampler assigned it.
    pub fn chain_numbers(&self) -> &[usize] {
        &self.chain_numbers
    }

    /// The name of every column.
    pub fn names(&self) -> Vec<String> {
        self.variables()
            .iter()
            .flat_map(|variable| (0..variable.size()).map(|element| variable.element_name(element)))
            .collect()
    }

    /// The draws of a scalar, such as `mu` or `beta[0]`.
    ///
    /// # Errors
    ///
    /// Returns an error if `name` is unknown or is not a scalar.
    pub fn draws(&self, name: &str) -> Result<Draws> {
        Ok(self.column(self.find_scalar(name)?))
    }

    /// The draws of each element of a variable.
    ///
    /// # Errors
    ///
    /// Returns an error if `name` is unknown.
    pub fn elements(&self, name: &str) -> Result<Vec<Draws>> {
        let columns: Vec<usize> = self.find_columns(name)?.collect();
        Ok(self.map_columns(
            &columns,
            || (),
            |_, values| Draws::from_flat(values.to_vec(), self.chains.len()),
        ))
    }

    pub(crate) fn column_count(&self) -> usize {
        self.layout.column_offsets[self.variables().len()]
    }

    /// The rows of one chain, concatenated. `chain_index` is an index, not a chain number.
    pub(crate) fn rows(&self, chain_index: usize) -> &[f64] {
        &self.chains[chain_index][..self.draw_count * self.column_count()]
    }

    pub(crate) fn row(&self, chain_index: usize, draw_index: usize) -> &[f64] {
        &self.rows(chain_index)[draw_index * self.column_count()..][..self.column_count()]
    }

    /// The rows of all chains, in chain order.
    pub(crate) fn all_rows(&self) -> impl Iterator<Item = &[f64]> {
        (0..self.chains.len()).flat_map(|chain_index| {
            self.rows(chain_index)
                .chunks_exact(self.column_count().max(1))
        })
    }

    /// The columns of the variable at `variable_index` in [`Self::variables`].
    pub(crate) fn columns_of(&self, variable_index: usize) -> Range<usize> {
        self.layout.column_offsets[variable_index]..self.layout.column_offsets[variable_index + 1]
    }

    /// The variable called `name`, and its columns.
    pub(crate) fn variable(&self, name: &str) -> Option<(&Variable, Range<usize>)> {
        let index = self
            .variables()
            .iter()
            .position(|variable| variable.name == name)?;
        Some((&self.variables()[index], self.columns_of(index)))
    }

    /// The index of the variable that `column` belongs to.
    pub(crate) fn variable_index_of(&self, column: usize) -> usize {
        self.layout
            .column_offsets
            .partition_point(|&start| start <= column)
            - 1
    }

    pub(crate) fn column_variable(&self, column: usize) -> &Variable {
        &self.variables()[self.variable_index_of(column)]
    }

    pub(crate) fn column_name(&self, column: usize) -> String {
        let variable_index = self.variable_index_of(column);
        self.variables()[variable_index]
            .element_name(column - self.layout.column_offsets[variable_index])
    }

    /// Finds the columns of a variable, or the column of an element. `w[0,1]` matches `w[0, 1]`.
    pub(crate) fn find_columns(&self, name: &str) -> Result<Range<usize>> {
        let columns_by_name = self
            .layout
            .columns_by_name
            .get_or_init(|| self.build_name_index());
        columns_by_name
            .get(name)
            .or_else(|| columns_by_name.get(&name.replace(',', ", ")))
            .cloned()
            .ok_or_else(|| self.unknown_name_error(name))
    }

    /// Maps the name of every element and variable to its columns.
    fn build_name_index(&self) -> HashMap<String, Range<usize>> {
        let elements = self
            .names()
            .into_iter()
            .enumerate()
            .map(|(column, name)| (name, column..column + 1));
        let variables = self
            .variables()
            .iter()
            .enumerate()
            .map(|(index, variable)| (variable.name.clone(), self.columns_of(index)));
        elements.chain(variables).collect()
    }

    /// An error that lists the valid elements if `name` subscripts a known variable, and otherwise
    /// the variables.
    fn unknown_name_error(&self, name: &str) -> Error {
        let subscripted = name
            .split_once('[')
            .and_then(|(variable_name, _)| self.variable(variable_name));
        let available = match subscripted {
            Some((_, columns)) => format_list(
                columns.map(|column| format!("`{}`", self.column_name(column))),
                8,
            ),
            None => format_list(
                self.variables()
                    .iter()
                    .map(|variable| format!("`{}`", variable.name)),
                20,
            ),
        };
        let message = format!("there are no draws by this name, only of {available}");
        Error::new(ErrorKind::Name, message).in_variable(name)
    }

    /// Finds the column of `name`, which must have exactly one element.
    pub(crate) fn find_scalar(&self, name: &str) -> Result<usize> {
        let columns = self.find_columns(name)?;
        let message = match columns.len() {
            1 => return Ok(columns.start),
            0 => "it has no elements".to_owned(),
            size => format!(
                "it has {size} elements; name one, such as `{}`",
                self.column_name(columns.start)
            ),
        };
        Err(Error::new(ErrorKind::Shape, message).in_variable(name))
    }

    pub(crate) fn column(&self, column: usize) -> Draws {
        let mut values = Vec::new();
        self.gather_columns(&[column], &mut values);
        Draws::from_flat(values, self.chains.len())
    }

    /// Copies `columns` into `out` in column-major order.
    fn gather_columns(&self, columns: &[usize], out: &mut Vec<f64>) {
        let row_count = self.chains.len() * self.draw_count;
        out.resize(columns.len() * row_count, 0.0);
        for (row_index, row) in self.all_rows().enumerate() {
            for (block_index, &column) in columns.iter().enumerate() {
                out[block_index * row_count + row_index] = row[column];
            }
        }
    }

    /// Applies `function` to the concatenated chains of each of `columns`, in parallel for a large
    /// input. `new_scratch` creates the working memory of one task.
    pub(crate) fn map_columns<S, T: Send>(
        &self,
        columns: &[usize],
        new_scratch: impl Fn() -> S + Sync,
        function: impl Fn(&mut S, &[f64]) -> T + Sync,
    ) -> Vec<T> {
        let row_count = self.chains.len() * self.draw_count;
        let new_state = || (new_scratch(), Vec::new());
        let map_block = |(scratch, values): &mut (S, Vec<f64>), block: &[usize]| -> Vec<T> {
            self.gather_columns(block, values);
            (0..block.len())
                .map(|block_index| {
                    function(scratch, &values[block_index * row_count..][..row_count])
                })
                .collect()
        };
        if columns.len() * row_count < MIN_PARALLEL_VALUE_COUNT {
            return map_block(&mut new_state(), columns);
        }
        let block_size = columns
            .len()
            .div_ceil(rayon_core::current_num_threads())
            .min(MAX_BLOCK_COLUMNS);
        let blocks: Vec<&[usize]> = columns.chunks(block_size).collect();
        let results = map_in_pool(blocks.len(), new_state, |state, index| {
            map_block(state, blocks[index])
        });
        results.into_iter().flatten().collect()
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = format_list(
            self.variables()
                .iter()
                .map(|variable| variable.name.clone()),
            20,
        );
        write!(
            f,
            "{} x {} draws of {names}",
            self.chains.len(),
            self.draw_count
        )
    }
}

impl PartialEq for Table {
    /// Tables are equal when their variables, chain numbers and draws are, bit for bit.
    fn eq(&self, other: &Self) -> bool {
        let bits = |value: &f64| value.to_bits();
        (self.variables(), &self.chain_numbers) == (other.variables(), &other.chain_numbers)
            && self
                .all_rows()
                .flatten()
                .map(bits)
                .eq(other.all_rows().flatten().map(bits))
    }
}
