//! What is watched, and what is kept of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use csikeeper_core::model::content::{Content, HashKey, TlsSecret};
use csikeeper_core::model::event::{MountFailure, WarningView};
use csikeeper_core::model::eviction::Budget;
use csikeeper_core::model::kind::{CLUSTER_ROLE_BINDING, ROLE_BINDING};
use csikeeper_core::model::kind::{CONFIG_MAP, CRD, CSI_NODE, EVENT, NODE, PERSISTENT_VOLUME, POD, SECRET};
use csikeeper_core::model::live_workload::WorkloadView;
use csikeeper_core::model::managed::{ControlledObject, ManagedObject};
use csikeeper_core::model::mount_check::{self, MountCheck};
use csikeeper_core::model::node::{NodeView, Registrations};
use csikeeper_core::model::pod::PodView;
use csikeeper_core::model::rbac::Binding;
use csikeeper_core::model::running::Programs;
use csikeeper_core::model::shared_text::SharedTexts;
use csikeeper_core::model::storage::{Consumer, Dependent, Volume};
use csikeeper_core::object::Digest;
use csikeeper_core::object::keys::{LAST_APPLIED, OWNER_KEY};
use csikeeper_core::reconcile::apply::prerequisite::Established;
use csikeeper_core::render::tls;
use csikeeper_core::{Object, ObjectId};
use serde_json::Value;

use super::{Reads, Source, View};
use crate::cluster::client::{Error, Kind};

/// For kinds whose objects can each hold a whole driver, or a good part of one.
const LARGE_PAGE_SIZE: u32 = 10;

/// A whole object, as compact JSON: a managing resource, or an input.
#[derive(PartialEq)]
pub(crate) struct Resource {
    json: Box<str>,
    /// What people ask for through it. `None` for a kind whose generation does not count the changes to a spec.
    intent: Option<Digest>,
}

/// Someone else's object, of which only existence and ownership matter.
#[derive(PartialEq)]
pub(crate) struct Foreign(Digest);

/// A CRD, by its group. Becoming established shows in the metadata only as a new version.
#[derive(PartialEq)]
pub(crate) struct Definition {
    group: String,
    pub(crate) version: String,
}

/// Whether an object is being deleted.
#[derive(PartialEq)]
pub(crate) struct Deleting(pub(crate) bool);

/// The `caBundle` of each webhook of a configuration.
#[derive(PartialEq)]
pub(crate) struct CaBundles(pub(crate) Vec<Vec<u8>>);

pub(crate) fn children(kind: &Kind) -> Source {
    Source { labels: Some(OWNER_KEY.into()), ..Source::all(kind.clone()) }
}

pub(crate) fn definitions() -> Source {
    Source::all(CRD)
}

/// The CRD of a kind, from a watch of its own.
pub(crate) async fn definition_of<V: View>(kind: &Kind, reads: &mut Reads) -> Result<Option<Arc<V>>, Error> {
    let id = CRD.id(None, &format!("{}.{}", kind.plural, kind.group()));
    reads.get(&Source::one(CRD, &id), &id).await
}

pub(crate) fn volumes() -> Source {
    Source::all(PERSISTENT_VOLUME)
}

pub(crate) fn nodes() -> Source {
    Source::all(NODE)
}

pub(crate) fn registrations() -> Source {
    Source::all(CSI_NODE)
}

/// One watch serves all the workloads of a namespace. A label of ours on their pods would restart them on adoption.
pub(crate) fn pods(namespace: Option<&str>) -> Source {
    Source::within(POD, namespace)
}

pub(crate) fn warnings(namespace: Option<&str>) -> Source {
    Source { fields: Some("type=Warning".into()), ..Source::within(EVENT, namespace) }
}

pub(crate) fn bindings(namespace: Option<&str>) -> Source {
    Source::within(if namespace.is_some() { ROLE_BINDING } else { CLUSTER_ROLE_BINDING }, namespace)
}

pub(crate) fn mount_checks(namespace: &str) -> Source {
    Source { labels: Some(mount_check::LABEL.into()), ..pods(Some(namespace)) }
}

pub(crate) fn mount_failures() -> Source {
    Source { fields: Some("reason=FailedMount".into()), ..Source::all(EVENT) }
}

/// A watch of its own for each Secret or ConfigMap in use, so that no other is ever received.
pub(crate) fn content(id: &ObjectId) -> Source {
    Source::one(if id.kind == "Secret" { SECRET } else { CONFIG_MAP }, id)
}

impl Resource {
    pub(crate) fn object(&self) -> Option<Object> {
        serde_json::from_str(&self.json).ok()
    }
}

impl View for Resource {
    const PAGE_SIZE: u32 = LARGE_PAGE_SIZE;

    fn of(object: &Value) -> Option<Self> {
        let kept = object["metadata"].as_object()?.iter().filter(|(field, _)| *field != "managedFields");
        let mut metadata: Value = kept.map(|(field, value)| (field, value.clone())).collect();
        if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
            annotations.remove(LAST_APPLIED);
        }
        let mut fields: BTreeMap<&str, &Value> = object.as_object()?.iter().map(|(k, v)| (k.as_str(), v)).collect();
        fields.insert("metadata", &metadata);
        let asked = ["uid", "generation", "labels", "annotations", "deletionTimestamp"].map(|field| &metadata[field]);
        let intent = metadata["generation"].is_number().then(|| Digest::of(&asked));
        Some(Self { json: serde_json::to_string(&fields).ok()?.into(), intent })
    }

    fn can_wait(old: Option<&Self>, new: Option<&Self>) -> bool {
        old.zip(new).is_some_and(|(old, new)| old.intent.is_some() && old.intent == new.intent)
    }
}

impl View for ManagedObject {
    const PAGE_SIZE: u32 = LARGE_PAGE_SIZE;

    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }

    /// An edit or a deletion is repaired at once. An object that appears is nearly always one that we have created.
    fn can_wait(old: Option<&Self>, new: Option<&Self>) -> bool {
        new.is_some_and(|new| old.is_none_or(|old| old.fingerprint == new.fingerprint))
    }
}

impl View for Foreign {
    const METADATA_ONLY: bool = true;

    fn of(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        Some(Self(Digest::of(&[&metadata["uid"], &metadata["annotations"][OWNER_KEY]])))
    }
}

impl View for Definition {
    const METADATA_ONLY: bool = true;

    fn of(object: &Value) -> Option<Self> {
        let (_, group) = object["metadata"]["name"].as_str()?.split_once('.')?;
        Some(Self { group: group.to_owned(), version: object["metadata"]["resourceVersion"].as_str()?.to_owned() })
    }

    fn topic(&self) -> &str {
        &self.group
    }
}

impl View for Deleting {
    const METADATA_ONLY: bool = true;

    fn of(object: &Value) -> Option<Self> {
        Some(Self(object["metadata"]["deletionTimestamp"].is_string()))
    }
}

impl View for Volume {
    const ONLY_PROGRESS: bool = true;

    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }

    fn share(&mut self, texts: &mut SharedTexts) -> Option<Arc<str>> {
        Self::share(self, texts);
        Some(self.name.clone())
    }

    fn topic(&self) -> &str {
        &self.driver
    }
}

impl View for Dependent {
    const ONLY_PROGRESS: bool = true;

    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }

    fn share(&mut self, texts: &mut SharedTexts) -> Option<Arc<str>> {
        Self::share(self, texts);
        Some(self.name.clone())
    }

    fn topic(&self) -> &str {
        &self.driver
    }
}

impl View for Consumer {
    const ONLY_PROGRESS: bool = true;

    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }

    fn share(&mut self, texts: &mut SharedTexts) -> Option<Arc<str>> {
        Self::share(self, texts);
        Some(self.name.clone())
    }
}

impl View for Budget {
    const ONLY_PROGRESS: bool = true;

    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }
}

impl View for MountCheck {
    const ONLY_PROGRESS: bool = true;

    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }

    fn topic(&self) -> &str {
        &self.owner
    }
}

impl View for Content {
    fn of(object: &Value) -> Option<Self> {
        Some(Self::of(object))
    }
}

impl View for Binding {
    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }
}

impl View for Programs {
    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }
}

impl View for PodView {
    const ONLY_PROGRESS: bool = true;

    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }

    fn topic(&self) -> &str {
        &self.workload
    }
}

impl View for WorkloadView {
    const PAGE_SIZE: u32 = LARGE_PAGE_SIZE;
    const ONLY_PROGRESS: bool = true;

    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }
}

impl View for WarningView {
    const ONLY_PROGRESS: bool = true;

    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }

    fn topic(&self) -> &str {
        &self.subject
    }
}

impl View for MountFailure {
    const ONLY_PROGRESS: bool = true;

    fn of(event: &Value) -> Option<Self> {
        Self::of(event)
    }
}

impl View for NodeView {
    const ONLY_PROGRESS: bool = true;

    fn of(object: &Value) -> Option<Self> {
        Some(Self::of(object))
    }
}

impl View for Registrations {
    const ONLY_PROGRESS: bool = true;

    fn of(object: &Value) -> Option<Self> {
        Some(Self::of(object))
    }
}

impl View for CaBundles {
    fn of(configuration: &Value) -> Option<Self> {
        Some(Self(tls::bundles(configuration)))
    }
}

impl View for ControlledObject {
    const METADATA_ONLY: bool = true;

    fn of(object: &Value) -> Option<Self> {
        Self::of(object)
    }
}

impl View for TlsSecret {
    fn of(secret: &Value) -> Option<Self> {
        Self::of(secret)
    }
}

impl View for HashKey {
    fn of(secret: &Value) -> Option<Self> {
        Self::of(secret)
    }
}

impl View for Established {
    fn of(definition: &Value) -> Option<Self> {
        Some(Self::of(definition))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Whether setting one field can wait; `None` if it wakes nobody.
    fn waits<V: View>(pointer: &str, value: Value) -> Option<bool> {
        let old = json!({
            "metadata": {
                "uid": "u", "generation": 1, "deletionTimestamp": null, "labels": {OWNER_KEY: "o"},
                "annotations": {"deployment.kubernetes.io/revision": "1", "csikeeper.io/paused": "false"},
            },
            "spec": {"replicas": 1, "template": {"spec": {"containers": [{"image": "i"}]}}},
            "status": {"readyReplicas": 0},
        });
        let mut new = old.clone();
        *new.pointer_mut(pointer).unwrap() = value;
        let (old, new) = (V::of(&old), V::of(&new));
        (old != new).then(|| V::can_wait(old.as_ref(), new.as_ref()))
    }

    #[test]
    fn progress_can_wait_and_what_people_do_cannot() {
        for waits in [waits::<ManagedObject>, waits::<Resource>] {
            assert_eq!(waits("/status/readyReplicas", json!(1)), Some(true));
            assert_eq!(waits("/metadata/generation", json!(2)), Some(false));
            assert_eq!(waits("/metadata/annotations/csikeeper.io~1paused", json!("true")), Some(false));
            assert_eq!(waits("/metadata/deletionTimestamp", json!("2000-01-01T00:00:00Z")), Some(false));
            assert_eq!(waits("/metadata/labels", json!({})), Some(false));
        }
        assert_eq!(
            waits::<ManagedObject>("/metadata/annotations/deployment.kubernetes.io~1revision", json!("2")),
            None
        );
    }
}
