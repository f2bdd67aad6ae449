//! Checks on counts and on memory, made before a run starts.

use std::ops::RangeInclusive;

use crate::{Error, ErrorKind, Result};

/// Bytes in a gibibyte. Sizes are `f64`, so that no product of counts can overflow.
pub(crate) const GIB: f64 = 1_073_741_824.0;

/// Allocations below this many bytes are assumed to succeed.
const MIN_PROBED_BYTES: f64 = 1e7;

/// Checks that `count` is in `allowed`. `parameter` is the name of the setter that the user called.
pub(crate) fn check_count(
    parameter: &str,
    count: usize,
    allowed: RangeInclusive<usize>,
) -> Result<()> {
    let (min, max) = allowed.into_inner();
    if count < min {
        let message = format!("`{parameter}` must be at least {min}, got {count}");
        return Err(Error::new(ErrorKind::Settings, message));
    }
    if count > max {
        let message = format!("`{parameter}` must be at most the limit of {max}, got {count}");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}

/// Checks that `value_count` values of type `f64` fit in `max_bytes`, and can be allocated.
pub(crate) fn check_draw_memory(value_count: f64, max_bytes: f64, remedy: &str) -> Result<()> {
    let bytes = value_count * size_of::<f64>() as f64;
    // The reservation touches no page: it only asks whether the system could provide the memory.
    let can_allocate = || {
        std::hint::black_box(&mut Vec::<u8>::new())
            .try_reserve_exact(bytes as usize)
            .is_ok()
    };
    if bytes <= max_bytes && (bytes < MIN_PROBED_BYTES || can_allocate()) {
        return Ok(());
    }
    let message = format!(
        "the draws would take {:.1} GiB, more than the memory or the limit of {} GiB; {remedy}",
        bytes / GIB,
        max_bytes / GIB
    );
    Err(Error::new(ErrorKind::Limit, message))
}
