//! How each standard sidecar is deployed: where it runs, its flags and its rights.
//!
//! The rights cover the requests that the default image in `model::sidecars` makes with these flags, which are fewer
//! than its example RBAC grants.

use self::Need::{Cluster, Env, Flag, Local};
use self::When::{Always, In, With, WithIn};
use super::role::Role::{self, Controller, Node};
use crate::api::Capability::{self, Attach, Capacity, HealthMonitor, Provision, Resize, Snapshot};
use crate::api::{PluginSpec, Provisioning, SidecarSpec, Sidecars};
use crate::model::sidecars::{self, StandardSidecar};
use crate::object::keys::{COORDINATION_GROUP, SNAPSHOT_GROUP, STORAGE_GROUP};

pub(super) const ALL: [&Sidecar; 7] =
    [&PROVISIONER, &ATTACHER, &RESIZER, &SNAPSHOTTER, &HEALTH_MONITOR, &REGISTRAR, &LIVENESS_PROBE];

pub(super) struct Sidecar {
    /// Its field under `sidecars`.
    pub(super) field: &'static str,
    pub(super) settings: fn(&Sidecars) -> &SidecarSpec,
    pub(super) standard: &'static StandardSidecar,
    place: Place,
    needs: &'static [(When, Need)],
}

/// Something that a sidecar must be given.
#[derive(Clone, Copy)]
pub(super) enum Need {
    Flag(&'static str),
    /// A variable, and the field of the pod that it holds.
    Env(&'static str, &'static str),
    /// An API group, a resource and verbs, in the whole cluster.
    Cluster(&'static str, &'static str, &'static [&'static str]),
    /// The same, in the driver's namespace.
    Local(&'static str, &'static str, &'static [&'static str]),
}

#[derive(Clone, Copy)]
enum Place {
    Controller(Capability),
    /// It has a mode in which each copy serves the volumes of one node.
    WithProvisioning(Capability),
    Node,
    Both,
}

#[derive(Clone, Copy)]
enum When {
    Always,
    In(Role),
    With(Capability),
    WithIn(Capability, Role),
}

impl Sidecar {
    pub(super) fn capability(&self) -> Option<Capability> {
        match self.place {
            Place::Controller(capability) | Place::WithProvisioning(capability) => Some(capability),
            Place::Node | Place::Both => None,
        }
    }

    /// Whether its work is done in this role, by itself or, if it is disabled, by the driver.
    pub(super) fn belongs_in(&self, role: Role, spec: &PluginSpec) -> bool {
        let home = match self.place {
            Place::WithProvisioning(_) if spec.provisioning == Provisioning::PerNode => Node,
            Place::Controller(_) | Place::WithProvisioning(_) => Controller,
            Place::Node => Node,
            Place::Both => role,
        };
        home == role && self.capability().is_none_or(|capability| spec.can(capability))
    }

    pub(super) fn needs(&self, role: Role, spec: &PluginSpec) -> Vec<Need> {
        let elects = self.capability().is_some() && role == Controller;
        let applies = |when| match when {
            Always => true,
            In(only) => role == only,
            With(capability) => spec.can(capability),
            WithIn(capability, only) => spec.can(capability) && role == only,
        };
        let own = self.needs.iter().filter(|(when, _)| applies(*when)).map(|(_, need)| *need);
        LEADER_ELECTION.into_iter().filter(|_| elects).chain(own).collect()
    }
}

/// The name in `-name`, `--name` or `--name=value`, which Go reads alike.
pub(super) fn flag_name(arg: &str) -> Option<&str> {
    arg.strip_prefix('-')?.trim_start_matches('-').split('=').next()
}

const CORE: &str = "";
const READ: &[&str] = &["get", "list", "watch"];
const RECORD_EVENTS: Need = Cluster(CORE, "events", &["create", "patch"]);
const NODE_NAME: Need = Env("NODE_NAME", "spec.nodeName");
const LEADER_ELECTION: [Need; 3] =
    [Flag("--leader-election"), Local(COORDINATION_GROUP, "leases", &["get", "create", "update"]), RECORD_EVENTS];

pub(super) const PROVISIONER: Sidecar = Sidecar {
    field: "provisioner",
    settings: |all| &all.provisioner,
    standard: &sidecars::PROVISIONER,
    place: Place::WithProvisioning(Provision),
    needs: &[
        (Always, Cluster(CORE, "persistentvolumes", &["get", "list", "watch", "create", "patch", "delete"])),
        (Always, Cluster(CORE, "persistentvolumeclaims", &["get", "list", "watch", "update"])),
        (Always, Cluster(STORAGE_GROUP, "storageclasses", READ)),
        (Always, Cluster(STORAGE_GROUP, "volumeattributesclasses", &["get"])),
        (Always, RECORD_EVENTS),
        // On a node it asks the driver for the topology instead.
        (In(Controller), Cluster(CORE, "nodes", READ)),
        (In(Controller), Cluster(STORAGE_GROUP, "csinodes", READ)),
        (In(Node), Flag("--node-deployment")),
        (In(Node), Flag("--strict-topology")),
        (In(Node), Flag("--immediate-topology=false")),
        (In(Node), NODE_NAME),
        // It waits for this cache whenever the driver says that it attaches, whatever the spec says.
        (Always, Cluster(STORAGE_GROUP, "volumeattachments", READ)),
        // It holds a finalizer on a snapshot while restoring from it.
        (With(Snapshot), Cluster(SNAPSHOT_GROUP, "volumesnapshots", &["get", "list", "watch", "update"])),
        (With(Snapshot), Cluster(SNAPSHOT_GROUP, "volumesnapshotcontents", &["get"])),
        (With(Capacity), Flag("--enable-capacity")),
        (With(Capacity), Env("NAMESPACE", "metadata.namespace")),
        (With(Capacity), Env("POD_NAME", "metadata.name")),
        (
            With(Capacity),
            Local(STORAGE_GROUP, "csistoragecapacities", &["get", "list", "watch", "create", "update", "delete"]),
        ),
        (With(Capacity), Local(CORE, "pods", &["get"])),
        // The Deployment owns the capacity objects, so they outlast a rollout.
        (WithIn(Capacity, Controller), Flag("--capacity-ownerref-level=2")),
        (WithIn(Capacity, Controller), Local("apps", "replicasets", &["get"])),
        // The pod owns them, since nothing else would delete those of a node that has gone.
        (WithIn(Capacity, Node), Flag("--capacity-ownerref-level=0")),
    ],
};

const ATTACHER: Sidecar = Sidecar {
    field: "attacher",
    settings: |all| &all.attacher,
    standard: &sidecars::ATTACHER,
    place: Place::Controller(Attach),
    needs: &[
        (Always, Cluster(CORE, "persistentvolumes", &["get", "list", "watch", "patch"])),
        (Always, Cluster(STORAGE_GROUP, "csinodes", READ)),
        (Always, Cluster(STORAGE_GROUP, "volumeattachments", &["get", "list", "watch", "patch"])),
        (Always, Cluster(STORAGE_GROUP, "volumeattachments/status", &["patch"])),
    ],
};

const RESIZER: Sidecar = Sidecar {
    field: "resizer",
    settings: |all| &all.resizer,
    standard: &sidecars::RESIZER,
    place: Place::Controller(Resize),
    needs: &[
        (Always, Cluster(CORE, "persistentvolumes", &["get", "list", "watch", "patch"])),
        (Always, Cluster(CORE, "persistentvolumeclaims", READ)),
        (Always, Cluster(CORE, "persistentvolumeclaims/status", &["patch"])),
        (Always, Cluster(CORE, "pods", READ)),
        (Always, Cluster(STORAGE_GROUP, "volumeattributesclasses", READ)),
    ],
};

const SNAPSHOTTER: Sidecar = Sidecar {
    field: "snapshotter",
    settings: |all| &all.snapshotter,
    standard: &sidecars::SNAPSHOTTER,
    place: Place::WithProvisioning(Snapshot),
    needs: &[
        (Always, Cluster(SNAPSHOT_GROUP, "volumesnapshotclasses", READ)),
        (Always, Cluster(SNAPSHOT_GROUP, "volumesnapshotcontents", &["get", "list", "watch", "update", "patch"])),
        (Always, Cluster(SNAPSHOT_GROUP, "volumesnapshotcontents/status", &["update", "patch"])),
        (Always, RECORD_EVENTS),
        (In(Node), Flag("--node-deployment")),
        (In(Node), NODE_NAME),
    ],
};

const HEALTH_MONITOR: Sidecar = Sidecar {
    field: "healthMonitor",
    settings: |all| &all.health_monitor,
    standard: &sidecars::HEALTH_MONITOR,
    place: Place::Controller(HealthMonitor),
    needs: &[
        (Always, Cluster(CORE, "persistentvolumes", READ)),
        (Always, Cluster(CORE, "persistentvolumeclaims", READ)),
        (Always, Cluster(CORE, "events", READ)),
    ],
};

pub(super) const REGISTRAR: Sidecar = Sidecar {
    field: "registrar",
    settings: |all| &all.registrar,
    standard: &sidecars::REGISTRAR,
    place: Place::Node,
    needs: &[],
};

pub(super) const LIVENESS_PROBE: Sidecar = Sidecar {
    field: "livenessProbe",
    settings: |all| &all.liveness_probe,
    standard: &sidecars::LIVENESS_PROBE,
    place: Place::Both,
    needs: &[(Always, Flag("--probe-timeout=3s"))],
};
