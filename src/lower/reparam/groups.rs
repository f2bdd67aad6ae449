//! Imports hierarchical latents into a model's graph, with their centering parameters as inputs.

use std::ops::Range;

use super::centering::{JointGroup, PartialCentering};
use super::elementwise::{self, ElementState, FIELD_COUNT};
use super::hierarchy::Hierarchy;
use super::state::{
    Bijection, ForwardOutputs, GroupKind, GroupRanges, ImportedGroup, PseudoObservation,
};
use super::{correlated, series};
use crate::Result;
use crate::exec::{Function, Inputs, Layout};
use crate::expr::{Expr, ExprLowering, Shape};
use crate::ir::{Graph, NodeId};

/// The latents of a model whose centering is adapted. Each is one group.
#[derive(Clone, Default)]
pub(in crate::lower) struct CenteringGroups {
    groups: Vec<Group>,
    inputs: Vec<NodeId>,
}

#[derive(Clone)]
struct Group {
    /// The indices of the latent's coordinates in the state.
    coordinates: Range<usize>,
    outputs: ForwardOutputs,
}

impl CenteringGroups {
    /// The variables that follow the coordinates in the state: `sqrt_precision` and `scaled_mean`
    /// for each group in turn.
    pub(in crate::lower) fn inputs(&self) -> &[NodeId] {
        &self.inputs
    }

    /// The [`inputs`](Self::inputs), with names for the text form.
    pub(in crate::lower) fn named_inputs(&self) -> impl Iterator<Item = (NodeId, String)> {
        let names = (0..).flat_map(|index| {
            [
                format!("sqrt_precision{index}"),
                format!("scaled_mean{index}"),
            ]
        });
        self.inputs.iter().copied().zip(names)
    }

    /// The indices in the state of each group's coordinates.
    pub(in crate::lower) fn coordinate_ranges(&self) -> impl Iterator<Item = &Range<usize>> {
        self.groups.iter().map(|group| &group.coordinates)
    }

    /// Adds a group whose `coordinates` are at `range` in the state. Returns its standard variates
    /// `z`, and the pointwise log Jacobian determinant.
    ///
    /// # Errors
    ///
    /// Fails, and adds no group or input, if `hierarchy` uses a latent that is not yet bound.
    pub(in crate::lower) fn import_hierarchy(
        &mut self,
        importer: &mut ExprLowering,
        hierarchy: &Hierarchy,
        coordinates: &Expr,
        range: Range<usize>,
    ) -> Result<(Expr, NodeId)> {
        for parameter in hierarchy.parameters() {
            importer.lower(&parameter)?;
        }
        let pseudo_observation = PseudoObservation::new(&match hierarchy {
            Hierarchy::Series { .. } => Shape::new(&[coordinates.size()]),
            _ => coordinates.shape().clone(),
        });
        self.inputs
            .push(importer.bind_new_variable(&pseudo_observation.sqrt_precision));
        self.inputs
            .push(importer.bind_new_variable(&pseudo_observation.scaled_mean));
        let group = import_group(importer, hierarchy, coordinates, &pseudo_observation)?;
        self.groups.push(Group {
            coordinates: range,
            outputs: group.outputs,
        });
        Ok((group.z, group.log_jacobian))
    }

    /// Compiles the change of variables of every group, or returns `None` if there is no group.
    /// `state_inputs` are the variables of a state that has `dimension` coordinates.
    pub(in crate::lower) fn compile(
        &self,
        graph: &mut Graph,
        state_inputs: &[NodeId],
        dimension: usize,
    ) -> Result<Option<PartialCentering>> {
        if self.groups.is_empty() {
            return Ok(None);
        }
        let mut compile_forward = |outputs: &[NodeId]| {
            let inputs = Inputs {
                active: state_inputs,
                fixed: &[],
            };
            Function::compile(graph, inputs, outputs, Layout::Single)
        };
        let mut ranges = Vec::new();
        let mut joint_groups = Vec::new();
        let mut elementwise_outputs = Vec::new();
        let mut element_count = 0;
        for (
            index,
            Group {
                coordinates,
                outputs,
            },
        ) in self.groups.iter().enumerate()
        {
            let len = coordinates.len();
            let elements = element_count..element_count + len;
            element_count += len;
            ranges.push(GroupRanges {
                coordinates: coordinates.clone(),
                parameters: dimension + 2 * elements.start..dimension + 2 * elements.end,
                elements,
            });
            let inverse = match outputs.kind {
                GroupKind::Correlated => correlated::compile_inverse(len)?,
                GroupKind::Series => series::compile_inverse(len)?,
                GroupKind::Elementwise => {
                    elementwise_outputs.push(&outputs.nodes);
                    continue;
                }
            };
            joint_groups.push(JointGroup {
                index,
                kind: outputs.kind,
                bijection: Bijection::new(&compile_forward(&outputs.nodes), &inverse),
            });
        }
        // One program serves all the elementwise groups. Its outputs are ordered by field.
        let outputs: Vec<NodeId> = (0..FIELD_COUNT)
            .flat_map(|field| elementwise_outputs.iter().map(move |nodes| nodes[field]))
            .collect();
        let inverse = elementwise::compile_inverse(element_count)?;
        let elementwise = Bijection::new(&compile_forward(&outputs), &inverse);
        Ok(Some(PartialCentering::new(
            dimension,
            ranges,
            elementwise,
            joint_groups,
        )))
    }
}

fn import_group(
    importer: &mut ExprLowering,
    hierarchy: &Hierarchy,
    coordinates: &Expr,
    pseudo_observation: &PseudoObservation,
) -> Result<ImportedGroup> {
    let noise = hierarchy.noise();
    match hierarchy {
        Hierarchy::LocationScale {
            location, scale, ..
        } => {
            if scale.size() > coordinates.size() {
                correlated::import_group(importer, coordinates, location, scale, pseudo_observation)
            } else {
                ElementState::new(coordinates, location, scale, &noise, pseudo_observation)
                    .import(importer)
            }
        }
        Hierarchy::Rows {
            rows,
            is_transposed,
            ..
        } => rows
            .build_element_state(coordinates, *is_transposed, &noise, pseudo_observation)
            .import(importer),
        Hierarchy::Series {
            series,
            observations,
        } => {
            let observation = &observations[observations.len() - 1];
            series::import_group(
                importer,
                coordinates,
                series,
                observation,
                pseudo_observation,
            )
        }
    }
}
