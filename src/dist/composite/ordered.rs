//! Independent elements, restricted to increasing order.

use std::sync::Arc;

use super::ordered_sampler::OrderedRejectionSampler;
use crate::dist::Dist;
use crate::dist::types::{DistributionImpl, DistributionKind, DistributionSpec};
use crate::expr::axis_ops::{row_sums, tile, trailing_axes};
use crate::expr::{Expr, Shape};
use crate::transform::Support;
use crate::{Result, Rng};

/// The number of simple rejection sampling attempts before `OrderedRejectionSampler` takes over. It
/// is a heuristic that balances cheap independent draws against compiling and inverting the CDFs.
const MAX_REJECTION_ATTEMPTS: usize = 50;

impl Dist {
    /// The distribution restricted to values that increase along the last axis. The density is not
    /// renormalized.
    #[track_caller]
    pub fn ordered(&self) -> Dist {
        if self.error().is_some() || self.unordered_elements().is_some() {
            return self.clone();
        }
        if self.event_rank() > 0
            || self.spec.implementation.has_atoms()
            || self.support().is_discrete()
        {
            return Dist::unsupported(
                &self.name(),
                "only a univariate continuous distribution can be ordered",
            );
        }
        let event_shape =
            (!self.batch_shape.is_scalar()).then(|| trailing_axes(&self.batch_shape, 1));
        let parameters = self
            .spec
            .parameters
            .iter()
            .map(|parameter| parameter.along_event())
            .collect();
        Dist::from_impl(
            OrderedImpl {
                base: self.spec.clone(),
                event_shape,
            },
            parameters,
            self.args.clone(),
        )
    }

    /// The distribution of the elements, if this one is ordered.
    #[track_caller]
    pub(super) fn unordered_elements(&self) -> Option<Dist> {
        let base = self.spec.ordered_base()?;
        Some(Dist::from_shared_impl(
            base.implementation.clone(),
            base.parameters.clone(),
            self.args.clone(),
        ))
    }
}

struct OrderedImpl {
    base: Arc<DistributionSpec>,
    event_shape: Option<Shape>,
}

impl DistributionImpl for OrderedImpl {
    fn name(&self) -> String {
        format!("Ordered {}", self.base.implementation.name())
    }

    fn event_rank(&self) -> usize {
        1
    }

    fn event_shape(&self, _: &[Expr]) -> Result<Option<Shape>> {
        Ok(self.event_shape.clone())
    }

    fn kind(&self) -> DistributionKind<'_> {
        DistributionKind::Ordered { base: &self.base }
    }

    fn support(&self, args: &[Expr]) -> Support {
        let base = self.base.implementation.support(args);
        Support::Ordered {
            lower: base.bounds().0.cloned(),
            upper: base.bounds().1.cloned(),
        }
    }

    fn is_proper(&self, args: &[Expr]) -> bool {
        self.base.implementation.is_proper(args)
    }

    fn log_density(&self, x: &Expr, args: &[Expr]) -> Expr {
        let args = self.base.broadcast_args(args, x.shape());
        let log_densities = self.base.log_density_in_closure(x, &args);
        row_sums(&tile(&log_densities, x.shape()))
    }

    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool> {
        let element_args: Vec<_> = (0..out.len())
            .map(|index| self.base.slice_args(args, index))
            .collect();
        for _ in 0..MAX_REJECTION_ATTEMPTS {
            for (args, value) in element_args.iter().zip(out.chunks_mut(1)) {
                self.base.draw(rng, args, value)?;
            }
            // Sorting equals conditioning on the order only if the elements are identically
            // distributed.
            if element_args.iter().all(|args| *args == element_args[0]) {
                out.sort_by(f64::total_cmp);
            }
            if out.is_sorted() {
                return Ok(true);
            }
        }
        let cdfs = element_args
            .iter()
            .map(|args| self.base.create_cdf(args))
            .collect::<Result<_>>()?;
        OrderedRejectionSampler::new(cdfs).draw(rng, out)?;
        Ok(true)
    }
}
