//! The smallest objects that decisions take for parts of a driver and of a cluster. Namespaced ones are in `ns`.

use serde_json::{Value, json};

use super::DRIVER;
use crate::Object;
use crate::object::Clock;

/// When everything in a scenario was created, started or deleted.
pub(crate) const LONG_AGO: &str = "1970-01-01T00:00:00Z";

/// A time as objects hold it.
pub(crate) fn at(seconds: i64) -> Value {
    json!(Clock::new(seconds).time())
}

pub(crate) fn object(json: Value) -> Object {
    json.try_into().unwrap()
}

/// The object after a merge patch.
pub(crate) fn with(original: &Object, patch: &Value) -> Object {
    let mut json = original.json().clone();
    json_patch::merge(&mut json, patch);
    object(json)
}

/// The object after a merge patch of its pods' spec.
pub(crate) fn with_pod(workload: &Object, patch: &Value) -> Object {
    with(workload, &json!({"spec": {"template": {"spec": patch}}}))
}

pub(crate) fn namespaced(api_version: &str, kind: &str, name: &str) -> Object {
    object(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "ns"}}))
}

pub(crate) fn cluster_scoped(api_version: &str, kind: &str, name: &str) -> Object {
    object(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
}

pub(crate) fn config_map(name: &str) -> Object {
    with(&namespaced("v1", "ConfigMap", name), &json!({"data": {"key": "one"}}))
}

pub(crate) fn csi_driver() -> Object {
    with(&cluster_scoped("storage.k8s.io/v1", "CSIDriver", DRIVER), &json!({"spec": {"attachRequired": false}}))
}

pub(crate) fn class(name: &str) -> Object {
    with(&cluster_scoped("storage.k8s.io/v1", "StorageClass", name), &json!({"provisioner": DRIVER}))
}

pub(crate) fn webhook_configuration() -> Object {
    let configuration = cluster_scoped("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hook");
    with(&configuration, &json!({"webhooks": [{"name": "own.example.com"}]}))
}

/// The CRD of `Array` in `example.com/v1`.
pub(crate) fn definition() -> Object {
    let versions = json!([{"name": "v1", "served": true, "storage": true}]);
    let spec = json!({"group": "example.com", "names": {"kind": "Array", "plural": "arrays"}, "versions": versions});
    with(
        &cluster_scoped("apiextensions.k8s.io/v1", "CustomResourceDefinition", "arrays.example.com"),
        &json!({"spec": spec}),
    )
}

pub(crate) fn controller(version: &str) -> Object {
    let containers = json!([{"name": "driver", "image": format!("disk:{version}")}, {"name": "csi-provisioner", "image": "csi-provisioner"}]);
    with(&workload("Deployment", "controller", &json!({"containers": containers})), &json!({"spec": {"replicas": 2}}))
}

pub(crate) fn node_plugin(name: &str, version: &str) -> Object {
    let volumes = json!([{"name": "registry", "hostPath": {"path": "/var/lib/kubelet/plugins_registry"}}]);
    workload(
        "DaemonSet",
        name,
        &json!({"containers": [{"name": "driver", "image": format!("disk:{version}")}], "volumes": volumes}),
    )
}

/// A CSIDriver, a controller and the node plugin `node`.
pub(crate) fn driver(version: &str) -> Vec<Object> {
    vec![csi_driver(), controller(version), node_plugin("node", version)]
}

pub(crate) fn node(name: &str) -> Object {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    with(&cluster_scoped("v1", "Node", name), &json!({"metadata": {"labels": {"name": name}}, "status": status}))
}

pub(crate) fn csi_node(name: &str) -> Object {
    with(&cluster_scoped("storage.k8s.io/v1", "CSINode", name), &json!({"spec": {"drivers": [{"name": DRIVER}]}}))
}

/// A ready pod of a workload, named after that and its node.
pub(crate) fn pod_of(workload: &Object, node: &str) -> Object {
    let (kind, owner) = match workload.kind() {
        "Deployment" => ("ReplicaSet", format!("{}-1", workload.name())),
        kind => (kind, workload.name().to_owned()),
    };
    let (name, uid) = (format!("{}-{node}", workload.name()), format!("uid-{}", workload.name()));
    let owners = json!([{"kind": kind, "name": owner, "uid": uid, "controller": true}]);
    let metadata = json!({"uid": name, "labels": {"app": workload.name()}, "ownerReferences": owners});
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    let pod = with(
        &namespaced("v1", "Pod", &name),
        &json!({"metadata": metadata, "spec": workload.pod_template().unwrap()["spec"]}),
    );
    with(&pod, &json!({"spec": {"nodeName": node}, "status": status}))
}

/// The merge patch that leaves a pod with an image that cannot be pulled.
pub(crate) fn cannot_start() -> Value {
    let container =
        json!({"name": "driver", "image": "disk:bad", "state": {"waiting": {"reason": "ImagePullBackOff"}}});
    json!({"status": {"conditions": [], "containerStatuses": [container]}})
}

/// A volume of the driver and of the class `fast`, bound to the claim of the same name.
pub(crate) fn volume(name: &str) -> Object {
    let spec = json!({"csi": {"driver": DRIVER}, "storageClassName": "fast", "persistentVolumeReclaimPolicy": "Delete",
        "claimRef": {"namespace": "ns", "name": name}});
    with(&cluster_scoped("v1", "PersistentVolume", name), &json!({"spec": spec, "status": {"phase": "Bound"}}))
}

/// The pod `app`, which uses a claim on a node.
pub(crate) fn consumer(claim: &str, node: &str) -> Object {
    let spec = json!({"nodeName": node, "volumes": [{"persistentVolumeClaim": {"claimName": claim}}]});
    with(&namespaced("v1", "Pod", "app"), &json!({"spec": spec}))
}

/// A ready pod of a StatefulSet, which uses the claim of its own name on a node.
pub(crate) fn controlled(name: &str, node: &str) -> Object {
    let owners = json!([{"kind": "StatefulSet", "name": "app", "controller": true}]);
    let metadata =
        json!({"name": name, "uid": format!("uid-{name}"), "labels": {"app": name}, "ownerReferences": owners});
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    with(&consumer(name, node), &json!({"metadata": metadata, "status": status}))
}

/// A PodDisruptionBudget of every pod in the namespace.
pub(crate) fn budget(name: &str, allowed: i64) -> Object {
    let fields = json!({"spec": {"selector": {"matchExpressions": []}}, "status": {"disruptionsAllowed": allowed}});
    with(&namespaced("policy/v1", "PodDisruptionBudget", name), &fields)
}

fn workload(kind: &str, name: &str, pod: &Value) -> Object {
    let labels = json!({"app": name});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    with(&namespaced("apps/v1", kind, name), &json!({"spec": spec}))
}
