//! Prior draws that round to a bound of their support, as half of those of `Gamma(0.001, 0.001)`
//! do.
//!
//! In the unconstrained space they are finite points in the extreme tail, and dropping them would
//! bias the evidence. Near a bound the density is a power of the distance to it, so the log of that
//! distance has an exponential tail, from which the coordinate is redrawn.

use crate::Result;
use crate::exec::{Evaluator, Function};
use crate::expr::{Expr, abs, less_equal};
use crate::lower::CompiledDensity;
use crate::math::{Rng, variates};
use crate::model::Latent;
use crate::transform::Support;

/// The map from the values of the latents to the unconstrained space.
#[derive(Clone)]
pub(super) struct Unconstrainer {
    transform: Evaluator,
    /// For each value: 1 on its lower bound, -1 on its upper bound, and otherwise 0.
    inward_signs: Evaluator,
}

fn build_unconstrained(latent: &Latent) -> Expr {
    if latent.support.is_discrete() {
        latent.variable.clone()
    } else {
        latent.support.unconstrain(&latent.variable)
    }
}

fn build_inward_sign(latent: &Latent) -> Expr {
    let (lower, upper) = match &latent.support {
        Support::Interval { lower, upper } => (lower.clone(), upper.clone()),
        Support::Simplex => (Some(0.0.into()), None),
        _ => (None, None),
    };
    let lower = lower.unwrap_or_else(|| f64::NEG_INFINITY.into());
    let upper = upper.unwrap_or_else(|| f64::INFINITY.into());
    // Simulation clamps a draw that rounds to a bound to the adjacent floating-point value.
    let value = &latent.variable;
    let spacing = f64::EPSILON * abs(value) + f64::MIN_POSITIVE;
    less_equal(value - lower, &spacing) - less_equal(upper - value, &spacing)
}

impl Unconstrainer {
    pub(super) fn new(latents: &[Latent]) -> Result<Self> {
        let nonempty = || latents.iter().filter(|latent| latent.variable.size() > 0);
        let inputs: Vec<Expr> = nonempty().map(|latent| latent.variable.clone()).collect();
        let compile = |outputs: Vec<Expr>| {
            Function::new(&inputs, &outputs).map(|function| function.create_evaluator())
        };
        let coordinates = nonempty()
            .map(build_unconstrained)
            .filter(|expr| expr.size() > 0);
        Ok(Self {
            transform: compile(coordinates.collect())?,
            inward_signs: compile(nonempty().map(build_inward_sign).collect())?,
        })
    }

    /// Writes the unconstrained form of `values` to `position`, and moves any value that is on a
    /// bound just inside it. `prior` is the density on the unconstrained space.
    pub(super) fn unconstrain(
        &mut self,
        values: &mut [f64],
        prior: &mut CompiledDensity,
        rng: &mut Rng,
        position: &mut [f64],
    ) {
        let mut inward_steps = Vec::new();
        for (index, &sign) in self.inward_signs.run(values).iter().enumerate() {
            if sign != 0.0 {
                // At least two units in the last place, and never subnormal.
                let length =
                    (2.0 * f64::EPSILON * values[index].abs()).max(2.0 * f64::MIN_POSITIVE);
                inward_steps.push((index, sign * length));
            }
        }
        for &(index, step) in &inward_steps {
            values[index] += step;
        }
        position.copy_from_slice(self.transform.run(values));
        if inward_steps.is_empty() {
            return;
        }
        let outer_position = position.to_vec();
        let outer_log_density = prior.log_density(position);
        for (index, step) in inward_steps {
            // A second step inward gives the direction of the tail, and its rate of decay.
            let value = values[index];
            values[index] += step;
            let inner_position = self.transform.run(values);
            values[index] = value;
            let decay_rate = prior.log_density(inner_position) - outer_log_density;
            let distance = variates::exponential(rng) / decay_rate;
            if distance.is_finite() && distance > 0.0 {
                for (axis, coordinate) in position.iter_mut().enumerate() {
                    *coordinate += distance * (outer_position[axis] - inner_position[axis]);
                }
            }
        }
    }
}
