//! The order in which a revision is applied, and which of its parts wait.

use std::collections::BTreeSet;

use serde_json::json;

use crate::model::health::WorkloadView;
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

impl<'a> Desired<'a> {
    /// Whether there is a reason to hold the node plugins. A return to the good revision's needs no waiting.
    pub fn holds_nodes(&self) -> bool {
        let differs = |other: &Revision| !in_wave(other, Wave::Nodes).eq(in_wave(self.target, Wave::Nodes));
        self.nodes_held_at.is_some_and(differs) && self.good.is_none_or(differs)
    }

    /// Whether the node plugins differ from the good revision's.
    pub fn nodes_are_new(&self) -> bool {
        self.good.is_some_and(|good| !in_wave(good, Wave::Nodes).eq(in_wave(self.target, Wave::Nodes)))
    }

    pub fn has_node_plugin(&self) -> bool {
        self.target.objects.iter().any(workload::is_node_plugin)
    }

    /// Whether a dropped workload may be deleted for `new` now. A node plugin stays while the node plugins are held.
    pub fn may_displace(&self, old: &WorkloadView, new: &Object) -> bool {
        self.nodes_held_at.is_none() || !(old.node_plugin || Wave::of(new) == Wave::Nodes)
    }

    /// Whether the controller differs from the good revision's.
    pub fn controller_is_new(&self) -> bool {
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
    pub fn dropped(&self, state: &State) -> Vec<Entry> {
        let definitions = self.definitions.into_iter().flat_map(|revision| in_wave(revision, Wave::Definitions));
        let wanted: BTreeSet<ObjectId> =
            self.target.objects.iter().chain(definitions).map(Object::id).chain(self.besides.iter().cloned()).collect();
        let mut dropped: Vec<Entry> = state.inventory.iter().filter(|e| !wanted.contains(&e.id())).cloned().collect();
        dropped.sort_by_key(|entry| std::cmp::Reverse(Wave::of_kind(&entry.id())));
        dropped
    }
}

/// The Namespace to create for objects that need one. Pod Security would refuse a node plugin without the label.
pub fn namespace_for(name: &str, objects: &[Object]) -> Option<Object> {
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
