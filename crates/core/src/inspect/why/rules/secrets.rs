//! The Secrets that classes and volumes name for a step.

use serde_json::Value;

use super::super::problem::kubectl;
use super::super::walk::{Step, Walk};
use super::{Cause, Problem};
use crate::model::kind::SECRET;
use crate::{Object, ObjectId};

pub(super) const VOLUME_DELETION: &str = "volume.kubernetes.io/provisioner-deletion-secret-";
pub(super) const SNAPSHOT_DELETION: &str = "snapshot.storage.kubernetes.io/deletion-secret-";

/// The Secret that a class names for `step`, such as `provisioner`, with its templates filled in for a claim or snapshot.
pub(super) fn of_class(class: &Object, step: &str, subject: &Object) -> Option<ObjectId> {
    let parameter = |part: &str| {
        let value = |step: &str| class.json()["parameters"][format!("csi.storage.k8s.io/{step}secret-{part}")].as_str();
        let mut text = value(&format!("{step}-")).or_else(|| value(""))?.to_owned();
        for kind in ["pvc", "volumesnapshot"] {
            text = text.replace(&format!("${{{kind}.name}}"), subject.name());
            text = text.replace(&format!("${{{kind}.namespace}}"), subject.namespace()?);
        }
        // The other templates, such as the volume's name, depend on the sidecar's flags.
        (!text.contains("${")).then_some(text)
    };
    Some(SECRET.id(Some(&parameter("namespace")?), &parameter("name")?))
}

/// `field` is one of `spec.csi`, such as `nodeStageSecretRef`.
pub(super) fn of_volume(volume: &Object, field: &str) -> Option<ObjectId> {
    named_by(&volume.json()["spec"]["csi"][field], None)
}

/// The Secret that the annotations `PREFIXname` and `PREFIXnamespace` name.
pub(super) fn annotated(object: &Object, prefix: &str) -> Option<ObjectId> {
    let part = |part: &str| object.annotation(&format!("{prefix}{part}")).filter(|text| !text.is_empty());
    Some(SECRET.id(Some(part("namespace")?), part("name")?))
}

pub(super) fn named_by(reference: &Value, namespace: Option<&str>) -> Option<ObjectId> {
    Some(SECRET.id(Some(reference["namespace"].as_str().or(namespace)?), reference["name"].as_str()?))
}

/// The Secrets that a volume, a snapshot's content or a pod's inline volumes name. A Secret gives itself.
pub(in super::super) fn all_of(object: &Object) -> Vec<ObjectId> {
    let inline = object.items("/spec/volumes").iter().map(|volume| &volume["csi"]);
    let sources = inline.chain([&object.json()["spec"]["csi"]]).filter_map(Value::as_object).flatten();
    let references =
        sources.filter(|(field, _)| field.ends_with("SecretRef")).map(|(_, it)| named_by(it, object.namespace()));
    let annotations = [VOLUME_DELETION, SNAPSHOT_DELETION].map(|prefix| annotated(object, prefix));
    references.chain(annotations).chain([object.is("", "Secret").then(|| object.id())]).flatten().collect()
}

/// `origin` is what names the Secret.
pub(super) fn exists(walk: &mut Walk<'_>, secret: Option<&ObjectId>, origin: &ObjectId) -> Step {
    let Some(id) = secret else { return Ok(()) };
    if walk.facts.get(&SECRET, id.namespace.as_deref(), &id.name)?.is_some() {
        walk.good(id.clone(), "exists");
        return Ok(());
    }
    let fixed =
        if origin.kind == "PersistentVolume" { " A volume keeps this name, whatever its class says now." } else { "" };
    let create = kubectl("create", id, "--from-literal=KEY=VALUE");
    let remedy = format!("Create it with the keys that the driver expects: {create}.{fixed}");
    Problem::new(Cause::SecretNotFound, id.clone(), format!("{origin} names {id}, which does not exist."), remedy)
        .found()
}
