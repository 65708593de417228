//! Reading the parts of the storage graph.

use std::sync::Arc;

use csikeeper_core::model::storage::{Dependent, Known, StorageGraph, StoragePart, Volume};
use csikeeper_core::object::keys::{GROUP_SNAPSHOT_GROUP, SNAPSHOT_GROUP, STORAGE_GROUP};

use super::Cluster;
use super::client::Error;
use super::watch::{Reads, Source, views};

/// A group, a kind, and the versions that it may be served in.
type VersionedKind = (&'static str, &'static str, &'static [&'static str]);

const CONTENT: VersionedKind = (SNAPSHOT_GROUP, "VolumeSnapshotContent", &["v1", "v1beta1"]);
const GROUP_CONTENT: VersionedKind =
    (GROUP_SNAPSHOT_GROUP, "VolumeGroupSnapshotContent", &["v1", "v1beta2", "v1beta1"]);
/// The kinds whose objects name a driver that must outlive them.
const DEPENDENTS: &[VersionedKind] = &[(STORAGE_GROUP, "VolumeAttachment", &["v1"]), CONTENT, GROUP_CONTENT];
const SNAPSHOTS: &[VersionedKind] = &[
    CONTENT,
    GROUP_CONTENT,
    (SNAPSHOT_GROUP, "VolumeSnapshot", CONTENT.2),
    (GROUP_SNAPSHOT_GROUP, "VolumeGroupSnapshot", GROUP_CONTENT.2),
];

impl Cluster {
    pub(super) async fn read_storage(
        &mut self,
        part: &StoragePart,
        graph: &mut StorageGraph,
        reads: &mut Reads,
    ) -> Result<(), Error> {
        match part {
            StoragePart::Volumes { driver } => {
                graph.volumes.insert(driver.clone(), known(reads.shared(&views::volumes(), Some(driver)).await)?);
            }
            StoragePart::BoundVolumes { class } => {
                let mut volumes = reads.values::<Volume>(&views::volumes()).await;
                if let Ok(volumes) = &mut volumes {
                    volumes.retain(|volume| volume.bound_class.as_deref() == Some(class));
                }
                graph.bound_volumes.insert(class.clone(), known(volumes)?);
            }
            StoragePart::Dependents { driver } => {
                graph.dependents.insert(driver.clone(), known(self.dependents(DEPENDENTS, Some(driver), reads).await)?);
            }
            StoragePart::Snapshots => graph.snapshots = known(self.dependents(SNAPSHOTS, None, reads).await)?,
            StoragePart::AllVolumes => graph.all_volumes = known(reads.shared(&views::volumes(), None).await)?,
            StoragePart::Consumers => {
                graph.consumers = known(reads.shared(&views::pods(None), None).await)?;
                graph.usage = self.usage.upgrade().unwrap_or_default();
                self.usage = Arc::downgrade(&graph.usage);
                reads.keep(graph.usage.clone());
            }
        }
        Ok(())
    }

    /// The objects of those of `kinds` that are served, for one driver or for all.
    async fn dependents(
        &mut self,
        kinds: &[VersionedKind],
        driver: Option<&str>,
        reads: &mut Reads,
    ) -> Result<Vec<Arc<Dependent>>, Error> {
        let mut dependents = Vec::new();
        for (group, name, versions) in kinds {
            for version in *versions {
                let Some(kind) = self.served(&format!("{group}/{version}"), name, reads.is_current()).await? else {
                    continue;
                };
                let source = Source::all((*kind).clone());
                let found = match driver {
                    Some(driver) => reads.topic(&source, driver).await,
                    None => reads.values(&source).await,
                };
                dependents.extend(self.unless_lost(&kind, found)?);
                break;
            }
        }
        Ok(dependents)
    }
}

fn known<T>(read: Result<impl Into<Arc<Vec<Arc<T>>>>, Error>) -> Result<Known<T>, Error> {
    match read {
        Ok(items) => Ok(Known::Read(items.into())),
        Err(Error::Refused(refusal)) => Ok(Known::Unreadable(refusal)),
        Err(error) => Err(error),
    }
}
