//! Exact draws of independent variables conditioned on being in increasing order.

use crate::dist::numeric::{Cdf, Tail};
use crate::math::quadrature::log_sum_exp;
use crate::math::special::ln_1m_exp;
use crate::math::variates;
use crate::{Error, ErrorKind, Result, Rng};

/// The maximum number of breakpoints for one draw. It is a heuristic that bounds the time spent
/// before an error is reported.
const MAX_BREAKPOINT_COUNT: usize = 5000;

/// An exact adaptive rejection sampler over a partition of the real numbers into cells.
///
/// A proposal draws the independent elements conditioned on their cells being in order. It can then
/// be out of order only within a cell, and each rejection splits that cell.
pub(super) struct OrderedRejectionSampler {
    /// The CDF of each element.
    cdfs: Vec<Cdf>,
    /// The boundaries of the cells, in increasing order.
    breakpoints: Vec<f64>,
    /// The log CDF and log survival function of each element at each breakpoint.
    log_tails: Vec<Vec<[f64; 2]>>,
}

/// The smaller of the two tails that contain a cell.
struct EnclosingTail {
    tail: Tail,
    log_probability: f64,
    /// The log fraction of the tail that is outside the cell.
    log_outside_fraction: f64,
}

impl OrderedRejectionSampler {
    pub fn new(cdfs: Vec<Cdf>) -> Self {
        let log_tails = vec![vec![[f64::NEG_INFINITY, 0.0], [0.0, f64::NEG_INFINITY]]; cdfs.len()];
        Self {
            cdfs,
            breakpoints: vec![f64::NEG_INFINITY, f64::INFINITY],
            log_tails,
        }
    }

    pub fn draw(&mut self, rng: &mut Rng, out: &mut [f64]) -> Result<()> {
        while self.breakpoints.len() < MAX_BREAKPOINT_COUNT && self.draw_proposal(rng, out) {
            if out.is_sorted() {
                return Ok(());
            }
            for pair in out.windows(2).filter(|pair| pair[0] > pair[1]) {
                self.insert_breakpoint(pair[0].midpoint(pair[1]));
            }
        }
        Err(Error::new(
            ErrorKind::Convergence,
            "rejection sampling failed, because the elements are too unlikely to be in order",
        ))
    }

    fn insert_breakpoint(&mut self, x: f64) {
        let index = self
            .breakpoints
            .partition_point(|&breakpoint| breakpoint < x);
        self.breakpoints.insert(index, x);
        for (log_tails, cdf) in self.log_tails.iter_mut().zip(&mut self.cdfs) {
            log_tails.insert(index, cdf.log_tails(x));
        }
    }

    fn find_enclosing_tail(&self, element: usize, cell: usize) -> EnclosingTail {
        let [start_log_cdf, start_log_survival] = self.log_tails[element][cell];
        let [end_log_cdf, end_log_survival] = self.log_tails[element][cell + 1];
        let (tail, log_probability, log_outside) = if end_log_cdf < start_log_survival {
            (Tail::Lower, end_log_cdf, start_log_cdf)
        } else {
            (Tail::Upper, start_log_survival, end_log_survival)
        };
        EnclosingTail {
            tail,
            log_probability,
            log_outside_fraction: (log_outside - log_probability).min(0.0),
        }
    }

    /// For each element and cell, computes the log probability that the element is in that cell and
    /// that the cells of the elements up to it are in order.
    fn compute_forward_messages(&self) -> Vec<Vec<f64>> {
        let cell_count = self.breakpoints.len() - 1;
        let mut messages: Vec<Vec<f64>> = Vec::with_capacity(self.cdfs.len());
        for element in 0..self.cdfs.len() {
            let mut log_prefix = if element == 0 { 0.0 } else { f64::NEG_INFINITY };
            let mut message = Vec::with_capacity(cell_count);
            for cell in 0..cell_count {
                if let Some(previous) = messages.last() {
                    log_prefix = log_sum_exp([log_prefix, previous[cell]].into_iter());
                }
                let enclosing = self.find_enclosing_tail(element, cell);
                let log_inside_fraction = ln_1m_exp(enclosing.log_outside_fraction);
                message.push(log_prefix + enclosing.log_probability + log_inside_fraction);
            }
            messages.push(message);
        }
        messages
    }

    /// Fills `out` with a proposal, by forward filtering and backward sampling of the cells.
    /// Returns `false` if no increasing order is possible.
    fn draw_proposal(&mut self, rng: &mut Rng, out: &mut [f64]) -> bool {
        let messages = self.compute_forward_messages();
        let mut cell = self.breakpoints.len() - 2;
        for (element, message) in messages.iter().enumerate().rev() {
            let log_weights = &message[..=cell];
            let log_total = log_sum_exp(log_weights.iter().copied());
            if !log_total.is_finite() {
                return false;
            }
            let probabilities: Vec<f64> = log_weights
                .iter()
                .map(|log_weight| (log_weight - log_total).exp())
                .collect();
            cell = variates::categorical(rng, &probabilities);
            out[element] = self.draw_in_cell(rng, element, cell);
        }
        out.iter().all(|value| !value.is_nan())
    }

    /// Draws `element` conditioned on being in `cell`, by inverse transform sampling.
    fn draw_in_cell(&mut self, rng: &mut Rng, element: usize, cell: usize) -> f64 {
        let enclosing = self.find_enclosing_tail(element, cell);
        let log_fraction =
            (variates::uniform(rng) * enclosing.log_outside_fraction.exp_m1()).ln_1p();
        let cdf = &mut self.cdfs[element];
        let bracket = [
            self.breakpoints[cell].max(cdf.support_bounds[0]),
            self.breakpoints[cell + 1].min(cdf.support_bounds[1]),
        ];
        cdf.find_quantile(
            enclosing.tail,
            enclosing.log_probability + log_fraction,
            bracket,
        )
    }
}
