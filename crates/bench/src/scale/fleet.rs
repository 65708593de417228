//! The objects of a large cluster: nodes, volumes, and pods that are no driver's.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::api::Api;
use crate::driver::Driver;

/// Volumes on each node, and as many pods, each of which uses one.
pub(crate) const PER_NODE: usize = 10;
pub(crate) const TENANTS: &str = "tenants";
/// A kubelet reports up to this many images, which are most of a Node's size.
const IMAGES: usize = 50;

pub(crate) fn node_name(number: usize) -> String {
    format!("node-{number:05}.zone.example.com")
}

pub(crate) fn volume_name(number: usize) -> String {
    format!("pvc-{number:036}")
}

pub(crate) fn lease(number: usize) -> Value {
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": node_name(number), "namespace": "kube-node-lease"},
        "spec": {"holderIdentity": node_name(number), "renewTime": format!("{:.6}", Timestamp::now())},
    })
}

/// A node's conditions as of now.
pub(crate) fn heartbeat() -> Value {
    let now = now();
    let condition = |(type_, status)| json!({"type": type_, "status": status, "lastHeartbeatTime": now});
    json!([("MemoryPressure", "False"), ("DiskPressure", "False"), ("Ready", "True")].map(condition))
}

pub(crate) fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

pub(crate) fn add_nodes(api: &Api, nodes: usize) -> Result<()> {
    api.create_all(nodes, node)?;
    api.create_all(nodes, |number| {
        let metadata = json!({"name": node_name(number)});
        json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": metadata, "spec": {"drivers": []}})
    })
}

/// The claims that join pods and volumes are named and not created, since the operator reads no claim of a user's.
pub(crate) fn add_volumes(api: &Api, nodes: usize, drivers: &[Driver]) -> Result<()> {
    api.create_all(nodes * PER_NODE, |number| {
        json!({
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": volume_name(number)},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "1Gi"},
                "claimRef": {"namespace": TENANTS, "name": format!("data-{number}")},
                "csi": {"driver": drivers[number % drivers.len()].name(), "volumeHandle": format!("vol-{number:032}")},
            },
        })
    })
}

pub(crate) fn add_tenants(api: &Api, nodes: usize) -> Result<()> {
    api.create_all(nodes * PER_NODE, |number| {
        let mut pod = pod(TENANTS, &format!("application-{number}"), number / PER_NODE);
        let claim = json!({"claimName": format!("data-{number}")});
        pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": claim}]);
        pod
    })
}

pub(crate) fn pod(namespace: &str, name: &str, node: usize) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"nodeName": node_name(node), "containers": [{"name": "main", "image": "example.com/application:v1"}]},
    })
}

/// A DaemonSet that shares a namespace with the drivers, as kube-proxy does.
pub(crate) fn neighbour(namespace: &str) -> Value {
    let labels = json!({"app": "neighbour"});
    let pod = json!({"containers": [{"name": "main", "image": "example.com/neighbour:v1"}]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "neighbour", "namespace": namespace},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

fn node(number: usize) -> Value {
    let (name, zone) = (node_name(number), format!("region-{}", number % 3));
    let image =
        |index| json!({"names": [format!("example.com/image-{index}@sha256:{index:064}")], "sizeBytes": 1 << 26});
    let room = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {
                "beta.kubernetes.io/arch": "amd64",
                "beta.kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
                "kubernetes.io/hostname": name,
                "kubernetes.io/os": "linux",
                "node.kubernetes.io/instance-type": "general-16",
                "topology.kubernetes.io/region": "region",
                "topology.kubernetes.io/zone": zone,
            },
        },
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": heartbeat(),
            "images": (0..IMAGES).map(image).collect::<Value>(),
        },
    })
}
