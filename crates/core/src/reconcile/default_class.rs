//! The default flag of a class: claimed only if no other class has it, and the admin's from then on.

use crate::Object;
use crate::object::keys::{GROUP_SNAPSHOT_GROUP, SNAPSHOT_GROUP, STORAGE_GROUP};

/// On the live class: the spec asked for the flag when it was last decided. Until the spec changes, the flag stands.
const REQUESTED: &str = "csikeeper.io/default-requested";

/// Whether applying `body` over `live` would make it a default that it is not yet.
pub fn claims(body: &Object, live: Option<&Object>) -> bool {
    is_default(body) && !live.is_some_and(is_default)
}

/// Gives up the claim if one of `classes`, all those of the kind, is the default already.
pub fn yield_to(body: &mut Object, classes: &[Object]) {
    // Snapshot classes have one default for each driver. A StorageClass has no `driver`, so all of them compete.
    let rival = |class: &Object| class.name() != body.name() && class.text("/driver") == body.text("/driver");
    if classes.iter().any(|class| rival(class) && is_default(class)) {
        for flag in flags(body) {
            if body.annotation(flag).is_some() {
                body.set_annotation(flag, "false");
            }
        }
    }
}

pub(crate) fn keep_flag(body: &mut Object, live: Option<&Object>) {
    let requested = is_default(body);
    if requested {
        body.set_annotation(REQUESTED, "true");
    }
    let Some(live) = live.filter(|live| live.annotation(REQUESTED).is_some() == requested) else { return };
    for flag in flags(body) {
        body.put_annotation(flag, live.annotation(flag));
    }
}

pub(crate) fn is_default(class: &Object) -> bool {
    flags(class).iter().any(|flag| class.annotation(flag) == Some("true"))
}

pub(crate) fn flags(class: &Object) -> &'static [&'static str] {
    match (class.group(), class.kind()) {
        (STORAGE_GROUP, "StorageClass") => {
            &["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"]
        }
        (SNAPSHOT_GROUP, "VolumeSnapshotClass") => &["snapshot.storage.kubernetes.io/is-default-class"],
        (GROUP_SNAPSHOT_GROUP, "VolumeGroupSnapshotClass") => &["groupsnapshot.storage.kubernetes.io/is-default-class"],
        _ => &[],
    }
}
