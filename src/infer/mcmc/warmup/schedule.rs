//! The lengths of the warm-up windows.

use crate::infer::kernel::WindowRequest;
use crate::infer::mcmc::settings::MAX_WARMUP_DRAW_COUNT;
use crate::{Error, ErrorKind, Result};

/// The terminal window is this fraction of a warm-up of fixed length. Stan's is 10% of a short one.
const TERMINAL_WINDOW_DIVISOR: usize = 6;
const MIN_WINDOW_LENGTH: usize = 8;
/// Ends a run whose adapter never requests its terminal window. Built-in adapters stay far below.
const MAX_WINDOW_COUNT: usize = 10_000;

pub(super) enum WindowSchedule {
    /// Windows that double in length, as in Stan, and sum to the length that the user set.
    Fixed {
        /// In reverse order.
        adaptation_windows: Vec<usize>,
        terminal_window: usize,
    },
    /// Each window is as long as the longest that any adapter requests.
    Adaptive {
        window_count: usize,
        total_draw_count: usize,
    },
}

impl WindowSchedule {
    pub(super) fn new(total_draw_count: Option<usize>) -> Self {
        let Some(total_draw_count) = total_draw_count else {
            return Self::Adaptive {
                window_count: 0,
                total_draw_count: 0,
            };
        };
        let min_terminal_window = total_draw_count / TERMINAL_WINDOW_DIVISOR;
        let mut remaining = total_draw_count - min_terminal_window;
        let mut adaptation_windows = Vec::new();
        while remaining >= MIN_WINDOW_LENGTH {
            let length = if remaining >= 2 * MIN_WINDOW_LENGTH {
                remaining / 2
            } else {
                remaining
            };
            adaptation_windows.push(length);
            remaining -= length;
        }
        Self::Fixed {
            adaptation_windows,
            terminal_window: min_terminal_window + remaining,
        }
    }

    /// The length of the next adaptation window, or `None` if adaptation has ended.
    pub(super) fn next_adaptation_window(
        &mut self,
        requests: &[WindowRequest],
    ) -> Result<Option<usize>> {
        if let Self::Fixed {
            adaptation_windows, ..
        } = self
        {
            return Ok(adaptation_windows.pop());
        }
        let lengths = requests.iter().filter_map(|request| match *request {
            WindowRequest::Adapt { draw_count } => Some(draw_count.max(1)),
            WindowRequest::Terminal { .. } => None,
        });
        lengths
            .max()
            .map(|length| self.admit_window(length))
            .transpose()
    }

    /// Whether adaptation has come far enough for a survey. A fixed schedule keeps its last window,
    /// so that the kernel can adapt to what the survey finds.
    pub(super) fn is_survey_due(&self, requests: &[WindowRequest]) -> bool {
        match self {
            Self::Fixed {
                adaptation_windows, ..
            } => adaptation_windows.len() <= 1,
            Self::Adaptive { .. } => requests
                .iter()
                .all(|request| matches!(request, WindowRequest::Terminal { .. })),
        }
    }

    /// The length of the terminal window, which may be 0.
    pub(super) fn terminal_window(&mut self, requests: &[WindowRequest]) -> Result<usize> {
        if let Self::Fixed {
            terminal_window, ..
        } = self
        {
            return Ok(*terminal_window);
        }
        let lengths = requests.iter().map(|request| match *request {
            WindowRequest::Adapt { .. } => 0,
            WindowRequest::Terminal { draw_count } => draw_count,
        });
        self.admit_window(lengths.max().unwrap_or(0))
    }

    /// Counts a window of an adaptive schedule against the limits, and returns its `length`.
    fn admit_window(&mut self, length: usize) -> Result<usize> {
        if let Self::Adaptive {
            window_count,
            total_draw_count,
        } = self
        {
            *window_count += 1;
            *total_draw_count = total_draw_count.saturating_add(length);
            if *window_count > MAX_WINDOW_COUNT || *total_draw_count > MAX_WARMUP_DRAW_COUNT {
                let message = format!(
                    "the kernel's `next_window` requested {total_draw_count} draws in \
                     {window_count} windows, more than the limit of {MAX_WARMUP_DRAW_COUNT} draws \
                     or {MAX_WINDOW_COUNT} windows; return `WindowRequest::Terminal` sooner, or \
                     set `warmup`"
                );
                return Err(Error::new(ErrorKind::Limit, message));
            }
        }
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fixed_schedule_sums_to_its_total() {
        for total in (0..2000).chain([MAX_WARMUP_DRAW_COUNT]) {
            let mut schedule = WindowSchedule::new(Some(total));
            let windows: Vec<usize> =
                std::iter::from_fn(|| schedule.next_adaptation_window(&[]).unwrap()).collect();
            assert!(windows.iter().all(|&length| length >= MIN_WINDOW_LENGTH));
            assert!(windows.iter().skip(1).is_sorted(), "{windows:?}");
            assert_eq!(
                windows.iter().sum::<usize>() + schedule.terminal_window(&[]).unwrap(),
                total
            );
        }
    }

    #[test]
    fn adaptive_schedule_follows_the_longest_request() {
        let adapt = |draw_count| WindowRequest::Adapt { draw_count };
        let terminal = |draw_count| WindowRequest::Terminal { draw_count };
        let mut schedule = WindowSchedule::new(None);
        assert_eq!(
            schedule
                .next_adaptation_window(&[adapt(8), terminal(50), adapt(20)])
                .unwrap(),
            Some(20)
        );
        assert_eq!(
            schedule
                .next_adaptation_window(&[terminal(0), terminal(50)])
                .unwrap(),
            None
        );
        assert_eq!(
            schedule
                .terminal_window(&[terminal(0), terminal(50)])
                .unwrap(),
            50
        );
    }

    #[test]
    fn endless_adaptation_is_an_error() {
        let mut schedule = WindowSchedule::new(None);
        let requests = [WindowRequest::Adapt { draw_count: 0 }];
        let error =
            (0..=MAX_WINDOW_COUNT).find_map(|_| schedule.next_adaptation_window(&requests).err());
        assert_eq!(error.unwrap().kind(), ErrorKind::Limit);
    }
}
