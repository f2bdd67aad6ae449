//! The intermediate representation (IR): a hash-consed graph of operations on flat `f64` arrays.
//!
//! A node is immutable, and is created after its arguments, so the order of [`NodeId`]s is a
//! topological order. The constructors of [`Graph`] fold constants and apply algebraic
//! simplifications, so every pass that creates nodes gets those rewrites too. [`Listing`] is the
//! text form.
//!
//! Commutative operands and the terms of sums are sorted by `NodeId`. The order in which nodes are
//! created therefore determines rounding, and with it the draws for a given seed.

mod autodiff;
mod body;
mod display;
mod func;
mod graph;
mod interpret;
mod interval;
mod node;
mod op;
mod simplify;
mod structure;
#[cfg(test)]
mod tests;

pub(crate) use autodiff::Singularities;
pub(crate) use body::{Body, Recurrence, System};
pub(crate) use display::Listing;
pub use func::Special;
pub(crate) use func::{Func, FuncVisitor};
pub(crate) use graph::Graph;
pub(crate) use interpret::evaluate_op;
pub(crate) use node::{Args, Node, NodeId};
pub(crate) use op::{CustomOp, IndexList, Op};
