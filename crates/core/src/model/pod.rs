//! One pod of a workload: whether it works, and if not, which container is at fault.

use serde_json::Value;

use super::live_workload::WorkloadView;
use super::sidecars::is_sidecar;
use super::workload;
use crate::Reason;
use crate::object::clock::seconds;
use crate::object::{Clock, items};

/// A pod without probes is Ready between crashes, so it counts only after running this long.
const SETTLE_SECONDS: i64 = 3;
const SETTLE_AFTER_RESTART_SECONDS: i64 = 10;
/// How long a pod may be not ready, with no container at fault, before that is a problem.
const START_SECONDS: i64 = 60;
/// A pod may be created a little before the reconcile that caused it notes the time.
const CREATION_SLACK_SECONDS: i64 = 5;
/// A container that ran for longer than this before it ended is not in a crash loop, whatever its restart count.
const SHORT_RUN_SECONDS: i64 = 300;
const CRASHED: &str = "CrashLoopBackOff";
/// How long past its grace period a deleted pod is waited for.
const LINGER_SECONDS: i64 = 30;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodView {
    /// The workload, as `Kind/name`.
    pub workload: String,
    pub name: String,
    pub uid: String,
    pub node: Option<String>,
    pub created: i64,
    pub(crate) account: String,
    pub(crate) host_ports: Box<[i64]>,
    pub(crate) controller_uid: String,
    pub(crate) template_generation: Option<i64>,
    pub(crate) template_hash: Option<String>,
    /// The end of its grace period, once it has been deleted.
    pub(crate) deadline: Option<i64>,
    pub(crate) state: PodState,
    /// Whether it is in a crash loop or has an image that cannot be had, so that waiting is of no use.
    pub(crate) hopeless: bool,
    /// The container that is at fault, and whether the log that shows why is that of its previous run.
    pub(crate) culprit: Option<(String, bool)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PodState {
    /// `crash` describes the last restart, if the container that started last had one.
    Ready {
        started: i64,
        /// When it last became ready, or a container last started.
        since: i64,
        crash: Option<String>,
    },
    NotReady {
        since: i64,
        detail: String,
    },
    /// A container has exited and is not ready again. The text says which, and how.
    Crashed(String),
    /// It cannot be scheduled, or a container cannot be started.
    Failing(Reason, String),
}

pub(crate) enum Verdict {
    Working,
    Starting,
    Failing(Reason, String),
}

impl Default for PodState {
    fn default() -> Self {
        Self::Ready { started: 0, since: 0, crash: None }
    }
}

impl PodView {
    /// `None` for a pod that has ended, or that no Deployment, DaemonSet or StatefulSet controls.
    pub fn of(pod: &Value) -> Option<Self> {
        let (metadata, labels) = (&pod["metadata"], &pod["metadata"]["labels"]);
        if matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) {
            return None;
        }
        let controller = workload::controller_of(pod).filter(|owner| owner["kind"] != "Job")?;
        let workload = workload::workload_of(pod)?;
        Some(Self {
            workload,
            name: metadata["name"].as_str()?.to_owned(),
            uid: metadata["uid"].as_str()?.to_owned(),
            node: node_of(pod).map(Into::into),
            created: seconds(&metadata["creationTimestamp"]).unwrap_or(0),
            account: workload::account(&pod["spec"]).to_owned(),
            host_ports: workload::host_ports(pod).collect(),
            controller_uid: controller["uid"].as_str()?.to_owned(),
            template_generation: labels["pod-template-generation"].as_str().and_then(|text| text.parse().ok()),
            template_hash: labels["controller-revision-hash"].as_str().map(Into::into),
            deadline: seconds(&metadata["deletionTimestamp"]),
            state: state(pod),
            hopeless: is_hopeless(pod),
            culprit: culprit(pod).map(|(it, _)| (name(it).to_owned(), it["state"]["terminated"].is_null())),
        })
    }

    /// Whether the pod may still be running, or is only waiting for a kubelet that does not answer.
    pub fn lingers(&self, clock: &Clock) -> bool {
        self.deadline.is_none_or(|deadline| clock.before(deadline + LINGER_SECONDS))
    }

    /// Whether the pod has long been not ready with no container at fault, so that only events can say why.
    pub fn is_stuck(&self, clock: &Clock) -> bool {
        matches!(self.state, PodState::NotReady { since, .. } if !clock.within(since, START_SECONDS))
    }

    /// What the scheduler says of a pod that fits on no node.
    pub(crate) fn scheduling_refusal(&self) -> Option<&str> {
        if let PodState::Failing(Reason::Unschedulable, why) = &self.state { Some(why) } else { None }
    }

    /// Whether a container has exited, and is not ready again.
    pub(crate) fn has_crashed(&self) -> bool {
        matches!(self.state, PodState::Crashed(_))
    }

    /// Whether all that is wrong with it is a container that has ended and may well stay up next time.
    pub(crate) fn has_only_stumbled(&self) -> bool {
        let crashed = match &self.state {
            PodState::Ready { crash, .. } => crash.is_some(),
            PodState::Crashed(_) => true,
            PodState::NotReady { .. } | PodState::Failing(..) => false,
        };
        crashed && !self.hopeless
    }

    /// Why the pod will never work. `None` if it may, or if it was created before `time`.
    pub(crate) fn hopeless_since(&self, time: i64) -> Option<String> {
        let (PodState::Crashed(detail) | PodState::Failing(_, detail)) = &self.state else { return None };
        (self.hopeless && self.created + CREATION_SLACK_SECONDS >= time).then(|| format!("pod {} {detail}", self.name))
    }

    /// Whether a StatefulSet is stuck on this pod. It never replaces one that is not ready, even with a corrected spec.
    pub fn blocks(&self, set: &WorkloadView, clock: &Clock) -> bool {
        set.observed
            && self.controller_uid == set.uid
            && self.deadline.is_none()
            && set.update_revision.is_some()
            && self.template_hash != set.update_revision
            && !matches!(self.state, PodState::Ready { .. })
            && matches!(self.verdict(clock), Verdict::Failing(..))
    }

    pub(crate) fn verdict(&self, clock: &Clock) -> Verdict {
        match &self.state {
            PodState::Ready { started, crash: Some(crash), .. }
                if clock.within(*started, SETTLE_AFTER_RESTART_SECONDS) =>
            {
                Verdict::Failing(Reason::PodsFailing, crash.clone())
            }
            PodState::Ready { started, .. } if clock.within(*started, SETTLE_SECONDS) => Verdict::Starting,
            PodState::Ready { .. } => Verdict::Working,
            PodState::NotReady { detail, .. } if self.is_stuck(clock) => {
                Verdict::Failing(Reason::PodsFailing, detail.clone())
            }
            PodState::NotReady { .. } => Verdict::Starting,
            PodState::Crashed(detail) => Verdict::Failing(Reason::PodsFailing, detail.clone()),
            PodState::Failing(reason, detail) => Verdict::Failing(*reason, detail.clone()),
        }
    }
}

pub(crate) fn node_of(pod: &Value) -> Option<&str> {
    // Until it is scheduled, a DaemonSet's pod names its node only in its affinity.
    let pinned = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution\
                      /nodeSelectorTerms/0/matchFields/0/values/0";
    pod["spec"]["nodeName"].as_str().or_else(|| pod.pointer(pinned)?.as_str())
}

fn state(pod: &Value) -> PodState {
    let status = &pod["status"];
    let condition = |type_: &str| items(&status["conditions"]).iter().find(|condition| condition["type"] == type_);
    if let Some(refusal) = condition("PodScheduled").filter(|condition| condition["reason"] == "Unschedulable") {
        let why = refusal["message"].as_str().unwrap_or_default();
        let why = why.split(" preemption:").next().unwrap_or(why).trim_end_matches(['.', ',', ' ']);
        return PodState::Failing(Reason::Unschedulable, format!("is Unschedulable: {why}"));
    }

    let containers = || items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    if let Some((_, fault)) = culprit(pod) {
        return fault;
    }
    let ready = condition("Ready");
    if ready.is_some_and(|condition| condition["status"] == "True") {
        let started = |container: &Value| seconds(&container["state"]["running"]["startedAt"]);
        let last = containers().max_by_key(|container| (started(container), container["restartCount"].as_i64()));
        return PodState::Ready {
            started: last.and_then(started).unwrap_or(0),
            since: last
                .and_then(started)
                .max(ready.and_then(|ready| seconds(&ready["lastTransitionTime"])))
                .unwrap_or(0),
            crash: last.and_then(|container| crash(container, &container["lastState"]["terminated"])),
        };
    }

    let since = ready.map_or(&pod["metadata"]["creationTimestamp"], |condition| &condition["lastTransitionTime"]);
    let detail = match containers().find(|container| container["ready"] != true) {
        Some(container) => {
            let reason = container["state"]["waiting"]["reason"].as_str().unwrap_or("its probe has not passed");
            format!("has container {} not ready ({reason})", name(container))
        }
        None => "has not started".to_owned(),
    };
    PodState::NotReady { since: seconds(since).unwrap_or(0), detail }
}

/// The first container that is at fault. The driver comes before its sidecars, which fail whenever it does.
fn culprit(pod: &Value) -> Option<(&Value, PodState)> {
    let status = &pod["status"];
    let containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    containers
        .filter_map(|container| Some((container, fault(container)?)))
        .min_by_key(|(container, _)| is_sidecar(container))
}

/// Whether a container is in a crash loop or has an image that cannot be pulled. A loop takes two restarts, because one
/// is common at start, as when a sidecar comes up before the driver's socket.
fn is_hopeless(pod: &Value) -> bool {
    let status = &pod["status"];
    items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"])).any(|container| {
        let reason = container["state"]["waiting"]["reason"].as_str().unwrap_or_default();
        let last = &container["lastState"]["terminated"];
        let ran = seconds(&last["finishedAt"]).zip(seconds(&last["startedAt"])).map(|(end, start)| end - start);
        let loops = reason == CRASHED || ran.is_some_and(|ran| ran < SHORT_RUN_SECONDS);
        (loops && container["restartCount"].as_i64() >= Some(2))
            || ["ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"].contains(&reason)
    })
}

/// The kubelet alternates between reasons while it retries. Each fault gets one wording, so that status stays still.
fn fault(container: &Value) -> Option<PodState> {
    let cannot_start = |detail| Some(PodState::Failing(Reason::PodsFailing, detail));
    let (state, last) = (&container["state"], &container["lastState"]["terminated"]);
    if container["ready"] == true {
        return None;
    }
    match state["waiting"]["reason"].as_str() {
        Some("ErrImagePull" | "ImagePullBackOff") => cannot_start(format!(
            "has container {} in ImagePullBackOff: image {} cannot be pulled",
            name(container),
            container["image"].as_str().unwrap_or_default()
        )),
        None if state["terminated"].is_object() => crash(container, &state["terminated"]).map(PodState::Crashed),
        None | Some(CRASHED) => crash(container, last).map(PodState::Crashed),
        Some("ContainerCreating" | "PodInitializing") => None,
        Some(reason @ ("CreateContainerConfigError" | "InvalidImageName" | "ErrImageNeverPull")) => {
            let message = state["waiting"]["message"].as_str().unwrap_or_default();
            cannot_start(format!("has container {} in {reason}: {message}", name(container)))
        }
        // The other messages can quote a hook's output or a variable's value, and so a Secret.
        Some(reason) => cannot_start(format!("has container {} in {reason}", name(container))),
    }
}

/// The termination message is left out, because it is the container's own output and may hold anything.
fn crash(container: &Value, ended: &Value) -> Option<String> {
    let (code, reason) = (ended["exitCode"].as_i64()?, ended["reason"].as_str().unwrap_or("Error"));
    Some(format!("has container {} in {CRASHED}: it exited with code {code} ({reason})", name(container)))
}

fn name(container: &Value) -> &str {
    container["name"].as_str().unwrap_or_default()
}
