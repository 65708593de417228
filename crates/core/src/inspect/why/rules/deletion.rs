//! Pods, claims and volumes that have been deleted, and stay.
//!
//! No remedy removes a finalizer, deletes an attachment or forces a pod's deletion, since those leak disks or allow two
//! writers.

use serde_json::Value;

use super::super::facts::Facts;
use super::super::problem::kubectl;
use super::super::quotation::warning;
use super::super::walk::{Step, Stop, Walk, excuse, if_seen, unless_unseen};
use super::mounting::Mount;
use super::refusal::{self, Said, Speaker};
use super::{
    Cause, Problem, attaching, claims, controller, driver, has, node, pods, secrets, snapshots, sources, text, time,
};
use crate::Object;
use crate::model::kind::{PERSISTENT_VOLUME_CLAIM, VOLUME_SNAPSHOT};
use crate::model::sidecars::Role;
use crate::model::storage::{MountStage, PersistentVolume};
use crate::object::names::first_of;

const FINALIZERS: &str = "/metadata/finalizers";
/// How the finalizers of Kubernetes' own storage controllers and sidecars start.
const OWN_FINALIZERS: [&str; 6] = [
    "kubernetes.io/pv",
    "external-provisioner.volume.kubernetes.io/",
    "provisioner.storage.kubernetes.io/",
    "external-attacher/",
    "snapshot.storage.kubernetes.io/",
    "groupsnapshot.storage.kubernetes.io/",
];

/// Whether a volume's claim has gone, so that the provisioner is to delete it.
pub(super) fn awaits_deletion(volume: &Object) -> bool {
    let view = PersistentVolume::of(volume.json());
    view.is_deleted_with_claim() && matches!(view.phase(), "Released" | "Failed")
}

pub(super) fn is_held_by_copy(source: &Object) -> bool {
    finalizers(source).any(|name| name.ends_with("as-source-protection") || name.ends_with("/cloning-protection"))
}

/// The claim that a volume is bound to, and not a later one of its name.
pub(in super::super) fn claim_of(facts: &Facts, volume: &Object) -> Step<Option<Object>> {
    let Some(namespace) = volume.text("/spec/claimRef/namespace") else { return Ok(None) };
    let claim = facts.get(&PERSISTENT_VOLUME_CLAIM, Some(namespace), text(volume, "/spec/claimRef/name"))?;
    Ok(claim.filter(|claim| volume.text("/spec/claimRef/uid").is_none_or(|uid| claim.uid() == Some(uid))))
}

pub(super) fn pod(walk: &mut Walk<'_>, pod: &Object) -> Step {
    let deadline = time(pod, "/metadata/deletionTimestamp").unwrap_or(0);
    let stage = MountStage::of(pod.json());
    walk.stuck(pod, "terminating", Some(if let MountStage::Unmounting(since) = stage { since } else { deadline }));
    // The kubelet sets the grace period to zero once it is done with the pod.
    if pod.json()["metadata"]["deletionGracePeriodSeconds"] == 0 {
        only_own_finalizers(pod)?;
    }
    let node = pods::node_of(pod).unwrap_or_default();
    unless_unseen(node::is_up(walk, node))?;
    if !matches!(text(pod, "/status/phase"), "Succeeded" | "Failed") {
        if walk.clock.before(deadline) {
            return excuse(format!("{} is stopping, within its grace period.", pod.id()));
        }
        return pods::not_storage(pod, "its containers have not stopped");
    }
    let mounts = Mount::of_started(walk, pod)?;
    for (mount, name) in mounts.iter().filter_map(|mount| Some((mount, mount.driver.as_deref()?))) {
        unless_unseen(driver::is_installed(walk, name, &mount.origin(pod)))?;
        unless_unseen(node::has_plugin(walk, name, node))?;
    }
    let words: Vec<&str> = mounts.iter().flat_map(Mount::words).chain(pod.uid()).collect();
    let name = mounts.iter().find_map(|mount| mount.driver.as_deref()).unwrap_or_default();
    let mut witness = refusal::witness(walk, Speaker::Plugin(name, node), &words)?;
    witness.secrets.extend(mounts.iter().flat_map(|mount| mount.secrets.clone()));
    let plugin = witness.log.as_ref().map(|log| format!("{} and ", refusal::log_command(log))).unwrap_or_default();
    let message =
        format!("The containers of {} have ended, and {node} has not finished unmounting its volumes.", pod.id());
    let remedy = format!(
        "A failed unmount makes no event, so read {plugin}the kubelet's log on {node}. If the storage server is down, \
         bring it back. Do not force the deletion, which only hides a mount that is still there."
    );
    Problem { witness: Some(witness), ..Problem::new(Cause::UnmountStuck, pod.id(), message, remedy) }.found()
}

pub(super) fn claim(walk: &mut Walk<'_>, claim: &Object) -> Step {
    walk.stuck(claim, "deleting", time(claim, "/metadata/deletionTimestamp"));
    only_own_finalizers(claim)?;
    if has(claim, FINALIZERS, "kubernetes.io/pvc-protection") {
        let mut holders = walk.facts.pods_using(&claim.id())?;
        holders.retain(|pod| pods::node_of(pod).is_some());
        let staying: Vec<&Object> = holders.iter().filter(|holder| !holder.is_terminating()).collect();
        if let Some(holder) = staying.iter().min_by_key(|holder| pods::has_ended(holder)) {
            return in_use(walk, claim, holder, &staying);
        } else if let Some(leaving) = holders.first() {
            return pod(walk, leaving);
        }
    }
    source_in_use(walk, claim)?;
    Err(Stop::Unseen)
}

pub(super) fn volume(walk: &mut Walk<'_>, volume: &Object) -> Step {
    let view = PersistentVolume::of(volume.json());
    if !volume.is_terminating() && !awaits_deletion(volume) {
        walk.good(volume.id(), view.phase());
        return Ok(());
    }
    let since = time(volume, "/metadata/deletionTimestamp").or(time(volume, "/status/lastPhaseTransitionTime"));
    walk.stuck(volume, "waiting to be deleted", since.or(super::created(volume)));
    if volume.is_terminating() {
        only_own_finalizers(volume)?;
    }
    if view.is_bound() {
        return match if_seen(claim_of(walk.facts, volume))?.flatten().filter(Object::is_terminating) {
            Some(deleting) => claim(walk, &deleting),
            None => volume_in_use(walk, volume),
        };
    }
    // The provisioner deletes nothing that is still attached.
    if let Some(attachment) = if_seen(walk.facts.attachments_of(volume.name()))?.into_iter().flatten().next() {
        return attaching::left_behind(walk, volume, &attachment);
    }
    let (name, id) = (driver::of_volume(volume).unwrap_or_default(), volume.id());
    let secret = secrets::annotated(volume, secrets::VOLUME_DELETION);
    if driver::is_csi(name) {
        let is_the_attachers =
            finalizers(volume).next().is_some() && finalizers(volume).all(|it| it.starts_with("external-attacher/"));
        let role = if is_the_attachers && volume.is_terminating() { Role::Attacher } else { Role::Provisioner };
        unless_unseen(driver::is_installed(walk, name, &id))?;
        unless_unseen(controller::works(walk, name, role, Some(&id)))?;
        unless_unseen(secrets::exists(walk, secret.as_ref(), &id))?;
    }
    let event = if_seen(warning(walk.facts, volume, "VolumeFailedDelete"))?.flatten();
    let in_status = view.message().map(|message| Said::in_status(message, walk.waited()));
    let Some(said) = event.as_ref().map(Into::into).or(in_status) else { return Err(Stop::Unseen) };
    let words = [volume.name(), text(volume, "/spec/csi/volumeHandle")];
    refusal::of(walk, volume, "delete", &said, Speaker::Controller(name, Role::Provisioner), &words, secret)
}

/// A deleted volume that is still bound.
pub(super) fn volume_in_use(walk: &mut Walk<'_>, volume: &Object) -> Step {
    walk.stuck(volume, "deleting", None);
    let claim =
        PERSISTENT_VOLUME_CLAIM.id(volume.text("/spec/claimRef/namespace"), text(volume, "/spec/claimRef/name"));
    let message = format!(
        "{} has been deleted while {claim} is bound to it, so it stays, and cannot be attached anew.",
        volume.id()
    );
    let remedy = format!(
        "If the deletion was a mistake, run {} at once, so that the disk outlives the object. If the data may go, run {}.",
        claims::retain_command(volume.name()),
        kubectl("delete", &claim, "")
    );
    Problem::new(Cause::VolumeInUse, volume.id(), message, remedy).found()
}

/// It is a problem if a deleted claim or snapshot is held by an unfinished copy.
pub(super) fn source_in_use(walk: &mut Walk<'_>, source: &Object) -> Step {
    if !is_held_by_copy(source) {
        return Ok(());
    }
    let (id, namespace) = (source.id(), source.namespace());
    let is_copy = |claim: &Object| !claims::is_bound(claim) && sources::source_of(claim).as_ref() == Some(&id);
    let mut copy = walk.facts.list(&PERSISTENT_VOLUME_CLAIM, namespace)?.find(is_copy);
    if copy.is_none() && PERSISTENT_VOLUME_CLAIM.is_of(&id) {
        let is_of_it =
            |it: &Object| text(it, "/spec/source/persistentVolumeClaimName") == id.name && !snapshots::is_ready(it);
        copy = walk.facts.list(&VOLUME_SNAPSHOT, namespace)?.find(is_of_it);
    }
    let Some(copy) = copy else {
        let is_the_controllers = finalizers(source).any(|name| name.ends_with("as-source-protection"));
        return if is_the_controllers {
            controller::works(walk, "", Role::SnapshotController, Some(&id))
        } else {
            Ok(())
        };
    };
    let message = format!("{id} has been deleted, and stays until {} has been made from it.", copy.id());
    let remedy = format!(
        "See why the copy is unfinished with `csikeeper why {}/{} -n {}`. If it is not needed, run {}; the source's data \
         then goes too.",
        copy.kind().to_lowercase(),
        copy.name(),
        namespace.unwrap_or_default(),
        kubectl("delete", &copy.id(), "")
    );
    Problem::new(Cause::SourceInUse, copy.id(), message, remedy).found()
}

/// It is a problem if a deleted object has finalizers, and none of them is storage's.
pub(super) fn only_own_finalizers(object: &Object) -> Step {
    let is_own = |name: &str| OWN_FINALIZERS.iter().any(|start| name.starts_with(start));
    if finalizers(object).next().is_none() || finalizers(object).any(is_own) {
        return Ok(());
    }
    let names = first_of(finalizers(object), 4);
    let message = format!(
        "{} has been deleted, and is held only by a finalizer that is not Kubernetes' own: {names}.",
        object.id()
    );
    let remedy = "Start the controller that has set it, which then cleans up and lets go. Taking the finalizer away \
                  instead would skip that work.";
    Problem::new(Cause::ForeignFinalizer, object.id(), message, remedy).found()
}

/// `holder` has ended only if all of `holders` have.
fn in_use(walk: &Walk<'_>, claim: &Object, holder: &Object, holders: &[&Object]) -> Step {
    let state = if pods::has_ended(holder) { "names it, although it has ended" } else { "uses it" };
    let message = format!("{} has been deleted, and stays because {} {state}.", claim.id(), holder.id());
    let keep = claim.text("/spec/volumeName").map(|volume| {
        format!(
            "The volume's data may be deleted with the claim. To keep it, first run {}. ",
            claims::retain_command(volume)
        )
    });
    // Scaling a workload down leaves the pods that have ended.
    let names: Vec<&str> = holders.iter().map(|holder| holder.name()).collect();
    let stop = if pods::has_ended(holder) {
        format!("`kubectl delete pod {} -n {}`", names.join(" "), claim.namespace().unwrap_or_default())
    } else {
        claims::stop_command(walk, holder)?
    };
    let remedy = format!("{}To let the claim go, run {stop}.", keep.unwrap_or_default());
    let evidence = (names.len() > 1).then(|| format!("These pods hold it: {}", first_of(&names, 8)));
    Problem::new(Cause::ClaimInUse, holder.id(), message, remedy).with_evidence(evidence).found()
}

fn finalizers(object: &Object) -> impl Iterator<Item = &str> {
    object.items(FINALIZERS).iter().filter_map(Value::as_str)
}
