//! The controller and the node plugin as one type, so that each part of a pod is generated once for both.

use std::fmt;

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use super::sidecar::{self, Sidecar};
use crate::Context;
use crate::api::{ControllerSpec, HostMount, NodeSpec, PluginSpec};
use crate::object::{items, names, set};

/// The name of the driver's container.
pub(super) const DRIVER: &str = "driver";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Controller,
    Node,
}

/// One of a driver's two workloads, with what the spec says of it.
pub(super) struct Workload<'a> {
    pub(super) spec: &'a PluginSpec,
    pub(super) driver: &'a str,
    pub(super) context: &'a Context,
    pub(super) role: Role,
    pub(super) container: Value,
    pub(super) pod: Value,
    pub(super) rules: &'a [PolicyRule],
    pub(super) namespace_rules: &'a [PolicyRule],
    pub(super) host_mounts: &'a [HostMount],
    pub(super) health_port: Option<u16>,
}

impl Role {
    pub(super) fn is_needed(self, spec: &PluginSpec) -> bool {
        self == Self::Node || sidecar::ALL.iter().any(|one| one.capability().is_some() && one.belongs_in(self, spec))
    }
}

/// The role's field in the spec, the end of its objects' names, and its label.
impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Controller => "controller",
            Self::Node => "node",
        })
    }
}

impl<'a> Workload<'a> {
    pub(super) fn new(spec: &'a PluginSpec, driver: &'a str, context: &'a Context, role: Role) -> Self {
        let (container, pod, rules, namespace_rules, host_mounts, &health_port) = match role {
            Role::Controller => {
                let ControllerSpec { container, pod, rules, namespace_rules, host_mounts, health_port, replicas: _ } =
                    &spec.controller;
                (container, pod, rules, namespace_rules, host_mounts, health_port)
            }
            Role::Node => {
                let NodeSpec { container, pod, rules, namespace_rules, host_mounts, health_port } = &spec.node;
                (container, pod, rules, namespace_rules, host_mounts, health_port)
            }
        };
        let (container, pod) = (json!(container), json!(pod));
        Self { spec, driver, context, role, container, pod, rules, namespace_rules, host_mounts, health_port }
    }

    /// The name of the workload and of every object that serves it.
    pub(super) fn name(&self) -> String {
        format!("{}-{}", names::stem(self.driver), self.role)
    }

    /// A selector cannot be changed, so these labels must stay as they are in every later release.
    pub(super) fn selector(&self) -> Value {
        json!({"csikeeper.io/driver": self.driver, "csikeeper.io/role": self.role.to_string()})
    }

    pub(super) fn labels(&self) -> Value {
        let mut labels = self.selector();
        set(&mut labels, "app.kubernetes.io/name", self.driver.into());
        set(&mut labels, "app.kubernetes.io/component", self.role.to_string().into());
        labels
    }

    /// An object that serves this workload, with the top-level fields of `body`.
    pub(super) fn object(&self, api_version: &str, kind: &str, mut body: Value) -> Value {
        let mut metadata = json!({"name": self.name(), "labels": self.labels()});
        if !kind.starts_with("Cluster") {
            set(&mut metadata, "namespace", self.context.namespace.as_str().into());
        }
        set(&mut body, "apiVersion", api_version.into());
        set(&mut body, "kind", kind.into());
        set(&mut body, "metadata", metadata);
        body
    }

    pub(super) fn sidecars(&self) -> impl Iterator<Item = &'static Sidecar> {
        sidecar::ALL.into_iter().filter(|sidecar| self.runs(sidecar))
    }

    pub(super) fn runs(&self, sidecar: &Sidecar) -> bool {
        sidecar.belongs_in(self.role, self.spec) && (sidecar.settings)(&self.spec.sidecars).enabled != Some(false)
    }

    pub(super) fn on_host_network(&self) -> bool {
        self.pod["hostNetwork"] == true
    }

    /// What the spec sets at a JSON pointer in the driver's container. The pod's fragment is merged last, so it wins.
    pub(super) fn given(&self, pointer: &str) -> Option<&Value> {
        let in_pod = items(&self.pod["containers"]).iter().find(|container| container["name"] == DRIVER);
        in_pod.into_iter().chain([&self.container]).find_map(|it| it.pointer(pointer).filter(|value| !value.is_null()))
    }
}
