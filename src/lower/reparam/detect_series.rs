//! Detects the linear series that a model computes from standard latents by `scan` or `cumsum`.
//!
//! Any series whose parameters do not depend on the latent itself gives a valid change of
//! variables, so a false detection costs only sampling efficiency.

use std::iter::{once, zip};

use rustc_hash::FxHashMap;

use super::series::LinearSeries;
use crate::expr::axis_ops::{column, columns, tile};
use crate::expr::{Expr, NodeKey, Shape, concat};
use crate::ir::{Func, Op, Recurrence};
use crate::lower::analysis::{UseGraph, flatten, match_contiguous_indices};

pub(super) struct DetectedSeries {
    pub series: LinearSeries,
    /// The scan that computes the values of the series, except perhaps for the first.
    pub scan: Expr,
}

/// The first series of which each of `standard_latents` holds the innovations.
pub(super) fn detect_linear_recurrences(
    uses: &UseGraph,
    standard_latents: &FxHashMap<NodeKey, &Expr>,
) -> FxHashMap<NodeKey, DetectedSeries> {
    let mut detected = FxHashMap::default();
    for &scan in uses.nodes() {
        let Ok(Op::Scan(recurrence)) = scan.op() else {
            continue;
        };
        let step_count = scan.size();
        if recurrence.body.outputs.len() != 1 || step_count <= 1 {
            continue;
        }
        let ancestors = Expr::post_order(scan.args(), |expr| {
            !expr.is_constant() && expr.size() >= step_count
        });
        for z in ancestors {
            if standard_latents.contains_key(&z.key())
                && (step_count..=step_count + 1).contains(&z.size())
                && let Some(series) = match_series(scan, recurrence, z)
            {
                let scan = scan.clone();
                detected
                    .entry(z.key())
                    .or_insert(DetectedSeries { series, scan });
                break;
            }
        }
    }
    detected
}

/// Matches `scan` as a linear series whose innovations are `z`. The first innovation may be in the
/// scan's initial state.
fn match_series(scan: &Expr, recurrence: &Recurrence, z: &Expr) -> Option<LinearSeries> {
    let step_shape = Shape::new(&[scan.size()]);
    let state = Expr::variable(step_shape.clone());
    let next_state = vectorize_body(recurrence, &state, scan.args())?;
    let step = LinearForm::recognize(&next_state, &state, z)?;
    let initial = LinearForm::recognize(&scan.args()[0], &state, z)?;
    let per_step = step.map(|coefficient| tile(coefficient, &step_shape));
    match (initial.z_start, step.z_start?, z.size() - scan.size()) {
        (None, 0, 0) => {
            let first_location = column(&per_step.offset, 0)
                + column(&per_step.state_coefficient, 0) * initial.offset;
            let later_locations = columns(&per_step.offset, 1, z.size() - 1);
            Some(LinearSeries {
                ar_coefficient: step.state_coefficient,
                location: concat(first_location, later_locations),
                scale: step.z_coefficient,
            })
        }
        (Some(0), 1, 1) => Some(LinearSeries {
            ar_coefficient: concat(0, per_step.state_coefficient),
            location: concat(initial.offset, per_step.offset),
            scale: concat(initial.z_coefficient, per_step.z_coefficient),
        }),
        _ => None,
    }
}

/// The output of a scan's body for all steps at once, given the vector `state` of previous states.
fn vectorize_body(recurrence: &Recurrence, state: &Expr, scan_args: &[Expr]) -> Option<Expr> {
    let body = &recurrence.body;
    let inputs = once(state.clone()).chain(scan_args[1..].iter().map(flatten));
    let mut exprs: FxHashMap<_, Expr> = zip(body.inputs.iter().copied(), inputs).collect();
    for id in body.graph.reachable(&body.outputs, |_| true) {
        if let Some((func, args)) = body.graph.as_map(id) {
            let args: Option<Vec<&Expr>> = args.iter().map(|arg| exprs.get(arg)).collect();
            exprs.insert(id, Expr::map(func, &args?));
        } else if let Some(constant) = body.graph.as_scalar_constant(id) {
            exprs.insert(id, constant.into());
        }
    }
    exprs.remove(&body.outputs[0])
}

/// `state_coefficient * state + z_coefficient * z[z_start..] + offset`.
#[derive(Clone)]
struct LinearForm {
    state_coefficient: Expr,
    z_coefficient: Expr,
    offset: Expr,
    /// `None` if the form does not use `z`.
    z_start: Option<usize>,
}

impl LinearForm {
    fn from_offset(offset: &Expr) -> Self {
        Self {
            state_coefficient: 0.into(),
            z_coefficient: 0.into(),
            offset: flatten(offset),
            z_start: None,
        }
    }

    fn map(&self, function: impl Fn(&Expr) -> Expr) -> Self {
        Self {
            state_coefficient: function(&self.state_coefficient),
            z_coefficient: function(&self.z_coefficient),
            offset: function(&self.offset),
            z_start: self.z_start,
        }
    }

    /// Adds or subtracts `other`, according to `func`, unless it uses other elements of `z`.
    fn combine(&self, func: Func, other: &Self) -> Option<Self> {
        if self.z_start.zip(other.z_start).is_some_and(|(a, b)| a != b) {
            return None;
        }
        let combine = |a, b| Expr::map(func, &[a, b]);
        Some(Self {
            state_coefficient: combine(&self.state_coefficient, &other.state_coefficient),
            z_coefficient: combine(&self.z_coefficient, &other.z_coefficient),
            offset: combine(&self.offset, &other.offset),
            z_start: self.z_start.or(other.z_start),
        })
    }

    fn slice(&self, start: usize, len: usize) -> Self {
        let mut slice = self.map(|coefficient| match coefficient.size() {
            1 => coefficient.clone(),
            _ => columns(coefficient, start, len),
        });
        slice.z_start = self.z_start.map(|z_start| z_start + start);
        slice
    }

    /// Returns `None` unless `root` is linear in `state` and in consecutive elements of `z`.
    fn recognize(root: &Expr, state: &Expr, z: &Expr) -> Option<Self> {
        let zero = Self::from_offset(&0.into());
        let state_form = Self {
            state_coefficient: 1.into(),
            ..zero.clone()
        };
        let z_form = Self {
            z_coefficient: 1.into(),
            z_start: Some(0),
            ..zero
        };
        // Nodes that depend on neither `state` nor `z` are absent.
        let mut forms = FxHashMap::from_iter([(state.key(), state_form), (z.key(), z_form)]);
        for node in Expr::post_order([root], |expr| !expr.is_constant()) {
            let arg_forms: Vec<Option<&Self>> = node
                .args()
                .iter()
                .map(|arg| forms.get(&arg.key()))
                .collect();
            let op = node.op().ok()?;
            if arg_forms.iter().any(Option::is_some) {
                let form = Self::propagate(node, op, &arg_forms)?;
                forms.insert(node.key(), form);
            }
        }
        Some(
            forms
                .remove(&root.key())
                .unwrap_or_else(|| Self::from_offset(root)),
        )
    }

    /// The form of `node`, whose operation is `op`, from the forms of its arguments.
    fn propagate(node: &Expr, op: &Op, arg_forms: &[Option<&Self>]) -> Option<Self> {
        let args = node.args();
        let broadcasts_form =
            zip(args, arg_forms).any(|(arg, form)| form.is_some() && arg.size() < node.size());
        if broadcasts_form {
            return None;
        }
        Some(match (op, arg_forms) {
            (Op::Reshape, &[Some(x)]) => x.clone(),
            (Op::Gather(indices), [Some(x)]) => {
                x.slice(match_contiguous_indices(indices)?, node.size())
            }
            (Op::Map(Func::Neg), [Some(x)]) => x.map(|coefficient| -coefficient),
            (Op::Map(Func::Mul), [None, Some(x)]) => {
                x.map(|coefficient| flatten(&args[0]) * coefficient)
            }
            (&Op::Map(func @ (Func::Mul | Func::Div)), [Some(x), None]) => {
                x.map(|coefficient| Expr::map(func, &[coefficient, &flatten(&args[1])]))
            }
            (&Op::Map(func @ (Func::Add | Func::Sub)), [_, _]) => {
                let [a, b] = [0, 1].map(|index| match arg_forms[index] {
                    Some(form) => form.clone(),
                    None => Self::from_offset(&args[index]),
                });
                a.combine(func, &b)?
            }
            _ => return None,
        })
    }
}
