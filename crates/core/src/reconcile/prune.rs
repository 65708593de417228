//! Deleting what is no longer wanted: the objects that a revision has dropped, or all of them in a removal.

#[cfg(test)]
mod tests;

use super::Stop;
use super::apply::{fields, owner_references};
use super::desired::Desired;
use super::events::Event;
use super::{ApplyProgress, Decision, ReconcileFacts, Rejection, Request, Step, Target, Write, guard};
use crate::model::ownership::is_kept;
use crate::model::ownership::{Ownership, Retention, is_create_only};
use crate::model::wave::Wave;
use crate::state::{Entry, State};
use crate::{Object, Problem, Reason};

/// What becomes of an entry's object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Gone,
    /// It is not ours to delete.
    Left,
}

/// Why an entry stays in the inventory.
#[derive(Debug, PartialEq, Eq)]
pub enum Obstacle {
    Failed(Problem),
    /// A webhook configuration could not be deleted. Nothing after it may go, because it would refuse requests once
    /// its server is gone.
    BlocksTheRest(Problem),
}

/// What the target has dropped.
#[derive(Debug, Default)]
pub struct Prunable {
    /// What may go now, last wave first.
    pub entries: Vec<Entry>,
    /// Why the others stay for now. That does not count against Ready.
    pub holds: Vec<Problem>,
}

/// The webhook configurations that the target has dropped. They go before anything is applied, because they could
/// refuse it.
pub fn dropped_routing(desired: &Desired<'_>, state: &State) -> Vec<Entry> {
    let mut dropped = desired.dropped(state);
    dropped.retain(|entry| Wave::of_kind(&entry.id()) == Wave::Routing);
    dropped
}

pub fn prunable(
    request: &Request,
    state: &State,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<Prunable> {
    let mut prunable = Prunable::default();
    for entry in progress.desired.dropped(state) {
        let id = entry.id();
        // An object that waits for a CRD may be this one with a slip in its API group.
        if progress.waiting.iter().any(|object| object.kind() == id.kind && object.name() == id.name) {
            continue;
        }
        match guard::lingers(request, state, &id, facts)? {
            Some(hold) => prunable.holds.push(hold),
            None => prunable.entries.push(entry),
        }
    }
    Ok(prunable)
}

/// The inventory's entries of these waves, in that order.
pub fn in_waves(state: &State, waves: &[Wave]) -> Vec<Entry> {
    let of_wave = |wave| state.inventory.iter().filter(move |entry| Wave::of_kind(&entry.id()) == wave);
    waves.iter().copied().flat_map(of_wave).cloned().collect()
}

/// Deletes an entry's object, if that is still ours.
pub fn delete(request: &Request, state: &State, entry: &Entry, facts: &ReconcileFacts) -> Step<Decision<Fate>> {
    let id = entry.id();
    if Retention::of(&id) != Retention::Delete {
        return Ok(Decision::new(Fate::Left));
    }
    let live = match Stop::catch(facts.get(&entry.item.api_version, &id))? {
        Ok(Some(live)) => live,
        Ok(None) => return Ok(Decision::new(Fate::Gone)),
        // It waited for a CRD and was never created, and there are no rights to make sure of that.
        Err(refusal) if refusal.code == 403 && !entry.may_have_been_created() => return Ok(Decision::new(Fate::Left)),
        Err(refusal) => return Err(Stop::Refused(refusal)),
    };
    // A cluster-scoped object of a kind that rendering does not know can be listed under two namespaces.
    let uid = live.uid().unwrap_or_default();
    let is_wanted = state.inventory.iter().any(|other| other != entry && other.uid.as_deref() == Some(uid));
    if is_wanted || owner_references::is_orphaned(request, live) || !may_delete(request, live, entry) {
        return Ok(Decision::new(Fate::Left));
    }
    if is_kept(live) {
        let event = Event::about(&id, "Kept", "is no longer managed, and stays because of its helm.sh/resource-policy");
        return Ok(Decision::new(Fate::Left).announcing([event]));
    }
    if live.is_terminating() {
        return Ok(Decision::new(Fate::Gone));
    }
    let event = state.target.as_ref().map(|_| Event::about(&id, "Pruned", "is no longer in the spec, and was deleted"));
    Ok(Decision::new(Fate::Gone).writing([Write::Delete(Target { id, ..Target::of(live) })]).announcing(event))
}

/// Forgets an entry once [`delete`] has dealt with it. `plural` is the resource name of its kind.
pub fn conclude(
    request: &Request,
    state: &mut State,
    (entry, plural): (&Entry, &str),
    result: &Result<Fate, Rejection>,
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Obstacle>>> {
    let id = entry.id();
    let wave = Wave::of_kind(&id);
    // Pods use their accounts and roles to the end, to give up leases and to deregister.
    let awaits_pods = state.removing && !request.is_plan() && matches!(wave, Wave::Controller | Wave::Nodes);
    let obstacle = match result {
        Ok(Fate::Gone) if awaits_pods && facts.pods_of(&id)?.iter().any(|pod| pod.lingers(&request.clock)) => {
            Obstacle::Failed(Problem::new(Reason::Removing, format!("{id}: its pods are stopping")))
        }
        // The removal as a whole is not held, so the pods that this waits for are going.
        Err(Rejection::Held(problem)) if awaits_pods => {
            Obstacle::Failed(Problem::new(Reason::Removing, problem.message()))
        }
        Err(rejection) if wave == Wave::Routing => Obstacle::BlocksTheRest(rejection.explain(&id, plural)),
        Err(rejection) => Obstacle::Failed(rejection.explain(&id, plural)),
        Ok(_) => return Ok(forget(state, entry)),
    };
    Ok(Decision::new(Some(obstacle)).retried_if(matches!(result, Err(Rejection::Refused(_)))))
}

fn forget(state: &mut State, entry: &Entry) -> Decision<Option<Obstacle>> {
    state.forget(&entry.id());
    Decision::new(None)
}

/// A create-only object is the user's once they have changed it.
fn may_delete(request: &Request, live: &Object, entry: &Entry) -> bool {
    request.owner.claim(live, entry.uid.as_deref()) == Ownership::Ours
        && (!(entry.create_only || is_create_only(live)) || fields::only_ours(live))
}
