//! The StorageDriver resource.

// `KubeSchema` copies each struct, with its `pub`, into a function.
#![allow(unreachable_pub)]

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    ChartSpec, CloudConfig, ClusterSetting, ImportRecord, Patch, PluginSpec, RestartOnChange, RolloutSpec, Status,
    StorageClassSpec, TlsSpec, VolumeSnapshotClassSpec, schema,
};

/// The driver to run, and how to manage it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "csikeeper.io",
    version = "v1alpha1",
    kind = "StorageDriver",
    shortname = "sd",
    status = "Status",
    doc = "A CSI driver that csikeeper installs, repairs, upgrades and removes. Its name is the driver's name.",
    validation = Rule::new("self.metadata.name.size() <= 63").message("a CSI driver's name has at most 63 characters"),
    printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name": "Nodes", "type": "integer", "jsonPath": ".status.nodes.desired"}"#,
    printcolumn = r#"{"name": "Registered", "type": "integer", "jsonPath": ".status.nodes.registered"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[x_kube(validation = Rule::new(
    "[has(self.manifests) && size(self.manifests) > 0, has(self.plugin), has(self.chart)].exists_one(given, given)")
    .message("set exactly one of manifests, plugin and chart"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct StorageDriverSpec {
    /// Managed: keep the driver as specified. Unmanaged: touch nothing. Removed: uninstall it and keep this resource.
    #[serde(default)]
    pub management_state: ManagementState,

    /// What deleting this resource does. Delete: remove the driver. Orphan: leave it running. It can be changed while
    /// the resource is terminating.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,

    /// The namespace for objects that name none. Unset: the operator's, fixed at the first pass. It cannot be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("namespace cannot be changed"))]
    pub namespace: Option<String>,

    /// How much the driver and its sidecars log: Normal, Debug, Trace or TraceAll, for `-v` 2, 4, 6 or 8. Unset:
    /// manifests keep their own levels, and a plugin logs at 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_level: Option<LogLevel>,

    /// Take over existing objects of the same names, unless another StorageDriver owns them.
    #[serde(default)]
    pub adopt: bool,

    /// The vendor's objects, as `csikeeper import` writes them. Secrets are refused. Set this, `plugin` or
    /// `chart`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::objects")]
    pub manifests: Vec<Value>,

    /// What the driver is, from which its CSIDriver, workloads and RBAC are generated. Set this, `manifests` or
    /// `chart`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plugin: Option<PluginSpec>,
    /// A Helm chart that the operator fetches and renders, for which it needs the image that holds Helm. Set this,
    /// `manifests` or `plugin`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<ChartSpec>,
    /// Where `manifests` came from. `csikeeper import --into` reads it, and the operator does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported_from: Option<ImportRecord>,

    /// Your own objects, managed with the driver. A new import leaves them alone. Secrets are refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::objects")]
    pub extra_manifests: Vec<Value>,

    /// StorageClasses whose provisioner is this driver.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub storage_classes: Vec<StorageClassSpec>,

    /// VolumeSnapshotClasses of this driver. The cluster must have the snapshot CRDs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub volume_snapshot_classes: Vec<VolumeSnapshotClassSpec>,

    /// Changes to any of the objects, as in kustomize. They are applied in order, after everything else.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,

    /// Try the driver with a real volume, on a schedule and on the canary node of each rollout. Unset: no probe.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<super::ProbeSpec>,

    /// Whether a workload restarts when a Secret or ConfigMap that its pods use changes. By default it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restart_on_change: Option<RestartOnChange>,

    /// Certificates for the driver's own connections, which the operator issues or checks, renews and rotates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<TlsSpec>,

    /// How a change reaches the node plugin's pods. By default: one canary node, then batches, and back on failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<RolloutSpec>,

    /// A taint that is removed from each node once the driver is registered there. The node plugin tolerates it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub startup_taint: Option<super::StartupTaint>,

    /// The cluster's settings that this driver does not get: `KubeletDir`, `ImageMirrors`, `ImagePullSecrets`, `Proxy`,
    /// `TrustedCA` or `Topology`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore_cluster_settings: Vec<ClusterSetting>,

    /// Mount the cloud provider's configuration, on a cluster that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cloud_config: Option<CloudConfig>,
}

/// Whether the operator acts on a resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum ManagementState {
    /// Install, repair and upgrade.
    #[default]
    Managed,
    /// Touch nothing.
    Unmanaged,
    /// Uninstall, and keep the resource.
    Removed,
}

/// What deleting a resource does to its objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum DeletionPolicy {
    /// Remove them.
    #[default]
    Delete,
    /// Leave them running.
    Orphan,
}

/// How much a program logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum LogLevel {
    /// What an admin wants to know.
    Normal,
    /// What helps to find a fault.
    Debug,
    /// Every request.
    Trace,
    /// Every request with its content, which can include secrets.
    TraceAll,
}

impl LogLevel {
    /// The level as the value of klog's `-v`.
    pub fn verbosity(self) -> u8 {
        match self {
            Self::Normal => 2,
            Self::Debug => 4,
            Self::Trace => 6,
            Self::TraceAll => 8,
        }
    }
}
