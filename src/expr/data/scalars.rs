//! `Data` for primitive numbers and `bool`.

use num_traits::ToPrimitive;

use super::{Data, Dims, Sink};
use crate::Result;

/// An `f64` represents every integer of smaller magnitude than this, 2^53, exactly.
const EXACT_INTEGER_LIMIT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

macro_rules! impl_data_for_floats {
    ($($float:ty)*) => {$(
        impl Data for $float {
            fn measure(_: Option<&Self>, _: &mut Dims) {}

            #[inline]
            fn write(&self, _: &[usize], sink: &mut Sink<'_>) -> Result<()> {
                if self.is_nan() {
                    let description =
                        "NaN; if it is a missing observation, pass `None` to have it imputed";
                    return Err(sink.invalid_value_error(f64::NAN, description));
                }
                sink.push(f64::from(*self));
                Ok(())
            }
        }
    )*};
}

macro_rules! impl_data_for_integers {
    ($($integer:ty)*) => {$(
        impl Data for $integer {
            fn measure(_: Option<&Self>, _: &mut Dims) {}

            #[inline]
            fn write(&self, _: &[usize], sink: &mut Sink<'_>) -> Result<()> {
                let value = self.to_f64().unwrap_or(f64::NAN);
                if value.abs() >= EXACT_INTEGER_LIMIT && num_traits::cast(value) != Some(*self) {
                    let description = format!("{self}, which `f64` cannot represent exactly");
                    return Err(sink.invalid_value_error(value, &description));
                }
                sink.push(value);
                Ok(())
            }
        }
    )*};
}

impl_data_for_floats!(f32 f64);
impl_data_for_integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

impl Data for bool {
    const BOOLEAN: bool = true;

    fn measure(_: Option<&Self>, _: &mut Dims) {}

    #[inline]
    fn write(&self, _: &[usize], sink: &mut Sink<'_>) -> Result<()> {
        sink.push(f64::from(*self));
        Ok(())
    }
}
