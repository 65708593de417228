//! A Kubernetes object held as JSON, so that fields which our types do not know survive.

pub mod base64;
pub(crate) mod clock;
pub(crate) mod decode;
mod digest;
pub mod keys;
pub mod names;
pub(crate) mod nulls;
pub(crate) mod problem;
pub mod redact;
pub(crate) mod scope;

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::clock::Clock;
pub use self::digest::Digest;
pub use self::names::{is_label, is_subdomain};
pub use self::scope::defines;

/// A Kubernetes object that is known to have an `apiVersion`, a `kind` and a `metadata.name`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub struct Object(Value);

/// What identifies an object. The API version is left out, because one object is served under several.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ObjectId {
    /// The API group; empty for the core group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// The kind, such as `DaemonSet`.
    pub kind: String,
    /// The namespace; `None` for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The name.
    pub name: String,
}

/// Why a JSON value is not a Kubernetes object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ObjectError {
    /// The value is a list or a scalar.
    #[error("expected a Kubernetes object, a map with apiVersion, kind and metadata.name")]
    NotAMap,
    /// A field that every object needs is absent or empty.
    #[error("{0} is missing; every object needs apiVersion, kind and metadata.name")]
    Missing(&'static str),
    /// A field holds the wrong type of value.
    #[error("{field} must be {expected}")]
    #[non_exhaustive]
    WrongType {
        /// The path of the field.
        field: String,
        /// What it should hold.
        expected: &'static str,
    },
    /// A field that becomes part of a request path holds characters that the API server never accepts there.
    #[error("{field} {value:?} is not valid in Kubernetes")]
    #[non_exhaustive]
    BadName {
        /// The path of the field.
        field: &'static str,
        /// What it holds.
        value: String,
    },
}

impl Object {
    /// The object of a typed value, such as a `ConfigMap` of `k8s-openapi` or a custom resource.
    pub fn from_typed(resource: &(impl kube::Resource + Serialize)) -> Result<Self, ObjectError> {
        serde_json::to_value(resource).map_err(|_| ObjectError::NotAMap)?.try_into()
    }

    /// The `apiVersion`, such as `apps/v1`.
    pub fn api_version(&self) -> &str {
        self.0["apiVersion"].as_str().unwrap_or_default()
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        group_of(self.api_version())
    }

    /// The `kind`.
    pub fn kind(&self) -> &str {
        self.0["kind"].as_str().unwrap_or_default()
    }

    /// The `metadata.name`.
    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// The `metadata.namespace`, unless it is absent or empty.
    pub fn namespace(&self) -> Option<&str> {
        self.0["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    /// The object's identity.
    pub fn id(&self) -> ObjectId {
        ObjectId::new(self.group(), self.kind(), self.namespace(), self.name())
    }

    /// Whether the object is of this API group and kind.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["labels"][key].as_str()
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    /// The `metadata.uid`, which only a live object has.
    #[doc(hidden)]
    pub fn uid(&self) -> Option<&str> {
        self.text("/metadata/uid")
    }

    /// The `metadata.resourceVersion`, which only a live object has.
    #[doc(hidden)]
    pub fn resource_version(&self) -> Option<&str> {
        self.text("/metadata/resourceVersion")
    }

    /// Whether the object has been deleted, and a finalizer or a grace period still keeps it.
    #[doc(hidden)]
    pub fn is_terminating(&self) -> bool {
        self.text("/metadata/deletionTimestamp").is_some()
    }

    /// The string at a JSON pointer.
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.at(pointer)?.as_str()
    }

    /// The items of the list at a JSON pointer; none if there is no list.
    pub fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).map_or(&[], items)
    }

    /// The whole object.
    pub fn json(&self) -> &Value {
        &self.0
    }

    /// The whole object, for changes that leave its identity and the shape of its metadata alone.
    pub(crate) fn json_mut(&mut self) -> &mut Value {
        &mut self.0
    }

    pub(crate) fn set_namespace(&mut self, namespace: Option<&str>) {
        let metadata = child(&mut self.0, "metadata");
        match namespace {
            Some(namespace) => set(metadata, "namespace", namespace.into()),
            None => drop(remove(metadata, "namespace")),
        }
    }

    pub(crate) fn set_label(&mut self, key: &str, value: &str) {
        set(child(child(&mut self.0, "metadata"), "labels"), key, value.into());
    }

    pub(crate) fn set_annotation(&mut self, key: &str, value: &str) {
        set(child(child(&mut self.0, "metadata"), "annotations"), key, value.into());
    }

    /// Sets the annotation, or with `None` removes it.
    pub(crate) fn put_annotation(&mut self, key: &str, value: Option<&str>) {
        match value {
            Some(value) => self.set_annotation(key, value),
            None => drop(self.0.pointer_mut("/metadata/annotations").and_then(|all| remove(all, key))),
        }
    }

    /// The JSON pointer of the pod template, for the kinds that have one.
    pub(crate) fn pod_template_pointer(&self) -> Option<&'static str> {
        match (self.group(), self.kind()) {
            ("apps", "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet") | ("batch", "Job") => {
                Some("/spec/template")
            }
            ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template"),
            _ => None,
        }
    }

    pub(crate) fn pod_template(&self) -> Option<&Value> {
        self.at(self.pod_template_pointer()?)
    }

    pub(crate) fn pod_template_mut(&mut self) -> Option<&mut Value> {
        let pointer = self.pod_template_pointer()?;
        self.0.pointer_mut(pointer)
    }

    /// As `Value::pointer`, which allocates twice for each step. Most pointers name only keys, with no escape.
    fn at(&self, pointer: &str) -> Option<&Value> {
        match pointer.strip_prefix('/') {
            Some(keys) if !keys.bytes().any(|byte| byte == b'~' || byte.is_ascii_digit()) => {
                keys.split('/').try_fold(&self.0, Value::get)
            }
            _ => self.0.pointer(pointer),
        }
    }
}

impl TryFrom<Value> for Object {
    type Error = ObjectError;

    fn try_from(value: Value) -> Result<Self, ObjectError> {
        if !value.is_object() {
            return Err(ObjectError::NotAMap);
        }
        let metadata = &value["metadata"];
        let api_version = required(&value["apiVersion"], "apiVersion")?;
        let kind = required(&value["kind"], "kind")?;
        let name = required(&metadata["name"], "metadata.name")?;
        let namespace = optional(&metadata["namespace"], "metadata.namespace")?;

        let bad = |field, value: &str| Err(ObjectError::BadName { field, value: value.to_owned() });
        if api_version.split('/').count() > 2 || !api_version.split('/').all(is_path_segment) {
            return bad("apiVersion", api_version);
        }
        for (field, text) in [("kind", Some(kind)), ("metadata.name", Some(name)), ("metadata.namespace", namespace)] {
            if let Some(text) = text.filter(|text| !is_path_segment(text)) {
                return bad(field, text);
            }
        }
        for field in ["labels", "annotations"] {
            check_string_map(&metadata[field], field)?;
        }
        Ok(Self(value))
    }
}

impl From<ObjectError> for problem::Problem {
    fn from(error: ObjectError) -> Self {
        Self::invalid(error.to_string())
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        object.0
    }
}

impl ObjectId {
    /// An identity from its parts.
    pub fn new(group: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.map(Into::into), name: name.into() }
    }

    /// Whether the object is of this API group and kind.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group == group
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// The API group of an `apiVersion`.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The items of a list; none for any other value.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The items of the list at a JSON pointer; none if there is no list.
pub(crate) fn items_mut<'a>(map: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    map.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

/// The keys of those values that are maps.
pub(crate) fn keys_of<'a>(maps: &[&'a Value]) -> BTreeSet<&'a str> {
    maps.iter().filter_map(|map| map.as_object()).flat_map(Map::keys).map(String::as_str).collect()
}

/// The entry of a map, made if absent. Indexing a `Value` mutably panics on a list or a scalar; this replaces it.
pub(crate) fn child<'a>(map: &'a mut Value, key: &str) -> &'a mut Value {
    if !map.is_object() {
        *map = Value::Object(Map::new());
    }
    &mut map[key]
}

pub(crate) fn set(map: &mut Value, key: &str, value: Value) {
    *child(map, key) = value;
}

pub(crate) fn remove(map: &mut Value, key: &str) -> Option<Value> {
    map.as_object_mut()?.remove(key)
}

fn required<'a>(value: &'a Value, field: &'static str) -> Result<&'a str, ObjectError> {
    optional(value, field)?.ok_or(ObjectError::Missing(field))
}

fn optional<'a>(value: &'a Value, field: &str) -> Result<Option<&'a str>, ObjectError> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.as_str()).filter(|text| !text.is_empty())),
        _ => Err(ObjectError::WrongType { field: field.into(), expected: "a string; put it in quotes" }),
    }
}

fn check_string_map(map: &Value, field: &str) -> Result<(), ObjectError> {
    match map {
        Value::Null => Ok(()),
        Value::Object(entries) => {
            entries.iter().try_for_each(|(key, value)| optional(value, &format!("metadata.{field}[{key:?}]")).map(drop))
        }
        _ => Err(ObjectError::WrongType { field: format!("metadata.{field}"), expected: "a map" }),
    }
}

fn is_path_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.chars().any(|c| matches!(c, '/' | '%') || c.is_control())
}
