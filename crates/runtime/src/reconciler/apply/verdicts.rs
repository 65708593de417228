//! The remembered verdicts on a resource's objects.
//!
//! Comparing a wanted object with a live one takes a dry run, because of defaults and normalisation. A verdict stands
//! while the wanted object, the live one and everything else that was read for it stay the same.

use csikeeper_core::Problem;
use csikeeper_core::object::Digest;
use csikeeper_core::reconcile::apply::Verdict;
use tokio::time::Instant;

use crate::cluster::memo::Memos;
use crate::cluster::watch::Reads;

/// By the digest of the wanted object: the fingerprint of the live one if that has our label, and the verdict.
#[derive(Default)]
pub(in crate::reconciler) struct VerdictCache(Memos<(Option<Digest>, Verdict)>);

impl VerdictCache {
    /// Starts a reconcile. Settings such as `adopt` change verdicts without changing objects, so after a change of the
    /// spec only those on our own objects stand.
    pub(in crate::reconciler) fn begin(&mut self, spec_has_changed: bool) {
        self.0.begin(|(_, verdict)| !spec_has_changed || matches!(verdict, Verdict::Ours(_)));
    }

    /// Ends a reconcile, and says when the first verdict runs out.
    pub(in crate::reconciler) fn end(&mut self) -> Option<Instant> {
        self.0.end()
    }

    /// The fingerprints of the live objects that this reconcile has found to be as wanted.
    pub(in crate::reconciler) fn as_wanted(&self) -> Vec<Digest> {
        self.0.used().filter(|(_, verdict)| verdict.problem().is_none()).filter_map(|(live, _)| *live).collect()
    }

    pub(super) fn recall(&mut self, wanted: Digest, live: Option<Digest>) -> Option<Verdict> {
        self.0.recall(wanted, |(known, _)| *known == live).map(|(_, verdict)| verdict.clone())
    }

    /// The last verdict, whether or not it stands.
    pub(super) fn last(&self, wanted: Digest) -> Option<&Verdict> {
        self.0.last(wanted).map(|(_, verdict)| verdict)
    }

    pub(super) fn remember(&mut self, wanted: Digest, live: Option<Digest>, verdict: &Verdict, reads: Reads) {
        self.0.remember(wanted, (live, verdict.clone()), reads, verdict.problem().map(Problem::reason));
    }
}
