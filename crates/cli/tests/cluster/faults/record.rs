//! Every version of every object that matters, from watches that do not go through the proxy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use csikeeper_testkit::Cluster;
use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::world::{administrator, until};

/// Group, version and kind. A write to any other kind fails the comparison.
const KINDS: [(&str, &str, &str); 15] = [
    ("", "v1", "ConfigMap"),
    ("", "v1", "Namespace"),
    ("", "v1", "Pod"),
    ("", "v1", "Secret"),
    ("", "v1", "ServiceAccount"),
    ("apps", "v1", "DaemonSet"),
    ("apps", "v1", "Deployment"),
    ("csikeeper.io", "v1alpha1", "StorageDriver"),
    ("rbac.authorization.k8s.io", "v1", "ClusterRole"),
    ("rbac.authorization.k8s.io", "v1", "ClusterRoleBinding"),
    ("rbac.authorization.k8s.io", "v1", "Role"),
    ("rbac.authorization.k8s.io", "v1", "RoleBinding"),
    ("storage.k8s.io", "v1", "CSIDriver"),
    ("storage.k8s.io", "v1", "CSINode"),
    ("storage.k8s.io", "v1", "StorageClass"),
];

/// By `Kind namespace/name`.
pub(super) type Objects = BTreeMap<String, Arc<Value>>;

#[derive(Clone)]
pub(super) struct Change {
    /// All kinds are in one etcd, so this puts the changes of different watches in their true order.
    pub(super) version: u64,
    pub(super) seen: Instant,
    pub(super) key: String,
    pub(super) object: Arc<Value>,
    pub(super) deleted: bool,
}

pub(super) struct Recorder {
    record: Arc<Mutex<Record>>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Record {
    objects: Objects,
    changes: Vec<Change>,
    listed: BTreeSet<String>,
}

impl Recorder {
    pub(super) fn start(cluster: &Cluster) -> Self {
        Self::with(cluster, &["life"], &[])
    }

    /// Also records the `extra` kinds, which must be served. Pods are recorded only in these `namespaces`.
    pub(super) fn with(cluster: &Cluster, namespaces: &[&str], extra: &[(&str, &str, &str)]) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let record = Arc::<Mutex<Record>>::default();
        runtime.block_on(async {
            let client = administrator(cluster).await;
            let namespaces: Vec<String> = namespaces.iter().map(ToString::to_string).collect();
            for (group, version, kind) in KINDS.iter().chain(extra) {
                let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
                tokio::spawn(follow(client.clone(), resource, namespaces.clone(), record.clone()));
            }
        });
        until(|| record.lock().unwrap().listed.len(), |listed| *listed == KINDS.len() + extra.len());
        Self { record, _runtime: runtime }
    }

    pub(super) fn objects(&self) -> Objects {
        self.record.lock().unwrap().objects.clone()
    }

    /// How many changes there have been.
    pub(super) fn position(&self) -> usize {
        self.record.lock().unwrap().changes.len()
    }

    pub(super) fn since(&self, position: usize) -> Vec<Change> {
        let mut changes = self.record.lock().unwrap().changes[position..].to_vec();
        changes.sort_by_key(|change| change.version);
        changes
    }
}

impl Change {
    pub(super) fn apply_to(&self, objects: &mut Objects) {
        if self.deleted {
            objects.remove(&self.key);
        } else {
            objects.insert(self.key.clone(), self.object.clone());
        }
    }
}

pub(super) fn of_kind<'a>(objects: &'a Objects, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.values().map(AsRef::as_ref).filter(move |object| object["kind"] == kind)
}

pub(super) fn key(object: &Value) -> String {
    let metadata = if object["metadata"].is_object() { &object["metadata"] } else { object };
    let namespace = metadata["namespace"].as_str().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    format!("{} {namespace}{}", object["kind"].as_str().unwrap(), metadata["name"].as_str().unwrap())
}

async fn follow(client: Client, resource: ApiResource, namespaces: Vec<String>, record: Arc<Mutex<Record>>) {
    let api: Api<DynamicObject> = Api::all_with(client, &resource);
    let typed = |object: DynamicObject| {
        let mut object = json!(object);
        (object["apiVersion"], object["kind"]) = (json!(resource.api_version), json!(resource.kind));
        object.get_mut("metadata").and_then(Value::as_object_mut).unwrap().remove("managedFields");
        Arc::new(object)
    };
    let mut events = watcher::watcher(api, watcher::Config::default()).boxed();
    let mut listing = BTreeSet::new();
    while let Some(event) = events.next().await {
        let Ok(event) = event else {
            tokio::time::sleep(Duration::from_millis(200)).await;
            continue;
        };
        let mut record = record.lock().unwrap();
        match event {
            Event::InitApply(pod) | Event::Apply(pod) | Event::Delete(pod)
                if resource.kind == "Pod"
                    && namespaces.iter().all(|it| Some(it) != pod.metadata.namespace.as_ref()) => {}
            Event::Init => listing.clear(),
            Event::InitApply(object) => drop(listing.insert(record.note(typed(object), false))),
            Event::InitDone => {
                let unlisted =
                    |(key, object): &(String, Arc<Value>)| object["kind"] == *resource.kind && !listing.contains(key);
                for (_, object) in record.objects.clone().into_iter().filter(unlisted) {
                    record.note(object, true);
                }
                record.listed.insert(resource.kind.clone());
            }
            Event::Apply(object) => drop(record.note(typed(object), false)),
            Event::Delete(object) => drop(record.note(typed(object), true)),
        }
    }
}

impl Record {
    fn note(&mut self, object: Arc<Value>, deleted: bool) -> String {
        let version = object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
        let change = Change { version, seen: Instant::now(), key: key(&object), object, deleted };
        let key = change.key.clone();
        if deleted || self.objects.get(&key) != Some(&change.object) {
            change.apply_to(&mut self.objects);
            self.changes.push(change);
        }
        key
    }
}
