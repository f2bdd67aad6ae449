//! Log densities, as kernels and optimizers see them.

use std::any::Any;
use std::fmt;

use crate::exec::Function;
use crate::lower::CompiledDensity;
use crate::math::simd::{LANES, Pack};

/// An unnormalized log density on the unconstrained space.
///
/// Implement it to use priory's samplers on your own code.
/// [`Model::log_density`](crate::model::Model::log_density) returns one for other samplers to use.
/// Each chain works on its own clone, so scratch space can live in `self`.
pub trait LogDensity: Clone + Send + Sync + 'static {
    /// The number of coordinates.
    fn dimension(&self) -> usize;

    /// The log density at `point`. Minus infinity or NaN means zero density.
    fn log_density(&mut self, point: &[f64]) -> f64;

    /// Writes the gradient and returns the log density; or returns `None`, at every point, if there
    /// is no gradient.
    fn log_density_and_gradient(&mut self, _point: &[f64], _gradient: &mut [f64]) -> Option<f64> {
        None
    }

    /// A name for each coordinate, for the trace.
    fn names(&self) -> Vec<String> {
        (0..self.dimension())
            .map(|index| format!("x{index}"))
            .collect()
    }
}

/// The object-safe core of a log density, which is all that an optimizer needs.
pub(crate) trait Density {
    fn log_density(&mut self, position: &[f64]) -> f64;

    /// Writes the gradient and returns the log density, or returns NaN if there is no gradient.
    fn log_density_and_gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> f64;

    fn has_gradient(&self) -> bool;

    /// The log density, or `None` unless it, `position` and any gradient are all finite.
    fn evaluate_if_finite(&mut self, position: &[f64]) -> Option<f64> {
        let mut gradient = vec![0.0; position.len()];
        let log_density = if self.has_gradient() {
            self.log_density_and_gradient(position, &mut gradient)
        } else {
            self.log_density(position)
        };
        let mut values = gradient.iter().chain(position).chain([&log_density]);
        values.all(|value| value.is_finite()).then_some(log_density)
    }
}

/// An implementation of [`BlockDensity`].
///
/// Costs are estimates from the cost model, roughly in nanoseconds. Every automatic choice is based
/// on them and never on a clock, so that a seed determines the draws.
pub(crate) trait ConditionalDensity: Density + Any + Send + Sync {
    fn clone_box(&self) -> Box<dyn ConditionalDensity>;

    /// Fixes every coordinate outside the block at its value in `state`.
    fn condition_on(&mut self, state: &[f64]);

    fn value_cost(&self) -> f64;

    /// `None` if there is no gradient.
    fn gradient_cost(&self) -> Option<f64>;

    /// `None` if a batch is no faster than evaluating its positions one at a time.
    fn batch_cost(&self) -> Option<f64> {
        None
    }

    /// The log density at the position in each SIMD lane.
    fn log_density_batch(&mut self, positions: &[Pack]) -> Pack {
        std::array::from_fn(|lane| {
            let position: Vec<f64> = positions.iter().map(|pack| pack[lane]).collect();
            self.log_density(&position)
        })
    }
}

/// The conditional log density of one block of coordinates, given the rest of a chain's state.
///
/// This is the target of a [`TransitionKernel`](crate::infer::kernel::TransitionKernel). A position
/// holds the block's coordinates, in the order of the model's latents.
pub struct BlockDensity(Box<dyn ConditionalDensity>);

impl BlockDensity {
    pub(crate) fn new(density: impl ConditionalDensity) -> Self {
        Self(Box::new(density))
    }

    /// The unnormalized log density at `position`. Any value that is not finite means that the
    /// position must be rejected.
    #[inline]
    pub fn log_density(&mut self, position: &[f64]) -> f64 {
        self.0.log_density(position)
    }

    /// Writes the gradient at `position` and returns the log density. It returns NaN unless the
    /// density [has a gradient](Self::has_gradient).
    #[inline]
    pub fn log_density_and_gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        self.0.log_density_and_gradient(position, gradient)
    }

    /// Whether the gradient is available. It is not if the density calls a black box without one.
    pub fn has_gradient(&self) -> bool {
        self.0.has_gradient()
    }

    #[inline]
    pub(crate) fn log_density_batch(&mut self, positions: &[Pack]) -> Pack {
        self.0.log_density_batch(positions)
    }

    pub(crate) fn condition_on(&mut self, state: &[f64]) {
        self.0.condition_on(state);
    }

    pub(crate) fn value_cost(&self) -> f64 {
        self.0.value_cost()
    }

    pub(crate) fn gradient_cost(&self) -> Option<f64> {
        self.0.gradient_cost()
    }

    pub(crate) fn batch_cost(&self) -> Option<f64> {
        self.0.batch_cost()
    }

    /// The implementation, for the type-erased kernel layer to downcast.
    pub(crate) fn as_any(&self) -> &dyn Any {
        &*self.0
    }

    #[inline]
    pub(crate) fn as_any_mut(&mut self) -> &mut dyn Any {
        &mut *self.0
    }
}

impl Clone for BlockDensity {
    fn clone(&self) -> Self {
        Self(self.0.clone_box())
    }
}

impl fmt::Debug for BlockDensity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockDensity").finish_non_exhaustive()
    }
}

impl Density for BlockDensity {
    fn log_density(&mut self, position: &[f64]) -> f64 {
        self.0.log_density(position)
    }

    fn log_density_and_gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        self.0.log_density_and_gradient(position, gradient)
    }

    fn has_gradient(&self) -> bool {
        self.0.has_gradient()
    }
}

impl Density for CompiledDensity {
    fn log_density(&mut self, position: &[f64]) -> f64 {
        CompiledDensity::log_density(self, position)
    }

    fn log_density_and_gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        CompiledDensity::log_density_and_gradient(self, position, gradient).unwrap_or(f64::NAN)
    }

    fn has_gradient(&self) -> bool {
        self.gradient_function().is_ok()
    }
}

impl ConditionalDensity for CompiledDensity {
    fn clone_box(&self) -> Box<dyn ConditionalDensity> {
        Box::new(self.clone())
    }

    fn condition_on(&mut self, state: &[f64]) {
        CompiledDensity::set_fixed_inputs(self, state);
    }

    fn value_cost(&self) -> f64 {
        self.value_function().cost()
    }

    fn gradient_cost(&self) -> Option<f64> {
        self.gradient_function().ok().map(Function::cost)
    }

    fn batch_cost(&self) -> Option<f64> {
        self.batch_function().map(Function::cost)
    }

    fn log_density_batch(&mut self, positions: &[Pack]) -> Pack {
        CompiledDensity::log_density_batch(self, positions).unwrap_or([f64::NAN; LANES])
    }
}

/// The user's code has no cost model. These costs are assumed, so that it outweighs the kernel's
/// own arithmetic.
const USER_VALUE_COST: f64 = 1000.0;
const USER_GRADIENT_COST: f64 = 2000.0;

/// A user's [`LogDensity`], restricted to a block of its coordinates.
#[derive(Clone)]
pub(crate) struct UserDensityAdapter<D> {
    density: D,
    /// The indices of the block's coordinates in `state`.
    coordinates: Vec<usize>,
    state: Vec<f64>,
    state_gradient: Vec<f64>,
    has_gradient: bool,
}

impl<D: LogDensity> UserDensityAdapter<D> {
    pub(crate) fn new(mut density: D, coordinates: Vec<usize>, state: &[f64]) -> Self {
        let mut state_gradient = vec![0.0; state.len()];
        let has_gradient = density
            .log_density_and_gradient(state, &mut state_gradient)
            .is_some();
        Self {
            density,
            coordinates,
            state: state.to_vec(),
            state_gradient,
            has_gradient,
        }
    }

    fn set_position(&mut self, position: &[f64]) {
        for (&index, &value) in self.coordinates.iter().zip(position) {
            self.state[index] = value;
        }
    }
}

impl<D: LogDensity> Density for UserDensityAdapter<D> {
    fn log_density(&mut self, position: &[f64]) -> f64 {
        self.set_position(position);
        self.density.log_density(&self.state)
    }

    fn log_density_and_gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        self.set_position(position);
        let log_density = self
            .density
            .log_density_and_gradient(&self.state, &mut self.state_gradient);
        for (&index, derivative) in self.coordinates.iter().zip(gradient) {
            *derivative = self.state_gradient[index];
        }
        log_density.unwrap_or(f64::NAN)
    }

    fn has_gradient(&self) -> bool {
        self.has_gradient
    }
}

impl<D: LogDensity> ConditionalDensity for UserDensityAdapter<D> {
    fn clone_box(&self) -> Box<dyn ConditionalDensity> {
        Box::new(self.clone())
    }

    fn condition_on(&mut self, state: &[f64]) {
        self.state.copy_from_slice(state);
    }

    fn value_cost(&self) -> f64 {
        USER_VALUE_COST
    }

    fn gradient_cost(&self) -> Option<f64> {
        self.has_gradient.then_some(USER_GRADIENT_COST)
    }
}

/// Densities with known answers, for unit tests.
#[cfg(test)]
pub(crate) mod fixtures {
    use super::{BlockDensity, LogDensity, UserDensityAdapter};

    /// A bivariate normal with the constants below.
    #[derive(Clone)]
    pub(crate) struct CorrelatedNormal {
        pub has_gradient: bool,
    }

    impl CorrelatedNormal {
        pub(crate) const MEAN: [f64; 2] = [3.0, -20.0];
        pub(crate) const SD: [f64; 2] = [0.1, 5.0];
        pub(crate) const CORRELATION: f64 = 0.8;

        fn evaluate(position: &[f64]) -> (f64, [f64; 2]) {
            let [a, b] =
                [0, 1].map(|index| (position[index] - Self::MEAN[index]) / Self::SD[index]);
            let rho = Self::CORRELATION;
            let precision = 1.0 / (1.0 - rho * rho);
            let gradient = [
                precision * (rho * b - a) / Self::SD[0],
                precision * (rho * a - b) / Self::SD[1],
            ];
            (
                -0.5 * precision * (a * a - 2.0 * rho * a * b + b * b),
                gradient,
            )
        }
    }

    impl LogDensity for CorrelatedNormal {
        fn dimension(&self) -> usize {
            2
        }

        fn log_density(&mut self, point: &[f64]) -> f64 {
            Self::evaluate(point).0
        }

        fn log_density_and_gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Option<f64> {
            let (log_density, exact_gradient) = Self::evaluate(point);
            gradient.copy_from_slice(&exact_gradient);
            self.has_gradient.then_some(log_density)
        }
    }

    /// `density` as one block of all its coordinates.
    pub(crate) fn build_block_density(density: impl LogDensity) -> BlockDensity {
        let dimension = density.dimension();
        BlockDensity::new(UserDensityAdapter::new(
            density,
            (0..dimension).collect(),
            &vec![0.0; dimension],
        ))
    }
}
