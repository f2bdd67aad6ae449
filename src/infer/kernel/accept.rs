//! The Metropolis-Hastings acceptance test.

use rand::RngExt;
use rand_distr::Exp1;

use crate::math::Rng;

/// Returns `true` with probability `min(1, exp(log_ratio))`.
///
/// A `log_ratio` of NaN or plus infinity comes from an invalid density, and is rejected.
pub fn metropolis_accept(rng: &mut Rng, log_ratio: f64) -> bool {
    log_ratio < f64::INFINITY && log_ratio > -rng.sample::<f64, _>(Exp1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn acceptance_rate_is_the_density_ratio() {
        let mut rng = crate::math::stream(1, 0);
        let mut count_accepted = |log_ratio| {
            (0..10_000)
                .filter(|_| metropolis_accept(&mut rng, log_ratio))
                .count()
        };
        assert_eq!(count_accepted(0.0), 10_000);
        for invalid in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
            assert_eq!(count_accepted(invalid), 0);
        }
        // The binomial standard deviation is 43.
        assert!(count_accepted(0.25f64.ln()).abs_diff(2500) < 4 * 43);
    }
}
