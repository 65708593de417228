//! The time of one reconcile, and the earliest moment at which a decision that depends on it would change.

use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;

/// How far another machine's clock may be ahead of ours before its timestamps are disregarded.
const SKEW: i64 = 30;

/// Answers questions about time, and remembers when the first answer will change. Times are Unix seconds.
#[derive(Debug)]
pub struct Clock {
    now: i64,
    next: AtomicI64,
}

impl Clock {
    pub fn new(now: i64) -> Self {
        Self { now, next: AtomicI64::new(i64::MAX) }
    }

    /// Whether fewer than `seconds` have passed since `since`.
    pub fn within(&self, since: i64, seconds: i64) -> bool {
        since <= self.now + SKEW && self.before(since + seconds)
    }

    pub fn before(&self, end: i64) -> bool {
        if self.now < end {
            self.next.fetch_min(end, Ordering::Relaxed);
        }
        self.now < end
    }

    /// When to decide again even if nothing in the cluster changes.
    pub fn next(&self) -> Option<i64> {
        Some(self.next.load(Ordering::Relaxed)).filter(|next| *next != i64::MAX)
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    pub fn time(&self) -> Time {
        Time(Timestamp::from_second(self.now).unwrap_or_default())
    }
}

pub(crate) fn seconds(timestamp: &Value) -> Option<i64> {
    Some(timestamp.as_str()?.parse::<Timestamp>().ok()?.as_second())
}

/// A span of seconds in its largest unit.
pub(crate) fn span(seconds: i64) -> String {
    let units = [(86_400, "days"), (3600, "hours"), (60, "minutes")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "seconds"));
    format!("{} {}", seconds.max(0) / size, if seconds == 1 { "second" } else { unit })
}
