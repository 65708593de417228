//! A workload that takes the place of one which the spec has dropped.

use super::handover;
use crate::model::live_workload::WorkloadView;
use crate::model::provider::Provider;
use crate::model::wave::Wave;
use crate::model::workload;
use crate::reconcile::desired::Desired;
use crate::reconcile::{ReconcileFacts, Request, Step};
use crate::state::{Entry, State};
use crate::{Object, ObjectId};

/// The dropped workloads that must be deleted before `object` can become ready. `wave` is every object that is applied
/// with it. A plan has none, since it prunes at its end.
pub fn displaced(
    request: &Request,
    state: &State,
    (object, wave): (&Object, &[&Object]),
    desired: &Desired<'_>,
    facts: &ReconcileFacts,
) -> Step<Vec<Entry>> {
    let mut dropped = if request.is_plan() { Vec::new() } else { desired.dropped(state) };
    dropped.retain(|entry| entry.id().group == "apps");
    if dropped.is_empty() {
        return Ok(dropped);
    }
    let is_new = facts.workload(state, &object.id())?.is_none();
    let heirs = if Wave::of(object) == Wave::Nodes { missing(state, wave, facts)? } else { Vec::new() };
    let drivers = state.drivers().collect::<Vec<_>>();
    let must_go = |(id, old): &(ObjectId, &WorkloadView)| {
        !heirs.iter().any(|heir| handover::is_possible(id, old, heir, &drivers))
            && is_in_the_way(old, object, is_new)
            && desired.may_displace(old, object)
    };
    let others = unwanted(state, wave, facts)?.into_iter().filter(must_go);
    Ok(others.filter_map(|(id, _)| dropped.iter().find(|entry| entry.id() == id).cloned()).collect())
}

/// The live workloads of the inventory that are not `wanted`. While the nodes are held, the target's are among them.
fn unwanted<'a>(
    state: &State,
    wanted: &[&Object],
    facts: &'a ReconcileFacts,
) -> Step<Vec<(ObjectId, &'a WorkloadView)>> {
    let mut workloads = Vec::new();
    for id in state.inventory.iter().map(Entry::id).filter(|id| id.group == "apps") {
        if wanted.iter().all(|object| object.id() != id) {
            workloads.extend(facts.workload(state, &id)?.map(|live| (id, live)));
        }
    }
    Ok(workloads)
}

/// Those of the workloads that do not exist.
fn missing<'a>(state: &State, workloads: &[&'a Object], facts: &ReconcileFacts) -> Step<Vec<&'a Object>> {
    let mut missing = Vec::new();
    for workload in workloads {
        missing.extend(facts.workload(state, &workload.id())?.is_none().then_some(*workload));
    }
    Ok(missing)
}

/// Whether a live workload that is no longer wanted must go before `new` can become ready. `is_new` if that does not
/// exist yet.
fn is_in_the_way(old: &WorkloadView, new: &Object, is_new: bool) -> bool {
    let Some(template) = new.pod_template().filter(|it| workload::is_windows(it) == old.windows) else { return false };
    let same_role =
        is_new && old.provider.node_service() == Provider::of(new.json()).and_then(|new| new.node_service());
    // On the host's network a port can be taken without being declared. Two node plugins would share a socket.
    workload::host_ports(template).any(|port| old.host_ports.contains(&port))
        || (same_role && (old.node_plugin || (old.host_network && template["spec"]["hostNetwork"] == true)))
}
