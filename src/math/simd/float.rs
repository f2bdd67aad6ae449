//! One interface over `f64` and SIMD vectors of `f64`, so that each formula is written once.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

/// The number of lanes in a SIMD vector. It is the same on every CPU, so that memory layouts and
/// proposal schedules are too.
pub(crate) const LANES: usize = 8;

/// A SIMD vector in memory.
pub(crate) type Pack = [f64; LANES];

/// An `f64` or a SIMD vector of them. The method names follow `std::simd`.
///
/// Constructors take `self` only as proof that the CPU has the instructions of the type.
pub(crate) trait SimdFloat:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    type Mask: Copy
        + BitAnd<Output = Self::Mask>
        + BitOr<Output = Self::Mask>
        + Not<Output = Self::Mask>;

    /// Returns `value` in every lane.
    fn splat(self, value: f64) -> Self;
    /// Loads `WIDTH` values from the start of `values`.
    fn load(self, values: &[f64]) -> Self;
    /// Stores `WIDTH` values at the start of `values`.
    fn store(self, values: &mut [f64]);
    /// The number of lanes.
    const WIDTH: usize;
    /// Returns the lanes as a `Pack`. A scalar is broadcast.
    fn to_pack(self) -> Pack;
    /// Calls `body` with the SIMD instructions enabled. In an unoptimized build it also gets its
    /// own stack frame; one frame for all the inlined formulas would overflow the stack.
    fn with_target_features<R>(self, body: impl FnOnce() -> R) -> R;

    fn simd_lt(self, other: Self) -> Self::Mask;
    fn simd_le(self, other: Self) -> Self::Mask;
    fn simd_eq(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self;
    fn any(mask: Self::Mask) -> bool;

    fn mul_add(self, factor: Self, addend: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn exp(self) -> Self;
    fn exp_m1(self) -> Self;
    fn ln(self) -> Self;
    fn ln_1p(self) -> Self;
    fn ln_gamma(self) -> Self;
    /// Applies the scalar `function` to each lane of `self` and `other`.
    fn map_lanes(self, other: Self, function: fn(f64, f64) -> f64) -> Self;

    /// The maximum, or NaN if either is NaN.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        Self::select(other.simd_lt(self) | !self.simd_eq(self), self, other)
    }

    /// The minimum, or NaN if either is NaN.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        Self::select(self.simd_lt(other) | !self.simd_eq(self), self, other)
    }
}

/// Defines `#[inline(always)]` methods. A method that was not inlined would be compiled without the
/// SIMD instructions.
macro_rules! inline_methods {
    ($($name:ident($($arg:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {
        $(#[inline(always)] fn $name($($arg: $type),*) -> $result { $body })*
    };
}

pub(super) use inline_methods;

impl SimdFloat for f64 {
    type Mask = bool;
    const WIDTH: usize = 1;

    #[inline(always)]
    fn with_target_features<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    inline_methods! {
        to_pack(self: Self) -> Pack = [self; LANES];
        splat(self: Self, value: f64) -> f64 = value;
        load(self: Self, values: &[f64]) -> f64 = values[0];
        store(self: Self, values: &mut [f64]) -> () = values[0] = self;
        simd_lt(self: Self, other: f64) -> bool = self < other;
        simd_le(self: Self, other: f64) -> bool = self <= other;
        simd_eq(self: Self, other: f64) -> bool = self == other;
        select(mask: bool, if_true: f64, if_false: f64) -> f64 =
            if mask { if_true } else { if_false };
        any(mask: bool) -> bool = mask;
        mul_add(self: Self, factor: f64, addend: f64) -> f64 = f64::mul_add(self, factor, addend);
        abs(self: Self) -> f64 = f64::abs(self);
        sqrt(self: Self) -> f64 = f64::sqrt(self);
        floor(self: Self) -> f64 = f64::floor(self);
        exp(self: Self) -> f64 = f64::exp(self);
        exp_m1(self: Self) -> f64 = f64::exp_m1(self);
        ln(self: Self) -> f64 = f64::ln(self);
        ln_1p(self: Self) -> f64 = f64::ln_1p(self);
        ln_gamma(self: Self) -> f64 = libm::lgamma(self);
        map_lanes(self: Self, other: f64, function: fn(f64, f64) -> f64) -> f64 =
            function(self, other);
    }
}
