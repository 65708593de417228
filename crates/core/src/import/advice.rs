//! Notes on a driver that would install, and then not do what its user expects.

use serde_json::Value;

use crate::Object;
use crate::model::sidecars::{self, Role};
use crate::model::workload;
use crate::object::items;
use crate::object::keys::SNAPSHOT_GROUP;

/// A chart that asks whether the cluster serves snapshots hears no from `helm template`, and drops only the sidecar.
pub(super) fn missing_snapshotter(objects: &[Object]) -> Option<String> {
    let is_for_it = |object: &&Object| {
        let grants = |rule: &Value| items(&rule["resources"]).iter().any(|it| it == "volumesnapshotcontents/status");
        object.is(SNAPSHOT_GROUP, "VolumeSnapshotClass") || object.items("/rules").iter().any(grants)
    };
    let mut containers = objects.iter().filter_map(Object::pod_template).flat_map(workload::containers);
    let has_it = containers.any(|container| sidecars::likely_role(container) == Some(Role::Snapshotter));
    let sign = objects.iter().find(is_for_it).filter(|_| !has_it)?;
    Some(format!(
        "{} is for snapshots, but no workload has a snapshotter; a chart leaves it out unless the cluster \
         serves snapshots, or it is rendered with --api-versions snapshot.storage.k8s.io/v1 and --kube-version",
        sign.id()
    ))
}

/// `spec` is that of the resource, once it has its manifests.
pub(super) fn fuse(spec: &Value) -> Option<String> {
    let sets = items(&spec["manifests"])
        .iter()
        .filter(|it| it["kind"] == "DaemonSet" && spec["rollout"]["strategy"].is_null());
    let plugin = sets.filter_map(|set| Object::try_from(set.clone()).ok()).find(workload::is_replaced_under_fuse)?;
    Some(format!(
        "{} mounts /dev/fuse, so its volumes' mounts may die whenever its pods are replaced; set spec.rollout.strategy \
         to WhenIdle, or to Staged if they outlive the pod",
        plugin.id()
    ))
}
