//! Exact draws of the missing values that are not part of the target density.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::Result;
use crate::dist::Dist;
use crate::exec::Evaluator;
use crate::expr::{Expr, Shape};
use crate::lower::LoweredModel;
use crate::math::Rng;
use crate::model::UnusedMissing;

/// Draws missing values given a position. Clones share the compiled program.
#[derive(Clone)]
pub(super) struct Imputer {
    /// The distribution of each statement's missing values, and the shape of its draw.
    distributions: Arc<[(Dist, Shape)]>,
    /// Computes their concatenated arguments. `None` if they have none.
    evaluator: Option<Evaluator>,
    /// The position, followed by the missing values.
    values: Vec<f64>,
}

impl Imputer {
    pub(super) fn compile(lowered: &mut LoweredModel, missing: &[UnusedMissing]) -> Result<Self> {
        let args: Vec<&Expr> = missing
            .iter()
            .flat_map(|missing| missing.dist.args())
            .filter(|arg| arg.size() > 0)
            .collect();
        let evaluator = if args.is_empty() {
            None
        } else {
            Some(lowered.compile_values(&args)?.create_evaluator())
        };
        let missing_count: usize = missing.iter().map(|missing| missing.shape.size()).sum();
        Ok(Self {
            distributions: missing
                .iter()
                .map(|missing| (missing.dist.clone(), missing.shape.clone()))
                .collect(),
            evaluator,
            values: vec![0.0; lowered.dimension() + missing_count],
        })
    }

    pub(super) fn set_centering(&mut self, parameters: &[f64]) {
        if let Some(evaluator) = &mut self.evaluator {
            evaluator.set_fixed_inputs(parameters);
        }
    }

    /// Returns `position`, followed by a draw of the missing values. Those of a distribution that
    /// cannot be drawn from at `position` are NaN.
    pub(super) fn append_draw(&mut self, position: &[f64], rng: &mut Rng) -> &[f64] {
        let mut remaining_args = match &mut self.evaluator {
            Some(evaluator) => evaluator.run(position),
            None => &[],
        };
        self.values[..position.len()].copy_from_slice(position);
        let mut start = position.len();
        for (dist, shape) in &*self.distributions {
            let mut args = SmallVec::<&[f64], 8>::new();
            for arg in dist.args() {
                let (values, rest) = remaining_args.split_at(arg.size());
                args.push(values);
                remaining_args = rest;
            }
            let draw = &mut self.values[start..start + shape.size()];
            if dist.draw(rng, &args, shape, draw).is_err() {
                draw.fill(f64::NAN);
            }
            start += shape.size();
        }
        &self.values
    }
}
