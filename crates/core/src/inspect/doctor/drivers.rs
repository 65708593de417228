//! The drivers that a cluster has, and `driver-gone`.

use serde::Serialize;

use super::{Check, ClusterFacts, Finding, Severity, kinds};
use crate::model::kind;
use crate::model::topology::{DriverIdentity, driver_named_by};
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

/// Every driver that anything names, but for provisioners that are evidently no CSI driver.
pub(super) fn all(facts: &ClusterFacts) -> Vec<Driver> {
    let mut drivers: Vec<Driver> = facts.driver_names.iter().map(|name| Driver::new(facts, name)).collect();
    let identities: Vec<DriverIdentity<'_>> = drivers.iter().map(|driver| driver.identity(facts)).collect();
    let plugins = facts.topology().node_plugins_of(&identities);
    for (driver, plugins) in drivers.iter_mut().zip(plugins) {
        driver.node_plugins = plugins.into_iter().map(Object::id).collect();
    }
    drivers.retain(|driver| {
        let is_used = driver.volumes > Some(0) || facts.inline.contains_key(&driver.name);
        driver.exists(facts) || is_used || !facts.named_by_others.contains(&driver.name)
    });
    drivers
}

pub(super) fn check(facts: &ClusterFacts, drivers: &[Driver]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let bound = facts.graph.bound_seen();
    for driver in drivers.iter().filter(|driver| driver.is_gone(facts)) {
        let name = &driver.name;
        let cause = format!("{name} has no node plugin and is registered on no node");
        let mut report = |severity, object, effect: &str, otherwise: &str| {
            let remedy = format!("install the driver, or {otherwise}");
            findings.push(Finding::new(severity, Check::DriverGone, object, format!("{cause}, so {effect}"), remedy));
        };
        for volume in facts.graph.volumes_seen(name) {
            let (severity, id) =
                (Severity::error_if(bound.contains(&*volume.name)), kind::PERSISTENT_VOLUME.id(None, &volume.name));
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
        for class in facts.classes().filter(|class| driver_named_by(class) == Some(name)) {
            report(Severity::Warning, class.id(), "this class cannot be used", "delete the class");
        }
        // Some clouds create a CSIDriver in every cluster for a driver that is optional, so this is only information.
        let id = kind::CSI_DRIVER.id(None, name);
        if facts.get(&id).is_some() {
            report(Severity::Info, id, "this object has no effect", "delete the object");
        }
    }
    findings
}

impl Driver {
    fn new(facts: &ClusterFacts, name: &str) -> Self {
        let registered = facts.cluster.registrations.values().filter(|node| node.has(name));
        let object = facts.get(&kind::CSI_DRIVER.id(None, name));
        Self {
            name: name.to_owned(),
            managed_by: object.and_then(|object| object.annotation(OWNER_KEY)).map(Into::into),
            node_plugins: Vec::new(),
            registered_nodes: facts.knows(&[kind::CSI_NODE]).then(|| registered.count()),
            volumes: facts.knows(&[kind::PERSISTENT_VOLUME]).then(|| facts.graph.volumes_seen(name).len()),
        }
    }

    pub(super) fn is_gone(&self, facts: &ClusterFacts) -> bool {
        self.node_plugins.is_empty()
            && self.registered_nodes == Some(0)
            && facts.knows(kinds::WORKLOAD_KINDS)
            && facts.knows(&[kind::CSI_DRIVER])
    }

    fn identity(&self, facts: &ClusterFacts) -> DriverIdentity<'_> {
        DriverIdentity { name: &self.name, owner: self.managed_by.as_deref(), is_installed: self.exists(facts) }
    }

    /// Whether the driver has a CSIDriver or is registered on a node, and so is more than a name in a volume or class.
    fn exists(&self, facts: &ClusterFacts) -> bool {
        self.registered_nodes > Some(0) || facts.get(&kind::CSI_DRIVER.id(None, &self.name)).is_some()
    }
}
