//! One probe, from step to step. Times are Unix milliseconds.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Origin, ProbeObject, ProbeResources, SUBCOMMAND, failed, is_the_operators};
use crate::api::{ProbeFailure, ProbeReport, ProbeSpec, ProbeStep, ProbeTiming};
use crate::model::ownership::Owner;
use crate::object::Clock;
use crate::state::ProbeRun;
use crate::state::probe::Crossing;

/// The states of a container that the kubelet does not get past by itself soon.
const CANNOT_START: [&str; 4] =
    ["ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError"];

/// What the pod did to the volume. It travels as the container's termination message.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Exercise {
    pub steps: Vec<ProbeTiming>,
    pub failure: Option<ProbeFailure>,
}

impl ProbeRun {
    pub fn new(owner: &Owner, origin: Origin, spec: &ProbeSpec, key: &str, canary: Option<&str>, now: i64) -> Self {
        let mut run = Self {
            name: super::name(owner, origin, now),
            key: key.to_owned(),
            canary: canary.map(Into::into),
            class: None,
            node: None,
            steps: Vec::new(),
            since: now,
            deadline: now,
            timeout_seconds: spec.timeout_seconds,
            crossing: None,
        };
        run.start_timer(now);
        run
    }

    /// Whether its objects are to be created now. A schedule waits for its last volume to go, so that a driver which
    /// cannot delete does not gather them. A canary does not wait, since it may be the fix.
    pub fn wants_launch(&self, seen: &ProbeResources) -> bool {
        let is_unmounted = self.crossing == Some(Crossing::Unmounting)
            && seen.object("Pod", &self.name).is_none_or(|pod| !pod.is_holder());
        is_unmounted || (self.class.is_none() && self.earlier(seen).is_none())
    }

    /// Whether its first pod is to go, and leave the claim to a second.
    pub fn is_unmounting(&self) -> bool {
        self.crossing == Some(Crossing::Unmounting)
    }

    /// Goes on with a volume that was made under the old plugin, now that the new one runs.
    pub(super) fn resume(&mut self, now: i64) {
        if self.crossing == Some(Crossing::Holding) {
            self.crossing = Some(Crossing::Unmounting);
            self.start_timer(now);
        }
    }

    pub fn launched(&mut self, class: String, now: i64) {
        if self.is_unmounting() {
            self.crossing = Some(Crossing::Reading);
        }
        self.class = Some(class);
        self.start_timer(now);
    }

    pub fn is_deleting(&self) -> bool {
        self.step() == ProbeStep::Delete
    }

    pub fn is_late(&self, clock: &Clock) -> bool {
        !clock.before(self.deadline)
    }

    /// Takes every step that `seen` shows to have passed. Returns the report once the probe has ended.
    pub fn advance(&mut self, seen: &ProbeResources, now: i64, clock: &Clock) -> Option<ProbeReport> {
        if self.class.is_none() {
            let earlier = self.earlier(seen).filter(|_| self.is_late(clock))?;
            let message = format!("{earlier} of an earlier probe still exists; see its events, or delete it");
            return Some(self.fail(ProbeStep::Delete, &message, now));
        }
        if self.is_unmounting() {
            let message = format!(
                "after {} s, the new plugin has not unmounted the volume that the old one mounted; see its log",
                self.timeout_seconds
            );
            return self.is_late(clock).then(|| self.fail(ProbeStep::Mount, &message, now));
        }
        if let Err(ProbeFailure { step, message }) = self.follow(seen, now) {
            return Some(self.fail(step, &message, now));
        }
        if self.crossing == Some(Crossing::Holding) {
            return None;
        }
        let remains = seen.remains(|name| name == self.name);
        if self.is_deleting() && remains.is_empty() {
            self.complete(ProbeStep::Delete, now);
            return Some(self.report(None, now));
        }

        let step = self.step();
        let warnings = seen.warnings.iter().filter(|warning| step_of(&warning.reason, step) == step);
        let warning = warnings.max_by_key(|warning| (warning.is_final, warning.time));
        let plugin =
            if matches!(step, ProbeStep::Provision | ProbeStep::Delete) { "controller" } else { "node plugin" };
        let remedy = format!("see the log of the driver's {plugin}");
        let late = format!("not done after {} s", self.timeout_seconds);
        let message = match (warning, remains.first()) {
            (Some(warning), _) if warning.is_final => format!("{}; {remedy}", warning.text),
            _ if !self.is_late(clock) => return None,
            (Some(warning), _) => format!("{late}: {}", warning.text),
            (None, Some(left)) if self.is_deleting() => format!("{late}: {left} still exists; {remedy}"),
            (None, _) => format!("{late}, with no warning event; {remedy}, or raise the probe's timeoutSeconds"),
        };
        Some(self.fail(step, &message, now))
    }

    pub fn fail(&self, step: ProbeStep, message: &str, now: i64) -> ProbeReport {
        self.report(Some(ProbeFailure { step, message: failed(message).to_string() }), now)
    }

    fn follow(&mut self, seen: &ProbeResources, now: i64) -> Result<(), ProbeFailure> {
        if self.is_deleting() || self.crossing == Some(Crossing::Holding) {
            return Ok(());
        }
        let present = |kind| {
            let message = format!("{kind} {} was deleted while the probe ran", self.name);
            let object = seen.object(kind, &self.name).filter(|object| !object.deleting);
            object.ok_or(ProbeFailure { step: self.step(), message })
        };
        let (claim, pod) = (present("PersistentVolumeClaim")?, present("Pod")?);
        self.node.clone_from(&pod.node);
        // The first pod of a crossing writes in an init container, and its main container only keeps it running.
        let containers =
            if self.crossing == Some(Crossing::Writing) { "initContainerStatuses" } else { "containerStatuses" };
        let state = &pod.status[containers][0]["state"];
        let started = state["running"].is_object() || state["terminated"].is_object();
        if self.step() == ProbeStep::Provision && (started || claim.status["phase"] == "Bound") {
            self.complete(ProbeStep::Provision, now);
        }
        let exercise: Option<Exercise> = serde_json::from_str(text(&state["terminated"]["message"])).ok();
        if self.step() == ProbeStep::Mount && started {
            // The container is often seen only after it has ended, so its own running time is taken off the mount's.
            let inside =
                exercise.iter().flat_map(|it| &it.steps).map(|it| it.milliseconds).fold(0, u64::saturating_add);
            self.complete(ProbeStep::Mount, now.saturating_sub_unsigned(inside));
        }
        let Some(Exercise { steps, failure }) = exercise else {
            return pod_fault(pod, state).map_or(Ok(()), |message| Err(ProbeFailure { step: self.step(), message }));
        };
        if self.crossing == Some(Crossing::Writing) && failure.is_none() {
            // The steps that count are those under the new plugin.
            self.steps.truncate(1);
            self.crossing = Some(Crossing::Holding);
            return Ok(());
        }
        self.steps.extend(steps);
        self.start_timer(now);
        failure.map_or(Ok(()), Err)
    }

    fn step(&self) -> ProbeStep {
        match self.steps.last().map(|timing| timing.step) {
            None => ProbeStep::Provision,
            Some(ProbeStep::Provision) => ProbeStep::Mount,
            Some(ProbeStep::Mount) => ProbeStep::Write,
            Some(ProbeStep::Write) => ProbeStep::Sync,
            Some(ProbeStep::Sync) => ProbeStep::Read,
            Some(ProbeStep::Read | ProbeStep::Delete) => ProbeStep::Delete,
        }
    }

    fn earlier(&self, seen: &ProbeResources) -> Option<String> {
        (self.canary.is_none() && is_the_operators(&self.name)).then_some(())?;
        seen.remains(|name| name != self.name && is_the_operators(name)).into_iter().next()
    }

    fn complete(&mut self, step: ProbeStep, now: i64) {
        let milliseconds = u64::try_from(now.saturating_sub(self.since)).unwrap_or(0);
        self.steps.push(ProbeTiming { step, milliseconds });
        self.since = now;
    }

    fn start_timer(&mut self, now: i64) {
        (self.since, self.deadline) = (now, now / 1000 + 1 + i64::from(self.timeout_seconds));
    }

    fn report(&self, failure: Option<ProbeFailure>, now: i64) -> ProbeReport {
        ProbeReport {
            storage_class: self.class.clone(),
            node: self.node.clone().or_else(|| self.canary.clone()),
            steps: self.steps.clone(),
            failure,
            finished: Time(Timestamp::from_second(now / 1000).unwrap_or_default()),
        }
    }
}

impl Exercise {
    pub fn pass(&mut self, step: ProbeStep, took: Duration) {
        self.steps.push(ProbeTiming { step, milliseconds: took.as_millis().try_into().unwrap_or(u64::MAX) });
    }

    pub fn fail(&mut self, step: ProbeStep, message: String) {
        self.failure = Some(ProbeFailure { step, message });
    }
}

/// Events outlive the trouble that they tell of, so each counts only for the step that it can hold up.
fn step_of(reason: &str, current: ProbeStep) -> ProbeStep {
    match reason {
        "ProvisioningFailed" => ProbeStep::Provision,
        "VolumeFailedDelete" | "FailedKillPod" => ProbeStep::Delete,
        "FailedScheduling" if current == ProbeStep::Provision => current,
        _ => ProbeStep::Mount,
    }
}

/// Why the probe's pod will never report a result. `None` while it still may.
fn pod_fault(pod: &ProbeObject, state: &Value) -> Option<String> {
    let (id, waiting, ended) = (&pod.id, &state["waiting"], &state["terminated"]);
    let cause = |of: &Value| format!("{} {}", text(&of["reason"]), text(&of["message"])).trim().to_owned();
    if CANNOT_START.contains(&text(&waiting["reason"])) {
        Some(format!("{id} cannot start: {}; the nodes must be able to run the operator's image", cause(waiting)))
    } else if ended.is_object() {
        let code = &ended["exitCode"];
        Some(format!("{id} ended with code {code} and no result: {}; its image must have `{SUBCOMMAND}`", cause(ended)))
    } else {
        (pod.status["phase"] == "Failed").then(|| format!("{id} failed: {}", cause(&pod.status)))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
