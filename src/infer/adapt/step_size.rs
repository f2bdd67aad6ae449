//! Step-size adaptation by stochastic approximation (Robbins and Monro 1951).

/// The learning rate of update `n` is `GAIN / sqrt(n)`. The value is a heuristic: a larger gain
/// corrects a poor initial step size sooner, and leaves more noise.
const GAIN: f64 = 1.5;

/// Adapts a step size towards a target acceptance rate, by Robbins-Monro iteration.
///
/// Update `n` adds `1.5 * (acceptance - target) / sqrt(n)` to the log step size. A kernel owns one
/// adapter, calls [`update`](Self::update) after each step, and reports
/// [`mean_log_step_size`](Self::mean_log_step_size) as feedback.
#[derive(Clone, Copy, Debug)]
pub struct StepSizeAdapter {
    step_size: f64,
    target_acceptance: Option<f64>,
    max_step_size: f64,
    update_count: f64,
    /// The sum of the log step sizes, each weighted by its update count.
    weighted_log_sum: f64,
    weight_sum: f64,
}

impl StepSizeAdapter {
    /// Starts at `step_size`. If `target_acceptance` is `None` the step size is fixed, as it must
    /// be after warm-up.
    pub fn new(step_size: f64, target_acceptance: Option<f64>) -> Self {
        Self {
            step_size,
            target_acceptance,
            max_step_size: f64::MAX,
            update_count: 0.0,
            weighted_log_sum: 0.0,
            weight_sum: 0.0,
        }
        .max_step_size(f64::MAX)
    }

    /// Caps the step size, including the initial one.
    #[must_use]
    pub fn max_step_size(self, max_step_size: f64) -> Self {
        Self {
            step_size: self.step_size.min(max_step_size),
            max_step_size,
            ..self
        }
    }

    /// Treats the initial step size as the result of `count` earlier updates, which lowers the
    /// learning rate. The default is 0.
    #[must_use]
    pub fn initial_update_count(self, count: u32) -> Self {
        Self {
            update_count: count.into(),
            ..self
        }
    }

    /// The step size for the next transition.
    #[inline]
    pub fn step_size(&self) -> f64 {
        self.step_size
    }

    /// Updates the step size from one transition's `acceptance`: its acceptance probability, or 1
    /// if it was accepted and 0 if not.
    #[inline]
    pub fn update(&mut self, acceptance: f64) {
        let Some(target) = self.target_acceptance else {
            return;
        };
        self.update_count += 1.0;
        let log_step_size =
            self.step_size.ln() + (acceptance - target) * GAIN / self.update_count.sqrt();
        self.step_size = log_step_size.exp().min(self.max_step_size);
        self.weighted_log_sum += self.update_count * log_step_size.min(self.max_step_size.ln());
        self.weight_sum += self.update_count;
    }

    /// The mean log step size over all updates, with later ones weighted more. It is less noisy
    /// than the last iterate. With no updates, it is the log of the initial step size.
    pub fn mean_log_step_size(&self) -> f64 {
        if self.weight_sum > 0.0 {
            self.weighted_log_sum / self.weight_sum
        } else {
            self.step_size.ln()
        }
    }
}

/// The optimal standard deviation of a random-walk proposal on a standard normal target (Gelman,
/// Roberts and Gilks 1996).
pub(crate) fn optimal_random_walk_scale(dimension: usize) -> f64 {
    2.38 / (dimension as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adapts on the acceptance curve `exp(-step_size)`.
    fn run_updates(mut adapter: StepSizeAdapter) -> StepSizeAdapter {
        for _ in 0..2000 {
            adapter.update((-adapter.step_size()).exp());
        }
        adapter
    }

    #[test]
    fn step_size_converges_to_the_target_acceptance() {
        // Near the root, the error decays as exp(-2 * GAIN * 0.35 * sqrt(n)).
        for initial_step_size in [1e-3, 50.0] {
            let adapter = run_updates(StepSizeAdapter::new(initial_step_size, Some(0.5)));
            let expected = std::f64::consts::LN_2;
            assert!((adapter.step_size() - expected).abs() < 1e-9);
            assert!((adapter.mean_log_step_size() - expected.ln()).abs() < 0.01);
        }
    }

    #[test]
    fn step_size_respects_its_cap() {
        let adapter = run_updates(StepSizeAdapter::new(1.0, Some(0.5)).max_step_size(0.25));
        assert_eq!(adapter.step_size(), 0.25);
        assert!((adapter.mean_log_step_size() - 0.25f64.ln()).abs() < 1e-9);
    }

    #[test]
    fn step_size_is_fixed_without_a_target() {
        let adapter = run_updates(StepSizeAdapter::new(3.0, None));
        assert_eq!(adapter.step_size(), 3.0);
    }
}
