//! The draws of one scalar.

use std::ops::Index;

use crate::{Error, ErrorKind, Result};

/// The draws of one scalar, indexed by `(chain, draw)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Draws {
    values: Vec<f64>,
    chain_count: usize,
}

impl Draws {
    /// Collects the draws of `chains`.
    ///
    /// # Errors
    ///
    /// Returns an error if `chains` is empty or its elements differ in length.
    pub fn new(chains: &[impl AsRef<[f64]>]) -> Result<Self> {
        let Some(first) = chains.first().map(AsRef::as_ref) else {
            return Err(Error::new(
                ErrorKind::Shape,
                "`chains` is empty: there are no chains",
            ));
        };
        let mut values = Vec::with_capacity(chains.len() * first.len());
        for (chain_index, chain) in chains.iter().map(AsRef::as_ref).enumerate() {
            if chain.len() != first.len() {
                let message = format!(
                    "chain {chain_index} has {} draws, but chain 0 has {}",
                    chain.len(),
                    first.len()
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
            values.extend_from_slice(chain);
        }
        Ok(Self::from_flat(values, chains.len()))
    }

    /// Wraps `values`, the concatenation of `chain_count` chains of equal length.
    pub(crate) fn from_flat(values: Vec<f64>, chain_count: usize) -> Self {
        Self {
            values,
            chain_count,
        }
    }

    /// The number of chains, and of draws in each.
    pub fn shape(&self) -> (usize, usize) {
        (
            self.chain_count,
            self.values.len().checked_div(self.chain_count).unwrap_or(0),
        )
    }

    /// Each chain's draws, in the form that the functions of [`stats`](crate::stats) take.
    pub fn chains(&self) -> Vec<&[f64]> {
        let (chain_count, draw_count) = self.shape();
        (0..chain_count)
            .map(|chain| &self.values[chain * draw_count..][..draw_count])
            .collect()
    }

    /// The draws of all chains, concatenated.
    pub fn as_slice(&self) -> &[f64] {
        &self.values
    }

    /// Applies `function` to each draw.
    pub fn map(&self, function: impl FnMut(f64) -> f64) -> Self {
        Self::from_flat(
            self.values.iter().copied().map(function).collect(),
            self.chain_count,
        )
    }

    /// The fraction of the draws that satisfy `predicate`.
    pub fn probability(&self, mut predicate: impl FnMut(f64) -> bool) -> f64 {
        self.values
            .iter()
            .filter(|&&value| predicate(value))
            .count() as f64
            / self.values.len() as f64
    }
}

impl Index<(usize, usize)> for Draws {
    type Output = f64;

    fn index(&self, (chain, draw): (usize, usize)) -> &f64 {
        let draw_count = self.shape().1;
        &self.values[chain * draw_count..][..draw_count][draw]
    }
}
