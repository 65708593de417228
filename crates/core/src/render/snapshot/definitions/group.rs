//! The kinds for snapshots of several volumes at one instant.

use serde_json::Value;

use super::schema::{Schema, choice, integer, list, object, text, text_list, text_map};
use super::{
    CLASS_COLUMNS, Kind, Version, class, class_name, deletion_policy, ready, reference, status, taken_at,
    taken_at_nanoseconds,
};
use crate::object::keys::GROUP_SNAPSHOT_GROUP;

const CLASS: Kind = Kind {
    group: GROUP_SNAPSHOT_GROUP,
    name: "VolumeGroupSnapshotClass",
    plural: "volumegroupsnapshotclasses",
    short_names: &["vgsclass", "vgsclasses"],
    namespaced: false,
    approval: 1337,
    columns: CLASS_COLUMNS,
};

const SNAPSHOT: Kind = Kind {
    name: "VolumeGroupSnapshot",
    plural: "volumegroupsnapshots",
    short_names: &["vgs"],
    namespaced: true,
    columns: &[
        ("ReadyToUse", "boolean", ".status.readyToUse"),
        ("VolumeGroupSnapshotClass", "string", ".spec.volumeGroupSnapshotClassName"),
        ("VolumeGroupSnapshotContent", "string", ".status.boundVolumeGroupSnapshotContentName"),
        ("CreationTime", "date", ".status.creationTime"),
    ],
    ..CLASS
};

const CONTENT: Kind = Kind {
    name: "VolumeGroupSnapshotContent",
    plural: "volumegroupsnapshotcontents",
    short_names: &["vgsc", "vgscs"],
    columns: &[
        ("ReadyToUse", "boolean", ".status.readyToUse"),
        ("DeletionPolicy", "string", ".spec.deletionPolicy"),
        ("Driver", "string", ".spec.driver"),
        ("VolumeGroupSnapshotClass", "string", ".spec.volumeGroupSnapshotClassName"),
        ("VolumeGroupSnapshotNamespace", "string", ".spec.volumeGroupSnapshotRef.namespace"),
        ("VolumeGroupSnapshot", "string", ".spec.volumeGroupSnapshotRef.name"),
    ],
    ..CLASS
};

pub(super) fn definitions() -> [Value; 3] {
    // v1 and v1beta2 are the same. v1beta1 lets more fields change, and has another list in a content's status.
    let define = |kind: Kind, root: fn(bool) -> Schema| {
        kind.definition(&[
            kind.version(Version::Stable, true, false, root(true)),
            kind.version(Version::Beta1, true, false, root(false)),
            kind.version(Version::Beta2, true, true, root(true)),
        ])
    };
    let class = |current| class("How a driver takes snapshots of several volumes at one instant.", current);
    [define(CLASS, class), define(SNAPSHOT, snapshot), define(CONTENT, content)]
}

fn snapshot(current: bool) -> Schema {
    let (claims, content) = ("selector", "volumeGroupSnapshotContentName");
    let sources = [(claims, selector()), (content, text("The existing group content to bind to."))];
    let source = choice("Where it comes from. Set one field, for good.", true, sources);
    let spec = object("The group snapshot that is wanted.")
        .require("source", source.either_if(true, claims, content))
        .with("volumeGroupSnapshotClassName", class_name("Its class. Unset: the default class of the driver.", true));
    let bound = text("The content that it is bound to. Trust it only if that content refers back to this snapshot.");
    object("A request for copies of several volumes at one instant, or for the use of existing ones.")
        .require("spec", spec)
        .with("status", status(taken_at()).with("boundVolumeGroupSnapshotContentName", bound.fixed_if(current)))
}

fn selector() -> Schema {
    let expression = object("A test of one label.")
        .require("key", text("The label."))
        .require("operator", text("In, NotIn, Exists or DoesNotExist."))
        .with("values", text_list("For In and NotIn, the values to compare with.").atomic("list"));
    object("The claims in this namespace to take a new snapshot of, by their labels at that moment.")
        .with("matchExpressions", list("Tests that a claim must all pass.", expression).atomic("list"))
        .with("matchLabels", text_map("Labels that a claim must all have."))
        .atomic("map")
}

fn content(current: bool) -> Schema {
    let (volumes, snapshots) = ("volumeHandles", "groupSnapshotHandles");
    let existing = object("The driver's IDs of a group snapshot that exists already.")
        .require("volumeGroupSnapshotHandle", text("The ID of the group."))
        .require("volumeSnapshotHandles", text_list("The IDs of the snapshots in it."));
    let sources =
        [(volumes, text_list("The driver's IDs of the volumes to take a new snapshot of.")), (snapshots, existing)];
    let source = choice("Where it comes from. Set one field, for good.", true, sources);
    let owner = reference("The group snapshot that is bound to it, or may bind to it.", true)
        .rule_if(
            current,
            "self.name == oldSelf.name && self.__namespace__ == oldSelf.__namespace__",
            "name and namespace cannot be changed; create a new object instead",
        )
        .rule_if(
            current,
            "!has(oldSelf.uid) || (has(self.uid) && self.uid == oldSelf.uid)",
            "uid cannot be changed or removed",
        );
    let class = text("The class that it was taken with, which may have been replaced since.");
    let spec = object("What the group snapshot is, and whose.")
        .require("deletionPolicy", deletion_policy())
        .require("driver", text("The CSI driver that holds the group snapshot.").fixed_if(current))
        .require("source", source.either_if(true, volumes, snapshots))
        .with("volumeGroupSnapshotClassName", class.fixed_if(current))
        .require("volumeGroupSnapshotRef", owner);

    let member = object("The snapshot of one volume.");
    let (snapshot, volume) = (text("The driver's ID of the snapshot."), text("The driver's ID of the volume."));
    let (field, member) = if current {
        let member = member
            .with("snapshotHandle", snapshot)
            .with("volumeHandle", volume)
            .with("creationTime", taken_at_nanoseconds())
            .with("readyToUse", ready())
            .with("restoreSize", integer("The least size of a volume that is restored from it, in bytes."));
        ("volumeSnapshotInfoList", member)
    } else {
        ("volumeSnapshotHandlePairList", member.require("snapshotHandle", snapshot).require("volumeHandle", volume))
    };
    let status = status(taken_at())
        .with("volumeGroupSnapshotHandle", text("The driver's ID of the group snapshot.").fixed_if(current))
        .with(field, list("The snapshots in the group.", member));
    object("Snapshots of several volumes in a storage system, taken at one instant.")
        .require("spec", spec)
        .with("status", status)
}
