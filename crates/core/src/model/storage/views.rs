//! What is kept of a volume, of an object that depends on a driver, and of a pod that has volumes.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use crate::object::items;

/// The in-tree volume sources that Kubernetes hands to a CSI driver.
const MIGRATED: &[(&str, &str)] = &[
    ("awsElasticBlockStore", "ebs.csi.aws.com"),
    ("azureDisk", "disk.csi.azure.com"),
    ("azureFile", "file.csi.azure.com"),
    ("cinder", "cinder.csi.openstack.org"),
    ("gcePersistentDisk", "pd.csi.storage.gke.io"),
    ("portworxVolume", "pxd.portworx.com"),
    ("vsphereVolume", "csi.vsphere.vmware.com"),
];

/// A PersistentVolume.
#[derive(Debug, PartialEq, Eq)]
pub struct Volume {
    /// Empty if no CSI driver serves it.
    pub driver: String,
    pub name: String,
    /// Its class, while it is bound.
    pub bound_class: Option<String>,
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
    pub(crate) claims: Vec<String>,
    pub(crate) inline: Vec<String>,
}

impl Volume {
    pub fn claim_name(&self) -> Option<&str> {
        Some(self.claim.as_ref()?.split_once('/')?.1)
    }

    pub fn of(volume: &Value) -> Option<Self> {
        let (metadata, spec) = (&volume["metadata"], &volume["spec"]);
        let driver = driver_of(spec).or(metadata["annotations"]["pv.kubernetes.io/migrated-to"].as_str());
        let claim = spec["claimRef"]["namespace"].as_str().zip(spec["claimRef"]["name"].as_str());
        let class = spec["storageClassName"].as_str().filter(|_| volume["status"]["phase"] == "Bound");
        Some(Self {
            driver: driver.unwrap_or_default().to_owned(),
            name: metadata["name"].as_str()?.to_owned(),
            bound_class: class.map(Into::into),
            claim: claim.map(|(namespace, name)| format!("{namespace}/{name}")),
            affinity: spec["nodeAffinity"].get("required").map(|required| required.to_string().into()),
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

/// The CSI driver of a PersistentVolume's spec or of a pod's volume.
pub(crate) fn driver_of(source: &Value) -> Option<&str> {
    source["csi"]["driver"].as_str().or_else(|| migrated_to(source))
}

pub(crate) fn migrated_to(source: &Value) -> Option<&'static str> {
    MIGRATED.iter().find(|(field, _)| source[field].is_object()).map(|(_, driver)| *driver)
}
