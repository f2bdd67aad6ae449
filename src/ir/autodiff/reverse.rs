//! The reverse sweep, and the adjoints of the operations that are not elementwise.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Adjoint, Singularities};
use crate::ir::{Args, Graph, IndexList, NodeId, Op};
use crate::math::sort::SortIndirect;
use crate::{Error, ErrorKind, Result};

/// The contributions to a node's adjoint from the users that the sweep has visited.
#[derive(Default)]
struct Contributions {
    /// Contributions that have the node's length.
    dense: SmallVec<Adjoint, 2>,
    /// The adjoints and indices of gathers from the node. Short ones are scattered together, since
    /// `n` gathers of one element each would otherwise cost O(n²).
    gathered: Vec<(Adjoint, IndexList)>,
}

impl Graph {
    /// Returns a node that equals `scalar`, and its gradient with respect to each of `variables`.
    /// The first differs from `scalar` if an ODE has been augmented with its sensitivities.
    pub(crate) fn value_and_gradient(
        &mut self,
        scalar: NodeId,
        variables: &[NodeId],
    ) -> Result<(NodeId, Vec<NodeId>)> {
        self.differentiate(scalar, variables, Singularities::Propagate)
    }

    /// Like [`value_and_gradient`](Self::value_and_gradient), with a choice of `singularities`.
    pub(crate) fn differentiate(
        &mut self,
        scalar: NodeId,
        variables: &[NodeId],
        singularities: Singularities,
    ) -> Result<(NodeId, Vec<NodeId>)> {
        let scalar = self.augment_odes(scalar, singularities)?;
        let one = self.scalar_constant(1.0);
        let zero = self.scalar_constant(0.0);
        let gradients = self
            .pull_back(&[(scalar, one)], variables, singularities)?
            .into_iter()
            .zip(variables)
            .map(|(gradient, &id)| self.broadcast(gradient.unwrap_or(zero), self.len(id)))
            .collect();
        Ok((scalar, gradients))
    }

    /// The vector-Jacobian product. `seeds` pairs each output with its adjoint. Returns the
    /// adjoint of each of `variables`, or `None` where it is structurally zero.
    pub(super) fn pull_back(
        &mut self,
        seeds: &[(NodeId, NodeId)],
        variables: &[NodeId],
        singularities: Singularities,
    ) -> Result<Vec<Option<NodeId>>> {
        let roots: Args = seeds.iter().map(|&(root, _)| root).collect();
        let order = self.reachable(&roots, |_| true);
        let active = self.find_dependents_among(&order, variables.iter().copied());

        let mut pending: FxHashMap<NodeId, Contributions> = FxHashMap::default();
        for &(root, id) in seeds {
            let is_masked = false;
            let seed = Adjoint { id, is_masked };
            pending.entry(root).or_default().dense.push(seed);
        }
        let mut variable_adjoints = FxHashMap::default();
        for &id in order.iter().rev().filter(|id| active.contains(id)) {
            let Some(contributions) = pending.remove(&id) else {
                continue;
            };
            let adjoint = self
                .sum_contributions(contributions, self.len(id))
                .masked_if(singularities == Singularities::Mask);
            let args = self[id].args.clone();
            match &self[id].op {
                Op::Variable => {
                    variable_adjoints.insert(id, adjoint.id);
                }
                Op::Gather(indices) => {
                    let source = pending.entry(args[0]).or_default();
                    source.gathered.push((adjoint, indices.clone()));
                }
                _ => {
                    let active_args: SmallVec<usize, 4> = (0..args.len())
                        .filter(|&arg_index| active.contains(&args[arg_index]))
                        .collect();
                    for (arg_index, mut contribution) in
                        self.differentiate_node(id, adjoint, &active_args, singularities)?
                    {
                        let arg = args[arg_index];
                        // The adjoint of an implicit broadcast is a sum.
                        if self.len(arg) == 1 {
                            contribution.id = self.sum(contribution.id);
                        }
                        pending.entry(arg).or_default().dense.push(contribution);
                    }
                }
            }
        }
        Ok(variables
            .iter()
            .map(|id| variable_adjoints.get(id).copied())
            .collect())
    }

    /// The adjoint of a node of `len` elements.
    fn sum_contributions(&mut self, contributions: Contributions, len: usize) -> Adjoint {
        let Contributions {
            mut dense,
            gathered,
        } = contributions;
        if !gathered.is_empty() {
            dense.extend(self.scatter_contributions(gathered, len));
        }
        let terms: Args = dense.iter().map(|adjoint| adjoint.id).collect();
        Adjoint {
            id: self.add_all(&terms),
            is_masked: dense.iter().all(|adjoint| adjoint.is_masked),
        }
    }

    /// Converts the adjoints of gathers to contributions of `len` elements.
    fn scatter_contributions(
        &mut self,
        gathered: Vec<(Adjoint, IndexList)>,
        len: usize,
    ) -> Vec<Adjoint> {
        let mut is_read = vec![false; len];
        for &index in gathered.iter().flat_map(|(_, indices)| indices.iter()) {
            is_read[index as usize] = true;
        }
        let is_masked =
            is_read.contains(&false) || gathered.iter().any(|(adjoint, _)| adjoint.is_masked);
        let (long, mut short): (Vec<_>, Vec<_>) = gathered
            .into_iter()
            .partition(|(_, indices)| indices.len() > len / 2);
        let mut scattered = Args::new();
        if !short.is_empty() {
            short.sort_indirect_by_key(|(_, indices)| indices[0]);
            let parts: Vec<NodeId> = short.iter().map(|(adjoint, _)| adjoint.id).collect();
            let concatenated = self.concat(&parts);
            let indices = short
                .iter()
                .flat_map(|(_, indices)| indices.iter().copied())
                .collect();
            scattered.push(self.scatter(concatenated, indices, len));
        }
        for (adjoint, indices) in long {
            scattered.push(self.scatter(adjoint.id, indices, len));
        }
        scattered
            .into_iter()
            .map(|id| Adjoint { id, is_masked })
            .collect()
    }

    /// The nonzero contributions of node `id` to the adjoints of its arguments whose indices are
    /// in `active_args`, each with that index.
    fn differentiate_node(
        &mut self,
        id: NodeId,
        adjoint: Adjoint,
        active_args: &[usize],
        singularities: Singularities,
    ) -> Result<SmallVec<(usize, Adjoint), 2>> {
        let op = self[id].op.clone();
        if let Op::Map(func) = op {
            return Ok(active_args
                .iter()
                .filter_map(|&arg_index| {
                    let contribution = self.differentiate_map(id, func, arg_index, adjoint)?;
                    Some((
                        arg_index,
                        match singularities {
                            Singularities::Propagate => contribution,
                            Singularities::Mask => {
                                self.mask_singular_contribution(id, func, contribution)
                            }
                        },
                    ))
                })
                .collect());
        }
        let gradients =
            self.differentiate_array_op(id, &op, adjoint.id, active_args, singularities)?;
        let is_masked = adjoint.is_masked || matches!(op, Op::DynamicGather | Op::Scan(_));
        Ok(active_args
            .iter()
            .filter_map(|&arg_index| {
                let id = gradients[arg_index]?;
                Some((arg_index, Adjoint { id, is_masked }))
            })
            .collect())
    }

    /// The gradient for each argument of node `id`, whose own adjoint is `gradient`.
    fn differentiate_array_op(
        &mut self,
        id: NodeId,
        op: &Op,
        gradient: NodeId,
        active_args: &[usize],
        singularities: Singularities,
    ) -> Result<Vec<Option<NodeId>>> {
        let args = self[id].args.clone();
        let split = |graph: &mut Self, concatenated: NodeId| {
            let slices = graph.split_like(concatenated, &args);
            slices.into_iter().map(Some).collect()
        };
        Ok(match op {
            Op::ReduceMax => vec![None],
            Op::Broadcast => vec![Some(gradient)],
            Op::Sum => vec![Some(self.broadcast(gradient, self.len(args[0])))],
            Op::Scatter(indices) => vec![Some(self.gather(gradient, indices.clone()))],
            Op::DynamicGather | Op::DynamicScatterAdd => {
                let transpose = match op {
                    Op::DynamicGather => Op::DynamicScatterAdd,
                    _ => Op::DynamicGather,
                };
                let len = self.len(args[0]);
                vec![
                    Some(self.apply(&transpose, &[gradient, args[1]], len)),
                    None,
                ]
            }
            Op::Concat => split(self, gradient),
            &Op::MatMul {
                rows,
                inner,
                columns,
            } => {
                let dims = [rows, inner, columns];
                let mut gradients = vec![None; 2];
                for &arg_index in active_args {
                    let other = match singularities {
                        Singularities::Propagate => args[1 - arg_index],
                        Singularities::Mask => self.zero_non_finite(args[1 - arg_index]),
                    };
                    gradients[arg_index] =
                        Some(self.differentiate_mat_mul(arg_index, other, gradient, dims));
                }
                gradients
            }
            Op::Scan(recurrence) => {
                self.differentiate_scan(id, recurrence, gradient, singularities)?
            }
            Op::Ode(system) if active_args.iter().all(|&index| index < args.len() - 2) => {
                self.differentiate_ode(id, system, gradient)
            }
            Op::Ode(_) => return Err(no_gradient_error("an `ode` whose times depend on latents")),
            Op::Call(operation) if operation.has_adjoint() => {
                let len = args.iter().map(|&arg| self.len(arg)).sum();
                let adjoint_args = [&args[..], &[id, gradient]].concat();
                let gradients = self.apply(&Op::CallAdjoint(operation.clone()), &adjoint_args, len);
                split(self, gradients)
            }
            _ => return Err(no_gradient_error("a black box")),
        })
    }

    /// The gradient for argument `arg_index` of a matrix product whose other argument is `other`.
    /// The data matrix of a matrix-vector product is never transposed.
    fn differentiate_mat_mul(
        &mut self,
        arg_index: usize,
        other: NodeId,
        gradient: NodeId,
        [rows, inner, columns]: [usize; 3],
    ) -> NodeId {
        if arg_index == 0 && rows == 1 {
            self.mat_mul(other, gradient, [inner, columns, 1])
        } else if arg_index == 0 {
            let other_transpose = self.transpose(other, inner, columns);
            self.mat_mul(gradient, other_transpose, [rows, columns, inner])
        } else {
            let gradient_transpose = self.transpose(gradient, rows, columns);
            let product = self.mat_mul(gradient_transpose, other, [columns, rows, inner]);
            self.transpose(product, columns, inner)
        }
    }
}

fn no_gradient_error(subject: &str) -> Error {
    Error::new(
        ErrorKind::Unsupported,
        format!("{subject} has no gradient; use a kernel that needs none, such as Metropolis"),
    )
}
