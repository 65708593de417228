//! Recognising the standard sidecars among a workload's containers.
//!
//! Two rules read the one table. [`is_sidecar`] is loose, and only sets a container apart from the driver. [`of`] is
//! strict, because `doctor` reports faults by the role that it gives.

mod table;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub(crate) use self::table::{ATTACHER, HEALTH_MONITOR, LIVENESS_PROBE, PROVISIONER, REGISTRAR, RESIZER, SNAPSHOTTER};
pub(crate) use self::table::{Role, StandardSidecar};
use super::container::{Container, containers};
use super::running::Programs;
use super::workload;
use crate::{Input, Object};

/// The snapshot controller's flag without which no snapshotter on a node is given a snapshot.
pub(crate) const DISTRIBUTED_SNAPSHOTTING: &str = "enable-distributed-snapshotting";

/// A container whose role is known.
pub(crate) struct Sidecar<'a> {
    pub(crate) container: Container<'a>,
    pub(crate) role: Role,
    /// The major and minor version, if the image has the upstream name and a version as its tag.
    pub(crate) release: Option<(u32, u32)>,
}

/// The containers of a workload whose role is known.
pub(crate) fn of(workload: &Object) -> impl Iterator<Item = Sidecar<'_>> {
    containers(workload).filter_map(Sidecar::of)
}

/// Whether the container's name, or the last segment of its image, contains a sidecar's name.
///
/// This decides which containers are given a `-v` flag, so a change to the answer restarts pods.
pub(crate) fn is_sidecar(container: &Value) -> bool {
    let image = container["image"].as_str().and_then(|image| image.rsplit('/').next());
    let texts = [container["name"].as_str(), image];
    texts.into_iter().flatten().any(|text| table::fragments().any(|fragment| text.contains(fragment)))
}

/// The role that a container may have, by either rule. The guard goes by this, since it must not overlook one.
pub(crate) fn likely_role(container: &Value) -> Option<Role> {
    if let Some(sidecar) = Sidecar::of(Container { json: container, namespace: "" }) {
        return Some(sidecar.role);
    }
    let texts = [container["name"].as_str(), workload::program(container)];
    let named = texts.into_iter().flatten().find_map(|text| table::suffixes().find(|(word, _)| text.contains(word)));
    named.map(|(_, role)| role).filter(|role| is_sidecar(container) && *role != Role::SnapshotController)
}

/// Whether the workload is a snapshot controller that is not scaled to zero. A SnapshotStack uses the same rule.
pub(crate) fn is_snapshot_controller(workload: &Object) -> bool {
    let input = Input::running(workload.kind(), "snapshot-controller");
    let key = format!("{}/{}", workload.namespace().unwrap_or_default(), workload.name());
    workload.kind() != "DaemonSet"
        && Programs::of(workload.json()).is_some_and(|all| all.select(&key, &input).is_some())
}

impl<'a> Sidecar<'a> {
    /// Whether it is a snapshotter that takes only the snapshots of its own node.
    pub(crate) fn snapshots_per_node(&self) -> bool {
        self.role == Role::Snapshotter && self.container.switch("node-deployment") == Some(true)
    }

    /// Whether it is a snapshotter that writes group snapshots in a form which later CRDs can store only through a
    /// conversion webhook.
    pub(crate) fn needs_group_conversion(&self) -> bool {
        self.role == Role::Snapshotter
            && self.release.is_some_and(|it| it < (8, 4))
            && self.container.takes_group_snapshots()
    }

    pub(super) fn of(container: Container<'a>) -> Option<Self> {
        let image = container.json["image"].as_str().unwrap_or_default();
        let program = workload::program(container.json)?;
        let role = |name: &str| table::suffixes().find(|(suffix, _)| name.ends_with(suffix));
        let is_upstream = |suffix: &str| {
            let start = program.strip_suffix(suffix).unwrap_or(program);
            ["csi-", "external-", "csi-node-driver-"].iter().any(|prefix| start.ends_with(prefix))
                || ["livenessprobe", "snapshot-controller"].contains(&program)
        };
        if let Some((_, role)) = role(program).filter(|(suffix, _)| is_upstream(suffix)) {
            return Some(Self { container, role, release: release(workload::image_version(image)) });
        }
        // Plenty of programs are called a provisioner, but only a sidecar is told where the driver's socket is.
        container.flag("csi-address")?;
        let (_, role) = role(container.name()).or_else(|| role(program))?;
        Some(Self { container, role, release: None })
    }
}

fn release(tag: &str) -> Option<(u32, u32)> {
    let mut numbers = tag.trim_start_matches('v').split(['.', '-']).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
