//! A SIMD vector of `LANES` values.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::{Add, Div, Mul, Neg, Sub};

use fearless_simd::SimdFloat as _;
use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};

use super::elementary::{self, EXPONENT_SHIFTER, FloatBits, TWO_TO_52};
use super::float::{LANES, Pack, SimdFloat, inline_methods};

/// A SIMD vector in registers, for the instruction set `S`.
#[derive(Clone, Copy)]
pub(crate) struct SimdVector<S: Simd>(f64x8<S>);

impl<S: Simd> SimdVector<S> {
    /// Returns `value` in every lane.
    #[inline(always)]
    pub(crate) fn from_scalar(simd: S, value: f64) -> Self {
        Self(f64x8::splat(simd, value))
    }

    #[inline(always)]
    pub(crate) fn from_pack(simd: S, pack: &Pack) -> Self {
        Self(f64x8::load_array_ref(simd, pack))
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub(crate) fn reduce_sum(self) -> f64 {
        self.0.reduce_sum()
    }

    /// Keeps the first `count` lanes, and sets the others to `padding`.
    #[inline(always)]
    pub(crate) fn keep_first(self, count: usize, padding: f64) -> Self {
        let lane_indices = Self::from_pack(self.0.simd, &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
        Self::select(
            lane_indices.simd_lt(self.splat(count as u32 as f64)),
            self,
            self.splat(padding),
        )
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<S: Simd> $name for SimdVector<S> {
            type Output = Self;
            inline_methods! {
                $method(self: Self, other: Self) -> Self = Self(self.0.$method(other.0));
            }
        }
        impl<S: Simd> $name<f64> for SimdVector<S> {
            type Output = Self;
            inline_methods! {
                $method(self: Self, other: f64) -> Self = Self(self.0.$method(other));
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd> Neg for SimdVector<S> {
    type Output = Self;
    inline_methods! { neg(self: Self) -> Self = Self(-self.0); }
}

/// Calls a function of `elementary`. It is inlined, except for SSE2: each copy is largest there, at
/// four registers for a vector, and a separate function can use those instructions too.
macro_rules! call_elementary {
    ($function:ident, $x:expr) => {
        if const { cfg!(target_arch = "x86_64") && <S::f64s as SimdBase<S>>::LEN == 2 } {
            call_without_inlining(elementary::$function, $x)
        } else {
            elementary::$function($x)
        }
    };
}

#[inline(never)]
fn call_without_inlining<T>(function: impl FnOnce(T) -> T, x: T) -> T {
    function(x)
}

impl<S: Simd> SimdFloat for SimdVector<S> {
    type Mask = mask64x8<S>;
    const WIDTH: usize = LANES;

    #[inline(always)]
    fn with_target_features<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.simd.vectorize(body)
    }

    inline_methods! {
        to_pack(self: Self) -> Pack = self.0.to_array();
        splat(self: Self, value: f64) -> Self = Self::from_scalar(self.0.simd, value);
        load(self: Self, values: &[f64]) -> Self =
            Self(f64x8::from_slice(self.0.simd, &values[..LANES]));
        store(self: Self, values: &mut [f64]) -> () = self.0.store_slice(&mut values[..LANES]);
        simd_lt(self: Self, other: Self) -> Self::Mask = self.0.simd_lt(other.0);
        simd_le(self: Self, other: Self) -> Self::Mask = self.0.simd_le(other.0);
        simd_eq(self: Self, other: Self) -> Self::Mask = self.0.simd_eq(other.0);
        select(mask: Self::Mask, if_true: Self, if_false: Self) -> Self =
            Self(mask.select(if_true.0, if_false.0));
        any(mask: Self::Mask) -> bool = mask.any_true();
        mul_add(self: Self, factor: Self, addend: Self) -> Self =
            Self(self.0.mul_add(factor.0, addend.0));
        abs(self: Self) -> Self = Self(self.0.abs());
        sqrt(self: Self) -> Self = Self(self.0.sqrt());
        floor(self: Self) -> Self = Self(self.0.floor());
        exp(self: Self) -> Self = call_elementary!(exp, self);
        exp_m1(self: Self) -> Self = call_elementary!(exp_m1, self);
        ln(self: Self) -> Self = call_elementary!(ln, self);
        ln_1p(self: Self) -> Self = call_elementary!(ln_1p, self);
        ln_gamma(self: Self) -> Self = call_elementary!(ln_gamma, self);
        map_lanes(self: Self, other: Self, function: fn(f64, f64) -> f64) -> Self = {
            let pack = apply_per_lane(self.to_pack(), other.to_pack(), function);
            Self::from_pack(self.0.simd, &pack)
        };
    }
}

impl<S: Simd> FloatBits for SimdVector<S> {
    #[inline(always)]
    fn shift_into_exponent(self) -> Self {
        Self(f64x8::from_bits(self.0.to_bits() << 52))
    }

    #[inline(always)]
    fn split_exponent(self) -> (Self, Self) {
        let bits = self.0.to_bits() + (1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
        let exponent =
            Self(f64x8::from_bits((bits >> 52) | TWO_TO_52.to_bits())) - EXPONENT_SHIFTER;
        let mantissa = Self(f64x8::from_bits(
            (bits & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits(),
        ));
        (exponent, mantissa)
    }
}

#[inline(never)]
fn apply_per_lane(a: Pack, b: Pack, function: fn(f64, f64) -> f64) -> Pack {
    std::array::from_fn(|lane| function(a[lane], b[lane]))
}
