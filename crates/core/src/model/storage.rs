//! The cluster's storage: which volumes, attachments, snapshots and pods depend on which driver.

mod persistent_volume;
mod seen;
#[cfg(test)]
mod tests;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use self::persistent_volume::PersistentVolume;
pub use self::views::{Consumer, Dependent, Volume};
use super::refusal::Refusal;

/// As much of the cluster's storage as has been read. A part that has not been read is never taken to be empty: a
/// question about it gives [`Unknown`].
#[derive(Debug, Default)]
pub struct StorageGraph {
    /// By driver.
    pub volumes: BTreeMap<String, Known<Volume>>,
    /// The volumes that are bound, by class.
    pub bound_volumes: BTreeMap<String, Known<Volume>>,
    /// By driver.
    pub dependents: BTreeMap<String, Known<Dependent>>,
    /// Of every driver.
    pub consumers: Known<Consumer>,
}

/// One part of the graph, which is read as a whole.
#[derive(Debug, Default)]
pub enum Known<T> {
    #[default]
    NotRead,
    Unreadable(Refusal),
    Read(Vec<Arc<T>>),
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
}

/// The volumes of some drivers, and the pods that may use them.
#[derive(Debug, Default)]
pub struct Mounts<'a> {
    drivers: Vec<String>,
    pub(crate) volumes: Vec<&'a Volume>,
    consumers: &'a [Arc<Consumer>],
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

    pub fn mounts_of(&self, drivers: &[String]) -> Result<Mounts<'_>, Unknown> {
        let mut volumes = Vec::new();
        for driver in drivers {
            volumes.extend(self.volumes_of(driver)?.iter().map(AsRef::as_ref));
        }
        let consumers = Known::items(Some(&self.consumers), || StoragePart::Consumers)?;
        Ok(Mounts { drivers: drivers.to_vec(), volumes, consumers })
    }
}

impl<T> Known<T> {
    fn items(known: Option<&Self>, part: impl FnOnce() -> StoragePart) -> Result<&[Arc<T>], Unknown> {
        match known {
            None | Some(Self::NotRead) => Err(Unknown::NotRead(part())),
            Some(Self::Unreadable(refusal)) => Err(Unknown::Unreadable(refusal.clone())),
            Some(Self::Read(items)) => Ok(items),
        }
    }
}

impl<'a> Mounts<'a> {
    /// The pods that use the drivers, by node.
    pub fn pods_by_node(&self) -> BTreeMap<&'a str, Vec<&'a str>> {
        let claims: BTreeSet<&String> = self.volumes.iter().filter_map(|volume| volume.claim.as_ref()).collect();
        let mut nodes: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for pod in self.consumers {
            if let Some(node) = &pod.node
                && (self.is_inline(pod) || pod.claims.iter().any(|claim| claims.contains(claim)))
            {
                nodes.entry(node).or_default().push(&pod.name);
            }
        }
        nodes
    }

    /// The pods that have an inline volume of the drivers, which no PersistentVolume stands for.
    pub(crate) fn inline_pods(&self) -> impl Iterator<Item = &'a str> {
        self.consumers.iter().filter(|pod| self.is_inline(pod)).map(|pod| pod.name.as_str())
    }

    /// The volumes that pods on these nodes have mounted. An inline one goes by its pod and its place in it.
    pub(crate) fn mounted_on(&self, nodes: &BTreeSet<&str>) -> Vec<String> {
        let by_claim: BTreeMap<&String, &String> =
            self.volumes.iter().filter_map(|volume| Some((volume.claim.as_ref()?, &volume.name))).collect();
        let mut mounted = BTreeSet::new();
        for pod in self.consumers.iter().filter(|pod| pod.node.as_deref().is_some_and(|node| nodes.contains(node))) {
            mounted.extend(pod.claims.iter().filter_map(|claim| by_claim.get(claim)).map(|name| (*name).clone()));
            let inline = pod.inline.iter().filter(|driver| self.drivers.contains(driver)).enumerate();
            mounted.extend(inline.map(|(index, _)| format!("{} (inline {})", pod.name, index + 1)));
        }
        mounted.into_iter().collect()
    }

    fn is_inline(&self, pod: &Consumer) -> bool {
        pod.inline.iter().any(|driver| self.drivers.contains(driver))
    }
}
