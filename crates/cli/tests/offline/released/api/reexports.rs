//! The paths by which `csikeeper_runtime` offers the items of `csikeeper_core`, and the crates that they use.

#![allow(unused_imports)]

use csikeeper_runtime::api::annotations::{FORCE_REMOVE, PAUSED, PIN_REVISION, PROMOTE, REGENERATE, RETRY};
use csikeeper_runtime::api::{
    CaSource, Canary, Capability, CertificateSource, ChartSpec, ChartStatus, CloudConfig, ClusterSetting, Component,
    ConfigStatus, ContentKind, ContentSource, ControllerSpec, CustomTlsProfile, DeletionPolicy, EvictionSpec,
    FailurePolicy, HostMount, ImageMirror, ImportRecord, InventoryItem, LogLevel, ManagementState, NodeProblem,
    NodeSpec, Nodes, OnFailure, PastRevision, Patch, PatchTarget, Phase, PluginSpec, ProbeFailure, ProbeReport,
    ProbeSpec, ProbeStep, ProbeTiming, Provisioning, Proxy, PullSecret, ReclaimPolicy, RestartOnChange, Rollout,
    RolloutSpec, RolloutState, RolloutStrategy, SecretName, SidecarSpec, Sidecars, SnapshotControllerSpec,
    SnapshotStack, SnapshotStackSpec, SnapshotWebhookSpec, StartupTaint, Status, StorageClassSpec, StorageConfig,
    StorageConfigSpec, StorageDriver, StorageDriverSpec, TlsConnection, TlsIdentity, TlsProfileSpec, TlsProfileType,
    TlsSpec, TrustedCa, ValuesSource, Version, VolumeBindingMode, VolumeSnapshotClassSpec, Weekday, Window,
};
use csikeeper_runtime::conventions::{ALLOW_UNSAFE_CHANGE, Conventions, Fixed, Notice, Presentation, Report};
use csikeeper_runtime::hook::{Error as _, Hook, Role, container, set_env, set_flag};
use csikeeper_runtime::manifest::{Document, Origin, ReadError, WriteError, read, to_yaml};
use csikeeper_runtime::observer::{Facts, Observation, ObservedConfig, Observer, TlsProfile};
use csikeeper_runtime::probe::SUBCOMMAND;
use csikeeper_runtime::{
    Context, Input, Installation, Object, ObjectError, ObjectId, Operand, Problem, Reason, Settings, Template,
    k8s_openapi, kube, render, schemars, serde, serde_json,
};
