//! What a rollout would do on the nodes: its evictions, its wait for a window, and its checks of mounts.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Pace, ResourcePlan};
use crate::model::workload::is_plugin_daemon_set;
use crate::reconcile::rollout::eviction::{Blocker, Evictor};
use crate::reconcile::rollout::window;
use crate::reconcile::{ReconcileFacts, Request, Step, guard, startup_taint};
use crate::state::State;
use crate::{Problem, Reason};

/// What the strategy Evict would meet, as the pods and their budgets are now.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Evictions {
    /// The pods that would be evicted. Those on the node of a blocker wait for it.
    pub pods: Vec<String>,
    pub blockers: Vec<Blocker>,
}

/// The nodes whose plugin the gate would replace, for this change or for one that is still rolling out.
pub(super) fn due(
    request: &Request,
    state: &State,
    plan: &ResourcePlan,
    facts: &ReconcileFacts,
) -> Step<BTreeSet<String>> {
    let rollout = &request.settings.rollout;
    if !rollout.evicts() && !rollout.verifies() && rollout.windows.is_empty() {
        return Ok(BTreeSet::new());
    }
    let gated = plan.restarts.iter().filter(|it| matches!(it.pace, Pace::Staged | Pace::WhenIdle | Pace::Evict));
    let mut nodes: BTreeSet<String> = gated.flat_map(|restart| restart.nodes.iter().cloned()).collect();
    for id in plan.wanted.iter().filter(|object| is_plugin_daemon_set(object)).map(crate::Object::id) {
        let Some(live) = facts.workload(state, &id)?.filter(|live| live.gated) else { continue };
        let behind: Vec<_> =
            facts.pods_of(&id)?.iter().filter(|it| it.template_generation != live.template_generation).collect();
        // After a return to an earlier template, its pods have an old generation and the current hash.
        let hash = if behind.is_empty() { None } else { facts.template_hash(&id, live)? };
        nodes.extend(behind.iter().filter(|pod| pod.template_hash.as_ref() != hash).filter_map(|pod| pod.node.clone()));
    }
    Ok(nodes)
}

pub(super) fn evictions(
    request: &Request,
    state: &State,
    due: &BTreeSet<String>,
    facts: &ReconcileFacts,
) -> Step<Option<Evictions>> {
    if due.is_empty() || !request.settings.rollout.evicts() {
        return Ok(None);
    }
    let mounts = guard::mounts_among(request, state, &[], facts)?;
    let (evictor, mut evictions) = (Evictor::new(request, &mounts, facts)?, Evictions::default());
    for (node, pods) in
        evictor.by_node(facts.consumer_pods_on(&[])?).into_iter().filter(|(node, _)| due.contains(*node))
    {
        let blockers = evictor.blockers(node, &pods, None);
        let names = pods.iter().map(|pod| pod.consumer.name.to_string());
        evictions.pods.extend(names.filter(|name| blockers.iter().all(|blocker| blocker.pod != *name)));
        evictions.blockers.extend(blockers);
    }
    Ok(Some(evictions))
}

pub(super) fn notes(
    request: &Request,
    state: &State,
    due: &BTreeSet<String>,
    facts: &ReconcileFacts,
) -> Step<Vec<Problem>> {
    let mut notes = startup_taint::preview(request, facts)?;
    if !due.is_empty() && window::is_shut(request, state) {
        notes.push(window::wait(request).1);
    }
    if !due.is_empty() && request.settings.rollout.verifies() {
        let message =
            "the mounts on each node are checked after its plugin is replaced, and a dead one stops the rollout";
        notes.push(Problem::new(Reason::Deploying, message));
    }
    Ok(notes)
}
