//! The rights that each standard sidecar needs.
//!
//! They are the least that any release asks for with the flags that it is given. What depends on the driver's own
//! capabilities is left out, since no object shows them.

use super::Grant;
use crate::model::sidecars::DISTRIBUTED_SNAPSHOTTING;
use crate::model::sidecars::{Role, Sidecar};
use crate::object::items;
use crate::object::keys::{COORDINATION_GROUP, GROUP_SNAPSHOT_GROUP, SNAPSHOT_GROUP, STORAGE_GROUP};

const WATCH: &[&str] = &["list", "watch"];

pub(crate) struct Need {
    group: &'static str,
    resource: &'static str,
    verbs: Vec<&'static str>,
    /// `None` for the whole cluster.
    namespace: Option<String>,
    /// Whether the sidecar cannot do its work without it.
    pub(crate) vital: bool,
}

pub(crate) fn needs(sidecar: &Sidecar) -> Vec<Need> {
    let container = &sidecar.container;
    // A sidecar with a kubeconfig does not use the pod's account, and may talk to another cluster.
    if container.flag("kubeconfig").is_some() {
        return Vec::new();
    }
    let since = |release| sidecar.release.is_some_and(|own| own >= release);
    // An image that gives no release is taken to be recent.
    let unless_before = |release| sidecar.release.is_none_or(|own| own >= release);
    let mut needs: Vec<Need> = Vec::new();
    let mut need = |applies: bool, group, resource, verbs: &[&'static str]| match needs
        .iter_mut()
        .find(|need| need.resource == resource)
    {
        _ if !applies => {}
        Some(need) => need.verbs.extend(verbs),
        None => needs.push(Need { group, resource, verbs: verbs.to_vec(), namespace: None, vital: true }),
    };
    match sidecar.role {
        Role::Provisioner => {
            need(true, "", "persistentvolumes", &["list", "watch", "create", "delete"]);
            need(
                since((5, 0)) && container.gate("HonorPVReclaimPolicy") != Some(false),
                "",
                "persistentvolumes",
                &["patch"],
            );
            need(true, "", "persistentvolumeclaims", WATCH);
            need(true, STORAGE_GROUP, "storageclasses", WATCH);
            let topology =
                container.gate("Topology") == Some(true) && container.switch("node-deployment") != Some(true);
            need(topology, "", "nodes", WATCH);
            need(topology, STORAGE_GROUP, "csinodes", WATCH);
        }
        Role::Attacher => {
            need(true, "", "persistentvolumes", WATCH);
            need(true, STORAGE_GROUP, "volumeattachments", WATCH);
            need(unless_before((2, 0)), "", "persistentvolumes", &["patch"]);
            need(unless_before((2, 0)), STORAGE_GROUP, "volumeattachments", &["patch"]);
            need(unless_before((2, 0)), STORAGE_GROUP, "csinodes", WATCH);
            need(unless_before((3, 0)), STORAGE_GROUP, "volumeattachments/status", &["patch"]);
        }
        Role::Resizer => {
            need(true, "", "persistentvolumes", &["list", "watch", "patch"]);
            need(true, "", "persistentvolumeclaims", WATCH);
            need(true, "", "persistentvolumeclaims/status", &["patch"]);
            need(
                unless_before((1, 0)) && container.switch("handle-volume-inuse-error") != Some(false),
                "",
                "pods",
                WATCH,
            );
            let modifies = container.gate("VolumeAttributesClass").or(container.switch("extra-modify-metadata"));
            need(modifies == Some(true), STORAGE_GROUP, "volumeattributesclasses", WATCH);
        }
        Role::Snapshotter | Role::SnapshotController => {
            need(true, SNAPSHOT_GROUP, "volumesnapshotclasses", WATCH);
            need(true, SNAPSHOT_GROUP, "volumesnapshotcontents", WATCH);
            need(unless_before((5, 0)), SNAPSHOT_GROUP, "volumesnapshotcontents", &["patch"]);
            need(container.takes_group_snapshots(), GROUP_SNAPSHOT_GROUP, "volumegroupsnapshotclasses", WATCH);
            need(container.takes_group_snapshots(), GROUP_SNAPSHOT_GROUP, "volumegroupsnapshotcontents", WATCH);
            let central = sidecar.role == Role::SnapshotController;
            need(!central && unless_before((2, 0)), SNAPSHOT_GROUP, "volumesnapshotcontents/status", &["update"]);
            need(!central && since((8, 0)), SNAPSHOT_GROUP, "volumesnapshotcontents/status", &["patch"]);
            need(central && container.switch(DISTRIBUTED_SNAPSHOTTING) == Some(true), "", "nodes", WATCH);
            need(central, SNAPSHOT_GROUP, "volumesnapshotcontents", &["create", "delete"]);
            need(central, SNAPSHOT_GROUP, "volumesnapshots", WATCH);
            need(central, SNAPSHOT_GROUP, "volumesnapshots/status", &["update"]);
            need(central, "", "persistentvolumeclaims", &["list", "watch", "update"]);
        }
        Role::HealthMonitor => {
            need(true, "", "persistentvolumes", WATCH);
            need(true, "", "persistentvolumeclaims", WATCH);
        }
        Role::Registrar | Role::LivenessProbe => return needs,
    }
    needs.extend(conditional_needs(sidecar));
    needs
}

/// The rights that a sidecar needs in one namespace only, and those that it can work without.
fn conditional_needs(sidecar: &Sidecar) -> impl Iterator<Item = Need> {
    let container = &sidecar.container;
    let local =
        |group, resource, verbs, namespace| Need { group, resource, verbs, namespace: Some(namespace), vital: true };
    let election = container.flag("leader-election-namespace").filter(|namespace| !namespace.is_empty());
    let election = election.unwrap_or_else(|| container.namespace.to_owned());
    let elects = container.switch("leader-election") == Some(true) && !election.contains("$(");
    let has_capacity = container.switch("enable-capacity") == Some(true);
    let capacity = vec!["list", "watch", "create", "update", "delete"];
    let has_events = sidecar.release.is_some() && sidecar.role != Role::Attacher;
    // This one release starts its modify controller whatever the driver can do. It resizes without.
    let modifies = sidecar.role == Role::Resizer
        && sidecar.release == Some((2, 0))
        && container.gate("VolumeAttributesClass").or(container.switch("extra-modify-metadata")).is_none();
    [
        elects.then(|| local(COORDINATION_GROUP, "leases", vec!["get", "create", "update"], election)),
        has_capacity.then(|| local(STORAGE_GROUP, "csistoragecapacities", capacity, container.namespace.to_owned())),
        modifies.then(|| Need {
            group: STORAGE_GROUP,
            resource: "volumeattributesclasses",
            verbs: WATCH.to_vec(),
            namespace: None,
            vital: false,
        }),
        has_events.then_some(Need {
            group: "",
            resource: "events",
            verbs: vec!["create"],
            namespace: None,
            vital: false,
        }),
    ]
    .into_iter()
    .flatten()
}

impl Need {
    /// The part of it without which the sidecar does no work. Without `watch` it only learns of changes late.
    pub(crate) fn into_vital(mut self) -> Option<Self> {
        self.verbs.retain(|verb| *verb != "watch");
        self.vital.then_some(self)
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub(crate) fn is_met(&self, grants: &[Grant]) -> bool {
        self.unmet_verbs(grants).next().is_none()
    }

    /// The verbs of this need that are not granted, in words. `None` if all are.
    pub(crate) fn lacking(&self, grants: &[Grant]) -> Option<String> {
        let verbs: Vec<&str> = self.unmet_verbs(grants).collect();
        let group = if self.group.is_empty() { String::new() } else { format!(" ({})", self.group) };
        let place = self.namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        (!verbs.is_empty()).then(|| format!("{} {}{group}{place}", verbs.join(", "), self.resource))
    }

    fn unmet_verbs(&self, grants: &[Grant]) -> impl Iterator<Item = &'static str> {
        self.verbs.iter().copied().filter(|verb| !grants.iter().any(|grant| self.is_met_by(grant, verb)))
    }

    fn is_met_by(&self, (rule, namespace): &Grant, verb: &str) -> bool {
        let has = |field: &str, wanted: &str| items(&rule[field]).iter().any(|item| item == wanted || item == "*");
        let any_parent = self.resource.split_once('/').map(|(_, subresource)| format!("*/{subresource}"));
        // Sidecars derive their Lease's name from the driver's in different ways, so a rule for any Lease name counts.
        let by_name = self.resource == "leases" && verb != "create";
        (namespace.is_none() || *namespace == self.namespace.as_deref())
            && has("apiGroups", self.group)
            && (has("resources", self.resource) || any_parent.is_some_and(|any| has("resources", &any)))
            && has("verbs", verb)
            && (by_name || items(&rule["resourceNames"]).is_empty())
    }
}
