//! The kinds for snapshots of one volume.

use serde_json::Value;

use super::schema::{Schema, choice, integer, object, quantity, text};
use super::{
    CLASS_COLUMNS, Kind, Version, class, class_name, deletion_policy, reference, status, taken_at, taken_at_nanoseconds,
};
use crate::object::keys::SNAPSHOT_GROUP;

const CLASS: Kind = Kind {
    group: SNAPSHOT_GROUP,
    name: "VolumeSnapshotClass",
    plural: "volumesnapshotclasses",
    short_names: &["vsclass", "vsclasses"],
    namespaced: false,
    approval: 814,
    columns: CLASS_COLUMNS,
};

const SNAPSHOT: Kind = Kind {
    name: "VolumeSnapshot",
    plural: "volumesnapshots",
    short_names: &["vs"],
    namespaced: true,
    columns: &[
        ("ReadyToUse", "boolean", ".status.readyToUse"),
        ("SourcePVC", "string", ".spec.source.persistentVolumeClaimName"),
        ("SourceSnapshotContent", "string", ".spec.source.volumeSnapshotContentName"),
        ("RestoreSize", "string", ".status.restoreSize"),
        ("SnapshotClass", "string", ".spec.volumeSnapshotClassName"),
        ("SnapshotContent", "string", ".status.boundVolumeSnapshotContentName"),
        ("CreationTime", "date", ".status.creationTime"),
    ],
    ..CLASS
};

const CONTENT: Kind = Kind {
    name: "VolumeSnapshotContent",
    plural: "volumesnapshotcontents",
    short_names: &["vsc", "vscs"],
    approval: 955,
    columns: &[
        ("ReadyToUse", "boolean", ".status.readyToUse"),
        ("RestoreSize", "integer", ".status.restoreSize"),
        ("DeletionPolicy", "string", ".spec.deletionPolicy"),
        ("Driver", "string", ".spec.driver"),
        ("VolumeSnapshotClass", "string", ".spec.volumeSnapshotClassName"),
        ("VolumeSnapshot", "string", ".spec.volumeSnapshotRef.name"),
        ("VolumeSnapshotNamespace", "string", ".spec.volumeSnapshotRef.namespace"),
    ],
    ..CLASS
};

pub(super) fn definitions() -> [Value; 3] {
    // v1beta1 is listed and not served, so that objects which are stored in it can still be read.
    let define = |kind: Kind, root: fn(bool) -> Schema| {
        kind.definition(&[
            kind.version(Version::Stable, true, true, root(true)),
            kind.version(Version::Beta1, false, false, root(false)),
        ])
    };
    let class = |_| class("How a driver takes snapshots, as a StorageClass says how it makes volumes.", false);
    [define(CLASS, class), define(SNAPSHOT, snapshot), define(CONTENT, content)]
}

fn snapshot(stable: bool) -> Schema {
    let (claim, content) = ("persistentVolumeClaimName", "volumeSnapshotContentName");
    let sources = [
        (claim, text("The claim in this namespace to take a new snapshot of.")),
        (content, text("The existing content to bind to.")),
    ];
    let source = choice("Where it comes from. Set one field, for good.", stable, sources);
    let spec = object("The snapshot that is wanted.")
        .require("source", source.either_if(stable, content, claim))
        .with("volumeSnapshotClassName", class_name("Its class. Unset: the default class of the driver.", stable));
    let status = status(taken_at())
        .with(
            "boundVolumeSnapshotContentName",
            text("The content that it is bound to. Trust it only if that content refers back to this snapshot."),
        )
        .with("restoreSize", quantity("The least size of a volume that is restored from it."))
        .with_if(stable, "volumeGroupSnapshotName", text("The group snapshot that it is a part of."));
    object("A request for a copy of a volume at one instant, or for the use of an existing copy.")
        .require("spec", spec)
        .with("status", status)
}

fn content(stable: bool) -> Schema {
    let (volume, snapshot) = ("volumeHandle", "snapshotHandle");
    let sources = [
        (volume, text("The driver's ID of the volume to take a new snapshot of.")),
        (snapshot, text("The driver's ID of a snapshot that exists already.")),
    ];
    let source = choice("Where it comes from. Set one field, for good.", stable, sources);
    let mode = text("Filesystem or Block: how the volume was used. Unset: not known.").fixed_if(true);
    let spec = object("What the snapshot is, and whose.")
        .require("deletionPolicy", deletion_policy())
        .require("driver", text("The CSI driver that holds the snapshot."))
        .require("source", source.either_if(stable, volume, snapshot))
        .with_if(stable, "sourceVolumeMode", mode)
        .keeps_if(stable, "sourceVolumeMode")
        .with("volumeSnapshotClassName", text("The class that it was taken with, which may have changed since."))
        .require("volumeSnapshotRef", reference("The snapshot that is bound to it, or may bind to it.", stable));
    let status = status(taken_at_nanoseconds())
        .with(
            "restoreSize",
            integer("The least size of a volume that is restored from it, in bytes.").key("minimum", 0),
        )
        .with("snapshotHandle", text("The driver's ID of the snapshot."))
        .with_if(stable, "volumeGroupSnapshotHandle", text("The driver's ID of the group snapshot that holds it."));
    object("A snapshot in a storage system, as a PersistentVolume is a volume in one.")
        .require("spec", spec)
        .with("status", status)
}
