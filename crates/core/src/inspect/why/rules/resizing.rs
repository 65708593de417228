//! A bound claim that has asked for more space, or for other attributes.

use serde_json::json;

use super::super::problem::{kubectl, kubectl_patch};
use super::super::quantity::{exceeds, request, shown};
use super::super::quotation::warning;
use super::super::walk::{Step, Stop, Walk, excuse, if_seen, unless_unseen};
use super::refusal::{self, Said, Speaker};
use super::{Cause, Problem, claims, condition, controller, driver, node, pods, secrets, text};
use crate::model::sidecars::Role;
use crate::object::keys::STORAGE_GROUP;
use crate::{Object, ObjectId};

pub(super) fn is_unfinished(claim: &Object) -> bool {
    is_growing(claim) || claim.json()["status"]["modifyVolumeStatus"].is_object()
}

pub(super) fn explain(walk: &mut Walk<'_>, claim: &Object) -> Step {
    let wanted = shown(request(claim.json()));
    let detail = if is_growing(claim) { format!("growing to {wanted}") } else { "changing its attributes".to_owned() };
    walk.stuck(claim, detail, claims::changed(claim));
    let volume = if_seen(claims::volume_of(walk, claim))?.flatten();
    let name = volume.as_ref().and_then(driver::of_volume).unwrap_or_default();
    let words = [text(claim, "/spec/volumeName"), volume.as_ref().map_or("", |it| text(it, "/spec/csi/volumeHandle"))];
    let stage = text(claim, "/status/allocatedResourceStatuses/storage");
    let is_on_node = stage.starts_with("Node") || condition(claim, "FileSystemResizePending").is_object();
    let field = if is_on_node { "nodeExpandSecretRef" } else { "controllerExpandSecretRef" };
    let secret = volume.as_ref().and_then(|volume| secrets::of_volume(volume, field));
    let error = ["ControllerResizeError", "NodeResizeError", "ModifyVolumeError"]
        .into_iter()
        .find_map(|type_| condition(claim, type_)["message"].as_str());
    if stage.ends_with("Infeasible") && !is_retried(claim) {
        return infeasible(claim, is_on_node, error, secret);
    }
    let user = if_seen(claims::users(walk, &claim.id()))?.into_iter().flatten().next();
    let speaker = match (is_on_node, user.as_ref().and_then(pods::node_of)) {
        (true, None) => {
            return excuse(format!("{} has grown, and its file system follows when a pod mounts it.", claim.id()));
        }
        (true, Some(node)) => Speaker::Plugin(name, node),
        (false, _) => Speaker::Controller(name, Role::Resizer),
    };
    if let Some(volume) = volume.as_ref().filter(|_| driver::is_csi(name)) {
        unless_unseen(driver::is_installed(walk, name, &volume.id()))?;
        if let Speaker::Plugin(_, node) = speaker {
            unless_unseen(node::is_up(walk, node))?;
            unless_unseen(node::has_plugin(walk, name, node))?;
        } else {
            unless_unseen(controller::works(walk, name, Role::Resizer, None))?;
        }
        unless_unseen(secrets::exists(walk, secret.as_ref(), &volume.id()))?;
    }
    attributes_exist(claim)?;
    let event = if error.is_none() { warning(walk.facts, claim, "VolumeResizeFailed")? } else { None };
    let Some(message) = error.or(event.as_ref().map(|event| event.message.as_str())) else { return Err(Stop::Unseen) };
    // The second is the resizer's own wording, once it has learnt of the first.
    let needs_offline = ["FailedPrecondition", "only supports offline expansion"].iter().any(|it| message.contains(it));
    if let Some(pod) = user.as_ref().filter(|_| needs_offline) {
        let text = format!("The volume of {} cannot grow while {} uses it.", claim.id(), pod.id());
        let remedy = format!("Stop the pod until the volume has grown: run {}.", claims::stop_command(walk, pod)?);
        return Problem::new(Cause::ResizeNeedsOffline, pod.id(), text, remedy).found();
    }
    let said = event.as_ref().map_or_else(|| Said::in_status(message, walk.waited()), Into::into);
    let step = if is_growing(claim) { "grow the volume of" } else { "change the volume of" };
    refusal::of(walk, claim, step, &said, speaker, &words, secret)
}

fn is_growing(claim: &Object) -> bool {
    exceeds(request(claim.json()), &claim.json()["status"]["capacity"]["storage"])
}

/// Whether the claim now asks for less than the size that was refused.
fn is_retried(claim: &Object) -> bool {
    let is_the_controllers = text(claim, "/status/allocatedResourceStatuses/storage").starts_with("Controller");
    is_the_controllers && exceeds(&claim.json()["status"]["allocatedResources"]["storage"], request(claim.json()))
}

fn infeasible(claim: &Object, is_on_node: bool, error: Option<&str>, secret: Option<ObjectId>) -> Step {
    let (wanted, has) = (shown(request(claim.json())), shown(&claim.json()["status"]["capacity"]["storage"]));
    let remedy = if is_on_node {
        "The disk has grown, and its file system cannot. Repair the file system, after a backup, or copy the data to a new claim."
            .to_owned()
    } else {
        let patch = kubectl_patch(&claim.id(), &json!({"spec": {"resources": {"requests": {"storage": "SIZE"}}}}));
        format!("Ask for a size between {has} and {wanted} that the driver can give: {patch}.")
    };
    let message = format!("The driver cannot grow {} from {has} to {wanted}.", claim.id());
    let witness = super::super::quotation::Witness { secrets: secret.into_iter().collect(), ..Default::default() };
    let problem = Problem::new(Cause::ResizeInfeasible, claim.id(), message, remedy);
    Problem { witness: Some(witness), ..problem }.with_evidence(error.map(|error| format!("Status: {error}"))).found()
}

/// The resizer leaves a change `Pending` for as long as its class does not exist.
fn attributes_exist(claim: &Object) -> Step {
    if text(claim, "/status/modifyVolumeStatus/status") != "Pending" {
        return Ok(());
    }
    let name = text(claim, "/status/modifyVolumeStatus/targetVolumeAttributesClassName");
    let id = ObjectId::new(STORAGE_GROUP, "VolumeAttributesClass", None, name);
    let remedy =
        format!("Create it, or name another in volumeAttributesClassName with {}.", kubectl("edit", &claim.id(), ""));
    let message = format!("{id} does not exist.");
    Problem::new(Cause::ClassNotFound, id, message, remedy).found()
}
