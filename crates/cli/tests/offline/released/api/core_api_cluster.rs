//! The types in `csikeeper_core::api` for the cluster's settings and the snapshot stack.

use std::fmt::Debug;

use csikeeper_core::Operand;
use csikeeper_core::api::{
    CertificateSource, CloudConfig, ClusterSetting, ConfigStatus, CustomTlsProfile, DeletionPolicy, FailurePolicy,
    ImageMirror, LogLevel, ManagementState, Patch, Proxy, PullSecret, SnapshotControllerSpec, SnapshotStack,
    SnapshotStackSpec, SnapshotWebhookSpec, Status, StorageConfig, StorageConfigSpec, TlsProfileSpec, TlsProfileType,
    TrustedCa,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use k8s_openapi::schemars::JsonSchema;
use kube::core::ClusterResourceScope;
use kube::core::object::{HasSpec, HasStatus};
use kube::{CustomResourceExt, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Auto, Data};

fn certificate_source_type() {
    implements!(CertificateSource: Data + Copy + Default + Eq + JsonSchema);
    let _ = CertificateSource::Builtin;
    let _ = CertificateSource::OpenShift;
    let _ = CertificateSource::CertManager;
}

fn cloud_config_type(it: &CloudConfig) {
    implements!(CloudConfig: Data + Default + Eq + JsonSchema);
    let _: &String = &it.mount_path;
    let _: &Vec<String> = &it.containers;
}

fn cluster_setting_type() {
    implements!(ClusterSetting: Data + Copy + Eq + JsonSchema);
    let _ = ClusterSetting::KubeletDir;
    let _ = ClusterSetting::ImageMirrors;
    let _ = ClusterSetting::ImagePullSecrets;
    let _ = ClusterSetting::Proxy;
    let _ = ClusterSetting::TrustedCa;
    let _ = ClusterSetting::Topology;
}

fn config_status_type(it: &ConfigStatus) {
    implements!(ConfigStatus: Data + Default + JsonSchema);
    let _: &Option<i64> = &it.observed_generation;
    let _: &Value = &it.observed_config;
    let _: &Vec<Condition> = &it.conditions;
}

fn custom_tls_profile_type(it: &CustomTlsProfile) {
    implements!(CustomTlsProfile: Data + Eq + JsonSchema);
    let _: &Option<String> = &it.min_tls_version;
    let _: &Vec<String> = &it.ciphers;
}

fn failure_policy_type() {
    implements!(FailurePolicy: Data + Copy + Default + Eq + JsonSchema);
    let _ = FailurePolicy::Ignore;
    let _ = FailurePolicy::Fail;
}

fn image_mirror_type(it: &ImageMirror) {
    implements!(ImageMirror: Data + Eq + JsonSchema);
    let _: &String = &it.source;
    let _: &String = &it.mirror;
}

fn proxy_type(it: &Proxy) {
    implements!(Proxy: Data + Default + Eq + JsonSchema);
    let _: &String = &it.http_proxy;
    let _: &String = &it.https_proxy;
    let _: &String = &it.no_proxy;
}

fn pull_secret_type(it: &PullSecret) {
    implements!(PullSecret: Data + Eq + JsonSchema);
    let _: &String = &it.name;
}

fn snapshot_controller_spec_type(it: &SnapshotControllerSpec) {
    implements!(SnapshotControllerSpec: Data + Default + Eq + JsonSchema);
    let _: &Option<String> = &it.image;
    let _: &Option<i32> = &it.replicas;
    let _: &Option<bool> = &it.distributed_snapshotting;
}

fn snapshot_stack_type(it: &SnapshotStack) {
    implements!(SnapshotStack: Auto + Clone + CustomResourceExt + Debug + DeserializeOwned);
    implements!(SnapshotStack: HasSpec<Spec = SnapshotStackSpec> + HasStatus<Status = Status> + JsonSchema + Operand);
    implements!(SnapshotStack: Resource<DynamicType = (), Scope = ClusterResourceScope> + Serialize);
    let _: &ObjectMeta = &it.metadata;
    let _: &SnapshotStackSpec = &it.spec;
    let _: &Option<Status> = &it.status;
    let SnapshotStack { metadata: _, spec: _, status: _ } = it;
    let _: fn(&str, SnapshotStackSpec) -> SnapshotStack = SnapshotStack::new;
}

fn snapshot_stack_spec_type(it: &SnapshotStackSpec) {
    implements!(SnapshotStackSpec: Data + Default + JsonSchema);
    let _: &ManagementState = &it.management_state;
    let _: &DeletionPolicy = &it.deletion_policy;
    let _: &Option<String> = &it.namespace;
    let _: &Option<LogLevel> = &it.log_level;
    let _: &bool = &it.adopt;
    let _: &bool = &it.group_snapshots;
    let _: &SnapshotControllerSpec = &it.controller;
    let _: &SnapshotWebhookSpec = &it.webhook;
    let _: &Vec<Patch> = &it.patches;
    let _: &Vec<ClusterSetting> = &it.ignore_cluster_settings;
}

fn snapshot_webhook_spec_type(it: &SnapshotWebhookSpec) {
    implements!(SnapshotWebhookSpec: Data + Default + Eq + JsonSchema);
    let _: &bool = &it.enabled;
    let _: &Option<String> = &it.image;
    let _: &Option<i32> = &it.replicas;
    let _: &FailurePolicy = &it.failure_policy;
    let _: &CertificateSource = &it.certificate_source;
    let _: &Option<String> = &it.ca_lifetime;
    let _: &Option<String> = &it.leaf_lifetime;
    let _: &Option<u32> = &it.propagation_seconds;
    let _: &Option<u16> = &it.port;
}

fn storage_config_type(it: &StorageConfig) {
    implements!(StorageConfig: Auto + Clone + CustomResourceExt + Debug + DeserializeOwned);
    implements!(StorageConfig: HasSpec<Spec = StorageConfigSpec> + HasStatus<Status = ConfigStatus> + JsonSchema);
    implements!(StorageConfig: Resource<DynamicType = (), Scope = ClusterResourceScope> + Serialize);
    let _: &ObjectMeta = &it.metadata;
    let _: &StorageConfigSpec = &it.spec;
    let _: &Option<ConfigStatus> = &it.status;
    let StorageConfig { metadata: _, spec: _, status: _ } = it;
    let _: fn(&str, StorageConfigSpec) -> StorageConfig = StorageConfig::new;
}

fn storage_config_spec_type(it: &StorageConfigSpec) {
    implements!(StorageConfigSpec: Data + Default + JsonSchema);
    let _: &Option<LogLevel> = &it.operator_log_level;
    let _: &Option<String> = &it.kubelet_dir;
    let _: &Vec<ImageMirror> = &it.image_mirrors;
    let _: &Vec<PullSecret> = &it.image_pull_secrets;
    let _: &Option<Proxy> = &it.proxy;
    let _: &Option<TrustedCa> = &it.trusted_ca;
    let _: &Option<TlsProfileSpec> = &it.tls_profile;
}

fn tls_profile_spec_type(it: &TlsProfileSpec) {
    implements!(TlsProfileSpec: Data + Default + Eq + JsonSchema);
    let _: &TlsProfileType = &it.type_;
    let _: &Option<CustomTlsProfile> = &it.custom;
}

fn tls_profile_type_type() {
    implements!(TlsProfileType: Data + Copy + Default + Eq + JsonSchema);
    let _ = TlsProfileType::Old;
    let _ = TlsProfileType::Intermediate;
    let _ = TlsProfileType::Modern;
    let _ = TlsProfileType::Custom;
}

fn trusted_ca_type(it: &TrustedCa) {
    implements!(TrustedCa: Data + Eq + JsonSchema);
    let _: &String = &it.name;
    let _: &Option<String> = &it.key;
}
