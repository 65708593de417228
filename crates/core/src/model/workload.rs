//! What a workload is to a driver: controller or node plugin, and which of its containers is the driver.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::sidecars::is_sidecar;
use crate::object::items;
use crate::{Object, ObjectId};

pub(crate) const CLUSTER_CRITICAL: &str = "system-cluster-critical";
const KINDS: [&str; 3] = ["Deployment", "DaemonSet", "StatefulSet"];
const REGISTRY: &str = "plugins_registry";
const OS_LABELS: [&str; 2] = ["kubernetes.io/os", "beta.kubernetes.io/os"];
pub(crate) const REQUIRED_TERMS: &str =
    "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";

/// Whether the object keeps pods running, and so has a rollout to report.
pub(crate) fn is_workload(object: &Object) -> bool {
    object.group() == "apps" && KINDS.contains(&object.kind())
}

pub(crate) fn is_workload_id(id: &ObjectId) -> bool {
    id.group == "apps" && KINDS.contains(&id.kind.as_str())
}

/// Whether the workload registers a driver with the kubelet.
pub(crate) fn is_node_plugin(object: &Object) -> bool {
    is_workload(object) && object.pod_template().is_some_and(registers)
}

/// Whether the object is a DaemonSet that mounts depend on: one that registers, or one that serves the mounts beside it.
pub(crate) fn is_plugin_daemon_set(object: &Object) -> bool {
    object.is("apps", "DaemonSet") && object.pod_template().is_some_and(|it| registers(it) || propagates_mounts(it))
}

/// A Windows HostProcess pod mounts nothing, and names the registration directory in a variable.
pub(crate) fn registers(template: &Value) -> bool {
    mounts_registry(template) || containers(template).flat_map(settings).any(|text| text.contains(REGISTRY))
}

/// Whether a pod template mounts the kubelet's registration directory, directly or through a parent.
///
/// Rendering goes by this narrower rule, because a change to its answer would restart pods or change a revision's id.
pub(crate) fn mounts_registry(template: &Value) -> bool {
    let names_registry = |text: &Value| text.as_str().is_some_and(|text| text.contains(REGISTRY));
    items(&template["spec"]["volumes"]).iter().any(|volume| names_registry(&volume["hostPath"]["path"]))
        || containers(template).any(|container| {
            items(&container["args"]).iter().any(names_registry)
                || items(&container["volumeMounts"]).iter().any(|mount| names_registry(&mount["subPath"]))
        })
}

/// Whether what a container mounts becomes visible on its node, and so to other pods.
pub(crate) fn propagates_mounts(template: &Value) -> bool {
    let mut mounts = containers(template).flat_map(|container| items(&container["volumeMounts"]));
    mounts.any(|mount| mount["mountPropagation"] == "Bidirectional")
}

/// A container's command, its arguments and the values of its variables.
pub(crate) fn settings(container: &Value) -> impl Iterator<Item = &str> {
    let values = items(&container["env"]).iter().map(|variable| &variable["value"]);
    items(&container["command"]).iter().chain(items(&container["args"])).chain(values).filter_map(Value::as_str)
}

pub(crate) fn is_windows(template: &Value) -> bool {
    let spec = &template["spec"];
    let wants_windows = |rule: &Value| {
        OS_LABELS.iter().any(|label| rule["key"] == *label)
            && rule["operator"] == "In"
            && rule["values"] == json!(["windows"])
    };
    let terms = template.pointer(REQUIRED_TERMS).map_or(&[][..], items);
    spec["os"]["name"] == "windows"
        || OS_LABELS.iter().any(|label| spec["nodeSelector"][label] == "windows")
        || spec["securityContext"]["windowsOptions"]["hostProcess"] == true
        || (!terms.is_empty() && terms.iter().all(|term| items(&term["matchExpressions"]).iter().any(wants_windows)))
}

/// The owner reference that controls a pod.
pub(crate) fn controller_of(pod: &Value) -> Option<&Value> {
    items(&pod["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)
}

/// The workload or Job that a pod belongs to, as `Kind/name`.
pub(crate) fn workload_of(pod: &Value) -> Option<String> {
    let controller = controller_of(pod)?;
    match (controller["kind"].as_str()?, controller["name"].as_str()?) {
        ("ReplicaSet", name) => Some(format!("Deployment/{}", name.rsplit_once('-')?.0)),
        (kind @ ("DaemonSet" | "StatefulSet" | "Job"), name) => Some(format!("{kind}/{name}")),
        _ => None,
    }
}

/// The ServiceAccount of a pod's spec.
pub(crate) fn account(pod: &Value) -> &str {
    let named = |field: &str| pod[field].as_str().filter(|name| !name.is_empty());
    named("serviceAccountName").or_else(|| named("serviceAccount")).unwrap_or("default")
}

/// The ServiceAccount that a workload's pods run as.
pub(crate) fn account_of(object: &Object) -> ObjectId {
    let name = object.pod_template().map_or("default", |template| account(&template["spec"]));
    ObjectId::new("", "ServiceAccount", object.namespace(), name)
}

/// Whether it is a node plugin that can serve FUSE mounts, which die with their process, and that by default is
/// replaced while they are in use.
pub(crate) fn is_replaced_under_fuse(object: &Object) -> bool {
    let is_fuse = |volume: &Value| volume["hostPath"]["path"] == "/dev/fuse";
    is_plugin_daemon_set(object)
        && object.items("/spec/template/spec/volumes").iter().any(is_fuse)
        && object.text("/spec/updateStrategy/type") != Some("OnDelete")
}

/// Those of `names` that stand in the workload's pod spec as whole words.
pub(crate) fn mentioned(workload: &Object, names: &BTreeSet<String>) -> Vec<String> {
    let text = workload.pod_template().map(|template| template["spec"].to_string()).unwrap_or_default();
    let words: BTreeSet<&str> = text.split(|c: char| !(c.is_ascii_alphanumeric() || ".-_".contains(c))).collect();
    words.into_iter().filter(|word| names.contains(*word)).map(Into::into).collect()
}

/// The spec of the ResourceQuota that pods of this priority class need in this namespace, if any.
///
/// Some clusters, GKE's among them, admit a pod of a system priority outside `kube-system` only where a quota covers
/// that class. This one is too large to limit anything.
pub(crate) fn priority_quota(class: &str, namespace: &str) -> Option<Value> {
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": [class]});
    let spec = json!({"hard": {"pods": "1M"}, "scopeSelector": {"matchExpressions": [scope]}});
    (class.starts_with("system-") && namespace != "kube-system").then_some(spec)
}

/// The init containers and containers of a pod or pod template.
pub(crate) fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["spec"]["initContainers"]).iter().chain(items(&pod["spec"]["containers"]))
}

pub(crate) fn containers_mut(pod: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = pod.get_mut("spec").and_then(Value::as_object_mut).into_iter().flatten();
    let lists = fields.filter(|(field, _)| matches!(field.as_str(), "initContainers" | "containers"));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten()
}

/// The container whose image gives the workload's version.
pub(crate) fn main_container(template: &Value) -> Option<&Value> {
    let all = items(&template["spec"]["containers"]);
    let chosen = template["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"].as_str();
    let named = all.iter().find(|container| container["name"] == chosen.unwrap_or("driver"));
    named.or_else(|| all.iter().find(|container| !is_sidecar(container))).or(all.first())
}

/// The ports that a pod template declares on its node.
pub(crate) fn host_ports(template: &Value) -> impl Iterator<Item = i64> {
    let field = if template["spec"]["hostNetwork"] == true { "containerPort" } else { "hostPort" };
    containers(template).flat_map(|container| items(&container["ports"])).filter_map(move |port| port[field].as_i64())
}

/// The name of a container's image, without its registry, path, tag and digest.
pub(crate) fn program(container: &Value) -> Option<&str> {
    container["image"].as_str()?.rsplit('/').next()?.split([':', '@']).next()
}

/// An image's tag, else its digest, else `latest`.
pub(crate) fn image_version(image: &str) -> &str {
    let (name, digest) = image.split_once('@').map_or((image, None), |(name, digest)| (name, Some(digest)));
    // A colon before the last slash is the registry's port.
    let tag = name.rsplit('/').next().and_then(|last| last.split_once(':')).map(|(_, tag)| tag);
    tag.or(digest).unwrap_or("latest")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_version_is_the_tag_else_the_digest() {
        let cases = [
            ("driver:v1", "v1"),
            ("localhost:5000/driver", "latest"),
            ("localhost:5000/driver:v2", "v2"),
            ("driver@sha256:ab", "sha256:ab"),
            ("driver:v3@sha256:ab", "v3"),
        ];
        for (image, version) in cases {
            assert_eq!(image_version(image), version, "{image}");
        }
    }

    #[test]
    fn the_main_container_is_the_first_that_is_no_sidecar() {
        let template = json!({"spec": {"containers": [
            {"name": "a", "image": "example.com/csi-provisioner:v6"},
            {"name": "liveness-probe", "image": "example.com/x:v2"},
            {"name": "plugin", "image": "example.com/registrar-team/plugin:v1"},
        ]}});
        assert_eq!(main_container(&template).unwrap()["name"], "plugin");
    }
}
