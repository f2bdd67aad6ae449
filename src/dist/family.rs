//! The trait that defines a univariate family, built-in or user-defined.

use super::parameter::Parameter;
use super::tails::Tails;
use super::types::{Dist, DistributionImpl, LocationScale, first_args};
use crate::expr::Expr;
use crate::transform::Support;
use crate::{Result, Rng};

/// A family of univariate distributions with `N` parameters.
///
/// Only the name, the parameters and the log density are required. Gradients come from automatic
/// differentiation, and the CDF, quantiles, moments and draws from numerical integration. Implement
/// the other methods to make those fast. Every method may assume that the parameters are valid and
/// that `x` is in the support.
///
/// ```
/// use priory::dist::{Dist, Family, Parameter};
/// use priory::expr::{Expr, ln, square};
/// use priory::transform::Support;
///
/// struct Rayleigh;
///
/// impl Family<1> for Rayleigh {
///     const NAME: &str = "Rayleigh";
///     const PARAMETERS: [Parameter; 1] = [Parameter::positive("sigma")];
///
///     fn support(&self, _: &[Expr; 1]) -> Support {
///         Support::positive()
///     }
///
///     fn log_density(&self, x: &Expr, [sigma]: &[Expr; 1]) -> Expr {
///         ln(x) - 2.0 * ln(sigma) - 0.5 * square(x / sigma)
///     }
/// }
///
/// let wind = Dist::new(Rayleigh, [2.0.into()]);
/// ```
pub trait Family<const N: usize>: Send + Sync + 'static {
    /// The name, for messages and graphs.
    const NAME: &str;

    /// The parameters, in order.
    const PARAMETERS: [Parameter; N];

    /// Whether the support excludes its finite bounds, as a log-normal's excludes 0.
    const OPEN: bool = false;

    /// The set of values that the distribution can take. The default is all real numbers.
    fn support(&self, _parameters: &[Expr; N]) -> Support {
        Support::real()
    }

    /// The log density or log mass of each element of `x`, including the normalizing constant.
    fn log_density(&self, x: &Expr, parameters: &[Expr; N]) -> Expr;

    /// The log CDF and log survival function at `x`.
    fn tails(&self, _x: &Expr, _parameters: &[Expr; N]) -> Option<Tails> {
        None
    }

    /// The smallest value at which the CDF reaches `p`, for `0 < p < 1`.
    fn quantile(&self, _p: f64, _parameters: [f64; N]) -> Option<f64> {
        None
    }

    /// One random draw, or `None` to use inverse transform sampling.
    fn draw(&self, _rng: &mut Rng, _parameters: [f64; N]) -> Option<f64> {
        None
    }

    /// The mean and the standard deviation: infinite where they diverge, and NaN where they are
    /// undefined.
    fn moments(&self, _parameters: [f64; N]) -> Option<(f64, f64)> {
        None
    }

    /// The distribution as an affine function of a standard one, which enables non-centered
    /// parameterization.
    fn location_scale(&self, _parameters: &[Expr; N]) -> Option<LocationScale> {
        None
    }
}

impl Dist {
    /// The member of `family` with the given parameters.
    #[track_caller]
    pub fn new<const N: usize, F: Family<N>>(family: F, parameters: [Expr; N]) -> Self {
        if F::PARAMETERS.iter().any(|parameter| parameter.rank > 0) {
            return Self::unsupported(
                F::NAME,
                "the parameters of a Family must be scalars; use a JointFamily for vectors",
            );
        }
        Self::from_impl(
            UnivariateImpl::<N, F>(family),
            F::PARAMETERS.to_vec(),
            parameters.into(),
        )
    }
}

/// Adapts a `Family` to `DistributionImpl`.
struct UnivariateImpl<const N: usize, F>(F);

fn scalar_args<const N: usize>(args: &[&[f64]]) -> [f64; N] {
    std::array::from_fn(|index| args[index][0])
}

impl<const N: usize, F: Family<N>> DistributionImpl for UnivariateImpl<N, F> {
    fn name(&self) -> String {
        F::NAME.into()
    }

    fn support(&self, args: &[Expr]) -> Support {
        self.0.support(first_args(args))
    }

    fn is_open(&self) -> bool {
        F::OPEN
    }

    fn log_density(&self, x: &Expr, args: &[Expr]) -> Expr {
        self.0.log_density(x, first_args(args))
    }

    fn tails(&self, x: &Expr, args: &[Expr]) -> Option<Tails> {
        self.0.tails(x, first_args(args))
    }

    fn quantile(&self, p: f64, args: &[&[f64]]) -> Option<f64> {
        self.0.quantile(p, scalar_args(args))
    }

    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool> {
        let Some(value) = self.0.draw(rng, scalar_args(args)) else {
            return Ok(false);
        };
        out[0] = value;
        Ok(true)
    }

    fn draw_batch(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> bool {
        let args: &[&[f64]; N] = first_args(args);
        for (index, element) in out.iter_mut().enumerate() {
            let parameters = args.map(|values| values[index.min(values.len() - 1)]);
            let Some(value) = self.0.draw(rng, parameters) else {
                return false;
            };
            *element = value;
        }
        true
    }

    fn moments(&self, args: &[&[f64]]) -> Option<(f64, f64)> {
        self.0.moments(scalar_args(args))
    }

    fn location_scale(&self, args: &[Expr]) -> Option<LocationScale> {
        self.0.location_scale(first_args(args))
    }
}

/// Declares a family's type, its positional constructor, and its constructors for named arguments,
/// which take the names in sorted order. Each body sees its arguments as `Expr`s.
macro_rules! constructors {
    (
        $(#[$doc:meta])* $name:ident($($arg:ident),*) $(=> $body:expr)?;
        $($(#[$named_doc:meta])* $with:ident($($named:ident),*) => $named_body:expr;)*
    ) => {
        $(#[$doc])*
        #[allow(non_snake_case)]
        #[track_caller]
        pub fn $name($($arg: impl Into<$crate::expr::Expr>),*) -> $crate::dist::Dist {
            $(let $arg: $crate::expr::Expr = $arg.into();)*
            $crate::dist::family::constructors!(@body $name [$($arg),*] $($body)?)
        }

        #[doc = concat!("The constructors of [`", stringify!($name), "()`] with named arguments.")]
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        pub struct $name {}

        #[allow(non_snake_case)]
        impl $name {$(
            #[doc = concat!(
                "`", stringify!($name), "` with the named arguments:",
                $(" `", stringify!($named), "`",)* "."
            )]
            $(#[$named_doc])*
            #[track_caller]
            pub fn $with($($named: impl Into<$crate::expr::Expr>),*) -> $crate::dist::Dist {
                $(let $named: $crate::expr::Expr = $named.into();)*
                $named_body
            }
        )*}
    };
    (@body $name:ident [$($arg:ident),*]) => { $crate::dist::Dist::new($name {}, [$($arg),*]) };
    (@body $name:ident [$($arg:ident),*] $body:expr) => { $body };
}

pub(super) use constructors;
