//! The diagnostics as functions of slices, one slice per chain.

use super::Interval;
use super::analysis::{AnalysisPlan, ColumnAnalyzer};
use super::autocovariance::Autocovariance;
use super::interval::quantile_of_sorted;
use super::moments::{self, min_max, power_of_two_scale};
use super::ranks::SortedValues;
use crate::trace::{Draws, Row, Trace, Undefined, statistic_names};
use crate::{Error, ErrorKind, Result};

fn undefined_error(statistic: &str, reason: Undefined) -> Error {
    Error::new(
        ErrorKind::Data,
        format!("{statistic} is undefined: {reason}"),
    )
}

/// Loads `chains` and calls `compute`. `statistic` names the result in the error if it is
/// undefined.
fn compute_statistic(
    chains: &[impl AsRef<[f64]>],
    statistic: &str,
    compute: impl FnOnce(&mut ColumnAnalyzer) -> Option<f64>,
) -> Result<f64> {
    let draws = Draws::new(chains)?;
    let plan = AnalysisPlan::new(draws.shape());
    let mut analyzer = ColumnAnalyzer::new(&plan);
    match analyzer.load(draws.as_slice()) {
        Some(reason) => Err(undefined_error(statistic, reason)),
        None => compute(&mut analyzer)
            .filter(|value| !value.is_nan())
            .ok_or_else(|| undefined_error(statistic, Undefined::NoTails)),
    }
}

fn compute_row_field(
    chains: &[impl AsRef<[f64]>],
    statistic: &str,
    field: fn(Row) -> f64,
) -> Result<f64> {
    compute_statistic(chains, statistic, |analyzer| {
        Some(field(analyzer.compute_row(Interval::default())))
    })
}

/// The rank-normalized, folded, split R-hat. Above 1.01, the chains have not mixed. With one chain,
/// it compares the two halves.
///
/// # Errors
///
/// Returns an error if `chains` is empty or ragged, or if the statistic is undefined: the draws are
/// constant or not finite, or each chain has fewer than 4.
pub fn r_hat(chains: &[impl AsRef<[f64]>]) -> Result<f64> {
    compute_row_field(chains, "R-hat", |row| row.r_hat)
}

/// The R-hat of Gelman and Rubin (1992), without splitting or rank normalization. It misses the
/// trends, unequal scales and heavy tails that [`r_hat`] detects.
///
/// # Errors
///
/// As for [`r_hat`], and if there is only one chain.
pub fn r_hat_classic(chains: &[impl AsRef<[f64]>]) -> Result<f64> {
    if chains.len() == 1 {
        return Err(Error::new(
            ErrorKind::Shape,
            "the classic R-hat needs at least 2 chains, got 1",
        ));
    }
    Ok(load_autocovariance(chains, "R-hat")?.r_hat())
}

/// The effective sample size of the rank-normalized draws, which measures the precision of
/// estimates of location.
///
/// # Errors
///
/// As for [`r_hat`].
pub fn ess_bulk(chains: &[impl AsRef<[f64]>]) -> Result<f64> {
    compute_row_field(chains, "the bulk ESS", |row| row.ess_bulk)
}

/// The minimum of the effective sample sizes of the 5% and 95% quantiles.
///
/// # Errors
///
/// As for [`r_hat`], and if nearly every draw equals the maximum.
pub fn ess_tail(chains: &[impl AsRef<[f64]>]) -> Result<f64> {
    compute_row_field(chains, "the tail ESS", |row| row.ess_tail)
}

/// The effective sample size of the mean.
///
/// # Errors
///
/// As for [`r_hat`].
pub fn ess_mean(chains: &[impl AsRef<[f64]>]) -> Result<f64> {
    compute_statistic(chains, "the ESS", |analyzer| analyzer.ess_mean())
}

/// The effective sample size of a quantile.
///
/// # Errors
///
/// As for [`r_hat`], and if `probability` is outside `0..=1` or no draw exceeds the quantile.
pub fn ess_quantile(chains: &[impl AsRef<[f64]>], probability: f64) -> Result<f64> {
    check_probability(probability)?;
    compute_statistic(chains, "the ESS of this quantile", |analyzer| {
        analyzer.ess_quantile(probability)
    })
}

/// The Monte Carlo standard error of the mean.
///
/// # Errors
///
/// As for [`r_hat`].
pub fn mcse_mean(chains: &[impl AsRef<[f64]>]) -> Result<f64> {
    compute_row_field(chains, "the MCSE", |row| row.mcse_mean)
}

/// The Monte Carlo standard error of the standard deviation.
///
/// # Errors
///
/// As for [`r_hat`].
pub fn mcse_sd(chains: &[impl AsRef<[f64]>]) -> Result<f64> {
    compute_row_field(chains, "the MCSE", |row| row.mcse_sd)
}

/// The autocorrelation of `chain` at lags 0 to `max_lag`, or to its last lag if that is smaller.
///
/// # Errors
///
/// As for [`r_hat`].
pub fn autocorrelation(chain: &[f64], max_lag: usize) -> Result<Vec<f64>> {
    let mut autocovariance = load_autocovariance(&[chain], "the autocorrelation")?;
    Ok((0..=max_lag.min(chain.len() - 1))
        .map(|lag| autocovariance.at_lag(lag) / autocovariance.at_lag(0))
        .collect())
}

/// The multi-chain autocorrelation that the ESS uses. It stays high if the chains' means differ.
///
/// # Errors
///
/// As for [`r_hat`].
pub fn autocorrelation_combined(chains: &[impl AsRef<[f64]>], max_lag: usize) -> Result<Vec<f64>> {
    let mut autocovariance = load_autocovariance(chains, "the autocorrelation")?;
    Ok((0..=max_lag.min(chains[0].as_ref().len() - 1))
        .map(autocovariance.combined_autocorrelation())
        .collect())
}

fn load_autocovariance(chains: &[impl AsRef<[f64]>], statistic: &str) -> Result<Autocovariance> {
    let draws = Draws::new(chains)?;
    if let Some(reason) =
        ColumnAnalyzer::new(&AnalysisPlan::new(draws.shape())).load(draws.as_slice())
    {
        return Err(undefined_error(statistic, reason));
    }
    let mut autocovariance = Autocovariance::default();
    let scale = power_of_two_scale(min_max(draws.as_slice()));
    autocovariance.load(draws.as_slice(), draws.shape().1, |value| value / scale);
    Ok(autocovariance)
}

/// The energy Bayesian fraction of missing information of one chain (Betancourt 2016). Under 0.3 is
/// poor.
pub fn bfmi(energy: &[f64]) -> f64 {
    let scale = power_of_two_scale(min_max(energy));
    let energy = Vec::from_iter(energy.iter().map(|value| value / scale));
    let sum_of_squared_changes: f64 = energy
        .windows(2)
        .map(|pair| (pair[1] - pair[0]).powi(2))
        .sum();
    sum_of_squared_changes / (energy.len() as f64 - 1.0) / moments::variance(&energy)
}

/// The highest-density interval: the narrowest that contains the fraction `mass` of `draws`.
///
/// # Errors
///
/// Returns an error if `mass` is outside (0, 1], or `draws` is empty or has a non-finite value.
pub fn hdi(draws: &[f64], mass: f64) -> Result<(f64, f64)> {
    Ok(Interval::Hdi(mass)
        .validate()?
        .compute_endpoints(&sort_finite_draws(draws)?))
}

/// The interval that contains the fraction `mass` of `draws`, with equal mass in each tail.
///
/// # Errors
///
/// As for [`hdi`].
pub fn equal_tailed(draws: &[f64], mass: f64) -> Result<(f64, f64)> {
    Ok(Interval::EqualTailed(mass)
        .validate()?
        .compute_endpoints(&sort_finite_draws(draws)?))
}

/// A quantile, interpolated linearly between draws.
///
/// # Errors
///
/// Returns an error if `probability` is outside `0..=1`, or `draws` is empty or has a non-finite
/// value.
pub fn quantile(draws: &[f64], probability: f64) -> Result<f64> {
    check_probability(probability)?;
    Ok(quantile_of_sorted(&sort_finite_draws(draws)?, probability))
}

fn sort_finite_draws(draws: &[f64]) -> Result<Vec<f64>> {
    if draws.is_empty() {
        return Err(Error::new(ErrorKind::Data, "there are no draws"));
    }
    if let Some(index) = draws.iter().position(|draw| !draw.is_finite()) {
        let message = format!("draw {index} is {}", draws[index]);
        return Err(Error::new(ErrorKind::Data, message).with_element(vec![index], draws[index]));
    }
    let mut sorted = SortedValues::default();
    sorted.sort(draws);
    Ok(sorted.values)
}

fn check_probability(probability: f64) -> Result<()> {
    if (0.0..=1.0).contains(&probability) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Settings,
        format!("`probability` must be in 0..=1, got {probability}"),
    ))
}

impl Draws {
    /// The mean over all chains.
    pub fn mean(&self) -> f64 {
        moments::mean(self.as_slice())
    }

    /// The standard deviation over all chains.
    pub fn sd(&self) -> f64 {
        let scale = power_of_two_scale(min_max(self.as_slice()));
        moments::variance(self.map(|value| value / scale).as_slice()).sqrt() * scale
    }

    /// A quantile over all chains.
    ///
    /// # Errors
    ///
    /// As for [`quantile`].
    pub fn quantile(&self, probability: f64) -> Result<f64> {
        quantile(self.as_slice(), probability)
    }

    /// The narrowest interval that contains the fraction `mass` of the draws.
    ///
    /// # Errors
    ///
    /// As for [`hdi`].
    pub fn hdi(&self, mass: f64) -> Result<(f64, f64)> {
        hdi(self.as_slice(), mass)
    }
}

impl Trace {
    /// The E-BFMI of each chain.
    ///
    /// # Errors
    ///
    /// Returns an error if the kernel did not record the `energy` statistic.
    pub fn bfmi(&self) -> Result<Vec<f64>> {
        Ok(self
            .statistic(statistic_names::ENERGY)?
            .chains()
            .into_iter()
            .map(bfmi)
            .collect())
    }
}
