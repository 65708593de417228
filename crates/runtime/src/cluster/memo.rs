//! Answers that took requests, remembered so that a reconcile in which nothing has changed sends none.

use std::collections::HashMap;
use std::time::Duration;

use csikeeper_core::Reason;
use csikeeper_core::object::Digest;
use tokio::time::Instant;

use super::discovery;
use super::time::backoff;
use super::watch::Reads;

/// Answers by the digest of their question. One stands until something that was read for it changes or, if it is a
/// failure, until it is time to try again.
pub(crate) struct Memos<T>(HashMap<Digest, Memo<T>>);

struct Memo<T> {
    answer: T,
    reads: Reads,
    failures: u32,
    retry: Option<Instant>,
    /// Whether the present reconcile has found it to stand.
    used: bool,
}

impl<T> Default for Memos<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> Memos<T> {
    /// Starts a reconcile, with only the answers to `keep`.
    pub(crate) fn begin(&mut self, keep: impl Fn(&T) -> bool) {
        self.0.retain(|_, memo| {
            memo.used = false;
            keep(&memo.answer)
        });
    }

    /// Drops what the reconcile had no use for, and says when the first answer runs out.
    pub(crate) fn end(&mut self) -> Option<Instant> {
        self.0.retain(|_, memo| memo.used);
        self.0.values().filter_map(|memo| memo.retry).min()
    }

    /// The answer, if it stands and `is_current`.
    pub(crate) fn recall(&mut self, question: Digest, is_current: impl FnOnce(&T) -> bool) -> Option<&T> {
        let memo = self.0.get_mut(&question)?;
        memo.used =
            is_current(&memo.answer) && !memo.reads.changed() && memo.retry.is_none_or(|time| time > Instant::now());
        memo.used.then_some(&memo.answer)
    }

    /// The last answer, whether or not it stands.
    pub(crate) fn last(&self, question: Digest) -> Option<&T> {
        self.0.get(&question).map(|memo| &memo.answer)
    }

    /// The answers that the present reconcile has recalled or found.
    pub(crate) fn used(&self) -> impl Iterator<Item = &T> {
        self.0.values().filter(|memo| memo.used).map(|memo| &memo.answer)
    }

    /// `reads` is what the answer depends on, and `failure` is its reason if it is a failure.
    pub(crate) fn remember(&mut self, question: Digest, answer: T, reads: Reads, failure: Option<Reason>) {
        let before = self.0.get(&question).filter(|memo| !memo.reads.changed()).map_or(0, |memo| memo.failures);
        let failures = failure.map_or(0, |_| before + 1);
        let retry = failure.and_then(|reason| retry_delay(reason, failures)).map(|delay| Instant::now() + delay);
        self.0.insert(question, Memo { answer, reads, failures, retry, used: true });
    }
}

fn retry_delay(reason: Reason, failures: u32) -> Option<Duration> {
    match reason {
        // These end with a change that is watched, or at a time that the reconcile keeps itself.
        Reason::Conflict | Reason::ImmutableField | Reason::Deploying | Reason::Contested => None,
        Reason::MissingReference => (failures <= discovery::TRIES).then(|| backoff(failures)),
        Reason::Forbidden | Reason::RequestFailed => Some(backoff(failures.min(5))),
        // A hold may rest on more than the watches have shown yet.
        Reason::VolumesInUse => Some(backoff(failures)),
        // An admission policy may change its mind, but rarely does.
        _ => Some(backoff(failures + 5)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_retried_only_if_no_watch_would_show_its_end() {
        let seconds = |reason, failures| retry_delay(reason, failures).map(|delay| delay.as_secs());
        assert_eq!([1, 9].map(|failures| seconds(Reason::Conflict, failures)), [None, None]);
        assert_eq!([1, 3, 4].map(|failures| seconds(Reason::MissingReference, failures)), [Some(1), Some(4), None]);
        assert_eq!([1, 5, 9].map(|failures| seconds(Reason::Forbidden, failures)), [Some(1), Some(16), Some(16)]);
        assert_eq!([1, 9].map(|failures| seconds(Reason::InvalidSpec, failures)), [Some(32), Some(300)]);
    }
}
