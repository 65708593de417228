//! What the controller and the webhook have in common: placement, confinement, an account and a disruption budget.

use serde_json::{Value, json};

use crate::Problem;
use crate::model::workload::{CLUSTER_CRITICAL, priority_quota};
use crate::object::keys::RBAC_GROUP;
use crate::object::{child, set};

pub(super) const READ: &[&str] = &["get", "list", "watch"];

/// One of the stack's two Deployments.
pub(super) struct Service<'a> {
    pub(super) name: &'static str,
    /// Its field in the spec.
    pub(super) field: &'static str,
    pub(super) namespace: &'a str,
    pub(super) replicas: i32,
}

impl Service<'_> {
    pub(super) fn labels(&self) -> Value {
        json!({"app.kubernetes.io/name": self.name})
    }

    /// An object of the service's name, with `fields` beside its metadata.
    pub(super) fn object(&self, api_version: &str, kind: &str, mut fields: Value) -> Value {
        set(&mut fields, "apiVersion", api_version.into());
        set(&mut fields, "kind", kind.into());
        set(&mut fields, "metadata", json!({"name": self.name, "labels": self.labels()}));
        fields
    }

    pub(super) fn deployment(&self, mut container: Value, rolling_update: &Value) -> Result<Value, Problem> {
        let replicas = self.replicas;
        if replicas < 1 {
            return Err(Problem::invalid(format!("spec.{}.replicas is {replicas}; set it to 1 or more", self.field)));
        }
        let confined = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}, "readOnlyRootFilesystem": true});
        set(&mut container, "name", self.name.into());
        set(&mut container, "securityContext", confined);
        set(&mut container, "resources", json!({"requests": {"cpu": "10m", "memory": "32Mi"}}));
        set(&mut container, "terminationMessagePolicy", "FallbackToLogsOnError".into());

        let selector = json!({"matchLabels": self.labels()});
        let apart = json!({"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"});
        let pod = json!({
            "serviceAccountName": self.name,
            "priorityClassName": CLUSTER_CRITICAL,
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": [
                {"key": "CriticalAddonsOnly", "operator": "Exists"},
                {"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"},
                {"key": "node-role.kubernetes.io/master", "operator": "Exists", "effect": "NoSchedule"},
            ],
            "affinity": {"podAntiAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}],
            }},
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
        });
        let spec = json!({
            "replicas": replicas,
            "selector": selector,
            "strategy": {"type": "RollingUpdate", "rollingUpdate": rolling_update},
            "template": {"metadata": {"labels": self.labels()}, "spec": pod},
        });
        Ok(self.object("apps/v1", "Deployment", json!({"spec": spec})))
    }

    /// The account with its rights, the quota for its priority, and a budget that never blocks a drain.
    pub(super) fn supporting(&self, rules: &[Value]) -> Vec<Value> {
        let budget = json!({
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
            "selector": {"matchLabels": self.labels()},
        });
        let mut objects = vec![
            self.object("v1", "ServiceAccount", json!({})),
            self.object("policy/v1", "PodDisruptionBudget", json!({"spec": budget})),
        ];
        let quota = priority_quota(CLUSTER_CRITICAL, self.namespace);
        objects.extend(quota.map(|spec| self.object("v1", "ResourceQuota", json!({"spec": spec}))));
        objects.extend(self.grant(None, rules));
        objects
    }

    /// A role and its binding. Their names are ours alone, so that `adopt` never takes another controller's rights.
    pub(super) fn grant(&self, namespace: Option<&str>, rules: &[Value]) -> [Value; 2] {
        let (name, role) = (format!("csikeeper-{}", self.name), namespace.map_or("ClusterRole", |_| "Role"));
        let metadata = json!({"name": name, "namespace": namespace, "labels": self.labels()});
        let api_version = format!("{RBAC_GROUP}/v1");
        let binding = json!({
            "apiVersion": api_version,
            "kind": format!("{role}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": role, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}],
        });
        [json!({"apiVersion": api_version, "kind": role, "metadata": metadata, "rules": rules}), binding]
    }
}

pub(super) fn rule(group: &str, resources: &[&str], verbs: &[&[&str]]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs.concat()})
}

pub(super) fn annotate(object: &mut Value, key: &str, value: &str) {
    set(child(child(object, "metadata"), "annotations"), key, value.into());
}
