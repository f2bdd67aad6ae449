//! Builds the graph of a model: an input for each latent, its transform, and the log density terms.

use std::iter::zip;

use super::angle::is_angle;
use super::reparam::{CenteringGroups, Hierarchy, SitePlan, SiteTransform};
use super::site::Site;
use crate::Result;
use crate::expr::{Expr, ExprLowering, Shape, select};
use crate::ir::NodeId;
use crate::model::{Latent, Model, Point, Term, TermKind};

/// The mutable state of lowering. `LoweredModel` takes over the fields, and documents them.
pub(super) struct ModelGraph {
    pub importer: ExprLowering,
    pub sites: Vec<Site>,
    pub terms: Vec<NodeId>,
    pub jacobians: Vec<NodeId>,
    pub support_guards: Vec<NodeId>,
    pub centering_groups: CenteringGroups,
}

/// A latent that has a site, but whose value is not yet in the graph.
pub(super) struct UnboundLatent<'a> {
    index: usize,
    latent: &'a Latent,
    coordinates: Expr,
    hierarchy: Option<Hierarchy>,
}

impl ModelGraph {
    pub(super) fn new() -> Self {
        Self {
            importer: ExprLowering::new(),
            sites: Vec::new(),
            terms: Vec::new(),
            jacobians: Vec::new(),
            support_guards: Vec::new(),
            centering_groups: CenteringGroups::default(),
        }
    }

    /// Allocates a site and an input for each latent of `model`.
    pub(super) fn declare_sites<'a>(
        &mut self,
        model: &'a Model,
        plans: Vec<SitePlan>,
        angle_centers: &Point,
    ) -> Vec<UnboundLatent<'a>> {
        let mut latents = Vec::new();
        let mut start = 0;
        for (index, (latent, plan)) in zip(model.latents(), plans).enumerate() {
            let coordinates = Expr::variable(infer_coordinate_shape(latent, &plan));
            let size = coordinates.size();
            self.sites.push(Site {
                range: start..start + size,
                input: self.importer.bind_new_variable(&coordinates),
                transform: plan.transform,
                rotation: angle_centers
                    .get(&latent.name)
                    .filter(|_| is_angle(latent))
                    .cloned(),
            });
            latents.push(UnboundLatent {
                index,
                latent,
                coordinates,
                hierarchy: if size > 0 { plan.hierarchy } else { None },
            });
            start += size;
        }
        latents
    }

    /// Binds each latent to its value as a function of the state. Returns, for each latent, the log
    /// density that replaces its prior if it has been rewritten in non-centred form.
    pub(super) fn bind_latents(
        &mut self,
        mut pending: Vec<UnboundLatent>,
    ) -> Result<Vec<Option<Expr>>> {
        let mut transformed_priors = vec![None; pending.len()];
        // The hierarchy of a latent may use latents that are declared after it. Binding then fails
        // on an unbound variable, and is retried in the next iteration.
        while !pending.is_empty() {
            let pending_count = pending.len();
            let mut last_error = None;
            for latent in std::mem::take(&mut pending) {
                match self.bind_latent(&latent) {
                    Ok(prior) => transformed_priors[latent.index] = prior,
                    Err(error) => {
                        last_error = Some(error);
                        pending.push(latent);
                    }
                }
            }
            if let Some(error) = last_error
                && pending.len() == pending_count
                && !self.break_dependency_cycle(&mut pending)
            {
                return Err(error);
            }
        }
        Ok(transformed_priors)
    }

    /// Simplifies one hierarchy of `pending`, or else removes one that is optional. Returns false
    /// if neither is possible.
    fn break_dependency_cycle(&self, pending: &mut [UnboundLatent]) -> bool {
        for latent in &mut *pending {
            if latent.hierarchy.as_mut().is_some_and(Hierarchy::simplify) {
                return true;
            }
        }
        for latent in pending {
            let is_optional = matches!(self.sites[latent.index].transform, SiteTransform::Support);
            if is_optional && latent.hierarchy.take().is_some() {
                return true;
            }
        }
        false
    }

    /// Binds one latent, and returns the log density that replaces its prior, if there is one.
    fn bind_latent(&mut self, unbound: &UnboundLatent) -> Result<Option<Expr>> {
        let UnboundLatent {
            index,
            latent,
            coordinates,
            hierarchy,
        } = unbound;
        let site = self.sites[*index].clone();
        match (hierarchy, &site.transform) {
            (Some(hierarchy), transform) => {
                let (z, log_jacobian) = self.centering_groups.import_hierarchy(
                    &mut self.importer,
                    hierarchy,
                    coordinates,
                    site.range.clone(),
                )?;
                self.jacobians.push(log_jacobian);
                if let SiteTransform::NonCentered(form) = transform {
                    self.bind_value(latent, &form.to_value(&z))?;
                    return Ok(Some(form.build_prior(&z)));
                }
                self.bind_value(latent, &z)?;
            }
            (None, SiteTransform::Support) => {
                let shape = latent.variable.shape();
                let (value, log_jacobian) = latent.support.constrain(coordinates, shape);
                self.bind_value(latent, &site.apply_rotation(value))?;
                self.jacobians.push(self.importer.lower(&log_jacobian)?);
            }
            (None, _) => {
                let guard = select(latent.support.contains(coordinates), 0.0, f64::NEG_INFINITY);
                self.support_guards.push(self.importer.lower(&guard)?);
                self.bind_value(latent, coordinates)?;
            }
        }
        Ok(None)
    }

    fn bind_value(&mut self, latent: &Latent, value: &Expr) -> Result<()> {
        let id = self.importer.lower(value)?;
        self.importer.bind(&latent.variable, id);
        Ok(())
    }

    /// Imports the pointwise log density of each term of `model`.
    pub(super) fn import_terms(
        &mut self,
        model: &Model,
        transformed_priors: &[Option<Expr>],
        is_omitted: fn(&Term) -> bool,
    ) -> Result<()> {
        let zero = Expr::scalar(0.0);
        for term in model.terms() {
            let log_density = if is_omitted(term) {
                &zero
            } else if let TermKind::Prior { latent } = term.kind
                && let Some(prior) = &transformed_priors[latent]
            {
                prior
            } else {
                &term.log_density
            };
            let id = self
                .importer
                .lower(log_density)
                .map_err(|error| error.in_variable(&term.name).with_location(term.location))?;
            self.terms.push(id);
        }
        Ok(())
    }
}

/// The shape of the coordinates of `latent`. The transform of a support takes a flat vector, which
/// may be shorter than the value, as for a simplex.
fn infer_coordinate_shape(latent: &Latent, plan: &SitePlan) -> Shape {
    let shape = latent.variable.shape();
    if let SiteTransform::NonCentered(form) = &plan.transform {
        return form.standard_shape(shape);
    }
    let uses_support_transform =
        matches!(plan.transform, SiteTransform::Support) && plan.hierarchy.is_none();
    if uses_support_transform && !shape.is_scalar() {
        Shape::new(&[latent.support.free_size(shape)])
    } else {
        Shape::new(shape.dims())
    }
}
