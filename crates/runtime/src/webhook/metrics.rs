//! The webhook's metrics. Every series exists from the start, and no label comes from a request.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use crate::metrics::Validity;
use crate::metrics::text::{Histogram, Page};

/// The values of the `kind` label. Any kind that is not listed counts as `other`.
const KINDS: [&str; 7] = [
    "VolumeSnapshot",
    "VolumeSnapshotContent",
    "VolumeSnapshotClass",
    "VolumeGroupSnapshot",
    "VolumeGroupSnapshotContent",
    "VolumeGroupSnapshotClass",
    "other",
];
const DECISIONS: [&str; 3] = ["allowed", "refused", "failed"];

#[derive(Clone, Copy)]
pub(super) enum Decision {
    Allowed,
    Refused,
    /// Refused, because what the rules needed could not be read.
    Failed,
}

#[derive(Default)]
pub(super) struct Metrics(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    decisions: [[u64; DECISIONS.len()]; KINDS.len()],
    bad_requests: u64,
    durations: Histogram,
    certificate: Option<Validity>,
}

impl Metrics {
    pub(super) fn review(&self, kind: &str, decision: Decision, time: Duration) {
        let kind = KINDS.iter().position(|known| *known == kind).unwrap_or(KINDS.len() - 1);
        let mut counts = self.lock();
        counts.decisions[kind][decision as usize] += 1;
        counts.durations.observe(time);
    }

    pub(super) fn bad_request(&self) {
        self.lock().bad_requests += 1;
    }

    pub(super) fn serving(&self, certificate: Option<Validity>) {
        self.lock().certificate = certificate;
    }

    pub(super) fn page(&self) -> Page {
        let (counts, mut page) = (self.lock(), Page::default());
        let mut family = page.counter("csikeeper_admission_decisions_total", "Reviews that were answered.");
        for (kind, decisions) in KINDS.iter().zip(counts.decisions) {
            for (decision, count) in DECISIONS.iter().zip(decisions) {
                family.add(&[("kind", kind), ("decision", decision)], count);
            }
        }
        page.counter("csikeeper_admission_bad_requests_total", "Reviews that were malformed, too large or too slow.")
            .add(&[], counts.bad_requests);
        page.histogram("csikeeper_admission_duration_seconds", "How long a review takes to read and decide.")
            .add_histogram(&[], &counts.durations);
        if let Some((not_before, not_after)) = counts.certificate {
            page.gauge(
                "csikeeper_webhook_certificate_expiry_timestamp_seconds",
                "When the served certificate expires.",
            )
            .add(&[], not_after);
            page.gauge("csikeeper_webhook_certificate_lifetime_seconds", "How long it is valid in all.")
                .add(&[], not_after - not_before);
        }
        page
    }

    fn lock(&self) -> MutexGuard<'_, Counts> {
        crate::cluster::watch::lock(&self.0)
    }
}
