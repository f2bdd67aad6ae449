//! The result of lowering: one graph from a flat state to a model's values and log density terms.

use std::fmt;
use std::iter::zip;

use rustc_hash::FxHashSet;

use super::density::{CompiledDensity, MonitoredBlock};
use super::discrete::{self, DiscreteBlock, Factors};
use super::init::{InitialPoints, Initializer};
use super::model_graph::ModelGraph;
use super::passes::BlockGraph;
use super::pipeline;
use super::reparam::{CenteringGroups, Parameterization, PartialCentering};
use super::site::{Site, StateInput};
use crate::Result;
use crate::exec::{Function, Inputs, Layout};
use crate::expr::{Expr, ExprLowering};
use crate::ir::{Listing, NodeId, Op};
use crate::math::Rng;
use crate::model::{Model, Point, Term};

/// A model in the IR. Its state is the coordinates of each site, then the centering parameters.
///
/// Methods that take `&mut self` only append nodes to the graph. `Debug` prints the text form.
#[derive(Clone)]
pub(crate) struct LoweredModel {
    pub model: Model,
    /// The graph, in which each latent of `model` is bound to its value.
    pub importer: ExprLowering,
    /// One site for each latent of `model`.
    pub sites: Vec<Site>,
    /// The pointwise log density of each term of `model`.
    pub terms: Vec<NodeId>,
    /// The log Jacobian determinants of the transforms.
    pub jacobians: Vec<NodeId>,
    /// For each latent in constrained space, zero inside its support and minus infinity outside.
    pub(super) support_guards: Vec<NodeId>,
    pub(super) monitored_blocks: Vec<MonitoredBlock>,
    centering_groups: CenteringGroups,
}

impl LoweredModel {
    /// Lowers `model`. `parameterization` takes the index of a latent.
    pub(crate) fn new(
        model: &Model,
        parameterization: impl Fn(usize) -> Parameterization,
    ) -> Result<Self> {
        Self::without_terms(model, parameterization, |_| false)
    }

    /// Like [`new`](Self::new), but replaces the terms for which `is_omitted` holds by zero.
    pub(crate) fn without_terms(
        model: &Model,
        parameterization: impl Fn(usize) -> Parameterization,
        is_omitted: fn(&Term) -> bool,
    ) -> Result<Self> {
        let graph = pipeline::lower_model(model, parameterization, is_omitted, &Point::new())?;
        Ok(Self::from_graph(model, graph))
    }

    /// Lowers `model` to unconstrained space, where the origin maps each angle to its value in
    /// `centers`.
    pub(crate) fn with_angle_centers(model: &Model, centers: &Point) -> Result<Self> {
        let graph = pipeline::lower_model(
            model,
            |_| Parameterization::Unconstrained,
            |_| false,
            centers,
        )?;
        Ok(Self::from_graph(model, graph))
    }

    fn from_graph(model: &Model, graph: ModelGraph) -> Self {
        Self {
            model: model.clone(),
            importer: graph.importer,
            sites: graph.sites,
            terms: graph.terms,
            jacobians: graph.jacobians,
            support_guards: graph.support_guards,
            monitored_blocks: Vec::new(),
            centering_groups: graph.centering_groups,
        }
    }

    /// The number of coordinates.
    pub(crate) fn dimension(&self) -> usize {
        self.sites.last().map_or(0, |site| site.range.end)
    }

    /// Whether the log density solves a differential equation.
    pub(crate) fn has_ode(&self) -> bool {
        let graph = &self.importer.graph;
        graph
            .reachable(&self.terms, |_| true)
            .into_iter()
            .any(|id| matches!(graph[id].op, Op::Ode(_)))
    }

    /// The number of coordinates and centering parameters.
    pub(crate) fn state_size(&self) -> usize {
        self.state_inputs()
            .last()
            .map_or(0, |input| input.range.end)
    }

    /// The non-empty variables that make up the state, in order.
    pub(super) fn state_inputs(&self) -> Vec<StateInput> {
        let mut inputs = Vec::new();
        let mut start = 0;
        let site_inputs = self.sites.iter().map(|site| &site.input);
        for &id in site_inputs.chain(self.centering_groups.inputs()) {
            let range = start..start + self.importer.graph.len(id);
            start = range.end;
            if !range.is_empty() {
                inputs.push(StateInput { id, range });
            }
        }
        inputs
    }

    /// The nodes whose elements sum to the log density: `terms`, the support guards and, if
    /// `with_jacobians` is set, `jacobians`.
    pub(crate) fn log_density_terms(&self, with_jacobians: bool) -> Vec<NodeId> {
        let mut terms = [&self.terms[..], &self.support_guards].concat();
        if with_jacobians {
            terms.extend(&self.jacobians);
        }
        terms
    }

    /// The sum of `terms` as a function of the coordinates of the latents whose indices are in
    /// `latents`. If those are not all the latents, terms that depend on none of them are dropped.
    pub(crate) fn compile_density(&self, latents: &[usize], terms: &[NodeId]) -> CompiledDensity {
        CompiledDensity::new(self.build_block_graph(latents, terms))
    }

    /// The input of the block passes.
    pub(super) fn build_block_graph(&self, latents: &[usize], terms: &[NodeId]) -> BlockGraph {
        let active: FxHashSet<NodeId> = latents
            .iter()
            .map(|&index| self.sites[index].input)
            .collect();
        let mut block = BlockGraph {
            graph: self.importer.graph.clone(),
            terms: terms.to_vec(),
            model_terms: self.log_density_terms(true),
            has_fixed_latents: latents.len() < self.sites.len(),
            has_black_boxes: !self.importer.black_boxes.0.is_empty(),
            ..BlockGraph::default()
        };
        for StateInput { id, range } in self.state_inputs() {
            if active.contains(&id) {
                block.active_inputs.push(id);
            } else {
                block.fixed_inputs.push(id);
                block.fixed_ranges.push(range);
            }
        }
        block
    }

    /// Compiles `exprs` as a function of the coordinates. The centering parameters are its fixed
    /// inputs.
    pub(crate) fn compile_values(&mut self, exprs: &[&Expr]) -> Result<Function> {
        self.compile_values_with(exprs, &[])
    }

    /// Like [`compile_values`](Self::compile_values), but the values of `variables`, which are not
    /// latents of the model, follow the coordinates.
    pub(crate) fn compile_values_with(
        &mut self,
        exprs: &[&Expr],
        variables: &[&Expr],
    ) -> Result<Function> {
        let extra_inputs: Vec<NodeId> = variables
            .iter()
            .map(|variable| self.importer.bind_new_variable(variable))
            .collect();
        let outputs = exprs
            .iter()
            .map(|expr| self.importer.lower(expr))
            .collect::<Result<Vec<NodeId>>>()?;
        let coordinates: Vec<NodeId> = self
            .sites
            .iter()
            .filter(|site| !site.range.is_empty())
            .map(|site| site.input)
            .chain(extra_inputs)
            .collect();
        let inputs = Inputs {
            active: &coordinates,
            fixed: self.centering_groups.inputs(),
        };
        let graph = &mut self.importer.graph;
        Ok(Function::compile(graph, inputs, &outputs, Layout::Single))
    }

    /// Compiles the functions that adapt the centering, or returns `None` if no latent has one.
    pub(crate) fn compile_centering(&mut self) -> Result<Option<PartialCentering>> {
        let state_inputs: Vec<NodeId> = self.state_inputs().iter().map(|input| input.id).collect();
        let dimension = self.dimension();
        self.centering_groups
            .compile(&mut self.importer.graph, &state_inputs, dimension)
    }

    /// Partitions the discrete latents into blocks, each with the factors of `terms` that depend
    /// on it.
    pub(crate) fn compile_discrete_blocks(
        &mut self,
        terms: &[NodeId],
    ) -> Result<Vec<(DiscreteBlock, Factors)>> {
        let state_inputs = self.state_inputs();
        discrete::compile_blocks(
            &self.model,
            &mut self.importer,
            &self.sites,
            &state_inputs,
            terms,
        )
    }

    /// Finds a state for each chain at which `is_valid` holds. `initial_values` fixes the values of
    /// some latents. `is_valid` may first repair the state.
    pub(crate) fn find_initial_points(
        &self,
        chain_count: usize,
        initial_values: &Point,
        rng: &mut Rng,
        is_valid: &mut dyn FnMut(&mut [f64]) -> bool,
    ) -> Result<InitialPoints> {
        self.build_initializer()
            .find_initial_points(chain_count, initial_values, rng, is_valid)
    }

    /// The state at which each latent has its value in `point`. A value outside the support is an
    /// error, unless the latent is in constrained space.
    pub(crate) fn point_to_state(&self, point: &Point) -> Result<Vec<f64>> {
        self.build_initializer().point_to_state(point)
    }

    fn build_initializer(&self) -> Initializer<'_> {
        Initializer {
            model: &self.model,
            importer: &self.importer,
            sites: &self.sites,
            centering_groups: &self.centering_groups,
            state_size: self.state_size(),
        }
    }
}

/// Lists the log density terms. The input that holds a latent's coordinates has the latent's name.
impl fmt::Debug for LoweredModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let coordinates = zip(&self.sites, self.model.latents())
            .map(|(site, latent)| (site.input, latent.name.clone()));
        let terms = self.log_density_terms(true);
        let listing = Listing::new(&self.importer.graph, &terms)
            .with_inputs(coordinates)
            .with_inputs(self.centering_groups.named_inputs());
        write!(f, "{listing}")
    }
}
