//! The present, and how long to wait before a request is sent again.

use std::time::Duration;

use csikeeper_core::object::Clock;
use jiff::Timestamp;

/// The present, for one decision.
pub(crate) fn clock() -> Clock {
    Clock::new(Timestamp::now().as_second())
}

/// The present, in Unix milliseconds.
pub(crate) fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

/// One second after the first failure, doubling up to five minutes.
pub(crate) fn backoff(failures: u32) -> Duration {
    Duration::from_secs(1 << failures.saturating_sub(1).min(9)).min(Duration::from_mins(5))
}
