//! The objects of a large cluster, at the size that they have in a real one: nodes, volumes, and pods that are no
//! driver's.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use serde_json::{Map, Value, json};

/// Volumes on each node, and as many pods, each of which uses one.
pub(crate) const PER_NODE: usize = 10;
pub(crate) const TENANTS: &str = "tenants";
/// So many pods wait for a volume that has not been attached.
const STUCK_PODS: usize = 300;
/// A kubelet reports up to this many images, which are most of a Node's size.
const IMAGES: usize = 50;
const CREATED: &str = "2020-01-01T00:00:00Z";

/// Every object but the driver's own. A DaemonSet's pods share `namespace` with the driver, as kube-proxy's do.
pub(crate) fn objects(nodes: usize, driver: &str, namespace: &str) -> impl Iterator<Item = Value> {
    let namespaces = [namespace, TENANTS]
        .map(|name| stored("v1", "Namespace", json!({"name": name}), json!({}), json!({"phase": "Active"})));
    let of_node = move |number| {
        let csi_node = stored(
            "storage.k8s.io/v1",
            "CSINode",
            json!({"name": node_name(number)}),
            json!({"drivers": []}),
            Value::Null,
        );
        [node(number), csi_node, neighbour(number, namespace)]
    };
    let of_volume = move |number| {
        let is_stuck = number < STUCK_PODS.min(nodes);
        [volume(number, driver), claim(number, driver), attachment(number, driver, is_stuck), tenant(number, is_stuck)]
    };
    namespaces.into_iter().chain((0..nodes).flat_map(of_node)).chain((0..nodes * PER_NODE).flat_map(of_volume))
}

pub(crate) fn node_name(number: usize) -> String {
    format!("node-{number:05}.zone.example.com")
}

/// A node's conditions as of now.
pub(crate) fn heartbeat() -> Value {
    let now = now();
    let condition = |(type_, status, reason)| {
        json!({
            "type": type_, "status": status, "reason": reason, "message": "the kubelet is posting its status",
            "lastHeartbeatTime": now, "lastTransitionTime": CREATED,
        })
    };
    let pressures = ["MemoryPressure", "DiskPressure", "PIDPressure"].map(|type_| (type_, "False", "KubeletHasEnough"));
    pressures.into_iter().chain([("Ready", "True", "KubeletReady")]).map(condition).collect()
}

pub(crate) fn now() -> String {
    format!("{:.0}", Timestamp::now())
}

/// The status of a pod whose containers have started at this time.
pub(crate) fn running(spec: &Value, since: &str) -> Value {
    let condition = |type_| json!({"type": type_, "status": "True", "lastTransitionTime": since});
    let container = |container: &Value| {
        let id = hexadecimal(&(spec["nodeName"].as_str(), container["name"].as_str(), since), 64);
        json!({
            "name": container["name"], "image": container["image"], "imageID": format!("example.com/image@sha256:{id}"),
            "containerID": format!("containerd://{id}"), "ready": true, "started": true, "restartCount": 0,
            "state": {"running": {"startedAt": since}},
        })
    };
    let types = ["PodReadyToStartContainers", "PodScheduled", "Initialized", "ContainersReady", "Ready"];
    json!({
        "phase": "Running",
        "startTime": since,
        "conditions": types.map(condition),
        "containerStatuses": spec["containers"].as_array().into_iter().flatten().map(container).collect::<Value>(),
    })
}

pub(crate) fn node(number: usize) -> Value {
    let (name, zone) = (node_name(number), zone(number));
    let image = |index| {
        let digest = format!("example.com/image-{index}@sha256:{}", hexadecimal(&index, 64));
        json!({"names": [digest, format!("example.com/image-{index}:v1.2.3")], "sizeBytes": 1 << 26})
    };
    let labels = json!({
        "beta.kubernetes.io/arch": "amd64",
        "beta.kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": "general-16",
        "topology.kubernetes.io/region": "region",
        "topology.kubernetes.io/zone": zone,
    });
    let room = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
    let images: Value = (0..IMAGES).map(image).collect();
    let status = json!({"capacity": room, "allocatable": room, "conditions": heartbeat(), "images": images});
    stored("v1", "Node", json!({"name": name, "labels": labels}), json!({}), status)
}

pub(crate) fn tenant(number: usize, is_stuck: bool) -> Value {
    let mut pod = pod(
        (TENANTS, &format!("application-{number}")),
        ("StatefulSet", &format!("set-{}", number / 5)),
        number / PER_NODE,
    );
    if let Some(volumes) = pod["spec"]["volumes"].as_array_mut() {
        volumes.push(json!({"name": "data", "persistentVolumeClaim": {"claimName": format!("data-{number}")}}));
    }
    if is_stuck {
        pod["status"] = json!({"phase": "Pending"});
    }
    pod
}

fn neighbour(number: usize, namespace: &str) -> Value {
    pod((namespace, &format!("neighbour-{number}")), ("DaemonSet", "neighbour"), number)
}

fn pod((namespace, name): (&str, &str), (kind, owner): (&str, &str), node: usize) -> Value {
    let variable =
        |index| json!({"name": format!("SETTING_NUMBER_{index}"), "value": format!("the value of setting {index}")});
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}, "periodSeconds": 10});
    let container = |name: &str| {
        json!({
            "name": name, "image": format!("example.com/{name}:v1"), "env": (0..12).map(variable).collect::<Value>(),
            "livenessProbe": probe, "readinessProbe": probe, "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
            "volumeMounts": [{"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true}],
        })
    };
    let toleration = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let spec = json!({
        "nodeName": node_name(node),
        "serviceAccountName": "default",
        "containers": [container("application"), container("proxy")],
        "tolerations": (["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(toleration)),
        "volumes": [{"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}],
    });
    let owners =
        json!([{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": uid(&owner), "controller": true}]);
    let labels = json!({"app": owner, "controller-revision-hash": hexadecimal(&owner, 10)});
    let status = running(&spec, CREATED);
    stored(
        "v1",
        "Pod",
        json!({"namespace": namespace, "name": name, "labels": labels, "ownerReferences": owners}),
        spec,
        status,
    )
}

fn volume(number: usize, driver: &str) -> Value {
    let claim = format!("data-{number}");
    let zones = json!([{"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zone(number / PER_NODE)]}]);
    let attributes = json!({"pool": "replicated", "imageName": uid(&number), "storage.kubernetes.io/csiProvisionerIdentity": driver});
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": TENANTS, "name": claim, "uid": uid(&("PersistentVolumeClaim", &claim))},
        "csi": {"driver": driver, "fsType": "ext4", "volumeHandle": format!("vol-{}", hexadecimal(&number, 17)), "volumeAttributes": attributes},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": zones}]}},
        "persistentVolumeReclaimPolicy": "Delete",
        "storageClassName": "fast",
    });
    let (finalizers, annotations) =
        (["kubernetes.io/pv-protection"], json!({"pv.kubernetes.io/provisioned-by": driver}));
    let metadata = json!({"name": volume_name(number), "finalizers": finalizers, "annotations": annotations});
    stored("v1", "PersistentVolume", metadata, spec, json!({"phase": "Bound"}))
}

fn claim(number: usize, driver: &str) -> Value {
    let annotations =
        json!({"pv.kubernetes.io/bind-completed": "yes", "volume.kubernetes.io/storage-provisioner": driver});
    let finalizers = ["kubernetes.io/pvc-protection"];
    let metadata = json!({"namespace": TENANTS, "name": format!("data-{number}"), "annotations": annotations, "finalizers": finalizers});
    let (modes, size) = (["ReadWriteOnce"], json!({"storage": "1Gi"}));
    let spec = json!({"accessModes": modes, "resources": {"requests": size}, "storageClassName": "fast", "volumeName": volume_name(number)});
    stored(
        "v1",
        "PersistentVolumeClaim",
        metadata,
        spec,
        json!({"phase": "Bound", "accessModes": modes, "capacity": size}),
    )
}

fn attachment(number: usize, driver: &str, is_stuck: bool) -> Value {
    let source = json!({"persistentVolumeName": volume_name(number)});
    let spec = json!({"attacher": driver, "nodeName": node_name(number / PER_NODE), "source": source});
    let metadata = json!({"name": format!("csi-{}", hexadecimal(&number, 64))});
    stored("storage.k8s.io/v1", "VolumeAttachment", metadata, spec, json!({"attached": !is_stuck}))
}

fn volume_name(number: usize) -> String {
    format!("pvc-{}", uid(&number))
}

fn zone(node: usize) -> String {
    format!("region-{}", node % 3)
}

/// An object with what the API server adds: a UID, a time, and a record of who has written each field.
fn stored(api_version: &str, kind: &str, mut metadata: Value, spec: Value, status: Value) -> Value {
    let entry = |manager, fields: Value| json!({"manager": manager, "operation": "Update", "apiVersion": api_version, "time": CREATED, "fieldsType": "FieldsV1", "fieldsV1": fields});
    metadata["managedFields"] = json!([
        entry("controller", json!({"f:metadata": fields(&metadata), "f:spec": fields(&spec)})),
        entry("kubelet", json!({"f:status": fields(&status)})),
    ]);
    metadata["uid"] = uid(&(kind, metadata["name"].as_str().unwrap_or_default())).into();
    metadata["creationTimestamp"] = CREATED.into();
    let fields = [
        ("apiVersion", api_version.into()),
        ("kind", kind.into()),
        ("metadata", metadata),
        ("spec", spec),
        ("status", status),
    ];
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// The value's fields as `managedFields` lists them. A list's items are listed if they have a name or a type.
fn fields(value: &Value) -> Value {
    let mut listed = Map::new();
    for (key, field) in value.as_object().into_iter().flatten() {
        listed.insert(format!("f:{key}"), fields(field));
    }
    for item in value.as_array().into_iter().flatten() {
        let key = ["name", "type"].into_iter().find(|key| item[key].is_string());
        listed.extend(key.map(|key| (format!("k:{}", json!({key: item[key]})), fields(item))));
    }
    listed.into()
}

fn uid(seed: &impl Hash) -> String {
    let digits = hexadecimal(seed, 32);
    [&digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..]].join("-")
}

/// Digits that look random, so that they neither compress nor sort as a counter would.
fn hexadecimal(seed: &impl Hash, digits: usize) -> String {
    let word = |index: usize| {
        let mut hasher = DefaultHasher::new();
        (seed, index).hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    };
    (0..digits.div_ceil(16)).map(word).collect::<String>()[..digits].to_owned()
}
