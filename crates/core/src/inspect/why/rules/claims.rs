//! A claim: whether a pod can have it, and which step it is at.

use serde_json::json;

use super::super::problem::{kubectl, kubectl_patch};
use super::super::walk::{Step, Walk, if_seen, unless_unseen};
use super::{Cause, Problem, binding, created, deletion, has, near, pods, quota, resizing, text, time};
use crate::model::kind::{self, PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM};
use crate::model::storage::{claim_name, claims_of};
use crate::{Object, ObjectId};

pub(super) fn is_bound(claim: &Object) -> bool {
    text(claim, "/status/phase") == "Bound"
}

pub(super) fn is_unfinished(claim: &Object) -> bool {
    claim.is_terminating() || !is_bound(claim) || resizing::is_unfinished(claim)
}

/// When it was last asked for something new.
pub(super) fn changed(claim: &Object) -> Option<i64> {
    time(claim, "/metadata/changed").or(created(claim))
}

pub(super) fn explain(walk: &mut Walk<'_>, claim: &Object) -> Step {
    if claim.is_terminating() {
        deletion::claim(walk, claim)
    } else if text(claim, "/status/phase") == "Lost" {
        lost(walk, claim)
    } else if !is_bound(claim) {
        binding::explain(walk, claim)
    } else if resizing::is_unfinished(claim) {
        resizing::explain(walk, claim)
    } else {
        walk.good(claim.id(), format!("bound to {}", text(claim, "/spec/volumeName")));
        Ok(())
    }
}

/// The claims of a pod that has not started, provided that each exists and that the pod may have it.
pub(super) fn of_pod(walk: &mut Walk<'_>, pod: &Object) -> Step<Vec<Object>> {
    let mut claims = Vec::new();
    for volume in pod.items("/spec/volumes") {
        let Some(name) = claim_name(pod.name(), volume) else { continue };
        let Some(claim) = walk.facts.get(&PERSISTENT_VOLUME_CLAIM, pod.namespace(), &name)? else {
            let id = PERSISTENT_VOLUME_CLAIM.id(pod.namespace(), &name);
            return match volume.pointer("/ephemeral/volumeClaimTemplate") {
                Some(template) => quota::ephemeral(walk, pod, &id, template),
                None => not_found(walk, pod, id),
            };
        };
        if claim.is_terminating() {
            return terminating(pod, &claim);
        } else if text(&claim, "/status/phase") == "Lost" {
            lost(walk, &claim)?;
        } else if is_bound(&claim) {
            walk.good(claim.id(), format!("bound to {}", text(&claim, "/spec/volumeName")));
        }
        if has(&claim, "/spec/accessModes", "ReadWriteOncePod") && pods::node_of(pod).is_none() {
            unless_unseen(taken(walk, pod, &claim))?;
        }
        claims.push(claim);
    }
    Ok(claims)
}

/// The volume that a claim names. `None` if it names none, or that does not exist.
pub(super) fn volume_of(walk: &Walk<'_>, claim: &Object) -> Step<Option<Object>> {
    walk.facts.get(&PERSISTENT_VOLUME, None, text(claim, "/spec/volumeName"))
}

/// The pods that are on a node, name the claim, and have not ended.
pub(super) fn users(walk: &Walk<'_>, claim: &ObjectId) -> Step<Vec<Object>> {
    let mut users = walk.facts.pods_using(claim)?;
    users.retain(|pod| pods::node_of(pod).is_some() && !pods::has_ended(pod));
    Ok(users)
}

/// How to stop a pod so that it stays stopped, with what that would destroy.
pub(super) fn stop_command(walk: &Walk<'_>, pod: &Object) -> Step<String> {
    let command = match super::super::facts::owner_of(pod) {
        Some(owner) if kind::JOB.is_of(&owner) => kubectl("delete", &owner, ""),
        Some(owner) if !kind::DAEMON_SET.is_of(&owner) => {
            let scale = format!("{}, which stops all of its pods", kubectl("scale", &owner, "--replicas=0"));
            if kind::STATEFUL_SET.is_of(&owner) && !keeps_claims(walk, &owner)? {
                let policy = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Retain"}}});
                let retain = kubectl_patch(&owner, &policy);
                format!(
                    "{retain}, since scaling down could otherwise delete its claims and their data, and only then {scale}"
                )
            } else {
                scale
            }
        }
        _ => kubectl("delete", &pod.id(), ""),
    };
    let loss = if has_ephemeral(pod) { "; the data of its ephemeral volumes goes with the pod" } else { "" };
    Ok(command + loss)
}

fn has_ephemeral(pod: &Object) -> bool {
    pod.items("/spec/volumes").iter().any(|volume| volume["ephemeral"].is_object())
}

/// Whether a StatefulSet is seen to keep the claims of the pods that it scales away.
fn keeps_claims(walk: &Walk<'_>, id: &ObjectId) -> Step<bool> {
    let set = if_seen(walk.facts.get(&kind::STATEFUL_SET, id.namespace.as_deref(), &id.name))?;
    let deletes = |set: &Object| text(set, "/spec/persistentVolumeClaimRetentionPolicy/whenScaled") == "Delete";
    Ok(set.is_some_and(|set| !set.as_ref().is_some_and(deletes)))
}

/// The command that keeps a volume's data when its claim goes.
pub(super) fn retain_command(volume: &str) -> String {
    kubectl_patch(&PERSISTENT_VOLUME.id(None, volume), &json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))
}

fn not_found<T>(walk: &Walk<'_>, pod: &Object, id: ObjectId) -> Step<T> {
    let others = if_seen(walk.facts.list(&PERSISTENT_VOLUME_CLAIM, pod.namespace()))?;
    let own: Vec<String> = claims_of(pod.json()).collect();
    let names = others.into_iter().flatten().map(|other| other.name().to_owned()).filter(|name| !own.contains(name));
    let hint = near(&id.name, names).map(|name| format!(", perhaps to {name}")).unwrap_or_default();
    let remedy = format!("Create it in the pod's namespace, or correct the pod's claimName{hint}.");
    let message = format!("{id} does not exist.");
    Problem::new(Cause::ClaimNotFound, id, message, remedy).found()
}

fn terminating<T>(pod: &Object, claim: &Object) -> Step<T> {
    let keep = claim.text("/spec/volumeName").map(|volume| {
        format!(
            "Its data may be deleted with it. To keep the data, first run {}, and give the new claim `volumeName: \
             {volume}`; `why` then gives the command that hands the volume to it. ",
            retain_command(volume)
        )
    });
    let remedy = format!(
        "{}Stop the pods that hold the claim, which `csikeeper why pvc/{} -n {}` names, and create it again.",
        keep.unwrap_or_default(),
        claim.name(),
        claim.namespace().unwrap_or_default()
    );
    let message = format!("{} is being deleted, so {} cannot use it.", claim.id(), pod.id());
    Problem::new(Cause::ClaimTerminating, claim.id(), message, remedy).found()
}

fn lost(walk: &mut Walk<'_>, claim: &Object) -> Step {
    walk.stuck(claim, "Lost", None);
    let name = text(claim, "/spec/volumeName");
    let (fate, remedy) = match if_seen(volume_of(walk, claim))?.flatten() {
        Some(volume) => (
            "belongs to another claim",
            format!("See whose it is with {}, before you change either.", kubectl("describe", &volume.id(), "")),
        ),
        None => (
            "is gone",
            format!(
                "If the disk is still in the storage system, create PersistentVolume {name} again with the same \
                 volumeHandle. Otherwise restore the data into a new claim."
            ),
        ),
    };
    let message = format!("{} was bound to the volume {name}, which {fate}.", claim.id());
    Problem::new(Cause::ClaimLost, claim.id(), message, remedy).found()
}

fn taken(walk: &mut Walk<'_>, pod: &Object, claim: &Object) -> Step {
    let Some(holder) = users(walk, &claim.id())?.into_iter().find(|other| other.name() != pod.name()) else {
        return Ok(());
    };
    if holder.is_terminating() {
        return deletion::pod(walk, &holder);
    }
    unless_unseen(super::node::is_up(walk, pods::node_of(&holder).unwrap_or_default()))?;
    let message = format!("{} is ReadWriteOncePod, and {} has it.", claim.id(), holder.id());
    let remedy = format!("If that pod may stop, run {}.", stop_command(walk, &holder)?);
    Problem::new(Cause::SinglePodClaimTaken, holder.id(), message, remedy).found()
}
