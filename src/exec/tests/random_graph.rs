//! A `proptest` strategy for scalar functions that use every kind of node.
//!
//! A function is described by a list of steps, each of which adds one value to a pool. Shrinking
//! removes steps and simplifies their operations and operands. Each step has its own seed, so the
//! data of the remaining steps do not change.

use proptest::collection::vec;
use proptest::prelude::{Just, Strategy, prop_oneof};
use proptest::sample::select as one_of;
use rand::RngExt;

use super::support::{arbitrary_enum, draw_constant, seeds};
use crate::expr::*;
use crate::ir::Op;
use crate::math::{Rng, stream};

/// The maximum number of entries of a random matrix.
const MAX_MATRIX_SIZE: usize = 50_000;
/// The maximum length of a vector that is used as a matrix, or whose outer product is taken.
const MAX_SHORT_LEN: usize = 29;

arbitrary_enum! {
    enum StepKind {
        Add,
        Sub,
        MulWithFactors,
        Div,
        LnOfProduct,
        LnOfSigmoid,
        SqrtAndExpM1,
        Pow,
        LnGamma,
        LogAddExp,
        Select,
        MinMaxAbs,
        StandardizedSquare,
        LogitAndWeighted,
        Cancellation,
        SumOfLn,
        SumOfLn1p,
        SumOfSoftplus,
        Dot,
        Element,
        RandomGather,
        RepeatingGather,
        ContiguousGather,
        Scatter,
        Concat,
        MatrixVector,
        VectorMatrix,
        OuterProduct,
        MatrixMatrix,
        Scan,
        TwoStateScan,
        Cumsum,
        DynamicGather,
        LogSumExp,
    }
}

#[derive(Clone, Copy, Debug)]
enum SecondOperand {
    Scalar(f64),
    /// A constant vector.
    Data,
    /// One of the values in the pool that have a compatible length, counted cyclically.
    Pool(usize),
}

#[derive(Clone, Debug)]
struct Step {
    kind: StepKind,
    /// The position of the first operand, counted cyclically from the end of the pool.
    first_operand: usize,
    second_operand: SecondOperand,
    /// The length to which a scalar first operand is broadcast.
    broadcast_len: usize,
    /// The length of the result, for the operations that change it.
    result_len: usize,
    /// Whether `tanh` bounds the result, which keeps later values moderate.
    is_bounded: bool,
    seed: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct RandomGraph {
    steps: Vec<Step>,
    /// The seed of the weights of the final sum, and of the points at which a test evaluates it.
    pub seed: u64,
}

impl RandomGraph {
    /// Graphs whose intermediate vectors have any of `lengths`.
    pub(crate) fn strategy(lengths: &'static [usize]) -> impl Strategy<Value = Self> {
        (vec(Step::strategy(lengths), 1..16), seeds())
            .prop_map(|(steps, seed)| Self { steps, seed })
    }

    /// The function of `inputs`: a random linear combination of the last three values of the pool.
    pub(crate) fn build(&self, inputs: &[Expr]) -> Expr {
        let mut pool = inputs.to_vec();
        for step in &self.steps {
            pool.push(step.build(&pool));
        }
        let rng = &mut stream(self.seed, 1);
        let mut total = Expr::scalar(0.0);
        for value in &pool[pool.len() - 3..] {
            let weights = draw_constant(rng, value.shape().dims());
            total = total + sum(value * weights) / value.size() as f64;
        }
        total
    }
}

impl Step {
    fn strategy(lengths: &'static [usize]) -> impl Strategy<Value = Self> {
        let second_operands = prop_oneof![
            1 => one_of(&[1.0, 0.0, -1.0, 2.0, 0.3]).prop_map(SecondOperand::Scalar),
            1 => Just(SecondOperand::Data),
            3 => (0..60usize).prop_map(SecondOperand::Pool),
        ];
        let operands = (0..4usize, second_operands);
        let lens = (one_of(lengths), one_of(lengths));
        let is_bounded = proptest::bool::weighted(0.7);
        (StepKind::strategy(), operands, lens, is_bounded, seeds()).prop_map(
            |(
                kind,
                (first_operand, second_operand),
                (broadcast_len, result_len),
                is_bounded,
                seed,
            )| Self {
                kind,
                first_operand,
                second_operand,
                broadcast_len,
                result_len,
                is_bounded,
                seed,
            },
        )
    }

    fn build(&self, pool: &[Expr]) -> Expr {
        let rng = &mut stream(self.seed, 0);
        let a = &pool[pool.len() - 1 - self.first_operand % pool.len()];
        let len = if a.shape().is_scalar() {
            self.broadcast_len
        } else {
            a.size()
        };
        let b = match self.second_operand {
            SecondOperand::Scalar(value) => Expr::scalar(value),
            SecondOperand::Data => draw_constant(rng, &[len]),
            SecondOperand::Pool(index) => {
                let candidates: Vec<&Expr> = pool
                    .iter()
                    .filter(|b| b.shape().is_scalar() || b.size() == len)
                    .collect();
                candidates[index % candidates.len()].clone()
            }
        };
        let result = self.apply_operation(a, &b, len, rng);
        if self.is_bounded {
            tanh(result * 0.5) * 2.0
        } else {
            result
        }
    }

    /// `len` is the length to which `a` and `b` can be broadcast. The irregular constants keep the
    /// points of evaluation away from discontinuities.
    fn apply_operation(&self, a: &Expr, b: &Expr, len: usize, rng: &mut Rng) -> Expr {
        let a_len = a.size();
        let result_len = self.result_len;
        let result_shape = Shape::new(&[result_len]);
        let a_vector = a.reshape(Shape::new(&[a_len]));
        let positive = softplus(a) + 0.1;
        let fits_matrix = a_len * result_len < MAX_MATRIX_SIZE;
        match self.kind {
            StepKind::Add => a + b,
            StepKind::Sub => b - a,
            StepKind::MulWithFactors => -a * (b * -0.5),
            StepKind::Div => b / positive,
            StepKind::LnOfProduct => ln(positive * exp(tanh(b))),
            StepKind::LnOfSigmoid => ln(sigmoid(a)) - ln_1p(-sigmoid(b)),
            StepKind::SqrtAndExpM1 => sqrt(positive) + exp_m1(sin(b)),
            StepKind::Pow => pow(positive, cos(b)) + pow(tanh(a), 3.0),
            StepKind::LnGamma => ln_gamma(positive * 4.0),
            StepKind::LogAddExp => log_add_exp(a, b),
            StepKind::Select => select(greater(a, 0.1234), ln(a + 1.0), b),
            StepKind::MinMaxAbs => max(a, b + 0.0123) - min(abs(a - 0.0321), 0.7),
            StepKind::StandardizedSquare => square((a - b) / (sum(square(b)) / len as f64 + 0.5)),
            StepKind::LogitAndWeighted => logit(sigmoid(a) * 0.9) + weighted(greater(b, 0.2345), a),
            StepKind::Cancellation => (a + b) - a + ln(1.0 - sigmoid(b)),
            StepKind::SumOfLn => sum(ln(positive)) / a_len as f64,
            StepKind::SumOfLn1p => sum(ln_1p(square(a))) / a_len as f64,
            StepKind::SumOfSoftplus => sum(softplus(a * b)) / len as f64,
            StepKind::Dot => sum(a * b) / len as f64,
            StepKind::RandomGather => a.gather(
                (0..result_len).map(|_| rng.random_range(0..a_len)),
                result_shape,
            ),
            StepKind::RepeatingGather => exp(tanh(a).gather(
                (0..result_len).map(|index| index / 11 % a_len),
                result_shape,
            )),
            StepKind::ContiguousGather => a.gather(
                (0..result_len).map(|index| (index + 1) % a_len),
                result_shape,
            ),
            StepKind::Scatter => {
                let indices = (0..a_len).map(|_| rng.random_range(0..result_len));
                tanh(a.scatter(indices, result_shape) / (1 + a_len / result_len) as f64)
            }
            StepKind::Concat => Expr::concatenate(&[b, a], Shape::new(&[a_len + b.size()])),
            StepKind::MatrixVector if fits_matrix => {
                let matrix = draw_constant(rng, &[result_len, a_len]);
                mat_mul(&matrix, a, [result_len, a_len, 1]) / a_len as f64
            }
            StepKind::VectorMatrix if fits_matrix => {
                let matrix = draw_constant(rng, &[a_len, result_len]);
                mat_mul(a, &matrix, [1, a_len, result_len]) / a_len as f64
            }
            StepKind::OuterProduct if a_len <= MAX_SHORT_LEN => {
                let outer_product = mat_mul(a, a, [a_len, 1, a_len]);
                mat_mul(&outer_product, &sin(a), [a_len, a_len, 1]) / a_len as f64
            }
            StepKind::MatrixMatrix if a_len <= MAX_SHORT_LEN && a_len.is_multiple_of(2) => {
                let matrix = draw_constant(rng, &[result_len, a_len / 2]);
                mat_mul(&matrix, a, [result_len, a_len / 2, 2])
            }
            StepKind::Scan => scan(sum(b) / len as f64, a_vector, |previous, x| {
                tanh(sum(b)) * 0.8 * previous + sin(x)
            }),
            StepKind::TwoStateScan => {
                let (_, lagged) = scan((0.3, sum(b) / len as f64), a_vector, |(p, q), x| {
                    (tanh(&p * 0.3 * cos(&x) + q * 0.4) + x, p)
                });
                lagged
            }
            StepKind::Cumsum => cumsum(a_vector) / a_len as f64,
            StepKind::DynamicGather => a.dynamic_gather(&(greater(b, 0.3456) * (a_len - 1) as f64)),
            StepKind::LogSumExp => ln(sum(exp(a - a.reduce_max()))) + a.reduce_max(),
            // This also replaces a matrix product whose operand has an unsuitable length.
            _ => a.gather([rng.random_range(0..a_len)], Shape::default()),
        }
    }
}

/// The flattened product of `a` and `b`, whatever their shapes.
pub(super) fn mat_mul(a: &Expr, b: &Expr, [rows, inner, columns]: [usize; 3]) -> Expr {
    let op = Op::MatMul {
        rows,
        inner,
        columns,
    };
    Expr::node(op, &[a, b], Shape::new(&[rows * columns]))
}
