//! Filling a [`StorageGraph`] one object at a time, and asking what it has seen so far.
//!
//! The answers here are lower bounds. They can show that something depends on a driver, and never that nothing does,
//! so they serve `doctor`, which reports what it can, and not the guard.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::{Consumer, Known, Mounts, PersistentVolume, StorageGraph, Volume};

impl StorageGraph {
    /// Adds a PersistentVolume and returns its view, unless no CSI driver serves it.
    pub(crate) fn add_volume(&mut self, volume: &Value) -> Option<Arc<Volume>> {
        let parsed = PersistentVolume::of(volume);
        let volume = Arc::new(Volume::from_parsed(&parsed).filter(|volume| !volume.driver.is_empty())?);
        self.volumes.entry(volume.driver.to_string()).or_default().push(Arc::clone(&volume));
        if parsed.is_bound() {
            self.bound_volumes.entry(parsed.class().unwrap_or_default().into()).or_default().push(Arc::clone(&volume));
        }
        Some(volume)
    }

    pub(crate) fn add_consumer(&mut self, consumer: Consumer) {
        self.consumers.push(Arc::new(consumer));
    }

    pub(crate) fn volumes_seen(&self, driver: &str) -> &[Arc<Volume>] {
        self.volumes.get(driver).map_or(&[], Known::seen)
    }

    /// The names of the bound volumes, with or without a class.
    pub(crate) fn bound_seen(&self) -> BTreeSet<&str> {
        self.bound_volumes.values().flat_map(Known::seen).map(|volume| &*volume.name).collect()
    }

    pub(crate) fn mounts_seen(&self, driver: &str) -> Mounts<'_> {
        let volumes = self.volumes_seen(driver).iter().map(AsRef::as_ref).collect();
        Mounts { drivers: vec![driver.to_owned()], volumes, consumers: self.consumers.seen(), ..Mounts::default() }
    }
}

impl<T> Known<T> {
    /// A part that is unreadable stays so, since one item does not make it whole.
    fn push(&mut self, item: Arc<T>) {
        match self {
            Self::NotRead => *self = Self::Read(vec![item].into()),
            Self::Read(items) => Arc::make_mut(items).push(item),
            Self::Unreadable(_) => {}
        }
    }

    fn seen(&self) -> &[Arc<T>] {
        match self {
            Self::Read(items) => items,
            Self::NotRead | Self::Unreadable(_) => &[],
        }
    }
}
