//! The first wait of a rollout: the node plugins stay as they are until a changed controller has rolled out.

use super::failure::fail;
use crate::Problem;
use crate::api::RolloutStrategy;
use crate::reconcile::{ApplyProgress, Decision, ReconcileFacts, Request, Step, Target, Write, guard, health};
use crate::state::State;

#[derive(Debug, PartialEq, Eq)]
pub struct ControllerWait {
    /// Whether the node plugins may be applied as the target has them.
    pub releases_nodes: bool,
    /// Why the target has become unsafe since it was admitted.
    pub unsafe_change: Option<Problem>,
}

/// Deletes the failing pods of an older template that StatefulSets are stuck on. Kubernetes never replaces those, even
/// with a corrected spec.
pub fn unblock_stateful_sets(
    request: &Request,
    state: &State,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<Decision> {
    let mut writes = Vec::new();
    for object in progress.applied.iter().filter(|object| !request.is_plan() && object.is("apps", "StatefulSet")) {
        let id = object.id();
        let Some(set) = facts.workload(state, &id)? else { continue };
        let stuck = facts.pods_of(&id)?.iter().filter(|pod| pod.blocks(set, &request.clock));
        writes.extend(stuck.map(|pod| Write::ReplacePod(Target::pod(object.namespace(), &pod.name, &pod.uid))));
    }
    Ok(Decision::new(()).writing(writes))
}

/// Releases the node plugins once a changed controller has rolled out, or fails the rollout if it does not.
pub fn await_controller(
    request: &Request,
    state: &mut State,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<Decision<ControllerWait>> {
    if request.is_plan() || state.nodes_held_at.is_none() || state.is_halted(None) {
        return Ok(Decision::new(ControllerWait { releases_nodes: request.is_plan(), unsafe_change: None }));
    }
    let desired = &progress.desired;
    let watched = if desired.controller_is_new() { &progress.applied[..] } else { &[] };
    let health = health::assess(request, state, watched, progress, facts)?;
    let pending = health
        .iter()
        .find_map(|health| health.pending.as_ref().map(|pending| health.fault.as_ref().unwrap_or(pending)));
    // Volumes may have appeared since the revision was admitted.
    let unsafe_change = guard::hold_unsafe_change(request, state, &desired.target.objects, facts)?;
    if pending.is_none() && progress.failures.is_empty() && unsafe_change.is_none() {
        state.release_nodes();
        // The release is saved before any node plugin is applied, so that a crash cannot send updated nodes back.
        return Ok(Decision::new(ControllerWait { releases_nodes: true, unsafe_change }).saved());
    }

    let mut pods = Vec::new();
    for workload in progress.applied.iter().filter(|object| object.group() == "apps") {
        pods.extend(facts.pods_of(&workload.id())?.iter().map(AsRef::as_ref));
    }
    let spec = &request.settings.rollout;
    // An update that is held for a missing Secret has not begun, so its time does not run.
    let is_timed =
        progress.lacking.is_empty() && spec.strategy != Some(RolloutStrategy::Native) && desired.has_node_plugin();
    let decision = match state.controller_fault(pending.filter(|_| is_timed), &pods, spec, &request.clock) {
        Some(fault) => fail(request, state, fault, desired, facts)?,
        None => Decision::new(()),
    };
    Ok(decision.map(|()| ControllerWait { releases_nodes: !desired.holds_nodes(), unsafe_change }))
}
