//! Credible intervals and quantiles.

use crate::{Error, ErrorKind, Result};

/// A kind of credible interval, with its probability mass.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interval {
    /// The narrowest interval, which is the highest-density interval of a unimodal distribution.
    Hdi(f64),
    /// The interval that leaves equal mass on each side.
    EqualTailed(f64),
}

impl Default for Interval {
    /// The 94% highest-density interval.
    fn default() -> Self {
        Self::Hdi(0.94)
    }
}

impl Interval {
    pub(crate) fn mass(self) -> f64 {
        let (Self::Hdi(mass) | Self::EqualTailed(mass)) = self;
        mass
    }

    pub(crate) fn validate(self) -> Result<Self> {
        if self.mass() > 0.0 && self.mass() <= 1.0 {
            return Ok(self);
        }
        let message = format!(
            "an interval's `mass` must be in (0, 1], such as 0.94, got {}",
            self.mass()
        );
        Err(Error::new(ErrorKind::Settings, message))
    }

    /// The inner interval that a plot draws inside this one: 50%, or half the mass if this interval
    /// is too close to 50% for the two to be distinguished.
    #[cfg(feature = "plot")]
    pub(crate) fn inner_interval(self) -> Self {
        let mass = if self.mass() > 0.6 {
            0.5
        } else {
            self.mass() / 2.0
        };
        if matches!(self, Self::Hdi(_)) {
            Self::Hdi(mass)
        } else {
            Self::EqualTailed(mass)
        }
    }

    /// The column headings of the two endpoints, such as `hdi_3%` and `hdi_97%`.
    pub(crate) fn headings(self) -> [String; 2] {
        let kind = if matches!(self, Self::Hdi(_)) {
            "hdi"
        } else {
            "eti"
        };
        let tail = (1.0 - self.mass()) / 2.0;
        [tail, 1.0 - tail].map(|probability| format!("{kind}_{}", format_percent(probability)))
    }

    /// Computes the endpoints from `sorted`, which must be non-empty and ascending.
    pub(crate) fn compute_endpoints(self, sorted: &[f64]) -> (f64, f64) {
        match self {
            Self::Hdi(mass) => {
                let span = ((mass * sorted.len() as f64) as usize).min(sorted.len() - 1);
                let candidates = sorted.iter().copied().zip(sorted[span..].iter().copied());
                candidates
                    .reduce(|best, next| {
                        if next.1 - next.0 < best.1 - best.0 {
                            next
                        } else {
                            best
                        }
                    })
                    .expect("the span is less than the length")
            }
            Self::EqualTailed(mass) => {
                let tail = (1.0 - mass) / 2.0;
                (
                    quantile_of_sorted(sorted, tail),
                    quantile_of_sorted(sorted, 1.0 - tail),
                )
            }
        }
    }
}

impl std::fmt::Display for Interval {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} {}",
            format_percent(self.mass()),
            if matches!(self, Self::Hdi(_)) {
                "HDI"
            } else {
                "interval"
            }
        )
    }
}

fn format_percent(fraction: f64) -> String {
    format!("{}%", (fraction * 1e8).round() / 1e6)
}

/// A quantile by linear interpolation between order statistics (Hyndman and Fan's type 7).
pub(crate) fn quantile_of_sorted(sorted: &[f64], probability: f64) -> f64 {
    let position = probability * (sorted.len() - 1) as f64;
    let below = sorted[position.floor() as usize];
    let above = sorted[position.ceil() as usize];
    if below == above {
        below
    } else {
        below + (above - below) * position.fract()
    }
}
