//! Black boxes: calls to the user's Rust code from inside a model.

mod cache;
mod callback;

use std::any::Any;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use super::shape::shape_error;
use super::{Expr, Shape};
use crate::ir::{CustomOp, Op};
use cache::CallCache;
pub use callback::Outcome;
pub(crate) use callback::format_input;
use callback::{CallResult, Callback};

/// A scalar that the Rust `function` computes from the elements of `input`:
/// `potential fit = black_box({f}, theta)`.
///
/// NaN, positive infinity, `None` and `Err` reject the point, and the trace counts them as
/// failures. A run caches the results by input, and never calls `function` where the rest of the
/// model has zero density. A panic ends the run with an error that holds the draws so far. Chains
/// call `function` concurrently from several threads.
#[track_caller]
pub fn black_box<R: Outcome<f64>>(
    function: impl Fn(&[f64]) -> R + Send + Sync + 'static,
    input: impl Into<Expr>,
) -> Expr {
    build_node(input.into(), Shape::default(), false, move |input| {
        Ok(vec![function(input).into_result()?])
    })
}

/// A [`black_box`] that also writes its gradient into its second argument, so that NUTS can sample
/// the model.
#[track_caller]
pub fn black_box_with_gradient<R: Outcome<f64>>(
    function: impl Fn(&[f64], &mut [f64]) -> R + Send + Sync + 'static,
    input: impl Into<Expr>,
) -> Expr {
    build_node(input.into(), Shape::default(), true, move |input| {
        let mut outputs = vec![0.0; 1 + input.len()];
        outputs[0] = function(input, &mut outputs[1..]).into_result()?;
        Ok(outputs)
    })
}

/// A [`black_box`] that returns `length` values, such as a solver's predictions:
/// `y ~ Normal(black_box_vector({solve}, theta, {y.len()}), sigma) observed`.
///
/// A result of any other length is a failure.
#[track_caller]
pub fn black_box_vector<R: Outcome<Vec<f64>>>(
    function: impl Fn(&[f64]) -> R + Send + Sync + 'static,
    input: impl Into<Expr>,
    length: usize,
) -> Expr {
    build_node(
        input.into(),
        Shape::new(&[length]),
        false,
        move |input| match function(input).into_result()? {
            outputs if outputs.len() == length => Ok(outputs),
            outputs => Err(format!(
                "it returned {} values, expected {length}",
                outputs.len()
            )),
        },
    )
}

#[track_caller]
fn build_node(
    input: Expr,
    shape: Shape,
    has_gradient: bool,
    function: impl Fn(&[f64]) -> CallResult + Send + Sync + 'static,
) -> Expr {
    if input.error().is_none() && input.size() == 0 {
        return Expr::failed(shape_error(format!(
            "`input` of a black box must have at least one element, got shape {}",
            input.shape()
        )));
    }
    let callback = Arc::new(Callback {
        function: Box::new(function),
        has_gradient,
        location: Location::caller(),
    });
    Expr::node(
        Op::Call(Arc::new(BlackBox::new(callback))),
        &[&input],
        shape,
    )
}

/// The operation that calls a [`Callback`] through a cache.
///
/// Its first argument is the input, and any others are guards. The callback is not called unless
/// every element of every argument is finite.
pub(crate) struct BlackBox {
    pub cache: CallCache,
}

impl BlackBox {
    /// The cost model's estimate for one call. It is a heuristic: the callback is opaque, and is
    /// assumed to be expensive. The model fingerprint hashes this value.
    const CALL_COST: f64 = 1e6;

    fn new(callback: Arc<Callback>) -> Self {
        Self {
            cache: CallCache::new(callback),
        }
    }

    /// The callback's outputs for `args`. Returns `None` if an argument is not finite, or if the
    /// call fails.
    fn evaluate(&self, args: &[&[f64]]) -> Option<Arc<[f64]>> {
        if !args.iter().copied().flatten().all(|x| x.is_finite()) {
            return None;
        }
        self.cache.get_or_evaluate(args[0])
    }
}

impl CustomOp for BlackBox {
    fn apply(&self, args: &[&[f64]], out: &mut [f64], _: &mut Vec<f64>) {
        match self.evaluate(args) {
            Some(outputs) => out.copy_from_slice(&outputs[..out.len()]),
            None => out.fill(f64::NAN),
        }
    }

    fn cost(&self) -> f64 {
        Self::CALL_COST
    }

    fn has_adjoint(&self) -> bool {
        self.cache.callback().has_gradient
    }

    fn adjoint(
        &self,
        args: &[&[f64]],
        _: &[f64],
        out_gradient: &[f64],
        gradients: &mut [f64],
        _: &mut Vec<f64>,
    ) {
        // The unselected branch of a `select` must not contribute NaN.
        if out_gradient[0] == 0.0 {
            return;
        }
        let Some(outputs) = self.evaluate(args) else {
            gradients.fill(f64::NAN);
            return;
        };
        for (gradient, partial) in gradients.iter_mut().zip(&outputs[1..]) {
            *gradient = out_gradient[0] * partial;
        }
    }

    fn is_black_box(&self) -> bool {
        true
    }
}

impl fmt::Debug for BlackBox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BlackBox({})", self.cache.callback().location)
    }
}

/// The black boxes of one run. Each has its own cache, so that runs share neither results nor call
/// counts.
#[derive(Clone, Default)]
pub(crate) struct BlackBoxes(pub Vec<Arc<BlackBox>>);

impl BlackBoxes {
    /// This run's instance of `op`, which is created on first use. Returns `None` if `op` is not a
    /// black box.
    pub(crate) fn instantiate(&mut self, op: &Op) -> Option<Op> {
        let callback = op.as_black_box()?.cache.callback();
        let existing_index = self
            .0
            .iter()
            .position(|instance| Arc::ptr_eq(instance.cache.callback(), callback));
        let index = existing_index.unwrap_or_else(|| {
            self.0.push(Arc::new(BlackBox::new(callback.clone())));
            self.0.len() - 1
        });
        Some(Op::Call(self.0[index].clone()))
    }
}

impl Op {
    /// The black box that this operation calls, if any.
    pub(crate) fn as_black_box(&self) -> Option<&BlackBox> {
        if let Self::Call(operation) = self {
            (&**operation as &dyn Any).downcast_ref()
        } else {
            None
        }
    }
}
