//! What a kernel requires of the runner.

use crate::lower::Parameterization;

/// What a kernel requires of its density and of initialization.
///
/// The default requires no gradient, and allows every optimization of warm-up.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Requirements {
    pub(crate) needs_gradient: bool,
    pub(crate) parameterization: Parameterization,
    /// Whether warm-up may move chains to a mode, and restart those that are stuck.
    pub(crate) initializes_at_mode: bool,
    /// Whether the full Hessian at the mode is worth its cost in any dimension.
    pub(crate) needs_hessian: bool,
    /// Whether warm-up may survey the density, and wrap it to jump between regions.
    pub(crate) allows_survey: bool,
}

impl Default for Requirements {
    fn default() -> Self {
        Self {
            needs_gradient: false,
            parameterization: Parameterization::Adaptive,
            initializes_at_mode: true,
            needs_hessian: false,
            allows_survey: true,
        }
    }
}

impl Requirements {
    /// Whether the kernel needs the gradient. If so, a density without one is an error.
    pub fn gradient(self, needs_gradient: bool) -> Self {
        Self {
            needs_gradient,
            ..self
        }
    }

    /// The coordinates in which the kernel moves. The default is adaptive.
    pub fn parameterization(self, parameterization: Parameterization) -> Self {
        Self {
            parameterization,
            ..self
        }
    }

    /// Whether warm-up may initialize chains near a mode, and restart chains that are stuck. The
    /// default is `true`.
    pub fn mode_initialization(self, initializes_at_mode: bool) -> Self {
        Self {
            initializes_at_mode,
            ..self
        }
    }
}
