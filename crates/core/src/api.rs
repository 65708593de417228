//! The resources of `csikeeper.io/v1alpha1`.

mod chart;
mod classes;
mod cluster;
mod config;
mod driver;
mod patch;
mod plugin;
mod probe;
mod restart;
mod rollout;
mod schema;
mod snapshots;
mod startup_taint;
mod status;
mod tls;
mod window;

use kube::CustomResourceExt;
use serde_json::{Value, json};

pub use chart::{CaSource, ChartSpec, ChartStatus, ImportRecord, ValuesSource};
pub use classes::{ReclaimPolicy, StorageClassSpec, VolumeBindingMode, VolumeSnapshotClassSpec};
pub use cluster::{CloudConfig, ClusterSetting};
pub use config::{
    ConfigStatus, CustomTlsProfile, ImageMirror, Proxy, PullSecret, StorageConfig, StorageConfigSpec, TlsProfileSpec,
    TlsProfileType, TrustedCa,
};
pub use driver::{DeletionPolicy, LogLevel, ManagementState, StorageDriver, StorageDriverSpec};
pub use patch::{Patch, PatchTarget};
pub use plugin::{Capability, ControllerSpec, HostMount, NodeSpec, PluginSpec, Provisioning, SidecarSpec, Sidecars};
pub use probe::{ProbeFailure, ProbeReport, ProbeSpec, ProbeStep, ProbeTiming};
pub use restart::{ContentKind, ContentSource, RestartOnChange};
pub use rollout::{Canary, EvictionSpec, OnFailure, RolloutSpec, RolloutStrategy};
pub use snapshots::{
    CertificateSource, FailurePolicy, SnapshotControllerSpec, SnapshotStack, SnapshotStackSpec, SnapshotWebhookSpec,
};
pub use startup_taint::StartupTaint;
pub use status::{
    Component, InventoryItem, NodeProblem, Nodes, PastRevision, Phase, Rollout, RolloutState, Status, Version,
};

pub use tls::{SecretName, TlsConnection, TlsIdentity, TlsSpec};
pub use window::{Weekday, Window};

/// The annotations with which a person steers a resource. They are not in the spec, so GitOps tools leave them alone.
pub mod annotations {
    /// Overrides the in-use guard, while its value is the resource's generation.
    pub const FORCE_REMOVE: &str = "csikeeper.io/force-remove";
    /// While it is present and not `false`, no node plugin pod is replaced.
    pub const PAUSED: &str = "csikeeper.io/paused";
    /// Each new value takes a rollout past the step that it is stuck at.
    pub const PROMOTE: &str = "csikeeper.io/promote";
    /// Each new value tries a failed rollout again.
    pub const RETRY: &str = "csikeeper.io/retry";
    /// `REVISION` or `REVISION@GENERATION`: runs an earlier revision until the spec changes.
    pub const PIN_REVISION: &str = "csikeeper.io/pin-revision";
    /// Each new value renders `spec.chart` afresh, with new generated passwords and certificates.
    pub const REGENERATE: &str = "csikeeper.io/regenerate";
}

/// The CustomResourceDefinition of a kind whose status is [`Status`].
pub(crate) fn definition<K: CustomResourceExt>() -> Value {
    let mut definition = json!(K::crd());
    // Without a default there is no status, and so no `observedGeneration: -1`, until the operator writes one.
    if let Some(status) = definition.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/status") {
        crate::object::set(status, "default", json!({"observedGeneration": -1}));
    }
    definition
}
