//! The ranks from simulation-based calibration, and a test of whether they are uniform.

use std::fmt;

use super::digits::{format_fixed, format_significant};
use super::text_table::TextTable;
use crate::math::sort::SortIndirect;
use crate::math::vector::{add_scaled, dot};
use crate::trace::{Warning, WarningKind, format_list};
use crate::{Error, ErrorKind, Result};

/// The family-wise significance level: the probability of a warning when the fits are correct.
const SIGNIFICANCE_LEVEL: f64 = 0.01;
/// The degree of Neyman's smooth test. The closed form of the p-value assumes this value.
pub(crate) const SMOOTH_TEST_DEGREE: usize = 4;
/// The number of bars in the printed rank histogram.
const HISTOGRAM_BIN_COUNT: usize = 8;
/// The norm of `(shift, width)` from which a failure is attributed to location or dispersion. For
/// correct fits the norm exceeds 3 with probability exp(-4.5), about 0.01.
const MIN_ATTRIBUTABLE_NORM: f64 = 3.0;
/// Smaller p-values are printed as an inequality.
const MIN_PRINTED_P_VALUE: f64 = 1e-6;

/// The rank of the true value of one scalar among the posterior draws, in each simulation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranks {
    /// The scalar's name in a trace.
    pub name: String,
    /// The number of draws below the true value, with ties broken at random. These are uniform if
    /// the fits are correct.
    pub ranks: Vec<usize>,
    /// The location component of the test. It is standard normal if the fits are correct, positive
    /// if their draws are too high, and negative if too low.
    pub shift: f64,
    /// The dispersion component of the test. It is standard normal if the fits are correct,
    /// positive if their draws are overdispersed, and negative if underdispersed.
    pub width: f64,
    /// The p-value of Neyman's smooth test of uniformity, of degree 4, without a correction for
    /// multiple comparisons.
    pub p_value: f64,
}

/// The result of [`Model::calibration`](crate::Model::calibration). It prints as a table.
#[derive(Clone, Debug)]
pub struct Calibration {
    rows: Vec<Ranks>,
    max_rank: usize,
    seed: u64,
    warnings: Vec<Warning>,
}

/// The values of the polynomials of degree 0 to [`SMOOTH_TEST_DEGREE`] that are orthonormal under
/// the uniform distribution on `0..rank_count`, by Gram-Schmidt orthogonalization.
fn build_orthonormal_polynomials(rank_count: usize) -> Vec<Vec<f64>> {
    let mut basis: Vec<Vec<f64>> = Vec::new();
    for degree in 0..=SMOOTH_TEST_DEGREE as i32 {
        let mut next: Vec<f64> = (0..rank_count)
            .map(|rank| (2.0 * rank as f64 / (rank_count - 1) as f64 - 1.0).powi(degree))
            .collect();
        for earlier in &basis {
            let projection = dot(&next, earlier) / rank_count as f64;
            add_scaled(&mut next, -projection, earlier);
        }
        let norm = (dot(&next, &next) / rank_count as f64).sqrt();
        basis.push(next.iter().map(|value| value / norm).collect());
    }
    basis
}

impl Ranks {
    fn new(name: String, ranks: Vec<usize>, polynomials: &[Vec<f64>]) -> Self {
        let score = |values: &Vec<f64>| {
            ranks.iter().map(|&rank| values[rank]).sum::<f64>() / (ranks.len() as f64).sqrt()
        };
        let scores: Vec<f64> = polynomials[1..].iter().map(score).collect();
        // The upper tail of a chi-squared with 4 degrees of freedom.
        let half_statistic = 0.5 * dot(&scores, &scores);
        Self {
            name,
            ranks,
            shift: -scores[0],
            width: -scores[1],
            p_value: (1.0 + half_statistic) * (-half_statistic).exp(),
        }
    }

    /// Describes how the posterior is miscalibrated, as the complement of "the posterior is".
    fn describe_miscalibration(&self) -> &'static str {
        match (
            self.shift.abs() > self.width.abs(),
            self.shift > 0.0,
            self.width > 0.0,
        ) {
            _ if self.shift.hypot(self.width) < MIN_ATTRIBUTABLE_NORM => "the wrong shape",
            (true, true, _) => "too high",
            (true, false, _) => "too low",
            (false, _, true) => "too wide",
            (false, _, false) => "too narrow",
        }
    }

    /// Formats a histogram of the ranks, in which a half-height bar is the expected count under
    /// uniformity.
    fn format_histogram(&self, max_rank: usize) -> String {
        let bin_count = HISTOGRAM_BIN_COUNT.min(max_rank + 1);
        let mut counts = vec![0.0; bin_count];
        let mut expected_counts = vec![0.0; bin_count];
        for rank in self.ranks.iter() {
            counts[rank * bin_count / (max_rank + 1)] += 1.0;
        }
        for rank in 0..=max_rank {
            expected_counts[rank * bin_count / (max_rank + 1)] +=
                self.ranks.len() as f64 / (max_rank + 1) as f64
        }
        let bar = |(count, expected): (&f64, f64)| {
            ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][((3.5 * count / expected) as usize).min(7)]
        };
        counts.iter().zip(expected_counts).map(bar).collect()
    }
}

impl Calibration {
    /// Tests the `ranks` of each named scalar, which are in `0..=max_rank`.
    pub(crate) fn new(
        ranks: Vec<(String, Vec<usize>)>,
        max_rank: usize,
        seed: u64,
        mut warnings: Vec<Warning>,
    ) -> Self {
        let polynomials = build_orthonormal_polynomials(max_rank + 1);
        let rows: Vec<Ranks> = ranks
            .into_iter()
            .map(|(name, ranks)| Ranks::new(name, ranks, &polynomials))
            .collect();
        let mut miscalibrated: Vec<&Ranks> = rows
            .iter()
            .filter(|row| row.p_value * (rows.len() as f64) < SIGNIFICANCE_LEVEL)
            .collect();
        miscalibrated.sort_indirect_by(|a, b| a.p_value.total_cmp(&b.p_value));
        if !miscalibrated.is_empty() {
            let message = format!(
                "The fits are not calibrated: the posterior is {}. Check that the fitted model is \
                 the one that generated the data, and that its chains mix.",
                format_list(
                    miscalibrated.iter().map(|row| format!(
                        "{} for `{}`",
                        row.describe_miscalibration(),
                        row.name
                    )),
                    4
                )
            );
            warnings.insert(
                0,
                Warning::new(WarningKind::Miscalibrated, message)
                    .about(miscalibrated.iter().map(|row| &row.name)),
            );
        }
        Self {
            rows,
            max_rank,
            seed,
            warnings,
        }
    }

    /// Empty if every fit ran and converged, and the ranks pass the uniformity test. Correct fits
    /// fail that test with probability 0.01.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The Bonferroni-corrected p-value for the uniformity of all ranks: the minimum of the rows'
    /// p-values times the row count, capped at 1.
    pub fn p_value(&self) -> f64 {
        self.rows
            .iter()
            .map(|row| row.p_value * self.rows.len() as f64)
            .fold(1.0, f64::min)
    }

    /// One row for each scalar that is both simulated and fitted.
    pub fn rows(&self) -> &[Ranks] {
        &self.rows
    }

    /// The row of a scalar such as `mu` or `beta[0]`.
    ///
    /// # Errors
    ///
    /// Returns an error if no row is called `name`.
    pub fn row(&self, name: &str) -> Result<&Ranks> {
        let row = self.rows.iter().find(|row| row.name == name);
        row.ok_or_else(|| {
            Error::new(
                ErrorKind::Name,
                "the calibration has no scalar of this name",
            )
            .in_variable(name)
        })
    }

    /// The number of draws that each true value was ranked among, which is the maximum rank.
    pub fn draws(&self) -> usize {
        self.max_rank
    }

    /// The seed that reproduces the calibration.
    pub fn seed(&self) -> u64 {
        self.seed
    }
}

impl fmt::Display for Calibration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format_row = |row: &Ranks| {
            let p_value = if row.p_value < MIN_PRINTED_P_VALUE {
                format!("<{MIN_PRINTED_P_VALUE:e}")
            } else {
                format_significant(row.p_value, 2)
            };
            vec![
                row.name.clone(),
                row.format_histogram(self.max_rank),
                format_fixed(row.shift, 1),
                format_fixed(row.width, 1),
                p_value,
            ]
        };
        let headings = ["", "ranks", "shift", "width", "p_value"]
            .map(String::from)
            .into();
        TextTable {
            headings,
            lines: self.rows.iter().map(format_row).collect(),
            warnings: self.warnings.clone(),
            notes: Vec::new(),
        }
        .fmt(f)
    }
}
