//! A Deployment that cannot surge. Its strategy keeps every old pod until a new one is ready, and the new one fits
//! nowhere until an old one has gone. For the length of that rollout, the operator lets an old pod go first.

use serde_json::Value;

use crate::Object;
use crate::model::pod::PodView;
use crate::model::workload;
use crate::object::keys::MAKES_ROOM;
use crate::object::{child, set};
use crate::reconcile::{ReconcileFacts, Step};
use crate::state::State;

/// The `maxUnavailable` that the Deployment needs now, if its own is too small.
pub(super) fn room_to_make(state: &State, object: &Object, facts: &ReconcileFacts) -> Step<Option<i64>> {
    if !object.is("apps", "Deployment") || object.text("/spec/strategy/type") == Some("Recreate") {
        return Ok(None);
    }
    let id = object.id();
    let Some(live) = facts.workload(state, &id)? else { return Ok(None) };
    if live.outdated == 0 {
        return Ok(live.makes_room.filter(|_| !live.observed));
    }
    // The old pod that is going no longer looks like an obstacle, so the choice stands until the rollout ends.
    if live.makes_room.is_some() {
        return Ok(live.makes_room);
    }

    let pods: Vec<&PodView> = facts.pods_of(&id)?.iter().map(AsRef::as_ref).collect();
    let placed: Vec<&PodView> = pods.iter().copied().filter(|pod| pod.node.is_some()).collect();
    let newest = pods.iter().map(|pod| pod.created).max();
    let is_blocked =
        |new: &&PodView| Some(new.created) == newest && placed.iter().any(|old| is_in_the_way(old, new, object));
    if pods.iter().any(|pod| pod.deadline.is_some()) || !pods.iter().any(is_blocked) {
        return Ok(None);
    }
    // A replica that fits nowhere is unavailable already.
    let room = 1 + (live.desired - i64::try_from(placed.len()).unwrap_or(i64::MAX)).max(0);
    Ok((room > own_room(object, live.desired)).then_some(room))
}

pub(super) fn make_room(deployment: &mut Object, room: i64) {
    deployment.set_annotation(MAKES_ROOM, &room.to_string());
    let strategy = child(child(deployment.json_mut(), "spec"), "strategy");
    set(child(strategy, "rollingUpdate"), "maxUnavailable", room.into());
}

fn is_in_the_way(old: &PodView, new: &PodView, deployment: &Object) -> bool {
    let Some(template) = deployment.pod_template().filter(|_| old.controller_uid != new.controller_uid) else {
        return false;
    };
    match new.scheduling_refusal() {
        Some(why) if why.contains("anti-affinity") => true,
        Some(why) => {
            why.contains("free ports") && workload::host_ports(template).any(|it| old.host_ports.contains(&it))
        }
        // The scheduler does not know of a port that is taken without being declared.
        None => template["spec"]["hostNetwork"] == true && new.node == old.node && new.has_crashed(),
    }
}

/// Kubernetes rounds a percentage down. The default is 25%.
fn own_room(deployment: &Object, replicas: i64) -> i64 {
    match &deployment.json()["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] {
        Value::Number(count) => count.as_i64().unwrap_or(0),
        other => {
            let percent = other.as_str().and_then(|text| text.strip_suffix('%')?.parse().ok());
            replicas.saturating_mul(percent.unwrap_or(25)) / 100
        }
    }
}
