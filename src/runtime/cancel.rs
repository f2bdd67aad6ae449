//! Cancellation tokens and deadlines.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crate::Error;

/// A cancellation token, which stops runs from any thread.
///
/// Clones share their state, and cancellation cannot be undone.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops every run that was given this token, as by
    /// [`Sampler::cancel_on`](crate::infer::Sampler::cancel_on).
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Release);
    }

    /// Whether [`cancel`](Self::cancel) has been called.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}

/// The condition on which a run ends early. Once triggered, it stays triggered.
#[derive(Clone, Debug, Default)]
pub(crate) struct StopCondition {
    pub cancel: Option<Cancel>,
    pub deadline: Option<Instant>,
}

impl StopCondition {
    pub(crate) fn is_configured(&self) -> bool {
        self.cancel.is_some() || self.deadline.is_some()
    }

    pub(crate) fn is_triggered(&self) -> bool {
        self.cancel.as_ref().is_some_and(Cancel::is_cancelled)
            || self
                .deadline
                .is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub(crate) fn check(&self) -> Result<(), Stopped> {
        if self.is_triggered() {
            Err(Stopped)
        } else {
            Ok(())
        }
    }
}

/// The stop condition was triggered. It unwinds a computation through `?`, but is not an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stopped;

/// Why a computation that can both fail and be stopped returned no result.
#[derive(Debug)]
pub(crate) enum Interrupt {
    Stopped,
    Failed(Error),
}

impl From<Stopped> for Interrupt {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

impl From<Error> for Interrupt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// How a computation that did not fail ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome<T = ()> {
    Completed(T),
    Stopped,
}

impl<T> Outcome<T> {
    /// Separates cancellation from failure.
    pub(crate) fn from_result(result: Result<T, Interrupt>) -> Result<Self, Error> {
        match result {
            Ok(value) => Ok(Self::Completed(value)),
            Err(Interrupt::Stopped) => Ok(Self::Stopped),
            Err(Interrupt::Failed(error)) => Err(error),
        }
    }
}
