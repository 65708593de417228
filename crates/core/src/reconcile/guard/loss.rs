//! The services that a change takes away, for each driver and node, and what needs them there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::change::{Change, Scope};
use super::csi_driver::requires_attachment;
use super::drivers::{self, Source};
use super::stranding::{ENOUGH_HOLDERS, Holder, Stranding};
use crate::model::kind::CSI_DRIVER;
use crate::model::node::NodeSet;
use crate::model::placement::{Fit, selects};
use crate::model::provider::Service;
use crate::model::storage::{Consumer, DependentKind, Volume};
use crate::object::names::listing;
use crate::reconcile::{ReconcileFacts, Request, Step};
use crate::state::State;
use crate::{Object, ObjectId};

/// One thing that a driver loses.
pub(super) struct Loss<'a> {
    pub(super) driver: &'a str,
    /// `None` for the CSIDriver.
    pub(super) service: Option<Service>,
    /// How well each node is served, before and after. `None` if nothing is left of the service.
    pub(super) nodes: Option<[Vec<Fit>; 2]>,
}

/// What needs a service or a CSIDriver that the change takes away.
pub(super) fn of_services(
    request: &Request,
    state: &State,
    change: &Change<'_>,
    facts: &ReconcileFacts,
) -> Step<Option<Stranding>> {
    let dropped_drivers: Vec<&ObjectId> = change.gone.iter().filter(|id| CSI_DRIVER.is_of(id)).collect();
    if dropped_drivers.is_empty() && !change.ids().any(|id| id.group == "apps" || id.is("", "Pod")) {
        return Ok(None);
    }
    let (before, after) = sources(request, state, change, facts)?;
    let is_kept = |old: &&Source| after.iter().any(|new| new.id == old.id && new.provider.includes(&old.provider));
    let changed: Vec<&Source> =
        before.iter().filter(|old| !old.provider.services.is_empty() && !is_kept(old)).collect();
    if changed.is_empty() && dropped_drivers.is_empty() {
        return Ok(None);
    }

    let drivers = drivers::names(request, state, (&before, &change.put), facts)?;
    let mut losses = Vec::new();
    for old in changed {
        for &service in &old.provider.services {
            losses.extend(losses_of(old, service, &drivers, &after, facts)?);
        }
    }
    losses.sort_by_key(|loss| (loss.nodes.is_some(), loss.service));
    losses.extend(dropped_drivers.iter().map(|id| Loss { driver: &id.name, service: None, nodes: None }));

    let mut all = Vec::new();
    for loss in &losses {
        all.extend(loss.holders(state, change, facts)?);
        Holder::arrange(&mut all);
        if all.len() >= ENOUGH_HOLDERS && matches!(change.scope, Scope::Removal { .. }) {
            break;
        }
        if !all.is_empty() && !matches!(change.scope, Scope::Removal { .. }) {
            return Ok(Stranding::of(loss.describe(drivers.len() > 1, facts.nodes()?), all));
        }
    }
    Ok(Stranding::of(change, all))
}

/// What provides something before the change, and what does after it.
///
/// The target counts as provided where the operator is about to make it so. Otherwise a role could not move from one
/// workload to another, and one that is being repaired could be dropped meanwhile.
fn sources(
    request: &Request,
    state: &State,
    change: &Change<'_>,
    facts: &ReconcileFacts,
) -> Step<(Vec<Source>, Vec<Source>)> {
    let mut live = drivers::live(request, state, change.ids(), facts)?;
    if let Scope::Write(Some(replaced)) = change.scope {
        live.retain(|source| source.id != replaced.id());
        live.extend(Source::of(replaced, true));
    }
    let is_live = |object: &Object| live.iter().any(|source| source.id == object.id());
    let of_objects = |object: &Object| Source::of(object, is_live(object));
    let mut target: Vec<Source> = match facts.revision(state.target.as_ref())? {
        Some(target) => target.objects.iter().filter_map(of_objects).collect(),
        None => Vec::new(),
    };
    // Mounts are served by a DaemonSet's pods, so a DaemonSet counts for them only as it is. A plan hands over no
    // pods, and takes the target's DaemonSets to have them.
    let is_exact = |source: &&mut Source| match change.scope {
        Scope::Write(_) => source.id.kind == "DaemonSet" && !request.is_plan(),
        Scope::Revision | Scope::Removal { .. } => source.is_live,
    };
    for source in target.iter_mut().filter(is_exact) {
        source.provider.services.retain(|service| !service.is_on_nodes());
    }
    let written = change.put.iter().copied().filter_map(of_objects);
    let ids: Vec<ObjectId> = change.ids().collect();
    Ok(if change.is_one_write() {
        let others = live.iter().chain(&target).filter(|source| !ids.contains(&source.id)).cloned();
        (live.clone(), others.chain(written).collect())
    } else {
        ([&live[..], &target].concat(), written.collect())
    })
}

/// What each driver loses when `old` no longer provides the service as it did.
fn losses_of<'a>(
    old: &Source,
    service: Service,
    drivers: &'a [String],
    after: &[Source],
    facts: &ReconcileFacts,
) -> Step<Vec<Loss<'a>>> {
    if service == Service::SnapshotController {
        let remains = after.iter().any(|new| new.provider.provides(service))
            || facts.snapshot_controllers()?.iter().any(|other| *other != old.id);
        return Ok(Vec::from_iter((!remains).then_some(Loss { driver: "", service: Some(service), nodes: None })));
    }
    let (nodes, mut losses) = (facts.nodes()?, Vec::new());
    for driver in drivers.iter().filter(|driver| old.serves(driver, drivers)) {
        let stand_ins = after.iter().filter(|new| stands_in(new, old, service, (driver, drivers)));
        let best = |a: Vec<Fit>, b: Vec<Fit>| a.into_iter().zip(b).map(|(a, b)| a.max(b)).collect();
        let left = stand_ins.map(|new| new.provider.reach(service, nodes)).reduce(best);
        let fits = left.map(|left| [old.provider.reach(service, nodes), left]);
        if fits.as_ref().is_none_or(|[before, after]| before.iter().zip(after).any(|(before, after)| after < before)) {
            losses.push(Loss { driver, service: Some(service), nodes: fits });
        }
    }
    Ok(losses)
}

/// Whether `new` surely does for the driver what `old` did.
fn stands_in(new: &Source, old: &Source, service: Service, (driver, drivers): (&str, &[String])) -> bool {
    let is_for_the_driver = new.provider.names(driver)
        || (new.serves(driver, drivers)
            && (drivers.len() == 1 || new.id == old.id || new.provider.resembles(&old.provider)));
    // Pods can be handed over only between DaemonSets of one namespace. Anything else is a removal and an install.
    let is_daemon_set = |source: &Source| matches!(source.id.kind.as_str(), "DaemonSet" | "Pod");
    let takes_over = new.is_live || (new.id.namespace == old.id.namespace && is_daemon_set(new) == is_daemon_set(old));
    new.provider.provides(service) && is_for_the_driver && (takes_over || !service.is_on_nodes())
}

impl Loss<'_> {
    /// Everything that needs what is lost.
    pub(super) fn holders<'a>(
        &self,
        state: &State,
        change: &Change<'_>,
        facts: &'a ReconcileFacts,
    ) -> Step<Vec<Holder<'a>>> {
        use Service::{Attacher, Controller, Mounter, NodePlugin, Provisioner, SnapshotController, Snapshotter};

        if self.service == Some(SnapshotController) {
            let mut holders = facts.storage.snapshots()?.iter().map(|it| Holder::Dependent(it)).collect();
            Holder::arrange(&mut holders);
            return Ok(holders);
        }
        let (driver, nodes) = ([self.driver.to_owned()], facts.nodes()?);
        let volumes = self.needing_volumes(state, change, facts)?;
        if volumes.len() >= ENOUGH_HOLDERS {
            return Ok(volumes.into_iter().map(|volume| Holder::Volume(volume, None)).collect());
        }
        let (mounts, lost) = (drivers::mounts_of(&driver, facts)?, self.lost_nodes(nodes));
        let is_lost = |node: Option<&Arc<str>>| self.nodes.is_none() || node.is_some_and(|node| lost.contains(&**node));
        let (dependents, mut holders) = (facts.storage.dependents_of(&driver)?, Vec::new());

        // The pods of a workload that goes with the change do not hold it. Nor do pods that are going hold a removal
        // which has begun, since each of its writes waits for them.
        let is_resuming = state.removing && matches!(change.scope, Scope::Removal { .. });
        let counts =
            |pod: &&Consumer| !((is_resuming && pod.is_going()) || change.gone.iter().any(|id| pod.belongs_to(id)));
        let mut users: foldhash::HashMap<&str, (&Consumer, u32)> = foldhash::HashMap::default();
        for pod in mounts.pods().filter(counts) {
            for claim in &pod.claims {
                users.entry(claim).and_modify(|(_, more)| *more += 1).or_insert((pod, 0));
            }
            let holder = match (self.service, &pod.node) {
                (Some(NodePlugin | Mounter), Some(node)) if self.nodes.is_some() || self.service == Some(Mounter) => {
                    is_lost(Some(node)).then_some(Holder::PodOnLostNode(pod))
                }
                (None | Some(NodePlugin), _) if self.nodes.is_none() && mounts.is_inline(pod) => Some(Holder::Pod(pod)),
                _ => None,
            };
            holders.extend(holder);
        }

        let users_of = |volume: &Volume| volume.claim.as_deref().and_then(|claim| users.get(claim)).copied();
        holders.extend(volumes.into_iter().map(|volume| Holder::Volume(volume, users_of(volume))));

        for dependent in dependents {
            let is_attachment = dependent.kind == DependentKind::VolumeAttachment;
            let is_stranded = match self.service {
                None | Some(Controller) => true,
                Some(NodePlugin | Attacher) => is_attachment && is_lost(dependent.node.as_ref()),
                // A snapshotter on each node handles that node's snapshots, and the content does not say which.
                Some(Snapshotter) => !is_attachment,
                Some(Mounter | Provisioner | SnapshotController) => false,
            };
            holders.extend(is_stranded.then_some(Holder::Dependent(dependent)));
        }
        Holder::arrange(&mut holders);
        Ok(holders)
    }

    fn needing_volumes<'a>(
        &self,
        state: &State,
        change: &Change<'_>,
        facts: &'a ReconcileFacts,
    ) -> Step<Vec<&'a Volume>> {
        use Service::{Attacher, Controller, Mounter, NodePlugin, Provisioner, SnapshotController, Snapshotter};

        let (nodes, volumes) = (facts.nodes()?, facts.storage.volumes_of(self.driver)?);
        let attaches = self.service == Some(Attacher) && attaches(self.driver, state, change, facts)?;
        let mut by_affinity = BTreeMap::new();
        let is_stranded = |volume: &&'a Volume| {
            let needs = match self.service {
                None | Some(NodePlugin | Controller) => true,
                Some(Provisioner) => volume.is_deleted_with_claim,
                Some(Attacher) => attaches,
                Some(Mounter | Snapshotter | SnapshotController) => false,
            };
            let affinity = volume.affinity.as_deref();
            needs
                && drivers::counts(volume)
                && *by_affinity.entry(affinity).or_insert_with(|| self.leaves_no_home(affinity, nodes))
        };
        Ok(volumes.iter().map(AsRef::as_ref).filter(is_stranded).collect())
    }

    fn lost_nodes<'a>(&self, nodes: &'a NodeSet) -> BTreeSet<&'a str> {
        let fits = self.nodes.iter().flat_map(|[before, after]| before.iter().zip(after));
        nodes.nodes.keys().zip(fits).filter(|(_, (before, after))| after < before).map(|(name, _)| &**name).collect()
    }

    /// Whether a volume of this node affinity is served worse on all the nodes that can reach it.
    fn leaves_no_home(&self, affinity: Option<&str>, nodes: &NodeSet) -> bool {
        let Some([before, after]) = &self.nodes else { return true };
        let selector = affinity.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let homes: Vec<bool> = nodes.nodes.iter().map(|(name, node)| selects(&selector, name, node)).collect();
        let best = |fits: &[Fit]| fits.iter().zip(&homes).filter(|(_, is_home)| **is_home).map(|(fit, _)| *fit).max();
        best(after) < best(before)
    }

    fn describe(&self, names_driver: bool, nodes: &NodeSet) -> String {
        let Some(service) = self.service else { return "dropping a CSIDriver".to_owned() };
        let part = match service {
            Service::NodePlugin => "node plugin",
            Service::Mounter => "DaemonSet that serves the mounts",
            Service::Controller => "controller",
            Service::Provisioner => "provisioner",
            Service::Attacher => "attacher",
            Service::Snapshotter => "snapshotter",
            Service::SnapshotController => "snapshot controller",
        };
        let of = if names_driver && !self.driver.is_empty() { format!(" of {}", self.driver) } else { String::new() };
        match self.nodes {
            None => format!("dropping the last {part}{of}"),
            Some(_) => format!("taking the {part}{of} off {}", listing(&Vec::from_iter(self.lost_nodes(nodes)))),
        }
    }
}

/// Whether the driver's volumes will have to be attached. They do unless its CSIDriver says otherwise.
fn attaches(driver: &str, state: &State, change: &Change<'_>, facts: &ReconcileFacts) -> Step<bool> {
    let (id, target) = (CSI_DRIVER.id(None, driver), facts.revision(state.target.as_ref())?);
    let mut desired = change.put.iter().copied().chain(target.into_iter().flat_map(|target| &target.objects));
    Ok(match desired.find(|object| object.id() == id) {
        Some(object) => requires_attachment(object),
        None => facts.live(&CSI_DRIVER.api_version, &id)?.is_none_or(requires_attachment),
    })
}
