//! What follows when a rollout fails, or a pod or a node cannot be written.

use super::evidence;
use crate::reconcile::desired::Desired;
use crate::reconcile::{ChangeSet, Decision, ReconcileFacts, Rejection, Request, Step, guard};
use crate::state::{Fault, Revision, State};
use crate::{Problem, Reason};

/// Rolls back to the good revision if that is safe and may help, and otherwise stops the rollout where it is.
pub(super) fn fail(
    request: &Request,
    state: &mut State,
    fault: Fault,
    desired: &Desired<'_>,
    facts: &ReconcileFacts,
) -> Step<Decision> {
    // With the good revision's node plugins, a node's fault came from something else, such as a Secret.
    let is_reversible = match desired.good.filter(|_| fault.node.is_none() || desired.nodes_are_new()) {
        Some(good) => is_safe_return(request, state, good, facts)?,
        None => Decision::new(false),
    };
    let fault = Fault { log: evidence::log(&fault, desired, facts)?, ..fault };
    if let Some(good) = desired.good.filter(|_| is_reversible.outcome) {
        // A provisional revision's objects may have been pruned since.
        state.record(good);
    }
    state.fail(fault, &request.settings.rollout, is_reversible.outcome);
    Ok(is_reversible.map(drop).saved().again_at_once_if(true))
}

/// Whether the good revision can be applied again. Going back is a change like any other, and must strand nothing.
pub(super) fn is_safe_return(
    request: &Request,
    state: &State,
    good: &Revision,
    facts: &ReconcileFacts,
) -> Step<Decision<bool>> {
    if guard::hold_unsafe_change(request, state, &good.objects, facts)?.is_some() {
        return Ok(Decision::new(false));
    }
    Ok(guard::hold_revision(request, state, &good.objects, facts)?.map(|hold| hold.is_none()))
}

/// The problems of the pods that could not be deleted.
///
/// A conflict is none, since it means that the pod has been replaced. It is retried all the same, because no watch
/// would say so if it had not.
pub fn pod_failures(changes: &ChangeSet) -> Decision<Vec<Problem>> {
    let rejected = changes.0.iter().filter_map(|(write, result)| Some((write, result.as_ref().err()?)));
    let failed = rejected.filter(|(_, rejection)| !rejection.is_conflict());
    let problems = failed.map(|(write, rejection)| rejection.explain(&write.id(), "pods")).collect();
    Decision::new(problems).retried_if(changes.result().is_err())
}

/// The problem of a node whose taints could not be changed. A conflict is none, since nodes change all the time.
pub fn node_failure(changes: &ChangeSet) -> Decision<Option<Problem>> {
    let problem = changes.0.iter().find_map(|(write, result)| match result {
        Err(Rejection::Refused(refusal)) if !matches!(refusal.code, 404 | 409) => {
            let reason = if refusal.lacks_rights() { Reason::Forbidden } else { Reason::RequestFailed };
            let message = format!("cannot change the taints of {}: {refusal}; the operator keeps trying", write.id());
            Some(Problem::new(reason, message))
        }
        _ => None,
    });
    Decision::new(problem).retried_if(changes.result().is_err())
}
