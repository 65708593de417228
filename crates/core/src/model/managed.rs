//! What is kept of a managed object: whether it has changed, and who controls it.

use serde_json::{Map, Value};

use super::live_workload::WorkloadView;
use super::rbac;
use crate::object::clock::seconds;
use crate::object::keys::OWNER_KEY;
use crate::object::{Digest, items};
use crate::{Object, ObjectId};

/// The controller's count of a Deployment's templates, which it writes after each of our changes.
const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";

/// What is kept of an object that carries our label.
#[derive(Debug, PartialEq)]
pub struct ManagedObject {
    pub fingerprint: Digest,
    pub(crate) created: i64,
    pub workload: Option<Box<WorkloadView>>,
    /// The ServiceAccounts among the subjects of a binding.
    pub(crate) accounts: Box<[ObjectId]>,
}

/// An object that has a controller, or our mark.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControlledObject {
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) created: String,
    pub(crate) controller: Option<String>,
    pub(crate) mark: Option<String>,
}

impl ManagedObject {
    pub fn of(object: &Value) -> Option<Self> {
        object["metadata"]["labels"].get(OWNER_KEY)?;
        let workload = WorkloadView::of(object).map(Box::new);
        let created = seconds(&object["metadata"]["creationTimestamp"]).unwrap_or(0);
        Some(Self { fingerprint: fingerprint(object), created, workload, accounts: rbac::accounts(object).collect() })
    }
}

impl ControlledObject {
    pub fn of(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let (controller, mark) = (controller(object).map(Into::into), text(&metadata["annotations"][OWNER_KEY]));
        (controller.is_some() || mark.is_some()).then_some(Self {
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"])?,
            uid: text(&metadata["uid"])?,
            created: text(&metadata["creationTimestamp"])?,
            controller,
            mark,
        })
    }
}

/// Whether the owner reference that controls `live` is to `resource`.
pub(crate) fn controls(resource: &Object, live: &Object) -> bool {
    controller(live.json()).is_some_and(|controller| Some(controller) == resource.uid())
}

/// Changes whenever the object does, its status and bookkeeping aside.
pub fn fingerprint(live: &Value) -> Digest {
    let (metadata, [content, mut about]) = (&live["metadata"], substance(live));
    about.retain(|(field, _)| *field != "annotations");
    let annotations = without(&metadata["annotations"], &[DEPLOYMENT_REVISION]);
    Digest::of(&(content, about, annotations, &metadata["generation"]))
}

pub fn same_content(a: &Object, b: &Object) -> bool {
    substance(a.json()) == substance(b.json())
}

fn substance(object: &Value) -> [Vec<(&String, &Value)>; 2] {
    [
        without(object, &["apiVersion", "kind", "metadata", "status"]),
        without(&object["metadata"], &["resourceVersion", "generation", "managedFields"]),
    ]
}

fn without<'a>(map: &'a Value, skipped: &[&str]) -> Vec<(&'a String, &'a Value)> {
    let mut entries: Vec<_> =
        map.as_object().into_iter().flat_map(Map::iter).filter(|(key, _)| !skipped.contains(&key.as_str())).collect();
    entries.sort_by_key(|(key, _)| *key);
    entries
}

fn controller(object: &Value) -> Option<&str> {
    items(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)?["uid"].as_str()
}
