//! What was read of a cluster. Objects are cut down as they arrive, and no value of a Secret is kept.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::certificates::{self, Certificate};
use super::kinds;
use super::{Check, Finding, ProposedChange, Severity, ports};
use crate::model::event::WarningView;
use crate::model::kind::{self, Kind};
use crate::model::node::{NodeSet, Registrations};
use crate::model::ownership::{Retention, is_create_only};
use crate::model::pod::PodView;
use crate::model::storage::{AttachmentStep, Consumer, StorageGraph};
use crate::model::topology::{DriverTopology, driver_named_by, is_storage_workload};
use crate::model::workload;
use crate::object::keys::{CRD_GROUP, LAST_APPLIED, OWNER_KEY};
use crate::object::{group_of, items, remove};
use crate::{Object, ObjectId};

/// What the checks know of a cluster. Add drivers, classes and volumes first, then workloads, then pods: a workload is
/// recognised by the driver names seen so far, and a pod by its workload.
#[derive(Clone, Default)]
pub struct ClusterFacts {
    objects: BTreeMap<ObjectId, Object>,
    absent: BTreeSet<ObjectId>,
    /// The kinds that could not be read, each with the server's first answer.
    unreadable: BTreeMap<Kind, String>,
    /// The workloads that are part of a driver or of the snapshot stack.
    storage: BTreeSet<ObjectId>,
    /// The names that anything gives as a driver.
    pub(super) driver_names: BTreeSet<String>,
    /// The driver names that appear in a workload with no CSI sidecar. Such a name may be that of an external
    /// provisioner that is no CSI driver.
    pub(super) named_by_others: BTreeSet<String>,
    /// The snapshot resources, and our own, that are served, as `plural.group`.
    pub(super) served: BTreeSet<String>,
    pub(super) contents: BTreeMap<ObjectId, Content>,
    /// Whether any StorageDriver or SnapshotStack exists.
    pub(super) has_resources: bool,
    /// Those that leave the way of replacing their node plugin to the default, as `Kind/name`.
    pub(super) without_strategy: BTreeSet<String>,
    /// What their statuses tell of.
    pub(super) reported: Vec<Finding>,
    pub(super) cluster: NodeSet,
    /// The volumes and the pods that use them. A list that fails halfway leaves its first pages here, so a check that
    /// concludes something from an absence must ask [`Self::knows`].
    pub(super) graph: StorageGraph,
    /// The drivers that inline `csi` volumes name, each with the pods that have one. Unlike the graph, this leaves out
    /// in-tree inline volumes.
    pub(super) inline: BTreeMap<String, BTreeSet<ObjectId>>,
    pub(super) pods: BTreeMap<ObjectId, Vec<PodView>>,
    /// The latest warning about each object, with its timestamp, by the object's UID.
    pub(super) warnings: BTreeMap<String, (Option<String>, WarningView)>,
}

/// What is kept of a Secret or ConfigMap.
#[derive(Clone)]
pub(super) struct Content {
    /// Its keys. `None` if it is yet to be made, and is taken to have every key.
    pub(super) keys: Option<BTreeSet<String>>,
    pub(super) certificates: Vec<Certificate>,
}

impl ClusterFacts {
    pub fn add(&mut self, object: Object) {
        let (id, json) = (object.id(), object.json());
        let is = |kind: &Kind| kind.is_of(&id);
        self.absent.remove(&id);
        if is(&kind::NODE) {
            self.cluster.add_node(id.name, json);
        } else if is(&kind::CSI_NODE) {
            let registrations = Registrations::of(json);
            self.driver_names.extend(registrations.0.iter().cloned());
            self.cluster.add_registrations(id.name, registrations);
        } else if is(&kind::PERSISTENT_VOLUME) {
            self.add_volume(json);
        } else if is(&kind::POD) {
            self.add_pod(&object);
        } else if kinds::OWN_KINDS.iter().any(is) {
            self.has_resources = true;
            self.without_strategy
                .extend(json["spec"]["rollout"]["strategy"].is_null().then(|| format!("{}/{}", id.kind, id.name)));
            self.reported.extend(super::resources::check(&object));
        } else if is(&kind::VOLUME_ATTACHMENT) {
            self.add_attachment(object);
        } else if is(&kind::EVENT) {
            self.add_event(json);
        } else if is(&kind::SECRET) || is(&kind::CONFIG_MAP) {
            let maps = ["data", "binaryData", "stringData"].into_iter().filter_map(|field| json[field].as_object());
            let keys = Some(maps.flat_map(|map| map.keys().cloned()).collect());
            self.contents.insert(id, Content { keys, certificates: certificates::held_by(&object) });
        } else if !workload::is_workload(&object) || self.note_workload(&object) {
            self.driver_names.extend(driver_named_by(&object).map(Into::into));
            self.objects.insert(id, trimmed(object));
        }
    }

    /// Records that an object which was asked for by name does not exist.
    pub fn add_absent(&mut self, id: ObjectId) {
        self.objects.remove(&id);
        self.contents.remove(&id);
        self.absent.insert(id);
    }

    pub fn add_unreadable(&mut self, kind: &Kind, cause: &str) {
        self.unreadable.entry(kind.clone()).or_insert_with(|| cause.to_owned());
    }

    /// Records the discovery document of [`kinds::OWN_API`], or of one of [`kinds::SNAPSHOT_APIS`].
    pub fn add_served(&mut self, list: &Value) {
        let group = group_of(list["groupVersion"].as_str().unwrap_or_default());
        let plurals = items(&list["resources"]).iter().filter_map(|resource| resource["name"].as_str());
        self.served.extend(plurals.map(|plural| format!("{plural}.{group}")));
    }

    /// Whether the kind is worth listing. The server checks rights before existence, so listing a kind that is not
    /// installed could be reported as forbidden.
    pub fn may_serve(&self, kind: &Kind) -> bool {
        !(*kind == kind::VOLUME_SNAPSHOT_CLASS || kinds::OWN_KINDS.contains(kind))
            || self.served.contains(&format!("{}.{}", kind.plural, kind.group()))
    }

    /// The storage workloads of the whole cluster, by the part that each plays.
    pub(super) fn topology(&self) -> DriverTopology<'_> {
        DriverTopology::of(self.all(&kind::CSI_DRIVER).chain(self.storage_workloads()))
    }

    pub(super) fn storage_workloads(&self) -> impl Iterator<Item = &Object> {
        self.storage.iter().filter_map(|id| self.objects.get(id))
    }

    /// The namespaces that drivers have to themselves, as far as one can tell.
    pub fn driver_namespaces(&self) -> BTreeSet<&str> {
        let all = self.storage_workloads().filter_map(Object::namespace);
        all.filter(|namespace| !["default", "kube-system"].contains(namespace)).collect()
    }

    /// The Secrets that have been read.
    pub fn secrets(&self) -> impl Iterator<Item = &ObjectId> {
        self.contents.keys().filter(|id| kind::SECRET.is_of(id))
    }

    pub fn knows(&self, kinds: &[Kind]) -> bool {
        !kinds.iter().any(|kind| self.unreadable.contains_key(kind))
    }

    pub(super) fn get(&self, id: &ObjectId) -> Option<&Object> {
        self.objects.get(id)
    }

    pub(super) fn lacks(&self, id: &ObjectId) -> bool {
        self.absent.contains(id)
    }

    pub(super) fn is_storage(&self, id: &ObjectId) -> bool {
        self.storage.contains(id)
    }

    pub(super) fn all(&self, kind: &'static Kind) -> impl Iterator<Item = &Object> {
        self.objects.range(kind.id(None, "")..).take_while(move |(id, _)| kind.is_of(id)).map(|(_, object)| object)
    }

    pub(super) fn classes(&self) -> impl Iterator<Item = &Object> {
        self.all(&kind::STORAGE_CLASS).chain(self.all(&kind::VOLUME_SNAPSHOT_CLASS))
    }

    /// Makes this the cluster as the change would leave it.
    pub(super) fn assume(&mut self, change: &ProposedChange) {
        for id in change.pruned.iter().map(Object::id).filter(|id| Retention::of(id) == Retention::Delete) {
            self.add_absent(id);
        }
        for object in &change.provided {
            self.assume_object(object);
            if let Some(content) = self.contents.get_mut(&object.id()) {
                content.keys.take_if(|keys| keys.is_empty());
            }
        }
        for object in &change.wanted {
            let id = object.id();
            let is_others = self.get(&id).is_some_and(|live| live.annotation(OWNER_KEY).is_none());
            let stays = (is_others && Retention::of(&id) == Retention::Shared)
                || (is_create_only(object) && (self.contents.contains_key(&id) || self.get(&id).is_some()));
            if !stays {
                self.assume_object(object);
            }
        }
    }

    pub(super) fn gaps(&self) -> impl Iterator<Item = Finding> {
        self.unreadable.iter().map(|(kind, cause)| {
            let message = format!("{cause}; so these are incomplete: {}", kinds::checks_that_need(kind));
            let remedy = format!("run this as a user who may get and list {} in all namespaces", kind.plural);
            Finding::new(Severity::Warning, Check::Unreadable, kind.id(None, "*"), message, remedy)
        })
    }

    fn assume_object(&mut self, object: &Object) {
        if object.is(CRD_GROUP, "CustomResourceDefinition") {
            self.served.insert(object.name().to_owned());
        } else {
            self.objects.remove(&object.id());
            self.add(object.clone());
        }
    }

    fn add_volume(&mut self, json: &Value) {
        if let Some(volume) = self.graph.add_volume(json) {
            self.driver_names.insert(volume.driver.to_string());
        }
    }

    fn add_pod(&mut self, pod: &Object) {
        if let Some(consumer) = Consumer::of(pod.json()) {
            self.graph.add_consumer(consumer);
            for driver in pod.items("/spec/volumes").iter().filter_map(|volume| volume["csi"]["driver"].as_str()) {
                self.driver_names.insert(driver.to_owned());
                self.inline.entry(driver.to_owned()).or_default().insert(pod.id());
            }
        }
        if let Some(view) = PodView::of(pod.json())
            && let Some((kind, name)) = view.workload.split_once('/')
            && let owner = ObjectId::new("apps", kind, pod.namespace(), name)
            && self.storage.contains(&owner)
        {
            self.pods.entry(owner).or_default().push(view);
        }
    }

    /// One that is attached to a node that exists is of no interest, and a large cluster has many thousands.
    fn add_attachment(&mut self, attachment: Object) {
        let node = attachment.text("/spec/nodeName").unwrap_or_default();
        let is_nodeless = self.knows(&[kind::NODE]) && !self.cluster.nodes.contains_key(node);
        self.driver_names.extend(driver_named_by(&attachment).map(Into::into));
        if is_nodeless || AttachmentStep::of(&attachment).is_some() {
            self.objects.insert(attachment.id(), trimmed(attachment));
        }
    }

    fn add_event(&mut self, event: &Value) {
        let time = event["lastTimestamp"].as_str().map(Into::into);
        if let Some(warning) = WarningView::of(event)
            && self.warnings.get(&warning.subject).is_none_or(|(latest, _)| *latest <= time)
        {
            self.warnings.insert(warning.subject.clone(), (time, warning));
        }
    }

    /// Records whether the workload is part of a driver. Returns whether to keep it: it is, or it takes a host port.
    fn note_workload(&mut self, workload: &Object) -> bool {
        let named = workload::mentioned(workload, &self.driver_names);
        let is_storage = is_storage_workload(workload, !named.is_empty());
        if is_storage {
            self.storage.insert(workload.id());
        } else {
            self.named_by_others.extend(named);
        }
        is_storage || !ports::of(workload, false).is_empty()
    }
}

fn trimmed(mut object: Object) -> Object {
    if let Some(metadata) = object.json_mut().get_mut("metadata") {
        remove(metadata, "managedFields");
        if let Some(annotations) = metadata.get_mut("annotations") {
            remove(annotations, LAST_APPLIED);
        }
    }
    object
}
