//! Reading a PersistentVolume. The view borrows the JSON, so that each cache copies only the fields that it needs.

use serde_json::Value;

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

#[derive(Clone, Copy)]
pub(crate) struct PersistentVolume<'a> {
    metadata: &'a Value,
    spec: &'a Value,
    status: &'a Value,
}

impl<'a> PersistentVolume<'a> {
    pub(crate) fn of(volume: &'a Value) -> Self {
        Self { metadata: &volume["metadata"], spec: &volume["spec"], status: &volume["status"] }
    }

    pub(crate) fn name(&self) -> Option<&'a str> {
        self.metadata["name"].as_str()
    }

    /// The CSI driver that the spec names, or that serves its in-tree source.
    pub(crate) fn driver(&self) -> Option<&'a str> {
        driver_of(self.spec)
    }

    /// The CSI driver that serves its in-tree source, if it has such a source.
    pub(crate) fn in_tree_driver(&self) -> Option<&'static str> {
        in_tree_driver(self.spec)
    }

    /// The CSI driver in the `migrated-to` annotation, which Kubernetes sets.
    pub(crate) fn migrated_to(&self) -> Option<&'a str> {
        self.metadata["annotations"]["pv.kubernetes.io/migrated-to"].as_str()
    }

    pub(crate) fn class(&self) -> Option<&'a str> {
        self.spec["storageClassName"].as_str()
    }

    /// Its claim, as `namespace/name`.
    pub(crate) fn claim(&self) -> Option<String> {
        Some(format!("{}/{}", self.spec["claimRef"]["namespace"].as_str()?, self.claim_name()?))
    }

    pub(crate) fn claim_name(&self) -> Option<&'a str> {
        self.spec["claimRef"]["name"].as_str()
    }

    pub(crate) fn capacity(&self) -> Option<&'a str> {
        self.spec["capacity"]["storage"].as_str()
    }

    /// The `NodeSelector` of the nodes that can reach it.
    pub(crate) fn required_affinity(&self) -> Option<&'a Value> {
        self.spec["nodeAffinity"].get("required")
    }

    /// Whether its reclaim policy is `Delete`.
    pub(crate) fn is_deleted_with_claim(&self) -> bool {
        self.spec["persistentVolumeReclaimPolicy"] == "Delete"
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.metadata["deletionTimestamp"].is_string()
    }

    /// Its phase, which is `Pending` until it has a status.
    pub(crate) fn phase(&self) -> &'a str {
        self.status["phase"].as_str().unwrap_or("Pending")
    }

    pub(crate) fn is_bound(&self) -> bool {
        self.phase() == "Bound"
    }

    /// Why it is in its phase.
    pub(crate) fn message(&self) -> Option<&'a str> {
        self.status["message"].as_str()
    }
}

/// The CSI driver of a PersistentVolume's spec or of a pod's volume.
pub(super) fn driver_of(source: &Value) -> Option<&str> {
    source["csi"]["driver"].as_str().or_else(|| in_tree_driver(source))
}

fn in_tree_driver(source: &Value) -> Option<&'static str> {
    MIGRATED.iter().find(|(field, _)| source[field].is_object()).map(|(_, driver)| *driver)
}
