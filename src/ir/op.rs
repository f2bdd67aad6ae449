//! The primitive operations. Values are flat row-major arrays; only `Expr` has shapes.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use super::{Func, Recurrence, System};

/// Flat indices into a value.
pub(crate) type IndexList = Arc<[u32]>;

#[derive(Clone, Debug)]
pub(crate) enum Op {
    Constant(Arc<[f64]>),
    /// An input of the graph, identified by its node.
    Variable,
    /// The identity function. It gives an `Expr` a new shape, and never appears in a `Graph`.
    Reshape,
    /// An elementwise function. Each argument has the length of the result, or length 1.
    Map(Func),
    /// A scalar, repeated to the length of the result.
    Broadcast,
    Sum,
    /// The maximum element. Its derivative is taken to be zero, which is valid for its purpose of
    /// shifting exponents, as in log-sum-exp.
    ReduceMax,
    /// `out[i] = x[indices[i]]`.
    Gather(IndexList),
    /// `out[indices[i]] += x[i]`.
    Scatter(IndexList),
    /// `out[i] = x[indices[i]]`, where `indices` is the second argument. An index that is not an
    /// integer in `0..x.len()` gives NaN.
    DynamicGather,
    /// `out[indices[i]] += x[i]`, where `indices` is the second argument. An invalid index is
    /// skipped.
    DynamicScatterAdd,
    Concat,
    /// The product of a `rows` by `inner` matrix and an `inner` by `columns` matrix.
    MatMul {
        rows: usize,
        inner: usize,
        columns: usize,
    },
    /// A recurrence. The arguments are the initial value of each state, then the per-step inputs.
    /// The result is the concatenation of the states' histories.
    Scan(Arc<Recurrence>),
    /// An initial value problem. The arguments are the initial value of each component, the
    /// parameters, the initial time and the output times. The result is the concatenation of the
    /// components' trajectories.
    Ode(Arc<System>),
    Call(Arc<dyn CustomOp>),
    /// The vector-Jacobian product of a `Call`. The arguments are those of the call, its result and
    /// the result's adjoint. The result is the concatenation of the arguments' adjoints.
    CallAdjoint(Arc<dyn CustomOp>),
}

impl Op {
    /// The [`CustomOp::describe_failure`] of a call.
    pub(crate) fn describe_failure(&self) -> Option<&'static str> {
        match self {
            Self::Call(operation) => operation.describe_failure(),
            _ => None,
        }
    }

    /// Whether this is a call to a user's callback.
    pub(crate) fn is_black_box(&self) -> bool {
        matches!(self, Self::Call(operation) if operation.is_black_box())
    }
}

/// An operation on whole arrays that is implemented in Rust, outside the IR.
pub(crate) trait CustomOp: Any + Debug + Send + Sync {
    /// Writes every element of `out`, and reports a failure as NaN.
    ///
    /// `scratch` persists between calls, so it needs to be allocated only once.
    fn apply(&self, args: &[&[f64]], out: &mut [f64], scratch: &mut Vec<f64>);

    /// An estimate of the number of arithmetic operations in one call.
    fn cost(&self) -> f64;

    /// The name of the implementing type without its path, for the text form.
    fn type_name(&self) -> &'static str {
        let path = std::any::type_name::<Self>();
        path.rsplit_once("::").map_or(path, |(_, name)| name)
    }

    /// A clause that says why the result is NaN for finite arguments, and gives the remedy.
    fn describe_failure(&self) -> Option<&'static str> {
        None
    }

    /// Whether this is a user's callback, whose calls are expensive and counted.
    fn is_black_box(&self) -> bool {
        false
    }

    /// Whether [`adjoint`](Self::adjoint) is implemented.
    fn has_adjoint(&self) -> bool {
        false
    }

    /// Adds the vector-Jacobian product to `gradients`, which is zero on entry and holds the
    /// concatenated gradients of `args`.
    fn adjoint(
        &self,
        _args: &[&[f64]],
        _out: &[f64],
        _out_gradient: &[f64],
        gradients: &mut [f64],
        _scratch: &mut Vec<f64>,
    ) {
        gradients.fill(f64::NAN);
    }
}
