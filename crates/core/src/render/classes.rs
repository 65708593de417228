//! The objects that `spec.storageClasses` and `spec.volumeSnapshotClasses` give.

use serde_json::{Value, json};

use crate::api::{Capability, PluginSpec, Provisioning, StorageClassSpec, VolumeBindingMode, VolumeSnapshotClassSpec};
use crate::object::{child, names, remove, set};
use crate::{Object, Problem};

pub(super) fn storage(
    classes: &[StorageClassSpec],
    driver: &str,
    plugin: Option<&PluginSpec>,
) -> Result<Vec<Object>, Problem> {
    let can = |capability| plugin.is_some_and(|plugin| plugin.can(capability));
    // The scheduler looks at capacity, and picks the node that provisions, only for a claim that waits for its pod.
    let waits = can(Capability::Capacity) || plugin.is_some_and(|plugin| plugin.provisioning == Provisioning::PerNode);
    let entries = classes.iter().cloned().map(|mut class| {
        class.volume_binding_mode =
            class.volume_binding_mode.or(waits.then_some(VolumeBindingMode::WaitForFirstConsumer));
        class.allow_volume_expansion = class.allow_volume_expansion.or(can(Capability::Resize).then_some(true));
        json!(class)
    });
    let head = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": driver});
    objects("storageClasses", "storageclass.kubernetes.io/is-default-class", &head, entries)
}

pub(super) fn snapshot(classes: &[VolumeSnapshotClassSpec], driver: &str) -> Result<Vec<Object>, Problem> {
    let head = json!({"apiVersion": "snapshot.storage.k8s.io/v1", "kind": "VolumeSnapshotClass", "driver": driver});
    let entries = classes.iter().map(|class| json!(class));
    objects("volumeSnapshotClasses", "snapshot.storage.kubernetes.io/is-default-class", &head, entries)
}

/// An entry is its class, but for `default` and for the fields that belong under `metadata`.
fn objects(
    field: &str,
    flag: &str,
    head: &Value,
    entries: impl Iterator<Item = Value>,
) -> Result<Vec<Object>, Problem> {
    let mut objects: Vec<Object> = Vec::new();
    for (index, mut class) in entries.enumerate() {
        let invalid = |cause: String| Problem::invalid(format!("spec.{field}[{index}]: {cause}"));
        if !class["name"].as_str().is_some_and(names::is_subdomain) {
            let name = &class["name"];
            return Err(invalid(format!("{name} is not a valid name; use lower-case letters, digits, '-' and '.'")));
        }
        if !class["annotations"][flag].is_null() {
            return Err(invalid(format!("annotations holds {flag}; remove it and use the field `default`")));
        }
        if remove(&mut class, "default").is_some() {
            if let Some(first) = objects.iter().find(|object| object.annotation(flag).is_some()) {
                return Err(invalid(format!("{} is the default already; keep `default: true` on one", first.id())));
            }
            set(child(&mut class, "annotations"), flag, "true".into());
        }
        for key in ["name", "labels", "annotations"] {
            if let Some(value) = remove(&mut class, key) {
                set(child(&mut class, "metadata"), key, value);
            }
        }
        json_patch::merge(&mut class, head);
        objects.push(Object::try_from(class).map_err(|error| invalid(error.to_string()))?);
    }
    Ok(objects)
}
