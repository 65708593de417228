//! Claims that Kubernetes creates for a pod, and cannot.

use serde_json::{Value, json};

use super::super::problem::{kubectl, kubectl_patch};
use super::super::quantity::{amount, request, shown};
use super::super::quotation::warnings;
use super::super::walk::{Step, Stop, Walk, unless_unseen};
use super::{Cause, Problem, text};
use crate::model::kind::{PERSISTENT_VOLUME_CLAIM, RESOURCE_QUOTA};
use crate::{Object, ObjectId};

/// Whether a StatefulSet with claim templates is due to create a pod.
pub(super) fn lacks_a_pod(set: &Object) -> bool {
    let count = |pointer| set.json().pointer(pointer).and_then(Value::as_i64).unwrap_or(0);
    let is_its_turn = text(set, "/spec/podManagementPolicy") == "Parallel"
        || count("/status/readyReplicas") == count("/status/replicas");
    !set.items("/spec/volumeClaimTemplates").is_empty()
        && !set.is_terminating()
        && count("/status/replicas") < count("/spec/replicas")
        && is_its_turn
}

pub(super) fn stateful_set(walk: &mut Walk<'_>, set: &Object) -> Step {
    if !lacks_a_pod(set) {
        return Ok(());
    }
    let (pods, spec) = (walk.facts.pods_of(set, None)?, &set.json()["spec"]);
    let mut names =
        (spec["ordinals"]["start"].as_i64().unwrap_or(0)..).map(|ordinal| format!("{}-{ordinal}", set.name()));
    let missing = names.find(|name| pods.iter().all(|pod| pod.name() != name)).unwrap_or_default();
    for template in set.items("/spec/volumeClaimTemplates") {
        let name = format!("{}-{missing}", template["metadata"]["name"].as_str().unwrap_or_default());
        if walk.facts.get(&PERSISTENT_VOLUME_CLAIM, set.namespace(), &name)?.is_none() {
            let id = PERSISTENT_VOLUME_CLAIM.id(set.namespace(), &name);
            walk.stuck(set, format!("unable to create {missing}"), None);
            unless_unseen(over_quota(walk, &id, template))?;
            unless_unseen(refused(walk, set, &id, "FailedCreate"))?;
        }
    }
    Ok(())
}

/// The claim of a pod's ephemeral volume does not exist.
pub(super) fn ephemeral<T>(walk: &Walk<'_>, pod: &Object, claim: &ObjectId, template: &Value) -> Step<T> {
    unless_unseen(over_quota(walk, claim, template))?;
    unless_unseen(refused(walk, pod, claim, "FailedBinding"))?;
    Err(Stop::Unseen)
}

fn over_quota(walk: &Walk<'_>, claim: &ObjectId, template: &Value) -> Step {
    let class = template["spec"]["storageClassName"].as_str().unwrap_or_default();
    let of_class = format!("{class}.storageclass.storage.k8s.io/");
    for quota in walk.facts.list(&RESOURCE_QUOTA, claim.namespace.as_deref())? {
        let status = &quota.json()["status"];
        for (resource, hard) in status["hard"].as_object().into_iter().flatten() {
            let wanted = match resource.strip_prefix(&of_class).unwrap_or(resource) {
                "persistentvolumeclaims" | "count/persistentvolumeclaims" => Some(1.0),
                "requests.storage" => amount(request(template)),
                _ => None,
            };
            let used = &status["used"][resource];
            let Some(total) = wanted.zip(amount(used)).map(|(wanted, used)| wanted + used) else { continue };
            if amount(hard).is_some_and(|hard| total > hard) {
                let (id, used, hard) = (quota.id(), shown(used), shown(hard));
                let message =
                    format!("{id} leaves no room for {claim}: it allows {hard} of {resource}, and {used} is used.");
                let raise = kubectl_patch(&id, &json!({"spec": {"hard": {resource: format!("{total:.0}")}}}));
                return Problem::new(Cause::ClaimRefused, id, message, format!("Raise the quota with {raise}."))
                    .found();
            }
        }
    }
    Ok(())
}

fn refused(walk: &Walk<'_>, owner: &Object, claim: &ObjectId, reason: &str) -> Step {
    let all = warnings(walk.facts, owner)?;
    let Some(warning) = all.iter().find(|it| it.reason == reason && it.message.contains(&claim.name)) else {
        return Ok(());
    };
    let message = format!("The API server refuses to create {claim} for {}.", owner.id());
    let remedy =
        format!("Remove what refuses it, or correct the template: see {}.", kubectl("describe", &owner.id(), ""));
    Problem::new(Cause::ClaimRefused, owner.id(), message, remedy).with_evidence([warning.quoted()]).reported().found()
}
