//! The cluster's storage: which volumes, attachments, snapshots and pods depend on which driver.

mod attachment;
mod persistent_volume;
mod seen;
#[cfg(test)]
mod tests;
mod usage;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use foldhash::HashMap;

pub(crate) use self::attachment::AttachmentStep;
pub(crate) use self::persistent_volume::PersistentVolume;
pub use self::usage::Usage;
pub use self::views::{Consumer, Dependent, Volume};
pub(crate) use self::views::{DependentKind, MountStage, claim_name, claims_of};
use super::refusal::Refusal;

/// As much of the cluster's storage as has been read. A part that has not been read is never taken to be empty: a
/// question about it gives [`Unknown`].
#[derive(Clone, Debug, Default)]
pub struct StorageGraph {
    /// By driver.
    pub volumes: BTreeMap<String, Known<Volume>>,
    /// The volumes that are bound, by class.
    pub bound_volumes: BTreeMap<String, Known<Volume>>,
    /// By driver.
    pub dependents: BTreeMap<String, Known<Dependent>>,
    /// Of every driver.
    pub consumers: Known<Consumer>,
    /// The snapshots and contents of every driver.
    pub snapshots: Known<Dependent>,
    /// Of every driver, and of none.
    pub all_volumes: Known<Volume>,
    /// It may be that of an earlier graph, which saves work and changes no answer.
    pub usage: Arc<Mutex<Usage>>,
    /// The drivers of all those volumes. A decision asks for them often.
    drivers: OnceLock<BTreeSet<Arc<str>>>,
}

/// One part of the graph, which is read as a whole.
#[derive(Clone, Debug, Default)]
pub enum Known<T> {
    #[default]
    NotRead,
    Unreadable(Refusal),
    Read(Arc<Vec<Arc<T>>>),
}

/// Why the graph cannot answer a question.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unknown {
    NotRead(StoragePart),
    Unreadable(Refusal),
}

/// Names one part of the graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoragePart {
    Volumes { driver: String },
    BoundVolumes { class: String },
    Dependents { driver: String },
    Consumers,
    Snapshots,
    AllVolumes,
}

/// The volumes of some drivers, and the pods that may use them.
#[derive(Debug, Default)]
pub struct Mounts<'a> {
    drivers: Vec<String>,
    pub(crate) volumes: Vec<&'a Volume>,
    consumers: &'a [Arc<Consumer>],
    /// Each claim's volume. It is made when it is first needed.
    by_claim: OnceLock<HashMap<&'a str, &'a Volume>>,
}

impl StorageGraph {
    pub fn volumes_of(&self, driver: &str) -> Result<&[Arc<Volume>], Unknown> {
        Known::items(self.volumes.get(driver), || StoragePart::Volumes { driver: driver.into() })
    }

    pub fn bound_in(&self, class: &str) -> Result<&[Arc<Volume>], Unknown> {
        Known::items(self.bound_volumes.get(class), || StoragePart::BoundVolumes { class: class.into() })
    }

    /// The drivers' attachments, and then their snapshots.
    pub fn dependents_of(&self, drivers: &[String]) -> Result<Vec<&Dependent>, Unknown> {
        let mut all = Vec::new();
        for driver in drivers {
            let part = || StoragePart::Dependents { driver: driver.clone() };
            all.extend(Known::items(self.dependents.get(driver), part)?.iter().map(AsRef::as_ref));
        }
        all.sort_by_key(|dependent| dependent.kind);
        Ok(all)
    }

    pub(crate) fn snapshots(&self) -> Result<&[Arc<Dependent>], Unknown> {
        Known::items(Some(&self.snapshots), || StoragePart::Snapshots)
    }

    /// The names of the drivers that have volumes.
    pub(crate) fn drivers(&self) -> Result<BTreeSet<&str>, Unknown> {
        let volumes = self.all_volumes()?;
        let drivers = self.drivers.get_or_init(|| {
            let runs = volumes.chunk_by(|first, second| Arc::ptr_eq(&first.driver, &second.driver));
            let names: foldhash::HashSet<&Arc<str>> = runs.map(|run| &run[0].driver).collect();
            names.into_iter().filter(|name| !name.is_empty()).cloned().collect()
        });
        Ok(drivers.iter().map(AsRef::as_ref).collect())
    }

    /// Whether the pod has mounted a claim for which no volume is known, so that it may be any driver's.
    pub(crate) fn has_unknown_mount(&self, pod: &Consumer) -> Result<bool, Unknown> {
        if pod.claims.is_empty() || pod.stage == MountStage::Mounting {
            return Ok(false);
        }
        let volumes = self.all_volumes()?;
        Ok(pod.claims.iter().any(|claim| volumes.iter().all(|volume| volume.claim.as_ref() != Some(claim))))
    }

    pub fn mounts_of(&self, drivers: &[String]) -> Result<Mounts<'_>, Unknown> {
        let unused = self.mounts_without_pods(drivers)?;
        Ok(Mounts { consumers: Known::items(Some(&self.consumers), || StoragePart::Consumers)?, ..unused })
    }

    /// The pods that use the drivers, by node. `counts` chooses among their volumes, and must not vary.
    pub(crate) fn usage(
        &self,
        drivers: &[String],
        counts: fn(&Volume) -> bool,
    ) -> Result<MutexGuard<'_, Usage>, Unknown> {
        let of = |driver: &String| {
            Known::shared(self.volumes.get(driver), || StoragePart::Volumes { driver: driver.clone() }).cloned()
        };
        let volumes = drivers.iter().map(of).collect::<Result<_, _>>()?;
        let mut usage = self.usage.lock().unwrap_or_else(PoisonError::into_inner);
        usage.update(drivers, volumes, counts, Known::shared(Some(&self.consumers), || StoragePart::Consumers)?);
        Ok(usage)
    }

    /// The drivers' volumes alone, for a caller that has its own pods to give to [`Mounts::among`].
    pub(crate) fn mounts_without_pods(&self, drivers: &[String]) -> Result<Mounts<'_>, Unknown> {
        let mut volumes = Vec::new();
        for driver in drivers {
            volumes.extend(self.volumes_of(driver)?.iter().map(AsRef::as_ref));
        }
        Ok(Mounts { drivers: drivers.to_vec(), volumes, ..Mounts::default() })
    }

    fn all_volumes(&self) -> Result<&[Arc<Volume>], Unknown> {
        Known::items(Some(&self.all_volumes), || StoragePart::AllVolumes)
    }
}

impl<T> Known<T> {
    fn items(known: Option<&Self>, part: impl FnOnce() -> StoragePart) -> Result<&[Arc<T>], Unknown> {
        Self::shared(known, part).map(|items| items.as_slice())
    }

    fn shared(known: Option<&Self>, part: impl FnOnce() -> StoragePart) -> Result<&Arc<Vec<Arc<T>>>, Unknown> {
        match known {
            None | Some(Self::NotRead) => Err(Unknown::NotRead(part())),
            Some(Self::Unreadable(refusal)) => Err(Unknown::Unreadable(refusal.clone())),
            Some(Self::Read(items)) => Ok(items),
        }
    }
}

impl<'a> Mounts<'a> {
    /// The same volumes, with other pods.
    pub(crate) fn among(self, consumers: &'a [Arc<Consumer>]) -> Self {
        Self { consumers, ..self }
    }

    /// The pods that use the drivers, through a claim or inline.
    pub(crate) fn pods(&self) -> impl Iterator<Item = &'a Consumer> {
        let uses = |pod: &&Consumer| self.volumes_of(pod).next().is_some();
        self.consumers.iter().map(AsRef::as_ref).filter(uses)
    }

    /// The volumes that the pod's claims are bound to.
    pub(crate) fn claimed_by<'b>(&'b self, pod: &'b Consumer) -> impl Iterator<Item = &'b Volume> {
        pod.claims.iter().filter_map(|claim| self.bound_to(claim))
    }

    /// The names of those pods, by node.
    pub fn pods_by_node(&self) -> BTreeMap<&'a str, Vec<&'a str>> {
        let mut nodes: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (node, pod) in self.pods().filter_map(|pod| Some((pod.node.as_ref()?, pod))) {
            nodes.entry(node).or_default().push(&pod.name);
        }
        nodes
    }

    /// The volumes that pods on these nodes have mounted. An inline one goes by its pod and its place in it.
    pub(crate) fn mounted_on(&self, nodes: &BTreeSet<&str>) -> Vec<String> {
        let mut mounted = BTreeSet::new();
        for pod in self.consumers.iter().filter(|pod| pod.node.as_deref().is_some_and(|node| nodes.contains(node))) {
            mounted.extend(pod.claims.iter().filter_map(|claim| self.volume_of(claim)).map(Into::into));
            let inline = pod.inline.iter().filter(|(_, driver)| self.drivers.contains(driver)).enumerate();
            mounted.extend(inline.map(|(index, _)| format!("{} (inline {})", pod.name, index + 1)));
        }
        mounted.into_iter().collect()
    }

    /// The pod's volumes that are the drivers', by the names that the kubelet uses in events.
    pub(crate) fn volumes_of<'b>(&'b self, pod: &'b Consumer) -> impl Iterator<Item = &'b str> {
        let inline = pod.inline.iter().filter(|(_, driver)| self.drivers.contains(driver)).map(|(name, _)| &**name);
        pod.claims.iter().filter_map(|claim| self.volume_of(claim)).chain(inline)
    }

    fn volume_of<'b>(&'b self, claim: &str) -> Option<&'b str> {
        Some(&self.bound_to(claim)?.name)
    }

    fn bound_to(&self, claim: &str) -> Option<&'a Volume> {
        let index = || {
            let mut index = HashMap::default();
            index.reserve(self.volumes.len());
            index.extend(self.volumes.iter().filter_map(|volume| Some((volume.claim.as_deref()?, *volume))));
            index
        };
        self.by_claim.get_or_init(index).get(claim).copied()
    }

    /// Whether the pod has an inline volume of the drivers, which no PersistentVolume stands for.
    pub(crate) fn is_inline(&self, pod: &Consumer) -> bool {
        pod.inline.iter().any(|(_, driver)| self.drivers.contains(driver))
    }
}
