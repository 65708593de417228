//! The first wait of a rollout: the node plugins stay as they are until a changed controller has rolled out.

use std::collections::BTreeSet;

use super::failure::fail;
use super::window;
use crate::api::RolloutStrategy;
use crate::model::live_workload::WorkloadView;
use crate::model::placement::runs_on;
use crate::model::wave::Wave;
use crate::model::workload;
use crate::reconcile::{ApplyProgress, Decision, ReconcileFacts, Request, Step, Target, Write, guard, health};
use crate::state::State;
use crate::state::rollout::BatchEntry;
use crate::{Object, Problem};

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
    let health = health::assess(request, state, &awaited(state, progress, facts)?, progress, facts)?;
    let pending = health
        .iter()
        .find_map(|health| health.pending.as_ref().map(|pending| health.fault.as_ref().unwrap_or(pending)));
    // Volumes may have appeared since the revision was admitted.
    let unsafe_change = guard::hold_unsafe_change(request, state, &desired.target.objects, facts)?;
    let keeps_templates = desired.holds_nodes()
        && (request.controls.paused
            || is_batch_in_flight(request, state, progress, facts)?
            || window::holds_templates(request, state, progress, facts)?);
    if pending.is_none() && progress.failures.is_empty() && unsafe_change.is_none() && !keeps_templates {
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

/// The objects that must roll out before the node plugins may change.
///
/// A driver that has never been Ready may have a replica that never will be, which must not keep the node plugin from
/// a fix. So there a changed workload needs only one ready pod and no hopeless one, and only if a controller works now.
fn awaited<'a>(state: &State, progress: &ApplyProgress<'a>, facts: &ReconcileFacts) -> Step<Vec<&'a Object>> {
    let Some(good) = progress.desired.good.filter(|_| progress.desired.controller_is_new()) else {
        return Ok(Vec::new());
    };
    if !state.rollout.provisional {
        return Ok(progress.applied.clone());
    }
    let is_controller = |object: &&Object| Wave::of(object) == Wave::Controller;
    let mut works = state.rollout.controller_since.is_some();
    for object in good.objects.iter().filter(is_controller) {
        works |= facts.workload(state, &object.id())?.is_some_and(WorkloadView::has_ready_pods);
    }
    let mut awaited = Vec::new();
    for object in progress.applied.iter().copied().filter(|it| works && is_controller(it) && !good.objects.contains(it))
    {
        let id = object.id();
        let serves = facts.workload(state, &id)?.is_some_and(|live| live.observed && live.has_ready_pods());
        awaited.extend((!serves || facts.pods_of(&id)?.iter().any(|pod| pod.hopeless)).then_some(object));
    }
    Ok(awaited)
}

/// Whether several nodes are waiting for their new pods. If the templates changed now, they would all get an untried one.
fn is_batch_in_flight(
    request: &Request,
    state: &State,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<bool> {
    let batch = &state.rollout.gate.batch;
    let Some(held) = progress.desired.nodes_held_at.filter(|_| batch.len() > 1) else { return Ok(false) };
    for set in held.objects.iter().filter(|object| workload::is_plugin_daemon_set(object)) {
        let pods = facts.pods_of(&set.id())?.iter().filter(|pod| pod.deadline.is_none());
        let served: BTreeSet<&String> = pods.filter_map(|pod| pod.node.as_ref()).collect();
        let is_waiting = |entry: &BatchEntry| {
            let node = progress.nodes.nodes.get(&entry.node).filter(|node| node.up && runs_on(set, &entry.node, node));
            node.is_some()
                && !served.contains(&entry.node)
                && request.clock.within(entry.since, request.settings.rollout.timeout())
        };
        if batch.iter().any(is_waiting) {
            return Ok(true);
        }
    }
    Ok(false)
}
