//! What has been read of a cluster, and what must be read next.
//!
//! Objects are kept cut down and compressed, and are parsed when a rule asks.

mod read;
mod saved;
mod texts;
mod trim;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;

pub use self::read::{Listing, Read};
use self::texts::Texts;
pub(super) use self::trim::broken_mount;
use super::starts::has_symptom;
use super::walk::{Step, Stop};
use crate::inspect::doctor::bundle::Log;
use crate::model::kind::{self, Kind};
use crate::model::live_workload::WorkloadView;
use crate::model::node::{NodeSet, NodeView, Registrations};
use crate::model::pod::node_of;
use crate::model::storage::claims_of;
use crate::model::topology::is_storage_workload;
use crate::model::workload;
use crate::object::is_subdomain;
use crate::object::redact::Known;
use crate::{Object, ObjectId};

pub(super) const WORKLOAD_KINDS: [&Kind; 3] = [&kind::DAEMON_SET, &kind::DEPLOYMENT, &kind::STATEFUL_SET];

#[derive(Default)]
pub struct Facts {
    /// Whether pods that have no volume and are no driver's are dropped. The workloads must then be added first.
    pub drops_other_pods: bool,
    places: BTreeMap<ObjectId, usize>,
    texts: Texts,
    /// The places of the objects that have each relation.
    related: HashMap<Box<str>, Vec<usize>>,
    /// The objects whose fields show an unfinished step.
    symptoms: BTreeSet<ObjectId>,
    /// The workloads of drivers and of the snapshot stack, whole.
    workloads: BTreeMap<ObjectId, Object>,
    nodes: NodeSet,
    /// The reads so far by their keys, each with its refusal if it had one.
    answers: BTreeMap<String, Option<Unread>>,
    /// How many of those were of a few objects, by collection.
    narrow_reads: BTreeMap<String, usize>,
    logs: BTreeMap<String, String>,
    /// The refusals that the last report has met, by resource.
    met: RefCell<BTreeMap<String, Unread>>,
    /// The keys of the reads that were not even sent.
    skipped: BTreeSet<String>,
    /// The values of the Secrets that have been read. They are only ever used to mask.
    secrets: Known,
}

/// Something that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
pub struct Unread {
    /// As in an RBAC rule.
    pub resource: String,
    pub reason: String,
}

impl Facts {
    pub fn add(&mut self, object: Object) {
        let id = object.id();
        if kind::SECRET.is_of(&id) {
            self.secrets.learn(object.json());
        }
        let is_storage = workload::is_workload(&object) && is_storage_workload(&object, true);
        let object = trim::trimmed(object, is_storage);
        if !(self.drops_other_pods && self.is_other_pod(&object)) {
            self.keep(id, object, is_storage);
        }
    }

    /// Records that a read is over, and if it was refused, why.
    pub fn answered(&mut self, read: &Read, refusal: Option<&str>) {
        let unread = refusal.map(|reason| Unread { resource: read.resource(), reason: reason.to_owned() });
        self.answers.insert(read.key(), unread);
        if let Some(wide) = read.widened(true) {
            *self.narrow_reads.entry(wide.key()).or_default() += 1;
        }
    }

    pub fn add_log(&mut self, log: &Log, text: String) {
        self.logs.insert(log.path(), text);
    }

    /// Records that a read will not be sent, and why.
    pub fn skip(&mut self, read: &Read, reason: &str) {
        self.answered(read, Some(reason));
        self.skipped.insert(read.key());
    }

    /// What the last report could not read, once for each resource.
    pub fn unread(&self) -> Vec<Unread> {
        self.met.borrow().values().cloned().collect()
    }

    /// The Secrets that have been read, and those that any volume or snapshot names. A driver may repeat their values.
    pub fn named_secrets(&self) -> BTreeSet<ObjectId> {
        let objects = self.places.values().filter_map(|place| self.at(*place));
        objects.flat_map(|object| super::rules::secrets_of(&object)).collect()
    }

    pub(super) fn begin_report(&self) {
        self.met.take();
    }

    pub(super) fn is_skipped(&self, secret: &ObjectId) -> bool {
        self.skipped.contains(&Read::Object(&kind::SECRET, secret.clone()).key())
    }

    pub(super) fn has_any_in(&self, namespace: &str) -> bool {
        self.places.keys().any(|id| id.namespace.as_deref() == Some(namespace))
    }

    /// Whether the server has refused this read.
    fn is_refused(&self, read: &Read) -> bool {
        self.answers.get(&read.key()).is_some_and(Option::is_some)
    }

    pub(super) fn stored(&self, id: &ObjectId) -> Option<Object> {
        self.at(*self.places.get(id)?)
    }

    pub(super) fn symptoms(&self) -> impl Iterator<Item = &ObjectId> {
        self.symptoms.iter()
    }

    pub(super) fn mask(&self, text: &str) -> String {
        self.secrets.text(text)
    }

    /// `None` if it does not exist.
    pub(super) fn get(&self, kind: &'static Kind, namespace: Option<&str>, name: &str) -> Step<Option<Object>> {
        let id = kind.id(namespace, name);
        // A reference may hold any text, and no object has such a name.
        if !self.places.contains_key(&id) && is_subdomain(name) && id.namespace.as_deref().is_none_or(is_subdomain) {
            self.require(Read::Object(kind, id.clone()))?;
        }
        Ok(self.stored(&id))
    }

    /// The objects of a kind in one namespace, or in all.
    pub(super) fn list(&self, kind: &'static Kind, namespace: Option<&str>) -> Step<impl Iterator<Item = Object>> {
        self.require(Listing::of(kind, namespace).into())?;
        let (namespace, start) = (namespace.map(str::to_owned), kind.id(namespace, ""));
        let is_inside = move |id: &ObjectId| kind.is_of(id) && (namespace.is_none() || id.namespace == namespace);
        Ok(self.places.range(start..).take_while(move |(id, _)| is_inside(id)).filter_map(|(_, place)| self.at(*place)))
    }

    pub(super) fn node(&self, name: &str) -> Step<Option<&NodeView>> {
        if !self.nodes.nodes.contains_key(name) {
            self.get(&kind::NODE, None, name)?;
        }
        Ok(self.nodes.nodes.get(name).map(AsRef::as_ref))
    }

    pub(super) fn nodes(&self) -> Step<impl Iterator<Item = (&str, &NodeView)>> {
        self.require(Listing::of(&kind::NODE, None).into())?;
        Ok(self.nodes.nodes.iter().map(|(name, node)| (name.as_str(), node.as_ref())))
    }

    /// Whether the driver is registered on this node, or for `None` on any.
    pub(super) fn is_registered(&self, driver: &str, node: Option<&str>) -> Step<bool> {
        let all = &self.nodes.registrations;
        let Some(node) = node else {
            self.require(Listing::of(&kind::CSI_NODE, None).into())?;
            return Ok(all.values().any(|on| on.has(driver)));
        };
        if !all.contains_key(node) {
            self.get(&kind::CSI_NODE, None, node)?;
        }
        Ok(all.get(node).is_some_and(|on| on.has(driver)))
    }

    pub(super) fn storage_workloads(&self) -> Step<impl Iterator<Item = &Object>> {
        WORKLOAD_KINDS.into_iter().try_for_each(|kind| self.require(Listing::of(kind, None).into()))?;
        Ok(self.workloads.values())
    }

    /// The pods that name a claim, whether or not they have ended.
    pub(super) fn pods_using(&self, claim: &ObjectId) -> Step<Vec<Object>> {
        self.find(Listing::of(&kind::POD, claim.namespace.as_deref()), &claim.to_string())
    }

    pub(super) fn pods_on(&self, node: &str) -> Step<Vec<Object>> {
        self.find(Listing::of(&kind::POD, None).with_field("spec.nodeName", node), &format!("pods on {node}"))
    }

    /// A workload's pods, or only those that are on one node or wait to be scheduled to it.
    pub(super) fn pods_of(&self, workload: &Object, node: Option<&str>) -> Step<Vec<Object>> {
        let mut listing = Listing::of(&kind::POD, workload.namespace());
        listing.labels = WorkloadView::of(workload.json()).map(|view| view.label_selector()).unwrap_or_default();
        let Some(node) = node else { return self.find(listing, &workload.id().to_string()) };
        let relation = format!("{} on {node}", workload.id());
        let scheduled = self.find(listing.clone().with_field("spec.nodeName", node), &relation)?;
        if scheduled.is_empty() { self.find(listing.with_field("spec.nodeName", ""), &relation) } else { Ok(scheduled) }
    }

    pub(super) fn attachments_of(&self, volume: &str) -> Step<Vec<Object>> {
        self.find(Listing::of(&kind::VOLUME_ATTACHMENT, None), &format!("attachments of {volume}"))
    }

    pub(super) fn attachments_on(&self, node: &str) -> Step<Vec<Object>> {
        self.find(Listing::of(&kind::VOLUME_ATTACHMENT, None), &format!("attachments on {node}"))
    }

    /// The volumes of a class that are not bound.
    pub(super) fn free_volumes(&self, class: &str) -> Step<Vec<Object>> {
        self.find(Listing::of(&kind::PERSISTENT_VOLUME, None), &format!("free in {class}"))
    }

    /// The Warning events about an object, and not about an earlier one of its name.
    pub(super) fn events_about(&self, object: &Object) -> Step<Vec<Object>> {
        let uid = object.uid().unwrap_or_default();
        // Events about cluster-scoped objects are kept in this namespace.
        let listing = Listing::of(&kind::EVENT, Some(object.namespace().unwrap_or("default")));
        self.find(listing.with_field("involvedObject.uid", uid), uid)
    }

    /// The events which say that the kubelet has begun to pull an image for a pod.
    pub(super) fn pulls_for(&self, pod: &Object) -> Step<Vec<Object>> {
        let uid = pod.uid().unwrap_or_default();
        let mut listing = Listing::of(&kind::EVENT, pod.namespace()).with_field("involvedObject.uid", uid);
        listing.is_of_pulls = true;
        self.find(listing, &format!("pulls for {uid}"))
    }

    pub(super) fn log(&self, log: &Log) -> Step<&str> {
        self.require(Read::Log(log.clone()))?;
        Ok(self.logs.get(&log.path()).map_or("", String::as_str))
    }

    /// Stops the walk unless this read, or one that covers it, has been answered.
    pub(super) fn require(&self, read: Read) -> Step {
        let is_answered = |read: &Read| self.answers.get(&read.key()).is_some_and(Option::is_none);
        if [false, true].into_iter().filter_map(|near| read.widened(near)).any(|wide| is_answered(&wide)) {
            return Ok(());
        }
        match self.answers.get(&read.key()) {
            Some(None) => Ok(()),
            Some(Some(unread)) => {
                self.met.borrow_mut().entry(unread.resource.clone()).or_insert_with(|| unread.clone());
                Err(Stop::Unseen)
            }
            None => Err(Stop::Need(Box::new(read))),
        }
    }

    fn find(&self, listing: Listing, relation: &str) -> Step<Vec<Object>> {
        self.require(listing.into())?;
        let mut found: Vec<Object> =
            self.related.get(relation).into_iter().flatten().filter_map(|place| self.at(*place)).collect();
        // The order of reading differs between a cluster and its bundle, and must not show in an answer.
        found.sort_by(|first, second| first.name().cmp(second.name()));
        Ok(found)
    }

    fn at(&self, place: usize) -> Option<Object> {
        self.texts.get(place)
    }

    /// The first reading of an object stands, so that an answer is about one state of it.
    fn keep(&mut self, id: ObjectId, object: Object, is_storage: bool) {
        if self.places.contains_key(&id) {
            return;
        }
        let place = self.texts.push(&object);
        for relation in relations(&object) {
            self.related.entry(relation.into()).or_default().push(place);
        }
        self.symptoms.extend(has_symptom(&object).then(|| id.clone()));
        self.places.insert(id.clone(), place);
        if kind::NODE.is_of(&id) {
            self.nodes.add_node(id.name, object.json());
        } else if kind::CSI_NODE.is_of(&id) {
            self.nodes.add_registrations(id.name, Registrations::of(object.json()));
        } else if is_storage {
            self.workloads.insert(id, object);
        }
    }

    fn is_other_pod(&self, object: &Object) -> bool {
        object.is("", "Pod")
            && !super::rules::has_volumes(object)
            && owner_of(object).is_none_or(|owner| !self.workloads.contains_key(&owner))
    }
}

/// The workload or Job of a pod.
pub(super) fn owner_of(pod: &Object) -> Option<ObjectId> {
    let owner = workload::workload_of(pod.json())?;
    let (kind, name) = owner.split_once('/')?;
    Some(ObjectId::new(if kind == "Job" { "batch" } else { "apps" }, kind, pod.namespace(), name))
}

/// The keys by which [`Facts::find`] finds the object.
fn relations(object: &Object) -> Vec<String> {
    let text = |pointer| object.text(pointer).unwrap_or_default();
    match object.kind() {
        "Pod" => {
            let claims: BTreeSet<String> = claims_of(object.json()).collect();
            let claims =
                claims.iter().map(|name| kind::PERSISTENT_VOLUME_CLAIM.id(object.namespace(), name).to_string());
            let node = node_of(object.json()).unwrap_or_default();
            let owners =
                owner_of(object).into_iter().flat_map(|owner| [format!("{owner} on {node}"), owner.to_string()]);
            claims.chain(owners).chain([format!("pods on {}", text("/spec/nodeName"))]).collect()
        }
        "VolumeAttachment" => vec![
            format!("attachments of {}", text("/spec/source/persistentVolumeName")),
            format!("attachments on {}", text("/spec/nodeName")),
        ],
        "PersistentVolume" if text("/status/phase") != "Bound" => {
            vec![format!("free in {}", super::rules::class_of(object).unwrap_or_default())]
        }
        "Event" if text("/reason") == "Pulling" => vec![format!("pulls for {}", text("/involvedObject/uid"))],
        "Event" => vec![text("/involvedObject/uid").to_owned()],
        _ => Vec::new(),
    }
}
