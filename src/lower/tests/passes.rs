//! The text form of a small model before and after each pass.
//!
//! After an intended change, run `INSTA_UPDATE=always cargo test --lib`, and review the diff. The
//! data are small dyadic rationals, so that no constant is a rounding error that varies by CPU.

use insta::assert_snapshot;

use super::{all_latents, lower_model};
use crate::Result;
use crate::ir::Listing;
use crate::lower::passes::{self, BlockGraph};
use crate::lower::{Parameterization, pipeline};
use crate::prelude::*;

/// The input of the block passes for the joint density of `model`, in unconstrained space.
fn build_joint_block(model: &Model) -> BlockGraph {
    let lowered = lower_model(model, Parameterization::Unconstrained);
    lowered.build_block_graph(&all_latents(&lowered), &lowered.log_density_terms(true))
}

fn format_pass(mut block: BlockGraph, pass: fn(&mut BlockGraph)) -> String {
    let before = format!("{block:?}");
    pass(&mut block);
    format!("; before\n{before}\n; after\n{block:?}")
}

/// The terms of `model` without and with the adaptive parameterisation.
fn format_reparameterization(model: &Model) -> String {
    let before = lower_model(model, Parameterization::Unconstrained);
    let after = lower_model(model, Parameterization::Adaptive);
    format!("; before\n{before:?}\n; after\n{after:?}")
}

/// docs/architecture.md quotes this snapshot.
#[test]
fn normal_model_through_all_stages() -> Result<()> {
    let y = [1.0, 2.0, 2.0, 3.0, 5.0, 6.0, 6.0, 7.0];
    let model = crate::model! {
        mu ~ Normal(0, 10);
        sigma ~ HalfNormal(2);
        y ~ Normal(mu, sigma) observed
    }?;
    let lowered = lower_model(&model, Parameterization::Unconstrained);
    let mut block = pipeline::lower_block(build_joint_block(&model));
    let names = ["mu", "sigma"].map(String::from);
    let inputs: Vec<_> = block.active_inputs.iter().copied().zip(names).collect();
    let density = Listing::new(&block.graph, &block.terms)
        .with_inputs(inputs.clone())
        .to_string();
    let (value, mut outputs) = block
        .graph
        .value_and_gradient(block.terms[0], &block.active_inputs)?;
    outputs.insert(0, value);
    let gradient = Listing::new(&block.graph, &outputs).with_inputs(inputs);
    assert_snapshot!(format!(
        "; 1. The terms and the log Jacobians. The inputs are unconstrained.\n{lowered:?}\n\
         ; 2. The log density, after the block passes.\n{density}\n\
         ; 3. The log density and its gradient.\n{gradient}"
    ));
    Ok(())
}

#[test]
fn drop_fixed_terms() -> Result<()> {
    let model = crate::model! {
        a ~ Exponential(1);
        b ~ Exponential(a)
    }?;
    let lowered = lower_model(&model, Parameterization::Unconstrained);
    let block = lowered.build_block_graph(&[1], &lowered.log_density_terms(true));
    assert_snapshot!(format_pass(block, passes::drop_fixed_terms));
    Ok(())
}

#[test]
fn guard_black_box_calls() -> Result<()> {
    let mut builder = Model::builder();
    let x = builder.latent("x", Normal(0, 1));
    builder.potential("simulator", black_box(|x| -x[0], &x));
    let block = build_joint_block(&builder.build()?);
    assert_snapshot!(format_pass(block, passes::guard_black_box_calls));
    Ok(())
}

#[test]
fn fast_path() -> Result<()> {
    let mut builder = Model::builder();
    let x = builder.latent("x", Flat());
    let is_large = Expr::map(crate::ir::Func::Unlikely, &[&greater(&x, 700)]);
    builder.potential("stable", select(is_large, &x + exp(-&x), ln(exp(&x) + 1.0)));
    assert_snapshot!(format_pass(build_joint_block(&builder.build()?), |block| {
        passes::build_fast_path(block);
        passes::add_fallback_signal(block);
    }));
    Ok(())
}

#[test]
fn merge_inputs_and_vectorize() -> Result<()> {
    let mut builder = Model::builder();
    for index in 0..16 {
        let x = builder.latent(format!("x{index}"), Flat());
        builder.potential(format!("term{index}"), sin(x + (index + 1)));
    }
    let mut block = build_joint_block(&builder.build()?);
    block.terms.retain(|&term| !block.graph.is_constant(term));
    assert_snapshot!(format_pass(block, |block| {
        passes::merge_inputs(block);
        passes::vectorize_scalar_terms(block);
    }));
    Ok(())
}

#[test]
fn split_sum() -> Result<()> {
    let y = [1.0, 2.0, 4.0];
    let model = crate::model! {
        rate ~ HalfFlat();
        y ~ Exponential(rate) observed
    }?;
    assert_snapshot!(format_pass(build_joint_block(&model), passes::split_sum));
    Ok(())
}

#[test]
fn deduplicate_rows() -> Result<()> {
    let x = [1.0, 2.0, 1.0, 1.0, 2.0, 1.0];
    let y = [0, 3, 1, 2, 4, 0];
    let model = crate::model! {
        b ~ Flat();
        y ~ Poisson(exp(b * x)) observed
    }?;
    let mut block = build_joint_block(&model);
    passes::build_fast_path(&mut block);
    assert_snapshot!(format_pass(block, passes::split_sum));
    Ok(())
}

#[test]
fn sufficient_statistics() -> Result<()> {
    let x = [0.0, 0.0, 2.0, 2.0, 4.0, 4.0, 6.0, 6.0];
    let y = [0.0, 2.0, 4.0, 6.0, 8.0, 10.0, 12.0, 14.0];
    let model = crate::model! {
        a ~ Flat();
        b ~ Flat();
        y ~ Normal(a + b * x, 1) observed
    }?;
    assert_snapshot!(format_pass(build_joint_block(&model), passes::split_sum));
    Ok(())
}

#[test]
fn reparameterize_centered_hierarchy() -> Result<()> {
    let model = crate::model! {
        mu ~ Flat();
        tau ~ HalfFlat();
        theta[3] ~ Normal(mu, tau)
    }?;
    assert_snapshot!(format_reparameterization(&model));
    Ok(())
}

#[test]
fn reparameterize_non_centered_hierarchy_with_noise() -> Result<()> {
    let y = [1.0, 2.0, 4.0];
    let model = crate::model! {
        mu ~ Flat();
        tau ~ HalfFlat();
        sigma ~ HalfFlat();
        z[3] ~ Normal(0, 1);
        y ~ Normal(mu + tau * z, sigma) observed
    }?;
    assert_snapshot!(format_reparameterization(&model));
    Ok(())
}

#[test]
fn reparameterize_correlated_rows() -> Result<()> {
    let mut builder = Model::builder();
    let factor = builder.latent_over("factor", (2, 2), Flat());
    let z = builder.latent_over("z", (2, 3), Normal(0, 1));
    builder.potential("likelihood", sum(sin(dot(factor, z))));
    assert_snapshot!(format_reparameterization(&builder.build()?));
    Ok(())
}

#[test]
fn reparameterize_correlated_vector() -> Result<()> {
    let mut builder = Model::builder();
    let factor = builder.latent_over("factor", (2, 2), Flat());
    let z = builder.latent_over("z", 2, Normal(0, 1));
    builder.potential("likelihood", sum(sin(dot(factor, z))));
    assert_snapshot!(format_reparameterization(&builder.build()?));
    Ok(())
}

#[test]
fn reparameterize_series() -> Result<()> {
    let y = [1.0, 2.0, 4.0];
    let model = crate::model! {
        tau ~ HalfFlat();
        z[3] ~ Normal(0, 1);
        y ~ Normal(cumsum(tau * z), 1) observed
    }?;
    assert_snapshot!(format_reparameterization(&model));
    Ok(())
}
