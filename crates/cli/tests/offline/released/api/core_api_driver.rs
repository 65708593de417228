//! The types in `csikeeper_core::api` that describe a driver's objects.

use std::collections::BTreeMap;
use std::fmt::Debug;

use csikeeper_core::api::annotations::{FORCE_REMOVE, PAUSED, PIN_REVISION, PROMOTE, REGENERATE, RETRY};
use csikeeper_core::api::{
    Capability, ChartSpec, CloudConfig, ClusterSetting, ContentKind, ContentSource, ControllerSpec, DeletionPolicy,
    HostMount, ImportRecord, LogLevel, ManagementState, NodeSpec, Patch, PatchTarget, PluginSpec, ProbeSpec,
    Provisioning, ReclaimPolicy, RestartOnChange, RolloutSpec, SidecarSpec, Sidecars, StartupTaint, Status,
    StorageClassSpec, StorageDriver, StorageDriverSpec, TlsSpec, VolumeBindingMode, VolumeSnapshotClassSpec,
};
use csikeeper_core::{Context, Object, Operand, Problem};
use k8s_openapi::api::core::v1::TopologySelectorTerm;
use k8s_openapi::api::rbac::v1::PolicyRule;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::schemars::JsonSchema;
use kube::core::ClusterResourceScope;
use kube::core::object::{HasSpec, HasStatus};
use kube::{CustomResourceExt, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Auto, Data};

fn capability_type() {
    implements!(Capability: Data + Copy + Eq + JsonSchema);
    let _ = Capability::Provision;
    let _ = Capability::Attach;
    let _ = Capability::Resize;
    let _ = Capability::Snapshot;
    let _ = Capability::Capacity;
    let _ = Capability::HealthMonitor;
}

fn content_kind_type() {
    implements!(ContentKind: Data + Copy + Eq + JsonSchema);
    let _ = ContentKind::Secret;
    let _ = ContentKind::ConfigMap;
}

fn content_source_type(it: &ContentSource) {
    fn new(kind: ContentKind, name: impl Into<String>) -> ContentSource {
        ContentSource::new(kind, name)
    }
    implements!(ContentSource: Data + Eq + JsonSchema);
    let _: &ContentKind = &it.kind;
    let _: &String = &it.name;
}

fn controller_spec_type(it: &ControllerSpec) {
    implements!(ControllerSpec: Data + Default + JsonSchema);
    let _: &Option<u16> = &it.replicas;
    let _: &Map<String, Value> = &it.container;
    let _: &Map<String, Value> = &it.pod;
    let _: &Vec<PolicyRule> = &it.rules;
    let _: &Vec<PolicyRule> = &it.namespace_rules;
    let _: &Vec<HostMount> = &it.host_mounts;
    let _: &Option<u16> = &it.health_port;
}

fn deletion_policy_type() {
    implements!(DeletionPolicy: Data + Copy + Default + Eq + JsonSchema);
    let _ = DeletionPolicy::Delete;
    let _ = DeletionPolicy::Orphan;
}

fn host_mount_type() {
    implements!(HostMount: Data + Copy + Eq + JsonSchema + Ord + PartialOrd);
    let _ = HostMount::Dev;
    let _ = HostMount::Sys;
    let _ = HostMount::Modules;
    let _ = HostMount::Udev;
    let _ = HostMount::Pods;
}

fn log_level_type() {
    implements!(LogLevel: Data + Copy + Eq + JsonSchema);
    let _ = LogLevel::Normal;
    let _ = LogLevel::Debug;
    let _ = LogLevel::Trace;
    let _ = LogLevel::TraceAll;
    let _: fn(LogLevel) -> u8 = LogLevel::verbosity;
}

fn management_state_type() {
    implements!(ManagementState: Data + Copy + Default + Eq + JsonSchema);
    let _ = ManagementState::Managed;
    let _ = ManagementState::Unmanaged;
    let _ = ManagementState::Removed;
}

fn node_spec_type(it: &NodeSpec) {
    implements!(NodeSpec: Data + Default + JsonSchema);
    let _: &Map<String, Value> = &it.container;
    let _: &Map<String, Value> = &it.pod;
    let _: &Vec<PolicyRule> = &it.rules;
    let _: &Vec<PolicyRule> = &it.namespace_rules;
    let _: &Vec<HostMount> = &it.host_mounts;
    let _: &Option<u16> = &it.health_port;
}

fn patch_type(it: &Patch) {
    fn new(target: PatchTarget, patch: impl Into<String>) -> Patch {
        Patch::new(target, patch)
    }
    implements!(Patch: Data + Default + Eq + JsonSchema);
    let _: &PatchTarget = &it.target;
    let _: &String = &it.patch;
}

fn patch_target_type(it: &PatchTarget) {
    fn named(kind: impl Into<String>, name: impl Into<String>) -> PatchTarget {
        PatchTarget::named(kind, name)
    }
    implements!(PatchTarget: Data + Default + Eq + JsonSchema);
    let _: &Option<String> = &it.group;
    let _: &Option<String> = &it.version;
    let _: &Option<String> = &it.kind;
    let _: &Option<String> = &it.name;
    let _: &Option<String> = &it.namespace;
    let _: &Option<String> = &it.label_selector;
}

fn plugin_spec_type(it: &PluginSpec) {
    fn new(image: impl Into<String>) -> PluginSpec {
        PluginSpec::new(image)
    }
    implements!(PluginSpec: Data + Default + JsonSchema);
    let _: &String = &it.image;
    let _: &Vec<Capability> = &it.capabilities;
    let _: &Provisioning = &it.provisioning;
    let _: &Map<String, Value> = &it.csi_driver;
    let _: &ControllerSpec = &it.controller;
    let _: &NodeSpec = &it.node;
    let _: &Sidecars = &it.sidecars;
    let _: fn(&PluginSpec, &str, &Context) -> Result<Vec<Object>, Problem> = PluginSpec::objects;
    let _: &Option<String> = &it.fs_type;
}

fn provisioning_type() {
    implements!(Provisioning: Data + Copy + Default + Eq + JsonSchema);
    let _ = Provisioning::Central;
    let _ = Provisioning::PerNode;
}

fn reclaim_policy_type() {
    implements!(ReclaimPolicy: Data + Copy + Default + Eq + JsonSchema);
    let _ = ReclaimPolicy::Delete;
    let _ = ReclaimPolicy::Retain;
}

fn restart_on_change_type(it: &RestartOnChange) {
    implements!(RestartOnChange: Data + Default + Eq + JsonSchema);
    let _: &bool = &it.enabled;
    let _: &Vec<ContentSource> = &it.ignore;
}

fn sidecar_spec_type(it: &SidecarSpec) {
    implements!(SidecarSpec: Data + Default + JsonSchema);
    let _: &Option<bool> = &it.enabled;
    let _: &String = &it.image;
    let _: &Vec<String> = &it.args;
    let _: &Map<String, Value> = &it.resources;
}

fn sidecars_type(it: &Sidecars) {
    implements!(Sidecars: Data + Default + JsonSchema);
    let _: &SidecarSpec = &it.provisioner;
    let _: &SidecarSpec = &it.attacher;
    let _: &SidecarSpec = &it.resizer;
    let _: &SidecarSpec = &it.snapshotter;
    let _: &SidecarSpec = &it.health_monitor;
    let _: &SidecarSpec = &it.registrar;
    let _: &SidecarSpec = &it.liveness_probe;
}

fn storage_class_spec_type(it: &StorageClassSpec) {
    implements!(StorageClassSpec: Data + Default + JsonSchema);
    let _: &String = &it.name;
    let _: &bool = &it.default;
    let _: &BTreeMap<String, String> = &it.labels;
    let _: &BTreeMap<String, String> = &it.annotations;
    let _: &BTreeMap<String, String> = &it.parameters;
    let _: &Option<ReclaimPolicy> = &it.reclaim_policy;
    let _: &Option<VolumeBindingMode> = &it.volume_binding_mode;
    let _: &Option<bool> = &it.allow_volume_expansion;
    let _: &Vec<String> = &it.mount_options;
    let _: &Vec<TopologySelectorTerm> = &it.allowed_topologies;
}

fn storage_driver_type(it: &StorageDriver) {
    implements!(StorageDriver: Auto + Clone + CustomResourceExt + Debug + DeserializeOwned);
    implements!(StorageDriver: HasSpec<Spec = StorageDriverSpec> + HasStatus<Status = Status> + JsonSchema + Operand);
    implements!(StorageDriver: Resource<DynamicType = (), Scope = ClusterResourceScope> + Serialize);
    let _: &ObjectMeta = &it.metadata;
    let _: &StorageDriverSpec = &it.spec;
    let _: &Option<Status> = &it.status;
    let StorageDriver { metadata: _, spec: _, status: _ } = it;
    let _: fn(&str, StorageDriverSpec) -> StorageDriver = StorageDriver::new;
}

fn storage_driver_spec_type(it: &StorageDriverSpec) {
    implements!(StorageDriverSpec: Data + Default + JsonSchema);
    let _: &ManagementState = &it.management_state;
    let _: &DeletionPolicy = &it.deletion_policy;
    let _: &Option<String> = &it.namespace;
    let _: &Option<LogLevel> = &it.log_level;
    let _: &bool = &it.adopt;
    let _: &Vec<Value> = &it.manifests;
    let _: &Option<PluginSpec> = &it.plugin;
    let _: &Vec<Value> = &it.extra_manifests;
    let _: &Vec<StorageClassSpec> = &it.storage_classes;
    let _: &Vec<VolumeSnapshotClassSpec> = &it.volume_snapshot_classes;
    let _: &Vec<Patch> = &it.patches;
    let _: &Option<ProbeSpec> = &it.probe;
    let _: &Option<RestartOnChange> = &it.restart_on_change;
    let _: &Option<TlsSpec> = &it.tls;
    let _: &Option<RolloutSpec> = &it.rollout;
    let _: &Vec<ClusterSetting> = &it.ignore_cluster_settings;
    let _: &Option<CloudConfig> = &it.cloud_config;
    let _: &Option<ChartSpec> = &it.chart;
    let _: &Option<ImportRecord> = &it.imported_from;
    let _: &Option<StartupTaint> = &it.startup_taint;
}

fn volume_binding_mode_type() {
    implements!(VolumeBindingMode: Data + Copy + Eq + JsonSchema);
    let _ = VolumeBindingMode::Immediate;
    let _ = VolumeBindingMode::WaitForFirstConsumer;
}

fn volume_snapshot_class_spec_type(it: &VolumeSnapshotClassSpec) {
    implements!(VolumeSnapshotClassSpec: Data + Default + JsonSchema);
    let _: &String = &it.name;
    let _: &bool = &it.default;
    let _: &BTreeMap<String, String> = &it.labels;
    let _: &BTreeMap<String, String> = &it.annotations;
    let _: &BTreeMap<String, String> = &it.parameters;
    let _: &ReclaimPolicy = &it.deletion_policy;
}

const _: &str = FORCE_REMOVE;

const _: &str = PAUSED;

const _: &str = PIN_REVISION;

const _: &str = PROMOTE;

const _: &str = REGENERATE;

const _: &str = RETRY;
