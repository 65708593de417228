//! What a reconcile has found and done, and when the next one is due.

use std::time::Duration;

use csikeeper_core::object::Clock;
use csikeeper_core::reconcile::apply::Contests;
use csikeeper_core::reconcile::events::Event;
use csikeeper_core::reconcile::rollout::closure::Closures;
use csikeeper_core::reconcile::status::Findings;
use csikeeper_core::{Problem, Reason};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::cluster::time::backoff;
use crate::metrics::Recorder;

pub(super) struct Report {
    pub(super) findings: Findings,
    pub(super) events: Vec<Event>,
    /// Why workloads' pods could not start. A plan shows these, having no workload's health to show them in.
    pub(super) lacking: Vec<Problem>,
    /// The nodes that the gate wants closed.
    pub(super) closures: Closures,
    pub(super) metrics: Recorder,
    /// The edits that have been undone, in this reconcile and earlier ones.
    pub(super) contests: Contests,
    /// When to send a failed request again.
    retry: Option<Instant>,
    /// Reconciles in a row in which a request failed that no watch would repeat.
    failures: u32,
}

/// When the next reconcile must run even if nothing changes.
pub(crate) struct Schedule {
    pub(crate) again: Option<Instant>,
    /// Whether a request failed, and is to be sent again.
    pub(crate) failed: bool,
    /// Whether the status has been left to that reconcile.
    pub(crate) owes_status: bool,
}

impl Report {
    pub(super) fn new(metrics: Recorder) -> Self {
        let (findings, events, lacking, contests) = Default::default();
        Self { findings, events, lacking, closures: Closures::new(), metrics, contests, retry: None, failures: 0 }
    }

    pub(super) fn retry_later(&mut self) {
        if self.retry.is_none() {
            self.failures += 1;
            self.retry = Some(Instant::now() + backoff(self.failures.min(5)));
        }
    }

    /// Drops what a reconcile has gathered, so that the next starts afresh.
    pub(super) fn abandon(&mut self) {
        (self.findings, self.events, self.lacking, self.closures, self.retry) = Default::default();
    }

    /// Ends a reconcile. `expiries` are when its remembered answers run out.
    pub(super) fn finish(&mut self, clock: &Clock, expiries: [Option<Instant>; 2]) -> Schedule {
        let is_refusal = |problem: &Problem| matches!(problem.reason(), Reason::Forbidden | Reason::RequestFailed);
        let failed = self.retry.is_some() || self.findings.problems.iter().any(is_refusal);
        if self.retry.is_none() {
            self.failures = 0;
        }
        let timer = clock
            .next()
            .and_then(|second| Timestamp::from_second(second).ok())
            .map(|time| Instant::now() + Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default());
        let again = [timer, self.retry].into_iter().chain(expiries).flatten().min();
        self.abandon();
        Schedule { again, failed, owes_status: false }
    }
}
