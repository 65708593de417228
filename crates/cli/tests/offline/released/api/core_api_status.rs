//! The types in `csikeeper_core::api` for status, rollouts, the probe and certificates.

use std::collections::BTreeMap;
use std::fmt::Display;

use csikeeper_core::api::{
    Canary, ChartStatus, Component, EvictionSpec, InventoryItem, NodeProblem, Nodes, OnFailure, PastRevision, Phase,
    ProbeFailure, ProbeReport, ProbeSpec, ProbeStep, ProbeTiming, Rollout, RolloutSpec, RolloutState, RolloutStrategy,
    SecretName, Status, TlsConnection, TlsIdentity, TlsSpec, Version, Window,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use k8s_openapi::schemars::JsonSchema;
use serde_json::Value;

use super::Data;

fn canary_type(it: &Canary) {
    implements!(Canary: Data + Default + Eq + JsonSchema);
    let _: &BTreeMap<String, String> = &it.node_selector;
}

fn component_type(it: &Component) {
    implements!(Component: Data + JsonSchema);
    let _: &String = &it.name;
    let _: &Vec<Condition> = &it.conditions;
}

fn inventory_item_type(it: &InventoryItem) {
    implements!(InventoryItem: Data + Eq + JsonSchema);
    let _: &String = &it.api_version;
    let _: &String = &it.kind;
    let _: &Option<String> = &it.namespace;
    let _: &String = &it.name;
}

fn node_problem_type(it: &NodeProblem) {
    implements!(NodeProblem: Data + Eq + JsonSchema);
    let _: &String = &it.name;
    let _: &String = &it.reason;
    let _: &String = &it.message;
}

fn nodes_type(it: &Nodes) {
    implements!(Nodes: Data + Default + Eq + JsonSchema);
    let _: &i64 = &it.desired;
    let _: &i64 = &it.updated;
    let _: &i64 = &it.ready;
    let _: &i64 = &it.registered;
    let _: &Vec<NodeProblem> = &it.problems;
    let _: &Option<i64> = &it.awaiting_startup;
}

fn on_failure_type() {
    implements!(OnFailure: Data + Copy + Eq + JsonSchema);
    let _ = OnFailure::RollBack;
    let _ = OnFailure::Pause;
}

fn past_revision_type(it: &PastRevision) {
    implements!(PastRevision: Data + Eq + JsonSchema);
    let _: &String = &it.revision;
    let _: &Time = &it.time;
    let _: &Option<String> = &it.version;
    let _: &Vec<String> = &it.images;
    let _: &Vec<String> = &it.changes;
}

fn phase_type() {
    implements!(Phase: Data + Copy + Eq + JsonSchema);
    let _ = Phase::Initializing;
    let _ = Phase::Running;
    let _ = Phase::Updating;
    let _ = Phase::Failed;
    let _ = Phase::Removing;
    let _ = Phase::Removed;
    let _ = Phase::Unmanaged;
}

fn probe_failure_type(it: &ProbeFailure) {
    implements!(ProbeFailure: Data + Eq);
    let _: &ProbeStep = &it.step;
    let _: &String = &it.message;
}

fn probe_report_type(it: &ProbeReport) {
    implements!(ProbeReport: Data + Display + Eq);
    let _: &Option<String> = &it.storage_class;
    let _: &Option<String> = &it.node;
    let _: &Vec<ProbeTiming> = &it.steps;
    let _: &Option<ProbeFailure> = &it.failure;
    let _: &Time = &it.finished;
}

fn probe_spec_type(it: &ProbeSpec) {
    implements!(ProbeSpec: Data + Default + Eq + JsonSchema);
    let _: &Option<String> = &it.storage_class;
    let _: &u32 = &it.interval_seconds;
    let _: &u32 = &it.timeout_seconds;
    let _: &String = &it.size;
    let _: &BTreeMap<String, String> = &it.node_selector;
    let _: &Vec<Value> = &it.tolerations;
    let _: &Option<u32> = &it.run_as_user;
}

fn probe_step_type() {
    implements!(ProbeStep: Data + Copy + Display + Eq);
    let _ = ProbeStep::Provision;
    let _ = ProbeStep::Mount;
    let _ = ProbeStep::Write;
    let _ = ProbeStep::Sync;
    let _ = ProbeStep::Read;
    let _ = ProbeStep::Delete;
}

fn probe_timing_type(it: &ProbeTiming) {
    implements!(ProbeTiming: Data + Copy + Eq);
    let _: &ProbeStep = &it.step;
    let _: &u64 = &it.milliseconds;
}

fn rollout_type(it: &Rollout) {
    implements!(Rollout: Data + Eq + JsonSchema);
    let _: &RolloutState = &it.state;
    let _: &Option<String> = &it.current_revision;
    let _: &String = &it.target_revision;
    let _: &Option<String> = &it.canary_node;
    let _: &Option<String> = &it.failed_node;
    let _: &Vec<PastRevision> = &it.history;
    let _: &Option<i64> = &it.closed_nodes;
    let _: &Option<Time> = &it.next_window;
    let _: &Vec<String> = &it.failed_log;
}

fn rollout_spec_type(it: &RolloutSpec) {
    implements!(RolloutSpec: Data + Default + JsonSchema);
    let _: &Option<RolloutStrategy> = &it.strategy;
    let _: &Option<Canary> = &it.canary;
    let _: &Option<u8> = &it.revision_history_limit;
    let _: &Option<IntOrString> = &it.max_unavailable;
    let _: &Option<u32> = &it.settle_seconds;
    let _: &Option<u32> = &it.timeout_seconds;
    let _: &Option<OnFailure> = &it.on_failure;
    let _: &Option<EvictionSpec> = &it.eviction;
    let _: &Vec<Window> = &it.windows;
    let _: &bool = &it.verify_mounts;
}

fn rollout_state_type() {
    implements!(RolloutState: Data + Copy + Eq + JsonSchema);
    let _ = RolloutState::Progressing;
    let _ = RolloutState::Complete;
    let _ = RolloutState::RolledBack;
    let _ = RolloutState::Paused;
    let _ = RolloutState::WaitingForIdleNodes;
    let _ = RolloutState::WaitingForWindow;
    let _ = RolloutState::EvictionBlocked;
}

fn rollout_strategy_type() {
    implements!(RolloutStrategy: Data + Copy + Eq + JsonSchema);
    let _ = RolloutStrategy::Staged;
    let _ = RolloutStrategy::WhenIdle;
    let _ = RolloutStrategy::Native;
    let _ = RolloutStrategy::Evict;
}

fn secret_name_type(it: &SecretName) {
    fn new(name: impl Into<String>) -> SecretName {
        SecretName::new(name)
    }
    implements!(SecretName: Data + Eq + JsonSchema);
    let _: &String = &it.name;
}

fn status_type(it: &Status) {
    implements!(Status: Data + Default + JsonSchema);
    let _: &i64 = &it.observed_generation;
    let _: &Option<Time> = &it.last_updated;
    let _: &Option<Phase> = &it.phase;
    let _: &Vec<Condition> = &it.conditions;
    let _: &Vec<Component> = &it.components;
    let _: &Option<Nodes> = &it.nodes;
    let _: &Option<Rollout> = &it.rollout;
    let _: &Vec<Version> = &it.versions;
    let _: &Vec<InventoryItem> = &it.inventory;
    let _: for<'s> fn(&'s Status, &str) -> Option<&'s Condition> = Status::condition;
    let _: &Option<ChartStatus> = &it.chart;
}

fn tls_connection_type(it: &TlsConnection) {
    fn new(client: impl Into<String>, server: impl Into<String>, server_name: impl Into<String>) -> TlsConnection {
        TlsConnection::new(client, server, server_name)
    }
    implements!(TlsConnection: Data + Eq + JsonSchema);
    let _: &String = &it.client;
    let _: &String = &it.server;
    let _: &String = &it.server_name;
}

fn tls_identity_type(it: &TlsIdentity) {
    fn new(name: impl Into<String>, secret_name: impl Into<String>, dns_names: Vec<String>) -> TlsIdentity {
        TlsIdentity::new(name, secret_name, dns_names)
    }
    implements!(TlsIdentity: Data + Eq + JsonSchema);
    let _: &String = &it.name;
    let _: &String = &it.secret_name;
    let _: &Vec<String> = &it.dns_names;
    let _: &Option<SecretName> = &it.from_secret;
}

fn tls_spec_type(it: &TlsSpec) {
    implements!(TlsSpec: Data + Default + Eq + JsonSchema);
    let _: &Vec<TlsIdentity> = &it.identities;
    let _: &Vec<TlsConnection> = &it.connections;
    let _: &Option<String> = &it.ca_lifetime;
    let _: &Option<String> = &it.leaf_lifetime;
    let _: &Option<u32> = &it.propagation_seconds;
}

fn version_type(it: &Version) {
    implements!(Version: Data + Eq + JsonSchema);
    let _: &String = &it.name;
    let _: &String = &it.version;
}
