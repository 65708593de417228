//! The SnapshotStack resource.

// `KubeSchema` copies each struct, with its `pub`, into a function.
#![allow(unreachable_pub)]

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ClusterSetting, DeletionPolicy, LogLevel, ManagementState, Patch, Status};

/// The snapshot services to run, and how to manage them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "csikeeper.io",
    version = "v1alpha1",
    kind = "SnapshotStack",
    status = "Status",
    doc = "The snapshot CRDs, controller and validation webhook that all CSI drivers share. Its name is `cluster`.",
    validation = Rule::new("self.metadata.name == 'cluster'").message("a cluster has one SnapshotStack; name it cluster"),
    printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SnapshotStackSpec {
    /// Managed: keep the stack as specified. Unmanaged: touch nothing. Removed: uninstall all but the CRDs, and keep
    /// this resource.
    #[serde(default)]
    pub management_state: ManagementState,

    /// What deleting this resource does. Delete: remove the controller and the webhook. Orphan: leave them running.
    /// The CRDs and all snapshots stay either way.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,

    /// Where the controller and the webhook run. Unset: the operator's namespace, fixed at the first pass. It cannot
    /// be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    #[x_kube(validation = Rule::new("self == oldSelf").message("namespace cannot be changed"))]
    pub namespace: Option<String>,

    /// How much the controller and the webhook log: Normal, Debug, Trace or TraceAll. Unset: Normal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_level: Option<LogLevel>,

    /// Take over existing objects of the same names, which upgrades older snapshot CRDs, and go on although another
    /// snapshot controller is running.
    #[serde(default)]
    pub adopt: bool,

    /// Also serve snapshots of several volumes at one instant. Turning it off again leaves their CRDs and objects.
    #[serde(default)]
    pub group_snapshots: bool,

    /// The snapshot controller, which binds snapshots to their contents.
    #[serde(default)]
    pub controller: SnapshotControllerSpec,

    /// The webhook that refuses invalid snapshot objects.
    #[serde(default)]
    pub webhook: SnapshotWebhookSpec,

    /// Changes to any of the objects, as in kustomize. They are applied in order, after everything else.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Patch>,

    /// The cluster's settings that the stack does not get, as for a StorageDriver.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore_cluster_settings: Vec<ClusterSetting>,
}

/// The snapshot controller.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SnapshotControllerSpec {
    /// Its image. Unset or empty: the Kubernetes project's, of the release that the CRDs match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// How many pods to run, of which one leads. Unset: one on a single node, else two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub replicas: Option<i32>,
    /// Whether it hands snapshots to snapshotters that run on each node, as those of `provisioning: PerNode` do. Unset:
    /// whenever such a snapshotter runs in the cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distributed_snapshotting: Option<bool>,
}

/// The validation webhook.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SnapshotWebhookSpec {
    /// Whether to run it.
    pub enabled: bool,
    /// A csikeeper image. Unset or empty: the operator's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// How many pods to run. Unset: one on a single node, else two.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub replicas: Option<i32>,
    /// The port of its pods, which the API server must be able to reach. Unset: 8443.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>", range(min = 1024, max = 65535))]
    pub port: Option<u16>,
    /// What becomes of a write while the webhook cannot be reached. Ignore: it passes unchecked. Fail: it is refused.
    pub failure_policy: FailurePolicy,
    /// Who issues its certificate and keeps `caBundle`: Builtin, OpenShift (the service CA) or `CertManager`.
    pub certificate_source: CertificateSource,
    /// For Builtin, how long a CA is valid, such as `43800h`, which is the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_lifetime: Option<String>,
    /// For Builtin, how long the webhook's certificate is valid, such as `8760h`, which is the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leaf_lifetime: Option<String>,
    /// For Builtin, how long a changed Secret takes to reach the pods. Each step of a rotation waits this long. Unset:
    /// 120.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub propagation_seconds: Option<u32>,
}

/// What the API server does with a write while a webhook cannot be reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum FailurePolicy {
    /// Let it pass unchecked.
    #[default]
    Ignore,
    /// Refuse it.
    Fail,
}

/// Who issues a webhook's certificate, and is the one writer of its `caBundle`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum CertificateSource {
    /// The operator.
    #[default]
    Builtin,
    /// OpenShift's service CA.
    OpenShift,
    /// cert-manager.
    CertManager,
}

impl Default for SnapshotWebhookSpec {
    fn default() -> Self {
        Self {
            enabled: true,
            image: None,
            replicas: None,
            port: None,
            failure_policy: FailurePolicy::default(),
            certificate_source: CertificateSource::default(),
            ca_lifetime: None,
            leaf_lifetime: None,
            propagation_seconds: None,
        }
    }
}
