//! Detection of an improper posterior.

use crate::infer::mcmc::chain::Chain;
use crate::infer::mcmc::problem::Problem;
use crate::{Error, ErrorKind, Result};

/// Bounds the cost of the check on a model with very many improper priors.
const MAX_PROBED_COORDINATES: usize = 100;
/// The offsets at which a coordinate is probed. On a log scale, larger ones would overflow.
const LINEAR_OFFSETS: [f64; 3] = [1e20, 1e50, 1e100];
const LOGARITHMIC_OFFSETS: [f64; 3] = [50.0, 150.0, 300.0];
/// A proper density falls by more than this, in log density, from each offset to the next.
const MIN_DECREASE: f64 = 1.0;
/// Above this magnitude of the log density, rounding could hide such a decrease.
const MAX_RESOLVED_LOG_DENSITY: f64 = 1e12;

/// Fails if the density does not decay along a coordinate whose prior is improper.
pub(super) fn check_posterior_is_proper(problem: &Problem, chain: &mut Chain) -> Result<()> {
    // The user's code may not tolerate such extreme inputs.
    if problem.has_black_box() {
        return Ok(());
    }
    for improper in problem
        .improper_coordinates
        .iter()
        .take(MAX_PROBED_COORDINATES)
    {
        let offsets = if improper.is_logarithmic {
            LOGARITHMIC_OFFSETS
        } else {
            LINEAR_OFFSETS
        };
        for (block, density) in problem.blocks.iter().zip(&mut chain.densities) {
            let Ok(index) = block.coordinates.binary_search(&improper.index) else {
                continue;
            };
            let mut position = block.gather(&chain.state);
            let origin = position[index];
            density.condition_on(&chain.state);
            for sign in [1.0, -1.0] {
                let [near, middle, far] = offsets.map(|offset| {
                    position[index] = origin + sign * offset;
                    density.log_density(&position)
                });
                if near.abs() < MAX_RESOLVED_LOG_DENSITY
                    && middle >= near - MIN_DECREASE
                    && far >= middle - MIN_DECREASE
                {
                    let message = "the posterior looks improper: its density does not decay as this \
                                   latent goes to an extreme, so the data do not bound it; give it \
                                   a proper prior";
                    return Err(
                        Error::new(ErrorKind::Improper, message).in_variable(&improper.latent_name)
                    );
                }
            }
        }
    }
    Ok(())
}
