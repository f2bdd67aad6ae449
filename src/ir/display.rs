//! The text form of the IR, for debugging and for snapshot tests.
//!
//! A listing has one line for each node, in static single assignment form:
//!
//! ```text
//! %mu = input
//! %0[3] = const [1, 2.5, 4]
//! %1[3] = sub %0, %mu
//! %2 = sum %1
//! %3 = mul -0.5, %2
//! return %3
//! ```
//!
//! A length follows the name of each value that is not a scalar, and scalar constants are written
//! inline. Values are numbered in the order of the listing, so unreachable nodes do not affect it.
//! Constants are rounded, so that the text does not depend on the CPU that folded them.

use std::collections::hash_map::Entry;
use std::fmt::{self, Debug, Display, Formatter};

use rustc_hash::FxHashMap;

use super::{Body, Func, Graph, NodeId, Op};

/// Lists that are longer than this are abbreviated.
const MAX_LIST_LEN: usize = 6;
/// The number of significant digits of a constant.
const SIGNIFICANT_DIGITS: usize = 5;

/// The nodes that are reachable from some outputs of a graph, formatted by `Display`.
pub(crate) struct Listing<'a> {
    graph: &'a Graph,
    outputs: &'a [NodeId],
    /// Variables that are listed first, with their names, even if no output uses them.
    inputs: Vec<(NodeId, String)>,
    /// The number of spaces before each line.
    indent: usize,
}

impl<'a> Listing<'a> {
    pub(crate) fn new(graph: &'a Graph, outputs: &'a [NodeId]) -> Self {
        Self {
            graph,
            outputs,
            inputs: Vec::new(),
            indent: 0,
        }
    }

    /// Names some variables. The others are numbered like any value.
    pub(crate) fn with_inputs(
        mut self,
        inputs: impl IntoIterator<Item = (NodeId, String)>,
    ) -> Self {
        self.inputs.extend(inputs);
        self
    }

    /// Writes the definition of each of `nodes`, and returns the text that refers to each.
    fn write_nodes(
        &self,
        f: &mut Formatter<'_>,
        nodes: impl IntoIterator<Item = NodeId>,
    ) -> Result<FxHashMap<NodeId, String>, fmt::Error> {
        let mut operands = FxHashMap::default();
        for (id, name) in &self.inputs {
            operands.insert(*id, format!("%{name}"));
            self.write_node(f, *id, &operands)?;
        }
        let mut value_count = 0;
        for id in nodes {
            if let Op::Constant(values) = &self.graph[id].op
                && let [value] = **values
            {
                operands.insert(id, format_constant(value));
            } else if let Entry::Vacant(entry) = operands.entry(id) {
                entry.insert(format!("%{value_count}"));
                value_count += 1;
                self.write_node(f, id, &operands)?;
            }
        }
        Ok(operands)
    }

    fn write_node(
        &self,
        f: &mut Formatter<'_>,
        id: NodeId,
        operands: &FxHashMap<NodeId, String>,
    ) -> fmt::Result {
        let node = &self.graph[id];
        write!(f, "{:indent$}{}", "", operands[&id], indent = self.indent)?;
        if node.len != 1 {
            write!(f, "[{}]", node.len)?;
        }
        write!(f, " = {}", node.op)?;
        if !node.args.is_empty() {
            write!(f, " {}", join_operands(&node.args, operands))?;
        }
        match &node.op {
            Op::Scan(recurrence) => self.write_body(f, &recurrence.body),
            Op::Ode(system) => self.write_body(f, &system.body),
            _ => writeln!(f),
        }
    }

    /// Writes a body as a nested scope, in which the first inputs are the states.
    fn write_body(&self, f: &mut Formatter<'_>, body: &Body) -> fmt::Result {
        let state_count = body.outputs.len();
        let inputs = body.inputs.iter().enumerate().map(|(index, &id)| {
            match index.checked_sub(state_count) {
                None => (id, format!("state{index}")),
                Some(arg_index) => (id, format!("arg{arg_index}")),
            }
        });
        let mut listing = Listing::new(&body.graph, &body.outputs).with_inputs(inputs);
        listing.indent = self.indent + 4;
        writeln!(f, " {{\n{listing}{:indent$}}}", "", indent = self.indent)
    }
}

impl Display for Listing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let operands = self.write_nodes(f, self.graph.reachable(self.outputs, |_| true))?;
        let outputs = join_operands(self.outputs, &operands);
        writeln!(f, "{:indent$}return {outputs}", "", indent = self.indent)
    }
}

/// Lists every node, whether or not it is used.
impl Debug for Graph {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let nodes = (0..self.node_count()).map(NodeId::new);
        Listing::new(self, &[]).write_nodes(f, nodes)?;
        Ok(())
    }
}

/// Writes the mnemonic and the static attributes.
impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Constant(values) => write!(f, "const {}", format_list(values, format_constant)),
            Self::Variable => f.write_str("input"),
            Self::Reshape => f.write_str("reshape"),
            Self::Map(func) => f.write_str(func.mnemonic()),
            Self::Broadcast => f.write_str("broadcast"),
            Self::Sum => f.write_str("sum"),
            Self::ReduceMax => f.write_str("reduce_max"),
            Self::Gather(indices) => write!(f, "gather{}", format_indices(indices)),
            Self::Scatter(indices) => write!(f, "scatter_add{}", format_indices(indices)),
            Self::DynamicGather => f.write_str("dynamic_gather"),
            Self::DynamicScatterAdd => f.write_str("dynamic_scatter_add"),
            Self::Concat => f.write_str("concat"),
            Self::MatMul {
                rows,
                inner,
                columns,
            } => write!(f, "mat_mul[{rows}x{inner}, {inner}x{columns}]"),
            Self::Scan(recurrence) if recurrence.is_reversed => f.write_str("reverse_scan"),
            Self::Scan(_) => f.write_str("scan"),
            Self::Ode(_) => f.write_str("ode"),
            Self::Call(operation) => write!(f, "call[{}]", operation.type_name()),
            Self::CallAdjoint(operation) => write!(f, "call_adjoint[{}]", operation.type_name()),
        }
    }
}

impl Func {
    fn mnemonic(self) -> &'static str {
        match self {
            Self::Neg => "neg",
            Self::Abs => "abs",
            Self::Square => "square",
            Self::Sqrt => "sqrt",
            Self::Recip => "recip",
            Self::Exp => "exp",
            Self::ExpM1 => "exp_m1",
            Self::Ln => "ln",
            Self::Ln1p => "ln_1p",
            Self::Sigmoid => "sigmoid",
            Self::Logit => "logit",
            Self::Softplus => "softplus",
            Self::Tanh => "tanh",
            Self::Sin => "sin",
            Self::Cos => "cos",
            Self::LnGamma => "ln_gamma",
            Self::Digamma => "digamma",
            Self::Floor => "floor",
            Self::Detach => "detach",
            Self::Unlikely => "unlikely",
            Self::ExpNegAbs => "exp_neg_abs",
            Self::Add => "add",
            Self::Sub => "sub",
            Self::Mul => "mul",
            Self::Div => "div",
            Self::Pow => "pow",
            Self::Min => "min",
            Self::Max => "max",
            Self::Less => "lt",
            Self::LessEq => "le",
            Self::Equal => "eq",
            Self::MulNoNan => "mul_no_nan",
            Self::SubOrZero => "sub_or_zero",
            Self::LogAddExp => "log_add_exp",
            Self::SigmoidFromExp => "sigmoid_from_exp",
            Self::Select => "select",
            Self::MulAdd => "mul_add",
            Self::NegMulAdd => "neg_mul_add",
            Self::Special(special) => special.name,
        }
    }
}

fn join_operands(ids: &[NodeId], operands: &FxHashMap<NodeId, String>) -> String {
    let names: Vec<&str> = ids.iter().map(|id| &*operands[id]).collect();
    names.join(", ")
}

/// Rounds `value` to `SIGNIFICANT_DIGITS`, and formats it without trailing zeros.
fn format_constant(value: f64) -> String {
    let precision = SIGNIFICANT_DIGITS - 1;
    let rounded: f64 = format!("{value:.precision$e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e6).contains(&rounded.abs()) {
        format!("{rounded}")
    } else {
        format!("{rounded:e}")
    }
}

/// Formats consecutive indices as a range, and any others as a list.
fn format_indices(indices: &[u32]) -> String {
    match *indices {
        [first, .., last] if indices.iter().copied().eq(first..=last) => {
            format!("[{first}..={last}]")
        }
        _ => format_list(indices, |index| index.to_string()),
    }
}

fn format_list<T: Copy>(items: &[T], format_item: impl Fn(T) -> String) -> String {
    let join = |items: &[T]| {
        let texts: Vec<String> = items.iter().map(|&item| format_item(item)).collect();
        texts.join(", ")
    };
    if items.len() <= MAX_LIST_LEN {
        return format!("[{}]", join(items));
    }
    let head = join(&items[..MAX_LIST_LEN - 2]);
    let last = join(&items[items.len() - 1..]);
    format!("[{head}, .., {last}]")
}
