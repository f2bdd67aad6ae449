//! The text form of small graphs before and after simplification and differentiation.
//!
//! After an intended change, run `INSTA_UPDATE=always cargo test --lib`, and review the diff.

use std::sync::Arc;

use insta::assert_snapshot;

use super::Func::*;
use super::{Body, Func, Graph, Listing, NodeId, Op, Recurrence, System};
use crate::math::ode::OdeOptions;

fn format_graph(graph: &Graph, inputs: &[NodeId], outputs: &[NodeId]) -> String {
    let names = ["x", "y", "z"].map(String::from);
    let inputs = inputs.iter().copied().zip(names);
    Listing::new(graph, outputs).with_inputs(inputs).to_string()
}

/// Adds an elementwise node without simplifying it.
fn intern_map(graph: &mut Graph, func: Func, args: &[NodeId]) -> NodeId {
    let len = args.iter().map(|&arg| graph.len(arg)).max().unwrap();
    graph.intern(Op::Map(func), args, len)
}

/// The text of `outputs`, before and after rebuilding each node with the simplifying constructors.
fn format_simplification(mut graph: Graph, inputs: &[NodeId], outputs: &[NodeId]) -> String {
    let before = format_graph(&graph, inputs, outputs);
    let outputs = graph.rewrite(outputs, |graph, id, args| {
        let op = graph[id].op.clone();
        (!args.is_empty()).then(|| graph.apply(&op, args, graph.len(id)))
    });
    let after = format_graph(&graph, inputs, &outputs);
    format!("; before\n{before}\n; after\n{after}")
}

fn format_gradient(mut graph: Graph, inputs: &[NodeId], scalar: NodeId) -> String {
    let before = format_graph(&graph, inputs, &[scalar]);
    let (value, mut outputs) = graph.value_and_gradient(scalar, inputs).unwrap();
    outputs.insert(0, value);
    let after = format_graph(&graph, inputs, &outputs);
    format!("; value\n{before}\n; value and gradient\n{after}")
}

#[test]
fn constant_folding() {
    let mut graph = Graph::default();
    let x = graph.variable(10);
    let data = graph.constant((1..=10).map(f64::from).collect::<Vec<_>>());
    let logarithms = intern_map(&mut graph, Ln, &[data]);
    let total = graph.intern(Op::Sum, &[logarithms], 1);
    let product = intern_map(&mut graph, Mul, &[x, logarithms]);
    assert_snapshot!(format_simplification(graph, &[x], &[total, product]));
}

#[test]
fn algebraic_simplification() {
    let mut graph = Graph::default();
    let x = graph.variable(3);
    let y = graph.variable(1);
    let probability = intern_map(&mut graph, Sigmoid, &[x]);
    let log_probability = intern_map(&mut graph, Ln, &[probability]);
    let scale = intern_map(&mut graph, Exp, &[y]);
    let log_scale = intern_map(&mut graph, Ln, &[scale]);
    let scaled = intern_map(&mut graph, Mul, &[y, x]);
    let total = graph.intern(Op::Sum, &[scaled], 1);
    let outputs = [log_probability, log_scale, total];
    assert_snapshot!(format_simplification(graph, &[x, y], &outputs));
}

#[test]
fn interval_analysis_removes_domain_check() {
    let mut graph = Graph::default();
    let x = graph.variable(1);
    let zero = graph.scalar_constant(0.0);
    let log_zero = graph.scalar_constant(f64::NEG_INFINITY);
    let scale = intern_map(&mut graph, Exp, &[x]);
    let is_valid = intern_map(&mut graph, Less, &[zero, scale]);
    let checked = intern_map(&mut graph, Select, &[is_valid, scale, log_zero]);
    assert_snapshot!(format_simplification(graph, &[x], &[checked]));
}

/// `state = tanh(state * exp(parameter)) + input`, where `x` is the parameter and `y` the input.
fn build_scan() -> (Graph, [NodeId; 2], NodeId) {
    let mut body = Body::with_inputs(3);
    let coefficient = body.graph.unary(Exp, body.inputs[1]);
    let product = body.graph.mul(body.inputs[0], coefficient);
    let bounded = body.graph.unary(Tanh, product);
    body.outputs = vec![body.graph.add(bounded, body.inputs[2])];
    let recurrence = Recurrence {
        body,
        is_reversed: false,
    };
    let mut graph = Graph::default();
    let inputs = [graph.variable(1), graph.variable(4)];
    let args = [graph.scalar_constant(0.0), inputs[0], inputs[1]];
    let scan = graph.intern(Op::Scan(Arc::new(recurrence)), &args, 4);
    (graph, inputs, scan)
}

#[test]
fn scan_hoists_state_independent_nodes() {
    let (graph, inputs, scan) = build_scan();
    assert_snapshot!(format_simplification(graph, &inputs, &[scan]));
}

#[test]
fn gradient_of_gather_and_select() {
    let mut graph = Graph::default();
    let x = graph.variable(2);
    let y = graph.variable(1);
    let zero = graph.scalar_constant(0.0);
    let gathered = graph.gather(x, [0, 1, 1].into());
    let is_positive = graph.map(Less, &[zero, gathered]);
    let logarithms = graph.unary(Ln, gathered);
    let selected = graph.map(Select, &[is_positive, logarithms, y]);
    let total = graph.sum(selected);
    assert_snapshot!(format_gradient(graph, &[x, y], total));
}

#[test]
fn gradient_of_scan() {
    let (mut graph, inputs, scan) = build_scan();
    let total = graph.sum(scan);
    assert_snapshot!(format_gradient(graph, &inputs, total));
}

#[test]
fn gradient_of_ode() {
    // The inputs of the body are the state, the growth rate and the time.
    let mut body = Body::with_inputs(3);
    body.outputs = vec![body.graph.mul(body.inputs[0], body.inputs[1])];
    let system = System {
        body,
        options: OdeOptions::default(),
        sensitivity_args: Vec::new(),
    };
    let mut graph = Graph::default();
    let rate = graph.variable(1);
    let initial_state = graph.scalar_constant(1.0);
    let initial_time = graph.scalar_constant(0.0);
    let times = graph.constant([0.5, 2.0]);
    let args = [initial_state, rate, initial_time, times];
    let solution = graph.apply(&Op::Ode(Arc::new(system)), &args, 2);
    let total = graph.sum(solution);
    assert_snapshot!(format_gradient(graph, &[rate], total));
}

#[test]
fn debug_form_lists_every_node_with_rounded_constants() {
    let mut graph = Graph::default();
    let x = graph.variable(4);
    graph.constant([1.0 / 3.0, -1e-7, 123_456_789.0, f64::NAN]);
    graph.slice(x, 1..4);
    let expected = "%0[4] = input\n\
                    %1[4] = const [0.33333, -1e-7, 1.2346e8, NaN]\n\
                    %2[3] = gather[1..=3] %0\n";
    assert_eq!(format!("{graph:?}"), expected);
}
