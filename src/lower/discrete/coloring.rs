//! Greedy colouring of update groups, such that no two groups of one colour share a factor.

use std::ops::Range;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::lower::analysis::{DiscreteInput, GroupList};

/// Elements that are updated jointly: a single element, or a row of counts with a fixed total.
#[derive(Clone, Debug)]
pub(crate) struct UpdateGroup {
    /// The indices of its elements among the coordinates of the block.
    pub elements: Range<usize>,
    /// The indices of the factors that depend on it.
    pub factors: SmallVec<u32, 4>,
}

/// Returns the update groups of `inputs`, by colour. `factor_scopes` lists the groups on which each
/// factor depends.
pub(super) fn color_groups(
    inputs: &[DiscreteInput],
    factor_scopes: &[GroupList],
) -> Vec<Vec<UpdateGroup>> {
    let mut colors: Vec<Vec<UpdateGroup>> = Vec::new();
    // A factor has every colour below its first free one, and those above it in `used_colors`.
    let mut first_free_colors = vec![0; factor_scopes.len()];
    let mut used_colors = FxHashSet::default();
    for group in build_groups(inputs, factor_scopes) {
        let factors = || group.factors.iter().map(|&factor| factor as usize);
        let mut color = factors()
            .map(|factor| first_free_colors[factor])
            .max()
            .unwrap_or(0);
        while factors().any(|factor| used_colors.contains(&(factor, color))) {
            color += 1;
        }
        for factor in factors() {
            used_colors.insert((factor, color));
            while used_colors.remove(&(factor, first_free_colors[factor])) {
                first_free_colors[factor] += 1;
            }
        }
        colors.resize_with(colors.len().max(color + 1), Vec::new);
        colors[color].push(group);
    }
    colors
}

fn build_groups(inputs: &[DiscreteInput], factor_scopes: &[GroupList]) -> Vec<UpdateGroup> {
    let mut groups = Vec::new();
    let mut start = 0;
    for input in inputs {
        for _ in 0..input.bounds.len() / input.group_size {
            groups.push(UpdateGroup {
                elements: start..start + input.group_size,
                factors: SmallVec::new(),
            });
            start += input.group_size;
        }
    }
    for (factor_index, scope) in factor_scopes.iter().enumerate() {
        for &group_index in scope {
            groups[group_index as usize]
                .factors
                .push(factor_index as u32);
        }
    }
    groups
}
