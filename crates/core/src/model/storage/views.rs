//! What is kept of a volume, of an object that depends on a driver, and of a pod that has volumes.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::persistent_volume::{PersistentVolume, driver_of};
use crate::ObjectId;
use crate::model::shared_text::SharedTexts;
use crate::model::workload::workload_of;
use crate::object::clock::seconds;
use crate::object::items;

/// A PersistentVolume.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    /// Empty if no CSI driver serves it.
    pub driver: Arc<str>,
    pub name: Arc<str>,
    /// Its StorageClass. `None` unless it is bound.
    pub bound_class: Option<Arc<str>>,
    /// As `namespace/name`.
    pub(crate) claim: Option<Box<str>>,
    /// Its required node affinity, as JSON.
    pub(crate) affinity: Option<Arc<str>>,
    /// Whether its reclaim policy is `Delete`, which the provisioner carries out.
    pub(crate) is_deleted_with_claim: bool,
}

/// A VolumeAttachment, or a snapshot or group snapshot, or the content of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dependent {
    /// Empty for a snapshot, whose content names the driver.
    pub driver: Arc<str>,
    pub(crate) kind: DependentKind,
    pub name: Arc<str>,
    pub(crate) node: Option<Arc<str>>,
    /// The class of a content.
    pub(crate) class: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[allow(clippy::enum_variant_names, reason = "they are the names of the kinds")]
pub(crate) enum DependentKind {
    VolumeAttachment,
    VolumeSnapshotContent,
    VolumeGroupSnapshotContent,
    VolumeSnapshot,
    VolumeGroupSnapshot,
}

/// A pod that has not ended and has claims or inline CSI volumes. Other pods are not kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consumer {
    /// As `namespace/name`.
    pub name: Arc<str>,
    pub(crate) node: Option<Arc<str>>,
    /// Each as `namespace/name`, and each once.
    pub(crate) claims: Box<[Box<str>]>,
    /// The name and the driver of each inline volume.
    pub(crate) inline: Box<[(String, String)]>,
    /// What it belongs to, as `Kind/name`.
    pub(crate) workload: Option<Arc<str>>,
    pub(crate) stage: MountStage,
}

/// Where a pod is in the use of its volumes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MountStage {
    /// No container has been started, which the kubelet does once all volumes are mounted.
    Mounting,
    Mounted,
    /// It has been deleted, and its containers are stopping or a finalizer holds it.
    Stopping,
    /// It has been deleted and its containers ended at this time, so only its volumes can hold it.
    Unmounting(i64),
}

impl Volume {
    pub fn share(&mut self, texts: &mut SharedTexts) {
        texts.share([&mut self.driver].into_iter().chain(&mut self.bound_class).chain(&mut self.affinity));
    }

    pub fn claim_name(&self) -> Option<&str> {
        Some(self.claim.as_ref()?.split_once('/')?.1)
    }

    pub fn of(volume: &Value) -> Option<Self> {
        Self::from_parsed(&PersistentVolume::of(volume))
    }

    pub(super) fn from_parsed(volume: &PersistentVolume<'_>) -> Option<Self> {
        Some(Self {
            driver: volume.driver().or(volume.migrated_to()).unwrap_or_default().into(),
            name: volume.name()?.into(),
            bound_class: volume.class().filter(|_| volume.is_bound()).map(Into::into),
            claim: volume.claim().map(Into::into),
            affinity: volume.required_affinity().map(|required| required.to_string().into()),
            is_deleted_with_claim: volume.is_deleted_with_claim(),
        })
    }
}

impl Dependent {
    pub fn share(&mut self, texts: &mut SharedTexts) {
        texts.share([&mut self.driver].into_iter().chain(&mut self.node).chain(&mut self.class));
    }

    pub fn of(object: &Value) -> Option<Self> {
        let (metadata, spec) = (&object["metadata"], &object["spec"]);
        let name = metadata["name"].as_str()?;
        let class = spec["volumeSnapshotClassName"].as_str().or(spec["volumeGroupSnapshotClassName"].as_str());
        Some(Self {
            driver: spec["attacher"].as_str().or(spec["driver"].as_str()).unwrap_or_default().into(),
            kind: DependentKind::deserialize(&object["kind"]).ok()?,
            name: metadata["namespace"]
                .as_str()
                .map_or(name.to_owned(), |namespace| format!("{namespace}/{name}"))
                .into(),
            node: spec["nodeName"].as_str().map(Into::into),
            class: class.map(Into::into),
        })
    }
}

impl fmt::Display for Dependent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.name)
    }
}

impl Consumer {
    pub fn share(&mut self, texts: &mut SharedTexts) {
        texts.share(self.node.iter_mut().chain(&mut self.workload));
    }

    pub fn of(pod: &Value) -> Option<Self> {
        let (namespace, name) = (pod["metadata"]["namespace"].as_str()?, pod["metadata"]["name"].as_str()?);
        let (volumes, claims) = (items(&pod["spec"]["volumes"]), claims_of(pod).collect::<BTreeSet<_>>());
        let inline =
            |volume: &Value| Some((volume["name"].as_str().unwrap_or_default().into(), driver_of(volume)?.into()));
        let consumer = Self {
            name: format!("{namespace}/{name}").into(),
            node: pod["spec"]["nodeName"].as_str().map(Into::into),
            claims: claims.iter().map(|claim| [namespace, claim].join("/").into()).collect(),
            inline: volumes.iter().filter_map(inline).collect(),
            workload: workload_of(pod).map(Into::into),
            stage: MountStage::of(pod),
        };
        // A pod that is being deleted is Succeeded or Failed before its volumes are unmounted.
        let ended = matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
            && pod["metadata"]["deletionTimestamp"].is_null();
        (!(ended || consumer.claims.is_empty() && consumer.inline.is_empty())).then_some(consumer)
    }

    /// Whether it is this object, or one of this object's pods.
    pub(crate) fn belongs_to(&self, id: &ObjectId) -> bool {
        let Some((namespace, name)) = self.name.split_once('/') else { return false };
        let owner = self.workload.as_deref().and_then(|workload| workload.split_once('/')).unwrap_or(("Pod", name));
        id.namespace.as_deref() == Some(namespace) && owner == (&*id.kind, &*id.name)
    }

    pub(crate) fn is_going(&self) -> bool {
        matches!(self.stage, MountStage::Stopping | MountStage::Unmounting(_))
    }
}

impl MountStage {
    pub(crate) fn of(pod: &Value) -> Self {
        let (metadata, status) = (&pod["metadata"], &pod["status"]);
        let containers = || items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
        let Some(deadline) = seconds(&metadata["deletionTimestamp"]) else {
            let is_early = |container: &Value| {
                matches!(
                    container["state"]["waiting"]["reason"].as_str(),
                    Some("ContainerCreating" | "PodInitializing")
                )
            };
            return if status["phase"] == "Pending" && containers().all(is_early) {
                Self::Mounting
            } else {
                Self::Mounted
            };
        };
        if !matches!(status["phase"].as_str(), Some("Succeeded" | "Failed"))
            || !items(&metadata["finalizers"]).is_empty()
        {
            return Self::Stopping;
        }
        let deleted = deadline - metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
        let ended = containers().filter_map(|container| seconds(&container["state"]["terminated"]["finishedAt"]));
        Self::Unmounting(ended.fold(deleted, i64::max))
    }
}

/// The names of a pod's claims.
pub(crate) fn claims_of(pod: &Value) -> impl Iterator<Item = String> {
    let name = pod["metadata"]["name"].as_str().unwrap_or_default();
    items(&pod["spec"]["volumes"]).iter().filter_map(move |volume| claim_name(name, volume))
}

/// The claim that a volume of this pod names, or that Kubernetes creates for it if it is ephemeral.
pub(crate) fn claim_name(pod: &str, volume: &Value) -> Option<String> {
    match volume["persistentVolumeClaim"]["claimName"].as_str() {
        Some(claim) => Some(claim.to_owned()),
        None => volume.get("ephemeral").and(volume["name"].as_str()).map(|own| format!("{pod}-{own}")),
    }
}
