//! Pods that run and are ready, and that the API server turns away.

use crate::api::RolloutStrategy;
use crate::model::kind::RBAC_VERSION;
use crate::model::pod::{PodView, Verdict};
use crate::model::rbac::{self, Need};
use crate::model::{sidecars, workload};
use crate::object::names::listing;
use crate::reconcile::apply::strategy;
use crate::reconcile::{ApplyProgress, ReconcileFacts, Request, Step, Stop, Target, Write, tokens};
use crate::state::State;
use crate::{Object, Problem, Reason};

/// The rights that the workload's standard sidecars cannot work without, and that no role grants.
pub(super) fn missing_rights(
    object: &Object,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<Vec<Problem>> {
    let account = workload::account_of(object);
    let (mut problems, own) = (Vec::new(), rbac::grants(&progress.applied, &account));
    for sidecar in sidecars::of(object) {
        let mut needs: Vec<Need> = rbac::needs(&sidecar).into_iter().filter_map(Need::into_vital).collect();
        needs.retain(|need| !need.is_met(&own));
        if needs.is_empty() {
            continue;
        }

        // Only now are other people's bindings read. If they cannot be, nothing is known.
        let Ok(others) = Stop::catch(granting(&needs, object, facts))? else { continue };
        let all = [own.clone(), rbac::grants(&others, &account)].concat();
        let lacking: Vec<String> = needs.iter().filter_map(|need| need.lacking(&all)).collect();
        if !lacking.is_empty() {
            let message = format!(
                "{}: container {} cannot work without the rights to {}; add them to a role that is bound to {account}",
                object.id(),
                sidecar.container.name(),
                lacking.join(" and to "),
            );
            problems.push(Problem::new(Reason::MissingRights, message));
        }
    }
    Ok(problems)
}

/// The live bindings that could meet these needs of the workload, and their roles.
fn granting<'a>(needs: &[Need], object: &Object, facts: &'a ReconcileFacts) -> Step<Vec<&'a Object>> {
    let (account, mut objects) = (workload::account_of(object), Vec::new());
    for namespace in needs.iter().filter_map(Need::namespace).map(Some).chain([None]) {
        for binding in facts.bindings(namespace)?.iter().filter(|binding| rbac::binds(&binding.0, &account)) {
            objects.push(&binding.0);
            objects.extend(facts.watched(RBAC_VERSION, &rbac::role_of(&binding.0))?);
        }
    }
    Ok(objects)
}

/// The problem of pods whose tokens are invalid, and the deletion of the next of them. A gated node plugin's are left
/// to the gate.
pub(super) fn invalid_tokens(
    request: &Request,
    state: &State,
    object: &Object,
    progress: &ApplyProgress<'_>,
    facts: &ReconcileFacts,
) -> Step<Option<(Problem, Option<Write>)>> {
    let since = tokens::valid_since(request, object, progress, facts)?;
    if since == 0 {
        return Ok(None);
    }
    let id = object.id();
    let is_up = |pod: &&PodView| pod.node.as_ref().and_then(|it| progress.nodes.nodes.get(it)).is_some_and(|it| it.up);
    let pods: Vec<&PodView> = facts.pods_of(&id)?.iter().map(AsRef::as_ref).filter(is_up).collect();
    let (stale, others): (Vec<&PodView>, Vec<&PodView>) =
        pods.into_iter().partition(|pod| pod.created < since && pod.deadline.is_none());
    let (Some(next), Some(live)) = (stale.first(), facts.workload(state, &id)?) else { return Ok(None) };

    let is_gated = strategy::of(object, &request.settings.rollout) != RolloutStrategy::Native;
    let is_left = request.controls.paused || (live.on_delete && !is_gated);
    // One pod goes at a time, and only while its successor could start, since it may also serve a webhook.
    let has_settled = i64::try_from(facts.pods_of(&id)?.len()).is_ok_and(|count| count >= live.desired)
        && others.iter().all(|pod| pod.deadline.is_none() && matches!(pod.verdict(&request.clock), Verdict::Working));
    let is_due =
        !is_gated && !is_left && has_settled && progress.failures.is_empty() && progress.lack_of(&id).is_none();

    let names: Vec<&str> = stale.iter().map(|pod| pod.name.as_str()).collect();
    let message = format!(
        "{id}: {} was deleted and created again, so the API server refuses the tokens of {}; {}",
        workload::account_of(object),
        listing(&names),
        if is_left { "delete those pods" } else { "the operator replaces those pods" },
    );
    let write = is_due.then(|| Write::ReplacePod(Target::pod(object.namespace(), &next.name, &next.uid)));
    Ok(Some((Problem::new(Reason::InvalidToken, message), write)))
}
