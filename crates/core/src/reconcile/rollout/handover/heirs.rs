//! Which pods leave their DaemonSet, and which DaemonSet each of them goes to.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::live_workload::WorkloadView;
use crate::model::placement::{Fit, PodPlacement, stays_on};
use crate::model::pod::{self, PodView};
use crate::model::provider::{Provider, Service};
use crate::model::workload;
use crate::reconcile::{ReconcileFacts, Step};
use crate::state::{Entry, Handover, State};
use crate::{Object, ObjectId};

/// The moves that it takes to get from the live node plugins to the wanted ones.
#[derive(Default)]
pub(super) struct Moves<'a> {
    live: Vec<(ObjectId, &'a WorkloadView)>,
    /// By the pod's name.
    heirs: BTreeMap<String, &'a Object>,
    /// Each DaemonSet with one that gets pods from it.
    edges: Vec<(ObjectId, &'a Object)>,
    /// The live DaemonSets that get a pod on a node which they do not cover yet.
    widened: BTreeSet<ObjectId>,
}

/// A pod that its DaemonSet will not keep, or that has none.
struct Leaver<'a> {
    giver: Option<&'a ObjectId>,
    name: &'a str,
    node: &'a str,
    kind: &'a PluginKind,
}

/// What tells node plugins apart when their names change.
struct PluginKind {
    namespace: Option<String>,
    is_windows: bool,
    provider: Provider,
    placement: PodPlacement,
}

impl<'a> Moves<'a> {
    /// `orphans` are the pods of the handover that is under way.
    pub(super) fn of(
        state: &State,
        wanted: &[&'a Object],
        orphans: &[&Object],
        facts: &'a ReconcileFacts,
    ) -> Step<Self> {
        let mut moves = Self::default();
        for id in state.inventory.iter().map(Entry::id).filter(|id| id.is("apps", "DaemonSet")) {
            let Some(live) = facts.workload(state, &id)?.filter(|live| live.is_node_plugin()) else { continue };
            // The cache may still show a DaemonSet that has given up its pods.
            let is_giver = state.handover.iter().flat_map(Handover::givers).any(|(_, uid)| uid == live.uid);
            let is_there = |now: &Object| now.uid() == Some(&live.uid) && !now.is_terminating();
            if !is_giver || facts.get("apps/v1", &id)?.is_some_and(is_there) {
                moves.live.push((id, live));
            }
        }
        let live = moves.live.clone();
        let wanted_as = |id: &ObjectId| wanted.iter().copied().find(|object| object.id() == *id);
        let live_as = |object: &Object| live.iter().find(|(id, _)| *id == object.id()).map(|(_, live)| *live);
        let is_placed_as = |live: &WorkloadView, object: &Object| {
            Provider::of(object.json()).is_some_and(|wanted| wanted.is_placed_like(&live.provider))
        };
        let changing: Vec<_> =
            live.iter().filter(|(id, live)| wanted_as(id).is_none_or(|it| !is_placed_as(live, it))).collect();
        if orphans.is_empty() && changing.is_empty() {
            return Ok(moves);
        }

        let (nodes, drivers) = (facts.nodes()?, state.drivers().collect::<Vec<_>>());
        let stays =
            |object: &Object, name: &str| nodes.nodes.get(name).is_some_and(|node| stays_on(object, name, node));
        let kinds: Vec<PluginKind> = changing.iter().map(|(id, live)| PluginKind::of_live(id, live)).collect();
        let orphan_kinds: Vec<PluginKind> = orphans.iter().map(|pod| PluginKind::of(pod)).collect();
        let mut leavers = Vec::new();
        for ((id, live), kind) in changing.iter().zip(&kinds) {
            for (node, pod) in pods_by_node(id, live, facts)? {
                match wanted_as(id).filter(|own| stays(own, node)) {
                    Some(own) => drop(moves.heirs.insert(pod.name.clone(), own)),
                    None => leavers.push(Leaver { giver: Some(id), name: &pod.name, node, kind }),
                }
            }
        }
        for (pod, kind) in orphans.iter().zip(&orphan_kinds) {
            leavers.extend(pod::node_of(pod.json()).map(|node| Leaver { giver: None, name: pod.name(), node, kind }));
        }

        let mut offers = Vec::new();
        for &heir in wanted {
            let (kind, live) = (PluginKind::of(heir), live_as(heir));
            let occupied = live.map(|live| pods_by_node(&heir.id(), live, facts)).transpose()?.unwrap_or_default();
            let reach = live.into_iter().flat_map(|live| live.provider.reach(Service::NodePlugin, nodes));
            let covered: BTreeSet<&str> =
                nodes.nodes.keys().zip(reach).filter(|(_, fit)| *fit != Fit::None).map(|(name, _)| &**name).collect();
            for leaver in leavers.iter().filter(|it| stays(heir, it.node) && !occupied.contains_key(it.node)) {
                // A DaemonSet that covers the node already is not gaining it, unless it was just created to adopt.
                let is_covered = covered.contains(leaver.node);
                if leaver.kind.may_become(&kind, &drivers) && (leaver.giver.is_none() || !is_covered) {
                    offers.push((
                        leaver.kind.placement.distance(&kind.placement),
                        leaver,
                        heir,
                        live.is_some() && !is_covered,
                    ));
                }
            }
        }
        offers.sort_by_key(|(distance, ..)| *distance);
        let (mut taken, mut placed) = (BTreeSet::new(), BTreeSet::new());
        for (_, leaver, heir, widens) in offers {
            if !placed.contains(leaver.name) && taken.insert((heir.name(), leaver.node)) {
                placed.insert(leaver.name);
                moves.heirs.insert(leaver.name.to_owned(), heir);
                moves.widened.extend(widens.then(|| heir.id()));
                moves.connect(leaver.giver, heir);
            }
        }

        // A DaemonSet with no pod may get one at any moment, so it is handed over all the same.
        let is_idle = |id: &ObjectId| wanted_as(id).is_none() && moves.edges.iter().all(|(from, _)| from != id);
        let old: Vec<_> = live.iter().filter(|(id, _)| is_idle(id)).cloned().collect();
        let is_free =
            |object: &&Object| live_as(object).is_none() && moves.heirs.values().all(|heir| heir.id() != object.id());
        let new: Vec<&Object> = wanted.iter().copied().filter(is_free).collect();
        moves.edges.extend(pair(&old, &new, &drivers));
        Ok(moves)
    }

    pub(super) fn heir_of(&self, pod: &str) -> Option<&'a Object> {
        self.heirs.get(pod).copied()
    }

    /// Whether a live DaemonSet is to get a pod on a node that it does not cover yet. If it were updated in place, it
    /// would start pods of its own on all such nodes at once.
    pub(super) fn must_be_recreated(&self, heir: &Object) -> bool {
        self.widened.contains(&heir.id())
    }

    /// The live DaemonSets that must give up their pods before `object` is applied.
    pub(super) fn givers_for(&self, object: &Object) -> Vec<(ObjectId, &'a WorkloadView)> {
        let group = self.group(object);
        let gives = |id: &ObjectId| self.widened.contains(id) || self.edges.iter().any(|(from, _)| from == id);
        self.live.iter().filter(|(id, _)| group.contains(id) && gives(id)).cloned().collect()
    }

    /// The DaemonSets that adopt pods in the same handover as `object`.
    pub(super) fn heirs_with(&self, object: &Object) -> Vec<&'a Object> {
        let group = self.group(object);
        let all = self.edges.iter().map(|(_, heir)| *heir).chain(self.heirs.values().copied());
        let by_id: BTreeMap<ObjectId, &Object> = all.map(|heir| (heir.id(), heir)).collect();
        by_id.into_iter().filter(|(id, _)| group.contains(id)).map(|(_, heir)| heir).collect()
    }

    fn connect(&mut self, giver: Option<&ObjectId>, heir: &'a Object) {
        let is_new =
            |giver: &&ObjectId| !self.edges.iter().any(|(from, to)| from == *giver && to.name() == heir.name());
        self.edges.extend(giver.filter(is_new).map(|giver| (giver.clone(), heir)));
    }

    /// `object`, and every DaemonSet that is linked to it by a move.
    fn group(&self, object: &Object) -> BTreeSet<ObjectId> {
        let mut group = BTreeSet::from([object.id()]);
        while let Some((from, to)) =
            self.edges.iter().find(|(from, to)| group.contains(from) != group.contains(&to.id()))
        {
            group.extend([from.clone(), to.id()]);
        }
        group
    }
}

/// Pairs live DaemonSets that are no longer wanted with node plugins that do not exist yet, the most alike first.
pub(crate) fn pair<'a>(
    old: &[(ObjectId, &WorkloadView)],
    new: &[&'a Object],
    drivers: &[&String],
) -> Vec<(ObjectId, &'a Object)> {
    let mut possible = Vec::new();
    for &new in new {
        let placement = PodPlacement::of_workload(new);
        let givers = old.iter().filter(|(id, old)| is_possible(id, old, new, drivers));
        possible.extend(givers.map(|(id, old)| (old.pod_placement.distance(&placement), id, new)));
    }
    possible.sort_by_key(|(distance, ..)| *distance);
    let mut pairs: Vec<(ObjectId, &Object)> = Vec::new();
    for (_, from, to) in possible {
        if !pairs.iter().any(|(giver, heir)| giver == from || heir.id() == to.id()) {
            pairs.push((from.clone(), to));
        }
    }
    pairs
}

/// Whether `new` could take the pods of the workload `old`. `drivers` are the resource's.
pub(crate) fn is_possible(id: &ObjectId, old: &WorkloadView, new: &Object, drivers: &[&String]) -> bool {
    id.kind == "DaemonSet"
        && new.kind() == id.kind
        && !old.selector.is_empty()
        && PluginKind::of_live(id, old).may_become(&PluginKind::of(new), drivers)
}

impl PluginKind {
    /// Of a DaemonSet or a pod.
    fn of(object: &Object) -> Self {
        let template = if object.kind() == "Pod" { Some(object.json()) } else { object.pod_template() };
        Self {
            namespace: object.namespace().map(Into::into),
            is_windows: template.is_some_and(workload::is_windows),
            provider: Provider::of(object.json()).unwrap_or_default(),
            placement: template.map(PodPlacement::of).unwrap_or_default(),
        }
    }

    fn of_live(id: &ObjectId, live: &WorkloadView) -> Self {
        let (provider, placement) = (live.provider.clone(), live.pod_placement.clone());
        Self { namespace: id.namespace.clone(), is_windows: live.windows, provider, placement }
    }

    /// A pod that went to another driver's DaemonSet would be replaced past the guard.
    fn may_become(&self, new: &Self, drivers: &[&String]) -> bool {
        let mut own = drivers.iter().filter(|driver| self.provider.names(driver));
        let is_for_the_same =
            own.all(|driver| new.provider.names(driver)) || !drivers.iter().any(|it| new.provider.names(it));
        (&self.namespace, self.is_windows) == (&new.namespace, new.is_windows)
            && self.provider.node_service().is_some_and(|service| new.provider.node_service() == Some(service))
            && is_for_the_same
    }
}

fn pods_by_node<'a>(
    id: &ObjectId,
    live: &WorkloadView,
    facts: &'a ReconcileFacts,
) -> Step<BTreeMap<&'a str, &'a PodView>> {
    let own = facts.pods_of(id)?.iter().filter(|pod| pod.controller_uid == live.uid && pod.deadline.is_none());
    Ok(own.filter_map(|pod| Some((pod.node.as_deref()?, &**pod))).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn plugin(name: &str, driver: &str, pool: &str, system: &str) -> Object {
        let volumes = driver.split(' ').chain(["/plugins_registry"]).map(|path| json!({"hostPath": {"path": path}}));
        let pod = json!({"containers": [{}], "volumes": volumes.collect::<Value>(), "nodeSelector": {"pool": pool}, "os": {"name": system}});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}, "spec": pod}});
        let metadata = json!({"name": name, "uid": name});
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": spec}).try_into().unwrap()
    }

    #[test]
    fn each_renamed_plugin_goes_to_the_one_for_its_driver_its_nodes_and_its_system() {
        let old = [
            plugin("a", "file", "big", "linux"),
            plugin("b", "block", "big", "linux"),
            plugin("c", "block", "small", "linux"),
            plugin("d", "block", "big", "windows"),
        ];
        let new = [
            plugin("extra", "object", "big", "linux"),
            plugin("new-c", "block /sys", "small", "linux"),
            plugin("new-d", "moved", "other", "windows"),
            plugin("new-b", "block /sys", "big", "linux"),
            plugin("new-a", "file /sys", "other", "linux"),
        ];
        let views = old.each_ref().map(|old| WorkloadView::of(old.json()).unwrap());
        let old: Vec<_> = old.iter().map(Object::id).zip(&views).collect();
        let pairs = pair(&old, &new.each_ref(), &[]);
        assert_eq!(pairs.len(), 4);
        assert!(pairs.iter().all(|(from, to)| to.name() == format!("new-{}", from.name)), "{pairs:?}");
    }
}
