//! Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman 2018).
//!
//! If the true values are drawn from the prior, and the data given them, then they are also a draw
//! from the posterior, so their rank among a correct fit's draws is uniform.

use rand::{Rng as _, RngExt};
use rustc_hash::FxHashMap;

use crate::math::{Rng, stream};
use crate::model::Model;
use crate::runtime::{catch_panic, check_count, map_in_pool};
use crate::stats::{Calibration, SMOOTH_TEST_DEGREE, ess_bulk};
use crate::trace::{Table, Trace, Warning, WarningKind, format_list};
use crate::{Error, ErrorKind, Result};

/// With fewer, the asymptotic p-values of the uniformity test are unreliable.
const MIN_SIMULATION_COUNT: usize = 30;
const MAX_SIMULATION_COUNT: usize = 1_000_000;
const MAX_DRAW_COUNT: usize = 100_000;
const DEFAULT_SIMULATION_COUNT: usize = 200;
/// It gives 32 possible ranks, which divide evenly among the bins of a histogram.
const DEFAULT_DRAW_COUNT: usize = 31;
/// Values with a smaller relative difference, about 50 units in the last place, are tied.
const TIE_TOLERANCE: f64 = 1e-14;
/// The fraction of fits with a low effective sample size above which the result warns. It is a
/// heuristic, which allows for the noise in that estimate.
const WARNING_LOW_ESS_FRACTION: f64 = 0.1;
/// The number of failed simulations that a warning lists before it abbreviates.
const MAX_LISTED_FAILURES: usize = 5;

/// The options of a simulation-based calibration. See [`Model::calibration`].
#[derive(Clone, Debug)]
#[must_use = "nothing is simulated until `run`"]
pub struct Calibrator {
    model: Model,
    simulation_count: usize,
    draw_count: usize,
    seed: Option<u64>,
}

/// One draw of the latents from their priors, and of data given those.
pub struct Simulated<'a> {
    table: &'a Table,
    number: usize,
    seed: u64,
}

impl Simulated<'_> {
    /// The simulated values of a variable. Those of a matrix are row-major.
    ///
    /// # Errors
    ///
    /// If the model has no variable `name`.
    pub fn values(&self, name: &str) -> Result<&[f64]> {
        Ok(&self.table.row(0, self.number)[self.table.find_columns(name)?])
    }

    /// A seed for the fit, which differs between simulations and is derived from the calibration's
    /// seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The index of this simulation, from 0.
    pub fn number(&self) -> usize {
        self.number
    }
}

impl Model {
    /// Checks an inference method for this model, on data simulated from its own prior. Build it
    /// with `None` for the data.
    ///
    /// ```
    /// use priory::prelude::*;
    ///
    /// fn counts(y: Option<&[f64]>) -> priory::Result<Model> {
    ///     model! { rate ~ Gamma(2, 1); y[5] ~ Poisson(rate) observed }
    /// }
    /// let calibration = counts(None)?.calibration().simulations(50).seed(1).run(|simulated| {
    ///     counts(Some(simulated.values("y")?))?.sampler().draws(100).seed(simulated.seed()).run()
    /// })?;
    /// assert!(calibration.warnings().is_empty(), "{calibration}");
    /// # Ok::<(), priory::Error>(())
    /// ```
    pub fn calibration(&self) -> Calibrator {
        Calibrator {
            model: self.clone(),
            simulation_count: DEFAULT_SIMULATION_COUNT,
            draw_count: DEFAULT_DRAW_COUNT,
            seed: None,
        }
    }
}

/// The ranks of the true values in one fit.
struct FitRanks {
    /// A column of the simulations, and the rank of its true value.
    column_ranks: Vec<(usize, usize)>,
    has_low_ess: bool,
}

impl Calibrator {
    /// The number of data sets to simulate and fit, at least 30. The default is 200; more detect
    /// smaller errors.
    pub fn simulations(mut self, simulations: usize) -> Self {
        self.simulation_count = simulations;
        self
    }

    /// The number of evenly spaced draws of each fit among which a true value is ranked, at least
    /// 4. The default is 31. They must be close to independent, so a fit needs an effective sample
    /// size above this.
    pub fn draws(mut self, draws: usize) -> Self {
        self.draw_count = draws;
        self
    }

    /// Makes the run reproducible, if the fits use [`Simulated::seed`]. By default it is random;
    /// the result records it.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// Calls `fit` on each simulation, in parallel, and ranks every scalar that its trace shares
    /// with the model.
    ///
    /// Fits that fail are counted in a warning.
    ///
    /// # Errors
    ///
    /// If an option is invalid, the model cannot be simulated, or fewer than 30 fits succeed.
    pub fn run(&self, fit: impl Fn(&Simulated) -> Result<Trace> + Sync) -> Result<Calibration> {
        check_count(
            "simulations",
            self.simulation_count,
            MIN_SIMULATION_COUNT..=MAX_SIMULATION_COUNT,
        )?;
        check_count(
            "draws",
            self.draw_count,
            SMOOTH_TEST_DEGREE..=MAX_DRAW_COUNT,
        )?;
        let seed = self.seed.unwrap_or_else(rand::random);
        let prior = self
            .model
            .prior_predictive()
            .chains(1)
            .draws(self.simulation_count)
            .seed(seed)
            .run()?;
        let table = prior.table();
        let names = prior.names();
        let columns: FxHashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
        let fit_and_rank = |number: usize| {
            let mut rng = stream(seed, number as u64);
            let simulated = Simulated {
                table,
                number,
                seed: rng.next_u64(),
            };
            let trace = catch_panic(|| fit(&simulated))?;
            self.rank_true_values(table.row(0, number), &columns, trace.table(), &mut rng)
        };
        // The fits run on the rayon pool, so that their own chains share its threads.
        let results: Vec<Result<FitRanks>> = map_in_pool(
            self.simulation_count,
            || (),
            |(), number| fit_and_rank(number),
        );

        let mut warnings = prior.warnings().to_vec();
        warnings.retain(|warning| warning.kind() == WarningKind::Model);
        warnings.extend(check_failures(&results)?);
        let fits: Vec<&FitRanks> = results.iter().flatten().collect();
        warnings.extend(self.check_ess(&fits));
        let mut ranks: Vec<(String, Vec<usize>)> = names
            .iter()
            .map(|name| (name.clone(), Vec::new()))
            .collect();
        for &(column, rank) in fits.iter().flat_map(|fit| &fit.column_ranks) {
            ranks[column].1.push(rank);
        }
        ranks.retain(|(_, ranks)| !ranks.is_empty());
        Ok(Calibration::new(ranks, self.draw_count, seed, warnings))
    }

    fn check_ess(&self, fits: &[&FitRanks]) -> Option<Warning> {
        let low_ess_count = fits.iter().filter(|fit| fit.has_low_ess).count();
        (low_ess_count as f64 > WARNING_LOW_ESS_FRACTION * fits.len() as f64).then(|| {
            let message = format!(
                "{low_ess_count} fits had an effective sample size under the {} draws that are \
                 ranked, which makes even a correct posterior look too narrow. Take more draws in \
                 each fit, or rank fewer.",
                self.draw_count
            );
            Warning::new(WarningKind::LowEss, message)
        })
    }

    /// Ranks each of `true_values` that `fit` has draws of. `columns` maps names to their indices.
    fn rank_true_values(
        &self,
        true_values: &[f64],
        columns: &FxHashMap<&str, usize>,
        fit: &Table,
        rng: &mut Rng,
    ) -> Result<FitRanks> {
        let ranked_count = self.draw_count;
        let (chain_count, draws_per_chain) = fit.shape();
        let available_count = chain_count * draws_per_chain;
        if available_count < ranked_count {
            let message = format!(
                "`draws` must be at most the {available_count} draws of the fit, got {ranked_count}"
            );
            return Err(Error::new(ErrorKind::Settings, message));
        }
        // The midpoints of equal intervals. The product can overflow a 32-bit `usize`.
        let interval_count = ranked_count as u64;
        let ranked_indices = (0..interval_count).map(|index| {
            ((2 * index + 1) * available_count as u64 / (2 * interval_count)) as usize
        });
        let mut ranks = FitRanks {
            column_ranks: Vec::new(),
            has_low_ess: false,
        };
        for (fit_column, name) in fit.names().iter().enumerate() {
            let Some(&column) = columns.get(&**name) else {
                continue;
            };
            let draws = fit.column(fit_column);
            let true_value = true_values[column];
            let mut below_count = 0;
            let mut tie_count = 0;
            for index in ranked_indices.clone() {
                let draw = draws.as_slice()[index];
                if draw.is_nan() || true_value.is_nan() {
                    return Err(
                        Error::new(ErrorKind::Data, "NaN cannot be ranked").in_variable(name)
                    );
                }
                if draw == true_value
                    || (draw - true_value).abs() < TIE_TOLERANCE * true_value.abs()
                {
                    tie_count += 1;
                } else if draw < true_value {
                    below_count += 1;
                }
            }
            let rank = below_count + rng.random_range(0..=tie_count);
            ranks.column_ranks.push((column, rank));
            // A constant has no effective sample size, and needs none.
            ranks.has_low_ess |= tie_count < ranked_count
                && ess_bulk(&draws.chains()).is_ok_and(|ess| ess < ranked_count as f64);
        }
        if ranks.column_ranks.is_empty() {
            return Err(Error::new(
                ErrorKind::Mismatch,
                "the fit has no variable of the model that was simulated",
            ));
        }
        Ok(ranks)
    }
}

/// A warning if any fit failed, or the first error if too few succeeded for the test.
fn check_failures(results: &[Result<FitRanks>]) -> Result<Option<Warning>> {
    let Some(first_error) = results.iter().find_map(|result| result.as_ref().err()) else {
        return Ok(None);
    };
    let failed_indices: Vec<usize> = (0..results.len())
        .filter(|&index| results[index].is_err())
        .collect();
    if results.len() - failed_indices.len() < MIN_SIMULATION_COUNT {
        return Err(first_error.clone());
    }
    let message = format!(
        "{} of {} fits failed and are left out, which can bias the ranks (simulation {}). The \
         first error was: {first_error}",
        failed_indices.len(),
        results.len(),
        format_list(
            failed_indices.iter().map(usize::to_string),
            MAX_LISTED_FAILURES
        ),
    );
    Ok(Some(Warning::new(WarningKind::Partial, message)))
}
