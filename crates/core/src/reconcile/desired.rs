//! The desired state: which objects should exist now, from the revisions that are in play.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use super::{ReconcileFacts, Step};
use crate::model::content::references;
use crate::model::live_workload::WorkloadView;
use crate::model::wave::Wave;
use crate::model::workload;
use crate::object::items;
use crate::state::{Entry, Revision, State};
use crate::{Object, ObjectId};

/// The revisions that decide what should exist now.
#[derive(Clone, Copy, Debug)]
pub struct Desired<'a> {
    pub target: &'a Revision,
    pub good: Option<&'a Revision>,
    /// The revision at which the node plugins are held, while they are.
    pub nodes_held_at: Option<&'a Revision>,
    /// Where Namespaces and CRDs come from. After a rollback that is not the target, since they are never rolled back.
    pub definitions: Option<&'a Revision>,
    /// What is wanted besides the target's objects.
    pub besides: &'a [ObjectId],
}

/// The stored revisions that the state names.
#[derive(Debug)]
pub struct Revisions {
    target: Arc<Revision>,
    good: Option<Arc<Revision>>,
    nodes_held_at: Option<Arc<Revision>>,
    latest: Option<Arc<Revision>>,
}

impl Revisions {
    /// `None` if there is no target. The revision that was just `admitted` is at hand, and is not read again.
    pub fn of(state: &State, admitted: Option<&Arc<Revision>>, facts: &ReconcileFacts) -> Step<Option<Self>> {
        let revision = |id: Option<&String>| match admitted.filter(|admitted| Some(&admitted.id) == id) {
            Some(admitted) => Ok(Some(admitted.clone())),
            None => facts.revision(id).map(Option::<&_>::cloned),
        };
        let target = revision(state.target.as_ref())?;
        let (good, nodes_held_at) = (revision(state.good.as_ref())?, revision(state.nodes_held_at.as_ref())?);
        let latest = revision(state.latest.as_ref().or(state.target.as_ref()))?;
        Ok(target.map(|target| Self { target, good, nodes_held_at, latest }))
    }

    /// Those whose workloads may be running, with the target first.
    pub fn running(&self) -> Vec<&Revision> {
        let others = [&self.good, &self.nodes_held_at, &self.latest].into_iter().flatten();
        let mut running: Vec<&Revision> = [&self.target].into_iter().chain(others).map(AsRef::as_ref).collect();
        running.dedup_by_key(|revision| &revision.id);
        running
    }

    /// The Secrets that the target's pods mount after a rollback. The spec may have dropped them, and they must stay.
    pub fn secrets_in_use(&self) -> Vec<ObjectId> {
        if self.latest.as_ref().is_none_or(|latest| latest.id == self.target.id) {
            return Vec::new();
        }
        let used = self.target.objects.iter().flat_map(references).map(|reference| reference.id);
        used.filter(|id| id.kind == "Secret").collect()
    }

    /// `besides` is what is wanted besides the target's objects.
    pub fn desired<'a>(&'a self, besides: &'a [ObjectId]) -> Desired<'a> {
        Desired {
            target: &self.target,
            good: self.good.as_deref(),
            nodes_held_at: self.nodes_held_at.as_deref(),
            definitions: self.latest.as_deref(),
            besides,
        }
    }
}

impl<'a> Desired<'a> {
    /// Whether its target is still the state's. After a rollback it is not, and the next reconcile takes over.
    pub(crate) fn is_current(&self, state: &State) -> bool {
        state.target.as_ref() == Some(&self.target.id)
    }

    /// Whether the node plugins must wait for the controller. A return to the good revision's node plugins need not.
    pub(crate) fn holds_nodes(&self) -> bool {
        let differs = |other: &Revision| !in_wave(other, Wave::Nodes).eq(in_wave(self.target, Wave::Nodes));
        self.nodes_held_at.is_some_and(differs) && self.good.is_none_or(differs)
    }

    /// Whether the node plugins differ from the good revision's.
    pub(crate) fn nodes_are_new(&self) -> bool {
        self.good.is_some_and(|good| !in_wave(good, Wave::Nodes).eq(in_wave(self.target, Wave::Nodes)))
    }

    pub(crate) fn has_node_plugin(&self) -> bool {
        self.target.objects.iter().any(workload::is_node_plugin)
    }

    /// Whether a dropped workload may be deleted for `new` now. A node plugin stays while the node plugins are held.
    pub(crate) fn may_displace(&self, old: &WorkloadView, new: &Object) -> bool {
        self.nodes_held_at.is_none() || !(old.is_node_plugin() || Wave::of(new) == Wave::Nodes)
    }

    /// Whether the controller differs from the good revision's.
    pub(crate) fn controller_is_new(&self) -> bool {
        self.good.is_some_and(|good| !in_wave(good, Wave::Controller).eq(in_wave(self.target, Wave::Controller)))
    }

    /// The objects of a wave that should exist. Supporting objects that the target dropped are among them until they
    /// are pruned, since pods of the good revision may still need them.
    pub fn objects(&self, wave: Wave, state: &State) -> Vec<&'a Object> {
        let source = match wave {
            Wave::Nodes => self.nodes_held_at.unwrap_or(self.target),
            Wave::Definitions => match self.definitions {
                Some(revision) => revision,
                None => return Vec::new(),
            },
            _ => self.target,
        };
        let mut objects: Vec<&Object> = in_wave(source, wave).collect();
        if let Some(good) = self.good.filter(|good| wave == Wave::Supporting && good.id != self.target.id) {
            let dropped: BTreeSet<ObjectId> = self.dropped(state).iter().map(Entry::id).collect();
            objects.extend(in_wave(good, wave).filter(|object| dropped.contains(&object.id())));
        }
        objects
    }

    /// What the inventory holds and the target does not, last wave first.
    pub(crate) fn dropped(&self, state: &State) -> Vec<Entry> {
        let definitions = self.definitions.into_iter().flat_map(|revision| in_wave(revision, Wave::Definitions));
        let wanted: BTreeSet<ObjectId> =
            self.target.objects.iter().chain(definitions).map(Object::id).chain(self.besides.iter().cloned()).collect();
        let mut dropped: Vec<Entry> = state.inventory.iter().filter(|e| !wanted.contains(&e.id())).cloned().collect();
        dropped.sort_by_key(|entry| std::cmp::Reverse(Wave::of_kind(&entry.id())));
        dropped
    }
}

/// The Namespace to create for objects that need one. Pod Security would refuse a node plugin without the label.
pub(super) fn namespace_for(name: &str, objects: &[Object]) -> Option<Object> {
    let mut namespace =
        Object::try_from(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})).ok()?;
    let templates = objects.iter().filter(|object| object.namespace() == Some(name)).filter_map(Object::pod_template);
    let mut uses_host = templates.map(|template| {
        let spec = &template["spec"];
        ["hostNetwork", "hostPID", "hostIPC"].iter().any(|field| spec[field] == true)
            || items(&spec["volumes"]).iter().any(|volume| volume["hostPath"].is_object())
            || workload::containers(template).any(|container| container["securityContext"]["privileged"] == true)
    });
    if uses_host.any(|uses| uses) {
        namespace.set_label(crate::object::keys::ENFORCED_LEVEL, "privileged");
    }
    Some(namespace)
}

fn in_wave(revision: &Revision, wave: Wave) -> impl Iterator<Item = &Object> {
    revision.objects.iter().filter(move |object| Wave::of(object) == wave)
}
