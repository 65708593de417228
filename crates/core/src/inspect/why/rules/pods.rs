//! A pod: which step it is at, and whether that step is storage's at all.

use super::super::facts::broken_mount;
use super::super::walk::{Step, Walk, excuse};
use super::{condition, created, deletion, mounting, scheduling, text};
use crate::Object;
use crate::model::storage::{MountStage, claims_of};
use crate::object::clock::seconds;
use crate::object::redact;

/// Whether it has a claim or an inline CSI volume.
pub(in super::super) fn has_volumes(pod: &Object) -> bool {
    claims_of(pod.json()).next().is_some() || pod.items("/spec/volumes").iter().any(|volume| volume["csi"].is_object())
}

pub(super) fn is_unfinished(pod: &Object) -> bool {
    pod.is_terminating() || text(pod, "/status/phase") == "Pending" || mount_error(pod).is_some()
}

pub(super) fn has_ended(pod: &Object) -> bool {
    matches!(text(pod, "/status/phase"), "Succeeded" | "Failed") && !pod.is_terminating()
}

pub(super) fn node_of(pod: &Object) -> Option<&str> {
    pod.text("/spec/nodeName").filter(|name| !name.is_empty())
}

pub(super) fn explain(walk: &mut Walk<'_>, pod: &Object) -> Step {
    let id = pod.id();
    if !has_volumes(pod) {
        let state = held_by(pod).map(|cause| format!(" It is held by something else: {cause}."));
        return excuse(format!("{id} has no claim and no CSI volume.{}", state.unwrap_or_default()));
    } else if pod.is_terminating() {
        return deletion::pod(walk, pod);
    } else if has_ended(pod) {
        return excuse(format!("{id} has ended, and needs no volume."));
    }
    let Some(node) = node_of(pod) else {
        walk.stuck(pod, "waiting for a node", created(pod));
        return scheduling::explain(walk, pod);
    };
    if let Some(error) = mount_error(pod) {
        walk.stuck(pod, "unable to start a container", None);
        return mounting::broken(walk, pod, node, format!("The container runtime says: {error}"));
    }
    // The kubelet mounts every volume before it makes the sandbox.
    let has_sandbox = condition(pod, "PodReadyToStartContainers")["status"] == "True";
    if MountStage::of(pod.json()) == MountStage::Mounting && !has_sandbox {
        let scheduled = seconds(&condition(pod, "PodScheduled")["lastTransitionTime"]);
        walk.stuck(pod, format!("waiting for its volumes on {node}"), scheduled.or(created(pod)));
        return mounting::explain(walk, pod, node);
    }
    walk.good(id, format!("its volumes are mounted on {node}"));
    held_by(pod).map_or(Ok(()), |cause| not_storage(pod, &cause))
}

pub(super) fn not_storage(pod: &Object, cause: &str) -> Step {
    let cause = redact::text(cause.trim_end_matches(['.', ' ']));
    excuse(format!("{} is held by something other than storage: {cause}.", pod.id()))
}

/// What the scheduler says of a pod that fits on no node.
pub(super) fn scheduling_refusal(pod: &Object) -> Option<&str> {
    let message = condition(pod, "PodScheduled")["message"].as_str()?;
    message.split(" preemption:").next().map(|text| text.trim_end_matches([',', '.', ' ']))
}

fn held_by(pod: &Object) -> Option<String> {
    let waits = |status: &serde_json::Value| {
        let reason = status["state"]["waiting"]["reason"].as_str().filter(|reason| *reason != "PodInitializing")?;
        Some(format!("container {} is in {reason}", status["name"].as_str()?))
    };
    scheduling_refusal(pod).map(Into::into).or_else(|| statuses(pod).find_map(waits))
}

/// What a container that cannot start says of a broken mount.
fn mount_error(pod: &Object) -> Option<&'static str> {
    let stopped = statuses(pod).filter(|status| status["state"]["running"].is_null());
    let states =
        stopped.flat_map(|it| [&it["state"]["waiting"], &it["state"]["terminated"], &it["lastState"]["terminated"]]);
    states.filter_map(|state| state["message"].as_str()).find_map(broken_mount)
}

fn statuses(pod: &Object) -> impl Iterator<Item = &serde_json::Value> {
    pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"))
}
