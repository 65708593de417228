//! Notes on a driver that would install, and then not do what its user expects.

use serde_json::Value;

use super::objects_of;
use crate::Object;
use crate::model::sidecars::{self, Role};
use crate::model::{known_drivers, workload};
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

/// Why the driver's mounts are known to end with its node plugin's pods. `None` if the spec has chosen a strategy.
pub(super) fn mounts_die(resource: &Value) -> Option<String> {
    resource["spec"]["rollout"]["strategy"].is_null().then_some(())?;
    let objects = objects_of(&resource["spec"]["manifests"]);
    Some(known_drivers::fragile_plugin(resource["metadata"]["name"].as_str()?, &objects)?.1)
}

/// A warning for a resource that has its manifests, and no strategy.
pub(super) fn fuse(resource: &Value) -> Option<String> {
    if let Some(reason) = mounts_die(resource) {
        return Some(format!("warning: {reason}; set spec.rollout.strategy to WhenIdle"));
    }
    let (spec, objects) = (&resource["spec"], objects_of(&resource["spec"]["manifests"]));
    (spec["rollout"]["strategy"].is_null() && !known_drivers::covers(&objects)).then_some(())?;
    let plugin = objects.iter().find(|object| workload::is_replaced_under_fuse(object))?;
    Some(format!(
        "{} mounts /dev/fuse, so its volumes' mounts may die whenever its pods are replaced; set spec.rollout.strategy \
         to WhenIdle, or to Staged if they outlive the pod",
        plugin.id()
    ))
}
