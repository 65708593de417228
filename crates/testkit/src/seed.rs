//! Seeds and sizes of the fault suite and the fuzzers, and random choices that a seed fixes for ever.

use std::env;

/// The first seed.
pub const SEED_VARIABLE: &str = "CSIKEEPER_SEED";
/// How many inputs each fuzzer tries.
pub const CASES_VARIABLE: &str = "CSIKEEPER_FUZZ_CASES";
/// How many seeds each test of the fault suite tries.
pub const ROUNDS_VARIABLE: &str = "CSIKEEPER_FAULT_ROUNDS";
/// How many more events each history of the exhaustive search may have than in its short run.
pub const DEPTH_VARIABLE: &str = "CSIKEEPER_SEARCH_DEPTH";

/// As many seeds in a row as `variable` says, or else `default`. The first is 1 unless [`SEED_VARIABLE`] is set.
///
/// # Panics
///
/// If a variable is set and is no number.
pub fn seeds(variable: &str, default: u64) -> impl Iterator<Item = u64> + use<> {
    let number = |variable: &str, default| {
        let parsed = env::var(variable).map_or(Ok(default), |text| text.parse());
        assert!(parsed.is_ok(), "{variable} must be a whole number");
        parsed.unwrap_or(default)
    };
    let first = number(SEED_VARIABLE, 1);
    (0..number(variable, default)).map(move |offset| first.wrapping_add(offset))
}

/// `SplitMix64`. A library's generator may change its sequence in any release, and a printed seed must stay good.
#[derive(Clone, Debug)]
pub struct Random(u64);

impl Random {
    /// The sequence of this seed.
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// A number below `limit`, or 0.
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        usize::try_from((mixed ^ (mixed >> 31)) % limit.max(1) as u64).unwrap_or_default()
    }

    /// True once in so many times.
    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    /// One of `choices`, which must not be empty.
    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len())]
    }
}
