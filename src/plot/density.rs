//! Kernel density estimates and histograms of draws.

use super::axis::pad_range;
use super::layout::FigureBuilder;
use super::shapes::{Color, Mark, Point, Style};
use crate::stats::{SortedValues, format_significant, min_max, quantile_of_sorted, variance};
use crate::trace::Variable;

/// The number of grid cells of a density estimate, which is about one per two pixels of a panel.
const GRID_SIZE: usize = 200;
/// The maximum number of histogram bins, for legibility.
const MAX_BIN_COUNT: f64 = 60.0;
/// A heuristic: a smaller sample does not resolve the ends of its support or separate modes.
const MIN_LARGE_SAMPLE_SIZE: usize = 200;
/// Each pair is a tail probability and a ratio. The tail is cut if its length exceeds that ratio
/// times the range between the two tails. These are heuristics that trade completeness against
/// resolution.
const TAIL_CUTS: [(f64, f64); 2] = [(0.005, 1.0), (0.025, 1.5)];
/// The factor of the normal reference bandwidth (Silverman 1986).
const SILVERMAN_FACTOR: f64 = 1.06;
/// The interquartile range of the standard normal distribution, as rounded in Silverman's rule.
const NORMAL_IQR: f64 = 1.34;
/// The minimum standard deviation of the kernel, in grid cells. A heuristic that hides the binning.
const MIN_KERNEL_SD: f64 = 0.7;
/// The kernel is truncated at this many standard deviations, where it is 0.03% of its maximum.
const KERNEL_RADIUS: f64 = 4.0;

/// The finite values of a quantity, in ascending order.
pub(super) struct Sample {
    pub sorted: Vec<f64>,
    pub discrete: bool,
    bounds: (f64, f64),
    non_finite_count: usize,
}

impl Sample {
    pub fn new(values: &[f64], variable: &Variable) -> Self {
        let finite: Vec<f64> = values
            .iter()
            .copied()
            .filter(|value| value.is_finite())
            .collect();
        let mut sorted = SortedValues::default();
        sorted.sort(&finite);
        let non_finite_count = values.len() - finite.len();
        Self {
            sorted: sorted.values,
            discrete: variable.discrete,
            bounds: variable.bounds,
            non_finite_count,
        }
    }

    pub fn quantile(&self, probability: f64) -> f64 {
        if self.sorted.is_empty() {
            f64::NAN
        } else {
            quantile_of_sorted(&self.sorted, probability)
        }
    }

    /// The range to plot: that of all values, without any tail that is so long that it would
    /// compress the rest into a spike.
    pub fn plot_range(&self) -> (f64, f64) {
        let (mut low, mut high) = min_max(&self.sorted);
        if self.sorted.len() >= MIN_LARGE_SAMPLE_SIZE {
            let mut outer = (low, high);
            for (tail_probability, max_ratio) in TAIL_CUTS {
                let inner = (
                    self.quantile(tail_probability),
                    self.quantile(1.0 - tail_probability),
                );
                let max_tail_length = if inner.1 > inner.0 {
                    max_ratio * (inner.1 - inner.0)
                } else {
                    f64::INFINITY
                };
                if inner.0 - outer.0 > max_tail_length {
                    low = inner.0;
                }
                if outer.1 - inner.1 > max_tail_length {
                    high = inner.1;
                }
                outer = inner;
            }
        }
        if self.discrete {
            (low.floor(), high.ceil())
        } else {
            (low, high)
        }
    }

    /// Adds notes on the values that a plot of `plot_range` omits.
    pub fn note_omitted_values(
        &self,
        name: &str,
        plot_range: (f64, f64),
        figure: &mut FigureBuilder,
    ) {
        if self.non_finite_count > 0 {
            figure.add_note(format!(
                "{} values of {name} are NaN or infinite, and are left out.",
                self.non_finite_count
            ));
        }
        let outside_count = self.sorted.len() - self.values_within(plot_range).len();
        if outside_count > 0 {
            let percent =
                format_significant(100.0 * outside_count as f64 / self.sorted.len() as f64, 1);
            figure.add_note(format!(
                "{percent}% of the values of {name} lie beyond the axis."
            ));
        }
    }

    fn values_within(&self, (low, high): (f64, f64)) -> &[f64] {
        let start = self.sorted.partition_point(|&value| value < low);
        &self.sorted[start
            ..self
                .sorted
                .partition_point(|&value| value <= high)
                .max(start)]
    }

    /// The bandwidth by Silverman's rule of thumb. The shortest interval that holds a quarter of
    /// the values also bounds the scale, so that distant modes are not oversmoothed.
    fn estimate_bandwidth(&self, span: f64) -> f64 {
        let count = self.sorted.len();
        let scaled: Vec<f64> = self.sorted.iter().map(|value| value / span).collect();
        let mut scales = vec![
            variance(&scaled).sqrt() * span,
            (self.quantile(0.75) - self.quantile(0.25)) / NORMAL_IQR,
        ];
        if count >= MIN_LARGE_SAMPLE_SIZE {
            let quarter_widths = self
                .sorted
                .iter()
                .zip(&self.sorted[count / 4..])
                .map(|(low, high)| high - low);
            scales.push(2.0 * quarter_widths.fold(f64::INFINITY, f64::min));
        }
        SILVERMAN_FACTOR
            * scales
                .into_iter()
                .filter(|&scale| scale > 0.0)
                .fold(span, f64::min)
            * (count as f64).powf(-0.2)
    }

    /// A Gaussian kernel density estimate within `plot_range`, or `None` if the values there are
    /// all equal.
    ///
    /// The kernel is reflected at both ends, so no mass crosses a bound, declared or not.
    pub fn estimate_density(&self, plot_range: (f64, f64)) -> Option<Vec<Point>> {
        let values = self.values_within(plot_range);
        let min = *values.first()?;
        let max = *values.last()?;
        if !(max - min).is_normal() {
            return None;
        }
        let bandwidth = self.estimate_bandwidth(max - min);
        let low = if min > self.sorted[0] {
            plot_range.0
        } else {
            self.extend_endpoint(min, -1.0, self.bounds.0, bandwidth)
        };
        let high = if max < self.sorted[self.sorted.len() - 1] {
            plot_range.1
        } else {
            self.extend_endpoint(max, 1.0, self.bounds.1, bandwidth)
        };
        let step = (high - low) / GRID_SIZE as f64;
        let mut counts = [0.0; GRID_SIZE];
        for value in values {
            counts[(((value - low) / step) as usize).min(GRID_SIZE - 1)] += 1.0;
        }

        let kernel = build_gaussian_kernel((bandwidth / step).max(MIN_KERNEL_SD));
        let normalizer = kernel.iter().sum::<f64>() * self.sorted.len() as f64 * step;
        let mut curve: Vec<Point> = convolve_reflected(&counts, &kernel)
            .into_iter()
            .enumerate()
            .map(|(index, sum)| (low + (index as f64 + 0.5) * step, sum / normalizer))
            .collect();
        curve[0].0 = low;
        curve[GRID_SIZE - 1].0 = high;
        Some(curve)
    }

    /// Extends the extreme `value` in `direction` (1 or -1) to the end of the density's grid. A
    /// small sample gets a margin for the kernel's tail, and a nearby `bound` is used exactly.
    fn extend_endpoint(&self, value: f64, direction: f64, bound: f64, bandwidth: f64) -> f64 {
        let margin = if self.sorted.len() < MIN_LARGE_SAMPLE_SIZE {
            2.5 * bandwidth
        } else {
            0.0
        };
        let distance_to_bound = (bound - value) * direction;
        if (0.0..margin.max(0.25 * bandwidth)).contains(&distance_to_bound) {
            bound
        } else {
            value + direction * margin
        }
    }

    /// Chooses histogram bins for `plot_range`: centered on integers for a discrete quantity, and
    /// otherwise an odd number by the Rice rule.
    pub fn choose_bins(&self, plot_range: (f64, f64)) -> Bins {
        if self.discrete {
            return Bins::for_integers(plot_range);
        }
        let (low, high) = if plot_range.1 > plot_range.0 {
            plot_range
        } else {
            pad_range(plot_range)
        };
        let count =
            (2.0 * (self.sorted.len() as f64).cbrt()).clamp(5.0, MAX_BIN_COUNT) as usize | 1;
        Bins {
            start: low,
            width: (high - low) / count as f64,
            count,
            bar_fraction: 1.0,
        }
    }

    /// The density in each bin, which is a probability if the bin holds one integer.
    pub fn compute_histogram(&self, bins: &Bins) -> Vec<f64> {
        let mut heights = vec![0.0; bins.count];
        let end = bins.start + bins.width * (bins.count as f64 + 1e-9);
        for value in self.values_within((bins.start, end)) {
            let bin = (((value - bins.start) / bins.width) as usize).min(bins.count - 1);
            heights[bin] += 1.0 / (self.sorted.len() as f64 * bins.width);
        }
        heights
    }
}

/// An unnormalized Gaussian kernel of odd length, with standard deviation `sd` in grid cells.
fn build_gaussian_kernel(sd: f64) -> Vec<f64> {
    let radius = ((KERNEL_RADIUS * sd) as usize).min(GRID_SIZE);
    (0..=2 * radius)
        .map(|index| (-0.5 * ((index as f64 - radius as f64) / sd).powi(2)).exp())
        .collect()
}

/// Convolves `counts` with the symmetric `kernel`, reflecting `counts` at both ends.
fn convolve_reflected(counts: &[f64], kernel: &[f64]) -> Vec<f64> {
    let radius = kernel.len() / 2;
    let left = counts[..radius].iter().rev();
    let right = counts[counts.len() - radius..].iter().rev();
    let reflected: Vec<f64> = left.chain(counts).chain(right).copied().collect();
    reflected
        .windows(kernel.len())
        .map(|neighbors| {
            neighbors
                .iter()
                .zip(kernel)
                .map(|(count, weight)| count * weight)
                .sum::<f64>()
        })
        .collect()
}

/// Histogram bins of equal width.
pub(super) struct Bins {
    start: f64,
    pub width: f64,
    count: usize,
    /// The fraction of a bin's width that its bar covers.
    bar_fraction: f64,
}

impl Bins {
    pub fn for_integers((low, high): (f64, f64)) -> Self {
        let values = (high - low + 1.0).clamp(1.0, f64::MAX);
        let width = (values / MAX_BIN_COUNT).ceil();
        Self {
            start: low - 0.5,
            width,
            count: (values / width).ceil() as usize,
            bar_fraction: 0.8,
        }
    }

    pub fn centers(&self) -> impl Iterator<Item = f64> {
        (0..self.count).map(|bin| self.start + (bin as f64 + 0.5) * self.width)
    }

    /// Builds the bars of series `series_index`, one of `series_count` that are drawn side by side.
    pub fn build_bars(
        &self,
        heights: &[f64],
        (series_index, series_count): (usize, usize),
        color: Color,
    ) -> Mark {
        let width = self.bar_fraction * self.width / series_count as f64;
        let lefts = self
            .centers()
            .map(|center| center + (series_index as f64 - series_count as f64 / 2.0) * width);
        Mark::boxes(
            lefts
                .zip(heights)
                .map(|(left, &height)| ((left, 0.0), (left + width, height))),
            color,
        )
    }
}

/// Builds the filled area under `curve`, and its line.
pub(super) fn build_filled_curve(curve: Vec<Point>, color: Color) -> [Mark; 2] {
    let baseline_points = [curve.last(), curve.first()]
        .into_iter()
        .flatten()
        .map(|&(x, _)| (x, 0.0));
    let area = Mark::new(
        curve.iter().copied().chain(baseline_points),
        Style::Filled,
        color.with_opacity(0.16),
    );
    [area, Mark::new(curve, Style::Solid(1.6), color)]
}

/// Up to `max_count` evenly spaced indices in `0..count`.
pub(super) fn select_evenly_spaced(
    count: usize,
    max_count: usize,
) -> impl Iterator<Item = usize> + Clone {
    // The product can overflow a 32-bit `usize`.
    let selected_count = count.min(max_count) as u64;
    (0..selected_count).map(move |index| (index * count as u64 / selected_count) as usize)
}
