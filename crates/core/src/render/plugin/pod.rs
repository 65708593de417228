//! A workload's PodSpec: the driver and its sidecars, with the spec's fragments merged in.

use serde_json::{Value, json};

use super::check::refuse;
use super::health::Endpoint;
use super::mounts::{self, Mount, SOCKET};
use super::role::{DRIVER, Role, Workload};
use super::security;
use super::sidecar::PROVISIONER;
use super::sidecar::{LIVENESS_PROBE, Need, REGISTRAR, Sidecar, flag_name};
use crate::Problem;
use crate::object::{items, set};
use crate::patch::{Shape, strategic_merge};

pub(super) fn spec(workload: &Workload) -> Result<Value, Problem> {
    let role = workload.role;
    let mounts = mounts::of_driver(workload);
    let mut driver = driver(workload, &mounts);
    strategic_merge(&mut driver, &workload.container, Shape::Container)
        .map_err(|error| Problem::invalid(format!("spec.plugin.{role}.container {error}")))?;
    if driver["name"] != DRIVER {
        return refuse(&format!("{role}.container.name"), "the container is always named driver; remove this field");
    }
    let sidecars = workload.sidecars().map(|one| sidecar(workload, one));
    let registration = workload.runs(&REGISTRAR).then(mounts::registration);

    let mut pod = placement(workload);
    set(&mut pod, "containers", [driver].into_iter().chain(sidecars).collect());
    set(&mut pod, "volumes", mounts.into_iter().chain(registration).map(|mount| mount.volume).collect());
    strategic_merge(&mut pod, &workload.pod, Shape::PodSpec)
        .map_err(|error| Problem::invalid(format!("spec.plugin.{role}.pod {error}")))?;
    check(workload, &pod)?;
    for field in ["initContainers", "containers"] {
        for container in pod.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten() {
            resolve_own_image(workload, container)?;
        }
    }
    Ok(pod)
}

fn placement(workload: &Workload) -> Value {
    let mut pod = match workload.role {
        // A pod can need a volume on any node, however that is tainted.
        Role::Node => json!({"priorityClassName": "system-node-critical", "tolerations": [{"operator": "Exists"}]}),
        Role::Controller => json!({
            "priorityClassName": "system-cluster-critical",
            "tolerations": [
                {"key": "CriticalAddonsOnly", "operator": "Exists"},
                {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"},
            ],
            // Only preferred, so that a cluster of one node can run every replica.
            "affinity": {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{
                "weight": 100,
                "podAffinityTerm": {
                    "topologyKey": "kubernetes.io/hostname",
                    "labelSelector": {"matchLabels": workload.selector()},
                },
            }]}},
        }),
    };
    set(&mut pod, "serviceAccountName", workload.name().into());
    set(&mut pod, "nodeSelector", json!({"kubernetes.io/os": "linux"}));
    set(&mut pod, "securityContext", json!({"seccompProfile": {"type": "RuntimeDefault"}}));
    if workload.on_host_network() {
        set(&mut pod, "dnsPolicy", "ClusterFirstWithHostNet".into());
    }
    pod
}

fn driver(workload: &Workload, mounts: &[Mount]) -> Value {
    let mut container = json!({
        "name": DRIVER,
        "image": workload.spec.image,
        "securityContext": security::of_driver(workload),
        "volumeMounts": mounts.iter().map(|mount| &mount.at).collect::<Vec<_>>(),
    });
    let mut env = vec![
        json!({"name": "CSI_ENDPOINT", "value": format!("unix://{SOCKET}")}),
        from_field("NODE_NAME", "spec.nodeName"),
        json!({"name": "DRIVER_NAME", "value": workload.driver}),
        json!({"name": "LOG_LEVEL", "value": "2"}),
    ];
    // Merged with the spec's own, a variable could end up with both `value` and `valueFrom`.
    let given = workload.given("/env").map_or(&[][..], items);
    env.retain(|variable| !given.iter().any(|other| other["name"] == variable["name"]));
    set(&mut container, "env", env.into());
    // A default request could be above a limit that the spec sets.
    if workload.given("/resources").is_none() {
        set(&mut container, "resources", requests());
    }
    if workload.runs(&LIVENESS_PROBE) {
        for (field, probe) in Endpoint::of_driver(workload).probes() {
            // A probe has one handler only.
            let has = |handler| workload.given(&format!("/{field}/{handler}")).is_some();
            if !["exec", "grpc", "tcpSocket"].into_iter().any(has) {
                set(&mut container, field, probe);
            }
        }
    }
    container
}

fn sidecar(workload: &Workload, sidecar: &Sidecar) -> Value {
    let settings = (sidecar.settings)(&workload.spec.sidecars);
    let mut container = json!({
        "name": sidecar.standard.container,
        "image": if settings.image.is_empty() { sidecar.standard.image } else { &settings.image },
        "resources": if settings.resources.is_empty() { requests() } else { json!(settings.resources) },
        "securityContext": security::of_sidecar(workload),
    });
    let mut args = vec![format!("--csi-address={SOCKET}"), "--v=2".to_owned()];
    let mut env = Vec::new();
    let mut mounts = vec![mounts::socket(workload).at];
    for need in sidecar.needs(workload.role, workload.spec) {
        match need {
            Need::Flag(flag) => args.push(flag.to_owned()),
            Need::Env(name, field) => env.push(from_field(name, field)),
            Need::Cluster(..) | Need::Local(..) => {}
        }
    }
    if sidecar.field == PROVISIONER.field {
        args.extend(workload.spec.fs_type.iter().map(|name| format!("--default-fstype={name}")));
    }
    if sidecar.field == LIVENESS_PROBE.field {
        let endpoint = Endpoint::of_driver(workload);
        args.push(endpoint.flag());
        set(&mut container, "ports", endpoint.ports());
    } else if sidecar.field == REGISTRAR.field {
        let endpoint = Endpoint::of_registrar(workload);
        args.extend([
            endpoint.flag(),
            format!("--kubelet-registration-path={}", mounts::socket_on_host(workload.driver)),
        ]);
        mounts.push(mounts::registration().at);
        set(&mut container, "ports", endpoint.ports());
        for (field, probe) in endpoint.probes() {
            set(&mut container, field, probe);
        }
    }
    args.retain(|generated| !settings.args.iter().any(|arg| flag_name(arg) == flag_name(generated)));
    args.extend_from_slice(&settings.args);
    set(&mut container, "args", args.into());
    set(&mut container, "volumeMounts", mounts.into());
    if !env.is_empty() {
        set(&mut container, "env", env.into());
    }
    container
}

/// No limits: what a sidecar holds in memory grows with the cluster.
fn requests() -> Value {
    json!({"requests": {"cpu": "10m", "memory": "32Mi"}})
}

fn from_field(name: &str, field: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}})
}

/// Finds the faults that a fragment brings in by misnaming or undoing something generated, which its author cannot see.
fn check(workload: &Workload, pod: &Value) -> Result<(), Problem> {
    let role = workload.role;
    let containers = items(&pod["containers"]);
    if !containers.iter().any(|container| container["name"] == DRIVER) {
        return refuse(&format!("{role}.pod.containers"), "it removes the container driver; keep that one");
    }
    for container in containers {
        let name = &container["name"];
        for mount in items(&container["volumeMounts"]) {
            let (volume, path) = (&mount["name"], &mount["mountPath"]);
            if !items(&pod["volumes"]).iter().any(|known| known["name"] == *volume) {
                let cause = format!("container {name} mounts {volume}, which is not there; add that volume");
                return refuse(&format!("{role}.pod.volumes"), &cause);
            }
            if mount["mountPropagation"] == "Bidirectional" && container["securityContext"]["privileged"] != true {
                let cause = format!(
                    "container {name} shares its mounts at {path} with the host, which takes privilege; make it \
                     privileged, or give that mount another mountPropagation"
                );
                return refuse(&role.to_string(), &cause);
            }
        }
    }
    Ok(())
}

fn resolve_own_image(workload: &Workload, container: &mut Value) -> Result<(), Problem> {
    if container["image"] == "self" {
        let Some(image) = &workload.context.own_image else {
            return refuse(
                "image",
                "`self` is the operator's own image, which is not known here; pass --image, or name an image",
            );
        };
        set(container, "image", image.as_str().into());
    }
    Ok(())
}
