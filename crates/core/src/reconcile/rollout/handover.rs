//! A node plugin DaemonSet giving its pods to one of another name.
//!
//! The pods run on throughout: the old DaemonSet is deleted without them, they get the new one's labels, and the gate
//! then replaces them node by node.

mod pairing;

use super::replacement::{missing, unwanted};
use crate::model::kind::{DAEMON_SET, POD};
use crate::model::ownership::Ownership;
use crate::model::wave::Wave;
use crate::reconcile::{Decision, PatchPurpose, ReconcileFacts, Request, Step, Target, Write};
use crate::state::{Handover, State};
use crate::{Object, Problem, Reason};

/// Takes the next step of a handover to `object`, or starts one. `wave` is every object that is applied with it. With
/// no problem as the outcome, `object` can be applied, and adopts the pods if there are any.
pub fn advance(
    request: &Request,
    state: &mut State,
    (object, wave): (&Object, &[&Object]),
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Problem>>> {
    let running = state.handover.clone().filter(|_| !request.is_plan());
    if let Some(handover) = running.as_ref().filter(|handover| handover.to == object.id()) {
        return hand_over(state, &handover.clone().towards(object), object, facts);
    }
    if Wave::of(object) != Wave::Nodes || facts.workload(state, &object.id())?.is_some() {
        return Ok(Decision::new(None));
    }
    // One handover is stored at a time, and a new DaemonSet might adopt its pods.
    if let Some(handover) = running {
        return Ok(Decision::new(Some(in_progress(&handover))));
    }
    let old = unwanted(state, wave, facts)?;
    let heirs = if old.is_empty() { Vec::new() } else { missing(state, wave, facts)? };
    let Some(handover) = Handover::pair(&old, &heirs).into_iter().find(|pair| pair.to == object.id()) else {
        return Ok(Decision::new(None));
    };
    let rival = rival(state, &handover, &pods_in(&handover, facts)?, object, facts)?;
    if rival.outcome.is_some() || request.is_plan() { Ok(rival) } else { hand_over(state, &handover, object, facts) }
}

/// Deals with a handover whose successor is not among the `wanted` node plugins: its pods go to another, or else are
/// deleted. Left alone, they would run for ever with no owner.
pub fn redirect(request: &Request, state: &mut State, wanted: &[&Object], facts: &ReconcileFacts) -> Step<Decision> {
    let is_abandoned =
        |handover: &Handover| !request.is_plan() && wanted.iter().all(|object| object.id() != handover.to);
    let Some(handover) = state.handover.clone().filter(is_abandoned) else { return Ok(Decision::new(())) };
    let has_begun = giver(&handover, facts)?.is_none_or(Object::is_terminating);
    let pods = if has_begun { pods_in(&handover, facts)? } else { Vec::new() };

    let is_ours = |live: &&Object| request.owner.claim(live, None) == Ownership::Ours && !live.is_terminating();
    if let Some(successor) = facts.get("apps/v1", &handover.to)?.filter(is_ours) {
        // A crash may have come before the successor's UID was stored. Once it has adopted the pods, it can hand them
        // on.
        state.set_uid(&handover.to, successor.uid());
        if !pods.is_empty() && !state.removing {
            return Ok(Decision::new(()).retried_if(true));
        }
    }

    let (others, mut heirs) = (unwanted(state, wanted, facts)?, missing(state, wanted, facts)?);
    heirs.extend(wanted.iter().filter(|object| object.id() == handover.from));
    state.handover = pods.first().and_then(|pod| handover.redirected(pod, &others, &heirs));
    let ownerless = pods.iter().filter(|_| state.handover.is_none());
    Ok(Decision::new(()).writing(ownerless.map(|pod| Write::Delete(Target::of(pod)))))
}

/// The handover is saved before the pods are orphaned. They lose their owner reference, so after a crash only this
/// record shows that they are ours.
fn hand_over(
    state: &mut State,
    handover: &Handover,
    new: &Object,
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Problem>>> {
    state.handover = Some(handover.clone());
    if let Some(old) = giver(handover, facts)? {
        let orphan = (!old.is_terminating()).then(|| Write::Orphan(Target::of(old)));
        return Ok(Decision::new(Some(in_progress(handover))).saved().writing(orphan));
    }
    if state.uid(&handover.from) == Some(&handover.uid) {
        state.set_uid(&handover.from, None);
    }
    let pods = pods_in(handover, facts)?;
    if facts.workload(state, &handover.to)?.is_some() {
        // The successor is adopting the pods, and each adoption starts another reconcile.
        state.handover.take_if(|_| pods.is_empty());
        return Ok(Decision::new(None).saved());
    }
    let rival = rival(state, handover, &pods, new, facts)?.saved();
    if rival.outcome.is_some() {
        return Ok(rival);
    }
    let relabel =
        |pod: &&Object| Some(Write::patch(pod, Handover::relabel(pod, new)?, PatchPurpose::HandOver(new.id())));
    Ok(rival.writing(pods.iter().filter_map(relabel)))
}

/// The problem of another DaemonSet that would adopt the pods. With no good revision there is nothing to protect.
fn rival(
    state: &State,
    handover: &Handover,
    pods: &[&Object],
    new: &Object,
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Problem>>> {
    if state.good.is_none() || pods.is_empty() {
        return Ok(Decision::new(None));
    }
    let rival = handover.rival(pods, new, facts.list(&DAEMON_SET, new.namespace(), "")?);
    let is_blocked = rival.is_some();
    Ok(Decision::new(rival).retried_if(is_blocked))
}

/// The old DaemonSet, while it exists.
fn giver<'a>(handover: &Handover, facts: &'a ReconcileFacts) -> Step<Option<&'a Object>> {
    Ok(facts.get("apps/v1", &handover.from)?.filter(|live| live.uid() == Some(&handover.uid)))
}

/// The pods that the successor has yet to adopt.
fn pods_in<'a>(handover: &Handover, facts: &'a ReconcileFacts) -> Step<Vec<&'a Object>> {
    let mut pods = Vec::new();
    for selector in &handover.selectors {
        pods.extend(facts.list(&POD, handover.from.namespace.as_deref(), selector)?);
    }
    pods.retain(|pod| handover.carries(pod) && !pod.is_terminating());
    pods.sort_by_key(|pod| pod.name());
    pods.dedup_by_key(|pod| pod.name());
    Ok(pods)
}

fn in_progress(handover: &Handover) -> Problem {
    Problem::new(Reason::Deploying, format!("{} is handing its pods to {}", handover.from, handover.to))
}
