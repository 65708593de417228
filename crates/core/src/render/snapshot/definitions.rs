//! The CRDs of the snapshot API. Their structure is that API's, down to the text of each CEL rule, since other
//! programs install and compare them too. The descriptions and messages are ours.

mod group;
mod schema;
mod volume;

use serde_json::{Value, json};

use self::schema::{Schema, object, text};
use super::RELEASE;
use crate::object::{keys, set};

/// A kind, apart from its versions.
struct Kind {
    group: &'static str,
    name: &'static str,
    plural: &'static str,
    short_names: &'static [&'static str],
    namespaced: bool,
    /// The pull request in which the API was approved. A CRD in a `k8s.io` group is refused without one.
    approval: u32,
    columns: &'static [Column],
}

/// A name, a type and a JSON path.
type Column = (&'static str, &'static str, &'static str);

/// The versions that the CRDs list.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Version {
    Beta1,
    Beta2,
    Stable,
}

const CLASS_COLUMNS: &[Column] = &[("Driver", "string", ".driver"), ("DeletionPolicy", "string", ".deletionPolicy")];

pub(super) fn all(groups: bool) -> Vec<Value> {
    let mut definitions = Vec::from(volume::definitions());
    if groups {
        definitions.extend(group::definitions());
    }
    definitions
}

impl Kind {
    fn definition(&self, versions: &[Value]) -> Value {
        let Self { group, name, plural, .. } = self;
        let approval = format!("https://github.com/kubernetes-csi/external-snapshotter/pull/{}", self.approval);
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {
                "name": format!("{plural}.{group}"),
                "annotations": {"api-approved.kubernetes.io": approval, keys::RELEASE: RELEASE},
            },
            "spec": {
                "group": group,
                "scope": if self.namespaced { "Namespaced" } else { "Cluster" },
                "names": {
                    "kind": name,
                    "listKind": format!("{name}List"),
                    "plural": plural,
                    "singular": name.to_lowercase(),
                    "shortNames": self.short_names,
                },
                // Some releases point at a conversion webhook, which would stay if the field were not ours.
                "conversion": {"strategy": "None"},
                "versions": versions,
            },
        })
    }

    fn version(&self, version: Version, served: bool, storage: bool, root: Schema) -> Value {
        let root = root.with("apiVersion", text("The API group and version.")).with("kind", text("The kind."));
        let root = if served { root.with("metadata", Schema::of("object")) } else { root };
        let columns = self.columns.iter().chain(&[("Age", "date", ".metadata.creationTimestamp")]);
        let column = |(name, type_, path): &Column| json!({"name": name, "type": type_, "jsonPath": path});
        let name = match version {
            Version::Beta1 => "v1beta1",
            Version::Beta2 => "v1beta2",
            Version::Stable => "v1",
        };
        let mut entry = json!({
            "name": name,
            "served": served,
            "storage": storage,
            "subresources": if root.has("status") { json!({"status": {}}) } else { json!({}) },
            "additionalPrinterColumns": columns.map(column).collect::<Value>(),
            "schema": {"openAPIV3Schema": Value::from(root)},
        });
        if version == Version::Beta1 {
            set(&mut entry, "deprecated", true.into());
        }
        entry
    }
}

/// With `fixed`, no field can change.
fn class(about: &str, fixed: bool) -> Schema {
    object(about)
        .require("deletionPolicy", deletion_policy().fixed_if(fixed))
        .require("driver", text("The CSI driver that takes the snapshots of this class.").fixed_if(fixed))
        .with("parameters", schema::text_map("Settings that only the driver understands.").fixed_if(fixed))
}

fn deletion_policy() -> Schema {
    text("What deleting a snapshot does to its content and to the data in the storage system: Delete or Retain.")
        .key("enum", json!(["Delete", "Retain"]))
}

fn class_name(about: &str, checked: bool) -> Schema {
    text(about).rule_if(checked, "size(self) > 0", "cannot be empty; name a class, or leave the field out")
}

fn reference(about: &str, checked: bool) -> Schema {
    let reference = object(about)
        .with("apiVersion", text("Its API group and version."))
        .with("fieldPath", text("A part of it. Snapshots do not use this."))
        .with("kind", text("Its kind."))
        .with("name", text("Its name."))
        .with("namespace", text("Its namespace."))
        .with("resourceVersion", text("Its version when the reference was made."))
        .with("uid", text("Its UID, which the controller fills in on binding."))
        .rule_if(checked, "has(self.name) && has(self.__namespace__)", "needs both a name and a namespace");
    if checked { reference.atomic("map") } else { reference }
}

/// The fields that every status has.
fn status(creation_time: Schema) -> Schema {
    let error = object("The last failure. The controller clears it after a success.")
        .with("message", text("What went wrong."))
        .with("time", schema::time("When it went wrong."));
    object("What the controller and the driver have reported.")
        .with("creationTime", creation_time)
        .with("error", error)
        .with("readyToUse", ready())
}

fn ready() -> Schema {
    Schema::of("boolean").about("Whether volumes can be restored from it. Unset: not known yet.")
}

fn taken_at() -> Schema {
    schema::time("When the storage system took it.")
}

fn taken_at_nanoseconds() -> Schema {
    schema::integer("When the storage system took it, in nanoseconds since 1970.")
}
