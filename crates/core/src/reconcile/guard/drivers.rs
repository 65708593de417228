//! Which CSI drivers a resource runs, and what its workloads provide now. None of it rests on an earlier revision.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::kind::CSI_DRIVER;
use crate::model::ownership::Ownership;
use crate::model::provider::{Provider, Service};
use crate::model::selector::selects_labels;
use crate::model::storage::Consumer;
use crate::model::storage::{Mounts, Volume};
use crate::model::topology::driver_named_by;
use crate::model::workload;
use crate::reconcile::{ReconcileFacts, Request, Step, orphans, probe};
use crate::state::{Entry, State};
use crate::{Object, ObjectId};

/// A workload, or a pod that is on its way from one DaemonSet to another.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub(super) id: ObjectId,
    pub(super) provider: Provider,
    /// False for one that is yet to be created.
    pub(super) is_live: bool,
}

impl Source {
    pub(super) fn of(object: &Object, is_live: bool) -> Option<Self> {
        Some(Self { id: object.id(), provider: Provider::of(object.json())?, is_live })
    }

    /// Whether it serves this one of the resource's `drivers`. One that names none of them may serve any.
    pub(super) fn serves(&self, driver: &str, drivers: &[String]) -> bool {
        self.provider.names(driver) || !drivers.iter().any(|other| self.provider.names(other))
    }
}

/// The volumes of the resource's drivers and the pods that use them. Asking for this starts a watch of all pods.
pub(crate) fn mounts<'a>(request: &Request, state: &State, facts: &'a ReconcileFacts) -> Step<Mounts<'a>> {
    mounts_of(&served(request, state, facts)?, facts)
}

/// The drivers that the resource's live workloads serve.
pub(crate) fn served(request: &Request, state: &State, facts: &ReconcileFacts) -> Step<Vec<String>> {
    names(request, state, (&live_workloads(request, state, [], facts)?, &[]), facts)
}

/// As [`mounts`], but only of these pods.
pub(crate) fn mounts_among<'a>(
    request: &Request,
    state: &State,
    pods: &'a [Arc<Consumer>],
    facts: &'a ReconcileFacts,
) -> Step<Mounts<'a>> {
    let drivers = served(request, state, facts)?;
    Ok(facts.storage.mounts_without_pods(&drivers)?.among(pods))
}

/// Leaves out a probe's own volumes.
pub(super) fn mounts_of<'a>(drivers: &[String], facts: &'a ReconcileFacts) -> Step<Mounts<'a>> {
    let mut mounts = facts.storage.mounts_of(drivers)?;
    mounts.volumes.retain(|volume| counts(volume));
    Ok(mounts)
}

/// A probe's own volume holds nothing up.
pub(crate) fn counts(volume: &Volume) -> bool {
    !volume.claim_name().is_some_and(probe::is_probe_claim)
}

/// The live workloads of the inventory and of `also`, and the pods of a handover.
pub(super) fn live(
    request: &Request,
    state: &State,
    also: impl IntoIterator<Item = ObjectId>,
    facts: &ReconcileFacts,
) -> Step<Vec<Source>> {
    let mut sources = live_workloads(request, state, also, facts)?;
    if let Some(handover) = &state.handover {
        let mut pods = orphans::of(handover, facts)?;
        // A pod that a DaemonSet selects is that one's, or soon will be, and would be deleted with it.
        for source in sources.iter().filter(|source| source.provider.node_service().is_some()) {
            if let Some(set) = facts.live("apps/v1", &source.id)? {
                pods.retain(|pod| !selects_labels(&set.json()["spec"]["selector"], |key| pod.label(key)));
            }
        }
        sources.extend(pods.into_iter().filter_map(|pod| Source::of(pod, true)));
    }
    Ok(sources)
}

/// The drivers that these workloads of the resource serve. `new` are objects that may not be in the inventory yet.
///
/// They are the resource's CSIDrivers, and any other driver whose socket a node plugin has. With no CSIDriver, any
/// mention of a driver counts, and so do the resource's name and the drivers that its objects name. If even that gives
/// nothing, the operator cannot tell, and takes every driver that has volumes and no CSIDriver.
pub(super) fn names(
    request: &Request,
    state: &State,
    (sources, new): (&[Source], &[&Object]),
    facts: &ReconcileFacts,
) -> Step<Vec<String>> {
    if !request.is_driver {
        return Ok(Vec::new());
    }
    let mut drivers: BTreeSet<&str> = state.drivers().map(String::as_str).collect();
    let target = facts.revision(state.target.as_ref())?;
    let desired = target.iter().flat_map(|target| &target.objects).chain(new.iter().copied());
    let is_declared = !drivers.is_empty();
    let named: Vec<&str> = desired.filter(|_| !is_declared).filter_map(driver_named_by).collect();
    let is_ours = |driver: &&str| {
        let shows = |Source { provider, .. }: &Source| {
            (provider.provides(Service::NodePlugin) && provider.has_socket_of(driver))
                || (!is_declared && provider.names(driver))
        };
        *driver == request.owner.name || named.contains(driver) || sources.iter().any(shows)
    };
    drivers.extend(known(facts)?.into_iter().filter(is_ours));
    if drivers.is_empty() && !sources.is_empty() {
        for driver in facts.storage.drivers()? {
            if facts.live(&CSI_DRIVER.api_version, &CSI_DRIVER.id(None, driver))?.is_none() {
                drivers.insert(driver);
            }
        }
    }
    if !is_declared {
        // A pod with an inline volume may name a driver that has neither a volume nor a registration.
        drivers.insert(&request.owner.name);
    }
    Ok(drivers.into_iter().map(Into::into).collect())
}

/// The drivers that have volumes or are registered on a node.
pub(super) fn known(facts: &ReconcileFacts) -> Step<BTreeSet<&str>> {
    Ok(facts.storage.drivers()?.into_iter().chain(facts.nodes()?.drivers()).collect())
}

fn live_workloads(
    request: &Request,
    state: &State,
    also: impl IntoIterator<Item = ObjectId>,
    facts: &ReconcileFacts,
) -> Step<Vec<Source>> {
    let ids: BTreeSet<ObjectId> = state.inventory.iter().map(Entry::id).chain(also).collect();
    let mut sources = Vec::new();
    for id in ids.into_iter().filter(workload::is_workload_id) {
        let managed = if facts.is_current { None } else { facts.workload(state, &id)? };
        let provider = match managed {
            Some(view) => Some(view.provider.clone()),
            None if may_exist(request, state, &id, facts)? => {
                let is_ours = |live: &&Object| {
                    request.settings.adopt
                        || request.owns_by_reference(live)
                        || request.owner.claim(live, state.uid(&id)) == Ownership::Ours
                };
                facts.live("apps/v1", &id)?.filter(is_ours).and_then(|live| Provider::of(live.json()))
            }
            None => None,
        };
        sources.extend(provider.map(|provider| Source { id, provider, is_live: true }));
    }
    Ok(sources)
}

/// Whether a workload that the inventory does not vouch for is worth looking up. At a first install it is not.
fn may_exist(request: &Request, state: &State, id: &ObjectId, facts: &ReconcileFacts) -> Step<bool> {
    Ok(facts.is_current || request.settings.adopt || state.uid(id).is_some() || facts.managed("apps/v1", id)?.is_some())
}
