//! The text form of a program: one line for each input, constant, instruction and output.
//!
//! `%3` is the scalar at slot 3, and `%3[20]` is the vector of 20 elements that starts there.
//! `@25` is offset 25, counted in `f64` values. The body of a scan or an ODE is indented.

use std::fmt::{self, Display, Formatter};

use super::program::{
    ElementwiseOp, Instruction, LanePattern, Layout, Operand, Product, Program, Reduction,
    StateSlots,
};
use crate::ir::{Func, Op};
use crate::math::simd::LANES;

/// A longer constant is shown without its values.
const MAX_LISTED_VALUES: usize = 4;

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.len {
            1 => write!(f, "%{}", self.slot),
            len => write!(f, "%{}[{len}]", self.slot),
        }
    }
}

impl Display for Program {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "layout {:?}, {} slots", self.layout, self.pack_count)?;
        for input in &self.active_inputs {
            writeln!(f, "{input} = input")?;
        }
        for input in &self.fixed_inputs {
            writeln!(f, "{input} = fixed input")?;
        }
        for constant in &self.constants {
            let out = operand(constant.slot, constant.values.len());
            match &*constant.values {
                [value] => writeln!(f, "{out} = constant {value:?}")?,
                values if values.len() > MAX_LISTED_VALUES => writeln!(f, "{out} = constant [..]")?,
                values => writeln!(f, "{out} = constant {values:?}")?,
            }
        }
        for instruction in &self.instructions {
            write_instruction(f, instruction, self.layout)?;
        }
        write!(f, "return")?;
        write_operands(f, &self.outputs)
    }
}

fn operand(slot: usize, len: usize) -> Operand {
    Operand { slot, len }
}

/// Writes a comma-separated list, and ends the line.
fn write_operands(f: &mut Formatter, operands: &[Operand]) -> fmt::Result {
    for (index, operand) in operands.iter().enumerate() {
        let separator = if index == 0 { "" } else { "," };
        write!(f, "{separator} {operand}")?;
    }
    writeln!(f)
}

fn write_instruction(f: &mut Formatter, instruction: &Instruction, layout: Layout) -> fmt::Result {
    match instruction {
        Instruction::Scalars(_, ops) => {
            for op in ops {
                write_elementwise(f, op, 1)?;
            }
            Ok(())
        }
        Instruction::Map { op, value_count } => {
            write_elementwise(f, op, value_count / layout.width())
        }
        Instruction::Reduce(reduce) => {
            let assignment = if reduce.accumulate { "+=" } else { "=" };
            write!(f, "%{} {assignment} {:?}", reduce.out, reduce.kind)?;
            let len = reduce.value_count / layout.width();
            let arity = if reduce.kind == Reduction::Dot { 2 } else { 1 };
            write_operands(f, &reduce.args.map(|slot| operand(slot, len))[..arity])
        }
        Instruction::Copy { from, to, len } => writeln!(f, "@{to}[{len}] = Copy @{from}[{len}]"),
        Instruction::Zero(slots) => writeln!(f, "%{}..%{} = Zero", slots.start, slots.end),
        Instruction::Splat(slot) => writeln!(f, "%{slot} = Splat %{slot}"),
        Instruction::Fetch { range, out, .. } => {
            writeln!(f, "{} = Fetch data[{range:?}]", operand(*out, range.len()))
        }
        Instruction::Gather { patterns, out } => {
            write!(f, "%{out}..%{} = Gather", out + patterns.len())?;
            write_patterns(f, patterns)
        }
        Instruction::Scatter { patterns, from } => {
            write!(f, "Scatter %{from}..%{} to", from + patterns.len())?;
            write_patterns(f, patterns)
        }
        Instruction::GatherPacks {
            range, from, out, ..
        } => {
            let out = operand(*out, range.len());
            writeln!(f, "{out} = Gather %{from} by indices[{range:?}]")
        }
        Instruction::ScatterPacks {
            range, from, out, ..
        } => {
            let from = operand(*from, range.len());
            writeln!(f, "%{out} += Scatter {from} by indices[{range:?}]")
        }
        Instruction::MatrixVector(Product {
            rows,
            column_count,
            vector,
            out,
            ..
        }) => {
            let out = operand(*out, rows.len());
            let vector = operand(*vector, *column_count);
            writeln!(f, "{out} = MatrixVector rows[{rows:?}], {vector}")
        }
        Instruction::VectorMatrix(Product {
            rows,
            column_count,
            vector,
            out,
            ..
        }) => {
            let out = operand(*out, *column_count);
            let vector = operand(*vector, rows.len());
            writeln!(f, "{out} += VectorMatrix {vector}, rows[{rows:?}]")
        }
        Instruction::Scan(scan) => {
            let out = operand(scan.out, scan.states.len() * scan.step_count);
            writeln!(f, "{out} = Scan{}", describe_direction(scan.is_reversed))?;
            for sequence in &scan.sequences {
                let source = operand(sequence.source, scan.step_count);
                writeln!(f, "    %{} = element of {source}", sequence.current)?;
            }
            write_body(f, &scan.body, &scan.states, "next")
        }
        Instruction::LinearScan(scan) => {
            let out = operand(scan.out, scan.step_count);
            let direction = describe_direction(scan.is_reversed);
            write!(f, "{out} = LinearScan{direction}")?;
            write_operands(
                f,
                &[operand(scan.state.initial, 1), scan.factor, scan.addend],
            )
        }
        Instruction::Ode(ode) => {
            let out = operand(ode.out, ode.components.len() * ode.solver.output_count);
            let times = operand(ode.output_times, ode.solver.output_count);
            writeln!(f, "{out} = Ode {times}")?;
            writeln!(
                f,
                "    %{} = time from %{}",
                ode.current_time, ode.initial_time
            )?;
            write_body(f, &ode.body, &ode.components, "derivative")
        }
        Instruction::Fallback(fallback) => {
            write!(f, "{} = Fallback ", fallback.out)?;
            match &fallback.op {
                // The `Debug` form of a custom operation can include all of its data.
                Op::Call(_) => write!(f, "Call")?,
                Op::CallAdjoint(_) => write!(f, "CallAdjoint")?,
                op => write!(f, "{op:?}")?,
            }
            write_operands(f, &fallback.args)
        }
    }
}

fn describe_direction(is_reversed: bool) -> &'static str {
    if is_reversed { " reversed" } else { "" }
}

/// Writes `op`, whose result has `len` elements.
fn write_elementwise(f: &mut Formatter, op: &ElementwiseOp, len: usize) -> fmt::Result {
    write!(f, "{} = ", operand(op.out as usize, len))?;
    match op.func {
        Func::Special(special) => write!(f, "{:?}", special.name)?,
        func => write!(f, "{func:?}")?,
    }
    let mut args = Vec::new();
    for index in 0..usize::from(op.arity) {
        let arg_len = if op.stride(index) == 1 { len } else { 1 };
        args.push(operand(op.args[index] as usize, arg_len));
    }
    write_operands(f, &args)
}

fn write_patterns(f: &mut Formatter, patterns: &[LanePattern]) -> fmt::Result {
    for pattern in patterns {
        match pattern {
            LanePattern::Splat(offset) => write!(f, " @{offset}")?,
            LanePattern::Contiguous(offset) => write!(f, " @{offset}[{LANES}]")?,
            LanePattern::Indexed(offsets) => write!(f, " @{offsets:?}")?,
        }
    }
    writeln!(f)
}

fn write_body(
    f: &mut Formatter,
    body: &[ElementwiseOp],
    states: &[StateSlots],
    result_label: &str,
) -> fmt::Result {
    for state in states {
        writeln!(f, "    %{} = state from %{}", state.current, state.initial)?;
    }
    for op in body {
        write!(f, "    ")?;
        write_elementwise(f, op, 1)?;
    }
    for state in states {
        writeln!(
            f,
            "    {result_label} %{} = %{}",
            state.current, state.result
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::exec::Function;
    use crate::expr::{Expr, Shape, exp, sum};

    #[test]
    fn listing_shows_fused_instructions() {
        let x = Expr::variable(Shape::new(&[20]));
        let scale = Expr::variable(Shape::default());
        let output = exp(sum(exp(&x * &scale + 1.5) * &x));
        let function = Function::new(&[x, scale], &[output]).unwrap();
        let expected = "\
layout Single, 15 slots
%1[20] = input
%4 = input
%8 = constant 1.5
%5[20] = MulAdd %4, %1[20], %8
%9[20] = Exp %5[20]
%12 = Dot %1[20], %9[20]
%13 = Exp %12
return %13
";
        assert_eq!(function.to_string(), expected);
    }
}
