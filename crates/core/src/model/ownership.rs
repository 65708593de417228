//! Whose an object is, and what may be done to it.

use std::fmt;

use crate::object::keys::RESOURCE_POLICY;
use crate::object::keys::{CRD_GROUP, CREATE_ONLY, GROUP_SNAPSHOT_GROUP, OWNER_KEY, SNAPSHOT_GROUP};
use crate::object::names;
use crate::{Object, ObjectId, Problem, Reason};

/// A managing resource. It goes by kind and name, not UID, so that a cluster restored from backup is still managed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ownership {
    Ours,
    /// Marked by another resource, which may no longer exist.
    Other(Owner),
    Unmarked,
}

/// What happens to an object that is no longer wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    Delete,
    /// Deleting it would delete users' data.
    Keep,
    /// Kept, and several drivers may need it, so that one made by someone else is used as it is.
    Shared,
}

impl Owner {
    pub fn mark(&self, object: &mut Object) {
        object.set_label(OWNER_KEY, &self.label());
        object.set_annotation(OWNER_KEY, &self.to_string());
    }

    pub fn label(&self) -> String {
        names::label_value(&self.name)
    }

    /// A prefix for the names of this owner's stored objects.
    pub fn storage_name(&self) -> String {
        format!("csikeeper-{}", names::hashed(&self.to_string(), 80))
    }

    /// Who owns the live object. `recorded_uid` is the UID that the inventory holds for its identity.
    pub fn claim(&self, live: &Object, recorded_uid: Option<&str>) -> Ownership {
        match live.annotation(OWNER_KEY).and_then(|owner| owner.split_once('/')) {
            Some((kind, name)) if kind == self.kind && name == self.name => Ownership::Ours,
            Some((kind, name)) => Ownership::Other(Self { kind: kind.into(), name: name.into() }),
            None if recorded_uid.is_some() && recorded_uid == live.text("/metadata/uid") => Ownership::Ours,
            None => Ownership::Unmarked,
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

impl Ownership {
    /// The problem of needing `live` when it is not ours. `owner_exists` is about the other owner.
    pub fn conflict(&self, live: &Object, owner_exists: bool) -> Problem {
        let cause = match self {
            Self::Other(Owner { kind, name }) if owner_exists => {
                format!("belongs to {kind} {name}; rename it in one of the two, or delete that resource")
            }
            Self::Other(Owner { kind, name }) => {
                format!("was left by {kind} {name}; set spec.adopt to take it over, or delete it")
            }
            _ => "exists and is not managed by csikeeper; set spec.adopt to take it over, or delete it".to_owned(),
        };
        Problem::new(Reason::Conflict, format!("{} {cause}", live.id()))
    }
}

impl Retention {
    pub fn of(id: &ObjectId) -> Self {
        match (id.group.as_str(), id.kind.as_str()) {
            ("", "Namespace") | (CRD_GROUP, "CustomResourceDefinition") => Self::Shared,
            ("", "PersistentVolume" | "PersistentVolumeClaim")
            | (SNAPSHOT_GROUP, "VolumeSnapshot" | "VolumeSnapshotContent")
            | (GROUP_SNAPSHOT_GROUP, "VolumeGroupSnapshot" | "VolumeGroupSnapshotContent") => Self::Keep,
            _ => Self::Delete,
        }
    }
}

pub fn is_create_only(object: &Object) -> bool {
    object.annotation(CREATE_ONLY) == Some("true")
}

/// Whether the object is marked to outlast its release. Helm ignores case and spaces in the value.
pub(crate) fn is_kept(object: &Object) -> bool {
    object.annotation(RESOURCE_POLICY).is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}
