//! Telling whether a managed object has changed.

use serde_json::{Map, Value};

use super::health::WorkloadView;
use crate::Object;
use crate::object::Digest;
use crate::object::keys::OWNER_KEY;

/// The controller's count of a Deployment's templates, which it writes after each of our changes.
const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";

/// What is kept of an object that carries our label.
#[derive(Debug, PartialEq)]
pub struct ManagedObject {
    pub fingerprint: Digest,
    pub workload: Option<Box<WorkloadView>>,
}

impl ManagedObject {
    pub fn of(object: &Value) -> Option<Self> {
        object["metadata"]["labels"].get(OWNER_KEY)?;
        Some(Self { fingerprint: fingerprint(object), workload: WorkloadView::of(object).map(Box::new) })
    }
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
