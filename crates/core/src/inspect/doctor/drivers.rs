//! Which drivers a cluster has and which workload is whose node plugin, and `driver-gone`.

use serde::Serialize;

use super::{Check, ClusterFacts, Finding, Severity, kinds};
use crate::model::container::containers;
use crate::model::sidecars::{self, Role};
use crate::model::workload::{self, mentioned};
use crate::object::keys::OWNER_KEY;
use crate::{Object, ObjectId};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Driver {
    pub name: String,
    /// The resource that manages it, as `Kind/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed_by: Option<String>,
    pub node_plugins: Vec<ObjectId>,
    /// `None` where that could not be read.
    pub registered_nodes: Option<usize>,
    pub volumes: Option<usize>,
}

/// Whether a workload seems to be a driver's node plugin.
type Hint<'a> = &'a dyn Fn(&Object, &Driver) -> bool;

/// The driver that a CSIDriver or class names. A name with a slash is of a provisioner that is none.
pub(super) fn named_by(object: &Object) -> Option<&str> {
    let name = match (object.group(), object.kind()) {
        ("storage.k8s.io", "CSIDriver") => Some(object.name()),
        ("storage.k8s.io", "StorageClass") => object.text("/provisioner"),
        ("snapshot.storage.k8s.io", "VolumeSnapshotClass") => object.text("/driver"),
        _ => None,
    };
    name.filter(|name| !name.contains('/'))
}

/// Every driver that anything names, but for provisioners that are evidently no CSI driver.
pub(super) fn all(facts: &ClusterFacts) -> Vec<Driver> {
    let mut drivers: Vec<Driver> = facts.driver_names.iter().map(|name| Driver::new(facts, name)).collect();
    let is_plugin = |object: &&Object| {
        workload::is_node_plugin(object) || sidecars::of(object).any(|sidecar| sidecar.role == Role::Registrar)
    };
    let mut plugins: Vec<&Object> = facts.storage_workloads().filter(is_plugin).collect();

    // A driver tells its name only to the kubelet, so this goes by ever weaker hints.
    let named = |plugin: &Object, driver: &Driver| {
        let mut paths = containers(plugin).filter_map(|one| one.flag("kubelet-registration-path"));
        paths.any(|path| path.split('/').any(|folder| folder == driver.name))
    };
    let owned = |plugin: &Object, driver: &Driver| {
        driver.managed_by.is_some() && driver.managed_by.as_deref() == plugin.annotation(OWNER_KEY)
    };
    let mentions = |plugin: &Object, driver: &Driver| !mentioned(plugin, &[driver.name.clone()].into()).is_empty();
    let resembles = |plugin: &Object, driver: &Driver| {
        let first = driver.name.split('.').next().filter(|first| *first != "csi");
        driver.exists(facts)
            && first.is_some_and(|first| format!("-{}-", plugin.name()).contains(&format!("-{first}-")))
    };
    let hints: [Hint; 4] = [&named, &mentions, &owned, &resembles];
    for hint in hints {
        plugins.retain(|plugin| {
            let hinted = drivers.iter_mut().filter(|driver| hint(plugin, driver));
            hinted.map(|driver| driver.node_plugins.push(plugin.id())).count() == 0
        });
    }
    for driver in drivers.iter_mut().filter(|driver| driver.node_plugins.is_empty() && driver.exists(facts)) {
        driver.node_plugins.extend(plugins.iter().map(|plugin| plugin.id()));
    }

    drivers.retain(|driver| {
        let is_used = driver.volumes > Some(0) || facts.inline.contains_key(&driver.name);
        driver.exists(facts) || is_used || !facts.named_by_others.contains(&driver.name)
    });
    drivers
}

pub(super) fn check(facts: &ClusterFacts, drivers: &[Driver]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for driver in drivers.iter().filter(|driver| driver.is_gone(facts)) {
        let name = &driver.name;
        let cause = format!("{name} has no node plugin and is registered on no node");
        let mut report = |severity, object, effect: &str, otherwise: &str| {
            let remedy = format!("install the driver, or {otherwise}");
            findings.push(Finding::new(severity, Check::DriverGone, object, format!("{cause}, so {effect}"), remedy));
        };
        for volume in facts.volumes.iter().filter(|volume| volume.driver == *name) {
            let (severity, id) =
                (Severity::error_if(facts.bound.contains(&volume.name)), kinds::VOLUME.id(None, &volume.name));
            report(severity, id, "this volume cannot be mounted", "delete the volume if its data is not needed");
        }
        for pod in facts.inline.get(name).into_iter().flatten() {
            report(
                Severity::Error,
                pod.clone(),
                "its inline volume cannot be mounted or unmounted",
                "take the volume out of the pod",
            );
        }
        for class in facts.classes().filter(|class| named_by(class) == Some(name)) {
            report(Severity::Warning, class.id(), "this class cannot be used", "delete the class");
        }
        // Some clouds make one in every cluster, for a driver that is optional.
        let id = kinds::DRIVER.id(None, name);
        if facts.get(&id).is_some() {
            report(Severity::Info, id, "this object has no effect", "delete the object");
        }
    }
    findings
}

impl Driver {
    fn new(facts: &ClusterFacts, name: &str) -> Self {
        let registered = facts.cluster.registrations.values().filter(|node| node.has(name));
        let volumes = facts.volumes.iter().filter(|volume| volume.driver == name);
        let object = facts.get(&kinds::DRIVER.id(None, name));
        Self {
            name: name.to_owned(),
            managed_by: object.and_then(|object| object.annotation(OWNER_KEY)).map(Into::into),
            node_plugins: Vec::new(),
            registered_nodes: facts.knows(&[kinds::CSI_NODE]).then(|| registered.count()),
            volumes: facts.knows(&[kinds::VOLUME]).then(|| volumes.count()),
        }
    }

    pub(super) fn is_gone(&self, facts: &ClusterFacts) -> bool {
        self.node_plugins.is_empty()
            && self.registered_nodes == Some(0)
            && facts.knows(&kinds::WORKLOAD_KINDS)
            && facts.knows(&[kinds::DRIVER])
    }

    /// Whether there is more to it than a name in a volume or class.
    fn exists(&self, facts: &ClusterFacts) -> bool {
        self.registered_nodes > Some(0) || facts.get(&kinds::DRIVER.id(None, &self.name)).is_some()
    }
}
