//! The order in which objects are applied.

use super::ownership::Retention;
use super::workload;
use crate::object::keys::ADMISSION_GROUP;
use crate::{Object, ObjectId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wave {
    /// Namespaces and CRDs.
    Definitions,
    /// What pods need, and what needs no pod.
    Supporting,
    /// Workloads other than the node plugin DaemonSets.
    Controller,
    /// Node plugin DaemonSets. Once a revision is good, they wait for a changed controller to roll out.
    Nodes,
    /// Webhook configurations and API services, which would refuse requests if they came before their servers.
    Routing,
}

impl Wave {
    pub const ALL: [Self; 5] = [Self::Definitions, Self::Supporting, Self::Controller, Self::Nodes, Self::Routing];

    pub fn of(object: &Object) -> Self {
        match Self::of_kind(&object.id()) {
            Self::Nodes if !workload::is_plugin_daemon_set(object) => Self::Controller,
            wave => wave,
        }
    }

    /// The wave by kind alone, which takes every DaemonSet for a node plugin.
    pub fn of_kind(id: &ObjectId) -> Self {
        match (id.group.as_str(), id.kind.as_str()) {
            _ if Retention::of(id) == Retention::Shared => Self::Definitions,
            ("apps", "DaemonSet") => Self::Nodes,
            ("apps" | "batch", _) | ("", "Pod") => Self::Controller,
            (ADMISSION_GROUP | "apiregistration.k8s.io", _) => Self::Routing,
            _ => Self::Supporting,
        }
    }
}

/// The order of a revision's objects. Within a wave, bindings and classes come after the roles and drivers that they
/// name. The order is part of the revision's id, so it goes by [`workload::mounts_registry`].
pub(crate) fn apply_order(object: &Object) -> (Wave, bool) {
    let wave = match Wave::of_kind(&object.id()) {
        Wave::Nodes if !object.pod_template().is_some_and(workload::mounts_registry) => Wave::Controller,
        wave => wave,
    };
    (wave, object.kind().ends_with("Binding") || object.kind().ends_with("Class"))
}
