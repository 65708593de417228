//! `snapshot-crds` and `snapshot-controller`.

use super::{Check, CheckInput, Finding, Severity, kinds};
use crate::model::container::containers;
use crate::model::kind;
use crate::model::sidecars::DISTRIBUTED_SNAPSHOTTING;
use crate::model::sidecars::{self, Role};
use crate::object::Clock;
use crate::object::clock::seconds;
use crate::object::keys::{AFTER, CRD_GROUP, GROUP_SNAPSHOT_GROUP, OWNER_KEY, SNAPSHOT_GROUP};
use crate::{Object, ObjectId};

/// How old the last renewal of a controller's Lease may be.
const LEASE_SECONDS: i64 = 300;

pub(super) fn definitions(input: &CheckInput) -> Vec<Finding> {
    let missing = |stem: &str, group: &str| -> Vec<String> {
        let names = ["s", "contents", "classes"].map(|end| format!("{stem}{end}.{group}"));
        names.into_iter().filter(|name| !input.facts.served.contains(name)).collect()
    };
    let mut findings = Vec::new();
    for workload in &input.workloads {
        let sidecars =
            sidecars::of(workload).filter(|one| matches!(one.role, Role::Snapshotter | Role::SnapshotController));
        for container in sidecars.map(|sidecar| sidecar.container).filter(|one| one.flag("kubeconfig").is_none()) {
            let mut absent = missing("volumesnapshot", SNAPSHOT_GROUP);
            let mut stack = "a SnapshotStack";
            if container.takes_group_snapshots() {
                absent.extend(missing("volumegroupsnapshot", GROUP_SNAPSHOT_GROUP));
                stack = "a SnapshotStack with groupSnapshots: true";
            }
            if !absent.is_empty() {
                let name = container.name();
                let message = format!(
                    "container {name} takes no snapshot, and logs errors, without the CRDs {}",
                    absent.join(", ")
                );
                let remedy = format!("install them and their controller, as {stack} does, or remove the container");
                findings.push(Finding::new(Severity::Warning, Check::SnapshotCrds, workload.id(), message, remedy));
            }
        }
    }
    findings
}

/// Snapshotters that the cluster's controller or CRDs cannot work with.
pub(super) fn agreement(input: &CheckInput) -> Vec<Finding> {
    let facts = input.facts;
    let controllers = || facts.storage_workloads().filter(|one| sidecars::is_snapshot_controller(one));
    // One that is only rendered has no owner yet, and is known by its waiting for the stack's CRDs.
    let is_the_stacks = |one: &Object| match one.annotation(OWNER_KEY) {
        Some(owner) => owner.starts_with("SnapshotStack/"),
        None => one.annotation(AFTER).is_some(),
    };
    let distributes = |one: &Object| containers(one).any(|it| it.switch(DISTRIBUTED_SNAPSHOTTING) == Some(true));
    // A SnapshotStack turns the flag on once the snapshotter is there.
    let central = controllers().find(|one| !distributes(one) && (input.is_live || !is_the_stacks(one)));

    let mut findings = Vec::new();
    for workload in &input.workloads {
        for sidecar in sidecars::of(workload) {
            let name = sidecar.container.name();
            if let Some(central) = central.filter(|_| sidecar.snapshots_per_node()).map(Object::id) {
                let message =
                    format!("container {name} takes the snapshots of its own node, and {central} gives it none");
                let remedy =
                    format!("start that controller with --{DISTRIBUTED_SNAPSHOTTING}, and let it list and watch nodes");
                findings.push(Finding::new(input.broken(), Check::SnapshotController, workload.id(), message, remedy));
            }
            if sidecar.needs_group_conversion() && controllers().any(is_the_stacks) {
                let message = format!(
                    "container {name} is older than 8.4, so under the SnapshotStack's CRDs its group snapshots lose their \
                     members and cannot be restored"
                );
                let remedy = "upgrade the sidecar to 8.4 or later, or turn its group snapshots off";
                findings.push(Finding::new(Severity::Error, Check::SnapshotCrds, workload.id(), message, remedy));
            }
        }
    }
    findings
}

pub(super) fn controllers(input: &CheckInput, clock: &Clock) -> Vec<Finding> {
    let facts = input.facts;
    let running: Vec<&Object> =
        input.workloads.iter().copied().filter(|one| sidecars::is_snapshot_controller(one)).collect();
    if let [first, others @ ..] = &running[..] {
        let second = |other: &&Object| {
            let message =
                format!("it and {} are both snapshot controllers, which can undo each other's work", first.id());
            let remedy = "a cluster needs one; remove the other, which a driver's chart has often brought along";
            Finding::new(Severity::Warning, Check::SnapshotController, other.id(), message, remedy)
        };
        return others.iter().map(second).collect();
    }
    // Some clouds run the snapshot controller with the control plane, where only its Lease shows.
    let leases = facts.all(&kind::LEASE).filter(|lease| lease.name() == kinds::SNAPSHOT_LEASE);
    let mut renewals = leases.filter_map(|lease| seconds(&lease.json()["spec"]["renewTime"]));
    let definition = format!("volumesnapshots.{SNAPSHOT_GROUP}");
    let is_needed = facts.served.contains(&definition) && facts.knows(kinds::WORKLOAD_KINDS);
    if !is_needed || renewals.any(|time| clock.within(time, LEASE_SECONDS)) {
        return Vec::new();
    }
    let object = ObjectId::new(CRD_GROUP, "CustomResourceDefinition", None, &definition);
    let message = "no snapshot controller runs, so no VolumeSnapshot becomes ready or is deleted";
    let has_classes = facts.all(&kind::VOLUME_SNAPSHOT_CLASS).next().is_some();
    let severity = Severity::error_if(has_classes && facts.knows(&[kind::LEASE]));
    vec![Finding::new(severity, Check::SnapshotController, object, message, "install one, as a SnapshotStack does")]
}
