//! A hash of a model's structure and data that is the same in every run and on every machine.
//!
//! Saved traces and checkpoints store it, so everything that it hashes is part of the stored
//! format: the tags in this file, the names of distributions and of `Special` functions, the cost
//! estimates of custom operations, and the node order of the bodies of `scan` and `ode`. A tag
//! stays the same when its variant is renamed.

use rustc_hash::FxHashMap;

use super::{Model, StatementKind};
use crate::expr::{Expr, NodeKey, OdeOptions};
use crate::ir::{Body, Func, Op};

/// 2^64 divided by the golden ratio, the multiplier of Fibonacci hashing.
const MULTIPLIER: u128 = 0x9e37_79b9_7f4a_7c15;

/// A folded-multiply hash. The standard library's hashers may change between releases.
struct StableHasher(u64);

impl StableHasher {
    fn write_word(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word) * MULTIPLIER;
        self.0 = (product as u64 ^ (product >> 64) as u64).wrapping_add(1);
    }

    /// Writes `words` with a length prefix.
    fn write_words(&mut self, words: impl ExactSizeIterator<Item = u64>) {
        self.write_word(words.len() as u64);
        for word in words {
            self.write_word(word);
        }
    }

    fn write_str(&mut self, text: &str) {
        self.write_words(text.bytes().map(u64::from));
    }

    fn write_body(&mut self, tag: &str, Body { graph, outputs, .. }: &Body) {
        self.write_str(tag);
        for id in graph.reachable(outputs, |_| true) {
            self.write_op(&graph[id].op);
            self.write_words(graph[id].args.iter().map(|arg| arg.index() as u64));
        }
        self.write_words(outputs.iter().map(|output| output.index() as u64));
    }

    fn write_op(&mut self, op: &Op) {
        match op {
            Op::Constant(values) => self.write_words(values.iter().map(|value| value.to_bits())),
            Op::Variable => self.write_str("Variable"),
            Op::Reshape => self.write_str("Reshape"),
            Op::Map(func) => self.write_str(func_tag(*func)),
            Op::Broadcast => self.write_str("Spread"),
            Op::Sum => self.write_str("Sum"),
            Op::ReduceMax => self.write_str("Largest"),
            Op::Gather(indices) | Op::Scatter(indices) => {
                self.write_word(u64::from(matches!(op, Op::Gather(_))));
                self.write_words(indices.iter().map(|&index| u64::from(index)));
            }
            Op::DynamicGather => self.write_str("Pick"),
            Op::DynamicScatterAdd => self.write_str("Put"),
            Op::Concat => self.write_str("Concat"),
            Op::MatMul {
                rows,
                inner,
                columns,
            } => self.write_str(&format!(
                "MatMul {{ rows: {rows}, inner: {inner}, columns: {columns} }}"
            )),
            Op::Scan(recurrence) => self.write_body("Scan", &recurrence.body),
            Op::Ode(system) => self.write_body(&format_ode_tag(system.options), &system.body),
            // A custom operation has no stable identity, so its cost estimate represents it.
            Op::Call(operation) | Op::CallAdjoint(operation) => {
                self.write_word(operation.cost().to_bits());
            }
        }
    }
}

fn format_ode_tag(options: OdeOptions) -> String {
    let OdeOptions {
        relative_tolerance,
        absolute_tolerance,
        max_steps,
    } = options;
    format!(
        "OdeOptions {{ relative_tolerance: {relative_tolerance:?}, \
         absolute_tolerance: {absolute_tolerance:?}, max_steps: {max_steps} }}"
    )
}

fn func_tag(func: Func) -> &'static str {
    match func {
        Func::Neg => "Map(Neg)",
        Func::Abs => "Map(Abs)",
        Func::Square => "Map(Square)",
        Func::Sqrt => "Map(Sqrt)",
        Func::Recip => "Map(Recip)",
        Func::Exp => "Map(Exp)",
        Func::ExpM1 => "Map(ExpM1)",
        Func::Ln => "Map(Ln)",
        Func::Ln1p => "Map(Ln1p)",
        Func::Sigmoid => "Map(Sigmoid)",
        Func::Logit => "Map(Logit)",
        Func::Softplus => "Map(Softplus)",
        Func::Tanh => "Map(Tanh)",
        Func::Sin => "Map(Sin)",
        Func::Cos => "Map(Cos)",
        Func::LnGamma => "Map(LnGamma)",
        Func::Digamma => "Map(Digamma)",
        Func::Floor => "Map(Floor)",
        Func::Detach => "Map(Detach)",
        Func::Unlikely => "Map(Seldom)",
        Func::ExpNegAbs => "Map(Decay)",
        Func::Add => "Map(Add)",
        Func::Sub => "Map(Sub)",
        Func::Mul => "Map(Mul)",
        Func::Div => "Map(Div)",
        Func::Pow => "Map(Pow)",
        Func::Min => "Map(Min)",
        Func::Max => "Map(Max)",
        Func::Less => "Map(Less)",
        Func::LessEq => "Map(LessEq)",
        Func::Equal => "Map(Equal)",
        Func::MulNoNan => "Map(Gate)",
        Func::SubOrZero => "Map(Gap)",
        Func::LogAddExp => "Map(LogAddExp)",
        Func::SigmoidFromExp => "Map(SigmoidFromDecay)",
        Func::Select => "Map(Select)",
        Func::MulAdd => "Map(MulAdd)",
        Func::NegMulAdd => "Map(NegMulAdd)",
        Func::Special(special) => special.name,
    }
}

impl Model {
    /// The hash that identifies this model and its data in traces and checkpoints.
    pub(crate) fn fingerprint(&self) -> u64 {
        *self
            .0
            .fingerprint
            .get_or_init(|| self.compute_fingerprint())
    }

    fn compute_fingerprint(&self) -> u64 {
        let mut hasher = StableHasher(0);
        hasher.write_str(self.0.source.unwrap_or_default());
        // Nodes are numbered in traversal order, because their keys are addresses.
        let mut node_ids: FxHashMap<NodeKey, u64> = FxHashMap::default();
        for (name, statement) in self.statements() {
            hasher.write_str(name);
            hasher.write_str(&statement.dist().map(|dist| dist.name()).unwrap_or_default());
            hasher.write_word(u64::from(matches!(
                statement.kind,
                StatementKind::Potential
            )));
            let roots = || statement.inputs().iter().chain([&statement.value]);
            for expr in Expr::post_order(roots(), |expr| !node_ids.contains_key(&expr.key())) {
                if let Ok(op) = expr.op() {
                    hasher.write_op(op);
                }
                hasher.write_words(expr.shape().dims().iter().map(|&dim| dim as u64));
                hasher.write_words(expr.args().iter().map(|arg| node_ids[&arg.key()]));
                node_ids.insert(expr.key(), node_ids.len() as u64);
            }
            for root in roots() {
                hasher.write_word(node_ids[&root.key()]);
            }
        }
        hasher.0
    }
}
