//! Attaching a volume to a node, and detaching it.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::super::facts::owner_of;
use super::super::problem::{kubectl, kubectl_patch};
use super::super::quotation::Witness;
use super::super::walk::{Step, Stop, Walk, if_seen, unless_unseen};
use super::mounting::Mount;
use super::placing::Nodes;
use super::refusal::{self, Said, Speaker};
use super::{Cause, Problem, claims, controller, deletion, driver, has, node, pods, secrets, text};
use crate::Object;
use crate::model::kind::{CSI_DRIVER, CSI_NODE, DEPLOYMENT, NODE, PERSISTENT_VOLUME, VOLUME_ATTACHMENT};
use crate::model::sidecars::Role;
use crate::model::storage::AttachmentStep;

/// `Ok` if the volume is attached to the node, or need not be.
pub(super) fn for_pod(walk: &mut Walk<'_>, node: &str, mount: &Mount, volume: &Object, driver: &str) -> Step {
    if walk.facts.get(&CSI_DRIVER, None, driver)?.is_some_and(|it| it.json()["spec"]["attachRequired"] == false) {
        return Ok(());
    }
    // Kubernetes derives the name in this way, which saves listing every attachment.
    let hash = Sha256::digest([text(volume, "/spec/csi/volumeHandle"), driver, node].concat());
    let name: String = ["csi-".to_owned()].into_iter().chain(hash.iter().map(|byte| format!("{byte:02x}"))).collect();
    let mut all: Vec<Object> = match walk.facts.get(&VOLUME_ATTACHMENT, None, &name)? {
        Some(own) => vec![own],
        None => walk.facts.attachments_of(volume.name())?,
    };
    let own = all.extract_if(.., |it| text(it, "/spec/nodeName") == node).next();
    if volume.is_terminating() && own.as_ref().is_none_or(|own| AttachmentStep::of(own).is_some()) {
        return deletion::volume_in_use(walk, volume);
    }
    let is_shared = ["ReadWriteMany", "ReadOnlyMany"].iter().any(|mode| has(volume, "/spec/accessModes", mode));
    match (own, all.first().filter(|_| !is_shared)) {
        (Some(own), _) => attachment(walk, &own),
        (None, Some(other)) => elsewhere(walk, node, mount, other),
        (None, None) => Ok(()),
    }
}

/// `Ok` if it is attached, and is not being deleted.
pub(super) fn attachment(walk: &mut Walk<'_>, attachment: &Object) -> Step {
    let (driver, node) = (text(attachment, "/spec/attacher"), text(attachment, "/spec/nodeName"));
    let Some(step) = AttachmentStep::of(attachment) else {
        walk.good(attachment.id(), format!("attached to {node}"));
        return Ok(());
    };
    walk.stuck(attachment, format!("{} {node}", step.words()), Some(step.since));
    let name = text(attachment, "/spec/source/persistentVolumeName");
    let (volume, origin) =
        (if_seen(walk.facts.get(&PERSISTENT_VOLUME, None, name))?.flatten(), PERSISTENT_VOLUME.id(None, name));
    let secret = volume.as_ref().and_then(|volume| secrets::of_volume(volume, "controllerPublishSecretRef"));
    unless_unseen(driver::is_installed(walk, driver, &origin))?;
    unless_unseen(controller::works(walk, driver, Role::Attacher, Some(&CSI_DRIVER.id(None, driver))))?;
    let quoting = |problem: Problem| {
        let witness = Witness { secrets: secret.iter().cloned().collect(), ..Witness::default() };
        let evidence = step.error.map(|error| format!("{}: {error}", attachment.id()));
        Problem { witness: Some(witness), ..problem }.with_evidence(evidence)
    };
    if let Some(gone) = if_seen(node_gone(walk, attachment))?.flatten() {
        return quoting(gone).found();
    }
    if !step.is_detaching {
        // The attacher needs the node's id, which the plugin gives when it registers.
        unless_unseen(node::is_up(walk, node))?;
        unless_unseen(node::has_plugin(walk, driver, node))?;
    }
    unless_unseen(secrets::exists(walk, secret.as_ref(), &origin))?;
    let Some(error) = step.error else { return Err(Stop::Unseen) };
    if error.contains("ResourceExhausted") {
        let message = format!("Node {node} can attach no more volumes of {driver}.");
        let remedy = "Move pods with volumes to other nodes. The scheduler took this one to have room, so lower the \
                      driver's limit of volumes for each node.";
        return quoting(Problem::new(Cause::AttachLimit, NODE.id(None, node), message, remedy)).lasting(true).found();
    }
    let words = [name, volume.as_ref().map_or("", |volume| text(volume, "/spec/csi/volumeHandle"))];
    let verb = format!("{} {name}, as asked by", if step.is_detaching { "detach" } else { "attach" });
    let said = Said::in_status(error, walk.clock.now() - step.since);
    refusal::of(walk, attachment, &verb, &said, Speaker::Controller(driver, Role::Attacher), &words, secret)
}

/// It is a problem if a pod on another node has the mount's claim. `attached` is that node, if it is known.
pub(super) fn held_by_pod(walk: &mut Walk<'_>, node: &str, mount: &Mount, attached: Option<&str>) -> Step {
    let Some(claim) = &mount.claim else { return Ok(()) };
    let is_holder = |pod: &Object| match attached {
        Some(_) => pods::node_of(pod) == attached,
        None => pods::node_of(pod) != Some(node) && (pod.is_terminating() || !pods::is_unfinished(pod)),
    };
    let Some(holder) = claims::users(walk, &claim.id())?.into_iter().find(is_holder) else { return Ok(()) };
    if holder.is_terminating() {
        return deletion::pod(walk, &holder);
    }
    let there = pods::node_of(&holder).unwrap_or_default();
    unless_unseen(node::is_up(walk, there))?;
    let message =
        format!("The volume {} attaches to one node only, and {} has it on {there}.", mount.name, holder.id());
    let users = claims::users(walk, &claim.id())?;
    let is_twin = |other: &Object| pods::node_of(other) == Some(node) && owner_of(other) == owner_of(&holder);
    let remedy = match owner_of(&holder).filter(|owner| DEPLOYMENT.is_of(owner) && users.iter().any(is_twin)) {
        Some(owner) => {
            let patch = json!({"spec": {"replicas": 1, "strategy": {"type": "Recreate", "rollingUpdate": null}}});
            format!(
                "Give the Deployment one pod at a time, which stops it during each update: {}.",
                kubectl_patch(&owner, &patch)
            )
        }
        None => {
            format!("Run both pods on one node, or if that pod may stop, run {}.", claims::stop_command(walk, &holder)?)
        }
    };
    Problem::new(Cause::AttachedElsewhere, holder.id(), message, remedy).found()
}

/// The scheduler has found a node full. It is a problem if all of `nodes` are, for one of `drivers`.
pub(super) fn limit_of_all(walk: &Walk<'_>, nodes: &Nodes<'_>, drivers: &[String]) -> Step {
    for driver in drivers {
        let mut full = Vec::new();
        for (name, _) in nodes {
            let Some(limit) = limit(walk, name, driver)? else { break };
            let Some(count) = Some(volumes_on(walk, name, driver, limit)?).filter(|count| *count >= limit) else {
                break;
            };
            full.push(format!("{name} has {count} of at most {limit}"));
        }
        if let Some((name, _)) = nodes.first().filter(|_| full.len() == nodes.len()) {
            let message = format!("Every node that suits the pod has as many volumes of {driver} as it can attach.");
            let remedy = "Add a node, or move pods with volumes away.";
            let problem = Problem::new(Cause::AttachLimit, NODE.id(None, name), message, remedy);
            return problem.with_evidence(full.into_iter().take(3)).lasting(true).found();
        }
    }
    Ok(())
}

/// A volume that is to be deleted still has this attachment.
pub(super) fn left_behind(walk: &mut Walk<'_>, volume: &Object, attachment: &Object) -> Step {
    can_detach(walk, attachment)?;
    let node = text(attachment, "/spec/nodeName");
    let message = format!("{} cannot be deleted while it is attached to {node}.", volume.id());
    let remedy = format!("See what still has it there with `csikeeper why node/{node}`, and in that kubelet's log.");
    Problem::new(Cause::VolumeInUse, volume.id(), message, remedy).lasting(false).found()
}

/// `Ok` unless something is shown to keep an attachment that no pod needs any more.
fn can_detach(walk: &mut Walk<'_>, unneeded: &Object) -> Step {
    if unneeded.is_terminating() {
        return unless_unseen(attachment(walk, unneeded));
    }
    let node = text(unneeded, "/spec/nodeName");
    if_seen(node_gone(walk, unneeded))?.flatten().map_or(Ok(()), Problem::found)?;
    unless_unseen(node::is_up(walk, node))?;
    // The node reports the volume as in use until its plugin has unstaged it.
    unless_unseen(node::has_plugin(walk, text(unneeded, "/spec/attacher"), node))
}

fn elsewhere(walk: &mut Walk<'_>, node: &str, mount: &Mount, other: &Object) -> Step {
    let there = text(other, "/spec/nodeName");
    unless_unseen(held_by_pod(walk, node, mount, Some(there)))?;
    can_detach(walk, other)?;
    let message = format!("The volume {} attaches to one node only, and is still attached to {there}.", mount.name);
    let remedy = format!(
        "No running pod has it there. See which pod waits for it with {}, and read that kubelet's log for an unmount \
         that fails.",
        kubectl("describe", &NODE.id(None, there), "")
    );
    Problem::new(Cause::AttachedElsewhere, other.id(), message, remedy).lasting(false).found()
}

fn node_gone(walk: &Walk<'_>, attachment: &Object) -> Step<Option<Problem>> {
    let node = text(attachment, "/spec/nodeName");
    if walk.facts.node(node)?.is_some() {
        return Ok(None);
    }
    let volume = text(attachment, "/spec/source/persistentVolumeName");
    let message = format!("The volume {volume} still has an attachment to {node}, which is no longer a node.");
    let remedy = "Kubernetes asks the driver to detach it within six minutes. If that fails, make sure that the machine \
                  is gone, since two writers would corrupt the volume, and detach the disk in the storage system.";
    Ok(Some(Problem::new(Cause::NodeGone, attachment.id(), message, remedy)))
}

fn limit(walk: &Walk<'_>, node: &str, driver: &str) -> Step<Option<usize>> {
    walk.facts.list(&CSI_NODE, None).map(drop)?;
    let registration = walk.facts.get(&CSI_NODE, None, node)?;
    let entry = registration.iter().flat_map(|it| it.items("/spec/drivers")).find(|entry| entry["name"] == driver);
    Ok(entry.and_then(|entry| Value::as_u64(&entry["allocatable"]["count"])?.try_into().ok()))
}

/// As the scheduler counts them: the attachments, and the volumes of the node's pods, until there are `enough`.
fn volumes_on(walk: &Walk<'_>, node: &str, driver: &str, enough: usize) -> Step<usize> {
    let attachments = walk.facts.attachments_on(node)?;
    let own = attachments.iter().filter(|it| text(it, "/spec/attacher") == driver);
    let mut volumes: BTreeSet<String> = own.map(|it| text(it, "/spec/source/persistentVolumeName").into()).collect();
    if volumes.len() < enough {
        for pod in walk.facts.pods_on(node)?.iter().filter(|pod| !pods::has_ended(pod)) {
            let mounts = Mount::of_started(walk, pod)?.into_iter();
            volumes.extend(
                mounts.filter(|it| it.claim.is_some() && it.driver.as_deref() == Some(driver)).map(|it| it.name),
            );
        }
    }
    Ok(volumes.len())
}
