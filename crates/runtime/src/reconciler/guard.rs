//! The removal guard: nothing that a volume in use depends on goes without an explicit override.

use std::collections::BTreeSet;

use csikeeper_core::model::health::NodeSet;
use csikeeper_core::model::storage::{Consumer, Known, StorageGraph, Volume};
use csikeeper_core::model::topology::DriverTopology;
use csikeeper_core::object::names::listing;
use csikeeper_core::reconcile::guard::loss::Loss;
use csikeeper_core::reconcile::{guard, probe};
use csikeeper_core::state::Revision;
use csikeeper_core::{Input, ObjectId, Problem, Reason};

use super::Pass;
use super::waves::Trip;
use crate::cluster::client::Error;
use crate::cluster::watch::Source;
use crate::cluster::watch::views::{self, Deleting};

/// The kinds whose objects name a driver that must outlive them, each with the versions that it may be served in.
const DEPENDENTS: &[(&str, &str, &[&str])] = &[
    ("storage.k8s.io", "VolumeAttachment", &["v1"]),
    ("snapshot.storage.k8s.io", "VolumeSnapshotContent", &["v1", "v1beta1"]),
    ("groupsnapshot.storage.k8s.io", "VolumeGroupSnapshotContent", &["v1", "v1beta2", "v1beta1"]),
];

impl Pass<'_> {
    /// Why the whole driver cannot be removed yet.
    pub(super) async fn hold_removal(&mut self) -> Result<Option<Problem>, Error> {
        if !self.state.inventory.iter().any(|entry| entry.id().group == "apps") {
            return Ok(None);
        }
        self.hold(&Loss::WholeDriver, &NodeSet::default()).await
    }

    /// Why the driver cannot lose what a new revision takes from it.
    pub(super) async fn hold_change(&mut self, revision: &Revision) -> Result<Option<Problem>, Error> {
        let cluster = self.observe_nodes().await?;
        // Pods of either may be running.
        for id in [self.state.target.clone(), self.state.good.clone()].into_iter().flatten() {
            let old = self.memory.store.revision(&id).await?;
            let Some(loss) = old.and_then(|old| {
                Loss::between(&DriverTopology::of(&old.objects), &DriverTopology::of(&revision.objects), &cluster)
            }) else {
                continue;
            };
            if let Some(problem) = self.hold(&loss, &cluster).await? {
                return Ok(Some(problem));
            }
        }
        Ok(None)
    }

    /// A bound volume of this StorageClass, if it is one. Its claim cannot be resized without the class.
    pub(super) async fn class_in_use(&mut self, id: &ObjectId) -> Result<Option<String>, Error> {
        if !id.is("storage.k8s.io", "StorageClass") || self.controls.forced {
            return Ok(None);
        }
        let volumes = self.reads.all::<Volume>(&views::volumes()).await?;
        Ok(volumes.into_iter().find(|(_, volume)| volume.bound_class.as_ref() == Some(&id.name)).map(|(name, _)| name))
    }

    /// Nodes that have lost the plugin to an edit of their own labels or taints, while pods there use it.
    pub(super) async fn abandoned_nodes(&mut self, trip: &Trip<'_>) -> Result<Option<Problem>, Error> {
        if self.state.good.is_none() || !trip.plan.has_node_plugin() {
            return Ok(None);
        }
        // A node that was found without the plugin and without users is not looked at again, so that no watch of all
        // pods runs for the sake of nodes that never had it.
        let uncovered = DriverTopology::of(trip.applied.iter().copied()).uncovered(&trip.cluster);
        self.memory.unused_nodes.retain(|node| uncovered.contains(node));
        let suspects: BTreeSet<String> = &uncovered - &self.memory.unused_nodes;
        if suspects.is_empty() {
            return Ok(None);
        }
        let usage = self.usage().await?;
        let users = usage.mounts_of(&self.drivers()).unwrap_or_default().pods_by_node();
        let (used, unused): (BTreeSet<String>, _) =
            suspects.into_iter().partition(|node| users.contains_key(node.as_str()));
        self.memory.unused_nodes.extend::<BTreeSet<String>>(unused);
        let pods: Vec<String> = used
            .iter()
            .flat_map(|node| users[node.as_str()].iter().map(move |pod| format!("{pod} on {node}")))
            .collect();
        Ok((!pods.is_empty()).then(|| {
            let cause = "the node plugin no longer matches a node on which pods use it, so they cannot unmount";
            Problem::new(
                Reason::VolumesInUse,
                format!("{cause}: {}; restore the node's labels or taints", listing(&pods)),
            )
        }))
    }

    /// Whether the resource is being deleted only because its CRD is. That is an uninstall of the operator.
    pub(super) async fn definition_is_going(&mut self) -> Result<bool, Error> {
        let definition = self.memory.controller.definition::<Deleting>(&mut self.reads).await?;
        Ok(definition.is_some_and(|definition| definition.0))
    }

    /// The drivers' volumes, and the pods that have volumes. Reading it starts a watch of all pods, so it is read only
    /// while a decision needs it.
    pub(super) async fn usage(&mut self) -> Result<StorageGraph, Error> {
        let mut usage = StorageGraph::default();
        for driver in self.drivers() {
            let mut volumes = self.reads.topic::<Volume>(&views::volumes(), &driver).await?;
            volumes.retain(|volume| !volume.claim_name().is_some_and(probe::is_probe_claim));
            usage.volumes.insert(driver, Known::Read(volumes));
        }
        let pods = self.reads.all::<Consumer>(&views::pods(None)).await?;
        usage.consumers = Known::Read(pods.into_iter().map(|(_, pod)| pod).collect());
        Ok(usage)
    }

    pub(super) fn drivers(&self) -> Vec<String> {
        let drivers: BTreeSet<&String> = self.state.drivers().chain([&self.memory.owner.name]).collect();
        drivers.into_iter().cloned().collect()
    }

    async fn hold(&mut self, loss: &Loss, cluster: &NodeSet) -> Result<Option<Problem>, Error> {
        if self.controls.forced || !self.memory.controller.is_driver {
            return Ok(None);
        }
        let cause = match self.usage_with_dependents().await {
            Ok(usage) => match loss.stranded(
                &usage.mounts_of(&self.drivers()).unwrap_or_default(),
                &usage.dependents_of(&self.drivers()).unwrap_or_default(),
                cluster,
            ) {
                holders if holders.is_empty() => return Ok(None),
                holders => format!("by {}, and goes on once those are gone", listing(&holders)),
            },
            Err(error @ Error::Refused(_)) => {
                self.retry_later();
                format!("because the operator cannot tell whether volumes are in use: {error}")
            }
            Err(error) => return Err(error),
        };
        Ok(Some(guard::held(&loss.to_string(), &cause, &self.memory.owner, self.controls.generation)))
    }

    async fn usage_with_dependents(&mut self) -> Result<StorageGraph, Error> {
        let mut usage = self.usage().await?;
        let mut found: Vec<_> = self.drivers().into_iter().map(|driver| (driver, Vec::new())).collect();
        for (group, kind, versions) in DEPENDENTS {
            for version in *versions {
                let Some(kind) = self.served(&Input::all(&format!("{group}/{version}"), kind)).await? else { continue };
                for (driver, dependents) in &mut found {
                    match self.reads.topic(&Source::all((*kind).clone()), driver).await {
                        // The CRD has been deleted since, and its objects with it.
                        Err(error) if error.code() == Some(404) => self.shared.discovery.forget(&kind),
                        found => dependents.extend(found?),
                    }
                }
                break;
            }
        }
        usage.dependents.extend(found.into_iter().map(|(driver, found)| (driver, Known::Read(found))));
        Ok(usage)
    }
}
