//! Tests of lowering: snapshots of each pass, and properties of random models.

mod cost;
mod passes;
mod properties;
mod random_model;

use super::{CompiledDensity, LoweredModel, Parameterization};
use crate::expr::Expr;
use crate::model::Model;

fn lower_model(model: &Model, parameterization: Parameterization) -> LoweredModel {
    LoweredModel::new(model, |_| parameterization).unwrap()
}

fn all_latents(lowered: &LoweredModel) -> Vec<usize> {
    (0..lowered.sites.len()).collect()
}

fn compile_joint_density(lowered: &LoweredModel) -> CompiledDensity {
    lowered.compile_density(&all_latents(lowered), &lowered.log_density_terms(true))
}

fn latent_variables(model: &Model) -> Vec<Expr> {
    let latents = model.latents().iter();
    latents.map(|latent| latent.variable.clone()).collect()
}
