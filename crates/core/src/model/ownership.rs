//! Whose an object is, and what may be done to it.

use std::fmt;

use super::kind::{SNAPSHOT_STACK, STORAGE_DRIVER};
use crate::object::keys::RESOURCE_POLICY;
use crate::object::keys::{
    CRD_GROUP, CREATE_ONLY, GROUP_SNAPSHOT_GROUP, OWN_GROUP, OWNER_GROUP, OWNER_KEY, SNAPSHOT_GROUP,
};
use crate::object::names;
use crate::{Object, ObjectId, Problem, Reason};

/// A managing resource. It goes by group, kind and name, not UID, so that a cluster restored from backup is still managed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub group: String,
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
    pub fn of(resource: &ObjectId) -> Self {
        Self { group: resource.group.clone(), kind: resource.kind.clone(), name: resource.name.clone() }
    }

    pub fn storage_driver(name: &str) -> Self {
        Self::of(&STORAGE_DRIVER.id(None, name))
    }

    /// The group, if marks name it.
    pub fn marked_group(&self) -> Option<&str> {
        (self.group != OWN_GROUP).then_some(&self.group)
    }

    /// The resource as kubectl's arguments name it.
    pub(crate) fn for_kubectl(&self) -> String {
        let group = self.marked_group().map(|group| format!(".{group}")).unwrap_or_default();
        format!("{}{group} {}", self.kind.to_lowercase(), self.name)
    }

    pub fn mark(&self, object: &mut Object) {
        object.put_annotation(OWNER_GROUP, self.marked_group());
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
        let is_recorded = recorded_uid.is_some() && recorded_uid == live.uid();
        let Some((kind, name)) = live.annotation(OWNER_KEY).and_then(|owner| owner.split_once('/')) else {
            return if is_recorded { Ownership::Ours } else { Ownership::Unmarked };
        };
        // A mark with no group is that of one of csikeeper's own kinds, or else older than marks with one.
        let is_built_in = !is_recorded && [STORAGE_DRIVER, SNAPSHOT_STACK].iter().any(|own| own.name == kind);
        let group = live.annotation(OWNER_GROUP).unwrap_or(if is_built_in { OWN_GROUP } else { &self.group });
        if (group, kind, name) == (&self.group, &self.kind, &self.name) {
            Ownership::Ours
        } else {
            Ownership::Other(Owner { group: group.into(), kind: kind.into(), name: name.into() })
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
    pub fn conflict(&self, live: &Object, owner_exists: bool, can_adopt: bool) -> Problem {
        let remedy =
            if can_adopt { "set spec.adopt to take it over, or delete it" } else { "delete it if nothing uses it" };
        let cause = match self {
            Self::Other(Owner { kind, name, .. }) => {
                let group = live.annotation(OWNER_GROUP).map(|group| format!(".{group}")).unwrap_or_default();
                if owner_exists {
                    format!("belongs to {kind}{group} {name}; rename it in one of the two, or delete that resource")
                } else {
                    format!("was left by {kind}{group} {name}; {remedy}")
                }
            }
            _ => format!("exists and is not managed by csikeeper; {remedy}"),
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn owner(group: &str, kind: &str) -> Owner {
        Owner::of(&ObjectId::new(group, kind, None, "disk"))
    }

    fn marked(annotations: &serde_json::Value) -> Object {
        let metadata = json!({"name": "a", "uid": "u", "annotations": annotations});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).try_into().unwrap()
    }

    #[test]
    fn kinds_of_one_name_in_two_groups_keep_their_objects_apart() {
        for (first, kind) in [("a.example.com", "Array"), (OWN_GROUP, "StorageDriver")] {
            let owners = [owner(first, kind), owner("b.example.com", kind)];
            for (own, other) in [(&owners[0], &owners[1]), (&owners[1], &owners[0])] {
                let mut live = marked(&json!({}));
                own.mark(&mut live);
                assert_eq!(own.claim(&live, None), Ownership::Ours);
                assert_eq!(other.claim(&live, None), Ownership::Other(own.clone()));
            }
        }
    }

    #[test]
    fn a_mark_with_no_group_is_still_its_owners() {
        let claim =
            |kind, uid| owner("a.example.com", kind).claim(&marked(&json!({OWNER_KEY: format!("{kind}/disk")})), uid);
        assert_eq!(claim("Array", None), Ownership::Ours);
        assert_eq!(claim("StorageDriver", Some("u")), Ownership::Ours);
    }

    #[test]
    fn a_remedy_names_adopt_only_for_a_kind_that_has_the_field() {
        let remedy = |can_adopt| Ownership::Unmarked.conflict(&marked(&json!({})), false, can_adopt).to_string();
        assert!(remedy(true).contains("spec.adopt") && !remedy(false).contains("spec."));
    }
}
