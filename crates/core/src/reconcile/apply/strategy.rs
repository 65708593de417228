//! Putting a DaemonSet behind the gate, and giving it its own update strategy back.

use serde_json::{Value, json};

use crate::api::{RolloutSpec, RolloutStrategy};
use crate::model::live_workload::WorkloadView;
use crate::model::wave::Wave;
use crate::object::keys::OWN_STRATEGY;
use crate::object::{child, set};
use crate::reconcile::{Decision, PatchPurpose, ReconcileFacts, Step, Write};
use crate::state::State;
use crate::{Object, ObjectId, Problem, Reason};

/// How the object's pods are replaced. Anything but a node plugin DaemonSet is left to Kubernetes.
pub(crate) fn of(object: &Object, spec: &RolloutSpec) -> RolloutStrategy {
    match spec.strategy {
        _ if Wave::of(object) != Wave::Nodes => RolloutStrategy::Native,
        Some(strategy) => strategy,
        None if object.text("/spec/updateStrategy/type") == Some("OnDelete") => RolloutStrategy::WhenIdle,
        None => RolloutStrategy::Staged,
    }
}

/// Switching to `OnDelete` restarts nothing.
pub(crate) fn gate(daemon_set: &mut Object) {
    let own = daemon_set.json()["spec"].get("updateStrategy").cloned().unwrap_or_else(|| json!({}));
    daemon_set.set_annotation(OWN_STRATEGY, &own.to_string());
    set(child(daemon_set.json_mut(), "spec"), "updateStrategy", json!({"type": "OnDelete"}));
}

/// Gives a gated DaemonSet its own update strategy back. The outcome is why it must keep ours.
pub fn restore(state: &State, id: &ObjectId, facts: &ReconcileFacts) -> Step<Decision<Option<Problem>>> {
    let Some(view) = facts.workload(state, id)?.filter(|view| view.gated) else { return Ok(Decision::new(None)) };
    // The cache is asked first, so that a DaemonSet which must keep our strategy costs no request.
    if let Some(problem) = objection(id, view) {
        return Ok(Decision::new(Some(problem)));
    }
    let Some(live) = facts.get("apps/v1", id)? else { return Ok(Decision::new(None)) };
    Ok(match restore_strategy(live) {
        Ok(patch) => {
            Decision::new(None).writing(patch.map(|patch| Write::patch(live, patch, PatchPurpose::RestoreStrategy)))
        }
        Err(problem) => Decision::new(Some(problem)),
    })
}

/// The merge patch that gives a live DaemonSet its own strategy back; `None` if it has it. If Kubernetes would then
/// replace pods that the gate has held back, that is a problem instead.
pub fn restore_strategy(live: &Object) -> Result<Option<Value>, Problem> {
    let Some(own) = live.annotation(OWN_STRATEGY) else { return Ok(None) };
    let own: Value = serde_json::from_str(own).unwrap_or_default();
    let type_ = own["type"].as_str().unwrap_or("RollingUpdate");
    if let Some(problem) = WorkloadView::of(live.json()).and_then(|view| objection(&live.id(), &view)) {
        return Err(problem);
    }
    Ok(Some(json!({
        "metadata": {"resourceVersion": live.resource_version(), "annotations": {OWN_STRATEGY: null}},
        "spec": {"updateStrategy": {"type": type_, "rollingUpdate": own["rollingUpdate"]}},
    })))
}

/// Why a gated DaemonSet cannot have its own strategy back now.
fn objection(id: &ObjectId, live: &WorkloadView) -> Option<Problem> {
    (!live.on_delete && (!live.observed || live.updated < live.desired)).then(|| {
        let message = format!(
            "{id} keeps the update strategy OnDelete, because its own would replace pods that a rollout has held back; \
             delete those pods when you are ready, or manage the driver again"
        );
        Problem::new(Reason::RolloutPaused, message)
    })
}
