//! Which way a reconcile goes: keeping the driver, removing it, or letting go of it.

#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use super::apply::owner_references;
use super::{Decision, PatchPurpose, ReconcileFacts, Request, Step, Write, guard};
use crate::Problem;
use crate::api::{DeletionPolicy, ManagementState};
use crate::state::{Entry, State};

const FINALIZER: &str = "csikeeper.io/teardown";

#[derive(Debug, PartialEq, Eq)]
pub enum Course {
    /// Install, upgrade and repair. With a problem, the resource is to be removed and the guard holds that.
    Manage(Option<Problem>),
    Remove,
    /// The guard holds the removal, but the garbage collector is deleting the objects anyway. Repairing them meanwhile
    /// would be a fight without end.
    AwaitCollection(Problem),
    /// The resource stays, and its objects are not touched.
    LeaveAlone,
    /// The resource goes, and its objects stay.
    Orphan,
}

/// Whether the resource is going and no longer waits for the operator.
pub fn is_released(request: &Request) -> bool {
    request.is_deleted() && !request.has_finalizer(FINALIZER)
}

/// Whether the resource is being deleted without its objects. It is if its CRD is being deleted, because that is an
/// uninstall of the operator.
pub fn orphans(request: &Request, facts: &ReconcileFacts) -> Step<bool> {
    let is_asked = request.settings.management_state == ManagementState::Unmanaged
        || request.settings.deletion_policy == DeletionPolicy::Orphan
        || is_collected_as(request, "orphan");
    Ok(request.is_deleted() && (is_asked || facts.is_own_definition_deleted()?))
}

pub fn course(request: &Request, state: &State, facts: &ReconcileFacts) -> Step<Decision<Course>> {
    let management = request.settings.management_state;
    let course = if orphans(request, facts)? || was_orphaned(request, state, facts)? {
        Course::Orphan
    } else if management == ManagementState::Unmanaged {
        Course::LeaveAlone
    } else if !request.is_deleted() && management != ManagementState::Removed {
        Course::Manage(None)
    } else {
        return Ok(guard::hold_removal(request, state, facts)?.map(|hold| match hold {
            None => Course::Remove,
            Some(problem) if is_collected_as(request, "foregroundDeletion") => Course::AwaitCollection(problem),
            Some(problem) => Course::Manage(Some(problem)),
        }));
    };
    Ok(Decision::new(course))
}

/// Whether the course must be chosen again with current facts. A removal that began on a watch that lags would be held
/// halfway, after it had stopped pods for nothing.
pub fn must_confirm(course: &Course, state: &State) -> bool {
    *course == Course::Remove && !state.removing
}

/// Marks the removal as begun before anything is deleted. A return to Managed is then a fresh install, and so is a
/// volume that appears before the removal has ended. `is_stored` says whether the state's ConfigMap exists.
pub fn begin_removal(request: &Request, state: &mut State, is_stored: bool) -> Decision {
    if state.removing {
        return Decision::new(());
    }
    state.reset();
    state.removing = true;
    record_removal(request, is_stored)
}

/// Saves how far the removal has come. The state of a deleted resource goes just before its finalizer, and a crash
/// between the two must not bring the state back.
pub fn record_removal(request: &Request, is_stored: bool) -> Decision {
    Decision::new(()).saved_if(is_stored || !request.is_deleted())
}

/// Keeps only the inventory of orphaned objects, so that a resource which takes them up again can prune them. The
/// outcome is whether there is anything to keep.
pub fn keep_inventory(state: &mut State) -> Decision<bool> {
    let keeps = !state.inventory.is_empty();
    if keeps {
        *state = state.inventory_alone();
    }
    Decision::new(keeps).saved_if(keeps)
}

/// Takes the resource's owner reference off an object that is to outlast it. The garbage collector does that itself only
/// for `--cascade=orphan`, and not when the resource's CRD is deleted.
pub fn cut_loose(request: &Request, entry: &Entry, facts: &ReconcileFacts) -> Step<Decision> {
    if !request.conventions.owner_references {
        return Ok(Decision::new(()));
    }
    let live = facts.get(&entry.item.api_version, &entry.id())?.filter(|live| request.owns_by_reference(live));
    let patch = live.map(|live| {
        let others =
            live.items("/metadata/ownerReferences").iter().filter(|it| it["uid"].as_str() != request.resource.uid());
        let metadata =
            json!({"resourceVersion": live.resource_version(), "ownerReferences": others.collect::<Vec<_>>()});
        Write::patch(live, json!({"metadata": metadata}), PatchPurpose::DropOwner)
    });
    Ok(Decision::new(()).writing(patch))
}

/// The resource's finalizers with ours or without it; `None` if they are so already.
pub fn finalizers(request: &Request, with_ours: bool) -> Option<Value> {
    let others = request.resource.items("/metadata/finalizers").iter().filter(|finalizer| *finalizer != FINALIZER);
    (request.has_finalizer(FINALIZER) != with_ours)
        .then(|| others.cloned().chain(with_ours.then(|| FINALIZER.into())).collect())
}

/// Whether the garbage collector is at work on the objects, as its finalizer of this name shows.
fn is_collected_as(request: &Request, finalizer: &str) -> bool {
    request.conventions.owner_references && request.has_finalizer(finalizer)
}

/// Whether the garbage collector has orphaned the workloads, while no operator was there to see it begin.
fn was_orphaned(request: &Request, state: &State, facts: &ReconcileFacts) -> Step<bool> {
    if !request.is_deleted() || !request.conventions.owner_references || state.removing {
        return Ok(false);
    }
    for id in state.inventory.iter().map(Entry::id).filter(|id| id.group == "apps") {
        if facts.get("apps/v1", &id)?.is_some_and(|live| owner_references::is_orphaned(request, live)) {
            return Ok(true);
        }
    }
    Ok(false)
}
