//! Remembered verdicts on objects, so that a pass in which nothing has changed sends no request.
//!
//! Comparing a wanted object with a live one takes a dry run, because of defaults and normalisation. A verdict stands
//! while the wanted object, the live one and everything else that was read for it stay the same.

use std::collections::HashMap;

use csikeeper_core::object::Digest;
use csikeeper_core::{Object, Problem, Reason};
use tokio::time::Instant;

use crate::cluster::discovery;
use crate::cluster::time::backoff;
use crate::cluster::watch::Reads;

/// The UID if the object is as wanted and ours; `None` if it is someone else's and used as it is.
pub(super) type Verdict = Result<Option<String>, Problem>;

#[derive(Default)]
pub(super) struct Memos {
    /// The resource's UID and generation. Settings such as `adopt` change verdicts without changing objects.
    spec: Option<Digest>,
    /// By the digest of the wanted object.
    memos: HashMap<Digest, Memo>,
}

struct Memo {
    live: Option<Digest>,
    verdict: Verdict,
    reads: Reads,
    failures: u32,
    retry: Option<Instant>,
    used: bool,
}

impl Memos {
    pub(super) fn begin(&mut self, resource: &Object) {
        let metadata = &resource.json()["metadata"];
        let spec = Digest::of(&[&metadata["uid"], &metadata["generation"]]);
        if self.spec.replace(spec) != Some(spec) {
            self.memos.retain(|_, memo| matches!(memo.verdict, Ok(Some(_))));
        }
        self.memos.values_mut().for_each(|memo| memo.used = false);
    }

    /// Drops what the pass had no use for, and says when the first verdict runs out.
    pub(super) fn end(&mut self) -> Option<Instant> {
        self.memos.retain(|_, memo| memo.used);
        self.memos.values().filter_map(|memo| memo.retry).min()
    }

    /// `live` is the fingerprint in the cache of labelled objects.
    pub(super) fn recall(&mut self, wanted: Digest, live: Option<Digest>) -> Option<&Verdict> {
        let memo = self.memos.get_mut(&wanted)?;
        memo.used = memo.live == live && !memo.reads.changed() && memo.retry.is_none_or(|time| time > Instant::now());
        memo.used.then_some(&memo.verdict)
    }

    /// Whether this pass has found a live object with this fingerprint to be as wanted.
    pub(super) fn vouches_for(&self, live: Digest) -> bool {
        self.memos.values().any(|memo| memo.used && memo.live == Some(live) && memo.verdict.is_ok())
    }

    /// Whether the object was found unserved, in which case there is no cache to ask about it.
    pub(super) fn is_unserved(&self, wanted: Digest) -> bool {
        self.memos.get(&wanted).is_some_and(|memo| memo.verdict.as_ref().is_err_and(is_waiting))
    }

    /// Whether the object has been as wanted before, so that a write to it is a repair.
    pub(super) fn was_settled(&self, wanted: Digest) -> bool {
        self.memos.get(&wanted).is_some_and(|memo| memo.verdict.is_ok())
    }

    pub(super) fn remember(&mut self, wanted: Digest, live: Option<Digest>, verdict: Verdict, reads: Reads) {
        let before = self.memos.get(&wanted).filter(|memo| !memo.reads.changed()).map_or(0, |memo| memo.failures);
        let failures = if verdict.is_ok() { 0 } else { before + 1 };
        let delay = verdict.as_ref().err().and_then(|problem| match problem.reason() {
            // These end with a change that is watched.
            Reason::Conflict | Reason::ImmutableField | Reason::Deploying => None,
            Reason::MissingReference => (failures <= discovery::TRIES).then(|| backoff(failures)),
            Reason::Forbidden | Reason::RequestFailed => Some(backoff(failures.min(5))),
            // An admission policy may change its mind, but rarely does.
            _ => Some(backoff(failures + 5)),
        });
        let retry = delay.map(|delay| Instant::now() + delay);
        self.memos.insert(wanted, Memo { live, verdict, reads, failures, retry, used: true });
    }
}

pub(super) fn is_waiting(problem: &Problem) -> bool {
    problem.reason() == Reason::MissingReference
}
