//! `spec.plugin`: what a driver is, from which its objects are generated.

use k8s_openapi::api::rbac::v1::PolicyRule;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::schema;

/// A CSI driver, described by its image and by what it can do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PluginSpec {
    /// The driver's image. `self` is the operator's own, for a build that holds both.
    #[schemars(length(min = 1))]
    pub image: String,

    /// What the driver does besides mounting, which chooses the sidecars and their rights: Provision, Attach, Resize,
    /// Snapshot, Capacity, HealthMonitor. With none, the driver is node-only and has no controller.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<Capability>,

    /// Central, the default: volumes are made by the controller. PerNode: the provisioner and the snapshotter run
    /// beside each node plugin, for storage that is local to a node.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provisioning: Provisioning,
    /// The file system of a volume whose class names none, such as ext4. Set it for a driver of block devices: the kubelet
    /// does not give a volume with no type to a pod's `fsGroup`, so only root could write there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub fs_type: Option<String>,

    /// Fields of the CSIDriver's spec. `attachRequired` and `storageCapacity` follow from the capabilities.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "schema::fragment")]
    pub csi_driver: Map<String, Value>,

    /// The controller, a Deployment. It exists if a capability needs it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub controller: ControllerSpec,

    /// The node plugin, a DaemonSet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: NodeSpec,

    /// Changes to the containers that run beside the driver.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sidecars: Sidecars,
}

impl PluginSpec {
    /// A node-only driver that runs `image`.
    pub fn new(image: impl Into<String>) -> Self {
        Self { image: image.into(), ..Self::default() }
    }

    pub(crate) fn can(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }
}

/// Something that a driver does besides mounting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Capability {
    /// It creates and deletes volumes.
    Provision,
    /// It attaches a volume to a node before mounting it.
    Attach,
    /// It grows volumes.
    Resize,
    /// It takes snapshots.
    Snapshot,
    /// It tells the scheduler how much room is left. This needs Provision.
    Capacity,
    /// It reports the condition of volumes.
    HealthMonitor,
}

/// Where volumes are made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Provisioning {
    /// In the controller.
    #[default]
    Central,
    /// On the node that will use them.
    PerNode,
}

/// The controller's pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ControllerSpec {
    /// How many pods. Unset: 2, or 1 on a cluster of one node or if two cannot share a node (host network, host ports,
    /// required anti-affinity).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 0, max = 65535))]
    pub replicas: Option<u16>,

    /// Fields of a Container, merged into the driver's as a strategic merge patch. It is not privileged by default.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "schema::fragment")]
    pub container: Map<String, Value>,

    /// Fields of a PodSpec, merged into the generated one as a strategic merge patch.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "schema::fragment")]
    pub pod: Map<String, Value>,

    /// Further rights in the whole cluster. None to Secrets is granted by default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<PolicyRule>,

    /// Further rights in the driver's namespace only.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespace_rules: Vec<PolicyRule>,

    /// Host directories for the driver's container: Dev, Sys and Pods, which make it privileged, and Modules and Udev.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_mounts: Vec<HostMount>,

    /// The port of the driver's health check. Unset: one from 20000 to 29599 that follows from the driver's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 1024, max = 65534))]
    pub health_port: Option<u16>,
}

/// The node plugin's pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodeSpec {
    /// Fields of a Container, merged into the driver's as a strategic merge patch. It is privileged by default.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "schema::fragment")]
    pub container: Map<String, Value>,

    /// Fields of a PodSpec, merged into the generated one as a strategic merge patch.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "schema::fragment")]
    pub pod: Map<String, Value>,

    /// Further rights in the whole cluster. None to Secrets is granted by default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<PolicyRule>,

    /// Further rights in the driver's namespace only.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespace_rules: Vec<PolicyRule>,

    /// Host directories for the driver's container, besides the kubelet's: Dev, Sys, Modules, Udev.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_mounts: Vec<HostMount>,

    /// The port of the driver's health check; the registrar's is the next. Unset: one from 20000 to 29599 that follows
    /// from the driver's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 1024, max = 65534))]
    pub health_port: Option<u16>,
}

/// A directory of the host, mounted at the same path in the driver's container.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum HostMount {
    /// `/dev`.
    Dev,
    /// `/sys`, writable.
    Sys,
    /// `/lib/modules`, read-only.
    Modules,
    /// `/run/udev`, read-only.
    Udev,
    /// The kubelet's `pods`, with mounts shared both ways. The node plugin always has it.
    Pods,
}

/// Changes to each sidecar.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sidecars {
    /// csi-provisioner, for Provision and Capacity.
    #[serde(default, skip_serializing_if = "is_default")]
    pub provisioner: SidecarSpec,
    /// csi-attacher, for Attach.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attacher: SidecarSpec,
    /// csi-resizer, for Resize.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resizer: SidecarSpec,
    /// csi-snapshotter, for Snapshot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub snapshotter: SidecarSpec,
    /// csi-external-health-monitor-controller, for HealthMonitor.
    #[serde(default, skip_serializing_if = "is_default")]
    pub health_monitor: SidecarSpec,
    /// node-driver-registrar, in the node plugin. Without it, the driver gets `/registration` to register itself.
    #[serde(default, skip_serializing_if = "is_default")]
    pub registrar: SidecarSpec,
    /// livenessprobe, in both workloads. Without it, the driver's container gets no probes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub liveness_probe: SidecarSpec,
}

/// Changes to one sidecar.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SidecarSpec {
    /// False leaves out the container and its rights, for a driver that does this work itself. Unset: it runs if the
    /// capabilities need it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,

    /// Its image. Unset or empty: the upstream release that this version of csikeeper names.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub image: String,

    /// Further arguments. A flag replaces the generated flag of the same name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,

    /// Its requests and limits, in place of the default requests.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "schema::fragment")]
    pub resources: Map<String, Value>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
