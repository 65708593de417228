//! Classes that are in use. A claim cannot be resized without its class, and a snapshot's controller gives up on it.

use super::stranding::Holder;
use crate::ObjectId;
use crate::model::storage::DependentKind;
use crate::object::keys::{GROUP_SNAPSHOT_GROUP, SNAPSHOT_GROUP, STORAGE_GROUP};
use crate::reconcile::{ReconcileFacts, Step};

pub(super) fn is_class(id: &ObjectId) -> bool {
    id.is(STORAGE_GROUP, "StorageClass") || !snapshot_kinds(id).is_empty()
}

/// What uses the object, if it is a class.
pub(super) fn users(id: &ObjectId, facts: &ReconcileFacts) -> Step<Vec<String>> {
    Ok(match snapshot_kinds(id) {
        [] if is_class(id) => {
            facts.storage.bound_in(&id.name)?.iter().map(|volume| Holder::Volume(volume, None).to_string()).collect()
        }
        [] => Vec::new(),
        kinds => {
            let snapshots = facts.storage.snapshots()?.iter();
            let own = snapshots.filter(|it| kinds.contains(&it.kind) && it.class.as_deref() == Some(&id.name));
            own.map(ToString::to_string).collect()
        }
    })
}

/// The kinds whose objects name a snapshot class of this kind.
fn snapshot_kinds(id: &ObjectId) -> &'static [DependentKind] {
    match (id.group.as_str(), id.kind.as_str()) {
        (SNAPSHOT_GROUP, "VolumeSnapshotClass") => {
            &[DependentKind::VolumeSnapshotContent, DependentKind::VolumeSnapshot]
        }
        (GROUP_SNAPSHOT_GROUP, "VolumeGroupSnapshotClass") => {
            &[DependentKind::VolumeGroupSnapshotContent, DependentKind::VolumeGroupSnapshot]
        }
        _ => &[],
    }
}
