//! The model as Kubernetes objects, which is what the operator's decisions read.

use serde_json::{Value, json};

use super::spec::{Part, Plugin, Release};
use super::world::{BUSY_NODE, Live, Phase, Pod, World};
use crate::Object;
use crate::model::closure;
use crate::model::ownership::Owner;
use crate::object::{Clock, set};
use crate::reconcile::apply::strategy;
use crate::reconcile::scenario::*;

pub(super) const DRIVERS: [&str; 2] = [DRIVER, "file.example.com"];
pub(super) const NODES: [&str; 3] = ["a", "b", "c"];
/// The annotation in which an object says which part it is.
const PART: &str = "model/part";

pub(super) fn manifest(part: Part) -> Object {
    let object = match part {
        Part::CsiDriver(driver) => cluster_scoped("storage.k8s.io/v1", "CSIDriver", DRIVERS[driver]),
        Part::Account => namespaced("v1", "ServiceAccount", "account"),
        Part::Controller { name, attaches, replicas } => {
            let driver = json!({"name": "driver", "image": "disk", "args": [format!("--name={}", DRIVERS[0])]});
            let containers =
                [driver].into_iter().chain(attaches.then(|| json!({"name": "csi-attacher"}))).collect::<Value>();
            let pod = with_pod(&controller("v1"), &json!({"serviceAccountName": "account", "containers": containers}));
            with(&pod, &json!({"metadata": {"name": name}, "spec": {"replicas": replicas}}))
        }
        Part::Plugin(plugin) => with_pod(&node_plugin(&plugin.name.to_string(), "v1"), &pod_spec(plugin)),
    };
    with(&object, &json!({"metadata": {"annotations": {PART: json!(part).to_string()}}}))
}

pub(super) fn part_of(object: &Object) -> Part {
    serde_json::from_str(object.annotation(PART).unwrap()).unwrap()
}

pub(super) fn pod_name(pod: &Pod) -> String {
    let Plugin { name, release, nodes, .. } = pod.template;
    format!("{name}-{release:?}-{nodes}-{}-{}", NODES[pod.node], pod.created)
}

/// Everything in the cluster.
pub(super) fn all(world: &World, owner: &Owner) -> Vec<Object> {
    let mut objects = Vec::new();
    for (index, name) in NODES.into_iter().enumerate() {
        let ready = json!([{"type": "Ready", "status": if world.is_up[index] { "True" } else { "Unknown" }}]);
        let metadata = json!({"name": name, "labels": {"name": name}});
        let node =
            object(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"conditions": ready}}));
        let closing = |effect| closure::closing(&node, &closure::mark(owner), effect, &Clock::new(NOW));
        objects.push(with(&node, &world.closures[index].map_or(json!({}), closing)));
        let registered = (0..2).filter(|driver| world.has_working_pod(*driver, index));
        let spec = json!({"drivers": registered.map(|driver| json!({"name": DRIVERS[driver]})).collect::<Value>()});
        objects.push(object(
            json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": metadata, "spec": spec}),
        ));
    }
    for live in world.live.values() {
        objects.push(managed(world, live, owner));
        if matches!(live.part, Part::Controller { replicas: 1, .. }) {
            objects.push(pod_of(&manifest(live.part), "b"));
        }
    }
    objects.extend(world.pods.iter().map(|pod| plugin_pod(world, pod)));
    for driver in (0..2).filter(|driver| world.volumes[*driver].is_some()) {
        let name = format!("data{driver}");
        objects.push(with(&volume(&name), &json!({"spec": {"csi": {"driver": DRIVERS[driver]}}})));
        let status = json!({"phase": "Running", "containerStatuses": [{"state": {"running": {}}}]});
        objects.push(with(&controlled(&name, NODES[BUSY_NODE]), &json!({"status": status})));
    }
    objects.extend(world.is_protected.then(|| budget("all", 0)));
    objects
}

fn pod_spec(plugin: Plugin) -> Value {
    let nodes = (0..3).filter(|node| plugin.covers(*node)).map(|node| NODES[node]).collect::<Value>();
    let terms = json!([{"matchExpressions": [{"key": "name", "operator": "In", "values": nodes}]}]);
    let args = [format!("--name={}", DRIVERS[plugin.driver])];
    json!({
        "containers": [{"name": "driver", "image": format!("plugin:{:?}", plugin.release), "args": args}],
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
        "volumes": [{"name": "registry", "hostPath": {"path": "/var/lib/kubelet/plugins_registry"}}],
    })
}

fn managed(world: &World, live: &Live, owner: &Owner) -> Object {
    let mut object = manifest(live.part);
    owner.mark(&mut object);
    let status = match live.part {
        Part::Controller { replicas, .. } => {
            json!({"replicas": replicas, "updatedReplicas": replicas, "readyReplicas": replicas})
        }
        Part::Plugin(plugin) => {
            strategy::gate(&mut object);
            object.set_annotation("deprecated.daemonset.template.generation", "1");
            let own = || {
                world.pods.iter().filter(|pod| pod.owner.as_ref() == Some(&live.uid) && pod.phase != Phase::Terminating)
            };
            json!({
                "desiredNumberScheduled": plugin.nodes.count_ones(),
                "updatedNumberScheduled": own().filter(|pod| pod.template == plugin).count(),
                "numberReady": own().filter(|pod| is_ready(pod) && world.is_up[pod.node]).count(),
            })
        }
        Part::CsiDriver(_) | Part::Account => Value::Null,
    };
    set(object.json_mut(), "status", status);
    with(&object, &json!({"metadata": {"uid": live.uid, "deletionTimestamp": live.is_orphaning.then_some(LONG_AGO)}}))
}

fn plugin_pod(world: &World, pod: &Pod) -> Object {
    let owner = world.live.iter().find(|(_, live)| Some(&live.uid) == pod.owner.as_ref());
    let is_current = owner.is_some_and(|(_, live)| live.part == Part::Plugin(pod.template));
    let mut labels = json!({"app": pod.label, "controller-revision-hash": format!("{:?}", pod.template)});
    if is_current {
        labels = json!({"app": pod.label, "controller-revision-hash": "new", "pod-template-generation": "1"});
    }
    let owners =
        pod.owner.iter().map(|uid| json!({"kind": "DaemonSet", "name": &uid[..1], "uid": uid, "controller": true}));
    let metadata = json!({
        "namespace": "ns",
        "name": pod_name(pod),
        "uid": pod_name(pod),
        "labels": labels,
        "ownerReferences": owners.collect::<Value>(),
        "creationTimestamp": at(pod.created),
        "deletionTimestamp": (pod.phase == Phase::Terminating).then(|| at(NOW)),
    });
    let container = match pod.phase {
        // Long enough ago to count as ready, and not long enough to have settled.
        _ if is_ready(pod) => json!({"ready": true, "state": {"running": {"startedAt": at(pod.created - 5)}}}),
        Phase::Started => json!({"name": "driver", "state": {"waiting": {"reason": "ImagePullBackOff"}}}),
        Phase::Starting | Phase::Terminating => json!({"state": {"waiting": {"reason": "ContainerCreating"}}}),
    };
    let conditions = Vec::from_iter(is_ready(pod).then(|| json!({"type": "Ready", "status": "True"})));
    let mut spec = pod_spec(pod.template);
    set(&mut spec, "nodeName", NODES[pod.node].into());
    let status = json!({"conditions": conditions, "containerStatuses": [container]});
    object(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}))
}

fn is_ready(pod: &Pod) -> bool {
    pod.phase == Phase::Started && pod.template.release != Release::Crashes
}
