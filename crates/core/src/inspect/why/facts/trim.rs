//! Cutting an object down to the fields that the rules read. That bounds the memory, and keeps an application's
//! commands, variables and output out of a support bundle.

use serde_json::Value;

use super::super::rules::has_volumes;
use crate::Object;
use crate::object::keys::{OWNER_KEY, STARTUP_TAINT};
use crate::object::{items, items_mut, remove, set};

/// What the kernel says of a mount that has lost its process or its server.
const BROKEN_MOUNT: [&str; 4] =
    ["transport endpoint is not connected", "stale file handle", "stale nfs", "host is down"];

/// Paths to the fields that stay. A path goes through a list to each of its items.
const METADATA: &str = "name namespace uid creationTimestamp deletionTimestamp deletionGracePeriodSeconds finalizers \
    annotations";
const CONTAINER_STATUS: &str = "name image ready restartCount state lastState";
const POD: &str = "spec.nodeName spec.schedulingGates spec.securityContext.fsGroup spec.securityContext.fsGroupChangePolicy \
    spec.volumes.name spec.volumes.persistentVolumeClaim spec.volumes.ephemeral.volumeClaimTemplate.spec \
    spec.volumes.csi.driver spec.volumes.csi.nodePublishSecretRef status.phase status.conditions.type \
    status.conditions.status status.conditions.reason status.conditions.message status.conditions.lastTransitionTime \
    status.containerStatuses status.initContainerStatuses";
const SCHEDULING: &str = "spec.nodeSelector spec.affinity.nodeAffinity spec.tolerations";
const VOLUME: &str = "spec.capacity spec.accessModes spec.claimRef spec.storageClassName spec.volumeMode spec.nodeAffinity \
    spec.persistentVolumeReclaimPolicy spec.csi.driver spec.csi.volumeHandle spec.csi.controllerPublishSecretRef \
    spec.csi.nodeStageSecretRef spec.csi.nodePublishSecretRef spec.csi.controllerExpandSecretRef \
    spec.csi.nodeExpandSecretRef status";
const NODE: &str = "spec.taints spec.unschedulable status.conditions.type status.conditions.status \
    status.conditions.lastTransitionTime";
const APPLICATION: &str = "spec.selector spec.replicas spec.ordinals spec.podManagementPolicy \
    spec.persistentVolumeClaimRetentionPolicy \
    spec.volumeClaimTemplates.metadata.name spec.volumeClaimTemplates.spec status";
const CLASS: &str = "provisioner driver volumeBindingMode allowedTopologies parameters";
const EVENT: &str = "involvedObject.uid reason message firstTimestamp lastTimestamp eventTime series";
const ATTACHMENT: &str = "spec.attacher spec.nodeName spec.source.persistentVolumeName status.attached status.attachError \
    status.detachError";
const OTHER: &str = "spec status rules aggregationRule subjects roleRef storageClassName nodeTopology capacity \
    maximumVolumeSize sourceKind";

/// The words of a message that tell of a broken mount.
pub(in super::super) fn broken_mount(message: &str) -> Option<&'static str> {
    let message = message.to_lowercase();
    BROKEN_MOUNT.into_iter().find(|words| message.contains(words))
}

/// A claim gets the field `metadata.changed`: when anything but its status was last written.
pub(super) fn trimmed(mut object: Object, is_storage_workload: bool) -> Object {
    let kind = object.kind().to_owned();
    let (metadata, fields) = match kind.as_str() {
        "Pod" if object.text("/spec/nodeName").is_some() => ("ownerReferences", [POD, ""]),
        "Pod" => ("ownerReferences", [POD, SCHEDULING]),
        "PersistentVolume" => ("labels", [VOLUME, ""]),
        "PersistentVolumeClaim" => ("changed", [OTHER, ""]),
        "Node" => ("labels", [NODE, ""]),
        "DaemonSet" | "Deployment" | "StatefulSet" | "Job" if !is_storage_workload => ("generation", [APPLICATION, ""]),
        "StorageClass" | "VolumeSnapshotClass" => ("", [CLASS, ""]),
        "VolumeAttachment" => ("", [ATTACHMENT, ""]),
        "Event" => ("", [EVENT, ""]),
        "Secret" => ("", ["", ""]),
        _ => ("labels generation", [OTHER, ""]),
    };
    let json = object.json_mut();
    if kind == "PersistentVolumeClaim" {
        let writes = items(&json["metadata"]["managedFields"]).iter().filter(|entry| entry["subresource"].is_null());
        let changed = writes.filter_map(|entry| entry["time"].as_str()).max().into();
        set(&mut json["metadata"], "changed", changed);
    }
    retain(json, &paths(&["apiVersion kind metadata", fields[0], fields[1]]));
    retain(&mut json["metadata"], &paths(&[METADATA, metadata]));
    if let Some(annotations) = json.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        let areas = ["volume.", "pv.", "storageclass.", "snapshot.storage."];
        annotations.retain(|key, _| {
            [OWNER_KEY, STARTUP_TAINT].contains(&key.as_str()) || areas.iter().any(|area| key.starts_with(area))
        });
    }
    if let Some(parameters) = json.get_mut("parameters").and_then(Value::as_object_mut) {
        parameters.retain(|key, _| key.starts_with("csi.storage.k8s.io/") && key.contains("secret-name"));
    }
    for list in ["/status/initContainerStatuses", "/status/containerStatuses"] {
        items_mut(json, list).for_each(trim_container);
    }
    if kind == "Pod" && has_volumes(&object) && object.text("/status/phase") == Some("Running") {
        trim_running(&mut object.json_mut()["status"]);
    }
    object
}

/// Most pods are of this sort, and no rule reads what is well with them.
fn trim_running(status: &mut Value) {
    for (field, list) in status.as_object_mut().into_iter().flatten() {
        let is_read =
            |item: &Value| if field == "conditions" { item["type"] == "Ready" } else { item["ready"] != true };
        list.as_array_mut().into_iter().for_each(|list| list.retain(is_read));
    }
}

/// A container's messages can quote its output or its variables, so only the kernel's words about a mount stay.
fn trim_container(status: &mut Value) {
    retain(status, &paths(&[CONTAINER_STATUS]));
    for pointer in ["/state/waiting", "/state/terminated", "/lastState/terminated"] {
        let Some(state) = status.pointer_mut(pointer).filter(|it| it["reason"] != "CreateContainerConfigError") else {
            continue;
        };
        remove(state, "containerID");
        let message = remove(state, "message").unwrap_or_default();
        // An application that has run may print these words about anything.
        let has_run = pointer != "/state/waiting" && state["reason"] != "StartError";
        if let Some(words) = message.as_str().and_then(broken_mount).filter(|_| !has_run) {
            set(state, "message", words.into());
        }
    }
}

fn paths<'a>(lists: &[&'a str]) -> Vec<&'a str> {
    lists.iter().flat_map(|list| list.split_ascii_whitespace()).collect()
}

fn retain(value: &mut Value, paths: &[&str]) {
    match value {
        Value::Array(list) => list.iter_mut().for_each(|item| retain(item, paths)),
        Value::Object(map) => map.retain(|key, item| {
            if paths.contains(&key.as_str()) {
                return true;
            }
            let below: Vec<&str> = paths.iter().filter_map(|path| path.strip_prefix(key)?.strip_prefix('.')).collect();
            if !below.is_empty() {
                retain(item, &below);
            }
            !below.is_empty()
        }),
        _ => {}
    }
}
