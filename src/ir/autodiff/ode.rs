//! The gradient of an ODE solution, by forward sensitivity analysis.
//!
//! For `y' = f(y, p, t)`, the sensitivity `s = dy/dp` satisfies `s' = (df/dy) s + df/dp`. These
//! equations are appended to the system and integrated with it.

use std::iter::zip;
use std::sync::Arc;

use super::{Singularities, build_jacobian};
use crate::Result;
use crate::ir::{Func, Graph, NodeId, Op, System};

impl Graph {
    /// Rewrites `root` so that each ODE also integrates its sensitivities.
    pub(super) fn augment_odes(
        &mut self,
        root: NodeId,
        singularities: Singularities,
    ) -> Result<NodeId> {
        let mut last_error = None;
        let roots = self.rewrite(&[root], |graph, id, args| {
            let Op::Ode(system) = graph[id].op.clone() else {
                return None;
            };
            match graph.augment_ode(&system, args, graph.len(id), singularities) {
                Ok(solution) => Some(solution),
                Err(error) => {
                    last_error = Some(error);
                    None
                }
            }
        });
        last_error.map_or(Ok(roots[0]), Err)
    }

    /// The solution of `system`, as the first `len` elements of that of the augmented system.
    fn augment_ode(
        &mut self,
        system: &System,
        args: &[NodeId],
        len: usize,
        singularities: Singularities,
    ) -> Result<NodeId> {
        let mut body = system.body.clone();
        let component_count = body.outputs.len();
        let inputs = &system.body.inputs;
        let sensitivity_args: Vec<usize> = (0..args.len() - 2)
            .filter(|&arg_index| !self.is_constant(args[arg_index]))
            .collect();
        let jacobian = build_jacobian(&mut body, inputs, singularities)?;
        let mut augmented_args = args[..component_count].to_vec();
        body.inputs.truncate(component_count);
        for &arg_index in &sensitivity_args {
            let is_parameter = arg_index >= component_count;
            let sensitivities: Vec<NodeId> =
                (0..component_count).map(|_| body.add_input()).collect();
            for (component, row) in jacobian.iter().enumerate() {
                let forcing = match row[arg_index] {
                    Some(partial) if is_parameter => partial,
                    _ => body.graph.scalar_constant(0.0),
                };
                let rhs = build_sensitivity_rhs(&mut body.graph, row, &sensitivities, forcing);
                body.outputs.push(rhs);
                augmented_args.push(self.scalar_constant(f64::from(component == arg_index)));
            }
        }
        body.inputs.extend(&inputs[component_count..]);
        augmented_args.extend(&args[component_count..]);
        let augmented_len = len * (1 + sensitivity_args.len());
        let op = Op::Ode(Arc::new(System {
            body,
            options: system.options,
            sensitivity_args,
        }));
        let solution = self.fold_or_intern(op, &augmented_args, augmented_len);
        Ok(self.slice(solution, 0..len))
    }

    /// The gradient for each argument of the augmented ODE `id`, whose own adjoint is `gradient`.
    pub(super) fn differentiate_ode(
        &mut self,
        id: NodeId,
        system: &System,
        gradient: NodeId,
    ) -> Vec<Option<NodeId>> {
        let sensitivity_count = system.sensitivity_args.len();
        let solution_len = self.len(id) / (1 + sensitivity_count);
        let component_count = system.body.outputs.len() / (1 + sensitivity_count);
        let gradient = self.slice(gradient, 0..solution_len);
        let sensitivities = self.slice(id, solution_len..self.len(id));
        let dims = [sensitivity_count, solution_len, 1];
        let products = self.mat_mul(sensitivities, gradient, dims);
        let mut gradients = vec![None; self[id].args.len()];
        for (product_index, &arg_index) in system.sensitivity_args.iter().enumerate() {
            // The initial sensitivities precede the parameters in the augmented arguments.
            let augmented_index = if arg_index < component_count {
                arg_index
            } else {
                arg_index + component_count * sensitivity_count
            };
            gradients[augmented_index] = Some(self.element(products, product_index));
        }
        gradients
    }
}

/// `forcing + dot(jacobian_row, sensitivities)`.
fn build_sensitivity_rhs(
    graph: &mut Graph,
    jacobian_row: &[Option<NodeId>],
    sensitivities: &[NodeId],
    forcing: NodeId,
) -> NodeId {
    let mut rhs = forcing;
    for (&partial, &sensitivity) in zip(jacobian_row, sensitivities) {
        let Some(partial) = partial else { continue };
        // An infinite partial derivative, such as that of `sqrt(y)` at 0, must contribute nothing
        // while the sensitivity of `y` is zero.
        let multiply = if graph.interval(partial).is_finite() {
            Func::Mul
        } else {
            Func::MulNoNan
        };
        let product = graph.map(multiply, &[sensitivity, partial]);
        rhs = graph.add(product, rhs);
    }
    rhs
}
