//! The objects that make up an operator.

mod rules;

use std::collections::BTreeSet;

use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::model::workload::{CLUSTER_CRITICAL, priority_quota};
use crate::object::keys::{ENFORCED_LEVEL, LISTEN_VARIABLE, OPERATOR_LABEL, OWN_GROUP, RBAC_GROUP};
use crate::object::{child, remove, set};
use crate::{Object, ObjectError, Operand, api};

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// What an operator needs in a cluster: its namespace, CRDs, account, rights and Deployment.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Installation {
    /// The operator's name, which its objects and its container get.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// Its image. Without one there is no Deployment.
    pub image: Option<String>,
    /// The arguments that make the image run the operator.
    pub args: Vec<String>,
    /// Rights beyond those for the kinds that drivers commonly ship.
    pub rules: Vec<PolicyRule>,
    /// The keys of the startup taints that the operator tolerates, so that it can start where every node has one.
    pub startup_taints: Vec<String>,
    definitions: Vec<Value>,
}

impl Installation {
    /// The port on which the Deployment has the operator serve `/healthz`, `/readyz` and `/metrics`.
    pub const PORT: u16 = 8080;

    /// An installation in a namespace of the same name, that manages nothing yet.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            namespace: name.clone(),
            name,
            image: None,
            args: Vec::new(),
            rules: Vec::new(),
            startup_taints: Vec::new(),
            definitions: Vec::new(),
        }
    }

    /// Adds a kind's CRD, and the rights to manage its resources.
    pub fn manage<K: Operand + CustomResourceExt>(mut self) -> Self {
        let mut definition = api::definition::<K>();
        if K::group(&()) != OWN_GROUP {
            set(child(child(&mut definition, "metadata"), "labels"), OPERATOR_LABEL, self.name.as_str().into());
        }
        self.definitions.push(definition);
        // A cluster may ask for this right from whoever sets an owner reference that blocks deletion.
        self.rules.extend(K::conventions().owner_references.then(|| PolicyRule {
            api_groups: Some(vec![K::group(&()).into()]),
            resources: Some(vec![format!("{}/finalizers", K::plural(&()))]),
            verbs: vec!["update".into()],
            ..PolicyRule::default()
        }));
        self
    }

    /// Adds the CRD of StorageConfig, and the right to write its status. Only one operator in a cluster should.
    #[doc(hidden)]
    pub fn report_settings(mut self) -> Self {
        let mut definition = api::definition::<api::StorageConfig>();
        // An empty one is how settings are cleared, so it needs no spec. Server-side apply turns a spec that loses
        // its last field into null.
        if let Some(schema) = definition.pointer_mut("/spec/versions/0/schema/openAPIV3Schema") {
            remove(schema, "required");
            set(child(child(schema, "properties"), "spec"), "nullable", true.into());
        }
        self.definitions.push(definition);
        self
    }

    /// The objects, in the order in which to apply them.
    pub fn objects(&self) -> Result<Vec<Object>, ObjectError> {
        // Drivers that name no namespace run in this one, and a node plugin is privileged.
        let namespace = json!({"name": self.namespace, "labels": {ENFORCED_LEVEL: "privileged"}});
        let mut cluster_rules = rules::cluster(&self.definitions);
        cluster_rules.extend(self.rules.iter().map(|rule| json!(rule)));

        let mut objects = vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace})];
        objects.extend(self.definitions.clone());
        objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": self.metadata(true)}));
        objects.extend(self.grant("ClusterRole", &cluster_rules));
        objects.extend(self.grant("Role", &rules::own_namespace()));
        if let Some(image) = &self.image {
            // Drivers in the namespace may come to depend on it, so it lacks the labels by which an operator is
            // removed.
            let metadata = json!({"name": self.name, "namespace": self.namespace});
            let quota = |spec| json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec});
            objects.extend(priority_quota(CLUSTER_CRITICAL, &self.namespace).map(quota));
            objects.push(self.deployment(image));
        }
        objects.into_iter().map(Object::try_from).collect()
    }

    fn grant(&self, role: &str, rules: &[Value]) -> [Value; 2] {
        let metadata = self.metadata(role == "Role");
        let binding = json!({
            "apiVersion": RBAC,
            "kind": format!("{role}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": role, "name": self.name},
            "subjects": [{"kind": "ServiceAccount", "name": self.name, "namespace": self.namespace}],
        });
        [json!({"apiVersion": RBAC, "kind": role, "metadata": metadata, "rules": rules}), binding]
    }

    fn deployment(&self, image: &str) -> Value {
        let probe = |path: &str, period: u32| json!({"httpGet": {"path": path, "port": "http"}, "periodSeconds": period, "timeoutSeconds": 5});
        let container = json!({
            "name": self.name,
            "image": image,
            "args": self.args,
            "env": [
                {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
                {"name": LISTEN_VARIABLE, "value": format!("[::]:{}", Self::PORT)},
            ],
            "ports": [{"name": "http", "containerPort": Self::PORT}],
            "livenessProbe": probe("/healthz", 20),
            "readinessProbe": probe("/readyz", 5),
            // No CPU limit: a throttled leader would lose its Lease. docs/internals/performance.md has the figures.
            "resources": {"requests": {"cpu": "10m", "memory": "48Mi"}, "limits": {"memory": "512Mi"}},
            "terminationMessagePolicy": "FallbackToLogsOnError",
            // Helm, where the image has it, needs a folder.
            "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": true,
            },
        });
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": self.metadata(true),
            "spec": {
                "selector": {"matchLabels": self.labels()},
                "template": {
                    "metadata": {
                        "labels": self.labels(),
                        "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": Self::PORT.to_string()},
                    },
                    "spec": {
                        "serviceAccountName": self.name,
                        "priorityClassName": CLUSTER_CRITICAL,
                        "nodeSelector": {"kubernetes.io/os": "linux"},
                        "tolerations": self.tolerations(),
                        // The user comes from the image, so that OpenShift can assign its own.
                        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                        "containers": [container],
                        "volumes": [{"name": "tmp", "emptyDir": {}}],
                    },
                },
            },
        })
    }

    fn tolerations(&self) -> Vec<Value> {
        let mut tolerations = vec![
            json!({"key": "CriticalAddonsOnly", "operator": "Exists"}),
            json!({"key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule"}),
        ];
        let keys: BTreeSet<&String> = self.startup_taints.iter().collect();
        tolerations.extend(keys.into_iter().map(|key| json!({"key": key, "operator": "Exists"})));
        tolerations
    }

    fn metadata(&self, namespaced: bool) -> Value {
        if namespaced {
            json!({"name": self.name, "namespace": self.namespace, "labels": self.labels()})
        } else {
            json!({"name": self.name, "labels": self.labels()})
        }
    }

    fn labels(&self) -> Value {
        json!({"app.kubernetes.io/name": self.name, "app.kubernetes.io/component": "operator"})
    }
}
