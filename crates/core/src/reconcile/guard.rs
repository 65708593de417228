//! The guard: nothing that a volume in use depends on goes without an explicit override.
//!
//! Every write to a driver's objects and pods is put to [`clear`] just before it is sent. Whole revisions are judged
//! too, when one is admitted or rolled back to, and so is the start of a removal.

mod attachment;
mod fixed;
mod loss;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub(super) use self::attachment::{hold_attachment_change, hold_attachment_changes};
pub(super) use self::fixed::hold_unsafe_change;
use self::loss::Loss;
use super::{ApplyProgress, Decision, ReconcileFacts, Request, Step, Stop, Write, probe};
use crate::model::node::NodeSet;
use crate::model::storage::Mounts;
use crate::model::topology::DriverTopology;
use crate::object::names::listing;
use crate::state::State;
use crate::{ObjectId, Problem, Reason};

/// The permission to send one write. Only [`clear`] makes one, and the runtime sends nothing without it.
#[derive(Debug)]
pub struct Clearance<'a>(&'a Write);

/// The nodes on which no node plugin can run.
#[derive(Debug, Default)]
pub struct Uncovered {
    /// Those on which no pod uses the driver either.
    pub unused: BTreeSet<String>,
    /// The problem of the others.
    pub problem: Option<Problem>,
}

/// Lets a write be sent, or says why it is held.
pub fn clear<'a>(
    request: &Request,
    state: &State,
    write: &'a Write,
    facts: &ReconcileFacts,
) -> Step<Result<Clearance<'a>, Problem>> {
    let hold = match write {
        Write::Update { body, live, .. } | Write::Recreate { body, live } => hold_attachment_change(live, body, facts)?,
        Write::Delete(target) => hold_deletion(request, state, &target.id, facts)?,
        Write::Create { .. } | Write::Patch { .. } | Write::ReplacePod(_) | Write::Orphan(_) => None,
    };
    Ok(hold.map_or(Ok(Clearance(write)), Err))
}

impl<'a> Clearance<'a> {
    pub fn into_write(self) -> &'a Write {
        self.0
    }
}

/// Why an object that the spec has dropped must stay. A bound volume's claim cannot be resized without its class.
pub(super) fn hold_deletion(
    request: &Request,
    state: &State,
    id: &ObjectId,
    facts: &ReconcileFacts,
) -> Step<Option<Problem>> {
    if !id.is("storage.k8s.io", "StorageClass") || request.controls.forced || state.removing {
        return Ok(None);
    }
    Ok(facts.storage.bound_in(&id.name)?.first().map(|volume| {
        let name = &volume.name;
        let message = format!("{id} is no longer in the spec, and stays while a volume of it is bound, such as {name}");
        Problem::new(Reason::VolumesInUse, message)
    }))
}

/// Why the whole driver cannot be removed yet.
pub(super) fn hold_removal(
    request: &Request,
    state: &State,
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Problem>>> {
    if !state.inventory.iter().any(|entry| entry.id().group == "apps") {
        return Ok(Decision::new(None));
    }
    hold_loss(request, state, &Loss::WholeDriver, &NodeSet::default(), facts)
}

/// Why the driver cannot lose what a revision of this topology takes from it.
pub(super) fn hold_revision(
    request: &Request,
    state: &State,
    new: &DriverTopology<'_>,
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Problem>>> {
    let nodes = facts.nodes()?;
    // Pods of either revision may be running.
    for id in [&state.target, &state.good] {
        let old = facts.revision(id.as_ref())?.map(|old| DriverTopology::of(&old.objects));
        if let Some(loss) = old.and_then(|old| Loss::between(&old, new, nodes)) {
            let hold = hold_loss(request, state, &loss, nodes, facts)?;
            if hold.outcome.is_some() {
                return Ok(hold);
            }
        }
    }
    Ok(Decision::new(None))
}

/// Finds the nodes that have lost the plugin to an edit of their own labels or taints, while pods there use it.
///
/// A node in `known_unused` is not looked at again, so that no watch of all pods runs for the sake of nodes that never
/// had the plugin.
pub fn uncovered_nodes(
    request: &Request,
    state: &State,
    progress: &ApplyProgress<'_>,
    known_unused: &BTreeSet<String>,
    facts: &ReconcileFacts,
) -> Step<Uncovered> {
    if state.good.is_none() || !progress.desired.has_node_plugin() {
        return Ok(Uncovered { unused: known_unused.clone(), problem: None });
    }
    let mut unused = DriverTopology::of(progress.applied.iter().copied()).uncovered(&progress.nodes);
    if unused.is_subset(known_unused) {
        return Ok(Uncovered { unused, problem: None });
    }
    let mut stranded = Vec::new();
    for (node, pods) in mounts(request, state, facts)?.pods_by_node() {
        if !known_unused.contains(node) && unused.remove(node) {
            stranded.extend(pods.iter().map(|pod| format!("{pod} on {node}")));
        }
    }
    let problem = (!stranded.is_empty()).then(|| {
        let cause = "the node plugin no longer matches a node on which pods use it, so they cannot unmount";
        let message = format!("{cause}: {}; restore the node's labels or taints", listing(&stranded));
        Problem::new(Reason::VolumesInUse, message)
    });
    Ok(Uncovered { unused, problem })
}

/// The volumes of the resource's drivers and the pods that use them, without a probe's own. Asking for this starts a
/// watch of all pods.
pub(crate) fn mounts<'a>(request: &Request, state: &State, facts: &'a ReconcileFacts) -> Step<Mounts<'a>> {
    let mut mounts = facts.storage.mounts_of(&drivers(request, state))?;
    mounts.volumes.retain(|volume| !volume.claim_name().is_some_and(probe::is_probe_claim));
    Ok(mounts)
}

/// The CSIDrivers in the inventory, and the driver that is named like the resource.
fn drivers(request: &Request, state: &State) -> Vec<String> {
    let drivers: BTreeSet<&String> = state.drivers().chain([&request.owner.name]).collect();
    drivers.into_iter().cloned().collect()
}

/// Holds a loss that would strand something, and also one for which the operator cannot tell.
fn hold_loss(
    request: &Request,
    state: &State,
    loss: &Loss,
    nodes: &NodeSet,
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Problem>>> {
    if request.controls.forced || !request.is_driver {
        return Ok(Decision::new(None));
    }
    let stranded = Stop::catch(mounts(request, state, facts).and_then(|mounts| {
        Ok(loss.stranded(&mounts, &facts.storage.dependents_of(&drivers(request, state))?, nodes))
    }))?;
    let cause = match &stranded {
        Ok(stranded) if stranded.is_empty() => return Ok(Decision::new(None)),
        Ok(stranded) => format!("by {}, and goes on once those are gone", listing(stranded)),
        Err(refusal) => format!("because the operator cannot tell whether volumes are in use: {refusal}"),
    };
    let (kind, name, generation) =
        (request.owner.kind.to_lowercase(), &request.owner.name, request.controls.generation);
    let force = format!("kubectl annotate --overwrite {kind} {name} csikeeper.io/force-remove={generation}");
    let message = format!("{loss} is held {cause}; to strand them instead, run `{force}`");
    Ok(Decision::new(Some(Problem::new(Reason::VolumesInUse, message))).retried_if(stranded.is_err()))
}
