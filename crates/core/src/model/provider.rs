//! What a workload does for volumes, on which nodes, and what it shows of the driver that it does it for.

use std::collections::BTreeSet;

use serde_json::Value;

use super::node::NodeSet;
use super::placement::{Fit, SCHEDULING_FIELDS, fitting};
use super::running::Programs;
use super::sidecars::{self, Role};
use super::workload;
use crate::object::{Digest, items};

/// Something that volumes, attachments, mounts or snapshots cannot do without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Service {
    NodePlugin,
    /// A DaemonSet that serves mounts and does not register, such as a FUSE daemon.
    Mounter,
    /// A workload with a controller sidecar, or a Deployment or StatefulSet that shows any sign of CSI. What its own
    /// containers do for volumes cannot be seen.
    Controller,
    Provisioner,
    Attacher,
    Snapshotter,
    SnapshotController,
}

/// A workload as the guard sees it. It is the same for a rendered workload and a live one, and for most upgrades.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provider {
    /// Empty if it is scaled to zero or is being deleted.
    pub(crate) services: Vec<Service>,
    is_daemon_set: bool,
    /// The fields that place its pods, as JSON.
    scheduling: Box<str>,
    /// The folders under the kubelet's `plugins`, which are usually named after their driver.
    sockets: Vec<Box<str>>,
    /// The words in its flags, variables and host paths that are formed like a domain name, as most drivers' names are.
    domains: Vec<Box<str>>,
    /// The name of its main container's image.
    program: Digest,
}

impl Service {
    /// `None` for a sidecar that no existing volume needs.
    pub(crate) fn of(role: Role) -> Option<Self> {
        match role {
            Role::Provisioner => Some(Self::Provisioner),
            Role::Attacher => Some(Self::Attacher),
            Role::Snapshotter => Some(Self::Snapshotter),
            Role::SnapshotController => Some(Self::SnapshotController),
            Role::Resizer | Role::HealthMonitor | Role::Registrar | Role::LivenessProbe => None,
        }
    }

    /// Whether it is of use only on the node where it runs.
    pub(crate) fn is_on_nodes(self) -> bool {
        matches!(self, Self::NodePlugin | Self::Mounter)
    }
}

impl Provider {
    /// `None` for an object that is no workload. A pod counts as a DaemonSet of its one node.
    pub fn of(object: &Value) -> Option<Self> {
        let (template, is_daemon_set) = match object["kind"].as_str()? {
            "Pod" => (object, true),
            "DaemonSet" => (&object["spec"]["template"], true),
            "Deployment" | "StatefulSet" => (&object["spec"]["template"], false),
            _ => return None,
        };
        let pod = &template["spec"];
        let paths = || items(&pod["volumes"]).iter().filter_map(|volume| volume["hostPath"]["path"].as_str());
        let texts = || workload::containers(template).flat_map(workload::settings).chain(paths());
        let scheduling: Value = SCHEDULING_FIELDS
            .iter()
            .filter(|field| is_set(&pod[field]))
            .map(|field| (*field, pod[field].clone()))
            .collect();
        let is_running = object["spec"]["replicas"] != 0 && object["metadata"]["deletionTimestamp"].is_null();
        Some(Self {
            services: if is_running { services(object, template, is_daemon_set) } else { Vec::new() },
            is_daemon_set,
            scheduling: scheduling.to_string().into(),
            sockets: distinct(texts().filter_map(socket_folder)),
            domains: distinct(texts().flat_map(words).filter(|word| is_domain(word))),
            program: Digest::of(&workload::main_container(template).and_then(workload::program)),
        })
    }

    /// What a workload would provide if it had a replica.
    pub(crate) fn services_when_running(object: &Value) -> Vec<Service> {
        let mut scaled = object.clone();
        scaled.get_mut("spec").and_then(|spec| crate::object::remove(spec, "replicas"));
        Self::of(&scaled).unwrap_or_default().services
    }

    pub(crate) fn provides(&self, service: Service) -> bool {
        self.services.contains(&service)
    }

    /// What it does on each of its nodes, if it is a part of the node plugin.
    pub(crate) fn node_service(&self) -> Option<Service> {
        self.services.iter().copied().find(|service| service.is_on_nodes())
    }

    /// Whether it does everything that `other` does, on any nodes and for any driver.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let is_central = !self.is_daemon_set && !other.is_daemon_set && other.node_service().is_none();
        other.services.is_empty()
            || (other.services.iter().all(|service| self.provides(*service))
                && (is_central || self.is_placed_like(other))
                && (&self.sockets, &self.domains) == (&other.sockets, &other.domains))
    }

    pub(crate) fn is_placed_like(&self, other: &Self) -> bool {
        (self.is_daemon_set, &self.scheduling) == (other.is_daemon_set, &other.scheduling)
    }

    pub(crate) fn names(&self, driver: &str) -> bool {
        self.has_socket_of(driver) || self.domains.iter().any(|word| **word == *driver)
    }

    pub(crate) fn has_socket_of(&self, driver: &str) -> bool {
        self.sockets.iter().any(|folder| **folder == *driver)
    }

    /// Whether the two run the same program on the same socket, and so serve the same driver, whatever its name.
    pub(crate) fn resembles(&self, other: &Self) -> bool {
        (self.program, &self.sockets) == (other.program, &other.sockets)
    }

    /// How well it provides the service to each node, in the order of their names. A controller serves them all,
    /// wherever it runs.
    pub(crate) fn reach(&self, service: Service, nodes: &NodeSet) -> Vec<Fit> {
        if !(service.is_on_nodes() || (self.is_daemon_set && service != Service::Controller)) {
            return vec![Fit::Runs; nodes.nodes.len()];
        }
        let pod: Value = serde_json::from_str(&self.scheduling).unwrap_or_default();
        let fit = fitting(&pod);
        nodes.nodes.iter().map(|(name, node)| fit(name, node)).collect()
    }
}

fn services(object: &Value, template: &Value, is_daemon_set: bool) -> Vec<Service> {
    let role = |container| Service::of(sidecars::likely_role(container)?);
    let mut services: BTreeSet<Service> = workload::containers(template).filter_map(role).collect();
    let mentions_csi = |container: &Value| {
        let mut texts = workload::settings(container).chain(container["image"].as_str());
        sidecars::likely_role(container).is_some() || texts.any(|text| text.to_lowercase().contains("csi"))
    };
    if !services.is_empty() || (!is_daemon_set && workload::containers(template).any(mentions_csi)) {
        services.insert(Service::Controller);
    }
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    if !is_daemon_set && Programs::of(object).is_some_and(|programs| programs.runs(name, "snapshot-controller")) {
        services.insert(Service::SnapshotController);
    }
    if workload::registers(template) {
        services.insert(Service::NodePlugin);
    } else if is_daemon_set && workload::propagates_mounts(template) {
        services.insert(Service::Mounter);
    }
    services.into_iter().collect()
}

/// The API server drops a field that is false or empty, so such a field must count as absent.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    }
}

fn socket_folder(text: &str) -> Option<&str> {
    let mut segments = text.split(['/', '\\']).filter(|segment| !segment.is_empty());
    segments.find(|segment| *segment == "plugins").and_then(|_| segments.next())
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !(character.is_ascii_alphanumeric() || ".-_".contains(character)))
}

fn is_domain(word: &str) -> bool {
    word.rsplit_once('.').is_some_and(|(_, last)| last.starts_with(|first: char| first.is_ascii_alphabetic()))
}

fn distinct<'a>(words: impl Iterator<Item = &'a str>) -> Vec<Box<str>> {
    words.collect::<BTreeSet<_>>().into_iter().map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn provider(kind: &str, replicas: Option<i64>, container: &Value) -> Provider {
        let spec = json!({"replicas": replicas, "template": {"spec": {"containers": [container]}}});
        Provider::of(&json!({"kind": kind, "spec": spec})).unwrap()
    }

    #[test]
    fn each_workload_provides_what_its_containers_do() {
        use Service::*;
        let host_process = json!({"env": [{"value": "C:\\var\\lib\\kubelet\\plugins_registry\\"}]});
        let mounts = json!({"volumeMounts": [{"mountPropagation": "Bidirectional"}]});
        let cases: [(&str, Option<i64>, Value, &[Service]); 9] = [
            ("DaemonSet", None, host_process, &[NodePlugin]),
            ("DaemonSet", None, mounts.clone(), &[Mounter]),
            ("DaemonSet", None, json!({"name": "agent"}), &[]),
            ("DaemonSet", None, json!({"name": "csi-provisioner"}), &[Controller, Provisioner]),
            ("Deployment", None, mounts, &[]),
            ("Deployment", None, json!({"args": ["--endpoint=$(CSI_ENDPOINT)"]}), &[Controller]),
            ("Deployment", Some(0), json!({"name": "csi-attacher"}), &[]),
            ("StatefulSet", Some(1), json!({"name": "csi-attacher"}), &[Controller, Attacher]),
            ("Deployment", None, json!({"name": "snapshot-controller"}), &[SnapshotController]),
        ];
        for (kind, replicas, container, expected) in cases {
            assert_eq!(provider(kind, replicas, &container).services, expected, "{kind} {container}");
        }
    }

    #[test]
    fn a_driver_is_named_by_a_flag_or_a_socket_and_a_version_names_none() {
        let with = |version: &str| {
            let args = ["--name=a.example.com", "--path=/var/lib/kubelet/plugins/short/csi.sock", version];
            provider("Deployment", None, &json!({"args": args}))
        };
        assert_eq!(
            ["a.example.com", "example.com", "short", "var"].map(|it| with("").names(it)),
            [true, false, true, false]
        );
        assert!(with("v1.2.3").includes(&with("v1.3.0")));
    }
}
