//! What is kept of a volume, of an object that depends on a driver, and of a pod that has volumes.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::persistent_volume::{PersistentVolume, driver_of};
use crate::object::items;

/// A PersistentVolume.
#[derive(Debug, PartialEq, Eq)]
pub struct Volume {
    /// Empty if no CSI driver serves it.
    pub driver: String,
    pub name: String,
    /// Its StorageClass. `None` unless it is bound.
    pub bound_class: Option<String>,
    /// As `namespace/name`.
    pub(crate) claim: Option<String>,
    /// Its required node affinity, as JSON.
    pub(crate) affinity: Option<Box<str>>,
}

/// A VolumeAttachment, or the content of a snapshot or group snapshot.
#[derive(Debug, PartialEq, Eq)]
pub struct Dependent {
    pub driver: String,
    pub(crate) kind: DependentKind,
    pub(crate) name: String,
    pub(crate) node: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[allow(clippy::enum_variant_names, reason = "they are the names of the kinds")]
pub(crate) enum DependentKind {
    VolumeAttachment,
    VolumeSnapshotContent,
    VolumeGroupSnapshotContent,
}

/// A pod that has not ended and has claims or inline CSI volumes. Other pods are not kept.
#[derive(Debug, PartialEq, Eq)]
pub struct Consumer {
    pub(crate) name: String,
    pub(crate) node: Option<String>,
    /// Each as `namespace/name`.
    pub(crate) claims: Vec<String>,
    /// The driver of each inline volume.
    pub(crate) inline: Vec<String>,
}

impl Volume {
    pub fn claim_name(&self) -> Option<&str> {
        Some(self.claim.as_ref()?.split_once('/')?.1)
    }

    pub fn of(volume: &Value) -> Option<Self> {
        Self::from_parsed(&PersistentVolume::of(volume))
    }

    pub(super) fn from_parsed(volume: &PersistentVolume<'_>) -> Option<Self> {
        Some(Self {
            driver: volume.driver().or(volume.migrated_to()).unwrap_or_default().to_owned(),
            name: volume.name()?.to_owned(),
            bound_class: volume.class().filter(|_| volume.is_bound()).map(Into::into),
            claim: volume.claim(),
            affinity: volume.required_affinity().map(|required| required.to_string().into()),
        })
    }
}

impl Dependent {
    pub fn of(object: &Value) -> Option<Self> {
        let spec = &object["spec"];
        Some(Self {
            driver: spec["attacher"].as_str().or(spec["driver"].as_str())?.to_owned(),
            kind: DependentKind::deserialize(&object["kind"]).ok()?,
            name: object["metadata"]["name"].as_str()?.to_owned(),
            node: spec["nodeName"].as_str().map(Into::into),
        })
    }
}

impl fmt::Display for Dependent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.name)
    }
}

impl Consumer {
    pub fn of(pod: &Value) -> Option<Self> {
        let (namespace, name) = (pod["metadata"]["namespace"].as_str()?, pod["metadata"]["name"].as_str()?);
        let volumes = items(&pod["spec"]["volumes"]);
        let claim = |volume: &Value| match volume["persistentVolumeClaim"]["claimName"].as_str() {
            Some(claim) => Some(format!("{namespace}/{claim}")),
            None => volume.get("ephemeral").and(volume["name"].as_str()).map(|own| format!("{namespace}/{name}-{own}")),
        };
        let consumer = Self {
            name: format!("{namespace}/{name}"),
            node: pod["spec"]["nodeName"].as_str().map(Into::into),
            claims: volumes.iter().filter_map(claim).collect(),
            inline: volumes.iter().filter_map(driver_of).map(Into::into).collect(),
        };
        // A pod that is being deleted is Succeeded or Failed before its volumes are unmounted.
        let ended = matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
            && pod["metadata"]["deletionTimestamp"].is_null();
        (!(ended || consumer.claims.is_empty() && consumer.inline.is_empty())).then_some(consumer)
    }
}
