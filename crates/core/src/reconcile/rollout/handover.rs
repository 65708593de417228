//! Nodes that move from one node plugin DaemonSet to another, because one is renamed, split or merged.
//!
//! The pods run on throughout. The DaemonSets are deleted without them, each pod gets the labels of the DaemonSet that
//! is wanted on its node, and that one adopts it. The gate then replaces the pods node by node.

mod heirs;
mod labels;

use self::heirs::Moves;
pub(crate) use self::heirs::{is_possible, pair};
use crate::model::kind::DAEMON_SET;
use crate::model::ownership::Ownership;
use crate::reconcile::{Decision, PatchPurpose, ReconcileFacts, Request, Step, Target, Write, orphans};
use crate::state::{Handover, State};
use crate::{Object, Problem, Reason};

/// Takes a handover that is under way one step further. Each pod is labelled for one of the `wanted` node plugins, or
/// is deleted if none wants it. Left alone, it would run for ever with no owner.
pub fn carry_on(
    request: &Request,
    state: &mut State,
    wanted: &[&Object],
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Problem>>> {
    let Some(mut handover) = state.handover.clone().filter(|_| !request.is_plan()) else {
        return Ok(Decision::new(None));
    };
    let givers = live_givers(&handover, facts)?;
    let has_begun = givers.len() < handover.givers().count() || givers.iter().any(|giver| giver.is_terminating());
    if wanted.iter().all(|object| object.id() != handover.to) {
        if !has_begun {
            state.handover = None;
            return Ok(Decision::new(None));
        }
        handover.to = wanted.first().map_or(handover.to, |heir| heir.id());
        state.handover = Some(handover.clone());
    }
    if !givers.is_empty() && !state.removing {
        return Ok(Decision::new(None).saved().writing(orphaning(&givers)));
    }
    for (id, _) in handover.givers().filter(|(id, uid)| state.uid(id) == Some(uid)).collect::<Vec<_>>() {
        state.set_uid(id, None);
    }

    let pods = orphans::of(&handover, facts)?;
    let sets = facts.list(&DAEMON_SET, handover.from.namespace.as_deref(), "")?;
    let ours = sets.iter().filter(|set| request.owner.claim(set, None) == Ownership::Ours && !set.is_terminating());
    let ours: Vec<&Object> = ours.collect();
    for set in &ours {
        // A crash may have come before a successor's UID was stored.
        state.set_uid(&set.id(), set.uid());
    }
    if pods.is_empty() {
        state.handover = None;
        return Ok(Decision::new(None).saved());
    }
    let moves = Moves::of(state, wanted, &pods, facts)?;
    let (mut writes, mut is_adopting) = (Vec::new(), false);
    for pod in pods {
        // Once a DaemonSet has adopted the pod, it can hand it on, or take it along when it is deleted.
        if ours.iter().any(|set| labels::selects(set, pod)) {
            is_adopting = true;
        } else if let Some(heir) = moves.heir_of(pod.name()) {
            if let Some(problem) = labels::rival(&handover, &[(pod, heir)], sets).filter(|_| state.good.is_some()) {
                return Ok(Decision::new(Some(problem)).retried_if(true));
            }
            // A DaemonSet that does not cover the node yet would delete the pod. It gives up its own pods first.
            if !moves.must_be_recreated(heir) {
                handover.look_for(heir);
                writes.extend(
                    labels::relabel(pod, heir).map(|it| Write::patch(pod, it, PatchPurpose::HandOver(heir.id()))),
                );
            }
        } else {
            writes.push(Write::Delete(Target::of(pod)));
        }
    }
    let wait = (is_adopting && state.removing).then(|| in_progress(&handover));
    state.handover = Some(handover);
    Ok(Decision::new(wait).saved().writing(writes).retried_if(is_adopting))
}

/// Starts a handover if `object` would take nodes from another DaemonSet or give any up. `wave` is every node plugin
/// that is wanted. With no problem as the outcome, `object` can be applied, and adopts its pods if there are any.
///
/// The handover is saved before the pods are orphaned. They lose their owner reference, so after a crash only this
/// record shows that they are ours.
pub fn advance(
    request: &Request,
    state: &mut State,
    (object, wave): (&Object, &[&Object]),
    facts: &ReconcileFacts,
) -> Step<Decision<Option<Problem>>> {
    let running = state.handover.clone().filter(|_| !request.is_plan());
    let pods = running.as_ref().map(|running| orphans::of(running, facts)).transpose()?.unwrap_or_default();
    let moves = Moves::of(state, wave, &pods, facts)?;
    let givers = moves.givers_for(object);
    if let Some(running) = &running {
        let is_own = |pod: &&Object| moves.heir_of(pod.name()).is_some_and(|heir| heir.id() == object.id());
        let is_giver = live_givers(running, facts)?.iter().any(|giver| giver.id() == object.id());
        // It must adopt exactly its own pods. It would delete another's, and put a second pod beside one that it missed.
        let misadopts = facts.get("apps/v1", &object.id())?.is_none()
            && (!live_givers(running, facts)?.is_empty()
                || pods.iter().any(|pod| {
                    if is_own(pod) { labels::relabel(pod, object).is_some() } else { labels::selects(object, pod) }
                }));
        let joins = !givers.is_empty() && pods.iter().any(is_own) && live_givers(running, facts)?.is_empty();
        if !joins && (is_giver || misadopts || !givers.is_empty()) {
            return Ok(Decision::new(Some(in_progress(running))));
        }
    }
    let Some(((from, first), others)) = givers.split_first() else { return Ok(Decision::new(None)) };

    let heirs = moves.heirs_with(object);
    let new = || Handover {
        from: from.clone(),
        uid: first.uid.clone(),
        to: heirs.iter().map(|heir| heir.id()).find(|id| id != from).unwrap_or_else(|| object.id()),
        others: Vec::new(),
        selectors: Vec::new(),
    };
    let mut handover = running.unwrap_or_else(new);
    for (id, live) in [(from, first)].into_iter().chain(others.iter().map(|(id, live)| (id, live))) {
        if handover.givers().all(|(_, uid)| uid != live.uid) {
            handover.others.push((id.clone(), live.uid.clone()));
        }
        handover.add_selector(live.label_selector());
    }
    for heir in &heirs {
        handover.look_for(heir);
    }

    let pods = orphans::of(&handover, facts)?;
    // With no good revision there is nothing to protect.
    if state.good.is_some() && !pods.is_empty() {
        let sets = facts.list(&DAEMON_SET, object.namespace(), "")?;
        let moving: Vec<_> = pods.iter().filter_map(|pod| Some((*pod, moves.heir_of(pod.name())?))).collect();
        if let Some(problem) = labels::rival(&handover, &moving, sets).or_else(|| labels::twins(&heirs)) {
            return Ok(Decision::new(Some(problem)).retried_if(true));
        }
    }
    if request.is_plan() {
        return Ok(Decision::new(None));
    }
    let decision = Decision::new(Some(in_progress(&handover))).saved();
    let writes = orphaning(&live_givers(&handover, facts)?);
    state.handover = Some(handover);
    Ok(decision.writing(writes))
}

/// The old DaemonSets that still exist.
fn live_givers<'a>(handover: &Handover, facts: &'a ReconcileFacts) -> Step<Vec<&'a Object>> {
    let mut givers = Vec::new();
    for (id, uid) in handover.givers() {
        givers.extend(facts.get("apps/v1", id)?.filter(|live| live.uid() == Some(uid)));
    }
    Ok(givers)
}

fn orphaning(givers: &[&Object]) -> Vec<Write> {
    givers.iter().filter(|giver| !giver.is_terminating()).map(|giver| Write::Orphan(Target::of(giver))).collect()
}

fn in_progress(handover: &Handover) -> Problem {
    Problem::new(Reason::Deploying, format!("{} is handing its pods to {}", handover.from, handover.to))
}
