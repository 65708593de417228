//! The operator's metrics. Each reconcile records what it has found, so a scrape causes no API request.

mod export;
pub(crate) mod text;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use csikeeper_core::api::{Phase, ProbeReport, ProbeTiming, RolloutState, Status};
use csikeeper_core::model::ownership::Owner;
use csikeeper_core::reconcile::status::WARNINGS;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use self::text::Histogram;

const CONDITIONS: [&str; 5] = ["Ready", "Available", "Progressing", "Degraded", "Upgradeable"];
/// These are absent from a status unless they are true.
const OCCASIONAL: [&str; 3] = ["Stalled", WARNINGS[0], WARNINGS[1]];

#[derive(Clone, Default)]
pub(crate) struct Metrics(Arc<Mutex<All>>);

/// Records for one resource. Dropping it ends that resource's series.
pub(crate) struct Recorder {
    metrics: Metrics,
    key: Key,
}

/// From and until when a certificate is valid, in Unix seconds.
pub(crate) type Validity = (i64, i64);

/// A resource's kind and name.
type Key = (String, String);

#[derive(Default)]
struct All {
    leading: bool,
    resources: BTreeMap<Key, Resource>,
    /// Reconcile durations by kind, not by resource, because each histogram is many series.
    durations: BTreeMap<String, Histogram>,
    /// The conditions of StorageConfig.
    settings: Conditions,
}

#[derive(Default)]
struct Resource {
    reported: Option<Reported>,
    reconciles: u64,
    errors: u64,
    repairs: u64,
    evictions: u64,
    /// How many probes have passed, and how many have failed.
    probes: [u64; 2],
    /// Each certificate's validity, by the `namespace/name` of its Secret.
    certificates: Vec<(String, Validity)>,
}

/// What is exported of a status.
struct Reported {
    conditions: Conditions,
    phase: Option<Phase>,
    reason: String,
    /// The counts of desired, updated, ready and registered nodes.
    nodes: Option<[i64; 4]>,
    awaiting_startup: Option<i64>,
    rollout: Option<RolloutState>,
    closed_nodes: i64,
    next_window: Option<i64>,
    probe: Option<Probe>,
}

/// Each condition type with its status, which is `None` for Unknown.
type Conditions = Vec<(&'static str, Option<bool>)>;

struct Probe {
    passed: bool,
    finished: i64,
    steps: Vec<ProbeTiming>,
}

impl Metrics {
    pub(crate) fn lead(&self) {
        self.lock().leading = true;
    }

    pub(crate) fn recorder(&self, owner: &Owner) -> Recorder {
        Recorder { metrics: self.clone(), key: (owner.kind.clone(), owner.name.clone()) }
    }

    /// Records the conditions of the StorageConfig. An empty list means that there is no StorageConfig.
    pub(crate) fn settings(&self, conditions: &[Condition]) {
        self.lock().settings = digest(conditions);
    }

    fn lock(&self) -> MutexGuard<'_, All> {
        crate::cluster::watch::lock(&self.0)
    }
}

impl Recorder {
    pub(crate) fn reconcile(&self, time: Duration, failed: bool) {
        self.metrics.lock().durations.entry(self.key.0.clone()).or_default().observe(time);
        self.update(|resource| {
            resource.reconciles += 1;
            resource.errors += u64::from(failed);
        });
    }

    /// Records the resource's status, and the report of its last scheduled probe.
    pub(crate) fn status(&self, status: &Status, probe: Option<&ProbeReport>) {
        let mut conditions = digest(&status.conditions);
        conditions.extend(OCCASIONAL.map(|type_| (type_, Some(status.condition(type_).is_some()))));
        let reported = Reported {
            conditions,
            phase: status.phase,
            reason: status.condition("Ready").map(|ready| ready.reason.clone()).unwrap_or_default(),
            nodes: status.nodes.as_ref().map(|nodes| [nodes.desired, nodes.updated, nodes.ready, nodes.registered]),
            rollout: status.rollout.as_ref().map(|rollout| rollout.state),
            awaiting_startup: status.nodes.as_ref().and_then(|nodes| nodes.awaiting_startup),
            closed_nodes: status.rollout.as_ref().and_then(|rollout| rollout.closed_nodes).unwrap_or(0),
            next_window: status.rollout.as_ref().and_then(|it| Some(it.next_window.as_ref()?.0.as_second())),
            probe: probe.map(|report| Probe {
                passed: report.failure.is_none(),
                finished: report.finished.0.as_second(),
                steps: report.steps.clone(),
            }),
        };
        self.update(|resource| resource.reported = Some(reported));
    }

    /// Resets the resource's metrics once the operator has let it go. Another finalizer may keep the resource itself
    /// for a long time.
    pub(crate) fn released(&self) {
        self.update(|resource| *resource = Resource::default());
    }

    pub(crate) fn repair(&self) {
        self.update(|resource| resource.repairs += 1);
    }

    pub(crate) fn evictions(&self, count: u64) {
        self.update(|resource| resource.evictions += count);
    }

    pub(crate) fn probe(&self, report: &ProbeReport) {
        self.update(|resource| resource.probes[usize::from(report.failure.is_some())] += 1);
    }

    pub(crate) fn certificates(&self, certificates: Vec<(String, Validity)>) {
        self.update(|resource| resource.certificates = certificates);
    }

    fn update(&self, change: impl FnOnce(&mut Resource)) {
        change(self.metrics.lock().resources.entry(self.key.clone()).or_default());
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.metrics.lock().resources.remove(&self.key);
    }
}

fn digest(conditions: &[Condition]) -> Conditions {
    let one = |type_: &'static str| {
        let status = &conditions.iter().find(|condition| condition.type_ == type_)?.status;
        Some((type_, (status != "Unknown").then_some(status == "True")))
    };
    CONDITIONS.into_iter().filter_map(one).collect()
}
