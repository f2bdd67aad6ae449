//! Portable SIMD arithmetic, and the run-time choice of instruction set.

mod buffer;
pub(crate) mod elementary;
mod float;
mod vector;

pub(crate) use buffer::AlignedBuffer;
pub(crate) use float::{LANES, Pack, SimdFloat};
pub(crate) use vector::SimdVector;

/// Evaluates `$body` with the instructions of `$with` enabled. `$with` is a SIMD value, or after
/// the word `level`, the token of an instruction set.
macro_rules! vectorize {
    (level $with:expr, $body:expr) => {
        fearless_simd::Simd::vectorize(
            $with,
            #[inline(always)]
            || $body,
        )
    };
    ($with:expr, $body:expr) => {
        $crate::math::simd::SimdFloat::with_target_features(
            $with,
            #[inline(always)]
            || $body,
        )
    };
}

pub(crate) use vectorize;

/// Evaluates `$body` with `$simd` bound to the token of the best instruction set that `$level`
/// allows, and with that set's instructions enabled.
///
/// `$body` is compiled once for each of AVX-512, AVX2 and SSE2. `fearless_simd::dispatch!` adds a
/// fourth copy for SSE4.2, which is slow to compile and has neither wider vectors than SSE2 nor
/// fused multiply-add.
#[cfg(target_arch = "x86_64")]
macro_rules! dispatch {
    ($level:expr, $simd:pat => $body:expr) => {{
        let level: fearless_simd::Level = $level;
        if let Some(token) = level.as_avx512() {
            $crate::math::simd::dispatch!(@token token, $simd => $body)
        } else if let Some(token) = level.as_avx2() {
            $crate::math::simd::dispatch!(@token token, $simd => $body)
        } else {
            let token = level.as_sse2().expect("every x86-64 CPU has SSE2");
            $crate::math::simd::dispatch!(@token token, $simd => $body)
        }
    }};
    (@token $token:ident, $simd:pat => $body:expr) => {{
        let $simd = $token;
        fearless_simd::Simd::vectorize(
            $token,
            #[inline(always)]
            || $body,
        )
    }};
}

#[cfg(target_arch = "x86_64")]
pub(crate) use dispatch;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) use fearless_simd::dispatch;
