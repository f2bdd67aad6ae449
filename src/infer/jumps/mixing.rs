//! How a discrete element moved in a warm-up window.

/// A lag-1 autocorrelation above this heuristic value is slow. An AR(1) process then needs more
/// than 4 sweeps for each effective draw.
const MAX_AUTOCORRELATION: f64 = 0.6;

/// The draws of one discrete element in every chain, summarized.
pub(crate) struct ElementMixing {
    /// The distinct values, in ascending order.
    values: Vec<i64>,
    /// Whether the element is constant, differs between chains, or is strongly autocorrelated.
    pub(super) is_slow: bool,
}

impl ElementMixing {
    pub(crate) fn new(chains: &[Vec<f64>]) -> Self {
        let draws = || chains.iter().flatten();
        let draw_count = draws().count() as f64;
        let mean = draws().sum::<f64>() / draw_count;
        let variance = draws().map(|draw| (draw - mean).powi(2)).sum::<f64>() / draw_count;
        let steps = chains.iter().flat_map(|chain| chain.windows(2));
        let mean_squared_step = steps.map(|pair| (pair[1] - pair[0]).powi(2)).sum::<f64>()
            / (draw_count - chains.len() as f64).max(1.0);
        let mut values: Vec<i64> = draws().map(|&draw| draw as i64).collect();
        values.sort_unstable();
        values.dedup();
        Self {
            is_slow: values.len() == 1
                || mean_squared_step < 2.0 * (1.0 - MAX_AUTOCORRELATION) * variance,
            values,
        }
    }

    pub(crate) fn is_constant(&self) -> bool {
        self.values.len() == 1
    }

    pub(crate) fn has_visited(&self, value: i64) -> bool {
        self.values.binary_search(&value).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constant_and_disagreeing_chains_are_slow() {
        assert!(ElementMixing::new(&[vec![1.0; 4], vec![1.0; 4]]).is_slow);
        assert!(ElementMixing::new(&[vec![0.0; 4], vec![1.0; 4]]).is_slow);
        let mixing = ElementMixing::new(&[vec![0.0, 2.0, 2.0, 0.0], vec![2.0, 0.0, 0.0, 0.0]]);
        assert!(!mixing.is_slow && mixing.has_visited(2) && !mixing.has_visited(1));
    }
}
