//! The random number generator and its streams.

use rand::{Rng as _, SeedableRng};

/// The generator of every draw: xoshiro256++, which gives the same sequence on every platform.
pub type Rng = rand::rngs::Xoshiro256PlusPlus;

/// Creates the generator for stream `number` of `seed`. Distinct pairs give distinct, unrelated
/// states.
pub fn stream(seed: u64, number: u64) -> Rng {
    let mut first = Rng::seed_from_u64(seed);
    let mut second = Rng::seed_from_u64(first.next_u64() ^ number);
    let mut state = [0; 32];
    first.fill_bytes(&mut state[..16]);
    second.fill_bytes(&mut state[16..]);
    let mut rng = Rng::from_seed(state);
    // Discard the first outputs, which depend on only part of the state.
    for _ in 0..16 {
        rng.next_u64();
    }
    rng
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn streams_are_reproducible_and_distinct() {
        let mut outputs = HashSet::new();
        for seed in 0..30 {
            for number in 0..30 {
                let output = stream(seed, number).next_u64();
                assert_eq!(output, stream(seed, number).next_u64());
                assert!(outputs.insert(output), "seed {seed}, stream {number}");
            }
        }
    }
}
