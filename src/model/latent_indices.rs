//! Build-time bounds checks for latents that are used as indices.

use rustc_hash::FxHashMap;

use super::Latent;
use crate::expr::{Expr, NodeKey, evaluate};
use crate::ir::{Func, Op};
use crate::{Error, ErrorKind, Result};

/// An index expression in the form `source[elements] + offset`.
struct ShiftedIndex<'a> {
    source: &'a Expr,
    /// The flat indices of the elements of `source` that are used.
    elements: Vec<usize>,
    offset: f64,
}

impl<'a> ShiftedIndex<'a> {
    /// Strips reshapes, gathers and constant scalar offsets from `index`.
    fn new(index: &'a Expr) -> Result<Self> {
        let mut source = index;
        let mut elements = Vec::from_iter(0..index.size());
        let mut offset: f64 = 0.0;
        loop {
            let right_operand = source.args().get(1).and_then(Expr::literal);
            match (source.op()?, right_operand) {
                (Op::Reshape, _) => {}
                (Op::Gather(indices), _) => {
                    for element in &mut elements {
                        *element = indices[*element] as usize;
                    }
                }
                (Op::Map(Func::Add), Some([value])) => offset += value,
                (Op::Map(Func::Sub), Some([value])) => offset -= value,
                _ => {
                    return Ok(Self {
                        source,
                        elements,
                        offset,
                    });
                }
            }
            source = &source.args()[0];
        }
    }
}

/// Rejects a latent `index` that is continuous, or whose support exceeds `0..axis_size`. An
/// out-of-bounds index has zero density, so a sampler would silently truncate the prior.
pub(super) fn check_latent_index(
    index: &Expr,
    axis_size: usize,
    latents_by_key: &FxHashMap<NodeKey, &Latent>,
) -> Result<()> {
    let ShiftedIndex {
        source,
        elements,
        offset,
    } = ShiftedIndex::new(index)?;
    let Some(Latent { name, support, .. }) = latents_by_key.get(&source.key()) else {
        return Ok(());
    };
    if !support.is_discrete() {
        let message = format!("`{name}` is continuous, so it cannot be an index");
        return Err(Error::new(ErrorKind::Shape, message));
    }
    let (lower, upper) = support.bounds();
    for (bound, unbounded) in [(lower, f64::NEG_INFINITY), (upper, f64::INFINITY)] {
        let bounds = match bound {
            Some(bound) if !bound.is_constant() => continue,
            Some(bound) => evaluate(bound)?,
            None => [unbounded].into(),
        };
        for element in &elements {
            let value = bounds[element % bounds.len()] + offset;
            if !(0.0..axis_size as f64).contains(&value) {
                let message = format!(
                    "an index from `{name}` can reach {value}, which is out of bounds for an \
                     axis of size {axis_size}; indices start at 0"
                );
                return Err(Error::new(ErrorKind::Shape, message).with_element(Vec::new(), value));
            }
        }
    }
    Ok(())
}
